"""What the rules that predict a weighted mean share: the regret that each round shows them."""

import math
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Vector, aligned_zeros
from marketmix._compiled import as_vector, kernel, window
from marketmix._contracts.bound_loss import BoundLoss, loss_of
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._convex.vectors import dot
from marketmix._errors import MarketmixError

# Rules square regrets, so anything larger is as good as infinite.
_LARGEST_REGRET = 1e150
# What an infinite regret counts as: the largest log loss that a positive double can have.
_INFINITE_REGRET = 745.0


@attrs.frozen
class RegretRule(Rule):
    """With `gradient`, a rule competes with the best fixed blend; without, the best expert."""

    gradient: bool = attrs.field(default=True, kw_only=True)

    @property
    def is_ruined_by_zeros(self) -> bool:
        return not self.gradient


def refuse_prior(rule: Rule, game: Game) -> None:
    """Decline a game whose prior is not uniform."""
    if not game.is_uniform:
        raise MarketmixError(f"{rule.name} takes no prior. Leave it out, or use boa or auto.")


class RegretState(RuleState):
    """Each array named in `learnt` that a subclass does not set starts at 0 for every expert."""

    loss: BoundLoss
    gradient: bool
    slope: Vector
    regrets: Vector

    def __init__(self, game: Game, gradient: bool, **fields: Any) -> None:
        self.loss, self.gradient = game.loss.bind(game.space), gradient
        self.slope, self.regrets = np.zeros(game.space.width), aligned_zeros(game.experts)
        super().__init__(**fields)
        for name in self.learnt:
            if not hasattr(self, name):
                setattr(self, name, aligned_zeros(game.experts))

    @kernel
    def find_regrets(self, round: Round) -> None:
        forecasts, prediction, confidence = round.forecasts, round.prediction, round.confidence
        regrets = window(self.regrets, 0, len(forecasts))
        slope = window(self.slope, 0, len(prediction))
        if not self.gradient:
            own_loss = loss_of(self.loss, prediction, round.outcome)
            self.loss.score(forecasts, round.outcome, regrets)
            for row in range(len(regrets)):
                regrets[row] = confidence[row] * (own_loss - regrets[row])
        else:
            self.loss.slope(prediction, round.outcome, slope)
            if len(slope) == 1:
                steepness, centre, numbers = slope[0], prediction[0], as_vector(forecasts)
                for row in range(len(regrets)):
                    regrets[row] = steepness * (confidence[row] * (centre - numbers[row]))
            else:
                for row in range(len(regrets)):
                    regrets[row] = confidence[row] * _gain(slope, prediction, forecasts[row])
        if not dot(regrets, regrets) < _LARGEST_REGRET**2:
            _make_finite(regrets)


@kernel(inline=True, allocates=True)  # Numba lets only such a kernel return a view
def regrets_in(state: RegretState, round: Round) -> Vector:
    """r = confidence·(ℓ(p) − ℓ(x)) for each expert present, or with ℓ linearised at p."""
    state.find_regrets(round)
    return window(state.regrets, 0, len(round.experts))


@kernel(reorder=True)
def _gain(slope: Vector, prediction: Vector, forecast: Vector) -> float:
    gain = 0.0
    for column in range(len(slope)):
        gain += slope[column] * (prediction[column] - forecast[column])
    return gain


@kernel
def _make_finite(regrets: Vector) -> None:
    for row in range(len(regrets)):
        if math.isnan(regrets[row]):  # the expert and the learner both lost infinitely
            regrets[row] = 0.0
        elif abs(regrets[row]) >= _LARGEST_REGRET:
            regrets[row] = math.copysign(_INFINITE_REGRET, regrets[row])


def log_prior(game: Game) -> Vector:
    """ln π up to a constant, which makes it 0 for a uniform prior over any number of experts."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(game.prior / game.prior.max()))
