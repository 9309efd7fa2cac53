"""`Showing`: a market as sentences, tables and plots."""

from typing import Any

import numpy as np

from marketmix._locking import synchronised
from marketmix._markets.buckets import Buckets
from marketmix._markets.history import price_history, volumes
from marketmix._markets.joint import Joint
from marketmix._markets.state import MarketState
from marketmix._report.plots import captions, markets
from marketmix._report.plots.canvas import COLOURS, Axes
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section, TextTable
from marketmix._report.text import counted, figure

_ROWS_SHOWN = 20


class Showing(MarketState, Result):
    @synchronised
    def plot_prices(self, ax: "Axes | None" = None) -> Axes:
        """Plot the prices after each trade, for the outcomes that are dearest or most traded.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        count = self._outcomes.width
        volume = volumes(self._entries, count)
        interest = self.prices + volume / (volume.sum() or 1.0)
        shown = np.sort(np.argsort(-interest, kind="stable")[: len(COLOURS)])
        past = price_history(self._maker, self._entries, shown)
        labels = [self._outcomes.name((outcome, outcome + 1)) for outcome in shown]
        return markets.plot_prices(ax, labels, count - len(shown), *past)

    @synchronised
    def plot_distribution(self, ax: "Axes | None" = None) -> Axes:
        """For a market on a number, plot the distribution that its prices imply.

        A bucket with no end is not drawn, and the legend gives its price.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        buckets, chances = self._buckets("a distribution"), self._chances
        edges = np.array(buckets.edges)
        shown = chances[np.isfinite(np.diff(edges))]
        tails = {buckets.decode(at): chances[at] for at in (0, -1) if np.isinf(edges[at])}
        return markets.plot_distribution(
            ax, edges[np.isfinite(edges)], shown, buckets.mean(chances), tails
        )

    def _charts(self) -> list[Chart]:
        charts = [Chart(self.plot_prices, captions.PRICES)]
        if isinstance(self._outcomes, Buckets):
            charts.insert(0, Chart(self.plot_distribution, captions.DISTRIBUTION))
        return charts

    @synchronised
    def _columns(self) -> dict[str, Any]:
        return {
            "outcome": list(self.outcomes),
            "price": self.prices,
            "outstanding": self.outstanding,
            "worst_case_loss": self.worst_case_losses,
        }

    @synchronised
    def to_json(self) -> dict[str, Any]:
        names = ("liquidity", "fee", "tick", "cash", "worst_case_loss", "is_settled", "profit")
        summary = {name: getattr(self, name) for name in names}
        return {"entropy": repr(self._maker), **summary, "outcomes": self._columns()}

    @synchronised
    def _sections(self) -> list[Section]:
        standing = f"The maker holds {self.cash:,.6g}"
        if self.is_settled:
            ending = "Void" if self._payout is None else "Settled"
            standing = f"{ending}: the maker's profit is {self.cash:,.6g}"
        resting = self._book.orders.count
        return [
            f"{self._maker!r} market with liquidity {self.liquidity:.6g}, after "
            f"{counted(len(self.ledger), 'trade')}. {standing}, against a worst-case loss of "
            f"{self.worst_case_loss:,.6g}."
            + (f" It has {counted(resting, 'resting order')}." if resting else "")
            + self._summary(),
            self._variables() if isinstance(self._outcomes, Joint) else self._prices(),
        ]

    def _summary(self) -> str:
        if not isinstance(self._outcomes, Buckets):
            return ""
        low, median, high = (f"{self.quantile(level):.4g}" for level in (0.1, 0.5, 0.9))
        return f" Prices imply an even chance of under {median}, and 80% of {low} to {high}."

    def _prices(self) -> TextTable:
        columns = self.outcomes, self.prices, self.outstanding, self.worst_case_losses
        rows = zip(*(column[:_ROWS_SHOWN] for column in columns), strict=True)
        hidden = self._outcomes.width - _ROWS_SHOWN
        return TextTable(
            ["Outcome", "Price", "Shares sold", "Worst-case loss"],
            [[str(outcome), *map(figure, numbers)] for outcome, *numbers in rows],
            notes=[f"{counted(hidden, 'more outcome')}: use to_frame()."] if hidden > 0 else [],
        )

    def _variables(self) -> TextTable:
        assert isinstance(self._outcomes, Joint)
        rows = self._outcomes.marginals(self.prices)
        hidden = len(rows) - 2 * _ROWS_SHOWN
        return TextTable(
            ["Variable", "Value", "Price"],
            [[str(name), str(value), figure(x)] for name, value, x in rows[: 2 * _ROWS_SHOWN]],
            notes=[
                *([f"{counted(hidden, 'more value')}: use price()."] if hidden > 0 else []),
                f"to_frame() lists all {self._outcomes.width:,} combinations.",
            ],
            text_columns=2,
        )
