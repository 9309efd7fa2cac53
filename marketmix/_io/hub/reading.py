"""`read_hub`: a hubverse hub's folder, as it is published."""

from collections.abc import Iterable
from typing import Any

from marketmix._atomic import FilePath
from marketmix._contracts.schema import Names
from marketmix._data.forecasts import Forecasts
from marketmix._io.cells.options import Options
from marketmix._io.hub.reader import HubReader


def read_hub(
    folder: FilePath,
    *,
    target: str | None = None,
    output_type: str | None = None,
    horizon: str | int | Iterable[int] | None = None,
    reference_date: Any = None,
    model_id: str | None = None,
    truth: FilePath | Iterable[FilePath] | None = None,
    delay: Any = None,
    experts: Names = None,
    exclude: Names = None,
    benchmark: Names = None,
    designated: bool = False,
    hub_team: Names = None,
    series: Names = None,
    keep: Names = None,
    partial: bool = False,
    encoding: str | None = None,
) -> Forecasts:
    """Read one target of a hubverse hub, with a round for each date and task.

    A round's location is its `unit`, and its horizon its `horizon`. The result's `observed` holds
    the latest figures. Where the target data have `as_of`, `replay` and `compare` learn from each
    figure as it stood at each deadline.

    Parameters
    ----------
    folder
        The hub, which holds hub-config and model-output.
    target, output_type
        Which target to read, and "pmf", "quantile", "mean" or "median". The default is the only
        one that fits.
    horizon
        The horizons to read. The default is all from 0 up, and any that the hub requires.
    reference_date
        The last round to read, as YYYY-MM-DD or by its id.
    model_id
        The model that will be written, which is never pooled.
    truth
        A file of outcomes, or several, if they are not where the hubverse keeps them.
    delay
        How long after its target date a figure comes: a duration such as "10d", or a number of
        the hub's rounds. The default is what `as_of` says, or else a week.
    experts, exclude, benchmark
        Who alone is pooled, who is left out, and who is scored but not pooled: names or patterns.
        By default the hub's own models stay out of the pool, and its ensemble is the benchmark.
    designated
        Pool only the models that their teams have designated for the hub's ensemble.
    hub_team
        The team that runs the hub, if the metadata and admin.json do not show it.
    series
        The task columns each of whose values has a learner of its own.
    keep
        Task columns that the hub must have. All of them are in the result's `kept`.
    partial
        Whether the names given for `experts`, `exclude` and `benchmark` may be missing.
    encoding
        The encoding of the hub's files.

    Examples
    --------
    >>> import tempfile
    >>> import marketmix as mm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     forecasts = mm.read_hub(mm.demo_hub(folder), target="admissions", horizon=[0, 1])
    >>> forecasts
    Forecasts(120 rounds, 3 experts, 5 quantiles)
    >>> forecasts.experts, list(forecasts.benchmarks)
    (('ash-seir', 'elm-arima', 'oak-trees'), ['Demo-ensemble'])
    """
    given = {name: value for name, value in locals().items() if name != "folder"}
    return read_folder(folder, Options.of(given))


def read_folder(folder: FilePath, checked: Options) -> Forecasts:
    """`read_hub`, with its options already checked."""
    reader = HubReader(folder, checked)
    return reader.read(reader.only_target()).forecasts
