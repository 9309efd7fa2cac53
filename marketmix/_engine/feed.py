"""`Feed`: one series' share of a piece, merged with the rounds that its learner still has open."""

import math
from collections.abc import Callable, Hashable

import numpy as np

from marketmix._arrays import Floats
from marketmix._engine.journal import Entry, Journal, moments
from marketmix._engine.learner import Learner
from marketmix._engine.piece import Piece
from marketmix._engine.timing import Timing


class Feed:
    """Sorts rounds into new, repeated and too old, and then plays the new ones."""

    def __init__(self, piece: Piece, learner: Learner, journal: Journal, timing: Timing) -> None:
        self.piece, self.learner, self.journal, self.timing = piece, learner, journal, timing
        self.new: dict[Hashable, int] = {}
        self.predictions: dict[int, Floats] = {}  # by the round's position in the piece
        self.revisions: list[tuple[int, str]] = []

    def sort(self, rounds: list[int]) -> None:
        """Recognise the rounds that were fed before, and take any outcomes that they now have."""
        piece, journal, keys = self.piece, self.journal, self.piece.keys(rounds)
        # Without times, what precedes a round of the window is older, if any was forgotten.
        in_window = [turn for turn, key in enumerate(keys) if key in journal.recent]
        is_blind = piece.forecasts.time is None and journal.forgotten_names
        first_new = in_window[-1] if is_blind and in_window else 0
        for turn, (key, round) in enumerate(zip(keys, rounds, strict=True)):
            if key in journal.open or key in journal.recent:
                self._revisit(key, round)
            elif turn >= first_new and not journal.is_too_old(
                key, piece.times[round], self.timing.sequential
            ):
                self.new[key] = round
        if piece.forecasts.time is None:
            journal.note_names(list(self.new))

    def _revisit(self, key: Hashable, round: int) -> None:
        piece, is_open = self.piece, key in self.journal.open
        entry = self.journal.open[key] if is_open else self.journal.recent[key]
        outcome, digest = piece.outcomes[round], piece.digest(round)
        if digest not in (None, entry.digest):
            if self.learner.is_current(key):  # nothing rests on the old prediction yet
                entry.digest = digest
                entry.prediction = self.learner.issue(key, *piece.advice(round))
            else:
                self.revisions.append((round, "the forecasts"))
        if is_open and not math.isnan(outcome):
            entry.outcome, entry.resolved = outcome, piece.resolved[round]
        elif not math.isnan(outcome) and outcome != entry.outcome:
            was, now = map(self.learner.game.space.decode, (entry.outcome, outcome))
            self.revisions.append((round, f"the outcome, from {was!r} to {now!r}"))
        self.predictions[round] = entry.prediction

    def play(self, window: int, advance: Callable[[int], None]) -> None:
        """Take the steps that one run over all the rounds would, as far as they are settled."""
        piece, learner, journal = self.piece, self.learner, self.journal
        carried = len(journal.open)
        keys, rounds = [*journal.open, *self.new], list(self.new.values())
        entries = [*journal.open.values()]
        entries += [
            Entry(piece.times[at], piece.resolved[at], piece.outcomes[at], None, np.empty(0))
            for at in rounds
        ]
        timing, turns = self._timing_of(entries), np.arange(len(entries))
        events = timing.events(
            turns, np.array([entry.is_resolved for entry in entries], bool), is_unfinished=True
        )
        known = (
            [None] * len(turns)
            if timing.time is None
            else moments(timing.time if timing.sequential else timing.known_at(turns))
        )
        for turn, is_update in zip((events // 2).tolist(), (events % 2).tolist(), strict=True):
            key, entry = keys[turn], entries[turn]
            if is_update:
                learner.update(learner.game.space.decode(entry.outcome), key=key)
                journal.learn(key, known[turn], window)
            elif turn >= carried:
                journal.open[key], round = entry, rounds[turn - carried]
                entry.prediction = self.predictions[round] = learner.issue(
                    key, *piece.advice(round)
                )
                advance(1)
        for key in self.new.keys() & {*journal.open, *journal.recent}:
            (journal.open.get(key) or journal.recent[key]).digest = piece.digest(self.new[key])

    def _timing_of(self, entries: list[Entry]) -> Timing:
        if self.timing.time is None:
            return self.timing
        times = np.array(
            [(entry.time, entry.resolved) for entry in entries], self.timing.time.dtype
        )
        time, resolved = times.reshape(-1, 2).T
        return Timing(time, resolved, self.timing.delay, self.timing.sequential)
