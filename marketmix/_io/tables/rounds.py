"""`Rounds`: which rows of a table make each round, and what is said of it."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.schema import OF_A_ROUND, WITHIN_A_ROUND
from marketmix._data.identity import HORIZON, NAME, SERIES, TARGET, TIME, UNIT
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.options import matching
from marketmix._io.cells.table import Table, as_labels, some, without_invisibles
from marketmix._io.tables.times import row_times

APART = "If these are different rounds, tell them apart with --round, --key or --series."

_SAMPLE_ROWS = 10_000
_ROW = " row"


class Rounds:
    """Neighbouring rows that agree about their round are read once, as one row of `heads`.

    `ids` holds the round of each head, and `first` the first head of each round. A head's forecasts
    count only if it `is_standing`, and a round's outcome only unless it `is_hidden`.
    """

    def __init__(self, table: Table) -> None:
        self.table = self.heads = table
        self.schema, self.is_long = table.options, table.options._is_long
        self.kept = matching("column", self.schema.keep, table.columns, partial=True)
        if self.is_long:
            self._find_heads([*self.schema._columns(*OF_A_ROUND, "withdrawn"), *self.kept])
        self.times = row_times(self.heads)
        self.series = self._joined("series")
        serial = self._serial_numbers()
        self.is_serial = serial is not None
        self.names = self._joined("round") if serial is None else serial
        self.ids = self.first = np.arange(len(self.heads))
        self.is_standing: Array | None = None
        self.is_hidden: Array | None = None
        self._shares_names = False
        if self.names is None and self.is_long:
            self._group_by_time()
        elif self.names is not None and not self.is_serial and self.schema.repeats != "round":
            self._group_by_name(self.names)

    def __len__(self) -> int:
        return len(self.first)

    def of_rows(self, scale: int = 1) -> Array:
        """The round of each row of the table, times `scale`."""
        kind = np.int32 if len(self) * scale < 2**31 else np.int64
        return self.spread((self.ids * scale).astype(kind))

    def spread(self, of_heads: Array) -> Array:
        """An entry for each row of the table, from one for each head."""
        return np.repeat(of_heads, np.diff(self._starts)) if self.is_long else of_heads

    def by_round(self, cells: pl.Series) -> pl.Series:
        """Each round's cell, out of each head's."""
        return cells if self.ids is self.first else cells.gather(self.first)

    def last(self) -> Integers:
        """The latest head of each round."""
        if len(self) == len(self.heads) or self.times.made is None:
            return self.first
        order = np.lexsort((self.times.made, self.ids))
        return np.asarray(order[np.cumsum(np.bincount(self.ids)) - 1])

    def latest(self, moments: Array, among: Array | None = None) -> Array:
        """Each round's latest time, if possible `among` some heads only."""
        latest: Array = moments if self.ids is self.first else moments[self.first]
        if len(self) < len(moments):
            heads = slice(None) if among is None else among
            latest[self.ids[heads]] = moments[heads]
            np.fmax.at(latest, self.ids[heads], moments[heads])
        return latest

    def reorder(self, order: Integers) -> None:
        """Number the rounds afresh, in this order."""
        self.first, self.ids = self.first[order], np.argsort(order)[self.ids]
        self.is_hidden = None if self.is_hidden is None else self.is_hidden[order]

    def constant(self, column: str) -> bool:
        """Whether all the rows of each round agree in a column."""
        leaders = (self._starts[self.first] if self.is_long else self.first)[self.of_rows()]
        return self.table.frame[column].equals(self.table.frame[column].gather(leaders))

    def agreed(self, observed: Floats) -> Floats:
        """Each round's outcome from each head's. Some of its rows may leave it empty."""
        witness = self.first
        if len(self) < len(observed):
            given, witness = np.flatnonzero(~np.isnan(observed))[::-1], self.first.copy()
            witness[self.ids[given]] = given
            if (wrong := observed[given] != observed[witness[self.ids[given]]]).any():
                head, cells = (
                    int(given[wrong][-1]),
                    self.heads.labels(self.schema._columns("observed")[0]),
                )
                other = int(witness[self.ids[head]])
                raise self.fault(
                    head,
                    f"the observed outcome {cells[head]!r} conflicts with {cells[other]!r} "
                    f"({self.heads.place(other)}). {self.how_apart(self.heads, head, other)}",
                )
        agreed = observed[witness]
        return agreed if self.is_hidden is None else np.where(self.is_hidden, np.nan, agreed)

    @functools.cached_property
    def labels(self) -> pl.Series | None:
        """Each head's round as the output calls it: by its name, or else by its time."""
        context = self._context()
        if self.names is not None:
            return _join([self.names, *context]) if self._shares_names else self.names
        if (made := self.times.made) is None:
            return None
        labels = as_labels(pl.Series(made))
        if self.is_long:
            is_second = self.times.target is not None and self.times.target is not made
            targets = [as_labels(pl.Series(self.times.target))] if is_second else []
            return _join([labels, *targets, *context])
        if (made[1:] > made[:-1]).all():
            return labels
        rows = pl.DataFrame({"label": labels, "series": self.series})
        turn = pl.int_range(1, pl.len() + 1).over("label", "series")
        numbered = pl.when(turn > 1).then(pl.format("{}#{}", "label", turn)).otherwise("label")
        return rows.select(numbered).to_series()

    def name(self, round: int) -> str:
        """A round, as an error message names it."""
        head = int(self.first[round])
        name = f"Round {head if self.labels is None else self.labels[head]!r}"
        return name if self.series is None else f"{name} of series {self.series[head]!r}"

    def fault(self, head: int, reason: str) -> MarketmixError:
        """The error for what a row says of its round."""
        experts = [self.heads.labels(name)[int(head)] for name in self.schema._columns("expert")]
        who = "".join(f", expert {name!r}" for name in experts)
        place = self.heads.place(head)
        return MarketmixError(f"{self.name(self.ids[head])}{who} ({place}): {reason}")

    def how_apart(self, rows: Table, one: int, other: int) -> str:
        """Advice on two rows that should not be of one round."""
        pair = rows.frame[[one, other]]
        names = [name for name in self.schema.ignore if name in pair and pair[name].n_unique() > 1]
        return f"They differ in {some(names)}. {APART}" if names else APART

    def identity(self) -> dict[str, Array | None]:
        """For each round, the labels by which it is known and by which its outcome finds it."""
        schema, made, target = self.schema, self.times.made, self.times.target
        labels = {
            NAME: None if self.names is None else as_objects(self.by_round(self.names)),
            SERIES: None if self.series is None else as_objects(self.by_round(self.series)),
            TIME: None if made is None else self.latest(made, self.is_standing),
            TARGET: None if target is None else self.latest(target),
            UNIT: self._context_of("unit"),
            HORIZON: self._context_of("horizon"),
        }
        keys = {name: self.by_round(_tidied(self.heads.labels(name))) for name in schema.key or ()}
        return {name: as_objects(cells) for name, cells in keys.items()} | labels

    def details(self) -> dict[str, Any]:
        """The keywords that describe these rounds to `Forecasts`."""
        made, known = self.times.made, self.times.known
        details: dict[str, Any] = {
            "resolved": None if known is None else self.latest(known),
            "delay": self.schema.delay,
            "kept": {name: self._kept(name) for name in self.kept},
        }
        if self.names is not None or made is not None:
            details["rounds"] = _Labels(self)
        if self.names is None or self.times.target is not None or self._context():
            labels = self.identity()
            roles = {"series": SERIES, "time": TIME, "unit": UNIT, "horizon": HORIZON}
            details |= {role: labels.pop(label) for role, label in roles.items()}
            keys = {name: cells for name, cells in labels.items() if cells is not None}
            return details | {"keys": keys if keys or made is not None else None}
        # A name says it all, and millions of names are made only if someone asks for them.
        details["time"] = None if made is None else self.latest(made, self.is_standing)
        details["series"] = None if self.series is None else as_objects(self.by_round(self.series))
        return details

    def _find_heads(self, columns: list[str]) -> None:
        cells = [pl.col(name) for name in columns]
        differs = pl.any_horizontal(pl.col(_ROW) == 0, *(x.ne_missing(x.shift()) for x in cells))
        heads = self.table.frame.lazy().with_row_index(_ROW).filter(differs).collect().rechunk()
        self._starts = np.append(heads[_ROW].to_numpy().astype(int), len(self.table))
        self.heads = attrs.evolve(self.table, frame=heads.drop(_ROW))

    def _serial_numbers(self) -> pl.Series | None:
        """The names, if they are whole numbers that rise: those need no tidying or grouping."""
        if len(named := self.schema._columns("round")) != 1:
            return None
        cells = self.heads.frame[named[0]]
        if not (cells.dtype == pl.String or cells.dtype.is_integer()):
            return None
        for part in (cells.head(_SAMPLE_ROWS), cells):  # the first rows settle most tables
            count = part.cast(pl.UInt64, strict=False)
            if count.has_nulls() or not (count[1:] > count[:-1]).all():
                return None
        return cells.cast(pl.String)

    def _joined(self, role: str) -> pl.Series | None:
        if not (parts := list(map(self.heads.labels, self.schema._columns(role)))):
            return None
        for part in parts:
            if part.has_nulls():
                raise self.heads.fault(part.name, part.is_null().arg_true()[0], f"names no {role}.")
        return _tidied(_join(parts))

    def _context(self) -> list[pl.Series]:
        return list(map(self.heads.labels, self.schema._columns("unit", "horizon", "key")))

    def _group_by_time(self) -> None:
        if self.times.made is None:
            raise MarketmixError(
                "No column says which round a row is in. Call one `round`, or name it with "
                "--round or --time."
            )
        moments = [pl.Series(each) for each in self.times[:2] if each is not None]
        self._group([*moments, *self._context()])

    def _group_by_name(self, names: pl.Series) -> None:
        if _counts_up(names):
            return
        self._group([names])
        if len(self) < len(self.heads) and (context := self._context()):
            # One name, such as a week's, may serve for several units. But if its experts merely
            # differ in horizon, they still forecast one round.
            cell = self.schema._columns("round", "series", *WITHIN_A_ROUND)
            if (
                self.schema.unit
                or self.schema.key
                or self.table.frame.n_unique(cell) < len(self.table)
            ):
                count = len(self)
                self._group([names, *context])
                self._shares_names = len(self) > count
        if not self.is_long and len(self) < len(self.heads):
            self._require_revisions()

    def _group(self, columns: list[pl.Series]) -> None:
        parts = columns if self.series is None else [*columns, self.series]
        keys = pl.DataFrame({str(index): part for index, part in enumerate(parts)})
        self.ids = self.first = np.arange(len(keys))
        if keys.n_unique() < len(keys):
            leader = _leaders(keys)
            leads = leader == self.ids
            self.first, self.ids = np.flatnonzero(leads), (np.cumsum(leads) - 1)[leader]

    def _require_revisions(self) -> None:
        """A wide table may give a round again only as a revision, at another time."""
        made = self.times.made if self.schema.repeats == "revision" else None
        leader = _leaders(pl.DataFrame({"round": self.ids, "time": made}))
        if (again := leader != np.arange(len(leader))).any():
            head = int(again.argmax())
            advice = self.how_apart(self.heads, head, int(leader[head]))
            raise self.fault(
                head, f"the round is given twice ({self.heads.place(leader[head])}). {advice}"
            )

    def _context_of(self, role: str) -> Array | None:
        """Each round's unit as text, or its horizon, which is a number if it can be."""
        if not (names := self.schema._columns(role)):
            return None
        rows = self.heads if self.ids is self.first else self.heads.take(self.last())
        if role == "horizon" and holds_numbers(rows, names[0]):
            with contextlib.suppress(MarketmixError):
                steps = numbers(rows, names[0])
                if np.isfinite(steps).all():
                    return steps.astype(int) if (steps == steps.round()).all() else steps
        return as_objects(_join(list(map(rows.labels, names))))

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


@attrs.frozen
class _Labels:
    """The rounds' labels, for `Forecasts` to call if it needs them. A pickle holds only those."""

    rounds: Rounds

    def __call__(self) -> Array:
        assert self.rounds.labels is not None
        return self.rounds.by_round(self.rounds.labels).to_numpy()

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self(),)


def as_objects(labels: pl.Series) -> Array:
    """Labels that repeat share one string each, which is quicker and smaller."""
    if 2 * labels.head(_SAMPLE_ROWS).n_unique() > min(len(labels), _SAMPLE_ROWS):
        return labels.to_numpy()
    distinct = labels.drop_nulls().unique()
    codes = labels.cast(pl.Enum(distinct)).to_physical().cast(pl.Int32).fill_null(-1)
    return np.asarray(np.array([*distinct, None], object)[codes.to_numpy()])


def _leaders(keys: pl.DataFrame) -> Integers:
    """For each row, the first that agrees with it."""
    return keys.with_row_index().select(pl.first("index").over(keys.columns)).to_series().to_numpy()


def _tidied(labels: pl.Series) -> pl.Series:
    is_ascii = labels.str.len_bytes().equals(labels.str.len_chars())
    return labels if is_ascii else without_invisibles(labels)


def _join(parts: Sequence[pl.Series]) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    return pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()


def _counts_up(labels: pl.Series) -> bool:
    """Whether each label is longer than the last, or as long and later: then none repeats."""
    size = labels.str.len_bytes()
    is_longer, is_as_long = size[1:] > size[:-1], size[1:] == size[:-1]
    return (is_longer | (is_as_long & (labels[1:] > labels[:-1]))).all()
