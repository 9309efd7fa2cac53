"""Wide tables: a row for each round, and a column for each expert, or each expert and outcome."""

import re
from collections.abc import Sequence

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.space import Space
from marketmix._data.chances import plain, yes_position
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers, numbers
from marketmix._io.cells.options import folded
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates
from marketmix._io.tables import headings
from marketmix._io.tables.entries import Entries
from marketmix._io.tables.headings import GAP
from marketmix._io.tables.levels import common_levels, levels_by_model
from marketmix._io.tables.odds import decimal_odds
from marketmix._io.tables.order import put_in_order
from marketmix._io.tables.outcomes import is_yes_or_no, observed_labels, outcomes_alone
from marketmix._io.tables.pool import Pool
from marketmix._io.tables.rounds import Rounds

_UNNAMED = "forecast"
_SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|average|mean):?", re.IGNORECASE)
# The most that a forecast's rounded probabilities may be off 1.
_SUM_SLACK = 0.05
# A shorter run of 1, 2, 3 could be someone's forecasts, unless it is the first column.
_ROWS_THAT_PROVE_A_COUNTER = 20


def read_wide(rounds: Rounds) -> tuple[Forecasts, dict[str, int]]:
    """The forecasts in a table whose experts are in its header.

    With them come headings for another expert, whose name goes in place of "{}", and the position
    in a forecast of the number that each would hold.
    """
    table, roles = rounds.table, rounds.roles
    put_in_order(rounds)
    used = {*roles.of(*roles.columns), *table.keys}
    free = [name for name in table.columns if name not in used]
    outcomes = table.options.outcomes or _outcomes_in_header(rounds, free)
    columns = _by_expert(free, outcomes)
    space: Space | None
    if columns:
        space = Space(Space.of(outcomes).outcomes, ordered=bool(table.options.outcomes))
        usual = [name for name, each in columns.items() if _is_forecast(table, name, each)]
    elif quantiles := _quantiles(rounds, free):
        space, columns = quantiles
        usual = list(columns)
    else:
        space = None if is_yes_or_no(rounds, False) else Space()
        columns = {name: [name] for name in free}
        usual = [name for name in free if name not in roles.kept and _could_be_expert(table, name)]
    is_bare = not usual and not any(map(table.find, table.options.experts))
    if is_bare and (table.options.partial or not any(map(table.sample, free))):
        return outcomes_alone(rounds), {}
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
    forecasts = _entries(rounds, pool, values).forecasts(space)
    model = pool.experts[0]
    start = yes_position(forecasts.outcomes) if len(columns[model]) < forecasts.space.width else 0
    pattern = {_pattern(name, model): part for part, name in enumerate(columns[model], start)}
    if forecasts.space.levels and model in free and 0.5 in forecasts.space.levels:
        pattern["{}"] = forecasts.space.levels.index(0.5)
    place = {_pattern(name, model): index for index, name in reversed(list(enumerate(free)))}
    return forecasts, dict(sorted(pattern.items(), key=lambda pair: place[pair[0]]))


def _entries(rounds: Rounds, pool: Pool, values: Floats) -> Entries:
    count = len(pool.names)
    if len(rounds) == len(values):
        values = values if rounds.ids is rounds.first else values[rounds.first]
        return Entries(rounds, pool, values.reshape(len(rounds) * count, -1))
    order = np.argsort(rounds.moments["time"], kind="stable")
    cells = (count * rounds.ids[order, None] + np.arange(count)).ravel()
    return Entries(rounds, pool, values[order].reshape(len(cells), -1), cells, is_revised=True)


def _pattern(column: str, model: str) -> str:
    if column.startswith(model):
        return "{}" + column.removeprefix(model)
    return column.removesuffix(model) + "{}" if column.endswith(model) else "{}_" + column


def _quantiles(rounds: Rounds, names: list[str]) -> tuple[Space, dict[str, list[str]]] | None:
    """Each model's columns, if some hold quantiles. A model's point forecast is their middle."""
    table, options = rounds.table, rounds.table.options
    names = [name for name in names if name not in rounds.roles.kept]
    if options.odds or not (models := levels_by_model(table, names)):
        return None
    taken = {name for each in models.values() for name in each.values()}
    points = {name: name for name in names if name not in taken and _could_be_expert(table, name)}
    if "" in models:  # one model, whose point forecast may have any name
        models[next(iter(points)) if len(points) == 1 else _UNNAMED] = models.pop("")
    for model in models:
        if model not in points and (mean := table.find(f"{model}_mean")) in points:
            points[model] = points.pop(str(mean))
    models = {
        model: ({0.5: points[model]} if model in points else {}) | each
        for model, each in models.items()
    }
    every = list(points | models)
    chosen = Pool.choose(every, options, every).names
    lacking = [model for model in chosen if model not in models]
    if options.kind == "numbers" or 2 * len(lacking) > len(chosen):
        if not options.kind:
            table.notes.append("Most models give no quantiles, so the point forecasts were read.")
        middles = {model: each[0.5] for model, each in models.items() if 0.5 in each} | points
        if not middles:
            raise MarketmixError(f"None of {some(sorted(taken))} holds a point forecast.")
        return Space(), {model: [middles[model]] for model in every if model in middles}
    levels = common_levels([models[model] for model in chosen if model in models])
    lacking = [model for model in chosen if not {*levels} <= {*models.get(model, ())}]
    if lacking:
        reason = f"{some(lacking)}, without all of the levels {some([f'{x:g}' for x in levels])}"
        if lacking == chosen or not {*lacking}.isdisjoint([*options.experts, *options.benchmark]):
            raise MarketmixError(f"Cannot read {reason}. For point forecasts, give --kind numbers.")
        table.notes.append(f"Left out {reason}; --kind numbers reads the point forecasts.")
    return Space.of(quantiles=levels), {
        model: [models.get(model, {}).get(level, "") for level in levels]
        for model in every
        if model not in lacking
    }


def without_summary(table: Table) -> Table:
    """The table without a last row of totals."""
    if any(
        name and not holds_numbers(table, name)
        for name in map(table.find, table.options.headings("expert"))
    ):
        return table  # in a long table, "average" may be an expert
    last = attrs.evolve(table, frame=table.frame.tail(1))
    for column, cell in last.frame.row(0, named=True).items():
        is_summary = isinstance(cell, str) and _SUMMARY_ROW.fullmatch(cell.strip())
        if is_summary and len(table) > 2 and (table.frame[column] == cell).sum() == 1:
            if _is_a_round(last, column, cell.strip()):
                return table
            table.notes.append(f"Skipped the last row, {cell.strip()}.")
            return attrs.evolve(table, frame=table.frame.head(-1))
    return table


def _is_a_round(row: Table, column: str, word: str) -> bool:
    """Whether a row with a word such as "average" has a date, or has that word for its outcome."""
    is_outcome = folded(column) in row.options.headings("observed") and (
        word in row.options.outcomes or any(folded(word) in folded(name) for name in row.columns)
    )
    dates = [name for name in row.columns if not holds_numbers(row, name)]
    return is_outcome or any(holds_dates(row, name) for name in dates)


def _could_be_expert(table: Table, column: str) -> bool:
    beside = re.fullmatch(rf"(.+){GAP}(low|high|min|max)", column, re.IGNORECASE)
    if headings.says_no_forecast(column) or (beside and beside[1] in table.columns):
        return False
    if not holds_numbers(table, column):
        return False
    if has_fractions(table, column):
        return True
    names_a_round = (
        headings.says_place,
        headings.says_counter,
        headings.says_horizon,
        headings.says_origin,
        headings.says_target,
    )
    if any(says(column) for says in names_a_round) or holds_dates(table, column):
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
    is_meant = given == columns or bool(re.search(GAP, given[0].replace(name, "")))
    return is_meant and any(holds_numbers(table, column) for column in given)


def _by_expert(names: Sequence[str], outcomes: Sequence[str]) -> dict[str, list[str]]:
    """Each expert's column for each outcome, or "", from names like elo_win, win_elo or B365H."""
    longest_first = sorted(outcomes, key=len, reverse=True)
    either = "|".join(map(re.escape, longest_first))
    wanted = [outcome.casefold() for outcome in outcomes]
    for spelling in (
        rf"(?P<expert>.+?){GAP}*(?P<outcome>{either})",
        rf"(?P<outcome>{either}){GAP}+(?P<expert>.+)",
    ):
        found: dict[str, dict[str, str]] = {}
        for match in filter(None, map(re.compile(spelling, re.IGNORECASE).fullmatch, names)):
            found.setdefault(match["expert"], {})[match["outcome"].casefold()] = match.string
        if any(len(each) == len(wanted) > 1 for each in found.values()):
            return {name: [each.get(part, "") for part in wanted] for name, each in found.items()}
    return {}


def _outcomes_in_header(rounds: Rounds, names: Sequence[str]) -> Sequence[str]:
    """The outcomes that the columns are named for, including any that has not yet happened."""
    names = [name for name in names if not re.search(r"\D0\.\d+$", name)]  # quantile levels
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
        last_words = list({re.split(GAP, name)[-1] for name in spelt})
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
    spelling = rf"(.+?{GAP})({'|'.join(map(re.escape, known))})"
    stems = {match[1] for name in names if (match := re.fullmatch(spelling, name, re.IGNORECASE))}
    return [[name[len(stem) :] for name in names if name.startswith(stem)] for stem in stems]
