"""What may be said of each round besides its forecasts, checked and made into arrays."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Array, Floats, as_floats, has_masks
from marketmix._contracts.labels import Labels, is_blank
from marketmix._contracts.space import Samples, Space
from marketmix._data.samples import as_draws
from marketmix._data.timing import as_times
from marketmix._data.validation import Locator, clean
from marketmix._errors import MarketmixError


def per_round(given: Any, what: str, count: int) -> Array:
    """A copy of a column that has an entry for each round."""
    if np.ma.isMaskedArray(given):
        given = given.filled(np.datetime64("NaT")) if given.dtype.kind == "M" else given.tolist()
    elif isinstance(given, list | tuple) and has_masks(given):
        given = [None if np.ma.is_masked(each) else each for each in given]
    column = np.array(given)
    if column.dtype.kind == "U" and not isinstance(given, np.ndarray):
        column = np.array(given, object)  # else a NaN among labels would become "nan"
    if column.shape != (count,):
        raise MarketmixError(
            f"{what} needs one entry for each of the {count:,} rounds, "
            f"but has shape {column.shape}."
        )
    return column


def flags(given: Any, what: str, count: int) -> Array:
    """True or false for each round. A blank is false."""
    column = per_round(given, what, count)
    if column.dtype.kind in "biu":
        return column.astype(bool)
    return np.array([not is_blank(each) and bool(each) for each in column.tolist()], bool)


def named_columns(given: Mapping[str, ArrayLike] | None, count: int) -> dict[str, Array]:
    return {name: per_round(each, name, count) for name, each in (given or {}).items()}


def series_of(given: Any, count: int, locate: Locator) -> Array:
    names = per_round(given, "series", count)
    if names.dtype.kind in "OfM" and any(map(is_blank, set(names.tolist()))):
        raise MarketmixError(
            f"{locate(list(map(is_blank, names.tolist())).index(True))} has no series."
        )
    return names


def times_of(time: Any, resolved: Any, count: int, locate: Locator) -> dict[str, Array | None]:
    made, known = (
        None if given is None else as_times(per_round(given, what, count), what)
        for what, given in {"time": time, "resolved": resolved}.items()
    )
    if known is not None and np.isnan(known).all():
        known = None
    if made is not None:
        if (missing := np.isnan(made)).any():
            raise MarketmixError(f"{locate(int(missing.argmax()))} has no time.")
        if known is not None and known.dtype != made.dtype:
            raise MarketmixError("time and resolved must both be dates, or both be numbers.")
    return {"time": made, "resolved": known}


def own_outcomes(given: Iterable[Labels], count: int) -> Array:
    """A tuple of labels for each round. Rounds that have the same labels share one."""
    checked: dict[tuple[Hashable, ...], tuple[Hashable, ...]] = {}
    listed = [each if isinstance(each, str) else tuple(each) for each in given]
    if len(listed) != count:
        raise MarketmixError(f"round_outcomes needs a list for each of the {count:,} rounds.")
    for each in dict.fromkeys(listed):
        checked[each] = Space.of(each).outcomes  # type: ignore[index]
    return np.fromiter(map(checked.__getitem__, listed), object, count)  # type: ignore[arg-type]


def encoded(
    observed: Array, space: Space, space_of: Callable[[int], Space], locate: Locator
) -> Floats:
    """Outcomes as kernels see them, with NaN for a round that has none."""
    if observed.dtype.kind in "iuf" and not space.own_widths:
        codes = observed.astype(float, copy=False)
        if space._are_codes(codes):
            return codes
    codes = np.full(len(observed), np.nan)
    for round, outcome in enumerate(observed.tolist()):
        if not is_blank(outcome):
            try:
                codes[round] = space_of(round).encode(outcome)
            except MarketmixError as error:
                unnamed = isinstance(outcome, str) and space_of(round).outcomes[:1] == (0,)
                hint = " Name the last axis with outcomes=[...]." if unnamed else ""
                raise MarketmixError(f"{locate(round)}: {error}{hint}") from None
    return codes


def benchmark(name: str, given: ArrayLike, count: int, space: Space, locate: Locator) -> Floats:
    """A checked forecast for each round, with a row of NaN where there is none."""
    rows = as_floats(given, f"benchmark {name!r}")
    if isinstance(space, Samples) and rows.ndim == 2 and rows.size:
        rows = as_draws(rows, space.width)
    if rows.shape[:1] != (count,) or rows.size != count * space.width:
        raise MarketmixError(f"The benchmark {name!r} needs one forecast for each round.")
    rows = rows.reshape(count, -1)
    values, kept = clean(rows, None, space, lambda at: f"{locate(at)}, {name!r}")
    table = np.full(rows.shape, np.nan)
    table[slice(None) if kept is None else kept] = values
    return table
