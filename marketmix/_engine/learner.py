"""`Learner`: a rule that predicts and learns one round at a time."""

import math
from collections.abc import Hashable, Iterable
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats, Ids
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game, Guarantee, Rule, RuleState
from marketmix._contracts.space import Space, labels
from marketmix._display.text import counted
from marketmix._engine.cleaning import as_floats, clean
from marketmix._engine.desk import Desk, OpenRound, learn, predict_inbox
from marketmix._engine.loop import play
from marketmix._engine.setup import DEFAULT_RULE, guarantee, promised_range, set_up
from marketmix._errors import MarketmixError, unknown
from marketmix._native import unchecked
from marketmix._plugins import resolve


class Learner:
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
        self._desk.lay_out(everyone, self._desk.fallback, 1.0)
        unchecked(play)(self._desk, 0, 1)
        return self._desk.weights.copy()

    @property
    def guarantee(self) -> Guarantee:
        return guarantee(self.rule, self.game, self._stale, self._outside)

    @property
    def bound(self) -> Floats | None:
        """Theorem 2's limit on the regret to each expert so far; None if none applies."""
        return self.guarantee.bound

    @property
    def no_bound_reason(self) -> str | None:
        return self.guarantee.reason

    def predict(self, forecasts: Any, *, key: Hashable = None, confidence: Any = None) -> Any:
        """The combined forecast: a float for numbers, otherwise an array.

        `forecasts` has an entry per expert, NaN or None if absent, or is a mapping by name, in
        which a new name joins the pool. `confidence` is given in the same way. `key` names a
        round whose outcome comes later. Predicting an open round again replaces it.
        """
        if key is not None:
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
        game = attrs.evolve(
            self.game, prior=prior, has_grown=self.game.has_grown or self.rounds > 0
        )
        state = self.rule.bind(game)
        if self.rounds:
            state.restore(self.state.snapshot())
        self._clear_desk()
        fallback = self._desk.fallback
        self._seat(experts, game, state)
        self._desk.fallback = fallback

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
        return {name: held for name, held in vars(self).items() if not callable(held)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _predict=unchecked(predict_inbox), _learn=unchecked(learn))

    def _predict_quickly(self, forecasts: Any) -> bool:
        """The usual case, in which everyone is present and nothing is wrong."""
        try:
            if type(forecasts) is dict and len(forecasts) == len(self.experts):
                forecasts = list(map(forecasts.__getitem__, self.experts))
            elif type(forecasts) not in (np.ndarray, list, tuple):
                return False
            table = np.asarray(forecasts)
        except (KeyError, ValueError):
            return False
        if table.shape != self._shape or table.dtype.kind not in "fi" or self._needs_preparing:
            return False
        self._inbox[...] = table[:, None] if self._is_number else table
        return self._predict(self._desk)

    def _predict_carefully(self, forecasts: Any, confidence: Any, key: Hashable) -> None:
        given = self._by_name(forecasts, "forecasts")
        names, place = list(given), self._locate(key)
        rows = np.empty((len(names), self.game.space.width))
        for row, name in enumerate(names):
            rows[row] = self._as_row(given[name], f"{place}, expert {name!r}")
        trust = np.ones(len(names))
        if confidence is not None:
            trusted = self._by_name(confidence, "confidence")
            if strangers := trusted.keys() - given.keys() - self._positions.keys():
                raise unknown("expert in the confidence", min(strangers, key=str), self.experts)
            trust = as_floats([trusted.get(name, 1.0) for name in names], "confidence").ravel()
        rows, kept = clean(
            rows, trust, self.game.space, lambda at: f"{place}, expert {names[at]!r}"
        )
        assert kept is not None
        present = [names[row] for row in kept]
        if objection := self.rule.absence_objection():
            trusted = dict(zip(present, trust[kept], strict=True))
            if lacking := [name for name in self.experts if trusted.get(name) != 1]:
                raise MarketmixError(f"{place}, expert {lacking[0]!r}: {objection}")
        if newcomers := [name for name in present if name not in self._positions]:
            self.add_experts(newcomers)
        ids: Ids = np.array([self._positions[name] for name in present], np.uint32)
        order = np.argsort(ids)
        self._desk.lay_out(ids[order], self.loss.prepare(rows)[order], trust[kept][order])
        unchecked(play)(self._desk, 0, 1)

    def _by_name(self, given: Any, what: str) -> dict[Hashable, Any]:
        if hasattr(given, "items"):
            return dict(given.items())
        entries = list(given) if isinstance(given, Iterable) else [given]
        if len(entries) != len(self.experts):
            raise MarketmixError(
                f"Give {what} for each of the {counted(len(self.experts), 'expert')}, or a "
                f"mapping by name; got {len(entries):,}."
            )
        return dict(zip(self.experts, entries, strict=True))

    def _as_row(self, forecast: Any, place: str) -> Floats:
        space = self.game.space
        if hasattr(forecast, "items") and (parts := space.outcomes or space.levels):
            named = dict(forecast.items())
            if strangers := named.keys() - set(parts):
                raise MarketmixError(
                    f"{place}: {unknown('outcome', min(strangers, key=str), parts)}"
                )
            forecast = [named.get(part, 0.0 if space.outcomes else math.nan) for part in parts]
        row = as_floats(forecast, f"forecast for {place[0].lower()}{place[1:]}")
        if row.shape != self._shape[1:] and not (row.ndim == 0 and np.isnan(row)):
            raise MarketmixError(
                f"{place}: expected {counted(space.width, 'number')}, but got shape {row.shape}."
            )
        return row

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
