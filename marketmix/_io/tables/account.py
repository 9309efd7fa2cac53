"""The sentences that say how a table was read."""

import numpy as np

from marketmix._contracts.schema import ROLES, Schema, folded
from marketmix._data.forecasts import Forecasts
from marketmix._io.cells.table import some
from marketmix._report.text import counted, listed

_MOST_NAMED = 12


def account(forecasts: Forecasts, schema: Schema, producer: str | None) -> list[str]:
    """What was read, who is pooled, and the role of each column that is not named for it."""
    form = "long" if schema._is_long else "wide"
    known = f", by the schema {producer}" if producer else ""
    sentences = [f"Read a {form} table{known}: {forecasts.summary()}.", *gaps_in(forecasts)]
    names = list(map(str, forecasts.experts))
    if len(names) > _MOST_NAMED:
        sentences.append(f"The experts are {some(names)}; `marketmix inspect` lists them all.")
    else:
        sentences.append(f"The expert{'s are' if len(names) > 1 else ' is'} {listed(names)}.")
    if forecasts.benchmarks:
        sentences.append(f"Scored but did not pool {some(list(forecasts.benchmarks))}.")
    sentences += account_of_columns(schema)
    if schema._has_spreads:
        sentences.append(
            "Each mean and standard deviation was read as a normal distribution, and is held as "
            "evenly spaced samples."
        )
    if schema.horizon and schema.horizon_step:
        sentences.append(f"A step of {schema.horizon[0]} is {schema.horizon_step}.")
    if schema.day_ahead:
        sentences.append(f"Each day was forecast at {schema.day_ahead} on the day before.")
    if schema.known_at_cutoff and schema.time and forecasts.resolved is not None:
        sentences.append(f"An outcome at or before the {schema.time[0]} is known.")
    return sentences


def account_of_columns(schema: Schema) -> list[str]:
    """The role of each column that is not named for it, and the columns that have none."""
    roles = [
        f"{' + '.join(columns)} as {role.replace('_', ' ')}"
        for role in ROLES
        if (columns := schema._columns(role)) and folded("".join(columns)) != folded(role)
        if role != "target_time" or schema.target_time != schema.resolved
    ]
    sentences = [f"Read {listed(roles)}."] if roles else []
    if schema.ignore:
        sentences.append(
            f"Ignored the column{'s' * (len(schema.ignore) > 1)} {some(schema.ignore)}."
        )
    return sentences


def gaps_in(forecasts: Forecasts) -> list[str]:
    """A note of any absent forecasts, and of any rounds without an outcome."""
    gaps = []
    if absent := len(forecasts) * len(forecasts.experts) - len(forecasts._rows):
        gaps.append(counted(absent, "absent forecast"))
    unscored = 0 if forecasts.annulled is None else forecasts.annulled.sum()
    if still_open := int(np.isnan(forecasts.observed).sum() - unscored):
        gaps.append(counted(still_open, "open round"))
    if unscored:
        gaps.append(counted(int(unscored), "annulled round"))
    return [f"It has {some(gaps)}."] if gaps else []
