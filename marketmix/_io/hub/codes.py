"""Labels as numbers, which take a fraction of the memory that joining or grouping text does."""

import numpy as np
import polars as pl

from marketmix._arrays import Array, Integers
from marketmix._io.cells.table import as_labels

_BLOCK = 2**17  # Polars looks cells up by a join, which takes 40 bytes for each
_MOST_CODES = 2**62


def positions_in(cells: pl.Series, labels: pl.Series) -> Array:
    """Each cell's position among distinct labels, or their count if it is not there.

    >>> positions_in(pl.Series(["b", None, "c"]), pl.Series([None, "b"])).tolist()
    [1, 0, 2]
    """
    count = len(labels)
    found = np.full(len(cells), count, np.min_scalar_type(count))
    positions = pl.Series(np.arange(count, dtype=found.dtype))
    size = max(_BLOCK, count)  # each join hashes all the labels again
    for start in range(0, len(cells) if count else 0, size):
        block = cells.slice(start, size).replace_strict(labels, positions, default=count)
        found[start : start + size] = block.to_numpy()
    return found


def coded(rows: pl.DataFrame, labels: dict[str, pl.Series]) -> Integers:
    """A number for each combination of these labels, in which each column is one digit."""
    codes = np.zeros(len(rows), np.int64)
    for name, own in labels.items():
        codes *= len(own) + 1
        codes += positions_in(rows[name], own)
    return codes


def distinct_rows(numbers: pl.DataFrame) -> tuple[Integers, Array]:
    """Where each distinct row first comes, in order, and each row's position among those."""
    codes, count = np.zeros(len(numbers), np.int64), 1
    for digits in map(pl.Series.to_numpy, numbers):
        base = int(digits.max(initial=0)) + 1
        if count * base > _MOST_CODES:
            codes, count = np.unique(codes, return_inverse=True)[1], len(numbers)
        codes *= base
        codes += digits
        count *= base
    column = pl.Series(codes)
    firsts = column.arg_unique().sort()
    return firsts.to_numpy().astype(np.int64), positions_in(column, column.gather(firsts))


class Words:
    """A number for each label, which stays the same from one frame to the next."""

    def __init__(self) -> None:
        self._numbers = dict[str | None, int]({None: 0})

    def numbered(self, cells: pl.Series) -> Array:
        """Each cell's number, which goes by its text whatever its type."""
        cells = (
            cells
            if cells.dtype.is_numeric() or cells.dtype in (pl.String, pl.Date)
            else as_labels(cells)
        )
        distinct = cells.unique()
        texts = distinct if cells.dtype == pl.String else as_labels(distinct)
        numbers = [self._numbers.setdefault(each, len(self._numbers)) for each in texts]
        small = np.array(numbers, np.min_scalar_type(len(self._numbers)))
        return small[positions_in(cells, distinct)] if len(small) > 1 else small.repeat(len(cells))

    def spelt(self, numbers: pl.DataFrame) -> pl.DataFrame:
        """Columns of numbers as their labels."""
        words = pl.Series(list(self._numbers), dtype=pl.String)
        return pl.DataFrame({each.name: words.gather(each.cast(pl.UInt32)) for each in numbers})
