"""`Space`: what one forecast looks like, and what can be observed."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

import attrs
import numpy as np

from marketmix._errors import MarketmixError, unknown

Kind = Literal["probabilities", "numbers", "quantiles"]

# Rules square the square of an error, and that must not overflow.
LARGEST_VALUE = 1e60
MOST_LABELS = 10_000_000


def plain_label(label: Any) -> Any:
    """A NumPy scalar as the Python value that it holds; any other label as it is."""
    return label.item() if isinstance(label, np.generic) else label


def labels(what: str, given: int | Iterable[Hashable]) -> tuple[Hashable, ...]:
    """Distinct labels from a list of them, or 0, 1, ... from a count."""
    if isinstance(given, Integral) and not isinstance(given, bool):
        if not 0 < int(given) <= MOST_LABELS:
            raise MarketmixError(f"The number of {what} must be 1 to {MOST_LABELS:,}, not {given}.")
        return tuple(range(given))
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise MarketmixError(f"Give the {what} as a list of names or a count, not {given!r}.")
    names = tuple(map(plain_label, given))
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise MarketmixError(f"Give the {what} as a list of one or more names.")
    if len(set(names)) < len(names):
        raise MarketmixError(f"{Counter(names).most_common(1)[0][0]!r} is listed twice in {what}.")
    return names


@attrs.frozen(slots=False)
class Space:
    """Probabilities over `outcomes`, quantiles at `levels`, or else single numbers.

    `ordered` is false when nobody stated the outcomes' order, as when a table merely lists them.
    """

    outcomes: tuple[Hashable, ...] = ()
    levels: tuple[float, ...] = ()
    ordered: bool = True

    @classmethod
    def of(
        cls,
        outcomes: int | Iterable[Hashable] | None = None,
        quantiles: Iterable[float] | None = None,
    ) -> "Space":
        """The space that a user's arguments describe."""
        if outcomes is not None and quantiles is not None:
            raise MarketmixError("Give outcomes or quantiles, not both.")
        if outcomes is not None:
            names = labels("outcomes", outcomes)
            if len(names) < 2:
                raise MarketmixError(f"Probabilities need two or more outcomes, not {list(names)}.")
            return cls(outcomes=names)
        if quantiles is None:
            return cls()
        try:
            levels = tuple(float(level) for level in quantiles)
        except (TypeError, ValueError):
            levels = ()
        if not levels or not np.all(np.diff([0, *levels, 1]) > 0):
            raise MarketmixError(
                f"Quantile levels must rise strictly, between 0 and 1, not {quantiles!r}."
            )
        return cls(levels=levels)

    @cached_property
    def kind(self) -> Kind:
        return "probabilities" if self.outcomes else "quantiles" if self.levels else "numbers"

    @cached_property
    def width(self) -> int:
        """How many numbers make one forecast."""
        return len(self.outcomes) or len(self.levels) or 1

    @cached_property
    def codes(self) -> dict[Hashable, float]:
        """Each outcome's index by its label, and by that index where no label looks like one."""
        codes = {label: float(index) for index, label in enumerate(self.outcomes)}
        if all(isinstance(label, str) and not label.lstrip("-").isdigit() for label in codes):
            codes |= {index: float(index) for index in range(len(codes))}
        return codes

    def encode(self, observed: Any) -> float:
        """One outcome as kernels see it: its index, or the number observed."""
        if self.outcomes:
            # True equals 1, and must not pass for the second of "yes" and "no".
            is_flag = isinstance(observed, bool | np.bool_) and isinstance(self.outcomes[0], str)
            if is_flag or not isinstance(observed, Hashable) or observed not in self.codes:
                raise unknown("outcome", observed, self.outcomes)
            return self.codes[observed]
        try:
            value = float(observed)
        except (TypeError, ValueError, OverflowError):
            value = math.nan
        if not abs(value) <= LARGEST_VALUE:
            raise MarketmixError(
                f"The outcome must be a finite number within ±{LARGEST_VALUE:g}, not {observed!r}."
            )
        return value

    def decode(self, code: float) -> Hashable:
        """The outcome that `encode` turned into `code`."""
        return self.outcomes[int(code)] if self.outcomes else float(code)
