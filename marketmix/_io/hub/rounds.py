"""A target's rounds: each set of task ids that a model has forecast, with its dates."""

import polars as pl

from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.options import Options
from marketmix._io.hub.targets import Target
from marketmix._io.hub.tasks import DATE, ROUND, Task, as_dates
from marketmix._report.text import counted

# Beside its task ids, a round has its position in the target's tasks, its dates, and the
# positions of its spellings in the models' labels.
TASK, TIME, DEADLINE, TARGET_DATE, LABELS = " task", " time", " deadline", " target", " labels"
ROWS = " rows"  # how many rows of the models' files bear some labels
_VOTES = " votes"
_TIME_UNITS = {"day": "d", "week": "w", "month": "mo"}
_NO_DATE = pl.lit(None, pl.Date)


class NoForecastsError(MarketmixError):
    """A target has nothing to combine, which need not stop the hub's other targets."""


def find_rounds(
    labels: pl.DataFrame, target: Target, options: Options, notes: list[str]
) -> pl.DataFrame:
    """The rounds that tasks.json allows and the options ask for, in order of time and task."""
    named = pl.any_horizontal(task.is_of_target() for task in target.tasks)
    rows = labels.with_row_index(LABELS).filter(named, pl.col(ROWS) > 0)
    if not len(rows):
        until = f" up to {options.reference_date}" if options.reference_date else ""
        raise NoForecastsError(f"No model has forecast {target}{until}.")
    rows = _at_horizons(rows, target, options, notes)
    tasks = (pl.when(task.admits()).then(index) for index, task in enumerate(target.tasks))
    rows = rows.with_columns(pl.coalesce(tasks).alias(TASK))
    if len(wrong := rows.filter(pl.col(TASK).is_null())):
        notes.append(
            f"Ignored {counted(int(wrong[ROWS].sum()), 'row')} that tasks.json does not allow in "
            f"their file, such as for {describe(wrong, target.columns)}."
        )
    dated = [
        _with_dates(rows.filter(pl.col(TASK) == index), task, target)
        for index, task in enumerate(target.tasks)
    ]
    keys = [TIME, ROUND, *target.columns]
    rounds = (
        _without_late_deadlines(pl.concat(dated), target, notes)
        .group_by(keys)
        .agg(LABELS, pl.sum(ROWS), pl.first(TASK, DEADLINE, TARGET_DATE))
        .sort(keys)
    )
    return _with_one_target_date(rounds, target, notes)


def describe(rows: pl.DataFrame, columns: list[str]) -> str:
    """The first of some rows, for a message."""
    cells = rows.select(columns).row(0, named=True)
    return ", ".join(f"{name} {cell}" for name, cell in cells.items() if cell is not None)


def _at_horizons(
    rows: pl.DataFrame, target: Target, options: Options, notes: list[str]
) -> pl.DataFrame:
    """The rows at the horizons asked for. By default, optional negative ones are skipped."""
    listed = [task.ids["horizon"] for task in target.tasks if "horizon" in task.ids]
    if options.horizon:
        if not listed or not rows["horizon"].count():
            raise NoForecastsError(f"--horizon does not apply to {target}, which has none.")
        offered = rows["horizon"].drop_nulls().unique().sort()
        horizons = list(options.horizon)
        for horizon in horizons:
            if horizon not in offered:
                raise NoForecastsError(str(unknown("horizon", horizon, offered)))
        return rows.filter(pl.col("horizon").is_in(horizons))
    if not listed:
        return rows
    required = [horizon for each in listed for horizon in each.required]
    is_past = rows["horizon"].str.starts_with("-") & ~rows["horizon"].is_in([*required, ""])
    if is_past.all(ignore_nulls=False) or not is_past.any():
        return rows
    notes.append("Skipped negative horizons, which are in the past.")
    return rows.filter(~is_past.fill_null(False))


def _with_dates(rows: pl.DataFrame, task: Task, target: Target) -> pl.DataFrame:
    """With when each forecast was made, when it was due, and which date it is about."""
    end, anchor = task.due.get("end"), task.due.get("relative_to")
    deadline = _NO_DATE
    if isinstance(end, int) and anchor in task.ids:
        deadline = as_dates(anchor) + pl.duration(days=end)
    elif isinstance(end, str) and DATE.fullmatch(end):
        deadline = pl.lit(end).str.to_date("%F", strict=False)
    origin = as_dates(task.origin_column) if task.origin_column else _NO_DATE
    rows = rows.with_columns(
        pl.coalesce(origin, as_dates(ROUND), deadline).alias(TIME),
        *(pl.lit(None, pl.String).alias(name) for name in target.columns if name not in task.ids),
    )
    if rows[TIME].has_nulls():
        raise MarketmixError(
            f"In tasks.json, nothing dates the round {rows[ROUND][0]!r}. It needs an origin_date, "
            "or the end of its submissions_due."
        )
    forecast = as_dates(task.target_column) if task.target_column else _date_at_horizon(task)
    return rows.with_columns(
        pl.coalesce(deadline, TIME).alias(DEADLINE), forecast.alias(TARGET_DATE)
    )


def _without_late_deadlines(rows: pl.DataFrame, target: Target, notes: list[str]) -> pl.DataFrame:
    """Take a round as due on its own date if it stays open as long as the time between rounds.

    Hubs leave rounds open for months to take late files, but the forecasts saw no later figures.
    """
    if not len(steps := target.round_dates.diff().drop_nulls()):
        return rows
    median_step = steps.sort()[(len(steps) - 1) // 2]
    is_late = pl.col(DEADLINE) - pl.col(TIME) >= median_step
    if len(late := rows.filter(is_late)):
        notes.append(
            f"tasks.json keeps {counted(late[ROUND].n_unique(), 'round')} open for as long as the "
            "time between rounds, or longer. Each is taken as due on its own date."
        )
    return rows.with_columns(pl.when(is_late).then(TIME).otherwise(DEADLINE).alias(DEADLINE))


def _date_at_horizon(task: Task) -> pl.Expr:
    """The date that a horizon points to."""
    if "horizon" not in task.ids or task.time_unit not in _TIME_UNITS:
        return _NO_DATE
    steps = pl.col("horizon").cast(pl.Int32, strict=False).cast(pl.String)
    return pl.col(TIME).dt.offset_by(steps + _TIME_UNITS[task.time_unit])


def _with_one_target_date(rounds: pl.DataFrame, target: Target, notes: list[str]) -> pl.DataFrame:
    """Keep only the target date that most rows give for each round and horizon.

    A model that miscounts its target date would otherwise make a round of its own.
    """
    task = target.tasks[-1]
    if not task.target_column or "horizon" not in task.ids:
        return rounds
    # All places vote together, since the model that errs may be alone in forecasting one.
    group, date = list({ROUND, "horizon", *target.keys}), pl.col(TARGET_DATE)
    has_no_horizon = pl.col("horizon").is_null()
    if rounds.select((has_no_horizon | (date.n_unique().over(group) == 1)).all()).item():
        return rounds
    # Half a vote breaks a tie in favour of the date that the horizon points to.
    votes = pl.sum(ROWS).over([*group, TARGET_DATE]) + 0.5 * date.eq_missing(_date_at_horizon(task))
    winner = date.sort_by(_VOTES, TARGET_DATE).last().over(group)
    agrees = has_no_horizon | date.eq_missing(winner)
    is_sound = rounds.with_columns(votes.alias(_VOTES)).select(agrees).to_series()
    wrong = rounds.filter(~is_sound)
    notes.append(
        f"Ignored {counted(int(wrong[ROWS].sum()), 'row')} whose date does not fit their horizon, "
        f"such as for {describe(wrong, target.columns)}."
    )
    return rounds.filter(is_sound)
