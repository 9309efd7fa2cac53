"""`Entrant`: a rule or a yardstick, as one line of a comparison."""

import math
from typing import Literal

import attrs
import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._data.forecasts import Forecasts
from marketmix._engine.run import Run
from marketmix.hindsight import Reference

Role = Literal["rule", "expert", "benchmark", "hindsight"]


@attrs.frozen(eq=False)
class Entrant:
    """`name` is for tables and JSON, and `label` is the bare name that a sentence uses."""

    name: str
    label: str
    role: Role
    source: Run | Reference
    is_complete: bool = True  # whether it has a loss in every resolved round

    @property
    def losses(self) -> Floats:
        return self.source.losses

    @property
    def is_hindsight(self) -> bool:
        """Whether it was chosen with the outcomes in hand."""
        return self.role in ("expert", "hindsight")

    def mean_loss(self, rounds: Array | None = None) -> float:
        """Over a mask of rounds that it has, or else over all that it has."""
        if rounds is None:
            return self.source.mean_loss
        return float(self.losses[rounds].mean()) if rounds.any() else math.nan

    def predictions(self, forecasts: Forecasts) -> Floats | None:
        """A row for each round, of NaN where it has none. A fitted yardstick keeps none."""
        if isinstance(self.source, Run):
            return self.source.predictions.reshape(len(forecasts), -1)
        if self.role == "benchmark":
            return forecasts.benchmarks[self.label]
        if self.role == "hindsight" or self.source.weights is None:
            return None
        rows = np.flatnonzero(forecasts.expert_ids == self.source.weights.argmax())
        table = np.full((len(forecasts), forecasts.space.width), np.nan)
        table[np.searchsorted(forecasts.offsets, rows, side="right") - 1] = forecasts.values[rows]
        return table


def shared_rounds(*entrants: Entrant) -> Array | None:
    """A mask of the rounds that all of these have, or None if that is every resolved round."""
    masks = [~np.isnan(each.losses) for each in entrants if not each.is_complete]
    return np.logical_and.reduce(masks) if masks else None
