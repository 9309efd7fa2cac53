"""`MakerResult`: what was measured of one maker, in each run."""

import math

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._read_only import ReadOnly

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
    recovery_time, recovered
        How many turns each trader had, on average, before half of the price error that a shock
        added was gone; and the share of shocks for which that came before the next shock or the
        close. The others count up to then. Both are NaN in a run with no such shock.
    group_profits
        The total profit of each group of traders, with a column for each group.
    trader_profits
        The profit of each trader, with a column for each. A table's experts come first.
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
