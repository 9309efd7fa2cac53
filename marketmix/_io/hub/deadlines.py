"""When a hub's figures became known, and so which of them each deadline could use."""

from typing import NamedTuple

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.durations import Delay
from marketmix._data.revisions import Revisions
from marketmix._data.timing import Timing
from marketmix._io.hub.figures import AS_OF, VALUE
from marketmix._io.hub.outcomes import INDEX, Outcomes
from marketmix._io.hub.rounds import DEADLINE, TARGET_DATE, TIME
from marketmix._io.hub.target_data import USUAL_DELAY_DAYS
from marketmix._io.hub.targets import Target
from marketmix._report.text import counted

_DAY = np.timedelta64(1, "D")
_USUAL_DELAY = USUAL_DELAY_DAYS * _DAY
_LONGEST_DELAY_IN_ROUNDS = 10_000  # which is as good as never, and cannot overflow


class TimedOutcomes(NamedTuple):
    """The outcomes and their times, as `Forecasts` takes them, with a note on what was assumed.

    `are_expected` says whether some figure should have come by the last deadline.
    """

    time: Array
    resolved: Array
    observed: Floats
    revisions: Revisions | None
    are_expected: bool
    note: str


class _Deadlines:
    """The distinct `times` of the forecasts, and the `days` on which those forecasts were due."""

    def __init__(self, rounds: pl.DataFrame) -> None:
        each = rounds.group_by(TIME).agg(pl.min(DEADLINE)).sort(TIME)
        self.times = _as_times(each[TIME])
        # What a rule has learnt stays with it, so no deadline may see more than a later one.
        self.days = np.minimum.accumulate(_as_times(each[DEADLINE])[::-1])[::-1]

    def first_after(self, known: Array) -> Integers:
        """The position of the first deadline after each of these times."""
        return np.asarray(np.searchsorted(self.days, known, side="right"))

    def as_resolved(self, known: Array) -> Array:
        """The times at which figures came, moved so that `Timing` can compare them with `times`.

        `Timing` knows a forecast's time and not its deadline. A forecast's time is after the moved
        time exactly if its deadline is after the given one.
        """
        first = self.first_after(known)
        lead = (self.times - self.days)[np.minimum(first, len(self.times) - 1)]
        resolved, previous = known + lead, self.times[first - 1]
        return np.asarray(np.where(first > 0, np.maximum(resolved, previous), resolved))


def time_outcomes(
    rounds: pl.DataFrame, target: Target, outcomes: Outcomes, delay: Delay | None
) -> TimedOutcomes:
    """Time each outcome so that it is used only by forecasts that were due after it came."""
    deadlines, time = _Deadlines(rounds), _as_times(rounds[TIME])
    wait, last_deadline = _as_duration(delay, deadlines.times), deadlines.days[-1]
    target_dates = _target_dates(rounds, target, last_deadline)
    expected = target_dates + (_USUAL_DELAY if wait is None else wait)

    # These arrays have an entry for each version of each round's outcome.
    round_ids = outcomes.versions[INDEX].to_numpy().astype(np.int64)
    values = outcomes.versions[VALUE].to_numpy()
    released = _release_times(outcomes, wait)
    if wait is not None and not outcomes.has_releases:
        usable = expected[round_ids]
    elif wait is not None:
        usable = np.fmax(released, expected[round_ids])
    elif outcomes.has_releases:
        stated = np.maximum(released, target_dates[round_ids])
        usable = np.where(np.isnat(released), expected[round_ids], stated)
    else:  # an as_of that is no release still shows that the figure had come by then
        usable = np.maximum(np.fmin(released, expected[round_ids]), target_dates[round_ids])

    # Where a round is assigned several values the last stands, so this takes its latest version.
    observed = np.full(len(rounds), np.nan)
    observed[round_ids] = values
    observed[outcomes.unreleased[INDEX].to_numpy()] = outcomes.unreleased[VALUE].to_numpy()

    # A round stays open until its release, so that nothing depends on whether that will come.
    first_known = np.maximum(expected, last_deadline) if outcomes.has_releases else expected.copy()
    latest_first = np.flatnonzero(~np.isnan(values))[::-1]
    first_known[round_ids[latest_first]] = usable[latest_first]

    note = _note(outcomes, wait, is_dated=rounds[TARGET_DATE].count() > 0)
    has_dated_releases = outcomes.has_releases and not np.isnat(released).any()
    if has_dated_releases and (
        deadlines.first_after(expected[round_ids].min()) < deadlines.first_after(released.min())
    ):
        note += (
            f" The first outcome came on {outcomes.versions[AS_OF].min()!s}, so forecasts "
            "that fell due before then learn nothing."
        )
    as_expected = Timing(time, deadlines.as_resolved(expected))
    return TimedOutcomes(
        time=time,
        resolved=deadlines.as_resolved(first_known),
        observed=observed,
        revisions=Revisions.of(round_ids, values, deadlines.first_after(usable), time),
        are_expected=bool(as_expected.are_known(time.max()).any()),
        note=note,
    )


def _as_duration(delay: Delay | None, times: Array) -> np.timedelta64 | None:
    """A delay as a duration. A number counts the hub's rounds, not each place and horizon."""
    if not isinstance(delay, int):
        return delay
    gaps = np.sort(np.diff(times))
    median_gap: np.timedelta64 = gaps[len(gaps) // 2] if len(gaps) else _USUAL_DELAY
    return min(delay, _LONGEST_DELAY_IN_ROUNDS) * median_gap


def _target_dates(rounds: pl.DataFrame, target: Target, last_deadline: np.datetime64) -> Array:
    """Each round's target date. Without one, as for a season's peak, it is the last round's."""
    dates = _as_times(rounds[TARGET_DATE])
    dates[np.isnat(dates)] = np.append(_as_times(target.round_dates), last_deadline).max()
    return dates


def _release_times(outcomes: Outcomes, wait: np.timedelta64 | None) -> Array:
    """The time after which each version was out, or NaT if it has no `as_of`."""
    as_of = _as_times(outcomes.versions[AS_OF])
    if not outcomes.is_backdated:
        return as_of - _DAY  # a release on the day of a deadline is in time for it
    # A backdated release's revisions of older figures come no sooner than its newest figure.
    return as_of if wait is None else as_of + wait


def _as_times(dates: pl.Series) -> Array:
    return dates.cast(pl.Datetime("us")).to_numpy(writable=True)


def _note(outcomes: Outcomes, wait: np.timedelta64 | None, is_dated: bool) -> str:
    if not is_dated:
        return "This target has no date, so no forecast learns from its outcomes."
    days = float((_USUAL_DELAY if wait is None else wait) / _DAY)
    span = counted(int(days), "day") if days.is_integer() else f"{days:g} days"
    if not outcomes.has_releases:
        return (
            f"Outcomes are the latest figures in {outcomes.source}, with no history of releases. "
            "If they were revised, rules learn from better figures than anyone then had. "
            f"Each is assumed to come {span} after its target date; --delay changes that."
        )
    least = f", but no sooner than {span} after its target date" if wait else ""
    note = (
        f"Rules learn from each figure in {outcomes.source} as it stood at each deadline"
        f"{least}, and are scored against the latest."
    )
    if outcomes.is_backdated:
        note += (
            " Each as_of is the last date that its release covers, so the release is assumed to "
            f"come {span if wait else 'the day'} after it; --delay changes that."
        )
    return note
