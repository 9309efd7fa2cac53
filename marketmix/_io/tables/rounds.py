"""A table's rounds: which rows make each, and what is said of it."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.options import folded
from marketmix._io.cells.table import Table, as_labels, without_invisibles
from marketmix._io.cells.times import period_of, times
from marketmix._io.tables.annulled import without_annulments
from marketmix._io.tables.roles import OF_A_ROUND, Roles
from marketmix._io.tables.runs import heads_of
from marketmix._report.text import counted

_INSTANT = np.timedelta64(1, "us")
_LAST_SECOND_OF_A_DAY = np.timedelta64(86_399, "s")
_SAMPLE_ROWS = 10_000
APART = "If these are different rounds, tell them apart with --round, --unit or --series."


class Rounds:
    """Neighbouring rows that agree about their round are read once, as one row of `heads`.

    `ids` holds the round of each head, and `first` the first head of each round.
    """

    def __init__(self, table: Table, roles: Roles) -> None:
        self.roles, self.is_long = roles, "expert" in roles
        self.table = self.heads = table
        if self.is_long:
            starts, self.heads = heads_of(table, [*roles.of(*OF_A_ROUND, "status"), *roles.kept])
            self._starts = np.append(starts, len(table))
        listed = table.frame[roles["outcome"]] if "outcome" in roles else None
        self.heads, self._annulled = without_annulments(
            self.heads, roles["observed"], roles.of("status"), listed
        )
        self.moments = {
            role: times(self.heads, roles[role]) for role in ("time", "resolved") if role in roles
        }
        if "time" in roles and (missing := np.isnan(self.moments["time"])).any():
            raise self.heads.fault(roles["time"], int(missing.argmax()), "should hold a time.")
        self.targets = self.moments.get("resolved")  # as written, which is how a stream knows them
        if len(self.moments) == 2:
            self.moments["resolved"] = self._known_by(self.moments["resolved"])
        self.series = self._joined("series") if "series" in roles else None
        self.labels = self._serial_numbers()
        self.is_serial = self.labels is not None
        if not self.is_serial:
            self.labels = self._joined("round") if "round" in roles else self._labels_from_times()
        self.ids = self.first = np.arange(len(self.heads))
        if self.labels is not None and not self.is_serial and (self.is_long or "round" in roles):
            self._group(self.labels)
            if "round" in roles and self._is_split_by_context():
                self.labels = _join([self.labels, *self._context()])
                self.ids = self.first = np.arange(len(self.heads))
                self._group(self.labels)
            if not self.is_long and len(self) < len(table):
                self._check_revisions()

    def __len__(self) -> int:
        return len(self.first)

    def of_rows(self, scale: int = 1) -> Array:
        """The round of each row of the table, times `scale`."""
        kind = np.int32 if len(self) * scale < 2**31 else np.int64
        ids = (self.ids * scale).astype(kind)
        return np.repeat(ids, np.diff(self._starts)) if self.is_long else ids

    def head_of_rows(self) -> Integers:
        """The head of each row of the table."""
        heads = np.arange(len(self.heads))
        return np.repeat(heads, np.diff(self._starts)) if self.is_long else heads

    def last(self) -> Integers:
        """The latest head of each round."""
        if len(self) == len(self.heads) or "time" not in self.roles:
            return self.first
        order = np.lexsort((self.moments["time"], self.ids))
        return np.asarray(order[np.cumsum(np.bincount(self.ids)) - 1])

    def latest(self, role: str) -> Array:
        """A combined forecast waits for its last expert, and an outcome for its last report."""
        moments = self.moments[role]
        latest: Array = moments if self.ids is self.first else moments[self.first]
        if len(self) < len(moments):
            np.fmax.at(latest, self.ids, moments)
        return latest

    def constant(self, column: str) -> bool:
        """Whether all the rows of each round agree in a column."""
        if len(self) == len(self.table):
            return True
        cells, leaders = self.table.frame[column], self.first
        leaders = (self._starts[leaders] if self.is_long else leaders)[self.of_rows()]
        # The first rows settle most columns, which spares a pass over the rest.
        sizes = (min(_SAMPLE_ROWS, len(cells)), len(cells))
        return all(cells[:size].equals(cells.gather(leaders[:size])) for size in sizes)

    def name(self, round: int) -> str:
        """A round, as an error message names it."""
        head = int(self.first[round])
        name = f"Round {head if self.labels is None else self.labels[head]!r}"
        return name if self.series is None else f"{name} of series {self.series[head]!r}"

    def fault(self, head: int, reason: str) -> MarketmixError:
        """The error for what a row says of its round."""
        who = ""
        if self.is_long:
            who = f", expert {self.heads.labels(self.roles['expert'])[int(head)]!r}"
        place = self.heads.place(head)
        return MarketmixError(f"{self.name(self.ids[head])}{who} ({place}): {reason}")

    def agreed(self, observed: Floats) -> Floats:
        """Each round's outcome from each head's. Some of its rows may leave it empty."""
        if len(self) == len(observed):
            return observed[self.first]
        given = np.flatnonzero(~np.isnan(observed))[::-1]
        witness = self.first.copy()
        witness[self.ids[given]] = given
        if (wrong := observed[given] != observed[witness[self.ids[given]]]).any():
            head, cells = int(given[wrong][-1]), self.heads.labels(self.roles["observed"])
            other = int(witness[self.ids[head]])
            raise self.fault(
                head,
                f"the observed outcome {cells[head]!r} conflicts with {cells[other]!r} "
                f"({self.heads.place(other)}). {APART}",
            )
        return observed[witness]

    def details(self) -> dict[str, Any]:
        """The keywords that describe these rounds to `Forecasts`."""
        details: dict[str, Any] = {role: self._noted_latest(role) for role in self.moments}
        if len(details) == 2:
            details["resolved"] = self.known_after(self.moments["time"])
            if self._has_cutoff:
                made = self.roles["time"]
                self.heads.notes.append(f"An outcome at or before the {made} is known.")
        details["delay"] = self.heads.options.delay
        if self._annulled is not None:
            details["annulled"] = np.bincount(self.ids, self._annulled, len(self)) > 0
        for role in ("unit", "horizon"):
            if role in self.roles:
                details[role] = self._context_of(role)
        if self.labels is not None:
            details["rounds"] = self.by_round(self.labels).to_numpy
        if self.series is not None:
            details["series"] = self.by_round(self.series).to_numpy()
        details["kept"] = {name: self._kept(name) for name in self.roles.kept}
        return details

    def known_after(self, moments: Array) -> Array:
        """The time after which each outcome may be used, by forecasts made at such `moments`."""
        known = self.latest("resolved")
        if self._is_due_by_the_day(moments):
            known = known + _LAST_SECOND_OF_A_DAY
        return _just_before(known) if self._has_cutoff else known

    def lacks_ends(self) -> bool:
        """Whether nothing says when the outcomes came."""
        options = self.table.options
        return "resolved" not in self.roles and options.resolved != "" and options.delay is None

    def reorder(self, order: Integers) -> None:
        """Number the rounds afresh, in this order."""
        self.first, self.ids = self.first[order], np.argsort(order)[self.ids]

    def by_round(self, cells: pl.Series) -> pl.Series:
        """Each round's cell, out of each head's."""
        return cells if self.ids is self.first else cells.gather(self.first)

    def _known_by(self, due: Array) -> Array:
        """Beside forecasts that are dated to the day, a month's outcome comes at its end."""
        made, period = (period_of(self.heads, self.roles[role]) for role in self.moments)
        if period is None or made == period or due.dtype.kind != "M":
            return due
        return pl.Series(due).dt.offset_by(period).dt.offset_by("-1s").to_numpy()

    @property
    def _has_cutoff(self) -> bool:
        return "cutoff" in folded(self.roles["time"])

    def _is_due_by_the_day(self, made: Array) -> bool:
        """Whether forecasts have times of day and outcomes only dates, and so may come all day."""
        due = self.moments["resolved"]
        if not made.dtype.kind == due.dtype.kind == "M" or (made == made.astype("M8[D]")).all():
            return False
        first = self.heads.take(np.arange(min(len(due), _SAMPLE_ROWS)))
        says_midnight = first.labels(self.roles["resolved"]).str.contains(":").any()
        return not (says_midnight or (due > due.astype("M8[D]")).any())

    def _serial_numbers(self) -> pl.Series | None:
        """The labels, if they are whole numbers that rise: those need no tidying or grouping."""
        if len(named := self.roles.of("round")) != 1:
            return None
        cells = self.heads.frame[named[0]]
        if not (cells.dtype == pl.String or cells.dtype.is_integer()):
            return None
        for part in (cells.head(_SAMPLE_ROWS), cells):  # the first rows settle most tables
            count = part.cast(pl.UInt64, strict=False)
            if count.has_nulls() or not (count[1:] > count[:-1]).all():
                return None
        return cells.cast(pl.String)

    def _joined(self, role: str) -> pl.Series:
        parts = [self.heads.labels(name) for name in self.roles.of(role)]
        for part in parts:
            if part.has_nulls():
                raise self.heads.fault(part.name, part.is_null().arg_true()[0], f"names no {role}.")
        labels = _join(parts)
        is_ascii = labels.str.len_bytes().equals(labels.str.len_chars())
        return labels if is_ascii else without_invisibles(labels)

    def _labels_from_times(self) -> pl.Series | None:
        if "time" not in self.roles:
            if self.is_long:
                raise MarketmixError(
                    "No column says which round a row is in. Call one `round`, or name it with "
                    "--round or --time."
                )
            return None
        labels = as_labels(pl.Series(self.moments["time"]))
        if self.is_long:
            if "resolved" in self.roles and folded(self.roles["resolved"]) != "resolved":
                labels = _join([labels, as_labels(pl.Series(self.moments["resolved"]))])
            return _join([labels, *self._context()])
        time = self.moments["time"]
        if (time[1:] > time[:-1]).all():
            return labels
        rows = pl.DataFrame({"label": labels, "series": self.series})
        turn = pl.int_range(1, pl.len() + 1).over("label", "series")
        numbered = pl.when(turn > 1).then(pl.format("{}#{}", "label", turn)).otherwise("label")
        return rows.select(numbered).to_series()

    def _group(self, labels: pl.Series) -> None:
        keys = pl.DataFrame({"label": labels, "series": self.series})
        keys = keys.drop("series") if self.series is None else keys
        if _counts_up(labels) or keys.n_unique() == len(keys):
            return
        leader = keys.with_row_index().select(pl.first("index").over(keys.columns)).to_series()
        leads = leader.to_numpy() == self.ids
        self.first, self.ids = np.flatnonzero(leads), (np.cumsum(leads) - 1)[leader.to_numpy()]

    def _context(self) -> list[pl.Series]:
        return list(map(self.heads.labels, self.roles.of("unit", "horizon")))

    def _is_split_by_context(self) -> bool:
        """Whether one name, such as a week's, serves for several units or horizons."""
        if len(self) == len(self.heads) or not (context := self._context()):
            return False
        if pl.DataFrame([pl.Series(" round", self.ids), *context]).n_unique() == len(self):
            return False
        cell = self.roles.of("round", "series", "expert", "outcome", "quantile")
        return "unit" in self.roles or self.table.frame.n_unique(cell) < len(self.table)

    def _check_revisions(self) -> None:
        """A wide table may give a round again only at another time."""
        rows = pl.DataFrame({"round": self.ids, "time": self.moments.get("time")})
        leader = rows.with_row_index().select(pl.first("index").over(rows.columns)).to_series()
        if (again := leader.to_numpy() != np.arange(len(rows))).any():
            head = int(again.argmax())
            earlier = self.heads.place(leader[head])
            raise self.fault(head, f"the round is given twice ({earlier}). {APART}")

    def _noted_latest(self, role: str) -> Array:
        moments, latest = self.moments[role], self.latest(role)
        if len(self) < len(moments) and len(varied := set(self.ids[moments < latest[self.ids]])):
            self.heads.notes.append(
                f"In {counted(len(varied), 'round')} the rows differ in {self.roles[role]}, "
                "and the latest was used."
            )
        return latest

    def _context_of(self, role: str) -> Array:
        """Each round's unit as text, or its horizon, which is a number if it can be."""
        rows = self.heads if self.ids is self.first else self.heads.take(self.last())
        if role == "horizon" and holds_numbers(rows, self.roles[role]):
            with contextlib.suppress(MarketmixError):
                steps = numbers(rows, self.roles[role])
                if np.isfinite(steps).all():
                    return steps.astype(int) if (steps == steps.round()).all() else steps
        return as_objects(_join(list(map(rows.labels, self.roles.of(role)))))

    def _kept(self, column: str) -> Array:
        cells = self.heads.labels(column)
        if len(self) == len(cells):
            return cells.gather(self.first).to_numpy()
        rows = pl.DataFrame({"round": self.ids, "cell": cells})
        given = rows.select(pl.col("cell").drop_nulls().first().over("round")).to_series()
        if (wrong := cells != given).any():
            head = wrong.arg_true()[0]
            raise self.fault(
                head,
                f"{column} is both {given[head]!r} and {cells[head]!r}, but --keep needs one value "
                "for each round.",
            )
        return given.gather(self.first).to_numpy()


def _just_before(times: Array) -> Array:
    """The engine uses an outcome only after its time, so one known at its time must come early."""
    return times - _INSTANT if times.dtype.kind == "M" else np.nextafter(times, -np.inf)


def as_given(times: Array) -> Array:
    """The times, with `_just_before` undone if it was done."""
    if times.dtype.kind == "M":
        later = times + _INSTANT
        is_round = later == later.astype("M8[s]")
    else:
        later = np.nextafter(times, np.inf)
        is_round = later == later.round(6)
    return np.asarray(later if (is_round | np.isnan(times)).all() else times)


def as_objects(labels: pl.Series) -> Array:
    """Labels that repeat share one string each, which is quicker and smaller."""
    if 2 * labels.head(_SAMPLE_ROWS).n_unique() > min(len(labels), _SAMPLE_ROWS):
        return labels.to_numpy()
    distinct = labels.drop_nulls().unique()
    codes = labels.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
    return np.asarray(np.array([*distinct, None], object)[codes.to_numpy()])


def _join(parts: Sequence[pl.Series]) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    return pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()


def _counts_up(labels: pl.Series) -> bool:
    """Whether each label is longer than the last, or as long and later: then none repeats."""
    size = labels.str.len_bytes()
    is_longer, is_as_long = size[1:] > size[:-1], size[1:] == size[:-1]
    return (is_longer | (is_as_long & (labels[1:] > labels[:-1]))).all()
