"""Who owns what: each trader's account, and each provider's stake in the maker."""

import math
import reprlib
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats
from marketmix._books.book import ACCOUNT_FIELDS, Book
from marketmix._contracts.amounts import positive, scale
from marketmix._contracts.labels import labels, plain_label
from marketmix._errors import MarketmixError, unknown
from marketmix._interrupts import uninterrupted

# The trader in a quote that is for nobody in particular, and so has no budget and no holdings.
ANYONE = object()


class Account(NamedTuple):
    """A trader's books at one moment, as `Market.account` returns them.

    Attributes
    ----------
    cash
        The deposit, less what the trader has paid, plus what they have received.
    position
        Their shares of each outcome, which are negative if sold short.
    deposit
        The budget that they opened with, plus deposits and less withdrawals. It is None if they
        have credit without limit.

    Examples
    --------
    >>> import marketmix as mm
    >>> market = mm.Market(["yes", "no"], "quadratic", liquidity=100)
    >>> market.open_account("ann", cash=50)
    >>> fill = market.buy("yes", 20, trader="ann")
    >>> account = market.account("ann")
    >>> round(account.cash, 2), account.position
    (39.0, array([20.,  0.]))
    """

    cash: float
    position: Floats
    deposit: float | None


class Accounts:
    """Maps traders' names to the rows of a book.

    There is always a blank row after the last trader's. It has no budget and no holdings, and
    quotes for new traders use it.
    """

    def __init__(self, book: Book) -> None:
        self.book = book
        self.numbers: dict[Hashable, int] = {}
        self.has_budgets = False  # if so, only those who have an account may trade
        self.admits_nameless = False  # whether orders that give no name were given credit
        book.credit[:] = math.inf

    def __contains__(self, trader: Hashable) -> bool:
        return self.number(trader) < len(self.numbers)

    def number(self, trader: Hashable) -> int:
        """A trader's account, or the blank one if they have none."""
        try:
            return self.numbers.get(trader, len(self.numbers))
        except TypeError:
            raise MarketmixError(f"A trader needs a name, not {reprlib.repr(trader)}.") from None

    def existing(self, trader: Hashable) -> int:
        """The account of a trader who must have one."""
        if trader not in self:
            names = (name for name in self.numbers if name is not None)
            error = unknown("trader", trader, names)
            raise MarketmixError(f"{error} A new trader needs open_account.")
        return self.numbers[trader]

    def admit(self, trader: Hashable) -> int:
        """The account for an order. Where there are budgets, a slip in a name gets no credit."""
        if not self.has_budgets or trader is ANYONE:
            return self.number(trader)
        if trader is None and not self.admits_nameless:
            raise MarketmixError(
                "This market has accounts with budgets, so give the name of the trader or "
                "provider. For credit without limit, use open_account(name, math.inf)."
            )
        return self.number(None) if trader is None else self.existing(trader)

    def open(self, trader: Hashable, cash: Any) -> None:
        """Give a new trader a budget, or if the cash is infinite, credit without limit."""
        is_unlimited = isinstance(cash, float | np.floating) and cash == math.inf
        if trader is None and not is_unlimited:
            raise MarketmixError("A budget needs a name: None stands for trades that give none.")
        if trader is not None and trader in self:
            raise MarketmixError(
                f"Trader {trader!r} already has an account, or has traded. To add cash, use "
                "deposit."
            )
        if trader is None:
            self.admits_nameless = True
        else:
            self.enrol(trader, None if is_unlimited else positive(cash, "cash", zero=True))

    def enrol(self, trader: Hashable, deposit: float | None = None) -> None:
        """Give the blank account to a trader. Without a deposit, they have no budget."""
        book, account = self.book, len(self.numbers)
        if account + 1 == len(book.cash):
            self._double(account + 1)
        writes: list[tuple[Any, ...]] = []
        if deposit is not None:
            writes.append((book.cash.__setitem__, account, deposit))
            writes.append((book.deposits.__setitem__, account, deposit))
            writes.append((book.credit.__setitem__, account, 0.0))
            writes.append((setattr, self, "has_budgets", True))
        writes.append((self.numbers.__setitem__, plain_label(trader), account))
        uninterrupted(*writes)

    def statement(self, trader: Hashable) -> Account:
        book, number = self.book, self.existing(trader)
        deposit = book.deposits.item(number) if book.credit[number] == 0 else None
        return Account(book.cash.item(number), book.positions[number].copy(), deposit)

    def _double(self, rows: int) -> None:
        """Add as many blank rows as the book has."""
        for name in ACCOUNT_FIELDS:
            held = getattr(self.book, name)[:rows]
            grown = np.zeros((2 * rows, *held.shape[1:]), held.dtype)
            np.copyto(grown[:rows], held, where=held != 0)  # pages never written take no memory
            if name == "credit":
                grown[rows:] = math.inf
            setattr(self.book, name, grown)


class MakerAccount(NamedTuple):
    """The maker's books at one moment, as `Market.maker` returns them.

    Attributes
    ----------
    cash
        The deposit, plus what accounts have paid, less what has been paid out.
    position
        Minus the shares of each outcome that accounts hold.
    deposit
        What the opening providers put in, which is the worst-case loss.
    stakes
        The share of the maker that each provider owns.
    reserves
        What the maker would have left if each outcome won, fees aside. It is all that it can lose.
    profits
        What each provider would gain if each outcome won, fees included, had they kept any shares
        that they were paid. Once the market is settled, all are the same.

    Examples
    --------
    The maker starts with 25, and sells 20 shares for 11.

    >>> import marketmix as mm
    >>> market = mm.Market(["yes", "no"], "quadratic", liquidity=100)
    >>> fill = market.buy("yes", 20)
    >>> market.maker.reserves
    array([16., 36.])
    """

    cash: float
    position: Floats
    deposit: float
    stakes: dict[Hashable, float]
    reserves: Floats
    profits: dict[Hashable, Floats]


class Stake(NamedTuple):
    """A part of the liquidity b, which owns that part of every reserve."""

    provider: Hashable
    is_opening: bool  # funded from outside the books, and not from the provider's account
    liquidity: float
    fees: float  # earned, and not yet paid
    returned: Floats  # on each outcome, what the provider has taken out less what they have put in


def opening_stakes(providers: Any, liquidity: float, reserves: Floats) -> tuple[Stake, ...]:
    """The stakes that `providers` describes. Without any, one nameless provider owns all."""
    providers = {None: 1.0} if providers is None else providers
    if not hasattr(providers, "items"):
        raise MarketmixError("Give the providers as a mapping from each name to its stake.")
    given = dict(providers.items())
    sizes = np.array([scale(size, f"The stake of {name!r}") for name, size in given.items()])
    names = labels("providers", list(given))
    fractions = (sizes / sizes.sum()).tolist()
    return tuple(
        Stake(name, True, fraction * liquidity, fees=0.0, returned=-fraction * reserves)
        for name, fraction in zip(names, fractions, strict=True)
    )


def with_fees(stakes: tuple[Stake, ...], held: float) -> tuple[Stake, ...]:
    """The stakes, with the part of the `held` fees that none has yet shared among them by size."""
    unshared = held - sum(stake.fees for stake in stakes)
    total = sum(stake.liquidity for stake in stakes) or 1.0
    return tuple(
        stake._replace(fees=stake.fees + unshared * (stake.liquidity / total)) for stake in stakes
    )
