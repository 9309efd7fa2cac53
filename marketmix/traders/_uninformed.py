"""Traders who pay no attention to the truth."""

import math
from typing import Any

import attrs

from marketmix._compiled import kernel
from marketmix._contracts.plugin import number
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._contracts.strategy import Strategy, uniform
from marketmix._contracts.trader import Trader
from marketmix.traders._sizing import Pushing, push, trade_within_means

_TOLERANCE: Any = attrs.validators.optional(number(above=0))


@attrs.frozen
class Noise(Trader):
    """Buys or sells a random outcome, whatever its price, unless the fee puts it off.

    Each trade has a private reason, such as a hedge or fun, for which the trader would pay a
    premium over the price. That is drawn from an exponential distribution with mean t. A fee f adds
    f/(1 − f) to a price, so the share exp(−f/((1 − f)·t)) of the trades are still made.

    Parameters
    ----------
    size
        The mean number of shares in a trade. The number is drawn from an exponential distribution.
    fee_tolerance
        The mean premium t, as a share of the price. With None, the trader pays any fee.

    Examples
    --------
    A fee of 1/11 adds a tenth to every price, and leaves 1/e of the trades.

    >>> import marketmix as mm
    >>> simulation = mm.simulate(makers="shannon", traders=[Noise()], fee=[0, 1 / 11], runs=5000)
    >>> [float(result.trades.mean().round(1)) for result in simulation.results]
    [10.0, 3.7]
    """

    name = "noise"
    size: float = attrs.field(default=5.0, validator=number(above=0, below=LARGEST_VALUE))
    fee_tolerance: float | None = attrs.field(default=0.1, validator=_TOLERANCE)

    def bind(self, space: Space) -> Strategy:
        tolerance = self.fee_tolerance or math.inf
        return _NoiseStrategy(space.width, shares=self.size, fee_tolerance=tolerance)


class _NoiseStrategy(Strategy):
    shares: float
    fee_tolerance: float

    @kernel
    def act(self) -> None:
        outcome = int(uniform(self.market) * len(self.belief))
        shares = -self.shares * math.log(1 - uniform(self.market))
        shares, fee = math.copysign(shares, uniform(self.market) - 0.5), self.market.book.fee
        # Drawn last, so that every fee meets the same trades, and a higher one loses more of them.
        if fee == 0 or uniform(self.market) < math.exp(-fee / (1 - fee) / self.fee_tolerance):
            trade_within_means(self, outcome, shares)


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


class _ManipulatorStrategy(Pushing):
    outcome: int
    price: float
    limit: float
    start: float

    @kernel
    def act(self) -> None:
        if self.market.progress >= self.start:
            push(self, self.outcome, self.price, self.limit)
