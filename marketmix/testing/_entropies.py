"""The properties of an entropy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.space import Space
from marketmix._derive import flattest, value_or_limit
from marketmix._derive.faults import find_kink, require_precise
from marketmix._derive.formula import Formula
from marketmix.losses import Brier
from marketmix.rules import GAA
from marketmix.testing._claims import (
    DERIVED,
    ROUNDING,
    Check,
    Inapplicable,
    Violation,
    centred,
    in_each,
    require,
    require_at_most,
    require_claim,
    require_constant,
    require_convex,
    require_distributions,
    require_equal,
)
from marketmix.testing._markets import require_path_independent
from marketmix.testing._samples import Match, duals, sizes, weights


def _sizes(entropy: Entropy) -> list[tuple[int, dict[str, Any]]]:
    fixed = entropy.fixed_size
    taken = [fixed] if fixed else sizes(lambda size: entropy.value(np.full(size, 1 / size)))
    return [(size, {"coordinates": size}) for size in taken]


_at_each_size = in_each(_sizes)


def _supplied(entropy: Entropy, *methods: str) -> list[str]:
    if not (own := [method for method in methods if entropy.supplies(method)]):
        raise Inapplicable("derived, not supplied")
    return own


@_at_each_size
def value_works_over_the_last_axis(entropy: Entropy, size: int) -> None:
    """`value` is given many rows at once, and must value each alone and leave them unchanged."""
    points, stacked = weights(size), weights(size)
    alone = np.array([entropy.value(row) for row in weights(size)])
    require(np.isfinite(alone), "Φ is not finite.", weights=points)
    problem = "Among other rows the value is {}, but alone it is {}."
    require_equal(entropy.value(stacked), alone, ROUNDING, problem, weights=points)
    require(stacked == points, "It changed the array that it was given.", weights=points)


@_at_each_size
def convexity(entropy: Entropy, size: int) -> None:
    """Φ must curve upwards, like Σ μ ln μ. Prices and bounds rest on that."""
    require_convex(entropy.value, weights(size, 400), "Φ")


@_at_each_size
def smoothness(entropy: Entropy, size: int) -> None:
    """Φ must have no kink and round nothing, or the prices near the fault may be refused."""
    formula = Formula(f"The entropy {entropy}", size, entropy.value)
    require_precise(formula)
    if (kink := find_kink(formula)) is not None:
        raise Violation("Φ has a kink: its slope jumps at these weights.", weights=kink)


@_at_each_size
def translation_invariance(entropy: Entropy, size: int) -> None:
    """A share of every outcome is worth 1: adding c to v adds c to Φ*(v) and moves no price."""
    dual = duals(size)
    shift = np.linspace(-30, 30, len(dual))
    moved, rows = dual + shift[:, None], {"dual": dual, "shift": shift}
    rise = entropy.conjugate(moved) - entropy.conjugate(dual)
    require_equal(rise, shift, DERIVED, "Φ* rose by {}, not {}.", **rows)
    before, after = entropy.conjugate_gradient(dual), entropy.conjugate_gradient(moved)
    require_equal(before, after, DERIVED, "The prices moved from {} to {}.", **rows)


@_at_each_size
def fenchel_young_equality(entropy: Entropy, size: int) -> None:
    """Φ(μ) + Φ*(v) = ⟨μ, v⟩ when μ = ∇Φ*(v) or v = ∇Φ(μ): that makes Φ* the conjugate."""
    prices = entropy.conjugate_gradient(duals(size))
    require_distributions(prices, "prices", dual=duals(size))
    for point, dual in ((prices, duals(size)), (weights(size), entropy.gradient(weights(size)))):
        total = value_or_limit(entropy.value, point) + entropy.conjugate(dual)
        problem = "Φ(μ) + Φ*(v) is {}, but ⟨μ, v⟩ is {}."
        require_equal(total, (point * dual).sum(-1), DERIVED, problem, weights=point, dual=dual)


@_at_each_size
def term_sums_to_value(entropy: Entropy, size: int) -> None:
    """`term` must give one number per weight, from that weight alone, and they sum to Φ."""
    _supplied(entropy, "term")
    points, halved = weights(size), weights(size)
    halved[:, -1] /= 2
    terms, problem = entropy.term(weights(size)), "The terms sum to {}, but the value is {}."
    require_equal(terms.sum(-1), entropy.value(points), ROUNDING, problem, weights=points)
    problem = "Halving the last weight changed the other terms from {} to {}."
    require_equal(terms[:, :-1], entropy.term(halved)[:, :-1], ROUNDING, problem, weights=points)


@_at_each_size
def gradient_matches_derived(entropy: Entropy, size: int) -> None:
    """A supplied `gradient` must be the slope of `value`, up to a constant."""
    _supplied(entropy, "gradient")
    points = weights(size)
    supplied, derived = entropy.gradient(points), entropy.value_only().gradient(points)
    problem = "Less its mean, the gradient is {}, but the derived one is {}."
    require_equal(centred(supplied), centred(derived), DERIVED, problem, weights=points)


@_at_each_size
def conjugate_matches_derived(entropy: Entropy, size: int) -> None:
    """A supplied Φ* or ∇Φ*, in NumPy or in a kernel, must be the one that follows from `value`."""
    _supplied(entropy, "conjugate", "conjugate_gradient", "bind")
    dual, plain, potential = duals(size), entropy.value_only(), entropy.bind(size)
    levels, prices = plain.conjugate(dual), plain.conjugate_gradient(dual)
    written = np.zeros_like(dual)
    returned = list(map(potential.evaluate, duals(size), written))
    for what, found, derived in (
        ("conjugate", entropy.conjugate(duals(size)), levels),
        ("conjugate_gradient", entropy.conjugate_gradient(duals(size)), prices),
        ("The potential's level", returned, levels),
        ("The potential's gradient", written, prices),
    ):
        problem = f"{what} is {{}}, but the derived one is {{}}."
        require_equal(found, derived, DERIVED, problem, dual=dual)


@_at_each_size
def divergences_match_derived(entropy: Entropy, size: int) -> None:
    """Bounds and worst cases come from the divergence, the proper loss and Φ at the corners."""
    points, plain = weights(size), entropy.value_only()
    uses: dict[str, Callable[[Entropy, Floats], Any]] = {
        "divergence": lambda each, row: each.divergence(row[::-1], row),
        "proper_loss": lambda each, row: each.proper_loss(row),
        "corners": lambda each, row: each.corners(size),
        "corner_divergences": lambda each, row: each.corner_divergences(row),
    }
    for method in _supplied(entropy, *uses):
        found, derived = ([uses[method](each, row) for row in points] for each in (entropy, plain))
        problem = f"{method} gives {{}}, but the derived one gives {{}}."
        require_equal(found, derived, DERIVED, problem, weights=points)


@_at_each_size
def proper_loss_is_proper(entropy: Entropy, size: int) -> None:
    """Under Lemma 3's loss the truth must score best, so that a trader gains by honesty."""
    require_proper(entropy.proper_loss, size)


def require_proper(losses: Callable[[Floats], Floats], size: int) -> None:
    """Fail if a forecast, near the truth or far from it, has a smaller expected loss."""
    truths = weights(size, 64)
    honest = (truths * losses(truths)).sum(-1)
    for reach in (1, 0.1, 0.01):
        rivals = truths + reach * (np.roll(truths, 1, axis=0) - truths)
        problem = "The truth's expected loss is {}, but this forecast's is only {}."
        expected = (truths * losses(rivals)).sum(-1)
        require_at_most(honest, expected, ROUNDING, problem, truth=truths, forecast=rivals)


@_at_each_size
def claimed_mixability_holds(entropy: Entropy, size: int) -> None:
    """`mixability` sets the default rate and the bound, so it must be the largest safe rate."""
    _supplied(entropy, "mixability")
    claimed, plain = require_claim(entropy.mixability(size)), entropy.value_only()
    require_constant(claimed, plain.mixability(size), flattest(plain, size))


@_at_each_size
def market_is_path_independent(entropy: Entropy, size: int) -> None:
    """Trades must cost C(end) − C(start) by any route, or a trader could pump money out."""
    if np.isposinf(entropy.corners(size)).any():
        raise Inapplicable("Φ is infinite at a corner, so it makes no market")
    require_path_independent(entropy, size, entropy.conjugate)


@_at_each_size
def replay_equals_live(entropy: Entropy, size: int) -> None:
    """A backtest must issue what a live learner would, so an entropy may keep no history."""
    rule = GAA(entropy, eta=0.5)
    Match.of(rule, Brier(), Space.of(3), experts=size, rounds=8).require_replay_equals_live()


CHECKS: list[Check] = [
    value_works_over_the_last_axis,
    convexity,
    smoothness,
    translation_invariance,
    fenchel_young_equality,
    term_sums_to_value,
    gradient_matches_derived,
    conjugate_matches_derived,
    divergences_match_derived,
    proper_loss_is_proper,
    claimed_mixability_holds,
    market_is_path_independent,
    replay_equals_live,
]
