"""What a trader can reach on its turn: the book, random numbers, and a way to place an order."""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._books.book import BUNDLE, Book
from marketmix._books.fill import FILLED, NO_ROOM, fill
from marketmix._books.placing import place_order
from marketmix._books.posting import withdraw
from marketmix._compiled import Struct, kernel, slot

# The numbers of orders: one for any that does not rest, and from there on the traders' slots.
PASSING, FIRST_SLOT = 1, 2
# The constants of SplitMix64 (Steele, Lea and Flood 2014).
_STRIDE, _FIRST_MIX, _SECOND_MIX = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB


class OpenMarket(Struct):
    """What is public in one market. It holds neither the truth nor the outcome."""

    book: Book
    random_state: int  # set afresh for each turn, so that every maker meets the same draws
    turn: int  # how many turns have been taken, by all the traders
    progress: float  # the share of the market's turns that have passed
    path: Matrix  # the prices at the opening and after each turn; empty unless they are recorded
    # Limit orders from Python are numbered through a run, from just after the slots.
    first_order: int
    next_order: int
    prior_weight: float  # how many signals the prior over the truth is worth
    evidence: float  # how many signals were received in earlier turns
    # Totals over the market.
    trades: int
    volume: float
    slippage: float  # Σ (cost − the shares' worth at the prices before)

    @kernel
    def make_room(self) -> None:
        """Let the book hold more entries. Only a market that is recorded keeps any."""


class Strategy(Struct):
    """One compiled trader in play. Subclass it, supply `act`, and return it from `Trader.bind`.

    Parameters
    ----------
    size
        The number of outcomes.
    **fields
        A value for `signals`, `sees_truth`, `slots`, `prior`, or any field that a subclass adds.

    Attributes
    ----------
    market
        What is public. It has the `progress` of its turns, from 0 to 1, and the maker's `book`, in
        which `book.pricer.price(outcome)` is a price.
    account
        The trader's row in the book's `cash` and `positions`.
    signals
        How many private draws from the truth it receives on each turn.
    sees_truth
        Whether its belief is set to the current truth on each turn.
    slots
        How many orders it may have resting at once.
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
    sees_truth: bool
    slots: int
    first_slot: int
    prior: Vector
    belief: Vector
    signal: Vector
    belief_weight: float
    is_new: bool
    values: Vector
    waits: bool  # whether play stops at its turn, for an order from Python
    refusals: int  # in this market

    def __init__(self, size: int, **fields: object) -> None:
        self.prior, self.belief, self.signal, self.values = np.full((4, size), 1 / size)
        super().__init__(**fields)

    @slot
    def act(self) -> None:
        """Take a turn, by calling `place` any number of times."""
        raise NotImplementedError


@kernel
def place(strategy: Strategy, outcome: int, shares: float) -> bool:
    """Trade on a strategy's turn, and return whether the order was filled.

    An order that the budget does not cover is refused whole, and counted in the result.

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
    A budget of 100 cannot cover a short sale of 400 shares, so none are sold.

    >>> import marketmix as mm
    >>> class Selling(Strategy):
    ...     def act(self):
    ...         place(self, 0, -400.0)
    >>> class Seller(mm.Trader):
    ...     def bind(self, space):
    ...         return Selling(space.width)
    >>> result = mm.simulate(traders=[Seller()], turns=1, runs=1).results[0]
    >>> result.volume, result.refusals
    (array([0.]), array([[1.]]))
    """
    _require_outcome(strategy, outcome)
    return shares != 0 and is_accepted(strategy, trade(strategy, outcome, shares)[0])


@kernel
def rest(strategy: Strategy, slot: int, outcome: int, shares: float, price: float) -> bool:
    """Place a limit order in one of a strategy's slots, and return whether it was accepted.

    The order that was there is withdrawn first. One that is not affordable is refused whole.

    Parameters
    ----------
    strategy
        The trader whose turn it is.
    slot
        A number from 0 up to the strategy's `slots`.
    outcome, shares, price
        As for `Market.place`, but with the outcome's position.

    Examples
    --------
    A bid above the price of 0.5 trades at once.

    >>> import marketmix as mm
    >>> class Bidding(Strategy):
    ...     def act(self):
    ...         rest(self, 0, 0, 3.0, 0.6)
    >>> class Bidder(mm.Trader):
    ...     def bind(self, space):
    ...         return Bidding(space.width, slots=1)
    >>> mm.simulate(traders=[Bidder()], turns=1, runs=1).results[0].volume
    array([3.])
    """
    _require_outcome(strategy, outcome)
    if not (0 < price < 1 and 0 < abs(shares) < math.inf):
        raise ValueError("An order needs a price between 0 and 1, and some shares.")
    cancel(strategy, slot)
    status = trade_within(strategy, strategy.first_slot + slot, outcome, shares, price)[0]
    return is_accepted(strategy, status)


@kernel
def cancel(strategy: Strategy, slot: int) -> None:
    """Withdraw the order in one of a strategy's slots, if any rests there.

    Parameters
    ----------
    strategy
        The trader whose turn it is.
    slot
        A number from 0 up to the strategy's `slots`.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Wavering(Strategy):
    ...     def act(self):
    ...         rest(self, 0, 0, 3.0, 0.4)
    ...         cancel(self, 0)
    ...         print(self.market.book.orders.count)
    >>> class Waverer(mm.Trader):
    ...     def bind(self, space):
    ...         return Wavering(space.width, slots=1)
    >>> simulation = mm.simulate(makers="shannon", traders=[Waverer()], turns=1, runs=1)
    0
    """
    if not 0 <= slot < strategy.slots:
        raise IndexError("The strategy has no such slot.")
    withdraw(strategy.market.book, strategy.first_slot + slot)


@kernel
def trade(strategy: Strategy, security: int, shares: float) -> tuple[int, float, float]:
    """Trade an outcome, or for BUNDLE that multiple of the book's request.

    Returns the status of `fill`, the cost and the amount paid.
    """
    book, worth, size = strategy.market.book, 0.0, 0.0
    for span in range(book.request.count if security == BUNDLE else 0):
        worth += book.pricer.price(book.request.starts[span]) * book.request.units[span]
        size += abs(book.request.units[span])
    if security != BUNDLE:
        worth, size = book.pricer.price(security), 1.0
    while True:
        status, _, cost, paid = fill(book, strategy.account, security, shares, 0.0, math.inf, True)
        if status != NO_ROOM:
            break
        strategy.market.make_room()
    if status == FILLED:
        _count(strategy.market, abs(shares) * size, cost - shares * worth)
    return status, cost, paid


@kernel
def trade_within(
    strategy: Strategy, order: int, outcome: int, shares: float, price: float
) -> tuple[int, float, float, float]:
    """Place a limit order, which rests unless it is PASSING. Returns what `place_order` does."""
    book, account, rests = strategy.market.book, strategy.account, order != PASSING
    before = book.pricer.price(outcome)
    while True:
        status, traded, cost, paid = place_order(
            book, order, account, outcome, shares, price, rests
        )
        if status != NO_ROOM:
            break
        strategy.market.make_room()
    if status == FILLED and traded:
        _count(strategy.market, abs(traded), cost - traded * before)
    return status, traded, cost, paid


@kernel(inline=True)
def is_accepted(strategy: Strategy, status: int) -> bool:
    """Whether an order went through. If not, it is counted as refused."""
    strategy.refusals += status != FILLED
    return status == FILLED


@kernel(inline=True)
def _count(market: OpenMarket, volume: float, slippage: float) -> None:
    market.trades += 1
    market.volume += volume
    market.slippage += slippage


@kernel(inline=True)
def _require_outcome(strategy: Strategy, outcome: int) -> None:
    if not 0 <= outcome < len(strategy.belief):
        raise IndexError("The market has no outcome at that position.")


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
    return as_fraction(market.random_state)


@kernel(inline=True)
def as_fraction(word: int) -> float:
    """A word's leading bits, as a number from 0 up to but excluding 1."""
    return float(np.uint64(word) >> np.uint64(11)) / 2.0**53


@kernel(inline=True)
def scramble(word: int) -> int:
    """A well-mixed function of a 64-bit word."""
    bits = np.uint64(word) + np.uint64(_STRIDE)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(_FIRST_MIX)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(_SECOND_MIX)
    return int(np.int64(bits ^ (bits >> np.uint64(31))))
