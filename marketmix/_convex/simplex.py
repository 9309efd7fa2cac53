"""Maps from scores to the probability simplex."""

import math

from marketmix._arrays import Vector
from marketmix._native import kernel


@kernel(inline=True)
def largest(values: Vector) -> float:
    """The maximum, or minus infinity if there are no values."""
    top = -math.inf
    for index in range(len(values)):
        top = values[index] if values[index] > top else top
    return top


@kernel(inline=True)
def smallest(values: Vector) -> float:
    """The minimum, or infinity if there are no values."""
    least = math.inf
    for index in range(len(values)):
        least = values[index] if values[index] < least else least
    return least


@kernel(inline=True)
def normalise(weights: Vector) -> float:
    """Scale weights, in place, to sum to 1, and return their former sum. Zeros stay as they are."""
    total = 0.0
    for index in range(len(weights)):
        total += weights[index]
    if total > 0:
        for index in range(len(weights)):
            weights[index] /= total
    return total


@kernel(inline=True)
def exponentiate(scores: Vector, weights: Vector) -> float:
    """Write exp(scores − their maximum) and return that maximum. The arrays may be one."""
    top = largest(scores)
    shift = top if top > -math.inf else 0.0
    for index in range(len(scores)):
        weights[index] = math.exp(scores[index] - shift)
    return top


@kernel
def softmax(scores: Vector, weights: Vector) -> float:
    """Write exp(scores), normalised, and return ln Σ exp(scores). The arrays may be one."""
    return exponentiate(scores, weights) + math.log(normalise(weights))


@kernel
def project(point: Vector, weights: Vector) -> float:
    """Write the nearest point of the simplex, (point − t)₊, and return t. The arrays may be one.

    This is Michelot's method: raise the threshold until it drops no further coordinate.
    """
    top = largest(point)
    threshold, support = -1.0, len(point) + 1
    while True:
        total, count = 0.0, 0
        for index in range(len(point)):
            if point[index] - top > threshold:
                total += point[index] - top
                count += 1
        if count >= support or count == 0:
            break
        threshold, support = (total - 1) / count, count
    for index in range(len(point)):
        weights[index] = max(point[index] - top - threshold, 0.0)
    return top + threshold
