"""The rules that find which columns hold whose forecasts, and of what kind those are."""

import itertools
import re
from collections.abc import Container, Sequence

import attrs
import numpy as np

from marketmix._contracts.schema import ROLES, ForecastColumn, Schema, folded
from marketmix._data.chances import answer, are_chances, plain
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers, numbers
from marketmix._io.cells.options import USUAL_NAMES, matching
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates
from marketmix._io.inference.distributions import (
    ENSEMBLE,
    MEANS,
    ByExpert,
    draws_by_model,
    normals_by_model,
)
from marketmix._io.inference.draft import Draft, option, quoted
from marketmix._io.inference.levels import Levels, are_single_digits, common_levels, levels_by_model
from marketmix._io.tables import headings
from marketmix._io.tables.headings import GAP
from marketmix._io.tables.outcomes import observed_labels, without_annulments
from marketmix._io.tables.pool import Pool

_SUM_SLACK = 0.05  # the most that a forecast's rounded probabilities may be off 1
# Quantiles that are fitted one level at a time cross often, but not as often as models do.
_MOST_CROSSED_SHARE, _ALWAYS_FEW = 0.25, 2
_FIRST_ROWS = 1000
_PARTS = ("level", "outcome", "sample", "statistic")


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


def find_column_of_draws(draft: Draft) -> None:
    """Without a column of experts, draws in rows are a `value`, or each expert has a column."""
    if not draft.schema.value and (value := _first_free(draft, ["value"])):
        draft.say(value=[value])
    if weight := _first_free(draft, ["weight", "weights"]):
        question = f"The column {weight!r} may weigh the draws, but all draws count equally here."
        draft.doubt([weight], question, {option("ignore", weight): "they are to"})


def find_sd_column(draft: Draft) -> None:
    """In a long table, a standard deviation goes with the one column that can be its mean."""
    schema, sd = draft.schema, _first_free(draft, USUAL_NAMES["sd"])
    if schema.forecasts or schema._columns("probability", "quantile", "outcome", "sample"):
        return
    if not (schema.sd or (sd and holds_numbers(draft.table, sd))):
        return
    if not schema.value:
        mean = _first_free(draft, [*MEANS, *USUAL_NAMES["value"]])
        draft.say(value=[mean] if mean else None)
    elif not draft.given.value and _first_free(draft, MEANS):
        return
    if schema.sd is None and draft.schema.value and _may_be_samples(draft, draft.schema.value):
        draft.say(sd=[sd])


def _first_free(draft: Draft, usual: Sequence[str]) -> str | None:
    return next(
        (name for name in map(draft.table.find, usual) if name and name in draft.free), None
    )


def _may_be_samples(draft: Draft, columns: Sequence[str]) -> bool:
    """Beside outcomes of yes and no, a mean is a chance, and its spread plays no part."""
    schema = draft.schema
    if schema.kind or schema.sample_pattern:
        return schema.kind in (None, "samples")
    is_said = schema.odds or schema.outcomes or schema.percent
    return not (is_said or (observed_labels(draft.table) and _are_chances(draft, columns)))


def find_forecasts(draft: Draft) -> None:
    """A wide table has a column for each expert, or for each expert and outcome or level."""
    table, schema = draft.table, draft.schema
    if not schema._has_expert_columns:
        return
    kept = {*schema.keep, *table.keys, *draft.in_doubt}
    names = [name for name in draft.unused if name not in kept or name in schema.experts]
    readings = () if schema.sample else (_by_draw, _by_outcome, _by_level, _by_statistic)
    found = next(filter(None, (reading(draft, names) for reading in readings)), None)
    if not found and any(each.outcome or each.level for each in draft.had_forecasts):
        found = {}, []
    experts, usual = found or _by_name(table, names)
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
    chosen |= {each.expert for each in schema.forecasts if each.sample}  # who may gain draws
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


def _by_name(table: Table, names: list[str]) -> tuple[ByExpert, list[str]]:
    """An expert for each column. A model's standard deviation is none, unless it is named."""
    spreads = {sd.heading for _, sd in normals_by_model(table, names).values()}
    usual = [name for name in names if name not in spreads and could_be_expert(table, name)]
    return _with_lone_columns({}, names), usual


def _by_draw(draft: Draft, names: list[str]) -> tuple[ByExpert, list[str]] | None:
    """Each model's columns, if some hold draws or the forecasts are said to be samples."""
    table, schema = draft.table, draft.schema
    aside = {*draft.ignored, *schema.exclude}
    unnamed = [name for name in names if name not in aside]
    models = draws_by_model(table, unnamed)
    draws = [each.heading for columns in models.values() for each in columns]
    is_said = schema.kind == "samples" or schema.sample_pattern
    if not (draws or is_said) or not _may_be_samples(draft, draws):
        return None
    models = normals_by_model(table, unnamed) | models
    points = _points_beside(draft, names, models)
    if not (is_said or Pool.choose([*models], schema, [*models], may_lack=True).experts):
        return None
    if not is_said and len(points) > len(models):
        table.notes.append("Most models give no draws, so each column was read as one expert.")
        return None
    members = [name for name in points if name not in {*schema.benchmark, *schema.exclude}]
    experts = {*models, *(each.expert for each in draft.had_forecasts)}
    are_numbered = sum(name[-1].isdigit() for name in members) > 1 and not draft.had_forecasts
    if schema.kind and not schema.sample_pattern and (experts <= {ENSEMBLE} or are_numbered):
        added = [ForecastColumn(name, ENSEMBLE, sample=name) for name in members]
        models |= {ENSEMBLE: [*models.get(ENSEMBLE, ()), *added]} if added else {}
        points = [name for name in points if name not in members]
    named = {*schema.experts, *schema.benchmark, *schema.exclude}
    if lacking := [name for name in points if name not in named]:
        remedy = "--experts pools such a column as a single draw"
        table.notes.append(f"Left out {some(lacking)}, without a distribution; {remedy}.")
    return _with_lone_columns(models, names), list(models)


def _by_statistic(draft: Draft, names: list[str]) -> tuple[ByExpert, list[str]] | None:
    """Each model's mean and standard deviation, if all that are pooled have both."""
    table, schema = draft.table, draft.schema
    aside = {*draft.ignored, *schema.exclude}
    models = normals_by_model(table, [name for name in names if name not in aside])
    means = [mean.heading for mean, sd in models.values() if table.sample(sd.heading)]
    every = [*models, *_points_beside(draft, names, models)]
    pooled = Pool.choose(every, schema, every, may_lack=True).experts
    if not (means and pooled and _may_be_samples(draft, means)):
        return None
    if lacking := [x for x in pooled if x not in models or models[x][0].heading not in means]:
        table.notes.append(f"There is no spread for {some(lacking)}, so the means were read alone.")
        return None
    return _with_lone_columns(models, names), list(models)


def _with_lone_columns(models: ByExpert, names: list[str]) -> ByExpert:
    """Any other column may be named as an expert. Among samples, it holds a single draw."""
    taken = {each.heading for columns in models.values() for each in columns}
    return {name: [ForecastColumn(name, name)] for name in names if name not in taken} | models


def _points_beside(draft: Draft, names: list[str], models: ByExpert) -> list[str]:
    """The other columns that are like forecasts. One such as ecmwf_mean is a part of its model."""
    listed = [*draft.schema.forecasts, *(each for columns in models.values() for each in columns)]
    taken = {*draft.ignored, *(name for each in listed for name in (each.heading, each.expert))}
    ensembles = {each.expert for each in listed if each.sample}
    others = [name for name in names if name not in taken and not _extends(name, ensembles)]
    return [name for name in others if could_be_expert(draft.table, name)]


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
    parts = [
        *(role for role in ("quantile", "outcome", "sample", "sd") if getattr(schema, role)),
        *(part for part in _PARTS if any(getattr(x, part) for x in schema.forecasts)),
    ]
    if {"sample", "sd", "statistic"} & {*parts}:
        _require_samples_alone(schema, parts)
        kind = "samples"
    elif schema.quantile or any(each.level for each in schema.forecasts):
        kind = "quantiles"
    elif schema.outcome or any(each.outcome for each in schema.forecasts):
        kind = "probabilities"
    elif schema.kind in ("numbers", "probabilities") or (
        schema.kind == "samples" and schema.forecasts
    ):
        kind = schema.kind
    else:
        is_said = schema.probability or schema.outcomes or schema.odds
        columns = [*schema._columns("value"), *(each.heading for each in schema.forecasts)]
        kind = "probabilities" if is_said or _are_chances(draft, columns) else "numbers"
    if schema.kind not in (None, kind):
        hint = " Name a column with --sample or --sd." * (schema.kind == "samples")
        raise MarketmixError(f"The table's columns hold {kind}, not {schema.kind}.{hint}")
    draft.say(kind=kind)


def _require_samples_alone(schema: Schema, parts: list[str]) -> None:
    is_mixed = {"quantile", "level", "outcome"} & {*parts} or schema.probability
    if is_mixed or (schema.sample and schema.sd):
        raise MarketmixError(
            "A table's forecasts are draws, means with standard deviations, quantiles or "
            "probabilities, but its schema has several of these. Give '' for the other columns."
        )


def _are_chances(draft: Draft, columns: Sequence[str]) -> bool:
    table, schema = without_annulments(draft.rows(None))[0], draft.schema
    if (seen := observed_labels(table)) is None:
        return False
    if seen and not holds_numbers(table, schema._columns("observed")[0]):
        return True
    if all(map(answer, seen)) and (schema.percent or (seen and not schema._is_long)):
        return True
    # A long table's column of values is believed until an outcome says otherwise.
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
