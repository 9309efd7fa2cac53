"""`Scoreboard`: several rules under one loss, beside the average and other yardsticks."""

import math
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from marketmix import hindsight
from marketmix._analysis.significance import Lead, Steps, lead
from marketmix._arrays import Floats
from marketmix._contracts.space import Numbers
from marketmix._copying import ReadOnly, read_only
from marketmix._engine.backtest import Backtest
from marketmix._engine.run import Run
from marketmix._engine.standings import standings
from marketmix._errors import MarketmixError
from marketmix.hindsight import Reference
from marketmix.hindsight._expert import best_of
from marketmix.hindsight._reference import losses_of, prepared_by_round

# Predictions this close, relative to their size, are the same up to rounding.
_IDENTICAL = 1e-11


@attrs.frozen
class Score:
    """One rule's row in a comparison, under one loss.

    Attributes
    ----------
    run
        The rule's backtest.
    regret, bound
        Its largest regret to any expert, and the bound for that expert if there is one.
    lead
        How far it is ahead of the plain average, and whether that is more than noise.
    same_as
        An earlier run that made the same predictions, if any did.

    Examples
    --------
    >>> import marketmix as mm
    >>> score = mm.compare(mm.demo_forecasts(), ["bayes", "aa"], "log").scores[1]
    >>> round(score.bound, 3), score.same_as.rule
    (1.792, bayes)
    """

    run: Run = attrs.field(repr=False)
    regret: float
    bound: float | None
    lead: Lead
    same_as: Run | None = attrs.field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """The row, as plain data."""
        run = self.run
        return {
            "rule": repr(run.rule),
            "loss": repr(run.loss),
            "rounds": run.resolved_rounds,
            "total_loss": run.total_loss,
            "mean_loss": run.mean_loss,
            "regret": self.regret,
            "bound": self.bound,
            "slices": run.slices,
            "bound_is_estimate": run.bound_is_estimate,
            "no_bound_reason": run.no_bound_reason,
            "infinite_losses": run.infinite_losses,
            "lead_over_average": self.lead.size,
            "p_value": self.lead.p_value,
            "verdict": self.lead.verdict,
            "identical_to": self.same_as and repr(self.same_as.rule),
        }


class Scoreboard(ReadOnly):
    """`scores` has a row per rule, and `references` the best expert, benchmarks and hindsight."""

    def __init__(self, backtest: Backtest, runs: list[Run], average: Run, steps: Steps) -> None:
        self.backtest, self.runs, self.average = backtest, runs, average
        self.loss, self._steps = backtest.game.loss, steps
        losses = np.array([run.losses for run in runs])
        self.standings = read_only(standings(backtest.forecasts, backtest.bound_loss, losses))
        self.scores = [self._score(position) for position in range(len(runs))]
        self.references: list[Reference] = []
        self.omissions: list[str] = []  # why something that was expected is not here
        self._add(partial(best_of, backtest, self.standings))
        for name, predictions in backtest.forecasts.benchmarks.items():
            losses = losses_of(backtest, prepared_by_round(backtest, predictions))
            self.references.append(Reference(f"benchmark: {name}", losses))

    def add_blends(self) -> None:
        self._add(partial(hindsight.best_convex, self.backtest))
        if isinstance(self.backtest.game.space, Numbers):
            self._add(partial(hindsight.best_linear, self.backtest))

    def add_sequence(self, switches: int) -> None:
        self._add(partial(hindsight.best_sequence, self.backtest, switches=switches))

    @property
    def winner(self) -> Score:
        return min(self.scores, key=lambda score: (score.run.mean_loss, score.run.infinite_losses))

    def beside(self, reference: Reference) -> list[float]:
        """Each rule's mean loss on the rounds that a reference has."""
        if reference.rounds == self.average.resolved_rounds:
            return [run.mean_loss for run in self.runs]
        shared = ~np.isnan(reference.losses)
        return [_mean(run.losses[shared]) for run in self.runs]

    @cached_property
    def by_series(self) -> dict[Hashable, tuple[int, list[float]]]:
        """For each series, its resolved rounds and each rule's mean loss; empty without series."""
        if self.backtest.forecasts.series is None:
            return {}
        losses = np.array([run.losses for run in self.runs])
        is_resolved = ~np.isnan(self.backtest.forecasts.observed)
        return {
            name: (len(resolved), [_mean(row) for row in losses[:, resolved]])
            for name, rounds in self.backtest.schedule.series.items()
            for resolved in [rounds[is_resolved[rounds]]]
        }

    def _add(self, find: Callable[[], Reference]) -> None:
        try:
            self.references.append(find())
        except MarketmixError as error:
            self.omissions.append(str(error))

    def _score(self, position: int) -> Score:
        run = self.runs[position]
        regret = np.where(self.standings.rounds > 0, self.standings.regret[position], -np.inf)
        worst = int(regret.argmax())
        twins = (earlier for earlier in self.runs[:position] if _are_identical(earlier, run))
        return Score(
            run,
            float(regret[worst]),
            None if run.bound is None else float(run.bound[worst]),
            lead(run.losses, self.average.losses, self._steps),
            next(twins, None),
        )


def _mean(losses: Floats) -> float:
    return float(losses.mean()) if len(losses) else math.nan


def _are_identical(one: Run, other: Run) -> bool:
    if not math.isclose(one.total_loss, other.total_loss, rel_tol=_IDENTICAL):
        return False
    return np.allclose(one.predictions, other.predictions, rtol=_IDENTICAL, atol=0)
