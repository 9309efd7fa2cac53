"""`Market`: a maker's life from opening to settlement."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from marketmix._arrays import Floats
from marketmix._atomic import FilePath
from marketmix._books.book import Book
from marketmix._books.posting import collect, pay_out, withdraw_all
from marketmix._contracts.amounts import distribution, positive, scale
from marketmix._errors import MarketmixError
from marketmix._locking import synchronised
from marketmix._markets import saving
from marketmix._markets.buckets import Buckets, Range
from marketmix._markets.funding import Funding
from marketmix._markets.joint import Joint
from marketmix._markets.migration import migrated
from marketmix._markets.opening import Maker, opening_pricer, outcomes_of
from marketmix._markets.resting import RestingOrders
from marketmix._markets.showing import Showing
from marketmix._markets.stakes import with_fees
from marketmix._markets.trading import Trading
from marketmix._plugins import resolve
from marketmix._saved import SavedFiles, locked


class Market(Trading, RestingOrders, Funding, Showing):
    """A market maker and its books. It sells shares that pay 1 if their outcome wins.

    With q the shares sold, b the liquidity and Φ* the conjugate of the entropy, its cost function
    is

        C(q) = b·Φ*(q/b).

    A bundle of shares r costs C(q + r) − C(q), and the prices are the gradient ∇C(q). Each call
    happens whole or not at all, so an order that is refused changes nothing.

    An event is a list or set of labels. In a market on a number it may also be `between(low,
    high)`, and in a joint market a mapping from variables to their values.

    Parameters
    ----------
    outcomes
        The outcomes' labels, or their count. For a joint market, a mapping from each variable to
        its values.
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
    reserves
        In place of all four of those, what the maker has left if each outcome wins.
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
        outcomes: int | Iterable[Hashable] | Mapping[Hashable, Any],
        entropy: str | Maker = "shannon",
        liquidity: float | None = None,
        *,
        subsidy: float | None = None,
        prices: Any = None,
        shares: Any = None,
        reserves: Any = None,
        fee: float = 0.0,
        tick: float | None = None,
        providers: Mapping[Hashable, float] | None = None,
    ) -> None:
        known = outcomes_of(outcomes)
        fee = positive(fee, "fee", below=1, zero=True)
        tick = 0.0 if tick is None else scale(tick, "tick")
        maker: Maker = resolve(entropy, "entropy", "maker")
        if isinstance(known, Joint) and getattr(prices, "shape", None) == known.shape:
            prices = np.ravel(prices)
        pricer = opening_pricer(maker, known, liquidity, subsidy, prices, shares, reserves)
        super().__init__(known, maker, Book(pricer, fee, tick, accounts=2), providers)
        self._require_tradable(self._is_live)
        self._files = SavedFiles("market", saving.VERSION)

    @classmethod
    def over(
        cls,
        edges: Any,
        entropy: str | Maker = "shannon",
        liquidity: float | None = None,
        *,
        subsidy: float | None = None,
        prices: Any = None,
        shares: Any = None,
        reserves: Any = None,
        fee: float = 0.0,
        tick: float | None = None,
        providers: Mapping[Hashable, float] | None = None,
    ) -> Self:
        """Open a market on a number. Its outcomes are the buckets between some edges.

        Parameters
        ----------
        edges
            Rising numbers. A bucket holds its lower edge, and the last holds its upper edge too.
            The first and last may be infinite.
        entropy, liquidity, subsidy, prices, shares, reserves, fee, tick, providers
            As for `Market`. By default every bucket opens at the same price, whatever its width.

        Examples
        --------
        >>> rain = Market.over([0, 5, 10, 20, 50])
        >>> rain.outcomes, rain.mean, rain.quantile(0.5)
        (('[0, 5)', '[5, 10)', '[10, 20)', '[20, 50]'), 15.0, 10.0)
        """
        buckets: Any = Buckets(edges)
        opening = {"subsidy": subsidy, "prices": prices, "shares": shares, "reserves": reserves}
        return cls(buckets, entropy, liquidity, **opening, fee=fee, tick=tick, providers=providers)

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
    def settle(self, winner: Any = None, *, value: float | None = None) -> dict[Hashable, float]:
        """End the market, cancel its orders and pay for the shares. Returns each account's payment.

        Providers who bought in are paid their part of what the maker has left, and their fees.

        Parameters
        ----------
        winner
            The outcome that won, or what a share of each outcome pays, summing to 1.
        value
            In its place, for a market on a number, the number that came out.
        """
        self._require_open()
        payout, book = self._payout_for(winner, value), self._book
        payments, left = book.positions @ payout, float(self._unit_reserves @ payout)
        with self._changing():
            withdraw_all(book)
            pay_out(book, payout)
            stakes = list(with_fees(self._stakes, self.fees))
            for at, stake in enumerate(stakes):
                owned = stake.liquidity * left
                if not stake.is_opening:
                    account, due = (
                        self._accounts.number(stake.provider),
                        max(owned + stake.fees, 0.0),
                    )
                    book.cash[account] += due
                    payments[account] += due
                    collect(book, stake.fees - due, -due)
                gain = stake.returned @ payout + owned + stake.fees
                stakes[at] = stake._replace(fees=0.0, returned=np.full(len(payout), gain))
            self._stakes, self._payout = tuple(stakes), payout
            self._is_settled = book.is_closed = True
        return self._by_trader(payments)

    @synchronised
    def void(self) -> dict[Hashable, float]:
        """Call the market off and reverse every payment, fees included. Returns the refunds."""
        self._require_open()
        book = self._book
        refunds = book.deposits - book.cash
        with self._changing():
            withdraw_all(book)
            book.cash[:], book.positions[:], book.shortest[:] = book.deposits, 0.0, 0.0
            book.maker.takings = book.maker.residue = book.maker.fees = 0.0
            self._stakes = tuple(
                x._replace(fees=0.0, returned=0 * x.returned) for x in self._stakes
            )
            self._is_settled = book.is_closed = True
        return self._by_trader(refunds)

    @synchronised
    def save(self, path: FilePath) -> None:
        """Write the market, its orders and its ledger as versioned JSON, atomically.

        If another writer has changed the file since this market read or wrote it, it is refused.

        Parameters
        ----------
        path
            The file to write.
        """
        body = saving.to_record(self)
        with locked(path):
            self._files.write(path, body)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a saved market. A file whose books do not balance is refused.

        Parameters
        ----------
        path
            A file that `save` wrote. Its entropy must be registered.
        """
        market = cls.__new__(cls)
        market._files = SavedFiles("market", saving.VERSION)
        with market._files.reading(path) as saved, np.errstate(all="raise", under="ignore"):
            body = migrated(saved) if saved["version"] < saving.VERSION else saved
            saving.restore(market, body)
            if "ending" in body:
                market.void() if body["ending"] is None else market.settle(body["ending"])
        return market

    def _payout_for(self, winner: Any, value: Any) -> Floats:
        outcomes = self._outcomes
        if value is not None:
            if winner is not None:
                raise MarketmixError("Give either a winner or a value.")
            winner = outcomes.decode(self._buckets("a value").holding(value))
        if isinstance(outcomes, Joint) and outcomes.names_variables(winner):
            winner = outcomes.decode(outcomes.encode(winner))
        if isinstance(winner, Range):
            start, stop = outcomes.event(winner)
            if stop - start > 1:
                raise MarketmixError(f"{winner} holds several buckets. Settle with value=.")
            winner = outcomes.decode(start)
        if outcomes.is_label(winner):
            payout: Floats = np.eye(1, outcomes.width, outcomes.encode(winner))[0]
        else:
            payout = distribution(winner, "payouts", outcomes)
        if (is_barred := (payout > 0) & ~self._is_live).any():
            raise MarketmixError(
                f"{outcomes.decode(is_barred.argmax())!r} is retired: it cannot win."
            )
        return payout

    def _by_trader(self, payments: Floats) -> dict[Hashable, float]:
        return dict(zip(self._traders, payments.tolist(), strict=False))
