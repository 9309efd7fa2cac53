"""What the step works on."""

import numpy as np

from marketmix._arrays import Vector
from marketmix._contracts.entropy import Entropy, potential_of
from marketmix._contracts.loss import BoundLoss, Loss
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.potential import Potential


class DualState(RuleState):
    """The regret R to each expert, from which the dual vector is v = ∇Φ(π) + ηR."""

    learnt = ("regret",)

    regret: Vector
    origin: Vector  # ∇Φ(π)
    eta: float
    entropy: Entropy
    potential: Potential  # Φ*
    loss: BoundLoss
    outcomes: Vector  # the x at which the mix loss is needed: all, or the ends of a range
    are_probabilities: bool
    ignores_absent: bool  # true of Shannon, for which absence is renormalisation

    # Workspace. The first three have a row for v, and one for v − ηα(x) at each x.
    duals: Vector
    weights: Vector
    conjugates: Vector
    mix_loss: Vector
    losses: Vector
    bundle: Vector
    direction: Vector

    def __init__(
        self, game: Game, entropy: Entropy, loss: Loss, eta: float, *, ignores_absent: bool
    ) -> None:
        self.entropy, self.eta, self.ignores_absent = entropy, eta, ignores_absent
        self.potential, self.loss = potential_of(entropy, game.experts), loss.bind(game.space)
        self.origin = np.array(entropy.gradient(game.prior), float)
        self.outcomes, self.are_probabilities = loss.extremes(game.space), bool(game.space.outcomes)
        rows = 1 + len(self.outcomes)
        self.regret, self.losses, self.bundle, self.direction = np.zeros((4, game.experts))
        self.duals, self.weights = np.zeros((2, rows * game.experts))
        self.conjugates, self.mix_loss = np.zeros(rows), np.zeros(rows - 1)

    @property
    def dual(self) -> Vector:
        """v, in which minus infinity marks an expert who has been ruled out."""
        return self.origin + self.eta * self.regret
