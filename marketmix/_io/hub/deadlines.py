"""Which figures each of a hub's deadlines could see, in the terms that the engine keeps to."""

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.durations import as_delay
from marketmix._data.revisions import Revisions
from marketmix._io.hub.outcomes import INDEX, Outcomes
from marketmix._io.hub.rounds import DEADLINE, TARGET_DATE, TIME
from marketmix._io.hub.target_data import AS_OF, USUAL_DELAY_DAYS, VALUE
from marketmix._io.hub.targets import Target
from marketmix._report.text import counted

_DAY = np.timedelta64(1, "D")
_USUAL_DELAY = USUAL_DELAY_DAYS * _DAY


class Timed(NamedTuple):
    """`overdue` counts the rounds whose figures should have come by the last deadline."""

    time: Array
    resolved: Array
    observed: Floats
    revisions: Revisions | None
    overdue: int
    note: str


class _Deadlines:
    """The different times of the forecasts, each with the day on which they fell due."""

    def __init__(self, rounds: pl.DataFrame) -> None:
        each = rounds.group_by(TIME).agg(pl.min(DEADLINE)).sort(TIME)
        self.times = _moments(each[TIME])
        # What a rule has learnt stays with it, so no deadline may see more than a later one.
        self.days = np.minimum.accumulate(_moments(each[DEADLINE])[::-1])[::-1]

    def first_after(self, known: Array) -> Integers:
        return np.asarray(np.searchsorted(self.days, known, side="right"))

    def as_resolved(self, known: Array) -> Array:
        """Times that just those forecasts come after whose deadlines come after `known`."""
        turn = self.first_after(known)
        resolved = known + (self.times - self.days)[np.minimum(turn, len(self.times) - 1)]
        return np.asarray(np.where(turn > 0, np.maximum(resolved, self.times[turn - 1]), resolved))


def timed(rounds: pl.DataFrame, target: Target, outcomes: Outcomes, delay: Any) -> Timed:
    """A figure is used only by forecasts that fell due after it came."""
    deadlines, time = _Deadlines(rounds), _moments(rounds[TIME])
    wait, last = _wait(delay, deadlines.times), deadlines.days[-1]
    # A target without a date, such as the season's peak, is known only once all rounds are over.
    dates = _moments(rounds[TARGET_DATE])
    is_dated = ~np.isnat(dates)
    dates[~is_dated] = np.append(_moments(target.round_dates), last).max()
    assumed = dates + (_USUAL_DELAY if wait is None else wait)

    index = outcomes.versions[INDEX].to_numpy().astype(np.int64)
    values = outcomes.versions[VALUE].to_numpy()
    # A release on the day of a deadline is in time for it.
    released = _moments(outcomes.versions[AS_OF]) - _DAY
    if outcomes.is_backdated:  # its revisions of older figures come no sooner than its newest
        released += _DAY if wait is None else _DAY + wait
    if outcomes.has_releases:
        earliest = dates if wait is None else assumed
        seen = np.where(np.isnat(released), assumed[index], np.maximum(released, earliest[index]))
        # A round stays open until its release, so that nothing depends on whether that will come.
        known = np.maximum(assumed, last)
    else:
        seen = assumed[index]
        if wait is None:
            seen = np.maximum(np.fmin(released, seen), dates[index])
        known = assumed.copy()
    observed, given = np.full(len(rounds), np.nan), np.flatnonzero(~np.isnan(values))[::-1]
    observed[index], known[index[given]] = values, seen[given]
    observed[outcomes.unreleased[INDEX].to_numpy()] = outcomes.unreleased[VALUE].to_numpy()
    overdue = int(np.count_nonzero((assumed < last) & (time < time.max())))
    note = _note(outcomes, wait, bool(is_dated.any()))
    if outcomes.has_releases and not np.isnat(released).any():
        is_blind = (deadlines.days > assumed[index].min()) & (deadlines.days <= released.min())
        if is_blind.any():
            note += (
                f" The first outcome came on {outcomes.versions[AS_OF].min()!s}, so forecasts "
                "that fell due before then learn nothing."
            )
    return Timed(
        time,
        deadlines.as_resolved(known),
        observed,
        Revisions.of(index, values, deadlines.first_after(seen), time),
        overdue,
        note,
    )


def _wait(delay: Any, times: Array) -> np.timedelta64 | None:
    """A delay as a duration. A number counts the hub's rounds, not each place and horizon."""
    if not isinstance(wait := as_delay(delay), int):
        return wait
    steps = np.sort(np.diff(times))
    step: np.timedelta64 = steps[len(steps) // 2] if len(steps) else _USUAL_DELAY
    return min(wait, 10_000) * step  # which is as good as never, and cannot overflow


def _moments(dates: pl.Series) -> Array:
    return dates.cast(pl.Datetime("us")).to_numpy(writable=True)


def _note(outcomes: Outcomes, wait: np.timedelta64 | None, is_dated: bool) -> str:
    if not is_dated:
        return "This target has no date, so no forecast learns from its outcomes."
    days = float((_USUAL_DELAY if wait is None else wait) / _DAY)
    span = counted(int(days), "day") if days.is_integer() else f"{days:g} days"
    if outcomes.has_releases:
        least = f", but no sooner than {span} after its target date" if wait else ""
        backdated = (
            " Each as_of is the last date that its release covers, so the release is assumed to "
            f"come {span if wait else 'the day'} after it; --delay changes that."
        )
        return (
            f"Rules learn from each figure in {outcomes.source} as it stood at each deadline"
            f"{least}, and are scored against the latest.{backdated * outcomes.is_backdated}"
        )
    return (
        f"Outcomes are the latest figures in {outcomes.source}, with no history of releases. Each "
        f"is assumed to come {span} after its target date; --delay changes that."
    )
