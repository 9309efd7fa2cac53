"""A running total of a live rule's regret, against which a plugin's bound is held."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.bound_loss import BoundLoss, loss_of
from marketmix._contracts.extension import Extension
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, RuleState


class CountingRegret(Extension):
    """Plays another state unchanged, and adds up its regret to each expert."""

    key, learnt = "its regret", ("regret",)
    loss: BoundLoss
    losses: Vector
    regret: Matrix  # to each expert: now, and at its highest

    def __init__(self, inner: RuleState, game: Game) -> None:
        super().__init__(inner, 0, loss=game.loss.bind(game.space))
        self.losses, self.regret = np.zeros(game.experts), np.zeros((2, game.experts))

    @kernel
    def predict(self, round: Round) -> None:
        self.inner.predict(round)

    @kernel
    def update(self, round: Round) -> None:
        losses = window(self.losses, 0, len(round.experts))
        own = loss_of(self.loss, round.prediction, round.outcome)
        self.loss.score(round.forecasts, round.outcome, losses)
        for row in range(len(losses)):
            expert = round.experts[row]
            self.regret[0, expert] += round.confidence[row] * (own - losses[row])
            self.regret[1, expert] = max(self.regret[0, expert], self.regret[1, expert])
        self.inner.update(round)

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        if self.key not in snapshot:  # an earlier release kept no count
            self.regret[:] = math.nan
        super().restore(snapshot, has_grown)
