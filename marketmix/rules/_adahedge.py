"""AdaHedge (de Rooij, van Erven, Grünwald and Koolen 2014)."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Guarantee, RuleState
from marketmix._convex.simplex import exponentiate
from marketmix.rules._regret import RegretRule, RegretState, log_prior, regrets_in


@attrs.frozen
class AdaHedge(RegretRule):
    """Exponential weights whose rate falls only as fast as the data demand.

    A round's regret r to an expert is the rule's loss less the expert's. With R the sum of r, π the
    prior and K the number of experts, the weights are in proportion to

        w = π exp(ηR),  where η = (ln K)/Δ.

    Δ sums, over the rounds, how far the experts' weighted mean loss exceeded their mix loss, −ln(Σ
    w exp(−η·loss))/η for normalised w. While Δ is 0 the rule follows the leader.

    Under a convex loss, the regret to an expert is at most Δ(1 + ln(1/π)/ln K), which is 2Δ for a
    uniform prior.

    Parameters
    ----------
    gradient
        Whether regret is measured on the loss's tangent at the prediction. The rule then competes
        with the best fixed blend of the experts, and otherwise with the best expert.

    References
    ----------
    De Rooij, van Erven, Grünwald and Koolen (2014), Follow the leader if you can, hedge if you
    must.

    Examples
    --------
    The first prediction is 2, and the regrets to the two experts are −1 and 1.

    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[1, 3], [1, 3]], [2.5, 2.5])
    >>> mm.replay(forecasts, AdaHedge()).weights[1]  # Δ = 1, so these are as ½ to 2
    array([0.2, 0.8])
    """

    name = "adahedge"

    def bind(self, game: Game) -> RuleState:
        return Hedging(game, self.gradient)

    def guarantee_so_far(self, game: Game, state: Mapping[str, Any]) -> Guarantee:
        if not game.loss.is_convex:
            return Guarantee(reason=f"{game.loss} loss is not known to be convex")
        if game.has_grown:
            return Guarantee(reason="experts joined in mid-game, which raised the rate")
        bound, is_possible = np.full(game.experts, np.inf), game.prior > 0
        surprise = -np.log(game.prior[is_possible])
        bound[is_possible] = state["gap"] * (1 + surprise / _complexity(game))
        # The state does not say whether confidence was ever partial, where the proof fails. But R
        # is never below the true regret, so it shows whether the bound holds all the same.
        if (state["regret"] > bound * (1 + 1e-9)).any():
            return Guarantee(reason="the bound needs full confidence, and each outcome in turn")
        return Guarantee(bound)


def _complexity(game: Game) -> float:
    return math.log(max(game.experts, 2))


class Hedging(RegretState):
    learnt = ("regret", "gap")
    regret: Vector
    gap: float
    complexity: float
    log_prior: Vector
    shares: Vector

    def __init__(self, game: Game, gradient: bool) -> None:
        super().__init__(game, gradient, log_prior=log_prior(game))
        self.complexity, self.shares = _complexity(game), np.zeros(game.experts)

    @kernel
    def predict(self, round: Round) -> None:
        _weigh(self, round, round.weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets, confidence = round.experts, regrets_in(self, round), round.confidence
        shares, regret = window(self.shares, 0, len(experts)), self.regret
        before, mass_before, mean = _weigh(self, round, shares), 0.0, 0.0
        for row in range(len(experts)):
            mass_before += confidence[row] * shares[row]
            mean += confidence[row] * shares[row] * regrets[row]
            regret[experts[row]] += regrets[row]
        after, mass_after = _weigh(self, round, shares), 0.0
        for row in range(len(experts)):
            mass_after += confidence[row] * shares[row]
        if mass_before > 0:
            mix = after - before + math.log(mass_after / mass_before) * self.gap / self.complexity
            self.gap += max(mix - mean / mass_before, 0.0)


@kernel
def _weigh(state: Hedging, round: Round, weights: Vector) -> float:
    """Write π exp(η(R − c)) for those present, and return c. While Δ = 0, η is infinite."""
    experts, regret, log_prior = round.experts, state.regret, state.log_prior
    rate, top = state.complexity / state.gap, -math.inf
    for expert in experts:
        top = max(top, regret[expert]) if log_prior[expert] > -math.inf else top
    for row in range(len(experts)):
        deficit = top - regret[experts[row]]
        weights[row] = log_prior[experts[row]] - (rate * deficit if deficit > 0 else 0.0)
    return top + exponentiate(weights) / rate
