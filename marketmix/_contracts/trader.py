"""The trader contract: write `order`, in plain Python, as a method or as a function."""

import copy
import inspect
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.amounts import per_outcome, positive
from marketmix._contracts.orders import Depth, RestingOrder
from marketmix._contracts.plugin import Plugin
from marketmix._contracts.seat import Seat, Waiting
from marketmix._contracts.space import Space
from marketmix._contracts.strategy import Strategy
from marketmix._convex.pricer import routed_cost
from marketmix._errors import MarketmixError
from marketmix._read_only import read_only


class Turn:
    """What a trader knows on its turn. A simulation passes one to `Trader.order`.

    Once the turn is over, the attributes keep their values, as does any property that was read.
    Anything else raises an error, because it would show a later market.

    Attributes
    ----------
    trader
        The name of the trader whose turn it is.
    outcomes, prices, fee
        The market's labels, its prices now and its fee.
    progress
        The share of the market's turns that have passed.
    cash, position
        The trader's money, and its shares of each outcome.
    signal
        Each outcome's share of this turn's signals.
    belief
        The posterior mean on all the trader's signals, or its forecast from a table.
    last
        A `LastOrder`, with what became of its last order and of those that were resting.
    memory
        A dict of the trader's own, which lasts for one market.

    Examples
    --------
    >>> import marketmix as mm
    >>> def watcher(turn):
    ...     print(turn.trader, turn.prices, turn.cash, round(turn.cost([10, 10]), 6))
    >>> simulation = mm.simulate(makers="shannon", traders=[watcher], turns=1, runs=1)
    watcher [0.5 0.5] 100.0 10.0
    """

    def __init__(self, _seat: Seat) -> None:
        self._seat, self._number, width = _seat, _seat.turns, _seat.space.width
        seen, self._seed = _seat.look()
        self.trader, self.outcomes, self.fee = _seat.name, _seat.space.outcomes, _seat.fee
        self.prices, self.belief = seen[:width], seen[width : 2 * width]
        self.signal, self.position = seen[2 * width : 3 * width], seen[3 * width : -2]
        self.cash: float = seen.item(-2)
        self.progress: float = seen.item(-1)
        self.last, self.memory = _seat.last_order(), _seat.memory

    def __repr__(self) -> str:
        names = ("trader", "outcomes", "prices", "belief", "position", "cash", "progress")
        return f"Turn({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"

    @cached_property
    def random(self) -> np.random.Generator:
        """Random numbers for this turn, which are the same against every maker."""
        return np.random.default_rng(self._seed % 2**64)

    @cached_property
    def book(self) -> dict[Hashable, Depth]:
        """For each outcome, the `Depth` of everyone's resting orders, without their names."""
        return self._open_seat("book").depths()

    @cached_property
    def orders(self) -> tuple[RestingOrder, ...]:
        """The trader's own resting orders, the oldest first."""
        return self._open_seat("orders").resting_orders()

    @cached_property
    def history(self) -> Floats:
        """(turns, outcomes): the prices after each earlier turn in this market, by any trader."""
        seat = self._open_seat("history")
        if not len(seat.market.path):
            raise MarketmixError(
                "This market has too many turns and outcomes to keep a history. "
                "Keep the prices that you need in turn.memory."
            )
        seat.has_lent_path = True
        return read_only(seat.market.path[1 : seat.market.turn + 1])

    def cost(self, bundle: Any) -> float:
        """What the maker would charge for a bundle now, before fees.

        Parameters
        ----------
        bundle
            Shares of each outcome, as a list or a mapping by label.
        """
        seat = self._open_seat("cost")
        return routed_cost(seat.book.pricer, per_outcome(bundle, "shares", seat.space))

    def can_afford(self, bundle: Any) -> bool:
        """Whether an order for a bundle would go through now, with fees and resting orders.

        Parameters
        ----------
        bundle
            Shares of each outcome, as a list or a mapping by label.
        """
        seat = self._open_seat("can_afford")
        return seat.can_afford(per_outcome(bundle, "shares", seat.space))

    def shares_to(self, outcome: Hashable, price: float) -> float:
        """The signed shares after which the maker would trade one more at a price.

        Parameters
        ----------
        outcome
            The outcome's label.
        price
            The price to reach, between 0 and 1.
        """
        seat = self._open_seat("shares_to")
        index = int(seat.space.encode(outcome))
        return seat.book.pricer.shares_to(index, positive(price, "price", below=1))

    def _open_seat(self, wanted: str) -> Seat:
        if self._seat.turns != self._number:
            raise MarketmixError(
                f"This turn of {self.trader} is over. Use turn.{wanted} before giving the order."
            )
        return self._seat


class Settlement(NamedTuple):
    """How one market ended for one trader, as `Trader.settled` is told.

    Attributes
    ----------
    market
        Which of the run's markets it was, counting from 0.
    winner
        The outcome that happened.
    payout
        What the trader's shares paid, which is how many it held of the winner.
    profit
        The payout, less all that the trader paid in this market, fees included.
    memory
        The trader's `Turn.memory` in this market.

    Examples
    --------
    >>> import marketmix as mm
    >>> def buyer(turn):
    ...     return {0: 20}
    >>> buyer.settled = lambda result: print(result.winner, result.payout, round(result.profit, 6))
    >>> keys = {"makers": "quadratic", "liquidity": 100, "truth": [1, 0], "turns": 1, "runs": 1}
    >>> simulation = mm.simulate(keys, traders=[buyer])
    0 20.0 9.0
    """

    market: int
    winner: Hashable
    payout: float
    profit: float
    memory: dict[Any, Any]


class Trader(Plugin):
    """The base of a trader in a simulation. Supply `order`, or `bind` for a compiled one.

    A plain function of the turn is a trader too. Every run against every maker has its own deep
    copy of a trader, so what it keeps on `self` lasts for the markets of one run.

    Attributes
    ----------
    signals
        How many private draws from the true probabilities it receives before each turn.
    sees_truth
        Whether its `belief` is the current truth on each turn.
    default_cash
        Its budget if a scenario gives it none. Infinity is no budget.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Contrarian(mm.Trader):
    ...     def order(self, turn):
    ...         return {turn.outcomes[turn.prices.argmin()]: 5}
    >>> scenario = mm.Scenario(makers=["shannon"], traders=[Contrarian()], turns=3, runs=2)
    >>> mm.simulate(scenario).results[0].volume
    array([15., 15.])
    """

    family = "trader"
    signals: int = 0
    sees_truth: ClassVar[bool] = False
    default_cash: ClassVar[float] = 100.0

    def order(self, turn: Turn) -> Any:
        """None to pass, a bundle as `Market.trade` takes it, a `Limit`, a `Cancel` or a list.

        The parts of a list are done in order. A part that the trader cannot afford is refused
        whole, and counted in the result.

        Parameters
        ----------
        turn
            The market, and the trader's own account and beliefs.
        """
        raise MarketmixError(f"The trader {self.name} must define order(turn).")

    def settled(self, result: Settlement) -> None:
        """Hear how a market ended, once its winner is known. By default it does nothing.

        Parameters
        ----------
        result
            The winner, and the trader's payout and profit.
        """

    def bind(self, space: Space) -> Strategy:
        """One such trader, as kernels call it.

        Parameters
        ----------
        space
            The market's outcomes.
        """
        return Waiting(space.width, signals=self.signals, sees_truth=self.sees_truth)


class FunctionTrader(Trader):
    """A function of the turn, with any of a `Trader`'s other attributes that are set on it."""

    def __init__(self, function: Callable[[Turn], Any]) -> None:
        self.function = function
        name = self._stated("__name__", type(function).__name__)
        try:
            inspect.signature(function).bind(None)
        except (TypeError, ValueError):
            raise MarketmixError(
                f"The trader {name} must take one argument, which is the turn."
            ) from None
        keys = ("signals", "sees_truth", "default_cash")
        vars(self).update({key: self._stated(key, getattr(Trader, key)) for key in keys}, name=name)

    def __repr__(self) -> str:
        return self.name

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        """Keep the `repr` above, since no spec spells a function."""

    def order(self, turn: Turn) -> Any:
        return self.function(turn)

    def settled(self, result: Settlement) -> None:
        if listener := self._stated("settled", None):
            listener(result)

    def _stated(self, key: str, default: Any) -> Any:
        """An attribute of the function, or if it is a partial of the function within."""
        within = self.function.func if isinstance(self.function, partial) else None
        return getattr(self.function, key, getattr(within, key, default))


def fresh_copy(trader: Trader) -> Trader:
    """A copy that shares nothing with the trader, but for functions and what they close over."""
    try:
        return copy.deepcopy(trader)
    except Exception as error:  # whatever one of its attributes raises
        raise MarketmixError(
            f"Every run needs its own copy of the trader {trader.name}, which cannot be copied: "
            f"{error}. Keep what runs may share, such "
            "as a client, on its class or in its module, or give it a __deepcopy__."
        ) from error
