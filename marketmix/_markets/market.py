"""`Market`: a maker's life from opening to settlement."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from marketmix._arrays import Floats
from marketmix._atomic import FilePath
from marketmix._books.book import Book, pay_out
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._contracts.amounts import distribution, positive, scale
from marketmix._contracts.space import outcomes_named
from marketmix._convex.pricer import bundle_cost
from marketmix._copying import synchronised
from marketmix._errors import MarketmixError
from marketmix._markets import saving
from marketmix._markets.accounts import stakes_of
from marketmix._markets.history import price_history
from marketmix._markets.ledger import Ledger
from marketmix._markets.opening import Maker, entropy_only, exposures, opening_pricer
from marketmix._markets.orders import OrderTaker
from marketmix._plugins import resolve
from marketmix._report.plots import captions, markets
from marketmix._report.plots.canvas import COLOURS, Axes
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section, TextTable
from marketmix._report.text import counted, figure

_OUTCOMES_SHOWN = 20


class Market(OrderTaker, Result):
    """A market maker and its books. It sells shares that pay 1 if their outcome wins.

    With q the shares sold, b the liquidity and Φ* the conjugate of the entropy, its cost function
    is

        C(q) = b·Φ*(q/b).

    A bundle of shares r costs C(q + r) − C(q), and the prices are the gradient ∇C(q). Each call
    happens whole or not at all, so an order that is refused changes nothing.

    Parameters
    ----------
    outcomes
        The outcomes' labels, or their count.
    entropy
        An entropy or a cost function, or its spec. The default gives the LMSR.
    liquidity
        The liquidity b, which is 100 by default. The larger it is, the less a trade moves prices.
    subsidy
        In place of `liquidity`, the most that the maker may lose.
    prices
        The opening prices, as a list or a mapping by label.
    shares
        In place of `prices`, the opening q, which is 0 by default. Minus infinity retires an
        outcome.
    fee
        The share that the maker keeps of what a buyer pays, and of what a sale brings in.
    tick
        The unit to which payments are rounded, in the maker's favour.
    providers
        A mapping from those who fund the maker to their stakes.

    References
    ----------
    Abernethy, Chen and Vaughan (2013), Efficient market making via convex optimization, and a
    connection to online learning.

    Examples
    --------
    Ten shares cost 100 ln((e^0.1 + 1)/2), and the maker can lose at most 100 ln 2.

    >>> market = Market(["yes", "no"], entropy="shannon", liquidity=100)
    >>> round(market.buy("yes", shares=10, trader="ann"), 4), market.prices.round(3)
    (5.1249, array([0.525, 0.475]))
    >>> market.settle("yes"), round(market.profit, 4), round(market.worst_case_loss, 4)
    ({'ann': 10.0}, -4.8751, 69.3147)
    """

    def __init__(
        self,
        outcomes: int | Iterable[Hashable],
        entropy: str | Maker = "shannon",
        liquidity: float | None = None,
        *,
        subsidy: float | None = None,
        prices: Any = None,
        shares: Any = None,
        fee: float = 0.0,
        tick: float | None = None,
        providers: Mapping[Hashable, float] | None = None,
    ) -> None:
        space = outcomes_named(() if outcomes is None else outcomes)
        fee = positive(fee, "fee", below=1, zero=True)
        tick = 0.0 if tick is None else scale(tick, "tick")
        maker: Maker = resolve(entropy, "entropy", "maker")
        book = Book(
            opening_pricer(maker, space, liquidity, subsidy, prices, shares), fee, tick, accounts=2
        )
        names, book.maker.stakes = stakes_of(providers)
        super().__init__(space, maker, book, names)

    @property
    def ledger(self) -> Ledger:
        """Every trade so far."""
        return Ledger(self)

    @synchronised
    def open_account(self, trader: Hashable, cash: float) -> None:
        """Give a trader a budget: in no outcome may they come to owe more than they have.

        Parameters
        ----------
        trader
            A name that has not traded yet.
        cash
            The budget.
        """
        self._require_open()
        if trader is None:
            raise MarketmixError("An account needs a name: None stands for trades that give none.")
        if self._accounts.number(trader) < len(self._accounts.numbers):
            raise MarketmixError(f"Trader {trader!r} already has an account, or has traded.")
        self._accounts.enrol(trader, positive(cash, "cash", zero=True))

    @synchronised
    def set_liquidity(
        self, liquidity: float | None = None, *, subsidy: float | None = None
    ) -> None:
        """Change the liquidity, and with it the worst case. Prices and accounts stay.

        Parameters
        ----------
        liquidity
            The new liquidity b.
        subsidy
            In its place, the new worst-case loss, which counts the trades so far.
        """
        self._require_open()
        entropy_only(self._maker, "change of liquidity")
        if (liquidity is None) == (subsidy is None):
            raise MarketmixError("Give either a liquidity or a subsidy.")
        pricer, ahead = self._pricer, exposures(self._maker, self._pricer)
        behind = self._worst_cases - ahead
        if subsidy is not None:
            lost = behind[self._is_live].max()
            if scale(subsidy, "subsidy") <= lost or not ahead.any():
                raise MarketmixError(
                    f"No liquidity makes the worst case {subsidy:g}: the trades so far already "
                    f"lose {lost:.10g} in some outcome."
                )
            liquidity = self.liquidity * ((subsidy - behind)[ahead > 0] / ahead[ahead > 0]).min()
        if (liquidity := scale(liquidity, "liquidity")) != self.liquidity:
            self._move(liquidity * pricer.point - pricer.sold, liquidity)

    @synchronised
    def retire(self, outcome: Any) -> float:
        """Rule out an outcome or event: its price becomes 0, and it can no longer win.

        No money moves. Returns the change in C(q), which is the cost of selling it without end.

        Parameters
        ----------
        outcome
            A label, or an event: a list or set of labels.
        """
        self._require_open()
        entropy_only(self._maker, "retired outcomes")
        bundle = np.where(self._event(self._locate(outcome)) > 0, -math.inf, 0.0)
        base = self._pricer.base + bundle
        if base.max() == -math.inf:
            raise MarketmixError("Some outcome must be able to win. To call it off, use void().")
        change = bundle_cost(self._pricer, bundle, 1.0)
        self._move(base, self.liquidity)
        return change

    @synchronised
    def settle(self, winner: Any) -> dict[Hashable, float]:
        """End the market and pay for the shares. Returns what each trader is paid.

        Parameters
        ----------
        winner
            The outcome that won, or what a share of each outcome pays, summing to 1.
        """
        self._require_open()
        if self._is_label(winner):
            payout = self._event(int(self._space.encode(winner)))
        else:
            payout = distribution(winner, "payouts", self._space)
        if (is_barred := (payout > 0) & ~self._is_live).any():
            raise MarketmixError(
                f"{self.outcomes[is_barred.argmax()]!r} is retired: it cannot win."
            )
        book = self._book
        payments = book.positions[: len(book.cash)] @ payout
        with self._closing():
            pay_out(book, payout)
            self._payout, book.is_settled = payout, True
        return self._by_trader(payments)

    @synchronised
    def void(self) -> dict[Hashable, float]:
        """Call the market off and reverse every payment, fees included. Returns the refunds."""
        self._require_open()
        book = self._book
        deposits = book.deposits[: len(book.cash)]
        refunds = deposits - book.cash
        with self._closing():
            book.cash[:], book.positions[:], book.shortest[:] = deposits, 0.0, 0.0
            book.maker.takings, book.maker.fees, book.is_settled = 0.0, 0.0, True
        return self._by_trader(refunds)

    @synchronised
    def save(self, path: FilePath) -> None:
        """Write the market and its ledger as versioned JSON, atomically.

        Parameters
        ----------
        path
            The file to write.
        """
        saving.save(self, path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a saved market. A file whose books do not balance is refused.

        Parameters
        ----------
        path
            A file that `save` wrote. Its entropy must be registered.
        """
        with saving.reading(path) as body:
            market = cls(**saving.opening_arguments(body))
            saving.restore(market, body)
            if body["settled"]:
                market.void() if body["payout"] is None else market.settle(body["payout"])
        return market

    @synchronised
    def plot_prices(self, ax: "Axes | None" = None) -> Axes:
        """Plot the prices after each trade, for the outcomes that are dearest or most traded.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        entries, count = np.concatenate([*self._entries.legs()]), len(self.outcomes)
        volume = np.bincount(entries[:, 2].astype(np.int64), np.abs(entries[:, 3]), count)
        interest = self.prices + volume / (volume.sum() or 1.0)
        shown = np.sort(np.argsort(-interest, kind="stable")[: len(COLOURS)])
        past = price_history(self._maker, self._space, self._eras, entries, shown)
        labels = [self.outcomes[outcome] for outcome in shown]
        return markets.plot_prices(ax, labels, count - len(shown), *past)

    def _charts(self) -> list[Chart]:
        return [Chart(self.plot_prices, captions.PRICES)]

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
        standing = f"The maker holds {figure(self.cash)}"
        if self.is_settled:
            ending = "Void" if self._payout is None else "Settled"
            standing = f"{ending}: the maker's profit is {figure(self.cash)}"
        rows = zip(*(column[:_OUTCOMES_SHOWN] for column in self._columns().values()), strict=True)
        hidden = len(self.outcomes) - _OUTCOMES_SHOWN
        return [
            f"{self._maker!r} market with liquidity {self.liquidity:.6g}, after "
            f"{counted(len(self.ledger), 'trade')}. {standing}, against a worst-case loss of "
            f"{figure(self.worst_case_loss)}.",
            TextTable(
                ["Outcome", "Price", "Shares sold", "Worst-case loss"],
                [[str(outcome), *map(figure, numbers)] for outcome, *numbers in rows],
                notes=[f"{counted(hidden, 'more outcome')}: use to_frame()."] if hidden > 0 else [],
            ),
        ]

    def _require_open(self) -> None:
        if self.is_settled:
            raise MarketmixError("The market is already settled, and can no longer change.")

    def _move(self, base: Floats, liquidity: float) -> None:
        """Move the pricer without a trade, and restate the worst case by the change in exposure."""
        pricer, before = self._pricer, exposures(self._maker, self._pricer)
        # If nothing was traded in the last era, its prices were never seen.
        is_idle = len(self._eras) > 1 and self._eras[-1].trades == len(self.ledger)
        with Checkpoint(self, *everything_in(pricer)):
            self._liquidity_changed |= liquidity != pricer.liquidity
            pricer.base[:], pricer.liquidity = base, liquidity
            pricer.note_change(-1)
            self._worst_cases = self._worst_cases + (exposures(self._maker, pricer) - before)
            self._eras = (*self._eras[: len(self._eras) - is_idle], self._era())

    def _closing(self) -> Checkpoint:
        book = self._book
        return Checkpoint(self, book, book.maker, book.cash, book.positions, book.shortest)

    def _by_trader(self, payments: Floats) -> dict[Hashable, float]:
        return dict(zip(self._accounts.numbers, payments.tolist(), strict=False))
