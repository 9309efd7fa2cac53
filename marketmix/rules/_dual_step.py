"""The step that Bayes, the aggregating algorithm and the GAA share.

The state is the regret R, and the dual vector is v = ∇Φ(π) + ηR. An absent expert is charged
the learner's own loss, so its entry needs no write.
"""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import BoundLoss, Loss, loss_of
from marketmix._contracts.rule import Game, Round, RuleState
from marketmix._convex.potential import Potential, shares_costing
from marketmix._convex.simplex import exponentiate
from marketmix._convex.vectors import largest, smallest
from marketmix._native import as_rows, kernel, slot, window

# Below this, a weighted mean of probabilities may have lost terms to underflow.
_SMALLEST_MEAN = 1e-280
# At a rate so low that potentials differ by less, their difference has too few digits.
_SMALLEST_DIFFERENCE = 1e-5
# A zero weight stands this far past the edge. Rounding could else lift it, by much if Φ is flat.
_EDGE_MARGIN = 1e-14


class DualStep(RuleState):
    """Equations (11), (8) and (13): mix loss, prediction and update."""

    learnt = ("regret",)
    regret: Vector
    origin: Vector  # ∇Φ(π)
    eta: float
    entropy: Entropy
    potential: Potential
    loss: BoundLoss
    extremes: Vector  # the outcomes at which the mix loss is needed
    ignores_absent: bool  # true of Shannon, for which absence is renormalisation
    # Workspace. `points` has a row for v, and one for v − ηα(x) at each extreme.
    points: Vector
    prices: Vector
    levels: Vector
    mix_loss: Vector
    losses: Vector
    bundle: Vector
    direction: Vector

    def __init__(
        self, game: Game, entropy: Entropy, loss: Loss, eta: float, *, ignores_absent: bool
    ) -> None:
        self.entropy, self.eta, self.ignores_absent = entropy, eta, ignores_absent
        self.origin = np.ascontiguousarray(entropy.gradient(game.prior), float)
        self.potential, self.loss = entropy.bind(game.experts), loss.bind(game.space)
        self.extremes = loss.extremes(game.space)
        rows = 1 + len(self.extremes)
        self.regret, self.losses, self.bundle, self.direction = np.zeros((4, game.experts))
        self.points, self.prices = np.zeros((2, rows * game.experts))
        self.levels, self.mix_loss = np.zeros(rows), np.zeros(rows - 1)

    @property
    def dual(self) -> Vector:
        """v, in which minus infinity marks an expert who has been ruled out."""
        return self.origin + self.eta * self.regret

    @kernel
    def predict(self, round: Round) -> None:
        self.predict_from_mix_loss(round)

    @kernel
    def predict_from_mix_loss(self, round: Round) -> None:
        experts, weights, mix_loss = round.experts, round.weights, self.mix_loss
        size = len(experts) if self.ignores_absent else len(self.regret)
        rows = len(self.levels)
        points, prices = as_rows(self.points, rows, size), as_rows(self.prices, rows, size)
        _stand(self, round, points[0])
        is_plain = size == len(experts) and _is_fully_confident(round)
        if is_plain:
            _mix_everyone(self, round, points, prices)
        if not is_plain or self.eta * largest(mix_loss) < _SMALLEST_DIFFERENCE:
            level = self.potential.evaluate(points[0], prices[0])
            for extreme in range(len(mix_loss)):
                mix_loss[extreme] = self.mix_some(round, points[0], prices[0], level, extreme)
        for row in range(len(experts)):
            weights[row] = prices[0, experts[row] if size > len(experts) else row]
        round.blend()
        if smallest(mix_loss) < math.inf:  # otherwise the weighted mean will do as well as any
            self.loss.substitute(mix_loss, round.prediction)

    @kernel(deferred=True)
    def mix_some(
        self, round: Round, point: Vector, prices: Vector, level: float, extreme: int
    ) -> float:
        """The fixed point m at which the bundle η·confidence·(m − α) costs nothing."""
        experts, confidence, size = round.experts, round.confidence, len(point)
        losses = window(self.losses, 0, len(experts))
        bundle, direction = window(self.bundle, 0, size), window(self.direction, 0, size)
        self.loss.score(round.forecasts, self.extremes[extreme], losses)
        for index in range(size):
            bundle[index] = direction[index] = 0.0
        least, mass, mean = math.inf, 0.0, 0.0
        for row in range(len(experts)):
            index = experts[row] if size > len(experts) else row
            direction[index] = confidence[row]
            bundle[index] = -self.eta * confidence[row] * losses[row]
            if point[index] > -math.inf and losses[row] < math.inf:
                least = min(least, losses[row])
                mass += prices[index] * confidence[row]
                mean += prices[index] * confidence[row] * losses[row]
        if least == math.inf:
            return least
        guess = self.eta * (mean / mass if mass > 0 else least)
        shares = shares_costing(self.potential, point, prices, level, bundle, direction, 0.0, guess)
        return shares / self.eta

    @kernel
    def update(self, round: Round) -> None:
        _add_regret(self, round)


class LikelihoodStep(DualStep):
    """With Shannon's entropy, log loss and η = 1, the prediction is the weighted mean."""

    @kernel
    def predict(self, round: Round) -> None:
        weights = round.weights
        if _write_dual(self, round, weights) and _is_fully_confident(round):
            exponentiate(weights)
            round.blend()
            if smallest(round.prediction) > _SMALLEST_MEAN:
                return
        self.predict_from_mix_loss(round)


class GreedyStep(DualStep):
    """Equation (12): after each update, forget how far below 0 a weight was pushed."""

    @kernel
    def update(self, round: Round) -> None:
        _add_regret(self, round)
        self.return_to_simplex()

    @slot
    def return_to_simplex(self) -> None:
        if (is_live := self.regret > -np.inf).any():
            weights = np.empty_like(self.regret)
            self.potential.evaluate(self.dual, weights)
            dual = self.entropy.gradient(weights) - _EDGE_MARGIN * (weights == 0)
            self.regret[is_live] = (dual - self.origin)[is_live] / self.eta


@kernel(inline=True)
def _write_dual(step: DualStep, round: Round, point: Vector) -> bool:
    """Write the present experts' dual coordinates, and say whether any is still in the running."""
    experts, origin, regret, eta = round.experts, step.origin, step.regret, step.eta
    is_contested, is_everyone = False, len(experts) == len(regret)
    for row in range(len(experts)):
        expert = row if is_everyone else experts[row]
        point[row] = origin[expert] + eta * regret[expert]
        is_contested |= point[row] > -math.inf
    return is_contested


@kernel(inline=True)
def _is_fully_confident(round: Round) -> bool:
    confidence, is_full = round.confidence, True
    for row in range(len(confidence)):
        is_full &= confidence[row] == 1
    return is_full


@kernel
def _stand(step: DualStep, round: Round, point: Vector) -> None:
    """Write v, over the present experts or over all, shifted so that its top is 0."""
    experts, origin, weights = round.experts, step.origin, round.weights
    is_whole = len(point) > len(experts)
    is_contested = _write_dual(step, round, weights)
    if not is_contested:  # all present are ruled out, so they start again from the prior
        for row in range(len(experts)):
            weights[row] = origin[experts[row]]
        if largest(weights) == -math.inf:
            for row in range(len(experts)):
                weights[row] = 0.0
    if is_whole:
        regret, eta = step.regret, step.eta
        for expert in range(len(point)):
            point[expert] = origin[expert] + eta * regret[expert] if is_contested else -math.inf
    for row in range(len(experts)):
        point[experts[row] if is_whole else row] = weights[row]
    top = largest(point)
    for index in range(len(point)):
        point[index] -= top


@kernel
def _mix_everyone(step: DualStep, round: Round, points: Matrix, prices: Matrix) -> None:
    """m(x) = [Φ*(v) − Φ*(v − ηα(x))]/η: minus the cost of the bundle −ηα(x), over η."""
    mix_loss, levels, eta = step.mix_loss, step.levels, step.eta
    for extreme in range(len(mix_loss)):
        moved = points[extreme + 1]
        step.loss.score(round.forecasts, step.extremes[extreme], moved)
        for row in range(len(moved)):
            moved[row] = points[0, row] - eta * moved[row]
        mix_loss[extreme] = 0.0
        if largest(moved) == -math.inf:  # everyone in the running calls this outcome impossible
            mix_loss[extreme] = math.inf
            for row in range(len(moved)):
                moved[row] = points[0, row]
    step.potential.evaluate_rows(points, prices, levels)
    for extreme in range(len(mix_loss)):
        mix_loss[extreme] += (levels[0] - levels[extreme + 1]) / eta


@kernel
def _add_regret(step: DualStep, round: Round) -> None:
    experts, confidence, regret = round.experts, round.confidence, step.regret
    losses = window(step.losses, 0, len(experts))
    own_loss = loss_of(step.loss, round.prediction, round.outcome)
    if own_loss == math.inf:  # conditioning on the impossible teaches nothing
        return
    step.loss.score(round.forecasts, round.outcome, losses)
    for row in range(len(experts)):
        regret[experts[row]] += confidence[row] * (own_loss - losses[row])
