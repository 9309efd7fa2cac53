"""Frames, series and dicts as plain arrays, matched by their labels and not by their order."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Integers, as_floats
from marketmix._contracts.labels import labels
from marketmix._contracts.space import Space
from marketmix._data.samples import normal_draws, padded
from marketmix._errors import MarketmixError, unknown

_BY_POSITION = "or call .to_numpy() to go by position"


class RoundIndex:
    """Puts pandas objects in the order of the predictions' index, if they have one."""

    def __init__(self, predictions: Any = None) -> None:
        self._index = predictions.index if hasattr(predictions, "iloc") else None
        self._leader, self._is_known = "the predictions", self._index is not None

    def match(self, given: Any, what: str) -> Any:
        if not hasattr(given, "iloc"):
            return given
        if self._index is None:
            self._index, self._leader = given.index, what
        if (index := self._index).equals(given.index):
            return given
        has_same_labels = len(index) == len(given) and index.is_unique and given.index.is_unique
        order = given.index.get_indexer(index) if has_same_labels else None
        if order is not None and (order >= 0).all():
            if self._is_known:
                return given.iloc[order]
        elif not self._is_known:
            return given  # unrelated labels say nothing against the order given
        raise MarketmixError(
            f"The index of {what} does not match that of {self._leader}. Give both the same "
            f"labels in the same order, {_BY_POSITION}."
        )

    def each(self, **given: Any) -> list[Any]:
        return [self.match(column, what) for what, column in given.items()]

    def named(self, given: Any) -> dict[str, Any] | None:
        """A mapping, or a frame, of columns."""
        if given is None:
            return None
        return {name: self.match(each, repr(name)) for name, each in _columns(given).items()}


class Predictions:
    """A user's predictions as `table`, with the names of its axes."""

    def __init__(
        self, given: Any, experts: Any, outcomes: Any, quantiles: Any, are_draws: bool = False
    ) -> None:
        self.space, self._are_draws = Space.of(outcomes, quantiles), are_draws
        if isinstance(given, list | tuple) and given and hasattr(given[0], "iloc"):
            given = _by_expert(given)
        if getattr(getattr(given, "columns", None), "nlevels", 1) == 2 and (
            self.space.parts or are_draws
        ):
            given = {name: given[name] for name in given.columns.unique(0)}
        entries = list(given.values()) if isinstance(given, Mapping) else [given]
        self.rounds = RoundIndex(next((each for each in entries if hasattr(each, "iloc")), None))
        self._parts: Sequence[Hashable] = ()
        self._names: Sequence[Hashable] = ()
        stated = None if experts is None else labels("experts", experts)
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            columns = _columns(given)
            self._names = _chosen(list(columns), stated, "expert")
            self.table = self._side_by_side(columns, self._names, "predictions")
        else:
            self.table = as_floats(given, "predictions")
        if self.table.ndim not in (2, 3) or not self.table.size:
            raise MarketmixError(
                "The predictions must have shape (rounds, experts) for numbers or (rounds, "
                f"experts, outcomes) for probabilities, and not be empty. Got {self.table.shape}."
            )
        if are_draws:
            if self.table.ndim != 3:
                raise MarketmixError(
                    f"Samples must have shape (rounds, experts, draws), not {self.table.shape}."
                )
            self.space = Space.of(outcomes, quantiles, self.table.shape[2])
        elif self.table.ndim == 3 and not self.space.parts:
            self.space = Space.of(self._parts or self.table.shape[2])
        self.experts = stated or labels("experts", self._names or self.table.shape[1])

    def spread_by(self, sd: Any) -> None:
        """Take the numbers for means, and put draws from normal distributions in their place."""
        if hasattr(sd, "columns") or isinstance(sd, Mapping):
            columns = _columns(self.rounds.match(sd, "sd"))
            names = self._names or self.experts
            if {*names} != {*columns} and not _merely_count(names):
                raise MarketmixError(
                    f"The sd has the columns {list(columns)}, not {list(names)}. Rename them, "
                    f"{_BY_POSITION}."
                )
            sd = self._side_by_side(columns, names if {*names} == {*columns} else [*columns], "sd")
        sd = as_floats(sd, "sd")
        if self.space.parts or sd.shape != self.table.shape:
            raise MarketmixError(
                "The means and the sd must both have shape (rounds, experts), not "
                f"{self.table.shape} and {sd.shape}."
            )
        if (is_wrong := ~((sd >= 0) & (sd < np.inf)) & ~np.isnan(self.table)).any():
            round, expert = np.argwhere(is_wrong)[0]
            raise MarketmixError(
                f"Round {round}, expert {self.experts[expert]!r}: the sd must be finite and not "
                f"negative, not {sd[round, expert]:g}."
            )
        self.table, self._are_draws = normal_draws(self.table, sd), True
        self.space = Space.of(samples=self.table.shape[2])

    def confidence(self, given: Any) -> Floats | None:
        """The confidence in each cell of the table, flattened."""
        if given is None:
            return None
        if isinstance(given, Mapping) or hasattr(given, "columns"):
            columns = _columns(self.rounds.match(given, "confidence"))
            names = self._names if {*self._names} == {*columns} else self.experts
            if _merely_count(names) or _merely_count(list(columns)):
                names = names if {*names} == {*columns} else list(columns)
            elif strangers := [name for name in columns if name not in names]:
                raise unknown("expert in the confidence", strangers[0], names)
            whole = dict.fromkeys(names, np.ones(len(self.table))) | columns
            given = self._side_by_side(whole, names, "confidence")
        trust = as_floats(given, "confidence")
        if trust.shape != (needed := self.table.shape[:2]):
            raise MarketmixError(f"The confidence has shape {trust.shape}; expected {needed}.")
        return trust.ravel()

    def benchmarks(self, given: Any) -> dict[str, Floats]:
        columns = {} if given is None else _columns(given)
        return {name: self._column(each, f"benchmark {name!r}") for name, each in columns.items()}

    def _side_by_side(
        self, columns: Mapping[Any, Any], names: Sequence[Hashable], what: str
    ) -> Floats:
        arrays = [self._column(columns[name], f"{what} of {name!r}") for name in names]
        if self._are_draws and all(each.ndim == 2 for each in arrays):
            arrays = padded(arrays)
        for name, array in zip(names, arrays, strict=True):
            if not array.ndim or array.shape != arrays[0].shape:
                raise MarketmixError(
                    f"Each expert needs an entry for each round, but the {what} of {name!r} have "
                    f"shape {array.shape} and those of {names[0]!r} {arrays[0].shape}."
                )
        return np.ascontiguousarray(np.swapaxes(arrays, 0, 1)) if arrays else np.empty(0)

    def _column(self, given: Any, what: str) -> Floats:
        """One forecaster's numbers. In a frame, the columns are outcomes or levels."""
        values = as_floats(self.rounds.match(given, f"the {what}"), what)
        if not hasattr(given, "columns") or values.shape[1] == 1 or self._are_draws:
            return values
        found = list(given.columns)
        spelt = {str(name): name for name in found}  # Polars has only text for names
        self._parts = self._parts or _chosen(
            found, [spelt.get(str(part), part) for part in self.space.parts], self.space.part
        )
        if {*found} != {*self._parts}:
            raise MarketmixError(
                f"The {what} have the columns {found}, not {list(self._parts)}. Rename them, "
                f"{_BY_POSITION}."
            )
        return values[:, [found.index(name) for name in self._parts]]


def _columns(given: Any) -> dict[Any, Any]:
    if not hasattr(given, "columns"):
        return dict(given)
    return {name: given[name] for name in labels("a frame's columns", given.columns)}


def _merely_count(names: Sequence[Hashable]) -> bool:
    """Whether these are the names that pandas or Polars gives to columns that have none."""
    return all(name in (at, f"column_{at}") for at, name in enumerate(names))


def _chosen(found: list[Hashable], stated: Sequence[Hashable] | None, what: str) -> list[Hashable]:
    """The columns that the stated names pick, in that order; all, if the names are all new."""
    known = set(found)
    if not stated or known.isdisjoint(stated):
        return found
    if missing := [name for name in stated if name not in known]:
        raise unknown(what, missing[0], found)
    return list(stated)


def _by_expert(rounds: Sequence[Any]) -> dict[Hashable, list[Any]]:
    """A pandas series for each round, as a list for each expert."""
    if not all(hasattr(each, "iloc") and each.ndim == 1 for each in rounds):
        raise MarketmixError(
            f"A list of frames cannot be matched by name. Give a dict by expert, {_BY_POSITION}."
        )
    rows = [each.to_dict() for each in rounds]
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name) for row in rows] for name in names}


def as_rows(values: Any, count: int, width: int, widths: Integers | None) -> Floats:
    """A matrix of `count` rows, or if they have `widths`, the rows end to end."""
    if widths is None:
        return as_floats(values, "values").reshape(count, width)
    if count and np.ndim(values[0]):
        if not np.array_equal(list(map(len, values)), widths):
            raise ValueError("a forecast needs a number for each of its round's outcomes")
        values = np.concatenate([as_floats(row, "values") for row in values])
    return as_floats(values, "values").reshape(int(widths.sum()))
