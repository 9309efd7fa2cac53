"""The rules that find which columns hold whose forecasts, and of what kind those are."""

import itertools
import re
from collections.abc import Container, Sequence

import attrs
import numpy as np

from marketmix._contracts.schema import ROLES, ForecastColumn, folded
from marketmix._data.chances import answer, are_chances, plain
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers, numbers
from marketmix._io.cells.options import matching
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates
from marketmix._io.inference.draft import Draft, option, quoted
from marketmix._io.inference.levels import Levels, are_single_digits, common_levels, levels_by_model
from marketmix._io.tables import headings
from marketmix._io.tables.headings import GAP
from marketmix._io.tables.outcomes import observed_labels, without_annulments
from marketmix._io.tables.pool import Pool

ByExpert = dict[str, list[ForecastColumn]]

_SUM_SLACK = 0.05  # the most that a forecast's rounded probabilities may be off 1
# Quantiles that are fitted one level at a time cross often, but not as often as models do.
_MOST_CROSSED_SHARE, _ALWAYS_FEW = 0.25, 2
_FIRST_ROWS = 1000


def with_pooled(table: Table) -> Table:
    """The table, with each heading that names one of a stream's experts said to be its column."""
    schema = attrs.evolve(table.options, pooled=())
    # A long table without a column of experts calls its one expert after its column of numbers.
    taken = {*map(folded, schema._columns(*ROLES)), *schema.headings("value", "probability")}
    taken |= set(map(folded, matching("column", schema.ignore, table.columns, partial=True)))
    pooled = set(table.options.pooled)
    names = [name for name in table.columns if name in pooled and folded(name) not in taken]
    others = [name for name in table.columns if name not in pooled]
    has_parts = _grouped(others, schema.outcomes) or any(x.outcome for x in schema.forecasts)
    if names and not has_parts:
        columns = (*schema.forecasts, *(ForecastColumn(name, name) for name in names))
        quantile = () if levels_by_model(table, names) else schema.quantile
        schema = attrs.evolve(schema, forecasts=columns, quantile=quantile)
    return attrs.evolve(table, options=schema)


def find_level_columns(draft: Draft) -> None:
    """A long table may have a column for each level, with any point forecast as their middle."""
    schema, models = draft.schema, levels_by_model(draft.table, draft.free)
    if len(models) != 1:
        return
    _doubt_levels(draft, models)
    (levels,) = models.values()
    points = (name for name in map(draft.table.find, ("mean", "predictions")) if name in draft.free)
    point = schema.value[0] if schema.value else next(points, None)
    if schema.kind == "numbers":
        if not (point := point or levels.get(0.5)):
            raise MarketmixError(f"None of {some([*levels.values()])} holds a point forecast.")
        draft.say(value=[point])
        return
    levels = ({0.5: point} if point else {}) | levels
    columns = tuple(ForecastColumn(name, level=level) for level, name in sorted(levels.items()))
    draft.say(value=None, forecasts=columns)


def find_forecasts(draft: Draft) -> None:
    """A wide table has a column for each expert, or for each expert and outcome or level."""
    table, schema = draft.table, draft.schema
    if schema._is_long:
        return
    kept = {*schema.keep, *table.keys, *draft.in_doubt}
    names = [name for name in draft.unused if name not in kept or name in schema.experts]
    found = _by_outcome(draft, names) or _by_level(draft, names)
    if not found and any(each.outcome or each.level for each in draft.had_forecasts):
        found = {}, []
    experts, usual = found or (
        {name: [ForecastColumn(name, name)] for name in names},
        [name for name in names if could_be_expert(table, name)],
    )
    # A pattern reaches no column that is ignored, and `*` none that is not like a forecast.
    named = {each.casefold() for each in (*schema.experts, *schema.odds, *schema.benchmark)}
    ignored = set(draft.ignored)
    for name, columns in list(experts.items()):
        is_aside = any(each.heading in ignored for each in columns)
        is_unlike = "*" in schema.experts and name not in usual
        if (is_aside or is_unlike) and name.casefold() not in named:
            del experts[name]
    listed = list(dict.fromkeys(each.expert for each in schema.forecasts))
    usual = [*listed, *(name for name in usual if name in experts and name not in listed)]
    if not (usual or schema.experts):
        draft.require_no_doubts()
        raise MarketmixError(
            f"No column holds an expert's forecasts, out of {some(table.columns)}. Name those "
            "that do with --experts or, in a long table, give --expert and --value. A table of "
            "outcomes alone is for --truth, or for a stream (partial=True)."
        )
    pool = Pool.choose(
        [*dict.fromkeys([*listed, *experts]), *_others(draft, experts)], schema, usual
    )
    chosen = {*pool.names} - {*listed}
    added = [each for name in experts if name in chosen for each in experts[name]]
    for each in (each for each in added if not each.heading):
        raise MarketmixError(
            f"The expert {each.expert!r} has no column for {each.outcome!r}. Add one, or leave the "
            "expert out with --exclude."
        )
    draft.say(forecasts=(*schema.forecasts, *added))


def _others(draft: Draft, experts: ByExpert) -> list[str]:
    """Any column may be excluded, even one that holds no forecasts."""
    return [name for name in draft.schema.exclude if name in draft.unused and name not in experts]


def could_be_expert(table: Table, name: str) -> bool:
    """Whether a column holds numbers, and is not named for an id, a time or an error."""
    beside = re.fullmatch(rf"(.+){GAP}(low|high|min|max)", name, re.IGNORECASE)
    if headings.says_no_forecast(name) or (beside and table.find(beside[1])):
        return False
    if has_fractions(table, name):
        return holds_numbers(table, name)
    is_code = any(re.match(r"0\d", text) for text in table.sample(name))
    is_label = is_code or headings.says_label(name) or holds_dates(table, name)
    return holds_numbers(table, name) and not is_label


def _by_outcome(draft: Draft, names: list[str]) -> tuple[ByExpert, list[str]] | None:
    """Each expert's columns, if they are named like elo_win, win_elo or B365H."""
    table, schema = draft.table, draft.schema
    if schema.kind in ("numbers", "quantiles"):
        return None
    outcomes = schema.outcomes or [
        *dict.fromkeys(x.outcome for x in draft.had_forecasts if x.outcome)
    ]
    if draft.had_forecasts and not draft.had_forecasts[0].outcome:
        return None
    experts = _grouped(names, outcomes or _outcomes_in_header(draft, names))
    usual = []
    for name, columns in experts.items():
        given = [each.heading for each in columns if each.heading]
        # Without a separator, a name such as FTHA may end in an outcome by chance.
        is_meant = len(given) == len(columns) or re.search(GAP, given[0].replace(name, ""))
        usual += [name] if is_meant and any(holds_numbers(table, each) for each in given) else []
    return (experts, usual) if experts else None


def _grouped(names: Sequence[str], outcomes: Sequence[str]) -> ByExpert:
    """A column for each expert and outcome, whose heading is "" if the expert lacks it."""
    either = "|".join(map(re.escape, sorted(outcomes, key=len, reverse=True)))
    for spelling in (
        rf"(?P<expert>.+?){GAP}*(?P<outcome>{either})",
        rf"(?P<outcome>{either}){GAP}+(?P<expert>.+)",
    ):
        found: dict[str, dict[str, str]] = {}
        for match in filter(None, map(re.compile(spelling, re.IGNORECASE).fullmatch, names)):
            found.setdefault(match["expert"], {})[match["outcome"].casefold()] = match.string
        if any(len(each) == len(outcomes) > 1 for each in found.values()):
            return {
                name: [ForecastColumn(each.get(x.casefold(), ""), name, x) for x in outcomes]
                for name, each in found.items()
            }
    return {}


def _outcomes_in_header(draft: Draft, names: Sequence[str]) -> Sequence[str]:
    """The outcomes that the columns are named for, including any that has not yet happened."""
    table = draft.table
    names = [name for name in names if not re.search(r"\D0\.\d+$", name)]  # quantile levels
    if (seen := observed_labels(without_annulments(table)[0])) is None:
        return ()
    seen = list({plain(label): label for label in seen}.values())
    are_numbers = bool(seen) and holds_numbers(table, table.options._columns("observed")[0])
    for step in (1, -1):  # read backwards, win_elo has its outcome at the end too
        spelt = [name[::step] for name in names]
        known = [plain(each)[::step] for each in seen] or [re.split(GAP, x)[-1] for x in spelt]
        listed = [[ending[::step] for ending in each] for each in _endings(spelt, known)]
        if seen:
            fitting = [each for each in listed if {*map(plain, seen)} <= {*map(plain, each)}]
        else:
            distinct = sorted({*map(tuple, listed)})
            fitting = [[*each] for each in distinct if _sum_to_one(table, _grouped(names, each))]
        # model_0 and model_1 are two experts, unless another expert has the same endings.
        if len(fitting) > are_numbers:
            return min(fitting, key=lambda each: (len(each), each))
    return () if are_numbers else seen


def _endings(names: Sequence[str], known: Sequence[str]) -> list[list[str]]:
    """For each stem that has one of the known endings, all of its endings."""
    spelling = re.compile(rf"(.+?{GAP})({'|'.join(map(re.escape, {*known}))})", re.IGNORECASE)
    stems = {match[1] for match in map(spelling.fullmatch, names) if match}
    return [[name[len(stem) :] for name in names if name.startswith(stem)] for stem in stems]


def _sum_to_one(table: Table, experts: ByExpert) -> bool:
    whole = [
        sum(numbers(table, each.heading) for each in columns)
        for columns in experts.values()
        if all(each.heading and holds_numbers(table, each.heading) for each in columns)
    ]
    sums = np.array(whole) / (100 if table.options.percent else 1)
    return not np.isnan(sums).all() and not (abs(sums - 1) > _SUM_SLACK).any()


def _by_level(draft: Draft, names: list[str]) -> tuple[ByExpert, list[str]] | None:
    """Each model's columns, if some hold quantiles. A model's point forecast is their middle."""
    table, schema = draft.table, draft.schema
    if not (models := levels_by_model(table, names)):
        return None
    taken = {name for each in models.values() for name in each.values()}
    points = {name: name for name in names if name not in taken and could_be_expert(table, name)}
    aside = {*draft.ignored} - {*schema.experts, *schema.benchmark}
    points = {model: name for model, name in points.items() if name not in aside}
    if "" in models:  # one model, whose point forecast may have any name
        models[next(iter(points)) if len(points) == 1 else "forecast"] = models.pop("")
    for model in models:
        if model not in points and (mean := table.find(f"{model}_mean")) in points:
            points[model] = points.pop(str(mean))
    every = list(points | models)
    chosen = Pool.choose(every, schema, every, may_lack=True).names
    chosen = [model for model in chosen if not {*models.get(model, {}).values()} & aside]
    _doubt_levels(draft, {model: models[model] for model in chosen if model in models})
    models = {x: ({0.5: points[x]} if x in points else {}) | each for x, each in models.items()}
    # A column such as A-scale is a part of the model A, and no model without quantiles.
    others = [name for name in chosen if name not in models and not _extends(name, models)]
    are_points = not schema.kind and len(others) > len({*chosen} & {*models})
    if are_points or schema.kind == "numbers":
        if are_points:
            table.notes.append("Most models give no quantiles, so the point forecasts were read.")
        middles = {model: each[0.5] for model, each in models.items() if 0.5 in each} | points
        if not (middles or schema.forecasts):
            raise MarketmixError(f"None of {some(sorted(taken))} holds a point forecast.")
        every = [model for model in every if model in middles]
        return {model: [ForecastColumn(middles[model], model)] for model in every}, every
    levels = sorted({each.level for each in draft.had_forecasts if each.level})
    levels = levels or common_levels([models[model] for model in chosen if model in models])
    whole = [model for model in every if {*levels} <= {*models.get(model, ())}]
    if lacking := [model for model in chosen if model not in whole]:
        reason = f"{some(lacking)}, without all of the levels {some([f'{x:g}' for x in levels])}"
        if {*lacking} & {*schema.experts, *schema.benchmark} or not (whole or schema.forecasts):
            raise MarketmixError(f"Cannot read {reason}. For point forecasts, give --kind numbers.")
        table.notes.append(f"Left out {reason}; --kind numbers reads the point forecasts.")
    return {x: [ForecastColumn(models[x][at], x, level=at) for at in levels] for x in whole}, whole


def _extends(name: str, models: Container[str]) -> bool:
    return any(name[: gap.start()] in models for gap in re.finditer(GAP, name))


def _doubt_levels(draft: Draft, models: dict[str, Levels]) -> None:
    """Numbers that often fall as their level rises are no quantiles."""
    rows, falls, count = draft.rows(_FIRST_ROWS), 0, 0
    for levels in models.values():
        cells = [numbers(rows, name) for _, name in sorted(levels.items())]
        for lower, higher in itertools.pairwise(cells):
            falls += int((higher < lower).sum())
            count += int(np.isfinite(higher - lower).sum())
    names = [name for each in models.values() for name in each.values()]
    readings = {option("quantile", ""): "each is an expert"}
    may_be_models = all(re.fullmatch(rf".*[^\W\d_]{GAP}0\.\d+", name) for name in names)  # ses_0.1
    if are_single_digits(models):
        question = f"The columns {quoted(names)} may hold quantiles, but of which levels?"
        draft.doubt(names, f"{question} If they do, name them as in a_q25.", readings)
    elif falls > max(_MOST_CROSSED_SHARE * count, 0 if may_be_models else _ALWAYS_FEW):
        question = f"The columns {quoted(names)} are named as quantiles, but these often cross."
        if draft.schema.kind is None:
            draft.doubt(names, question, readings | {"--kind quantiles": "they are to be sorted"})


def find_kind(draft: Draft) -> None:
    """A single number is the chance of a yes unless it, or an outcome, rules that out."""
    schema = draft.schema
    if schema.quantile or any(each.level for each in schema.forecasts):
        kind = "quantiles"
    elif schema.outcome or any(each.outcome for each in schema.forecasts):
        kind = "probabilities"
    elif schema.kind in ("numbers", "probabilities"):
        kind = schema.kind
    else:
        is_said = schema.probability or schema.outcomes or schema.odds
        kind = "probabilities" if is_said or _are_chances(draft) else "numbers"
    if schema.kind not in (None, kind):
        raise MarketmixError(f"The table's columns hold {kind}, not {schema.kind}.")
    draft.say(kind=kind)


def _are_chances(draft: Draft) -> bool:
    table, schema = without_annulments(draft.rows(None))[0], draft.schema
    if (seen := observed_labels(table)) is None:
        return False
    if seen and not holds_numbers(table, schema._columns("observed")[0]):
        return True
    if all(map(answer, seen)) and (schema.percent or (seen and not schema._is_long)):
        return True
    # A long table's column of values is believed until an outcome says otherwise.
    columns = [*schema._columns("value"), *(each.heading for each in schema.forecasts)]
    if (schema._is_long and not seen) or not columns:
        return False
    if any((numbers(draft.rows(_FIRST_ROWS), name) > 1).any() for name in columns):
        return False
    observed = np.empty(0)
    if seen:
        (column, *_), key = schema._columns("observed"), schema._round_key
        rounds = table.frame.unique([*key, column]) if schema._is_long else table.frame
        observed = numbers(attrs.evolve(table, frame=rounds), column)
    return are_chances(np.array([numbers(table, name) for name in columns]), observed)
