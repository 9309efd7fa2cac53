"""Combined forecasts and their weights, as frames and as files."""

from collections.abc import Iterable, Mapping
from typing import Literal

import polars as pl
from numpy.typing import ArrayLike

from marketmix._atomic import FilePath
from marketmix._data.forecasts import Forecasts
from marketmix._engine.run import Run
from marketmix._errors import MarketmixError, unknown
from marketmix._io.tables.input_table import InputTable
from marketmix._io.tables.sample_form import SampleForm
from marketmix._io.tables.saving import save
from marketmix._io.tables.tidy import by_round, checked_intervals, tidy, tidy_weights
from marketmix._live.combined import Combined, RowWeights, require_weights

Layout = Literal["long", "input"]


def write_forecasts(
    path: FilePath,
    forecasts: Forecasts,
    predictions: ArrayLike,
    *,
    expert: str = "combined",
    layout: Layout = "long",
    intervals: Mapping[float, ArrayLike] | None = None,
    quantiles: str | Iterable[float] | None = None,
    draws: int | None = None,
) -> str:
    """Write a prediction for each round as a table that `read_forecasts` reads back.

    The file is replaced whole or not at all.

    Parameters
    ----------
    path
        The file. Its suffix chooses CSV or TSV, either with .gz, or Parquet; "-" prints CSV.
    forecasts, predictions, expert, layout, intervals, quantiles, draws
        As for `combined_frame`.

    Returns
    -------
    str
        Where the table went.

    Examples
    --------
    >>> forecasts = Forecasts([[10.0, 14.0]], [None], rounds=["May"])
    >>> _ = write_forecasts("-", forecasts, [12.0])
    round,expert,value,observed
    May,combined,12.0,
    """
    frame = combined_frame(
        forecasts,
        predictions,
        expert=expert,
        layout=layout,
        intervals=intervals,
        quantiles=quantiles,
        draws=draws,
    )
    return save(frame, path)


def combined_frame(
    forecasts: Forecasts,
    predictions: ArrayLike,
    *,
    expert: str = "combined",
    layout: Layout = "long",
    intervals: Mapping[float, ArrayLike] | None = None,
    quantiles: str | Iterable[float] | None = None,
    draws: int | None = None,
) -> pl.DataFrame:
    """A prediction for each round, as a Polars frame.

    Parameters
    ----------
    forecasts
        The rounds that were predicted.
    predictions
        A row for each of them, such as a run's `predictions`.
    expert
        The name that the predictions go under.
    layout
        "long" gives a long table of the predictions alone. "input" gives the table that
        `read_forecasts` read, with the predictions added as one more expert's columns or rows.
    intervals
        For numbers, a run's `intervals`. Their ends go in columns such as `interval_80_low`, or
        in a wide table `combined-lo-80`.
    quantiles, draws
        For samples, the levels of quantiles to give, or how many draws. The default is draws, or a
        mean and a standard deviation if the table gave those. Each round's draws are shuffled.

    Examples
    --------
    >>> import marketmix as mm
    >>> table = pl.DataFrame({"y": [9.5], "A": [8.5], "A-lo-80": [5.5], "A-hi-80": [12.5]})
    >>> forecasts = mm.read_forecasts(table)
    >>> combined_frame(forecasts, mm.replay(forecasts).predictions, layout="input").columns[4:]
    ['combined', 'combined-lo-80', 'combined-hi-80']
    """
    values, form = by_round(forecasts, predictions), SampleForm.of(forecasts, quantiles, draws)
    checked = checked_intervals(forecasts, intervals or {})
    if layout == "long":
        return tidy(forecasts, values, expert, form, checked)
    if layout != "input":
        raise unknown("layout", layout, ("long", "input"))
    if not isinstance(source := forecasts._source, InputTable):
        raise MarketmixError(
            "The input layout needs forecasts as `read_forecasts` read them from a table, not "
            "from arrays, a hub or a pickle."
        )
    return source.with_expert(forecasts, values, expert, form, checked)


def weights_frame(run: Run | Combined) -> pl.DataFrame:
    """The weights that a run predicted with, as a Polars frame with a row for each forecast.

    A rule that weighs by quantile level has a row for each level, in a `quantile` column.

    Parameters
    ----------
    run
        What `replay` returned, or `Stream.feed` with `keep_weights=True`.

    Examples
    --------
    >>> import marketmix as mm
    >>> run = mm.replay(Forecasts([[10.0, 14.0]], [None], experts=["a", "b"]), "average")
    >>> weights_frame(run).rows()
    [(0, 'a', 0.5), (0, 'b', 0.5)]
    """
    forecasts = run.forecasts
    if isinstance(run, Combined):
        if run._weights is None:
            raise MarketmixError("Feed the stream with keep_weights=True to have its weights.")
        return tidy_weights(forecasts, run._weights)
    require_weights(run.rule)
    rows = forecasts.round_ids, forecasts.expert_ids.astype(int)
    return tidy_weights(forecasts, RowWeights(*rows, forecasts.experts, run._row_weights))
