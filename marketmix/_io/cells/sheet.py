"""`Sheet`: the cells of one source, and where among its first rows the header is."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from marketmix._contracts.schema import folded
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import USUAL_NAMES, Options
from marketmix._report.text import counted

MOST_COLUMNS = 100_000
MOST_LINES_ABOVE = 50


class Sheet(NamedTuple):
    """Cells under their headings. The first row is on line `above + 1` of `origin`.

    `keys` are the headings that came from a pandas index, and so name rows.
    """

    headings: Sequence[str]
    cells: pl.DataFrame
    origin: str
    above: int = 0
    has_semicolons: bool = False
    notes: Sequence[str] = ()
    keys: Sequence[str] = ()


def find_header(rows: list[list[str]], name: str, options: Options) -> int:
    """The row with the most names that we know; titles and the like come above it."""
    if not any(cell.strip() for row in rows for cell in row):
        raise MarketmixError(f"{name} is empty.")
    if max(map(len, rows)) > MOST_COLUMNS:
        raise MarketmixError(f"{name} is beyond the limit of {MOST_COLUMNS:,} columns.")
    known = options.headings(*USUAL_NAMES) | set(map(folded, options.experts))

    def merit(index: int) -> tuple[bool, int, int]:
        cells = set(map(folded, filter(str.strip, rows[index])))
        # pandas writes a series with no heading over its index.
        is_table = len(cells) > 1 or [*map(bool, rows[index])] == [False, True]
        return is_table, len(cells & known), len(cells) if cells & known else bool(cells)

    return max(range(len(rows)), key=merit)


def stacked_header(rows: list[list[str]]) -> tuple[int, list[str]] | None:
    """The last row and the joined headings of a header with several levels, as pandas writes one.

    >>> stacked_header([["", "a", "a"], ["", "lower", "upper"], ["day", "", ""], ["1", "2", "3"]])
    (2, ['day', 'a_lower', 'a_upper'])
    """
    levels = list(itertools.takewhile(lambda row: row and not row[0], rows))
    if not 1 < len(levels) < len(rows) or len({*map(len, levels)}) > 1 or not levels[0][-1]:
        return None
    width, below = sum(not cell for cell in levels[0]), rows[len(levels)]
    if all(len(set(level[width:])) == len(level[width:]) for level in levels):
        return None  # some level always repeats a name
    levels += [] if any(below[width:]) else [below]  # the names of the index
    return len(levels) - 1, ["_".join(filter(None, cells)) for cells in zip(*levels, strict=False)]


def skipped(rows: list[list[str]], name: str) -> list[str]:
    """The note for these rows above a header, if there is anything in them."""
    count = sum(any(map(str.strip, row)) for row in rows)
    return [f"Skipped {counted(count, 'line')} above the header of {Path(name).name}."] * (
        count > 0
    )
