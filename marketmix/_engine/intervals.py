"""Intervals around any rule's combined number, from the quantiles of its own past errors."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._calibration.quantiles import (
    IS_NOTED,
    QUANTILES,
    ErrorQuantiles,
    floor_of,
    learn_quantiles,
    nest,
    predict_quantiles,
)
from marketmix._calibration.scale import LARGEST_ERROR
from marketmix._compiled import as_rows, kernel, window
from marketmix._compiled.layout import require_type
from marketmix._contracts.extension import Extension, inner_view
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Numbers, Space
from marketmix._convex.selection import Selector, find_medians
from marketmix._data.central import holds
from marketmix._errors import MarketmixError
from marketmix._report.text import counted, listed

Coverages = tuple[float, ...]  # rising percentages

_FEWEST_ERRORS = 10


def as_coverages(given: Any, space: Space | None = None) -> Coverages:
    """A user's `intervals`, checked, and against the kind of forecast if that is known."""
    if given is None:
        return ()
    listed = given.split(",") if isinstance(given, str) else given
    try:
        numbers = sorted({*map(float, listed if isinstance(listed, Iterable) else [listed])})
    except (TypeError, ValueError):
        numbers = [math.nan]
    if not all(1 < round(each, 9) < 100 for each in numbers):
        raise MarketmixError(
            f"Intervals are percentages between 1 and 100, such as [80, 90], not {given!r}."
        )
    if numbers and space is not None and not isinstance(space, Numbers):
        hint = " Their combination has intervals of its own." if space.levels else ""
        raise MarketmixError(f"Intervals are for numbers, but these are {space.kind}.{hint}")
    return tuple(int(each) if each.is_integer() else each for each in numbers)


def levels_of(coverages: Coverages) -> list[float]:
    """The rising levels of the intervals' ends."""
    ends = [*(100 - each for each in reversed(coverages)), *(100 + each for each in coverages)]
    return [round(end / 200, 12) for end in ends]


def by_coverage(ends: Floats, coverages: Coverages) -> dict[float, Floats]:
    """Each interval's two ends, from numbers at the `levels_of` them along the last axis."""
    count = len(coverages)
    return {each: ends[..., [count - 1 - at, count + at]] for at, each in enumerate(coverages)}


def end_columns(intervals: Mapping[float, Floats], expert: str | None = None) -> dict[str, Floats]:
    """A column for each end, named as Nixtla's libraries do if it stands beside an expert's own.

    In a long table, a heading such as lo_80 would make the rows read back as quantiles.
    """
    return {
        f"interval_{coverage}_{side}" if expert is None else f"{expert}-{side[:2]}-{coverage}": end
        for coverage, ends in intervals.items()
        for side, end in zip(("low", "high"), ends.T, strict=True)
    }


def ends_in(memos: Floats, coverages: Coverages) -> Floats:
    """The ends that rounds' memos hold; NaN where a round was predicted without any."""
    if not coverages:
        return memos[..., :0]
    ends = memos[..., -2 * len(coverages) :]
    is_noted = memos[..., [-1 - 2 * len(coverages)]] > 0
    return np.where(is_noted, ends, np.nan)


def coverage_note(intervals: Mapping[float, Floats], observed: Floats) -> str:
    """A sentence or two on how often the intervals held the outcome, and where there are none."""
    is_empty = np.isnan(next(iter(intervals.values()))[:, 0])
    is_scored, sentences = ~is_empty & ~np.isnan(observed), []
    if count := int(is_scored.sum()):
        inside = (holds(ends, observed).sum() for ends in intervals.values())
        sentences.append(
            f"Intervals of {listed(f'{each}%' for each in intervals)} held "
            f"{listed(f'{each / count:.1%}' for each in inside)} of {counted(count, 'outcome')}."
        )
    if is_empty.any():
        sentences.append(
            f"Too few errors were known to give intervals for {counted(is_empty.sum(), 'round')}."
        )
    return " ".join(sentences)


def bound_with_intervals(rule: Rule, game: Game, coverages: Coverages) -> RuleState:
    """The rule's state before the first round, with intervals if any are wanted."""
    state = rule.bind(game)
    require_type(state, RuleState, f"The state from {rule.name}.bind")
    return Intervals(state, game, coverages) if coverages else state


def without_intervals(state: RuleState) -> RuleState:
    return state.inner if isinstance(state, Intervals) else state


class Intervals(Extension):
    """Plays a rule unchanged. The memo ends with whether there are intervals, and their ends."""

    key, learnt = "its intervals", ("errors",)
    errors: ErrorQuantiles
    numbers_start: int
    selector: Selector
    deviations: Vector
    median: Vector

    def __init__(self, inner: RuleState, game: Game, coverages: Coverages) -> None:
        errors = ErrorQuantiles(game, levels_of(coverages))
        super().__init__(inner, errors.memo_size + 1 + len(errors.levels), errors=errors)
        self.numbers_start = inner.memo_size + errors.memo_size
        self.selector = Selector(game.experts, 1)
        self.deviations, self.median = np.zeros(game.experts), np.zeros(1)

    @kernel
    def predict(self, round: Round) -> None:
        self.inner.predict(inner_view(self, round))
        errors, centre = self.errors, round.prediction[0]
        memo = window(round.memo, self.inner.memo_size, self.errors.memo_size)
        is_known = predict_quantiles(errors, round, centre, _spread(self, round), memo)
        ends = window(round.memo, self.numbers_start + 1, len(errors.levels))
        for index in range(len(ends)):
            ends[index] = memo[QUANTILES + index]
        nest(ends, floor_of(errors, centre))
        round.memo[self.numbers_start] = is_known and errors.scale.outcomes >= _FEWEST_ERRORS

    @kernel
    def update(self, round: Round) -> None:
        memo = window(round.memo, self.inner.memo_size, self.errors.memo_size)
        if memo[IS_NOTED]:
            learn_quantiles(self.errors, round, memo)
        self.inner.update(inner_view(self, round))


@kernel(inline=True)
def _spread(state: Intervals, round: Round) -> float:
    """The forecasts' mean distance from the prediction. None counts for much beyond the median."""
    size = len(round.experts)
    if size == 1:
        return 0.0
    deviations = as_rows(state.deviations, size, 1)
    for row in range(size):
        deviations[row, 0] = abs(round.forecasts[row, 0] - round.prediction[0])
    find_medians(state.selector, deviations, round.confidence, state.median)
    total = 0.0
    for row in range(size):
        total += min(deviations[row, 0], LARGEST_ERROR * state.median[0])
    return total / size
