"""`Result`: describe yourself once, as sentences and tables, and be shown anywhere."""

import html
import io
import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs
import numpy as np

from marketmix._atomic import FilePath
from marketmix._display.text import printable
from marketmix._errors import MarketmixError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from rich.console import Console

WIDTH = 80


@attrs.frozen
class Table:
    """Cells of text. The first `text_columns` are set left and may wrap; the rest are figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    title: str = ""
    notes: Sequence[str] = ()
    text_columns: int = 1


Section = str | Table


class Chart(NamedTuple):
    """A plot for a report, and what to look for in it."""

    draw: Callable[["Axes"], "Axes"]
    caption: str


class Result:
    """Something to show. A subclass supplies `sections` and `to_json`, and perhaps `columns`."""

    def sections(self) -> list[Section]:
        """Paragraphs and tables, starting with the answer in a sentence."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        raise NotImplementedError

    def columns(self) -> Mapping[str, Any]:
        """The columns of `to_frame`."""
        raise MarketmixError(f"A {type(self).__name__} has no tabular form.")

    def to_frame(self, library: str = "polars") -> Any:
        """A Polars frame, or with `library="pandas"` a pandas one."""
        return as_frame(self.columns(), library)

    def charts(self) -> list[Chart]:
        """The plots of `report`."""
        return []

    def report(self, path: FilePath, title: str = "marketmix report") -> None:
        """Write one self-contained web page: the answer, the tables, the plots and a glossary."""
        from marketmix._display.report import write_report

        write_report(path, title, self.sections(), self.charts())

    def __repr__(self) -> str:
        return as_text(self.sections())

    def _repr_html_(self) -> str:
        # These classes stop a notebook from typesetting a label that has dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{as_html(self.sections())}</div>'


def as_frame(columns: Mapping[str, Any], library: str) -> Any:
    """Named columns as a frame of the library asked for."""
    if library not in ("polars", "pandas"):
        raise MarketmixError(f"The library must be 'polars' or 'pandas', not {library!r}.")
    plain = {
        name: column.tolist() if getattr(column, "dtype", None) == np.dtype(object) else column
        for name, column in columns.items()
    }
    if library == "pandas":
        import pandas

        return pandas.DataFrame(plain)
    import polars

    return polars.DataFrame(plain, strict=False)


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
    """Plain text that fits 80 columns."""
    from rich.console import Console

    page = io.StringIO()
    show(sections, Console(file=page, width=WIDTH, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def as_html(sections: Sequence[Section]) -> str:
    """An HTML fragment in which all text is escaped."""
    return "\n".join(
        _element("p", section) if isinstance(section, str) else _html_table(section)
        for section in sections
    )


def _element(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag}{attributes}>{html.escape(printable(text))}</{tag}>"


def _html_table(table: Table) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        figures = "right;white-space:pre" if tag == "td" else "right"
        sides = ["left"] * table.text_columns + [figures] * len(cells)
        styles = (f' style="text-align:{side}"' for side in sides)
        return f"<tr>{''.join(map(_element, [tag] * len(cells), cells, styles))}</tr>"

    caption = _element("caption", table.title, ' style="text-align:left"') if table.title else ""
    body = "".join(line("td", row) for row in table.rows)
    notes = "".join(_element("p", note, ' class="note"') for note in table.notes)
    head = line("th", table.header)
    whole = f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<div class="table" style="overflow-x:auto">{whole}</div>{notes}'


def strict_json(value: Any) -> Any:
    """Plain data that strict JSON can hold: NaN becomes null, and infinity "Infinity"."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biuf" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value if isinstance(value, str | int | float | None) else str(value)
