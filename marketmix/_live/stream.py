"""`Stream`: combine tables that arrive in batches, as one run over them all would."""

import itertools
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._atomic import FilePath
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Rule
from marketmix._data.details import TARGET
from marketmix._data.forecasts import Forecasts
from marketmix._data.known import as_first_known
from marketmix._data.schedule import Schedule
from marketmix._data.timing import Delay, as_delay
from marketmix._engine.backtest import require_attendance, require_forecasts, require_scorable
from marketmix._engine.game import DEFAULT_RULE, set_up, with_context
from marketmix._engine.player import Player
from marketmix._engine.rewinding import fresh_states
from marketmix._errors import MarketmixError
from marketmix._live.batch import Batch, columns_in, require_same_kind
from marketmix._live.catching_up import CatchUp
from marketmix._live.combined import Combined
from marketmix._live.fed_rounds import CLOCKS, FedRounds, StreamRecord
from marketmix._live.feed import Feed
from marketmix._live.learner import Learner
from marketmix._live.saving import StateFiles
from marketmix._live.setup import Setup
from marketmix._live.snapshot import Snapshot
from marketmix._locking import Synchronised, synchronised
from marketmix._plugins import resolve
from marketmix._report.progress import progress
from marketmix._saved import locked

DEFAULT_WINDOW = 1000


class _Fed(NamedTuple):
    """Everything that feeding changes. It is replaced in one step, and never altered."""

    record: StreamRecord
    setup: Setup | None = None
    snapshots: Mapping[Hashable, Snapshot] = {}


class Stream(Synchronised):
    """A learner for each series, and a memory of which rounds it has been fed.

    Feed it tables as they come. It learns each outcome once, and never before its time. Each call
    happens whole or not at all, whatever other threads or Ctrl-C do.

    Parameters
    ----------
    rule, loss, prior, sequential, delay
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
        window: int = DEFAULT_WINDOW,
    ) -> None:
        if not isinstance(window, int | np.integer) or window < 1:
            raise MarketmixError(f"The window must be 1 or more rounds, not {window!r}.")
        self._rule: Rule = resolve(rule, "rule")
        self._loss: Loss | None = None if loss is None else resolve(loss, "loss")
        self._declared = (*experts, *(prior.keys() if hasattr(prior, "keys") else ()))
        self._prior, self._files = prior, StateFiles()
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
    def window(self) -> int:
        """How many learnt rounds of each series are remembered."""
        return self._fed.record.window

    @property
    def learners(self) -> dict[Hashable, Learner]:
        """A copy of each series' learner as it stands. Without series, the one key is None."""
        _, setup, snapshots = self._fed
        return {name: Learner._of(setup, each) for name, each in snapshots.items() if setup}

    @synchronised
    def feed(self, forecasts: Forecasts) -> Combined:
        """Predict the rounds that are new, and learn each outcome once its time has come.

        Parameters
        ----------
        forecasts
            A batch, which may repeat earlier rounds or hold only their outcomes. Its rounds need
            names, or else times and whatever tells apart those that share a time.
        """
        require_forecasts(forecasts)
        record, before, snapshots = self._fed
        is_bare = forecasts._is_named and forecasts.time is None and not len(forecasts._rows)
        if is_bare and record.clock:  # the state has these rounds' times, so any will serve
            forecasts = forecasts._with(time=np.zeros(len(forecasts), record.clock))
        schedule = Schedule.of(forecasts, record.sequential, record.delay)
        self._check(forecasts, schedule.timing.clock)
        setup = self._setup_for(forecasts)
        # An outcome is learnt once, so a later revision would reach forecasts made before it.
        seen = forecasts if record.sequential else as_first_known(forecasts)
        batch, timing = Batch(seen, setup), schedule.timing
        feeds = {
            name: Feed(
                batch,
                rounds,
                snapshots.get(name, Snapshot()),
                record.series.get(name, FedRounds()),
                timing,
            )
            for name, rounds in schedule.series.items()
        }
        states, played = fresh_states(setup.rule, setup.game), dict[Hashable, Snapshot]()
        player = Player(setup.game, next(states))
        table = CatchUp(batch, list(feeds.values()), setup, timing, player.rule.memo_size)
        with progress(setup.rule.name, 2 * len(forecasts)) as advance:
            for name, feed in feeds.items():
                state = next(states) if played else player.rule
                played[name] = table.play(feed, player, state, record.window, advance)
        series = {**record.series, **{name: feed.fed for name, feed in feeds.items()}}
        record = record._replace(series=series, clock=timing.clock, delay=timing.delay)
        rounds, predictions = _issued(batch, feeds.values(), table.playback.predictions)
        new = sum(len(feed.new) for feed in feeds.values())
        repeated = sum(len(feed.repeated) for feed in feeds.values())
        combined = Combined(
            forecasts if len(rounds) == len(forecasts) else forecasts.select(rounds),
            predictions,
            repr(setup.rule),
            repr(setup.game.loss),
            str(timing),
            new=new,
            learnt=sum(
                played[name].tally.learnt - feed.snapshot.tally.learnt
                for name, feed in feeds.items()
            ),
            waiting=len(record.outcomes_held()),
            repeated=repeated,
            skipped=len(forecasts) - new - repeated,
            revisions=[
                (forecasts._locate(at), what)
                for feed in feeds.values()
                for at, what in feed.revisions
            ],
            joined=list(setup.experts[len(before.experts) :]) if before else [],
        )
        self._fed = _Fed(record, setup, {**snapshots, **played})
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
    def load(cls, path: FilePath) -> Self:
        """Carry on from a saved stream.

        Parameters
        ----------
        path
            A file from `save` or `marketmix combine --state`, or a learner with no round open.
        """
        files = StateFiles()
        with files.reading(path) as (setup, snapshots, record):
            if record is None and snapshots[0].open:
                raise MarketmixError("it has rounds open without their times. Use Learner.load.")
            record = record or StreamRecord(False, None, DEFAULT_WINDOW, None, {None: FedRounds()})
            stream = cls(setup.rule)
            stream._fed = _Fed(record, setup, dict(zip(record.series, snapshots, strict=True)))
        stream._files = files
        return stream

    def _write(self, path: FilePath) -> None:
        record, setup, snapshots = self._fed
        if setup is None:
            raise MarketmixError("There is nothing to save until the stream has been fed.")
        self._files.write(path, setup, list(snapshots.values()), record)

    def _check(self, forecasts: Forecasts, clock: str | None) -> None:
        record, setup, snapshots = self._fed
        if setup:
            require_same_kind(forecasts, setup.game.space)
        elif not len(forecasts._rows):
            raise MarketmixError("The first batch of a stream needs forecasts, not outcomes alone.")
        if forecasts.time is None and not forecasts._is_named:
            raise MarketmixError(
                "A state needs a round name or a time for each round, to know which it has seen."
            )
        has_history = any(each.open or each.recent for each in record.series.values())
        if has_history and clock != record.clock:
            theirs, ours = CLOCKS[clock], CLOCKS[record.clock]
            raise MarketmixError(f"These forecasts have {theirs}, but the state has {ours}.")
        if snapshots and (forecasts.series is None) != (None in snapshots):
            raise MarketmixError("Either both the forecasts and the state have series, or neither.")
        if _lacks_a_time(forecasts, record):
            raise MarketmixError(
                "These forecasts have one time, but the state knows its rounds by two: when each "
                "was made and what time it is for. Add the missing column, such as cutoff, or "
                "give this file together with the backtest file."
            )

    def _setup_for(self, forecasts: Forecasts) -> Setup:
        """The setup, grown to take in whatever is new in these forecasts."""
        setup, experts = self._fed.setup, forecasts._with_absentees(self._declared).experts
        if setup is None:
            game = set_up(forecasts.space, experts, self._loss, self._prior)
            game.loss.bind(game.space)  # a loss may refuse outcomes whose order nobody stated
            setup = Setup(experts, self._rule, game)
        elif len(forecasts._rows) and (forecasts.space.own_widths or setup.game.space.own_widths):
            setup = setup.with_widths(forecasts.space.own_widths or [forecasts.space.width])
        setup = setup.with_experts(experts)
        require_scorable(forecasts, setup.game)
        if len(forecasts._rows):
            require_attendance(forecasts._with_absentees(setup.experts), self._rule)
        return attrs.evolve(setup, game=with_context(setup.game, forecasts))


def _issued(batch: Batch, feeds: Iterable[Feed], played: Floats) -> tuple[Integers, Floats]:
    """The rounds that have a prediction, new or repeated, and those in the batch's own terms."""
    given = batch.forecasts.space
    if not len(batch.rows):  # outcomes alone, which may be listed among any others
        return np.empty(0, np.int64), np.empty((0, *given.shape))
    predictions, is_issued = played[: len(batch.forecasts)], np.zeros(len(batch.forecasts), bool)
    for feed in feeds:
        is_issued[feed.new] = is_issued[feed.repeated] = True
        rounds, earlier = feed.unchanged
        predictions[rounds, : earlier.shape[1]] = earlier
        for round, (prediction, columns) in feed.revisited.items():
            predictions[round, : len(columns)] = prediction[columns]
    columns = np.arange(given.width) if batch.space.own_widths else columns_in(given, batch.space)
    return np.flatnonzero(is_issued), predictions[is_issued][:, columns].reshape(-1, *given.shape)


def _lacks_a_time(forecasts: Forecasts, record: StreamRecord) -> bool:
    """Whether new rounds would be filed under a time at which their outcomes cannot find them."""
    keys = forecasts.keys
    if keys is None or TARGET in keys or forecasts.resolved is not None or not len(forecasts._rows):
        return False
    firsts = [
        keys
        for fed in record.series.values()
        for keys in (
            *fed.recent.keys[:1],
            *(x.keys for x in itertools.islice(fed.open.values(), 1)),
        )
    ]
    return bool(firsts) and all(TARGET in (keys or ()) for keys in firsts)
