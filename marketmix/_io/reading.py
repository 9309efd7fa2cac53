"""`read_forecasts`: one door for every kind of source."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from marketmix._atomic import FilePath
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.loading import load
from marketmix._io.cells.options import HUB_OPTIONS, Names, Options
from marketmix._io.cells.table import Table
from marketmix._io.tables.input_table import InputTable
from marketmix._io.tables.long import read_long
from marketmix._io.tables.roles import find_roles
from marketmix._io.tables.standing import standing_rounds
from marketmix._io.tables.wide import read_wide, without_summary


def read_forecasts(
    source: Any,
    *,
    round: Names = None,
    expert: str | None = None,
    outcome: str | None = None,
    probability: str | None = None,
    value: str | None = None,
    quantile: str | None = None,
    confidence: str | None = None,
    observed: Names = None,
    time: str | None = None,
    resolved: str | None = None,
    series: Names = None,
    unit: Names = None,
    horizon: str | int | Iterable[int] | None = None,
    keep: Names = None,
    horizon_step: str | int | None = None,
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
    truth: FilePath | Iterable[FilePath] | None = None,
    designated: bool = False,
    hub_team: Names = None,
) -> Forecasts:
    """Read a long or wide table of forecasts, or a forecast hub's folder.

    Usual column names need no keyword, and the result's `notes` say how the table was read. A
    keyword that names a column picks another one, or none if it is "". Where the table leaves its
    timing in doubt, reading stops and names the keywords that would settle it.

    Parameters
    ----------
    source
        A path (CSV, TSV, either gzipped, Parquet or Excel), "-" for standard input, a pandas or
        Polars frame, or a list of these to read as one table.
    round
        The column or columns that say what was forecast.
    expert, outcome, probability, value, quantile, confidence
        In a long table, the columns that say who forecast, which outcome a probability is of, the
        probability, the number forecast, its quantile level, and how much the forecast counts.
    observed
        The column of what happened, or a column of scores for each of the `outcomes`.
    time, resolved
        The columns that say when a forecast was made, and when its outcome became known.
    series
        The column or columns each of whose values has a learner of its own.
    unit, horizon
        The columns that say what a round is about (a store, a place), and how far ahead it looks.
        For a hub, `horizon` lists the horizons to read.
    keep
        Columns to carry into the output: names or patterns.
    horizon_step
        The length of one step of the horizon, such as "1d" or "1mo", if the table does not show it.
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
        "probabilities" or "numbers". With "numbers", columns of quantiles are passed over.
    date_order, decimal
        "dmy" or "mdy" for 01/02/2024, and "point" or "comma" for 1,234.
    encoding, sheet
        The text's encoding, and the workbook's sheet.
    target, output_type, reference_date, model_id, truth, designated, hub_team
        For a hub's folder only; see `read_hub`.

    Examples
    --------
    >>> import polars as pl
    >>> read_forecasts(pl.DataFrame({"observed": [1, 0], "ann": [0.9, 0.2], "bob": [0.6, 0.5]}))
    Forecasts(2 rounds, 2 experts, probabilities of 2 outcomes)
    """
    options = Options.of({name: given for name, given in locals().items() if name != "source"})
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if any(isinstance(each, str | os.PathLike) and os.path.isdir(each) for each in sources):
        if len(sources) > 1:
            raise MarketmixError("Give one hub's folder by itself, or else only files.")
        from marketmix._io.hub.reading import read_folder

        return read_folder(sources[0], options)
    options.refuse(HUB_OPTIONS, "a table, only to a hub's folder")
    return _read_table(load(sources, options))


def _read_table(given: Table) -> Forecasts:
    if not len(given):
        raise MarketmixError("The table has a header but no rows.")
    rounds = standing_rounds(*find_roles(without_summary(given)))
    forecasts, headings = (read_long(rounds), {}) if rounds.is_long else read_wide(rounds)
    if given.options.as_of is not None:
        forecasts = forecasts._with(_delay_when_read=forecasts.delay or 0)
    source = InputTable(given, rounds, headings)
    return forecasts._with(_input=source, _input_rounds=np.arange(len(forecasts)))
