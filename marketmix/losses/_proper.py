"""The proper loss of an entropy."""

import math

import attrs
import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._compiled import kernel
from marketmix._contracts.entropy import Entropy, potential_of
from marketmix._contracts.loss import BoundLoss, ProbabilityLoss
from marketmix._contracts.space import Space
from marketmix._convex.potential import Potential
from marketmix._errors import MarketmixError
from marketmix._plugins.spec import as_entropy
from marketmix.entropies import Shannon
from marketmix.losses._log import keep_possible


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
        return ProperKernels(self, self.entropy, space)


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
        for column in range(len(dual)):
            dual[column] = -mix_loss[column] if column < len(mix_loss) else -math.inf
        self.potential.evaluate(dual, prices)
        for column in range(len(prediction)):
            prediction[column] = prices[column]
        keep_possible(mix_loss, prediction)
