"""Traders who pay no attention to the truth."""

import math

import attrs

from marketmix._compiled import kernel
from marketmix._contracts.plugin import number
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._contracts.strategy import Strategy, place, uniform
from marketmix._contracts.trader import Trader


@attrs.frozen
class Noise(Trader):
    """Buys or sells a random outcome. The shares are exponential, with mean `size`."""

    name = "noise"
    size: float = attrs.field(default=5.0, validator=number(above=0, below=LARGEST_VALUE))

    def bind(self, space: Space) -> Strategy:
        return _AtRandom(space.width, shares=self.size)


class _AtRandom(Strategy):
    shares: float

    @kernel
    def act(self) -> None:
        outcome = int(uniform(self.market) * len(self.belief))
        shares = -self.shares * math.log(1 - uniform(self.market))
        place(self, outcome, math.copysign(shares, uniform(self.market) - 0.5))


@attrs.frozen
class Manipulator(Trader):
    """Pushes one outcome towards a price, whatever that costs. It trades up to `size` a turn.

    It waits until the share `start` of the market's turns have passed.
    """

    name = "manipulator"
    outcome: int | str = 0
    price: float = attrs.field(default=0.9, validator=number(above=0, below=1))
    size: float = attrs.field(default=20.0, validator=number(above=0, below=LARGEST_VALUE))
    start: float = attrs.field(default=0.0, validator=number(at_least=0, at_most=1))

    def bind(self, space: Space) -> Strategy:
        outcome = int(space.encode(self.outcome))
        return _Pushing(
            space.width, outcome=outcome, price=self.price, limit=self.size, start=self.start
        )


class _Pushing(Strategy):
    outcome: int
    price: float
    limit: float
    start: float

    @kernel
    def act(self) -> None:
        if self.market.progress >= self.start:
            push(self, self.outcome, self.price, self.limit)


@kernel(inline=True)
def push(strategy: Strategy, outcome: int, price: float, limit: float) -> bool:
    """Trade an outcome towards a price, by at most `limit` shares. Says whether it got there."""
    shares = strategy.market.book.pricer.shares_to(outcome, price)
    return place(strategy, outcome, min(max(shares, -limit), limit)) and abs(shares) < limit
