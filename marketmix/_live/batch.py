"""`Batch`: a table that is being fed to a stream, in the stream's own terms."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.labels import is_blank, numbered, plain_label
from marketmix._contracts.loss import prepared
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._engine.game import context_of
from marketmix._errors import MarketmixError, unknown
from marketmix._live.digests import RoundRows, digests
from marketmix._live.entries import Entries, Entry, Moment, moments, objects
from marketmix._live.setup import Setup


class Batch:
    """Forecasts with their experts and outcomes renumbered to match what the stream has seen."""

    def __init__(self, forecasts: Forecasts, setup: Setup) -> None:
        self.forecasts, self.space = forecasts, setup.game.space
        self.context = context_of(forecasts, setup.game)
        self.is_named = forecasts._is_named and (forecasts.keys is None or forecasts.time is None)
        rows, self.observed = forecasts._rows, forecasts.observed
        if forecasts.experts != setup.experts:
            ids = np.array([setup.positions[name] for name in forecasts.experts], np.uint32)
            rows = attrs.evolve(rows, ids=ids[rows.experts], pool=len(setup.experts))
            rows = rows.reordered(np.argsort(rows.rounds * rows.pool + rows.experts, kind="stable"))
        if self.space.own_widths:
            widths = np.full(len(forecasts), rows.width) if rows.widths is None else rows.widths
            rows = attrs.evolve(rows, widths=widths, width=self.space.width)
        elif forecasts.space.parts != self.space.parts:
            columns = columns_in(forecasts.space, self.space)
            rows = rows.mapped(partial(placed, columns, self.space.width))
            rows = attrs.evolve(rows, width=self.space.width)
            self.observed = recoded(self.observed, columns) if forecasts.outcomes else self.observed
        self.rows = rows.mapped(partial(prepared, setup.game.loss))

    def names(self, rounds: Integers) -> list[Hashable]:
        names = self.forecasts.rounds[rounds]
        return list(map(plain_label, names)) if names.dtype.kind in "OM" else names.tolist()

    @cached_property
    def key_columns(self) -> dict[str, tuple[Integers, Array]]:
        """What tells unnamed rounds at one time apart: each round's place among some texts."""
        table = self.forecasts
        columns = {"unit": table.unit, "horizon": table.horizon, **(table.keys or {})}
        return {name: _as_texts(each) for name, each in columns.items() if each is not None}

    def keys(self, rounds: Integers) -> list[dict[str, str]]:
        """For each of these rounds, its texts in the key columns that it has."""
        if self.is_named or not self.key_columns:
            return [{}] * len(rounds)
        cells = (texts[codes[rounds]].tolist() for codes, texts in self.key_columns.values())
        rows = list(zip(*cells, strict=True))
        distinct = {
            row: {name: x for name, x in zip(self.key_columns, row, strict=True) if x is not None}
            for row in set(rows)
        }
        return list(map(distinct.__getitem__, rows))

    def own_outcomes(self, round: int) -> tuple[Hashable, ...]:
        return self.forecasts._space_of(round).outcomes if self.space.own_widths else ()

    def moments(self, role: str, rounds: Sequence[int] | Integers) -> list[Moment]:
        """Some rounds' `time` or `resolved`."""
        times = getattr(self.forecasts, role)
        return [None] * len(rounds) if times is None else moments(times[rounds])

    def is_annulled(self, round: int) -> bool:
        return self.forecasts.annulled is not None and bool(self.forecasts.annulled[round])

    def entries(self, rounds: Integers, predictions: Floats) -> Entries:
        """What to remember of these rounds. Those that have no name get None."""
        table, count = self.forecasts, len(rounds)
        time = np.full(count, np.nan) if table.time is None else table.time[rounds]
        resolved = None if table.time is None else table.resolved
        own = map(self.own_outcomes, rounds.tolist()) if self.space.own_widths else [()] * count
        return Entries(
            objects(self.names(rounds)) if self.is_named else np.full(count, None),
            time,
            np.full(count, None, time.dtype) if resolved is None else resolved[rounds],
            self.observed[rounds],
            objects(digests(self.rows, rounds)),
            predictions[rounds],
            objects(self.keys(rounds)),
            objects(own),
            np.zeros(count, bool) if table.annulled is None else table.annulled[rounds],
        )

    def seen_as(self, round: int, entry: Entry) -> tuple[RoundRows, float, Integers]:
        """A round's forecasts and outcome in the order of an entry's outcomes, and that order."""
        (ids, values, trust), outcome = self.rows.of_round(round), self.observed[round : round + 1]
        columns = np.arange(values.shape[1])
        if self.space.own_widths:
            held = Space(entry.outcomes or self.space.outcomes)
            given = self.forecasts._space_of(round)
            if not len(ids):  # the outcome alone, which may be listed among any others
                label = None if np.isnan(outcome[0]) else given.decode(outcome[0])
                code = np.nan if label is None else held.encode(label)
                return (ids, np.empty((0, held.width)), trust), code, np.arange(held.width)
            columns = columns_in(given, held)
            values, outcome = placed(columns, held.width, values), recoded(outcome, columns)
        return (ids, values, trust), float(outcome[0]), columns


def merged(given: RoundRows, earlier: RoundRows) -> RoundRows:
    """A round's forecasts, with the earlier ones of any experts whom it lacks."""
    ids = np.concatenate([given[0], earlier[0]])
    values, confidence = np.vstack([given[1], earlier[1]]), np.append(given[2], earlier[2])
    _, latest = np.unique(ids, return_index=True)
    return ids[latest], values[latest], confidence[latest]


def _as_texts(column: Array) -> tuple[Integers, Array]:
    codes, cells = numbered(column)
    if column.dtype.kind in "Mm":  # which `numbered` turns into Python's own, spelt otherwise
        cells = tuple(column[np.unique(codes, return_index=True)[1]])
    texts = [None if is_blank(cell) else str(cell).removesuffix(".0") for cell in cells]
    first = {text: code for code, text in reversed(list(enumerate(texts)))}
    return np.array([first[text] for text in texts], np.int64)[codes], objects(texts)


def require_same_kind(forecasts: Forecasts, held: Space) -> None:
    """Refuse forecasts of another kind. Outcomes alone need only be labels, or else numbers."""
    given = forecasts.space
    is_alike = type(given) is type(held) and given.levels == held.levels
    if not is_alike and (len(forecasts._rows) or bool(given.outcomes) != bool(held.outcomes)):
        theirs, ours = (f"{each.kind} {list(each.levels) or ''}".strip() for each in (given, held))
        raise MarketmixError(
            f"These forecasts are {theirs}, but the state is for {ours}. Read them in the same "
            "way, or start a new state."
        )


def columns_in(given: Space, held: Space) -> Integers:
    """Where each number of a given forecast goes in one of the stream's."""
    if not held.outcomes:
        return np.arange(min(given.width, held.width))
    if strangers := [name for name in given.outcomes if name not in held.outcomes]:
        raise MarketmixError(
            f"The state has other outcomes. {unknown('outcome', strangers[0], held.outcomes)} "
            "List them all when a state is started."
        )
    return np.array([held.outcomes.index(name) for name in given.outcomes])


def placed(columns: Integers, width: int, values: Floats) -> Floats:
    wider = np.zeros((len(values), width))
    wider[:, columns] = values[:, : len(columns)]
    return wider


def recoded(observed: Floats, columns: Integers) -> Floats:
    return np.take(np.append(columns, np.nan), np.nan_to_num(observed, nan=-1).astype(int))
