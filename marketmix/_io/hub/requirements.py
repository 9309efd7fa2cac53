"""The combinations of task ids and output types that a hub requires of a submission."""

import polars as pl

from marketmix._io.cells.table import some
from marketmix._io.hub.targets import USUAL_TYPES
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
    if not lacking:
        return []
    extras = sorted({each.output_type for each in lacking} - {*USUAL_TYPES})
    runs = "".join(f" A run with --output-type {each} adds that type." for each in extras)
    return [
        f"The hub also requires {listed(dict.fromkeys(map(_name, lacking)))}, which this file "
        f"lacks. Its checks will refuse the file until those rows are added.{runs}"
    ]


def incomplete_row_warnings(old: pl.DataFrame, new: pl.DataFrame, tasks: list[Task]) -> list[str]:
    """A warning for earlier rows that the hub takes only beside others which the file lacks."""
    if not (count := len(old) - len(complete_rows(old, new, tasks, []))):
        return []
    return [
        f"The hub will refuse {counted(count, 'row')} that the file already had, for lack of "
        "others that it requires beside them. To leave them out, start a new file with this output "
        "type, and then add the others."
    ]


def _requirements(
    rows: pl.DataFrame, task: Task, tasks: list[Task]
) -> list[tuple[list[str], pl.DataFrame, str]]:
    """What a task requires beside each of its rows, such as a horizon or another output type.

    Each entry has some columns, the combinations of their cells that meet it, and its name.
    """
    if not len(own := rows.filter(task.admits())):
        return []
    free = [ROUND, *(name for name in task.free_columns if name not in task.keys)]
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
    if task.output_type == "sample":  # no trajectory may be left shorter than the others
        compound = [ROUND, *task.compound_columns]
        length = pl.len().over(*compound, "output_type_id")
        needs.append((compound, own.filter(length == length.max()), "the rest of its trajectory"))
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
