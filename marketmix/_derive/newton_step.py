"""The arithmetic of one Newton step towards ∇Φ*(v), compiled so that only the formula is slow.

Prices satisfy ∇Φ(μ)_i − ∇Φ(μ)_r = v_i − v_r, where r is the heaviest coordinate, unless μ_i is 0.
Both sides pass through asinh, and a weight moves along the power of it in which its slope is
linear near 0. That makes the equations nearly linear even when a weight is 1e-100.
"""

import math

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import Struct, as_rows, kernel
from marketmix._derive.formula import LEAST_WEIGHT, PRICE_TOLERANCE
from marketmix._derive.roughness import EPSILON

# A weight this small stands for 0.
EMPTY = 2 * LEAST_WEIGHT
# A weight at 0 stays there if its slope is too high. Only this share of that margin is believed,
# because on a flat formula a slight error in it is a large one in the price.
_SLACK_TRUSTED = 0.01
# Keeps the equations solvable where the formula is flat.
_RIDGE = 1e-13
# The least unit of slope, as a share of the usual one; a smaller could overflow.
_FLATTEST = 1e-20
# No weight grows by more than e to this power in one step, which would overflow.
_MOST_GROWTH = 680.0
# Nor does it end more than e to this power above the heaviest.
_MOST_LEAD = 1.0
# The rows d, a, b, c and e of a factored Jacobian.
FACTORS = 5
# Its steps all follow from three numbers: ⟨b, step⟩, ⟨e, step⟩ and the heaviest weight's step.
_SHARED_UNKNOWNS = 3


class Stepper(Struct):
    """A step s changes μ^power/power by s, or ln μ where the power is 0.

    A Jacobian's row j is the slopes' response to a step in weight j. If `is_rank_one`, it is held
    in `FACTORS` rows instead: entry (j, i) is d_i·[i = j] + a_i·b_j + c_i·e_j.
    """

    powers: Vector
    scale: float  # the size of a typical difference of slopes
    zero: float  # the weight of a coordinate at minus infinity
    is_rank_one: bool
    rows: int  # of a Jacobian
    # Workspace.
    errors: Vector
    stretch: Vector  # the change of slope that a unit of error stands for
    pins: Vector  # the step of a weight that stops at the least weight; NaN for the others
    system: Matrix
    shared: Vector

    def __init__(self, powers: Vector, scale: float, zero: float, is_rank_one: bool) -> None:
        super().__init__(powers=powers, scale=scale, zero=zero, is_rank_one=is_rank_one)
        self.errors, self.stretch, self.pins = np.zeros((3, len(powers)))
        self.rows = FACTORS if is_rank_one else len(powers)
        unknowns = _SHARED_UNKNOWNS if is_rank_one else len(powers)
        self.system, self.shared = np.zeros((unknowns, unknowns)), np.zeros(_SHARED_UNKNOWNS)


@kernel(inline=True)
def response(stepper: Stepper, jacobian: Matrix, moved: int, index: int) -> float:
    """How the slope at `index` answers a step in the weight `moved`."""
    if not stepper.is_rank_one:
        return float(jacobian[moved, index])
    coupling = jacobian[1, index] * jacobian[2, moved] + jacobian[3, index] * jacobian[4, moved]
    return float(coupling + (jacobian[0, index] if index == moved else 0.0))


@kernel(inline=True)
def _speed(stepper: Stepper, weights: Vector, index: int) -> float:
    """How fast a weight changes with its step."""
    power = stepper.powers[index]
    return float(weights[index] ** (1 - power) if power else weights[index])


@kernel
def _heaviest(weights: Vector, excluded: int) -> int:
    best = int(excluded == 0)
    for index in range(len(weights)):
        if weights[index] > weights[best] and index != excluded:
            best = index
    return best


@kernel
def _unit(stepper: Stepper, jacobian: Matrix, pivot: int) -> float:
    """Where asinh turns from linear to logarithmic.

    A steep formula may flatten as a whole, as a product does, and then the unit follows it down.
    """
    total = 0.0
    for index in range(len(stepper.powers)):
        is_steep = stepper.powers[index] == 0
        total += abs(response(stepper, jacobian, index, pivot)) if is_steep else math.inf
    is_flatter = 0 < total < stepper.scale
    return max(total, _FLATTEST * stepper.scale) if is_flatter else stepper.scale


@kernel
def _misfit(
    stepper: Stepper, weights: Vector, slopes: Vector, dual: Vector, pivot: int, unit: float
) -> float:
    """Write how far each slope is too high, and return the sum of squares."""
    total = 0.0
    for index in range(len(dual)):
        found = (slopes[index] - slopes[pivot]) / unit
        error = math.asinh(found) - math.asinh((dual[index] - dual[pivot]) / unit)
        if dual[index] == -math.inf or (weights[index] <= EMPTY and error > 0):
            error = 0.0
        stepper.errors[index], stepper.stretch[index] = error, unit * math.hypot(1, found)
        total += error * error
    return total


@kernel
def subtract_misfits(
    stepper: Stepper,
    weights: Matrix,
    jacobians: Matrix,
    trial: Matrix,
    slopes: Matrix,
    duals: Matrix,
    gains: Vector,
) -> None:
    """Take from `gains`, which `propose` wrote, the misfit of each trial with these slopes."""
    size = duals.shape[1]
    for row in range(len(duals)):
        pivot = _heaviest(weights[row], -1)
        unit = _unit(stepper, as_rows(jacobians[row], stepper.rows, size), pivot)
        gains[row] -= _misfit(stepper, trial[row], slopes[row], duals[row], pivot, unit)


@kernel
def first_ill_conditioned(
    stepper: Stepper,
    weights: Matrix,
    slopes: Matrix,
    jacobians: Matrix,
    duals: Matrix,
    noise: Matrix,
    bends: Vector,
) -> int:
    """The first row with a price that the `noise` in its slope could move too far, or −1.

    A price is held by the lesser of two curvatures: as weight passes to it from the heaviest, and
    along its own weight alone, which is where a high norm is flat. A weight in which the formula
    never `bends` is whatever the others leave.
    """
    size = duals.shape[1]
    for row in range(len(duals)):
        pivot, jacobian = _heaviest(weights[row], -1), as_rows(jacobians[row], stepper.rows, size)
        for index in range(size):
            slack = slopes[row, index] - slopes[row, pivot] - duals[row, index] + duals[row, pivot]
            curvature = 0.0  # as weight passes between the two
            for one, other in ((index, pivot), (pivot, index)):
                own = response(stepper, jacobian, one, one)
                change = own - response(stepper, jacobian, one, other)
                curvature += abs(change) / _speed(stepper, weights[row], one)
            alone = response(stepper, jacobian, index, index) / _speed(stepper, weights[row], index)
            curvature = min(curvature, abs(alone)) if bends[index] else curvature
            error = noise[row, index] + EPSILON * (abs(slopes[row, pivot]) + abs(duals[row, index]))
            if (
                index != pivot
                and _SLACK_TRUSTED * max(slack, 0.0) + curvature * PRICE_TOLERANCE < error
            ):
                return row
    return -1


@kernel
def move(stepper: Stepper, weights: Matrix, steps: Matrix, duals: Matrix, trial: Matrix) -> None:
    """Write the weights after these steps, back on the simplex."""
    for row in range(len(duals)):
        total = 0.0
        for index in range(duals.shape[1]):
            weight, power = max(weights[row, index], LEAST_WEIGHT), stepper.powers[index]
            growth = steps[row, index]
            if power > 0:
                growth = math.log1p(max(power * growth / weight**power, -1.0)) / power
            weight *= math.exp(min(growth, _MOST_GROWTH))
            trial[row, index] = weight if weight > EMPTY and duals[row, index] > -math.inf else 0.0
            total += trial[row, index]
        for index in range(duals.shape[1]):
            is_live = duals[row, index] > -math.inf
            trial[row, index] = (
                max(trial[row, index] / total, LEAST_WEIGHT) if is_live else stepper.zero
            )


@kernel
def propose(
    stepper: Stepper,
    weights: Matrix,
    slopes: Matrix,
    jacobians: Matrix,
    duals: Matrix,
    steps: Matrix,
    misfits: Vector,
) -> None:
    """Write each row's misfit, and its step, in which no weight falls below the least."""
    size, pins = duals.shape[1], stepper.pins
    for row in range(len(duals)):
        pivot, is_settled = _heaviest(weights[row], -1), False
        jacobian = as_rows(jacobians[row], stepper.rows, size)
        unit = _unit(stepper, jacobian, pivot)
        misfits[row] = _misfit(stepper, weights[row], slopes[row], duals[row], pivot, unit)
        for index in range(size):
            is_staying = weights[row, index] <= EMPTY and stepper.errors[index] >= 0
            pins[index] = 0.0 if is_staying else math.nan
        while not is_settled:
            if stepper.is_rank_one:
                _solve_factored(stepper, weights[row], jacobian, steps[row])
            else:
                _linearise(stepper, weights[row], jacobian, steps[row])
                _eliminate(stepper.system, steps[row])
            is_settled = True
            for index in range(size):
                if not math.isnan(pins[index]):
                    steps[row, index] = pins[index]
                elif index != pivot:
                    weight, power = weights[row, index], stepper.powers[index]
                    room = (
                        -(weight**power) / power if power > 0 else math.log(LEAST_WEIGHT / weight)
                    )
                    if steps[row, index] < room:
                        pins[index], is_settled = room * (1 + 1e-9), False
        _limit_step(stepper, weights[row], steps[row], pivot)


@kernel
def _limit_step(stepper: Stepper, weights: Vector, step: Vector, pivot: int) -> None:
    """Shorten a step in which a steep weight would leap past the heaviest and crush the rest."""
    share, own = 1.0, step[pivot] / weights[pivot] ** stepper.powers[pivot]
    for index in range(len(step)):
        if stepper.powers[index] == 0 and weights[index] > 0 and step[index] > own:
            reach = math.log(weights[pivot] / weights[index]) + _MOST_LEAD
            share = min(share, reach / (step[index] - own))
    for index in range(len(step)):
        step[index] *= share


@kernel
def _linearise(stepper: Stepper, weights: Vector, jacobian: Matrix, target: Vector) -> None:
    """Write the equations for a step. The heaviest weight's says that the sum stays 1."""
    system, pins, pivot = stepper.system, stepper.pins, _heaviest(weights, -1)
    for index in range(len(weights)):
        is_pinned = not math.isnan(pins[index])
        for column in range(len(weights)):
            if is_pinned or pins[column] == 0:
                system[index, column] = 0.0
            elif index == pivot:
                system[index, column] = _speed(stepper, weights, column)
            else:
                change = jacobian[column, index] - jacobian[column, pivot]
                system[index, column] = change / stepper.stretch[index]
        system[index, index] += 1.0 if is_pinned else _RIDGE
        target[index] = pins[index] if is_pinned else -stepper.errors[index]


@kernel
def _solve_factored(stepper: Stepper, weights: Vector, jacobian: Matrix, step: Vector) -> None:
    """Solve the equations that `_linearise` would write, in time linear in their number."""
    system, shared, pivot = stepper.system, stepper.shared, _heaviest(weights, -1)
    for equation in range(_SHARED_UNKNOWNS):
        shared[equation] = 0.0
        for unknown in range(_SHARED_UNKNOWNS):
            system[equation, unknown] = -1.0 if equation == unknown < 2 else 0.0
    for index in range(len(step)):
        if stepper.pins[index] != 0:
            alone, rates = _dependence(stepper, jacobian, pivot, index)
            shares = jacobian[2, index], jacobian[4, index], _speed(stepper, weights, index)
            for equation in range(_SHARED_UNKNOWNS):
                shared[equation] -= shares[equation] * alone
                for unknown in range(_SHARED_UNKNOWNS):
                    system[equation, unknown] += shares[equation] * rates[unknown]
    _eliminate(system, shared)
    for index in range(len(step)):
        alone, rates = _dependence(stepper, jacobian, pivot, index)
        step[index] = alone + rates[0] * shared[0] + rates[1] * shared[1] + rates[2] * shared[2]


@kernel
def _dependence(
    stepper: Stepper, jacobian: Matrix, pivot: int, index: int
) -> tuple[float, tuple[float, float, float]]:
    """A weight's step if the shared unknowns were 0, and how it changes with each."""
    if not math.isnan(stepper.pins[index]):
        return float(stepper.pins[index]), (0.0, 0.0, 0.0)
    if index == pivot:
        return 0.0, (0.0, 0.0, 1.0)
    ease = 1 / (jacobian[0, index] + _RIDGE * stepper.stretch[index])
    return -stepper.errors[index] * stepper.stretch[index] * ease, (
        (jacobian[1, pivot] - jacobian[1, index]) * ease,
        (jacobian[3, pivot] - jacobian[3, index]) * ease,
        jacobian[0, pivot] * ease,
    )


@kernel
def _eliminate(system: Matrix, target: Vector) -> None:
    """Solve in place by Gaussian elimination, since a call to LAPACK costs more at this size."""
    size = len(target)
    for stage in range(size):
        best = stage
        for row in range(stage, size):
            best = row if abs(system[row, stage]) > abs(system[best, stage]) else best
        upper, other = system[stage, stage:], system[best, stage:]
        for column in range(len(upper)):
            upper[column], other[column] = other[column], upper[column]
        target[stage], target[best] = target[best], target[stage]
        for row in range(stage + 1, size):
            lower, factor = system[row, stage:], system[row, stage] / upper[0]
            if factor != 0:
                for column in range(len(upper)):
                    lower[column] -= factor * upper[column]
                target[row] -= factor * target[stage]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            target[row] -= system[row, column] * target[column]
        target[row] /= system[row, row]


@kernel
def probe_each(
    stepper: Stepper, probe: float, weights: Matrix, steps: Matrix, probed: Matrix
) -> None:
    """Write a small step for each weight, and the weight after it."""
    for row in range(len(weights)):
        for index in range(weights.shape[1]):
            weight, power = max(weights[row, index], LEAST_WEIGHT), stepper.powers[index]
            # A step in ln μ is relative, so it can afford to be longer than one in μ. Heavy weights
            # step down, since a formula may be undefined beyond 1.
            step = steps[row, index] = math.copysign(probe if power else 10 * probe, 0.5 - weight)
            probed[row, index] = (
                (weight**power + power * step) ** (1 / power) if power else weight + weight * step
            )


@kernel
def write_probes(weights: Matrix, probed: Matrix, points: Matrix) -> None:
    """Write three points for each row, with some weights replaced by their `probed` values.

    Those are the heaviest, then the next heaviest, and then all but the heaviest.
    """
    for row in range(len(weights)):
        first = _heaviest(weights[row], -1)
        second = _heaviest(weights[row], first)
        for index in range(weights.shape[1]):
            still, moved = weights[row, index], probed[row, index]
            points[3 * row, index] = moved if index == first else still
            points[3 * row + 1, index] = moved if index == second else still
            points[3 * row + 2, index] = moved if index != first and still > 0 else still


@kernel
def factorise(
    stepper: Stepper,
    weights: Matrix,
    slopes: Matrix,
    steps: Matrix,
    points: Matrix,
    moved_slopes: Matrix,
    jacobians: Matrix,
) -> None:
    """Write each factored Jacobian, from the slopes at the points that `write_probes` wrote.

    The Hessian is taken to be diagonal plus rank one, as that of Σ f_i(μ_i) + F(Σ g_i(μ_i)) is. The
    heaviest weight's row and column are kept as measured, since a light weight's are mostly noise.
    """
    size = weights.shape[1]
    for row in range(len(weights)):
        weight, slope, step = weights[row], slopes[row], steps[row]
        jacobian, first = as_rows(jacobians[row], stepper.rows, size), _heaviest(weight, -1)
        second = _heaviest(weight, first)
        coupling, third, total = jacobian[1], -1, 0.0
        for index in range(size):
            coupling[index] = _finite((moved_slopes[3 * row, index] - slope[index]) / step[first])
            if index != first and index != second and (third < 0 or weight[index] > weight[third]):
                third = index
            total += coupling[index] * (points[3 * row + 2, index] - weight[index])
        across = (moved_slopes[3 * row + 1, third] - slope[third]) / step[second]
        strength = across / coupling[third] / (coupling[second] * _speed(stepper, weight, second))
        strength, first_speed = _finite(strength), _speed(stepper, weight, first)
        for index in range(size):
            pull = coupling[index] * _speed(stepper, weight, index)
            own = moved_slopes[3 * row + 2, index] - slope[index]
            jacobian[0, index] = (own - coupling[index] * (strength * total)) / step[index]
            jacobian[2, index], jacobian[4, index] = strength * pull, pull / first_speed
            jacobian[3, index] = 0.0
        jacobian[0, first], jacobian[1, first], jacobian[2, first] = coupling[first], 0.0, 1.0
        jacobian[3, first], jacobian[4, first] = 1.0, 0.0


@kernel(inline=True)
def _finite(number: float) -> float:
    return number if math.isfinite(number) else 0.0
