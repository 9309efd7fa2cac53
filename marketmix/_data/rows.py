"""`Rows`: the numbers of many rounds, stored so that an absent expert or outcome costs nothing."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Ids, Integers, Matrix, Vector
from marketmix._compiled import Struct, as_rows, kernel, set_without_copying, window
from marketmix._contracts.round import Round
from marketmix._read_only import ReadOnly, read_only_property


@attrs.frozen(eq=False, slots=False)
class Rows(ReadOnly):
    """A row for each forecast. Round t has rows `offsets[t]:offsets[t + 1]`, in order of expert.

    `numbers` holds the rows end to end. Each has `width` numbers, or its round's entry in
    `widths`. `ids` is None if every round has the whole `pool`, and `confidence` if all are 1.
    """

    offsets: Integers
    numbers: Vector
    width: int
    pool: int
    ids: Ids | None = None
    confidence: Vector | None = None
    widths: Integers | None = None

    @classmethod
    def of(cls, rounds: Sequence[tuple[Ids, Matrix, Vector]]) -> Self:
        """From some rounds, each as `of_round` gives it."""
        offsets = offsets_of(np.array([len(each[0]) for each in rounds], np.int64))
        widths = np.array([each[1].shape[1] for each in rounds], np.int64)
        blank = np.empty(0, np.uint32), np.empty(0), np.empty(0)
        ids, numbers, trust = (
            np.concatenate(each, None) for each in zip(blank, *rounds, strict=True)
        )
        return cls(offsets, numbers, int(widths.max(initial=1)), 0, ids, trust, widths)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    @read_only_property
    def experts(self) -> Ids:
        """Each row's position in the pool."""
        if self.ids is not None:
            return self.ids
        return np.tile(np.arange(self.pool, dtype=np.uint32), len(self.offsets) - 1)

    @property
    def sizes(self) -> Integers:
        """How many experts each round has."""
        return np.diff(self.offsets)

    @property
    def rounds(self) -> Integers:
        """Each row's round."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.sizes)

    @property
    def trust(self) -> Vector:
        """Each row's confidence."""
        return np.ones(len(self)) if self.confidence is None else self.confidence

    @read_only_property
    def starts(self) -> Integers:
        """Where each round begins in `numbers`."""
        return offsets_of(self.sizes * (self.width if self.widths is None else self.widths))

    @read_only_property
    def matrix(self) -> Matrix:
        """(rows, width), with zeros past the end of a round's own outcomes."""
        if self.widths is None:
            return self.numbers.reshape(-1, self.width)
        matrix = np.zeros((len(self), self.width))
        matrix[np.arange(self.width) < np.repeat(self.widths, self.sizes)[:, None]] = self.numbers
        return matrix

    def of_round(self, round: int) -> tuple[Ids, Matrix, Vector]:
        """One round's experts, forecasts and confidence."""
        first, last = self.offsets[round : round + 2].tolist()
        width = self.width if self.widths is None else int(self.widths[round])
        numbers = self.numbers[self.starts[round] : self.starts[round + 1]]
        trust = np.ones(last - first) if self.confidence is None else self.confidence[first:last]
        return self.experts[first:last], numbers.reshape(-1, width), trust

    def mapped(self, change: Callable[[Matrix], Matrix]) -> Self:
        """The same rounds with other numbers. `change` is given the rows of one width at a time."""
        if self.widths is None:
            return attrs.evolve(self, numbers=change(self.matrix).reshape(-1))
        numbers = np.empty_like(self.numbers)
        for _, cells in by_width(np.repeat(self.widths, self.sizes)):
            numbers[cells] = change(self.numbers[cells])
        return attrs.evolve(self, numbers=numbers)

    def take(self, rounds: Integers) -> Self:
        """Some of the rounds."""
        sizes = self.sizes[rounds]
        widths = None if self.widths is None else self.widths[rounds]
        taken = self.reordered(spans(self.offsets[rounds], sizes))
        return attrs.evolve(taken, offsets=offsets_of(sizes), widths=widths)

    def reordered(self, rows: Integers) -> Self:
        """These rows in place of the present ones, with the offsets left as they are."""
        if self.widths is None:
            numbers = self.matrix[rows].reshape(-1)
        else:
            numbers = self.numbers[cells_of(np.repeat(self.widths, self.sizes), rows)]
        ids = None if self.ids is None else self.ids[rows]
        trust = None if self.confidence is None else self.confidence[rows]
        return attrs.evolve(self, numbers=numbers, ids=ids, confidence=trust)

    def extended(self, more: "Rows") -> Self:
        """With more rounds at the end."""
        if len(more.offsets) == 1:
            return self
        widths = [
            np.broadcast_to(x.width if x.widths is None else x.widths, len(x.sizes))
            for x in (self, more)
        ]
        is_even = self.widths is None and (widths[1] == self.width).all()
        return attrs.evolve(
            self,
            offsets=offsets_of(np.append(self.sizes, more.sizes)),
            numbers=np.append(self.numbers, more.numbers),
            ids=np.append(self.experts, more.experts),
            confidence=np.append(self.trust, more.trust),
            widths=None if is_even else np.concatenate(widths),
        )


def offsets_of(sizes: Array) -> Integers:
    """Where each of several stretches begins when they are laid end to end, and where they end."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def spans(firsts: Integers, sizes: Integers) -> Integers:
    """The positions in several stretches, one stretch after another."""
    return np.arange(sizes.sum()) + np.repeat(firsts - offsets_of(sizes)[:-1], sizes)


def positions_by(keys: Array) -> list[Integers]:
    """The positions of each distinct key, in order of key."""
    order = np.argsort(keys, kind="stable")
    rising = keys[order]
    return np.split(order, np.flatnonzero(rising[1:] != rising[:-1]) + 1)


def cells_of(widths: Integers, rows: Array) -> Integers:
    """Where some rows' numbers are, among rows of these widths laid end to end."""
    return spans(offsets_of(widths)[rows], widths[rows])


def by_width(widths: Integers) -> Iterator[tuple[Integers, Integers]]:
    """For each width among rows laid end to end: those rows, and a matrix of their positions."""
    starts = offsets_of(widths)
    for width in np.unique(widths):
        rows = np.flatnonzero(widths == width)
        yield rows, starts[rows, None] + np.arange(width)


class RoundTable(Struct):
    """`Rows` and their outcomes, as kernels read them."""

    offsets: Integers
    numbers: Vector
    observed: Vector
    width: int
    # Empty unless rounds have outcomes of their own.
    widths: Integers
    starts: Integers
    # Where these are not kept for each row, every round uses their start.
    experts: Ids
    confidence: Vector
    experts_per_row: bool
    confidence_per_row: bool

    def __init__(self, rows: Rows, observed: Floats) -> None:
        self.width, self.experts_per_row = rows.width, rows.ids is not None
        self.confidence_per_row, nothing = rows.confidence is not None, np.empty(0, np.int64)
        set_without_copying(
            self,
            offsets=rows.offsets,
            numbers=rows.numbers,
            observed=observed,
            widths=nothing if rows.widths is None else rows.widths,
            starts=nothing if rows.widths is None else rows.starts,
            experts=np.arange(rows.pool, dtype=np.uint32) if rows.ids is None else rows.ids,
            confidence=np.ones(rows.pool) if rows.confidence is None else rows.confidence,
        )


@kernel(inline=True)
def show_round(table: RoundTable, index: int, round: Round) -> None:
    """Point a round at one round's experts, forecasts and confidence."""
    at = np.uint64(index)
    first, width = table.offsets[at], table.width
    size, start = table.offsets[at + np.uint64(1)] - first, first * width
    if len(table.widths):
        start, width = table.starts[at], table.widths[at]
    round.forecasts = as_rows(window(table.numbers, start, size * width), size, width)
    round.experts = window(table.experts, first if table.experts_per_row else 0, size)
    round.confidence = window(table.confidence, first if table.confidence_per_row else 0, size)
