"""Long tables: a row for each round and expert, and for each outcome or quantile."""

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.labels import natural_key
from marketmix._contracts.space import Space
from marketmix._data.chances import answer, plain
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.numbers import numbers
from marketmix._io.cells.options import folded
from marketmix._io.cells.table import Table
from marketmix._io.tables.odds import decimal_odds
from marketmix._io.tables.outcomes import is_yes_or_no, observed_labels, positions
from marketmix._io.tables.pool import Entries, Pool, locate
from marketmix._io.tables.roles import Roles
from marketmix._io.tables.rounds import APART, Rounds

MOST_EXPERTS = 1_000_000
MOST_PARTS = 10_000
# Zeros may be left out, but a table that is this much smaller than its array has a wrong column.
MOST_NUMBERS_PER_ROW = 20
_NUMBERS_ALWAYS_ALLOWED = 50_000_000
_ROWS_THAT_SHOW_AN_ID = 10_000
# Up to this many cells a row, a rounds-by-experts table is a faster index than a sort.
_MOST_CELLS_PER_ROW = 2
# Enough to tell any two quantile levels apart, but not 0.15 from 0.1 + 0.05.
_LEVEL_DECIMALS = 10
_TYPOGRAPHIC = {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-"}


def read_long(table: Table, roles: Roles) -> Forecasts:
    """The forecasts in a table that has a column of experts."""
    column = roles["probability" if "probability" in roles else "value"]
    spare = roles.of("value") if "probability" in roles else []
    table.note_ignored([*roles.others(table), *spare])
    rounds = Rounds(table, roles)
    pool, experts = _experts(table, rounds)
    rounds.put_in_order(experts)
    _check_ids(table, rounds, pool)
    cells = rounds.of_rows(len(pool.names))
    cells += experts
    if pool.left_out:
        rows = np.flatnonzero(experts < len(pool.names))
        table, cells = table.take(rows), cells[rows]
    layout = _Layout(table, rounds, pool, cells)
    space, parts = layout.parts()
    if table.options.odds:
        given = decimal_odds(table, [column], parts is not None).ravel()
    else:
        given = numbers(table, column)
    values = layout.gather(given, space, parts)
    confidence = layout.confidence() if "confidence" in roles else None
    return Entries(rounds, pool, values, layout.cells, confidence).forecasts(space)


def _experts(table: Table, rounds: Rounds) -> tuple[Pool, Array]:
    """The pool, and each row's position in its names: past the end for one left out."""
    column = rounds.roles["expert"]
    codes, labels = _coded(table, column, "expert", MOST_EXPERTS)
    labels = _one_spelling(labels, codes, rounds)
    names = sorted(set(labels), key=natural_key)
    pool = Pool.choose(names, table.options, names)
    index = {name: position for position, name in enumerate([*pool.names, *pool.left_out])}
    return pool, np.array([index[label] for label in labels], codes.dtype)[codes]


def _one_spelling(labels: list[str], codes: Array, rounds: Rounds) -> list[str]:
    """Bob and bob are one expert, under the commoner spelling, unless they meet in a round."""
    keys = pl.Series(labels).str.to_lowercase().str.replace_many(_TYPOGRAPHIC)
    if keys.n_unique() == len(set(labels)):
        return labels
    rows = pl.DataFrame({"label": labels, "key": keys})[codes]
    rows, label, key = rows.with_columns(round=rounds.of_rows()), pl.col("label"), "key"
    rows = rows.with_columns(meet=label.n_unique().over(key, "round") > 1)
    do_meet = pl.col("meet").any().over(key)
    commonest = pl.when(do_meet).then(label).otherwise(label.mode().max().over(key))
    spelling = dict(rows.select(label, common=commonest).unique().rows())
    return [spelling[each] for each in labels]


def _coded(table: Table, column: str, role: str, most: int) -> tuple[Array, list[str]]:
    cells = table.frame[column]
    spread = cells.gather_every(len(cells) // _ROWS_THAT_SHOW_AN_ID + 1)
    is_varied = 2 * spread.n_unique() > len(spread)
    if is_varied and (count := cells.n_unique()) > most:
        raise _too_many(column, count, role, f"The limit is {most:,}")
    codes, labels = table.coded(column)
    if None in labels:
        raise table.fault(column, table.labels(column).is_null().arg_true()[0], f"names no {role}.")
    return codes, list(filter(None, labels))


def _too_many(column: str, count: int, role: str, reason: str) -> MarketmixError:
    return MarketmixError(
        f"The column {column!r} has {count:,} different values, too many {role}s. {reason}. "
        f"If it is an id, name the right column with --{role}."
    )


def _check_ids(table: Table, rounds: Rounds, pool: Pool) -> None:
    """Catch a row's own id in place of its expert's, before anything is built on it."""
    count = len(pool.names) + len(pool.left_out)
    if count * len(rounds) > _NUMBERS_ALWAYS_ALLOWED and 2 * count > len(table):
        raise _too_many(rounds.roles["expert"], count, "expert", "Hardly any forecasts twice")


class _Layout:
    """Where each row's number goes: row i belongs to forecast `slots[i]`, out of `count`."""

    def __init__(self, table: Table, rounds: Rounds, pool: Pool, cells: Integers) -> None:
        self.table, self.rounds, self.roles, self.pool = table, rounds, rounds.roles, pool
        self.count, self.slots = len(rounds) * len(pool.names), cells
        self.cells: Integers | None = None
        if self.count > _MOST_CELLS_PER_ROW * len(cells):
            self.cells, self.slots = np.unique(cells, return_inverse=True)
            self.count = len(self.cells)

    def parts(self) -> tuple[Space | None, Array | None]:
        """The space, or None for the chance of a yes, and each row's position in a forecast."""
        if "quantile" in self.roles:
            return self._levels(self.roles["quantile"])
        if "outcome" in self.roles:
            return self._outcomes(self.roles["outcome"])
        is_chance = "probability" in self.roles and self.table.options.kind != "numbers"
        return None if is_chance or is_yes_or_no(self.rounds, True) else Space(), None

    def gather(self, given: Floats, space: Space | None, parts: Array | None) -> Floats:
        """A row of numbers for each forecast."""
        width = 1 if space is None else space.width
        places = self.slots
        if parts is not None:
            places = np.multiply(
                places, width, dtype=np.int32 if self.count * width < 2**31 else int
            )
            places += parts
        is_given = np.zeros((self.count, width), bool)
        is_given.reshape(-1)[places] = True
        if np.count_nonzero(is_given) < len(places):
            raise self._repeated(places)
        values = np.empty(is_given.shape)
        values.reshape(-1)[places] = given
        gaps = np.flatnonzero(~is_given)
        values.reshape(-1)[gaps] = np.nan
        if space and space.outcomes and parts is not None and not self.table.options.odds:
            forecasts, gaps_each = np.unique(gaps // width, return_counts=True)
            is_present = ~np.isnan(values[forecasts]).all(axis=1)
            if len(zeros := gaps[np.repeat(is_present, gaps_each)]):
                self._check_spelling(is_given, space, parts)
                values.reshape(-1)[zeros] = 0
        return values

    def confidence(self) -> Floats:
        """Each forecast's confidence, which is 1 unless some row of it says otherwise."""
        given = numbers(self.table, self.roles["confidence"])
        confidence = np.full(self.count, np.nan)
        np.fmax.at(confidence, self.slots, given)
        if (wrong := given < confidence[self.slots]).any():
            raise self._fault(int(wrong.argmax()), "the forecast has two confidences.")
        return np.where(np.isnan(confidence), 1.0, confidence)

    def _levels(self, column: str) -> tuple[Space, Array]:
        is_coarse = self.table.frame[column].dtype == pl.Float32
        given = numbers(self.table, column).round(7 if is_coarse else _LEVEL_DECIMALS)
        if (wrong := ~((given > 0) & (given < 1))).any():
            raise self.table.fault(column, int(wrong.argmax()), "is not a level between 0 and 1.")
        levels = np.unique(given)
        self._check_width("quantile", len(levels))
        return Space.of(quantiles=levels), np.searchsorted(levels, given)

    def _outcomes(self, column: str) -> tuple[Space | None, Array | None]:
        codes, labels = _coded(self.table, column, "outcome", MOST_PARTS)
        seen, stated = set(labels), self.table.options.outcomes
        self._check_width("outcome", len(stated or seen))
        if len(seen) == 1 and len(stated) < 3:
            if answer(only := min(seen)) == "yes" or stated[:1] == (only,):
                return None, None
            if not stated:
                raise MarketmixError(
                    f"The column {column!r} holds only {only!r}. List every outcome, as in "
                    f"--outcomes {only},other."
                )
        spellings = {plain(label): label for label in sorted(seen)}
        outcomes = stated or tuple(sorted(spellings.values(), key=natural_key))
        found = positions(labels, outcomes)
        parts = np.nan_to_num(found, nan=-1).astype(np.int16)[codes]
        if parts.min() < 0:
            row = int(parts.argmin())
            raise self._fault(row, str(unknown("outcome", labels[codes[row]], outcomes)))
        return Space(Space.of(outcomes).outcomes, ordered=bool(stated)), parts

    def _check_width(self, role: str, width: int) -> None:
        if width > MOST_PARTS:
            raise _too_many(self.roles[role], width, role, f"The limit is {MOST_PARTS:,}")
        size = self.count * width
        if size > max(_NUMBERS_ALWAYS_ALLOWED, MOST_NUMBERS_PER_ROW * len(self.table)):
            reason = f"{len(self.table):,} rows would need {size:,} numbers"
            raise _too_many(self.roles[role], width, role, reason)

    def _check_spelling(self, is_given: Array, space: Space, parts: Array) -> None:
        """An outcome listed once, in place of one that everyone else lists, is a slip."""
        uses = is_given.sum(axis=0)
        count = np.count_nonzero(is_given.any(axis=1))
        if self.table.options.outcomes or count < 3:
            return
        for rare in np.flatnonzero(uses == 1):
            name, lacks = space.outcomes[rare], ~is_given[is_given[:, rare].argmax()]
            is_slip = (lacks & (uses == count - 1)).any()
            if is_slip and name not in (observed_labels(self.rounds) or []):
                error = unknown("outcome", name, (each for each in space.outcomes if each != name))
                row = int((parts == rare).argmax())
                raise self._fault(row, f"{error} If it is real, list them all with --outcomes.")

    def _repeated(self, places: Integers) -> MarketmixError:
        is_first = np.zeros(len(places), bool)
        is_first[np.unique(places, return_index=True)[1]] = True
        row = int(is_first.argmin())
        earlier = self.table.place(int((places == places[row]).argmax()))
        hint = APART
        if folded(self.roles["observed"]) == "outcome":
            hint = "Its outcome was read as what happened; name another column with --observed."
        elif "outcome" not in self.roles and "quantile" not in self.roles:
            hint += " If they are parts of one forecast, give --outcome or --quantile."
        return self._fault(row, f"the forecast is given twice, duplicating {earlier}. {hint}")

    def _fault(self, row: int, reason: str) -> MarketmixError:
        who = locate(self.rounds, self.pool, self.cells, self.slots[row])
        return MarketmixError(f"{who} ({self.table.place(row)}): {reason}")
