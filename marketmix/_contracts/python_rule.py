"""Update rules written in plain Python, which run in the same compiled loop as any other."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Array, Floats, Ids, Matrix, Vector
from marketmix._contracts.loss import BoundLoss, score_each
from marketmix._contracts.rule import Game, Round, Rule, RuleState, copy_into_corner
from marketmix._errors import MarketmixError
from marketmix._native import kernel, slot

State = dict[str, Floats]


@attrs.frozen(eq=False)
class Advice:
    """The experts present in a round: their positions, forecasts (a row each) and confidence."""

    experts: Array
    forecasts: Floats
    confidence: Floats


@attrs.frozen(eq=False)
class Feedback(Advice):
    """A round's advice, the prediction that was issued, and the outcome's index or value."""

    prediction: Floats
    outcome: float
    _loss: BoundLoss

    @property
    def loss(self) -> float:
        """The prediction's loss."""
        return float(self._score(self.prediction[None])[0])

    @property
    def losses(self) -> Floats:
        """The loss of each expert present."""
        return self._score(self.forecasts)

    @property
    def gradient(self) -> Floats:
        """The loss's gradient at the prediction."""
        gradient = np.empty_like(self.prediction)
        self._loss.slope(self.prediction, self.outcome, gradient)
        return gradient

    def _score(self, forecasts: Floats) -> Floats:
        offsets = np.array([0, len(forecasts)])
        return score_each(self._loss, forecasts, np.array([self.outcome]), offsets)


class PythonRule(Rule):
    """A rule in three plain methods: `start`, `weigh` and `update`.

    The state is a dict of float arrays, which is all that saving and adding experts need.

    >>> import marketmix as mm
    >>> class Leader(PythonRule):
    ...     def start(self, game):
    ...         return {"loss": np.zeros(game.experts)}
    ...     def weigh(self, state, advice):
    ...         loss = state["loss"][advice.experts]
    ...         return loss == loss.min()
    ...     def update(self, state, feedback):
    ...         state["loss"][feedback.experts] += feedback.losses
    >>> mm.replay(mm.Forecasts([[1, 3], [1, 3]], [3, 3]), Leader()).predictions
    array([2., 3.])
    """

    def start(self, game: Game) -> Mapping[str, ArrayLike]:
        """The state before the first round."""
        return {}

    def weigh(self, state: State, advice: Advice) -> ArrayLike:
        """A weight, not negative, for each expert present. It must not change the state.

        The weights are multiplied by confidence and normalised.
        """
        raise MarketmixError(f"The rule {self.name} must define weigh(state, advice).")

    def predict(self, state: State, advice: Advice, weights: Floats) -> ArrayLike | None:
        """The prediction, if it is not to be the weighted mean."""
        return None

    def update(self, state: State, feedback: Feedback) -> None:
        """Change the state, in the light of an outcome."""

    def bind(self, game: Game) -> RuleState:
        arrays = {name: np.array(each, float) for name, each in self.start(game).items()}
        return _Adapter(plugin=self, arrays=arrays, game=game, loss=game.loss.bind(game.space))


class _Adapter(RuleState):
    plugin: PythonRule
    arrays: State
    game: Game
    loss: BoundLoss

    @kernel
    def predict(self, round: Round) -> None:
        self.weigh(round.experts, round.forecasts, round.confidence, round.weights)
        round.blend()
        self.revise(
            round.experts, round.forecasts, round.confidence, round.weights, round.prediction
        )

    @kernel
    def update(self, round: Round) -> None:
        self.learn(
            round.experts, round.forecasts, round.confidence, round.prediction, round.outcome
        )

    @slot
    def weigh(self, experts: Ids, forecasts: Matrix, confidence: Vector, weights: Vector) -> None:
        advice = Advice(*_owned(experts, forecasts, confidence))
        given = np.asarray(self.plugin.weigh(self.arrays, advice), float)
        if given.shape != weights.shape or not (given.min() >= 0 and given.max() < np.inf):
            raise MarketmixError(
                f"The rule {self.plugin} must give a finite weight of 0 or more to each of the "
                f"{len(weights)} experts present, but gave {given}."
            )
        weights[:] = given / (given.max() or 1.0)  # so that no product with them overflows

    @slot
    def revise(
        self, experts: Ids, forecasts: Matrix, confidence: Vector, weights: Vector, mean: Vector
    ) -> None:
        if type(self.plugin).predict is PythonRule.predict:
            return
        advice = Advice(*_owned(experts, forecasts, confidence))
        given = self.plugin.predict(self.arrays, advice, weights.copy())
        if given is None:
            return
        given = np.asarray(given, float).ravel()
        is_sound = given.shape == mean.shape and np.isfinite(given).all()
        if is_sound and self.game.space.outcomes:
            is_sound = given.min() >= 0 and abs(given.sum() - 1) < 1e-9
        if not is_sound or (self.game.space.levels and (np.diff(given) < 0).any()):
            raise MarketmixError(
                f"The rule {self.plugin} predicted {given}, which is not a valid forecast of "
                f"{self.game.space.kind}."
            )
        mean[:] = given

    @slot
    def learn(
        self, experts: Ids, forecasts: Matrix, confidence: Vector, issued: Vector, outcome: float
    ) -> None:
        advice = _owned(experts, forecasts, confidence)
        self.plugin.update(self.arrays, Feedback(*advice, issued.copy(), outcome, self.loss))

    def snapshot(self) -> dict[str, Any]:
        return {name: np.asarray(each, float) for name, each in self.arrays.items()}

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        fresh = self.snapshot()
        self.arrays = {name: np.array(snapshot[name], float) for name in fresh | dict(snapshot)}
        for name, opening in fresh.items() if has_grown else ():
            saved = self.arrays[name]
            if saved.ndim == opening.ndim and np.all(np.less_equal(saved.shape, opening.shape)):
                copy_into_corner(opening, saved, may_be_smaller=True)
                self.arrays[name] = opening


def _owned(experts: Ids, forecasts: Floats, confidence: Floats) -> tuple[Array, Floats, Floats]:
    """Copies, since the engine's own buffers are reused and a plugin might keep or edit them."""
    return experts.astype(np.intp), forecasts.copy(), confidence.copy()
