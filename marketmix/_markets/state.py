"""`MarketState`: what a market holds, and what can be read off it."""

import math
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._books.book import ACCOUNT_FIELDS, Book
from marketmix._compiled import unchecked
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._contracts.amounts import share_of_one
from marketmix._convex.pricer import Pricer, price_of, refresh
from marketmix._errors import MarketmixError, unknown
from marketmix._locking import Synchronised, synchronised
from marketmix._markets.accounts import Account, Accounts
from marketmix._markets.buckets import Buckets
from marketmix._markets.entries import Entries, Era
from marketmix._markets.ledger import Ledger
from marketmix._markets.opening import Maker, exposures
from marketmix._markets.outcomes import Outcomes
from marketmix._markets.stakes import MakerAccount, opening_stakes, with_fees


class _NotOnANumber(MarketmixError, AttributeError):
    """An `AttributeError` too, because debuggers and `hasattr` look at every property."""


class MarketState(Synchronised):
    """A `Market` without the calls that change it. Every array that it returns is a copy."""

    def __init__(self, outcomes: Outcomes, maker: Maker, book: Book, providers: Any) -> None:
        self._outcomes, self._maker, self._book = outcomes, maker, book
        self._accounts, self._entries = Accounts(book), Entries(book, self._era())
        self._opening_shares = self.shares
        self._worst_cases = exposures(maker, self._pricer)
        self._stakes = opening_stakes(providers, self._pricer.liquidity, self._worst_cases)
        self._liquidity_changed = self._is_settled = False
        self._payout: Floats | None = None

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        """The outcomes' labels, in the order of every array."""
        return self._outcomes.labels

    @property
    def entropy(self) -> Maker:
        """The entropy, or the cost function."""
        return self._maker

    @property
    @synchronised
    def liquidity(self) -> float:
        """The liquidity b, which is 0 if every provider has withdrawn."""
        return self._pricer.liquidity if any(each.liquidity for each in self._stakes) else 0.0

    @property
    @synchronised
    def liquidity_changed(self) -> bool:
        """Whether the liquidity has ever differed from the opening one."""
        return self._liquidity_changed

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
    def prices(self) -> Floats:
        """The price of each outcome, ∇C(q)."""
        refresh(self._pricer)
        return self._pricer.prices.copy()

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
        if given is None and self._outcomes.is_label(outcome):
            return unchecked(price_of)(self._pricer, self._outcomes.encode(outcome))
        refresh(self._pricer)
        return self._price_at(self._pricer.prices, outcome, given)

    @property
    @synchronised
    def mean(self) -> float:
        """For a market on a number, the mean that prices imply, each bucket at its midpoint."""
        if not math.isfinite(mean := self._buckets("a mean").mean(self._chances)):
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
        return self._buckets("quantiles").quantile(self._chances, level)

    @property
    @synchronised
    def potential(self) -> float:
        """The value of the cost function, C(q)."""
        refresh(self._pricer)
        shift = self.shares.max() if self._pricer.sums_to_one else 0.0
        return float(shift + self._pricer.liquidity * self._pricer.level)

    @property
    @synchronised
    def shares(self) -> Floats:
        """The vector q: the opening shares and those sold. Minus infinity marks a retired one."""
        return (self._pricer.base + self._pricer.sold) + self._pricer.residue

    @property
    @synchronised
    def opening_shares(self) -> Floats:
        """The vector q with which the market opened."""
        return self._opening_shares.copy()

    @property
    @synchronised
    def outstanding(self) -> Floats:
        """The net shares that accounts hold, on which the maker pays out."""
        return self._pricer.sold + self._pricer.residue

    @property
    @synchronised
    def worst_case_losses(self) -> Floats:
        """The most that the maker can lose, fees aside, if each outcome wins; 0 if retired."""
        return np.where(self._is_live, self._worst_cases, 0.0)

    @property
    @synchronised
    def worst_case_loss(self) -> float:
        """The most that the opening providers can lose, whatever is traded and whatever wins."""
        return float(self._worst_cases[self._is_live].max())

    @property
    @synchronised
    def cash(self) -> float:
        """What the maker has taken in, fees included, less what it has paid out."""
        return self._book.maker.takings + self._book.maker.residue

    @property
    @synchronised
    def fees(self) -> float:
        """What it has taken in fees and rounding, less what it has paid of that to providers."""
        return self._book.maker.fees

    @property
    @synchronised
    def profit(self) -> float | None:
        """What the maker is left with once it has settled; until then None.

        It belongs to the opening providers. `maker.profits` also counts what they withdrew.
        """
        return self.cash if self.is_settled else None

    @property
    @synchronised
    def is_settled(self) -> bool:
        """Whether the market has been settled or voided."""
        return self._is_settled

    @property
    @synchronised
    def payout(self) -> Floats | None:
        """What a share of each outcome paid; None while open, or if void."""
        return None if self._payout is None else self._payout.copy()

    @property
    def ledger(self) -> Ledger:
        """Every trade so far."""
        return Ledger(self)

    @property
    @synchronised
    def accounts(self) -> dict[Hashable, Account]:
        """Every trader's account, as it stands now."""
        return {trader: self.account(trader) for trader in self._traders}

    @synchronised
    def account(self, trader: Hashable) -> Account:
        """One trader's cash, position and deposit, as they stand now.

        Parameters
        ----------
        trader
            A name that has an account, or has traded.
        """
        if (number := self._accounts.number(trader)) == len(self._accounts.numbers):
            raise unknown("trader", trader, self._accounts.numbers)
        return self._accounts.statement(number)

    @property
    @synchronised
    def maker(self) -> MakerAccount:
        """The maker's own account as it stands now, and who owns it."""
        nothing = np.zeros(self._outcomes.width)
        unit_reserves = nothing if self.is_settled else self._unit_reserves
        stakes: dict[Hashable, float] = defaultdict(float)
        profits: dict[Hashable, Floats] = defaultdict(nothing.copy)
        for each in self._stakes if self.is_settled else with_fees(self._stakes, self.fees):
            stakes[each.provider] += each.liquidity / self._pricer.liquidity
            profits[each.provider] += each.returned + each.fees + each.liquidity * unit_reserves
        return MakerAccount(
            cash=self.worst_case_loss + self.cash,
            position=0.0 - (nothing if self.is_settled else self.outstanding),
            deposit=self.worst_case_loss,
            stakes={name: round(share, 15) for name, share in stakes.items()},
            reserves=self.liquidity * unit_reserves,
            profits=dict(profits),
        )

    @property
    def _pricer(self) -> Pricer:
        return self._book.pricer

    @property
    def _traders(self) -> tuple[Hashable, ...]:
        return tuple(self._accounts.numbers)

    @property
    def _is_live(self) -> Any:
        return self._pricer.base > -math.inf

    @property
    def _unit_reserves(self) -> Floats:
        """The reserves for each unit of liquidity."""
        return exposures(self._maker, self._pricer) / self._pricer.liquidity

    @property
    def _chances(self) -> Floats:
        prices = self.prices
        return np.asarray(prices / prices.sum())

    def _buckets(self, what: str) -> Buckets:
        if not isinstance(self._outcomes, Buckets):
            raise _NotOnANumber(f"Only a market on a number has {what}. Open one with Market.over.")
        return self._outcomes

    def _price_at(self, prices: Floats, outcome: Any, given: Any) -> float:
        is_in = self._outcomes.mask(self._outcomes.event(outcome))
        if given is None:
            return float(prices @ is_in)
        stands = self._outcomes.mask(self._outcomes.event(given))
        if not (chance := float(prices @ stands)) > 0:
            raise MarketmixError(
                f"The condition {given!r} has price 0, so nothing is priced on it."
            )
        return float(prices @ (is_in & stands)) / chance

    def _era(self) -> Era:
        pricer = self._pricer
        refresh(pricer)
        shares = pricer.point * pricer.liquidity
        return Era(self._book.trade_count, self._outcomes, shares, pricer.liquidity)

    def _require_open(self) -> None:
        if self.is_settled:
            raise MarketmixError("The market is already settled, and can no longer change.")

    def _changing(self, *accounts: int) -> Checkpoint:
        """Undoes a block that fails. If it changes only these accounts and no orders, name them."""
        book = self._book
        records = self, self._entries, self._accounts.numbers
        if not accounts:
            return Checkpoint(*records, *(x for x in everything_in(book) if x is not book.entries))
        rows = (getattr(book, name)[at : at + 1] for name in ACCOUNT_FIELDS for at in accounts)
        return Checkpoint(*records, book, book.maker, *rows, *everything_in(book.pricer))
