"""The rules by which a table's schema is found.

A rule goes by headings and by the types of columns, and fills in only what has not been said. Cells
may rule a reading out. If one reading is left it is used, and otherwise the rule notes a doubt.
"""

import attrs

from marketmix._contracts.schema import OF_A_FORECAST, ROLES, TIMES, folded, without
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.numbers import has_fractions, holds_numbers
from marketmix._io.cells.options import USUAL_NAMES, matching
from marketmix._io.cells.table import Table, some
from marketmix._io.cells.times import holds_dates
from marketmix._io.inference import forecast_columns, round_keys, strays, timing
from marketmix._io.inference.draft import Draft, option, quoted
from marketmix._io.inference.forecast_columns import could_be_expert
from marketmix._io.inference.levels import levels_by_model
from marketmix._io.tables.truth import Truth, release_column


def infer(table: Table, truth: Table | None) -> tuple[Table, Truth | None]:
    """The table, with its whole schema as its options and with any outcomes from `truth`.

    If the table holds outcomes alone, its schema has no forecasts, and it may lack columns.
    """
    draft = Draft(forecast_columns.with_pooled(table))
    _claim_usual_headings(draft)
    release = _set_release_aside(draft, truth)
    is_later_batch = draft.schema.partial and (draft.had_forecasts or draft.given._is_long)
    if is_later_batch and truth is None and _holds_outcomes_alone(draft):
        return _of_outcomes(draft), None
    if not draft.missing or truth is not None:
        timing.find_horizon(draft)
        timing.find_times(draft)
    is_bare = _holds_outcomes_alone(draft)
    if is_bare and truth is not None and folded("".join(draft.schema.observed or ())) == "y":
        draft.say(observed=None)  # darts and sktime give a forecast the heading of its outcome
    elif is_bare and truth is None and draft.schema.partial:
        round_keys.find_subjects(draft)
        return _of_outcomes(draft), None
    _require_columns(draft, truth)
    round_keys.find_sample(draft, truth)
    _choose_layout(draft)
    round_keys.find_name(draft)
    round_keys.find_subjects(draft)
    round_keys.find_shared_count(draft)
    round_keys.doubt_unnamed_rounds(draft)
    if truth is not None:
        round_keys.name_by_shared_labels(draft, truth)
    round_keys.require_distinct_rounds(draft)
    round_keys.doubt_labels_of_draws(draft)
    timing.check_unnamed_target(draft)
    timing.relate_horizon(draft)
    if not (draft.schema.round and truth and release_column(truth, draft.given)):
        timing.require_known_timing(draft)
    outcomes = None if truth is None else _join(draft, truth, release)
    forecast_columns.find_forecasts(draft)
    forecast_columns.find_kind(draft)
    strays.doubt_strays(draft)
    _ignore_the_rest(draft, truth)
    draft.require_no_doubts()
    return draft.table, outcomes


def _claim_usual_headings(draft: Draft) -> None:
    for role, usual in USUAL_NAMES.items():
        stated = getattr(draft.schema, role)
        # A later batch may call its outcomes by another usual name.
        is_renamed = role == "observed" and stated and stated[0] in draft.missing
        if role in (*TIMES, "sample", "sd") or not (
            stated is None or (is_renamed and draft.schema.partial)
        ):
            continue
        free = set(draft.free)
        found = (name for name in map(draft.table.find, usual) if name and name in free)
        if name := next((name for name in found if _suits(draft, role, name)), None):
            draft.missing = [each for each in draft.missing if each not in (stated or ())]
            draft.say(**{role: [name]})
    if draft.schema.status is None:
        texts = (name for name in draft.free if not holds_numbers(draft.table, name))
        draft.say(status=next(([name] for name in texts if "status" in folded(name)), None))


def _suits(draft: Draft, role: str, name: str) -> bool:
    """Whether a column's type, and the other headings, allow it the role that it is named for."""
    table, schema = draft.table, draft.schema
    if role == "observed":  # a "target" may also be what is forecast, or when
        is_no_outcome = table.find("output_type_id") or holds_dates(table, name)
        return not (folded(name) == "target" and is_no_outcome)
    if role in ("probability", "value"):
        return bool(schema.expert or schema.outcome or schema.quantile or _has_parts(draft))
    if not table.sample(name):
        return False
    if role == "expert":  # in a wide table, "model" may be one of the experts
        if not holds_numbers(table, name):
            return folded(name) != "source" or _has_values(draft)
        is_model = folded(name) == "model"
        return _has_values(draft, only_plain=is_model) and not has_fractions(table, name)
    if role == "outcome":  # beside no expert, a `category` is more often a product's
        has_chances = any(map(table.find, USUAL_NAMES["probability"]))
        return bool(schema.expert) or (folded(name) in ("outcome", "option") and has_chances)
    if role == "quantile":
        return _has_values(draft)
    if role == "confidence":
        return schema._is_long
    return folded(name) == role != "unit" or not has_fractions(table, name)


def _has_parts(draft: Draft) -> bool:
    return bool(draft.table.find("quantile") or draft.table.find("quantile_level"))


def _has_values(draft: Draft, only_plain: bool = False) -> bool:
    """Whether the table has a column such as a long table keeps its numbers in."""
    names = [*USUAL_NAMES["probability"], *USUAL_NAMES["value"]]
    return (
        bool(draft.schema.probability or draft.schema.value)
        or any(map(draft.table.find, ["probability", "value"] if only_plain else names))
        or "" in levels_by_model(draft.table, draft.free)
    )


def _set_release_aside(draft: Draft, truth: Table | None) -> list[str]:
    """A `resolved` that only the table of outcomes has says nothing of this table's own times."""
    names = draft.schema._columns("resolved")
    if not (names and truth is not None and truth.find(names[0]) and names[0] in draft.missing):
        return []
    draft.missing.remove(names[0])
    draft.say(resolved=None)
    return names


def _of_outcomes(draft: Draft) -> Table:
    draft.say(forecasts=(), **dict.fromkeys(OF_A_FORECAST))
    return draft.table


def _holds_outcomes_alone(draft: Draft) -> bool:
    table, schema = draft.table, draft.schema
    lacks = {role: {*schema._columns(role)} & {*draft.missing} for role in ("observed", "expert")}
    if lacks["observed"] and (lacks["expert"] or draft.had_forecasts) and not schema.forecasts:
        # A later batch with neither the outcomes' column nor any expert may call them `value`.
        rest = [name for name in (*draft.free, *schema._columns("value")) if name in table.columns]
        rest = [name for name in rest if not holds_dates(table, name)]
        if list(map(folded, rest)) == ["value"]:
            return True
    listed = [*schema._columns("probability", "value"), *(x.heading for x in schema.forecasts)]
    listed += [*schema.experts, *schema.benchmark]
    if any(map(table.sample, filter(None, map(table.find, listed)))):
        return False
    return not any(could_be_expert(table, name) for name in draft.free)


def _require_columns(draft: Draft, truth: Table | None) -> None:
    """A table of outcomes may have those that say how a round ended, and a batch may lack some."""
    table, schema = draft.table, draft.schema
    spare = schema._columns("observed", "resolved", "status") if truth is not None else []
    spare = [name for name in spare if truth is not None and truth.find(name)]
    if schema.partial:
        optional = schema._columns("status", "confidence", "withdrawn", "resolved")
        # Beside a new column of numbers, the outcomes may only have been renamed.
        if truth is not None or not any(could_be_expert(table, name) for name in draft.free):
            optional += schema._columns("observed")
        lacking = {*optional} & {*draft.missing} - {*spare, *schema._round_key}
        bare = without(schema, lacking)
        draft.say(**{role: getattr(bare, role) for role in ROLES})
        if truth is None and schema.observed and not bare.observed:
            draft.say(observed=())
        spare += lacking
    for name in (name for name in draft.missing if name not in spare):
        role = next(role for role in ROLES if name in schema._columns(role))
        hint = f" It was to be the {role.replace('_', ' ')}; {option(role)} names another."
        raise MarketmixError(f"{unknown('column', name, table.columns)}{hint}")
    if schema.observed is None and truth is None:
        if table.find("output_type_id"):
            raise MarketmixError(
                "This is one model's file from a forecast hub, and has no outcomes. Give the hub's "
                "folder, which holds hub-config and model-output."
            )
        draft.doubt(
            [],
            f"No column says what was observed, out of {some(table.columns)}.",
            {
                "--observed COLUMN": "one does",
                "--truth FILE": "the outcomes are in another file",
                "--observed ''": "nothing has been observed yet",
            },
        )


def _choose_layout(draft: Draft) -> None:
    """A table is long if it has one column of numbers, or of each level, for all its experts."""
    table, schema = draft.table, draft.schema
    if schema.sample:
        forecast_columns.find_column_of_draws(draft)
    elif schema.expert and not (schema.quantile or schema.outcome or schema.forecasts or schema.sd):
        forecast_columns.find_level_columns(draft)
    if draft.schema.expert or draft.schema.sd:
        forecast_columns.find_sd_column(draft)
    schema = draft.schema
    if schema.probability and schema.value:
        draft.say(value=None)
    if schema.expert and not (schema.probability or schema.value or schema.forecasts):
        draft.doubt(
            schema.expert,
            f"The column {quoted(schema.expert)} names experts, but none holds their forecasts, "
            f"out of {some(table.columns)}.",
            {"--value COLUMN or --probability COLUMN": "one does", "--expert ''": "it is wide"},
        )
        draft.require_no_doubts()
    if not schema._is_long:
        schema.refuse(OF_A_FORECAST, "a table without a column of experts; name it with --expert")


def _join(draft: Draft, table: Table, release: list[str]) -> Truth | None:
    """The later rules look at the outcomes, which can be found only once the rounds are known."""
    if draft.doubts:
        return None
    truth = Truth(table, attrs.evolve(draft.schema, resolved=release or draft.schema.resolved))
    draft.table = truth.joined_to(draft.table)
    draft.say()
    return truth


def _ignore_the_rest(draft: Draft, truth: Table | None) -> None:
    """An empty column is left unsaid, since a later batch may fill it."""
    table, schema = draft.table, draft.schema
    kept = matching("column", schema.keep, table.columns, schema.partial)
    unused = [name for name in draft.unused if name in draft.ignored or table.sample(name)]
    absent = [name for name in schema.ignore if name not in table.columns]
    absent = [name for name in absent if schema.partial or (truth and truth.find(name))]
    draft.say(ignore=[*(name for name in unused if name not in kept), *absent])
