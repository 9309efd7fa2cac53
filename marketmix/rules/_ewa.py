"""Exponentially weighted averages, with or without a share that returns to every expert."""

import math

import attrs

from marketmix._arrays import Vector
from marketmix._contracts.plugin import number
from marketmix._contracts.rule import Game, Round, RuleState, gather
from marketmix._convex.simplex import exponentiate
from marketmix._convex.vectors import decay, dot, largest, total_of
from marketmix._native import kernel
from marketmix.rules._committee import tuned
from marketmix.rules._regret import RegretRule, RegretState, log_prior, regrets_in

# The settings that tuning tries. Rates are in units of the typical regret.
_RELATIVE_RATES = tuple(4.0**power for power in range(-5, 2))
_SHARES = (0.0001, 0.001, 0.01, 0.1)
# Below this, all the weights' products with their factors may have underflowed.
_SMALLEST_SHARE = 1e-100


@attrs.frozen
class EWA(RegretRule):
    """The exponentially weighted average, w = π exp(ηR). Without `eta`, it is tuned online."""

    name = "ewa"
    eta: float = attrs.field(default=None, validator=number(above=0, at_most=1e150))

    def bind(self, game: Game) -> RuleState:
        return _bind(game, self.gradient, self.eta, 0.0)


@attrs.frozen
class FixedShare(RegretRule):
    """Exponential weights that can follow a change of leader (Herbster and Warmuth 1998).

    w ← α/K + (1 − α)·normalised(w exp(ηr)). A rate that is left out is tuned online.
    """

    name = "fixed_share"
    eta: float = attrs.field(default=None, validator=number(above=0, at_most=1e150))
    alpha: float = attrs.field(default=None, validator=number(at_least=0, at_most=1))

    def bind(self, game: Game) -> RuleState:
        return _bind(game, self.gradient, self.eta, self.alpha)


def _bind(game: Game, gradient: bool, eta: float | None, alpha: float | None) -> RuleState:
    def state(rate: float, share: float) -> RuleState:
        fields = {"eta": rate, "is_relative": eta is None}
        if share < _SMALLEST_SHARE:
            return _Exponential(game, gradient, log_prior=log_prior(game), **fields)
        return _Sharing(game, gradient, weight=game.prior.copy(), alpha=share, **fields)

    states = [
        state(rate, share)
        for rate in (_RELATIVE_RATES if eta is None else [eta])
        for share in (_SHARES if alpha is None else [alpha])
    ]
    return states[0] if len(states) == 1 else tuned(game, states)


class _Rated(RegretState):
    """A rate that is fixed, or relative to the root mean square regret so far."""

    eta: float
    is_relative: bool
    squares: float
    observations: float


@kernel(inline=True)
def _rate(state: _Rated) -> float:
    if not state.is_relative:
        return state.eta
    return state.eta * math.sqrt(state.observations / state.squares) if state.squares else 0.0


@kernel(inline=True)
def _note_scale(state: _Rated, regrets: Vector) -> None:
    if state.is_relative:
        state.squares += dot(regrets, regrets)
        state.observations += len(regrets)


class _Exponential(_Rated):
    learnt = ("regret", "squares", "observations")
    regret: Vector
    log_prior: Vector

    @kernel
    def predict(self, round: Round) -> None:
        experts, weights = round.experts, round.weights
        regret, log_prior, rate = self.regret, self.log_prior, _rate(self)
        is_everyone = len(experts) == len(regret)
        for row in range(len(experts)):
            expert = row if is_everyone else experts[row]
            weights[row] = log_prior[expert] + rate * regret[expert]
        exponentiate(weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets, regret = round.experts, regrets_in(self, round), self.regret
        _note_scale(self, regrets)
        is_everyone = len(experts) == len(regret)
        for row in range(len(experts)):
            regret[row if is_everyone else experts[row]] += regrets[row]


class _Sharing(_Rated):
    learnt = ("weight", "squares", "observations")
    weight: Vector
    alpha: float

    @kernel
    def predict(self, round: Round) -> None:
        gather(self.weight, round, round.weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, factors, weight = round.experts, regrets_in(self, round), self.weight
        _note_scale(self, factors)
        rate, is_everyone = _rate(self), len(experts) == len(weight)
        for row in range(len(experts)):  # a zero in the prior must not set the scale
            has_weight = weight[row if is_everyone else experts[row]] > 0
            factors[row] = rate * factors[row] if has_weight else -math.inf
        if is_everyone:
            exponentiate(factors)
            for row in range(len(weight)):
                weight[row] *= factors[row]
        else:
            _reweigh_some(weight, round, factors)
        total = total_of(weight)
        kept, shared = (1 - self.alpha) / total, self.alpha / len(weight)
        for expert in range(len(weight)):
            weight[expert] = shared + kept * weight[expert] if total > 0 else 1 / len(weight)


@kernel
def _reweigh_some(weight: Vector, round: Round, exponents: Vector) -> None:
    """Multiply by exp(exponent), which is 1 for the absent, scaled so as not to overflow."""
    experts, top = round.experts, max(largest(exponents), 0.0)
    for row in range(len(experts)):
        exponents[row] = weight[experts[row]] * decay(exponents[row] - top)
    absent_factor = decay(-top)
    for expert in range(len(weight)):
        weight[expert] *= absent_factor
    for row in range(len(experts)):
        weight[experts[row]] = exponents[row]
