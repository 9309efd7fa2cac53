"""`Run`: what one rule did in a backtest."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.bound_loss import score_each
from marketmix._contracts.rule import Guarantee, Rule
from marketmix._data.forecasts import Forecasts
from marketmix._engine import plotting
from marketmix._engine.backtest import Backtest, Issued
from marketmix._engine.bounds import (
    Guaranteed,
    depends_on_state,
    guarantee,
    held_against,
    rests_on_plugin,
    why_larger,
)
from marketmix._engine.forecast_plot import plot_forecast
from marketmix._engine.intervals import by_coverage, coverage_note, end_columns
from marketmix._engine.player import Tally
from marketmix._engine.standings import Standings, largest_regrets, standings
from marketmix._errors import MarketmixError
from marketmix._plugins import resolve
from marketmix._read_only import ReadOnly, read_only_property
from marketmix._report.plots import calibration, captions, totals, weights
from marketmix._report.plots.canvas import Axes
from marketmix._report.plots.forecast import USUAL_BANDS
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section, TextTable
from marketmix._report.text import counted, figure

_EXPERTS_SHOWN = 12


class Run(Result, Guaranteed, ReadOnly):
    """What one rule did in a backtest: its predictions, and how they fared.

    `replay` makes it. Arrays have a row for each round, in the input's order, and are read-only.
    Everything but the predictions is worked out when first read.

    Attributes
    ----------
    rule, loss
        The rule that played, and the loss that scored it.
    forecasts, experts
        The forecasts as the rule saw them, and the experts' names.

    Examples
    --------
    >>> import marketmix as mm
    >>> run = mm.replay(mm.Forecasts([[[0.8, 0.2], [0.4, 0.6]]] * 2, [0, 0]), "bayes")
    >>> round(run.total_loss, 3), run.regret.round(3), run.bound.round(3)
    (0.916, array([ 0.47 , -0.916]), array([0.693, 0.693]))
    """

    def __init__(self, _backtest: Backtest, rule: Rule, _issued: Issued) -> None:
        self._backtest, self.rule, self._issued = _backtest, rule, _issued
        self.forecasts, self.loss = _backtest.forecasts, _backtest.game.loss
        self.experts = self.forecasts.experts

    @property
    def timing(self) -> str:
        """What the run assumed about when outcomes became known."""
        return str(self._backtest.timing)

    @property
    def predictions(self) -> Floats:
        """(rounds,) for numbers; otherwise (rounds, outcomes) or (rounds, levels).

        A round that has outcomes of its own lists them first, and is padded with zeros.
        """
        return self._issued.predictions.reshape(-1, *self.forecasts.space.shape)

    @read_only_property
    def intervals(self) -> Mapping[float, Floats]:
        """By coverage, (rounds, 2): each interval that was asked for, NaN until errors are known.

        Examples
        --------
        >>> import marketmix as mm
        >>> forecasts = mm.Forecasts([[9.0, 11.0]] * 12, [9, 11] * 6)
        >>> mm.replay(forecasts, "average", intervals=[80]).intervals[80][-3:].round()
        array([[nan, nan],
               [ 9., 11.],
               [ 9., 11.]])
        """
        return by_coverage(self._issued.ends, self._backtest.coverages)

    @read_only_property
    def weights(self) -> Floats | None:
        """(rounds, experts): the weights used to predict, 0 for an absent expert.

        A rule that weighs by level adds an axis for the levels, and one with no weights gives None.
        """
        if self.rule.weights_by is None:
            return None
        return self.forecasts._spread(self._row_weights, absent=0.0)

    @read_only_property
    def losses(self) -> Floats:
        """(rounds,): the loss of each prediction, NaN if the round is open or nobody forecast."""
        rows, forecasts = self._issued.predictions, self.forecasts
        return score_each(self._backtest.bound_loss, rows, forecasts._scored, forecasts._widths)

    @cached_property
    def resolved_rounds(self) -> int:
        """How many rounds have an outcome and at least one forecast, and so are scored."""
        return int(np.count_nonzero(self.forecasts._is_scored))

    @cached_property
    def total_loss(self) -> float:
        """The sum of the losses over resolved rounds."""
        is_whole = self.resolved_rounds == len(self.losses)
        return float(self.losses.sum() if is_whole else np.nansum(self.losses))

    @property
    def mean_loss(self) -> float:
        """The mean over resolved rounds; NaN if there are none."""
        return self.total_loss / self.resolved_rounds if self.resolved_rounds else np.nan

    @cached_property
    def infinite_losses(self) -> int:
        """How many predictions gave the observed outcome no chance."""
        return int(np.isinf(self.losses).sum())

    @property
    def regret(self) -> Floats:
        """(experts,): the run's loss less each expert's, on its rounds, weighted by confidence."""
        return np.asarray(self._standings.regret[0])

    @property
    def slices(self) -> int:
        """The most rounds of one series that were ever open at once."""
        return max(Tally.of(self._issued.tallies.max(axis=0)).most_open, 1)

    @cached_property
    def guarantee(self) -> Guarantee:
        """The bound, or why there is none. With series, it is the sum of theirs."""
        game, issued = self._backtest.game, self._issued
        earned = guarantee(self.rule, game, issued.tallies, issued.states)
        if earned.bound is None:
            return earned
        if self._backtest.revisions is not None:
            return Guarantee(reason="some outcomes were revised after they had been learnt")
        regret = self.regret.copy()
        if rests_on_plugin(self.rule, game) and self.resolved_rounds:
            if len(issued.tallies) > 1:  # one series' lead must not hide another's breach
                claims = (run.guarantee for run in self.by_series.values())
                return next((each for each in claims if each.bound is None), earned)
            if not depends_on_state(self.rule):  # a constant bound holds at all times
                order, loss = plotting.resolved(self.forecasts).order, self._backtest.bound_loss
                path, rivals = largest_regrets(self.forecasts, loss, order, self.losses[None])
                np.fmax.at(regret, rivals[0], path[0])
        return held_against(regret, earned, self.rule, game, self.resolved_rounds)

    @read_only_property
    def by_series(self) -> Mapping[Hashable, "Run"]:
        """A run for each series."""
        backtest, issued = self._backtest, self._issued
        return {
            name: Run(
                backtest.select(rounds),
                self.rule,
                Issued(issued.predictions[rounds], tally[None], [state], issued.ends[rounds]),
            )
            for (name, rounds), tally, state in zip(
                backtest.schedule.series.items(), issued.tallies, issued.states, strict=True
            )
        }

    @cached_property
    def _row_weights(self) -> Floats:
        """The weight on each forecast. Unless they were kept, this replays."""
        issued = self._issued
        if issued.weights is None:
            issued = self._backtest.play(self.rule, keep_weights=True)
        assert issued.weights is not None
        return issued.weights

    @read_only_property
    def _standings(self) -> Standings:
        return standings(self.forecasts, self._backtest.bound_loss, self.losses[None])

    def plot_forecast(
        self,
        ax: "Axes | None" = None,
        *,
        series: Hashable = None,
        unit: Hashable = None,
        horizon: Hashable = None,
        outcome: Hashable = None,
        last: int | None = None,
    ) -> Axes:
        """Plot the combined forecast and its intervals over time, against the outcomes.

        Numbers that were replayed without `intervals` are given those of 50%, 80% and 95%.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        series, unit, horizon
            Which to draw. The default for each is the one with most outcomes.
        outcome
            For probabilities, whose chance to draw. The default is the yes, or else the commonest.
        last
            How many of the latest scored rounds to draw: by default 150, or all for probabilities.
        """
        wanted = {"series": series, "unit": unit, "horizon": horizon, "outcome": outcome}
        rule, bands = repr(self.rule), self._intervals_to_draw
        return plot_forecast(ax, self.forecasts, rule, self.predictions, bands, wanted, last)

    @read_only_property
    def _intervals_to_draw(self) -> Mapping[float, Floats]:
        """Those asked for. For numbers that have none, this replays to learn the usual ones."""
        if self.intervals or self.forecasts.space.parts:
            return self.intervals
        backtest = self._backtest.with_intervals(USUAL_BANDS)
        return Run(backtest, self.rule, backtest.play(self.rule)).intervals

    def plot_loss(self, ax: "Axes | None" = None) -> Axes:
        """Plot the running total of the loss, less the plain average's.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        """
        timeline, plain = plotting.resolved(self.forecasts), self._backtest.without_prior()
        average: Rule = resolve("average", "rule")
        yardstick = Run(plain, average, plain.play(average)).losses
        rules = {totals.Key(repr(self.rule)): self.losses}
        return totals.plot_losses(ax, timeline, self.loss.name, yardstick, rules, {})

    def plot_regret(self, ax: "Axes | None" = None) -> Axes:
        """Plot the largest regret to any expert over time, and its bound if there is one.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        """
        return plotting.plot_regret(ax, self._backtest, {totals.Key(repr(self.rule)): self})

    def plot_weights(self, ax: "Axes | None" = None) -> Axes:
        """Plot the leading experts' weights over time, and the others' together.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        """
        if self.rule.weights_by is None:
            raise MarketmixError(
                f"{self.rule} gives the experts no weights, so none can be plotted."
            )
        means = self._row_weights.reshape(len(self._row_weights), -1).mean(1)  # over any levels
        rows = means, self.forecasts.expert_ids, self.forecasts.offsets
        timeline = plotting.attended(self.forecasts)
        return weights.plot_weights(ax, timeline, repr(self.rule), self.experts, rows)

    def plot_calibration(self, ax: "Axes | None" = None) -> Axes:
        """Plot what happened against the probabilities, quantiles or numbers predicted.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        """
        rounds, space = plotting.resolved(self.forecasts).order, self.forecasts.space
        pairs = self.predictions[rounds], self.forecasts.observed[rounds]
        widths = self.forecasts._widths
        if widths is not None:
            return calibration.plot_pooled(ax, repr(self.rule), *pairs, widths[rounds])
        return calibration.plot_calibration(
            ax, repr(self.rule), *pairs, space.outcomes, space.levels
        )

    def _charts(self) -> list[Chart]:
        trust = [Chart(self.plot_weights, captions.WEIGHTS)] if self.rule.weights_by else []
        if not self.resolved_rounds:
            return trust
        kind = self.forecasts.kind
        return [
            Chart(self.plot_forecast, captions.FORECAST[kind]),
            Chart(self.plot_loss, captions.LOSS),
            Chart(self.plot_regret, captions.REGRET),
            *trust,
            Chart(self.plot_calibration, captions.CALIBRATION[kind]),
        ]

    def _columns(self) -> dict[str, Array]:
        columns = prediction_columns(self.forecasts, self.predictions, self.intervals)
        return columns | {"loss": self.losses}

    def _json_fields(self) -> dict[str, Any]:
        return {
            "rule": repr(self.rule),
            "loss": repr(self.loss),
            "timing": self.timing,
            "total_loss": self.total_loss,
            "mean_loss": self.mean_loss,
            "experts": self.experts,
            "regret": self.regret,
            "bound": self.bound,
            "slices": self.slices,
            "no_bound_reason": self.no_bound_reason,
            "reading": self.forecasts._reading(),
        }

    def _sections(self) -> list[Section]:
        rounds, total_loss, _, _ = self._standings
        present = np.flatnonzero(rounds)
        shown = present[np.argsort(-self.regret[present], kind="stable")][:_EXPERTS_SHOWN]
        rows = [
            [
                str(self.experts[expert]),
                f"{rounds[expert]:,}",
                figure(total_loss[expert] / rounds[expert]),
                figure(self.regret[expert]),
                figure(None if self.bound is None else self.bound[expert]),
            ]
            for expert in shown
        ]
        notes = [f"Timing: {self.timing}."]
        if len(present) > len(shown):
            notes.append(f"Shown: the {len(shown)} largest regrets of {len(present):,}.")
        if self.intervals:
            notes.append(coverage_note(self.intervals, self.forecasts.observed))
        if self.infinite_losses:
            notes.append(f"The loss was infinite in {counted(self.infinite_losses, 'round')}.")
        if self.bound is None:
            notes.append(f"No bound: {self.no_bound_reason}.")
        elif self.bound_is_estimate:
            notes.append("The bound is an estimate: its rate was found numerically.")
        if self.guarantee.per_slice and self.slices > 1:
            notes.append(why_larger(self.slices))
        headline = (
            f"{self.rule} has mean {self.loss} loss {figure(self.mean_loss)} over "
            f"{counted(self.resolved_rounds, 'resolved round')}."
        )
        return [
            *self.forecasts._account,
            headline,
            TextTable(["Expert", "Rounds", "Mean loss", "Regret", "Bound"], rows, notes=notes),
        ]


def prediction_columns(
    forecasts: Forecasts, predictions: Floats, intervals: Mapping[float, Floats]
) -> dict[str, Array]:
    """A frame's columns for a prediction in each round."""
    space, observed = forecasts.space, forecasts.observed
    parts = range(1, space.width + 1) if space.kind == "samples" else space.parts
    names = [f"prediction_{part}" for part in parts] or ["prediction"]
    columns = dict(zip(names, predictions.reshape(-1, space.width).T, strict=False))
    columns |= end_columns(intervals)
    if (own := forecasts.round_outcomes) is not None:
        rows = (row[: len(each)].tolist() for row, each in zip(predictions, own, strict=True))
        happened = (
            None if np.isnan(code) else each[int(code)]
            for code, each in zip(observed, own, strict=True)
        )
        columns = {
            "outcomes": np.fromiter(map(list, own), object),
            "prediction": np.fromiter(rows, object),
        }
        observed = np.fromiter(happened, object)
    elif space.outcomes:
        codes = np.nan_to_num(observed, nan=-1).astype(int)
        observed = np.array([*space.outcomes, None], object)[codes]
    context = {"series": forecasts.series, "round": forecasts.rounds, "time": forecasts.time}
    context |= {"unit": forecasts.unit, "horizon": forecasts.horizon}
    return {
        **{name: column for name, column in context.items() if column is not None},
        **columns,
        "observed": observed,
    }
