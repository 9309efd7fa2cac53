"""`Stream`: combine tables that arrive in batches, as one run over them all would."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from marketmix._atomic import FilePath
from marketmix._contracts.durations import Delay, as_delay
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Rule
from marketmix._contracts.schema import Schema
from marketmix._data.forecasts import Forecasts
from marketmix._data.identity import SERIES
from marketmix._data.known import as_first_known
from marketmix._data.schedule import Schedule
from marketmix._engine.backtest import require_attendance, require_forecasts, require_scorable
from marketmix._engine.game import DEFAULT_RULE, set_up, with_context
from marketmix._engine.intervals import as_coverages, by_coverage
from marketmix._errors import MarketmixError
from marketmix._live.batch import (
    Batch,
    columns_in,
    contradiction,
    require_same_kind,
    require_same_reading,
)
from marketmix._live.batch_replay import BatchReplay
from marketmix._live.combined import Combined, RowWeights, require_weights
from marketmix._live.fed_rounds import CLOCKS, StreamRecord
from marketmix._live.learner import Learner
from marketmix._live.learners import Learners
from marketmix._live.matching import Matching
from marketmix._live.saving import StateFiles
from marketmix._live.setup import Setup
from marketmix._locking import Synchronised, synchronised
from marketmix._plugins import resolve
from marketmix._report.progress import progress
from marketmix._report.text import listed
from marketmix._saved import locked

DEFAULT_WINDOW = 1000


class _Fed(NamedTuple):
    """Everything that feeding changes. It is replaced in one step, and never altered."""

    record: StreamRecord
    setup: Setup | None = None
    learners: Learners = Learners()


class Stream(Synchronised):
    """A learner for each series, and a memory of which rounds it has been fed.

    Feed it tables as they come. It learns each outcome once, and never before its time. Each call
    happens whole or not at all, whatever other threads or Ctrl-C do.

    Parameters
    ----------
    rule, loss, prior, sequential, delay, intervals
        As for `replay`.
    experts
        Experts who may appear only in later batches.
    window
        How many learnt rounds of each series to remember, besides the open ones.

    Examples
    --------
    >>> stream = Stream("mlpol")
    >>> week = Forecasts([[10.0, 14.0]], [None], rounds=["May"])
    >>> stream.feed(week).predictions
    array([12.])
    >>> week = Forecasts([[10.0, 14.0], [11.0, 16.0]], [14.0, None], rounds=["May", "June"])
    >>> stream.feed(week).predictions
    array([12., 16.])
    """

    def __init__(
        self,
        rule: str | Rule = DEFAULT_RULE,
        loss: str | Loss | None = None,
        *,
        experts: Iterable[Hashable] = (),
        prior: Any = None,
        sequential: bool = False,
        delay: Any = None,
        intervals: Iterable[float] | float | None = None,
        window: int = DEFAULT_WINDOW,
    ) -> None:
        if not isinstance(window, int | np.integer) or window < 1:
            raise MarketmixError(f"The window must be 1 or more rounds, not {window!r}.")
        self._rule: Rule = resolve(rule, "rule")
        self._loss: Loss | None = None if loss is None else resolve(loss, "loss")
        self._declared = (*experts, *(prior.keys() if hasattr(prior, "keys") else ()))
        self._prior, self._coverages, self._files = prior, as_coverages(intervals), StateFiles()
        self._fed = _Fed(StreamRecord(bool(sequential), as_delay(delay), int(window)))

    @property
    def rule(self) -> Rule:
        """The rule that each series follows."""
        return self._rule

    @property
    def loss(self) -> Loss | None:
        """The loss that it learns from; None until the first batch chooses a default."""
        return self._fed.setup.game.loss if self._fed.setup else self._loss

    @property
    def sequential(self) -> bool:
        """Whether each outcome is taken to be known before the next round."""
        return self._fed.record.sequential

    @property
    def delay(self) -> Delay | None:
        """How late an outcome comes where it has no resolved time."""
        return self._fed.record.delay

    @property
    def intervals(self) -> tuple[float, ...]:
        """The percentages that its intervals are to cover, if it gives any."""
        return self._fed.setup.coverages if self._fed.setup else self._coverages

    @property
    def window(self) -> int:
        """How many learnt rounds of each series are remembered."""
        return self._fed.record.window

    @property
    def schema(self) -> Schema | None:
        """The schema for reading the next batch, with `partial=True`; None before the first."""
        record, setup, learners = self._fed
        if setup is None:
            return None
        schema, space = record.schema or Schema(), setup.game.space
        fixed: dict[str, Any] = {
            "kind": space.kind,
            "delay": 0 if record.sequential else record.delay,
        }
        if space.kind == "samples":
            fixed["sample_count"] = space.width
        if space.outcomes:
            own = bool(space.own_widths)
            fixed |= {"own_outcomes": own or None, "outcomes": () if own else space.outcomes}
        if not (schema._is_long or space.levels):  # states of released formats list no columns
            listed_experts = {each.expert for each in schema.forecasts}
            fixed["pooled"] = [name for name in setup.experts if name not in listed_experts]
        if record.schema is None and len(record.rounds):  # new rules must not give it what it lacks
            fixed |= {
                "time": None if record.clock else (),
                "series": () if None in learners.series else None,
            }
        return attrs.evolve(schema, **fixed)

    @property
    def learners(self) -> dict[Hashable, Learner]:
        """A copy of each series' learner as it stands. Without series, the one key is None."""
        record, setup, learners = self._fed
        keys = record.open_keys()
        return {
            name: Learner._of(setup, learners.snapshot(at, keys))
            for at, name in enumerate(learners.series)
            if setup
        }

    @synchronised
    def feed(self, forecasts: Forecasts, *, keep_weights: bool = False) -> Combined:
        """Predict the rounds that are new, and learn each outcome once its time has come.

        Parameters
        ----------
        forecasts
            A batch, which may repeat earlier rounds or hold only their outcomes. Its rounds need
            names, or else times and whatever tells apart those that share a time.
        keep_weights
            Whether to keep the weights of the rounds that are predicted now, for `weights_frame`.
        """
        require_forecasts(forecasts)
        record, before, learners = self._fed
        if before and forecasts.kind == before.game.space.kind == "samples":
            forecasts = forecasts._with_draws(before.game.space.width)
        self._check(forecasts)
        if keep_weights:
            require_weights(self._rule)
        setup = self._setup_for(forecasts)
        # An outcome is learnt once, so a later revision would reach forecasts made before it.
        seen = forecasts if record.sequential else as_first_known(forecasts)
        batch = Batch(seen, setup, learners.series)
        if batch.has_forecasts:
            record = self._record_for(batch)
        matching = Matching(batch, record, learners.with_series(batch.series))
        replay = BatchReplay(matching, setup, keep_weights)
        with progress(setup.rule.name, 2 * len(forecasts)) as advance:
            played, record = replay.play(advance)
        learnt = int(played.tally.learnt.sum() - learners.tally.learnt.sum())
        combined = attrs.evolve(
            _combined(forecasts, replay, learnt, keep_weights),
            waiting=int((record.rounds.is_open & ~np.isnan(record.rounds.outcome)).sum()),
            joined=list(setup.experts[len(before.experts) :]) if before else [],
        )
        self._fed = _Fed(record, setup, played)
        return combined

    @synchronised
    def save(self, path: FilePath) -> None:
        """Write everything needed to carry on, as `Learner.save` does.

        Parameters
        ----------
        path
            The file, which `marketmix combine --state` can also use.
        """
        with locked(path):
            self._write(path)

    @classmethod
    def load(cls, path: FilePath, *, intervals: Iterable[float] | float | None = None) -> Self:
        """Carry on from a saved stream.

        Parameters
        ----------
        path
            A file from `save` or `marketmix combine --state`, or a learner with no round open.
        intervals
            Intervals to give from now on, if the stream has none. They learn from new rounds only.
        """
        files = StateFiles()
        with files.reading(path) as (setup, learners, record):
            if record is None and learners.keys:
                raise MarketmixError("it has rounds open without their times. Use Learner.load.")
            record = record or StreamRecord(False, None, DEFAULT_WINDOW).with_series(1, None)
            stream = cls(setup.rule)
            stream._fed = _Fed(record, setup, learners)
        stream._files = files
        if not setup.coverages and (coverages := as_coverages(intervals, setup.game.space)):
            none = np.full((len(record.rounds), 2 * len(coverages)), np.nan)
            rounds = attrs.evolve(
                record.rounds, prediction=np.hstack([record.rounds.prediction, none])
            )
            setup = attrs.evolve(setup, coverages=coverages)
            stream._fed = _Fed(record._replace(rounds=rounds), setup, learners)
        elif intervals is not None and as_coverages(intervals) != setup.coverages:
            raise MarketmixError(
                f"{path} gives intervals of {listed(setup.coverages)} per cent. Leave the option "
                "out to carry on, or start a new state."
            )
        return stream

    def _write(self, path: FilePath) -> None:
        record, setup, learners = self._fed
        if setup is None:
            raise MarketmixError("There is nothing to save until the stream has been fed.")
        self._files.write(path, setup, learners, record)

    def _check(self, forecasts: Forecasts) -> None:
        record, setup, learners = self._fed
        if setup:
            require_same_kind(forecasts, setup.game.space)
        elif not len(forecasts._rows):
            raise MarketmixError("The first batch of a stream needs forecasts, not outcomes alone.")
        if forecasts.time is None and not forecasts._is_named:
            raise MarketmixError(
                "A state needs a round name or a time for each round, to know which it has seen."
            )
        has_forecasts = len(forecasts._rows) > 0
        times = (
            forecasts.time if has_forecasts or forecasts.time is not None else forecasts.resolved
        )
        clock = None if times is None else str(times.dtype)
        if (
            len(record.rounds)
            and clock != record.clock
            and (has_forecasts or (clock and record.clock))
        ):
            theirs, ours = CLOCKS[clock], CLOCKS[record.clock]
            raise MarketmixError(f"These forecasts have {theirs}, but the state has {ours}.")
        if (
            has_forecasts
            and learners.series
            and (forecasts.series is None) != (None in learners.series)
        ):
            raise MarketmixError("Either both the forecasts and the state have series, or neither.")
        if forecasts.schema and record.schema:
            require_same_reading(forecasts.schema, record.schema)

    def _record_for(self, batch: Batch) -> StreamRecord:
        """The record, with the timing, the key and the schema of a batch that has forecasts."""
        record, forecasts = self._fed.record, batch.forecasts
        if record.key is not None and batch.key != record.key:
            ours, theirs = (
                listed(x for x in key if x != SERIES) for key in (batch.key, record.key)
            )
            raise contradiction(f"it knows a round by its {ours}, and the state by its {theirs}")
        timing = Schedule.of(forecasts, record.sequential, record.delay).timing
        record = record.with_series(len(batch.series), timing.clock)
        if (schema := forecasts.schema) is not None:
            # An expert may miss a batch, and the next may have outcomes or another sheet.
            held = record.schema or schema
            columns = tuple({x.heading: x for x in (*held.forecasts, *schema.forecasts)}.values())
            observed = schema.observed or held.observed or None
            schema = attrs.evolve(schema, forecasts=columns, observed=observed, sheet=None)
        return record._replace(delay=timing.delay, key=batch.key, schema=schema or record.schema)

    def _setup_for(self, forecasts: Forecasts) -> Setup:
        """The setup, grown to take in whatever is new in these forecasts."""
        setup, experts = self._fed.setup, forecasts._with_absentees(self._declared).experts
        if setup is None:
            game = set_up(forecasts.space, experts, self._loss, self._prior)
            game.loss.bind(game.space)  # a loss may refuse outcomes whose order nobody stated
            setup = Setup(
                experts, self._rule, game, coverages=as_coverages(self._coverages, game.space)
            )
        elif len(forecasts._rows) and (forecasts.space.own_widths or setup.game.space.own_widths):
            setup = setup.with_widths(forecasts.space.own_widths or [forecasts.space.width])
        setup = setup.with_experts(experts)
        require_scorable(forecasts, setup.game)
        if len(forecasts._rows):
            require_attendance(forecasts._with_absentees(setup.experts), self._rule)
        return attrs.evolve(setup, game=with_context(setup.game, forecasts))


def _combined(
    forecasts: Forecasts, replay: BatchReplay, learnt: int, keeps_weights: bool
) -> Combined:
    """The rounds that have a prediction, new or repeated, in the batch's own terms."""
    matching, batch, setup, given = replay.matching, replay.batch, replay.setup, forecasts.space
    is_placed = np.zeros(len(forecasts), bool)
    is_placed[matching.new] = is_placed[matching.repeated] = True
    rounds, predictions = np.empty(0, np.int64), np.empty((0, *given.shape))
    ends = np.empty((0, 2 * len(setup.coverages)))
    if batch.has_forecasts:
        columns = (
            np.arange(given.width) if batch.space.own_widths else columns_in(given, batch.space)
        )
        rounds = np.flatnonzero(is_placed)
        issued = replay.predictions()[rounds]
        predictions, ends = issued[:, columns].reshape(-1, *given.shape), issued[:, 1:]
    weights = None
    if keeps_weights:
        of_rows, experts, values = replay.weights()
        weights = RowWeights(np.searchsorted(rounds, of_rows), experts, setup.experts, values)
    has_resolved = forecasts.resolved is not None or not batch.has_forecasts
    timing = replay.timing if has_resolved else attrs.evolve(replay.timing, resolved=None)
    return Combined(
        forecasts if len(rounds) == len(forecasts) else forecasts.select(rounds),
        predictions,
        repr(setup.rule),
        repr(setup.game.loss),
        str(timing),
        new=len(matching.new),
        learnt=learnt,
        repeated=int(is_placed.sum()) - len(matching.new),
        skipped=int((~is_placed).sum()),
        first_skipped=None if is_placed.all() else forecasts._locate(int(is_placed.argmin())),
        revisions=[(forecasts._locate(at), what) for at, what in sorted(matching.revisions)],
        intervals=by_coverage(ends, setup.coverages),
        weights=weights,
    )
