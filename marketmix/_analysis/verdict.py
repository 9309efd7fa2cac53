"""A scoreboard in words and tables."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from marketmix._analysis.scoreboard import Score, Scoreboard
from marketmix._analysis.significance import LEVEL, Lead
from marketmix._engine.bounds import has_theorem, why_larger
from marketmix._engine.run import Run
from marketmix._report.plots.totals import Key
from marketmix._report.sections import TextTable
from marketmix._report.text import counted, figure, listed
from marketmix.rules import Auto

_SERIES_SHOWN = 20
_COLUMNS_PER_TABLE = 5


def headline(board: Scoreboard) -> str:
    """Which rule did best, and whether that is more than noise."""
    best, average = board.winner, board.average
    mean = f"mean {board.loss.name} loss {figure(best.run.mean_loss)}"
    if math.isinf(best.run.mean_loss):
        return f"Every rule has infinite {board.loss.name} loss; the notes below say why."
    if best.run is average or best.lead.size == 0:
        return f"No rule beat the plain average, which has {mean}."
    evidence = {
        "better": f"The lead is more than noise ({_p(best.lead)}).",
        "within noise": f"The lead could be noise ({_p(best.lead)}).",
    }.get(best.lead.verdict, "")
    if not evidence and math.isfinite(average.mean_loss):
        evidence = "There are too few separate times to tell that lead from noise."
    return (
        f"{short_name(board, best.run)} did best, with {mean} against "
        f"{figure(average.mean_loss)} for the plain average. {evidence}"
    ).strip()


def short_name(board: Scoreboard, run: Run) -> str:
    """A rule's bare name, unless another on the board shares it."""
    is_shared = sum(other.rule.name == run.rule.name for other in board.runs) > 1
    return repr(run.rule) if is_shared else run.rule.name


def distinct_rules(board: Scoreboard) -> dict[Key, Run]:
    """The rules other than the average, with identical ones under one name, as in "aa = gaa"."""
    names = defaultdict(list)
    for score in board.scores:
        if score.run is not board.average:
            names[score.same_as or score.run].append(short_name(board, score.run))
    return {Key(" = ".join(twins), board.runs.index(run)): run for run, twins in names.items()}


def tables(board: Scoreboard) -> Iterator[TextTable]:
    """The rules, then any yardsticks that have fewer rounds, then the series."""
    rounds = board.average.resolved_rounds
    rows = [_row(board, score) for score in board.scores]
    rows += [
        [each.name, figure(each.mean_loss), figure(each.mean_loss * rounds), "", "", ""]
        for each in board.references
        if each.rounds == rounds
    ]
    header = ["Rule", "Mean loss", "Total loss", "vs average", "Regret", "Bound"]
    yield TextTable(
        header, rows, f"{board.loss} loss, {counted(rounds, 'round')}", list(_notes(board))
    )
    names = [short_name(board, run) for run in board.runs]
    partial = [
        [each.name, f"{each.rounds:,}", *map(figure, [each.mean_loss, *board.beside(each)])]
        for each in board.references
        if each.rounds != rounds
    ]
    yield from _split(
        ["Beside", "Rounds", "Its own", *names], partial, "Mean loss on shared rounds"
    )
    series = [
        [str(name), f"{count:,}", *map(figure, means)]
        for name, (count, means) in list(board.by_series.items())[:_SERIES_SHOWN]
    ]
    title = "Mean loss by series"
    if len(board.by_series) > _SERIES_SHOWN:
        title += f" (the first {_SERIES_SHOWN} of {len(board.by_series):,}; the JSON has all)"
    yield from _split(["Series", "Rounds", *names], series, title)


def _split(header: list[str], rows: list[list[str]], title: str) -> Iterator[TextTable]:
    """Tables that repeat the first two columns and share out the rest, so that each fits."""
    for first in range(2, len(header) if rows else 0, _COLUMNS_PER_TABLE + 1):
        head, *body = (row[:2] + row[first:][: _COLUMNS_PER_TABLE + 1] for row in [header, *rows])
        yield TextTable(head, body, title)


def _row(board: Scoreboard, score: Score) -> list[str]:
    run, versus = score.run, ""
    if run is not board.average and math.isfinite(score.lead.size):
        change = -score.lead.size / abs(board.average.mean_loss or math.nan)
        mark = "*" if score.lead.p_value < LEVEL else " "
        versus = (
            ""
            if math.isnan(change)
            else f"{change:+z.2%}{mark}"
            if abs(change) < 10
            else f"{1 + change:.3g}×{mark}"
        )
    bound = ("~" if run.bound_is_estimate else "") + figure(score.bound, 3)
    means = [figure(run.mean_loss), figure(run.total_loss)]
    is_moot = run.infinite_losses and score.regret == 0  # both infinite, which is no success
    return [repr(run.rule), *means, versus, figure(None if is_moot else score.regret, 3), bound]


def _p(lead: Lead) -> str:
    return "p < 0.001" if lead.p_value < 0.001 else f"p = {lead.p_value:.2g}"


def _notes(board: Scoreboard) -> Iterator[str]:
    if any(score.lead.p_value < LEVEL for score in board.scores):
        yield f"* More than noise, by a paired test at the {LEVEL:.0%} level."
    if any(run.bound_is_estimate for run in board.runs):
        yield "~ An estimate: its rate was found numerically."
    if any(run.guarantee.per_slice and run.slices > 1 for run in board.runs):
        yield why_larger(board.average.slices)
    if board.backtest.forecasts.series is not None and any(
        run.bound is not None for run in board.runs
    ):
        yield "Each series has a learner of its own, and a bound is the sum of theirs."
    reasons, twins = defaultdict(list), defaultdict(list)
    for score in board.scores:
        name = short_name(board, score.run)
        if score.same_as:
            twins[short_name(board, score.same_as)].append(name)
        if score.run.bound is None and _is_expected_to_bound(score.run):
            reasons[score.run.no_bound_reason].append(name)
    for first, names in twins.items():
        yield f"{listed(names)} {'are' if names[1:] else 'is'} identical to {first} here."
    for reason, names in reasons.items():
        yield f"No bound for {listed(names)}: {reason}."
    yield from _infinite_losses(board)
    yield from board.omissions


def _is_expected_to_bound(run: Run) -> bool:
    """`auto` runs on every table, and for numbers and quantiles its lack of a bound is no news."""
    return has_theorem(run.rule) and (run.rule != Auto() or bool(run.forecasts.space.outcomes))


def _infinite_losses(board: Scoreboard) -> Iterator[str]:
    forecasts = board.backtest.forecasts
    named = [(short_name(board, run), run.losses) for run in board.runs]
    ruined = [
        (name, losses, np.flatnonzero(np.isinf(losses)))
        for name, losses in [*named, *((each.name, each.losses) for each in board.references)]
        if np.isinf(losses).any()
    ]
    for name, losses, rounds in ruined:
        finite = losses[np.isfinite(losses)]
        rest = f"; on the rest its mean is {figure(finite.mean())}" if len(finite) else ""
        first = forecasts._locate(rounds[0]).removeprefix("Round ")
        yield f"{name} has infinite loss in {counted(len(rounds), 'round')}, first {first}{rest}."
    if experts := np.count_nonzero(board.standings.infinite_losses):
        times = counted(int(board.standings.infinite_losses.sum()), "forecast")
        yield f"{counted(int(experts), 'expert')} had infinite loss, in {times}."
    if (ruined or experts) and forecasts.space.outcomes:
        hopeless = int(np.isinf(board.average.losses).sum())
        cause = f", as every expert present did in {counted(hopeless, 'round')}" if hopeless else ""
        yield (
            f"Cause: the observed outcome was given probability 0{cause}. "
            "auto never does so, and the loss log(floor=0.0001) raises the experts' zeros."
        )
