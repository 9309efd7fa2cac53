"""A convex potential and the cost of moving along it.

A market's cost C(q + r) − C(q) is `Potential.cost`. Spending an amount in a market, and charging
absent experts the mix loss, are both `shares_costing`.
"""

import math
from typing import Any, ClassVar

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import Kernel, Struct, kernel, slot
from marketmix._convex.roots import MOST_STEPS, next_guess
from marketmix._convex.vectors import largest
from marketmix._errors import ConvergenceError, MarketmixError

# Subtracting two values of C cancels digits. The difference is used only above this share of their
# size, which leaves 10 digits. With `is_hurried` the second share applies, which leaves 6.
_TRUSTED_DIFFERENCE, _HURRIED_DIFFERENCE = 3e-6, 2e-10
# Where prices are smooth, the relative error of Simpson's rule is about the square of its relative
# gap from the trapezoid rule. So a gap below this leaves 10 digits.
_NEARLY_STRAIGHT = 1e-5
# Prices count as smooth if Simpson's rule is within a few roundings of the difference in C.
_LEVEL_ROUNDING = 1e-15
# The integral's first tolerance, and the factor by which each rejected panel loosens it. Without
# that, panels would be halved for ever once the error is only the noise in the prices. The noise is
# rounding in a closed form, and far more from a solver.
_EXACT_INTEGRAL, _NOISY_INTEGRAL = (1e-12, 1.05), (1e-9, 3.0)
# A Newton step this small, relative to the answer, leaves an error below the cost's own.
_STEP_TOLERANCE = 1e-11
# The 7-point Kronrod extension of the 4-point Lobatto rule (Gander and Gautschi 2000), on [0, 1].
_OUTER, _INNER = math.sqrt(1 / 6), math.sqrt(1 / 20)
_NODES = (0.0, 0.5 - _OUTER, 0.5 - _INNER, 0.5, 0.5 + _INNER, 0.5 + _OUTER, 1.0)
_KRONROD = tuple(weight / 2940 for weight in (77, 432, 625, 672, 625, 432, 77))
_LOBATTO = tuple(weight / 12 for weight in (1, 0, 5, 0, 5, 0, 1))


class Potential(Struct):
    """A convex function C whose slopes are prices, as kernels call it.

    It is an entropy's conjugate, or a maker's cost function, at unit liquidity. Subclass it, supply
    `evaluate`, and return it from the plugin's `bind`. The other methods may be replaced by
    shortcuts.

    Parameters
    ----------
    size
        The most coordinates that a point can have.
    **fields
        A value for any field that a subclass adds.

    Examples
    --------
    >>> from marketmix.kernels import softmax
    >>> class LogSum(Potential):
    ...     @kernel
    ...     def evaluate(self, point: Vector, prices: Vector) -> float:
    ...         return softmax(point, prices)
    >>> prices = np.empty(2)
    >>> round(LogSum(2).evaluate(np.log([1.0, 3.0]), prices), 4), prices  # ln 4
    (1.3863, array([0.25, 0.75]))
    """

    shortcuts: ClassVar[Any] = None  # a `Pricer` subclass that trades one security faster
    is_exact: bool  # whether prices are right to rounding; by default, if `evaluate` is compiled
    is_hurried: bool  # whether speed matters more than the last digits of a tiny cost
    has_own_cost: bool  # whether a subclass has replaced `cost`
    unit: float  # the size of the numbers that `evaluate` rounds, however small the point is
    after: Vector  # the prices after the bundle last passed to `cost`
    trial: Vector
    trial_prices: Vector
    trial_bundle: Vector

    def __init__(self, size: int, **fields: object) -> None:
        self.is_exact, self.unit = isinstance(type(self).evaluate, Kernel), 1.0
        self.has_own_cost = type(self).cost is not Potential.cost
        super().__init__(**fields)
        self.after, self.trial, self.trial_prices, self.trial_bundle = np.zeros((4, size))

    @slot
    def evaluate(self, point: Vector, prices: Vector) -> float:
        """Return C at a point, and write its gradient.

        Parameters
        ----------
        point
            At least one coordinate is finite. One of minus infinity has price 0.
        prices
            Where to write the gradient.
        """
        raise NotImplementedError

    @kernel
    def evaluate_rows(self, points: Matrix, prices: Matrix, levels: Vector) -> None:
        """`evaluate` at several nearby points, which NumPy can do for the price of one.

        Parameters
        ----------
        points
            A row for each point.
        prices, levels
            Where to write each point's gradient, and its value of C.
        """
        for row in range(len(points)):
            levels[row] = self.evaluate(points[row], prices[row])

    @kernel(deferred=True)
    def cost(self, point: Vector, prices: Vector, level: float, bundle: Vector) -> float:
        """C(point + bundle) − C(point), without losing the digits of a tiny cost.

        Parameters
        ----------
        point
            Where the move starts.
        prices, level
            What `evaluate` wrote and returned there.
        bundle
            The move.
        """
        size = len(point)
        moved, after = self.trial[:size], self.after[:size]
        for index in range(size):
            moved[index] = point[index] + bundle[index]
        if largest(moved) == -math.inf:
            return -math.inf
        return self._cost_from_level(point, prices, level, bundle, self.evaluate(moved, after))

    @kernel(deferred=True)
    def _cost_from_level(
        self, point: Vector, prices: Vector, level: float, bundle: Vector, reached: float
    ) -> float:
        """`cost`, given the level that is `reached` and the prices `after`.

        It takes the cheapest method that is accurate: the difference of levels, the trapezoid rule,
        Simpson's rule, and last an adaptive integral of the prices. Errors are measured against
        `turnover`, the bundle's gross value, because its purchases and sales may cancel.
        """
        size, after = len(point), self.after
        difference, turnover = reached - level, 0.0
        for index in range(size):
            if bundle[index] == -math.inf:
                return difference
            turnover += min(prices[index], after[index]) * abs(bundle[index])
        magnitude = self.unit + abs(level) + abs(largest(point))
        trusted = _HURRIED_DIFFERENCE if self.is_hurried and self.is_exact else _TRUSTED_DIFFERENCE
        if max(abs(difference), turnover) > trusted * magnitude:
            return difference
        first, _ = _bundle_value(prices, bundle)
        last, _ = _bundle_value(after[:size], bundle)
        if last - first <= _EXACT_INTEGRAL[0] * turnover:  # by convexity, these bracket the cost
            return (first + last) / 2
        for index in range(size):
            self.trial[index] = point[index] + bundle[index] / 2
        self.evaluate(self.trial[:size], self.trial_prices[:size])
        middle, _ = _bundle_value(self.trial_prices[:size], bundle)
        bend = middle - (first + last) / 2
        simpson = (first + last) / 2 + bend * 2 / 3
        is_smooth = abs(simpson - difference) <= _LEVEL_ROUNDING * math.sqrt(size) * magnitude
        if is_smooth and abs(bend) <= _NEARLY_STRAIGHT * turnover:
            return simpson
        return _integrate_prices(self, point, prices, bundle, turnover)


def checked_potential(potential: Any, size: int, plugin: object) -> Potential:
    """What a plugin's `bind` returned, if kernels can call it on `size` coordinates."""
    if not isinstance(potential, Potential) or len(getattr(potential, "trial", ())) < size:
        raise MarketmixError(f"{plugin}: bind({size}) must return a Potential made for that size.")
    return potential


@kernel
def _bundle_value(prices: Vector, bundle: Vector) -> tuple[float, float]:
    """A bundle's net and gross value at these prices."""
    net, gross = 0.0, 0.0
    for index in range(len(bundle)):
        net += prices[index] * bundle[index]
        gross += prices[index] * abs(bundle[index])
    return net, gross


@kernel
def _integrate_prices(
    potential: Potential, point: Vector, prices: Vector, bundle: Vector, turnover: float
) -> float:
    """The cost as ∫ ⟨prices, bundle⟩ along the trade, which keeps the digits of a tiny cost."""
    size = len(point)
    is_precise = potential.is_exact and not potential.is_hurried
    tolerance, loosening = _EXACT_INTEGRAL if is_precise else _NOISY_INTEGRAL
    _, first_gross = _bundle_value(prices, bundle)
    _, last_gross = _bundle_value(potential.after[:size], bundle)
    # Starting from the dearer end means that a long cheap tail needs few panels.
    origin, direction = (1.0, -1.0) if last_gross > first_gross else (0.0, 1.0)
    trial, trial_prices = potential.trial[:size], potential.trial_prices[:size]
    total, gross, start, width = 0.0, 0.0, 0.0, 1.0
    while start < 1:
        width = min(width, 1 - start)
        kronrod, lobatto, panel_gross = 0.0, 0.0, 0.0
        for node in range(len(_NODES)):
            share = origin + direction * (start + width * _NODES[node])
            for index in range(size):
                trial[index] = point[index] + share * bundle[index]
            potential.evaluate(trial, trial_prices)
            net, node_gross = _bundle_value(trial_prices, bundle)
            kronrod += width * _KRONROD[node] * net
            lobatto += width * _LOBATTO[node] * net
            panel_gross += width * _KRONROD[node] * node_gross
        is_inaccurate = abs(kronrod - lobatto) > tolerance * max(turnover, gross + panel_gross)
        can_halve = start + width / 2 > start and origin - width / 2 != origin
        if is_inaccurate and can_halve:
            width, tolerance = width / 2, tolerance * loosening
        else:
            total, gross = total + kronrod, gross + panel_gross
            start, width = start + width, width * 2
    return total


@kernel
def shares_costing(
    potential: Potential,
    point: Vector,
    prices: Vector,
    level: float,
    bundle: Vector,
    direction: Vector,
    amount: float,
    guess: float,
) -> float:
    """The s for which bundle + s·direction costs `amount`. `direction` is not negative."""
    size = len(point)
    trial = potential.trial_bundle[:size]
    low, high = -math.inf, math.inf
    for step in range(MOST_STEPS):
        for index in range(size):
            trial[index] = bundle[index] + guess * direction[index]
        excess = potential.cost(point, prices, level, trial) - amount
        if excess == 0:
            return guess
        slope, _ = _bundle_value(potential.after[:size], direction)
        if 0 < amount < excess and excess <= _STEP_TOLERANCE * abs(guess) * slope:
            slope = math.nan  # just past a kink, a tiny step is no sign of being near: bisect
        previous = guess
        guess, low, high = next_guess(guess, excess, slope, low, high, step)
        if not math.isfinite(guess):
            break
        if abs(guess - previous) <= _STEP_TOLERANCE * abs(guess):
            return guess
    raise ConvergenceError("No number of shares has the cost asked for.")
