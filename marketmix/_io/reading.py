"""`read_forecasts`: one door for every kind of source."""

import os
from typing import Any

from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.loading import load
from marketmix._io.cells.options import HUB_OPTIONS, Options
from marketmix._io.tables.long import read_long
from marketmix._io.tables.roles import find_roles
from marketmix._io.tables.wide import read_wide


def read_forecasts(source: Any, **options: Any) -> Forecasts:
    """Read a long or wide table of forecasts, or a forecast hub's folder.

    `source` is a path (CSV, TSV, either gzipped, Parquet or Excel), "-" for standard input, a
    pandas or Polars frame, or a list of these to read as one. The result's `notes` say how it was
    read. Usual column names are recognised, and these keywords name others: `round`, `expert`,
    `outcome`, `probability`, `value`, `quantile`, `confidence`, `observed`, `time`, `resolved`
    and `series`.

    `experts`, `exclude`, `benchmark` and `keep` take names or patterns; `partial` allows for
    experts who are missing from one piece of a stream. `outcomes`, `odds`, `percent` and `kind`
    say what the numbers mean; `date_order`, `decimal`, `encoding` and `sheet` settle what a file
    leaves unclear. `odds_format` ("decimal", "american" or "fractional") does so for odds, and
    `margin` ("scale", "shin" or "power") says how a bookmaker's margin is removed.
    For a hub's keywords, see `read_hub`.

    >>> import polars as pl
    >>> read_forecasts(pl.DataFrame({"observed": [1, 0], "ann": [0.9, 0.2], "bob": [0.6, 0.5]}))
    Forecasts(2 rounds, 2 experts, probabilities of 2 outcomes)
    """
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if any(isinstance(each, str | os.PathLike) and os.path.isdir(each) for each in sources):
        if len(sources) > 1:
            raise MarketmixError("Give one hub's folder by itself, or else only files.")
        from marketmix._io.hub.reading import read_hub

        return read_hub(sources[0], **options)
    checked = Options.of(options)
    checked.refuse(HUB_OPTIONS, "a table, only to a hub's folder")
    table = load(sources, checked)
    if not len(table):
        raise MarketmixError("The table has a header but no rows.")
    roles = find_roles(table)
    return read_long(table, roles) if "expert" in roles else read_wide(table, roles)
