"""The proper loss of an entropy."""

import math

import attrs
import numpy as np

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import as_rows, kernel, slot, window
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.entropy import Entropy, potential_of
from marketmix._contracts.loss import ProbabilityLoss
from marketmix._contracts.plugin import shaped
from marketmix._contracts.space import Space
from marketmix._convex.potential import Potential
from marketmix._convex.vectors import total_of
from marketmix._errors import MarketmixError
from marketmix._plugins.spec import as_entropy
from marketmix.entropies import Shannon
from marketmix.entropies._tangent import Tangent, compiled_tangent
from marketmix.losses._log import LogKernels, floor_underflow
from marketmix.losses._scorer import Scorer

# Gradients are found for this many probabilities at a time.
_BLOCK_SIZE = 2**13
# Fourth-order central differences, at the spacing that balances truncation and rounding.
_STEPS, _SPACING = (-2.0, -1.0, 1.0, 2.0), 1e-3
# Steps shrink with the outcome's probability, and below this they leave a slope too few digits.
_LEAST_PROBABILITY = 1e-4


@attrs.frozen
class Proper(ProbabilityLoss):
    """The loss that an entropy defines, under which an honest forecast does best.

    For an entropy Φ with conjugate Φ*, a forecast p and an outcome x, the paper's Lemma 3 gives

        ℓ_x(p) = Φ*(∇Φ(p)) − ∇Φ(p)_x.

    A trader who moves the prices in Φ's market earns the fall in this loss, times the liquidity.

    Parameters
    ----------
    entropy
        The entropy Φ, or its spec. Shannon's gives log loss.

    References
    ----------
    Reid, Frongillo and Williamson (2014), Generalised mixability, constant regret, and Bayesian
    updating.

    Examples
    --------
    For the quadratic entropy the loss is ½ Σ p² − p_x.

    >>> Proper(entropy="quadratic").value([0.75, 0.25])
    array([-0.4375,  0.0625])
    """

    name = "proper"
    entropy: Entropy = attrs.field(default=Shannon(), converter=as_entropy)

    def value(self, probabilities: Floats) -> Floats:
        return self.entropy.proper_loss(probabilities)

    def bind(self, space: Space) -> BoundLoss:
        if space.own_widths and not self.entropy.supplies("term"):
            raise MarketmixError(
                f"{self} needs the same outcomes in every round, because its entropy is not a sum "
                "of terms."
            )
        if self.entropy == Shannon():
            return LogKernels(plugin=self)
        is_derived = not self.entropy.supplies("proper_loss")
        tangent = compiled_tangent(self.entropy, space.width) if is_derived else None
        return _TangentKernels(self, tangent or _NumPyTangent(loss=self), space)


class ProperKernels(BoundLoss):
    """The minimax prediction of Φ's proper loss is ∇Φ*(−m), the price in Φ's market."""

    potential: Potential
    dual: Vector
    prices: Vector

    def __init__(self, loss: ProbabilityLoss, entropy: Entropy, space: Space) -> None:
        super().__init__(plugin=loss, potential=potential_of(entropy, space.width))
        self.dual, self.prices = np.zeros((2, space.width))

    @kernel
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        dual, prices = self.dual, self.prices
        for column in range(len(dual)):  # a round may have fewer outcomes; the rest get price 0
            dual[column] = -mix_loss[column] if column < len(mix_loss) else -math.inf
        self.potential.evaluate(dual, prices)
        for column in range(len(prediction)):
            prediction[column] = prices[column]
        floor_underflow(mix_loss, prediction)


class _NumPyTangent(Tangent):
    """The tangent of an entropy that has no compiled gradient, taken from its proper loss.

    The gradient matters only up to a constant, so it can be minus the losses, with a depth of 0.
    """

    loss: Proper

    def evaluate_rows(self, weights: Matrix, gradients: Matrix, depths: Vector) -> None:
        with np.errstate(divide="ignore"):
            losses = shaped(self.loss, "value", self.loss.value(weights.copy()), weights.shape)
        gradients[:], depths[:] = -losses, 0.0


class _TangentKernels(ProperKernels):
    """Lemma 3: ℓ_x(p) = Φ*(∇Φ(p)) − ∇Φ(p)_x. The first term is what `Tangent` calls its depth."""

    tangent: Tangent
    # Room for a block of rows.
    gradients: Vector
    depths: Vector
    moved: Vector

    def __init__(self, loss: Proper, tangent: Tangent, space: Space) -> None:
        super().__init__(loss, loss.entropy, space)
        self.tangent, self.depths = tangent, np.zeros(max(_BLOCK_SIZE // space.width, len(_STEPS)))
        self.gradients = np.zeros(len(self.depths) * space.width)
        self.moved = np.zeros(len(_STEPS) * space.width)

    @property
    def scorer(self) -> type[Scorer]:
        return _ProperScorer

    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        self.score_from(forecasts, int(outcome), as_rows(losses, 1, len(losses)))

    @kernel
    def score_from(self, forecasts: Matrix, outcome: int, losses: Matrix) -> None:
        """Write a row of losses for this outcome, and for as many more as there is room for."""
        depths, are_valid = self.depths, True
        for first in range(0, len(forecasts), len(depths)):
            rows = min(len(depths), len(forecasts) - first)
            gradients = as_rows(self.gradients, rows, forecasts.shape[1])
            block = window(forecasts, first, rows)
            self.tangent.evaluate_rows(block, gradients, window(depths, 0, rows))
            for x in range(len(losses)):
                for row in range(rows):
                    loss = depths[row] - gradients[row, outcome + x]
                    losses[x, first + row] = loss
                    are_valid &= loss > -math.inf
        if not are_valid:  # a loss is NaN or −∞, and NumPy's route raises an error that says where
            for x in range(len(losses)):
                self.score_in_numpy(forecasts, outcome + x, losses[x])

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        """∇ℓ_x(p) = ∇²Φ(p)·(p − δ_x), which is how fast ∇Φ changes as p moves away from δ_x."""
        width, probability = len(forecast), forecast[int(outcome)]
        if probability >= _LEAST_PROBABILITY:
            moved, spacing = as_rows(self.moved, len(_STEPS), width), _SPACING * probability
            for column in range(width):
                away = forecast[column] - (column == outcome)
                for row in range(len(_STEPS)):
                    moved[row, column] = forecast[column] + _STEPS[row] * spacing * away
            found = as_rows(self.gradients, len(_STEPS), width)
            self.tangent.evaluate_rows(moved, found, window(self.depths, 0, len(_STEPS)))
            for column in range(width):
                near, far = found[2, column] - found[1, column], found[3, column] - found[0, column]
                gradient[column] = (8 * near - far) / (12 * spacing)
            if math.isfinite(total_of(gradient)):
                return
        self.slope_in_numpy(forecast, outcome, gradient)  # which takes limits at the edge

    @slot
    def score_in_numpy(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        BoundLoss.score(self, forecasts, outcome, losses)

    @slot
    def slope_in_numpy(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        gradient[:] = self.plugin.gradient(forecast.copy(), int(outcome))


class _ProperScorer(Scorer):
    kernels: _TangentKernels

    def __init__(self, loss: _TangentKernels, outcomes: Vector) -> None:
        super().__init__(loss=loss, kernels=loss, outcomes=outcomes)

    @kernel
    def score(self, forecasts: Matrix, losses: Matrix) -> None:
        self.kernels.score_from(forecasts, 0, losses)
