"""What was observed in each round: one of the outcomes, a yes or a no, a number, or annulment."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._contracts.space import Space
from marketmix._data.chances import ANSWERS, YES_OR_NO, answer, is_fraction, plain, yes_position
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import Table, some
from marketmix._io.tables.rounds import Rounds

ANNULLED = "annulled"
_CALLED_OFF = r"(?i)^\s*(annull?ed|void(ed)?|cancell?ed|abandoned|ambiguous|invalid|push)\s*$"
_NO_OUTCOME = [word for word in MISSING if word != "none"]


def observed_cells(table: Table) -> pl.Series:
    """Each row's outcome as text, or null if it gives none."""
    names = [name for name in table.options._columns("observed") if name in table.frame]
    if not names:
        return pl.repeat(None, len(table), dtype=pl.String, eager=True).alias(" observed")
    cells = pl.select(pl.concat_str(map(table.labels, names), separator=" ")).to_series()
    return cells.set(cells.str.to_lowercase().is_in(_NO_OUTCOME).fill_null(False), None).alias(
        " observed"
    )


def observed_labels(table: Table, most: int = 1000) -> list[str] | None:
    """The distinct things observed, unless they are too many to be outcomes."""
    if not (names := [name for name in table.options._columns("observed") if name in table.frame]):
        return []
    cells = table.frame[names[0]]
    if cells.head(50 * most).n_unique() > most or len(distinct := cells.unique()) > most:
        return None
    labels = Table(distinct.to_frame(), table.options).labels(names[0]).drop_nulls().unique().sort()
    return [label for label in labels if label.casefold() not in MISSING]


def with_status_as_outcome(table: Table) -> Table:
    """A round that has no outcome, and whose status says that it was called off, is annulled."""
    status, observed = (table.options._columns(role) for role in ("status", "observed"))
    if not (status and observed and _words(table, status[0])):
        return table
    is_off = table.labels(status[0]).str.contains(_CALLED_OFF) & observed_cells(table).is_null()
    return table.with_columns(table.labels(observed[0]).set(is_off.fill_null(False), "annulled "))


def without_annulments(table: Table, listed: Table | None = None) -> tuple[Table, Array | None]:
    """The rows with no such word for an outcome, and which of them are annulled, if any are.

    A word is a real outcome if an option, a heading or the `listed` outcomes name it.
    """
    schema, table = table.options, with_status_as_outcome(table)
    column = next((name for name in schema._columns("observed") if name in table.frame), None)
    if not column or not (words := _words(table, column)):
        return table, None
    names = [*schema.outcomes, *table.columns]
    for name in schema._columns("outcome"):
        names += (listed or table).labels(name).drop_nulls().unique().to_list()
    real = {part for name in names for part in re.split(r"[\W_]+", name.casefold())}
    if not (words := [word for word in words if word.strip().casefold() not in real]):
        return table, None
    is_annulled = table.frame[column].cast(pl.String).is_in(words).fill_null(False)
    return table.with_columns(pl.when(~is_annulled).then(column)), is_annulled.to_numpy()


def _words(table: Table, column: str) -> list[str]:
    cells = table.frame[column]
    if cells.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return []
    text = cells.cast(pl.String)
    text = text.filter(text.str.len_bytes() >= len("void"))
    return text.filter(text.str.contains(_CALLED_OFF)).unique().to_list()


def positions(labels: Sequence[str | None], outcomes: Sequence[str]) -> Floats:
    """Each label's position in `outcomes`, spelt exactly or else loosely. NaN if it has none."""
    exact = {outcome: index for index, outcome in enumerate(outcomes)}
    loose = {plain(outcome): index for outcome, index in exact.items()}
    if {answer(outcome) for outcome in outcomes} == {"yes", "no"}:
        meant = {answer(outcome): index for outcome, index in exact.items()}
        loose |= {word: meant[meaning] for word, meaning in ANSWERS.items()}
    found = [exact.get(label or "", loose.get(plain(label or ""), np.nan)) for label in labels]
    return np.array(found, float)


def coded(rounds: Rounds) -> tuple[Array, list[str | None]]:
    """Each head's position in a list of the things observed, in which None is no outcome."""
    if names := rounds.schema._columns("observed"):
        return rounds.heads.coded(names[0])
    return np.zeros(len(rounds.heads), int), [None]


def yes_or_no(rounds: Rounds) -> tuple[Space, int]:
    """The two outcomes, and the position of the one whose probability the table gives."""
    if not (stated := rounds.schema.outcomes):
        seen = observed_labels(rounds.heads) or []
        if seen and not any(map(answer, seen)):
            raise MarketmixError(
                f"The outcomes are {some(seen)}, and each expert has one number. If that is a "
                "probability, give --outcomes A,B with its outcome first."
            )
        return Space(YES_OR_NO), 0
    if len(stated) != 2:
        raise MarketmixError(
            f"--outcomes lists {some(stated)}, but each expert has only one number a round. A wide "
            f"table needs a column for each expert and outcome, such as name_{stated[0]}."
        )
    return Space.of(stated), yes_position(stated)


def observed(rounds: Rounds, space: Space) -> list[str | None] | Floats:
    """Each round's outcome as `Forecasts` takes it."""
    table, columns = rounds.heads, rounds.schema._columns("observed")
    outcomes = [str(each) for each in space.outcomes]
    if not columns:
        return np.full(len(rounds), np.nan)
    if len(columns) > 1:
        codes = _winners(rounds, columns, outcomes)
    elif not outcomes:
        return rounds.agreed(numbers(table, columns[0]))
    else:
        ids, labels = coded(rounds)
        found = positions(labels, outcomes)
        is_given = np.array([(label or "").casefold() not in MISSING for label in labels])
        if (wrong := (np.isnan(found) & is_given)[ids] & ~_fractions(labels, ids, outcomes)).any():
            head = int(wrong.argmax())
            error, hint = unknown("observed outcome", labels[ids[head]], outcomes), ""
            if outcomes == ["yes", "no"] and holds_numbers(table, columns[0]):
                hint = " For point forecasts, give --kind numbers."
            raise rounds.fault(head, f"{error}{hint}")
        codes = found[ids]
    codes = rounds.agreed(codes)
    if space._are_codes(codes):
        return codes
    # Labels such as "1" could be mistaken for positions, so they go by name.
    return [None if np.isnan(code) else outcomes[int(code)] for code in codes.tolist()]


def observed_among(rounds: Rounds, own: Sequence[tuple[str, ...]]) -> list[str | None]:
    """Each round's outcome, spelt as it is among the round's own."""
    ids, labels = coded(rounds)
    meanings = [answer(label) or plain(label or "") for label in labels]
    spelt = {meaning: index for index, meaning in enumerate(meanings)}
    listed = {plain(name) for each in set(own) for name in each}
    codes = [np.nan if each in MISSING and each not in listed else spelt[each] for each in meanings]
    agreed = rounds.agreed(np.array(codes, float)[ids])
    found: list[str | None] = [None] * len(own)
    for round in np.flatnonzero(~np.isnan(agreed)).tolist():
        label, outcomes = str(labels[int(agreed[round])]), own[round]
        if label in outcomes:
            found[round] = label
        elif not np.isnan(position := positions([label], outcomes)[0]):
            found[round] = outcomes[int(position)]
        elif outcomes[1] == f"not {outcomes[0]}":
            found[round] = outcomes[answer(label) != "yes"]
        elif plain(label) not in MISSING:
            head = int(((rounds.ids == round) & ~np.isnan(np.array(codes))[ids]).argmax())
            error = unknown("observed outcome", label, outcomes)
            raise rounds.fault(head, f"{error} If it is real, give it a row, with probability 0.")
    return found


def resolved_to_fractions(rounds: Rounds, space: Space) -> Array:
    """Which rounds of a yes or a no resolved to something in between, and so cannot be scored."""
    if space.width != 2 or not any(map(is_fraction, observed_labels(rounds.heads) or [])):
        return np.zeros(len(rounds), bool)
    ids, labels = coded(rounds)
    return ~np.isnan(rounds.agreed(np.where(_fractions(labels, ids, space.outcomes), 1.0, np.nan)))


def _fractions(labels: Sequence[str | None], ids: Array, outcomes: Sequence[Hashable]) -> Array:
    """If most outcomes are fractions they are rates, which no yes or no can stand for."""
    found = np.array(list(map(is_fraction, labels)))[ids]
    is_rare = found.sum() <= np.array([answer(label) is not None for label in labels])[ids].sum()
    return np.asarray(found & (is_rare and {*map(answer, outcomes)} == {*YES_OR_NO}))


def _winners(rounds: Rounds, columns: list[str], outcomes: list[str]) -> Floats:
    """With a column of scores for each outcome, the highest wins."""
    if len(columns) != len(outcomes):
        raise MarketmixError("--observed takes one column, or one for each of the --outcomes.")
    scores = np.column_stack([numbers(rounds.heads, name) for name in columns])
    best = scores.max(axis=1)
    if (tied := (scores == best[:, None]).sum(axis=1) > 1).any():
        raise rounds.fault(int(tied.argmax()), f"{some(columns)} are tied, so no outcome won.")
    return np.where(np.isnan(best), np.nan, scores.argmax(axis=1))
