"""Plays a batch through the engine's loop, together with the rounds that were still open."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._contracts.rule import weight_shape
from marketmix._data.identity import TIME
from marketmix._data.rows import Rows, offsets_of, spans
from marketmix._data.timing import Events, Timing, count_together
from marketmix._engine.intervals import ends_in
from marketmix._engine.loop import Playback
from marketmix._engine.player import Player
from marketmix._live.digests import digests
from marketmix._live.fed_rounds import StreamRecord
from marketmix._live.learners import Learners, OpenRounds
from marketmix._live.matching import Matching
from marketmix._live.resuming import Resuming
from marketmix._live.setup import Setup


class BatchReplay:
    """One table holds the batch's rounds, then the open ones, then those that changes replace.

    `play` takes the steps that one run over all the rounds would, as far as they are settled.
    """

    def __init__(self, matching: Matching, setup: Setup, keeps_weights: bool) -> None:
        self.matching, self.setup, self.batch = matching, setup, matching.batch
        self.count, self.player = len(self.batch.forecasts), Player(setup.game, setup.bind())
        fed, held = matching.fed, matching.learners.open
        changed = matching.open_at[np.array(list(matching.changed), np.int64)]
        earlier = np.append(np.arange(len(held.series)), changed)  # each one's row in `held`
        self.places = fed.open_places()[earlier]
        self.carried, self.replaced = np.split(
            self.count + np.arange(len(earlier)), [len(held.series)]
        )
        self.is_issued = np.zeros(self.count + len(earlier), bool)  # by this batch
        self.is_issued[matching.new] = self.is_issued[self.carried[changed]] = True

        self.table = self.batch.as_fed(fed) + fed[self.places]
        self.table.outcome[self.replaced] = np.nan
        versions = earlier.copy()
        versions[changed] = len(held.series) + np.arange(len(changed))
        renewed = held.rows.extended(Rows.of(list(matching.changed.values())))
        self.rows = self.batch.rows.extended(renewed.take(versions))
        time, record = self.table.labels.get(TIME), matching.record
        resolved = None if time is None else self.table.resolved
        self.timing = Timing(time, resolved, record.delay, record.sequential)
        self.playback = self._playback(held, earlier, keeps_weights)

    def play(self, advance: Callable[[int], None]) -> tuple[Learners, StreamRecord]:
        """Every series' learner afterwards, and what the stream is to remember."""
        before, series = self.matching.learners, self.table.series
        in_play = np.append(self.carried, self.matching.new)
        is_affected = np.zeros(len(before.series), bool)
        is_affected[series[self.matching.new]] = True
        is_affected[self.matching.fed.series[self.matching.places]] = True
        rounds = in_play[is_affected[series[in_play]]]
        steps = self.timing.events(rounds, self.table.has_ended, True, series[rounds])
        steps = steps[(steps % 2 == 1) | self.is_issued[steps // 2]]
        ended, sizes = steps[steps % 2 == 1] // 2, self.rows.sizes
        packs = count_together(steps, self.timing, sizes, self.playback.together, series)
        if len(self.replaced):  # each is given up before anything else in its series
            steps = np.append(2 * self.replaced + 1, steps)
            steps = steps[np.argsort(series[steps // 2], kind="stable")]
        events = Events(
            steps, offsets_of(np.bincount(series[steps // 2], minlength=len(is_affected)))
        )
        room = min(packs, events.most_open() + int(before.tally.open.max()))
        handover = Resuming(self.player, self.setup, before, room)
        handover.run(self.playback, events, advance)
        still_open = np.setdiff1d(in_play, ended, assume_unique=True)
        after = before._replace(
            learnt=handover.learnt(),
            tallies=handover.tallies,
            has_grown=before.have_grown_to(self.setup),
            open=self._open(still_open[np.argsort(series[still_open], kind="stable")]),
            keys=(),
        )
        return after, self._record(ended, still_open)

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

    def _playback(self, held: OpenRounds, earlier: Integers, keeps_weights: bool) -> Playback:
        given: dict[str, int | Integers] = {"units": 0, "horizons": 0, "together": 1}
        given |= {name: each for name, each in self.batch.context.items() if len(each)}
        context = {
            name: np.append(np.broadcast_to(each, self.count), column)
            for (name, each), column in zip(given.items(), held.counts[earlier].T, strict=False)
        }
        playback = Playback(
            self.rows,
            self.table.outcome,
            self.player.rule.memo_size,
            math.prod(weight_shape(self.setup.rule, self.setup.game.space)),
            context,
            keeps_memos=True,
            keeps_weights=keeps_weights,
        )
        # A wider game may have made predictions and memos longer.
        playback.predictions[self.count :, : held.predictions.shape[1]] = held.predictions[earlier]
        playback.memos[self.count :, : held.memos.shape[1]] = held.memos[earlier]
        playback.learnt_before[self.count :] = held.counts[earlier, -1]
        return playback

    def _issued(self) -> Floats:
        playback = self.playback
        return np.hstack([playback.predictions, ends_in(playback.memos, self.setup.coverages)])

    def _open(self, rounds: Integers) -> OpenRounds:
        playback, rows = self.playback, self.rows.take(rounds)
        counts = playback.units, playback.horizons, playback.together, playback.learnt_before
        return OpenRounds(
            self.table.series[rounds],
            attrs.evolve(rows, ids=rows.experts),  # the pool may grow
            playback.predictions[rounds],
            playback.memos[rounds],
            np.column_stack([each[rounds] for each in counts]),
            self.table.outcomes[rounds],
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
