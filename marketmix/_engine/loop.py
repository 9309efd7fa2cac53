"""The loop, which plays a table's rounds in the order that their timing gives."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix, Vector, aligned_zeros
from marketmix._compiled import Struct, kernel, set_without_copying, unchecked, window, without_gil
from marketmix._compiled.stretches import stretches
from marketmix._contracts.round import Round
from marketmix._data.rows import RoundTable, Rows, show_round
from marketmix._engine.player import Player, give_up, issue, learn


class Playback(Struct):
    """Some rounds, and what is issued for them."""

    table: RoundTable
    round: Round
    # Each round's context; empty if no round has any.
    units: Integers
    horizons: Integers
    together: Integers
    predictions: Matrix
    weights: Vector  # for every forecast, or else only for the round in hand
    keeps_weights: bool
    weights_each: int
    # An entry for each round, or just one if each is done with before the next round.
    memos: Matrix
    learnt_before: Integers

    def __init__(
        self,
        rows: Rows,
        observed: Floats,
        memo_size: int,
        weights_each: int,
        context: Mapping[str, Integers],
        *,
        keeps_memos: bool,
        keeps_weights: bool = False,
        holds_gil: bool = True,
    ) -> None:
        self.table, self.round = RoundTable(rows, observed), Round()
        self._play = unchecked(play) if holds_gil else without_gil(play)
        set_without_copying(self, **context)
        self.predictions = np.zeros((len(observed), rows.width))
        self.keeps_weights, self.weights_each = keeps_weights, weights_each
        self.weights = aligned_zeros(weights_each * (len(rows) if keeps_weights else rows.pool))
        self.memos = np.zeros((len(observed) if keeps_memos else 1, memo_size))
        self.learnt_before = np.zeros(len(self.memos), np.int64)

    def run(self, player: Player, events: Integers | None, advance: Callable[[int], None]) -> None:
        """Play the events, or else the rounds in turn, pausing often enough to hear Ctrl-C."""
        steps = 2 * len(self.predictions) if events is None else len(events)
        listed = np.empty(0, np.int64) if events is None else events
        for first, last in stretches(steps):
            self._play(self, player, listed, first, last)
            advance(last - first)


@kernel
def play(playback: Playback, player: Player, events: Integers, first: int, last: int) -> None:
    """Event 2t issues round t, and 2t + 1 ends it. Without `events` they are 0, 1, 2, ..."""
    table, round, observed = playback.table, playback.round, playback.table.observed
    predictions, weights, each = playback.predictions, playback.weights, playback.weights_each
    memos, learnt_before = playback.memos, playback.learnt_before
    units, horizons, together = playback.units, playback.horizons, playback.together
    has_context = len(units) + len(horizons) + len(together) > 0
    in_view, place = np.uint64(len(observed)), np.uint64(0)
    for step in range(first, last):
        event = events[step] if len(events) else step
        index = np.uint64(event >> 1)
        if index != in_view:
            in_view, place = index, index if len(memos) > 1 else np.uint64(0)
            show_round(table, event >> 1, round)
            start = table.offsets[index] if playback.keeps_weights else 0
            round.weights = window(weights, start * each, len(round.experts) * each)
            round.prediction = window(predictions[index], 0, round.forecasts.shape[1])
            round.memo = memos[place]
            if has_context:
                round.unit = units[index] if len(units) else 0
                round.horizon = horizons[index] if len(horizons) else 0
                round.together = together[index] if len(together) else 1
        if event & 1 == 0:
            learnt_before[place] = player.learnt
            issue(player, round)
        elif math.isnan(observed[index]):
            give_up(player, len(round.experts), round.memo)
        else:
            learn(player, round, observed[index], learnt_before[place])
