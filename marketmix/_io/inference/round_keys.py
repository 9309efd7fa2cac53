"""The rules that find what identifies a round, and what it means when that comes again."""

import re

import numpy as np
import polars as pl

from marketmix._contracts.labels import natural_key
from marketmix._contracts.schema import OF_A_ROUND, TIMES, WITHIN_A_ROUND, folded
from marketmix._io.cells.numbers import has_fractions, holds_numbers
from marketmix._io.cells.options import USUAL_NAMES
from marketmix._io.cells.table import LINE, Table
from marketmix._io.cells.times import holds_clock_times
from marketmix._io.inference.draft import SAMPLE_ROWS, Draft, option, quoted
from marketmix._io.tables import headings
from marketmix._io.tables.outcomes import observed_cells
from marketmix._io.tables.times import counts_in, times_in

_NUMBERED = re.compile(r"(q|question)?[ _#-]*\d[\d._-]*[a-z]?", re.IGNORECASE)
_YEARS = ("season", "year", "fiscal_year", "fy")
_MICROSECONDS_IN_A_DAY = 86_400e6
_MOST_LABELS_TRIED, _MOST_LABELS_NAMED = 30, 3


def find_sample(draft: Draft, truth: Table | None) -> None:
    """A column such as `member` numbers draws, unless each row is a round of its own.

    So it is for a `sample_id` of the cases that a model was tested on: no other column makes two
    rows one forecast, or the rows that it joins mostly differ in outcome.
    """
    table, schema = draft.table, draft.schema
    is_other = schema.quantile or schema.outcome or schema.probability or schema.sd or schema.odds
    is_possible = schema.kind in (None, "samples") and schema._columns("round", *TIMES)
    if schema.sample is not None or is_other or not is_possible:
        return
    for name in filter(None, map(table.find, USUAL_NAMES["sample"])):
        if name not in draft.free or has_fractions(table, name) or (truth and truth.find(name)):
            continue
        others = [x for x in _labels_beside_draws(draft) if x != name]
        others = [x for x in others if headings.says_label(x) or not holds_numbers(table, x)]
        labels = [*schema._columns(*OF_A_ROUND, "expert"), *_subjects(draft), *others]
        key = [x for x in dict.fromkeys(labels) if x not in schema._columns("observed", "status")]
        key = [each for each in key if each in table.columns]
        if any(_are_draws(rows, name, key) for rows in (draft.rows(), draft.rows(None))):
            draft.say(sample=[name])
            return


def _labels_beside_draws(draft: Draft) -> list[str]:
    """The free columns that several draws may share, and that do not merely count them."""
    rows = draft.rows()
    names = [x for x in draft.free if not (has_fractions(rows, x) or headings.says_counter(x))]
    return [name for name in names if rows.frame[name].n_unique() < len(rows)]


def doubt_labels_of_draws(draft: Draft) -> None:
    """Where each draw has a name of its own, no repeated key shows that two rounds were joined."""
    schema = draft.schema
    if not schema.sample or draft.doubts:
        return
    rows, forecast = draft.rows(), [*schema._round_key, *schema._columns("expert", "time")]
    forecast = list(dict.fromkeys(forecast))
    for name in _labels_beside_draws(draft):
        is_label = not (schema._has_expert_columns and holds_numbers(rows, name))
        if is_label and rows.frame.n_unique([*forecast, name]) > rows.frame.n_unique(forecast):
            readings = _readings_of(draft, [name]) | {option("ignore", name): "it has no bearing"}
            draft.doubt([name], f"The draws of one forecast differ in {name!r}.", readings)


def _are_draws(rows: Table, name: str, key: list[str]) -> bool:
    if not rows.labels(name).str.contains(r"\d").any():  # members with names may be experts
        return False
    count = rows.frame.n_unique
    has_several = rows.options.kind == "samples" or count([*key, name]) > count(key)
    if not has_several:
        return False
    differ = _outcomes_differ(rows, key)  # in a few forecasts that is a slip, and is named later
    return 2 * differ.sum() <= len(differ)


def _outcomes_differ(rows: Table, key: list[str]) -> pl.Series:
    """For each key that has an outcome in several rows, whether those differ."""
    ends = rows.frame.select(*key, cells := observed_cells(rows)).drop_nulls(cells.name)
    outcome = pl.col(cells.name)
    groups = ends.group_by(key).agg(outcome.n_unique(), pl.len().alias(LINE))
    return groups.filter(pl.col(LINE) > 1)[cells.name] > 1


def find_name(draft: Draft) -> None:
    """Check a column that was taken for the round's name by a loose heading, such as `match`."""
    schema = draft.schema
    if not schema.round or draft.given.round is not None or folded(schema.round[0]) == "round":
        return
    if folded(schema.round[0]) in headings.COUNTING:
        _check_count(draft)
    elif schema.repeats is None:
        _check_name(draft, schema.round[0])


def _check_count(draft: Draft) -> None:
    """A year and a month name a round together. Beside a date, a week only labels it."""
    table, (name,) = draft.table, draft.schema._columns("round")
    if is_calendar := folded(name) in headings.CALENDAR:
        free = {folded(each): each for each in (*draft.free, name)}
        parts = [free[unit] for unit in headings.CALENDAR if unit in free]
        if name not in draft.schema._columns(*TIMES):
            draft.say(round=[each for each in parts if not has_fractions(table, each)] or [name])
    if dates := [each for each in draft.schema._columns(*TIMES) if each != name]:
        key = draft.schema._columns("round", "series")
        # Experts may forecast one week on different days, and then only the week joins them.
        is_staggered = table.frame.n_unique([*key, *dates]) > table.frame.n_unique(key)
        if _repeats(table, [*key, *_within_a_round(draft)]) or (is_calendar and not is_staggered):
            draft.say(round=None)


def _check_name(draft: Draft, name: str) -> None:
    """A name that comes again may revise a forecast, or be another round, such as a rematch."""
    table, schema, short = draft.table, draft.schema, folded(name)
    is_timed = bool(schema._columns(*TIMES))
    if short == "id" and schema._is_long and is_timed and not _repeats(table, [name]):
        draft.say(round=None)  # it is the row's own
        return
    # Unlike a wording, a number is not given out twice. And in a long table, only sides meet again.
    is_numbered = short != "id" and all(map(_NUMBERED.fullmatch, table.sample(name)))
    is_question = short == "questionid" or (
        schema._is_long and short not in ("match", "game", "id")
    )
    has_ends = bool(schema.resolved or (schema.target_time and short != "id"))
    may_be_revised = schema.time and (has_ends or is_question or is_numbered)
    if not _repeats(table, [*schema._round_key, *_within_a_round(draft)]):
        draft.say(repeats="revision" if may_be_revised else "error")
        return
    if not is_timed and schema._is_long:
        return
    pairs = _beside_the_last(draft)
    differs, is_reused = pairs["differs"].any(), pairs["is_reused"].any()
    if short == "id" and not has_ends:  # a product's sales are often the same for weeks
        are_rounds = differs or schema.horizon or schema.target_time or not pairs["agrees"].any()
    else:
        are_rounds = differs and not (schema._is_long or pairs["may_revise"].any())
    if schema._is_long and schema.time and pairs["is_same_day"].all():
        may_be_revised = True
    if are_rounds:
        draft.say(round=None, key=[name, *(schema.key or _subjects(draft))] if is_timed else None)
    elif may_be_revised and not is_reused and (schema._is_long or not differs):
        draft.say(repeats="revision")
    else:
        apart = [name, *schema._columns("resolved", "target_time", "time")[:1]]
        readings = {option("round", name): "they revise one forecast"} if schema.time else {}
        if is_timed and (schema._is_long or has_ends):
            readings[option("round", *apart)] = f"each {apart[-1]} is another round"
        else:
            readings["--round ''"] = "each row is another round"
        question = f"Rows with the same {name!r} may revise one forecast or be different rounds."
        readings |= _readings_of(draft, _telling(draft, table))
        draft.doubt([name], question, readings, *() if is_timed else ["--round ''"])


def _beside_the_last(draft: Draft) -> pl.DataFrame:
    """How each row compares with the last one of its name and expert."""
    rows, schema = draft.rows(None), draft.schema
    made, due = (
        times_in(rows, names[:1])
        if (names := schema._columns(*roles))
        else np.full(len(rows), np.nan)
        for roles in (["time"], ["resolved", "target_time"])
    )
    cells = {
        "name": rows.frame.select(*schema._round_key, *_within_a_round(draft)).hash_rows(),
        "made": np.where(np.isnan(made), np.nan, made.astype(float)),
        "due": np.where(np.isnan(due), np.nan, due.astype(float)),
        "observed": observed_cells(rows),
    }
    frame = pl.DataFrame(cells, nan_to_null=True).sort("name", "made", maintain_order=True)
    time, end, outcome = pl.col("made"), pl.col("due"), pl.col("observed")
    opens_again = outcome.is_null() & outcome.shift().is_not_null() & (time > time.shift())
    differs = ((outcome != outcome.shift()) | (end != end.shift())).fill_null(False)
    gap, is_dated = time - time.shift(), made.dtype.kind == "M"
    # If some rows of a name are known to be rematches, so are any that lie a month apart.
    is_far = (gap > 31 * _MICROSECONDS_IN_A_DAY) & is_dated
    facts = {
        "agrees": outcome == outcome.shift(),
        "differs": differs,
        "is_same_day": (gap < _MICROSECONDS_IN_A_DAY) & is_dated,
        "is_reused": opens_again | ((time >= end.shift()) & (end > end.shift())),
        "may_revise": ~(differs | (opens_again | is_far).fill_null(False)),
    }
    return frame.with_columns(**facts).filter(pl.col("name") == pl.col("name").shift())


def find_subjects(draft: Draft) -> None:
    """Unless it has a name of its own, a round is known by columns such as `store` too."""
    schema = draft.schema
    is_named = not all(folded(name) in headings.COUNTING for name in schema.round or ())
    if schema.key is None and not is_named and schema._columns("round", *TIMES):
        draft.say(key=_subjects(draft) or None)


def _subjects(draft: Draft) -> list[str]:
    rows, expert = draft.rows(), draft.schema._columns("expert")
    sides = _sides(draft)
    names = [
        name
        for name in draft.free
        if headings.says_subject(name) or name in sides
        if rows.sample(name) and not has_fractions(rows, name)
    ]
    if not expert or expert[0] not in rows.columns:
        return names
    # A label that goes with the expert, such as a model's team, says nothing of the round.
    count = rows.frame.n_unique
    return [
        name for name in names if not 1 < count([name]) <= count([name, *expert]) == count(expert)
    ]


def _sides(draft: Draft) -> list[str]:
    """The columns that name who meets whom. With numbers, `team_a` may be an expert instead."""
    table = draft.table
    paired = [name for name in headings.sides(draft.free) if table.sample(name)]
    return headings.sides([name for name in paired if not holds_numbers(table, name)])


def name_by_shared_labels(draft: Draft, truth: Table) -> None:
    """With no name and no time, a round is named by the labels that its outcome has too."""
    schema = draft.schema
    if schema.round is not None or schema._columns(*TIMES) or draft.in_doubt:
        return
    subjects, rows = _subjects(draft), draft.rows()
    labels = [
        name
        for name in draft.free
        if name in subjects or headings.says_id(name) or headings.says_period(name)
        if not has_fractions(rows, name)
    ]
    if shared := [name for name in (*schema._columns("key"), *labels) if truth.find(name)]:
        draft.say(round=shared, key=[x for x in schema._columns("key") if x not in shared] or None)


def find_shared_count(draft: Draft) -> None:
    """Without dates, a count that several rounds share is their time."""
    schema, rows = draft.schema, draft.rows(None)
    names, context = schema._columns("round"), schema._columns("unit", "horizon", "key")
    if not (names and context) or schema.time is not None or schema._columns(*TIMES):
        return
    if not all(folded(name) in headings.COUNTING for name in names):
        return
    is_shared = rows.frame.n_unique([*names, *context]) > rows.frame.n_unique(names)
    if folded(names[0]) == "round" and not (is_shared or schema.horizon):
        return
    years = [x for x in map(rows.find, _YEARS) if x and x in (*draft.free, *context)]
    if years and folded(names[0]) != "year":
        names = [years[0], *names]
    counts = [counts_in(rows, name) for name in names]
    within = rows.frame.select(schema._columns("series", "expert", "unit", "horizon", "key"))
    steps = pl.DataFrame({"count": counts[0], "within": within.hash_rows()})
    goes_back = steps.select((pl.col("count").diff().over("within") < 0).any()).item()
    if not (np.isnan(counts).any() or (goes_back and folded(names[0]) in headings.CALENDAR[1:])):
        draft.say(round=names, time=names)
    elif is_shared:
        question = f"Several rounds share each {quoted(names)}, which does not simply count up."
        readings = {option("time", *names): "a higher number is always later"}
        draft.doubt(names, question, readings | {"--time ''": "the rows are in order of time"})


def doubt_unnamed_rounds(draft: Draft) -> None:
    """Where no heading names the rounds, look for unused columns that are laid out like names."""
    schema = draft.schema
    if schema.round is not None or draft.in_doubt:
        return
    rows = draft.rows()
    labels = [name for name in draft.unused if rows.sample(name) and not has_fractions(rows, name)]
    if schema._is_long and schema.time:
        _doubt_questions(draft, rows, [name for name in labels if name in draft.free])
    elif schema.time is None and not schema._columns("series", *TIMES):
        _doubt_panel(draft, rows, labels)


def _doubt_questions(draft: Draft, rows: Table, labels: list[str]) -> None:
    """An id that keeps one outcome over several times may name a question that is being revised."""
    frame = rows.frame.with_columns(observed_cells(rows).alias(" outcome")).drop_nulls(" outcome")
    count = frame.n_unique
    for name in filter(headings.says_id, labels) if len(frame) else ():
        spans_times = count([name]) < count([name, *draft.schema._columns("time")])
        if spans_times and count([name]) == count([name, " outcome"]) and count([" outcome"]) > 1:
            readings = {option("round", name): "it does", option("ignore", name): "it does not"}
            draft.doubt([name], f"The column {name!r} may name the questions.", readings)
            return


def _doubt_panel(draft: Draft, rows: Table, labels: list[str]) -> None:
    """In the rows' order, one product's later outcomes would inform another's earlier forecasts."""
    count = rows.frame.n_unique
    if _sides(draft) and all(_rises(draft.table, x) for x in map(rows.find, _YEARS) if x):
        return  # contests are no panel: each has its own time, and a season only labels it
    repeated = [name for name in labels[:_MOST_LABELS_TRIED] if 1 < count([name]) < len(rows)]
    named = _subjects(draft)
    subjects = [
        x for x in repeated if x in named or headings.says_subject(x) or headings.says_id(x)
    ]
    others = [name for name in repeated if name not in subjects]
    for subject in subjects[:1]:
        is_grid = (
            x for x in others if count([x]) * count([subject]) == count([x, subject]) == len(rows)
        )
        if periods := [*filter(headings.says_period, others)] or [*is_grid][:1]:
            question = f"No column gives a time, but {quoted(periods)} may, for each {subject!r}."
            key = option("key", *_sides(draft) or [subject])
            readings = {
                f"{option('time', *periods)} {key}": "a higher number is later",
                option("series", subject): "each one's rows are in order, and it learns alone",
                "--time ''": "all the rows are in order of time",
            }
            by_time, *by_order = readings
            if any(np.isnan(counts_in(rows, name)).any() for name in periods):
                del readings[by_time]
            draft.doubt([*periods, subject], question, readings, *by_order)


def _rises(table: Table, name: str) -> bool:
    runs = table.labels(name).drop_nulls().rle().struct.field("value").to_list()
    return runs == sorted(runs, key=natural_key)


def require_distinct_rounds(draft: Draft) -> None:
    """Say what a repeated key means. If it is an error, look for a column that the key lacks."""
    schema = draft.schema
    if schema.repeats == "round" and schema.round:
        is_timed = bool(schema._columns(*TIMES))
        draft.say(round=(), key=schema._columns("round", "key") if is_timed else schema.key)
    elif schema.repeats is None and not {*schema._columns("round", *TIMES)} & draft.in_doubt:
        is_revised = schema.round and schema.time and schema.time != schema.round
        is_unkeyed = schema.round == () and not schema._is_long
        draft.say(repeats="revision" if is_revised else "round" if is_unkeyed else "error")
    schema = draft.schema
    if schema.repeats == "revision":
        _find_times_of_day(draft)
    if schema.repeats != "error" or not schema._columns("round", *TIMES) or draft.in_doubt:
        return
    # Named rounds are checked again when they are grouped, so their first rows will do.
    rows = draft.rows(SAMPLE_ROWS if schema.round else None)
    cell = [*schema._round_key, *_within_a_round(draft)]
    if not _repeats(rows, cell):
        return
    telling = _telling(draft, rows)
    # Outcomes that differ rule out an expert, and a second time rules out a horizon.
    is_timed = len(schema._columns(*TIMES)) > 1 or (schema.delay, schema.day_ahead) != (None, None)
    known = [
        name
        for name in telling
        if name in draft.free
        if is_timed or headings.says_id(name) or holds_clock_times(rows, name) or name in rows.keys
    ]
    if known and _outcomes_differ(rows, cell).any():
        added = next(([name] for name in known if not _repeats(rows, [*cell, name])), known)
        if not _repeats(rows, [*cell, *added]):
            draft.say(key=[*schema._columns("key"), *added])
            return
    if telling or not schema._is_long:
        _doubt_shared_key(draft, rows, cell, telling)


def _doubt_shared_key(draft: Draft, rows: Table, cell: list[str], telling: list[str]) -> None:
    schema = draft.schema
    is_again = rows.frame.select(~pl.struct(cell).is_first_distinct()).to_series()
    question = (
        f"{rows.place(is_again.arg_true()[0])} has the same {quoted(schema._round_key)} as an "
        f"earlier row, and {f'differs in {quoted(telling)}' if telling else 'no other label'}."
    )
    readings = _readings_of(draft, telling)
    if not schema._is_long:
        readings["--repeats round"] = "each row is simply another round"
    if not telling:
        readings["--key COLUMN"] = "a new column tells them apart, and else remove one of them"
    draft.doubt(telling, question, readings, "--repeats round")
    draft.say(repeats=None)


def _telling(draft: Draft, rows: Table) -> list[str]:
    """The columns without a role that tell apart rows with the same key, the best first."""
    cell = [*draft.schema._round_key, *_within_a_round(draft)]
    rows = rows.take(rows.frame.select(pl.struct(cell).is_duplicated()).to_series().arg_true())
    labels = [name for name in draft.unused if not has_fractions(rows, name)]
    labels.sort(key=lambda name: holds_numbers(rows, name) and not headings.says_label(name))
    count = rows.frame.n_unique(cell)
    found = {name: rows.frame.n_unique([*cell, name]) for name in labels[:_MOST_LABELS_TRIED]}
    telling = [name for name, finer in found.items() if finer > count]
    return sorted(telling, key=lambda name: -found[name])[:_MOST_LABELS_NAMED]


def _readings_of(draft: Draft, telling: list[str]) -> dict[str, str]:
    if not telling:
        return {}
    name, key = telling[0], draft.schema._columns("key")
    readings = {
        option("key", *key, name): f"{name!r} says what each round is about",
        option("series", name): "each of its values should have a learner of its own",
        option("horizon", name): "it says how far ahead the forecast looks",
    }
    if not (draft.schema.quantile or draft.schema.outcome or draft.schema.probability):
        readings[option("sample", *draft.schema._columns("sample"), name)] = "it numbers draws"
    if not draft.schema.expert:
        readings[option("expert", name)] = "it names experts"
    elif not (draft.schema.outcome or holds_numbers(draft.table, name)):
        readings[option("outcome", name)] = "it names the outcome that a probability is of"
    return readings


def _find_times_of_day(draft: Draft) -> None:
    """Beside dates, they order revisions. Otherwise they may be when a game starts, and mislead."""
    table, schema = draft.table, draft.schema
    clocks = [name for name in draft.free if holds_clock_times(table, name)]
    if len(clocks) == 1 and len(schema.time or ()) == 1 and draft.given.time is None:
        cell = [*schema._round_key, *_within_a_round(draft), *schema._columns("time")]
        if table.frame.n_unique(cell) < table.frame.n_unique([*cell, *clocks]):
            draft.say(time=[*schema._columns("time"), *clocks])


def _within_a_round(draft: Draft) -> list[str]:
    """The columns that tell apart a long table's rows of one round."""
    return draft.schema._columns(*WITHIN_A_ROUND)


def _repeats(table: Table, columns: list[str]) -> bool:
    first = table.frame[columns[0]]
    is_rising = first.dtype != pl.Categorical and (first[1:] > first[:-1]).all(ignore_nulls=False)
    keys = table.frame.select(list(dict.fromkeys(columns)))
    # Hashes are quicker to compare, and usually show that nothing repeats.
    may_repeat = not is_rising and keys.hash_rows().n_unique() < len(keys)
    return may_repeat and keys.n_unique() < len(keys)
