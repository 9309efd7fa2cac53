"""Long tables: a row for each round and expert, and for each outcome, quantile or draw."""

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.labels import natural_key
from marketmix._contracts.schema import folded
from marketmix._contracts.space import Space
from marketmix._data.chances import answer, plain
from marketmix._data.forecasts import Forecasts
from marketmix._data.rows import offsets_of
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.numbers import numbers
from marketmix._io.cells.table import LINE, Table, some
from marketmix._io.tables import outcomes as observed
from marketmix._io.tables.building import GivenForecasts
from marketmix._io.tables.choices import Choices
from marketmix._io.tables.odds import decimal_odds
from marketmix._io.tables.order import put_in_order
from marketmix._io.tables.pool import Pool, locate
from marketmix._io.tables.rounds import Rounds
from marketmix._io.tables.samples import as_samples, means_and_spreads, normal_samples
from marketmix._report.text import counted

MOST_EXPERTS, MOST_PARTS = 1_000_000, 10_000
# Zeros may be left out, but a table that is this much smaller than its array has a wrong column.
MOST_NUMBERS_PER_ROW, NUMBERS_ALWAYS_ALLOWED = 20, 50_000_000
# Enough to tell any two quantile levels apart, but not 0.15 from 0.1 + 0.05.
LEVEL_DECIMALS = 10
# Up to this many cells a row, a rounds-by-experts table is a faster index than a sort.
_MOST_CELLS_PER_ROW = 2
_ROWS_THAT_SHOW_AN_ID = 10_000
_TYPOGRAPHIC = {"‘": "'", "’": "'", "“": '"', "”": '"', "–": "-", "—": "-"}


def read_long(rounds: Rounds) -> Forecasts:
    """The forecasts in a table that has a row for each expert, outcome, level or draw."""
    table = rounds.table
    if rounds.schema._has_expert_columns:
        return _read_by_column(rounds)
    pool, experts = _experts(rounds)
    put_in_order(rounds, experts)
    count = len(pool.names) + len(pool.left_out)
    if count * len(rounds) > NUMBERS_ALWAYS_ALLOWED and 2 * count > len(table):
        raise _too_many(table, "expert", count, "Hardly any forecasts twice")
    cells = rounds.of_rows(len(pool.names))
    cells += experts
    rows: Array | slice = slice(None)
    if rounds.is_standing is not None or experts.max() >= len(pool.names):
        is_standing = True if rounds.is_standing is None else rounds.spread(rounds.is_standing)
        rows = np.flatnonzero((experts < len(pool.names)) & is_standing)
        table, cells = table.take(rows), cells[rows]
    return _Layout(table, rounds, pool, cells, rows).read()


def _read_by_column(rounds: Rounds) -> Forecasts:
    """A row for each draw and a column for each expert, read as if the columns were stacked."""
    columns = {each.expert: each.heading for each in rounds.schema.forecasts}
    if len(columns) < len(rounds.schema.forecasts):
        raise MarketmixError("With a row for each draw, an expert has only one column.")
    pool = Pool.choose(list(columns), rounds.schema, list(columns), may_lack=True)
    put_in_order(rounds)
    count, rows = len(pool.names), np.arange(len(rounds.table))
    rows = rows if rounds.is_standing is None else rows[rounds.spread(rounds.is_standing)]
    cells = (rounds.of_rows(count)[rows] + np.arange(count)[:, None]).ravel()
    table = rounds.table.take(rows)
    draws = np.concatenate([numbers(table, columns[name]) for name in pool.names])
    labels = table.frame.select(LINE, *rounds.schema._columns("sample"))
    stacked = attrs.evolve(table, frame=pl.concat([labels] * count))
    layout = _Layout(stacked, rounds, pool, cells, np.tile(rows, count))
    return layout.built(*layout.samples(draws))


def _experts(rounds: Rounds) -> tuple[Pool, Array]:
    """The pool, and each row's position in its names: past the end for one left out."""
    table, schema = rounds.table, rounds.schema
    numbers = [*schema._columns("probability", "value"), *(x.heading for x in schema.forecasts)]
    codes, labels = np.zeros(len(table), np.uint8), numbers[:1]
    if schema.expert:
        codes, labels = _coded(table, "expert", MOST_EXPERTS)
    if "" in labels:  # a row may bring an outcome, and no forecast
        has_numbers = table.frame.select(pl.any_horizontal(pl.col(numbers).is_not_null()))
        _refuse_blanks(table, "expert", _are_blank(labels)[codes] & has_numbers[:, 0].to_numpy())
    labels = _one_spelling(labels, codes, rounds)
    everyone = sorted(set(labels) - {""}, key=natural_key)
    pool = Pool.choose(everyone, schema, everyone)
    if rounds.is_standing is not None:
        present = {labels[code] for code in np.unique(codes[rounds.spread(rounds.is_standing)])}
        if not (experts := [name for name in pool.experts if name in present]):
            raise MarketmixError("No forecast by an expert in the pool stands.")
        pool = attrs.evolve(pool, experts=experts)
    index = {name: position for position, name in enumerate(pool.names)}
    return pool, np.array([index.get(label, len(index)) for label in labels], codes.dtype)[codes]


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


class _Layout:
    """Where each row's number goes: row i belongs to forecast `slots[i]`, out of `count`.

    The table holds these `rows` of the one that the rounds were found in.
    """

    def __init__(
        self, table: Table, rounds: Rounds, pool: Pool, cells: Integers, rows: Array | slice
    ) -> None:
        self.table, self.rounds, self.schema, self.pool = table, rounds, rounds.schema, pool
        self.count, self.slots, self.rows = len(rounds) * len(pool.names), cells, rows
        self.row_cells, self.is_revised = cells, False
        self.cells: Integers | None = None
        if self.count > _MOST_CELLS_PER_ROW * len(cells):
            self._number_by(cells)

    def read(self) -> Forecasts:
        schema, own = self.schema, None
        space: Space | None
        if schema.sample:
            space, values = self.samples(self._numbers(False))
        elif schema.sd:
            pairs = means_and_spreads(self.table, *schema._columns("value"), *schema.sd)
            values = normal_samples(self.table, self._gathered(pairs, None, 1)[0])
            space = Space.of(samples=values.shape[1])
        elif schema.forecasts:
            columns = sorted(schema.forecasts, key=lambda each: each.level or 0)
            space = Space.of(quantiles=[each.level or 0 for each in columns])
            given = np.column_stack([numbers(self.table, each.heading) for each in columns])
            values = self._gathered(given, None, 1)[0].reshape(self.count, -1)
        elif schema.quantile:
            space, values = self._quantiles()
        elif schema.outcome and (listed := self._outcomes()):
            space, values, own = self._probabilities(*listed)
            self.table.settled["own_outcomes"] = own is not None
        else:
            space = Space() if schema.kind == "numbers" else None
            values = self._gathered(self._numbers(False), None, 1)[0].reshape(-1, 1)
        return self.built(space, values, own)

    def built(
        self, space: Space | None, values: Floats, own: list[tuple[str, ...]] | None = None
    ) -> Forecasts:
        confidence = self._confidence() if self.schema.confidence else None
        return GivenForecasts(
            self.rounds, self.pool, values, self.cells, confidence, self.is_revised, own
        ).build(space)

    def samples(self, draws: Floats) -> tuple[Space, Floats]:
        """The space and the forecasts, from each row's draw."""
        rounds, names = self.rounds, self.schema._columns("sample")
        made = rounds.times.made if self.schema.repeats == "revision" else None
        if made is not None and (made != made[rounds.first][rounds.ids]).any():
            # A revision replaces all of a forecast's draws, whatever it calls its own.
            self._number_by_time(np.unique(self._times(), return_inverse=True)[1])
        labels = self.table.frame.select(names)
        spread = labels.gather_every(len(labels) // _ROWS_THAT_SHOW_AN_ID + 1)
        if len(names) == 1 and self.count * spread.n_unique() <= _MOST_CELLS_PER_ROW * len(labels):
            parts = self.table.coded(names[0])[0]
        else:  # forecasts have labels of their own, so each one's draws are numbered afresh
            rows = pl.DataFrame({"label": labels.hash_rows(), "slot": self.slots})
            parts = rows.select(pl.col("label").rank("dense").over("slot") - 1)[:, 0].to_numpy()
        self._check_width("sample", width := int(parts.max()) + 1)
        values = self._gathered(draws, parts.astype(np.int32), width)[0]
        return as_samples(self.table, values.reshape(self.count, width))

    def _numbers(self, are_books: bool) -> Floats:
        column = self.schema._columns("probability", "value")[0]
        if self.table.options.odds:
            return decimal_odds(self.table, [column], are_books).ravel()
        return numbers(self.table, column)

    def _number_by(self, keys: Integers) -> None:
        """Make a forecast of each different key, in rising order."""
        _, firsts, self.slots = np.unique(keys, return_index=True, return_inverse=True)
        self.cells, self.count = self.row_cells[firsts].astype(np.int64), len(firsts)

    def _number_by_time(self, turns: Integers) -> None:
        """Make a forecast of each revision. `turns` ranks each row's time."""
        self._number_by(self.row_cells.astype(np.int64) * (turns.max() + 1) + turns)
        self.is_revised = True

    def _places(self, parts: Array | None, width: int | Integers) -> tuple[Array, Array]:
        """Each row's place among all the forecasts' numbers, and which of those places are filled.

        `width` is that of every forecast, or of each round's. A place that is filled twice makes
        this look for revisions.
        """
        if isinstance(width, int):
            size, places = self.count * width, self.slots
            if parts is not None:
                places = np.multiply(places, width, dtype=np.int32 if size < 2**31 else int)
                places += parts
        else:
            assert self.cells is not None
            assert parts is not None
            starts = offsets_of(width[self.cells // len(self.pool.names)])
            size, places = starts[-1], starts[self.slots] + parts
        is_given = np.zeros(size, bool)
        is_given[places] = True
        if not (repeats := len(places) - int(np.count_nonzero(is_given))):
            return places, is_given
        if self.is_revised and self.schema.sample:
            raise self._repeated(places)
        if self.is_revised:
            self.table.notes.append(
                f"In {counted(repeats, 'case')} a forecast was revised within the same "
                "time, and the order of the rows decided."
            )
            return places, is_given
        if self.schema.repeats == "revision" and self.rounds.times.made is not None:
            turns = np.unique(self._times(), return_inverse=True)[1]
            revisions = pl.DataFrame({"place": places, "turn": turns}).n_unique() + repeats
            if revisions > len(places):
                self._number_by_time(turns)
                return self._places(parts, width)
        raise self._repeated(places)

    def _times(self) -> Array:
        assert self.rounds.times.made is not None
        return np.asarray(self.rounds.spread(self.rounds.times.made)[self.rows])

    def _gathered(
        self, given: Floats, parts: Array | None, width: int | Integers
    ) -> tuple[Floats, Array]:
        """The forecasts' numbers end to end, with NaN in the gaps, and where there is no gap."""
        places, is_given = self._places(parts, width)
        if self.is_revised:  # of rows that share a time, the newer is written last
            times = self._times()
            is_falling = (times[1:] < times[:-1]).sum() > (times[1:] > times[:-1]).sum()
            places, given = (
                (places[::-1].copy(), given[::-1].copy()) if is_falling else (places, given)
            )
        values = np.empty((len(is_given), *given.shape[1:]))
        values[places] = given
        values[np.flatnonzero(~is_given)] = np.nan
        return values, is_given

    def _probabilities(
        self, names: tuple[str, ...], parts: Array, is_blank: Array | None
    ) -> tuple[Space, Floats, list[tuple[str, ...]] | None]:
        """The space and the numbers, with each round's outcomes if they are its own."""
        options, given = self.table.options, self._numbers(True)
        is_shared = options.outcomes or options.own_outcomes is False
        choices = None if is_shared else self._own_choices(names, parts, given)
        if is_blank is not None:  # only a question of yes or no may leave its one option empty
            is_alone = choices is not None and choices.widths[self._rounds()] == 1
            _refuse_blanks(self.table, "outcome", is_blank & ~np.array(is_alone))
        if choices is not None:
            return (
                Space(("", ""), ordered=False),
                self._ragged(choices, parts, given),
                choices.outcomes(),
            )
        self._check_width("outcome", width := len(names))
        space = Space(Space.of(names).outcomes, ordered=bool(options.outcomes))
        values, is_given = self._gathered(given, parts, width)
        if not options.odds:
            gaps = np.flatnonzero(~is_given)
            forecasts, gaps_each = np.unique(gaps // width, return_counts=True)
            is_present = ~np.isnan(values.reshape(-1, width)[forecasts]).all(axis=1)
            if len(zeros := gaps[np.repeat(is_present, gaps_each)]):
                self._check_spelling(is_given.reshape(-1, width), space, parts)
                values[zeros] = 0
        return space, values.reshape(-1, width), None

    def _rounds(self) -> Array:
        return np.asarray(self.row_cells // len(self.pool.names))

    def _own_choices(self, names: tuple[str, ...], parts: Array, given: Floats) -> Choices | None:
        options = self.table.options
        is_full = len(parts) == self.count * len(names)
        if is_full and not options.own_outcomes and len(self.rounds.heads) == len(self.rounds):
            return None
        choices = Choices.listed(self._rounds(), parts, names, len(self.rounds))
        if options.own_outcomes:
            return choices
        if choices.are_whole():
            return None
        if options.odds:  # no runner has a price of 0
            return choices
        forecasts = self.slots
        if self.rounds.times.made is not None and len(self.rounds.heads) > len(self.rounds):
            turns = np.unique(self._times(), return_inverse=True)[1]
            forecasts = np.unique(turns * self.count + self.slots, return_inverse=True)[1]
        chances = given / 100 if options.percent else given
        ids, labels = observed.coded(self.rounds)
        happened = np.full(len(self.rounds), np.nan)
        np.fmax.at(happened, self.rounds.ids, observed.positions(labels, names)[ids])
        lack_zeros = choices.only_lack_zeros(self._rounds(), forecasts, chances)
        if not (lack_zeros or choices.lack_what_happened(happened)):
            return choices
        self.table.notes.append(
            "The rounds seem to share their outcomes, with zeros left out. If each has only those "
            "that it lists, give --own-outcomes."
        )
        return None

    def _ragged(self, choices: Choices, parts: Array, given: Floats) -> Floats:
        if choices.widths.max() > MOST_PARTS:
            limit = f"The limit is {MOST_PARTS:,} in a round"
            raise _too_many(self.table, "outcome", len(choices.names), limit)
        if self.cells is None:
            self._number_by(self.row_cells)
        options, widths = self.table.options, np.maximum(choices.widths, 2)
        values, is_given = self._gathered(given, choices.place(self._rounds(), parts), widths)
        if not options.odds:
            assert self.cells is not None
            rounds = self.cells // len(self.pool.names)
            starts = offsets_of(widths[rounds])[:-1]
            is_present = ~np.isnan(np.fmax.reduceat(values, starts))
            values[~is_given & np.repeat(is_present, widths[rounds])] = 0
            lone = starts[choices.widths[rounds] == 1]
            values[lone + 1] = (100 if options.percent else 1) - values[lone]
        return values

    def _confidence(self) -> Floats:
        """Each forecast's confidence, which is 1 unless some row of it says otherwise."""
        given = numbers(self.table, *self.schema._columns("confidence"))
        confidence = np.full(self.count, np.nan)
        np.fmax.at(confidence, self.slots, given)
        if (wrong := given < confidence[self.slots]).any():
            raise self._fault(int(wrong.argmax()), "the forecast has two confidences.")
        return np.where(np.isnan(confidence), 1.0, confidence)

    def _quantiles(self) -> tuple[Space, Floats]:
        (column,) = self.schema._columns("quantile")
        is_coarse = self.table.frame[column].dtype == pl.Float32
        given = numbers(self.table, column).round(7 if is_coarse else LEVEL_DECIMALS)
        if (wrong := ~((given > 0) & (given < 1))).any():
            raise self.table.fault(column, int(wrong.argmax()), "is not a level between 0 and 1.")
        levels, uses = np.unique(given, return_counts=True)
        self._check_width("quantile", len(levels))
        parts = np.searchsorted(levels, given)
        values = self._gathered(self._numbers(False), parts, len(levels))[0].reshape(self.count, -1)
        # If a level that few give were required, everyone else would be absent.
        is_rare = 2 * uses < uses.max()
        if is_rare.any():
            rare = some([f"{level:g}" for level in levels[is_rare]])
            self.table.notes.append(f"Left out the levels that few forecasts have: {rare}.")
            levels, values = levels[~is_rare], values[:, ~is_rare]
        return Space.of(quantiles=levels), values

    def _outcomes(self) -> tuple[tuple[str, ...], Array, Array | None] | None:
        """The outcomes, each row's position in them and any blank rows; None for a lone yes."""
        (column,) = self.schema._columns("outcome")
        codes, labels = _coded(self.table, "outcome", len(self.table))
        is_blank = _are_blank(labels)[codes] if "" in labels else None
        labels = [label or "yes" for label in labels]
        seen, stated = set(labels), self.table.options.outcomes
        if len(seen) == 1 and len(stated) < 3:
            if answer(only := min(seen)) == "yes" or stated[:1] == (only,):
                return None
            if not stated:
                raise MarketmixError(
                    f"The column {column!r} holds only {only!r}. List every outcome, as in "
                    f"--outcomes {only},other."
                )
        spellings = {plain(label): label for label in sorted(seen)}
        outcomes = stated or tuple(sorted(spellings.values(), key=natural_key))
        found = observed.positions(labels, outcomes)
        parts = np.nan_to_num(found, nan=-1).astype(np.int16 if len(outcomes) < 2**15 else int)[
            codes
        ]
        if parts.min() < 0:
            row = int(parts.argmin())
            raise self._fault(row, str(unknown("outcome", labels[codes[row]], outcomes)))
        return outcomes, parts, is_blank

    def _check_width(self, role: str, width: int) -> None:
        if width > MOST_PARTS and role != "sample":
            raise _too_many(self.table, role, width, f"The limit is {MOST_PARTS:,}")
        size = self.count * width
        if size > max(NUMBERS_ALWAYS_ALLOWED, MOST_NUMBERS_PER_ROW * len(self.table)):
            reason = f"{len(self.table):,} rows would need {size:,} numbers"
            raise _too_many(self.table, role, width, reason)

    def _check_spelling(self, is_given: Array, space: Space, parts: Array) -> None:
        """An outcome listed once, in place of one that everyone else lists, is a slip."""
        uses = is_given.sum(axis=0)
        count = np.count_nonzero(is_given.any(axis=1))
        if self.table.options.outcomes or count < 3:
            return
        for rare in np.flatnonzero(uses == 1):
            name, lacks = space.outcomes[rare], ~is_given[is_given[:, rare].argmax()]
            is_slip = (lacks & (uses == count - 1)).any()
            if is_slip and name not in (observed.observed_labels(self.rounds.heads) or []):
                error = unknown("outcome", name, (each for each in space.outcomes if each != name))
                row = int((parts == rare).argmax())
                raise self._fault(row, f"{error} If it is real, list them all with --outcomes.")

    def _repeated(self, places: Integers) -> MarketmixError:
        is_first = np.zeros(len(places), bool)
        is_first[np.unique(places, return_index=True)[1]] = True
        row = int(is_first.argmin())
        other = int((places == places[row]).argmax())
        earlier, hint = self.table.place(other), self.rounds.how_apart(self.table, row, other)
        if folded("".join(self.schema.observed or ())) == "outcome":
            hint = "Its outcome was read as what happened; name another column with --observed."
        elif not self.schema._columns("outcome", "quantile", "sample"):
            hint += " If they are parts of one forecast, give --outcome, --quantile or --sample."
        return self._fault(row, f"the forecast is given twice, duplicating {earlier}. {hint}")

    def _fault(self, row: int, reason: str) -> MarketmixError:
        who = locate(self.rounds, self.pool, self.cells, self.slots[row])
        return MarketmixError(f"{who} ({self.table.place(row)}): {reason}")


def _coded(table: Table, role: str, most: int) -> tuple[Array, list[str]]:
    (column,) = table.options._columns(role)
    cells = table.frame[column]
    spread = cells.gather_every(len(cells) // _ROWS_THAT_SHOW_AN_ID + 1)
    if 2 * spread.n_unique() > len(spread) and (count := cells.n_unique()) > most:
        raise _too_many(table, role, count, f"The limit is {most:,}")
    codes, labels = table.coded(column)
    return codes, [label or "" for label in labels]


def _are_blank(labels: list[str]) -> Array:
    return np.array([not label for label in labels])


def _refuse_blanks(table: Table, role: str, is_wrong: Array) -> None:
    if is_wrong.any():
        raise table.fault(table.options._columns(role)[0], is_wrong.argmax(), f"names no {role}.")


def _too_many(table: Table, role: str, count: int, reason: str) -> MarketmixError:
    return MarketmixError(
        f"The column {table.options._columns(role)[0]!r} has {count:,} different values, too many "
        f"{role}s. {reason}. If it is an id, name the right column with --{role}."
    )
