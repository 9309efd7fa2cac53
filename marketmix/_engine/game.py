"""Turns a user's choice of rule, loss and prior into a game, for backtests and learners alike."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats, Integers, as_floats
from marketmix._contracts.labels import numbered
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError, unknown
from marketmix._plugins import resolve
from marketmix._report.text import counted

DEFAULT_RULE = "auto"


def set_up(space: Space, experts: Sequence[Hashable], loss: object, prior: Any) -> Game:
    """The game that these arguments describe."""
    chosen: Loss = resolve(space.default_losses[0] if loss is None else loss, "loss")
    if chosen.kind != space.kind and (chosen.kind, space.kind) != ("quantiles", "samples"):
        raise MarketmixError(
            f"The loss {chosen} scores {chosen.kind}, but these forecasts are {space.kind}. "
            f"Try {space.default_losses[0]}."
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


def with_context(game: Game, forecasts: Forecasts) -> Game:
    """The game, with any units and horizons of these forecasts that it lacks."""
    return attrs.evolve(
        game,
        units=game.units if forecasts.unit is None else numbered(forecasts.unit, game.units)[1],
        horizons=game.horizons
        if forecasts.horizon is None
        else numbered(forecasts.horizon, game.horizons)[1],
    )


def context_of(forecasts: Forecasts, game: Game) -> dict[str, Integers]:
    """Each round's position in the game's units and horizons; empty where none has one."""
    return {
        name: np.empty(0, np.int64) if column is None else numbered(column, getattr(game, name))[0]
        for name, column in {"units": forecasts.unit, "horizons": forecasts.horizon}.items()
    }
