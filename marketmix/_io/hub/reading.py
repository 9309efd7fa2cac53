"""`read_hub`: a hubverse hub's folder, as it is published."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs
import polars as pl

from marketmix._atomic import FilePath
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.loading import load
from marketmix._io.cells.numbers import numbers
from marketmix._io.cells.options import USUAL_NAMES, Names, Options, matching
from marketmix._io.cells.table import LINE, Table, some
from marketmix._io.hub.tasks import Task, choose, read_config, read_tasks
from marketmix._io.hub.truth import as_text, data_files, read_truth, with_observed
from marketmix._io.tables.long import read_long
from marketmix._io.tables.pool import Pool
from marketmix._io.tables.roles import Roles
from marketmix._io.tables.rounds import Rounds
from marketmix._report.text import counted

DEFAULT_MODEL = "marketmix-combined"
_TABLE_OPTIONS = (
    *(role for role in USUAL_NAMES if role not in ("series", "horizon")),
    *("horizon_step", "as_of", "own_outcomes"),
    *("outcomes", "odds", "odds_format", "margin", "percent", "kind"),
    *("date_order", "decimal", "sheet"),
)
_TIME_UNITS = {"day": "d", "week": "w", "month": "mo"}


def read_hub(
    folder: FilePath,
    *,
    target: str | None = None,
    output_type: str | None = None,
    horizon: str | int | Iterable[int] | None = None,
    reference_date: Any = None,
    model_id: str | None = None,
    experts: Names = None,
    exclude: Names = None,
    benchmark: Names = None,
    series: Names = None,
    keep: Names = None,
    partial: bool = False,
    encoding: str | None = None,
) -> Forecasts:
    """Read one pmf or quantile target of a hubverse hub, with a round for each date and task.

    A round's location is its `unit`, and its horizon its `horizon`.

    Parameters
    ----------
    folder
        The hub, which holds hub-config and model-output.
    target, output_type
        Which target to read, and "pmf" or "quantile". The default is the only one that fits.
    horizon
        The horizons to read. The default is all from 0 up.
    reference_date
        The last date to read, as YYYY-MM-DD.
    model_id
        The model that will be written, which is never pooled.
    experts, exclude, benchmark
        Who alone is pooled, who is left out, and who is scored but not pooled: names or patterns.
        By default the hub's own models stay out of the pool, and its ensemble is the benchmark.
    series
        The task columns each of whose values has a learner of its own.
    keep
        Task columns that the hub must have. All of them are in the result's `kept`.
    partial
        Whether the names given for `experts`, `exclude` and `benchmark` may be missing.
    encoding
        The encoding of the models' files.

    Examples
    --------
    >>> import marketmix as mm
    >>> def backtest(hub):
    ...     return mm.compare(mm.read_hub(hub, target="wk inc flu hosp", horizon=[0, 1]))
    """
    given = {name: value for name, value in locals().items() if name != "folder"}
    return read_folder(folder, Options.of(given))


def read_folder(folder: FilePath, checked: Options) -> Forecasts:
    """`read_hub`, with its options already checked."""
    hub = Path(folder)
    checked.refuse(_TABLE_OPTIONS, "a hub, which describes itself")
    offered, truth = read_tasks(hub), read_truth(hub)
    scored = set(truth["target"]) if truth is not None and "target" in truth.columns else set()
    tasks = choose(offered, checked.target, checked.output_type, scored)
    task, notes = tasks[-1], list[str]()
    models, origins = _models(hub, checked), list[tuple[int, str]]()
    pool = _pool(hub, list(models), checked, notes)
    rows = _submissions({name: models[name] for name in pool.names}, tasks, checked, origins, notes)
    rows = _of_pooled_rounds(rows, pool, task, checked)
    rows, target_date = _dated(rows, task)
    rows = with_observed(rows, truth, task, target_date)
    notes.append(_timing_note(rows))
    others = {f"{each.target} ({each.output_type})" for each in offered if each.is_required}
    if others := others - {f"{task.target} ({task.output_type})"}:
        notes.append(f"A whole submission to this hub also needs {some(sorted(others))}.")
    forecasts = _as_forecasts(Table(rows, checked, origins, notes=notes), task, pool)
    read = f"Read the hub's {task.output_type} target {task.target}: {forecasts.summary()}."
    return forecasts._with(notes=(read, *forecasts.notes[1:]))


def model_folder(hub: Path) -> Path:
    """Where a hub keeps its models' files."""
    admin = read_config(hub, "admin")
    return hub / str((isinstance(admin, dict) and admin.get("model_output_dir")) or "model-output")


def _models(hub: Path, options: Options) -> dict[str, list[Path]]:
    """Each model's files, up to the reference date."""
    last = options.reference_date
    if last is not None and not re.fullmatch(r"\d{4}-\d\d-\d\d", last):
        raise MarketmixError(f"Give the reference date as YYYY-MM-DD, not {last!r}.")
    models: dict[str, list[Path]] = {}
    for path in data_files(model_folder(hub), "*/*"):
        if path.parent.name != (options.model_id or DEFAULT_MODEL):
            is_wanted = last is None or path.name[: len(last)] <= last
            models.setdefault(path.parent.name, []).extend([path] if is_wanted else [])
    if not models:
        raise MarketmixError(f"{model_folder(hub)} holds no other model's files.")
    return models


def _hub_teams(hub: Path, models: list[str], output: str) -> set[str]:
    """The hub's own team. No file states it, but it publishes the ensemble and the baseline."""
    ensembles, baselines = (
        {
            name.partition("-")[0]
            for name in [*models, output]
            if re.fullmatch(pattern, name, re.IGNORECASE)
        }
        for pattern in ("[^-]+-ensemble", "[^-]+-baseline.*")
    )
    admin = read_config(hub, "admin")
    title = f"{hub.resolve().name} {admin.get('name', '') if isinstance(admin, dict) else ''}"
    words = re.split(r"[\W_]+", title.casefold())
    named = {
        team
        for team in ensembles | baselines
        if team.casefold() in words or team.casefold().endswith("hub")
    }
    others = ensembles - {output.partition("-")[0]}
    return named or ensembles & baselines or (others if len(others) == 1 else set())


def _pool(hub: Path, models: list[str], options: Options, notes: list[str]) -> Pool:
    teams = _hub_teams(hub, models, options.model_id or DEFAULT_MODEL)
    own = [name for name in models if name.partition("-")[0] in teams]
    pool = Pool.choose(models, options, [name for name in models if name not in own])
    unscored = {*pool.experts, *matching("expert", options.exclude, models)}
    ensembles = [name for name in own if name.partition("-")[2].casefold() == "ensemble"]
    benchmarks = pool.benchmarks or [name for name in ensembles if name not in unscored]
    if left_out := [name for name in own if name not in (*pool.experts, *benchmarks)]:
        notes.append(f"Left out the hub's own {some(left_out)}.")
    if not own:
        notes.append("No model seems to be the hub's own; --exclude and --benchmark name any.")
    if pool.left_out:
        notes.append(f"Left out {some(pool.left_out)}.")
    return attrs.evolve(pool, benchmarks=benchmarks)


def _submissions(
    models: dict[str, list[Path]],
    tasks: list[Task],
    options: Options,
    origins: list[tuple[int, str]],
    notes: list[str],
) -> pl.DataFrame:
    """The models' rows for this task. Each file's place in `LINE` is added to `origins`."""
    task, parts, offset = tasks[-1], [], 0
    columns = list(dict.fromkeys(name for each in tasks for name in each.ids))
    for model, paths in models.items():
        for path in paths:
            table = load([path], attrs.evolve(options, decimal="point"))
            if lacking := {"output_type", "output_type_id", "value"} - {*table.columns}:
                raise MarketmixError(f"{path} has no column {some(sorted(lacking))}.")
            kinds = as_text(table, ["output_type", *task.keys])
            wanted = kinds.with_row_index().filter(output_type=task.output_type, **task.keys)
            table = table.take(wanted["index"])
            parts.append(
                as_text(table, [*columns, "output_type_id"]).with_columns(
                    table.frame[LINE] + offset,
                    value=pl.Series(numbers(table, "value")),
                    model_id=pl.lit(model),
                )
            )
            origins.append((offset, table.origins[0][1]))
            offset += table.frame[LINE][-1] if len(table) else 0
    if not sum(map(len, parts)):
        until = f" up to {options.reference_date}" if options.reference_date else ""
        raise MarketmixError(f"No model has forecast {task.target!r}{until}.")
    return _valid(_at_horizons(pl.concat(parts), options, notes), tasks, notes)


def _at_horizons(rows: pl.DataFrame, options: Options, notes: list[str]) -> pl.DataFrame:
    if "horizon" not in rows.columns:
        options.refuse(["horizon"], "a hub without horizons")
        return rows
    is_past = rows["horizon"].str.starts_with("-").fill_null(False)
    rows = rows.filter(~is_past)
    if not options.horizon:
        notes += ["Skipped negative horizons, which are in the past."] * is_past.any()
        return rows
    offered = rows["horizon"].drop_nulls().unique().sort()
    horizons = [each.strip() for each in options.horizon.split(",")]
    for horizon in horizons:
        if horizon not in offered:
            raise unknown("horizon", horizon, offered)
    return rows.filter(pl.col("horizon").is_in(horizons))


def _valid(rows: pl.DataFrame, tasks: list[Task], notes: list[str]) -> pl.DataFrame:
    """Without rows that tasks.json does not allow, or forecasts that lack a required quantile."""
    task, count = tasks[-1], len(rows)
    rows = rows.filter(pl.any_horizontal(each.admits() for each in tasks))
    if len(rows) < count:
        notes.append(f"Ignored {counted(count - len(rows), 'row')} that tasks.json does not allow.")
    if task.output_type == "pmf":
        return rows
    levels = [float(level) for level in task.parts.required or task.parts.allowed]
    level, forecast = pl.col("output_type_id"), ["model_id", *task.ids]
    rows = rows.with_columns(level.cast(pl.Float64, strict=False).round(10))
    rows = rows.filter(level.is_in(levels), pl.col("value").is_not_nan())
    is_whole = level.n_unique().over(forecast) == len(levels)
    if partial := rows.filter(~is_whole).n_unique(forecast):
        notes.append(f"Counted as absent {counted(partial, 'forecast')} that lacked a quantile.")
    return rows.filter(is_whole)


def _of_pooled_rounds(rows: pl.DataFrame, pool: Pool, task: Task, options: Options) -> pl.DataFrame:
    """The rounds in which there is something to combine, in order of date and task."""
    keys = list(dict.fromkeys([task.date_column, *task.ids]))
    rows = rows.filter(pl.col("model_id").is_in(pool.experts).any().over(keys)).sort(keys)
    dates = rows[task.date_column].unique().sort(descending=True)
    if not len(dates):
        raise MarketmixError(f"No model in the pool has a valid forecast of {task.target!r}.")
    if options.reference_date not in (None, dates[0]):
        raise MarketmixError(
            f"No model in the pool has forecast {task.target!r} for {options.reference_date}. "
            f"The latest reference date before it is {dates[0]}."
        )
    return rows


def _dated(rows: pl.DataFrame, task: Task) -> tuple[pl.DataFrame, str]:
    """The rows with `time` and `resolved`, and the name of their column of target dates."""
    names = [name for name in ("target_end_date", "target_date") if name in task.ids]
    column = names[0] if names else "target_end_date"
    time = pl.col(task.date_column).str.to_date("%F", strict=False)
    if rows.select(time.has_nulls()).item():
        raise MarketmixError(f"The hub's {task.date_column} must hold dates.")
    if not names:
        ahead = pl.lit(None, pl.String)
        if "horizon" in task.ids and task.time_unit in _TIME_UNITS:
            ahead = time.dt.offset_by(pl.col("horizon") + _TIME_UNITS[task.time_unit]).cast(str)
        rows = rows.with_columns(ahead.alias(column))
    # A target without a date, such as the season's peak, is known only once all rounds are over.
    never = pl.lit(max(task.ids[task.date_column].allowed))
    target = pl.col(column).fill_null(never).str.to_date("%F")
    # Forecasts fall due before their reference date, and cannot use what happens in between.
    resolved = target + pl.duration(days=task.days_due_early)
    return rows.with_columns(time=time, resolved=resolved), column


def _timing_note(rows: pl.DataFrame) -> str:
    if not rows["observed"].count():
        return "The hub's target-data folder has no outcomes for these rounds."
    return "Outcomes are the hub's latest figures, each used only after its target date."


def _as_forecasts(table: Table, task: Task, pool: Pool) -> Forecasts:
    present = set(table.frame["model_id"].unique())
    if silent := [name for name in pool.experts if name not in present]:
        table.notes.append(f"Found no forecast of this target by {some(silent)}.")
    keys = dict.fromkeys([task.date_column, *task.ids])
    is_pmf = task.output_type == "pmf"
    roles = {
        "round": [name for name in keys if name not in task.keys and task.ids[name].allowed],
        "expert": ["model_id"],
        "outcome" if is_pmf else "quantile": ["output_type_id"],
        **{name: [name] for name in ("value", "observed", "time", "resolved")},
    }
    context = {"unit": "location", "horizon": "horizon"}
    roles |= {role: [name] for role, name in context.items() if name in roles["round"]}
    if table.options.series:
        roles["series"] = matching("task column", table.options.series.split(","), list(keys))
    matching("task column", table.options.keep, list(keys))
    options = Options(
        benchmark=[name for name in pool.benchmarks if name in present],
        outcomes=task.parts.allowed if is_pmf else None,
    )
    frame = table.frame.select(LINE, *dict.fromkeys(sum(roles.values(), list(keys))))
    table = attrs.evolve(table, frame=frame, options=options)
    return read_long(Rounds(table, Roles(roles, list(task.ids))))
