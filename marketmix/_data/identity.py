"""What identifies a round, and which rounds an outcome settles. Streams and `truth` both ask here.

A round is known by its name or else by its times, together with its series, unit, horizon and keys.
An outcome is of the thing that was forecast, so it needs neither the horizon nor the time at which
the forecast was made.
"""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from marketmix._arrays import Array, Integers
from marketmix._contracts.labels import is_blank, numbered, plain_label
from marketmix._contracts.schema import folded
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError

# A user's own keys are folded, so none of them has a space as these do.
NAME, TIME, TARGET, SERIES = "round name", "forecast time", "target time", "series name"
UNIT, HORIZON = "unit", "horizon"

Labels = Mapping[str, Array]  # what is said of some rounds, with an entry for each in every column


def labels_of(forecasts: Forecasts) -> dict[str, Array]:
    """Every column that may identify the rounds, or find their outcomes."""
    columns = {
        SERIES: forecasts.series,
        TIME: forecasts.time,
        UNIT: forecasts.unit,
        HORIZON: forecasts.horizon,
        **(forecasts.keys or {}),
    }
    is_timed = forecasts.time is not None or TARGET in columns
    if forecasts._is_named and (forecasts.keys is None or not is_timed):
        columns.setdefault(NAME, forecasts.rounds)
    return as_labels(columns)


def as_labels(columns: Mapping[str, Array | None]) -> dict[str, Array]:
    """Columns in a form that can be compared between tables: 3, 3.0 and "3" are one unit."""
    labels = {}
    for name, cells in columns.items():
        if cells is None:
            continue
        if name in (TIME, TARGET):
            labels[name] = cells
        elif name in (NAME, SERIES):
            is_mixed = cells.dtype.kind == "O" and {*map(type, cells)} != {str}
            labels[name] = objects(map(plain_label, cells) if is_mixed else cells.tolist())
        else:
            labels[folded(name)] = _as_texts(cells)
    return labels


def key_of(forecasts: Forecasts, labels: Labels) -> list[str]:
    """Those of the labels that identify a round."""
    if NAME not in labels:
        return sorted(labels)
    if forecasts.keys is None or NAME not in forecasts.keys:  # its name says it all
        return [name for name in (NAME, SERIES) if name in labels]
    return sorted(labels.keys() - {TIME, TARGET})


def numbered_alike(*tables: Labels, by: Iterable[str]) -> list[Integers]:
    """A number for each row of each table, which rows share only if they agree in these columns."""
    sizes = [len(next(iter(table.values()))) for table in tables]
    numbers, count = np.zeros(sum(sizes), np.int64), 1
    for name in by:
        cells = np.concatenate([table[name] for table in tables])
        if cells.dtype.kind == "O":
            codes = numbered(cells)[0]
        else:
            codes = np.unique(cells, return_inverse=True)[1]
        if count * len(codes) >= 2**62:
            numbers, count = np.unique(numbers, return_inverse=True)[1], len(codes)
        distinct = int(codes.max(initial=0)) + 1
        numbers, count = numbers * distinct + codes, count * distinct
    return np.split(numbers, np.cumsum(sizes)[:-1])


def positions_in(numbers: Integers, among: Integers) -> Integers:
    """Where each number last comes among others, or −1 if it does not."""
    if not len(among):
        return np.full(len(numbers), -1)
    order = np.argsort(among, kind="stable")
    found = order[np.searchsorted(among, numbers, "right", order) - 1]
    return np.where(among[found] == numbers, found, -1)


def settled_by(outcomes: Labels, rounds: Labels, key: Iterable[str]) -> tuple[Integers, Integers]:
    """Numbers for some outcomes and some rounds, which are equal where one settles the other."""
    if TARGET not in rounds and TIME in rounds:  # a round's only time is the one that it forecasts
        rounds = {**rounds, TARGET: rounds[TIME]}
    shared = [name for name in outcomes if name in rounds]
    if NAME in shared:  # a question's times change as it is revised
        shared = [name for name in shared if name not in (TIME, TARGET)]
    elif not {TIME, TARGET} & {*shared}:
        raise MarketmixError("The outcomes share neither a name nor a time with the rounds.")
    if any(outcomes[name].dtype != rounds[name].dtype for name in shared):
        raise MarketmixError("The outcomes and the rounds must both have dates, or both numbers.")
    of_outcomes, of_rounds = numbered_alike(outcomes, rounds, by=shared)
    for name in sorted({*key} - {*shared, *([TIME, HORIZON] if TARGET in shared else [])}):
        if name == HORIZON and NAME in shared:
            continue
        (finer,) = numbered_alike(rounds, by=[*shared, name])
        if len(np.unique(finer)) > len(np.unique(of_rounds)):
            raise MarketmixError(
                f"The outcomes do not give the {name}, and no column tells which round each is for."
            )
    return of_outcomes, of_rounds


def objects(items: Iterable[Hashable]) -> Array:
    """A vector of these, even if they are tuples."""
    return np.fromiter(items, object)


def _as_texts(column: Array) -> Array:
    codes, cells = numbered(column)
    if column.dtype.kind in "Mm":  # which `numbered` turns into Python's own, spelt otherwise
        cells = tuple(column[np.unique(codes, return_index=True)[1]])
    return objects(None if is_blank(each) else str(each).removesuffix(".0") for each in cells)[
        codes
    ]
