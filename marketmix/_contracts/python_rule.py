"""Update rules written in plain Python, which run in the same compiled loop as any other."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Array, Floats, Ids, Matrix, Vector
from marketmix._compiled import kernel, slot
from marketmix._contracts.bound_loss import BoundLoss, score_all
from marketmix._contracts.round import Round
from marketmix._contracts.rule import Game, Rule, RuleState, copy_into_corner, weight_shape
from marketmix._contracts.space import Space
from marketmix._errors import MarketmixError

State = dict[str, Floats]


@attrs.frozen(eq=False)
class PythonRound:
    """A copy of one round, as a `PythonRule` sees it, with a row for each expert present.

    Attributes
    ----------
    experts
        Each row's position in the pool.
    forecasts
        Each expert's probabilities, quantiles or single number.
    confidence
        How far each expert takes part, up to 1.
    unit, horizon, together
        The round's context, as `kernels.Round` describes it.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Highest(mm.PythonRule):
    ...     def weigh(self, state, round):
    ...         return round.forecasts[:, 0] == round.forecasts.max()
    >>> mm.replay(mm.Forecasts([[1, 3]], [2]), Highest()).predictions
    array([3.])
    """

    experts: Array
    forecasts: Floats
    confidence: Floats
    unit: int
    horizon: int
    together: int


@attrs.frozen(eq=False)
class Feedback(PythonRound):
    """What a `PythonRule` learns from: a round, its prediction and its outcome.

    Attributes
    ----------
    experts, forecasts, confidence, unit, horizon, together
        The round, as in `PythonRound`.
    prediction
        The prediction that was issued.
    outcome
        The position of what happened, or the number observed.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Watcher(mm.PythonRule):
    ...     def weigh(self, state, round):
    ...         return [1, 1]
    ...     def update(self, state, feedback):
    ...         print(feedback.loss, feedback.losses, feedback.gradient)
    >>> learner = mm.Learner(2, rule=Watcher())
    >>> prediction = learner.predict([1, 3])
    >>> learner.update(3)
    1.0 [4. 0.] [-2.]
    """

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
        return score_all(self._loss, forecasts, self.outcome)


class PythonRule(Rule):
    """A rule in three plain methods: `start`, `weigh` and `update`.

    The state is a dict of float arrays, which is all that saving and adding experts need. A rule
    that has no weights, such as a median, sets `weights_by = None` and supplies `predict`.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Leader(PythonRule):
    ...     def start(self, game):
    ...         return {"loss": np.zeros(game.experts)}
    ...     def weigh(self, state, round):
    ...         loss = state["loss"][round.experts]
    ...         return loss == loss.min()
    ...     def update(self, state, feedback):
    ...         state["loss"][feedback.experts] += feedback.losses
    >>> mm.replay(mm.Forecasts([[1, 3], [1, 3]], [3, 3]), Leader()).predictions
    array([2., 3.])
    """

    def start(self, game: Game) -> Mapping[str, ArrayLike]:
        """The state before the first round. Raise `MarketmixError` to decline the game.

        Parameters
        ----------
        game
            The kind of forecast, the loss and the prior.
        """
        return {}

    def weigh(self, state: State, round: PythonRound) -> ArrayLike:
        """A weight, not negative, for each expert present; a row each if `weights_by` is "level".

        The weights are multiplied by confidence and normalised.

        Parameters
        ----------
        state
            What has been learnt, which must not change here.
        round
            The `experts` present, their `forecasts` and `confidence`, and the round's `unit`,
            `horizon` and `together`.
        """
        raise MarketmixError(f"The rule {self.name} must define weigh(state, round).")

    def predict(self, state: State, round: PythonRound, weights: Floats) -> ArrayLike | None:
        """The prediction, if it is not to be the weighted mean.

        Parameters
        ----------
        state, round
            As for `weigh`.
        weights
            The normalised weights. Without `weigh`, they follow the confidence alone.
        """
        return None

    def update(self, state: State, feedback: Feedback) -> None:
        """Change the state, in the light of an outcome.

        Parameters
        ----------
        state
            What has been learnt. Other rounds may have been predicted since this one.
        feedback
            The round, with its `outcome`, the `prediction`, its `loss` and `gradient`, and the
            experts' `losses`.
        """

    def bind(self, game: Game) -> RuleState:
        """Wrap the three methods for the compiled loop. A subclass leaves this alone.

        Parameters
        ----------
        game
            As for `start`.
        """
        arrays = {name: np.array(each, float) for name, each in self.start(game).items()}
        return _Adapter(
            plugin=self,
            arrays=arrays,
            game=game,
            loss=game.loss.bind(game.space),
            by_level=bool(weight_shape(self, game.space)),
        )


class _Adapter(RuleState):
    plugin: PythonRule
    arrays: State
    game: Game
    loss: BoundLoss
    by_level: bool
    # The context of the round in hand.
    unit: int
    horizon: int
    together: int

    @kernel
    def predict(self, round: Round) -> None:
        self.unit, self.horizon, self.together = round.unit, round.horizon, round.together
        self.weigh(round.experts, round.forecasts, round.confidence, round.weights)
        if self.by_level:
            round.blend_by_level()
        else:
            round.blend()
        self.revise(
            round.experts, round.forecasts, round.confidence, round.weights, round.prediction
        )

    @kernel
    def update(self, round: Round) -> None:
        self.unit, self.horizon, self.together = round.unit, round.horizon, round.together
        self.learn(
            round.experts, round.forecasts, round.confidence, round.prediction, round.outcome
        )

    @slot
    def weigh(self, experts: Ids, forecasts: Matrix, confidence: Vector, weights: Vector) -> None:
        if self.plugin.weights_by is None:
            weights[:] = 1.0
            return
        round = PythonRound(*self._copied(experts, forecasts, confidence))
        given = np.asarray(self.plugin.weigh(self.arrays, round), float)
        is_shaped = given.shape == (len(experts), *weight_shape(self.plugin, self.game.space))
        if not (is_shaped and given.min() >= 0 and given.max() < np.inf):
            raise MarketmixError(
                f"The rule {self.plugin} must give a finite weight of 0 or more to each of the "
                f"{len(experts)} experts present{' at each level' * self.by_level}, "
                f"but gave {given}."
            )
        weights[:] = given.ravel() / (given.max() or 1.0)  # so that no product with them overflows

    @slot
    def revise(
        self, experts: Ids, forecasts: Matrix, confidence: Vector, weights: Vector, mean: Vector
    ) -> None:
        if type(self.plugin).predict is PythonRule.predict:
            return
        round, space = PythonRound(*self._copied(experts, forecasts, confidence)), self.game.space
        shares = weights.reshape(len(experts), *weight_shape(self.plugin, space)).copy()
        if (given := self.plugin.predict(self.arrays, round, shares)) is None:
            return
        given = np.asarray(given, float).ravel()
        is_sound = given.shape == mean.shape and np.isfinite(given).all()
        if not is_sound or (Space.of(len(given)) if space.outcomes else space)._fault(given):
            raise MarketmixError(
                f"The rule {self.plugin} predicted {given}, which is not a valid forecast of "
                f"{space.kind}."
            )
        mean[:] = given

    @slot
    def learn(
        self, experts: Ids, forecasts: Matrix, confidence: Vector, issued: Vector, outcome: float
    ) -> None:
        round = self._copied(experts, forecasts, confidence)
        self.plugin.update(self.arrays, Feedback(*round, issued.copy(), outcome, self.loss))

    def _copied(
        self, experts: Ids, forecasts: Floats, confidence: Floats
    ) -> tuple[Array, Floats, Floats, int, int, int]:
        """Copies, since the engine's buffers are reused and a plugin might keep or edit them."""
        context = self.unit, self.horizon, self.together
        return experts.astype(np.intp), forecasts.copy(), confidence.copy(), *context

    def snapshot(self) -> dict[str, Any]:
        return {name: np.array(each, float) for name, each in self.arrays.items()}

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        fresh = self.snapshot()
        self.arrays = {name: np.array(snapshot[name], float) for name in fresh | dict(snapshot)}
        for name, opening in fresh.items() if has_grown else ():
            saved = self.arrays[name]
            if saved.ndim == opening.ndim and np.all(np.less_equal(saved.shape, opening.shape)):
                copy_into_corner(opening, saved, may_be_smaller=True)
                self.arrays[name] = opening
