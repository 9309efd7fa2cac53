"""`Feed`: one series' share of a batch, sorted into rounds that are new, repeated or too old."""

import math
from collections.abc import Hashable

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._data.timing import Timing
from marketmix._errors import MarketmixError
from marketmix._live.batch import Batch, merged
from marketmix._live.digests import RoundRows, digest, digests
from marketmix._live.entries import Entries, Entry, Moment, objects
from marketmix._live.fed_rounds import FedRounds
from marketmix._live.matching import matches
from marketmix._live.snapshot import Snapshot


class Feed:
    """Rounds are known by their position in the batch. `fed` is a copy, which takes outcomes."""

    def __init__(
        self, batch: Batch, rounds: Integers, snapshot: Snapshot, fed: FedRounds, timing: Timing
    ) -> None:
        self.batch, self.snapshot, self.fed, self.timing = batch, snapshot, fed.copy(), timing
        # For each round that is revisited: its prediction, and where its outcomes are in that.
        self.revisited: dict[int, tuple[Floats, Integers]] = {}
        self.changed: dict[Hashable, tuple[int, RoundRows]] = {}  # open rounds to predict again
        self.revisions: list[tuple[int, str]] = []
        held = fed.recent + Entries.of(fed.open.values(), timing.clock) if fed.open else fed.recent
        known = matches(batch, rounds, held)
        self.repeated, places = (np.fromiter(each, np.int64) for each in (known, known.values()))
        is_recent = places < len(fed.recent)
        is_plain = is_recent.copy()
        is_plain[is_recent] = self._are_unchanged(self.repeated[is_recent], places[is_recent])
        # The learnt rounds that come again as they were, and their predictions.
        self.unchanged = self.repeated[is_plain], held.prediction[places[is_plain]]
        if len(others := np.flatnonzero(~is_plain)):
            at, entries = self.repeated[others], held[places[others]].rows(batch.space)
            times = (batch.moments(role, at) for role in ("time", "resolved"))
            for each in zip(
                at.tolist(), entries, (~is_recent[others]).tolist(), *times, strict=True
            ):
                self._revisit(*each)
        self.new = self._unseen(rounds, self.repeated[is_recent].max(initial=-1))

    def _are_unchanged(self, rounds: Integers, places: Integers) -> Array:
        batch, held = self.batch, self.fed.recent
        if batch.space.own_widths or not len(rounds):
            return np.zeros(len(rounds), bool)
        has_same_forecasts = held.digest[places] == objects(digests(batch.rows, rounds))
        return np.asarray(has_same_forecasts & (held.outcome[places] == batch.observed[rounds]))

    def _unseen(self, rounds: Integers, last_recent: int) -> Integers:
        batch, fed = self.batch, self.fed
        unseen = rounds[~np.isin(rounds, self.repeated)] if len(self.repeated) else rounds
        if not len(batch.rows):  # an outcome alone can only end a round that is known
            return unseen[:0]
        if batch.forecasts.time is not None:
            return unseen[~fed.are_too_old(batch.forecasts.time[unseen], self.timing.sequential)]
        if fed.forgotten_names:  # what precedes a round of the window is then older than it
            unseen = unseen[unseen > last_recent]
            unseen = unseen[~fed.were_forgotten(batch.names(unseen))]
        fed.note_names(batch.names(unseen))
        return unseen

    def _revisit(
        self, round: int, entry: Entry, is_open: bool, time: Moment, resolved: Moment
    ) -> None:
        batch, key = self.batch, entry.name
        rows, outcome, columns = batch.seen_as(round, entry)
        is_later = time is not None and len(rows[0]) > 0 and time > entry.time
        if is_open:
            rows = merged(rows, self.snapshot.open[key][:3])
        if is_later and not entry.has_ended:
            entry = entry._replace(time=time)
        if (fingerprint := digest(rows)) not in (None, entry.digest):
            if is_later and entry.has_ended:
                raise MarketmixError(
                    f"{batch.forecasts._locate(round)} was resolved in the state, and now has a "
                    "later time and other forecasts. If it is another round, name rounds by "
                    "several columns with --round, or by their times with --round ''."
                )
            if self._may_predict_again(entry, outcome):
                self.changed[key], entry = (round, rows), entry._replace(digest=fingerprint)
            else:
                self.revisions.append((round, "the forecasts"))
        is_annulled = batch.is_annulled(round)
        if is_annulled or not math.isnan(outcome):
            if not entry.has_ended:
                entry = entry._replace(outcome=outcome, is_annulled=is_annulled)
            if entry.is_annulled != is_annulled or not (is_annulled or outcome == entry.outcome):
                was, now = (self._spelt(entry, code) for code in (entry.outcome, outcome))
                self.revisions.append((round, f"the outcome, from {was} to {now}"))
            elif is_open and resolved is not None:
                entry = entry._replace(resolved=resolved)
        if is_open:
            self.fed.open[key] = entry
        self.revisited[round] = entry.prediction, columns

    def _spelt(self, entry: Entry, code: float) -> str:
        return "annulled" if math.isnan(code) else repr(entry.space(self.batch.space).decode(code))

    def _may_predict_again(self, entry: Entry, outcome: float) -> bool:
        """Whether a round awaited its outcome, and nothing has been learnt from its future."""
        if entry.has_ended:
            return False
        if self.snapshot.open[entry.name].learnt_before == self.snapshot.tally.learnt:
            return True
        if self.timing.time is None:
            return math.isnan(outcome) or entry.digest is None
        time = np.array([entry.time], self.timing.time.dtype)
        return not self.fed.are_too_old(time, self.timing.sequential)[0]
