"""`Forecasts`: experts' forecasts and what then happened, checked once and never changed."""

import copy
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Array, Floats, Ids, Integers, as_floats
from marketmix._contracts.durations import Delay, as_delay
from marketmix._contracts.labels import Labels, labels, plain_label
from marketmix._contracts.schema import Schema
from marketmix._contracts.space import Kind, Samples, Space
from marketmix._data import details
from marketmix._data.chances import find_chances
from marketmix._data.frames import Predictions, RoundIndex, as_rows
from marketmix._data.revisions import Revisions
from marketmix._data.rows import Rows, cells_of
from marketmix._data.samples import as_draws
from marketmix._data.source import Source
from marketmix._data.validation import clean, clean_ragged
from marketmix._errors import MarketmixError
from marketmix._read_only import ReadOnly, read_only_property
from marketmix._report.sections import Account, Section
from marketmix._report.text import counted

_BY_ROUND = (
    "observed",
    "time",
    "resolved",
    "series",
    "unit",
    "horizon",
    "annulled",
    "round_outcomes",
)
_BY_NAME = ("benchmarks", "kept", "keys")


class Forecasts(ReadOnly):
    """Experts' forecasts, round by round, with what then happened.

    A round is one thing to forecast. The arrays given are copied, and nothing here can be changed
    afterwards. `read_forecasts` makes one of these from a file or a frame.

    Parameters
    ----------
    predictions
        Shape (rounds, experts) for numbers, (rounds, experts, outcomes) for probabilities,
        (rounds, experts, levels) with `quantiles`, or (rounds, experts, draws) for samples. NaN or
        a mask marks an absent expert, or pads one with fewer draws. A frame or a dict has an entry
        for each expert. Here and below, frames and series are matched by name and index.
    observed
        Each round's outcome: a label or an index, or a number. None or NaN leaves the round open.
    experts, outcomes
        Names for the second and third axes. Without them, positions serve. With two outcomes and
        no third axis, each number is the chance of the first, or of the yes if they are no and yes.
    quantiles
        The levels, if the third axis holds quantiles.
    sd
        Shape (rounds, experts). Each prediction is then the mean of a normal distribution with
        this standard deviation, which is held as 100 evenly spaced samples.
    kind
        "numbers", "probabilities" or "samples". By default, numbers from 0 to 1 are chances of a
        yes if the outcomes so far are yes or no (1 or 0), but for a few fractions, which are not
        scored.
    confidence
        Shape (rounds, experts): how much each forecast counts, from 0 to 1.
    rounds
        A name for each round.
    time, resolved
        When each round was forecast, and when its outcome became known: dates or numbers.
    delay
        How late an outcome comes where it has no `resolved`: a number of rounds, or a duration.
    series
        A label for each round. Each series has a learner of its own.
    unit, horizon
        What each round is about (a store, a place), and how far ahead it looks. Rules are told.
    annulled
        True for a round that was called off, and so will never have an outcome.
    benchmarks
        By name, a forecast for each round that is scored but not pooled.
    kept
        By name, columns to carry into the output.
    keys
        By name, columns that tell apart rounds that share a time. A `Stream` then knows a round
        by its time and these, and not by its name.
    notes
        Sentences that say how a table was read.

    Attributes
    ----------
    schema
        The `Schema` by which a table was read, or None if these did not come from a table.

    Examples
    --------
    >>> Forecasts([[[0.7, 0.3], [0.4, 0.6]]], ["rain"], outcomes=["rain", "dry"])
    Forecasts(1 round, 2 experts, probabilities of 2 outcomes)
    """

    space: Space
    experts: tuple[Hashable, ...]
    observed: Floats
    time: Array | None
    resolved: Array | None
    delay: Delay | None
    series: Array | None = None
    unit: Array | None
    horizon: Array | None
    annulled: Array | None
    round_outcomes: Array | None = None
    benchmarks: Mapping[str, Floats]
    kept: Mapping[str, Array]
    keys: Mapping[str, Array] | None
    notes: tuple[str, ...]
    schema: Schema | None = None
    _source: Source = Source()
    _revisions: Revisions | None = None  # rules learn from these, and are scored on `observed`
    _rows: Rows
    _count: int
    _names: Array | Callable[[], ArrayLike] | None
    _is_named: bool  # a selection keeps its rounds' positions, but those name nothing

    def __init__(
        self,
        predictions: ArrayLike | Mapping[Any, ArrayLike],
        observed: Any,
        *,
        experts: Labels | None = None,
        outcomes: Labels | None = None,
        quantiles: Iterable[float] | None = None,
        sd: Any = None,
        kind: Kind | None = None,
        confidence: ArrayLike | None = None,
        rounds: ArrayLike | Callable[[], ArrayLike] | None = None,
        time: Any = None,
        resolved: Any = None,
        delay: Any = None,
        series: ArrayLike | None = None,
        unit: ArrayLike | None = None,
        horizon: ArrayLike | None = None,
        annulled: ArrayLike | None = None,
        benchmarks: Mapping[str, ArrayLike] | None = None,
        kept: Mapping[str, ArrayLike] | None = None,
        keys: Mapping[str, ArrayLike] | None = None,
        notes: Iterable[str] = (),
    ) -> None:
        given = Predictions(
            predictions, experts, outcomes, quantiles, kind == "samples" and sd is None
        )
        if sd is not None:
            given.spread_by(sd)
        table, space, index = given.table, given.space, given.rounds
        scored, trust = given.benchmarks(benchmarks), given.confidence(confidence)
        observed, annulled = index.each(observed=observed, annulled=annulled)
        chances = find_chances(table, observed, space, kind)
        space, observed = (chances.space, chances.observed) if chances else (space, observed)
        self._name(space, given.experts, len(table), index, rounds, series, keys)
        if chances:
            table, scored = chances.widen(table, scored, self._locate_cell, self._locate)
            annulled, notes = chances.annulled(annulled), (*notes, *chances.notes(self._locate))
        self._describe(index, observed, time, resolved, delay, unit, horizon, annulled)
        self._attach(scored, index.named(kept), notes)
        if table.shape != (needed := (len(self), len(self.experts), *space.shape)):
            raise MarketmixError(f"The predictions have shape {table.shape}; expected {needed}.")
        values, cells = clean(table.reshape(-1, space.width), trust, space, self._locate_cell)
        self._store(values, cells, None if trust is None else trust[cells])

    @classmethod
    def from_rows(
        cls,
        round_ids: ArrayLike,
        expert_ids: ArrayLike,
        values: Any,
        observed: Any,
        *,
        experts: int | Labels,
        space: Space | None = None,
        round_outcomes: Iterable[Labels] | None = None,
        confidence: ArrayLike | None = None,
        rounds: ArrayLike | Callable[[], ArrayLike] | None = None,
        time: Any = None,
        resolved: Any = None,
        delay: Any = None,
        series: ArrayLike | None = None,
        unit: ArrayLike | None = None,
        horizon: ArrayLike | None = None,
        annulled: ArrayLike | None = None,
        benchmarks: Mapping[str, ArrayLike] | None = None,
        kept: Mapping[str, ArrayLike] | None = None,
        keys: Mapping[str, ArrayLike] | None = None,
        notes: Iterable[str] = (),
    ) -> Self:
        """Build from a row for each forecast, in any order, without a rounds-by-experts array.

        Parameters
        ----------
        round_ids, expert_ids
            Each forecast's position in `observed` and in `experts`.
        values
            A row of numbers for each forecast. With `round_outcomes`, the rows differ in length,
            and may also be given end to end.
        experts
            The experts' names, or their count.
        space
            What a forecast looks like. The default is a single number.
        round_outcomes
            In place of `space`: for each round, the labels of its own outcomes.
        confidence
            How much each forecast counts, from 0 to 1.
        observed, rounds, time, resolved, delay, series, unit, horizon, annulled
            As for the constructor.
        benchmarks, kept, keys, notes
            As for the constructor.

        Examples
        --------
        >>> options = [["left", "right"], ["reds", "blues", "neither"]]
        >>> Forecasts.from_rows(
        ...     [0, 1], [0, 0], [[0.6, 0.4], [0.5, 0.3, 0.2]], ["right", None],
        ...     experts=["ann"], round_outcomes=options,
        ... )
        Forecasts(2 rounds, 1 expert, probabilities of each round's own outcomes (up to 3))
        """
        self, count, space = cls.__new__(cls), len(observed), space or Space()
        if round_outcomes is not None:
            self._set(round_outcomes=details.own_outcomes(round_outcomes, count))
            own = sorted(set(self._widths.tolist()))  # type: ignore[union-attr]
            space = Space(tuple(range(own[-1])), ordered=space.ordered, own_widths=tuple(own))
        nobody = isinstance(experts, list | tuple) and not experts
        names, index = () if nobody else labels("experts", experts), RoundIndex()
        self._name(space, names, count, index, rounds, series, keys)
        self._describe(index, observed, time, resolved, delay, unit, horizon, annulled)
        self._attach(index.named(benchmarks), index.named(kept), notes)
        self._take_rows(np.asarray(round_ids), np.asarray(expert_ids), values, confidence)
        return self

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"Forecasts({self.summary()})"

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Forecasts cannot be changed. Make new ones with another {name}.")

    def summary(self) -> str:
        """The size and kind of these forecasts, in a phrase."""
        return (
            f"{counted(len(self), 'round')}, {counted(len(self.experts), 'expert')}, {self.space}"
        )

    @property
    def kind(self) -> Kind:
        """The kind of forecast: "probabilities", "numbers", "quantiles" or "samples"."""
        return self.space.kind

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        """The outcomes that all rounds share. If each has its own, see `round_outcomes`."""
        return () if self.space.own_widths else self.space.outcomes

    @read_only_property
    def rounds(self) -> Array:
        """Each round's name, or else its position."""
        if callable(self._names):
            return details.per_round(self._names(), "rounds", len(self))
        return np.arange(len(self)) if self._names is None else self._names

    @property
    def values(self) -> Floats:
        """A row for each forecast, by round and then by expert, padded with zeros if need be."""
        return self._rows.matrix

    @property
    def offsets(self) -> Integers:
        """Round t has rows `offsets[t]:offsets[t + 1]` of `values`."""
        return self._rows.offsets

    @property
    def round_ids(self) -> Integers:
        """The round of each row of `values`."""
        return self._rows.rounds

    @property
    def expert_ids(self) -> Ids:
        """The position in `experts` of each row of `values`."""
        return self._rows.experts

    @property
    def confidence(self) -> Floats | None:
        """The confidence of each row of `values`; None if all are 1."""
        return self._rows.confidence

    @property
    def is_dense(self) -> bool:
        """Whether every expert is present in every round."""
        return len(self._rows) == len(self) * len(self.experts)

    def to_array(self) -> Floats:
        """A copy of the predictions, in the shape that the constructor takes."""
        return self._spread(self.values.reshape(-1, *self.space.shape)).copy()

    def select(self, rounds: ArrayLike) -> Self:
        """Some of the rounds, with the same list of experts.

        Parameters
        ----------
        rounds
            Their positions, or a mask.
        """
        chosen = np.arange(len(self))[np.asarray(rounds)]
        part = self._with(_count=len(chosen), _rows=self._rows.take(chosen))
        vars(part).pop("_widths", None)
        part._set(_names=self.rounds[chosen], _source=self._source.select(chosen))
        part._set(rounds=part._names, _revisions=self._revisions and self._revisions.take(chosen))
        for name in _BY_ROUND:
            if (column := getattr(self, name)) is not None:
                part._set(**{name: column[chosen]})
        for name in _BY_NAME:
            if columns := getattr(self, name):
                part._set(**{name: {key: each[chosen] for key, each in columns.items()}})
        return part

    @property
    def _account(self) -> list[str]:
        """The paragraph that says how a table was read, if one was."""
        return [Account(" ".join(self.notes))] if self.schema else []

    def _reading(self) -> dict[str, Any] | None:
        """How a table was read, for a result's JSON."""
        if self.schema is None:
            return None
        return {
            "account": " ".join(self.notes),
            "experts": self.experts,
            "schema": self.schema.to_dict(),
        }

    def _with_account(self, sections: list[Section], timing: str) -> list[Section]:
        """A result with the notes, which come first if they say how a table was read."""
        account = " ".join([*(self.notes or [f"{self.summary()}."]), f"Timing: {timing}."])
        return [Account(account), *sections] if self.schema else [*sections, account]

    def _locate(self, round: int, expert: int | None = None) -> str:
        """A round, and perhaps an expert, by name: how an error message starts."""
        place = f"Round {plain_label(round if self._names is None else self.rounds[round])!r}"
        if self.series is not None:
            place += f" of series {plain_label(self.series[round])!r}"
        return place if expert is None else f"{place}, expert {self.experts[expert]!r}"

    def _locate_cell(self, cell: int) -> str:
        return self._locate(*divmod(int(cell), len(self.experts)))

    def _space_of(self, round: int) -> Space:
        """The space of one round."""
        return self.space if self.round_outcomes is None else _space(self.round_outcomes[round])

    @property
    def _scored(self) -> Floats:
        """The outcomes to score on: none where nobody forecast, as there was nothing to combine."""
        if self.is_dense:
            return self.observed
        return np.where(self._rows.sizes > 0, self.observed, np.nan)

    @property
    def _is_scored(self) -> Array:
        """A mask of the rounds that have both a forecast and an outcome."""
        return ~np.isnan(self._scored)

    @read_only_property
    def _widths(self) -> Integers | None:
        """How many outcomes each round has, if they are its own."""
        own = self.round_outcomes
        return None if own is None else np.fromiter(map(len, own), np.int64, len(own))

    def _spread(self, rows: Floats, absent: float = np.nan) -> Floats:
        """Lay out an entry for each row of `values` as (rounds, experts, ...)."""
        shape = (len(self), len(self.experts), *rows.shape[1:])
        if self.is_dense:
            return rows.reshape(shape)
        table = np.full(shape, absent)
        table[self.round_ids, self.expert_ids] = rows
        return table

    def _with(self, **fields: Any) -> Self:
        """The same forecasts with other fields, which the caller vouches for."""
        twin = copy.copy(self)
        twin._set(**fields)
        return twin

    def _with_draws(self, count: int) -> Self:
        """The same samples, with this many draws each."""
        assert isinstance(self.space, Samples)
        rows = attrs.evolve(self._rows, numbers=as_draws(self.values, count).ravel(), width=count)
        benchmarks = {name: as_draws(each, count) for name, each in self.benchmarks.items()}
        return self._with(space=self.space.of_size(count), _rows=rows, benchmarks=benchmarks)

    def _with_absentees(self, names: Labels) -> Self:
        """The same forecasts, with these experts in the pool even if they never forecast."""
        experts = tuple(dict.fromkeys([*self.experts, *names]))
        if len(experts) == len(self.experts):
            return self
        rows = attrs.evolve(self._rows, ids=self.expert_ids, pool=len(experts))
        return self._with(experts=experts, _rows=rows)

    def _set(self, **fields: Any) -> None:
        self.__setstate__(fields)

    def _name(
        self,
        space: Space,
        experts: tuple[Hashable, ...],
        count: int,
        index: RoundIndex,
        rounds: Any,
        series: Any,
        keys: Any,
    ) -> None:
        (rounds, series), keys = index.each(rounds=rounds, series=series), index.named(keys)
        # A reader may put off making millions of names, which a backtest never looks at.
        is_made = rounds is not None and not callable(rounds)
        self._set(space=space, experts=experts, _count=count, _is_named=rounds is not None)
        self._set(_names=details.per_round(rounds, "rounds", count) if is_made else rounds)
        self._set(keys=None if keys is None else details.named_columns(keys, count))
        if series is not None:
            self._set(series=details.series_of(series, count, self._locate))

    def _describe(
        self,
        index: RoundIndex,
        observed: Any,
        time: Any,
        resolved: Any,
        delay: Any,
        unit: Any,
        horizon: Any,
        annulled: Any,
    ) -> None:
        count, locate = len(self), self._locate
        given = details.per_round(index.match(observed, "observed"), "observed", count)
        codes = details.encoded(given, self.space, self._space_of, locate)
        if annulled is not None:
            annulled = details.flags(index.match(annulled, "annulled"), "annulled", count)
            codes[annulled] = np.nan
        self._set(observed=codes, annulled=annulled, delay=as_delay(delay))
        time, resolved = index.each(time=time, resolved=resolved)
        self._set(**details.times_of(time, resolved, count, locate))
        for name, column in {"unit": unit, "horizon": horizon}.items():
            column = index.match(column, name)
            self._set(**{name: None if column is None else details.per_round(column, name, count)})

    def _attach(self, benchmarks: Any, kept: Any, notes: Iterable[str]) -> None:
        scored = {
            name: details.benchmark(name, each, len(self), self.space, self._locate)
            for name, each in (benchmarks or {}).items()
        }
        self._set(
            benchmarks=scored, kept=details.named_columns(kept, len(self)), notes=tuple(notes)
        )

    def _take_rows(self, rounds: Array, experts: Array, values: Any, confidence: Any) -> None:
        """Sort, check and store a row for each forecast."""
        try:
            cells = np.empty(0, np.int64)
            if rounds.size or experts.size:
                cells = np.ravel_multi_index((rounds, experts), (len(self), len(self.experts)))
            widths = (
                None if self._widths is None else self._widths[cells // max(len(self.experts), 1)]
            )
            numbers = as_rows(values, len(cells), self.space.width, widths)
            trust = (
                None
                if confidence is None
                else as_floats(confidence, "confidence").reshape(len(cells))
            )
        except (TypeError, ValueError) as error:
            raise MarketmixError(f"The ids, values and labels do not fit: {error}.") from None
        if not (cells[1:] > cells[:-1]).all():
            order = np.argsort(cells, kind="stable")
            numbers = numbers[order if widths is None else cells_of(widths, order)]
            cells, trust = cells[order], None if trust is None else trust[order]
            widths = None if widths is None else widths[order]
            if (repeated := cells[1:] == cells[:-1]).any():
                place = self._locate_cell(cells[repeated.argmax()])
                raise MarketmixError(f"{place}: the forecast is given twice.")

        def locate(row: int) -> str:
            return self._locate_cell(cells[row])

        def outcomes_of(row: int) -> tuple[Hashable, ...]:
            return self._space_of(cells[row] // len(self.experts)).outcomes

        if widths is None:
            numbers, kept = clean(numbers, trust, self.space, locate)
        else:
            numbers, kept = clean_ragged(numbers, widths, trust, outcomes_of, locate)
        self._store(
            numbers, cells if kept is None else cells[kept], None if trust is None else trust[kept]
        )

    def _store(self, values: Floats, cells: Array | None, confidence: Floats | None) -> None:
        """Index the rows, which fill these cells of a rounds-by-experts table, or else all."""
        if not len(values) and np.isnan(self.observed).all() and self.annulled is None:
            raise MarketmixError("There are no forecasts: every expert is absent from every round.")
        pool, ids = len(self.experts), None
        offsets = np.arange(len(self) + 1) * pool
        if cells is not None and len(cells) < offsets[-1]:
            offsets, ids = np.searchsorted(cells, offsets), (cells % pool).astype(np.uint32)
        trust = None if confidence is None or (confidence == 1).all() else confidence
        width = self.space.width
        self._set(_rows=Rows(offsets, values.reshape(-1), width, pool, ids, trust, self._widths))


@lru_cache(maxsize=1024)
def _space(outcomes: tuple[Hashable, ...]) -> Space:
    return Space(outcomes)
