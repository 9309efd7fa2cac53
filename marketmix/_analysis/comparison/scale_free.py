"""`ScaleFree`: loss against the plain average's, with every unit counting equally."""

import math
from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from marketmix._analysis.comparison.breakdown import Groups
from marketmix._analysis.comparison.ranking import Entrant
from marketmix._arrays import Array, Floats, Integers
from marketmix._engine.backtest import Backtest
from marketmix._engine.run import Run
from marketmix._engine.standings import row_losses
from marketmix._read_only import ReadOnly

# One unit with no loss would otherwise take a geometric mean to 0, whatever the others say.
LARGEST_RATIO = 100
# An average that is this near the outcome, relative to its size, misses it only by rounding.
_ROUNDING = 1e-11


@attrs.frozen(eq=False, slots=False)
class ScaleFree(ReadOnly):
    """The geometric mean over units of a total loss divided by the average's on the same rounds.

    `average` holds the average's losses, with 0 in the units that it never missed. Those have no
    scale, and are left out.
    """

    units: Groups
    average: Floats

    @classmethod
    def of(cls, groups: Mapping[str, Groups], average: Run) -> Self | None:
        """None if there are not two units, or for probabilities, which all have one scale."""
        kinds = [groups[by] for by in ("unit", "series") if len(groups.get(by, ())) > 1]
        forecasts, losses = average.forecasts, average.losses
        if not kinds or forecasts.space.outcomes or np.nanmin(losses) < 0:
            return None
        units = kinds[0].crossed(kinds[1]) if kinds[1:] else kinds[0]
        observed, issued = forecasts._scored[:, None], average.predictions.reshape(len(losses), -1)
        misses = np.abs(issued - observed).max(axis=1) > _ROUNDING * np.abs(forecasts.observed)
        has_scale = units.counts(misses) > 0
        if has_scale.sum() < 2:
            return None
        return cls(units, np.where(has_scale[units.of_round], losses, 0.0))

    def __call__(self, entrant: Entrant, rounds: Array | None = None) -> float:
        """The figure over a mask of rounds that the entrant has, or over all that it has."""
        logs = _limited_logs(self.ratios(entrant, rounds))
        return math.exp(logs.mean()) if len(logs) else math.nan

    def ratios(self, entrant: Entrant, rounds: Array | None = None) -> Floats:
        """One for each unit that has a scale."""
        rounds = ~np.isnan(entrant.losses) if rounds is None else rounds
        own, scales = (self.units.sums(each, rounds) for each in (entrant.losses, self.average))
        usable = _is_scale(scales)
        return np.asarray(own[usable] / scales[usable])

    @property
    def shares(self) -> Floats:
        """Each unit's share of the average's loss."""
        totals = self.units.sums(self.average, np.isfinite(self.average))
        return np.asarray(totals / (totals.sum() or 1))

    def best_expert(self, backtest: Backtest, eligible: Integers) -> int:
        """Which of these experts has the lowest figure, each on its own rounds."""
        forecasts, pool = backtest.forecasts, len(backtest.forecasts.experts)
        losses, rounds = row_losses(forecasts, backtest.bound_loss), forecasts.round_ids
        cells = self.units.of_round[rounds] * pool + forecasts.expert_ids
        if len(self.units) * pool <= len(cells):
            pairs = np.arange(len(self.units) * pool)
        else:  # a table of every unit by every expert would outgrow the forecasts
            pairs, cells = np.unique(cells, return_inverse=True)
        own, scales = (
            np.bincount(cells, np.where(np.isnan(losses), 0.0, each), len(pairs))
            for each in (losses, self.average[rounds])
        )
        usable = _is_scale(scales)
        experts, logs = pairs[usable] % pool, _limited_logs(own[usable] / scales[usable])
        units = np.bincount(experts, minlength=pool)
        means = np.where(units > 0, np.bincount(experts, logs, pool) / np.maximum(units, 1), np.inf)
        return int(eligible[means[eligible].argmin()])


def _is_scale(totals: Array) -> Array:
    return (totals > 0) & np.isfinite(totals)


def _limited_logs(ratios: Floats) -> Floats:
    limited = np.clip(ratios, 1 / LARGEST_RATIO, LARGEST_RATIO)
    return np.log(np.where(np.isinf(ratios), ratios, limited))
