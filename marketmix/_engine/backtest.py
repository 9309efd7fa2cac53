"""`Backtest`: forecasts, a loss and a timing, made ready for any number of rules to play."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._contracts.loss import BoundLoss
from marketmix._contracts.rule import Game, Rule
from marketmix._display.progress import progress
from marketmix._engine.forecasts import Forecasts
from marketmix._engine.loop import Playback
from marketmix._engine.rewinding import fresh_states
from marketmix._engine.setup import as_prior, set_up
from marketmix._engine.timing import Timing, as_delay, count_stale
from marketmix._errors import MarketmixError
from marketmix._parallel import spread, workers


class Issued(NamedTuple):
    """A row of predictions per round and, if asked for, a weight per row of forecasts."""

    predictions: Floats
    weights: Floats | None


@attrs.frozen(eq=False, slots=False)
class Backtest:
    """Everything about a replay except its rule."""

    forecasts: Forecasts
    game: Game
    timing: Timing

    @classmethod
    def of(
        cls, forecasts: Forecasts, loss: object, prior: Any, sequential: bool, delay: Any
    ) -> "Backtest":
        """Check a user's arguments against the forecasts."""
        if not isinstance(forecasts, Forecasts):
            raise MarketmixError(
                f"Expected Forecasts, not {type(forecasts).__name__}. Use mm.read_forecasts for "
                "a file or a frame, or mm.Forecasts(predictions, observed) for arrays."
            )
        game = set_up(forecasts.space, forecasts.experts, loss, prior)
        if objection := game.loss.objection(forecasts.observed):
            raise MarketmixError(f"{forecasts.locate(objection[0])}: {objection[1]}")
        wait = forecasts.delay if delay is None and not sequential else as_delay(delay)
        timing = Timing(forecasts.time, forecasts.resolved, wait, sequential)
        return cls(forecasts.with_values(game.loss.prepare(forecasts.values)), game, timing)

    @cached_property
    def bound_loss(self) -> BoundLoss:
        return self.game.loss.bind(self.game.space)

    @cached_property
    def series(self) -> dict[Hashable, Integers]:
        """Each series' rounds, in order of first appearance. Without series there is one: None."""
        if self.forecasts.series is None:
            return {None: np.arange(len(self.forecasts))}
        names = self.forecasts.series.tolist()
        positions = {name: at for at, name in enumerate(dict.fromkeys(names))}
        codes = np.fromiter(map(positions.__getitem__, names), np.int64, len(names))
        groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        return dict(zip(positions, groups, strict=True))

    @cached_property
    def schedules(self) -> list[Integers] | None:
        """Each series' events, or None if the rows are simply played in turn."""
        if self.forecasts.series is None and self.timing.follows_rows:
            return None
        is_resolved = ~np.isnan(self.forecasts.observed)
        return [self.timing.events(rounds, is_resolved) for rounds in self.series.values()]

    @cached_property
    def stale(self) -> int:
        """How many rounds had to be predicted while an outcome learnt before theirs was due."""
        return 0 if self.timing.follows_rows else sum(map(count_stale, self.schedules or ()))

    def without_prior(self) -> "Backtest":
        """The same backtest from equal weights, as the plain average plays it."""
        if self.game.is_uniform:
            return self
        equal = as_prior(None, self.forecasts.experts)
        return attrs.evolve(self, game=attrs.evolve(self.game, prior=equal))

    def select(self, rounds: Integers) -> "Backtest":
        """The same backtest on some of its rounds."""
        part = self.forecasts.select(rounds)
        timing = attrs.evolve(self.timing, time=part.time, resolved=part.resolved)
        return Backtest(part, self.game, timing)

    def play(self, rule: Rule, keep_weights: bool = False, n_jobs: int | None = None) -> Issued:
        """Play every series with a learner of its own."""
        self.require_attendance(rule)
        if self.forecasts.series is not None and (count := workers(n_jobs)) > 1:
            return self._play_apart(rule, keep_weights, n_jobs, min(count, len(self.series)))
        forecasts = self.forecasts
        playback = Playback(forecasts.space, len(forecasts.experts), len(forecasts))
        playback.offsets, playback.forecasts = forecasts.offsets, forecasts.values
        playback.observed = forecasts.observed
        if not forecasts.is_dense:
            playback.experts, playback.experts_per_row = forecasts.expert_ids, True
        if forecasts.confidence is not None:
            playback.confidence, playback.confidence_per_row = forecasts.confidence, True
        if keep_weights:
            playback.weights, playback.weights_per_row = np.zeros(len(forecasts.values)), True
        open_rounds = 1 if self.timing.follows_rows else len(forecasts)
        schedules = self.schedules or [playback.events]
        steps = [len(events) or 2 * len(forecasts) for events in schedules]
        with progress(rule.name, sum(steps)) as advance:
            states = fresh_states(rule, self.game)
            for playback.events, count, state in zip(schedules, steps, states, strict=False):
                playback.seat(state, open_rounds)
                playback.run(count, advance)
        return Issued(playback.predictions, playback.weights if keep_weights else None)

    def _play_apart(self, rule: Rule, keep_weights: bool, n_jobs: int | None, parts: int) -> Issued:
        groups = list(self.series.values())
        shares = [np.sort(np.concatenate(groups[part::parts])) for part in range(parts)]
        tasks = [(self.select(rounds), rule, keep_weights) for rounds in shares]
        predictions = np.empty((len(self.forecasts), self.game.space.width))
        weights = np.empty(len(self.forecasts.values)) if keep_weights else None
        for rounds, issued in zip(shares, spread(Backtest.play, tasks, n_jobs), strict=True):
            predictions[rounds] = issued.predictions
            if weights is not None:
                weights[np.isin(self.forecasts.round_ids, rounds)] = issued.weights
        return Issued(predictions, weights)

    def require_attendance(self, rule: Rule) -> None:
        """Refuse, by round and expert, an absence that the rule cannot take."""
        forecasts, objection = self.forecasts, rule.absence_objection()
        if objection and not (forecasts.is_dense and forecasts.confidence is None):
            trust = forecasts.confidence
            attendance = forecasts.spread(
                np.ones(len(forecasts.values)) if trust is None else trust, 0
            )
            round, expert = np.argwhere(attendance < 1)[0]
            raise MarketmixError(f"{forecasts.locate(round, expert)}: {objection}")
