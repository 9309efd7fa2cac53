"""A scoreboard's totals as tables."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from marketmix._analysis.comparison.entrant import Entrant, shared_rounds
from marketmix._analysis.comparison.notes import notes
from marketmix._analysis.comparison.scoreboard import Scoreboard
from marketmix._analysis.significance import LEVEL
from marketmix._arrays import Array
from marketmix._report.sections import TextTable
from marketmix._report.text import changes, counted, figures, listed


def totals(board: Scoreboard) -> Iterator[TextTable]:
    """Those who have every round, and then the rules beside each yardstick that has fewer."""
    yield _on_all_rounds(board)
    by_rounds = defaultdict(list)
    for each in board.yardsticks:
        if (rounds := shared_rounds(each)) is not None and rounds.any():
            by_rounds[rounds.tobytes()].append(each)
    for yardsticks in by_rounds.values():
        rounds = shared_rounds(yardsticks[0])
        assert rounds is not None
        names = listed(each.label for each in yardsticks)
        title = f"{board.loss} loss, on the {counted(int(rounds.sum()), 'round')} of {names}"
        entrants = [each for each in board.entrants if each.is_complete or each in yardsticks]
        yield TextTable.of(_losses(board, entrants, rounds), title)


def _on_all_rounds(board: Scoreboard) -> TextTable:
    entrants, scores = [each for each in board.entrants if each.is_complete], board.scores
    rounds, blanks = board.average.resolved_rounds, [""] * (len(entrants) - len(scores))
    losses = _losses(board, entrants, None)
    columns = {name: losses.pop(name) for name in ("Rule", "Mean loss")}
    columns["Total loss"] = figures([each.mean_loss() * rounds for each in entrants])
    columns |= losses
    marks = [*("*" if score.lead.p_value < LEVEL else " " for score in scores), *" " * len(blanks)]
    columns["vs average"] = [*map(str.__add__, columns["vs average"], marks)]
    # A regret of 0 between two infinite losses is no success.
    regrets = [None if s.run.infinite_losses and s.regret == 0 else s.regret for s in scores]
    columns["Regret"] = figures(regrets, 3, may_vanish=True) + blanks
    if any(score.bound is not None for score in scores):
        bounds = zip(scores, figures([score.bound for score in scores], 3), strict=True)
        columns["Bound"] = ["~" * s.run.bound_is_estimate + text for s, text in bounds] + blanks
    title = f"{board.loss} loss, {counted(rounds, 'round')}"
    return TextTable.of(columns, title, list(notes(board)))


def _losses(
    board: Scoreboard, entrants: Sequence[Entrant], rounds: Array | None
) -> dict[str, list[str]]:
    means, plain = [each.mean_loss(rounds) for each in entrants], board.plain.mean_loss(rounds)
    ratios = {"vs average": [1 + (mean - plain) / abs(plain or math.nan) for mean in means]}
    if board.scale_free:
        ratios["Scale-free"] = [board.scale_free(each, rounds) for each in entrants]
    # The scale-free column takes the room that a rule's parameters would.
    names = [
        each.label if board.scale_free and each.role == "rule" else each.name for each in entrants
    ]
    columns = {"Rule": names, "Mean loss": figures(means)}
    for name, column in ratios.items():
        column[entrants.index(board.plain)] = math.nan
        columns[name] = changes(column)
    return columns
