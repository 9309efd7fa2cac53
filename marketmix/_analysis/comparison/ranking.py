"""The rules and yardsticks in a comparison, and which of them did best.

Some may lack some rounds, so each pair is compared on the rounds that it shares.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import attrs
import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._data.forecasts import Forecasts
from marketmix._engine.run import Run
from marketmix.hindsight import Reference

Role = Literal["rule", "expert", "benchmark", "hindsight"]
# An entrant's figure on a mask of rounds, or on all of its own. Lower is better.
Measure = Callable[["Entrant", Array | None], float]

# Figures this close, relative to their size, are the same up to rounding.
TIED = 1e-11


@attrs.frozen(eq=False)
class Entrant:
    """A rule or a yardstick, as one line of a comparison."""

    name: str  # for tables and JSON
    label: str  # the bare name, for sentences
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

    @property
    def intervals(self) -> Mapping[float, Floats]:
        """Those that a rule learnt around its numbers."""
        return self.source.intervals if isinstance(self.source, Run) else {}

    def mean_loss(self, rounds: Array | None = None) -> float:
        """The mean over a mask of rounds, which it must have. The default is all that it has."""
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


class Ranking(NamedTuple):
    """The winner of a comparison, and the best of its rules.

    `best` is an entrant that nobody beats. If there is none, it is the best of those that have
    every round, and `beaten_by` lists those that beat it on the rounds that they share.
    """

    best: Entrant
    best_rule: Entrant
    beaten_by: list[Entrant]


def rank(rules: Sequence[Entrant], references: Sequence[Entrant], measure: Measure) -> Ranking:
    """Ties go to the earlier entrant, and so to a rule before a yardstick."""
    best_rule, everyone = lowest(rules, measure), [*rules, *references]
    for each in [best_rule, *references]:
        if not any(beats(other, each, measure) for other in everyone if other is not each):
            return Ranking(each, best_rule, [])
    best = lowest([each for each in everyone if each.is_complete], measure)
    return Ranking(best, best_rule, [each for each in references if beats(each, best, measure)])


def lowest(entrants: Sequence[Entrant], measure: Measure, rounds: Array | None = None) -> Entrant:
    """The first with the lowest figure, on rounds that they all have."""
    figures = [measure(each, rounds) for each in entrants]
    best = 0
    for position, figure in enumerate(figures):
        if is_lower(figure, figures[best]):
            best = position
    return entrants[best]


def beats(one: Entrant, other: Entrant, measure: Measure) -> bool:
    rounds = shared_rounds(one, other)
    return is_lower(measure(one, rounds), measure(other, rounds))


def is_lower(figure: float, other: float) -> bool:
    return figure < other and not math.isclose(figure, other, rel_tol=TIED)
