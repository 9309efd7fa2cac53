"""`Groups`: a table's rounds sorted by horizon, by unit or by series."""

from collections.abc import Hashable
from numbers import Real
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.labels import natural_key
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._read_only import ReadOnly


@attrs.frozen(eq=False, slots=False)
class Groups(ReadOnly):
    """`of_round` holds positions in `labels`, and `by` says what the labels are."""

    by: str
    labels: tuple[Hashable, ...]
    of_round: Integers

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
    """Those of the three that the table has. Horizons rise, and the rest keep the table's order."""
    found, game, forecasts = {}, backtest.game, backtest.forecasts
    if forecasts.horizon is not None:
        found["horizon"] = _in_use("horizon", game.horizons, backtest.context["horizons"])
    if forecasts.unit is not None:
        found["unit"] = _in_use("unit", game.units, backtest.context["units"])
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
    is_regular = lengths.max() > 1 and 2 * np.count_nonzero(lengths == lengths.max()) > len(lengths)
    if not is_regular or not (due[1:] > due[:-1])[goes_on].all():
        return None
    steps = np.empty(len(order), np.int64)
    steps[order] = np.arange(len(order)) - np.repeat(starts, lengths)
    return Groups("horizon", tuple(range(1, lengths.max() + 1)), steps)


def overall(rounds: int) -> Groups:
    """All the rounds as one group."""
    return Groups("overall", (None,), np.zeros(rounds, np.int64))


def _in_use(by: str, labels: tuple[Hashable, ...], codes: Integers) -> Groups:
    used = np.flatnonzero(np.bincount(codes)).tolist()
    if by == "horizon":
        used.sort(key=lambda code: _rising(labels[code]))
    places = np.zeros(len(labels), np.int64)
    places[used] = np.arange(len(used))
    return Groups(by, tuple(labels[code] for code in used), places[codes])


def _rising(label: Any) -> tuple[int, Any]:
    """Numbers by size, even as text, then other labels as people sort them, then a blank."""
    if isinstance(label, Real) or (isinstance(label, str) and label.removeprefix("-").isdecimal()):
        return 0, float(label)
    return (2, 0) if label is None else (1, natural_key(label))
