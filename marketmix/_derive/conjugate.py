"""Chooses how a formula's conjugate is found, and presents it as a `Potential`."""

from collections.abc import Callable
from functools import partial

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._convex.potential import Potential
from marketmix._derive.binary import Binary, section
from marketmix._derive.faults import require_convex, require_precise
from marketmix._derive.formula import Formula, Function, ignore_float_errors
from marketmix._derive.newton import Newton, SlopeProfile, profile_of
from marketmix._derive.separable import Separable, term_of, tilt_of
from marketmix._derive.table import tabulate
from marketmix._derive.verification import Verifier
from marketmix._errors import MarketmixError

# Jacobians are held for this many numbers at a time.
_BLOCK = 2_000_000


def solver(formula: Formula) -> Callable[[], Potential]:
    """Study a formula once, and return a maker of potentials that share what was learnt."""
    require_convex(formula)
    if (term := term_of(formula)) and (table := tabulate(term, tilt := tilt_of(term))):
        return partial(Separable, formula, table, tilt)
    if formula.size == 2:
        first, second = (tabulate(section(formula, coordinate)) for coordinate in range(2))
        if first and second:
            return partial(Binary, formula, first, second)
    return partial(NewtonPotential, formula, profile_of(formula))


class _Batched(Potential):
    """A potential in NumPy, for which one point is a batch of one."""

    def evaluate(self, point: Vector, prices: Vector) -> float:
        levels = np.empty(1)
        self.evaluate_rows(point[None], prices[None], levels)
        return float(levels[0])


class NewtonPotential(_Batched):
    """Φ* by Newton's method, with each answer checked against the formula's values."""

    def __init__(self, formula: Formula, shape: SlopeProfile) -> None:
        super().__init__(formula.size)
        self.newton, self.verifier = Newton(formula, shape), Verifier(formula, shape)

    def evaluate_rows(self, points: Matrix, prices: Matrix, levels: Vector) -> None:
        tops = points.max(-1)
        duals = np.ascontiguousarray(points - tops[:, None])
        block = max(_BLOCK // points.shape[1] ** 2, 1)
        for first in range(0, len(points), block):
            rows = slice(first, first + block)
            prices[rows] = found = self.newton.solve(duals[rows])
            levels[rows] = tops[rows] + self.verifier.levels(found, duals[rows])


class ClosedFormPotential(_Batched):
    """Φ* from an author's closed form for it, its gradient or both; `derive` makes the rest."""

    formula: Formula
    conjugate: Function | None
    conjugate_gradient: Function | None
    derive: Callable[[], Potential]
    derived: Potential | None = None

    @ignore_float_errors
    def evaluate_rows(self, points: Matrix, prices: Matrix, levels: Vector) -> None:
        tops = points.max(-1)
        duals = points - tops[:, None]  # so that a plain exp cannot overflow
        if self.conjugate_gradient:
            prices[:] = self._shaped(self.conjugate_gradient(duals.copy()), prices.shape)
        else:
            self._solve(duals, prices, levels)
        if self.conjugate:
            levels[:] = self._shaped(self.conjugate(duals.copy()), levels.shape)
        else:
            require_precise(self.formula)
            levels[:] = (prices * np.where(prices > 0, duals, 0)).sum(-1) - self.formula.value(
                prices
            )
        if not (np.isfinite(levels).all() and np.isfinite(prices).all()):
            if np.isfinite(duals).all():
                raise MarketmixError(f"{self.formula.title} has a closed form that is not finite.")
            self._solve(duals, prices, levels)  # few formulas are written with −∞ in mind
        levels += tops

    def _shaped(self, result: Matrix, shape: tuple[int, ...]) -> Matrix:
        if np.shape(result) != shape:
            raise MarketmixError(
                f"{self.formula.title} has a closed form that returned shape {np.shape(result)}, "
                f"where {shape} was needed. Work over the last axis."
            )
        return result

    def _solve(self, duals: Matrix, prices: Matrix, levels: Vector) -> None:
        self.derived = self.derived or self.derive()
        for row, dual in enumerate(duals):
            levels[row] = self.derived.evaluate(dual, prices[row])
