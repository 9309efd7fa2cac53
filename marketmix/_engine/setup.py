"""Turns a user's choice of rule, loss and prior into a game, for backtests and learners alike."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.loss import Loss, PointLoss
from marketmix._contracts.rule import Game, Guarantee, Rule
from marketmix._contracts.space import Space
from marketmix._display.text import counted
from marketmix._engine.cleaning import as_floats
from marketmix._errors import MarketmixError, unknown
from marketmix._plugins import resolve

DEFAULT_RULE = "auto"
DEFAULT_LOSSES = {"probabilities": "log", "numbers": "square", "quantiles": "wis"}


def set_up(space: Space, experts: Sequence[Hashable], loss: object, prior: Any) -> Game:
    """The game that these arguments describe."""
    chosen: Loss = resolve(DEFAULT_LOSSES[space.kind] if loss is None else loss, "loss")
    if chosen.kind != space.kind:
        raise MarketmixError(
            f"The loss {chosen} scores {chosen.kind}, but these forecasts are {space.kind}. "
            f"Try {DEFAULT_LOSSES[space.kind]}."
        )
    return Game(space, chosen, as_prior(prior, experts))


def as_prior(given: Any, experts: Sequence[Hashable]) -> Floats:
    """Weights that sum to 1, from a list in the experts' order or a mapping by name."""
    if given is None:
        return np.full(len(experts), 1 / len(experts))
    if hasattr(given, "items"):
        named: Mapping[Hashable, Any] = dict(given.items())
        if strangers := named.keys() - set(experts):
            raise unknown("expert in the prior", min(strangers, key=str), experts)
        if missing := [name for name in experts if name not in named]:
            raise MarketmixError(f"The prior has no weight for the expert {missing[0]!r}.")
        given = [named[name] for name in experts]
    prior = as_floats(given, "prior")
    if prior.shape != (len(experts),):
        raise MarketmixError(
            f"The prior needs a weight for each of {counted(len(experts), 'expert')}, "
            f"but has shape {prior.shape}."
        )
    if (wrong := ~(np.isfinite(prior) & (prior >= 0))).any():
        raise MarketmixError(
            f"The prior weight of expert {experts[int(wrong.argmax())]!r} must be finite and not "
            f"negative, not {prior[wrong.argmax()]:g}."
        )
    if not prior.any():
        raise MarketmixError("The prior must give some expert a positive weight.")
    prior = prior / prior.max()
    return np.asarray(prior / prior.sum())


def promised_range(loss: Loss) -> tuple[float, float]:
    """The range that outcomes must keep to if a bound is to hold."""
    return (loss.interval() if isinstance(loss, PointLoss) else None) or (-np.inf, np.inf)


def guarantee(rule: Rule, game: Game, stale: int, outside: int) -> Guarantee:
    """The rule's bound, unless the way the game went breaks one of the theorem's conditions."""
    claimed = rule.guarantee(game)
    if claimed.bound is not None and stale:
        return Guarantee(
            reason="the bound needs each outcome before the next prediction, and "
            f"{counted(stale, 'round')} had to be predicted without an earlier one's"
        )
    if claimed.bound is not None and outside:
        return Guarantee(
            reason=f"{counted(outside, 'outcome')} fell outside the range of {game.loss}"
        )
    return claimed


class Guaranteed:
    """The parts of a `guarantee`, as a run and a learner show them."""

    @property
    def guarantee(self) -> Guarantee:
        raise NotImplementedError

    @property
    def bound(self) -> Floats | None:
        """(experts,): Theorem 2's limit on the regret to each; None if none applies."""
        return self.guarantee.bound

    @property
    def no_bound_reason(self) -> str | None:
        return self.guarantee.reason

    @property
    def bound_is_estimate(self) -> bool:
        """Whether the bound rests on a mixability constant that was found numerically."""
        return self.guarantee.is_estimate
