"""A constant bound when rounds overlap: each open round borrows a slice of the learner.

Keep F, the number of free slices, and R̄, their mean regret:

    predict n rounds together    if F < n, add fresh slices:  R̄ ← R̄·F/n,  F ← n
                                 each round predicts from a copy R of R̄;  F ← F − n
    an outcome gives regret r    R̄ ← (F·R̄ + R + r)/(F + 1),  F ← F + 1
    a round is given up          the same with r = 0

Each slice keeps Φ*(∇Φ(π) + ηR) ≤ Φ*(∇Φ(π)): a round does so by mixability, and a mean by the
convexity of Φ*. So each has Theorem 2's bound. The true regret is the sum over all L slices, where
L is the most rounds ever open at once.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from marketmix._arrays import Integers, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.round import Round
from marketmix._contracts.rule import RuleState, copy_into_corner
from marketmix._errors import MarketmixError
from marketmix.rules._gaa.general import DualStep, add_regret

_FIRST_COPIES = 3
_BY_ROW = ("borrowers", "repaid", "repaid_rows", "copies")


class Sliced(RuleState):
    """The step's own regret is R̄. Work on the whole pool is done once a pack, not once a round.

    Rounds that borrow between two changes of R̄ share one row of `copies`, which their memos name.
    It is written only if R̄ changes while they are open. What comes back waits for the next pack.
    """

    learnt = (
        *("step", "slices", "free", "current", "returned", "copies", "borrowers"),
        *("repaid", "repaid_rows", "repaid_count", "has_returns"),
    )
    _restores_by_copying = True

    step: DualStep
    slices: int  # L
    free: int  # the free slices whose regret is R̄; others are counted in `repaid`
    reserved: int  # the rounds of this pack that have yet to borrow
    current: int  # the row that stands for R̄
    copies: Matrix
    borrowers: Integers  # for each row
    # What has come back since R̄ last changed: slices by row, those rows, and the sum of their r.
    repaid: Integers
    repaid_rows: Integers
    repaid_count: int
    returned: Vector
    has_returns: bool

    def __init__(self, step: DualStep) -> None:
        super().__init__(step=step, memo_size=1, tracks_open_rounds=True)
        self.returned = np.zeros(len(step.regret))
        self._allocate(_FIRST_COPIES)

    @kernel
    def open(self, round: Round) -> None:
        if not self.reserved:
            if self.has_returns or self.free < round.together:
                _pool_slices(self, round.together)
            self.reserved = round.together
        if round.together:  # none are, when a learner only looks at its weights
            self.reserved, self.free = self.reserved - 1, self.free - 1
            self.borrowers[_row(self, self.current)] += 1
            round.memo[0] = self.current

    @kernel
    def predict(self, round: Round) -> None:
        self.step.predict(round)

    @kernel
    def update(self, round: Round) -> None:
        _repay(self, round.memo[0])
        is_alone = self.slices == 1  # and then this is the paper's step, to the last digit
        add_regret(self.step, round, self.step.regret if is_alone else self.returned)
        self.has_returns |= not is_alone

    @kernel
    def discard(self, memo: Vector) -> None:
        _repay(self, memo[0])

    def make_room(self, packs: int) -> None:
        needed = int(np.count_nonzero(self.borrowers)) + packs + 1
        if needed > len(self.copies):
            self._allocate(max(needed, 2 * len(self.copies)))

    def pooled(self) -> tuple[int, Vector]:
        """F and R̄, with all that has come back. If every slice is out, R̄ is the last one lent."""
        free = self.free + int(self.repaid.sum())
        if not self.has_returns:
            return free, self.step.regret.copy()
        rows = np.flatnonzero(self.repaid)
        total = self.repaid[rows] @ self.copies[rows] + self.returned
        return free, (total + (self.free * self.step.regret if self.free else 0.0)) / free

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        """The snapshot may have had other room, and one from format 4 lists no repaid rows."""
        if (rows := len(snapshot["borrowers"])) > len(self.copies):
            self._allocate(rows)
        own = {name: np.zeros_like(getattr(self, name)) for name in _BY_ROW}
        for name in ("copies", "borrowers", "repaid"):
            copy_into_corner(own[name][:rows], snapshot[name], has_grown)
        count = np.count_nonzero(own["repaid"])
        own["repaid_rows"][:count] = np.flatnonzero(own["repaid"])
        derived = {"repaid_count": count, "has_returns": count or np.any(snapshot["returned"])}
        super().restore({**snapshot, **own, **derived}, has_grown)
        lent = np.concatenate([self.borrowers, self.repaid, [self.free]])
        if not 0 <= self.current < rows or lent.min() < 0 or lent.sum() != self.slices:
            raise ValueError("its slices do not add up")

    def _allocate(self, rows: int) -> None:
        # `copies` says how much room there is, so it grows last.
        for name in _BY_ROW:
            grown: Any = (
                np.zeros((rows, len(self.returned)))
                if name == "copies"
                else np.zeros(rows, np.int64)
            )
            if hasattr(self, name):
                copy_into_corner(grown, getattr(self, name)[:rows], may_be_smaller=True)
            setattr(self, name, grown)


@kernel(inline=True)
def _row(state: Sliced, number: float) -> int:
    """A row's number, which may have come from a damaged file."""
    if not 0 <= number < len(state.copies):
        raise MarketmixError("The state names a slice that it does not have.")
    return int(number)


@kernel(inline=True)
def _repay(state: Sliced, memo: float) -> None:
    """Take back a slice that was lent from the row in a round's memo."""
    row = _row(state, memo)
    if not state.borrowers[row] > 0:
        raise MarketmixError("An open round holds a slice that was never lent.")
    state.borrowers[row] -= 1
    if row == state.current:
        state.free += 1
    else:
        if not state.repaid[row]:
            state.repaid_rows[_row(state, state.repaid_count)] = row
            state.repaid_count += 1
        state.repaid[row] += 1
        state.has_returns = True


@kernel
def _pool_slices(state: Sliced, needed: int) -> None:
    """Make R̄ the mean over all the free slices, with as many fresh ones as are needed."""
    mean, total, copies, free = state.step.regret, state.returned, state.copies, state.free
    for turn in range(state.repaid_count):
        row = _row(state, state.repaid_rows[_row(state, turn)])
        count, copy = state.repaid[row], copies[row]
        for expert in range(len(total)):
            total[expert] += count * copy[expert]
            copy[expert] = copy[expert] if state.borrowers[row] else 0.0  # zeros are not saved
        free, state.repaid[row] = free + count, 0
    kept, pooled, lent = state.free, max(free, needed), copies[_row(state, state.current)]
    is_out = state.borrowers[state.current] > 0
    for expert in range(len(total)):
        lent[expert] = mean[expert] if is_out else 0.0
        mean[expert] = (total[expert] + (kept * mean[expert] if kept else 0.0)) / pooled
        total[expert] = 0.0
    state.slices, state.free = state.slices + pooled - free, pooled
    state.repaid_count, state.has_returns = 0, False
    for _ in range(len(copies)):
        if not state.borrowers[state.current]:
            return
        state.current = (state.current + 1) % len(copies)
    raise MarketmixError("More rounds are open than the rule was told to make room for.")
