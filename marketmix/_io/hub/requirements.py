"""The combinations of task ids and output types that a hub requires of a submission."""

import polars as pl

from marketmix._io.cells.table import some
from marketmix._io.hub.targets import OUTPUT_TYPES
from marketmix._io.hub.tasks import ROUND, Task
from marketmix._report.text import counted, listed


def complete_rows(
    new: pl.DataFrame, old: pl.DataFrame, tasks: list[Task], warnings: list[str]
) -> pl.DataFrame:
    """The new rows, less any that the hub takes only beside others that are in neither.

    Whatever optional values a file has, it must have them with every required value.
    """
    while True:  # leaving out some rows may leave others incomplete
        count = len(new)
        for task in tasks:
            for columns, needed, lacking in _requirements(pl.concat([new, old]), task, tasks):
                own = new.filter(task.admits())
                kept = own.join(needed, on=columns, how="semi", nulls_equal=True)
                if len(kept) < len(own):
                    warnings.append(_warning(task, own, kept, lacking))
                    new = pl.concat([new.filter(~task.admits()), kept])
        if len(new) == count:
            return new


def missing_target_warnings(rows: pl.DataFrame, tasks: list[Task]) -> list[str]:
    """A warning for the required targets and output types that the rows lack altogether."""
    given = [task for task in tasks if len(rows.filter(task.admits()))]
    started = {(task.group, task.target) for task in given}
    lacking = [
        task
        for task in tasks
        if task.is_type_required
        and task not in given
        and (task.is_target_required or (task.group, task.target) in started)
    ]
    warnings = []
    for can_be_made, remedy in {True: "this file lacks", False: "marketmix cannot make"}.items():
        names = [
            _name(each) for each in lacking if (each.output_type in OUTPUT_TYPES) == can_be_made
        ]
        if names:
            warnings.append(
                f"The hub also requires {listed(dict.fromkeys(names))}, which {remedy}. Its checks "
                "will refuse the file until those rows are added."
            )
    return warnings


def _requirements(
    rows: pl.DataFrame, task: Task, tasks: list[Task]
) -> list[tuple[list[str], pl.DataFrame, str]]:
    """What a task requires beside each of its rows, such as a horizon or another output type.

    Each entry has some columns, the combinations of their cells that meet it, and its name.
    """
    if not len(own := rows.filter(task.admits())):
        return []
    fixed = {task.round_column, *task.keys, *task.derived}
    fixed |= {task.target_column} if "horizon" in task.ids else set()
    free = [ROUND, *(name for name in task.ids if name not in fixed)]
    needs = []
    for name in free[1:]:
        if required := task.ids[name].required:
            others = [each for each in free if each != name]
            present = own.filter(pl.col(name).is_in(required)).select(free).unique()
            whole = present.filter(pl.len().over(others) == len(required))
            absent = [value for value in required if value not in own[name]]
            needs.append((others, whole, f"{name} {some(absent or required)}"))
    for other in tasks:
        is_needed = other.target == task.target or other.is_target_required
        is_beside = other.group == task.group and other is not task and other.is_type_required
        if is_needed and is_beside and len(beside := rows.filter(other.admits())):
            needs.append((free, beside, _name(other)))
    return needs


def _warning(task: Task, own: pl.DataFrame, kept: pl.DataFrame, lacking: str) -> str:
    if not len(kept):
        return (
            f"The hub requires {lacking}, for which there is no combined forecast, so it would "
            f"refuse {_name(task)}."
        )
    count = own.n_unique(list(task.ids)) - kept.n_unique(list(task.ids))
    return (
        f"Left out {counted(count, 'forecast')} of {_name(task)} that the hub takes only beside "
        f"{lacking}."
    )


def _name(task: Task) -> str:
    return f"{task.target!r} ({task.output_type})"
