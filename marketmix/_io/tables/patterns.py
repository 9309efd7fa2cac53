"""The patterns by which times and horizons show themselves, whatever their columns are called."""

import itertools
from collections.abc import Iterator

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._io.tables.headings import says_place
from marketmix._io.tables.horizons import Outcomes, steps_to_targets

# With less evidence, experts' whole numbers could look like times by chance.
_FEWEST_ROUNDS, _LEAST_SHARE_REPEATED, _LARGEST_CHANCE = 12, 0.25, 1e-6
_MOST_SPACINGS = 3


def is_even(cells: Floats) -> bool:
    """Whether each value comes about as often as any other, as times do and forecasts do not."""
    values, counts = np.unique(cells, return_counts=True)
    is_spaced = counts.max() > len(values) or _distinct(np.diff(values)) <= _MOST_SPACINGS
    return bool(len(values) > 1 and is_spaced and counts.max() <= 2 * np.median(counts))


def readings(parts: dict[str, Array], outcomes: Outcomes) -> Iterator[tuple[list[str], list[str]]]:
    """Each way in which two or three columns behave as times, and perhaps a horizon."""
    if outcomes.count(*parts.values()) < _FEWEST_ROUNDS:
        return
    orders = [(list(names), [parts[n] for n in names]) for names in itertools.permutations(parts)]
    if len(parts) == 3:
        yield from ((names[:2], names[2:]) for names, cells in orders if _measures_gap(*cells))
        return
    enough = enough_repeats(outcomes, outcomes.count(*parts.values()))
    orders = [(names, cells) for names, cells in orders if cells[1].dtype.kind != "M"]
    for names, (origins, targets) in orders:
        if origins.dtype.kind != "M" and _are_both_times(origins, targets, outcomes, enough):
            yield names, []
    for (clock, horizon), (moments, counts) in orders:
        if _distinct(counts) < _distinct(moments) and counts.min() >= 0:
            # Several stores may share an outcome, so for a place's id that shows nothing.
            repeats = 0 if says_place(horizon) else outcomes.repeats(moments, counts)
            if repeats >= enough or steps_to_targets(moments, counts, outcomes, enough):
                yield [clock], [horizon]


def chance_of_agreeing(outcomes: Outcomes) -> float:
    """How often two rounds that have nothing to do with each other end alike."""
    counts = outcomes.frame["observed"].drop_nulls().unique_counts().to_numpy().astype(float)
    return float((counts**2).sum() / counts.sum() ** 2) if len(counts) else 1.0


def enough_repeats(outcomes: Outcomes, rounds: int) -> float:
    """A few repeats prove nothing: outcomes such as a home win agree often enough by chance."""
    if (chance := chance_of_agreeing(outcomes)) == 1:
        return np.inf
    return float(max(_LEAST_SHARE_REPEATED * rounds, np.log(_LARGEST_CHANCE) / np.log(chance)))


def _are_both_times(origins: Floats, targets: Floats, outcomes: Outcomes, enough: float) -> bool:
    """Whether outcomes repeat by target, or each origin has the same few targets after it."""
    leads = targets - origins
    if leads.min() < 0 or not 1 < leads.max() < np.ptp(targets):
        return False
    if (repeats := outcomes.repeats(targets, origins)) >= enough:
        return _distinct(leads) < _distinct(origins)
    is_full = pl.DataFrame([origins, leads]).n_unique() >= (_distinct(origins) - 1) * _distinct(
        leads
    )
    return is_full and _distinct(origins) > 2 and repeats >= 0


def _measures_gap(origins: Array, targets: Array, counts: Array) -> bool:
    """Whether the counts rise with the gap between two times."""
    if origins.dtype != targets.dtype or counts.dtype.kind == "M" or (targets < origins).any():
        return False
    if origins.dtype.kind != "M":
        return np.array_equal(targets - origins, counts)
    grid = np.union1d(origins, targets)
    if np.array_equal(grid.searchsorted(targets) - grid.searchsorted(origins), counts):
        return True
    by_gap = counts[np.lexsort((-counts, targets - origins))]
    return _distinct(counts) > 1 and bool((np.diff(by_gap) >= 0).all())


def _distinct(cells: Array) -> int:
    return len(np.unique(cells))
