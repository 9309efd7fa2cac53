"""Reads one round's forecasts, in any of the forms that a live learner takes."""

import contextlib
import math
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np

from marketmix._arrays import Floats, as_floats
from marketmix._contracts.space import Samples, Space
from marketmix._data.samples import as_draws
from marketmix._data.validation import clean
from marketmix._errors import MarketmixError, unknown
from marketmix._report.text import counted


def read_round(
    forecasts: Any, confidence: Any, experts: Collection[Hashable], space: Space, place: str
) -> tuple[list[Hashable], Floats, Floats]:
    """The names of the experts present, their checked forecasts, and their confidence."""
    given = _by_name(forecasts, experts, "forecasts")
    names = list(given)
    rows = _as_rows(given, space, place)
    trust = np.ones(len(names))
    if confidence is not None:
        trusted = _by_name(confidence, experts, "confidence")
        if strangers := [name for name in trusted if name not in given and name not in experts]:
            raise unknown("expert in the confidence", strangers[0], experts)
        trust = as_floats([trusted.get(name, 1.0) for name in names], "confidence")
        if trust.ndim != 1:
            raise MarketmixError(f"{place}: the confidence must be one number for each expert.")
    rows, kept = clean(rows, trust, space, lambda row: f"{place}, expert {names[row]!r}")
    assert kept is not None
    return [names[row] for row in kept.tolist()], rows, trust[kept]


def rows_of(given: Any) -> list[Any]:
    """An entry for each round. Going through a frame would give its columns, not its rows."""
    if hasattr(given, "iterrows"):
        return [row for _, row in given.iterrows()]
    return list(given.iter_rows(named=True) if hasattr(given, "iter_rows") else given)


def have_labels_or_masks(forecasts: Iterable[Any]) -> bool:
    """Whether any forecast says something that turning it into an array would ignore."""
    return any(
        hasattr(kind, "items") or hasattr(kind, "mask") for kind in set(map(type, forecasts))
    )


def _by_name(given: Any, experts: Collection[Hashable], what: str) -> dict[Hashable, Any]:
    if hasattr(given, "iloc"):  # pandas names experts along either axis, or merely counts them
        if given.ndim == 2 and not any(name in experts for name in given.columns):
            given = given.T
        if list(given.keys()) == list(range(len(given.keys()))) and 0 not in experts:
            given = [forecast for _, forecast in given.items()]
    elif hasattr(given, "iter_rows"):  # in Polars, only columns have names
        is_by_expert = any(name in experts for name in given.columns)
        given = given.to_dict() if is_by_expert else given.rows(named=True)
    if hasattr(given, "items"):
        return dict(given.items())
    is_sequence = isinstance(given, Iterable) and getattr(given, "ndim", 1) > 0
    entries = list(given) if is_sequence else [given]
    if len(entries) != len(experts):
        raise MarketmixError(
            f"Give {what} for each of the {counted(len(experts), 'expert')}, or a mapping by "
            f"name; got {len(entries):,}."
        )
    return dict(zip(experts, entries, strict=True))


def _as_rows(given: dict[Hashable, Any], space: Space, place: str) -> Floats:
    shape = space.shape
    with contextlib.suppress(MarketmixError):  # going one by one will tell whose fault it is
        if not (shape and have_labels_or_masks(given.values())):
            rows = as_floats(list(given.values()), "forecasts")
            if rows.shape[1:] == shape:
                return rows.reshape(-1, space.width)
    rows = np.empty((len(given), space.width))
    for row, (name, forecast) in enumerate(given.items()):
        try:
            rows[row] = _as_row(forecast, space, shape)
        except MarketmixError as error:
            raise MarketmixError(f"{place}, expert {name!r}: {error}") from None
    return rows


def _as_row(forecast: Any, space: Space, shape: tuple[int, ...]) -> Floats:
    if isinstance(space, Samples):
        draws = as_floats(forecast, "forecast")
        if draws.ndim == 1 and len(draws):
            return as_draws(draws[None], space.width)[0]  # type: ignore[no-any-return]
    elif hasattr(forecast, "items") and (parts := space.parts):
        named = dict(forecast.items())
        if strangers := [part for part in named if part not in parts]:
            raise unknown(space.part, strangers[0], parts)
        forecast = [named.get(part, 0.0 if space.outcomes else math.nan) for part in parts]
    row = as_floats(forecast, "forecast")
    if row.shape != shape and not (row.ndim == 0 and np.isnan(row)):
        raise MarketmixError(f"expected {counted(space.width, 'number')}, not shape {row.shape}.")
    return row
