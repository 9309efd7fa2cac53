"""Maps from scores to the probability simplex."""

import math

from marketmix._arrays import Vector
from marketmix._compiled import kernel
from marketmix._convex.vectors import decay, largest, total_of


@kernel(inline=True)
def normalise(weights: Vector) -> float:
    """Scale weights, in place, to sum to 1, and return their former sum. Zeros stay as they are."""
    total = total_of(weights)
    if total > 0:
        for index in range(len(weights)):
            weights[index] /= total
    return total


@kernel
def exponentiate(scores: Vector) -> float:
    """Replace scores with exp(scores − their maximum), and return that maximum."""
    top = largest(scores)
    shift = top if top > -math.inf else 0.0
    for index in range(len(scores)):
        scores[index] = decay(scores[index] - shift)
    return top


@kernel
def softmax(scores: Vector, weights: Vector) -> float:
    """Write exp(scores), normalised, and return ln Σ exp(scores). The arrays may be one."""
    _require_alike(scores, weights)
    for index in range(len(scores)):
        weights[index] = scores[index]
    return exponentiate(weights) + math.log(normalise(weights))


@kernel
def project(point: Vector, weights: Vector) -> float:
    """Write the nearest point of the simplex, (point − t)₊, and return t. The arrays may be one.

    This is Michelot's method: raise the threshold until it drops no further coordinate.
    """
    _require_alike(point, weights)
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


@kernel(inline=True)
def _require_alike(source: Vector, target: Vector) -> None:
    if len(source) != len(target):
        raise ValueError("The array to write must be as long as the one to read.")
