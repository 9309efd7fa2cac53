"""What a trader can reach on its turn: the book, random numbers, and a way to place an order."""

import math

import numpy as np

from marketmix._arrays import Vector
from marketmix._books.book import BUNDLE, Book
from marketmix._books.fill import FILLED, fill
from marketmix._compiled import Struct, kernel, slot

# A refused order is tried again at a quarter of the size, so that a poor trader still takes part.
_ATTEMPTS, _SHRINKAGE = 4, 0.25
# The constants of SplitMix64 (Steele, Lea and Flood 2014).
_STRIDE, _FIRST_MIX, _SECOND_MIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


class OpenMarket(Struct):
    """What is public in one market. It holds neither the truth nor the outcome."""

    book: Book
    random_state: int  # set afresh for each turn, so that every maker meets the same draws
    progress: float  # the share of the market's turns that have passed
    prior_weight: float  # how many signals the prior over the truth is worth
    evidence: float  # how many signals were received in earlier turns
    # Totals over the market.
    trades: int
    volume: float
    slippage: float  # Σ (cost − the shares' worth at the prices before)


class Strategy(Struct):
    """One compiled trader in play. Subclass it, supply `act`, and return it from `Trader.bind`.

    Parameters
    ----------
    size
        The number of outcomes.
    **fields
        A value for `signals`, `prior`, or any field that a subclass adds.

    Attributes
    ----------
    market
        What is public. It has the `progress` of its turns, from 0 to 1, and the maker's `book`, in
        which `book.pricer.price(outcome)` is a price.
    account
        The trader's row in the book's `cash` and `positions`.
    signals
        How many private draws from the truth it receives on each turn.
    prior
        The belief with which it enters a market, unless a forecast replaces it.
    belief, belief_weight
        That belief after all its signals in this market, and how many signals it is worth.
    signal
        Each outcome's share of this turn's signals.
    is_new
        Whether this is its first turn in the market.
    values
        A number for each outcome, to use as workspace.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Buying(Strategy):
    ...     @kernel
    ...     def act(self) -> None:
    ...         place(self, 0, 2.0)
    >>> class Buyer(mm.Trader):
    ...     def bind(self, space):
    ...         return Buying(space.width)
    >>> mm.simulate(traders=[Buyer()], turns=3, runs=1).results[0].volume
    array([6.])
    """

    market: OpenMarket
    account: int
    signals: int
    prior: Vector
    belief: Vector
    signal: Vector
    belief_weight: float
    is_new: bool
    values: Vector

    def __init__(self, size: int, **fields: object) -> None:
        self.prior, self.belief, self.signal, self.values = np.full((4, size), 1 / size)
        super().__init__(**fields)

    @slot
    def act(self) -> None:
        """Take a turn, by calling `place` any number of times."""
        raise NotImplementedError


@kernel
def place(strategy: Strategy, outcome: int, shares: float) -> bool:
    """Trade on a strategy's turn, and return whether any of the order was filled.

    An order that is refused is tried three more times, each at a quarter of the size.

    Parameters
    ----------
    strategy
        The trader whose turn it is.
    outcome
        The outcome's position.
    shares
        How many shares to buy, or if negative to sell.

    Examples
    --------
    A budget of 100 cannot cover a short sale of 400 shares, so 100 are sold.

    >>> import marketmix as mm
    >>> class Selling(Strategy):
    ...     def act(self):
    ...         place(self, 0, -400.0)
    >>> class Seller(mm.Trader):
    ...     def bind(self, space):
    ...         return Selling(space.width)
    >>> mm.simulate(traders=[Seller()], turns=1, runs=1).results[0].volume
    array([100.])
    """
    market, book = strategy.market, strategy.market.book
    if not BUNDLE <= outcome < len(book.order):
        raise IndexError("The market has no outcome at that position.")
    if outcome == BUNDLE:
        worth = size = 0.0
        for index in range(len(book.order)):
            worth += book.pricer.price(index) * book.order[index]
            size += abs(book.order[index])
    else:
        worth, size = book.pricer.price(outcome), 1.0
    for _ in range(_ATTEMPTS if shares * size else 0):
        result, _, cost, _ = fill(book, strategy.account, outcome, shares, False, math.inf, True)
        if result == FILLED:
            market.trades += 1
            market.volume += abs(shares) * size
            market.slippage += cost - shares * worth
            return True
        shares *= _SHRINKAGE
    return False


@kernel(inline=True)
def uniform(market: OpenMarket) -> float:
    """The turn's next random number, from 0 up to but excluding 1.

    Every maker in a simulation meets the same numbers.

    Parameters
    ----------
    market
        The strategy's `market`.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Guessing(Strategy):
    ...     def act(self):
    ...         place(self, 0 if uniform(self.market) < 0.5 else 1, 1.0)
    >>> class Guesser(mm.Trader):
    ...     def bind(self, space):
    ...         return Guessing(space.width)
    >>> mm.simulate(traders=[Guesser()], turns=3, runs=1).results[0].volume
    array([3.])
    """
    market.random_state = scramble(market.random_state)
    return float(np.uint64(market.random_state) >> np.uint64(11)) / 2.0**53


@kernel(inline=True)
def scramble(word: int) -> int:
    """A well-mixed function of a 64-bit word."""
    bits = np.uint64(word) + np.uint64(_STRIDE)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(_FIRST_MIX)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(_SECOND_MIX)
    return int(np.int64(bits ^ (bits >> np.uint64(31))))
