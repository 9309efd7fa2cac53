"""A scoreboard's totals as tables, with the notes that explain their marks and gaps."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from marketmix._analysis.comparison.ranking import Entrant, shared_rounds
from marketmix._analysis.comparison.scale_free import LARGEST_RATIO
from marketmix._analysis.comparison.scoreboard import Scoreboard
from marketmix._analysis.significance import LEVEL
from marketmix._arrays import Array
from marketmix._engine.bounds import has_theorem, why_larger
from marketmix._engine.run import Run
from marketmix._report.sections import TextTable
from marketmix._report.text import changes, counted, figure, figures, listed
from marketmix.rules import Auto


def totals(board: Scoreboard) -> Iterator[TextTable]:
    """A table of the entrants that have every round, then one for each smaller set of rounds."""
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
        yield TextTable.of(_loss_columns(board, entrants, rounds), title)


def _on_all_rounds(board: Scoreboard) -> TextTable:
    entrants, scores = [each for each in board.entrants if each.is_complete], board.scores
    rounds, blanks = board.average.resolved_rounds, [""] * (len(entrants) - len(scores))
    losses = _loss_columns(board, entrants, None)
    first: list[str] = ["Rule", "Mean loss", "RMSE"]
    columns = {name: losses.pop(name) for name in first if name in losses}
    columns["Total loss"] = figures([each.mean_loss() * rounds for each in entrants])
    columns |= losses
    marks = ["*" if score.lead.p_value < LEVEL else " " for score in scores] + [" "] * len(blanks)
    columns["vs average"] = [
        change + mark for change, mark in zip(columns["vs average"], marks, strict=True)
    ]
    # A regret of 0 between two infinite losses is no success.
    regrets = [None if s.run.infinite_losses and s.regret == 0 else s.regret for s in scores]
    columns["Regret"] = figures(regrets, 3, may_vanish=True) + blanks
    if any(score.bound is not None for score in scores):
        bounds = figures([score.bound for score in scores], 3)
        for at, score in enumerate(scores):
            if score.run.bound_is_estimate:
                bounds[at] = f"~{bounds[at]}"
        columns["Bound"] = bounds + blanks
    title = f"{board.loss} loss, {counted(rounds, 'round')}"
    return TextTable.of(columns, title, list(_notes(board)))


def _loss_columns(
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
    columns = {"Rule": names, **mean_loss_columns(board, means)}
    for name, column in ratios.items():
        column[entrants.index(board.plain)] = math.nan
        columns[name] = changes(column)
    return columns


def mean_loss_columns(board: Scoreboard, means: Sequence[float]) -> dict[str, list[str]]:
    """Mean losses, and beside square loss its root, which is in the outcomes' own units."""
    roots = {"RMSE": figures(np.sqrt(means).tolist(), 3)} if board.is_square else {}
    return {"Mean loss": figures(means), **roots}


def _notes(board: Scoreboard) -> Iterator[str]:
    if any(score.lead.p_value < LEVEL for score in board.scores):
        yield (
            f"* The gap in mean loss to the plain average is more than noise, by a paired test at "
            f"the {LEVEL:.0%} level."
        )
    yield from _scale_free_notes(board)
    if any(run.bound_is_estimate for run in board.runs):
        yield "~ An estimate: its rate was found numerically."
    if any(run.guarantee.per_slice and run.slices > 1 for run in board.runs):
        yield why_larger(board.average.slices)
    has_bound = any(run.bound is not None for run in board.runs)
    if has_bound and board.backtest.forecasts.series is not None:
        yield "Each series has a learner of its own, and a bound is the sum of theirs."
    reasons, identical = defaultdict(list), defaultdict(list)
    for score in board.scores:
        name = board.short_name(score.run)
        if score.same_as:
            identical[board.short_name(score.same_as)].append(name)
        if score.run.bound is None and _is_expected_to_bound(score.run):
            reasons[score.run.no_bound_reason].append(name)
    for first, names in identical.items():
        if board.plain.label in names:  # name the average as the one that others match
            names.remove(board.plain.label)
            first, names = "the average", [first, *names]
        yield f"{listed(names)} {'are' if names[1:] else 'is'} identical to {first} here."
    for reason, names in reasons.items():
        yield f"No bound for {listed(names)}: {reason}."
    outcomes = int(np.count_nonzero(~np.isnan(board.backtest.forecasts.observed)))
    if unscored := outcomes - board.average.resolved_rounds:
        yield f"This leaves out {counted(unscored, 'round')} that nobody forecast."
    yield from _infinite_loss_notes(board)
    yield from board.omissions


def _scale_free_notes(board: Scoreboard) -> Iterator[str]:
    if (measure := board.scale_free) is None:
        return
    noun, ratios = measure.units.by, [measure.ratios(each) for each in board.entrants]
    used = len(measure.ratios(board.plain))
    yield (
        f"Scale-free is the geometric mean, over {counted(used, noun)}, of the loss against the "
        f"average's, so that every {noun} counts equally."
    )
    if unused := np.count_nonzero(measure.units.counts(~np.isnan(board.average.losses))) - used:
        yield f"It leaves out {counted(int(unused), noun)} where the average has no loss."
    if any(((each > LARGEST_RATIO) | (each < 1 / LARGEST_RATIO)).any() for each in ratios):
        yield f"No {noun} counts as more than {LARGEST_RATIO} times better or worse."


def _is_expected_to_bound(run: Run) -> bool:
    """Whether a missing bound needs a note. That of `auto` on numbers or quantiles does not."""
    return has_theorem(run.rule) and (run.rule != Auto() or bool(run.forecasts.space.outcomes))


def _infinite_loss_notes(board: Scoreboard) -> Iterator[str]:
    forecasts = board.backtest.forecasts
    named = [(board.short_name(run), run.losses) for run in board.runs]
    infinite = [
        (name, losses, np.flatnonzero(np.isinf(losses)))
        for name, losses in [*named, *((each.name, each.losses) for each in board.references)]
        if np.isinf(losses).any()
    ]
    for name, losses, rounds in infinite:
        finite = losses[np.isfinite(losses)]
        rest = f"; on the rest its mean is {figure(finite.mean())}" if len(finite) else ""
        first = forecasts._locate(rounds[0]).removeprefix("Round ")
        yield f"{name} has infinite loss in {counted(len(rounds), 'round')}, first {first}{rest}."
    if experts := np.count_nonzero(board.standings.infinite_losses):
        times = counted(int(board.standings.infinite_losses.sum()), "forecast")
        yield f"{counted(int(experts), 'expert')} had infinite loss, in {times}."
    if (infinite or experts) and forecasts.space.outcomes:
        all_infinite = int(np.isinf(board.average.losses).sum())
        cause = (
            f", as every expert present did in {counted(all_infinite, 'round')}"
            if all_infinite
            else ""
        )
        yield (
            f"Cause: the observed outcome was given probability 0{cause}. "
            "auto never does so, and the loss log(floor=0.0001) raises the experts' zeros."
        )
