"""`RoundsInPlay`: one learner's rule and open rounds. Each change is made whole or not at all."""

import itertools
import math
from collections.abc import Hashable, Mapping
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._compiled import unchecked
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._compiled.struct import calls_python, link_all
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Guarantee, weight_shape
from marketmix._data.one_round import have_labels_or_masks
from marketmix._engine.bounds import depends_on_state, guarantee, held_against
from marketmix._engine.intervals import ends_in, without_intervals
from marketmix._engine.player import Player
from marketmix._interrupts import uninterrupted
from marketmix._live import round_buffer
from marketmix._live.regret import CountingRegret
from marketmix._live.round_buffer import RoundBuffer, packed, unpacked
from marketmix._live.setup import Setup
from marketmix._live.snapshot import OpenRound, Snapshot
from marketmix._pickling import pickled_by_value

# An open round as one vector, and its outcomes if they are its own.
Packed = tuple[Vector, tuple[Hashable, ...]]

_ENTRY_POINTS = ("pack_inbox", "issue_packed", "learn_packed")
# A mapping by name is laid out over the whole pool only if it holds at least this share of it.
_LEAST_NAMED = 0.05


class RoundsInPlay:
    """When the setup grows, a new one takes its place."""

    def __init__(self, setup: Setup, start: Snapshot) -> None:
        self.setup, self.start = setup, start._replace(state=None, open={})
        self.game = game = attrs.evolve(setup.game, has_grown=start.has_grown_to(setup))
        whole = attrs.evolve(setup, game=game).bind()
        self.state = without_intervals(whole.inner if isinstance(whole, CountingRegret) else whole)
        start.restore(whole, setup)
        self.player = Player(game, whole)
        self.player.tally = start.tally
        self.state.make_room(1)
        self.memo_size, self.lends_slices = whole.memo_size, whole.tracks_open_rounds
        self.latest: Vector | list[Vector] = []  # the packed round or rounds last predicted
        self.open: dict[Hashable, Packed] = {
            key: (packed(each.with_memo_of(self.memo_size)), each.outcomes)
            for key, each in start.open.items()
        }
        self.weight_shape = weight_shape(setup.rule, game.space)
        each, allows_absence = math.prod(self.weight_shape), not setup.rule.absence_objection()
        self.buffer = RoundBuffer(game, self.player, each, allows_absence)
        self.packed_size = self.buffer.packed_size
        # Python code can fail or be interrupted half-way, and compiled code cannot.
        self.calls_python = calls_python(self.player)
        self.may_object = type(game.loss).objection is not Loss.objection
        probe = np.full((1, game.space.width), 1 / game.space.width)
        self.needs_preparing = game.loss.prepare(probe) is not probe
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        kept = vars(self).keys() - {*_ENTRY_POINTS, "inbox", "issued"}
        return {name: pickled_by_value(getattr(self, name)) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also find the entry points and views now, so that no round has to."""
        vars(self).update(state)
        link_all(self.player)
        self.pack_inbox = unchecked(round_buffer.pack_inbox)
        self.issue_packed = unchecked(round_buffer.issue_packed)
        self.learn_packed = unchecked(round_buffer.learn_packed)
        shape = self.buffer.inbox.shape[: 1 + len(self.game.space.shape)]
        self.inbox, self.issued = self.buffer.inbox.reshape(shape), self.buffer.issued

    @property
    def earned(self) -> Guarantee:
        """The rule's bound, where the conditions of its theorem have held."""
        if reason := self.start.lost_bound or self.setup.lost_bound:
            return Guarantee(reason=reason)
        rule = self.setup.rule
        states = [self.state.snapshot()] if depends_on_state(rule) else []
        return guarantee(rule, self.game, np.array([self.player.tally]), states)

    @property
    def guarantee(self) -> Guarantee:
        """The same, unless the regret has broken it."""
        if not isinstance(counting := self.player.rule, CountingRegret):
            return self.earned
        rule, (now, highest) = self.setup.rule, counting.regret
        regret = now if depends_on_state(rule) else highest  # a constant bound holds at all times
        return held_against(regret, self.earned, rule, self.game, self.player.learnt)

    def snapshot(self) -> Snapshot:
        return self.start._replace(
            state=self.player.rule.snapshot(),
            sizes=self.setup.sizes,
            tally=self.player.tally,
            open={
                key: unpacked(record, self.memo_size, own)
                for key, (record, own) in self.open.items()
            },
            has_grown=self.game.has_grown,
        )

    def _fill_inbox(self, forecasts: Any) -> bool:
        """Put plain numbers in the inbox, unless Python must see to them; or say no."""
        if self.needs_preparing or self.calls_python:
            return False
        inbox = self.inbox
        try:
            if type(forecasts) is not np.ndarray:
                if type(forecasts) is dict:
                    forecasts = self._in_order(forecasts)
                if type(forecasts) not in (list, tuple) or (
                    inbox.ndim > 1 and have_labels_or_masks(forecasts)
                ):
                    return False
                forecasts = np.asarray(forecasts)
        except (KeyError, ValueError):
            return False
        if forecasts.shape != inbox.shape or forecasts.dtype.kind not in "fi":
            return False
        inbox[...] = forecasts
        return True

    def _fill_confidence(self, given: Any) -> bool:
        room = self.buffer.confidence
        is_plain = type(given) is np.ndarray and (given.shape, given.dtype) == (room.shape, float)
        if is_plain:
            room[:] = given
        return is_plain

    def _in_order(self, named: dict[Hashable, Any]) -> list[Any] | None:
        pool = self.setup.positions
        if len(named) == len(pool):
            return list(map(named.__getitem__, pool))
        if len(named) < _LEAST_NAMED * len(pool) or not named.keys() <= pool.keys():
            return None
        absent = math.nan if self.inbox.ndim == 1 else [math.nan] * self.buffer.inbox.shape[1]
        return list(map(named.get, pool, itertools.repeat(absent)))

    def pack_if_plain(
        self, forecasts: Any, confidence: Any, unit: Hashable, horizon: Hashable
    ) -> Vector | None:
        """The round, packed, if it is sound and brings no new expert, unit or horizon."""
        units, horizons = self.setup.context_positions
        try:
            place = units[unit], horizons[horizon]
        except (KeyError, TypeError):
            return None
        is_weighed = confidence is not None
        if not self._fill_inbox(forecasts) or (
            is_weighed and not self._fill_confidence(confidence)
        ):
            return None
        record = np.zeros(self.packed_size)
        used = self.pack_inbox(self.buffer, record, *place, is_weighed)
        if 4 * used > len(record):  # or else the room for the absent would be held on to
            return record
        return record[:used].copy() if used else None

    def issue_if_plain(
        self, forecasts: Any, key: Hashable, confidence: Any, unit: Hashable, horizon: Hashable
    ) -> bool:
        """Predict a plain round into `issued`, unless another is in its way; or say no."""
        try:
            if key in self.open:
                return False
        except TypeError:
            return False
        if (record := self.pack_if_plain(forecasts, confidence, unit, horizon)) is None:
            return False
        if self.lends_slices:
            self.state.make_room(1)
        opening = self.open.__setitem__, key, (record, ())
        uninterrupted((self.issue_packed, self.buffer, record), opening)
        self.latest = record
        return True

    def issue(self, rounds: Mapping[Hashable, Packed]) -> list[Vector]:
        """Predict these rounds together. They replace any that have their keys."""
        records = [record for record, _ in rounds.values()]
        together = sum(record[round_buffer.SIZE] > 0 for record in records)
        self.state.make_room(1)
        steps = [self._giving_up(key) for key in rounds if key in self.open]
        for record in records:
            record[round_buffer.TOGETHER] = together
            steps.append((self.issue_packed, self.buffer, record))
        self._change(*steps, (self.open.update, rounds))
        self.latest = records
        return [round_buffer.prediction_in(record, self.memo_size) for record in records]

    def latest_ends(self) -> Floats:
        """The ends of the intervals of the round last predicted, or a row for each of several."""
        latest, size = self.latest, self.memo_size
        if isinstance(latest, list):
            memos = np.reshape([round_buffer.memo_in(each, size) for each in latest], (-1, size))
            return ends_in(memos, self.setup.coverages)
        return ends_in(round_buffer.memo_in(latest, size), self.setup.coverages)

    def learn(self, key: Hashable, outcome: float) -> None:
        """End an open round with its outcome."""
        record = self.open[key][0]
        self._change((self.learn_packed, self.buffer, record, outcome), (self.open.pop, key))

    def give_up(self, key: Hashable) -> None:
        """End an open round without one."""
        self._change(self._giving_up(key), (self.open.pop, key))

    def weights(self) -> Floats:
        """Those of a round that has everyone present, and that borrows nothing."""
        shape, state = self.buffer.inbox.shape, self.state
        level = 1 / shape[1] if self.game.space.outcomes else self.player.last_outcome
        record = self.pack(self.buffer.everyone, np.full(shape, level), np.ones(shape[0]))
        record[round_buffer.TOGETHER] = not self.lends_slices
        state.make_room(1)
        with Checkpoint(*(everything_in(state) if self.lends_slices else ())) as before:
            unchecked(round_buffer.peek)(self.buffer, record)
            before.restore()
        return self.buffer.weights.reshape(-1, *self.weight_shape).copy()

    def pack(self, experts: Any, forecasts: Floats, confidence: Floats, *context: int) -> Vector:
        """A round that has yet to be issued. Its context is its unit and horizon."""
        room = np.zeros(forecasts.shape[1]), np.zeros(self.memo_size)
        return packed(OpenRound(experts, forecasts, confidence, *room, *context))  # type: ignore[arg-type]

    def _giving_up(self, key: Hashable) -> tuple[Any, ...]:
        return unchecked(round_buffer.give_up_packed), self.buffer, self.open[key][0]

    def _change(self, *steps: tuple[Any, ...]) -> None:
        """Take steps, of which only the last may change `open`."""
        if not self.calls_python:
            uninterrupted(*steps)
            return
        before, finished = Checkpoint(*everything_in(self.buffer)), list[bool]()
        try:
            uninterrupted(*steps, (finished.append, True))
        except BaseException:
            if not finished:
                before.restore()
            raise
