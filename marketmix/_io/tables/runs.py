"""Neighbouring rows that agree, which need be read only once."""

from collections.abc import Sequence

import attrs
import polars as pl

from marketmix._arrays import Array
from marketmix._io.cells.table import Table

_ROW = " row"


def heads_of(table: Table, columns: Sequence[str]) -> tuple[Array, Table]:
    """The rows that differ from the row above in any of these columns: positions and cells."""
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in columns)
    rows = table.frame.lazy().with_row_index(_ROW).filter(differs | (pl.col(_ROW) == 0))
    heads = rows.collect().rechunk()
    return heads[_ROW].to_numpy().astype(int), attrs.evolve(table, frame=heads.drop(_ROW))
