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


class Sliced(RuleState):
    """The step's own regret is R̄. Work on the whole pool is done once a pack, not once a round.

    Rounds that borrow between two changes of R̄ share one row of `copies`, which their memos name.
    It is written only if R̄ changes while they are open. What comes back waits for the next pack.
    """

    learnt = ("step", "slices", "free", "current", "returned")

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
            self.borrowers[self.current] += 1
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

    def snapshot(self) -> dict[str, Any]:
        is_held = self.borrowers + self.repaid > 0
        rows = max([self.current, *np.flatnonzero(is_held)[-1:]]) + 1
        is_held[self.current] = False
        return super().snapshot() | {
            "copies": np.where(is_held[:rows, None], self.copies[:rows], 0.0),
            "borrowers": self.borrowers[:rows].copy(),
            "repaid": self.repaid[:rows].copy(),
        }

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        super().restore(snapshot, has_grown)
        rows = len(snapshot["borrowers"])
        self.make_room(rows)
        for name in ("copies", "borrowers", "repaid"):
            copy_into_corner(getattr(self, name)[:rows], snapshot[name], has_grown)
        lent = np.concatenate([self.borrowers, self.repaid, [self.free]])
        if not 0 <= self.current < rows or lent.min() < 0 or lent.sum() != self.slices:
            raise ValueError("its slices do not add up")
        repaid_rows = np.flatnonzero(self.repaid)
        self.repaid_rows[: len(repaid_rows)], self.repaid_count = repaid_rows, len(repaid_rows)
        self.has_returns = bool(len(repaid_rows) or self.returned.any())

    def _allocate(self, rows: int) -> None:
        # `copies` says how much room there is, so it grows last.
        for name in ("borrowers", "repaid", "repaid_rows", "copies"):
            grown: Any = (
                np.zeros((rows, len(self.returned)))
                if name == "copies"
                else np.zeros(rows, np.int64)
            )
            if hasattr(self, name):
                copy_into_corner(grown, getattr(self, name)[:rows], may_be_smaller=True)
            setattr(self, name, grown)


@kernel(inline=True)
def _repay(state: Sliced, memo: float) -> None:
    """Take back a slice that was lent from the row in a round's memo."""
    if not (0 <= memo < len(state.copies) and state.borrowers[int(memo)] > 0):
        raise MarketmixError("An open round holds a slice that was never lent.")
    row = int(memo)
    state.borrowers[row] -= 1
    if row == state.current:
        state.free += 1
    else:
        if not state.repaid[row]:
            state.repaid_rows[state.repaid_count] = row
            state.repaid_count += 1
        state.repaid[row] += 1
        state.has_returns = True


@kernel
def _pool_slices(state: Sliced, needed: int) -> None:
    """Make R̄ the mean over all the free slices, with as many fresh ones as are needed."""
    mean, total, copies, free = state.step.regret, state.returned, state.copies, state.free
    for turn in range(state.repaid_count):
        row = state.repaid_rows[turn]
        count, copy = state.repaid[row], copies[row]
        for expert in range(len(total)):
            total[expert] += count * copy[expert]
        free, state.repaid[row] = free + count, 0
    kept, pooled, lent = state.free, max(free, needed), copies[state.current]
    for expert in range(len(total)):
        lent[expert] = mean[expert]
        mean[expert] = (total[expert] + (kept * mean[expert] if kept else 0.0)) / pooled
        total[expert] = 0.0
    state.slices, state.free = state.slices + pooled - free, pooled
    state.repaid_count, state.has_returns = 0, False
    for _ in range(len(copies)):
        if not state.borrowers[state.current]:
            return
        state.current = (state.current + 1) % len(copies)
    raise MarketmixError("More rounds are open than the rule was told to make room for.")
