"""A table's draws, or its means and standard deviations, as rows of samples."""

from collections.abc import Sequence

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.schema import ForecastColumn
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._data.samples import NORMAL_DRAWS, as_draws, normal_draws, padded
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import numbers
from marketmix._io.cells.table import Table, some


def as_samples(table: Table, draws: Floats) -> tuple[Space, Floats]:
    """The space, and each forecast's draws in order. NaN pads a forecast that has fewer."""
    counts = np.count_nonzero(~np.isnan(draws), axis=1)
    most = int(counts.max(initial=1))
    fewest = int(counts.min(initial=most, where=counts > 0))
    space = Space.of(samples=table.options.sample_count or most)
    if not fewest == most == space.width:
        given = f"{most:,}" if fewest == most else f"from {fewest:,} to {most:,}"
        table.notes.append(
            f"The forecasts have {given} draws, and each was brought to {space.width:,}."
        )
    with np.errstate(over="ignore", invalid="ignore"):  # such a forecast is counted as faulty
        return space, as_draws(draws, space.width)


def means_and_spreads(table: Table, mean: str, sd: str) -> Floats:
    """A row of the two for each of the table's."""
    means, spreads = numbers(table, mean), numbers(table, sd)
    if (wrong := (spreads < 0) | (spreads > LARGEST_VALUE)).any():
        raise table.fault(sd, wrong.argmax(), "is no standard deviation, which is 0 or more.")
    if (wrong := np.isnan(spreads) & ~np.isnan(means)).any():
        remedy = "Write 0 for a point forecast, or give --kind numbers to read the means alone."
        raise table.fault(sd, wrong.argmax(), f"should hold a standard deviation. {remedy}")
    return np.column_stack([means, spreads])


def normal_samples(table: Table, pairs: Floats) -> Floats:
    """Evenly spaced draws for each mean and standard deviation."""
    count = Space.of(samples=table.options.sample_count or NORMAL_DRAWS).width
    return normal_draws(pairs[:, 0], pairs[:, 1], count)


def samples_in_columns(table: Table, experts: Sequence[str]) -> tuple[Space, Floats]:
    """The space, and the samples of each of these experts in each row of a wide table."""
    columns: dict[str, list[ForecastColumn]] = {name: [] for name in experts}
    for each in table.options.forecasts:
        columns.get(each.expert, []).append(each)
    draws = np.stack(padded(_draws(table, each) for each in columns.values()), axis=1)
    return as_samples(table, draws.reshape(-1, draws.shape[-1]))


def _draws(table: Table, columns: list[ForecastColumn]) -> Floats:
    statistics = {each.statistic: each.heading for each in columns}
    if statistics.keys() == {None}:
        return np.column_stack([numbers(table, each.heading) for each in columns])
    if len(columns) != 2 or statistics.keys() != {"mean", "sd"}:
        raise MarketmixError(
            f'{columns[0].expert!r} needs one column for its "mean" and one for its "sd", but has '
            f"{some([repr(each.heading) for each in columns])}."
        )
    return normal_samples(table, means_and_spreads(table, statistics["mean"], statistics["sd"]))
