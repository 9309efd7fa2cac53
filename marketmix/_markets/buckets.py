"""The outcomes of a market on a number: buckets between edges."""

import bisect
import itertools
import math
import reprlib
from numbers import Real
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats, as_floats
from marketmix._contracts.labels import MOST_LABELS
from marketmix._errors import MarketmixError
from marketmix._markets.outcomes import Event, Outcomes

# A number that agrees with an edge to the 12 digits of its label is that edge, as 0.3 is 3 × 0.1,
# unless it is this share of a bucket away.
_ON_EDGE, _MOST_SLACK = 1e-12, 1e-6


@attrs.frozen
class Range:
    """Part of the number line, which `between` returns and a market on a number trades.

    Attributes
    ----------
    low, high
        Its ends.

    Examples
    --------
    >>> between(5, 20)
    between(5, 20)
    """

    low: float
    high: float

    def __repr__(self) -> str:
        return f"between({self.low:.12g}, {self.high:.12g})"


def between(low: float | None = None, high: float | None = None) -> Range:
    """The event that a number is at least `low` and below `high`, for a market from `Market.over`.

    Parameters
    ----------
    low, high
        Edges of the market's buckets. Leave one out for a range that is open at that end.

    Examples
    --------
    >>> import marketmix as mm
    >>> rain = mm.Market.over([0, 5, 10, 20, 50])
    >>> rain.price(mm.between(5, 20)), rain.price(mm.between(low=20))
    (0.5, 0.25)
    """
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if not (isinstance(low, Real) and isinstance(high, Real) and float(low) < float(high)):
        raise MarketmixError(
            f"A range runs from a lower number to a higher, not {low!r} to {high!r}."
        )
    return Range(float(low), float(high))


class Buckets(Outcomes):
    """Each bucket holds its lower edge, and the last holds its upper edge too."""

    def __init__(self, edges: Any) -> None:
        numbers = as_floats(edges, "edges")
        with np.errstate(invalid="ignore"):
            is_sound = numbers.ndim == 1 and 2 < len(numbers) <= MOST_LABELS
            if not (is_sound and (np.diff(numbers) > 0).all()):
                raise MarketmixError(
                    f"Give three or more edges, each above the last, not {reprlib.repr(edges)}."
                )
        self.edge_array = numbers.copy()
        self.edges: list[float] = numbers.tolist()  # quicker to search for one number
        self._texts = [f"{edge:.12g}" for edge in self.edges]
        if len(set(self._texts)) < len(self._texts):
            self._texts = list(map(repr, self.edges))
        self.width = len(numbers) - 1
        super().__init__(tuple(self._span_name(at, at + 1) for at in range(self.width)))

    def encode(self, label: Any) -> int:
        if isinstance(label, Real):
            raise MarketmixError(
                f"{label!r} is not a bucket. To trade a range, give mm.between(low, high); to "
                f"settle at this number, give value={label!r}."
            )
        return super().encode(label)

    def is_label(self, given: Any) -> bool:
        return not isinstance(given, Range) and super().is_label(given)

    def event(self, given: Any) -> Event:
        if not isinstance(given, Range):
            return super().event(given)
        start, stop = self._edge(given.low, given), self._edge(given.high, given)
        if start == stop:
            raise MarketmixError(f"{given} holds none of {self._span_name(0, self.width)}.")
        return start, stop

    def holding(self, value: Any) -> int:
        """The position of the bucket that a number is in."""
        if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value):
            raise MarketmixError(f"The value must be a finite number, not {reprlib.repr(value)}.")
        if (edge := self._edge_at(float(value))) is not None:
            return min(edge, self.width - 1)
        if not self.edges[0] < float(value) < self.edges[-1]:
            raise MarketmixError(
                f"{value!r} is outside the market's range, {self._span_name(0, self.width)}. "
                "Settle on the nearest bucket by its label, or void the market."
            )
        return bisect.bisect(self.edges, float(value)) - 1

    def mean(self, chances: Floats) -> float:
        """NaN or infinite if an open-ended bucket has any chance."""
        edges, has_chance = self.edge_array, chances > 0
        with np.errstate(invalid="ignore"):
            return float((edges[:-1] / 2 + edges[1:] / 2)[has_chance] @ chances[has_chance])

    def quantile(self, chances: Floats, level: float) -> float:
        held = np.flatnonzero(chances)
        below = np.cumsum(chances[held])
        at = min(int(np.searchsorted(below, level)), len(held) - 1)
        low, high = self.edges[int(held[at])], self.edges[int(held[at]) + 1]
        above = float(np.clip((below[at] - level) / chances[held[at]], 0, 1))
        if math.isinf(high - low):
            return high if above == 0 or (above < 1 and math.isinf(high)) else low
        return high - above * (high - low)

    def to_record(self) -> dict[str, Any]:
        return {"edges": self.edges}

    def _span_name(self, start: int, stop: int) -> str:
        return f"[{self._texts[start]}, {self._texts[stop]}{']' if stop == self.width else ')'}"

    def _edge(self, value: float, given: Range) -> int:
        """The edge at which a range ends. One that runs past the market's ends at its last."""
        edges = self.edges
        if (edge := self._edge_at(min(max(value, edges[0]), edges[-1]))) is not None:
            return edge
        above = bisect.bisect(edges, value)
        raise MarketmixError(
            f"{given} ends inside the bucket {self.labels[above - 1]}. A range must end at edges."
        )

    def _edge_at(self, value: float) -> int | None:
        edges = self.edges
        above = min(max(bisect.bisect(edges, value), 1), self.width)
        if value == edges[above - 1]:
            return above - 1
        for edge in (above - 1, above):
            around = edges[max(edge - 1, 0) : edge + 2]
            width = min(high - low for low, high in itertools.pairwise(around))
            slack = min(_ON_EDGE * max(abs(edges[edge]), width), _MOST_SLACK * width)
            if value == edges[edge] or abs(value - edges[edge]) <= slack < math.inf:
                return edge
        return None
