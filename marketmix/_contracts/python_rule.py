"""Update rules written in plain Python, which run in the same compiled loop as any other."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Array, Floats, Integers, Matrix, Vector
from marketmix._compiled import kernel, slot, window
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
    _losses: Floats  # empty unless they have been worked out already

    @property
    def loss(self) -> float:
        """The prediction's loss."""
        return float(self._score(self.prediction[None])[0])

    @property
    def losses(self) -> Floats:
        """The loss of each expert present."""
        return self._losses.copy() if len(self._losses) else self._score(self.forecasts)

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
        return _Adapter(self, arrays, game)


class _Adapter(RuleState):
    """Plays a `PythonRule` in the compiled loop.

    Calling Python is slow, and more so with arrays. So the kernels do all that they can, and leave
    the round in arrays that Python already holds.
    """

    plugin: PythonRule
    arrays: State
    space: Space
    weight_shape: tuple[int, ...]
    loss: BoundLoss
    has_weights: bool
    by_level: bool
    has_own_prediction: bool
    # Room for the largest round, of which the one in hand fills the leading corner.
    experts: Integers
    forecasts: Matrix
    confidence: Vector
    weights: Vector
    prediction: Vector
    losses: Vector  # empty if scoring would itself call Python

    def __init__(self, plugin: PythonRule, arrays: State, game: Game) -> None:
        self.plugin, self.arrays, self.space = plugin, arrays, game.space
        self.weight_shape = weight_shape(plugin, game.space)
        self.loss = game.loss.bind(game.space)
        self.has_weights, self.by_level = plugin.weights_by is not None, bool(self.weight_shape)
        self.has_own_prediction = type(plugin).predict is not PythonRule.predict
        pool, width = game.experts, game.space.width
        self.experts, self.forecasts = np.zeros(pool, np.int64), np.zeros((pool, width))
        self.confidence, self.prediction = np.zeros(pool), np.zeros(width)
        self.weights = np.ones(pool * math.prod(self.weight_shape))
        self.losses = np.zeros(pool if self.loss._layout.is_compiled else 0)

    @kernel
    def predict(self, round: Round) -> None:
        size, width = round.forecasts.shape
        _show(self, round)
        if self.has_weights:
            self.weigh(size, width, round.unit, round.horizon, round.together)
        if not _take_weights(self, round.weights):
            self.refuse_weights(size)
        if self.by_level:
            round.blend_by_level()
        else:
            round.blend()
        if self.has_own_prediction:
            _copy(round.weights, self.weights)
            _copy(round.prediction, self.prediction)
            self.revise(size, width, round.unit, round.horizon, round.together)
            _copy(window(self.prediction, 0, width), round.prediction)

    @kernel
    def update(self, round: Round) -> None:
        size, width = round.forecasts.shape
        _show(self, round)
        _copy(round.prediction, self.prediction)
        if len(self.losses):
            self.loss.score(round.forecasts, round.outcome, window(self.losses, 0, size))
        self.learn(size, width, round.unit, round.horizon, round.together, round.outcome)

    @slot
    def weigh(self, size: int, width: int, unit: int, horizon: int, together: int) -> None:
        round = PythonRound(*self._rows(size, width), unit, horizon, together)
        given = np.asarray(self.plugin.weigh(self.arrays, round), float)
        if given.shape != (size, *self.weight_shape):
            raise self._unsound(size, given)
        self.weights[: given.size] = given.ravel()

    @slot
    def refuse_weights(self, size: int) -> None:
        raise self._unsound(size, self._weights(size))

    @slot
    def revise(self, size: int, width: int, unit: int, horizon: int, together: int) -> None:
        round, space = PythonRound(*self._rows(size, width), unit, horizon, together), self.space
        if (given := self.plugin.predict(self.arrays, round, self._weights(size))) is None:
            return
        given = np.asarray(given, float).ravel()
        is_sound = len(given) == width and np.isfinite(given).all()
        if not is_sound or (Space.of(width) if space.outcomes else space)._fault(given):
            raise MarketmixError(
                f"The rule {self.plugin} predicted {given}, which is not a valid forecast of "
                f"{space.kind}."
            )
        self.prediction[:width] = given

    @slot
    def learn(
        self, size: int, width: int, unit: int, horizon: int, together: int, outcome: float
    ) -> None:
        round = *self._rows(size, width), unit, horizon, together
        issued, losses = self.prediction[:width].copy(), self.losses[:size].copy()
        self.plugin.update(self.arrays, Feedback(*round, issued, outcome, self.loss, losses))

    def _rows(self, size: int, width: int) -> tuple[Array, Floats, Floats]:
        """Copies, since the room is reused and a plugin might keep or edit them."""
        forecasts = self.forecasts[:size, :width].copy()
        return self.experts[:size].copy(), forecasts, self.confidence[:size].copy()

    def _weights(self, size: int) -> Floats:
        return self.weights.reshape(-1, *self.weight_shape)[:size].copy()

    def _unsound(self, size: int, weights: Floats) -> MarketmixError:
        levels = " at each level" if self.weight_shape else ""
        return MarketmixError(
            f"The rule {self.plugin} must give a finite weight of 0 or more to each of the "
            f"{size} experts present{levels}, but gave {weights}."
        )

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


@kernel
def _show(adapter: _Adapter, round: Round) -> None:
    for row in range(len(round.experts)):
        adapter.experts[row], adapter.confidence[row] = round.experts[row], round.confidence[row]
        _copy(round.forecasts[row], adapter.forecasts[row])


@kernel
def _take_weights(adapter: _Adapter, weights: Vector) -> bool:
    """Scale the plugin's weights so that no product with them overflows, unless one is unsound."""
    largest = 0.0
    for row in range(len(weights)):
        weights[row] = adapter.weights[row] if adapter.has_weights else 1.0
        if not 0 <= weights[row] < math.inf:
            return False
        largest = max(largest, weights[row])
    for row in range(len(weights) if largest else 0):
        weights[row] /= largest
    return True


@kernel(inline=True)
def _copy(source: Vector, target: Vector) -> None:
    for index in range(len(source)):
        target[index] = source[index]
