"""`Breakdown`: each entrant's loss, bias and interval coverage in each group of rounds."""

import math
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from marketmix._analysis.comparison.entrant import Entrant
from marketmix._analysis.comparison.groups import Groups
from marketmix._arrays import Floats, Integers
from marketmix._contracts.space import Space
from marketmix._data.chances import yes_position
from marketmix._data.forecasts import Forecasts
from marketmix._engine.run import Run
from marketmix._read_only import ReadOnly


@attrs.frozen(eq=False, slots=False)
class Breakdown(ReadOnly):
    """Arrays are (entrants, groups), over each entrant's own rounds, and NaN where it has none.

    `coverage` has one for each central interval, by the percentage that it should hold.
    """

    groups: Groups
    entrants: Sequence[Entrant]
    rounds: Integers
    mean_loss: Floats
    relative_loss: Floats  # to the plain average's, on the same rounds
    bias: Floats
    coverage: dict[float, Floats]

    @classmethod
    def of(cls, groups: Groups, entrants: Sequence[Entrant], average: Run) -> Self:
        forecasts, shape = average.forecasts, (len(entrants), len(groups))
        intervals, centre = central_intervals(forecasts.space), centre_of(forecasts.space)
        rounds, (mean_loss, plain, bias) = np.zeros(shape, np.int64), np.full((3, *shape), np.nan)
        coverage = {percent: np.full(shape, np.nan) for percent in intervals}
        for row, entrant in enumerate(entrants):
            has = ~np.isnan(entrant.losses)
            rounds[row], mean_loss[row] = groups.counts(has), groups.means(entrant.losses, has)
            plain[row] = groups.means(average.losses, has)
            if (centre is None and not intervals) or (
                issued := entrant.predictions(forecasts)
            ) is None:
                continue
            if centre is not None:
                bias[row] = groups.means(issued[:, centre] - _target(forecasts, centre), has)
            for percent, (low, high) in intervals.items():
                observed = forecasts.observed
                is_inside = (issued[:, low] <= observed) & (observed <= issued[:, high])
                coverage[percent][row] = groups.means(is_inside, has)
        with np.errstate(divide="ignore", invalid="ignore"):
            relative = np.where(plain > 0, mean_loss / plain, np.nan)
        return cls(groups, entrants, rounds, mean_loss, relative, bias, coverage)

    def columns(self) -> dict[str, list[Any]]:
        """A row for each group and each entrant that has a round in it."""
        groups, entrants = np.nonzero(self.rounds.T)
        figures = {
            "rounds": self.rounds,
            "mean_loss": self.mean_loss,
            "relative_loss": self.relative_loss,
            "bias": self.bias,
            **{f"coverage_{percent:g}": each for percent, each in self.coverage.items()},
        }
        labels = [self.groups.labels[group] for group in groups.tolist()]
        who = [self.entrants[row] for row in entrants.tolist()]
        return {
            **({} if self.groups.by == "overall" else {self.groups.by: labels}),
            "name": [each.name for each in who],
            "role": [each.role for each in who],
            **{name: each[entrants, groups].tolist() for name, each in figures.items()},
        }


def central_intervals(space: Space) -> dict[float, tuple[int, int]]:
    """The columns of each pair of levels τ and 1 − τ, narrowest first, by percentage."""
    return {
        round(100 * (1 - 2 * level), 6): (low, high)
        for low, level in reversed(list(enumerate(space.levels)))
        for high in range(low + 1, len(space.levels))
        if math.isclose(level + space.levels[high], 1)
    }


def centre_of(space: Space) -> int | None:
    """The column whose mean error is the bias: the number, the median, or the chance of a yes."""
    if space.outcomes:
        return yes_position(space.outcomes) if space.width == 2 and not space.own_widths else None
    if space.levels:
        return next((at for at, level in enumerate(space.levels) if math.isclose(level, 0.5)), None)
    return 0


def _target(forecasts: Forecasts, centre: int) -> Floats:
    observed = forecasts.observed
    return (observed == centre).astype(float) if forecasts.space.outcomes else observed
