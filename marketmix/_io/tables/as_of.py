"""Which outcomes were known at a moment: those that a forecast made then could have used."""

import numpy as np
import polars as pl

from marketmix._arrays import Array
from marketmix._data.timing import Timing, as_delay, as_times
from marketmix._errors import MarketmixError
from marketmix._io.tables.rounds import Rounds


def moment_of(given: object, like: Array) -> Array:
    """The user's `as_of`, as one of the table's times."""
    is_dated = like.dtype.kind == "M"
    try:
        moment = as_times([given if is_dated else float(str(given))], "as_of")
    except ValueError:
        moment = np.array([np.nan])
    if moment.dtype != like.dtype or np.isnan(moment[0]):
        wanted = "a date such as 2024-01-31 or 2024-01-31T18:00" if is_dated else "a number"
        raise MarketmixError(f"--as-of must be {wanted}, like the table's times, not {given!r}.")
    return moment


def are_known(rounds: Rounds, moment: Array) -> Array:
    """Whether each round's outcome had come by this moment."""
    made, delay = rounds.latest("time"), as_delay(rounds.table.options.delay)
    resolved = None
    if "resolved" in rounds.roles and rounds.moments["resolved"].dtype == made.dtype:
        resolved = rounds.known_after(np.append(rounds.moments["time"], moment))
    elif rounds.lacks_ends() and _is_revised(rounds):
        resolved = np.full_like(made, made.max())
    is_known: Array = Timing(made, resolved, delay).known_at(np.arange(len(made))) < moment
    if resolved is not None:  # a forecast that came too late does not hold the outcome back
        is_known = np.where(np.isnan(resolved), is_known, resolved < moment)
    if isinstance(delay, int) and delay:
        is_timed = False if resolved is None else ~np.isnan(resolved)
        is_known &= is_timed | (_rounds_since(rounds, moment) >= delay)
    return is_known


def _rounds_since(rounds: Rounds, moment: Array) -> Array:
    """How many rounds of its series lie between each round and a forecast made at the moment."""
    made = rounds.latest("time")
    series = None if rounds.series is None else rounds.by_round(rounds.series)
    rows = pl.DataFrame(
        {"made": made, "before": made < moment, "by": made <= moment, "series": series}
    )
    earlier = pl.max_horizontal(pl.col("before").sum(), pl.col("by").sum().cast(int) - 1)
    since = earlier - pl.col("made").rank("ordinal").cast(int)
    return rows.select(since.over("series")).to_series().to_numpy()


def _is_revised(rounds: Rounds) -> bool:
    """The rows that show it may be among those that are about to be dropped."""
    if not rounds.is_long:
        return len(rounds) < len(rounds.table)
    cells = rounds.table.frame.select(rounds.roles.of("expert", "outcome", "quantile"))
    return cells.with_columns(pl.Series(" round", rounds.of_rows())).n_unique() < len(cells)
