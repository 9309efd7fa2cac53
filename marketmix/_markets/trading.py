"""`Trading`: the orders that a market fills at once, or refuses whole."""

import math
import reprlib
from collections.abc import Hashable
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from marketmix._arrays import Floats
from marketmix._books.book import BUNDLE
from marketmix._contracts.amounts import PLAIN_NUMBERS, per_outcome, positive
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._convex.bundle import hold_shares
from marketmix._convex.pricer import bundle_cost
from marketmix._errors import MarketmixError
from marketmix._locking import synchronised
from marketmix._markets.execution import Execution, Fill, Request
from marketmix._markets.sequence import checked_sequence, trade_in_turn

# A price this close to a limit, relatively, was traded to it.
_PRICE_TOLERANCE = 1e-9


class Trading(Execution):
    """With `quote=True` a method returns the same `Fill`, or refuses alike, and changes nothing."""

    @synchronised
    def cost(self, bundle: Any) -> float:
        """The change in the cost function for a bundle r, C(q + r) − C(q). It changes nothing.

        For what a trader would pay, with fees and resting orders, give `trade` `quote=True`.

        Parameters
        ----------
        bundle
            Shares of each outcome, as a list or a mapping by label.
        """
        shares, pricer = per_outcome(bundle, "shares", self._outcomes), self._pricer
        if pricer.never_short and (self.shares + shares).min() < 0:
            raise MarketmixError(f"{self._maker.name} has no cost function at negative shares.")
        if self._book.orders.count or self._book.is_closed or pricer.never_short:
            return bundle_cost(pricer, shares)
        hold_shares(self._book.request, shares)
        return self._cost(BUNDLE, 1.0)  # to the last digit what a trade is charged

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
            Who trades. A trader without an account has no budget.
        max_cost
            The most that the trader will pay, fees included.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        bundle = per_outcome(bundle, "shares", self._outcomes)
        hold_shares(self._book.request, bundle)
        filled = self._fill(trader, BUNDLE, 1.0, 0.0, _limit(max_cost), quote)
        filled.shares = bundle
        return filled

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
            Who trades. A trader without an account has no budget.
        max_cost
            The most that the trader will pay, fees included.
        max_price
            The highest that the price may be after the trade.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        size: Any = shares
        is_plain = amount is given is max_cost is max_price is None
        if is_plain and type(size) in PLAIN_NUMBERS and 0.0 < size < LARGEST_VALUE:
            with self._lock:  # the commonest call, to which each further step adds a tenth
                try:
                    number = self._outcomes.positions[outcome]
                except (KeyError, TypeError):
                    number = self._locate(outcome)
                return self._fill(trader, number, size, 0.0, math.inf, quote)
        size, spent = _size("buy", shares, amount)
        with self._lock:
            request = Request(self._locate(outcome, given), outcome, given)
            if spent:
                self._require_live(request.number, outcome)
            self._hold_price(trader, request, size, spent, max_price, "max_price")
            return self._execute(trader, request, size, spent, _limit(max_cost), quote)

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
            Who trades. A trader without an account has no budget.
        min_proceeds
            The least that the trader will accept, after fees.
        min_price
            The lowest that the price may be after the trade.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        size, received = _size("sell", shares, amount)
        least = -math.inf if min_proceeds is None else _limit(min_proceeds, "min_proceeds")
        request = Request(self._locate(outcome, given), outcome, given)
        self._hold_price(trader, request, -size, -received, min_price, "min_price")
        return self._execute(trader, request, -size, -received, -least, quote)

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
            Who trades. A trader without an account has no budget.
        max_cost
            The most that the trader will pay, fees included.
        quote
            Whether to return the same fill, or refuse alike, and change nothing.
        """
        request = Request(self._locate(outcome, given), outcome, given)
        shares = self._shares_to(request, positive(price, "price", below=1))
        return self._execute(trader, request, shares, 0.0, _limit(max_cost), quote)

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
            Who trades. A trader without an account has no budget.
        """
        positions, sizes = checked_sequence(self._outcomes, outcomes, shares)

        def trade_all(account: int) -> Floats:
            with self._changing() if self._book.orders.count else self._changing(account):
                paid, refusal = trade_in_turn(self._entries, account, positions, sizes)
                if refusal:
                    error = self._refusal(refusal, trader, float(paid[-1]), math.inf)
                    raise MarketmixError(
                        f"Trade {len(paid) - 1} is refused, so none was made. {error}"
                    )
            return paid

        return self._with_names(trader, None, trade_all)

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
        quoted = self.buy(outcome, amount=amount, given=given, trader=object(), quote=True)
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
        request = Request(self._locate(outcome, given), outcome, given)
        return self._shares_to(request, positive(price, "price", below=1))

    def _hold_price(
        self,
        trader: Hashable,
        request: Request,
        shares: float,
        amount: float,
        limit: Any,
        what: str,
    ) -> None:
        if limit is None:
            return
        limit = positive(limit, what, zero=True)
        shares = self._execute(trader, request, shares, amount, math.inf, True).shares
        price = self._price_after(request, shares)
        if math.copysign(1, shares) * (price - limit) > _PRICE_TOLERANCE * limit:
            raise MarketmixError(
                f"This trade would move the price to {price:.10g}, past {what}={limit:.10g}. "
                "To stop at a price, use trade_to."
            )


def _size(verb: str, shares: Any, amount: Any) -> tuple[float, float]:
    """The shares and the amount, of which one is 0."""
    if (shares is None) == (amount is None):
        raise MarketmixError(f"To {verb}, give either shares or amount.")
    return (
        (positive(shares, "shares"), 0.0) if amount is None else (0.0, positive(amount, "amount"))
    )


def _limit(given: Any, what: str = "max_cost") -> float:
    if given is None:
        return math.inf
    if not isinstance(given, Real) or given != given:
        raise MarketmixError(f"{what} must be a number, not {reprlib.repr(given)}.")
    return float(given)
