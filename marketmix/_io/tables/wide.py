"""Wide tables: a row for each round, and a column for each expert, or each expert and outcome."""

import re
from collections.abc import Sequence

import attrs
import numpy as np

from marketmix._contracts.space import Space
from marketmix._data.chances import plain
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers, numbers
from marketmix._io.cells.options import USUAL_NAMES, folded
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates
from marketmix._io.tables.odds import decimal_odds
from marketmix._io.tables.outcomes import is_yes_or_no, observed_labels
from marketmix._io.tables.pool import Entries, Pool
from marketmix._io.tables.roles import Roles
from marketmix._io.tables.rounds import Rounds

_GAP = r"[ _:./|-]"
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|key|code|date|index|number|no|nr)|(id|date)[\W_].*|unnamed.*)"
    r"|.*[a-z](Id|ID|Date)"
)
# With whole numbers in them, these columns say where or when a round is.
_PLACES = {
    *map(folded, [name for role in ("round", "time", "resolved") for name in USUAL_NAMES[role]]),
    *("#", "idx", "row", "hour", "minute", "weekday", "season", "horizon", "lead", "leadtime"),
    *("fips", "zip", "store", "shop", "sku", "item", "product", "region", "site", "location"),
}
# A second column of outcomes would be an expert who sees the future. But y goes with x and z.
_NEVER_EXPERTS = {*map(folded, USUAL_NAMES["observed"]), "confidence", "quantile"} - {"y"}
_ERROR_NAME = re.compile(r"(.*[\W_])?(errors?|residuals?|m?ape)", re.IGNORECASE)
_SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
# The most that a forecast's rounded probabilities may be off 1.
_SUM_SLACK = 0.05
# A shorter run of 1, 2, 3 could be someone's forecasts, unless it is the first column.
_ROWS_THAT_PROVE_A_COUNTER = 20


def read_wide(table: Table, roles: Roles) -> Forecasts:
    """The forecasts in a table whose experts are in its header."""
    table = _without_summary(table)
    rounds = Rounds(table, roles)
    rounds.put_in_order()
    used = {*roles.of(*roles.columns), *table.keys}
    free = [name for name in table.columns if name not in used]
    outcomes = table.options.outcomes or _outcomes_in_header(rounds, free)
    columns = _by_expert(free, outcomes)
    space: Space | None
    if columns:
        space = Space(Space.of(outcomes).outcomes, ordered=bool(table.options.outcomes))
        usual = [name for name, each in columns.items() if _is_forecast(table, name, each)]
    else:
        space = None if is_yes_or_no(rounds, False) else Space()
        columns = {name: [name] for name in free}
        usual = [name for name in free if name not in roles.kept and _could_be_expert(table, name)]
    if not usual and not table.options.experts:
        raise MarketmixError(
            f"No column holds an expert's forecasts, out of {some(table.columns)}. Name those "
            "that do with --experts or, in a long table, give --expert and --value."
        )
    pool = Pool.choose(list(columns), table.options, usual)
    for name in pool.names:
        if "" in columns[name]:
            raise MarketmixError(
                f"The expert {name!r} has no column for {outcomes[columns[name].index('')]!r}. "
                "Add one, or leave the expert out with --exclude."
            )
    read = {name for expert in [*pool.names, *pool.left_out] for name in columns[expert]}
    table.note_ignored([name for name in roles.others(table) if name not in read])
    given = [name for expert in pool.names for name in columns[expert]]
    if table.options.odds:
        values = decimal_odds(table, given, len(given) > len(pool.names))
    else:
        values = np.column_stack([numbers(table, name) for name in given])
    values = values if rounds.ids is rounds.first else values[rounds.first]
    entries = values.reshape(len(rounds) * len(pool.names), -1)
    return Entries(rounds, pool, entries).forecasts(space)


def _without_summary(table: Table) -> Table:
    last = attrs.evolve(table, frame=table.frame.tail(1))
    for column, cell in last.frame.row(0, named=True).items():
        is_summary = isinstance(cell, str) and _SUMMARY_ROW.fullmatch(cell.strip())
        if is_summary and len(table) > 2 and (table.frame[column] == cell).sum() == 1:
            table.notes.append(f"Skipped the last row, {cell.strip()}.")
            return attrs.evolve(table, frame=table.frame.head(-1))
    return table


def _could_be_expert(table: Table, column: str) -> bool:
    if folded(column) in _NEVER_EXPERTS or _ERROR_NAME.fullmatch(column):
        return False
    if not holds_numbers(table, column):
        return False
    if has_fractions(table, column):
        return True
    if folded(column) in _PLACES or _ID_NAME.fullmatch(column) or holds_dates(table, column):
        return False
    if any(re.match(r"0\d", text) for text in table.sample(column)):
        return False
    is_first = column == table.columns[0] and len(table) > 2
    counts = (np.diff(np.sort(numbers(table, column))) == 1).all()
    return not (counts and (is_first or len(table) >= _ROWS_THAT_PROVE_A_COUNTER))


def _is_forecast(table: Table, name: str, columns: list[str]) -> bool:
    """Whether columns that share a name are an expert's, unlike team_home and team_away."""
    given = list(filter(None, columns))
    # Without a separator, a name such as FTHA may end in an outcome by chance.
    is_meant = given == columns or bool(re.search(_GAP, given[0].replace(name, "")))
    return is_meant and any(holds_numbers(table, column) for column in given)


def _by_expert(names: Sequence[str], outcomes: Sequence[str]) -> dict[str, list[str]]:
    """Each expert's column for each outcome, or "", from names like elo_win, win_elo or B365H."""
    longest_first = sorted(outcomes, key=len, reverse=True)
    either = "|".join(map(re.escape, longest_first))
    wanted = [outcome.casefold() for outcome in outcomes]
    for spelling in (
        rf"(?P<expert>.+?){_GAP}*(?P<outcome>{either})",
        rf"(?P<outcome>{either}){_GAP}+(?P<expert>.+)",
    ):
        found: dict[str, dict[str, str]] = {}
        for match in filter(None, map(re.compile(spelling, re.IGNORECASE).fullmatch, names)):
            found.setdefault(match["expert"], {})[match["outcome"].casefold()] = match.string
        if any(len(each) == len(wanted) > 1 for each in found.values()):
            return {name: [each.get(part, "") for part in wanted] for name, each in found.items()}
    return {}


def _outcomes_in_header(rounds: Rounds, names: Sequence[str]) -> Sequence[str]:
    """The outcomes that the columns are named for, including any that has not yet happened."""
    seen = observed_labels(rounds)
    if seen is None or rounds.heads.options.kind == "numbers":
        return ()
    if not seen:
        return _parts_of_one(rounds.heads, names)
    seen = list({plain(label): label for label in seen}.values())
    are_numbers = holds_numbers(rounds.heads, rounds.roles["observed"])
    for step in (1, -1):  # read backwards, win_elo has its outcome at the end too
        endings = _endings([name[::step] for name in names], [plain(each)[::step] for each in seen])
        listed = [[ending[::step] for ending in each] for each in endings]
        covering = [each for each in listed if {*map(plain, seen)} <= {*map(plain, each)}]
        # model_0 and model_1 are two experts, unless another expert has the same endings.
        if len(covering) > are_numbers:
            return min(covering, key=lambda each: (len(each), each))
    return () if are_numbers else seen


def _parts_of_one(table: Table, names: Sequence[str]) -> Sequence[str]:
    """With nothing observed yet, outcomes are known by their probabilities' summing to 1."""
    names = [name for name in names if holds_numbers(table, name)]
    for step in (1, -1):
        spelt = [name[::step] for name in names]
        last_words = list({re.split(_GAP, name)[-1] for name in spelt})
        for endings in sorted({*map(tuple, _endings(spelt, last_words))}):
            outcomes = [ending[::step] for ending in endings]
            experts = [each for each in _by_expert(names, outcomes).values() if all(each)]
            sums = np.ravel([sum(numbers(table, name) for name in each) for each in experts])
            sums = sums[~np.isnan(sums)] / (100 if table.options.percent else 1)
            if len(sums) and (abs(sums - 1) <= _SUM_SLACK).all():
                return outcomes
    return ()


def _endings(names: Sequence[str], known: Sequence[str]) -> list[list[str]]:
    """For each stem that has one of the known endings, all of its endings."""
    spelling = rf"(.+?{_GAP})({'|'.join(map(re.escape, known))})"
    stems = {match[1] for name in names if (match := re.fullmatch(spelling, name, re.IGNORECASE))}
    return [[name[len(stem) :] for name in names if name.startswith(stem)] for stem in stems]
