"""`read_forecasts`: one door for every kind of source."""

import os
from collections.abc import Iterable
from typing import Any

import attrs
import numpy as np

from marketmix._atomic import FilePath
from marketmix._contracts.schema import OF_A_LOG, OF_A_TRADE, Names, Schema
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.loading import load
from marketmix._io.cells.options import HUB_OPTIONS, Options
from marketmix._io.cells.table import Table
from marketmix._io.inference.producers import Producer, before_loading, producer_of, stated_schema
from marketmix._io.inference.rules import infer
from marketmix._io.tables.account import account
from marketmix._io.tables.input_table import InputTable
from marketmix._io.tables.left_out import leave_out_untimely, without_incomplete, without_summary
from marketmix._io.tables.long import read_long
from marketmix._io.tables.rounds import Rounds
from marketmix._io.tables.truth import Truth
from marketmix._io.tables.wide import read_wide


def read_forecasts(
    source: Any,
    *,
    schema: Schema | FilePath | None = None,
    truth: Any = None,
    round: Names = None,
    key: Names = None,
    repeats: str | None = None,
    expert: str | None = None,
    outcome: str | None = None,
    probability: str | None = None,
    value: str | None = None,
    quantile: str | None = None,
    sample: Names = None,
    sd: str | None = None,
    sample_pattern: str | None = None,
    confidence: str | None = None,
    observed: Names = None,
    time: Names = None,
    target_time: str | None = None,
    resolved: str | None = None,
    series: Names = None,
    unit: Names = None,
    horizon: str | int | Iterable[int] | None = None,
    keep: Names = None,
    ignore: Names = None,
    horizon_step: str | int | None = None,
    day_ahead: str | None = None,
    delay: Any = None,
    as_of: Any = None,
    experts: Names = None,
    exclude: Names = None,
    benchmark: Names = None,
    partial: bool = False,
    outcomes: str | Iterable[Any] | None = None,
    own_outcomes: bool = False,
    odds: bool | Names = None,
    odds_format: str | None = None,
    margin: str | None = None,
    percent: bool = False,
    kind: str | None = None,
    date_order: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    target: str | None = None,
    output_type: str | None = None,
    reference_date: Any = None,
    model_id: str | None = None,
    designated: bool = False,
    hub_team: Names = None,
) -> Forecasts:
    """Read a long or wide table of forecasts, or a forecast hub's folder.

    The table is read by a `Schema`, which becomes the result's `schema`. It comes from `schema`, or
    else from a producer whose headings the table has, and rules on headings fill in the rest. The
    other keywords override it: one that names a column picks another, or none if it is "". If the
    table can be read in more than one way, reading stops and names the keyword for each.

    Parameters
    ----------
    source
        A path (CSV, TSV, either gzipped, Parquet or Excel), "-" for standard input, a pandas or
        Polars frame, or a list of these to read as one table.
    schema
        A `Schema`, a TOML file of one, or a registered name such as "nixtla". "" uses none.
    truth
        Outcomes in a table of their own, given as `source` is. With a column `as_of`, it may hold
        several releases of each.
    round, key
        The column or columns that name a round, and that tell it from others at its time.
    repeats
        What a round that comes again is: an "error", a "revision", or another "round".
    expert, outcome, probability, value, quantile, confidence
        In a long table, the columns that say who forecast, which outcome a probability is of, the
        probability, the number forecast, its quantile level, and how much the forecast counts.
    sample, sd
        In a long table, the column that numbers a forecast's draws, or that gives the standard
        deviation of a normal distribution whose mean is the `value`.
    sample_pattern
        A regular expression for a wide table's headings of draws, with a group `expert`.
    observed
        The column of what happened, or a column of scores for each of the `outcomes`.
    time, target_time, resolved
        The columns that say when a forecast was made, what time it is for, and when its outcome
        became known if that was not its target time.
    series
        The column or columns each of whose values has a learner of its own.
    unit, horizon
        The columns that say what a round is about (a store, a place), and how far ahead it looks.
        For a hub, `horizon` lists the horizons to read.
    keep, ignore
        Columns to carry into the output, and columns that play no part: names or patterns.
    horizon_step
        The length of one step of the horizon, such as "1d" or "1mo", if the table does not show it.
    day_ahead
        The time of day, such as "12:00", at which all of the next day's forecasts are made.
    delay
        How late an outcome comes where it has no `resolved`: a number of rounds, or a duration.
    as_of
        Read the table as it stood at this time, without later forecasts and outcomes.
    experts, exclude, benchmark
        Who alone is pooled, who is left out, and who is scored but not pooled: names or patterns.
    partial
        Whether this is one batch of a stream, which may lack some of those names, or all forecasts.
    outcomes
        The outcomes that all rounds share, in order.
    own_outcomes
        Whether each round has only the outcomes that its rows list, even if they look shared.
    odds
        True if the numbers are bookmakers' odds, or the names of the bookmakers to read.
    odds_format
        "decimal", "american" or "fractional", if the file leaves a doubt.
    margin
        How to remove a bookmaker's margin: "scale" (the default), "shin" or "power".
    percent
        Whether the probabilities are percentages.
    kind
        "probabilities", "numbers", "quantiles" or "samples". "numbers" passes over quantiles and
        spreads, and "samples" makes plain columns the members of one ensemble.
    date_order, decimal
        "dmy" or "mdy" for 01/02/2024, and "point" or "comma" for 1,234.
    encoding, sheet
        The text's encoding, and the workbook's sheet.
    target, output_type, reference_date, model_id, designated, hub_team
        For a hub's folder only; see `read_hub`.

    Examples
    --------
    >>> import polars as pl
    >>> read_forecasts(pl.DataFrame({"observed": [1, 0], "ann": [0.9, 0.2], "bob": [0.6, 0.5]}))
    Forecasts(2 rounds, 2 experts, probabilities of 2 outcomes)
    """
    keywords = {name: given for name, given in locals().items() if name not in ("source", "schema")}
    options = Options.of(keywords | {"own_outcomes": own_outcomes or None})
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if any(isinstance(each, str | os.PathLike) and os.path.isdir(each) for each in sources):
        if len(sources) > 1:
            raise MarketmixError("Give one hub's folder by itself, or else only files.")
        if schema is not None:
            raise MarketmixError("--schema does not apply to a hub, which describes itself.")
        from marketmix._io.hub.reading import read_folder

        return read_folder(sources[0], options)
    options.refuse(HUB_OPTIONS, "a table, only to a hub's folder")
    return _read_table(*_loaded(sources, options, stated_schema(schema)))


def read_outcomes(keywords: dict[str, Any], beside: Forecasts) -> Forecasts:
    """The `truth` among these keywords, as a batch for a stream that is to be fed `beside`."""
    assert beside.schema is not None
    options = Options(truth=keywords["truth"], as_of=keywords.get("as_of")).over(beside.schema)
    return Truth(_outcomes_table(options), options).as_batch(beside.time)


def _outcomes_table(options: Options) -> Table:
    return without_summary(load(options.truth, attrs.evolve(options, sheet=None)))


def _loaded(
    sources: list[Any], options: Options, stated: Schema | Producer | None
) -> tuple[Table, Table | None, str | None]:
    """The table under all that is said of it, any table of outcomes, and any producer's name."""
    said = before_loading(stated)
    table = load(sources, options.over(said))
    if not len(table):
        raise MarketmixError("The table has a header but no rows.")
    truth = _outcomes_table(table.options) if options.truth else None
    producer = producer_of(table) if stated is None else stated
    if not isinstance(producer, Producer):
        return table, truth, None
    schema = producer.schema_for(table, truth)
    options = attrs.evolve(options, exclude=(*options.exclude, *schema.exclude))
    return attrs.evolve(table, options=options.over(schema)), truth, producer.name


def _read_table(given: Table, outcomes: Table | None, producer: str | None) -> Forecasts:
    if given.options.kind == "trades":
        raise MarketmixError(
            f"{given.name} is a log of trades, and has no forecasts. Replay it with `marketmix "
            "simulate --trades`, or see how it is read with `marketmix inspect --kind trades`."
        )
    given.options.refuse((*OF_A_TRADE, *OF_A_LOG), "forecasts, only to a log of trades")
    table, truth = infer(without_incomplete(without_summary(given)), outcomes)
    schema = table.options
    if not (schema._is_long or schema.forecasts):
        return Truth(table, schema).as_batch()
    rounds = Rounds(table)
    leave_out_untimely(rounds)
    forecasts = (read_long if rounds.is_long else read_wide)(rounds)
    fixed_delay = None if schema.as_of is None else forecasts.delay or 0
    source = InputTable(given, rounds, np.arange(len(forecasts)), fixed_delay=fixed_delay)
    forecasts = forecasts._with(_source=source)
    if rounds.is_standing is not None:
        forecasts = forecasts.select(np.bincount(rounds.ids, rounds.is_standing) > 0)
    schema = attrs.evolve(schema, **table.settled)
    if truth is not None:
        forecasts = forecasts._with(_revisions=truth.revisions(forecasts))
        schema = attrs.evolve(
            schema, observed=truth.schema.observed, resolved=truth.schema.resolved
        )
    return forecasts._with(
        schema=schema.schema,
        notes=(*account(forecasts, schema, producer), *dict.fromkeys(table.notes)),
    )
