"""The conjugate of any formula of two weights, which is a function of either one alone.

There is a table for each weight, because only the lighter one keeps its digits near 0.
"""

from functools import partial

import numpy as np

from marketmix._arrays import Array, Vector
from marketmix._compiled import kernel
from marketmix._convex.potential import Potential
from marketmix._derive.formula import PRICE_TOLERANCE, Formula
from marketmix._derive.table import (
    Refusal,
    Table,
    conjugate_at,
    error_at,
    locate,
    refusal_for,
    uncertainty,
    weight_at,
)

# Above this price both tables are used, so that a symmetric formula gives symmetric prices.
_CENTRAL = 0.25


def section(formula: Formula, coordinate: int) -> Formula:
    """The formula as a function of one of its two weights."""
    gradient = formula.closed_gradient and partial(_slope, formula, coordinate)
    return Formula(formula.title, 1, partial(_value, formula, coordinate), gradient)


def _both(coordinate: int, weight: Array) -> Array:
    return np.concatenate([1 - weight, weight] if coordinate else [weight, 1 - weight], -1)


def _value(formula: Formula, coordinate: int, weight: Array) -> Array:
    return formula.function(_both(coordinate, weight))  # type: ignore[no-any-return]


def _slope(formula: Formula, coordinate: int, weight: Array) -> Array:
    slopes = formula.slopes(_both(coordinate, weight))
    return slopes[..., [coordinate]] - slopes[..., [1 - coordinate]]


class Binary(Potential):
    """Φ* on two coordinates, with a table for each."""

    first: Table
    second: Table
    refusal: Refusal

    def __init__(self, formula: Formula, first: Table, second: Table) -> None:
        super().__init__(2, first=first, second=second, refusal=refusal_for(formula, first, second))

    @kernel
    def evaluate(self, point: Vector, prices: Vector) -> float:
        lead = point[0] - point[1]
        prices[0], prices[1] = _weight(self.first, lead), _weight(self.second, -lead)
        light = int(prices[1] < prices[0])
        table, slope = (self.second, -lead) if light else (self.first, lead)
        piece, price = locate(table.slopes, slope, 0), prices[light]
        prices[light] = price / (prices[0] + prices[1]) if price > _CENTRAL else price
        prices[1 - light] = 1 - prices[light]
        if table.doubts[piece]:
            _verify(self, table, slope, price, prices)
        return float(point[1 - light] + conjugate_at(table, piece, slope))


@kernel
def _weight(table: Table, slope: float) -> float:
    if slope >= table.slopes[len(table.slopes) - 1]:
        return 1.0
    return weight_at(table, locate(table.slopes, slope, 0), slope)[0]


@kernel
def _verify(potential: Binary, table: Table, slope: float, price: float, prices: Vector) -> None:
    """Refuse a price that the table's errors could move by more than the tolerance."""
    error = error_at(table, price, slope)
    if error == np.inf:
        potential.refusal.raise_at(prices, False)
    least, greatest = uncertainty(table, slope, error)
    if greatest - least > PRICE_TOLERANCE:
        if not (slope == 0 and least <= 0.5 <= greatest):  # a tie is shared equally
            potential.refusal.raise_at(prices, True)
        prices[0] = prices[1] = 0.5
