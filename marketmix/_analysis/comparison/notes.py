"""The notes under a scoreboard's table, which explain its marks and its gaps."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from marketmix._analysis.comparison.scale_free import LARGEST_RATIO
from marketmix._analysis.comparison.scoreboard import Scoreboard
from marketmix._analysis.significance import LEVEL
from marketmix._engine.bounds import has_theorem, why_larger
from marketmix._engine.run import Run
from marketmix._report.text import counted, figure, listed
from marketmix.rules import Auto


def notes(board: Scoreboard) -> Iterator[str]:
    if any(score.lead.p_value < LEVEL for score in board.scores):
        yield (
            f"* The gap in mean loss to the plain average is more than noise, by a paired test at "
            f"the {LEVEL:.0%} level."
        )
    yield from _scale_free(board)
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
        name = board.short_name(score.run)
        if score.same_as:
            twins[board.short_name(score.same_as)].append(name)
        if score.run.bound is None and _is_expected_to_bound(score.run):
            reasons[score.run.no_bound_reason].append(name)
    for first, names in twins.items():
        if board.plain.label in names:  # the others follow the average, and not it them
            names.remove(board.plain.label)
            first, names = "the average", [first, *names]
        yield f"{listed(names)} {'are' if names[1:] else 'is'} identical to {first} here."
    for reason, names in reasons.items():
        yield f"No bound for {listed(names)}: {reason}."
    outcomes = int(np.count_nonzero(~np.isnan(board.backtest.forecasts.observed)))
    if unscored := outcomes - board.average.resolved_rounds:
        yield f"This leaves out {counted(unscored, 'round')} that nobody forecast."
    yield from _infinite_losses(board)
    yield from board.omissions


def _scale_free(board: Scoreboard) -> Iterator[str]:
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
    """`auto` runs on every table, and for numbers and quantiles its lack of a bound is no news."""
    return has_theorem(run.rule) and (run.rule != Auto() or bool(run.forecasts.space.outcomes))


def _infinite_losses(board: Scoreboard) -> Iterator[str]:
    forecasts = board.backtest.forecasts
    named = [(board.short_name(run), run.losses) for run in board.runs]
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
