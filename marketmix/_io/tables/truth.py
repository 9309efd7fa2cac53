"""`Truth`: outcomes in a table of their own, which may give each again as it is revised."""

import shlex

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Integers
from marketmix._contracts.schema import ROLES, TIMES, folded
from marketmix._contracts.space import Space
from marketmix._data import identity
from marketmix._data.chances import YES_OR_NO, answer
from marketmix._data.forecasts import Forecasts
from marketmix._data.identity import NAME, SERIES, TARGET, TIME
from marketmix._data.revisions import Revisions
from marketmix._data.timing import Timing
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.options import USUAL_NAMES, Options
from marketmix._io.cells.spelling import spelt_exactly
from marketmix._io.cells.table import Table, as_labels, some
from marketmix._io.cells.times import holds_dates, period_of, times, zone_of
from marketmix._io.tables import headings, outcomes
from marketmix._io.tables.rounds import Rounds
from marketmix._io.tables.times import OBSERVED, RELEASED, as_of_in, usable_after
from marketmix._report.text import counted


class Truth:
    """The rows that give an outcome, in order of what they are about and then of their release.

    `schema` is that of the forecasts, whose headings this table shares.
    """

    def __init__(self, table: Table, schema: Options) -> None:
        self.schema, self.release = schema, release_column(table, schema)
        table = attrs.evolve(table, options=_roles(table, schema, self.release))
        table = outcomes.with_status_as_outcome(table)
        table = table.take(outcomes.observed_cells(table).is_not_null().arg_true())
        if not len(table):
            raise MarketmixError(f"{table.name} gives no outcome.")
        self.table, self.labels = table, _labels(table)
        self._require_targets()
        (subjects,) = identity.numbered_alike(self.labels, by=self.labels)
        released = times(table, self.release) if self.release else np.zeros(len(table))
        if (missing := np.isnan(released)).any():
            raise table.fault(str(self.release), missing.argmax(), "should hold a time.")
        self._subjects, self._released = subjects, released
        self._keep(np.lexsort((released, subjects)))
        self._require_one_outcome_a_release()
        if self.release and TARGET in self.labels and self.labels[TARGET].dtype == released.dtype:
            # A figure that is released before its own time is at best a part of the outcome.
            self._keep(np.flatnonzero(self._released >= self.labels[TARGET]))

    def joined_to(self, table: Table) -> Table:
        """The forecasts' table, with each row's latest outcome and when it was first released."""
        schema = table.options
        own = [name for name in schema._columns("observed") if name in table.columns]
        present = [name for name in schema._columns("resolved") if name in table.columns]
        options = attrs.evolve(
            schema,
            observed=own,
            resolved=None if schema.resolved and not present else schema.resolved,
        )
        rounds = Rounds(attrs.evolve(table, options=options, notes=[]))
        made = rounds.times.made
        if self.release:
            self._time_releases(made)
        labels = identity.as_labels(rounds.identity())
        key = [name for name in labels if NAME not in labels or name not in (TIME, TARGET)]
        subjects, wanted = identity.settled_by(self.labels, labels, key)
        last = identity.positions_in(wanted, subjects)
        self._require_times_alike(table)
        if made is not None and not self.release:
            self._refuse_later_times(rounds, last)
        self._note(table, rounds, labels, last)
        rows = pl.Series(last[rounds.of_rows()]).replace(-1, None)
        added = []
        for index, name in enumerate(self.table.options._columns("observed")):
            cells = self._cells(self.table, name).gather(rows)
            if index < len(own):  # where the truth is silent, the table's own outcome stands
                cells = _coalesced(cells, self._cells(table, own[index]))
            added.append(cells.alias(OBSERVED + str(index or "")))
        names = [each.name for each in added]
        if self.release and made is not None:
            first = len(subjects) - 1 - identity.positions_in(wanted, subjects[::-1])
            # A round stays open until its release, so that nothing depends on whether that comes.
            is_open = (last < 0)[rounds.of_rows()] & added[0].is_null().to_numpy()
            released = np.append(self._released, made[:1])[first][rounds.of_rows()]
            column = pl.Series(RELEASED, np.where(is_open, made.max(), released))
            added.append(column.scatter((rows.is_null() & added[0].is_not_null()).arg_true(), None))
        options = attrs.evolve(options, observed=names)
        return attrs.evolve(table.with_columns(*added), options=options)

    def revisions(self, forecasts: Forecasts) -> Revisions | None:
        """The earlier releases that the forecasts could see, once they have been built."""
        columns = self.table.options._columns("observed")
        if not self.release or forecasts.time is None or len(columns) > 1:
            return None
        subjects, wanted = identity.settled_by(self.labels, identity.labels_of(forecasts), ())
        pairs = pl.DataFrame({"subject": wanted}).with_row_index("round")
        releases = pl.DataFrame({"subject": subjects}).with_row_index("row")
        pairs = pairs.filter(~np.isnan(forecasts.observed)).join(releases, on="subject")
        pairs = pairs.filter(pl.len().over("round") > 1).sort("round", "row")
        rounds, rows = (pairs[name].to_numpy().astype(np.int64) for name in ("round", "row"))
        table = outcomes.without_annulments(self.table.take(rows))[0]
        if forecasts.space.outcomes:
            values = np.array(
                [
                    outcomes.positions([label], [*map(str, forecasts._space_of(at).outcomes)])[0]
                    for at, label in zip(rounds.tolist(), table.labels(columns[0]), strict=True)
                ]
            )
        else:
            values = numbers(table, columns[0])
        turns = np.searchsorted(np.unique(forecasts.time), self._released[rows], "right")
        is_new = np.append(True, (rounds[1:] != rounds[:-1]) | (values[1:] != values[:-1]))
        is_new = is_new[: len(rounds)]
        return Revisions.of(rounds[is_new], values[is_new], turns[is_new], forecasts.time)

    def as_batch(self, made: Array | None = None) -> Forecasts:
        """The outcomes for a stream, which learns each once: as it was first released.

        `made` has the times of any forecasts that come with them.
        """
        schema = self.schema
        if self.release:
            self._time_releases(made)
        self._keep(np.unique(self._subjects, return_index=True)[1])
        rounds = Rounds(self.table)
        table, annulled = outcomes.without_annulments(self.table)
        rounds.heads, labels = table, dict(self.labels)
        seen = outcomes.observed_labels(table, len(table)) or []
        are_numbers = not seen or holds_numbers(table, table.options._columns("observed")[0])
        if schema.outcomes:
            space = Space.of(schema.outcomes)
        elif schema.kind != "probabilities" and (schema.kind or are_numbers):
            space = Space()
        elif all(map(answer, seen)) and not schema.own_outcomes:
            space = Space(YES_OR_NO)
        else:
            space = Space(tuple(seen) or YES_OR_NO)
        is_fraction = outcomes.resolved_to_fractions(rounds, space)
        return Forecasts.from_rows(
            [],
            [],
            [],
            outcomes.observed(rounds, space),
            experts=[],
            space=space,
            rounds=rounds.details().get("rounds"),
            series=labels.pop(SERIES, None),
            time=labels.pop(TIME, None),
            keys=labels,
            resolved=self._released if self.release else None,
            annulled=is_fraction if annulled is None else annulled | is_fraction,
            notes=[f"Read the outcomes of {counted(len(table), 'round')}, and no forecasts."],
        )

    def _keep(self, rows: Integers) -> None:
        self.table = self.table.take(rows)
        self.labels = {name: cells[rows] for name, cells in self.labels.items()}
        self._subjects, self._released = self._subjects[rows], self._released[rows]

    def _require_targets(self) -> None:
        """Outcomes that are known only by their own time need forecasts that say what theirs is."""
        schema, ours = self.schema, self.table.options
        if schema.target_time or schema.horizon_step or ours.time or not ours.target_time:
            return
        made = "".join(schema._columns("time")[:1])
        is_origin = schema.horizon or headings.says_origin(made)
        if is_origin and folded(made) != folded(ours.target_time[0]):
            remedy = (
                "--horizon-step" if schema.horizon else "a column of the times that they are for"
            )
            raise MarketmixError(
                f"{self.table.name} gives outcomes by {ours.target_time[0]!r}, but {made!r} may be "
                f"when the forecasts were made. If so, give {remedy}. If it is the time that they "
                f"are for, give --target-time {shlex.quote(made)}."
            )

    def _require_times_alike(self, table: Table) -> None:
        """Times that are written differently may be equal, and yet be of different things."""
        theirs = [*filter(table.find, self.schema._columns("target_time", "time"))][:1]
        if not (theirs and self.table.options.target_time):
            return
        ours, cells = self.table.options.target_time[0], self.labels[TARGET]
        if cells.dtype.kind != "M":
            return
        zones = {zone_of(self.table, ours), zone_of(table, theirs[0])}
        if None in zones and not zones <= {None, "UTC"}:
            raise MarketmixError(
                f"Of {theirs[0]!r} and the {ours!r} of {self.table.name}, only one has a time "
                "zone. Write both with their offsets, or both without."
            )
        if period := period_of(table, theirs[0]):
            distinct = pl.Series(np.unique(cells))
            if distinct.dt.truncate(period).n_unique() < len(distinct):
                raise MarketmixError(
                    f"{self.table.name} has several outcomes within a period of {theirs[0]!r}, "
                    f"such as {table.sample(theirs[0])[0]}. Give one for each period."
                )

    def _refuse_later_times(self, rounds: Rounds, rows: Integers) -> None:
        """A column of dates without a role may be when the outcomes really came."""
        times_of, table = rounds.times, self.table
        assumed = times_of.made if times_of.known is None else times_of.known
        if assumed is None or assumed.dtype.kind != "M" or self.schema.delay is not None:
            return
        taken = {*table.options._columns(*ROLES), *_ignored(table, self.schema)}
        for name in table.columns:
            if name in taken or self.schema.resolved == () or not holds_dates(table, name):
                continue
            if (times(table, name)[rows] > rounds.latest(assumed))[rows >= 0].any():
                word, question = shlex.quote(name), f"It is unclear what the times in {name!r} of"
                remedy = f"Give --resolved {word} if they are when the outcomes became known"
                remedy += f", or else --ignore {word}"
                if rounds.table.find(name):  # an option would reach the forecasts' own column
                    remedy = "Call that column as_of if they are when the outcomes became known"
                    remedy += ", or else give --resolved ''"
                raise MarketmixError(f"{question} {table.name} are. {remedy}.")

    def _require_one_outcome_a_release(self) -> None:
        cells = outcomes.observed_cells(self.table)
        is_again = self._subjects[1:] == self._subjects[:-1]
        is_again &= self._released[1:] == self._released[:-1]
        if (wrong := is_again & (cells[1:] != cells[:-1]).to_numpy()).any():
            row, schema = int(wrong.argmax()), self.table.options
            raise MarketmixError(
                f"{self.table.place(row + 1)} gives another outcome than {self.table.place(row)} "
                f"for the same {some(schema._round_key)}. If it revises that one, call the column "
                "of their dates of release as_of. If they are of different things, the forecasts "
                "need a column to say so."
            )

    def _time_releases(self, made: Array | None) -> None:
        """Work out when each release could first be used, and drop those after `as_of`."""
        if made is not None and made.dtype != self._released.dtype:
            raise MarketmixError(f"{self.release!r} and the forecasts' times must both be dates.")
        self._released = usable_after(self._released, self.table, self.release, made)
        if self.table.options.as_of is not None:
            moment = as_of_in(self.table, self._released)
            self._keep(np.flatnonzero(Timing(self._released).are_known(moment)))

    def _note(self, table: Table, rounds: Rounds, labels: identity.Labels, rows: Integers) -> None:
        columns, found = some(self.table.options._round_key), rows >= 0
        when = labels.get(TARGET, labels.get(TIME))
        is_past = np.ones(len(rows), bool)
        if when is not None and NAME not in self.labels and TARGET in self.labels:
            is_past = when <= self.labels[TARGET].max(initial=when.min() - 1)
        is_whole = not (table.options.partial or table.options.as_of or NAME in self.labels)
        if is_past.any() and not found.any() and is_whole:
            raise MarketmixError(
                f"No row of {self.table.name} has the {columns} of any round, such as "
                f"r{rounds.name(int(is_past.argmax()))[1:]}. Write them alike in both tables."
            )
        count = counted(int(found.sum()), "round")
        note = f"{self.table.name} has the outcomes of {count}, by {columns}"
        if (is_lacking := is_past & ~found).any():
            first = rounds.name(int(is_lacking.argmax()))
            note += f", and lacks {is_lacking.sum():,} (first: {first})"
        table.notes.append(f"{note}.")
        if self.release:
            table.notes.append(
                f"Rules learn from each outcome as it stood by {self.release}, and are scored "
                "against the latest."
            )

    def _cells(self, table: Table, name: str) -> pl.Series:
        """Numbers are read here, since each file has its own decimal mark and its own lines."""
        bare, annulled = outcomes.without_annulments(table)
        if self.schema.kind == "probabilities" or not holds_numbers(bare, name):
            return outcomes.observed_cells(table)
        cells = pl.Series(numbers(bare, name), nan_to_null=True)
        if annulled is None:
            return cells
        return spelt_exactly(cells).set(pl.Series(annulled), outcomes.ANNULLED)


def _coalesced(first: pl.Series, second: pl.Series) -> pl.Series:
    if second.count() and first.dtype != second.dtype:
        first, second = as_labels(first), as_labels(second)
    return first.fill_null(second) if second.count() else first


def release_column(table: Table, schema: Options) -> str | None:
    """The column of when each outcome came out.

    A heading that the forecasts have for their own time, or for their target, stays that.
    """
    stated = [
        name for name in schema._columns("resolved") if name not in (schema.target_time or ())
    ]
    taken = set(map(folded, schema._columns("time", "target_time")))
    if schema._columns("time") == ["as_of"] and schema.truth:
        taken.discard("asof")
    names = [*stated, *headings.RELEASES, *filter(headings.says_settled, table.columns)]
    found = filter(None, (table.find(name) for name in names if folded(name) not in taken))
    return next((name for name in found if table.sample(name)), None)


def _ignored(table: Table, schema: Options) -> list[str]:
    """Only a column that is named in full, since a pattern is meant for the forecasts' table."""
    return [*filter(None, map(table.find, schema.ignore))]


def _roles(table: Table, schema: Options, release: str | None) -> Options:
    """The schema of the table of outcomes. Its one time is what was forecast, unless named else."""
    roles: dict[str, list[str]] = {}
    for role in ("observed", "status", "round", "series", "unit", "horizon", "key"):
        found = [table.find(name) for name in schema._columns(role)]
        if role == "key" or all(found):
            roles[role] = [name for name in found if name]
    free = [name for name in table.columns if not any(name in each for each in roles.values())]
    aside = {release, *_ignored(table, schema)}
    free = [name for name in free if name not in aside]
    if not roles.get("round"):
        roles |= _times(table, schema, free, bool(roles.get("horizon")))
        free = [name for name in free if not any(name in each for each in roles.values())]
    if not roles.get("observed"):
        usual = map(table.find, [*USUAL_NAMES["observed"], *USUAL_NAMES["value"], "oracle_value"])
        named = [name for name in usual if name and name in free]
        if not named and len(free) != 1:
            raise MarketmixError(
                f"No column of {table.name} says what was observed. Call one `observed`, or name "
                f"it with --observed. Its columns are {some(table.columns)}."
            )
        roles["observed"] = (named or free)[:1]
    step = schema.horizon_step if roles.get("horizon") else None
    known = {"kind": schema.kind, "outcomes": schema.outcomes, "as_of": schema.as_of}
    cells = {name: getattr(schema, name) for name in ("date_order", "decimal", "percent")}
    return Options(**roles, **known, **cells, horizon_step=step, repeats="round")  # type: ignore[arg-type]


def _times(
    table: Table, schema: Options, free: list[str], has_horizon: bool
) -> dict[str, list[str]]:
    own = {role: [*filter(None, map(table.find, schema._columns(role)))] for role in TIMES[:2]}
    if len(own["time"]) > 1 or (own["time"] and (own["target_time"] or has_horizon)):
        return own
    clocks = [name for name in free if headings.says_time(name) or holds_dates(table, name)]
    origins = list(filter(headings.says_origin, clocks))[:1]
    targets = own["target_time"] or [name for name in clocks if name not in origins]
    if len(targets) > 1:
        named, plain = (
            [*filter(says, targets)] for says in (headings.says_target, headings.says_plain_time)
        )
        targets = named or own["time"] or plain or targets
    if len(targets) > 1 or not (origins or targets):
        wanted = schema._columns("round") or schema._columns("target_time", "time")[:1]
        keys = [name for name in schema._columns("key") if table.find(name)]
        by_name = f"--round {shlex.quote(','.join(keys) or 'COLUMNS')}"
        by_name += " --repeats error" * bool(schema.time)  # or a rematch would be a revision
        raise MarketmixError(
            f"{table.name} needs one column that says what each outcome is of"
            f"{f', such as {some(wanted)}' if wanted else ', and so do the forecasts'}. "
            f"If other columns that both tables have name each round, give {by_name}."
        )
    return {"time": origins, "target_time": targets}


def _labels(table: Table) -> dict[str, Array]:
    labels = Rounds(table).identity()
    if not (table.options.time or table.options.horizon_step):
        labels[TIME] = None
    return identity.as_labels(labels)
