"""The centre and the central intervals of forecasts, given as a row for each round."""

import math

from marketmix._arrays import Array, Floats
from marketmix._contracts.space import Samples, Space
from marketmix._data.chances import yes_position
from marketmix._data.samples import quantiles_of

_OF_SAMPLES = (50, 80, 90, 95)


def centres(space: Space, rows: Floats) -> Floats | None:
    """The number, the median or the chance of a yes, if these forecasts have one of them."""
    if isinstance(space, Samples):
        return quantiles_of(rows, [0.5])[:, 0]
    if space.outcomes:
        is_binary = space.width == 2 and not space.own_widths
        return rows[:, yes_position(space.outcomes)] if is_binary else None
    places = (at for at, level in enumerate(space.levels or [0.5]) if math.isclose(level, 0.5))
    return next((rows[:, at] for at in places), None)


def central_intervals(space: Space, rows: Floats) -> dict[float, Floats]:
    """Those of each pair of levels τ and 1 − τ, or the usual ones that samples are enough for.

    They go by percentage, narrowest first, and hold each round's lower and upper end.
    """
    if isinstance(space, Samples):
        return {
            percent: quantiles_of(rows, [0.5 - percent / 200, 0.5 + percent / 200])
            for percent in _OF_SAMPLES
            if (100 - percent) * space.width >= 100
        }
    return {
        round(100 * (1 - 2 * level), 6): rows[:, low : high + 1 : high - low]
        for low, level in reversed(list(enumerate(space.levels)))
        for high in range(low + 1, len(space.levels))
        if math.isclose(level + space.levels[high], 1)
    }


def holds(ends: Floats, observed: Floats) -> Array:
    """Whether each round's interval holds its outcome. One with an end of NaN does not."""
    return (ends[:, 0] <= observed) & (observed <= ends[:, 1])
