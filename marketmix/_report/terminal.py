"""Sections as text for a terminal."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from marketmix._report.sections import Section, TextTable
from marketmix._report.text import portable, printable

if TYPE_CHECKING:
    from rich.console import Console

WIDTH = 80


def show(sections: Sequence[Section], console: "Console") -> None:
    """Print to a terminal. Nothing is read as markup."""
    import rich.box
    import rich.table
    from rich.text import Text

    for position, section in enumerate(sections):
        if position:
            console.print()
        if isinstance(section, str):
            console.print(Text(printable(section)))
            continue
        if section.title:
            console.print(Text(printable(section.title), style="bold"))
        table = rich.table.Table(
            box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        widths = [max(map(len, cells)) for cells in zip(section.header, *section.rows, strict=True)]
        is_roomy = sum(widths) + 2 * (len(widths) - 1) <= console.width
        for column, name in enumerate(section.header):
            # When space is short, labels and headings wrap, but a figure never does.
            pieces = [*name.split(), *(row[column] for row in section.rows)]
            is_text = column < section.text_columns
            table.add_column(
                Text(printable(name)),
                justify="left" if is_text else "right",
                overflow="fold",
                width=None if is_text or is_roomy else max(map(len, pieces), default=0),
            )
        for row in section.rows:
            table.add_row(*(Text(printable(cell)) for cell in row))
        console.print(table)
        for note in section.notes:
            console.print(Text(printable(note), style="dim"))


def as_text(sections: Sequence[Section]) -> str:
    """Plain text that fits 80 columns, and can be written to a file that is not UTF-8."""
    from rich.console import Console

    page = io.StringIO()
    console = Console(file=page, width=WIDTH, color_system=None, force_jupyter=False)
    # Characters are replaced before the layout, so that columns stay aligned.
    show([_portable_section(section) for section in sections], console)
    lines = page.getvalue().replace("─", "-").splitlines()
    return "\n".join(line.rstrip() for line in lines)


def _portable_section(section: Section) -> Section:
    if isinstance(section, str):
        return portable(section)
    return TextTable(
        header=[portable(name) for name in section.header],
        rows=[[portable(cell) for cell in row] for row in section.rows],
        title=portable(section.title),
        notes=[portable(note) for note in section.notes],
        text_columns=section.text_columns,
    )
