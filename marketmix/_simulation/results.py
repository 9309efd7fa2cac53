"""`Simulation`: what a simulation found, with standard errors over its runs."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._errors import MarketmixError
from marketmix._report.plots import captions, simulations
from marketmix._report.plots.canvas import Axes
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section
from marketmix._simulation import summary
from marketmix._simulation.measures import (
    MEASURES,
    MakerResult,
    Sweep,
    break_even_fee,
    estimate,
    expected_profit,
)
from marketmix._simulation.runs import MakerSetting, settings_of
from marketmix._simulation.scenario import Scenario, whole
from marketmix._simulation.trace import Trace, trace_of
from marketmix._simulation.world import World


@attrs.frozen(eq=False, repr=False)
class Simulation(Result):
    """What `simulate` found. Printing it gives the answer, with standard errors over the runs.

    Attributes
    ----------
    scenario
        The `Scenario` that was played.
    results
        A `MakerResult` for each maker, size and fee, in the scenario's order.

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
        return self._sweep.cheapest(self.results)

    @property
    def break_even_fees(self) -> dict[str, float | None]:
        """For each maker and size, the lowest fee at which its providers expect no loss.

        It is interpolated between the scenario's fees, and is None if all of them are too low.
        """
        sweep = self._sweep
        return {sweep.name(each[0], fee=False): break_even_fee(each) for each in sweep.over_fees()}

    def trace(self, result: MakerResult | int = 0, run: int = 0, market: int = 0) -> Trace:
        """Play one market again, and return its `Trace`: the prices, the truth and the ledger.

        Parameters
        ----------
        result
            One of `results`, or its position.
        run, market
            Which run, and which of its markets, counting from 0.
        """
        setting = self._setting(result)
        run = whole(run, "run", len(self._world.seeds) - 1, 0)
        market = whole(market, "market", self._world.markets - 1, 0)
        return trace_of(self.scenario, self._world.part(run, run + 1), setting, market)

    def plot_profit(self, ax: "Axes | None" = None) -> Axes:
        """Plot each maker's profit over the runs, against its worst case.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        rows = [
            (self._sweep.name(each), each.profit, each.largest_loss.max(), each.worst_case_loss)
            for each in self._sweep.one_for_each_maker()
        ]
        return simulations.plot_profits(ax, [simulations.Profits(*row) for row in rows])

    def plot_price_error(self, ax: "Axes | None" = None) -> Axes:
        """Plot each maker's price error as trading goes on.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        sweep = self._sweep
        paths = [(sweep.name(each), each.error_path) for each in sweep.one_for_each_maker()]
        return simulations.plot_price_errors(ax, paths)

    def plot_subsidy(self, ax: "Axes | None" = None) -> Axes:
        """Plot each maker's closing price error at each subsidy, or each liquidity.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        sweep = self._sweep
        errors = [
            (sweep.name(line[0], size=False), np.array([each.price_error.mean() for each in line]))
            for line in sweep.over_sizes()
        ]
        sizes, target = np.array(sweep.sizes), self.scenario.target
        return simulations.plot_sweep(ax, sweep.size_name, sizes, errors, target)

    def plot_fee(self, ax: "Axes | None" = None) -> Axes:
        """Plot the providers' expected return at each fee.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        returns = [
            (
                self._sweep.name(line[0], fee=False),
                np.array([expected_profit(each).mean() / each.worst_case_loss for each in line]),
            )
            for line in self._sweep.over_fees()
        ]
        return simulations.plot_fees(ax, np.sort(self.scenario.fees), returns)

    def plot_prices(self, ax: "Axes | None" = None) -> Axes:
        """Plot prices against the truth in the first maker's first run. `trace` gives any other.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        return self.trace().plot_prices(ax)

    def _json_fields(self) -> dict[str, Any]:
        scenario, world, cheapest = self.scenario, self._world, self.cheapest
        results = [self._row(result) | self._trader_profits(result) for result in self.results]
        return {
            "title": scenario.title,
            "runs": len(world.seeds),
            "markets": world.markets,
            "seed": scenario.seed,
            "timing": world.timing or None,
            "reading": world.reading,
            "target": scenario.target,
            "cheapest": cheapest and {"maker": cheapest.maker, "subsidy": cheapest.subsidy},
            "break_even_fees": self.break_even_fees if len(scenario.fees) > 1 else None,
            "results": results,
        }

    @property
    def _sweep(self) -> Sweep:
        return Sweep(self.scenario, self.results)

    def _setting(self, result: MakerResult | int) -> MakerSetting:
        if isinstance(result, MakerResult):
            if result not in self.results:
                raise MarketmixError("That result belongs to another simulation.")
            result = self.results.index(result)
        return settings_of(self.scenario)[whole(result, "result", len(self.results) - 1, 0)]

    def _charts(self) -> list[Chart]:
        scenario = self.scenario
        charts = [
            (len(scenario.fees) > 1, self.plot_fee, captions.FEES),
            (len(self._sweep.sizes) > 1, self.plot_subsidy, captions.SWEEP),
            (scenario.news, self.plot_prices, captions.TRACKING),
            (True, self.plot_profit, captions.PROFITS),
            (True, self.plot_price_error, captions.PRICE_ERRORS),
        ]
        return [Chart(plot, caption) for is_shown, plot, caption in charts if is_shown]

    def _columns(self) -> dict[str, Any]:
        rows = [self._row(result) for result in self.results]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def _sections(self) -> list[Section]:
        return summary.sections(self._sweep, self._world)

    def _row(self, result: MakerResult) -> dict[str, Any]:
        names = ("maker", "subsidy", "liquidity", "worst_case_loss", "fee")
        row = {name: getattr(result, name) for name in names}
        row["largest_loss"] = float(result.largest_loss.max())
        for name in MEASURES:
            if self.scenario.shocks or name not in ("recovery_time", "recovered"):
                row[name], row[f"{name}_se"] = estimate(getattr(result, name))
        return row

    def _trader_profits(self, result: MakerResult) -> dict[str, Any]:
        return {
            "traders": _profits(self.scenario.labels, result.group_profits),
            "experts": _profits(self._world.expert_names, result.trader_profits),
        }


def _profits(names: Sequence[Any], profits: Floats) -> list[dict[str, Any]]:
    estimates = zip(names, map(estimate, profits.T), strict=False)
    return [{"name": name, "profit": mean, "profit_se": error} for name, (mean, error) in estimates]
