"""Draws from a distribution, as the sorted rows of one length that rules take for quantiles."""

from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.space import Space

# With this many, the CRPS of a normal distribution is right to about one part in ten thousand.
NORMAL_DRAWS = 100


def as_draws(rows: Floats, count: int | None = None) -> Floats:
    """Each row's draws in order, brought to one count. NaN pads a row that has fewer.

    A row's own draws are repeated or thinned evenly, so its distribution is exactly the same if
    their number divides the count. A level that falls between two draws takes their midpoint.
    """
    if not (rows[..., 1:] >= rows[..., :-1]).all():  # which spares a copy of what may be gigabytes
        rows = np.sort(rows)  # which puts NaN last
    count = count or rows.shape[-1]
    is_short = np.isnan(rows[..., -1]) & ~np.isnan(rows[..., 0])
    if count == rows.shape[-1] and not is_short.any():
        return rows
    sizes = np.maximum(np.count_nonzero(~np.isnan(rows), axis=-1), 1)
    draws = np.empty((*sizes.shape, count))
    for size in np.unique(sizes):
        ranks, remainders = np.divmod(np.arange(1, 2 * count, 2) * size, 2 * count)
        own = rows[sizes == size]
        draws[sizes == size] = (own[:, ranks] + own[:, ranks - (remainders == 0)]) / 2
    return draws


def padded(rows: Iterable[Floats]) -> list[Floats]:
    """Arrays of draws, with NaN after those that have fewer than the most."""
    rows = list(rows)
    most = max((each.shape[-1] for each in rows if each.ndim), default=0)
    return [
        np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, most - x.shape[-1])], constant_values=np.nan)
        if x.ndim
        else x
        for x in rows
    ]


def quantiles_of(draws: Floats, levels: Iterable[float]) -> Floats:
    """Quantiles of rows of sorted draws, of which the ith of n is at the level (i − ½)/n."""
    count = draws.shape[-1]
    ranks = np.clip(np.array(list(levels)) * count - 0.5, 0, count - 1)
    below, above = draws[..., np.floor(ranks).astype(int)], draws[..., np.ceil(ranks).astype(int)]
    return np.asarray(below + ranks % 1 * (above - below))


def smooth_quantiles(draws: Floats, levels: Sequence[float]) -> Floats:
    """The same, with a normal's tails beyond the outermost of two or more draws."""
    scores, quantiles = _standard_normal(draws.shape[-1]), quantiles_of(draws, levels)
    wanted = np.array([NormalDist().inv_cdf(level) for level in levels])
    below, above = np.minimum(wanted - scores[0], 0), np.maximum(wanted - scores[-1], 0)
    slopes = np.diff(draws) / np.diff(scores)
    return np.asarray(quantiles + below * slopes[..., :1] + above * slopes[..., -1:])


def normal_draws(mean: Floats, sd: Floats, count: int = NORMAL_DRAWS) -> Floats:
    """Evenly spaced quantiles of normal distributions, along a new last axis."""
    return np.asarray(mean[..., None] + sd[..., None] * _standard_normal(count))


def mean_and_sd(draws: Floats) -> tuple[Floats, Floats]:
    """The inverse of `normal_draws`, whose rows lack a little of the normal's tails."""
    return draws.mean(-1), draws.std(-1) / (_standard_normal(draws.shape[-1]).std() or 1.0)


def _standard_normal(count: int) -> Floats:
    return np.array([NormalDist().inv_cdf(level) for level in Space.of(samples=count).levels])
