"""The regret bound that a game has earned, by the way that it went."""

from collections.abc import Sequence

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.rule import Game, Guarantee, Rule
from marketmix._engine.player import Tally
from marketmix._report.text import counted


def guarantee(rule: Rule, game: Game, tallies: Sequence[Tally]) -> Guarantee:
    """The sum of the rule's bounds over some series, unless a condition of its theorem failed."""
    claimed = rule.guarantee(game)
    if claimed.bound is None:
        return claimed
    if not np.isfinite(claimed.bound).any():
        return Guarantee(reason=f"the bound that {rule.name} claims is infinite")
    if not claimed.per_slice and (stale := sum(tally.stale for tally in tallies)):
        return Guarantee(
            reason="the bound needs each outcome before the next prediction, and "
            f"{counted(stale, 'round')} had to be predicted without an earlier one's"
        )
    if outside := sum(tally.outside for tally in tallies):
        return Guarantee(
            reason=f"{counted(outside, 'outcome')} fell outside the range of {game.loss}"
        )
    copies = sum(max(tally.most_open, 1) if claimed.per_slice else 1 for tally in tallies)
    return attrs.evolve(claimed, bound=claimed.bound * copies)


def why_larger(slices: int) -> str:
    """In plain words, what overlapping rounds do to a bound."""
    return (
        f"Up to {slices:,} rounds were open at once, and each could repeat a mistake before the "
        f"others' outcomes showed it. So a bound is {slices:,} times what it would be if every "
        "outcome came before the next prediction."
    )


def has_theorem(rule: Rule) -> bool:
    """Whether a rule has a regret bound in any game."""
    return type(rule).guarantee is not Rule.guarantee


class Guaranteed:
    """The parts of a `guarantee`, as a run and a learner show them."""

    @property
    def guarantee(self) -> Guarantee:
        raise NotImplementedError

    @property
    def bound(self) -> Floats | None:
        """For each expert, what the regret to it is proven never to exceed; or else None."""
        return self.guarantee.bound

    @property
    def no_bound_reason(self) -> str | None:
        """Why `bound` is None, if it is."""
        return self.guarantee.reason

    @property
    def bound_is_estimate(self) -> bool:
        """Whether the bound rests on a mixability constant that was found numerically."""
        return self.guarantee.is_estimate
