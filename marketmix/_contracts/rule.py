"""The rule contract. The engine knows a rule only as `RuleState.predict` and `.update`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from marketmix._arrays import Floats, Ids, Matrix, Vector
from marketmix._contracts.loss import Loss
from marketmix._contracts.plugin import Plugin
from marketmix._contracts.space import Space
from marketmix._errors import MarketmixError
from marketmix._native import Struct, as_vector, kernel, slot


@attrs.frozen(eq=False)
class Game:
    """What a rule is told before the first round.

    `prior` has an entry per expert and sums to 1. `has_grown` says that some joined in mid-game.
    """

    space: Space
    loss: Loss
    prior: Floats
    has_grown: bool = False

    @property
    def experts(self) -> int:
        return len(self.prior)

    @property
    def is_uniform(self) -> bool:
        return bool(np.ptp(self.prior) == 0)


@attrs.frozen(eq=False)
class Guarantee:
    """A bound on the regret to each expert, or else the condition that fails."""

    bound: Floats | None = None
    reason: str | None = None
    is_estimate: bool = False


class Round(Struct):
    """One round as a compiled rule sees it, with a row for each expert present: at least one.

    `predict` fills `weights`, `prediction` and `memo`. When the outcome comes, however late,
    `update` gets the same forecasts, prediction and memo back, but not the weights.
    """

    experts: Ids
    forecasts: Matrix
    confidence: Vector
    weights: Vector
    prediction: Vector
    memo: Vector
    outcome: float

    @kernel
    def blend(self) -> None:
        """Turn `weights` into shares of the total, by confidence, and predict their mean.

        If none is positive, the experts present share equally.
        """
        weights, confidence = self.weights, self.confidence
        forecasts, prediction = self.forecasts, self.prediction
        total, moment = _moments(weights, confidence, as_vector(forecasts))
        if not total > 0:
            for row in range(len(weights)):
                weights[row] = 1.0
            total, moment = _moments(weights, confidence, as_vector(forecasts))
        is_quick = len(prediction) == 1 and len(weights) > 1
        if is_quick:  # first, since the next step waits for this and not for the weights
            prediction[0] = moment / total
        for row in range(len(weights)):
            weights[row] = weights[row] * confidence[row] / total
        # Every column is summed in one order, so that quantiles cannot cross.
        for column in range(0 if is_quick else len(prediction)):
            mean = 0.0
            for row in range(len(weights)):
                mean += weights[row] * forecasts[row, column]
            prediction[column] = mean


class Learning(Struct):
    """Something that learns. `learnt` names the fields that a saved state holds.

    They may be numbers, arrays, or other things that learn. When experts join, the rule is bound
    afresh and each learnt array is copied into the leading corner of its successor.
    """

    learnt: ClassVar[tuple[str, ...]] = ()

    def snapshot(self) -> dict[str, Any]:
        """What has been learnt, as nested dicts, lists and arrays that share its memory."""
        return {name: _snapshot(getattr(self, name)) for name in self.learnt}

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        """Take over a snapshot of the same rule, made with fewer experts if `has_grown`."""
        for name in self.learnt:
            held, saved = getattr(self, name), snapshot[name]
            if isinstance(held, np.ndarray):
                copy_into_corner(held, saved, has_grown)
            elif isinstance(held, Learning):
                held.restore(saved, has_grown)
            elif isinstance(held, list):
                for child, saved_child in zip(held, saved, strict=True):
                    child.restore(saved_child, has_grown)
            else:
                setattr(self, name, type(held)(saved))


class RuleState(Learning):
    """What a rule has learnt, and its two steps."""

    memo_size: int

    @slot
    def predict(self, round: Round) -> None:
        """Fill in the round's weights, prediction and memo. What is learnt must not change."""
        raise NotImplementedError

    @slot
    def update(self, round: Round) -> None:
        """Learn from the round's outcome."""
        raise NotImplementedError


def _snapshot(value: Any) -> Any:
    if isinstance(value, list):
        return [child.snapshot() for child in value]
    return value.snapshot() if isinstance(value, Learning) else value


def copy_into_corner(target: Floats, source: Any, may_be_smaller: bool) -> None:
    """Overwrite the leading entries of `target`, along every axis."""
    source = np.asarray(source, target.dtype)
    if source.ndim != target.ndim or (source.shape != target.shape and not may_be_smaller):
        raise ValueError(f"expected an array of shape {target.shape}, found {source.shape}")
    target[tuple(map(slice, source.shape))] = source


class Rule(Plugin):
    """A way to combine forecasts. For plain Python, subclass `PythonRule`."""

    family = "rule"

    def bind(self, game: Game) -> RuleState:
        """The state before the first round. Raises if the rule cannot play this game."""
        raise MarketmixError(
            f"The rule {self.name} must define bind(game), or subclass marketmix.PythonRule."
        )

    def guarantee(self, game: Game) -> Guarantee:
        """The regret bound, given that each outcome is known before the next prediction."""
        return Guarantee(reason=f"{self.name} has no constant regret bound")

    @property
    def has_theorem(self) -> bool:
        """Whether the rule has a regret bound in any game."""
        return type(self).guarantee is not Rule.guarantee

    def absence_objection(self) -> str | None:
        """Why the rule needs every expert in every round, at full confidence, if it does."""
        return None


@kernel(inline=True)
def gather(by_expert: Vector, round: Round, by_row: Vector) -> None:
    """Copy the entries of the experts present."""
    experts = round.experts
    is_everyone = len(experts) == len(by_expert)  # which spares the look-up, and vectorises
    for row in range(len(experts)):
        by_row[row] = by_expert[row if is_everyone else experts[row]]


@kernel(inline=True, reorder=True)
def _moments(weights: Vector, confidence: Vector, numbers: Vector) -> tuple[float, float]:
    total = moment = 0.0
    for row in range(len(weights)):
        total += weights[row] * confidence[row]
        moment += weights[row] * confidence[row] * numbers[row]
    return total, moment
