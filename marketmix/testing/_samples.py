"""Seeded inputs, and the two ways of playing them."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.loss import Loss, PointLoss
from marketmix._contracts.rule import Rule
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._derive.formula import scattered
from marketmix._engine.replay import replay
from marketmix._engine.run import Run
from marketmix._errors import MarketmixError
from marketmix._live.learner import Learner
from marketmix.testing._claims import DERIVED, given, require_equal

EXPERTS = 4
QUANTILES = Space.of(quantiles=(0.1, 0.5, 0.9))
_LARGEST_SIZE = 200


def refusal(attempt: Callable[..., object], *arguments: Any) -> MarketmixError | None:
    """The error with which a plugin declines something, if it does."""
    try:
        attempt(*arguments)
    except MarketmixError as error:
        return error
    return None


def sizes(attempt: Callable[[int], object], usual: Iterable[int] = (2, 3, 7)) -> list[int]:
    """The usual numbers of coordinates, or for a plugin that refuses them, the one it takes."""
    others = (size for size in range(2, _LARGEST_SIZE) if not refusal(attempt, size))
    return [size for size in usual if not refusal(attempt, size)] or [next(others, 2)]


def weights(size: int, count: int = 24) -> Floats:
    """Points inside the simplex: half near its middle, and half towards its faces."""
    return np.concatenate([scattered(size, count // 2, spread, seed=1) for spread in (0.5, 2)])


def duals(size: int) -> Floats:
    """Dual vectors, from nearly level ones to those that send some prices to 0."""
    spreads = np.geomspace(0.05, 5, 12)[:, None]
    return np.asarray(spreads * np.random.default_rng(2).normal(size=(len(spreads), size)))


def draw(space: Space, loss: Loss, *shape: int) -> tuple[Floats, Floats]:
    """Forecasts of shape (*shape, width), and an outcome for each index of the first axis."""
    random = np.random.default_rng(3)
    if space.outcomes:
        forecasts = scattered(space.width, int(np.prod(shape)), 1.2, seed=3)
        return forecasts.reshape(*shape, -1), np.floor(random.uniform(0, space.width, shape[0]))
    # Without a range the numbers are positive, as some losses need.
    low, high = (loss.interval() if isinstance(loss, PointLoss) else None) or (0.5, 10.0)
    forecasts = np.sort(random.uniform(low, high, (*shape, space.width)))
    return forecasts, random.uniform(low, high, shape[0])


@attrs.frozen(eq=False)
class Match:
    """A rule, a loss, and some rounds for them: `table` is (rounds, experts, width)."""

    rule: Rule
    loss: Loss
    space: Space
    table: Floats
    observed: Floats
    prior: Floats | None = None

    @classmethod
    def of(
        cls, rule: Rule, loss: Loss, space: Space, experts: int = EXPERTS, rounds: int = 24
    ) -> Self:
        return cls(rule, loss, space, *draw(space, loss, rounds, experts))

    @property
    def forecasts(self) -> Floats:
        """The table in the shape that users give."""
        return self.table.reshape(*self.table.shape[:2], *self.space.shape)

    @property
    def outcomes(self) -> list[Any]:
        return [self.space.decode(code) for code in self.observed]

    def settings(self) -> dict[str, Any]:
        """What a failure in this game shows."""
        prior = {} if self.prior is None else {"prior": self.prior}
        return {"rule": self.rule, "loss": self.loss, "experts": self.table.shape[1], **prior}

    def rounds(self) -> dict[str, Any]:
        """What a failure in a round shows."""
        numbers = range(len(self.table))
        return {"round": numbers, "forecasts": self.forecasts, "outcome": self.outcomes}

    def learner(self) -> Learner:
        return Learner(
            self.table.shape[1], **self._labels(), rule=self.rule, loss=self.loss, prior=self.prior
        )

    def replayed(self, delay: int = 0) -> Run:
        labels = {} if self.space.kind == "samples" else self._labels()
        forecasts = Forecasts(self.forecasts, self.outcomes, kind=self.space.kind, **labels)
        return replay(forecasts, self.rule, self.loss, prior=self.prior, delay=delay or None)

    def live(
        self, meddle: Callable[[Learner, int], Learner | None] | None = None, delay: int = 0
    ) -> Floats:
        """A live learner's predictions. Before each round `meddle` may use it, or replace it."""
        learner, outcomes, predictions = self.learner(), self.outcomes, []
        for round, forecasts in enumerate(self.forecasts):
            with given(round=round, forecasts=forecasts):
                learner = (meddle(learner, round) if meddle else None) or learner
                predictions.append(learner.predict(forecasts, key=round))
                if round >= delay:
                    learner.update(outcomes[round - delay], key=round - delay)
        return np.array(predictions)

    def require_same(self, found: Floats, expected: Floats, problem: str) -> None:
        # A solver may start from its last answer, so even one computation need not repeat exactly.
        require_equal(found, expected, DERIVED, problem, **self.rounds())

    def require_replay_equals_live(self, delay: int = 0) -> None:
        with given(**self.settings()):
            live, replayed = self.live(delay=delay), self.replayed(delay).predictions
            self.require_same(live, replayed, "Live it predicted {}, but in a replay {}.")

    def _labels(self) -> dict[str, Any]:
        if self.space.kind == "samples":
            return {"samples": self.space.width}
        return {"outcomes": self.space.outcomes or None, "quantiles": self.space.levels or None}
