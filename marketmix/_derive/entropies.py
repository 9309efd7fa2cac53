"""What an entropy's author may leave out."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

from marketmix._arrays import Floats
from marketmix._convex.potential import Potential
from marketmix._derive.caching import remembered
from marketmix._derive.conjugate import ClosedFormPotential, solver
from marketmix._derive.curvature import RateMinimum, minimise_rate
from marketmix._derive.faults import require_convex
from marketmix._derive.formula import Formula, Function
from marketmix._derive.protocols import EntropyFormula

# A closed form may call an inherited method, which must not call it back.
_RUNNING: ContextVar[object] = ContextVar("entropy whose closed form is running", default=None)


def entropy_gradient(entropy: EntropyFormula, weights: Floats) -> Floats:
    """∇Φ over the last axis; −∞ at a zero weight where the entropy is steep."""
    return _formula(entropy, weights.shape[-1], False).gradient(weights)


def entropy_potential(entropy: EntropyFormula, size: int) -> Potential:
    """Φ* on `size` coordinates, from the closed forms that the entropy has and a solver."""
    derive = partial(_solved, entropy, size)
    closed = {
        name: partial(_run_closed_form, entropy, name) if entropy.supplies(name) else None
        for name in ("conjugate", "conjugate_gradient")
    }
    if any(closed.values()) and _RUNNING.get() is not entropy:
        return ClosedFormPotential(
            size, formula=_formula(entropy, size, True), derive=derive, **closed
        )
    return derive()


def entropy_mixability(entropy: EntropyFormula, experts: int) -> float:
    """The largest η at which log loss is (Φ/η)-mixable."""
    return flattest(entropy, max(experts, 2)).rate


@remembered
def flattest(entropy: EntropyFormula, experts: int) -> RateMinimum:
    """Where the entropy curves least, compared with Shannon's."""
    formula = _formula(entropy, experts, True)
    require_convex(formula)
    return minimise_rate(formula, is_loss=False)


def _run_closed_form(entropy: EntropyFormula, method: str, duals: Floats) -> Any:
    token = _RUNNING.set(entropy)
    try:
        return getattr(entropy, method)(duals)
    finally:
        _RUNNING.reset(token)


def _supplied(entropy: EntropyFormula, method: str) -> Function | None:
    return getattr(entropy, method) if entropy.supplies(method) else None


@remembered
def _formula(entropy: EntropyFormula, size: int, uses_gradient: bool) -> Formula:
    gradient = _supplied(entropy, "gradient") if uses_gradient else None
    term = _supplied(entropy, "term")
    return Formula(f"The entropy {entropy}", size, entropy.value, gradient, term)


def _solved(entropy: EntropyFormula, size: int) -> Potential:
    return _solver(entropy, size)()


@remembered
def _solver(entropy: EntropyFormula, size: int) -> Callable[[], Potential]:
    return solver(_formula(entropy, size, True))
