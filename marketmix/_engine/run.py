"""`Run`: what one rule did in a backtest."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.loss import score_each
from marketmix._contracts.rule import Guarantee, Rule
from marketmix._display.result import Chart, Result, Section, Table
from marketmix._display.text import counted, figure
from marketmix._engine import history
from marketmix._engine.backtest import Backtest, Issued
from marketmix._engine.forecasts import Forecasts
from marketmix._engine.setup import Guaranteed, guarantee, promised_range
from marketmix._engine.standings import Standings, standings
from marketmix._plots import calibration, captions, totals, weights
from marketmix._plots.canvas import Axes
from marketmix._plugins import resolve

_EXPERTS_SHOWN = 12


class Run(Result, Guaranteed):
    """A rule's predictions, and how they fared. Arrays have a row per round, in the input's order.

    Everything but the predictions is worked out when first read.
    """

    def __init__(self, backtest: Backtest, rule: Rule, issued: Issued) -> None:
        self.backtest, self.rule, self._issued = backtest, rule, issued
        self.forecasts, self.loss = backtest.forecasts, backtest.game.loss
        self.experts = backtest.forecasts.experts

    @property
    def timing(self) -> str:
        """What the run assumed about when outcomes became known."""
        return str(self.backtest.timing)

    @property
    def predictions(self) -> Floats:
        """(rounds,) for numbers; otherwise (rounds, outcomes) or (rounds, levels)."""
        rows = self._issued.predictions
        return rows[:, 0] if self.forecasts.kind == "numbers" else rows

    @cached_property
    def row_weights(self) -> Floats:
        """The weight on each row of `forecasts.values`. Unless they were kept, this replays."""
        issued = self._issued
        if issued.weights is None:
            issued = self.backtest.play(self.rule, keep_weights=True)
        assert issued.weights is not None
        return issued.weights

    @cached_property
    def weights(self) -> Floats:
        """(rounds, experts): the weights used to predict, 0 for an absent expert."""
        return self.forecasts.spread(self.row_weights, absent=0.0)

    @cached_property
    def losses(self) -> Floats:
        """(rounds,): the loss of each prediction, NaN for an open round."""
        rows, observed = self._issued.predictions, self.forecasts.observed
        return score_each(self.backtest.bound_loss, rows, observed)

    @cached_property
    def resolved_rounds(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.forecasts.observed)))

    @cached_property
    def total_loss(self) -> float:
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

    @cached_property
    def standings(self) -> Standings:
        return standings(self.forecasts, self.backtest.bound_loss, self.losses[None])

    @property
    def regret(self) -> Floats:
        """(experts,): the run's loss less each expert's, on its rounds, weighted by confidence."""
        return np.asarray(self.standings.regret[0])

    @cached_property
    def guarantee(self) -> Guarantee:
        """With series, the bound is the sum of theirs."""
        low, high = promised_range(self.loss)
        outside = int(((self.forecasts.observed < low) | (self.forecasts.observed > high)).sum())
        each = guarantee(self.rule, self.backtest.game, self.backtest.stale, outside)
        if each.bound is None:
            return each
        return attrs.evolve(each, bound=each.bound * len(self.backtest.series))

    @cached_property
    def by_series(self) -> dict[Hashable, "Run"]:
        """A run for each series."""
        return {
            name: Run(
                self.backtest.select(rounds),
                self.rule,
                Issued(self._issued.predictions[rounds], None),
            )
            for name, rounds in self.backtest.series.items()
        }

    def plot_loss(self, ax: "Axes | None" = None) -> Axes:
        """Plot the running total of the loss, less the plain average's."""
        timeline, plain = history.resolved(self.forecasts), self.backtest.without_prior()
        average: Rule = resolve("average", "rule")
        yardstick = Run(plain, average, plain.play(average)).losses
        rules = {totals.Key(repr(self.rule)): self.losses}
        return totals.plot_losses(ax, timeline, self.loss.name, yardstick, rules, {})

    def plot_regret(self, ax: "Axes | None" = None) -> Axes:
        """Plot the largest regret to any expert over time, and its bound if there is one."""
        return history.plot_regret(ax, self.backtest, {totals.Key(repr(self.rule)): self})

    def plot_weights(self, ax: "Axes | None" = None) -> Axes:
        """Plot the leading experts' weights over time, and the others' together."""
        rows = self.row_weights, self.forecasts.expert_ids, self.forecasts.offsets
        timeline = history.attended(self.forecasts)
        return weights.plot_weights(ax, timeline, repr(self.rule), self.experts, rows)

    def plot_calibration(self, ax: "Axes | None" = None) -> Axes:
        """Plot what happened against the probabilities, quantiles or numbers predicted."""
        rounds, space = history.resolved(self.forecasts).order, self.forecasts.space
        pairs = self.predictions[rounds], self.forecasts.observed[rounds]
        return calibration.plot_calibration(
            ax, repr(self.rule), *pairs, space.outcomes, space.levels
        )

    def charts(self) -> list[Chart]:
        trust = Chart(self.plot_weights, captions.WEIGHTS)
        if not self.resolved_rounds:
            return [trust]
        return [
            Chart(self.plot_loss, captions.LOSS),
            Chart(self.plot_regret, captions.REGRET),
            trust,
            Chart(self.plot_calibration, captions.CALIBRATION[self.forecasts.kind]),
        ]

    def columns(self) -> dict[str, Array]:
        return prediction_columns(self.forecasts, self.predictions) | {"loss": self.losses}

    def to_json(self) -> dict[str, Any]:
        return {
            "rule": repr(self.rule),
            "loss": repr(self.loss),
            "timing": self.timing,
            "total_loss": self.total_loss,
            "mean_loss": self.mean_loss,
            "experts": self.experts,
            "regret": self.regret,
            "bound": self.bound,
            "no_bound_reason": self.no_bound_reason,
        }

    def sections(self) -> list[Section]:
        rounds, total_loss, _, _ = self.standings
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
        if self.infinite_losses:
            notes.append(f"The loss was infinite in {counted(self.infinite_losses, 'round')}.")
        if self.bound is None:
            notes.append(f"No bound: {self.no_bound_reason}.")
        elif self.bound_is_estimate:
            notes.append("The bound is an estimate: its rate was found numerically.")
        headline = (
            f"{self.rule} has mean {self.loss} loss {figure(self.mean_loss)} over "
            f"{counted(self.resolved_rounds, 'resolved round')}."
        )
        return [
            headline,
            Table(["Expert", "Rounds", "Mean loss", "Regret", "Bound"], rows, notes=notes),
        ]


def prediction_columns(forecasts: Forecasts, predictions: Floats) -> dict[str, Array]:
    """A frame's columns for a prediction in each round."""
    space, observed = forecasts.space, forecasts.observed
    names = [f"prediction_{part}" for part in space.outcomes or space.levels] or ["prediction"]
    if space.outcomes:
        codes = np.nan_to_num(observed, nan=-1).astype(int)
        observed = np.array([*space.outcomes, None], object)[codes]
    context = {"series": forecasts.series, "round": forecasts.rounds, "time": forecasts.time}
    return {
        **{name: column for name, column in context.items() if column is not None},
        **dict(zip(names, predictions.reshape(-1, space.width).T, strict=True)),
        "observed": observed,
    }
