"""`MarketState`: everything that a market holds, and the figures that follow from it."""

import math
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._books.book import ACCOUNT_FIELDS, Book
from marketmix._compiled import unchecked
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._convex.pricer import Pricer, price_of, refresh
from marketmix._errors import MarketmixError
from marketmix._markets.accounts import Accounts, opening_stakes
from marketmix._markets.buckets import Buckets
from marketmix._markets.ledger import Era, Journal
from marketmix._markets.opening import Maker, exposures
from marketmix._markets.outcomes import Outcomes
from marketmix._pickling import pickled_by_value


class _NotOnANumber(MarketmixError, AttributeError):
    """An `AttributeError` too, because debuggers and `hasattr` look at every property."""


class MarketState:
    """The data of one `Market`, which holds its lock while it uses them.

    Attributes may be changed in place. Properties that return an array return a new one.
    """

    def __init__(self, outcomes: Outcomes, maker: Maker, book: Book, providers: Any) -> None:
        self.outcomes = outcomes
        self.maker = maker  # the entropy or cost function
        self.book = book  # the compiled part: the pricer, balances, orders and entries
        self.accounts = Accounts(book)
        self.journal = Journal(book, self.accounts.numbers, self.current_era())
        self.opening_shares = self.shares
        # The opening providers' worst case on each outcome. It means nothing for a retired one.
        self.worst_cases = exposures(maker, book.pricer)
        self.stakes = opening_stakes(providers, book.pricer.liquidity, self.worst_cases)
        self.liquidity_changed = False
        self.is_closed = False  # by `close`
        self.is_settled = False  # a void market is settled too, and has no payout
        self.payout: Floats | None = None

    def __getstate__(self) -> Any:
        return pickled_by_value(vars(self))

    @property
    def pricer(self) -> Pricer:
        return self.book.pricer

    @property
    def is_live(self) -> Array:
        """For each outcome, whether it has not been retired."""
        return self.book.pricer.base > -math.inf

    @property
    def liquidity(self) -> float:
        """The pricer's b, or 0 if every provider has withdrawn."""
        is_funded = any(stake.liquidity for stake in self.stakes)
        return self.book.pricer.liquidity if is_funded else 0.0

    @property
    def shares(self) -> Floats:
        """The vector q."""
        pricer = self.book.pricer
        return (pricer.base + pricer.sold) + pricer.residue

    @property
    def outstanding(self) -> Floats:
        pricer = self.book.pricer
        return pricer.sold + pricer.residue

    @property
    def potential(self) -> float:
        """C(q)."""
        pricer = self.book.pricer
        refresh(pricer)
        shift = self.shares.max() if pricer.sums_to_one else 0.0
        return float(shift + pricer.liquidity * pricer.level)

    @property
    def prices(self) -> Floats:
        pricer = self.book.pricer
        refresh(pricer)
        return pricer.prices.copy()

    @property
    def chances(self) -> Floats:
        """The prices, scaled to sum to 1."""
        prices = self.prices
        return np.asarray(prices / prices.sum())

    @property
    def cash(self) -> float:
        return self.book.maker.takings + self.book.maker.residue

    @property
    def unit_reserves(self) -> Floats:
        """The reserves for each unit of liquidity."""
        return exposures(self.maker, self.pricer) / self.pricer.liquidity

    @property
    def worst_case_losses(self) -> Floats:
        return np.where(self.is_live, self.worst_cases, 0.0)

    @property
    def worst_case_loss(self) -> float:
        return float(self.worst_cases[self.is_live].max())

    def price(self, outcome: Any, given: Any) -> float:
        """The current price of an outcome or event, on a condition unless `given` is None."""
        pricer = self.book.pricer
        if given is None and self.outcomes.is_label(outcome):
            return unchecked(price_of)(pricer, self.outcomes.encode(outcome))
        refresh(pricer)
        return self.price_at(pricer.prices, outcome, given)

    def price_at(self, prices: Floats, outcome: Any, given: Any) -> float:
        """What `price` would be if the outcomes had these prices."""
        in_event = self.outcomes.mask(self.outcomes.event(outcome))
        if given is None:
            return float(prices @ in_event)
        in_condition = self.outcomes.mask(self.outcomes.event(given))
        condition_price = float(prices @ in_condition)
        if not condition_price > 0:
            raise MarketmixError(
                f"The condition {given!r} has price 0, so nothing is priced on it."
            )
        return float(prices @ (in_event & in_condition)) / condition_price

    def buckets(self, what: str) -> Buckets:
        """The outcomes of a market on a number. Any other is refused, as not having `what`."""
        if not isinstance(self.outcomes, Buckets):
            raise _NotOnANumber(f"Only a market on a number has {what}. Open one with Market.over.")
        return self.outcomes

    def current_era(self) -> Era:
        """An era that starts now, with the maker as it is."""
        pricer = self.book.pricer
        refresh(pricer)
        shares = pricer.point * pricer.liquidity
        return Era(self.book.trade_count, self.outcomes, shares, pricer.liquidity)

    def require_unsettled(self) -> None:
        if self.is_settled:
            raise MarketmixError("The market is already settled, and can no longer change.")

    def note_status(self) -> None:
        """Tell the book whether it may trade."""
        self.book.is_closed = self.is_closed or self.is_settled or not self.liquidity

    def transaction(self, account: int | None = None) -> Checkpoint:
        """A context that undoes its block if that raises or is interrupted.

        A block that changes at most one account, besides filling orders, can name it. If no orders
        rest, less is then copied.
        """
        book = self.book
        records = self, self.journal, self.journal.events, self.accounts.numbers
        if account is None or book.orders.count:
            # Entries are only appended, so restoring their count is enough.
            parts = (part for part in everything_in(book) if part is not book.entries)
            return Checkpoint(*records, *parts)
        rows = (getattr(book, name)[account : account + 1] for name in ACCOUNT_FIELDS)
        return Checkpoint(*records, book, book.maker, *rows, *everything_in(book.pricer))
