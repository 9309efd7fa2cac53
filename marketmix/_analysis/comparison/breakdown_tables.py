"""A scoreboard's breakdowns as tables: a few rows for a terminal, and more for a page."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from marketmix._analysis.comparison.breakdown import Breakdown, Groups
from marketmix._analysis.comparison.ranking import TIED, Entrant
from marketmix._analysis.comparison.scoreboard import Scoreboard
from marketmix._arrays import Integers
from marketmix._data.chances import yes_position
from marketmix._report.plots.forecast import nearest
from marketmix._report.sections import TextTable
from marketmix._report.text import changes, counted, figure, figures, label_text

_USUAL_INTERVALS = (50, 95)  # of a hub's eleven, these two say most
_MOST_INTERVALS = 4  # in the table of everyone's coverage


def by_group(board: Scoreboard, focus: Entrant, most: int) -> Iterator[TextTable]:
    """One rule in at most so many groups of each kind. The first note speaks for them all."""
    leader = board.entrants.index(focus)
    for groups in _worth_showing(board):
        breakdown = board.breakdown(groups.by)
        yield _of_leader(board, breakdown, leader, *_choose(breakdown, leader, most))


def calibration(board: Scoreboard) -> Iterator[TextTable]:
    """Everyone's bias, coverage and miscalibration, and how the rules' own intervals fared."""
    space, has_intervals = board.backtest.game.space, bool(board.plain.intervals)
    if not (space.parts or has_intervals or _worth_showing(board)):
        return
    breakdown = board.breakdown("overall")
    if (table := _of_everyone(board, breakdown)).notes:  # some levels give no figure at all
        yield table
    if has_intervals:
        yield _learnt_intervals(board, breakdown)


def _worth_showing(board: Scoreboard) -> list[Groups]:
    shown = {by: each for by, each in board.groups.items() if len(each) > 1}
    if {"unit", "series"} <= shown.keys():
        units, series = shown["unit"], shown["series"]
        if len(units) == len(series) == len(units.crossed(series)):
            del shown["series"]
    return list(shown.values())


def _of_everyone(board: Scoreboard, breakdown: Breakdown) -> TextTable:
    space, notes = board.backtest.game.space, []
    rows = [row for row, each in enumerate(board.entrants) if each.role != "hindsight"]
    percents = breakdown.percents if space.levels else []
    if len(percents) > _MOST_INTERVALS:
        percents = nearest(percents, _USUAL_INTERVALS)
    columns = _bias_and_coverage(breakdown, (rows, 0), percents)
    if "Bias" in columns:
        what = "median" if space.levels else "forecast"
        if space.outcomes:
            what = f"probability of {space.outcomes[yes_position(space.outcomes)]}"
        notes.append(f"Bias is the mean of the {what} less the outcome, so above 0 is too high.")
    if percents:
        notes.append("Coverage is the share of outcomes inside each central interval.")
    if space.outcomes:
        found = [board.miscalibrations.get(board.entrants[row]) for row in rows]
        columns["Miscalibration"] = [figure(each and round(each, 4)) for each in found]
        notes.append(
            "Miscalibration is the mean Brier loss that would go if the probabilities were "
            "corrected in hindsight. Lower is better, and luck alone leaves some."
        )
    names = {
        "Rule": [board.entrants[row].name for row in rows],
        "Rounds": [f"{count:,}" for count in breakdown.rounds[rows, 0]],
    }
    title = "Calibration" if space.outcomes else "Bias and coverage" if percents else "Bias"
    return TextTable.of(names | columns, title, notes)


def _learnt_intervals(board: Scoreboard, breakdown: Breakdown) -> TextTable:
    """A row for each interval and rule."""
    percents, count = breakdown.percents, len(board.rules)

    def column(name: str) -> list[float]:
        return [x for each in percents for x in breakdown.intervals[name, each][:count, 0].tolist()]

    is_scored = board.backtest.forecasts._is_scored
    ready = [
        np.count_nonzero(is_scored & ~np.isnan(rule.intervals[each][:, 0]))
        for each in percents
        for rule in board.rules
    ]
    columns = {
        "Rule": [rule.label for _ in percents for rule in board.rules],
        "Interval": [f"{each:g}%" for each in percents for _ in board.rules],
        "Rounds": [f"{each:,}" for each in ready],
        "Coverage": _shares(column("coverage"), 1),
        "Mean width": figures(column("width"), 3),
        "Interval loss": figures(column("interval_loss"), 3),
    }
    note = (
        "Each rule's intervals are learnt from its own earlier errors, so the first rounds have "
        "none. Interval loss is the width plus a penalty for misses, and lower is better."
    )
    return TextTable.of(columns, "Intervals", [note])


def _bias_and_coverage(
    breakdown: Breakdown, cells: tuple[Any, Any], percents: list[float]
) -> dict[str, list[str]]:
    columns = {}
    if not np.isnan(breakdown.bias).all():
        biases = breakdown.bias[cells]
        digits = 3 if (np.abs(biases) >= 1).any() else 4
        columns["Bias"] = figures(biases.tolist(), digits, may_vanish=True)
    for percent in percents:
        columns[f"In {percent:g}%"] = _shares(breakdown.intervals["coverage", percent][cells], 0)
    return columns


def _shares(shares: Iterable[float], decimals: int) -> list[str]:
    return ["-" if np.isnan(each) else f"{each:.{decimals}%}" for each in shares]


def _choose(breakdown: Breakdown, leader: int, most: int) -> tuple[Integers, list[str]]:
    """Which groups to show, and notes that speak for all of them."""
    by, scored = breakdown.groups.by, np.flatnonzero(breakdown.rounds[leader])
    ratios, name = breakdown.relative_loss[leader, scored], breakdown.entrants[leader].label
    wins = np.count_nonzero(ratios < 1 - TIED)
    notes = [f"{name} beat the average in {wins:,} of {counted(len(scored), by)}."]
    if len(scored) <= most:
        return scored, notes
    if by == "horizon":
        notes.append(f"Shown: {most}, evenly spaced. The JSON has all.")
        return scored[np.linspace(0, len(scored) - 1, most).round().astype(int)], notes
    third, totals = most // 3, (breakdown.mean_loss * breakdown.rounds)[leader, scored]
    largest, order = np.argsort(-totals)[:third], np.argsort(np.nan_to_num(ratios, nan=1.0))
    order = order[~np.isin(order, largest)]
    notes.append(
        f"Shown: the {third} with most loss, then its {third} best and {third} worst of the rest. "
        "The JSON has all."
    )
    return scored[np.concatenate([largest, order[:third], order[-third:]])], notes


def _of_leader(
    board: Scoreboard, breakdown: Breakdown, leader: int, rows: Integers, notes: list[str]
) -> TextTable:
    cells, by = (leader, rows), breakdown.groups.by
    columns = {
        by.capitalize(): _labels(breakdown, rows),
        "Best there": _best_in(board, breakdown, rows),
        "Rounds": [f"{count:,}" for count in breakdown.rounds[cells]],
        "Mean loss": figures(breakdown.mean_loss[cells].tolist()),
        "vs average": changes(breakdown.relative_loss[cells].tolist(), 1),
        **_bias_and_coverage(breakdown, cells, nearest(breakdown.percents, _USUAL_INTERVALS)),
    }
    title = f"{board.entrants[leader].label} by {by}, {board.loss} loss"
    return TextTable.of(columns, title, notes, text_columns=2)


def _best_in(board: Scoreboard, breakdown: Breakdown, rows: Integers) -> list[str]:
    """Of those who have all of a group's rounds and were not fitted. The average wins ties."""
    rounds, plain = breakdown.rounds[:, rows], board.entrants.index(board.plain)
    is_unfitted = np.array([[each.role != "hindsight"] for each in board.entrants])
    means = np.where((rounds == rounds[plain]) & is_unfitted, breakdown.mean_loss[:, rows], np.inf)
    is_best = np.isclose(means, means.min(axis=0), rtol=TIED, atol=0)
    names = [("expert " if each.role == "expert" else "") + each.label for each in board.entrants]
    return [names[at] for at in np.where(is_best[plain], plain, is_best.argmax(0))]


def _labels(breakdown: Breakdown, rows: Integers) -> list[str]:
    return [label_text(breakdown.groups.labels[row]) for row in rows]
