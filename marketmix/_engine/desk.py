"""`Desk`: the table of one round on which a live learner runs the engine's loop."""

from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats, Ids, Matrix
from marketmix._contracts.rule import Game, RuleState
from marketmix._engine.cleaning import copy_checked
from marketmix._engine.loop import Playback, play
from marketmix._native import kernel, unchecked


class OpenRound(NamedTuple):
    """What a late outcome will need."""

    experts: Ids
    forecasts: Floats
    confidence: Floats
    prediction: Floats
    memo: Floats


class Desk(Playback):
    """A playback of one round, into which forecasts are copied."""

    inbox: Matrix  # everyone's forecasts, not yet checked
    checked: Matrix

    def __init__(self, game: Game, rule: RuleState) -> None:
        super().__init__(game.space, game.experts, rounds=1)
        self.inbox, self.checked, self.forecasts = np.zeros((3, game.experts, game.space.width))
        self.offsets, self.observed = np.zeros(2, np.int64), np.zeros(1)
        self.seat(rule, open_rounds=1)

    def predict(self, experts: Ids, forecasts: Floats, confidence: Floats | float) -> None:
        """Put checked forecasts on the desk, and predict from them."""
        self._lay_out(experts, forecasts, confidence)
        unchecked(play)(self, 0, 1)

    def _lay_out(self, experts: Ids, forecasts: Floats, confidence: Floats | float) -> None:
        size = self.offsets[1] = len(experts)
        self.experts[:size], self.forecasts[:size] = experts, forecasts
        self.confidence[:size] = confidence

    def put_away(self) -> OpenRound:
        """A copy of the round on the desk."""
        size = self.offsets[1]
        return OpenRound(
            self.experts[:size].copy(),
            self.forecasts[:size].copy(),
            self.confidence[:size].copy(),
            self.predictions[0].copy(),
            self.memos[0].copy(),
        )

    def take_out(self, round: OpenRound) -> None:
        """Put an open round back on the desk."""
        self._lay_out(round.experts, round.forecasts, round.confidence)
        self.predictions[0], self.memos[0] = round.prediction, round.memo

    def check(self, saved: dict[str, Any]) -> OpenRound:
        """An open round from a file. Kernels trust its shapes and ids, so they are checked."""
        size, (pool, width) = len(saved["experts"]), self.forecasts.shape
        shapes = [size, (size, width), size, width, self.rule.memo_size]
        ids, *arrays = (
            np.array(saved[name], float).reshape(shape)
            for name, shape in zip(OpenRound._fields, shapes, strict=True)
        )
        if not (np.diff([-1, *ids, pool]) >= 1).all() or not np.isfinite(arrays[0]).all():
            raise ValueError("an open round has unknown experts or missing forecasts")
        return OpenRound(ids.astype(np.uint32), *arrays)


@kernel
def predict_inbox(desk: Desk) -> bool:
    """Predict from the inbox if every forecast there is sound; otherwise change nothing."""
    checked, forecasts = desk.checked, desk.forecasts
    experts, confidence = desk.experts, desk.confidence
    if copy_checked(desk.inbox, checked, desk.are_probabilities) >= 0:
        return False
    desk.offsets[1] = len(checked)
    for row in range(len(checked)):
        experts[row], confidence[row] = row, 1.0
    for cell in range(checked.size):
        forecasts.flat[cell] = checked.flat[cell]
    play(desk, 0, 1)
    return True


@kernel
def learn(desk: Desk, outcome: float) -> None:
    """Learn from the outcome of the round on the desk."""
    desk.observed[0] = outcome
    play(desk, 1, 2)
