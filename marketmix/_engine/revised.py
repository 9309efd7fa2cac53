"""Gives each prediction the outcomes as they stood when it was made.

No rule can unlearn an outcome that is revised. So the outcomes are stepped back, one release at a
time, and the rounds before that release are played again. Their predictions replace those that had
seen it. A pass starts from the first outcome that changed, since nothing before it differs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Floats, Ids, Integers
from marketmix._compiled.memory import put_back
from marketmix._data.revisions import Revisions
from marketmix._data.schedule import Schedule
from marketmix._engine.handover import Handover, enter
from marketmix._engine.loop import Playback


class _Pause(NamedTuple):
    """The game before one of a series' steps. An update may write to its round's memo."""

    step: int
    memory: Ids
    open_rounds: Integers
    memos: Floats


def play_as_released(
    schedule: Schedule,
    revisions: Revisions,
    observed: Floats,
    playback: Playback,
    handover: Handover,
    advance: Callable[[int], None],
) -> None:
    """`observed` is the playback's own, which has been played once with the latest outcomes."""
    (steps, bounds), time = schedule.order, schedule.forecasts.time
    assert time is not None
    places = np.empty(len(steps), np.int64)  # of each event, among its series' steps
    places[steps] = np.arange(len(steps)) - np.repeat(bounds[:-1], np.diff(bounds))
    for series, own in revisions.by(schedule.codes):
        events = steps[bounds[series] : bounds[series + 1]]
        rounds = events[events % 2 == 0] // 2
        issued, ended = places[2 * rounds], places[2 * rounds + 1]
        all_ended = np.maximum.accumulate(ended)  # when a round and all before it had ended
        releases, release = np.unique(own.until, return_inverse=True)
        starts = np.full(len(releases), len(events))
        np.minimum.at(starts, release, places[2 * own.rounds + 1])
        ends = np.append(issued, len(events))[np.searchsorted(time[rounds], releases, "right")]
        pauses = list[_Pause]()
        for at, _ in zip(range(len(releases) - 1, -1, -1), own.undo(observed), strict=True):
            if starts[at] >= ends[at]:
                continue
            while pauses and pauses[-1].step > starts[at]:
                pauses.pop()
            if pauses:
                done, memory, open_rounds, playback.memos[open_rounds] = pauses[-1]
                put_back(handover.memory, memory)
            else:
                done = 0
                enter(handover, series)
            needed = starts[:at][(done < starts[:at]) & (starts[:at] < ends[:at])]
            for step in np.unique(needed).tolist() if handover.rewinds else ():
                playback.run(handover.player, events[done:step], advance)
                recent = slice(np.searchsorted(all_ended, step), np.searchsorted(issued, step))
                done, held = step, rounds[recent][step <= ended[recent]]
                pauses.append(_Pause(step, handover.memory.copy(), held, playback.memos[held]))
            playback.run(handover.player, events[done : ends[at]], advance)
