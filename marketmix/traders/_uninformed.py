"""Traders who pay no attention to the truth."""

import math

import attrs

from marketmix._compiled import kernel
from marketmix._contracts.plugin import number
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._contracts.strategy import Strategy, place, push, uniform
from marketmix._contracts.trader import Trader


@attrs.frozen
class Noise(Trader):
    """Buys or sells a random outcome, whatever its price.

    Parameters
    ----------
    size
        The mean number of shares in a trade. The number is drawn from an exponential distribution.

    Examples
    --------
    >>> import marketmix as mm
    >>> mm.simulate(traders=[Noise(size=1)], turns=4, runs=2).results[0].trades
    array([4., 4.])
    """

    name = "noise"
    size: float = attrs.field(default=5.0, validator=number(above=0, below=LARGEST_VALUE))

    def bind(self, space: Space) -> Strategy:
        return _NoiseStrategy(space.width, shares=self.size)


class _NoiseStrategy(Strategy):
    shares: float

    @kernel
    def act(self) -> None:
        outcome = int(uniform(self.market) * len(self.belief))
        shares = -self.shares * math.log(1 - uniform(self.market))
        place(self, outcome, math.copysign(shares, uniform(self.market) - 0.5))


@attrs.frozen
class Manipulator(Trader):
    """Pushes one outcome towards a price, whatever that costs.

    Parameters
    ----------
    outcome
        The outcome's label or position.
    price
        The price that it aims for.
    size
        The most shares that it trades on a turn.
    start
        The share of the market's turns that it lets pass first.

    Examples
    --------
    With nobody to push back, the price ends at 0.7, which is 0.2 from the truth.

    >>> import marketmix as mm
    >>> trader = Manipulator(price=0.7)
    >>> simulation = mm.simulate(makers="shannon", traders=[trader], truth=[0.5, 0.5], runs=1)
    >>> simulation.results[0].price_error.round(3)
    array([0.2])
    """

    name = "manipulator"
    outcome: int | str = 0
    price: float = attrs.field(default=0.9, validator=number(above=0, below=1))
    size: float = attrs.field(default=20.0, validator=number(above=0, below=LARGEST_VALUE))
    start: float = attrs.field(default=0.0, validator=number(at_least=0, at_most=1))

    def bind(self, space: Space) -> Strategy:
        outcome = int(space.encode(self.outcome))
        return _ManipulatorStrategy(
            space.width, outcome=outcome, price=self.price, limit=self.size, start=self.start
        )


class _ManipulatorStrategy(Strategy):
    outcome: int
    price: float
    limit: float
    start: float

    @kernel
    def act(self) -> None:
        if self.market.progress >= self.start:
            push(self, self.outcome, self.price, self.limit)
