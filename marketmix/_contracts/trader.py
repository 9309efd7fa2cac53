"""The trader contract: write `order`, in plain Python."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._books.book import BUNDLE
from marketmix._contracts.amounts import per_outcome, positive
from marketmix._contracts.plugin import Plugin
from marketmix._contracts.space import Space
from marketmix._contracts.strategy import Strategy, place
from marketmix._convex.pricer import bundle_cost, refresh
from marketmix._errors import MarketmixError


class Turn:
    """What a trader knows on its turn. `memory` is its own, and lasts for one market."""

    def __init__(self, strategy: Strategy, space: Space, memory: dict[Any, Any]) -> None:
        book = strategy.market.book
        self._space, self._pricer, self._seed = (
            space,
            book.pricer,
            strategy.market.random_state,
        )
        refresh(self._pricer)
        self.outcomes, self.prices = space.outcomes, self._pricer.prices.copy()
        self.cash = book.cash.item(strategy.account)
        self.position: Floats = book.positions[strategy.account].copy()
        self.belief, self.signal = strategy.belief.copy(), strategy.signal.copy()
        self.progress, self.fee, self.memory = strategy.market.progress, book.fee, memory

    @cached_property
    def random(self) -> np.random.Generator:
        """Random numbers for this turn, which are the same against every maker."""
        return np.random.default_rng(self._seed % 2**64)

    def cost(self, bundle: Any) -> float:
        """C(q + r) − C(q), before fees."""
        return bundle_cost(self._pricer, per_outcome(bundle, "shares", self._space), 1.0)

    def shares_to(self, outcome: Hashable, price: float) -> float:
        """The signed shares that move an outcome to a price, or as near as the maker allows."""
        index = int(self._space.encode(outcome))
        return self._pricer.shares_to(index, positive(price, "price", below=1))


class Trader(Plugin):
    """A trader in a simulation. Supply `order`, or `bind` for a compiled one.

    On each turn it first receives `signals` private draws from the true probabilities.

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

    def order(self, turn: Turn) -> Any:
        """A bundle to buy, as `Market.trade` takes it, or None to pass."""
        raise MarketmixError(f"The trader {self.name} must define order(turn).")

    def bind(self, space: Space) -> Strategy:
        """One such trader, as kernels call it."""
        return _Interpreted(space.width, signals=self.signals, trader=self, space=space)


class _Interpreted(Strategy):
    trader: Trader
    space: Space
    memory: dict[Any, Any]

    def act(self) -> None:
        if self.is_new:
            self.memory = {}
        bundle = self.trader.order(Turn(self, self.space, self.memory))
        if bundle is not None:
            self.market.book.order[:] = per_outcome(
                bundle, f"order of {self.trader.name}", self.space
            )
            place(self, BUNDLE, 1.0)
