"""`Resuming`: a handover in which each series carries on from what it had learnt."""

import numpy as np

from marketmix._arrays import Array, Ids, Integers
from marketmix._compiled import kernel, set_without_copying, slot
from marketmix._compiled.memory import Memory, put_back, save
from marketmix._contracts.rule import RuleState
from marketmix._engine.handover import Handover
from marketmix._engine.player import Player
from marketmix._live.learners import Learners
from marketmix._live.learnt import Learnt, differences, learnt_memory
from marketmix._live.setup import Setup

# Unused room takes no memory, while a kernel's first call to Python for more takes half a second.
_MOST_SPARE_WORDS = 2**25
# With more open rounds than this in a series, a row of weights for each might be far too many.
_MOST_HELD = 100


class Resuming(Handover):
    """Kernels move the words of a state that has the present form. Python sees to any other."""

    own_form: int  # −1 if only Python can take the state's snapshot
    base: Integers
    learnt_memory: Memory
    flat: Integers
    flat_halves: Ids  # the same memory
    # The fields of `Learnt`, before and after.
    old_form_of: Integers
    old_offsets: Integers
    old_positions: Ids
    old_words: Integers
    form_of: Integers
    offsets: Integers
    positions: Ids
    words: Integers

    def __init__(self, player: Player, setup: Setup, before: Learners, packs: int) -> None:
        views, old = _memory_for_all(player.rule, setup, before, packs), before.learnt
        super().__init__(player, setup.bind, packs, before.tallies.copy(), views is not None)
        self._setup, self._before, self._forms, self.own_form = setup, before, list(old.forms), -1
        if self.rewinds:
            self.own_form = differences(self._forms, player.rule.snapshot(), setup.sizes)[0]
        self.base = self._forms[max(self.own_form, 0)].base
        self.learnt_memory, self.flat = (
            Memory(views if views and self.rewinds else ()),
            self.base.copy(),
        )
        self.flat_halves = self.flat.view(np.uint32)
        set_without_copying(self, **{f"old_{x}": getattr(old, x) for x in old._fields[1:]})
        self.form_of, self.offsets = old.form_of.copy(), np.zeros_like(old.offsets)
        room = len(old.words) + min(len(old.form_of) * len(self.base), _MOST_SPARE_WORDS)
        self.positions, self.words = np.empty(room, np.uint32), np.empty(room, np.int64)

    def learnt(self) -> Learnt:
        """What every series has learnt, once all have been played."""
        positions, words = self.positions[: self.offsets[-1]], self.words[: self.offsets[-1]]
        return Learnt(tuple(self._forms), self.form_of, self.offsets, positions, words)

    @kernel
    def load(self, series: int) -> None:
        if self.old_form_of[series] == self.own_form:
            flat, base = self.flat, self.base
            for at in range(len(flat)):
                flat[at] = base[at]
            for at in range(self.old_offsets[series], self.old_offsets[series + 1]):
                flat[self.old_positions[at]] = self.old_words[at]
            put_back(self.learnt_memory, self.flat_halves)
        elif self.old_form_of[series]:
            self.restore(series)

    @kernel
    def store(self, series: int) -> None:
        if self.own_form < 0:
            self.take_snapshot(series)
            return
        flat, base, used = self.flat, self.base, self.offsets[series]
        save(self.learnt_memory, self.flat_halves)
        if used + len(flat) > len(self.words):
            self.make_room(series, len(flat))
        positions, words = self.positions, self.words
        for at in range(len(flat)):
            positions[used], words[used] = at, flat[at]
            used += flat[at] != base[at]
        self.form_of[series], self.offsets[series + 1] = self.own_form, used

    @kernel
    def skip(self, series: int) -> None:
        first, used = self.old_offsets[series], self.offsets[series]
        count = self.old_offsets[series + 1] - first
        if used + count > len(self.words):
            self.make_room(series, count)
        for at in range(count):
            self.positions[used + at] = self.old_positions[first + at]
            self.words[used + at] = self.old_words[first + at]
        self.offsets[series + 1] = used + count

    @slot
    def restore(self, series: int) -> None:
        self._before.without_rounds(series).restore(self.player.rule, self._setup)
        if not self.rewinds:
            self.player.rule.make_room(self._packs)

    @slot
    def take_snapshot(self, series: int) -> None:
        state, used = self.player.rule.snapshot(), self.offsets[series]
        self.form_of[series], positions, words = differences(self._forms, state, self._setup.sizes)
        if used + len(words) > len(self.words):
            self.make_room(series, len(words))
        end = self.offsets[series + 1] = used + len(words)
        self.positions[used:end], self.words[used:end] = positions, words

    @slot
    def make_room(self, series: int, count: int) -> None:
        """Allocate for so many more words of a series, and as many again."""
        used = self.offsets[series]
        for name in ("positions", "words"):
            grown = np.empty(2 * (used + count), getattr(self, name).dtype)
            grown[:used] = getattr(self, name)[:used]
            setattr(self, name, grown)


def _memory_for_all(
    fresh: RuleState, setup: Setup, before: Learners, packs: int
) -> list[Array] | None:
    """Its `learnt_memory`, with room for any series so that no array moves; None if too much."""
    if fresh.tracks_open_rounds:
        held = int(before.tally.open.max())
        if held > _MOST_HELD or learnt_memory(fresh) is None:
            return None
        # With as much room as before, the saved form stays the present one.
        blank, packs = fresh.snapshot(), packs + held
        for series in before.learnt.one_of_each_form():
            before.without_rounds(series).restore(fresh, setup)
        fresh.restore(blank)
    fresh.make_room(packs)
    return learnt_memory(fresh)
