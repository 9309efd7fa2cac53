"""The compiled calls of a live learner. Each makes one whole change.

An open round is packed into one vector, since each array passed to a kernel costs about as much as
a small round. It holds seven counts, the memo, the prediction and the forecasts. Unless everyone is
present at full confidence, their positions and their confidence follow.
"""

from collections.abc import Hashable

import numpy as np

from marketmix._arrays import Ids, Integers, Matrix, Vector, aligned_zeros
from marketmix._compiled import Struct, as_rows, kernel, window
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game
from marketmix._data.validation import copy_checked, copy_present
from marketmix._engine.player import Player, give_up, issue, learn
from marketmix._live.snapshot import OpenRound

SIZE, _WIDTH, _UNIT, _HORIZON, TOGETHER, _LEARNT_BEFORE, _IS_FULL, _MEMO = range(8)


class RoundBuffer(Struct):
    """A player, and the room that its packed rounds need while they are checked and played."""

    player: Player
    allows_absence: bool
    inbox: Matrix  # everyone's forecasts, not yet checked
    confidence: Vector  # and everyone's confidence, if the round `is_weighed`
    issued: Vector  # the last prediction
    packed_size: int  # of a round that has everyone
    # The round in view, and room for what it does not bring.
    round: Round
    everyone: Ids
    full_confidence: Vector
    experts: Ids
    present: Integers
    weights: Vector
    weights_each: int

    def __init__(self, game: Game, player: Player, weights_each: int, allows_absence: bool) -> None:
        pool, width = game.experts, len(game.space.parts) or 1
        self.player, self.round, self.allows_absence = player, Round(), allows_absence
        self.inbox, self.issued = np.zeros((pool, width)), np.zeros(width)
        self.confidence = np.zeros(pool)
        self.packed_size = _MEMO + player.rule.memo_size + width + pool * (width + 2)
        self.everyone, self.experts = np.arange(pool, dtype=np.uint32), np.zeros(pool, np.uint32)
        self.full_confidence, self.present = np.ones(pool), np.zeros(pool, np.int64)
        self.weights, self.weights_each = aligned_zeros(pool * weights_each), weights_each


def packed(round: OpenRound) -> Vector:
    """The round as one vector, but for its own outcomes."""
    counts = *round.forecasts.shape, round.unit, round.horizon, round.together, round.learnt_before
    rows = round.forecasts.ravel(), round.experts, round.confidence
    return np.concatenate([counts, [False], round.memo, round.prediction, *rows], dtype=float)


def unpacked(record: Vector, memo_size: int, outcomes: tuple[Hashable, ...]) -> OpenRound:
    """The inverse of `packed`, which shares nothing with the vector."""
    size, width, unit, horizon, together, before, is_full = map(int, record[:_MEMO])
    ends = np.cumsum([memo_size, width, size * width, size, size])
    memo, prediction, forecasts, experts, confidence, _ = np.split(record[_MEMO:].copy(), ends)
    if is_full:
        experts, confidence = np.arange(size, dtype=float), np.ones(size)
    rows = experts.astype(np.uint32), forecasts.reshape(size, width), confidence
    return OpenRound(*rows, prediction, memo, unit, horizon, together, before, outcomes)


def memo_in(record: Vector, memo_size: int) -> Vector:
    """A view of a packed round's memo."""
    return record[_MEMO:][:memo_size]


def prediction_in(record: Vector, memo_size: int) -> Vector:
    """A view of a packed round's prediction."""
    return record[_MEMO + memo_size :][: int(record[_WIDTH])]


@kernel
def pack_inbox(
    buffer: RoundBuffer, record: Vector, unit: int, horizon: int, is_weighed: bool
) -> int:
    """Pack the inbox into room for everyone. Returns the length used, or 0 if it is unsound."""
    (pool, width), are_probabilities = buffer.inbox.shape, buffer.player.are_probabilities
    start = _MEMO + buffer.player.rule.memo_size + width
    size, room = pool, as_rows(window(record, start, pool * width), pool, width)
    confidence, present = window(buffer.confidence, 0, pool * is_weighed), buffer.present
    if is_weighed or copy_checked(buffer.inbox, room, are_probabilities) >= 0:
        size = copy_present(buffer.inbox, confidence, room, present, are_probabilities)
        if size < 0 or not buffer.allows_absence:
            return 0
    record[SIZE], record[_WIDTH], record[_UNIT], record[_HORIZON] = size, width, unit, horizon
    record[TOGETHER], record[_IS_FULL] = size > 0, size == pool and not is_weighed
    listed, start = 0 if record[_IS_FULL] else size, int(start + size * width)
    for row in range(listed):
        record[start + row] = present[row]
        record[start + size + row] = confidence[present[row]] if is_weighed else 1.0
    return start + 2 * listed


@kernel
def issue_packed(buffer: RoundBuffer, record: Vector) -> None:
    round, issued = _show(buffer, record), buffer.issued
    record[_LEARNT_BEFORE] = buffer.player.learnt
    issue(buffer.player, round)
    for column in range(min(len(issued), len(round.prediction))):
        issued[column] = round.prediction[column]


@kernel
def learn_packed(buffer: RoundBuffer, record: Vector, outcome: float) -> None:
    learn(buffer.player, _show(buffer, record), outcome, int(record[_LEARNT_BEFORE]))


@kernel
def give_up_packed(buffer: RoundBuffer, record: Vector) -> None:
    memo = window(record, _MEMO, buffer.player.rule.memo_size)
    give_up(buffer.player, int(record[SIZE]), memo)


@kernel
def peek(buffer: RoundBuffer, record: Vector) -> None:
    """Predict a round for its weights alone, without counting it as open."""
    rule, round = buffer.player.rule, _show(buffer, record)
    if rule.tracks_open_rounds:
        rule.open(round)
    rule.predict(round)


@kernel
def _show(buffer: RoundBuffer, record: Vector) -> Round:
    """Point the buffer's round into a packed one, which the caller keeps alive."""
    round, size, width = buffer.round, int(record[SIZE]), int(record[_WIDTH])
    start = _MEMO + buffer.player.rule.memo_size
    round.memo, round.prediction = (
        window(record, _MEMO, start - _MEMO),
        window(record, start, width),
    )
    round.forecasts = as_rows(window(record, start + width, size * width), size, width)
    start += width + size * width
    round.experts, round.confidence = buffer.everyone, buffer.full_confidence
    if not record[_IS_FULL]:
        experts, ids = window(buffer.experts, 0, size), window(record, start, size)
        for row in range(size):
            experts[row] = ids[row]
        round.experts, round.confidence = experts, window(record, start + size, size)
    round.unit, round.horizon = int(record[_UNIT]), int(record[_HORIZON])
    round.together = int(record[TOGETHER])
    round.weights = window(buffer.weights, 0, size * buffer.weights_each)
    return round
