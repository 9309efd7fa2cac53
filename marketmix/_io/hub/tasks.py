"""What a hubverse hub's tasks.json asks for."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import polars as pl

from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.table import some

OUTPUT_TYPES = ("pmf", "quantile")


class Values(NamedTuple):
    """The values of a column that a submission must have, and all that it may have."""

    required: list[str]
    allowed: list[str]

    @classmethod
    def of(cls, entry: dict[str, Any]) -> "Values":
        required, optional = (
            [str(value) for value in entry.get(key) or [] if value not in (None, "NA")]
            for key in ("required", "optional")
        )
        return cls(required, required + optional)


@attrs.frozen
class Task:
    """One target in one output type, as one group of rounds defines it."""

    target: str
    output_type: str
    keys: dict[str, str]
    ids: dict[str, Values]
    parts: Values
    limits: dict[str, Any]
    date_column: str
    time_unit: str | None
    days_due_early: int
    is_required: bool

    def admits(self) -> pl.Expr:
        """Whether a row of text cells belongs to this task."""
        return pl.all_horizontal(
            pl.col(name).is_in([self.keys[name]] if name in self.keys else values.allowed)
            if values.allowed
            else pl.col(name).is_null()
            for name, values in self.ids.items()
        ).fill_null(False)


def read_config(hub: Path, name: str) -> Any:
    """One of the JSON files in hub-config, or None if the hub lacks it."""
    path = hub / "hub-config" / f"{name}.json"
    try:
        return json.loads(path.read_bytes()) if path.exists() else None
    except (ValueError, RecursionError) as error:
        raise MarketmixError(f"{path} is not valid JSON: {error}.") from None


def read_tasks(hub: Path) -> list[Task]:
    """Every task of a hub, in the order listed."""
    if (config := read_config(hub, "tasks")) is None:
        raise MarketmixError(
            f"{hub} is not a forecast hub's folder: it has no hub-config/tasks.json. To read "
            "several tables, list the files."
        )
    try:
        return [
            _task(round, group, target, output_type)
            for round in config["rounds"]
            for group in round["model_tasks"]
            for target in group["target_metadata"]
            for output_type in group["output_type"]
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise MarketmixError(f"{hub}'s tasks.json does not fit the schema: {error!r}.") from None


def _task(round: Any, group: Any, target: Any, output_type: str) -> Task:
    ids = {name: Values.of(entry) for name, entry in group["task_ids"].items()}
    if not round["round_id_from_variable"] or round["round_id"] not in ids:
        raise MarketmixError("Only hubs whose rounds are named by a date column can be read.")
    output, due = group["output_type"][output_type], round.get("submissions_due") or {}
    parts = Values.of(output.get("output_type_id") or {})
    keys = {name: str(value) for name, value in (target.get("target_keys") or {}).items()}
    is_wanted = all(value in ids[name].required for name, value in keys.items())
    return Task(
        target=target["target_id"],
        output_type=output_type,
        keys=keys,
        ids=ids,
        parts=parts,
        limits=output["value"],
        date_column=round["round_id"],
        time_unit=target.get("time_unit"),
        days_due_early=max(-due["end"], 0) if due.get("relative_to") == round["round_id"] else 0,
        is_required=is_wanted and output.get("is_required", bool(parts.required)),
    )


def choose(
    tasks: list[Task], target: str | None, output_type: str | None, scored: set[str]
) -> list[Task]:
    """The definitions of the one target and type meant. Targets that are `scored` come first."""
    tasks = [task for task in tasks if task.output_type in OUTPUT_TYPES]
    if not tasks:
        raise MarketmixError("This hub has no pmf or quantile target.")
    for field, wanted in {"target": target, "output_type": output_type}.items():
        offered = [getattr(task, field) for task in tasks]
        if wanted is not None and wanted not in offered:
            raise unknown(field.replace("_", " "), wanted, offered)
        tasks = [task for task in tasks if wanted in (None, getattr(task, field))]
    likely = [task for task in tasks if task.target in scored] or tasks
    choices = dict.fromkeys(f"{task.target!r} ({task.output_type})" for task in likely)
    if len(choices) > 1:
        raise MarketmixError(
            f"This hub has {some(list(choices))}. Choose with --target or --output-type."
        )
    return likely
