"""The kinds of forecast: what one looks like, and what can be observed."""

import math
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, ClassVar, Literal

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.labels import Labels, labels
from marketmix._errors import MarketmixError, unknown
from marketmix._report.text import counted

Kind = Literal["probabilities", "numbers", "quantiles", "samples"]

# Rules square the square of an error, and that must not overflow.
LARGEST_VALUE = 1e60
_SUM_TOLERANCE = 1e-9
_MOST_SAMPLES = 100_000


@attrs.frozen(slots=False)
class Space:
    """What one forecast looks like: probabilities, quantiles, samples or a single number.

    Each kind is a subclass, and `Space(...)` gives the one that its arguments describe.

    Parameters
    ----------
    outcomes
        The labels of the outcomes, for probabilities.
    levels
        The rising levels, for quantiles and samples.
    ordered
        False when nobody stated the outcomes' order, as when a table merely lists them.
    own_widths
        If rounds have outcomes of their own, each number of them that occurs.

    Attributes
    ----------
    kind
        "probabilities", "quantiles", "samples" or "numbers".
    width
        How many numbers make one forecast, at most.

    Examples
    --------
    >>> space = Space.of(outcomes=["win", "draw", "loss"])
    >>> space.kind, space.width
    ('probabilities', 3)
    """

    kind: ClassVar[Kind]
    default_losses: ClassVar[tuple[str, ...]]
    default_rules: ClassVar[tuple[str, ...]]  # those that `compare` runs
    part: ClassVar[str] = "part"  # what each number of a forecast is for

    outcomes: tuple[Hashable, ...] = ()
    levels: tuple[float, ...] = ()
    ordered: bool = True
    own_widths: tuple[int, ...] = ()

    def __new__(cls, outcomes: Any = (), levels: Any = (), *rest: Any, **others: Any) -> "Space":
        kind = Probabilities if outcomes else Quantiles if levels else Numbers
        return object.__new__(kind if cls is Space else cls)

    @staticmethod
    def of(
        outcomes: int | Labels | None = None,
        quantiles: Iterable[float] | None = None,
        samples: int | None = None,
    ) -> "Space":
        """The space that a user's arguments describe, checked.

        Parameters
        ----------
        outcomes
            Two or more labels, or a count, for probabilities.
        quantiles
            Levels between 0 and 1, for quantiles.
        samples
            The number of draws, for samples. With none of these, forecasts are numbers.
        """
        if outcomes is not None and quantiles is not None:
            raise MarketmixError("Give outcomes or quantiles, not both.")
        if samples is not None:
            if outcomes is not None or quantiles is not None:
                raise MarketmixError("Samples have no outcomes or quantiles to list.")
            if not isinstance(samples, int | np.integer) or not 1 <= samples <= _MOST_SAMPLES:
                raise MarketmixError(
                    f"A forecast may have 1 to {_MOST_SAMPLES:,} samples, not {samples!r}."
                )
            return Samples.of_size(samples)
        if outcomes is not None:
            names = labels("outcomes", outcomes)
            if len(names) < 2:
                raise MarketmixError(f"Probabilities need two or more outcomes, not {list(names)}.")
            return Probabilities(outcomes=names)
        if quantiles is None:
            return Numbers()
        try:
            levels = tuple(float(level) for level in quantiles)
        except (TypeError, ValueError):
            levels = ()
        if not levels or not np.all(np.diff([0, *levels, 1]) > 0):
            raise MarketmixError(
                f"Quantile levels must rise strictly, between 0 and 1, not {quantiles!r}."
            )
        return Quantiles(levels=levels)

    @property
    def parts(self) -> tuple[Hashable, ...]:
        """The outcomes or the levels; nothing for numbers."""
        return self.outcomes or self.levels

    @cached_property
    def width(self) -> int:
        """How many numbers make one forecast, at most."""
        return max(len(self.parts), 1, *self.own_widths)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape in which users give and get one forecast."""
        return (self.width,)

    def encode(self, observed: Any) -> float:
        """One outcome as kernels see it: its index, or the number observed.

        Parameters
        ----------
        observed
            A label, or a number.
        """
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
        """The outcome that `encode` turned into a code.

        Parameters
        ----------
        code
            What `encode` returned.
        """
        return float(code)

    def _are_codes(self, observed: Floats) -> bool:
        """Whether `encode` would return all these numbers as they are. NaN is no outcome."""
        extreme = max(np.fmax.reduce(observed, initial=0), -np.fmin.reduce(observed, initial=0))
        return bool(extreme <= LARGEST_VALUE)

    def _fault(self, forecast: Floats) -> str | None:
        """What keeps a finite forecast from being one of this kind."""
        return None


class Numbers(Space):
    """A forecast is one number."""

    kind = "numbers"
    default_losses = ("square",)
    default_rules = ("auto", "mlpol", "boa", "fixed_share", "median", "trimmed")

    def __str__(self) -> str:
        return "numbers"

    @property
    def shape(self) -> tuple[int, ...]:
        return ()


class Medians(Numbers):
    """Numbers that are meant as medians, for which squared error is not proper."""

    default_losses = ("absolute",)


class Quantiles(Space):
    """A forecast is a rising number for each level."""

    kind: ClassVar[Kind] = "quantiles"
    default_losses = ("wis",)
    default_rules: ClassVar[tuple[str, ...]] = ("auto", "mlpol", "median", "trimmed")
    part = "level"

    def __str__(self) -> str:
        return counted(self.width, "quantile")

    def _fault(self, forecast: Floats) -> str | None:
        if not (falls := np.diff(forecast) < 0).any():
            return None
        at = int(falls.argmax())
        return (
            f"the quantiles cross: {forecast[at]:g} at level {self.levels[at]} is above "
            f"{forecast[at + 1]:g} at level {self.levels[at + 1]}."
        )


class Samples(Quantiles):
    """A forecast is n draws in order, which are its quantiles at the levels (i − ½)/n."""

    kind = "samples"
    default_losses = ("crps",)

    @classmethod
    def of_size(cls, draws: int) -> "Samples":
        return cls(levels=tuple(((np.arange(draws) + 0.5) / draws).tolist()))

    def __str__(self) -> str:
        return counted(self.width, "sample")


class Trajectories(Samples):
    """Samples that run across rounds, so that a combination may mix them but not change them."""

    default_rules = ("auto",)


class Probabilities(Space):
    """A forecast is a probability for each outcome."""

    kind = "probabilities"
    default_losses: ClassVar[tuple[str, ...]] = ("log", "brier")
    default_rules: ClassVar[tuple[str, ...]] = ("bayes", "aa", "gaa", "auto", "median", "trimmed")
    part = "outcome"

    def __str__(self) -> str:
        if self.own_widths:
            return f"probabilities of each round's own outcomes (up to {self.width:,})"
        return f"probabilities of {self.width} outcomes"

    @cached_property
    def codes(self) -> dict[Hashable, float]:
        """Each outcome's index by its label, and by that index where no label looks like one."""
        codes = {label: float(index) for index, label in enumerate(self.outcomes)}
        if all(isinstance(label, str) and not label.lstrip("-").isdigit() for label in codes):
            codes |= {index: float(index) for index in range(len(codes))}
        return codes

    def encode(self, observed: Any) -> float:
        # True equals 1, and must not pass for the second of "yes" and "no".
        is_flag = isinstance(observed, bool | np.bool_) and isinstance(self.outcomes[0], str)
        if is_flag or not isinstance(observed, Hashable) or observed not in self.codes:
            raise unknown("outcome", observed, self.outcomes)
        return self.codes[observed]

    def decode(self, code: float) -> Hashable:
        return self.outcomes[int(code)]

    def _are_codes(self, observed: Floats) -> bool:
        if not all(self.codes.get(index) == index for index in range(self.width)):
            return False
        is_index = (observed >= 0) & (observed < self.width) & (observed == np.floor(observed))
        return bool((is_index | np.isnan(observed)).all())

    def _fault(self, forecast: Floats) -> str | None:
        if forecast.min() < 0:
            name = self.outcomes[forecast.argmin()]
            return f"the probability of {name!r} is negative, {forecast.min():g}."
        if abs(forecast.sum() - 1) < _SUM_TOLERANCE:
            return None
        hint = " If they are percentages, divide by 100." if 90 < forecast.sum() < 110 else ""
        return f"the probabilities sum to {forecast.sum():.6g}, not 1.{hint}"


class Bins(Probabilities):
    """A forecast is a probability for each interval between the thresholds of a cdf.

    Its tails are often exactly 0, where log loss is infinite.
    """

    default_losses = ("rps",)
    default_rules = Quantiles.default_rules


def widened(space: Space, widths: Iterable[int]) -> Space:
    """A space that also admits rounds with so many outcomes of their own."""
    if not (widths := set(widths)):
        return space
    own_widths = {*widths, *(space.own_widths or [space.width])}
    return attrs.evolve(space, own_widths=tuple(sorted(own_widths)))
