"""A hub's targets, each in one output type, and the choice among them."""

import attrs
import polars as pl

from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.options import Options
from marketmix._io.hub.config import Hub
from marketmix._io.hub.tasks import Task
from marketmix._report.text import listed

POINT_TYPES = ("mean", "median")
USUAL_TYPES = ("pmf", "quantile", *POINT_TYPES)
OUTPUT_TYPES = (*USUAL_TYPES, "cdf", "sample")


@attrs.frozen(eq=False)
class Target:
    """One target in one output type, with its task in each group of rounds."""

    name: str
    output_type: str
    tasks: list[Task]

    def __str__(self) -> str:
        return f"{self.name!r} ({self.output_type})"

    @property
    def columns(self) -> list[str]:
        """Its task ids, with any that only some rounds have."""
        return list(dict.fromkeys(name for task in reversed(self.tasks) for name in task.ids))

    @property
    def round_dates(self) -> pl.Series:
        """Those of its rounds' ids that are dates, in order."""
        ids = pl.Series([each for task in self.tasks for each in task.round_ids], dtype=pl.String)
        return ids.str.to_date("%F", strict=False).drop_nulls().unique().sort()

    @property
    def keys(self) -> dict[str, list[str]]:
        """The columns that name it, and the values by which they do."""
        keys: dict[str, list[str]] = {}
        for task in self.tasks:
            for name, values in task.keys.items():
                keys[name] = list(dict.fromkeys([*keys.get(name, []), *values]))
        return keys

    @property
    def outcomes(self) -> list[str]:
        """The categories of a pmf in any round, in the order of the longest list."""
        lists = sorted((task.parts.allowed for task in reversed(self.tasks)), key=len, reverse=True)
        return list(dict.fromkeys(outcome for each in lists for outcome in each))


def targets_of(hub: Hub) -> list[Target]:
    """The targets in every output type that can be combined."""
    targets: dict[tuple[str, str], list[Task]] = {}
    for task in hub.tasks:
        if task.output_type in OUTPUT_TYPES:
            targets.setdefault((task.target, task.output_type), []).append(task)
    return [Target(*key, tasks) for key, tasks in targets.items()]


def chosen_targets(hub: Hub, options: Options) -> list[Target]:
    """The targets that the options select, by their id or by their value in the files."""
    if not (targets := targets_of(hub)):
        asked = listed(sorted({task.output_type for task in hub.tasks}) or ["nothing"])
        raise MarketmixError(f"This hub asks for {asked}. Only {listed(OUTPUT_TYPES)} can be read.")
    if (name := options.target) is not None:
        named = [each for each in targets if each.name == name]
        named = named or [each for each in targets if [name] in each.keys.values()]
        if not named:
            raise unknown("target", name, (each.name for each in targets))
        targets = named
    if options.output_type not in (None, *(offered := [each.output_type for each in targets])):
        raise unknown("output type", options.output_type, offered)
    return [each for each in targets if options.output_type in (None, each.output_type)]
