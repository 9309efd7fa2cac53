"""Which column of a table plays which part."""

import attrs
import polars as pl

from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers
from marketmix._io.cells.options import CALENDAR, USUAL_NAMES, folded, matching
from marketmix._io.cells.table import LINE, Table, some
from marketmix._io.cells.times import holds_clock_times, holds_dates
from marketmix._io.tables import headings
from marketmix._io.tables.annulled import status_columns
from marketmix._io.tables.levels import levels_by_model
from marketmix._io.tables.namesakes import names_rounds, require_no_untimed_revisions
from marketmix._io.tables.panels import with_shared_count_as_time
from marketmix._io.tables.times_of_day import with_times_of_day
from marketmix._io.tables.timing import settle_timing

OF_A_ROUND = ("round", "series", "unit", "horizon", "time", "resolved", "observed")
_LONG_ONLY = ("expert", "outcome", "probability", "value", "quantile", "confidence")
_MAY_BE_SEVERAL = ("observed", "round", "series", "unit")
_NUMBERS = [*USUAL_NAMES["probability"], *USUAL_NAMES["value"]]


@attrs.frozen
class Roles:
    """The columns in each role that is filled, and those to carry into the output.

    Beside the roles that options can name, `levels` holds a long table's columns of quantiles,
    `status` any column that says that a round was annulled, `calendar` the parts of a date, and
    `clock` the times of day that were joined to the dates.
    """

    columns: dict[str, list[str]]
    kept: list[str]

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __getitem__(self, role: str) -> str:
        return self.columns[role][0]

    def of(self, *roles: str) -> list[str]:
        """The columns in any of these roles, each once."""
        return list(dict.fromkeys(name for role in roles for name in self.columns.get(role, [])))

    def others(self, table: Table) -> list[str]:
        """The columns that have no role and are not kept."""
        used = {*self.of(*self.columns), *self.kept}
        return [name for name in table.columns if name not in used]


def find_roles(table: Table) -> tuple[Table, Roles]:
    """The columns that the options name and, for the other roles, those with a usual name.

    The table comes back with any column that had to be worked out.
    """
    options = table.options
    stated = {role: name for role in USUAL_NAMES if (name := getattr(options, role)) is not None}
    found = {role: _named(table, role, name) for role, name in stated.items() if name}
    taken = {name for names in found.values() for name in names}
    taken |= {*options.experts, *options.exclude, *options.benchmark}
    for role, usual in USUAL_NAMES.items():
        if role in stated or (role in _LONG_ONLY[1:] and "expert" not in found):
            continue
        for name in filter(None, map(table.find, usual)):
            if name not in taken and _suits(table, role, name, found):
                found[role] = [name]
                taken.add(name)
                break
    if "expert" in found and not {"quantile", "outcome"} & {*found}:
        levels = levels_by_model(table, Roles(found, []).others(table))
        if len(levels) == 1:
            found["levels"] = [name for each in levels.values() for name in each.values()]
            if "value" not in found and (mean := table.find("mean")):
                found["value"] = [mean]
    if is_bare := _is_long_without_forecasts(table, found):
        found = {role: names for role, names in found.items() if role not in _LONG_ONLY}
    elif not {"probability", "value", "levels"} & set(found) or "expert" not in found:
        _make_wide(table, found, stated)
    if options.observed == "":
        found["observed"] = ["no outcome"]
        blank = pl.lit(None, pl.String).alias("no outcome")
        table = attrs.evolve(table, frame=table.frame.with_columns(blank))
    if "observed" not in found:
        raise _no_observed(table)
    kept, table = matching("column", options.keep, table.columns), settle_timing(table, found)
    if not is_bare:
        table = with_times_of_day(_settle_rounds(table, found, stated), found)
    if status := status_columns(table, Roles(found, []).others(table)):
        found["status"] = status
    said = [
        f"{' + '.join(names)} as {role}"
        for role, names in found.items()
        if folded(names[0]) != role and role not in (*stated, "levels")
    ]
    table.notes.extend([f"Read {some(said)}."] if said else [])
    if is_bare:  # each round's outcome may fill several rows
        about = Roles(found, []).of(*found)
        table = attrs.evolve(
            table,
            frame=table.frame.unique(about, keep="first", maintain_order=True).select(LINE, *about),
        )
        kept = []
    return table, Roles(found, kept)


def _named(table: Table, role: str, given: str) -> list[str]:
    is_one = role not in _MAY_BE_SEVERAL or table.find(given)
    return [table.require(name) for name in ([given] if is_one else given.split(","))]


def _suits(table: Table, role: str, name: str, found: dict[str, list[str]]) -> bool:
    if role == "observed":  # in a hub, "target" is the name of what is forecast
        return not (folded(name) == "target" and table.find("output_type_id"))
    if not (table.sample(name) or table.labels(name).count()):
        return False
    if role == "time":
        return not holds_clock_times(table, name)
    if role == "expert":  # in a wide table, "model" may be one of the experts
        if not holds_numbers(table, name):
            return True
        numbers = ["probability", "value"] if folded(name) == "model" else _NUMBERS
        is_long = table.options.probability or table.options.value or any(map(table.find, numbers))
        is_long = is_long or "" in levels_by_model(table, table.columns)
        return bool(is_long) and not has_fractions(table, name)
    if role == "unit" or (role == "round" and folded(name) != role):
        return not (holds_numbers(table, name) and has_fractions(table, name))
    if role == "resolved" and folded(name) != role:
        # Beside a forecast_date, a plain date is the day that was forecast.
        time = found.get("time", ["time"])[0]
        return holds_dates(table, name) and not (folded(name) == "date" and folded(time) == "time")
    return True


def _is_long_without_forecasts(table: Table, found: dict[str, list[str]]) -> bool:
    """Whether it has a long table's columns, but no number in them."""
    columns = (
        found.get("probability") or found.get("value") or [*filter(None, map(table.find, _NUMBERS))]
    )
    has_experts = "expert" in found or any(map(table.find, USUAL_NAMES["expert"]))
    return (
        has_experts
        and bool(columns)
        and "levels" not in found
        and not any(map(table.sample, columns))
    )


def _make_wide(table: Table, found: dict[str, list[str]], stated: dict[str, str]) -> None:
    if "expert" in found and (stated.get("expert") or folded(found["expert"][0]) != "source"):
        raise MarketmixError(
            f"The column {found['expert'][0]!r} names experts, but none holds their forecasts. "
            "Name it with --probability or --value or, if the table is wide, give --expert ''. "
            f"The columns are {some(table.columns)}."
        )
    found.pop("expert", None)
    table.options.refuse(_LONG_ONLY, "a table without a column of experts; name it with --expert")


def _settle_rounds(table: Table, found: dict[str, list[str]], stated: dict[str, str]) -> Table:
    """Doubt a round column that was known only by a loose name. It may be a time."""
    if "round" not in found or "round" in stated or folded(name := found["round"][0]) == "round":
        return table
    if folded(name) in CALENDAR:
        parts = filter(None, map(table.find, CALENDAR))
        found["round"] = [part for part in parts if _suits(table, "round", part, found)]
    is_a_name = _tells_rounds_apart(table, Roles(found, []), folded(name))
    if folded(name) in headings.COUNTING:
        if "time" not in (*found, *stated):
            table = with_shared_count_as_time(table, found)
    elif not is_a_name and not {"expert", "horizon"} & {*found}:
        if "time" in found:
            table, is_a_name = names_rounds(table, found)
        else:
            require_no_untimed_revisions(table, found)
    if not is_a_name:
        del found["round"]
    return table


def _tells_rounds_apart(table: Table, roles: Roles, name: str) -> bool:
    def count(*others: str) -> int:
        return table.frame.n_unique(roles.of("round", "series", *others))

    if "time" in roles and name in CALENDAR:
        # The time says it better, unless experts forecast the same week on different days.
        is_staggered = "expert" in roles and count("time") > count()
        return is_staggered and count("expert", "outcome", "quantile") == len(table)
    if "expert" in roles:  # a bare id may be the row's own
        return not ("time" in roles and name == "id" and count() == len(table))
    if "time" not in roles:
        return count("unit", "horizon") == len(table)
    return count() == len(table)


def _no_observed(table: Table) -> MarketmixError:
    if table.find("output_type_id"):
        return MarketmixError(
            "This is one model's file from a forecast hub, and has no outcomes. Give the hub's "
            "folder, which holds hub-config and model-output."
        )
    return MarketmixError(
        "No column says what was observed. Call one `observed`, or name it with --observed; "
        "if nothing has been yet, give --observed ''. "
        f"The columns are {some(table.columns)}."
    )
