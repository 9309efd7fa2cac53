"""The step on any round: it chooses between equation (11) as written and its fixed-point form."""

import math

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import as_rows, kernel, window
from marketmix._contracts.bound_loss import loss_of
from marketmix._contracts.round import Round
from marketmix._convex.vectors import smallest
from marketmix.rules._gaa.absent import fixed_point, is_fully_confident, write_dual
from marketmix.rules._gaa.state import DualState
from marketmix.rules._gaa.step import mix, predict, update
from marketmix.rules._gaa.underflow import is_too_small, lower_to_zero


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
