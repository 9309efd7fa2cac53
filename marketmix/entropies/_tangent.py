"""An entropy's gradient as kernels call it, for a proper loss or a greedy update in every round.

A built-in entropy has its own kernel. Any other sum Σ f(μ_i) reads the table of f and f′ that its
conjugate is found with.
"""

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix, Vector
from marketmix._compiled import Struct, kernel, slot, unchecked
from marketmix._compiled.intrinsics import bits_of
from marketmix._contracts.entropy import Entropy, potential_of
from marketmix._derive.caching import remembered
from marketmix._derive.separable import Separable
from marketmix._derive.table import Table, conjugate_at, locate, slopes_at

# A table whose slopes may be wrong by more than this share is left to the formula.
_SLOPE_ERROR = 1e-9
# Without these, a double keeps five bits of its mantissa, which is finer than most pieces.
_LATER_BITS = 47


class Tangent(Struct):
    """The plane that touches Φ at given weights μ."""

    @slot
    def evaluate(self, weights: Vector, gradient: Vector) -> float:
        """Write ∇Φ(μ), and return the plane's depth at the origin, ⟨μ, ∇Φ(μ)⟩ − Φ(μ)."""
        raise NotImplementedError

    @kernel(deferred=True)
    def evaluate_rows(self, weights: Matrix, gradients: Matrix, depths: Vector) -> None:
        """`evaluate` at each row, which NumPy can do for the price of one."""
        for row in range(len(weights)):
            depths[row] = self.evaluate(weights[row], gradients[row])


class CompiledGradient(Entropy):
    """An entropy whose gradient is written once, as a kernel."""

    def _tangent(self, size: int) -> Tangent:
        raise NotImplementedError

    def gradient(self, weights: Floats) -> Floats:
        slopes = np.array(weights, float, order="C")
        rows = slopes.reshape(-1, slopes.shape[-1] if slopes.ndim else 1)
        tangent = _shared_tangent(self, rows.shape[1])
        unchecked(Tangent.evaluate_rows)(tangent, rows.copy(), rows, np.empty(len(rows)))
        return slopes[()]


def _own_tangent(entropy: Entropy, size: int) -> Tangent | None:
    """None if there is no kernel. A subclass inherits none, as it may have changed the formula."""
    return _shared_tangent(entropy, size) if "_tangent" in vars(type(entropy)) else None


@remembered
def _shared_tangent(entropy: Entropy, size: int) -> Tangent:
    assert isinstance(entropy, CompiledGradient)
    return entropy._tangent(size)


def compiled_tangent(entropy: Entropy, size: int) -> Tangent | None:
    """The entropy's own kernel, or one that reads its table; None if it has neither."""
    if tangent := _own_tangent(entropy, size):
        return tangent
    potential = potential_of(entropy, size) if size > 1 else None
    if not isinstance(potential, Separable):
        return None
    is_sound = potential.table.errors <= _SLOPE_ERROR * (1 + np.abs(potential.table.slopes))
    return _FromTable(entropy, potential, size) if is_sound.all() else None


class _FromTable(Tangent):
    table: Table
    constant: float
    slope_at_zero: float
    hints: Integers  # the piece in which the weights with given leading bits begin
    pieces: Integers

    def __init__(self, entropy: Entropy, potential: Separable, size: int) -> None:
        self.table, self.constant = potential.table, potential.constant
        starts = (np.arange(1 + (bits_of(1.0) >> _LATER_BITS)) << _LATER_BITS).view(float)
        self.hints = np.maximum(np.searchsorted(self.table.weights, starts, "right") - 1, 0)
        self.pieces = np.zeros(size, np.int64)
        edge, found = np.append(0.0, np.full(size - 1, 1 / (size - 1))), np.empty(size)
        self.evaluate(edge, found)
        with np.errstate(divide="ignore"):
            given = entropy.gradient(edge)  # a limit, which may lie well beyond the table
        self.slope_at_zero = given[0] - given[1] + found[1]

    @kernel
    def evaluate(self, weights: Vector, gradient: Vector) -> float:
        table, pieces, hints, depth = self.table, self.pieces, self.hints, -self.constant
        for index in range(len(weights)):
            hint = hints[min(bits_of(abs(weights[index])) >> _LATER_BITS, len(hints) - 1)]
            pieces[index] = locate(table.weights, weights[index], hint)
        slopes_at(table, pieces, weights, gradient)
        for index in range(len(weights)):
            if weights[index] > 0:
                depth += conjugate_at(table, pieces[index], gradient[index])
            else:
                gradient[index] = self.slope_at_zero
                depth -= table.value_at_zero
        return depth
