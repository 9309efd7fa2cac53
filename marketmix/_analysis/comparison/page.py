"""A comparison as a page: the finding and its plots first, and the long tables folded away."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

import attrs

from marketmix._analysis.comparison import expert_tables, verdict
from marketmix._analysis.comparison.breakdown_tables import by_group, calibration
from marketmix._analysis.comparison.experts import MOST_LEADERS, Experts
from marketmix._analysis.comparison.scoreboard import Scoreboard
from marketmix._analysis.comparison.tables import totals
from marketmix._contracts.loss import Loss
from marketmix._report.plots import captions
from marketmix._report.plots.canvas import Axes
from marketmix._report.sections import Chart, Fold, Heading, Part, folded_if_long
from marketmix._report.text import counted, listed

_MOST_GROUPS, _MOST_EXPERTS = 60, 1000


class Plots(Protocol):
    """What draws a comparison."""

    def plot_loss(self, ax: Axes, loss: Loss | None = None) -> Axes: ...

    def plot_regret(self, ax: Axes) -> Axes: ...

    def plot_forecast(self, ax: Axes) -> Axes: ...


def parts(plots: Plots, boards: Sequence[Scoreboard], experts: Experts) -> Iterator[Part]:
    first, run = boards[0], experts.run
    answer, *more = verdict.findings(first)
    yield from filter(None, [answer, " ".join(more), verdict.evidence(first)])
    yield Chart(plots.plot_loss, captions.LOSS)
    yield Chart(plots.plot_forecast, captions.FORECAST[run.forecasts.kind])
    yield from _rules(plots, boards)
    yield from _experts(experts)
    yield Heading("Calibration")
    yield Chart(run.plot_calibration, captions.CALIBRATION[run.forecasts.kind])
    yield from calibration(first)
    yield from _groups(experts)


def _rules(plots: Plots, boards: Sequence[Scoreboard]) -> Iterator[Part]:
    whole, *on_fewer_rounds = totals(boards[0])
    yield Heading("The rules")
    yield whole
    for table in on_fewer_rounds:
        yield Fold(table.title, [attrs.evolve(table, title="")])
    for board in boards[1:]:
        chart = Chart(partial(plots.plot_loss, loss=board.loss), captions.LOSS_AGAIN)
        yield Fold(f"The same under {board.loss} loss", [chart, *totals(board)])
    yield Fold("Regret over time", [Chart(plots.plot_regret, captions.REGRET)])


def _experts(experts: Experts) -> Iterator[Part]:
    yield Heading("Which experts matter")
    yield from filter(None, [expert_tables.finding(experts)])
    ranked = expert_tables.ranked(experts)[:_MOST_EXPERTS]
    leading = [at for at in ranked if at in experts.order[:MOST_LEADERS]]
    yield expert_tables.table(experts, leading, len(ranked))
    if rest := [at for at in ranked if at not in leading]:
        table = attrs.evolve(expert_tables.table(experts, rest, len(ranked)), title="", notes=())
        yield Fold(counted(len(rest), "more expert"), [table])
    by_loss = sorted(experts.board.runs, key=lambda run: run.mean_loss)
    runs = [experts.run, *(run for run in by_loss if run is not experts.board.average)]
    for run in [run for run in runs if run.rule.weights_by][:1]:
        yield Chart(run.plot_weights, captions.WEIGHTS)


def _groups(experts: Experts) -> Iterator[Part]:
    if tables := list(by_group(experts.board, experts.focus, _MOST_GROUPS)):
        yield Heading(f"By {listed(table.header[0].lower() for table in tables)}")
    for table in tables:
        finding, *notes = table.notes
        yield from [finding, folded_if_long(attrs.evolve(table, notes=notes))]
