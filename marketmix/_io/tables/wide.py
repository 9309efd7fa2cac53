"""Wide tables: a row for each round, and a column for each expert, or each expert and outcome."""

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import numbers
from marketmix._io.cells.table import Table, some
from marketmix._io.tables.building import GivenForecasts
from marketmix._io.tables.odds import decimal_odds
from marketmix._io.tables.order import put_in_order
from marketmix._io.tables.pool import Pool
from marketmix._io.tables.rounds import Rounds
from marketmix._io.tables.samples import samples_in_columns


def read_wide(rounds: Rounds) -> Forecasts:
    """The forecasts in a table whose experts are in its header."""
    table, schema = rounds.table, rounds.schema
    put_in_order(rounds)
    experts = list(dict.fromkeys(each.expert for each in schema.forecasts))
    pool = Pool.choose(experts, schema, experts, may_lack=True)
    space: Space | None
    if schema.kind == "samples":
        space, values = samples_in_columns(table, pool.names)
        values = values.reshape(len(table), -1)
    else:
        space, values = _numbers(table, pool)
    if rounds.is_standing is not None:
        values[~rounds.is_standing] = np.nan
    count = len(pool.names)
    if len(rounds) == len(values):
        values = values if rounds.ids is rounds.first else values[rounds.first]
        return GivenForecasts(rounds, pool, values.reshape(len(rounds) * count, -1)).build(space)
    assert rounds.times.made is not None
    order = np.argsort(rounds.times.made, kind="stable")
    cells = (count * rounds.ids[order, None] + np.arange(count)).ravel()
    values = values[order].reshape(len(cells), -1)
    return GivenForecasts(rounds, pool, values, cells, is_revised=True).build(space)


def _numbers(table: Table, pool: Pool) -> tuple[Space | None, Floats]:
    """The space, and each row's numbers in order of expert and then of outcome or level."""
    schema = table.options
    columns: dict[str, dict[str | float | None, str]] = {}
    for each in schema.forecasts:
        part = each.level if each.outcome is None else each.outcome
        if (
            other := columns.setdefault(each.expert, {}).setdefault(part, each.heading)
        ) != each.heading:
            raise MarketmixError(f"The schema gives {other!r} and {each.heading!r} one meaning.")
    parts = list(columns[pool.names[0]])
    space = Space() if schema.kind == "numbers" else None
    if schema.forecasts[0].level is not None:
        space = Space.of(quantiles=sorted(map(float, filter(None, parts))))
    elif schema.forecasts[0].outcome is not None:
        outcomes = schema.outcomes or list(map(str, parts))
        space = Space(Space.of(outcomes).outcomes, ordered=bool(schema.outcomes))
    parts = list(space.parts) if space and space.parts else parts  # type: ignore[arg-type]
    for name in (name for name in pool.names if {*columns[name]} != {*parts}):
        raise MarketmixError(f"{name!r} needs one column for each of {some([*map(str, parts)])}.")
    given = [columns[name][part] for name in pool.names for part in parts]
    if schema.odds:
        return space, decimal_odds(table, given, len(parts) > 1)
    return space, np.column_stack([numbers(table, name) for name in given])
