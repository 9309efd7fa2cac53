"""Exponentially weighted averages, with or without a share that returns to every expert."""

import math

import attrs
import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._contracts.plugin import Estimate, number
from marketmix._contracts.round import Round, expert_in, gather
from marketmix._contracts.rule import Game, Guarantee, RuleState
from marketmix._convex.simplex import exponentiate
from marketmix._convex.vectors import dot, exponential, largest, total_of
from marketmix.rules._regret import RegretRule, RegretState, log_prior, regrets_in
from marketmix.rules._stacking import tuned

# The settings that tuning tries. Rates are in units of the typical regret.
_RELATIVE_RATES = tuple(4.0**power for power in range(-5, 2))
_SHARES = (0.0001, 0.001, 0.01, 0.1)
# Below this, all the weights' products with their factors may have underflowed.
_SMALLEST_SHARE = 1e-100
# How much rounding may be magnified while the absent experts' weights are left implicit.
_MOST_DRIFT = 1e5


@attrs.frozen
class EWA(RegretRule):
    """The exponentially weighted average.

    A round's regret r to an expert is the rule's loss less the expert's. With R the sum of r and π
    the prior, the weights are in proportion to

        w = π exp(ηR).

    Without `gradient`, at a rate up to the loss's `exp_concavity`, the regret to an expert is at
    most ln(1/π)/η.

    Parameters
    ----------
    eta
        The learning rate η. Without one, several rates run side by side and `AdaHedge` weighs them.
    gradient
        Whether regret is measured on the loss's tangent at the prediction. The rule then competes
        with the best fixed blend of the experts, and otherwise with the best expert.

    References
    ----------
    Kivinen and Warmuth (1999), Averaging expert predictions.

    Kivinen and Warmuth (1997), Exponentiated gradient versus gradient descent for linear
    predictors.

    Examples
    --------
    The first prediction is 2, and the regrets to the two experts are −1 and 1.

    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[1, 3], [1, 3]], [2.5, 2.5])
    >>> mm.replay(forecasts, EWA(eta=math.log(2))).weights[1]  # as ½ to 2
    array([0.2, 0.8])
    """

    name = "ewa"
    eta: float = attrs.field(default=None, validator=number(above=0, at_most=1e150))

    def bind(self, game: Game) -> RuleState:
        return _bind(game, self.gradient, self.eta, 0.0)

    def guarantee(self, game: Game) -> Guarantee:
        if self.gradient or self.eta is None:
            return Guarantee(reason="ewa has a constant bound only with gradient=false and an eta")
        widths = game.space.own_widths or [game.space.width]
        if (safe := min(map(game.loss.exp_concavity, widths))) == 0:
            return Guarantee(reason=f"{game.loss} loss is not known to be exp-concave")
        if self.eta > safe:
            return Guarantee(reason=f"eta={self.eta:g} is above the largest safe rate, {safe:.12g}")
        with np.errstate(divide="ignore"):
            return Guarantee(-np.log(game.prior) / self.eta, is_estimate=isinstance(safe, Estimate))


@attrs.frozen
class FixedShare(RegretRule):
    """Exponential weights that can follow a change of leader.

    A round's regret r to an expert is the rule's loss less the expert's. The weights w start at the
    prior. After each round, a share of them is spread evenly over the K experts:

        w ← α/K + (1 − α)·normalised(w exp(ηr)).

    Parameters
    ----------
    eta
        The learning rate η. Without one, several rates run side by side and `AdaHedge` weighs them.
    alpha
        The share α, from 0 to 1: about how often the leader changes. It is tuned likewise if left
        out.
    gradient
        Whether regret is measured on the loss's tangent at the prediction. The rule then competes
        with the best fixed blend of the experts, and otherwise with the best expert.

    References
    ----------
    Herbster and Warmuth (1998), Tracking the best expert.

    Examples
    --------
    The first prediction is 2, and the regrets to the two experts are −1 and 1.

    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[1, 3], [1, 3]], [2.5, 2.5])
    >>> rule = FixedShare(eta=math.log(2), alpha=0.5)
    >>> mm.replay(forecasts, rule).weights[1]  # halfway from (0.2, 0.8) to even
    array([0.35, 0.65])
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
        return _Sharing(game, gradient, weight=game.prior.copy(), scale=1.0, alpha=share, **fields)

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
        for row in range(len(experts)):
            expert = expert_in(experts, row, len(regret))
            weights[row] = log_prior[expert] + rate * regret[expert]
        exponentiate(weights)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, regrets, regret = round.experts, regrets_in(self, round), self.regret
        _note_scale(self, regrets)
        for row in range(len(experts)):
            regret[expert_in(experts, row, len(regret))] += regrets[row]


class _Sharing(_Rated):
    """The weights are scale·weight + offset, so a round need not touch those who are absent."""

    learnt = ("weight", "scale", "offset", "writes", "squares", "observations")
    weight: Vector
    scale: float
    offset: float
    writes: int  # to single weights, since all were last written out
    alpha: float

    @kernel
    def predict(self, round: Round) -> None:
        weights, scale, offset = round.weights, self.scale, self.offset
        gather(self.weight, round, weights)
        for row in range(len(weights) if self.writes else 0):
            weights[row] = max(scale * weights[row] + offset, 0.0)
        round.blend()

    @kernel
    def update(self, round: Round) -> None:
        experts, factors, weight = round.experts, regrets_in(self, round), self.weight
        _note_scale(self, factors)
        rate = _rate(self)
        if len(experts) < len(weight):
            self.update_some(round, factors, rate)
            return
        if self.writes:
            _write_out(self, 1.0)
        for row in range(len(weight)):  # a zero in the prior must not set the scale
            factors[row] = rate * factors[row] if weight[row] > 0 else -math.inf
        exponentiate(factors)
        for row in range(len(weight)):
            weight[row] *= factors[row]
        _share(weight, self.alpha)

    @kernel(deferred=True)
    def update_some(self, round: Round, regrets: Vector, rate: float) -> None:
        experts, weight, scale, offset = round.experts, self.weight, self.scale, self.offset
        top = max(rate * largest(regrets), 0.0)  # the absent have regret 0
        absent_factor, absent_mass, moved = exponential(-top), 1.0, regrets
        for row in range(len(experts)):
            held = max(scale * weight[experts[row]] + offset, 0.0)
            absent_mass -= held
            moved[row] = held * exponential(rate * regrets[row] - top)
        kept = (1 - self.alpha) / (absent_factor * absent_mass + total_of(moved))
        self.writes += len(experts)
        scale *= absent_factor * kept
        is_accurate = absent_mass > 1 / _MOST_DRIFT and 1 / _MOST_DRIFT < scale < _MOST_DRIFT
        if is_accurate and self.writes < len(weight):
            shared = self.alpha / len(weight)
            self.scale, self.offset = scale, offset * absent_factor * kept + shared
            for row in range(len(experts)):
                weight[experts[row]] = (kept * moved[row] + shared - self.offset) / self.scale
            return
        _write_out(self, absent_factor)
        for row in range(len(experts)):
            weight[experts[row]] = moved[row]
        _share(weight, self.alpha)


@kernel
def _write_out(state: _Sharing, factor: float) -> None:
    """Store the weights themselves, times a factor."""
    weight, scale, offset = state.weight, state.scale, state.offset
    for expert in range(len(weight)):
        weight[expert] = factor * max(scale * weight[expert] + offset, 0.0)
    state.scale, state.offset, state.writes = 1.0, 0.0, 0


@kernel(inline=True)
def _share(weight: Vector, alpha: float) -> None:
    """w ← α/K + (1 − α)·normalised(w)."""
    total = total_of(weight)
    kept, shared = (1 - alpha) / total, alpha / len(weight)
    for expert in range(len(weight)):
        weight[expert] = shared + kept * weight[expert] if total > 0 else 1 / len(weight)
