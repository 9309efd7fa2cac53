"""The argmin update, equation (12). It parts from (13) only once a weight has reached 0."""

import math

from marketmix._arrays import Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import Loss
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game
from marketmix._convex.vectors import largest
from marketmix.entropies._tangent import Tangent, compiled_tangent
from marketmix.rules._gaa.general import DualStep, add_regret
from marketmix.rules._gaa.step import dual_coordinate

# A zero weight stands this far past the edge. Rounding could else lift it, by much if Φ is flat.
_EDGE_MARGIN = 1e-14


class GreedyStep(DualStep):
    """After each update, forget how far below 0 a weight was pushed: v ← ∇Φ(∇Φ*(v))."""

    tangent: Tangent

    def __init__(self, game: Game, entropy: Entropy, loss: Loss, eta: float) -> None:
        super().__init__(game, entropy, loss, eta, ignores_absent=False)
        self.tangent = compiled_tangent(entropy, game.experts) or _InNumPy(entropy=entropy)

    @kernel
    def update(self, round: Round) -> None:
        origin, regret, eta = self.origin, self.regret, self.eta
        add_regret(self, round, regret)
        dual, weights = window(self.duals, 0, len(regret)), window(self.weights, 0, len(regret))
        for expert in range(len(regret)):
            dual[expert] = dual_coordinate(origin[expert], eta, regret[expert])
        if largest(regret) > -math.inf:
            self.potential.evaluate(dual, weights)
            self.tangent.evaluate(weights, dual)
        for expert in range(len(regret)):
            if regret[expert] > -math.inf:
                margin = _EDGE_MARGIN * (weights[expert] == 0)
                regret[expert] = (dual[expert] - margin - origin[expert]) / eta


class _InNumPy(Tangent):
    entropy: Entropy

    def evaluate(self, weights: Vector, gradient: Vector) -> float:
        gradient[:] = self.entropy.gradient(weights.copy())
        return math.nan  # the update has no use for the depth
