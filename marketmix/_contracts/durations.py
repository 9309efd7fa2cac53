"""`Duration`: a length of time as people write it, for delays and for the steps of a horizon."""

import datetime
import re
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._errors import MarketmixError

Delay = int | np.timedelta64

SECONDS, MONTHS, WORKING_DAYS, NO_UNIT = "s", "mo", "bd", ""

_LONGEST_DELAY = 1e10  # seconds, or about 300 years
_WRITTEN = re.compile(r"(\d{1,10}(?:\.\d+)?)?\s*([a-z]*)")


class Duration(NamedTuple):
    """So many seconds, months or working days. Beside times that are numbers, it has no unit."""

    size: float
    unit: str

    def __str__(self) -> str:
        size, word = self
        for each in ("w", "d", "h", "min") if self.unit == SECONDS else ():
            if self.size and not self.size % UNITS[each].size:
                size, word = self.size / UNITS[each].size, each
                break
        return f"{size:f}".rstrip("0").rstrip(".") + word

    def after(self, times: Array, counts: Floats) -> Array:
        """Each time, moved by its count of this duration."""
        steps = counts * self.size
        if self.unit == NO_UNIT:
            return np.asarray(times + steps)
        if self.unit == SECONDS:
            return np.asarray(times + (steps * 1e6).round().astype("m8[us]"))
        days, whole = times.astype("M8[D]"), np.ceil(steps).astype(int)
        if self.unit == WORKING_DAYS:
            moved = np.busday_offset(days, whole, roll="backward")
        else:
            moved = _months_after(days, whole)
        return np.asarray(moved + (times - days))


UNITS = {
    word: Duration(*length)
    for length, words in {
        (1, SECONDS): "s sec second seconds",
        (60, SECONDS): "min mins minute minutes",
        (3600, SECONDS): "h hr hrs hour hours",
        (86_400, SECONDS): "d day days",
        (604_800, SECONDS): "w wk wks week weeks",
        (1, WORKING_DAYS): "bd",
        (1, MONTHS): "mo month months",
        (3, MONTHS): "q quarter quarters",
        (12, MONTHS): "y year years",
        (1, NO_UNIT): "step steps",
    }.items()
    for word in words.split()
}


def parse_duration(text: str) -> Duration | None:
    """The duration that some text spells, or None if it spells none.

    >>> [str(parse_duration(text)) for text in ("36 hours", "week", "1q", "2", "soon")]
    ['36h', '1w', '3mo', '2', 'None']
    """
    written = _WRITTEN.fullmatch(text.strip().lower())
    if not written or not written[0] or (unit := UNITS.get(written[2] or "step")) is None:
        return None
    return Duration(float(written[1] or 1) * unit.size, unit.unit)


def as_delay(given: Any) -> Delay | None:
    """A whole number of rounds, or a duration such as "3d" or a timedelta."""
    delay = given
    if isinstance(given, str) and (written := parse_duration(given)):
        if written.unit == NO_UNIT and written.size.is_integer():
            delay = int(written.size)
        elif written.unit == SECONDS and written.size < _LONGEST_DELAY:
            delay = datetime.timedelta(seconds=written.size)
    if isinstance(delay, datetime.timedelta | np.timedelta64):
        if (duration := np.timedelta64(delay, "us")) >= np.timedelta64(0, "us"):
            return duration
    elif delay is None or (isinstance(delay, Integral) and 0 <= int(delay) < 2**40):
        return None if delay is None else int(delay)
    raise MarketmixError(
        f"A delay is a whole number of rounds, or a duration such as 12h, 3d or 2w, not {given!r}."
    )


def spell_delay(delay: Delay | None) -> int | str | None:
    """A delay as `as_delay` reads it."""
    if isinstance(delay, np.timedelta64):
        return str(Duration(float(delay / np.timedelta64(1, "s")), SECONDS))
    return delay


def are_month_ends(days: Array) -> bool:
    """Whether each of these days is the last of its month."""
    return bool(((days + 1).astype("M8[M]") > days.astype("M8[M]")).all())


def _months_after(days: Array, counts: Array) -> Array:
    months = days.astype("M8[M]")
    last_days = (months + counts + 1).astype("M8[D]") - 1
    if are_month_ends(days):
        return np.asarray(last_days)
    return np.asarray(np.minimum((months + counts).astype("M8[D]") + (days - months), last_days))
