"""Bayes's rule, where equations (11) and (8) come down to a weighted mean."""

from marketmix._compiled import kernel
from marketmix._contracts.round import Round
from marketmix._convex.simplex import exponentiate
from marketmix._convex.vectors import smallest
from marketmix.rules._gaa.absent import dual_of_present, is_fully_confident
from marketmix.rules._gaa.general import DualStep

# Below this, a weighted mean of probabilities may have lost terms to underflow.
_SMALLEST_MEAN = 1e-280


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
