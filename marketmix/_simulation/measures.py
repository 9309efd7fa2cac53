"""What was measured of each maker, size and fee, and which of them did best."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._read_only import ReadOnly
from marketmix._simulation.scenario import Scenario

MEASURES = (
    "profit",
    "price_error",
    "fees",
    "trades",
    "volume",
    "slippage",
    "loss_versus_rebalancing",
    "provider_return",
    "recovery_time",
    "recovered",
)


@attrs.frozen(kw_only=True, eq=False, slots=False)
class MakerResult(ReadOnly):
    """How one maker fared at one subsidy and fee. Arrays have a row for each run.

    Amounts are means over a run's markets, unless they say otherwise.

    Attributes
    ----------
    maker, subsidy, liquidity, fee, worst_case_loss
        The maker's spec, and how its markets opened.
    profit, fees
        What the maker gained after payouts, and the fees within that.
    loss_versus_rebalancing
        What the shares that it sold were worth at the truth of the moment, less what they cost
        before fees. On average, the profit is the fees less this.
    largest_loss
        The most that it lost in any one market of the run.
    trades, volume
        How many trades there were, and how many shares were bought and sold.
    slippage
        What a share cost beyond its price before the trade, fees aside.
    error_path
        The price error at evenly spaced stages of trading, with a column for each stage.
    closing_prices
        The prices at the close of the run's last market, with a column for each outcome.
    recovery_time, recovered
        How many turns each trader had, on average, before half of the price error that a shock
        added was gone; and the share of shocks for which that came before the next shock or the
        close. The others count up to then. Both are NaN in a run with no such shock.
    group_profits
        The total profit of each group of traders, with a column for each group.
    trader_profits
        The profit of each trader, with a column for each. A table's experts come first.
    group_refusals, refusals
        How many orders were refused, with a column for each group and for each trader.
    profit_by_winner
        For a log of trades, the profit if each outcome wins; otherwise None.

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
    fee: float
    worst_case_loss: float
    profit: Floats
    largest_loss: Floats
    fees: Floats
    loss_versus_rebalancing: Floats
    trades: Floats
    volume: Floats
    slippage: Floats
    error_path: Floats
    recovery_time: Floats
    recovered: Floats
    group_profits: Floats
    trader_profits: Floats
    closing_prices: Floats
    group_refusals: Floats
    refusals: Floats
    profit_by_winner: Floats | None = None

    @property
    def price_error(self) -> Floats:
        """√(½ Σ (price − truth)²) at the close, as a root mean square over a run's markets."""
        return self.error_path[:, -1]

    @property
    def provider_return(self) -> Floats:
        """The profit, as a share of the worst-case loss that the providers put up."""
        return self.profit / self.worst_case_loss


def estimate(runs: Floats) -> tuple[float, float]:
    """The mean of the runs that have a value, and its standard error (NaN if too few)."""
    runs = runs[~np.isnan(runs)]
    error = runs.std(ddof=1) / math.sqrt(len(runs)) if len(runs) > 1 else math.nan
    return float(runs.mean()) if len(runs) else math.nan, float(error)


class Sweep(NamedTuple):
    """A scenario's results, in order of maker, then size (subsidy or liquidity), then fee."""

    scenario: Scenario
    results: tuple[MakerResult, ...]

    @property
    def sizes(self) -> tuple[float, ...]:
        return self.scenario.subsidy or self.scenario.liquidity or ()

    @property
    def size_name(self) -> str:
        return "subsidy" if self.scenario.subsidy else "liquidity"

    def size(self, result: MakerResult) -> float:
        return float(getattr(result, self.size_name))

    def name(self, result: MakerResult, *, size: bool = True, fee: bool = True) -> str:
        """The maker's spec, with its size and its fee if the scenario has several."""
        has_size, has_fee = size and len(self.sizes) > 1, fee and len(self.scenario.fees) > 1
        return (
            result.maker
            + (f" at {self.size(result):,g}" if has_size else "")
            + (f", fee {percent(result.fee)}" if has_fee else "")
        )

    def by_maker(self) -> list[tuple[MakerResult, ...]]:
        return self._groups(len(self.sizes) * len(self.scenario.fees))

    def over_fees(self) -> list[list[MakerResult]]:
        """For each maker and size, the results from the lowest fee up."""
        groups = self._groups(len(self.scenario.fees))
        return [sorted(group, key=lambda each: each.fee) for group in groups]

    def over_sizes(self) -> list[tuple[MakerResult, ...]]:
        """For each maker and fee, the result at each size."""
        fees = len(self.scenario.fees)
        return [group[first::fees] for group in self.by_maker() for first in range(fees)]

    def cheapest(self, results: Sequence[MakerResult]) -> MakerResult | None:
        target = self.scenario.target
        meeting = [each for each in results if target and each.price_error.mean() <= target]
        return min(meeting, key=lambda each: (each.subsidy, -each.profit.mean()), default=None)

    def best(self, results: Sequence[MakerResult]) -> MakerResult:
        """The cheapest that meets the target, or else the most accurate."""
        return self.cheapest(results) or min(results, key=lambda each: each.price_error.mean())

    def one_for_each_maker(self) -> list[MakerResult]:
        return [self.best(group) for group in self.by_maker()]

    def _groups(self, count: int) -> list[tuple[MakerResult, ...]]:
        return [self.results[at : at + count] for at in range(0, len(self.results), count)]


def expected_profit(result: MakerResult) -> Floats:
    """The profit with the luck of who wins taken out, which has the same mean and less noise."""
    return result.fees - result.loss_versus_rebalancing


def break_even_fee(results: Sequence[MakerResult]) -> float | None:
    """Where the line through the expected profits, at rising fees, first reaches 0."""
    points = [(each.fee, float(expected_profit(each).mean())) for each in results]
    if points[0][1] >= 0:
        return points[0][0]
    for (low, loss), (high, gain) in itertools.pairwise(points):
        if gain >= 0:
            return low + (high - low) * loss / (loss - gain)
    return None


def best_paying(results: Sequence[MakerResult]) -> MakerResult:
    """The result whose providers expect most, and of equals the first."""
    return max(results, key=lambda each: float(expected_profit(each).mean()))


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"
