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
    """One trader in play. A subclass supplies `act`."""

    market: OpenMarket
    account: int
    signals: int  # private draws from the truth on each turn
    prior: Vector  # the belief with which it enters a market, unless a forecast replaces it
    belief: Vector  # that belief, updated on all its signals in this market
    signal: Vector  # each outcome's share of this turn's signals
    belief_weight: float  # how many signals the belief is worth
    is_new: bool  # whether this is its first turn in the market
    values: Vector  # workspace

    def __init__(self, size: int, **fields: object) -> None:
        self.prior, self.belief, self.signal, self.values = np.full((4, size), 1 / size)
        super().__init__(**fields)

    @slot
    def act(self) -> None:
        """Take a turn, by calling `place` any number of times."""
        raise NotImplementedError


@kernel
def place(strategy: Strategy, outcome: int, shares: float) -> bool:
    """Trade signed shares, or as large a part of them as is accepted. Says whether any was."""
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
    """The turn's next random number, from 0 up to but excluding 1."""
    market.random_state = scramble(market.random_state)
    return float(np.uint64(market.random_state) >> np.uint64(11)) / 2.0**53


@kernel(inline=True)
def scramble(word: int) -> int:
    """A well-mixed function of a 64-bit word."""
    bits = np.uint64(word) + np.uint64(_STRIDE)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(_FIRST_MIX)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(_SECOND_MIX)
    return int(np.int64(bits ^ (bits >> np.uint64(31))))
