"""The proper loss of an entropy."""

import attrs

from marketmix._arrays import Floats, Vector
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import BoundLoss, ProbabilityLoss
from marketmix._contracts.space import Space
from marketmix._convex.potential import Potential
from marketmix._native import kernel
from marketmix._plugins.spec import as_entropy
from marketmix.entropies import Shannon
from marketmix.losses._log import keep_possible


@attrs.frozen
class Proper(ProbabilityLoss):
    """Lemma 3's loss, ℓ(p) = Φ*(∇Φ(p)) − ∇Φ(p). Shannon's entropy gives log loss.

    >>> Proper(entropy="quadratic").value([0.75, 0.25])
    array([-0.4375,  0.0625])
    """

    name = "proper"
    entropy: Entropy = attrs.field(default=Shannon(), converter=as_entropy)

    def value(self, probabilities: Floats) -> Floats:
        return self.entropy.proper_loss(probabilities)

    def bind(self, space: Space) -> BoundLoss:
        return ProperKernels(self, self.entropy, space)


class ProperKernels(BoundLoss):
    """The minimax prediction of Φ's proper loss is ∇Φ*(−m), the price in Φ's market."""

    potential: Potential
    dual: Vector

    def __init__(self, loss: ProbabilityLoss, entropy: Entropy, space: Space) -> None:
        potential = entropy.bind(space.width)
        super().__init__(plugin=loss, potential=potential, dual=potential.trial.copy())

    @kernel
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        dual = self.dual
        for column in range(len(mix_loss)):
            dual[column] = -mix_loss[column]
        self.potential.evaluate(dual, prediction)
        keep_possible(mix_loss, prediction)
