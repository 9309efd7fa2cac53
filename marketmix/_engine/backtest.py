"""`Backtest`: forecasts, a loss and a timing, made ready for any number of rules to play."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import prepared
from marketmix._contracts.rule import Game, Rule, RuleState, weight_shape
from marketmix._data.forecasts import Forecasts
from marketmix._data.revisions import Revisions
from marketmix._data.schedule import Schedule
from marketmix._data.timing import Timing
from marketmix._engine.bounds import depends_on_state
from marketmix._engine.game import as_prior, context_of, set_up, with_context
from marketmix._engine.handover import Handover, KeepingStates
from marketmix._engine.intervals import (
    Coverages,
    as_coverages,
    bound_with_intervals,
    ends_in,
    without_intervals,
)
from marketmix._engine.loop import Playback
from marketmix._engine.player import Player, Tally
from marketmix._engine.revised import play_as_released
from marketmix._errors import MarketmixError
from marketmix._parallel import spread, workers
from marketmix._read_only import ReadOnly, read_only_property
from marketmix._report.progress import progress

_USUAL_PASSES = 8


@attrs.frozen(eq=False, slots=False)
class Issued(ReadOnly):
    """A row of predictions per round, a tally per series and perhaps a weight per forecast.

    `states` has what each series learnt if the rule's bound depends on that, and else None.
    `ends` has a row for each round, with the ends of any intervals in rising order.
    """

    predictions: Floats
    tallies: Floats
    states: list[Any]
    ends: Floats
    weights: Floats | None = None


@attrs.frozen(eq=False, slots=False)
class Backtest(ReadOnly):
    """Everything about a replay except its rule. `forecasts` are as the loss has prepared them."""

    forecasts: Forecasts
    game: Game
    schedule: Schedule
    coverages: Coverages = ()  # of the intervals to give

    @classmethod
    def of(
        cls, forecasts: Forecasts, loss: object, prior: Any, sequential: bool, delay: Any
    ) -> "Backtest":
        """Check a user's arguments against the forecasts."""
        require_forecasts(forecasts)
        return cls.on(Schedule.of(forecasts, sequential, delay), loss, prior)

    @classmethod
    def on(cls, schedule: Schedule, loss: object, prior: Any) -> "Backtest":
        """The same, where the schedule is already known."""
        forecasts = schedule.forecasts
        if not len(forecasts._rows):
            raise MarketmixError("There are no forecasts: every expert is absent from every round.")
        game = with_context(set_up(forecasts.space, forecasts.experts, loss, prior), forecasts)
        require_scorable(forecasts, game)
        rows = forecasts._rows.mapped(partial(prepared, game.loss))
        return cls(forecasts._with(_rows=rows), game, schedule)

    @property
    def timing(self) -> Timing:
        return self.schedule.timing

    @property
    def revisions(self) -> Revisions | None:
        """The outcomes' earlier values, unless each is assumed known before the next round."""
        return None if self.timing.sequential else self.forecasts._revisions

    @cached_property
    def bound_loss(self) -> BoundLoss:
        return self.game.loss.bind(self.game.space)

    @read_only_property
    def context(self) -> dict[str, Integers]:
        return context_of(self.forecasts, self.game)

    def without_prior(self) -> "Backtest":
        """The same backtest from equal weights, as the plain average plays it."""
        if self.game.is_uniform:
            return self
        equal = as_prior(None, self.forecasts.experts)
        return attrs.evolve(self, game=attrs.evolve(self.game, prior=equal))

    def with_intervals(self, intervals: Any) -> "Backtest":
        """The same backtest, with these intervals around each prediction."""
        coverages = as_coverages(intervals, self.game.space)
        return self if coverages == self.coverages else attrs.evolve(self, coverages=coverages)

    def select(self, rounds: Integers) -> "Backtest":
        """The same backtest on some of its rounds."""
        schedule = attrs.evolve(self.schedule, forecasts=self.forecasts).select(rounds)
        return Backtest(schedule.forecasts, self.game, schedule, self.coverages)

    def play(self, rule: Rule, keep_weights: bool = False, n_jobs: int | None = None) -> Issued:
        """Play every series with a learner of its own."""
        require_attendance(self.forecasts, rule)
        if self.forecasts.series is not None and (count := workers(n_jobs)) > 1:
            parts = min(count, len(self.schedule.names))
            return self._play_apart(rule, keep_weights, n_jobs, parts)
        with progress(rule.name, self.steps) as advance:
            return self._play(rule, advance, keep_weights, holds_gil=True)

    def play_beside(self, rule: Rule, advance: Callable[[int], None]) -> Issued:
        """The same while other threads play, telling `advance` of the steps taken."""
        require_attendance(self.forecasts, rule)
        return self._play(rule, advance, keep_weights=False, holds_gil=False)

    def _play(
        self, rule: Rule, advance: Callable[[int], None], keep_weights: bool, holds_gil: bool
    ) -> Issued:
        forecasts, schedule = self.forecasts, self.schedule
        (together, packs), shape = schedule.packs, weight_shape(rule, self.game.space)
        bind = partial(bound_with_intervals, rule, self.game, self.coverages)
        player, count = Player(self.game, bind()), len(schedule.names)
        observed = forecasts.observed if self.revisions is None else forecasts.observed.copy()
        playback = Playback(
            forecasts._rows,
            observed,
            player.rule.memo_size,
            math.prod(shape),
            {**self.context, "together": together},
            keeps_memos=bool(self.coverages) or not self.timing.follows_rows,
            keeps_weights=keep_weights,
            holds_gil=holds_gil,
        )

        def learnt(state: RuleState) -> Any:
            return without_intervals(state).snapshot() if depends_on_state(rule) else None

        tallies, states = np.zeros((count, len(Tally._fields))), [None] * count
        if count == 1:
            player.rule.make_room(packs)
            playback.run(player, None if schedule.is_in_turn else schedule.order.steps, advance)
            tallies[0], states = player.tally, [learnt(player.rule)]
        elif depends_on_state(rule):
            keeping = KeepingStates(player, bind, packs, tallies, take=learnt)
            keeping.run(playback, schedule.order, advance, holds_gil)
            states = keeping.states
        else:
            Handover(player, bind, packs, tallies).run(playback, schedule.order, advance, holds_gil)
        if self.revisions is not None:
            handover = Handover(Player(self.game, bind()), bind, packs, np.zeros_like(tallies))
            play_as_released(schedule, self.revisions, observed, playback, handover, advance)
        weights = playback.weights.reshape(-1, *shape) if keep_weights else None
        ends = (
            ends_in(playback.memos, self.coverages)
            if self.coverages
            else np.empty((len(observed), 0))
        )
        return Issued(playback.predictions, tallies, states, ends, weights)

    @property
    def steps(self) -> int:
        """About how many events there are. Revised outcomes take several passes."""
        return 2 * len(self.forecasts) * (1 if self.revisions is None else _USUAL_PASSES)

    def _play_apart(self, rule: Rule, keep_weights: bool, n_jobs: int | None, parts: int) -> Issued:
        count, space = len(self.schedule.names), self.game.space
        shares = [np.flatnonzero(self.schedule.codes % parts == part) for part in range(parts)]
        tasks = [(self.select(rounds), rule, keep_weights) for rounds in shares]
        predictions, tallies = (
            np.empty((len(self.forecasts), space.width)),
            np.empty((count, len(Tally._fields))),
        )
        states, ends = [None] * count, np.empty((len(predictions), 2 * len(self.coverages)))
        shape = (len(self.forecasts._rows), *weight_shape(rule, space))
        weights = np.empty(shape) if keep_weights else None
        for part, issued in enumerate(spread(Backtest.play, tasks, n_jobs)):
            predictions[shares[part]], tallies[part::parts] = issued.predictions, issued.tallies
            states[part::parts], ends[shares[part]] = issued.states, issued.ends
            if weights is not None:
                weights[np.isin(self.forecasts.round_ids, shares[part])] = issued.weights
        return Issued(predictions, tallies, states, ends, weights)


def require_forecasts(given: object) -> None:
    if not isinstance(given, Forecasts):
        raise MarketmixError(
            f"Expected Forecasts, not {type(given).__name__}. Use mm.read_forecasts for "
            "a file or a frame, or mm.Forecasts(predictions, observed) for arrays."
        )


def require_scorable(forecasts: Forecasts, game: Game) -> None:
    """Refuse, by round, an outcome that the loss cannot score."""
    if objection := game.loss.objection(forecasts.observed):
        raise MarketmixError(f"{forecasts._locate(objection[0])}: {objection[1]}")
    if (earlier := forecasts._revisions) and (objection := game.loss.objection(earlier.outcomes)):
        place = forecasts._locate(earlier.rounds[objection[0]])
        raise MarketmixError(f"{place}, before its outcome was revised: {objection[1]}")


def require_attendance(forecasts: Forecasts, rule: Rule) -> None:
    """Refuse, by round and expert, an absence that the rule cannot take."""
    objection = rule.absence_objection()
    if objection and not (forecasts.is_dense and forecasts.confidence is None):
        round, expert = np.argwhere(forecasts._spread(forecasts._rows.trust, 0) < 1)[0]
        raise MarketmixError(f"{forecasts._locate(round, expert)}: {objection}")
