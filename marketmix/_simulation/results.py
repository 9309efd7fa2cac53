"""What a simulation found, with standard errors over its runs."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._copying import ReadOnly
from marketmix._report.plots import captions, markets
from marketmix._report.plots.canvas import Axes
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section, TextTable
from marketmix._report.text import counted, figure, listed
from marketmix._simulation.scenario import Scenario
from marketmix._simulation.world import World

MEASURES = ("profit", "price_error", "fees", "trades", "volume", "slippage")
# A difference of fewer standard errors than this could easily be chance.
_CLEAR = 2
_GROUPS_PER_TABLE, _EXPERTS_SHOWN = 3, 12


@attrs.frozen(kw_only=True, eq=False, slots=False)
class MakerResult(ReadOnly):
    """How one maker fared at one subsidy. Arrays have a row for each run.

    Amounts are means over a run's markets, unless they say otherwise.

    Attributes
    ----------
    maker, subsidy, liquidity, worst_case_loss
        The maker's spec, its subsidy, and the liquidity and worst case that follow.
    profit, fees
        What the maker gained after payouts, and the fees within that.
    largest_loss
        The most that it lost in any one market of the run.
    trades, volume
        How many trades there were, and how many shares were bought and sold.
    slippage
        What a share cost beyond its price before the trade, fees aside.
    error_path
        The price error at evenly spaced stages of trading, with a column for each stage.
    group_profits
        The total profit of each group of traders, with a column for each group.
    trader_profits
        The profit of each trader, with a column for each. A table's experts come first.

    Examples
    --------
    Without fees, the maker gains what the traders lose.

    >>> import marketmix as mm
    >>> result = mm.simulate(runs=3).results[0]
    >>> np.allclose(result.profit, -result.trader_profits.sum(1))
    True
    """

    maker: str
    subsidy: float
    liquidity: float
    worst_case_loss: float
    profit: Floats
    largest_loss: Floats
    fees: Floats
    trades: Floats
    volume: Floats
    slippage: Floats
    error_path: Floats
    group_profits: Floats
    trader_profits: Floats

    @property
    def price_error(self) -> Floats:
        """√(½ Σ (price − truth)²) at the close, as a root mean square over a run's markets."""
        return self.error_path[:, -1]


@attrs.frozen(eq=False, repr=False)
class Simulation(Result):
    """What `simulate` found. Printing it gives the answer, with standard errors over the runs.

    Attributes
    ----------
    scenario
        The `Scenario` that was played.
    results
        A `MakerResult` for each maker and subsidy, in the scenario's order.

    Examples
    --------
    >>> import marketmix as mm
    >>> simulation = mm.simulate(makers="shannon", subsidy=[10, 20], runs=3)
    >>> simulation.to_frame().select("maker", "subsidy").rows()
    [('shannon', 10.0), ('shannon', 20.0)]
    """

    scenario: Scenario
    _world: World
    results: tuple[MakerResult, ...]

    @property
    def cheapest(self) -> MakerResult | None:
        """The smallest subsidy that meets the target, and of equals the one that loses least."""
        return self._cheapest(self.results)

    def plot_profit(self, ax: "Axes | None" = None) -> Axes:
        """Plot each maker's profit over the runs, against its worst case.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        rows = [
            (self._name(each), each.profit, each.largest_loss.max(), each.worst_case_loss)
            for each in self._one_for_each_maker()
        ]
        return markets.plot_profits(ax, [markets.Profits(*row) for row in rows])

    def plot_price_error(self, ax: "Axes | None" = None) -> Axes:
        """Plot each maker's price error as trading goes on.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        paths = {self._name(each): each.error_path for each in self._one_for_each_maker()}
        return markets.plot_price_errors(ax, paths)

    def plot_subsidy(self, ax: "Axes | None" = None) -> Axes:
        """Plot each maker's closing price error at each subsidy.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        errors = {
            sweep[0].maker: np.array([each.price_error.mean() for each in sweep])
            for sweep in self._sweeps()
        }
        return markets.plot_sweep(ax, np.array(self.scenario.subsidy), errors, self.scenario.target)

    def _charts(self) -> list[Chart]:
        is_sweep = len(self.scenario.subsidy) > 1
        return [
            *([Chart(self.plot_subsidy, captions.SWEEP)] if is_sweep else []),
            Chart(self.plot_profit, captions.PROFITS),
            Chart(self.plot_price_error, captions.PRICE_ERRORS),
        ]

    def _columns(self) -> dict[str, Any]:
        rows = [self._row(result) for result in self.results]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def to_json(self) -> dict[str, Any]:
        scenario, cheapest = self.scenario, self.cheapest
        results = [
            self._row(result)
            | {"traders": _profits(scenario.labels, result.group_profits)}
            | {"experts": _profits(self._world.expert_names, result.trader_profits)}
            for result in self.results
        ]
        return {
            "title": scenario.title,
            "runs": scenario.runs,
            "markets": self._world.markets,
            "seed": scenario.seed,
            "timing": self._world.timing or None,
            "target": scenario.target,
            "cheapest": cheapest and {"maker": cheapest.maker, "subsidy": cheapest.subsidy},
            "results": results,
        }

    def _sections(self) -> list[Section]:
        chosen = self._one_for_each_maker()
        return [
            self._headline(),
            self._description(),
            self._makers(),
            TextTable(
                ["Maker", "Liquidity", "Trades", "Volume", "Slippage per share"],
                [[self._name(each), f"{each.liquidity:,.4g}", *_activity(each)] for each in chosen],
                "Trading, per market",
            ),
            *self._groups(chosen),
            *self._experts(),
        ]

    def _row(self, result: MakerResult) -> dict[str, Any]:
        names = ("maker", "subsidy", "liquidity", "worst_case_loss")
        row = {name: getattr(result, name) for name in names}
        row["largest_loss"] = float(result.largest_loss.max())
        for name in MEASURES:
            row[name], row[f"{name}_se"] = _estimate(getattr(result, name))
        return row

    def _cheapest(self, results: Sequence[MakerResult]) -> MakerResult | None:
        target = self.scenario.target
        meeting = [each for each in results if target and each.price_error.mean() <= target]
        return min(meeting, key=lambda each: (each.subsidy, -each.profit.mean()), default=None)

    def _one_for_each_maker(self) -> list[MakerResult]:
        """Each maker's cheapest subsidy that meets the target, or else its most accurate."""
        return [self._cheapest(sweep) or _most_accurate(sweep) for sweep in self._sweeps()]

    def _sweeps(self) -> list[tuple[MakerResult, ...]]:
        count = len(self.scenario.subsidy)
        return [self.results[at : at + count] for at in range(0, len(self.results), count)]

    def _name(self, result: MakerResult) -> str:
        is_sweep = len(self.scenario.subsidy) > 1
        return f"{result.maker} at {result.subsidy:,g}" if is_sweep else result.maker

    def _headline(self) -> str:
        target, best = self.scenario.target, self.cheapest or _most_accurate(self.results)
        profit = best.profit.mean()
        facts = (
            f"{best.maker} at a subsidy of {best.subsidy:,g} has a price error of "
            f"{_stated(best.price_error)} and {'makes' if profit > 0 else 'loses'} "
            f"{_stated(best.profit * math.copysign(1, profit))} a market."
        )
        if target is not None:
            if self.cheapest is None:
                return f"No subsidy meets the price-error target of {target:g}. Closest: {facts}"
            doubt = "" if _is_clear(target - best.price_error) else " It could miss by chance."
            return f"Cheapest to meet the price-error target of {target:g}: {facts}{doubt}"
        others = [each for each in self.results if each is not best]
        tied = [
            self._name(each)
            for each in others
            if not _is_clear(each.price_error - best.price_error)
        ]
        doubt = f" It is not clearly ahead of {listed(tied)}." if tied else ""
        return f"Closest to the truth: {facts}{doubt}" if others else facts

    def _description(self) -> str:
        scenario, world = self.scenario, self._world
        traders = [
            f"{len(world.expert_names) if group.experts else group.count or 1:,} {group.kind!r}"
            + (f" as {label}" if label != group.kind.name else "")
            for group, label in zip(scenario.groups, scenario.labels, strict=True)
        ]
        return (
            (f"{scenario.title.removesuffix('.')}. " if scenario.title else "")
            + f"{counted(scenario.runs, 'run')} of {counted(world.markets, 'market')} with "
            f"{counted(world.space.width, 'outcome')}; every maker meets the same traders, who "
            f"have {counted(scenario.turns, 'turn')} each: {listed(traders)}."
            + (f" Timing: {world.timing}." if world.timing else "")
        )

    def _makers(self) -> TextTable:
        rows = [
            [
                each.maker,
                f"{each.subsidy:,g}",
                figure(each.largest_loss.max(), 2),
                _stated(each.profit),
                _stated(each.price_error),
            ]
            for each in self.results
        ]
        note = "± is one standard error over runs. The subsidy is the worst-case loss."
        if self._world.timing:
            note += (
                " Price error is measured against the outcome. Runs share the table's outcomes,"
                " so ± covers only the traders' order and draws."
            )
        header = ["Maker", "Subsidy", "Largest loss seen", "Maker's profit", "Price error"]
        return TextTable(header, rows, "Cost and accuracy, per market", [note])

    def _groups(self, chosen: list[MakerResult]) -> Iterator[TextTable]:
        labels = self.scenario.labels
        for first in range(0, len(labels), _GROUPS_PER_TABLE):
            shown = slice(first, first + _GROUPS_PER_TABLE)
            rows = [
                [self._name(each), *map(_stated, each.group_profits.T[shown])] for each in chosen
            ]
            title = "" if first else "Profit of each kind of trader, together, per market"
            yield TextTable(["Maker", *labels[shown]], rows, title)

    def _experts(self) -> Iterator[TextTable]:
        if names := self._world.expert_names:
            best = self.cheapest or _most_accurate(self.results)
            profits = best.trader_profits.T[: len(names)]
            ranked = (-profits.mean(1)).argsort(kind="stable")[:_EXPERTS_SHOWN]
            hidden = len(names) - len(ranked)
            yield TextTable(
                ["Expert", "Profit"],
                [[str(names[at]), _stated(profits[at] * self._world.markets)] for at in ranked],
                f"Experts' profit over all markets, against {self._name(best)}",
                [f"{hidden:,} more are in the JSON."] if hidden else [],
            )


def _most_accurate(results: Sequence[MakerResult]) -> MakerResult:
    return min(results, key=lambda result: result.price_error.mean())


def _activity(result: MakerResult) -> list[str]:
    return [figure(result.trades.mean(), 1), _stated(result.volume), _stated(result.slippage)]


def _profits(names: Sequence[Any], profits: Floats) -> list[dict[str, Any]]:
    estimates = zip(names, map(_estimate, profits.T), strict=False)
    return [{"name": name, "profit": mean, "profit_se": error} for name, (mean, error) in estimates]


def _estimate(runs: Floats) -> tuple[float, float]:
    """A mean and its standard error, which is NaN for a single run."""
    error = runs.std(ddof=1) / math.sqrt(len(runs)) if len(runs) > 1 else math.nan
    return float(runs.mean()), float(error)


def _is_clear(margins: Floats) -> bool:
    mean, error = _estimate(margins)
    return mean > _CLEAR * error


def _stated(runs: Floats) -> str:
    """A mean with its standard error, to the two digits of that error."""
    mean, error = _estimate(runs)
    if not 1e-6 < error < 1e6:
        return figure(mean) + (f" ± {error:.0e}" if error > 1e-9 * abs(mean) else "")
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{mean:,.{decimals}f} ± {error:,.{decimals}f}"
