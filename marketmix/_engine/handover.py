"""`Handover`: one player takes many series in turn, with no Python in between if it can."""

from collections.abc import Callable
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Ids, Integers, Matrix
from marketmix._compiled import Struct, kernel, slot, unchecked, without_gil
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._compiled.memory import Memory, kernels_memory, put_back
from marketmix._compiled.stretches import stretches
from marketmix._compiled.struct import reachable
from marketmix._contracts.rule import RuleState
from marketmix._data.timing import Events
from marketmix._engine.loop import Playback, play
from marketmix._engine.player import Player, read_tally, write_tally


class Handover(Struct):
    """Gives each series a fresh state and its own tally. A subclass loads and stores the state.

    The player comes with the first state that `bind` made. Room is made for so many `packs`.
    """

    player: Player
    tallies: Matrix  # a row for each series
    bounds: Integers  # of each series' events
    series: int  # the one in hand
    # If `rewinds`, a kernel makes the state fresh, by putting back the player's opening memory.
    rewinds: bool
    memory: Memory
    opening: Ids

    def __init__(
        self,
        player: Player,
        bind: Callable[[], RuleState],
        packs: int,
        tallies: Floats,
        may_rewind: bool = True,
    ) -> None:
        self.player, self.tallies, self.bounds = player, tallies, np.zeros(1, np.int64)
        self._bind, self._packs = bind, packs
        player.rule.make_room(packs)
        in_python = [part for part in reachable(player) if not part._layout.is_compiled]
        self.rewinds = may_rewind and not in_python
        self.memory = Memory(kernels_memory(player) if self.rewinds else ())
        self.opening, self._checkpoint = self.memory.copy(), None
        # What a rule's own Python methods keep may be anywhere, so that rule is bound afresh.
        if not (self.rewinds or any(isinstance(part, RuleState) for part in in_python)):
            self._checkpoint = Checkpoint(*everything_in(player.rule))

    def run(
        self,
        playback: Playback,
        events: Events,
        advance: Callable[[int], None],
        holds_gil: bool = True,
    ) -> None:
        """Play every series, pausing often enough to hear Ctrl-C."""
        self.bounds, self.series = events.bounds.copy(), 0
        play_some = unchecked(_play_series) if holds_gil else without_gil(_play_series)
        for first, last in stretches(len(events.steps)) if len(events.steps) else [(0, 0)]:
            play_some(playback, self, events.steps, first, last)
            advance(last - first)

    @slot
    def renew(self) -> None:
        """Make the state fresh, from Python."""
        if self._checkpoint:
            self._checkpoint.restore()
        else:
            self.player.rule = self._bind()
            self.player.rule.make_room(self._packs)

    @kernel
    def load(self, series: int) -> None:
        """Give the fresh state what a series has learnt so far."""

    @kernel
    def store(self, series: int) -> None:
        """Keep what a series has learnt."""

    @kernel
    def skip(self, series: int) -> None:
        """Pass over a series that has no events."""


class KeepingStates(Handover):
    """Lists what `take` makes of each series' state at its end."""

    def __init__(self, *given: Any, take: Callable[[RuleState], Any]) -> None:
        super().__init__(*given)
        self._take, self.states = take, list[Any]()

    def store(self, series: int) -> None:
        self.states.append(self._take(self.player.rule))


@kernel
def enter(handover: Handover, series: int) -> None:
    """Put a series in play, as it stood before its events."""
    if handover.rewinds:
        put_back(handover.memory, handover.opening)
    else:
        handover.renew()
    read_tally(handover.player, handover.tallies[series])
    handover.load(series)


@kernel
def _play_series(
    playback: Playback, handover: Handover, steps: Integers, first: int, last: int
) -> None:
    bounds, done = handover.bounds, first
    while handover.series < len(bounds) - 1:
        series = handover.series
        start, end = bounds[series], bounds[series + 1]
        if start == end:
            handover.skip(series)
        else:
            if done == last:
                return
            if done == start:
                enter(handover, series)
            play(playback, handover.player, steps, done, min(end, last))
            if last < end:
                return
            done = end
            write_tally(handover.player, handover.tallies[series])
            handover.store(series)
        handover.series += 1
