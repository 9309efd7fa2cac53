"""`Matching`: a batch's rounds, sorted into those that are new, repeated or too old."""

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.space import Space
from marketmix._data.identity import (
    NAME,
    SERIES,
    TARGET,
    TIME,
    numbered_alike,
    positions_in,
    settled_by,
)
from marketmix._errors import MarketmixError
from marketmix._live.batch import Batch, merged
from marketmix._live.digests import RoundRows, digest, digests
from marketmix._live.fed_rounds import StreamRecord
from marketmix._live.learners import Learners
from marketmix._live.snapshot import OpenRound

_NAME_THEM = "Name them with --round or --key, or with rounds= in Python."
_DIGEST = "digest of forecasts"


class Matching:
    """`fed` is a copy of the stream's rounds, which takes in the batch's outcomes.

    The batch's `repeated` rounds are at `places` in it. Those that have `changed` are open, and are
    to be predicted again from other forecasts.
    """

    def __init__(self, batch: Batch, record: StreamRecord, learners: Learners) -> None:
        self.batch, self.record, self.learners = batch, record, learners
        self.fed = record.rounds[np.arange(len(record.rounds))]
        # Each place's row among the learners' open rounds.
        self.open_at = np.full(len(self.fed), -1)
        self.open_at[self.fed.open_places()] = np.arange(len(learners.open.series))
        self.changed: dict[int, RoundRows] = {}
        self.revisions: list[tuple[int, str]] = []
        self.repeated, self.places = self._matches() if batch.has_forecasts else self._settled()
        if self.fed.is_migrated.any():
            self._match_migrated()
        outcomes = self._outcomes()
        if batch.has_forecasts:
            self._take_forecasts(outcomes)
        self._take_outcomes(outcomes)
        self.new = self._unseen() if batch.has_forecasts else np.empty(0, np.int64)

    def _matches(self) -> tuple[Integers, Integers]:
        batch, fed = self.batch, self.fed
        is_comparable = len(fed) and fed.labels.keys() >= {*batch.key}
        ours, *theirs = numbered_alike(
            batch.labels, *[fed.labels] * bool(is_comparable), by=batch.key
        )
        last = positions_in(ours, ours)
        if (is_twice := last != np.arange(len(ours))).any():
            round, locate = int(is_twice.argmax()), batch.forecasts._locate
            if NAME in batch.key:
                name = batch.labels[NAME][round]
                raise MarketmixError(
                    f"Two rounds are named {name!r}. A stream needs one name each."
                )
            raise MarketmixError(
                f"{locate(last[round])} shares its time with r{locate(round)[1:]}, and no column "
                f"tells them apart. {_NAME_THEM}"
            )
        found = np.full(len(ours), -1)
        if theirs:
            for name in sorted({*batch.key} - {NAME, SERIES, TIME, TARGET}):
                _refuse_respelt(name, {*batch.labels[name]}, {*fed.labels[name]})
            found = positions_in(ours, np.where(fed.is_migrated, -1, theirs[0]))
        return np.flatnonzero(found >= 0), found[found >= 0]

    def _settled(self) -> tuple[Integers, Integers]:
        """An outcome ends every round that forecast it, from any origin."""
        if not len(self.fed):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        is_named = NAME in self.fed.labels
        usual = [name for name in self.fed.labels if name in (NAME, SERIES) or not is_named]
        outcomes, rounds = settled_by(self.batch.labels, self.fed.labels, self.record.key or usual)
        found = positions_in(rounds, outcomes)
        return found[found >= 0], np.flatnonzero(found >= 0)

    def _match_migrated(self) -> None:
        """Earlier releases kept other labels, or told rounds at one time by their forecasts."""
        batch, fed = self.batch, self.fed
        places = np.setdiff1d(np.flatnonzero(fed.is_migrated), self.places)
        rounds = np.setdiff1d(np.arange(len(batch.forecasts)), self.repeated)
        ours = {name: cells[rounds] for name, cells in batch.labels.items()}
        ours |= {NAME: batch.names[rounds]} if NAME in ours else {}
        ours |= (
            {TIME: ours[TARGET]} if TARGET in {*ours} - {*fed.labels} and TIME not in ours else {}
        )
        theirs = {name: cells[places] for name, cells in fed.labels.items()}
        by = [name for name in ours if name in theirs and None not in theirs[name].tolist()]
        by = [name for name in by if name in (NAME, SERIES) or NAME not in by]
        if not {NAME, TIME, TARGET} & {*by}:
            return
        ours[_DIGEST], theirs[_DIGEST] = digests(batch.rows, rounds), fed.digest[places]
        found = np.full(len(rounds), -1)
        for columns in (by, [*by, _DIGEST]):
            numbers, held = numbered_alike(ours, theirs, by=columns)
            is_clear = ~np.isin(numbers, np.append(_repeated(numbers), _repeated(held)))
            found = np.where((found < 0) & is_clear, positions_in(numbers, held), found)
        numbers, held = numbered_alike(ours, theirs, by=by)
        if (is_unclear := (found < 0) & np.isin(numbers, np.delete(held, found[found >= 0]))).any():
            raise MarketmixError(
                f"{batch.forecasts._locate(rounds[is_unclear.argmax()])} shares its time with "
                f"another round in the state, and no column tells which it is. {_NAME_THEM}"
            )
        rounds, places = rounds[found >= 0], places[found[found >= 0]]
        self.repeated, self.places = (
            np.append(self.repeated, rounds),
            np.append(self.places, places),
        )
        if batch.has_forecasts:
            self.fed = fed = fed.widened(batch.labels, fed.prediction.shape[1])
            for name in batch.key:
                fed.labels[name][places] = batch.labels[name][rounds]
            fed.is_migrated[places] = False

    def _outcomes(self) -> Floats:
        """What the batch says of each repeated round, in the terms of that round's outcomes."""
        if not self.batch.space.own_widths:
            return self.batch.observed[self.repeated]
        pairs = zip(self.repeated.tolist(), self.fed.outcomes[self.places], strict=True)
        return np.array([self.batch.seen_as(round, own)[1] for round, own in pairs], float)

    def _take_forecasts(self, outcomes: Floats) -> None:
        batch, fed, rounds, places = self.batch, self.fed, self.repeated, self.places
        is_given, has_ended = batch.rows.sizes[rounds] > 0, fed.has_ended[places]
        is_later = np.zeros(len(rounds), bool)
        if TIME in fed.labels and len(rounds):
            is_later = is_given & (batch.labels[TIME][rounds] > fed.labels[TIME][places])
            moved = is_later & ~has_ended
            fed.labels[TIME][places[moved]] = batch.labels[TIME][rounds[moved]]
        may_differ = digests(batch.rows, rounds) != fed.digest[places]
        schema = batch.forecasts.schema
        for at in np.flatnonzero(is_given & (may_differ | bool(batch.space.own_widths))).tolist():
            round, place = int(rounds[at]), int(places[at])
            rows = batch.seen_as(round, fed.outcomes[place])[0]
            rows = merged(rows, self._held(place)[:3]) if fed.is_open[place] else rows
            if (fingerprint := digest(rows)) == fed.digest[place]:
                continue
            if is_later[at] and (
                has_ended[at] or (schema and schema.repeats == "error" and not schema._is_long)
            ):
                raise self._named_again(round, has_ended[at])
            if not has_ended[at] and self._may_predict_again(place, outcomes[at]):
                self.changed[place], fed.digest[place] = rows, fingerprint
            else:
                self.revisions.append((round, "the forecasts"))

    def _may_predict_again(self, place: int, outcome: float) -> bool:
        """Whether nothing has been learnt from an open round's future."""
        fed = self.fed
        if self._held(place).learnt_before == self.learners.tally.learnt[fed.series[place]]:
            return True
        if TIME not in fed.labels:
            return bool(np.isnan(outcome) or not fed.digest[place])
        return not self.record.are_too_old(fed.labels[TIME][place], fed.series[place])

    def _take_outcomes(self, outcomes: Floats) -> None:
        fed, forecasts = self.fed, self.batch.forecasts
        is_annulled = np.zeros(len(outcomes), bool)
        if forecasts.annulled is not None:
            is_annulled = forecasts.annulled[self.repeated]
        is_given = is_annulled | ~np.isnan(outcomes)
        rounds, places = self.repeated[is_given], self.places[is_given]
        outcomes, is_annulled = outcomes[is_given], is_annulled[is_given]
        is_first = ~fed.has_ended[places]
        fed.outcome[places[is_first]] = outcomes[is_first]
        fed.is_annulled[places[is_first]] = is_annulled[is_first]
        agrees = np.where(is_annulled, fed.is_annulled[places], fed.outcome[places] == outcomes)
        for at in np.flatnonzero(~agrees):
            space = Space(own) if (own := fed.outcomes[places[at]]) else self.batch.space
            was, now = (_spelt(code, space) for code in (fed.outcome[places[at]], outcomes[at]))
            self.revisions.append((int(rounds[at]), f"the outcome, from {was} to {now}"))
        if forecasts.resolved is not None and TIME in fed.labels:
            is_dated = agrees & fed.is_open[places] & ~np.isnan(forecasts.resolved[rounds])
            places, resolved = places[is_dated], forecasts.resolved[rounds[is_dated]]
            if not self.batch.has_forecasts:  # a release cannot bring a round's own time forward
                resolved = np.fmax(resolved, fed.resolved[places])
            fed.resolved[places] = resolved

    def _unseen(self) -> Integers:
        batch, record = self.batch, self.record
        is_new = np.ones(len(batch.forecasts), bool)
        is_new[self.repeated] = False
        if TIME in batch.labels:
            is_new &= ~record.are_too_old(batch.labels[TIME], batch.labels[SERIES])
        # If an earlier release forgot names, whatever precedes one that it kept is older.
        for series in record.forgotten_spans:
            is_kept = ~self.fed.is_open[self.places] & (self.fed.series[self.places] == series)
            last = self.repeated[is_kept].max(initial=0)
            is_new[:last] &= batch.labels[SERIES][:last] != series
        new = np.flatnonzero(is_new)
        if NAME in batch.key and (len(record.forgotten_names) or record.forgotten_spans):
            is_old = record.were_forgotten({name: batch.labels[name][new] for name in batch.key})
            if is_old.any() and TIME in batch.labels:
                raise self._named_again(int(new[is_old.argmax()]), True)
            new = new[~is_old]
        return new

    def _held(self, place: int) -> OpenRound:
        return self.learners.open.round(self.open_at[place])

    def _named_again(self, round: int, has_ended: bool) -> MarketmixError:
        state = "was resolved" if has_ended else "is open"
        advice = "" if has_ended else "If they revise it, give --repeats revision. "
        return MarketmixError(
            f"{self.batch.forecasts._locate(round)} {state} in the state, and now has a later time "
            f"and other forecasts. {advice}If it is another round, start a state that names rounds "
            "by several columns with --round, or by their times with --round ''."
        )


def _refuse_respelt(column: str, given: set[str | None], held: set[str | None]) -> None:
    """A spreadsheet turns 01 into 1, and under its new label a round would be learnt again."""
    gone = {label.lstrip("0").casefold(): label for label in held - given if label}
    for label in sorted(filter(None, given - held)):
        if earlier := gone.get(label.lstrip("0").casefold()):
            raise MarketmixError(
                f"This batch has the {column} {label!r}, where the state has {earlier!r}. Write it "
                "as before."
            )


def _repeated(numbers: Integers) -> Array:
    distinct, counts = np.unique(numbers, return_counts=True)
    return distinct[counts > 1]


def _spelt(code: float, space: Space) -> str:
    return "annulled" if np.isnan(code) else repr(space.decode(float(code)))
