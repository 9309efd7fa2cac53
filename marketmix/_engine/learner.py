"""`Learner`: a rule that predicts and learns one round at a time."""

from collections.abc import Hashable, Iterable
from typing import Any, Self

import attrs
import numpy as np

from marketmix._arrays import Floats, Ids
from marketmix._atomic import FilePath
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game, Guarantee, Rule, RuleState
from marketmix._contracts.space import Space, labels
from marketmix._display.text import counted
from marketmix._engine import saving
from marketmix._engine.advice import have_labels, read_advice
from marketmix._engine.desk import Desk, OpenRound, learn, predict_inbox
from marketmix._engine.setup import DEFAULT_RULE, Guaranteed, guarantee, promised_range, set_up
from marketmix._errors import MarketmixError, unknown
from marketmix._native import unchecked
from marketmix._plugins import resolve


class Learner(Guaranteed):
    """Combines forecasts as they come. It issues what `replay` would, from the same loop.

    `experts` and `outcomes` are names or counts. Without `outcomes` the forecasts are numbers,
    or quantiles at the levels in `quantiles`.

    >>> learner = Learner(["elo", "raptor"], outcomes=["win", "loss"], rule="bayes")
    >>> learner.predict([[0.6, 0.4], [0.9, 0.1]])
    array([0.75, 0.25])
    >>> learner.update("win")
    >>> learner.weights
    array([0.4, 0.6])
    """

    def __init__(
        self,
        experts: int | Iterable[Hashable],
        outcomes: int | Iterable[Hashable] | None = None,
        *,
        quantiles: Iterable[float] | None = None,
        rule: str | Rule = DEFAULT_RULE,
        loss: str | Loss | None = None,
        prior: Any = None,
    ) -> None:
        names = labels("experts", experts)
        self.rule: Rule = resolve(rule, "rule")
        game = set_up(Space.of(outcomes, quantiles), names, loss, prior)
        self._seat(names, game, self.rule.bind(game))
        self.rounds = 0  # how many outcomes have been learnt
        # An open round is filed with the count of outcomes learnt when it was predicted.
        self._filed: dict[Hashable, tuple[OpenRound, int]] = {}
        self._on_desk = False  # whether the round without a key is open, and not filed
        self._stale = self._outside = 0
        self._has_inherited = False
        self._lost_bound: str | None = None
        self._files = saving.Files()

    def __repr__(self) -> str:
        return (
            f"Learner({self.rule}, {self.loss} loss, {counted(len(self.experts), 'expert')}, "
            f"{counted(self.rounds, 'round')} learnt, {len(self.open_rounds):,} open)"
        )

    @property
    def loss(self) -> Loss:
        return self.game.loss

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        return self.game.space.outcomes

    @property
    def state(self) -> RuleState:
        """What the rule has learnt."""
        return self._desk.rule

    @property
    def open_rounds(self) -> list[Hashable]:
        """The keys of the rounds that await an outcome. A round without a key shows as None."""
        return [*self._filed, *[None] * self._on_desk]

    @property
    def weights(self) -> Floats:
        """The weights that the next prediction would use if every expert were present."""
        self._clear_desk()
        everyone = np.arange(len(self.experts), dtype=np.uint32)
        self._desk.predict(everyone, self._desk.fallback, 1.0)
        return self._desk.weights.copy()

    @property
    def guarantee(self) -> Guarantee:
        if self._lost_bound:
            return Guarantee(reason=self._lost_bound)
        return guarantee(self.rule, self.game, self._stale, self._outside)

    def predict(self, forecasts: Any, *, key: Hashable = None, confidence: Any = None) -> Any:
        """The combined forecast: a float for numbers, otherwise an array.

        `forecasts` has an entry per expert, NaN or None if absent, or is a mapping by name, in
        which a new name joins the pool. `confidence` is given in the same way. `key` names a
        round whose outcome comes later. Predicting an open round again replaces it.
        """
        if key is not None:
            if not isinstance(key, Hashable):
                raise MarketmixError(f"A round's key must be hashable, such as text, not {key!r}.")
            self._clear_desk()
        if not (confidence is None and self._predict_quickly(forecasts)):
            self._predict_carefully(forecasts, confidence, key)
        if key is not None:
            self._filed[key] = self._desk.put_away(), self.rounds
        else:
            self._on_desk = True
            if self._filed:
                self._filed.pop(None, None)
        return self._issued.item() if self._is_number else self._issued[0].copy()

    def update(self, outcome: Any, *, key: Hashable = None) -> None:
        """Learn from a round's outcome: a label or an index, or the number observed."""
        code = self.game.space.encode(outcome)
        if self._may_object and (objection := self.loss.objection(np.array([code]))):
            raise MarketmixError(f"{self._locate(key)}: {objection[1]}")
        if key is None and self._on_desk:
            self._learn(self._desk, code)
            self._on_desk = False
        else:
            if key not in self._filed:
                raise self._not_open(key)
            self._clear_desk()
            round, learnt_before = self._filed[key]
            self._desk.take_out(round)
            self._learn(self._desk, code)
            self._stale += learnt_before != self.rounds
            del self._filed[key]
        self.rounds += 1
        self._outside += not self._low <= code <= self._high

    def discard(self, key: Hashable = None) -> None:
        """Forget an open round that will never have an outcome."""
        self._clear_desk()
        if self._filed.pop(key, None) is None:
            raise self._not_open(key)

    def add_experts(self, names: Iterable[Hashable]) -> None:
        """Let experts join, each with the mean prior weight and no history."""
        experts = labels("experts", [*self.experts, *labels("experts", names)])
        if objection := self.rule.absence_objection():
            raise MarketmixError(f"The expert {experts[-1]!r} cannot join: {objection}")
        prior = np.full(len(experts), 1 / len(experts))
        if not self.game.is_uniform:
            prior[: len(self.experts)] = self.game.prior * len(self.experts) / len(experts)
        has_history = self.rounds > 0 or self._has_inherited
        game = attrs.evolve(self.game, prior=prior, has_grown=has_history)
        state = self.rule.bind(game)
        if has_history:
            state.restore(self.state.snapshot(), has_grown=True)
        self._clear_desk()
        fallback = self._desk.fallback
        self._seat(experts, game, state)
        self._desk.fallback = fallback

    def save(self, path: FilePath) -> None:
        """Write everything needed to carry on, as versioned JSON, replacing the file atomically.

        If someone else has changed the file since this learner loaded or saved it, this refuses.
        """
        with saving.locked(path):
            self._files.write(path, {"learners": [self.to_record()]})

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Carry on from `save`, or from the state of `marketmix combine` if it has one series."""
        files = saving.Files()
        with files.reading(path) as body:
            if len(body["learners"]) != 1:
                raise MarketmixError("it holds a learner for each series. Use mm.Stream.load.")
            learner = cls.from_record(body["learners"][0])
            for key, outcome in saving.outcomes_held(body):
                learner.update(learner.game.space.decode(outcome), key=key)
        learner._files = files
        return learner

    def to_record(self) -> dict[str, Any]:
        """The learner as plain data."""
        self._clear_desk()
        return {
            **saving.game_record(self.experts, self.rule, self.game),
            "state": self.state.snapshot(),
            "fallback": self._desk.fallback,
            "counts": {"rounds": self.rounds, "stale": self._stale, "outside": self._outside},
            "inherited": {"no_bound_reason": self._lost_bound} if self._has_inherited else None,
            "open": [
                {"key": saving.pack_label(key), "learnt_before": before, **round._asdict()}
                for key, (round, before) in self._filed.items()
            ],
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """The inverse of `to_record`."""
        experts, rule, game = saving.game_from(record)
        learner = cls(experts, rule=rule, loss=game.loss, **saving.space_arguments(game.space))
        learner._seat(experts, game, rule.bind(game))
        learner.state.restore(record["state"])
        learner._desk.fallback[:] = np.array(record["fallback"], float).reshape(game.space.width)
        counts = (int(record["counts"][name]) for name in ("rounds", "stale", "outside"))
        learner.rounds, learner._stale, learner._outside = counts
        if record["inherited"]:
            learner.inherit(record["inherited"]["no_bound_reason"])
        for entry in record["open"]:
            round = learner._desk.check(entry)
            learner._filed[saving.unpack_label(entry["key"])] = round, int(entry["learnt_before"])
        return learner

    def inherit(self, no_bound_reason: str | None) -> None:
        """Take note that `state` was set from outside, perhaps in a way that voids the bound."""
        self._has_inherited, self._lost_bound = True, no_bound_reason

    def issue(self, key: Hashable, experts: Ids, forecasts: Floats, confidence: Any) -> Floats:
        """`predict` for rows of a `Forecasts`, which need no checking, in order of expert."""
        self._clear_desk()
        self._desk.predict(experts, forecasts, confidence)
        round, _ = self._filed[key] = self._desk.put_away(), self.rounds
        return round.prediction

    def advice(self, key: Hashable) -> tuple[Ids, Floats, Floats]:
        """What an open round was predicted from, as `issue` took it."""
        round, _ = self._filed[key]
        return round.experts, round.forecasts, round.confidence

    def is_current(self, key: Hashable) -> bool:
        """Whether nothing has been learnt since this open round was predicted."""
        return key in self._filed and self._filed[key][1] == self.rounds

    def _seat(self, experts: tuple[Hashable, ...], game: Game, state: RuleState) -> None:
        """Take up a pool of experts, and look up once what each call would otherwise."""
        self.experts, self.game, self._desk = experts, game, Desk(game, state)
        self._positions = {name: position for position, name in enumerate(experts)}
        self._inbox, self._issued = self._desk.inbox, self._desk.predictions
        self._is_number = game.space.kind == "numbers"
        self._shape = self._inbox.shape[:1] if self._is_number else self._inbox.shape
        self._low, self._high = promised_range(game.loss)
        probe = np.full((1, game.space.width), 1 / game.space.width)
        self._needs_preparing = game.loss.prepare(probe) is not probe
        self._may_object = type(game.loss).objection is not Loss.objection
        self._predict, self._learn = unchecked(predict_inbox), unchecked(learn)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predict": None, "_learn": None}  # entry points stay in one process

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _predict=unchecked(predict_inbox), _learn=unchecked(learn))

    def _predict_quickly(self, forecasts: Any) -> bool:
        """The usual case, in which everyone is present and nothing is wrong."""
        try:
            if type(forecasts) is dict and len(forecasts) == len(self.experts):
                forecasts = list(map(forecasts.__getitem__, self.experts))
            elif type(forecasts) not in (np.ndarray, list, tuple):
                return False
            if not (self._is_number or type(forecasts) is np.ndarray) and have_labels(forecasts):
                return False
            table = np.asarray(forecasts)
        except (KeyError, ValueError):
            return False
        if table.shape != self._shape or table.dtype.kind not in "fi" or self._needs_preparing:
            return False
        self._inbox[...] = table[:, None] if self._is_number else table
        return self._predict(self._desk)

    def _predict_carefully(self, forecasts: Any, confidence: Any, key: Hashable) -> None:
        place = self._locate(key)
        present, rows, trust = read_advice(
            forecasts, confidence, self._positions, self.game.space, place
        )
        if objection := self.rule.absence_objection():
            trusted = dict(zip(present, trust, strict=True))
            if lacking := [name for name in self.experts if trusted.get(name) != 1]:
                raise MarketmixError(f"{place}, expert {lacking[0]!r}: {objection}")
        if newcomers := [name for name in present if name not in self._positions]:
            self.add_experts(newcomers)
        ids: Ids = np.array([self._positions[name] for name in present], np.uint32)
        order = np.argsort(ids)
        self._desk.predict(ids[order], self.loss.prepare(rows)[order], trust[order])

    def _clear_desk(self) -> None:
        if self._on_desk:
            self._filed[None], self._on_desk = (self._desk.put_away(), self.rounds), False

    def _locate(self, key: Hashable) -> str:
        return f"Round {self.rounds if key is None else key!r}"

    def _not_open(self, key: Hashable) -> MarketmixError:
        if not self.open_rounds:
            return MarketmixError("No round is open: call predict before update.")
        if key is None:
            return MarketmixError(f"Name the round with key=, such as {self.open_rounds[0]!r}.")
        return unknown("open round", key, self.open_rounds)
