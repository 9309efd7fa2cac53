"""The table that was read, given back with a combined forecast in its own convention."""

import functools
import re
from collections import Counter
from typing import Any, Self

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Floats, Integers
from marketmix._contracts.schema import OF_A_ROUND
from marketmix._data.chances import yes_position
from marketmix._data.forecasts import Forecasts
from marketmix._data.rows import offsets_of
from marketmix._data.source import Source
from marketmix._engine.intervals import end_columns
from marketmix._errors import MarketmixError
from marketmix._io.cells.table import LINE, Table
from marketmix._io.tables.headings import GAP
from marketmix._io.tables.rounds import Rounds
from marketmix._io.tables.sample_form import SampleForm
from marketmix._io.tables.tidy import Intervals, interval_cells, parts_of


@attrs.frozen(eq=False)
class InputTable(Source):
    """`table` is as it was loaded, and `rounds` as it was read.

    `positions` gives the place in `rounds` of each round that the forecasts still have.
    """

    table: Table
    rounds: Rounds
    positions: Integers

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle keeps only the delay, since a worker process has no use for the cells."""
        return functools.partial(Source, fixed_delay=self.fixed_delay), ()

    def select(self, rounds: Integers) -> Self:
        return attrs.evolve(self, positions=self.positions[rounds])

    def with_expert(
        self,
        forecasts: Forecasts,
        values: Floats,
        name: str,
        form: SampleForm | None,
        intervals: Intervals,
    ) -> pl.DataFrame:
        """Every row and column of the input, and a forecast for each round as this expert's."""
        options = self.rounds.schema
        if forecasts.space.outcomes and options.odds:
            with np.errstate(divide="ignore"):
                values = 1 / values
        elif forecasts.space.outcomes and options.percent:
            values = 100 * values
        lines = self.rounds.heads.frame[LINE].gather(self.rounds.last()[self.positions])
        # Rows of draws can be joined by any number of draws, but by nothing else.
        is_fitting = not (form and form.is_asked) or (
            form.draws and options.sample and options.expert
        )
        if self.rounds.is_long and not is_fitting:
            raise MarketmixError("The table's own rows cannot hold that. Leave out --layout input.")
        if form and options.sample and not options.expert:
            return self._with_column_of_draws(forecasts, values, name)
        if self.rounds.is_long:
            return self._with_rows(forecasts, values, name, lines, form, intervals).drop(LINE)
        if form:
            headings, form = self._sample_headings(name, form)
            return self._with_columns(
                dict(zip(headings, form.numbers(forecasts, values).T, strict=True)), lines
            )
        parts = self._headings(forecasts, name)
        added = {each: values[:, part] for each, part in parts.items()}
        return self._with_columns(added | end_columns(intervals, name), lines)

    def _with_columns(self, added: dict[str, Floats], lines: pl.Series) -> pl.DataFrame:
        if taken := [column for column in added if column in self.table.columns]:
            raise _taken(taken[0])
        columns = pl.DataFrame({LINE: lines, **added}, nan_to_null=True)
        return self.table.frame.join(columns, LINE, "left", maintain_order="left").drop(LINE)

    def _with_column_of_draws(
        self, forecasts: Forecasts, values: Floats, name: str
    ) -> pl.DataFrame:
        """A round gets as many draws as it has rows."""
        of_rows, draws = self.rounds.of_rows(), np.full(len(self.rounds.table), np.nan)
        counts, rows = np.bincount(of_rows), np.argsort(of_rows, kind="stable")
        starts, counts = offsets_of(counts)[self.positions], counts[self.positions]
        for count in np.unique(counts).tolist():
            places = rows[starts[counts == count, None] + np.arange(count)]
            draws[places] = SampleForm(draws=count).numbers(forecasts, values[counts == count])
        return self._with_columns({name: draws}, self.rounds.table.frame[LINE])

    def _sample_headings(self, name: str, form: SampleForm) -> tuple[list[str], SampleForm]:
        """The headings to add and the form that fills them: unless asked, the widest expert's."""
        columns = self.rounds.schema.forecasts
        if form.levels:
            return [f"{name}_q{level:.10f}".rstrip("0") for level in form.levels], form
        if form.is_asked or not (form.draws == 0 or any(each.sample for each in columns)):
            return [f"{name}_sample_{at + 1}" for at in range(form.draws)], form
        fitting = [each for each in columns if (each.sample if form.draws else each.statistic)]
        model = Counter(each.expert for each in fitting).most_common(1)[0][0]
        own = sorted((x for x in fitting if x.expert == model), key=lambda x: x.statistic or "")
        headings = [_renamed(each.heading, model, name) for each in own]
        return headings, SampleForm(draws=len(own)) if form.draws else form

    def _headings(self, forecasts: Forecasts, name: str) -> dict[str, int]:
        """The first expert's headings with this name, and the position of the number in each."""
        model, parts = str(forecasts.experts[0]), forecasts.space.parts
        found = {}
        for each in (each for each in self.rounds.schema.forecasts if each.expert == model):
            part = each.level if each.outcome is None else each.outcome
            single = yes_position(forecasts.outcomes) if forecasts.outcomes else 0
            found[each.heading] = single if part is None else parts.index(part)
        if model in self.table.columns and 0.5 in forecasts.space.levels:
            found[model] = parts.index(0.5)
        return {
            _renamed(each, model, name): found[each] for each in self.table.columns if each in found
        }

    def _with_rows(
        self,
        forecasts: Forecasts,
        values: Floats,
        name: str,
        lines: pl.Series,
        form: SampleForm | None,
        intervals: Intervals,
    ) -> pl.DataFrame:
        schema, frame = self.rounds.schema, self.table.frame
        if not schema.expert:
            raise MarketmixError("The input layout needs a long table to have a column of experts.")
        if (self.table.labels(schema.expert[0]) == name).any():
            raise _taken(name)
        rows, part = np.arange(len(values)), schema._columns("quantile", "outcome")[:1]
        number = schema._columns("probability", "value")[:1]
        if form:
            rows, parts = parts_of(forecasts, values, form)
            columns = [*schema._columns("sample")[:1], *number, *schema._columns("sd")]
            cells = dict(zip(columns, parts.values(), strict=True))
        elif schema.forecasts:
            levels = forecasts.space.levels
            added = {x.heading: values[:, levels.index(x.level)] for x in schema.forecasts}
            cells = {column: pl.Series(each, nan_to_null=True) for column, each in added.items()}
        elif schema.quantile or (part and frame[part[0]].n_unique() > 1):
            rows, parts = parts_of(forecasts, values)
            cells = dict(zip([*part, *number], parts.values(), strict=True))
        else:
            at = yes_position(forecasts.outcomes) if forecasts.outcomes else 0
            cells = {number[0]: pl.Series(values[:, at], nan_to_null=True)}
        ends = interval_cells(intervals)
        if taken := [heading for heading in ends if heading in self.table.columns]:
            raise MarketmixError(f"The table already has {taken[0]!r}. Leave out --layout input.")
        cells |= ends
        of_round = schema._columns(*OF_A_ROUND)
        shared = [
            column
            for column in self.table.columns
            if column not in (*cells, *schema._columns("expert", "confidence", "withdrawn"))
            if column in of_round or self.rounds.constant(column)
        ]
        new = frame.select(LINE, *shared)[frame[LINE].search_sorted(lines).gather(rows)]
        new = new.with_columns(pl.lit(name).alias(schema.expert[0]), **cells)
        plain = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        new = new.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        return pl.concat([plain, new], how="diagonal_relaxed")


def _renamed(heading: str, model: str, name: str) -> str:
    is_last = re.search(rf"{GAP}{re.escape(model)}$", heading)  # as in mean_m
    if heading.startswith(model) and not is_last:
        return name + heading.removeprefix(model)
    return heading.removesuffix(model) + name if heading.endswith(model) else f"{name}_{heading}"


def _taken(name: str) -> MarketmixError:
    return MarketmixError(
        f"The table already has {name!r}. Give the combined forecast another name, with --name or, "
        "in Python, expert=."
    )
