"""Traders who act on a belief, on private signals or on the truth itself."""

import math
from collections.abc import Iterable
from typing import Any

import attrs

from marketmix._arrays import Vector
from marketmix._books.book import Book
from marketmix._books.kelly import NO_EDGE, best_edge, kelly_bet
from marketmix._compiled import kernel
from marketmix._contracts.amounts import distribution
from marketmix._contracts.plugin import number
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._contracts.strategy import Strategy, cancel
from marketmix._contracts.trader import Trader
from marketmix._convex.pricer import markup
from marketmix._convex.roots import MOST_STEPS, next_guess, secant
from marketmix._convex.simplex import normalise, softmax
from marketmix.traders._sizing import Pushing, limit_within_means, push, trade_within_means

# A smaller mispricing is not worth a trade, and no price is pushed closer than this to 0 or 1.
_LEAST_EDGE = 1e-6
# The same for a risk-averse trader, whose prices are held against a formula.
_LEAST_AVERSE_EDGE = 1e-12
# Its search for a bet ends at a step this small, as it must where a price jumps.
_LEAST_LOT = 1e-14
# A leg is a trade in one security. A turn has one fewer than there are outcomes, up to this many.
_MOST_LEGS = 8
# Trading one outcome moves the others, so each needs several trades before all are right.
_LEGS_PER_OUTCOME = 20

_SIZE = number(above=0, below=LARGEST_VALUE)


def _as_tuple(belief: Iterable[float] | None) -> tuple[float, ...] | None:
    return None if belief is None else tuple(belief)


def _belief_fields(trader: Any, space: Space) -> dict[str, object]:
    """A strategy's fields for a trader's stated belief or, if it has none, for its signals."""
    if trader.belief is None:
        return {"signals": trader.signals}
    return {"prior": distribution(trader.belief, f"belief of {trader.name}", space)}


@attrs.frozen
class Fixed(Trader):
    """Trades prices towards a belief that never changes.

    Parameters
    ----------
    belief
        A probability for each outcome. Without one, the trader holds its forecast from a table, or
        else thinks all outcomes alike.
    size
        The most shares in one trade.

    Examples
    --------
    It moves the price to 0.8, which is 0.3 from the truth.

    >>> import marketmix as mm
    >>> trader = Fixed(belief=[0.8, 0.2])
    >>> simulation = mm.simulate(subsidy=20, traders=[trader], truth=[0.5, 0.5], runs=1)
    >>> simulation.results[0].price_error.round(3)
    array([0.3])
    """

    name = "fixed"
    belief: tuple[float, ...] | None = attrs.field(default=None, converter=_as_tuple)
    size: float = attrs.field(default=20.0, validator=_SIZE)

    def bind(self, space: Space) -> Strategy:
        return _FixedStrategy(space.width, limit=self.size, **_belief_fields(self, space))


class _FixedStrategy(Pushing):
    limit: float

    @kernel
    def act(self) -> None:
        _move_prices(self, self.belief, self.limit, _legs_per_turn(self))


@attrs.frozen
class Bayesian(Trader):
    """Updates the price on fresh private signals, and trades towards the result.

    A signal is one draw from the true probabilities. The trader reads the price as a Dirichlet
    belief that already holds some of everyone's earlier signals. If all traders are Bayesians of
    full trust and ample means, the price is the posterior mean on all their signals.

    Parameters
    ----------
    signals
        How many signals it receives on each turn.
    trust
        The share of the earlier signals that it takes the price to hold.
    size
        The most shares in one trade.

    Examples
    --------
    Two signals of a certain outcome, on a prior that is worth two, take its price to ¾.

    >>> import marketmix as mm
    >>> trader = Bayesian(signals=2, size=200)
    >>> simulation = mm.simulate(makers="shannon", traders=[trader], truth=[1, 0], turns=1, runs=1)
    >>> simulation.results[0].price_error.round(3)
    array([0.25])
    """

    name = "bayesian"
    signals: int = attrs.field(default=5, validator=number(at_least=1, at_most=1e6))
    trust: float = attrs.field(default=0.25, validator=number(at_least=0, at_most=1))
    size: float = attrs.field(default=20.0, validator=_SIZE)

    def bind(self, space: Space) -> Strategy:
        return _BayesianStrategy(
            space.width, signals=self.signals, trust=self.trust, limit=self.size
        )


class _BayesianStrategy(Pushing):
    trust: float
    limit: float

    @kernel
    def act(self) -> None:
        # The price counts as this many signals, which sets its weight against the fresh ones.
        signals_in_price = self.market.prior_weight + self.trust * self.market.evidence
        _blend_with_prices(self, self.signal, self.signals / (self.signals + signals_in_price))
        _move_prices(self, self.values, self.limit, _legs_per_turn(self))


@attrs.frozen
class Kelly(Trader):
    """Maximises expected log wealth, allowing for fees and its own price impact.

    Parameters
    ----------
    fraction
        It bets on a mix of this share of its belief and the rest of the price.
    signals
        How many private draws from the true probabilities it receives on each turn.
    belief
        A probability for each outcome, which it then holds in place of learning from signals.

    Examples
    --------
    At even odds that hardly move, a belief of ¾ stakes half of its 100, and wins 50.

    >>> import marketmix as mm
    >>> scenario = mm.Scenario(makers="shannon", subsidy=1e6, truth=[1, 0], runs=1)
    >>> simulation = mm.simulate(scenario, traders=[Kelly(belief=[0.75, 0.25])])
    >>> simulation.results[0].trader_profits.round()
    array([[50.]])
    """

    name = "kelly"
    fraction: float = attrs.field(default=1.0, validator=number(above=0, at_most=1))
    signals: int = attrs.field(default=5, validator=number(at_least=0, at_most=1e6))
    belief: tuple[float, ...] | None = attrs.field(default=None, converter=_as_tuple)

    def bind(self, space: Space) -> Strategy:
        return _KellyStrategy(space.width, fraction=self.fraction, **_belief_fields(self, space))


class _KellyStrategy(Strategy):
    fraction: float
    wealth: Vector
    marginal_values: Vector

    def __init__(self, size: int, **fields: object) -> None:
        super().__init__(size, **fields)
        self.wealth, self.marginal_values = self.values.copy(), self.values.copy()

    @kernel
    def act(self) -> None:
        book, wealth = self.market.book, self.wealth
        _blend_with_prices(self, self.belief, self.fraction)
        for _ in range(_legs_per_turn(self)):
            for index in range(len(wealth)):
                wealth[index] = book.cash[self.account] + book.positions[self.account, index]
            outcome, shares = kelly_bet(
                book, self.values, wealth, self.marginal_values, _LEAST_EDGE
            )
            if outcome == NO_EDGE or not trade_within_means(self, outcome, shares):
                break


@attrs.frozen
class RiskAverse(Trader):
    """Maximises the expectation of −exp(−aversion × wealth), allowing for fees and price impact.

    With no fee, traders with aversions aᵢ and beliefs pⁱ bring prices to the p that minimises
    Σ KL(p ‖ pⁱ)/aᵢ + b·D(p, p⁰). Here b is the liquidity, p⁰ the opening prices and D the maker's
    divergence. For the LMSR, that is the logarithmic pool of the beliefs and p⁰, with weights 1/aᵢ
    and b. Its trades do not depend on its wealth, so it has no budget unless it is given `cash`.

    Parameters
    ----------
    aversion
        Its absolute risk aversion. It holds 1/aversion shares for each unit of log-odds by which
        its belief differs from the price.
    belief
        A probability for each outcome, which it then holds in place of learning from signals.
    signals
        How many private draws from the true probabilities it receives on each turn.

    References
    ----------
    Dudík, Lahaie, Rogers and Vaughan (2017).

    Examples
    --------
    With 1/aversion equal to the liquidity, odds of 9 and even odds pool to odds of 3.

    >>> import marketmix as mm
    >>> trader = RiskAverse(aversion=0.05, belief=[0.9, 0.1])
    >>> simulation = mm.simulate(makers="shannon", liquidity=20, traders=[trader], runs=1)
    >>> simulation.results[0].closing_prices
    array([[0.75, 0.25]])
    """

    name = "risk_averse"
    default_cash = math.inf
    aversion: float = attrs.field(
        default=0.05, validator=number(above=1 / LARGEST_VALUE, below=LARGEST_VALUE)
    )
    belief: tuple[float, ...] | None = attrs.field(default=None, converter=_as_tuple)
    signals: int = attrs.field(default=5, validator=number(at_least=0, at_most=1e6))

    def bind(self, space: Space) -> Strategy:
        fields = _belief_fields(self, space)
        return _RiskAverseStrategy(space.width, aversion=self.aversion, **fields)


class _RiskAverseStrategy(Strategy):
    aversion: float
    scores: Vector

    def __init__(self, size: int, **fields: object) -> None:
        super().__init__(size, **fields)
        self.scores = self.values.copy()

    @kernel
    def act(self) -> None:
        book, position = self.market.book, self.market.book.positions[self.account]
        for _ in range(_legs_per_turn(self)):
            # A share is worth the belief times the marginal utility there, from which cash cancels.
            for index in range(len(position)):
                self.scores[index] = math.log(self.belief[index]) - self.aversion * position[index]
            softmax(self.scores, self.values)
            outcome, is_cheap = best_edge(book, self.values, _LEAST_AVERSE_EDGE, False)
            if outcome == NO_EDGE:
                break
            shares = _averse_bet(book, outcome, is_cheap, self.values[outcome], self.aversion)
            if not trade_within_means(self, outcome, shares):
                break


@kernel
def _averse_bet(book: Book, outcome: int, is_cheap: bool, value: float, aversion: float) -> float:
    """The signed shares after which the price, with the fee, meets their value to the trader.

    Each share takes `aversion` from the log-odds of that value, whatever it costs.
    """
    pricer, with_fee = book.pricer, 1 / (1 - book.fee) if is_cheap else 1 - book.fee
    # A certainty would be traded without end.
    value = min(max(value, _LEAST_AVERSE_EDGE / 2), 1 - _LEAST_AVERSE_EDGE / 2)
    odds_against, price = (1 - value) / value, pricer.price(outcome)
    excess = with_fee * (price - (0.0 if is_cheap else markup(pricer))) - value
    # The search counts in lots that move the log-odds of price and value apart by about 1.
    lot, slope = 1 / (aversion + 1 / pricer.liquidity), max(value * (1 - value), abs(excess))
    guess, low, high = 0.0, -math.inf, math.inf
    for step in range(MOST_STEPS):
        previous, previous_excess = guess, excess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        pricer.cost_of(outcome, lot * guess)
        value = 1 / (1 + odds_against * math.exp(aversion * lot * guess))
        excess = with_fee * pricer.price_after - value
        if not (abs(excess) > _LEAST_AVERSE_EDGE / 100 and abs(guess - previous) > _LEAST_LOT):
            break
        slope = secant(excess - previous_excess, guess - previous)
    return lot * guess


@kernel(inline=True)
def _legs_per_turn(strategy: Strategy) -> int:
    return min(len(strategy.belief) - 1, _MOST_LEGS)


@kernel(inline=True)
def _blend_with_prices(strategy: Strategy, opinion: Vector, share: float) -> None:
    """Set the values to this share of an opinion, and the rest of the normalised prices."""
    values, pricer = strategy.values, strategy.market.book.pricer
    for index in range(len(values)):
        values[index] = pricer.price(index)
    normalise(values)
    for index in range(len(values)):
        values[index] = share * opinion[index] + (1 - share) * values[index]


@kernel
def _move_prices(strategy: Pushing, values: Vector, limit: float, legs: int) -> None:
    """Trade as one who is neutral to risk: until price and value differ only by the fee."""
    book = strategy.market.book
    for _ in range(legs):
        outcome, is_cheap = best_edge(book, values, _LEAST_EDGE, True)
        if outcome == NO_EDGE:
            break
        # The fee makes a purchase break even below the value, and a sale above it.
        price = values[outcome] * (1 - book.fee if is_cheap else 1 / (1 - book.fee))
        if not push(strategy, outcome, min(max(price, _LEAST_EDGE), 1 - _LEAST_EDGE), limit):
            break


@attrs.frozen
class Arbitrageur(Trader):
    """Knows the current truth, and trades until prices differ from it only by the fee.

    It has no budget unless it is given `cash`, and it takes resting orders too.

    Parameters
    ----------
    size
        The most shares in one trade. The default is no limit.

    Examples
    --------
    Moving the quadratic maker from 0.5 to 0.8 takes 60 shares at 0.65, which are worth 0.8.

    >>> import marketmix as mm
    >>> keys = {"makers": "quadratic", "liquidity": 100, "truth": [0.8, 0.2], "runs": 1}
    >>> mm.simulate(keys, traders=[Arbitrageur()]).results[0].loss_versus_rebalancing.round(6)
    array([9.])
    """

    name = "arbitrageur"
    default_cash = math.inf
    size: float | None = attrs.field(default=None, validator=attrs.validators.optional(_SIZE))

    def bind(self, space: Space) -> Strategy:
        legs = space.width - 1
        if self.size is None and space.width > 2:
            legs = _LEGS_PER_OUTCOME * space.width
        return _ArbitrageStrategy(
            space.width, sees_truth=True, limit=self.size or LARGEST_VALUE, legs=legs
        )


class _ArbitrageStrategy(Pushing):
    limit: float
    legs: int

    @kernel
    def act(self) -> None:
        _move_prices(self, self.belief, self.limit, self.legs)


@attrs.frozen
class Quoter(Trader):
    """Keeps a bid and an offer on each outcome, either side of its belief.

    On each turn it replaces its orders. One that is past the price trades at once.

    Parameters
    ----------
    spread
        The gap between its bid and its offer.
    size
        The shares in each order.
    signals
        How many private draws from the true probabilities it receives on each turn.
    belief
        A probability for each outcome, which it then holds in place of learning from signals.

    Examples
    --------
    Its offer at 0.55 holds the price there, though the truth is 0.8.

    >>> import marketmix as mm
    >>> quoter = {"kind": Quoter(spread=0.1, size=1000, belief=[0.5, 0.5]), "cash": 1e4}
    >>> keys = {"makers": "shannon", "truth": [0.8, 0.2], "runs": 1}
    >>> simulation = mm.simulate(keys, traders=[quoter, "arbitrageur(size=20)"])
    >>> simulation.results[0].price_error.round(3)
    array([0.25])
    """

    name = "quoter"
    spread: float = attrs.field(default=0.04, validator=number(at_least=1e-6, below=1))
    size: float = attrs.field(default=10.0, validator=_SIZE)
    signals: int = attrs.field(default=5, validator=number(at_least=0, at_most=1e6))
    belief: tuple[float, ...] | None = attrs.field(default=None, converter=_as_tuple)

    def bind(self, space: Space) -> Strategy:
        quoted = 1 if space.width == 2 else space.width  # a bid for one is an offer of the other
        fields = {"spread": self.spread, "shares": self.size, **_belief_fields(self, space)}
        return _QuoterStrategy(space.width, slots=2 * quoted, **fields)


class _QuoterStrategy(Strategy):
    spread: float
    shares: float

    @kernel
    def act(self) -> None:
        for slot in range(self.slots):
            cancel(self, slot)
        for slot in range(self.slots):
            outcome = slot // 2
            sign = -1 if slot % 2 else 1  # a bid, and then an offer
            price = self.belief[outcome] - sign * self.spread / 2
            if _LEAST_EDGE < price < 1 - _LEAST_EDGE:
                limit_within_means(self, self.first_slot + slot, outcome, sign * self.shares, price)
