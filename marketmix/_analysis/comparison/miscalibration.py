"""How much of the Brier loss is due to probabilities that cannot be taken at face value.

This is the term MCB of the CORP decomposition (Dimitriadis, Gneiting and Jordan 2021). It needs no
bins: the chances are replaced by their isotonic regression, and the fall in loss is the figure.
"""

import math

import numpy as np

from marketmix._arrays import Array, Floats, Integers, Vector
from marketmix._compiled import kernel
from marketmix._data.forecasts import Forecasts


def miscalibration(predictions: Floats, forecasts: Forecasts, rounds: Array) -> float:
    """The mean over a mask of rounds, summed over the outcomes as the Brier loss is.

    Each outcome is recalibrated alone. Those that rounds do not share are recalibrated together.
    """
    if not rounds.any():
        return math.nan
    chances, places = np.compress(rounds, predictions, 0), np.arange(predictions.shape[1])
    happened = forecasts.observed[rounds, None] == places
    if (widths := forecasts._widths) is not None:
        exists = places < widths[rounds, None]
        total = _excess(chances[exists], happened[exists])
    elif len(places) == 2:  # the second mirrors the first
        total = 2 * _excess(chances[:, 0], happened[:, 0])
    else:
        total = sum(map(_excess, chances.T, happened.T))
    return total / len(chances)


def _excess(chances: Floats, happened: Array) -> float:
    """The total squared error of one event's chances, less that of their isotonic regression."""
    # Chances sort as their bits do, and a plain sort is several times as quick as an indirect one.
    # Among equal chances the hits come first, so that the regression gives them all one value.
    keys = chances.view(np.int64) << 1 | ~happened
    keys.sort()
    least = _isotonic_error(keys, np.empty(len(keys)), np.empty(len(keys)))
    return max(float(np.square(chances - happened).sum()) - least, 0.0)


@kernel
def _isotonic_error(keys: Integers, hits: Vector, sizes: Vector) -> float:
    """Pool adjacent violators. An even key is a hit, and the vectors are room for the blocks."""
    blocks = 0
    for key in keys:
        hit, size = 1.0 - (key & 1), 1.0
        while blocks and hits[blocks - 1] * size >= hit * sizes[blocks - 1]:
            blocks -= 1
            hit, size = hit + hits[blocks], size + sizes[blocks]
        hits[blocks], sizes[blocks] = hit, size
        blocks += 1
    error = 0.0
    for block in range(blocks):
        error += hits[block] * (1 - hits[block] / sizes[block])
    return error
