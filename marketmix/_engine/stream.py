"""`Stream`: combine tables that arrive in pieces, as one run over them all would."""

import copy
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from marketmix._atomic import FilePath
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Rule
from marketmix._display.progress import progress
from marketmix._engine import saving
from marketmix._engine.backtest import Backtest
from marketmix._engine.combined import Combined
from marketmix._engine.feed import Feed
from marketmix._engine.forecasts import Forecasts
from marketmix._engine.journal import Journal
from marketmix._engine.learner import Learner
from marketmix._engine.piece import Piece, columns_in
from marketmix._engine.setup import DEFAULT_RULE
from marketmix._engine.timing import Delay, as_delay, spell_delay
from marketmix._errors import MarketmixError
from marketmix._plugins import resolve

DEFAULT_WINDOW = 1000
_CLOCKS = {None: "no times", "datetime64[us]": "dates", "float64": "numbers for times"}


class Stream:
    """A learner for each series, and a memory of which rounds it has been fed.

    It remembers open rounds, and the last `window` learnt ones of each series. `experts` declares
    experts who may appear only later. The other arguments are those of `replay`.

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
        self.rule: Rule = resolve(rule, "rule")
        self.loss: Loss | None = None if loss is None else resolve(loss, "loss")
        self.declared: tuple[Hashable, ...] = (
            *experts,
            *(prior.keys() if hasattr(prior, "keys") else ()),
        )
        self.sequential: bool = bool(sequential)
        self.delay: Delay | None = as_delay(delay)
        self.window: int = int(window)
        self.learners: dict[Hashable, Learner] = {}  # by series; the key is None without series
        self._journals: dict[Hashable, Journal] = {}
        self._prior: Any = prior
        self._files: saving.Files = saving.Files()
        self._clock: str | None = None

    def feed(self, forecasts: Forecasts) -> Combined:
        """Predict the rounds that are new, and learn each outcome once its time has come.

        If this raises, the stream is as it was.
        """
        if self.learners and isinstance(forecasts, Forecasts):  # before the loss can object
            columns_in(forecasts.space, next(iter(self.learners.values())).game.space)
        backtest = Backtest.of(forecasts, self.loss, None, self.sequential, self.delay)
        forecasts = forecasts.with_absentees(self.declared)
        self._check(forecasts)
        learners, joined = self._learners_for(forecasts, backtest)
        model = next(iter(learners.values()))
        whole_pool = forecasts.with_absentees(model.experts)
        Backtest(whole_pool, backtest.game, backtest.timing).require_attendance(self.rule)
        piece = Piece(forecasts, model.experts, model.game.space, model.loss)
        journals, feeds, learnt = dict(self._journals), [], 0
        with progress(self.rule.name, len(forecasts)) as advance:
            for name, rounds in backtest.series.items():
                journals[name] = copy.deepcopy(journals.get(name, Journal()))
                feeds.append(feed := Feed(piece, learners[name], journals[name], backtest.timing))
                before = feed.learner.rounds
                feed.sort(rounds.tolist())
                feed.play(self.window, advance)
                learnt += feed.learner.rounds - before
        self.learners, self._journals, self.loss = learners, journals, model.loss
        self._clock, self.delay = _clock(forecasts), backtest.timing.delay
        issued = dict(sorted(pair for feed in feeds for pair in feed.predictions.items()))
        table = np.array([*issued.values()]).reshape(-1, model.game.space.width)[:, piece.columns]
        new = sum(len(feed.new) for feed in feeds)
        return Combined(
            forecasts.select(np.array([*issued], int)),
            table[:, 0] if forecasts.kind == "numbers" else table,
            repr(self.rule),
            repr(self.loss),
            str(backtest.timing),
            new=new,
            learnt=learnt,
            waiting=sum(
                entry.is_resolved for each in journals.values() for entry in each.open.values()
            ),
            repeated=len(issued) - new,
            skipped=len(forecasts) - len(issued),
            revisions=[
                (forecasts.locate(at), what) for feed in feeds for at, what in feed.revisions
            ],
            joined=joined,
        )

    def agrees_with(self, other: "Stream", setting: str) -> bool:
        """Whether a stream that has not been fed was set up like this one, in one respect."""
        if setting != "prior":
            return repr(getattr(self, setting)) == repr(getattr(other, setting))
        model = next(iter(self.learners.values()))
        held = dict(zip(model.experts, model.game.prior, strict=True))
        ours = np.array([held.get(name, np.nan) for name in other._prior])
        theirs = np.array([*other._prior.values()], np.float64)
        return np.allclose(ours * theirs.sum(), theirs * ours.sum(), rtol=1e-9, atol=0)

    def save(self, path: FilePath) -> None:
        """Write the state as `Learner.save` does."""
        with saving.locked(path):
            self.save_while_locked(path)

    def save_while_locked(self, path: FilePath) -> None:
        """`save`, for a caller that has held the lock since before it loaded."""
        if not self.learners:
            raise MarketmixError("There is nothing to save until the stream has been fed.")
        timing = {
            "clock": self._clock,
            "sequential": self.sequential,
            "delay": spell_delay(self.delay),
        }
        series = [
            {"name": saving.pack_label(name), **self._journals[name].to_record()}
            for name in self.learners
        ]
        learners = [learner.to_record() for learner in self.learners.values()]
        self._files.write(
            path, {**timing, "window": self.window, "learners": learners, "series": series}
        )

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Carry on from `save`, or from a learner that was saved with no round open."""
        files = saving.Files()
        with files.reading(path) as body:
            learners = [Learner.from_record(record) for record in body["learners"]]
            timing = {
                name: body[name] for name in ("sequential", "delay", "window") if name in body
            }
            stream = cls(learners[0].rule, learners[0].loss, **timing)
            stream._files, stream._clock = files, body.get("clock")
            if (
                stream._clock not in _CLOCKS
                or len({(each.experts, each.game.space) for each in learners}) > 1
            ):
                raise ValueError("its series do not agree")
            if "series" not in body and learners[0].open_rounds:
                raise MarketmixError("it has rounds open without their times. Use Learner.load.")
            records = body.get("series", [{"name": None, **Journal().to_record()}])
            for learner, record in zip(learners, records, strict=True):
                name = saving.unpack_label(record["name"])
                journal = Journal.from_record(record, learner.game.space, stream._clock)
                if set(journal.open) != set(learner.open_rounds):
                    raise ValueError("its open rounds do not agree")
                stream.learners[name], stream._journals[name] = learner, journal
        return stream

    def _check(self, forecasts: Forecasts) -> None:
        if forecasts.time is None and not forecasts.has_round_names:
            raise MarketmixError(
                "A state needs a round name or a time for each round, to know which it has seen."
            )
        has_history = any(journal.open or journal.recent for journal in self._journals.values())
        if has_history and _clock(forecasts) != self._clock:
            theirs, ours = _CLOCKS[_clock(forecasts)], _CLOCKS[self._clock]
            raise MarketmixError(f"These forecasts have {theirs}, but the state has {ours}.")
        if self.learners and (forecasts.series is None) != (None in self.learners):
            raise MarketmixError("Either both the forecasts and the state have series, or neither.")

    def _learners_for(
        self, forecasts: Forecasts, backtest: Backtest
    ) -> tuple[dict[Hashable, Learner], list[Hashable]]:
        """Copies of the learners that will change, with any new experts and series; who joined."""
        model = next(iter(self.learners.values()), None)
        known = set(model.experts if model else forecasts.experts)
        joined = [name for name in forecasts.experts if name not in known]
        learners = dict(self.learners)
        for name in learners.keys() if joined else learners.keys() & backtest.series.keys():
            learners[name] = model = copy.deepcopy(learners[name])
            if joined:
                model.add_experts(joined)
        if model:
            experts, game, prior = model.experts, model.game, model.game.prior
        else:
            experts, game, prior = forecasts.experts, backtest.game, self._prior
        space = saving.space_arguments(game.space)
        game.loss.bind(game.space)  # a loss may refuse outcomes whose order nobody stated
        for name in backtest.series:
            if name not in learners:
                learners[name] = Learner(
                    experts, rule=self.rule, loss=game.loss, prior=prior, **space
                )
        return learners, joined


def _clock(forecasts: Forecasts) -> str | None:
    return None if forecasts.time is None else str(forecasts.time.dtype)
