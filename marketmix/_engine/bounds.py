"""The regret bound that a game has earned, by the way that it went."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.plugin import is_built_in
from marketmix._contracts.rule import Game, Guarantee, Rule
from marketmix._engine.player import Tally
from marketmix._errors import MarketmixError
from marketmix._report.text import counted

# Rounding may carry a regret this far past a bound that it meets exactly.
_RELATIVE_SLACK, _SLACK_PER_ROUND = 1e-6, 1e-9


def guarantee(
    rule: Rule, game: Game, tallies: Floats, states: Sequence[Mapping[str, Any]] = ()
) -> Guarantee:
    """The sum of the rule's bounds over some series, unless a condition of its theorem failed.

    `tallies` has a row for each series, and `states` has what each has learnt if the bound
    `depends_on_state`.
    """
    if depends_on_state(rule):
        claims = [rule.guarantee_so_far(game, state) for state in states]
    else:
        claims = [rule.guarantee(game)]
    if strangers := [each for each in claims if not isinstance(each, Guarantee)]:
        raise MarketmixError(
            f"The rule {rule} must state its bound as a Guarantee, but gave {strangers[0]!r}."
        )
    if lacking := [each for each in claims if each.bound is None]:
        return lacking[0]
    bounds = np.array([_for_each_expert(each, rule, game) for each in claims])
    per_slice = all(each.per_slice for each in claims)
    if not np.isfinite(bounds.sum(axis=0)).any():
        return Guarantee(reason=f"the bound that {rule.name} claims is infinite")
    total = Tally.of(tallies.sum(axis=0))
    if not per_slice and (stale := total.stale):
        return Guarantee(
            reason="the bound needs each outcome before the next prediction, and "
            f"{counted(stale, 'round')} had to be predicted without an earlier one's"
        )
    if outside := total.outside:
        return Guarantee(
            reason=f"{counted(outside, 'outcome')} fell outside the range of {game.loss}"
        )
    copies = np.maximum(per_slice * Tally(*tallies.T).most_open, 1)[:, None]
    is_estimate = any(each.is_estimate for each in claims)
    return Guarantee((bounds * copies).sum(axis=0), is_estimate=is_estimate, per_slice=per_slice)


def _for_each_expert(claim: Guarantee, rule: Rule, game: Game) -> Floats:
    bound = np.asarray(claim.bound)
    if bound.shape not in ((), (game.experts,)) or np.isnan(bound).any():
        raise MarketmixError(
            f"The rule {rule} must state one bound, or one for each of the {game.experts} experts, "
            f"but stated {bound}."
        )
    return np.broadcast_to(bound, game.experts)


def held_against(
    regret: Floats, earned: Guarantee, rule: Rule, game: Game, rounds: int
) -> Guarantee:
    """The guarantee, or its withdrawal if the regret that happened has broken it."""
    if (bound := earned.bound) is None:
        return earned
    is_broken = regret > bound + _RELATIVE_SLACK * abs(bound) + _SLACK_PER_ROUND * rounds
    if not is_broken.any():
        return earned
    worst = int(np.argmax(np.where(is_broken, regret, -np.inf)))
    return Guarantee(
        reason=f"the bound of {bound[worst]:.6g} that {rule} claims under {game.loss} loss is "
        f"withdrawn, since the regret reached {regret[worst]:.6g}"
    )


def why_larger(slices: int) -> str:
    """In plain words, what overlapping rounds do to a bound."""
    return (
        f"Up to {slices:,} rounds were open at once, and each could repeat a mistake before the "
        f"others' outcomes showed it. So a bound is {slices:,} times what it would be if every "
        "outcome came before the next prediction."
    )


def has_theorem(rule: Rule) -> bool:
    """Whether a rule has a regret bound in any game."""
    return type(rule).guarantee is not Rule.guarantee or depends_on_state(rule)


def rests_on_plugin(rule: Rule, game: Game) -> bool:
    """Whether a bound is a plugin's claim, and so is followed round by round. Ours are proven."""
    return has_theorem(rule) and not (is_built_in(rule) and is_built_in(game.loss))


def depends_on_state(rule: Rule) -> bool:
    """Whether its bound depends on how the game has gone."""
    return type(rule).guarantee_so_far is not Rule.guarantee_so_far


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
