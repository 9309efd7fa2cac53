"""Target data that have a column for each target, such as flu, rsv and covid."""

import re

from marketmix._contracts.schema import folded
from marketmix._io.cells.numbers import holds_numbers
from marketmix._io.cells.table import Table
from marketmix._io.hub.config import Hub
from marketmix._io.hub.targets import targets_of
from marketmix._io.hub.tasks import Task

_SYNONYMS = {"influenza": "flu", "sarscov2": "covid", "covid19": "covid"}


def target_columns(hub: Hub, table: Table) -> dict[str, Task]:
    """The columns that can each mean only one target, which no other column means."""
    tasks = {each.name: each.tasks[-1] for each in targets_of(hub) if each.output_type != "pmf"}
    # A series is of no target that lacks a date, such as the season's peak.
    tasks = {name: task for name, task in tasks.items() if task.target_column or task.time_unit}
    columns = [name for name in table.columns if holds_numbers(table, name)]
    found = {}
    for name, task in tasks.items():
        others = {word for other in tasks if other != name for word in _words(other)}
        own, foreign = _words(name) - others, others - _words(name)
        fits = [each for each in columns if folded(each) == folded(name)]
        if others and not fits:
            fits = [each for each in columns if _words(each) & own and not _words(each) & foreign]
        if len(fits) == 1:
            found[fits[0]] = task
    return found


def _words(name: str) -> set[str]:
    return {_SYNONYMS.get(word, word) for word in re.findall(r"[^\W_]+", name.casefold())}
