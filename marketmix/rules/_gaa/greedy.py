"""The argmin update, equation (12). It parts from (13) only once a weight has reached 0."""

import numpy as np

from marketmix._compiled import kernel, slot
from marketmix._contracts.round import Round
from marketmix.rules._gaa.general import DualStep, add_regret

# A zero weight stands this far past the edge. Rounding could else lift it, by much if Φ is flat.
_EDGE_MARGIN = 1e-14


class GreedyStep(DualStep):
    """After each update, forget how far below 0 a weight was pushed."""

    @kernel
    def update(self, round: Round) -> None:
        add_regret(self, round, self.regret)
        self.return_to_simplex()

    @slot
    def return_to_simplex(self) -> None:
        if (is_live := self.regret > -np.inf).any():
            weights = np.empty_like(self.regret)
            self.potential.evaluate(self.dual, weights)
            dual = self.entropy.gradient(weights) - _EDGE_MARGIN * (weights == 0)
            self.regret[is_live] = (dual - self.origin)[is_live] / self.eta
