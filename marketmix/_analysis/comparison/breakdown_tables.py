"""A scoreboard's breakdowns as tables: a few rows for a terminal, and more for a page."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from marketmix._analysis.comparison.breakdown import Breakdown, centre_of
from marketmix._analysis.comparison.ranking import TIED, Entrant, lowest
from marketmix._analysis.comparison.scoreboard import Scoreboard
from marketmix._arrays import Integers
from marketmix._report.sections import TextTable
from marketmix._report.text import changes, counted, figures, label_text

_TERMINAL_ROWS, _PAGE_ROWS = 12, 60
_USUAL_INTERVALS = (50, 95)  # of a hub's eleven, these two say most


def breakdowns(board: Scoreboard, is_page: bool) -> Iterator[TextTable]:
    """Everyone's bias and coverage, and then the leading rule in each group."""
    shown = [each for each in board.groups.values() if len(each) > 1]
    if {"unit", "series"} <= {each.by for each in shown} and _are_alike(board):
        shown = [each for each in shown if each.by != "series"]
    if shown or board.backtest.game.space.levels:
        yield from _calibration(board)
    others = [each for each in board.rules if each is not board.plain]
    leader = board.entrants.index(lowest(others or board.rules, Entrant.mean_loss))
    for groups in shown:
        breakdown = board.breakdown(groups.by)
        rows, notes = _choose(breakdown, leader, _PAGE_ROWS if is_page else _TERMINAL_ROWS)
        yield _of_leader(board, breakdown, leader, rows, notes)
        if is_page:
            yield _of_everyone(board, breakdown, rows)


def _are_alike(board: Scoreboard) -> bool:
    units, series = board.groups["unit"], board.groups["series"]
    return len(units) == len(series) == len(units.crossed(series))


def _calibration(board: Scoreboard) -> Iterator[TextTable]:
    space, breakdown = board.backtest.game.space, board.breakdown("overall")
    rows = [row for row, each in enumerate(board.entrants) if each.role != "hindsight"]
    if not (columns := _bias_and_coverage(breakdown, (rows, 0), every_interval=True)):
        return
    notes = []
    if (centre := centre_of(space)) is not None:
        what = "median" if space.levels else "forecast"
        if space.outcomes:
            what = f"probability of {space.outcomes[centre]}"
        notes.append(f"Bias is the mean of the {what} less the outcome, so above 0 is too high.")
    if breakdown.coverage:
        notes.append("Coverage is the share of outcomes inside each central interval.")
    names = {
        "Rule": [board.entrants[row].name for row in rows],
        "Rounds": [f"{count:,}" for count in breakdown.rounds[rows, 0]],
    }
    title = "Bias and coverage" if breakdown.coverage else "Bias"
    yield TextTable.of(names | columns, title, notes)


def _bias_and_coverage(
    breakdown: Breakdown, cells: tuple[Any, Any], every_interval: bool = False
) -> dict[str, list[str]]:
    columns, percents = {}, list(breakdown.coverage)
    if not np.isnan(breakdown.bias).all():
        biases = breakdown.bias[cells]
        digits = 3 if (np.abs(biases) >= 1).any() else 4
        columns["Bias"] = figures(biases.tolist(), digits, may_vanish=True)
    if len(percents) > (4 if every_interval else len(_USUAL_INTERVALS)):
        nearest = (np.abs(np.subtract(percents, usual)).argmin() for usual in _USUAL_INTERVALS)
        percents = [percents[at] for at in nearest]
    for percent in percents:
        shares = breakdown.coverage[percent][cells]
        columns[f"In {percent:g}%"] = ["-" if np.isnan(each) else f"{each:.0%}" for each in shares]
    return columns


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
        **_bias_and_coverage(breakdown, cells),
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


def _of_everyone(board: Scoreboard, breakdown: Breakdown, rows: Integers) -> TextTable:
    by = breakdown.groups.by
    columns = [
        (each.label, changes(ratios[rows].tolist(), 1))
        for each, ratios in zip(board.entrants, breakdown.relative_loss, strict=True)
        if each is not board.plain
    ]
    header, cells = zip((by.capitalize(), _labels(breakdown, rows)), *columns, strict=True)
    title = f"Loss against the plain average by {by}, each on its own rounds"
    return TextTable(header, list(zip(*cells, strict=True)), title)


def _labels(breakdown: Breakdown, rows: Integers) -> list[str]:
    return [label_text(breakdown.groups.labels[row]) for row in rows]
