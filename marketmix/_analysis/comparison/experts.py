"""`Experts`: how each expert did, and what one rule would lose without it."""

import math
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from marketmix._analysis.comparison.ranking import Entrant
from marketmix._analysis.comparison.scoreboard import Scoreboard
from marketmix._arrays import Floats, Integers
from marketmix._contracts.plugin import is_built_in
from marketmix._contracts.rule import Rule
from marketmix._data.rows import offsets_of
from marketmix._engine.backtest import Backtest
from marketmix._engine.game import as_prior
from marketmix._engine.run import Run
from marketmix._errors import MarketmixError
from marketmix._parallel import spread
from marketmix.hindsight import Reference

HowMany = int | Literal["all"] | None

MOST_LEADERS = 12
# Unless more are asked for, the replays together read at most this many numbers. A round costs as
# much as so many numbers besides its own, and far more if a plugin may run Python in it.
_MOST_WORK, _ROUND_WORK, _PLUGIN_ROUND_WORK = 25_000_000, 50, 1_000


class Contribution(NamedTuple):
    """The relative rise in a rule's loss without an expert, or the `obstacle` to finding it."""

    mean: float = math.nan
    scale_free: float = math.nan
    obstacle: str | None = None


class Experts:
    """Figures in the pool's order, NaN where there is none. Each is worked out when first read.

    `focus` is the rule whose weights and contributions these are.
    """

    def __init__(
        self, board: Scoreboard, focus: Entrant, asked: HowMany, n_jobs: int | None
    ) -> None:
        self.board, self.focus, self._asked, self._n_jobs = board, focus, asked, n_jobs
        self.run = board.runs[board.rules.index(focus)]
        self.names, self.rounds = self.run.experts, board.standings.rounds

    @property
    def mean_loss(self) -> Floats:
        return self.board.standings.total_loss / np.where(self.rounds, self.rounds, np.nan)

    @cached_property
    def relative_loss(self) -> Floats:
        """Each one's loss over the plain average's on the same rounds."""
        forecasts, average = self.run.forecasts, self.board.average
        plain = np.full(len(self.names), average.total_loss)
        if not forecasts.is_dense:
            by_round = np.where(np.isnan(average.losses), 0.0, average.losses)
            by_row = np.repeat(by_round, np.diff(forecasts.offsets))
            plain[:] = np.bincount(forecasts.expert_ids, by_row, len(self.names))
        usable = np.where((plain > 0) & np.isfinite(plain), plain, np.nan)
        return np.asarray(self.board.standings.total_loss / usable)

    @cached_property
    def weight(self) -> Floats:
        """The mean over the scored rounds and any levels, with 0 where an expert was absent."""
        run, forecasts = self.run, self.run.forecasts
        if not run.rule.weights_by or (self._asked is None and not self._replays_allowed):
            return np.full(len(self.names), np.nan)
        by_row = run._row_weights.reshape(len(run._row_weights), -1).mean(1)
        by_row[~np.repeat(forecasts._is_scored, np.diff(forecasts.offsets))] = 0.0
        return np.bincount(forecasts.expert_ids, by_row, len(self.names)) / run.resolved_rounds

    @cached_property
    def order(self) -> Integers:
        """Those that were scored, taken in turn by most weight and by least relative loss."""
        scored = np.flatnonzero(self.rounds)
        rounds, weight = self.rounds[scored], np.abs(self.weight[scored])
        # A few lucky rounds would otherwise fill the places of a large pool.
        is_rare = 10 * rounds < rounds.max()
        by_loss = np.lexsort([self.mean_loss[scored], self.relative_loss[scored], is_rare])
        by_weight = by_loss if np.isnan(weight).all() else np.argsort(-weight, kind="stable")
        turns = scored[np.column_stack([by_weight, by_loss]).ravel()]
        return np.fromiter(dict.fromkeys(turns.tolist()), np.int64)

    @property
    def leaders(self) -> Integers:
        """Those that are to be left out in turn."""
        if self._asked is not None:
            return self.order[: None if self._asked == "all" else self._asked]
        spare = self._replays_allowed - bool(self.run.rule.weights_by)
        return self.order[: min(max(spare, 0), MOST_LEADERS)]

    @cached_property
    def contributions(self) -> dict[int, Contribution]:
        """Of the leaders, by position."""
        leaders = self.leaders.tolist()
        tasks = ((self.run._backtest, self.run.rule, expert) for expert in leaders)
        found = map(self._contribution, spread(_losses_without, tasks, self._n_jobs))
        return dict(zip(leaders, found, strict=True))

    def columns(self) -> dict[str, list[Any]]:
        """A row for each expert."""
        found = [self.contributions.get(at, Contribution()) for at in range(len(self.names))]
        figures = {
            "mean_loss": self.mean_loss.tolist(),
            "relative_loss": self.relative_loss.tolist(),
            "weight": self.weight.tolist(),
            "contribution": [each.mean for each in found],
        }
        if self.board.scale_free:
            figures["scale_free_contribution"] = [each.scale_free for each in found]
        return {"expert": list(self.names), "rounds": self.rounds.tolist(), **figures}

    @property
    def _replays_allowed(self) -> int:
        backtest, count = self.run._backtest, len(self.run.forecasts)
        is_compiled = is_built_in(self.run.rule) and is_built_in(self.run.loss)
        rounds = count * (_ROUND_WORK if is_compiled else _PLUGIN_ROUND_WORK)
        passes = backtest.steps / (2 * count)  # more than one if outcomes were revised
        return int(_MOST_WORK / (passes * (len(backtest.forecasts._rows.numbers) + rounds)))

    def _contribution(self, losses: Floats | str) -> Contribution:
        if isinstance(losses, str):
            return Contribution(obstacle=losses)
        # A round that is infinite both ways says nothing of the expert, and would hide the rest.
        rounds = ~np.isnan(losses) & ~(np.isinf(losses) & np.isinf(self.run.losses))
        if not rounds.any():
            return Contribution(obstacle="no round is left to compare")
        pair = attrs.evolve(self.focus, source=Reference("without", losses)), self.focus
        measure = self.board.scale_free
        return Contribution(
            _rise(*(each.mean_loss(rounds) for each in pair)),
            _rise(*(measure(each, rounds) for each in pair)) if measure else math.nan,
        )


def require_how_many(asked: object) -> None:
    is_count = isinstance(asked, Integral) and not isinstance(asked, bool) and int(asked) >= 0
    if not (asked is None or is_count or (isinstance(asked, str) and asked == "all")):
        raise MarketmixError(
            f"contributions must be a number of experts, 0 or more, or 'all', not {asked!r}."
        )


def _rise(new: float, old: float) -> float:
    """As a share of the old figure."""
    if math.isinf(old):
        return math.nan if math.isinf(new) else -1.0
    if old == 0:
        return new and new * math.inf
    return (new - old) / abs(old)


def _losses_without(backtest: Backtest, rule: Rule, expert: int) -> Floats | str:
    """The rule's losses in a pool that never had this expert, or why it cannot play there."""
    if backtest.game.experts == 1:
        return "it is the only expert"
    if not np.delete(backtest.game.prior, expert).any():
        return "it has all the prior weight"
    rest = _without(backtest, expert)
    if not rest.forecasts._is_scored.any():
        return "it is the only expert in the scored rounds"
    try:
        return Run(rest, rule, rest.play(rule)).losses
    except MarketmixError as error:  # a rule's parameters may suit only one size of pool
        return str(error).removesuffix(".")


def _without(backtest: Backtest, expert: int) -> Backtest:
    forecasts, rows = backtest.forecasts, backtest.forecasts._rows
    is_kept, pool = rows.experts != expert, rows.pool - 1
    offsets = offsets_of(is_kept)[rows.offsets]
    rest = rows.reordered(np.flatnonzero(is_kept))
    ids = None if rest.ids is None else rest.ids - (rest.ids > expert)
    names = forecasts.experts[:expert] + forecasts.experts[expert + 1 :]
    rest = attrs.evolve(rest, offsets=offsets, pool=pool, ids=ids)
    fewer = forecasts._with(experts=names, _rows=rest)
    game = attrs.evolve(
        backtest.game, prior=as_prior(np.delete(backtest.game.prior, expert), names)
    )
    return Backtest(fewer, game, attrs.evolve(backtest.schedule, forecasts=fewer))
