"""Plays a batch through the engine's loop, together with the rounds that were still open."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Sequence

import numpy as np

from marketmix._arrays import Array, Integers
from marketmix._contracts.rule import RuleState, weight_shape
from marketmix._data.timing import Timing, count_together
from marketmix._engine.loop import Playback
from marketmix._engine.player import Player
from marketmix._live.batch import Batch
from marketmix._live.entries import Entries, Entry, Moment, later, moments
from marketmix._live.feed import Feed
from marketmix._live.open_round import OpenRound
from marketmix._live.setup import Setup
from marketmix._live.snapshot import Snapshot, compacted


class CatchUp:
    """One table holds the batch's rounds, and after them the open rounds and changes to those."""

    def __init__(
        self, batch: Batch, feeds: Sequence[Feed], setup: Setup, timing: Timing, memo_size: int
    ) -> None:
        self.batch, self.setup, count = batch, setup, len(batch.forecasts)
        # For each feed and key, the position of the open round, and of the one that it replaces.
        self.carried: dict[Feed, dict[Hashable, int]] = {feed: {} for feed in feeds}
        self.replaced: dict[Feed, list[int]] = {feed: [] for feed in feeds}
        self.extra: list[OpenRound] = []
        entries: list[Entry] = []
        for feed in feeds:
            for key, entry in feed.fed.open.items():
                round = feed.snapshot.open[key].with_memo_of(memo_size)
                if key in feed.changed:
                    self.replaced[feed].append(count + len(entries))
                    self.extra.append(round)
                    entries.append(entry._replace(outcome=math.nan))
                    round = OpenRound._make([*feed.changed[key][1], *round[3:]])
                self.carried[feed][key] = count + len(entries)
                self.extra.append(round)
                entries.append(entry)
        self.rows = batch.rows.extended([round[:3] for round in self.extra])
        self.sizes, self.timing = self.rows.sizes, _extended(timing, entries)
        self.observed = np.append(batch.observed, [entry.outcome for entry in entries])
        annulled = batch.forecasts.annulled
        ended = ~np.isnan(batch.observed) | (False if annulled is None else annulled)
        self.ends = np.append(ended, np.array([entry.has_ended for entry in entries], bool))
        self._has_ended = np.zeros(len(self.ends), bool)
        self.playback = self._playback(memo_size)

    def play(
        self,
        feed: Feed,
        player: Player,
        state: RuleState,
        window: int,
        advance: Callable[[int], None],
    ) -> Snapshot:
        """Take the steps that one run over all the rounds would, as far as they are settled."""
        carried, snapshot, playback = self.carried[feed], feed.snapshot, self.playback
        rounds = np.append(np.array([*carried.values()], np.int64), feed.new)
        events = self.timing.events(rounds, self.ends, is_unfinished=True)
        issued_before = [2 * at for key, at in carried.items() if key not in feed.changed]
        events = events[~np.isin(events, issued_before)] if issued_before else events
        packs = count_together(events, self.timing, self.sizes, playback.together)
        snapshot.restore(state, self.setup)
        state.make_room(
            min(packs, int(np.cumsum(1 - 2 * (events % 2)).max(initial=0)) + len(carried))
        )
        player.restart(state, snapshot.tally)
        playback.run(
            player, np.append(2 * np.array(self.replaced[feed], np.int64) + 1, events), advance
        )
        still_open = self._remember(feed, events[events % 2 == 1] // 2, window)
        return snapshot._replace(
            state=compacted(state.snapshot()),
            sizes=self.setup.sizes,
            tally=player.tally,
            open={key: self._open_round(at) for key, at in still_open.items()},
            has_grown=snapshot.has_grown_to(self.setup),
        )

    def _playback(self, memo_size: int) -> Playback:
        count, context = len(self.batch.forecasts), {}
        for name, given in self.batch.context.items():
            held = [getattr(round, name.removesuffix("s")) for round in self.extra]
            context[name] = np.append(given if len(given) else np.zeros(count), held).astype(int)
        context["together"] = np.append(
            np.ones(count), [each.together for each in self.extra]
        ).astype(int)
        each = math.prod(weight_shape(self.setup.rule, self.setup.game.space))
        playback = Playback(self.rows, self.observed, memo_size, each, context, overlaps=True)
        for at, round in enumerate(self.extra, count):
            playback.predictions[at, : len(round.prediction)] = round.prediction
            playback.memos[at], playback.learnt_before[at] = round.memo, round.learnt_before
        return playback

    def _remember(self, feed: Feed, ended: Integers, window: int) -> dict[Hashable, int]:
        """Move the ended rounds into the window, and return where the open ones are, by key."""
        fed, carried = feed.fed, self.carried[feed]
        for key, (round, _) in feed.changed.items():
            issued = self.playback.predictions[carried[key], : len(fed.open[key].prediction)].copy()
            fed.open[key] = fed.open[key]._replace(prediction=issued)
            feed.revisited[round] = issued, feed.revisited[round][1]
        self._has_ended[ended] = True
        dropped, kept = ended[:-window], ended[-window:]
        staying = np.arange(len(fed.recent))[max(len(fed.recent) + len(kept) - window, 0) :]
        self._forget(feed, len(fed.recent) - len(staying), dropped)
        if self.timing.time is not None:
            timing, learnt = self.timing, ended[~np.isnan(self.observed[ended])]
            known = self.timing.time[learnt] if timing.sequential else timing.known_at(learnt)
            fed.learnt_until = later(fed.learnt_until, _latest(known))
        fed.recent = fed.recent[staying] + self._entries(feed, kept)
        still_open = {key: at for key, at in carried.items() if not self._has_ended[at]}
        fed.open = {key: fed.open[key] for key in still_open}
        if len(opened := feed.new[~self._has_ended[feed.new]]):
            entries = self.batch.entries(opened, self.playback.predictions).rows(self.batch.space)
            entries = entries if self.batch.is_named else _named_by_time(entries, still_open)
            fed.open |= {entry.name: entry for entry in entries}
            still_open |= zip((entry.name for entry in entries), opened.tolist(), strict=True)
        return still_open

    def _entries(self, feed: Feed, rounds: Integers) -> Entries:
        """Those of some rounds, new or carried over, in the order given."""
        is_new = rounds < len(self.batch.forecasts)
        entries = self.batch.entries(rounds[is_new], self.playback.predictions)
        if is_new.all():
            return entries
        held = map(feed.fed.open.__getitem__, self._keys(feed, rounds[~is_new]))
        order = np.argsort(np.argsort(~is_new, kind="stable"))
        return (entries + Entries.of(held, self.timing.clock))[order]

    def _forget(self, feed: Feed, oldest: int, dropped: Integers) -> None:
        """Note that the window's oldest rounds leave it, and that others pass it by."""
        fed, times = feed.fed, self.timing.time
        if times is not None:
            fed.forget([], later(_latest(fed.recent.time[:oldest]), _latest(times[dropped])))
            return
        is_new = dropped < len(self.batch.forecasts)
        names = [*self.batch.names(dropped[is_new]), *self._keys(feed, dropped[~is_new])]
        fed.forget([*fed.recent.name[:oldest], *names], None)

    def _keys(self, feed: Feed, carried: Integers) -> list[Hashable]:
        keys = {at: key for key, at in self.carried[feed].items()}
        return [keys[at] for at in carried.tolist()]

    def _open_round(self, at: int) -> OpenRound:
        playback, count = self.playback, len(self.batch.forecasts)
        rows = self.rows.of_round(at)
        arrays = *rows, playback.predictions[at, : rows[1].shape[1]], playback.memos[at]
        counts = playback.units, playback.horizons, playback.together, playback.learnt_before
        own = self.batch.own_outcomes(at) if at < count else self.extra[at - count].outcomes
        return OpenRound._make(
            [*(each.copy() for each in arrays), *(each.item(at) for each in counts), own]
        )


def _extended(timing: Timing, entries: Sequence[Entry]) -> Timing:
    if timing.time is None:
        return timing
    clock = timing.time.dtype
    resolved = (
        np.full(len(timing.time), None, clock) if timing.resolved is None else timing.resolved
    )
    return Timing(
        np.append(timing.time, np.array([entry.time for entry in entries], clock)),
        np.append(resolved, np.array([entry.resolved for entry in entries], clock)),
        timing.delay,
        timing.sequential,
    )


def _named_by_time(entries: list[Entry], taken: Container[Hashable]) -> list[Entry]:
    """Each named by its time, and by a number that no other at that time has."""
    turns: dict[Moment, Iterator[int]] = defaultdict(itertools.count)
    names = (
        next(name for turn in turns[each.time] if (name := (each.time, turn)) not in taken)
        for each in entries
    )
    return [entry._replace(name=name) for entry, name in zip(entries, names, strict=True)]


def _latest(times: Array) -> Moment:
    """The latest of these times, or None if there are none."""
    return moments(times.max(keepdims=True))[0] if len(times) else None
