"""Rounds grouped by horizon, unit or series, and each entrant's figures in each group."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, Self

import attrs
import numpy as np

from marketmix._analysis.comparison.ranking import Entrant
from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.labels import horizon_key
from marketmix._data.central import central_intervals, centres, holds
from marketmix._data.chances import yes_position
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._engine.run import Run
from marketmix._read_only import ReadOnly


@attrs.frozen(eq=False, slots=False)
class Groups(ReadOnly):
    """A division of a table's rounds into groups."""

    by: str  # "horizon", "unit", "series" or "overall"
    labels: tuple[Hashable, ...]
    of_round: Integers  # each round's group, as a position in `labels`

    def __len__(self) -> int:
        return len(self.labels)

    def sums(self, values: Array, rounds: Array) -> Floats:
        """Each group's total over a mask of rounds."""
        return np.asarray(
            np.bincount(self.of_round, np.where(rounds, values, 0.0), len(self)), float
        )

    def counts(self, rounds: Array) -> Integers:
        return np.bincount(self.of_round[rounds], minlength=len(self))

    def means(self, values: Array, rounds: Array) -> Floats:
        """Each group's mean over a mask of rounds, or NaN if it has none of them."""
        with np.errstate(invalid="ignore"):
            return self.sums(values, rounds) / self.counts(rounds)

    def crossed(self, other: "Groups") -> "Groups":
        """A group for each pair of labels that occurs."""
        pairs, codes = np.unique(self.of_round * len(other) + other.of_round, return_inverse=True)
        if len(pairs) == len(self):
            return self
        places = (divmod(pair, len(other)) for pair in pairs.tolist())
        return Groups(self.by, tuple((self.labels[i], other.labels[j]) for i, j in places), codes)


def groups_of(backtest: Backtest) -> dict[str, Groups]:
    """The groups by horizon, unit and series, where the table has them.

    Horizons are sorted. Units and series keep the table's order.
    """
    found, game, forecasts = {}, backtest.game, backtest.forecasts
    if forecasts.horizon is not None:
        found["horizon"] = _groups_in_use("horizon", game.horizons, backtest.context["horizons"])
    if forecasts.unit is not None:
        found["unit"] = _groups_in_use("unit", game.units, backtest.context["units"])
    if forecasts.series is not None:
        series, codes = backtest.schedule.series, np.empty(len(forecasts), np.int64)
        for code, rounds in enumerate(series.values()):
            codes[rounds] = code
        found["series"] = Groups("series", tuple(series), codes)
    if found and "horizon" not in found and (steps := _steps_ahead(forecasts, found)):
        found = {"horizon": steps} | found
    return found


def _steps_ahead(forecasts: Forecasts, found: dict[str, Groups]) -> Groups | None:
    """1, 2, 3, ... if each series' forecasts come in paths that share a time, as in a backtest."""
    if forecasts.time is None or forecasts.resolved is None:
        return None
    paths = [forecasts.time, *(groups.of_round for groups in found.values())]
    order = np.lexsort([forecasts.resolved, *paths])
    goes_on = np.all([key[order][1:] == key[order][:-1] for key in paths], axis=0)
    due = forecasts.resolved[order]
    starts = np.flatnonzero(np.append(True, ~goes_on))
    lengths = np.diff([*starts, len(order)])
    most_are_longest = 2 * np.count_nonzero(lengths == lengths.max()) > len(lengths)
    is_rising = (due[1:] > due[:-1])[goes_on].all()
    if not (lengths.max() > 1 and most_are_longest and is_rising):
        return None
    steps = np.empty(len(order), np.int64)
    steps[order] = np.arange(len(order)) - np.repeat(starts, lengths)
    return Groups("horizon", tuple(range(1, lengths.max() + 1)), steps)


def overall(rounds: int) -> Groups:
    """All the rounds as one group."""
    return Groups("overall", (None,), np.zeros(rounds, np.int64))


def _groups_in_use(by: str, labels: tuple[Hashable, ...], codes: Integers) -> Groups:
    used = np.flatnonzero(np.bincount(codes)).tolist()
    if by == "horizon":
        used.sort(key=lambda code: horizon_key(labels[code]))
    places = np.zeros(len(labels), np.int64)
    places[used] = np.arange(len(used))
    return Groups(by, tuple(labels[code] for code in used), places[codes])


@attrs.frozen(eq=False, slots=False)
class Breakdown(ReadOnly):
    """Arrays are (entrants, groups), over each entrant's own rounds, and NaN where it has none.

    `intervals` has them by the figure's name and the percentage that the interval should hold.
    Every interval has a coverage, and one that a rule learnt also has a width and a loss.
    """

    groups: Groups
    entrants: Sequence[Entrant]
    rounds: Integers
    mean_loss: Floats
    relative_loss: Floats  # to the plain average's, on the same rounds
    bias: Floats
    intervals: dict[tuple[str, float], Floats]

    @classmethod
    def of(cls, groups: Groups, entrants: Sequence[Entrant], average: Run) -> Self:
        forecasts, shape = average.forecasts, (len(entrants), len(groups))
        space, observed = forecasts.space, forecasts.observed
        rounds = np.zeros(shape, np.int64)
        mean_loss, plain, bias = np.full((3, *shape), np.nan)
        intervals = defaultdict[tuple[str, float], Floats](lambda: np.full(shape, np.nan))
        for row, entrant in enumerate(entrants):
            has = ~np.isnan(entrant.losses)
            rounds[row], mean_loss[row] = groups.counts(has), groups.means(entrant.losses, has)
            plain[row] = groups.means(average.losses, has)
            if (space.outcomes and space.width > 2) or (
                issued := entrant.predictions(forecasts)
            ) is None:
                continue
            if (centre := centres(space, issued)) is not None:
                bias[row] = groups.means(centre - _target(forecasts), has)
            for percent, ends in central_intervals(space, issued).items():
                intervals["coverage", percent][row] = groups.means(holds(ends, observed), has)
            for percent, ends in entrant.intervals.items():
                is_ready = has & ~np.isnan(ends[:, 0])
                for name, values in _interval_figures(percent, ends, observed).items():
                    intervals[name, percent][row] = groups.means(values, is_ready)
        with np.errstate(divide="ignore", invalid="ignore"):
            relative = np.where(plain > 0, mean_loss / plain, np.nan)
        return cls(groups, entrants, rounds, mean_loss, relative, bias, dict(intervals))

    @property
    def percents(self) -> list[float]:
        """Those of the intervals, narrowest first."""
        return sorted({percent for _, percent in self.intervals})

    @property
    def interval_figures(self) -> dict[str, Floats]:
        """Under names such as `coverage_80`."""
        return {f"{name}_{percent:g}": each for (name, percent), each in self.intervals.items()}

    def columns(self) -> dict[str, list[Any]]:
        """A row for each group and each entrant that has a round in it."""
        groups, entrants = np.nonzero(self.rounds.T)
        figures = {
            "rounds": self.rounds,
            "mean_loss": self.mean_loss,
            "relative_loss": self.relative_loss,
            "bias": self.bias,
            **self.interval_figures,
        }
        labels = [self.groups.labels[group] for group in groups.tolist()]
        who = [self.entrants[row] for row in entrants.tolist()]
        return {
            **({} if self.groups.by == "overall" else {self.groups.by: labels}),
            "name": [each.name for each in who],
            "role": [each.role for each in who],
            **{name: each[entrants, groups].tolist() for name, each in figures.items()},
        }


def _interval_figures(percent: float, ends: Floats, observed: Floats) -> dict[str, Array]:
    """For each round. The loss is the interval score of Gneiting and Raftery (2007)."""
    low, high = ends.T
    miss = np.maximum(low - observed, 0) + np.maximum(observed - high, 0)
    return {
        "coverage": holds(ends, observed),
        "width": high - low,
        "interval_loss": high - low + 200 / (100 - percent) * miss,
    }


def _target(forecasts: Forecasts) -> Floats:
    """What a forecast's centre aims at."""
    observed, outcomes = forecasts.observed, forecasts.space.outcomes
    return (observed == yes_position(outcomes)).astype(float) if outcomes else observed
