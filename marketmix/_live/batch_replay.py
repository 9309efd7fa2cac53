"""Plays a batch through the engine's loop, together with the rounds that were still open."""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.rule import RuleState, weight_shape
from marketmix._data.identity import NAME, TIME
from marketmix._data.rows import spans
from marketmix._data.timing import Timing, count_together
from marketmix._engine.intervals import ends_in
from marketmix._engine.loop import Playback
from marketmix._engine.player import Player, fresh_states
from marketmix._live.digests import digests
from marketmix._live.fed_rounds import StreamRecord
from marketmix._live.matching import Matching
from marketmix._live.regret import counting_regret, regret_in
from marketmix._live.setup import Setup
from marketmix._live.snapshot import OpenRound, Snapshot, compacted


class BatchReplay:
    """One table holds the batch's rounds, then the open ones, then those that changes replace.

    `play` takes the steps that one run over all the rounds would, as far as they are settled.
    """

    def __init__(self, matching: Matching, setup: Setup, keeps_weights: bool) -> None:
        self.matching, self.setup, self.batch = matching, setup, matching.batch
        self.count = len(self.batch.forecasts)
        self.states = fresh_states(setup.rule, setup.game, setup.coverages)
        self.player = Player(setup.game, next(self.states))
        memo_size, fed = self.player.rule.memo_size, matching.fed
        held = {at: each.with_memo_of(memo_size) for at, each in matching.open_rounds().items()}
        self.places = np.array([*held, *matching.changed], np.int64)
        renewed = {
            at: OpenRound._make([*rows, *held[at][3:]]) for at, rows in matching.changed.items()
        }
        self.earlier = [*(held | renewed).values(), *map(held.__getitem__, matching.changed)]
        self.carried = self.count + np.arange(len(held))
        self.replaced = self.count + np.arange(len(held), len(self.places))
        self.is_issued = np.zeros(self.count + len(self.places), bool)  # by this batch
        self.is_issued[matching.new] = True
        self.is_issued[self.carried] = np.isin(self.places[: len(held)], self.places[len(held) :])

        self.table = self.batch.as_fed(fed) + fed[self.places]
        self.table.outcome[self.replaced] = np.nan
        self.rows = self.batch.rows.extended([each[:3] for each in self.earlier])
        time, record = self.table.labels.get(TIME), matching.record
        resolved = None if time is None else self.table.resolved
        self.timing = Timing(time, resolved, record.delay, record.sequential)
        self.playback = self._playback(memo_size, keeps_weights)

    def play(self, advance: Callable[[int], None]) -> tuple[list[Snapshot], StreamRecord]:
        """Every series' learner afterwards, and what the stream is to remember."""
        matching, table, snapshots = self.matching, self.table, list(self.matching.snapshots)
        ends, sizes = table.has_ended, self.rows.sizes
        in_play = self._by_series(np.append(self.carried, matching.new))
        replaced, ended = self._by_series(self.replaced), [np.empty(0, np.int64)]
        is_open = np.ones(len(table), bool)
        affected = np.union1d(table.series[matching.new], matching.fed.series[matching.places])
        for series, state in zip(affected.tolist(), self._each_state(), strict=False):
            rounds, snapshot = in_play[series], snapshots[series]
            events = self.timing.events(rounds, ends, is_unfinished=True)
            events = events[(events % 2 == 1) | self.is_issued[events // 2]]
            packs = count_together(events, self.timing, sizes, self.playback.together)
            most_open = int(np.cumsum(1 - 2 * (events % 2)).max(initial=0)) + len(snapshot.open)
            snapshot.restore(state, self.setup)
            state.make_room(min(packs, most_open))
            self.player.restart(counting_regret(state, self.setup, snapshot), snapshot.tally)
            self.playback.run(self.player, np.append(2 * replaced[series] + 1, events), advance)
            ended.append(events[events % 2 == 1] // 2)
            is_open[ended[-1]] = False
            snapshots[series] = snapshot._replace(
                state=compacted(state.snapshot()),
                sizes=self.setup.sizes,
                tally=self.player.tally,
                regret=compacted(regret_in(self.player.rule)),
                open=self._still_open(snapshot, rounds, is_open[rounds]),
                has_grown=snapshot.has_grown_to(self.setup),
            )
        played = np.append(self.carried, matching.new)
        return snapshots, self._record(np.concatenate(ended), played[is_open[played]])

    def predictions(self) -> Floats:
        """A row for each of the batch's rounds, by the stream's outcomes or by its own.

        The ends of any intervals follow the prediction.
        """
        matching, predictions = self.matching, self._issued()
        earlier = matching.fed.widened({}, predictions.shape[1]).prediction
        earlier[self.places[: len(self.carried)]] = predictions[self.carried]
        issued = predictions[: self.count].copy()
        issued[matching.repeated] = earlier[matching.places]
        if self.batch.space.own_widths:
            for round, own in zip(
                matching.repeated.tolist(), matching.fed.outcomes[matching.places], strict=True
            ):
                columns = self.batch.seen_as(round, own)[2]
                issued[round, : len(columns)] = issued[round, columns]
        return issued

    def weights(self) -> tuple[Integers, Integers, Floats]:
        """For each forecast in a round predicted now: its round in the batch, expert and weight."""
        issued, in_batch = (
            np.flatnonzero(self.is_issued),
            np.zeros(len(self.matching.fed), np.int64),
        )
        in_batch[self.matching.places] = self.matching.repeated
        rounds = np.append(np.arange(self.count), in_batch[self.places])[issued]
        issued, rounds = issued[np.argsort(rounds)], np.sort(rounds)
        sizes = self.rows.sizes[issued]
        rows = spans(self.rows.offsets[issued], sizes)
        shape = weight_shape(self.setup.rule, self.setup.game.space)
        weights = self.playback.weights.reshape(-1, *shape)[rows]
        return np.repeat(rounds, sizes), self.rows.experts[rows].astype(np.int64), weights

    def _playback(self, memo_size: int, keeps_weights: bool) -> Playback:
        context = {}
        for name, given in (self.batch.context | {"together": np.ones(self.count)}).items():
            held = [getattr(round, name.removesuffix("s")) for round in self.earlier]
            context[name] = np.append(given if len(given) else np.zeros(self.count), held).astype(
                int
            )
        each = math.prod(weight_shape(self.setup.rule, self.setup.game.space))
        playback = Playback(
            self.rows,
            self.table.outcome,
            memo_size,
            each,
            context,
            keeps_memos=True,
            keeps_weights=keeps_weights,
        )
        for at, round in enumerate(self.earlier, self.count):
            playback.predictions[at, : len(round.prediction)] = round.prediction
            playback.memos[at], playback.learnt_before[at] = round.memo, round.learnt_before
        return playback

    def _issued(self) -> Floats:
        playback = self.playback
        return np.hstack([playback.predictions, ends_in(playback.memos, self.setup.coverages)])

    def _each_state(self) -> Iterator[RuleState]:
        return itertools.chain([self.player.rule], self.states)

    def _by_series(self, rounds: Integers) -> list[Integers]:
        series = self.table.series[rounds]
        sizes = np.bincount(series, minlength=len(self.matching.snapshots))
        return np.split(rounds[np.argsort(series, kind="stable")], np.cumsum(sizes)[:-1])

    def _still_open(
        self, before: Snapshot, rounds: Integers, is_open: Array
    ) -> dict[Hashable, OpenRound]:
        """A series' open rounds, which come first among its `rounds` and keep their keys."""
        carried = zip(before.open, rounds.tolist(), is_open, strict=False)
        found = {key: self._open_round(at) for key, at, is_kept in carried if is_kept}
        turns: dict[Hashable, Iterator[int]] = {}
        for at in rounds[len(before.open) :][is_open[len(before.open) :]].tolist():
            # A learner knows the round by its name or else its time, numbered if that is shared.
            if NAME in self.batch.key:
                key = label = self.batch.names[at]
            else:
                time = self.batch.labels[TIME][at]
                key, label = None, str(time) if time.dtype.kind == "M" else float(time)
            while key is None or key in found:
                key = label, next(turns.setdefault(label, itertools.count()))
            found[key] = self._open_round(at)
        return found

    def _open_round(self, at: int) -> OpenRound:
        playback, rows = self.playback, self.rows.of_round(at)
        arrays = *rows, playback.predictions[at, : rows[1].shape[1]], playback.memos[at]
        counts = playback.units, playback.horizons, playback.together, playback.learnt_before
        return OpenRound._make(
            [
                *(each.copy() for each in arrays),
                *(x.item(at) for x in counts),
                self.table.outcomes[at],
            ]
        )

    def _record(self, ended: Integers, still_open: Integers) -> StreamRecord:
        record, fed, table = self.matching.record, self.matching.fed, self.table
        learnt_until = record.learnt_until.copy()
        if (time := self.timing.time) is not None:
            learnt = ended[~np.isnan(table.outcome[ended])]
            known = time[learnt] if self.timing.sequential else self.timing.known_at(learnt)
            np.fmax.at(learnt_until, table.series[learnt], known)
        recent = fed[~fed.is_open]
        table = attrs.evolve(table, prediction=self._issued())
        order = np.append(len(table) + np.arange(len(recent)), ended)
        record, kept = record.with_rounds(table + recent, order, still_open)
        # Only the rounds that stay in the window need a digest.
        record.rounds.digest[kept < self.count] = digests(self.batch.rows, kept[kept < self.count])
        return record._replace(learnt_until=learnt_until)
