"""When forecasts are made and outcomes become known, and so the order of the engine's events."""

import datetime
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from marketmix._arrays import Array, Integers
from marketmix._contracts.durations import Delay
from marketmix._contracts.labels import numbered
from marketmix._errors import MarketmixError
from marketmix._read_only import ReadOnly


def as_times(given: Any, what: str) -> Array:
    """Times as microsecond datetimes in UTC, or as floats; NaT or NaN where there is none."""
    times = np.asarray(given)
    if times.dtype.kind in "iuf":
        return times.astype(float)
    try:
        if times.dtype.kind in "OU":
            moments = [_in_utc(moment) for moment in times.tolist()]
            if any(isinstance(moment, int | float) for moment in moments):
                return np.array(moments, float)
            times = np.array(moments, object)
        return times.astype("datetime64[us]")
    except (TypeError, ValueError) as error:
        raise MarketmixError(
            f"{what} must hold numbers, dates or ISO 8601 text: {error}."
        ) from None


def _in_utc(moment: Any) -> Any:
    if moment is None or str(moment) in ("", "<NA>") or moment != moment:
        return None
    if isinstance(moment, str):
        moment = datetime.datetime.fromisoformat(moment)
    if getattr(moment, "tzinfo", None):
        return moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return moment


class Events(NamedTuple):
    """Series s takes `steps[bounds[s]:bounds[s + 1]]`, as `Timing.events` numbers them."""

    steps: Integers
    bounds: Integers

    def most_open(self) -> int:
        """The most by which any series' predictions ever outnumber its ends."""
        excess = np.append(0, np.cumsum(1 - 2 * (self.steps % 2)))
        at_start = np.repeat(excess[self.bounds[:-1]], np.diff(self.bounds))
        return int((excess[1:] - at_start).max(initial=0))


@attrs.frozen(eq=False, slots=False)
class Timing(ReadOnly):
    """What is known of each round's timing. It never lets a prediction see a later outcome."""

    time: Array | None = None
    resolved: Array | None = None
    delay: Delay | None = None
    sequential: bool = False

    def __attrs_post_init__(self) -> None:
        has_dates = self.time is not None and self.time.dtype.kind == "M"
        if isinstance(self.delay, np.timedelta64) and not has_dates:
            raise MarketmixError(
                "A delay given as a duration needs a date in `time` for each round. "
                "Without dates, give it as a number of rounds."
            )
        if self.sequential and self.delay is not None:
            raise MarketmixError("Give sequential or a delay, not both: they contradict.")
        super().__attrs_post_init__()

    def __str__(self) -> str:
        if self.sequential or (self.time is None and not self.delay):
            unused = self.resolved is not None and not self.sequential
            return "each outcome is known before the next round" + (
                "; `resolved` is unused without `time`" if unused else ""
            )
        if isinstance(self.delay, np.timedelta64):
            span = str(self.delay.item()).removesuffix(", 0:00:00")
            otherwise = f"more than {span} after its forecast's time"
        elif self.delay:
            otherwise = f"after {self.delay} more round{'s' * (self.delay > 1)}"
            otherwise += "" if self.time is None else ", and at a later time"
        else:
            otherwise = "by forecasts made at a later time"
        if self.time is None or self.resolved is None:
            hint = "; if they look further ahead than that, give a delay" * (self.delay is None)
            return f"an outcome is used only {otherwise}{hint}"
        gaps = f" or, without one, {otherwise}" if self.delay else ""
        return f"an outcome is used only after its resolved time{gaps}"

    @property
    def clock(self) -> str | None:
        """The dtype of the times, if there are any."""
        return None if self.time is None else str(self.time.dtype)

    @cached_property
    def follows_rows(self) -> bool:
        """Whether each row is simply predicted and then learnt, in the order given."""
        if self.time is None:
            return not self.delay
        return self.sequential and bool((self.time[1:] >= self.time[:-1]).all())

    def known_at(self, rounds: Integers) -> Array:
        """The time after which each outcome may be used: never before its own forecast."""
        assert self.time is not None
        time = self.time[rounds]
        known = time + self.delay if isinstance(self.delay, np.timedelta64) else time
        if self.resolved is None:
            return known
        resolved = self.resolved[rounds]
        return np.where(np.isnan(resolved), known, np.maximum(resolved, time))

    def are_known(self, moment: Any, series: Array | None = None) -> Array:
        """Whether a forecast made at this moment could use each round's outcome."""
        assert self.time is not None
        rounds = np.arange(len(self.time))
        is_known: Array = self.known_at(rounds) < moment
        if not isinstance(self.delay, int) or not self.delay:
            return is_known
        codes = np.zeros(len(rounds), np.int64) if series is None else numbered(series)[0]
        order = np.lexsort((self.time, codes))
        turns = np.argsort(order) - np.searchsorted(codes[order], codes)
        # The forecast takes the turn of the last round at that moment, or else comes after them.
        before, by = (
            np.bincount(codes, each) for each in (self.time < moment, self.time <= moment)
        )
        its_turn = np.maximum(before, by - 1)[codes]
        return np.asarray(is_known & (turns + self._waits(rounds) < its_turn))

    def _waits(self, rounds: Integers) -> Any:
        """How many more rounds each outcome must wait for."""
        waits = self.delay if isinstance(self.delay, int) else 0
        if self.time is None or self.sequential or self.resolved is None:
            return waits
        return waits * np.isnan(self.resolved[rounds])

    def events(
        self,
        rounds: Integers,
        ends: Array,
        is_unfinished: bool = False,
        series: Integers | None = None,
    ) -> Integers:
        """The steps for these rounds, in order: 2t predicts round t and 2t + 1 ends it.

        `ends` says which rounds end: with an outcome, or given up when theirs was due.
        If more rounds are to come, an outcome that the next of them might not know is held back.
        `series` numbers each one's series. All the steps of one come before the next one's.
        """
        series = np.zeros(len(rounds), np.int64) if series is None else series
        is_in_turn = self.follows_rows and ends[rounds].all()
        is_timed = self.time is not None and not self.sequential
        order = np.lexsort(
            (series,) if self.time is None or is_in_turn else (self.time[rounds], series)
        )
        rounds, series = rounds[order], series[order]
        if is_in_turn:
            return (2 * rounds[:, None] + (0, 1)).ravel()
        sizes, turns = np.bincount(series), np.arange(len(rounds))
        due = turns + 1 + self._waits(rounds)  # the first turn that may use each outcome
        known, horizon = turns, np.cumsum(sizes)[series] - is_timed
        if self.time is not None and is_timed:
            # Ranks put the series and the time in one number, so that one search serves them all.
            known, times = self.known_at(rounds), np.unique(self.time[rounds])
            made = series * (len(times) + 1) + np.searchsorted(times, self.time[rounds])
            first_later = series * (len(times) + 1) + np.searchsorted(times, known, "right")
            due = np.maximum(due, np.searchsorted(made, first_later))
        learnt = np.flatnonzero(ends[rounds] & ((due <= horizon) | (not is_unfinished)))
        learnt = learnt[np.lexsort((known[learnt], series[learnt]))]
        steps = np.concatenate([2 * rounds[learnt] + 1, 2 * rounds])
        return steps[np.lexsort((np.append(due[learnt], turns), np.append(series[learnt], series)))]


def count_together(
    events: Integers, timing: Timing, sizes: Integers, together: Integers, series: Integers
) -> int:
    """Write how many rounds are predicted with each, and return the number of such packs.

    They are those that share a series and a time and have a forecast, with no outcome between them.
    """
    places = np.flatnonzero(events % 2 == 0)
    learnt = places - np.arange(len(places))
    is_attended = sizes[events[places] // 2] > 0
    rounds, learnt = events[places][is_attended] // 2, learnt[is_attended]
    if timing.time is None or timing.sequential or not len(rounds):
        return len(rounds)
    time = timing.time[rounds]
    is_apart = (time[1:] != time[:-1]) | (np.diff(learnt) != 0) | (np.diff(series[rounds]) != 0)
    packs = np.cumsum(np.append(False, is_apart))
    together[rounds] = np.bincount(packs)[packs]
    return int(packs[-1]) + 1
