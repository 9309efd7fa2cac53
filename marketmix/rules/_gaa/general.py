"""The step on any round, including one that lacks some experts or has them at low confidence.

An absent expert is charged the learner's own loss, so its regret needs no write. The mix loss is
then the fixed point of equation (11) with m(x) as each absent expert's loss. For Bayes's rule,
equations (11) and (8) come down to a weighted mean, which `LikelihoodStep` computes directly.
"""

import math

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import as_rows, kernel, window
from marketmix._contracts.bound_loss import loss_of
from marketmix._contracts.round import Round, expert_in
from marketmix._convex.potential import shares_costing
from marketmix._convex.simplex import exponentiate
from marketmix._convex.vectors import largest, smallest
from marketmix.rules._gaa.state import DualState
from marketmix.rules._gaa.step import dual_coordinate, mix, predict, update
from marketmix.rules._gaa.underflow import is_too_small, lower_to_zero

# Below this, a weighted mean of probabilities may have lost terms to underflow.
_SMALLEST_MEAN = 1e-280


class DualStep(DualState):
    @kernel
    def predict(self, round: Round) -> None:
        self.predict_from_mix_loss(round)

    @kernel
    def predict_from_mix_loss(self, round: Round) -> None:
        experts = round.experts
        size = len(experts) if self.ignores_absent else len(self.regret)
        count = len(round.prediction) if self.are_probabilities else len(self.outcomes)
        duals, weights = (
            as_rows(self.duals, 1 + count, size),
            as_rows(self.weights, 1 + count, size),
        )
        mix_loss = window(self.mix_loss, 0, count)
        alpha = as_rows(self.losses, count, len(experts))
        self.scorer.score(round.forecasts, alpha)
        write_dual(self, round, duals[0])
        lower_to_zero(duals[0])
        is_plain = size == len(experts) and is_fully_confident(round)
        if is_plain:
            mix(self, alpha, duals, weights, mix_loss)
        if not is_plain or is_too_small(self.eta, mix_loss):
            self.mix_by_fixed_point(round, alpha, duals[0], weights[0], mix_loss)
        for row in range(len(experts)):
            round.weights[row] = weights[0, experts[row] if size > len(experts) else row]
        round.blend()
        if smallest(mix_loss) < math.inf:  # otherwise the weighted mean will do as well as any
            predict(self, round, mix_loss)

    @kernel(deferred=True)
    def mix_by_fixed_point(
        self, round: Round, alpha: Matrix, dual: Vector, weights: Vector, mix_loss: Vector
    ) -> None:
        conjugate = self.potential.evaluate(dual, weights)
        for x in range(len(mix_loss)):
            mix_loss[x] = fixed_point(self, round, dual, weights, conjugate, alpha[x])

    @kernel
    def update(self, round: Round) -> None:
        add_regret(self, round, self.regret)


@kernel(inline=True)
def add_regret(state: DualState, round: Round, regret: Vector) -> None:
    """The update, unless the prediction called the outcome impossible: that teaches nothing."""
    own_loss = loss_of(state.loss, round.prediction, round.outcome)
    if own_loss < math.inf:
        update(state, round, own_loss, regret)


@kernel(inline=True)
def is_fully_confident(round: Round) -> bool:
    confidence, is_full = round.confidence, True
    for row in range(len(confidence)):
        is_full &= confidence[row] == 1
    return is_full


@kernel(inline=True)
def dual_of_present(state: DualState, round: Round, dual: Vector) -> bool:
    """Write v for the experts present, and say whether any has yet to be ruled out."""
    experts, origin, regret, eta = round.experts, state.origin, state.regret, state.eta
    is_contested = False
    for row in range(len(experts)):
        expert = expert_in(experts, row, len(regret))
        dual[row] = dual_coordinate(origin[expert], eta, regret[expert])
        is_contested |= dual[row] > -math.inf
    return is_contested


@kernel
def write_dual(state: DualState, round: Round, dual: Vector) -> None:
    """Write v, over the experts present or, if `dual` is longer, over all."""
    experts, origin, present = round.experts, state.origin, round.weights
    is_whole = len(dual) > len(experts)
    is_contested = dual_of_present(state, round, present)
    if not is_contested:  # all present are ruled out, so they start again from the prior
        for row in range(len(experts)):
            present[row] = origin[experts[row]]
        if largest(present) == -math.inf:
            for row in range(len(experts)):
                present[row] = 0.0
    if is_whole:
        regret, eta = state.regret, state.eta
        for expert in range(len(dual)):
            coordinate = dual_coordinate(origin[expert], eta, regret[expert])
            dual[expert] = coordinate if is_contested else -math.inf
    for row in range(len(experts)):
        dual[experts[row] if is_whole else row] = present[row]


@kernel
def fixed_point(
    state: DualState, round: Round, dual: Vector, weights: Vector, conjugate: float, losses: Vector
) -> float:
    """The m at which the bundle η·confidence·(m − losses) costs nothing in the market at v."""
    experts, confidence, size, eta = round.experts, round.confidence, len(dual), state.eta
    bundle, direction = window(state.bundle, 0, size), window(state.direction, 0, size)
    for index in range(size):
        bundle[index] = direction[index] = 0.0
    least, mass, mean = math.inf, 0.0, 0.0
    for row in range(len(experts)):
        index = experts[row] if size > len(experts) else row
        direction[index] = confidence[row]
        bundle[index] = -eta * confidence[row] * losses[row]
        if dual[index] > -math.inf and losses[row] < math.inf:
            least = min(least, losses[row])
            mass += weights[index] * confidence[row]
            mean += weights[index] * confidence[row] * losses[row]
    if least == math.inf:
        return least
    guess = eta * (mean / mass if mass > 0 else least)
    shares = shares_costing(
        state.potential, dual, weights, conjugate, bundle, direction, 0.0, guess
    )
    return shares / eta


class LikelihoodStep(DualStep):
    """With Shannon's entropy, log loss and η = 1, the prediction is the posterior mean."""

    @kernel
    def predict(self, round: Round) -> None:
        weights = round.weights
        if dual_of_present(self, round, weights) and is_fully_confident(round):
            exponentiate(weights)
            round.blend()
            if smallest(round.prediction) > _SMALLEST_MEAN:
                return
        self.predict_from_mix_loss(round)
