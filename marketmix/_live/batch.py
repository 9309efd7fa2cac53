"""`Batch`: a table that is being fed to a stream, in the stream's own terms."""

from collections.abc import Hashable, Sequence
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.labels import numbered
from marketmix._contracts.loss import prepared
from marketmix._contracts.schema import TIMES, Schema, folded
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._data.identity import NAME, SERIES, as_labels, key_of, labels_of, objects
from marketmix._engine.game import context_of
from marketmix._errors import MarketmixError, unknown
from marketmix._live.digests import RoundRows
from marketmix._live.fed_rounds import FedRounds
from marketmix._live.setup import Setup
from marketmix._report.text import listed

_ROLES_THAT_LAST = ("round", "series", "unit", "horizon", "key", *TIMES)


class Batch:
    """Forecasts with their experts and outcomes renumbered to match what the stream has seen.

    `series` lists the stream's series, and then any that are new.
    """

    def __init__(self, forecasts: Forecasts, setup: Setup, series: Sequence[Hashable]) -> None:
        self.forecasts, self.space = forecasts, setup.game.space
        self.context = context_of(forecasts, setup.game)
        self.has_forecasts, self.labels = len(forecasts._rows) > 0, labels_of(forecasts)
        self.series = tuple(series)
        if self.has_forecasts:
            names = self.labels.get(SERIES, objects([None]))
            codes, self.series = numbered(names, series)
            self.labels[SERIES] = np.resize(codes, len(forecasts))
        elif SERIES in self.labels:
            self.labels[SERIES] = numbered(self.labels[SERIES], series)[0]
        self.key = key_of(forecasts, self.labels)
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

    @cached_property
    def names(self) -> Array:
        """The rounds as the output calls them."""
        return as_labels({NAME: self.forecasts.rounds})[NAME]

    def as_fed(self, earlier: FedRounds) -> FedRounds:
        """The rounds, yet to be predicted. Outcomes alone never are, so they get blank labels."""
        forecasts, count = self.forecasts, len(self.forecasts)
        if not self.has_forecasts:
            return FedRounds.blank(count, resolved=np.full(count, None, earlier.resolved.dtype))
        given: dict[str, Any] = {"labels": self.labels, "outcome": self.observed.copy()}
        if forecasts.time is not None:
            blank = np.full(count, None, forecasts.time.dtype)
            given["resolved"] = blank if forecasts.resolved is None else forecasts.resolved
        if forecasts.annulled is not None:
            given["is_annulled"] = forecasts.annulled
        if self.space.own_widths:
            given["outcomes"] = objects(forecasts._space_of(at).outcomes for at in range(count))
        return FedRounds.blank(count, **given)

    def seen_as(self, round: int, own: tuple[Hashable, ...]) -> tuple[RoundRows, float, Integers]:
        """A round's forecasts and outcome in the order of its `own` outcomes, and that order."""
        (ids, values, trust), outcome = self.rows.of_round(round), self.observed[round : round + 1]
        columns = np.arange(values.shape[1])
        if self.space.own_widths:
            held = Space(own or self.space.outcomes)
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


def require_same_kind(forecasts: Forecasts, held: Space) -> None:
    """Refuse forecasts of another kind. Outcomes alone need only be labels, or else numbers."""
    given = forecasts.space
    is_alike = type(given) is type(held) and given.levels == held.levels
    if not is_alike and (len(forecasts._rows) or bool(given.outcomes) != bool(held.outcomes)):
        theirs, ours = (
            f"quantiles {list(each.levels)}" if each.kind == "quantiles" else each.kind
            for each in (given, held)
        )
        raise MarketmixError(
            f"These forecasts are {theirs}, but the state is for {ours}. Read them in the same "
            "way, or start a new state."
        )


def require_same_reading(given: Schema, held: Schema) -> None:
    """Refuse a table whose columns, or whose timing, mean something else than they did."""

    def roles(schema: Schema, name: str) -> list[str]:
        return [role for role in _ROLES_THAT_LAST if name in map(folded, schema._columns(role))]

    for name in given._columns(*_ROLES_THAT_LAST):
        now, before = roles(given, folded(name)), roles(held, folded(name))
        if before and now != before:
            raise contradiction(
                f"{name!r} is its {listed(now)}, and was the state's {listed(before)}"
            )
    for field in ("horizon_step", "day_ahead", "known_at_cutoff"):
        if (ours := getattr(given, field) or None) != (theirs := getattr(held, field) or None):
            raise contradiction(f"its {field} is {ours}, and the state's is {theirs}")


def contradiction(how: str) -> MarketmixError:
    """The error for a batch that is not laid out as the earlier ones were."""
    return MarketmixError(
        f"This batch contradicts the state: {how}. Read it as the first batch was read, giving "
        "--ignore for any column that is new, or start a new state."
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
