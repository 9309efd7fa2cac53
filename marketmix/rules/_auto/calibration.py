"""Moves quantiles towards those of their own past errors, as far as the evidence calls for."""

import numpy as np

from marketmix._arrays import Vector
from marketmix._calibration.quantiles import (
    IS_NOTED,
    QUANTILES,
    ErrorQuantiles,
    floor_of,
    learn_quantiles,
    nest,
    predict_quantiles,
)
from marketmix._calibration.scale import LARGEST_ERROR, SCALE, USUAL
from marketmix._compiled import kernel, window
from marketmix._contracts.extension import Extension, inner_view
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, RuleState
from marketmix._convex.vectors import snapped
from marketmix.rules._auto.correction import middle_of

# Quantiles are meant to say how large the error will be, so their width starts with half the mix.
_TRUST_IN_WIDTH = 4.0
# The tails lie beyond the levels nearest to these. Their band may miss this much too often.
_TAILS, _TOLERANCE = (0.05, 0.95), 0.01
_RATE, _WIDENING_RATE = 0.5, 0.05
# Evidence builds up this far beyond a share of 0 or 1, so that chance does not undo it.
_RESERVE = 0.5
# A band that is plainly wrong adds this many times the usual pace to the other levels' share.
_HASTE = 4.0
_FEWEST_ERRORS = 3


class Calibrated(Extension):
    """Two shares, both 0 at first, say how far to go. The memo ends with the inner quantiles.

    All levels go by `gain`, which rises while the errors' quantiles have the lower pinball loss.
    The tails go at least by `shortfall`, which rises while the inner rule's band covers too little.
    The loss alone would leave a band too narrow, since it is nearly flat there. The tails that
    they move to are `widening` wider while the issued band has misses to make up for.
    """

    key, learnt = "its calibration", ("errors", "gain", "shortfall", "widening")
    errors: ErrorQuantiles
    numbers_start: int
    gain: float
    shortfall: float
    widening: float
    low: int
    high: int

    def __init__(self, game: Game, inner: RuleState) -> None:
        errors = ErrorQuantiles(game, game.space.levels, _TRUST_IN_WIDTH)
        super().__init__(inner, errors.memo_size + game.space.width, errors=errors)
        self.numbers_start = inner.memo_size + errors.memo_size
        distances = np.abs(self.errors.levels[:, None] - _TAILS).round(12)
        self.low = len(distances) - 1 - int(distances[::-1, 0].argmin())  # the inner, in a tie
        self.high = int(distances[:, 1].argmin())

    @kernel
    def predict(self, round: Round) -> None:
        errors, view = self.errors, inner_view(self, round)
        memo = window(round.memo, self.inner.memo_size, self.errors.memo_size)
        plain = window(round.memo, self.numbers_start, len(round.prediction))
        view.prediction, prediction = plain, round.prediction
        self.inner.predict(view)
        middle, width = middle_of(plain), 0.0
        for column in range(len(plain)):
            prediction[column] = plain[column]
            width += abs(plain[column] - middle) / len(plain)
        predict_quantiles(errors, round, middle, width, memo)
        share = min(max(self.gain, 0.0), 1.0)
        tail_share = min(max(self.shortfall, share), 1.0)
        if tail_share > 0 and memo[SCALE] > 0 and errors.scale.outcomes >= _FEWEST_ERRORS:
            learnt = window(memo, QUANTILES, len(plain))
            centre = (learnt[self.low] + learnt[self.high]) / 2
            for column in range(len(plain)):
                move = learnt[column] - plain[column]
                if self.low < column < self.high:
                    prediction[column] += share * move
                else:
                    outward = self.widening * (learnt[column] - centre)
                    prediction[column] += tail_share * (move + outward)
            nest(prediction, floor_of(errors, plain[0]))

    @kernel
    def update(self, round: Round) -> None:
        view = inner_view(self, round)
        memo = window(round.memo, self.inner.memo_size, self.errors.memo_size)
        plain = window(round.memo, self.numbers_start, len(round.prediction))
        if memo[IS_NOTED]:
            view.prediction, outcome = plain, round.outcome
            gain = _gain(self.errors, plain, memo, outcome)
            rate = learn_quantiles(self.errors, round, memo)
            widening = self.widening + _WIDENING_RATE * rate * _excess(
                self, round.prediction, outcome
            )
            self.widening = min(max(widening, 0.0), _RESERVE)
            excess = _excess(self, plain, outcome) - _TOLERANCE
            self.shortfall = _within_reserve(self.shortfall + _RATE * rate * excess)
            haste = 1 + _HASTE * max(self.shortfall - 1, 0.0) / _RESERVE
            self.gain = _within_reserve(self.gain + haste * _RATE * rate * gain)
        self.inner.update(view)


@kernel(inline=True)
def _excess(state: Calibrated, quantiles: Vector, outcome: float) -> float:
    """1 if the band missed, less the share that it should miss."""
    low, high = snapped(quantiles[state.low], outcome), snapped(quantiles[state.high], outcome)
    levels = state.errors.levels
    return float(levels[state.high] - levels[state.low]) - (low <= outcome <= high)


@kernel(inline=True)
def _gain(errors: ErrorQuantiles, plain: Vector, memo: Vector, outcome: float) -> float:
    """How much lower the mean pinball loss of the errors' quantiles was, in usual errors."""
    if not memo[SCALE] > 0:
        return 0.0
    learnt, floor, total = window(memo, QUANTILES, len(plain)), floor_of(errors, plain[0]), 0.0
    for column in range(len(plain)):
        before, after = outcome - plain[column], outcome - max(learnt[column], floor)
        level = errors.levels[column]
        total += before * (level - (before < 0)) - after * (level - (after < 0))
    return min(max(total / len(plain) / float(memo[USUAL]), -LARGEST_ERROR), LARGEST_ERROR)


@kernel(inline=True)
def _within_reserve(share: float) -> float:
    return min(max(share, -_RESERVE), 1 + _RESERVE)
