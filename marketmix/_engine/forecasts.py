"""`Forecasts`: checked forecasts and outcomes, stored ragged so that absences cost nothing."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Array, Floats, Ids, Integers
from marketmix._contracts.space import LARGEST_VALUE, Kind, Space, labels, plain_label
from marketmix._display.text import counted
from marketmix._engine.cleaning import as_floats, clean
from marketmix._engine.timing import Delay, as_delay, as_times
from marketmix._errors import MarketmixError

Labels = Iterable[Hashable]


class Forecasts:
    """Experts' forecasts, round by round, with what then happened.

    `predictions` is (rounds, experts, outcomes) for probabilities, (rounds, experts) for numbers,
    or (rounds, experts, levels) with `quantiles`. NaN marks an absent expert. `observed` holds
    outcome indices or labels, or numbers; None or NaN leaves a round open. `confidence` is
    (rounds, experts), between 0 and 1. The arrays are copied.

    These optional details have an entry per round: `rounds` (names), `time`, `resolved`,
    `series`, and by name `benchmarks` (forecasts to score but not pool) and `kept` (columns to
    carry along). `delay` stands in for `resolved`, and `notes` say how a table was read.

    >>> Forecasts([[[0.7, 0.3], [0.4, 0.6]]], ["rain"], outcomes=["rain", "dry"])
    Forecasts(1 round, 2 experts, probabilities of 2 outcomes)

    Round t's forecasts are rows `offsets[t]:offsets[t + 1]` of `values`, `expert_ids` and
    `confidence`, in order of expert.
    """

    space: Space
    experts: tuple[Hashable, ...]
    offsets: Integers
    values: Floats
    confidence: Floats | None
    observed: Floats
    time: Array | None
    resolved: Array | None
    delay: Delay | None
    series: Array | None
    benchmarks: dict[str, Floats]
    kept: dict[str, Array]
    notes: tuple[str, ...]
    has_round_names: bool  # a selection keeps its rounds' positions, but those name nothing
    _rounds: Array | Callable[[], ArrayLike] | None

    def __init__(
        self,
        predictions: ArrayLike,
        observed: Any,
        *,
        experts: Labels | None = None,
        outcomes: Labels | None = None,
        quantiles: Iterable[float] | None = None,
        confidence: ArrayLike | None = None,
        **details: Any,
    ) -> None:
        table = as_floats(predictions, "predictions")
        if table.ndim not in (2, 3) or not table.size:
            raise MarketmixError(
                "The predictions must have shape (rounds, experts) for numbers or (rounds, "
                f"experts, outcomes) for probabilities, and not be empty. Got {table.shape}."
            )
        count, pool = table.shape[:2]
        unlabelled = table.ndim == 3 and outcomes is None and quantiles is None
        space = Space.of(table.shape[2] if unlabelled else outcomes, quantiles)
        names: Any = getattr(predictions, "columns", pool) if experts is None else experts
        self._describe(space, labels("experts", names), count, observed, **details)
        needed = (count, len(self.experts), *([] if space.kind == "numbers" else [space.width]))
        if table.shape != needed:
            raise MarketmixError(f"The predictions have shape {table.shape}; expected {needed}.")
        if confidence is not None:
            confidence = as_floats(confidence, "confidence")
            if confidence.shape != (count, pool):
                raise MarketmixError(
                    f"The confidence has shape {confidence.shape}; expected {(count, pool)}."
                )
            confidence = confidence.ravel()
        rows = table.reshape(-1, space.width)
        self.values, cells = clean(rows, confidence, space, self._locate_cell)
        self._arrange(cells, None if confidence is None else confidence[cells])

    @classmethod
    def from_rows(
        cls,
        round_ids: ArrayLike,
        expert_ids: ArrayLike,
        values: ArrayLike,
        observed: Any,
        *,
        space: Space,
        experts: int | Labels,
        confidence: ArrayLike | None = None,
        **details: Any,
    ) -> Self:
        """Build from a row per forecast, in any order, without a rounds-by-experts array.

        The ids are positions in `observed` and in `experts`.

        >>> Forecasts.from_rows([0, 1], [1, 0], [2.5, 3.0], [2, 4], space=Space(), experts=2)
        Forecasts(2 rounds, 2 experts, numbers)
        """
        self = cls.__new__(cls)
        self._describe(space, labels("experts", experts), len(observed), observed, **details)
        try:
            cells = np.ravel_multi_index(
                (np.asarray(round_ids), np.asarray(expert_ids)), (len(self), len(self.experts))
            )
            rows = as_floats(values, "values").reshape(len(cells), space.width)
            trust = None if confidence is None else np.reshape(confidence, len(cells)).astype(float)
        except (TypeError, ValueError) as error:
            raise MarketmixError(f"The ids, values and labels do not fit: {error}.") from None
        if not (cells[1:] > cells[:-1]).all():
            order = np.argsort(cells, kind="stable")
            cells, rows, trust = cells[order], rows[order], None if trust is None else trust[order]
            if (repeated := cells[1:] == cells[:-1]).any():
                place = self._locate_cell(cells[repeated.argmax()])
                raise MarketmixError(f"{place}: the forecast is given twice.")
        self.values, kept = clean(rows, trust, space, lambda row: self._locate_cell(cells[row]))
        self._arrange(
            cells if kept is None else cells[kept], None if trust is None else trust[kept]
        )
        return self

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"Forecasts({self.summary()})"

    def summary(self) -> str:
        """The size and kind of these forecasts, in a phrase."""
        kinds = {
            "numbers": "numbers",
            "probabilities": f"probabilities of {self.space.width} outcomes",
            "quantiles": counted(self.space.width, "quantile"),
        }
        sizes = f"{counted(len(self), 'round')}, {counted(len(self.experts), 'expert')}"
        return f"{sizes}, {kinds[self.kind]}"

    @property
    def kind(self) -> Kind:
        return self.space.kind

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        return self.space.outcomes

    @property
    def rounds(self) -> Array:
        """Each round's name, or else its position."""
        if callable(self._rounds):
            self._rounds = self._per_round(self._rounds(), "rounds")
        return np.arange(len(self)) if self._rounds is None else self._rounds

    @property
    def is_dense(self) -> bool:
        """Whether every expert is present in every round."""
        return len(self.values) == len(self) * len(self.experts)

    @cached_property
    def expert_ids(self) -> Ids:
        """Each row's position in `experts`."""
        return np.tile(np.arange(len(self.experts), dtype=np.uint32), len(self))

    @property
    def round_ids(self) -> Integers:
        """Each row's round."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def locate(self, round: int, expert: int | None = None) -> str:
        """A round, and perhaps an expert, by name: how an error message starts."""
        place = f"Round {plain_label(round if self._rounds is None else self.rounds[round])!r}"
        if self.series is not None:
            place += f" of series {plain_label(self.series[round])!r}"
        return place if expert is None else f"{place}, expert {self.experts[expert]!r}"

    def spread(self, rows: Floats, absent: float = np.nan) -> Floats:
        """Lay out an entry per row of `values` as (rounds, experts, ...)."""
        shape = (len(self), len(self.experts), *rows.shape[1:])
        if self.is_dense:
            return rows.reshape(shape)
        table = np.full(shape, absent)
        table[self.round_ids, self.expert_ids] = rows
        return table

    def to_array(self) -> Floats:
        """The predictions in the shape that the constructor takes."""
        return self.spread(self.values[:, 0] if self.kind == "numbers" else self.values).copy()

    def with_values(self, values: Floats) -> Self:
        """The same rounds with other forecasts, which the caller vouches for."""
        twin = copy.copy(self)
        twin.values = values
        return twin

    def with_absentees(self, names: Labels) -> Self:
        """The same forecasts, with these experts in the pool even if they never forecast."""
        twin = copy.copy(self)
        twin.expert_ids = self.expert_ids
        twin.experts = tuple(dict.fromkeys([*self.experts, *names]))
        return twin

    def select(self, rounds: ArrayLike) -> Self:
        """Some of the rounds, by position or by mask, with the same list of experts."""
        chosen = np.arange(len(self))[np.asarray(rounds)]
        sizes = np.diff(self.offsets)[chosen]
        part = copy.copy(self)
        part._count, part._rounds = len(chosen), self.rounds[chosen]
        part.offsets = np.concatenate([[0], np.cumsum(sizes)])
        rows = np.arange(sizes.sum()) + np.repeat(self.offsets[chosen] - part.offsets[:-1], sizes)
        for index, names in {"rows": _BY_ROW, "rounds": _BY_ROUND}.items():
            for name in names:
                if (whole := getattr(self, name)) is not None:
                    setattr(part, name, whole[rows if index == "rows" else chosen])
        part.benchmarks = {name: each[chosen] for name, each in self.benchmarks.items()}
        part.kept = {name: each[chosen] for name, each in self.kept.items()}
        return part

    def _locate_cell(self, cell: int) -> str:
        return self.locate(*divmod(int(cell), len(self.experts)))

    def _arrange(self, cells: Array | None, confidence: Floats | None) -> None:
        """Index the rows, which fill these cells of a rounds-by-experts table, or else all."""
        if not len(self.values):
            raise MarketmixError("There are no forecasts: every expert is absent from every round.")
        self.confidence = None if confidence is None or (confidence == 1).all() else confidence
        pool = len(self.experts)
        self.offsets = np.arange(0, (len(self) + 1) * pool, pool)
        if cells is not None and not self.is_dense:
            self.offsets = np.searchsorted(cells, self.offsets)
            self.expert_ids = (cells % pool).astype(np.uint32)

    def _describe(
        self,
        space: Space,
        experts: tuple[Hashable, ...],
        count: int,
        observed: Any,
        *,
        rounds: ArrayLike | Callable[[], ArrayLike] | None = None,
        time: Any = None,
        resolved: Any = None,
        delay: Any = None,
        series: ArrayLike | None = None,
        benchmarks: Mapping[str, ArrayLike] | None = None,
        kept: Mapping[str, ArrayLike] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        self.space, self.experts, self._count = space, experts, count
        self.has_round_names = rounds is not None
        # A reader may put off making millions of names, which a backtest never looks at.
        self._rounds = (
            rounds if rounds is None or callable(rounds) else self._per_round(rounds, "rounds")
        )
        self.series = None
        if series is not None:
            names = self._per_round(series, "series")
            if names.dtype.kind in "OfM" and any(map(_is_blank, set(names.tolist()))):
                round = list(map(_is_blank, names.tolist())).index(True)
                raise MarketmixError(f"{self.locate(round)} has no series.")
            self.series = names
        self.observed = self._encode(self._per_round(observed, "observed"))
        self.time, self.resolved = (
            None if given is None else as_times(self._per_round(given, what), what)
            for what, given in {"time": time, "resolved": resolved}.items()
        )
        if self.resolved is not None and np.isnan(self.resolved).all():
            self.resolved = None
        if self.time is not None:
            if (missing := np.isnan(self.time)).any():
                raise MarketmixError(f"{self.locate(int(missing.argmax()))} has no time.")
            if self.resolved is not None and self.resolved.dtype != self.time.dtype:
                raise MarketmixError("time and resolved must both be dates, or both be numbers.")
        self.delay, self.notes = as_delay(delay), tuple(notes)
        self.kept = {name: self._per_round(each, name) for name, each in (kept or {}).items()}
        self.benchmarks = {
            name: self._benchmark(name, each) for name, each in (benchmarks or {}).items()
        }

    def _per_round(self, given: Any, what: str) -> Array:
        if np.ma.isMaskedArray(given):
            given = given.tolist()
        column = np.array(given)
        if column.dtype.kind == "U" and not isinstance(given, np.ndarray):
            column = np.array(given, object)  # else a NaN among labels would become "nan"
        if column.shape != (len(self),):
            raise MarketmixError(
                f"{what} needs one entry for each of the {len(self):,} rounds, "
                f"but has shape {column.shape}."
            )
        return column

    def _encode(self, observed: Array) -> Floats:
        if observed.dtype.kind in "iuf":
            codes = observed.astype(float, copy=False)
            extreme = max(np.fmax.reduce(codes, initial=0), -np.fmin.reduce(codes, initial=0))
            if not self.outcomes and extreme <= LARGEST_VALUE:
                return codes
            indices = range(len(self.outcomes))
            if self.outcomes and all(self.space.codes.get(index) == index for index in indices):
                is_index = (codes >= 0) & (codes < len(indices)) & (codes == np.floor(codes))
                if (is_index | np.isnan(codes)).all():
                    return codes
        codes = np.full(len(self), np.nan)
        for round, outcome in enumerate(observed.tolist()):
            if not _is_blank(outcome):
                try:
                    codes[round] = self.space.encode(outcome)
                except MarketmixError as error:
                    unnamed = isinstance(outcome, str) and self.outcomes[:1] == (0,)
                    hint = " Name the last axis with outcomes=[...]." if unnamed else ""
                    raise MarketmixError(f"{self.locate(round)}: {error}{hint}") from None
        return codes

    def _benchmark(self, name: str, given: ArrayLike) -> Floats:
        rows = as_floats(given, f"benchmark {name!r}")
        if rows.shape[:1] != (len(self),) or rows.size != len(self) * self.space.width:
            raise MarketmixError(f"The benchmark {name!r} needs one forecast for each round.")
        rows = rows.reshape(len(self), -1)
        values, kept = clean(rows, None, self.space, lambda at: f"{self.locate(at)}, {name!r}")
        table = np.full(rows.shape, np.nan)
        table[slice(None) if kept is None else kept] = values
        return table


_BY_ROW = ("values", "expert_ids", "confidence")
_BY_ROUND = ("observed", "time", "resolved", "series")


def _is_blank(cell: Any) -> bool:
    # pandas' NA cannot be compared with itself, so it is known by its text.
    return cell is None or str(cell) in ("", "<NA>") or bool(cell != cell)
