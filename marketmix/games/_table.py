"""What the games share: their sizes, and their form as `Forecasts`."""

from numbers import Integral
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError

_MOST_FORECASTS = 100_000_000
_LEAST = {"experts": 2, "rounds": 1}


def require_counts(**counts: Any) -> None:
    """Refuse a size, delay or seed that is no whole number in its range."""
    for name, count in counts.items():
        least = _LEAST.get(name, 0)
        if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < least:
            raise MarketmixError(f"{name} must be a whole number, {least} or more, not {count!r}.")
    if counts["experts"] * counts["rounds"] > _MOST_FORECASTS:
        raise MarketmixError(f"A game may have at most {_MOST_FORECASTS:,} rounds times experts.")


def binary_table(chances: Floats, happened: Array, delay: int, note: str) -> Forecasts:
    """A table from each expert's chance of a yes in each round, and whether it came."""
    pairs = np.stack([chances, 1 - chances], axis=-1)
    return dense_table(pairs, np.where(happened, 0, 1), Space(("yes", "no")), delay, note)


def dense_table(values: Floats, observed: Array, space: Space, delay: int, note: str) -> Forecasts:
    rounds, experts = values.shape[:2]
    return Forecasts.from_rows(
        *np.divmod(np.arange(rounds * experts), experts),
        values,
        observed,
        experts=[f"expert {number + 1}" for number in range(experts)],
        space=space,
        delay=delay or None,
        notes=[note],
    )
