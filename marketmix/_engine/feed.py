"""`Feed`: one series' share of a piece, merged with the rounds that its learner still has open."""

import math
from collections.abc import Callable, Hashable

import numpy as np

from marketmix._arrays import Floats
from marketmix._engine.journal import Entry, Journal, moments
from marketmix._engine.learner import Learner
from marketmix._engine.piece import Advice, Piece, digest
from marketmix._engine.recognition import recognised
from marketmix._engine.timing import Timing
from marketmix._errors import MarketmixError


class Feed:
    """Sorts rounds into new, repeated and too old, and then plays the new ones."""

    def __init__(self, piece: Piece, learner: Learner, journal: Journal, timing: Timing) -> None:
        self.piece, self.learner, self.journal, self.timing = piece, learner, journal, timing
        self.new: dict[Hashable, int] = {}
        self.changed: dict[Hashable, tuple[int, Advice]] = {}  # open rounds to predict again
        self.predictions: dict[int, Floats] = {}  # by the round's position in the piece
        self.revisions: list[tuple[int, str]] = []

    def sort(self, rounds: list[int]) -> None:
        """Recognise the rounds that were fed before, and take any outcomes that they now have."""
        piece, journal = self.piece, self.journal
        keys = recognised(piece, rounds, journal)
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
        outcome, time = piece.outcomes[round], piece.times[round]
        advice = piece.advice(round, self.learner.advice(key) if is_open else None)
        is_later = time is not None and time > entry.time
        if is_later and not entry.is_resolved:
            entry.time = time
        if (fingerprint := digest(advice)) not in (None, entry.digest):
            if is_later and entry.is_resolved:
                raise MarketmixError(
                    f"{piece.forecasts.locate(round)} was resolved in the state, and now has a "
                    "later time and other forecasts. If it is another round, name rounds by "
                    "several columns with --round, or by their times with --round ''."
                )
            if self._may_predict_again(key, entry, outcome):
                self.changed[key], entry.digest = (round, advice), fingerprint
            else:
                self.revisions.append((round, "the forecasts"))
        if entry.is_resolved and not math.isnan(outcome) and outcome != entry.outcome:
            was, now = map(self.learner.game.space.decode, (entry.outcome, outcome))
            self.revisions.append((round, f"the outcome, from {was!r} to {now!r}"))
        elif is_open and not math.isnan(outcome):
            entry.outcome, entry.resolved = outcome, piece.resolved[round]
        self.predictions[round] = entry.prediction

    def _may_predict_again(self, key: Hashable, entry: Entry, outcome: float) -> bool:
        """Whether a round awaited its outcome, and nothing has been learnt from its future."""
        if entry.is_resolved:
            return False
        if self.learner.is_current(key):
            return True
        if entry.time is None:
            return math.isnan(outcome) or entry.digest is None
        return not self.journal.is_too_old(key, entry.time, self.timing.sequential)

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
            elif key in self.changed:
                round, advice = self.changed[key]
                entry.prediction = self.predictions[round] = learner.issue(key, *advice)
        for key in self.new.keys() & {*journal.open, *journal.recent}:
            entry = journal.open.get(key) or journal.recent[key]
            entry.digest = digest(piece.advice(self.new[key]))

    def _timing_of(self, entries: list[Entry]) -> Timing:
        if self.timing.time is None:
            return self.timing
        times = np.array(
            [(entry.time, entry.resolved) for entry in entries], self.timing.time.dtype
        )
        time, resolved = times.reshape(-1, 2).T
        return Timing(time, resolved, self.timing.delay, self.timing.sequential)
