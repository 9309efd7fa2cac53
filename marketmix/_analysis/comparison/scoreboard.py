"""`Scoreboard`: several rules under one loss, beside the average and other yardsticks."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from marketmix import hindsight
from marketmix._analysis.comparison.breakdown import Breakdown, groups_of, overall
from marketmix._analysis.comparison.miscalibration import miscalibration
from marketmix._analysis.comparison.ranking import Entrant, Measure, Ranking, Role, rank
from marketmix._analysis.comparison.scale_free import ScaleFree
from marketmix._analysis.significance import Lead, Steps, lead
from marketmix._contracts.space import Numbers
from marketmix._engine.backtest import Backtest
from marketmix._engine.run import Run
from marketmix._engine.standings import standings
from marketmix._errors import MarketmixError
from marketmix._read_only import ReadOnly, read_only
from marketmix._report.strict_json import strict_json
from marketmix.hindsight import Reference
from marketmix.hindsight._expert import as_reference, best_of, eligible_experts
from marketmix.hindsight._reference import losses_of, prepared_by_round
from marketmix.losses import Square
from marketmix.rules import Average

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
        plain: dict[str, Any] = strict_json(self._json_fields())
        return plain

    def _json_fields(self) -> dict[str, Any]:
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
    """The runs of several rules under one loss, and the yardsticks to hold them against.

    `scores` has a row for each rule. `references` holds the best expert, the benchmarks and the
    fits in hindsight. `rules` and `yardsticks` are those two lists as entrants. `average` is the
    plain average's run, and `plain` its entrant.
    """

    def __init__(
        self,
        backtest: Backtest,
        runs: list[Run],
        steps: Steps,
        *,
        omissions: list[str],
        blends: bool,
        switches: int | None,
    ) -> None:
        self.backtest, self.runs, self.loss, self._steps = backtest, runs, backtest.game.loss, steps
        self.omissions = omissions  # why something that was expected is not here
        self.rules = [Entrant(repr(run.rule), self.short_name(run), "rule", run) for run in runs]
        position = [run.rule for run in runs].index(Average())
        self.average, self.plain = runs[position], self.rules[position]
        losses = np.array([run.losses for run in runs])
        self.standings = read_only(standings(backtest.forecasts, backtest.bound_loss, losses))
        for run, regret in zip(runs, self.standings.regret, strict=True):  # to spare each a pass
            vars(run).setdefault("_standings", self.standings._replace(regret=regret[None]))
        self.scores = [self._score(position) for position in range(len(runs))]
        self.groups = groups_of(backtest)
        self.scale_free = ScaleFree.of(self.groups, self.average)
        self.references: list[Reference] = []
        self.yardsticks: list[Entrant] = []
        self._add_experts()
        for name, predictions in backtest.forecasts.benchmarks.items():
            losses = losses_of(backtest, prepared_by_round(backtest, predictions))
            self._add(Reference(f"benchmark: {name}", losses), "benchmark", name)
        if blends:
            self._add_fitted(hindsight.best_convex)
        if blends and isinstance(backtest.game.space, Numbers):
            self._add_fitted(hindsight.best_linear)
        if switches is not None:
            self._add_fitted(partial(hindsight.best_sequence, switches=switches))

    @property
    def entrants(self) -> list[Entrant]:
        return [*self.rules, *self.yardsticks]

    @property
    def rules_for_ties(self) -> list[Entrant]:
        """With the average first, so that a rule which merely equals it is not put ahead of it."""
        return sorted(self.rules, key=lambda each: each is not self.plain)

    @cached_property
    def ranking(self) -> Ranking:
        """By mean loss."""
        return self._rank(Entrant.mean_loss)

    @cached_property
    def scale_free_ranking(self) -> Ranking | None:
        return None if self.scale_free is None else self._rank(self.scale_free)

    @cached_property
    def miscalibrations(self) -> dict[Entrant, float]:
        """Of each entrant that issued probabilities."""
        forecasts = self.backtest.forecasts
        if not forecasts.space.outcomes:
            return {}
        return {
            each: miscalibration(issued, forecasts, ~np.isnan(each.losses))
            for each in self.entrants
            if (issued := each.predictions(forecasts)) is not None
        }

    @property
    def is_square(self) -> bool:
        """Whether the root of a mean loss is an RMSE."""
        return type(self.loss) is Square

    def short_name(self, run: Run) -> str:
        """A rule's bare name, unless another on the board shares it."""
        is_shared = sum(other.rule.name == run.rule.name for other in self.runs) > 1
        return repr(run.rule) if is_shared else run.rule.name

    def lead(self, entrant: Entrant, rival: Entrant) -> Lead:
        """How far one is ahead of another, on the rounds that they share."""
        if rival is self.plain and entrant in self.rules:
            return self.scores[self.rules.index(entrant)].lead
        return lead(entrant.losses, rival.losses, self._steps)

    def breakdown(self, by: str) -> Breakdown:
        """By one of the `groups`, or "overall"."""
        groups = overall(len(self.backtest.forecasts)) if by == "overall" else self.groups[by]
        return Breakdown.of(groups, self.entrants, self.average)

    def _rank(self, measure: Measure) -> Ranking:
        scored = [each for each in self.yardsticks if not math.isnan(each.mean_loss())]
        return rank(self.rules_for_ties, scored, measure)

    def _add(self, reference: Reference, role: Role, label: str) -> None:
        is_complete = reference.rounds == self.average.resolved_rounds
        if not reference.rounds:
            self.omissions.append(f"The {role} {label} has no forecast of a resolved round.")
        self.references.append(reference)
        self.yardsticks.append(Entrant(reference.name, label, role, reference, is_complete))

    def _add_experts(self) -> None:
        """The best by mean loss, and the best by the scale-free figure if that is another."""
        backtest = self.backtest
        try:
            eligible = eligible_experts(backtest, self.standings)
        except MarketmixError as error:
            self.omissions.append(str(error))
            return
        titles = {best_of(backtest, self.standings, eligible, self.average.losses): "best expert"}
        if self.scale_free:
            other = self.scale_free.best_expert(backtest, eligible)
            titles.setdefault(other, "best expert, scale-free")
        for expert, title in titles.items():
            name = str(backtest.forecasts.experts[expert])
            self._add(as_reference(backtest, expert, title), "expert", name)

    def _add_fitted(self, find: Callable[[Backtest], Reference]) -> None:
        try:
            reference = find(self.backtest)
        except MarketmixError as error:
            self.omissions.append(str(error))
        else:
            self._add(reference, "hindsight", reference.name)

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


def _are_identical(one: Run, other: Run) -> bool:
    if not math.isclose(one.total_loss, other.total_loss, rel_tol=_IDENTICAL):
        return False
    return np.allclose(one.predictions, other.predictions, _IDENTICAL, atol=0, equal_nan=True)
