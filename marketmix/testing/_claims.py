"""How a check says that its property is broken, or does not apply."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Floats
from marketmix._contracts.plugin import Estimate
from marketmix._derive.curvature import RateMinimum
from marketmix._plugins.loading import describe

Check = Callable[[Any], None]

# Tolerances are shares of the quantities compared, or of 1 if those are smaller.
# One computation done in two orders differs by rounding alone.
ROUNDING = 1e-9
# Derived quantities are good to 1e-7, and a check combines a few of them.
DERIVED = 1e-6
# A central difference with this step is good to this, even on values that a solver found.
STEP, DIFFERENCED = 1e-5, 1e-4
# The accuracy of a derived mixability constant.
_CONSTANT = 2e-3


class Violation(Exception):
    """What was seen, and the inputs that led to it."""

    def __init__(self, problem: str, **inputs: Any) -> None:
        super().__init__(problem)
        self.inputs = inputs


class Inapplicable(Exception):
    """Why a check has nothing to test in this plugin."""


@contextmanager
def given(**inputs: Any) -> Iterator[None]:
    """Attach these inputs to any failure within. An exception in the plugin is a failure."""
    try:
        yield
    except Inapplicable:
        raise
    except Violation as violation:
        violation.inputs = inputs | violation.inputs
        raise
    except (Exception, SystemExit) as error:
        raise Violation(f"It raised an error. {describe(error)}", **inputs) from error


def in_each(
    cases: Callable[[Any], Sequence[tuple[Any, dict[str, Any]]]],
) -> Callable[[Callable[[Any, Any], None]], Check]:
    """Run a check on each of a plugin's cases, which come with the inputs that name them.

    It is skipped only if it applies to none.
    """

    def decorate(check: Callable[[Any, Any], None]) -> Check:
        @wraps(check)
        def run(plugin: Any) -> None:
            reasons, named_cases = [], cases(plugin)
            for case, inputs in named_cases:
                try:
                    with given(**inputs):
                        check(plugin, case)
                except Inapplicable as reason:
                    reasons.append(reason)
            if len(reasons) == len(named_cases):
                raise reasons[0]

        return run

    return decorate


def shown(value: Any) -> str:
    """A value with enough digits to reproduce a failure."""
    if not isinstance(value, np.ndarray | np.generic | float):
        return str(value)
    if np.ndim(value):
        return f"[{', '.join(map(shown, np.asarray(value)))}]"
    return f"{value:.10g}"


def require(holds: ArrayLike, problem: str, **rows: Any) -> None:
    """Fail at the first row where something does not hold. `rows` have an entry for each."""
    holds = np.asarray(holds)
    if not holds.all():
        row = _first_failure(holds)
        raise Violation(problem, **{name: each[row] for name, each in rows.items()})


def require_equal(
    found: ArrayLike, expected: ArrayLike, tolerance: float, problem: str, **rows: Any
) -> None:
    """Fail at the first row that differs, which fills the two gaps in `problem`."""
    _compare(found, expected, tolerance, problem, rows, may_be_less=False)


def require_at_most(
    found: ArrayLike, limit: ArrayLike, tolerance: float, problem: str, **rows: Any
) -> None:
    """Fail at the first row that exceeds its limit, which fills the two gaps in `problem`."""
    _compare(found, limit, tolerance, problem, rows, may_be_less=True)


def _compare(
    found: Any, other: Any, tolerance: float, problem: str, rows: Any, may_be_less: bool
) -> None:
    found, other = np.asarray(found, float), np.asarray(other, float)
    if found.shape != other.shape:
        problem = problem.format(f"of shape {found.shape}", f"of shape {other.shape}")
        raise Violation(problem, **{name: each[0] for name, each in rows.items()})
    holds = np.isclose(found, other, tolerance, tolerance) | (may_be_less & (found < other))
    row = _first_failure(holds)
    require(holds, problem.format(shown(found[row]), shown(other[row])), **rows)


def _first_failure(holds: Any) -> int:
    return int(holds.reshape(len(holds), -1).all(-1).argmin())


def require_distributions(rows_of_weights: Floats, what: str, **rows: Any) -> None:
    """Fail unless each row is on the simplex."""
    is_sound = (rows_of_weights.min(-1) >= 0) & (np.abs(rows_of_weights.sum(-1) - 1) <= ROUNDING)
    problem = f"The {what} must be 0 or more and sum to 1."
    require(is_sound, problem, **rows, **{what: rows_of_weights})


def require_convex(function: Any, points: Floats, symbol: str) -> None:
    """Fail if the function rises above the middle of a chord, long or short."""
    for reach in (1, 0.05):
        ends = points + reach * (np.roll(points, 1, axis=0) - points)
        middle, mean = function((points + ends) / 2), (function(points) + function(ends)) / 2
        problem = f"{symbol} at the midpoint of these two exceeds their mean {symbol}."
        holds = middle - mean <= ROUNDING * np.abs(mean).max()
        require(holds, problem, first=points, second=ends, excess=middle - mean)


def require_claim(constant: float) -> float:
    """The constant, if its author stated it and it promises something."""
    if isinstance(constant, Estimate):
        raise Inapplicable("its constant is only an estimate")
    if not 0 <= constant < np.inf:
        raise Violation(f"The constant must be a finite number, 0 or more, not {constant}.")
    if constant == 0:
        raise Inapplicable("it promises no safe rate")
    return constant


def require_constant(claimed: float, derived: float, worst: RateMinimum) -> None:
    """Fail unless a claimed constant is the derived one."""
    if abs(claimed - derived) > _CONSTANT * derived:
        harm = "its bounds are false" if claimed > derived else "its bounds are needlessly loose"
        raise Violation(
            f"It claims {claimed:.6g}, but its curvature gives {derived:.6g}, so {harm}.",
            worst_point=worst.approach()[-1].weights,
        )


def centred(rows: ArrayLike) -> Floats:
    """Gradients on the simplex without their arbitrary constant."""
    rows = np.asarray(rows, float)
    return np.asarray(rows - rows.mean(-1, keepdims=True))
