"""`Round`: what a compiled rule is shown, and where it writes."""

import math

import numpy as np

from marketmix._arrays import Ids, Matrix, Vector
from marketmix._compiled import Struct, as_rows, as_vector, kernel

# Past this, dividing each weight costs more than its last bit is worth.
_MANY_EXPERTS = 100


class Round(Struct):
    """One round as a compiled rule sees it, with a row for each expert present: at least one.

    `predict` fills `weights`, `prediction` and `memo`. When the outcome comes, however late,
    `update` gets everything but the weights back.

    Attributes
    ----------
    experts
        Each row's position in the pool.
    forecasts
        A row for each expert, and a column for each of this round's outcomes or levels.
    confidence
        How much each row counts, above 0 and at most 1.
    unit, horizon
        Positions in the game's `units` and `horizons`.
    together
        How many rounds are predicted with this one, itself included.
    weights, prediction, memo
        What the rule writes. A rule that weighs by level has a weight for each forecast number.
    outcome
        The index of what happened, or the number observed; NaN while predicting.

    Examples
    --------
    >>> round = Round(forecasts=np.array([[1.0], [5.0]]), confidence=np.ones(2))
    >>> round.weights, round.prediction = np.array([3.0, 1.0]), np.zeros(1)
    >>> round.blend()
    >>> round.weights, round.prediction
    (array([0.75, 0.25]), array([2.]))
    """

    experts: Ids
    forecasts: Matrix
    confidence: Vector
    unit: int
    horizon: int
    together: int
    weights: Vector
    prediction: Vector
    memo: Vector
    outcome: float

    def __init__(self, **fields: object) -> None:
        vectors = dict.fromkeys(("confidence", "weights", "prediction", "memo"), np.empty(0))
        blank = {"experts": np.empty(0, np.uint32), "forecasts": np.empty((0, 0)), "together": 1}
        super().__init__(**(vectors | blank | fields))

    @kernel
    def blend(self) -> None:
        """Turn `weights` into shares of the total, by confidence, and predict their mean.

        If none is positive, the experts present share equally.
        """
        weights, confidence = self.weights, self.confidence
        forecasts, prediction = self.forecasts, self.prediction
        if len(weights) != len(confidence) or len(weights) * len(prediction) != forecasts.size:
            raise ValueError("blend needs a weight, a confidence and a forecast for each expert.")
        total, moment = _moments(weights, confidence, as_vector(forecasts))
        if not total > 0:
            for row in range(len(weights)):
                weights[row] = 1.0
            total, moment = _moments(weights, confidence, as_vector(forecasts))
        is_quick = len(prediction) == 1 and len(weights) > 1
        if is_quick:  # first, since the next step waits for this and not for the weights
            prediction[0] = moment / total
        if is_quick and len(weights) > _MANY_EXPERTS and 1 / total < math.inf:
            for row in range(len(weights)):
                weights[row] = weights[row] * confidence[row] * (1 / total)
        else:
            for row in range(len(weights)):
                weights[row] = weights[row] * confidence[row] / total
        # Every column is summed in one order, so that quantiles cannot cross.
        for column in range(0 if is_quick else len(prediction)):
            mean = 0.0
            for row in range(len(weights)):
                mean += weights[row] * forecasts[row, column]
            prediction[column] = mean

    @kernel(deferred=True)
    def blend_by_level(self) -> None:
        """`blend` with a row of `weights` for each expert. It sorts means that cross."""
        forecasts, confidence, prediction = self.forecasts, self.confidence, self.prediction
        if not len(self.weights) == forecasts.size == len(confidence) * len(prediction):
            raise ValueError('blend_by_level needs a rule whose weights_by is "level".')
        weights = as_rows(self.weights, len(confidence), len(prediction))
        for level in range(len(prediction)):
            total = mean = 0.0
            is_weighed = False
            for row in range(len(weights)):
                is_weighed |= weights[row, level] > 0
            for row in range(len(weights)):
                weights[row, level] = confidence[row] * (weights[row, level] if is_weighed else 1)
                total += weights[row, level]
            for row in range(len(weights)):
                weights[row, level] /= total
                mean += weights[row, level] * forecasts[row, level]
            place = level
            while place and prediction[place - 1] > mean:
                prediction[place], place = prediction[place - 1], place - 1
            prediction[place] = mean


@kernel(inline=True)
def expert_in(experts: Ids, row: int, pool: int) -> int:
    """`experts[row]`. A loop over a full pool is spared the look-up, and so vectorises."""
    return row if len(experts) == pool else int(experts[row])


@kernel(inline=True)
def gather(by_expert: Vector, round: Round, by_row: Vector) -> None:
    """Copy the entries of the experts present."""
    experts = round.experts
    if len(experts) == len(by_expert):
        for row in range(len(experts)):
            by_row[row] = by_expert[row]
    else:
        for row in range(len(experts)):
            by_row[row] = by_expert[experts[row]]


@kernel(inline=True)
def mirror(round: Round, view: Round) -> Round:
    """Make `view` the same round but for its memo, for an inner rule to see with changes."""
    view.experts, view.forecasts, view.confidence = round.experts, round.forecasts, round.confidence
    view.unit, view.horizon, view.together = round.unit, round.horizon, round.together
    view.weights, view.prediction, view.outcome = round.weights, round.prediction, round.outcome
    return view


@kernel(inline=True, reorder=True)
def _moments(weights: Vector, confidence: Vector, numbers: Vector) -> tuple[float, float]:
    total = moment = 0.0
    for row in range(len(weights)):
        total += weights[row] * confidence[row]
        moment += weights[row] * confidence[row] * numbers[row]
    return total, moment
