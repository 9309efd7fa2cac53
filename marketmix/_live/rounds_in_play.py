"""`RoundsInPlay`: one learner's rule and open rounds. Each change is made whole or not at all."""

import math
from collections.abc import Hashable, Mapping
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._compiled import unchecked
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._compiled.struct import link_all, reachable
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Guarantee, weight_shape
from marketmix._data.one_round import have_labels_or_masks
from marketmix._engine.bounds import guarantee
from marketmix._engine.player import Player
from marketmix._interrupts import uninterrupted
from marketmix._live import round_buffer
from marketmix._live.open_round import OpenRound
from marketmix._live.round_buffer import RoundBuffer, give_up_round, show_other
from marketmix._live.setup import Setup
from marketmix._live.snapshot import Snapshot, compacted
from marketmix._pickling import pickled_by_value


class RoundsInPlay:
    """When the setup grows, a new one takes its place."""

    def __init__(self, setup: Setup, start: Snapshot) -> None:
        self.setup, self.start = setup, start._replace(state=None, open={})
        self.game = game = attrs.evolve(setup.game, has_grown=start.has_grown_to(setup))
        self.state = setup.rule.bind(game)
        self.player = Player(game, self.state)
        start.restore(self.state, setup)
        self.player.restart(self.state, start.tally)
        self.state.make_room(1)
        self.open = {
            key: each.with_memo_of(self.state.memo_size) for key, each in start.open.items()
        }
        self.weight_shape = weight_shape(setup.rule, game.space)
        self.buffer = RoundBuffer(game, self.player, math.prod(self.weight_shape))
        # Python code can fail or be interrupted half-way, and compiled code cannot.
        self.calls_python = not all(part._layout.is_compiled for part in reachable(self.player))
        self.may_object = type(game.loss).objection is not Loss.objection
        probe = np.full((1, game.space.width), 1 / game.space.width)
        self.needs_preparing = game.loss.prepare(probe) is not probe
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        kept = vars(self).keys() - {"issue_usual", "learn_usual", "inbox", "issued"}
        return {name: pickled_by_value(getattr(self, name)) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also find the entry points and views now, so that the usual round need not."""
        vars(self).update(state)
        link_all(self.player)
        self.issue_usual = unchecked(round_buffer.issue_usual)
        self.learn_usual = unchecked(round_buffer.learn_usual)
        shape = self.buffer.inbox.shape[: 1 + len(self.game.space.shape)]
        self.inbox, self.issued = self.buffer.inbox.reshape(shape), self.buffer.usual.prediction

    @property
    def keys(self) -> list[Hashable]:
        return [*self.open, *[None] * self.buffer.is_open]

    @property
    def guarantee(self) -> Guarantee:
        if reason := self.start.lost_bound or self.setup.lost_bound:
            return Guarantee(reason=reason)
        return guarantee(self.setup.rule, self.game, [self.player.tally])

    def find(self, key: Hashable) -> OpenRound | None:
        if key is None and self.buffer.is_open:
            return self.buffer.copy_of_usual()
        return self.open.get(key)

    def snapshot(self) -> Snapshot:
        return self.start._replace(
            state=compacted(self.state.snapshot()),
            sizes=self.setup.sizes,
            tally=self.player.tally,
            open={key: found for key in self.keys if (found := self.find(key))},
            has_grown=self.game.has_grown,
        )

    def issue_if_usual(self, forecasts: Any) -> bool:
        """Predict the usual round, which has everyone present and nothing wrong; or say no."""
        inbox = self.inbox
        try:
            if type(forecasts) is not np.ndarray:
                if type(forecasts) is dict and len(forecasts) == len(inbox):
                    forecasts = list(map(forecasts.__getitem__, self.setup.experts))
                if type(forecasts) not in (list, tuple) or (
                    inbox.ndim > 1 and have_labels_or_masks(forecasts)
                ):
                    return False
                forecasts = np.asarray(forecasts)
        except (KeyError, ValueError):
            return False
        if forecasts.shape != inbox.shape or forecasts.dtype.kind not in "fi":
            return False
        if self.needs_preparing or self.calls_python or None in self.open:
            return False
        inbox[...] = forecasts
        return self.issue_usual(self.buffer)

    def issue(self, rounds: Mapping[Hashable, OpenRound]) -> None:
        """Fill in these rounds' predictions and memos. They replace any that have their keys."""
        replaced = {key: found for key in rounds if (found := self.find(key))}
        self.state.make_room(2)  # one for these, and one for the usual round
        steps = [self._giving_up(key, round) for key, round in replaced.items()]
        for round in rounds.values():
            steps += [self._showing(round), (unchecked(round_buffer.issue_other), self.buffer)]
        self._change(*steps, (self.open.update, rounds))

    def learn(self, key: Hashable, round: OpenRound, outcome: float) -> None:
        if key not in self.open:
            return self._change((self.learn_usual, self.buffer, outcome))
        learning = unchecked(round_buffer.learn_other), self.buffer, outcome, round.learnt_before
        return self._change(self._showing(round), learning, (self.open.pop, key))

    def give_up(self, key: Hashable, round: OpenRound) -> None:
        self._change(self._giving_up(key, round), (self.open.pop, key, None))

    def weights(self) -> Floats:
        """Those of a round that has everyone present, and that borrows nothing."""
        usual, state = self.buffer.usual, self.state
        level = 1 / len(usual.prediction) if self.game.space.outcomes else self.player.last_outcome
        forecasts = np.full_like(usual.forecasts, level)
        round = self.blank(
            usual.experts, forecasts, usual.confidence, together=1 - state.tracks_open_rounds
        )
        state.make_room(1)
        changes = everything_in(state) if state.tracks_open_rounds else ()
        with Checkpoint(*changes) as before:
            uninterrupted(self._showing(round), (unchecked(round_buffer.peek), self.buffer))
            before.restore()
        return self.buffer.weights.reshape(-1, *self.weight_shape).copy()

    def blank(
        self, experts: Any, forecasts: Floats, confidence: Floats, **context: Any
    ) -> OpenRound:
        """A round that has yet to be issued."""
        room = np.zeros(forecasts.shape[1]), np.zeros(self.state.memo_size)
        learnt = self.player.learnt
        return OpenRound(experts, forecasts, confidence, *room, learnt_before=learnt, **context)

    def _showing(self, round: OpenRound) -> tuple[Any, ...]:
        return unchecked(show_other), self.buffer, *round[:8]

    def _giving_up(self, key: Hashable, round: OpenRound) -> tuple[Any, ...]:
        return unchecked(give_up_round), self.buffer, len(round.experts), round.memo, key is None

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
