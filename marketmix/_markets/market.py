"""`Market`: every public call, in the order of a market's life.

A method holds the lock and hands the `MarketState` to the module that does the job.

    opening.py          the maker's first prices and liquidity
    execution.py        trades that are filled at once
    orders.py           limit orders
    accounts.py         traders' accounts, and who may trade
    transfers.py        deposits, withdrawals and redeeming complete sets
    funding.py          liquidity, and the providers who pay for it
    outcome_changes.py  retiring and splitting outcomes
    settlement.py       closing, paying out and voiding
    saving.py           the saved file
    display.py          sentences, tables and plots
"""

import math
import reprlib
from collections.abc import Hashable, Iterable, Mapping
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Floats
from marketmix._atomic import FilePath
from marketmix._books.book import Book
from marketmix._contracts.amounts import PLAIN_NUMBERS, per_outcome, positive, scale, share_of_one
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._errors import MarketmixError
from marketmix._locking import Synchronised, synchronised
from marketmix._markets import (
    display,
    execution,
    funding,
    orders,
    outcome_changes,
    saving,
    settlement,
    transfers,
)
from marketmix._markets.accounts import ANYONE, Account, MakerAccount
from marketmix._markets.buckets import Buckets
from marketmix._markets.execution import Fill, fill_order
from marketmix._markets.joint import Joint
from marketmix._markets.ledger import Journal, Ledger
from marketmix._markets.opening import Maker, opening_pricer, outcomes_of, require_curved
from marketmix._markets.orders import Order
from marketmix._markets.state import MarketState
from marketmix._plugins import resolve
from marketmix._report.plots import captions
from marketmix._report.plots.canvas import Axes
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section
from marketmix._saved import SavedFiles, locked


class Market(Synchronised, Result):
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

    # Whether to refuse to retire outcomes if that would leave the maker with no liquidity.
    _requires_curvature: ClassVar[bool] = True

    # Opening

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
        self._state = MarketState(known, maker, Book(pricer, fee, tick, accounts=2), providers)
        self._files = SavedFiles("market", saving.VERSION)
        if self._requires_curvature:
            require_curved(maker, self._state.is_live)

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

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        """The outcomes' labels, in the order of every array."""
        return self._state.outcomes.labels

    @property
    def entropy(self) -> Maker:
        """The entropy, or the cost function."""
        return self._state.maker

    @property
    def fee(self) -> float:
        """The share of each payment that the maker keeps."""
        return self._book.fee

    @property
    def tick(self) -> float | None:
        """The unit to which payments are rounded, if there is one."""
        return self._book.tick or None

    @property
    @synchronised
    def opening_shares(self) -> Floats:
        """The vector q with which the market opened."""
        return self._state.opening_shares.copy()

    # Prices

    @property
    @synchronised
    def prices(self) -> Floats:
        """The price of each outcome, ∇C(q)."""
        return self._state.prices

    @synchronised
    def price(self, outcome: Any, given: Any = None) -> float:
        """The price of an outcome or event, which is the market's estimate of its chance.

        Parameters
        ----------
        outcome
            A label or an event.
        given
            A label or an event on which the price is conditional.
        """
        return self._state.price(outcome, given)

    @property
    @synchronised
    def mean(self) -> float:
        """For a market on a number, the mean that prices imply, each bucket at its midpoint."""
        mean = self._state.buckets("a mean").mean(self._state.chances)
        if not math.isfinite(mean):
            raise MarketmixError("A bucket with no end has no midpoint. Use quantile(0.5).")
        return mean

    @synchronised
    def quantile(self, level: float) -> float:
        """For a market on a number, a quantile that prices imply, if each bucket is evenly filled.

        Parameters
        ----------
        level
            The chance that the number is lower, between 0 and 1.
        """
        level = share_of_one(level, "level", zero=True)
        return self._state.buckets("quantiles").quantile(self._state.chances, level)

    @property
    @synchronised
    def shares(self) -> Floats:
        """The vector q: the opening shares and those sold. Minus infinity marks a retired one."""
        return self._state.shares

    @property
    @synchronised
    def potential(self) -> float:
        """The value of the cost function, C(q)."""
        return self._state.potential

    @synchronised
    def cost(self, bundle: Any) -> float:
        """The change in the cost function for a bundle r, C(q + r) − C(q). It changes nothing.

        For what a trader would pay, with fees and resting orders, give `trade` `quote=True`.

        Parameters
        ----------
        bundle
            Shares of each outcome, as a list or a mapping by label.
        """
        shares = per_outcome(bundle, "shares", self._state.outcomes)
        return execution.cost_of_bundle(self._state, shares)

    def shares_for(self, outcome: Any, amount: float, *, given: Any = None) -> float:
        """How many shares an amount would buy. It changes nothing.

        Parameters
        ----------
        outcome
            A label or an event.
        amount
            How much to spend, fees included.
        given
            A condition, as for `buy`.
        """
        quoted = self.buy(outcome, amount=amount, given=given, trader=ANYONE, quote=True)
        return float(quoted.shares)

    @synchronised
    def shares_to(self, outcome: Any, price: float, *, given: Any = None) -> float:
        """The signed shares that would move an outcome or event to a price. It changes nothing.

        Parameters
        ----------
        outcome
            A label or an event.
        price
            The price to reach, between 0 and 1.
        given
            A condition, as for `buy`.
        """
        request = execution.locate(self._state, outcome, given)
        return execution.shares_to(self._state, request, positive(price, "price", below=1))

    # Trading

    def buy(
        self,
        outcome: Any,
        shares: float | None = None,
        *,
        amount: float | None = None,
        given: Any = None,
        trader: Hashable = None,
        max_cost: float | None = None,
        max_price: float | None = None,
        quote: bool = False,
    ) -> Fill:
        """Buy an outcome or event, and return the `Fill`. An order past a limit is refused whole.

        Parameters
        ----------
        outcome
            A label or an event.
        shares
            How many shares to buy.
        amount
            In place of `shares`, how much to spend, fees included.
        given
            A condition, as a label or an event. If it fails, the cost before fees is refunded.
        trader
            Who trades. Once any account has a budget, this must name an account.
        max_cost
            The most that the trader will pay, fees included.
        max_price
            The highest that the price may be after the trade.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        state = self._state
        size: Any = shares
        is_plain = amount is given is max_cost is max_price is None
        if is_plain and type(size) in PLAIN_NUMBERS and 0.0 < size < LARGEST_VALUE:
            # The commonest call, which each further Python call would slow by a tenth.
            with self._lock:
                try:
                    number, security = state.outcomes.positions[outcome], None
                except (KeyError, TypeError):
                    number, security, _, _ = execution.locate(state, outcome)
                return fill_order(state, trader, number, security, size, 0.0, math.inf, quote)
        size, spent = _shares_or_amount("buy", shares, amount)
        with self._lock:
            request = execution.locate(state, outcome, given)
            if spent:
                execution.require_live(state, request)
            if max_price is not None:
                execution.require_price(state, trader, request, size, spent, max_price, "max_price")
            return execution.execute(state, trader, request, size, spent, _limit(max_cost), quote)

    @synchronised
    def sell(
        self,
        outcome: Any,
        shares: float | None = None,
        *,
        amount: float | None = None,
        given: Any = None,
        trader: Hashable = None,
        min_proceeds: float | None = None,
        min_price: float | None = None,
        quote: bool = False,
    ) -> Fill:
        """Sell an outcome or event, and return the `Fill`. An order past a limit is refused whole.

        Parameters
        ----------
        outcome
            A label or an event.
        shares
            How many shares to sell. More than are held is a short sale, which a budget must cover.
        amount
            In place of `shares`, how much to receive, after fees.
        given
            A condition, as a label or an event. If it fails, the proceeds before fees go back.
        trader
            Who trades. Once any account has a budget, this must name an account.
        min_proceeds
            The least that the trader will accept, after fees.
        min_price
            The lowest that the price may be after the trade.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        state = self._state
        size, gained = _shares_or_amount("sell", shares, amount)
        least = -math.inf if min_proceeds is None else _limit(min_proceeds, "min_proceeds")
        request = execution.locate(state, outcome, given)
        if min_price is not None:
            execution.require_price(state, trader, request, -size, -gained, min_price, "min_price")
        return execution.execute(state, trader, request, -size, -gained, -least, quote)

    @synchronised
    def trade_to(
        self,
        outcome: Any,
        price: float,
        *,
        given: Any = None,
        trader: Hashable = None,
        max_cost: float | None = None,
        quote: bool = False,
    ) -> Fill:
        """Buy or sell an outcome or event until it has a price, and return the `Fill`.

        Parameters
        ----------
        outcome
            A label or an event.
        price
            The price to reach, between 0 and 1.
        given
            A condition, as for `buy`. The price is then conditional too.
        trader
            Who trades. Once any account has a budget, this must name an account.
        max_cost
            The most that the trader will pay, fees included.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        state = self._state
        request = execution.locate(state, outcome, given)
        shares = execution.shares_to(state, request, positive(price, "price", below=1))
        return execution.execute(state, trader, request, shares, 0.0, _limit(max_cost), quote)

    @synchronised
    def trade(
        self,
        bundle: Any,
        trader: Hashable = None,
        *,
        max_cost: float | None = None,
        quote: bool = False,
    ) -> Fill:
        """Trade shares of several outcomes at once, and return the `Fill`.

        Parameters
        ----------
        bundle
            Shares of each outcome, as a list or a mapping by label. A negative number is sold.
        trader
            Who trades. Once any account has a budget, this must name an account.
        max_cost
            The most that the trader will pay, fees included.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        shares = per_outcome(bundle, "shares", self._state.outcomes)
        return execution.trade_bundle(self._state, trader, shares, _limit(max_cost), quote)

    @synchronised
    def trade_many(self, outcomes: ArrayLike, shares: ArrayLike, trader: Hashable = None) -> Floats:
        """Make a sequence of trades in one fast call, all or none. Returns what each paid.

        Parameters
        ----------
        outcomes
            Each trade's outcome.
        shares
            Each trade's shares, which are negative for a sale.
        trader
            Who trades. Once any account has a budget, this must name an account.
        """
        return execution.trade_many(self._state, trader, outcomes, shares)

    # Limit orders

    @synchronised
    def place(self, outcome: Any, shares: float, price: float, *, trader: Hashable = None) -> Order:
        """Place a limit order, and return the `Order`.

        Whatever can trade at the price or better does so at once. The rest waits, and is filled at
        exactly that price when a later trade reaches it.

        Parameters
        ----------
        outcome
            The label of one outcome.
        shares
            How many shares to buy, or if negative to sell.
        price
            The most to pay for a share, or the least to receive, fees included.
        trader
            Who trades. A budget must cover the order, and stays tied up while it rests.
        """
        return orders.place(self, trader, outcome, shares, price)

    @synchronised
    def cancel(self, order: Order | int) -> None:
        """Withdraw what remains of a resting order, and free the budget that covered it.

        Parameters
        ----------
        order
            An `Order` of this market, or its number.
        """
        orders.cancel(self, order)

    @property
    @synchronised
    def orders(self) -> list[Order]:
        """The orders that are resting, oldest first."""
        return orders.resting(self)

    # Traders' accounts

    @synchronised
    def open_account(self, trader: Hashable, cash: float) -> None:
        """Give a trader a budget: in no outcome may they come to owe more than they have.

        Until some account has a budget, anyone may trade, on credit without limit. From then on, a
        name that is unknown or missing is refused.

        Parameters
        ----------
        trader
            A name that has not traded yet. With infinite cash, None admits orders with no name.
        cash
            The budget, or `math.inf` for credit without limit.
        """
        self._state.require_unsettled()
        self._state.accounts.open(trader, cash)

    @synchronised
    def deposit(self, trader: Hashable, amount: float) -> None:
        """Add cash to an account.

        Parameters
        ----------
        trader
            A name that has an account, or has traded.
        amount
            How much to add.
        """
        transfers.deposit(self._state, trader, amount)

    @synchronised
    def withdraw(self, trader: Hashable, amount: float | None = None) -> float:
        """Take cash out of an account, even after settlement. Returns how much.

        Parameters
        ----------
        trader
            A name that has an account, or has traded.
        amount
            How much to take. The default, and the most, is all the cash that backs no short
            position and no resting order.
        """
        return transfers.withdraw(self._state, trader, amount)

    @synchronised
    def redeem(self, trader: Hashable, sets: float | None = None) -> float:
        """Turn complete sets into cash at 1 each, with no fee. Prices stay. Returns the cash.

        Parameters
        ----------
        trader
            A name that has an account, or has traded.
        sets
            How many to redeem; by default, all. A set is a share of each outcome that can win.
        """
        return transfers.redeem(self._state, trader, sets)

    @synchronised
    def account(self, trader: Hashable) -> Account:
        """One trader's cash, position and deposit, as they stand now.

        Parameters
        ----------
        trader
            A name that has an account, or has traded.
        """
        return self._state.accounts.statement(trader)

    @property
    @synchronised
    def accounts(self) -> dict[Hashable, Account]:
        """Every trader's account, as it stands now."""
        accounts = self._state.accounts
        return {trader: accounts.statement(trader) for trader in accounts.numbers}

    @property
    def ledger(self) -> Ledger:
        """Every trade and other action so far."""
        return Ledger(self)

    # The maker's account

    @property
    @synchronised
    def maker(self) -> MakerAccount:
        """The maker's own account as it stands now, and who owns it."""
        return funding.maker_account(self._state)

    @property
    @synchronised
    def cash(self) -> float:
        """What the maker has taken in, fees included, less what it has paid out."""
        return self._state.cash

    @property
    @synchronised
    def fees(self) -> float:
        """What it has taken in fees and rounding, less what it has paid of that to providers."""
        return self._book.maker.fees

    @property
    @synchronised
    def outstanding(self) -> Floats:
        """The net shares that accounts hold, on which the maker pays out."""
        return self._state.outstanding

    @property
    @synchronised
    def worst_case_losses(self) -> Floats:
        """The most that the maker can lose, fees aside, if each outcome wins; 0 if retired."""
        return self._state.worst_case_losses

    @property
    @synchronised
    def worst_case_loss(self) -> float:
        """The most that the opening providers can lose, whatever is traded and whatever wins."""
        return self._state.worst_case_loss

    # Liquidity

    @property
    @synchronised
    def liquidity(self) -> float:
        """The liquidity b, which is 0 if every provider has withdrawn."""
        return self._state.liquidity

    @property
    @synchronised
    def liquidity_changed(self) -> bool:
        """Whether the liquidity has ever differed from the opening one."""
        return self._state.liquidity_changed

    @synchronised
    def add_liquidity(self, amount: float, provider: Hashable = None) -> Floats:
        """Pay for a stake in the maker. Prices stay. Returns the shares that the provider keeps.

        Every reserve grows by the same fraction. The amount covers that of the largest reserve, and
        what is left over on the other outcomes goes to the provider's account as shares.

        Parameters
        ----------
        amount
            What the provider pays.
        provider
            Who pays. Once any account has a budget, this must name an account.
        """
        return funding.add_liquidity(self._state, amount, provider)

    @synchronised
    def remove_liquidity(self, fraction: float = 1.0, provider: Hashable = None) -> Floats:
        """Withdraw part of a stake. Prices stay. Returns the shares that the provider is paid.

        They get that part of every reserve as shares, and in cash all the fees that they have
        earned so far.

        Parameters
        ----------
        fraction
            How much of their stake to withdraw, above 0 and at most 1.
        provider
            Whose stake it is. None is the provider of a market that opened without `providers`.
        """
        return funding.remove_liquidity(self._state, fraction, provider)

    @synchronised
    def set_liquidity(
        self, liquidity: float | None = None, *, subsidy: float | None = None
    ) -> None:
        """Change the liquidity, at the opening providers' expense. Prices and accounts stay.

        Parameters
        ----------
        liquidity
            The new liquidity b.
        subsidy
            In its place, the new worst-case loss, which counts the trades so far.
        """
        funding.set_liquidity(self._state, liquidity, subsidy)

    # Changing the outcomes

    @synchronised
    def retire(self, outcome: Any) -> float:
        """Rule out an outcome or event: its price becomes 0, and it can no longer win.

        Its resting orders are cancelled, and nobody pays for the change. Returns the change in
        C(q), which is the cost of selling it without end.

        Parameters
        ----------
        outcome
            A label or an event.
        """
        return outcome_changes.retire(self._state, outcome, self._requires_curvature)

    @synchronised
    def split(self, outcome: Any, parts: Any) -> None:
        """Divide an outcome into several. Whoever holds the old one holds as many of each part.

        Its resting orders are cancelled, and other prices stay. The maker has more to lose, so its
        worst case rises.

        Parameters
        ----------
        outcome
            The label to divide.
        parts
            A mapping from each part's label to its share of the old price. The old label may be
            among them. The new outcomes go at the end of the list.
        """
        outcome_changes.split(self._state, outcome, parts)

    # Closing and settling

    @synchronised
    def close(self) -> list[Order]:
        """Stop trading, and cancel the resting orders, which are returned.

        Until `reopen`, trades, quotes, orders and `add_liquidity` are refused. All else is allowed.
        """
        cancelled = orders.resting(self)
        settlement.set_closed(self._state, True)
        return cancelled

    @synchronised
    def reopen(self) -> None:
        """Let trading resume after `close`."""
        settlement.set_closed(self._state, False)

    @property
    @synchronised
    def is_closed(self) -> bool:
        """Whether the market is closed, as a settled or void one is for good."""
        return self._state.is_closed or self._state.is_settled

    @synchronised
    def settle(self, winner: Any = None, *, value: float | None = None) -> dict[Hashable, float]:
        """End the market, cancel its orders and pay for the shares. Returns each account's payment.

        Providers who bought in are paid their part of what the maker has left, and their fees.

        A joint market may be settled a variable at a time. The other values are retired, complete
        sets of what is left are paid for, and trading goes on until one outcome remains.

        Parameters
        ----------
        winner
            The outcome that won, or what a share of each outcome pays, summing to 1. For a joint
            market, it may be a mapping from some of the variables to their values.
        value
            In its place, for a market on a number, the number that came out.
        """
        return settlement.settle(self._state, winner, value)

    @synchronised
    def void(self) -> dict[Hashable, float]:
        """Call the market off and reverse every payment, fees included. Returns the refunds.

        Deposits and withdrawals stand. It is refused if that would overdraw a budget.
        """
        return settlement.void(self._state)

    @property
    @synchronised
    def is_settled(self) -> bool:
        """Whether the market has been settled or voided."""
        return self._state.is_settled

    @property
    @synchronised
    def payout(self) -> Floats | None:
        """What a share of each outcome paid; None while open, or if void."""
        payout = self._state.payout
        return None if payout is None else payout.copy()

    @property
    @synchronised
    def profit(self) -> float | None:
        """What the maker is left with once it has settled; until then None.

        It belongs to the opening providers. `maker.profits` also counts what they withdrew.
        """
        return self._state.cash if self._state.is_settled else None

    # Saving

    @synchronised
    def save(self, path: FilePath) -> None:
        """Write the market, its orders and its ledger as versioned JSON, atomically.

        If another writer has changed the file since this market read or wrote it, it is refused.

        Parameters
        ----------
        path
            The file to write.
        """
        record = saving.to_record(self._state)
        with locked(path):
            self._files.write(path, record)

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
        with market._files.reading(path) as record, np.errstate(all="raise", under="ignore"):
            market._state = saving.from_record(record)
        return market

    # Display. `Result` builds `to_frame`, `report` and the printed form from the private methods.

    @synchronised
    def plot_prices(self, ax: "Axes | None" = None) -> Axes:
        """Plot the prices after each trade, for the outcomes that are dearest or most traded.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        return display.plot_prices(self._state, ax)

    @synchronised
    def plot_distribution(self, ax: "Axes | None" = None) -> Axes:
        """For a market on a number, plot the distribution that its prices imply.

        A bucket with no end is not drawn, and the legend gives its price.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        return display.plot_distribution(self._state, ax)

    @synchronised
    def _json_fields(self) -> dict[str, Any]:
        names = ("liquidity", "fee", "tick", "cash", "worst_case_loss", "is_closed", "is_settled")
        summary = {name: getattr(self, name) for name in (*names, "profit")}
        return {"entropy": repr(self.entropy), **summary, "outcomes": self._columns()}

    @synchronised
    def _columns(self) -> dict[str, Any]:
        return {
            "outcome": list(self.outcomes),
            "price": self.prices,
            "outstanding": self.outstanding,
            "worst_case_loss": self.worst_case_losses,
        }

    @synchronised
    def _sections(self) -> list[Section]:
        return display.sections(self._state)

    def _charts(self) -> list[Chart]:
        charts = [Chart(self.plot_prices, captions.PRICES)]
        if isinstance(self._state.outcomes, Buckets):
            charts.insert(0, Chart(self.plot_distribution, captions.DISTRIBUTION))
        return charts

    @property
    def _book(self) -> Book:
        return self._state.book

    @property
    def _journal(self) -> Journal:
        return self._state.journal


def _shares_or_amount(verb: str, shares: Any, amount: Any) -> tuple[float, float]:
    """The shares and the amount of an order. The one that was not given is 0."""
    if (shares is None) == (amount is None):
        raise MarketmixError(f"To {verb}, give either shares or amount.")
    if amount is None:
        return positive(shares, "shares"), 0.0
    return 0.0, positive(amount, "amount")


def _limit(given: Any, what: str = "max_cost") -> float:
    if given is None:
        return math.inf
    if not isinstance(given, Real) or given != given:
        raise MarketmixError(f"{what} must be a number, not {reprlib.repr(given)}.")
    return float(given)
