"""Sections as HTML, for a notebook or a page."""

import html
from collections.abc import Sequence

from marketmix._report.sections import Section, TextTable
from marketmix._report.text import printable


def as_html(sections: Sequence[Section]) -> str:
    """An HTML fragment in which all text is escaped."""
    return "\n".join(
        element("p", section) if isinstance(section, str) else _html_table(section)
        for section in sections
    )


def element(tag: str, text: str, attributes: str = "") -> str:
    """An element that holds only text."""
    return f"<{tag}{attributes}>{html.escape(printable(text))}</{tag}>"


def _html_table(table: TextTable) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        figures = "right;white-space:pre" if tag == "td" else "right"
        sides = ["left"] * table.text_columns + [figures] * len(cells)
        styles = (f' style="text-align:{side}"' for side in sides)
        return f"<tr>{''.join(map(element, [tag] * len(cells), cells, styles))}</tr>"

    caption = element("caption", table.title, ' style="text-align:left"') if table.title else ""
    body = "".join(line("td", row) for row in table.rows)
    notes = "".join(element("p", note, ' class="note"') for note in table.notes)
    head = line("th", table.header)
    whole = f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"
    return f'<div class="table" style="overflow-x:auto">{whole}</div>{notes}'
