"""Bernstein online aggregation (Wintenberger 2017)."""

import math

import attrs
import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._compiled.intrinsics import larger
from marketmix._contracts.round import Round, expert_in
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.simplex import exponentiate
from marketmix.rules._regret import RegretRule, RegretState, regrets_in

_VARIANCE_FACTOR = 2.2


@attrs.frozen
class BOA(RegretRule):
    """Bernstein online aggregation, whose second-order term favours steady experts.

    A round's regret r to an expert is the rule's loss less the expert's. With V the sum of r² and π
    the prior, each expert has a rate η, a score S that starts at 0, and a weight w up to scale:

        η = 1/√(2.2 V),  S ← S + r − ηr²,  w = π η exp(ηS).

    An expert with V = 0 keeps its prior mass. One who arrives late starts from the largest V.

    Parameters
    ----------
    gradient
        Whether regret is measured on the loss's tangent at the prediction. The rule then competes
        with the best fixed blend of the experts, and otherwise with the best expert.

    References
    ----------
    Wintenberger (2017), Optimal learning with Bernstein online aggregation.

    Examples
    --------
    The first prediction is 2, and the regrets to the two experts are −1 and 1.

    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[1, 3], [1, 3]], [2.5, 2.5])
    >>> mm.replay(forecasts, BOA()).weights[1].round(3)  # as 1 to exp(2/√2.2)
    array([0.206, 0.794])
    """

    name = "boa"

    def bind(self, game: Game) -> RuleState:
        unknown = np.full(game.experts, -1.0)
        return _State(game, self.gradient, prior=game.prior, variance=unknown)


class _State(RegretState):
    """A newcomer, marked by V < 0, starts from the largest V, or it would take all the weight."""

    learnt = ("score", "variance", "rate", "largest_variance")
    score: Vector
    variance: Vector
    rate: Vector  # 0 while V is not positive
    largest_variance: float
    prior: Vector

    @kernel
    def predict(self, round: Round) -> None:
        experts, weights = round.experts, round.weights
        score, rate, prior = self.score, self.rate, self.prior
        are_all_rated = True
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(score))
            exponent = rate[expert] * score[expert]
            weights[row] = exponent if prior[expert] > 0 else -math.inf
            are_all_rated &= rate[expert] > 0
        if are_all_rated:
            exponentiate(weights)
            for row in range(len(experts)):
                expert = expert_in(experts, row, len(score))
                weights[row] *= prior[expert] * rate[expert]
        else:
            _weigh_with_unrated(self, round)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets = round.experts, regrets_in(self, round)
        score, variance, rate = self.score, self.variance, self.rate
        inherited = largest = self.largest_variance
        for row in range(len(experts)):
            expert, gain = expert_in(experts, row, len(score)), regrets[row]
            total = (variance[expert] if variance[expert] >= 0 else inherited) + gain * gain
            variance[expert], rate[expert] = total, _rate(total)
            score[expert] += gain - rate[expert] * gain * gain
            largest = larger(largest, total)
        self.largest_variance = largest


@kernel(inline=True)
def _rate(variance: float) -> float:
    return 1 / math.sqrt(_VARIANCE_FACTOR * variance) if variance > 0 else 0.0


@kernel(inline=True)
def _current_rate(state: _State, expert: int) -> float:
    return _rate(state.variance[expert] if state.variance[expert] >= 0 else state.largest_variance)


@kernel
def _weigh_with_unrated(state: _State, round: Round) -> None:
    """Turn exponents into weights, leaving the experts with V = 0 their prior mass."""
    experts, weights, prior = round.experts, round.weights, state.prior
    for row in range(len(experts)):
        weights[row] += math.log(prior[experts[row]] * _current_rate(state, experts[row]))
    exponentiate(weights)
    total = rated_mass = 0.0
    for row in range(len(experts)):
        total += weights[row]
        rated_mass += prior[experts[row]] * (_current_rate(state, experts[row]) > 0)
    for row in range(len(experts)):
        is_rated = _current_rate(state, experts[row]) > 0 and total > 0
        weights[row] = weights[row] * rated_mass / total if is_rated else prior[experts[row]]
