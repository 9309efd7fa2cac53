"""Rounds that were called off, and so are never scored."""

import re
from collections.abc import Sequence

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array
from marketmix._io.cells.options import folded
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import Table

ANNULLED = "annulled"
_CALLED_OFF = r"(?i)^\s*(annull?ed|void(ed)?|cancell?ed|abandoned|ambiguous|invalid|push)\s*$"


def status_columns(table: Table, names: Sequence[str]) -> list[str]:
    """Those of the columns that give a round's status, if some round was called off."""
    return [name for name in names if "status" in folded(name) and _words(table, name)]


def without_annulments(
    heads: Table, observed: str, status: Sequence[str], listed: pl.Series | None
) -> tuple[Table, Array | None]:
    """The rows with no such word for an outcome, and which of them are annulled, if any are.

    A word is a real outcome if an option, a heading or the `listed` outcomes name it.
    """
    words = _words(heads, observed)
    if words:
        names = [*heads.options.outcomes, *heads.columns]
        names += [] if listed is None else listed.cast(pl.String).drop_nulls().unique().to_list()
        real = {part for name in names for part in re.split(r"[\W_]+", name.casefold())}
        words = [word for word in words if word.strip().casefold() not in real]
    if not (words or status):
        return heads, None
    cell = pl.col(observed).cast(pl.String)
    is_open = heads.labels(observed).str.to_lowercase().is_in(MISSING).fill_null(True)
    by_status = (pl.col(name).cast(pl.String).str.contains(_CALLED_OFF) for name in status)
    says_so = pl.any_horizontal(cell.is_in(words), *(each & is_open for each in by_status))
    is_annulled = heads.frame.select(says_so.fill_null(False)).to_series()
    frame = heads.frame.with_columns(pl.when(~is_annulled).then(observed))
    return attrs.evolve(heads, frame=frame), np.asarray(is_annulled.to_numpy())


def _words(table: Table, column: str) -> list[str]:
    cells = table.frame[column]
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return []
    text = cells.cast(pl.String)
    text = text.filter(text.str.len_bytes() >= len("void"))
    return text.filter(text.str.contains(_CALLED_OFF)).unique().to_list()
