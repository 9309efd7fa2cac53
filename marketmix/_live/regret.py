"""A running total of a live rule's regret, against which a plugin's bound is held."""

import math

import numpy as np

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import kernel, window
from marketmix._contracts.bound_loss import BoundLoss, loss_of
from marketmix._contracts.round import Round
from marketmix._contracts.rule import RuleState, copy_into_corner
from marketmix._engine.bounds import rests_on_plugin
from marketmix._live.setup import Setup
from marketmix._live.snapshot import Snapshot, expanded


class CountingRegret(RuleState):
    """Plays another state unchanged, and adds up its regret to each expert."""

    inner: RuleState
    loss: BoundLoss
    losses: Vector
    regret: Matrix  # to each expert: now, and at its highest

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

    @kernel
    def open(self, round: Round) -> None:
        self.inner.open(round)

    @kernel
    def discard(self, memo: Vector) -> None:
        self.inner.discard(memo)


def counting_regret(state: RuleState, setup: Setup, start: Snapshot) -> RuleState:
    """The state to play: this one, or one that also counts on from a snapshot's regret."""
    game = setup.game
    if not rests_on_plugin(setup.rule, game):
        return state
    regret = np.zeros((2, game.experts))
    if start.regret is not None:
        copy_into_corner(regret, expanded(start.regret), may_be_smaller=True)
    elif start.has_history:  # an earlier release kept no count
        regret[:] = math.nan
    return CountingRegret(
        inner=state,
        loss=game.loss.bind(game.space),
        losses=np.zeros(game.experts),
        regret=regret,
        memo_size=state.memo_size,
        tracks_open_rounds=state.tracks_open_rounds,
    )


def regret_in(state: RuleState) -> Floats | None:
    """A copy of the regret now and at its highest, if it is being counted."""
    return state.regret.copy() if isinstance(state, CountingRegret) else None
