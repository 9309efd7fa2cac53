"""Doubts about columns that nobody named, and that are not like forecasts of the outcome."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.schema import TIMES
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._data.chances import answer
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import has_fractions, holds_numbers, numbers
from marketmix._io.cells.table import Table
from marketmix._io.inference.draft import Draft, option, quoted
from marketmix._io.inference.timing import has_lone_time
from marketmix._io.tables import headings
from marketmix._io.tables.outcomes import observed_cells
from marketmix._io.tables.pool import Pool
from marketmix._io.tables.times import times_in

_ROWS = 2000
# Real experts seldom err three times as much as their pool's median, and stray columns five to
# thousands of times. A few rows can show only a gap that is larger still.
_TIMES_THE_ERROR, _TIMES_IN_ONE_ROW = 5, 60
_ROWS_THAT_SHOW_A_COUNT, _ROWS_THAT_SHOW_A_COPY = 12, 5
# A classifier that is right nine times in ten is perfect over 30 rows once in 24 tables.
_ROWS_THAT_SHOW_A_COPY_OF_ANSWERS = 30
_LONGEST_HORIZON = 24
_MOST_COMPARED_IN_PAIRS = 50
_MOST_LISTED = 8


def doubt_strays(draft: Draft) -> None:
    """Look at the columns that would be pooled unasked, and at those that would be ignored."""
    schema = draft.schema
    if has_lone_time(draft) and not schema.horizon:
        _doubt_unnamed_timing(draft)
    if not schema._has_expert_columns or schema.experts or schema.odds not in ((), ("*",)):
        return
    experts = list(dict.fromkeys(each.expert for each in schema.forecasts))
    pooled = Pool.choose(experts, schema, experts, may_lack=True).experts
    columns = [each for each in schema.forecasts if each.expert in pooled]
    new = {each.heading for each in columns} - {each.heading for each in draft.given.forecasts}
    single = [x.heading for x in columns if not (x.outcome or x.level or x.statistic == "sd")]
    # A numbered draw may be as wild or as blunt as its distribution is.
    numbered = {each.heading for each in columns if each.sample and each.heading[-1].isdigit()}
    suspects = (new - numbered) & {*single}
    found = _reasons(draft, single) if suspects else {}
    reasons = {name: why for name, why in found.items() if name in suspects}
    # A state takes in a newcomer beside experts that it knows, but a schema's file lists them all.
    if draft.had_forecasts and not (schema.partial and draft.given.forecasts):
        reasons = dict.fromkeys(new, "not among the schema's forecasts") | reasons
    by_reason = defaultdict(list)
    for each in (each for each in schema.forecasts if each.heading in reasons):
        by_reason[reasons[each.heading]].append(each.heading)
    everyone = option("experts", *(pooled if len(pooled) <= _MOST_LISTED else ["*"]))
    for reason, names in by_reason.items():
        subject, it = ("columns", "they are") if len(names) > 1 else ("column", "it is")
        readings = {option("ignore", *names): f"{it} no forecast"}
        if reason.startswith("a count"):
            readings[option("time", names[0])] = "it counts the time"
            readings[option("horizon", names[0])] = "it says how far ahead the forecasts look"
        elif reason.endswith("horizon"):
            readings["--delay"] = "every outcome is to wait as long as the longest horizon"
        question = f"The {subject} {quoted(names)} would be pooled, but {it} {reason}."
        draft.doubt(names, question, readings | {everyone: f"{it} to be pooled"})


def _reasons(draft: Draft, names: list[str]) -> dict[str, str]:
    """For each of these columns that is unlike a forecast, how."""
    if not names or draft.schema.odds:
        return {}
    first, table = draft.rows(_ROWS), draft.rows(None)
    spread = table.take(np.arange(0, len(table), len(table) // _ROWS + 1))
    cells = np.column_stack([numbers(spread, name) for name in names])
    cells = np.where(abs(cells) <= LARGEST_VALUE, cells, np.nan)
    observed, is_chance = _observed(spread), draft.schema.kind == "probabilities"
    # Under a method's name, a column is a forecast however blunt or poor it is.
    methods = {at for at, name in enumerate(names) if headings.says_method(name)}
    far = [] if is_chance else _far_off(cells, observed, bool(draft.given.forecasts))
    lucky = {at for at in methods if _may_be_all_right(cells[:, at], observed)}
    found: dict[str, Iterable[int]] = {
        "never anything but 0 or 1": {*_flags(cells, observed, is_chance)} - methods,
        "much further from the outcomes than the other columns": {*far} - methods,
        "the chance of the other outcome, by another column": (
            _complements(cells / (100 if draft.schema.percent else 1)) if is_chance else []
        ),
        "the outcome itself in another form": {*_copies(cells, observed)} - lucky,
        "named as other columns are, with an unknown suffix": _suffixed(names),
        "named for a horizon": _by_horizon(names) if has_lone_time(draft) else [],
        "named for a time": [at for at, x in enumerate(names) if re.search(r"\d{4}-\d\d\b", x)],
        "a count, as of periods": [at for at, x in enumerate(names) if _counts(first, x)],
    }
    return {names[at]: reason for reason, positions in found.items() for at in positions}


def _observed(rows: Table) -> Floats:
    """The outcomes as numbers, in which a yes is 1; NaN for any that is neither."""
    cells = observed_cells(rows)
    if len(columns := rows.options._columns("observed")) == 1 and columns[0] in rows.columns:
        with contextlib.suppress(MarketmixError):
            return numbers(rows, columns[0])
    return np.array([{"yes": 1, "no": 0}.get(answer(cell) or "", np.nan) for cell in cells], float)


def _far_off(cells: Floats, observed: Floats, is_later_batch: bool) -> list[int]:
    """The columns that err several times as much as the rest, and more than a constant would."""
    errors = np.ma.masked_invalid(abs(cells - observed[:, None]))
    if not (counts := errors.count(axis=0)).any():
        return []
    means, medians = errors.mean(axis=0), np.ma.median(errors, axis=0)  # type: ignore[no-untyped-call]
    known = observed[np.isfinite(observed)]
    is_far = means > abs(known - np.median(known)).mean()
    factor = np.maximum(_TIMES_THE_ERROR, _TIMES_IN_ONE_ROW / np.maximum(counts, 1))
    for typical in (means, medians):  # one wild cell does not make a stray, nor do many zeros
        # Strays may be in the majority, so the yardstick is the median of those near the best.
        given = np.sort(typical[2 * counts >= counts.max()].compressed())
        is_far &= typical > factor * np.median(given[given <= 2 * _TIMES_THE_ERROR * given[0]])
    # A batch may have a single outcome, which shows a stray only if it is on another scale.
    is_off_scale = known.all() & (means > _TIMES_THE_ERROR * abs(known).max())
    is_shown = (counts > 2) | (is_off_scale & is_later_batch)
    return list(np.flatnonzero(np.ma.filled(is_far & is_shown, False)))


def _copies(cells: Floats, observed: Floats) -> list[int]:
    """The columns that lie on a straight line with the outcomes."""
    found = []
    for at, column in enumerate(cells.T):
        pairs = np.array([column, observed])[:, np.isfinite(column + observed)]
        if pairs.shape[1] >= _ROWS_THAT_SHOW_A_COPY and np.ptp(pairs, axis=1).all():
            pairs /= abs(pairs).max(axis=1, keepdims=True)
            found += [at] if abs(np.corrcoef(pairs)[0, 1]) > 1 - 1e-10 else []
    return found


def _may_be_all_right(column: Floats, observed: Floats) -> bool:
    """Whether a column gives the outcomes' own 0 or 1, in so few rows that a classifier might."""
    both = np.isfinite(column + observed)
    is_right = (column[both] == observed[both]) & np.isin(column[both], (0, 1))
    return len(is_right) < _ROWS_THAT_SHOW_A_COPY_OF_ANSWERS and bool(is_right.all())


def _complements(chances: Floats) -> list[int]:
    found = []
    for at in range(1, min(chances.shape[1], _MOST_COMPARED_IN_PAIRS)):
        gaps = abs(chances[:, :at] + chances[:, [at]] - 1)
        is_shown = np.isfinite(gaps).sum(axis=0) >= _ROWS_THAT_SHOW_A_COPY
        is_varied = len(np.unique(chances[:, at])) > 2
        found += [at] if is_varied and (is_shown & ~(gaps > 1e-6).any(axis=0)).any() else []
    return found


def _flags(cells: Floats, observed: Floats, is_chance: bool) -> list[int]:
    """Columns of both 0 and 1 and nothing else, beside forecasts that are not."""
    is_flag = np.array([{*each[np.isfinite(each)]} == {0, 1} for each in cells.T])
    may_stand_out = is_chance or (observed > 1).any() or (observed < 0).any()
    is_shown = len(cells) >= _ROWS_THAT_SHOW_A_COUNT and may_stand_out and not is_flag.all()
    return list(np.flatnonzero(is_flag)) if is_shown else []


def _by_horizon(names: list[str]) -> list[int]:
    """Columns such as a_4wk_ahead, or a_h7 beside a_h1, whose outcomes come after the next time."""
    found = [re.fullmatch(rf"(.+){headings.GAP}(?:h|t\+|lead|step)_?(\d+)", x, re.I) for x in names]
    models = [each[1] for each in found if each]
    later = [at for at, x in enumerate(found) if x and int(x[2]) > 1 and models.count(x[1]) > 1]
    ahead = [re.search(r"(\d+)[\W_]*[a-z]*[\W_]*ahead", name, re.I) for name in names]
    return later + [at for at, x in enumerate(ahead) if x and int(x[1]) > 1]


def _suffixed(names: list[str]) -> list[int]:
    """Columns such as a_scale and b_scale, beside a and b. A version, as in a_v2, is a model."""
    known, by_suffix = set(names), defaultdict(list)
    for at, name in enumerate(names):
        for gap in re.finditer(headings.GAP, name):
            if name[: gap.start()] in known and not headings.says_version(name[gap.end() :]):
                by_suffix[name[gap.end() :]].append(at)
    return [at for each in by_suffix.values() if len(each) > 1 for at in each]


def _counts(rows: Table, name: str) -> bool:
    """Whether whole numbers come as periods do: evenly spaced, and each as often as the next."""
    if has_fractions(rows, name) or not holds_numbers(rows, name):
        return False
    cells = numbers(rows, name)
    values, uses = np.unique(cells, return_counts=True)
    if not (abs(values) < 2**53).all() or (values != values.round()).any():
        return False
    if len(cells) < (3 if name == rows.columns[0] else _ROWS_THAT_SHOW_A_COUNT):
        return False
    if len(values) == 1:
        return bool(1 < values[0] <= _LONGEST_HORIZON and rows.options._columns(*TIMES))
    # Backtests from several origins have fewer rows at each end, so the rows' order counts too.
    is_even = len(values) > 2 and np.ptp(uses[1:-1]) == 0 and uses.max() == uses[1]
    is_rising = len(values) >= _ROWS_THAT_SHOW_A_COUNT and (np.diff(cells) >= 0).all()
    return bool((np.diff(values) == 1).all() and (is_even or is_rising))


def _doubt_unnamed_timing(draft: Draft) -> None:
    """Beside a lone time, a column that would be ignored may be a horizon or a second time."""
    rows = draft.rows(_ROWS)
    for name in draft.free:
        if headings.says_label(name) or has_fractions(rows, name) or name in draft.schema.keep:
            continue
        with contextlib.suppress(MarketmixError):
            if holds_numbers(rows, name) and _may_be_timing(rows, name):
                question = f"The column {name!r} may say how far ahead the forecasts look."
                readings = {
                    option("horizon", name): "it counts the steps ahead",
                    "--delay": "every outcome comes equally late",
                    option("ignore", name): "it has no bearing on timing",
                }
                draft.doubt([name], question, readings)


def _may_be_timing(rows: Table, name: str) -> bool:
    cells, moments = (
        numbers(rows, name),
        times_in(rows, rows.options._columns("time", "target_time")),
    )
    if moments.dtype.kind == "M":
        years = 1970 + moments.astype("M8[Y]").astype(int)
        ahead = np.where(cells > 190_000, cells // 100, cells) - years  # 202404 has its year too
        if ((ahead >= 0) & (ahead <= 10)).all() and ahead.any():
            return True
    elif len(np.unique(cells - moments)) == 1 and cells[0] > moments[0] != moments[-1]:
        return True
    return len(np.unique(cells)) == 1 and _counts(rows, name)
