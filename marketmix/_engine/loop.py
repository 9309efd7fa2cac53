"""The loop. A backtest runs it over a whole table, and a live learner over a table of one round."""

import math
from collections.abc import Callable

import numpy as np

from marketmix._arrays import Ids, Integers, Matrix, Vector, aligned_zeros
from marketmix._contracts.rule import Round, RuleState
from marketmix._contracts.space import Space
from marketmix._native import Struct, kernel, unchecked, window
from marketmix._native.stretches import stretches


class Playback(Struct):
    """A rule, the rounds that it plays, and what it issues.

    Where `experts`, `confidence` or `weights` is not kept per row, every round uses its start.
    """

    rule: RuleState
    round: Round
    events: Integers  # 2t predicts round t and 2t + 1 learns from it; empty means 0, 1, 2, ...
    offsets: Integers
    experts: Ids
    forecasts: Matrix
    confidence: Vector
    observed: Vector
    predictions: Matrix
    weights: Vector
    memos: Matrix  # a row per round, or one row if no two rounds are ever open together
    fallback: Vector  # the prediction when nobody is present
    experts_per_row: bool
    confidence_per_row: bool
    weights_per_row: bool
    are_probabilities: bool

    def __init__(self, space: Space, pool: int, rounds: int) -> None:
        self.round = Round()
        self.events = np.empty(0, np.int64)
        self.experts = np.arange(pool, dtype=np.uint32)
        self.confidence, self.weights = np.ones(pool), aligned_zeros(pool)
        self.predictions = np.empty((rounds, space.width))
        self.are_probabilities = space.kind == "probabilities"

    def seat(self, rule: RuleState, open_rounds: int) -> None:
        """Put a new rule in play."""
        width = self.predictions.shape[1]
        self.rule = rule
        self.fallback = np.full(width, 1 / width if self.are_probabilities else 0.0)
        if getattr(self, "memos", np.empty(0)).shape != (open_rounds, rule.memo_size):
            self.memos = np.zeros((open_rounds, rule.memo_size))

    def run(self, steps: int, advance: Callable[[int], None]) -> None:
        """Play the first `steps` events, in stretches short enough for Ctrl-C to be heard."""
        for first, last in stretches(steps):
            unchecked(play)(self, first, last)
            advance(last - first)


@kernel
def play(playback: Playback, first: int, last: int) -> None:
    """Play events `first` to `last`, the latter excluded."""
    rule, round, events, offsets = playback.rule, playback.round, playback.events, playback.offsets
    experts, forecasts, confidence = playback.experts, playback.forecasts, playback.confidence
    observed, predictions, weights = playback.observed, playback.predictions, playback.weights
    memos, fallback = playback.memos, playback.fallback
    by_expert, by_confidence = playback.experts_per_row, playback.confidence_per_row
    by_weight, are_probabilities = playback.weights_per_row, playback.are_probabilities
    in_view, size = np.uint64(len(observed)), 0
    for step in range(first, last):
        event = events[step] if len(events) else step
        index = np.uint64(event >> 1)
        if index != in_view:
            in_view, start = index, offsets[index]
            size = offsets[index + np.uint64(1)] - start
            round.forecasts = window(forecasts, start, size)
            round.experts = window(experts, start if by_expert else 0, size)
            round.confidence = window(confidence, start if by_confidence else 0, size)
            round.weights = window(weights, start if by_weight else 0, size)
            round.prediction = predictions[index]
            round.memo = memos[index if len(memos) > 1 else np.uint64(0)]
        if event & 1 == 0:
            round.outcome = math.nan
            if size:
                rule.predict(round)
            else:
                for column in range(len(fallback)):
                    predictions[index, column] = fallback[column]
        elif not math.isnan(observed[index]):
            round.outcome = observed[index]
            if size:
                rule.update(round)
            if not are_probabilities:
                for column in range(len(fallback)):
                    fallback[column] = observed[index]
