"""What the step works on."""

import numpy as np

from marketmix._arrays import Vector
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.entropy import Entropy, potential_of
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.potential import Potential
from marketmix.losses._scorer import Scorer, scorer_of


class DualState(RuleState):
    """The regret R to each expert, from which the dual vector is v = ∇Φ(π) + ηR."""

    learnt = ("regret",)

    regret: Vector
    origin: Vector  # ∇Φ(π)
    eta: float
    entropy: Entropy
    potential: Potential  # Φ*
    loss: BoundLoss
    scorer: Scorer
    outcomes: Vector  # the x at which the mix loss is needed: all, or the ends of a range
    are_probabilities: bool
    ignores_absent: bool  # true of Shannon, for which absence is renormalisation

    # Workspace. The first three have a row for v, and one for v − ηα(x) at each x.
    duals: Vector
    weights: Vector
    conjugates: Vector
    mix_loss: Vector
    losses: Vector  # α(x), with a row for each x
    bundle: Vector
    direction: Vector

    def __init__(
        self, game: Game, entropy: Entropy, loss: Loss, eta: float, *, ignores_absent: bool
    ) -> None:
        self.entropy, self.eta, self.ignores_absent = entropy, eta, ignores_absent
        self.potential, self.scorer = (
            potential_of(entropy, game.experts),
            scorer_of(loss, game.space),
        )
        self.loss, self.outcomes = self.scorer.loss, self.scorer.outcomes
        self.origin = np.array(entropy.gradient(game.prior), float)
        self.are_probabilities = bool(game.space.outcomes)
        rows = 1 + len(self.outcomes)
        self.regret, self.bundle, self.direction = np.zeros((3, game.experts))
        self.duals, self.weights, self.losses = np.zeros((3, rows * game.experts))
        self.conjugates, self.mix_loss = np.zeros(rows), np.zeros(rows - 1)

    @property
    def dual(self) -> Vector:
        """v, in which minus infinity marks an expert who has been ruled out."""
        return self.origin + self.eta * self.regret
