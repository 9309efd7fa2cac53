"""`MarketState`: what a market holds, and what can be read off it."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._books.book import Book
from marketmix._contracts.space import Probabilities
from marketmix._convex.pricer import refresh
from marketmix._copying import Synchronised, synchronised
from marketmix._errors import unknown
from marketmix._markets.accounts import Account, Accounts, MakerAccount
from marketmix._markets.entries import Entries
from marketmix._markets.history import Era
from marketmix._markets.opening import Maker, exposures


class MarketState(Synchronised):
    """A `Market` without its orders or its ending. Every array that it returns is a copy."""

    def __init__(
        self, space: Probabilities, maker: Maker, book: Book, providers: tuple[Hashable, ...]
    ) -> None:
        self._space, self._maker, self._providers = space, maker, providers
        self._book, self._pricer = book, book.pricer
        self._accounts, self._entries = Accounts(book), Entries(book)
        self._opening_shares = self.shares
        self._worst_cases = exposures(maker, self._pricer)
        self._liquidity_changed = False
        self._payout: Floats | None = None
        self._eras: tuple[Era, ...] = (self._era(),)

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        """The outcomes' labels, in the order of every array."""
        return self._space.outcomes

    @property
    def entropy(self) -> Maker:
        """The entropy, or the cost function."""
        return self._maker

    @property
    @synchronised
    def liquidity(self) -> float:
        """The liquidity b."""
        return self._pricer.liquidity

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

    @property
    @synchronised
    def potential(self) -> float:
        """The value of the cost function, C(q)."""
        refresh(self._pricer)
        shift = self.shares.max() if self._pricer.sums_to_one else 0.0
        return float(shift + self.liquidity * self._pricer.level)

    @property
    @synchronised
    def shares(self) -> Floats:
        """The vector q: the opening shares and those sold. Minus infinity marks a retired one."""
        return self._pricer.base + self._pricer.sold

    @property
    @synchronised
    def opening_shares(self) -> Floats:
        """The vector q with which the market opened."""
        return self._opening_shares.copy()

    @property
    @synchronised
    def outstanding(self) -> Floats:
        """The net shares that traders have bought, on which the maker pays out."""
        return self._pricer.sold.copy()

    @property
    @synchronised
    def worst_case_losses(self) -> Floats:
        """The most that the maker can lose, fees aside, if each outcome wins; 0 if retired."""
        return np.where(self._is_live, self._worst_cases, 0.0)

    @property
    @synchronised
    def worst_case_loss(self) -> float:
        """The most that the maker can lose in all, whatever is traded and whatever wins."""
        return float(self._worst_cases[self._is_live].max())

    @property
    @synchronised
    def cash(self) -> float:
        """What the maker has taken in, fees included, less what it has paid out."""
        return self._book.maker.takings

    @property
    @synchronised
    def fees(self) -> float:
        """What the maker has taken in fees and in rounding to ticks."""
        return self._book.maker.fees

    @property
    @synchronised
    def profit(self) -> float | None:
        """The maker's profit once it has settled; until then None."""
        return self.cash if self.is_settled else None

    @property
    @synchronised
    def is_settled(self) -> bool:
        """Whether the market has been settled or voided."""
        return self._book.is_settled

    @property
    @synchronised
    def payout(self) -> Floats | None:
        """What a share of each outcome paid; None while open, or if void."""
        return None if self._payout is None else self._payout.copy()

    @property
    @synchronised
    def accounts(self) -> dict[Hashable, Account]:
        """Every trader's account, as it stands now."""
        return {trader: self.account(trader) for trader in self._accounts.numbers}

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
        stakes = dict(zip(self._providers, self._book.maker.stakes.tolist(), strict=True))
        position = 0.0 - (np.zeros(self._space.width) if self.is_settled else self.outstanding)
        deposit = self.worst_case_loss
        return MakerAccount(deposit + self.cash, position, deposit, stakes)

    @property
    def _is_live(self) -> Any:
        return self._pricer.base > -math.inf

    def _era(self) -> Era:
        return Era(self._book.trade_count, self._pricer.base.copy(), self.liquidity)
