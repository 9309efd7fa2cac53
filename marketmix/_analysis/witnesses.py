"""A round that proves a rate too large.

To second order, (8) fails first where the entropy curves least and the loss most. So the search
puts the weights at the one place, and spreads the forecasts about the other.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import Loss, PointLoss, ProbabilityLoss
from marketmix._contracts.space import Space
from marketmix._derive import flattest, is_proper, sharpest
from marketmix._derive.formula import normalised, scattered
from marketmix._errors import ConvergenceError, MarketmixError
from marketmix._read_only import ReadOnly
from marketmix._report.result import Result
from marketmix._report.sections import Section, TextTable

# How far apart the experts are put, in log-odds. Small steps find rates that are barely too large.
_SPREADS = (2.0, -2.0, 0.5, -0.5, 0.1, -0.1, 0.02, -0.02, 6.0, -6.0)
# An excess, relative to the losses, that is plain enough to stop at, and one that rounding may be.
_PLAIN, _ROUNDING = 1e-4, 1e-12


@attrs.frozen(repr=False, eq=False, slots=False)
class Witness(Result, ReadOnly):
    """A round in which every prediction loses more than the mix loss, on some outcome.

    Attributes
    ----------
    loss, entropy, eta
        The specs, and the learning rate that the round proves too large.
    weights, forecasts
        Each expert's weight and forecast.
    outcomes
        The outcomes' positions, or for numbers the two ends of the range.
    mix_loss
        The loss that a prediction would have to stay under, on each of those.
    prediction, losses
        The prediction that comes closest, and its loss on each outcome.
    excess
        Every prediction exceeds the mix loss by at least this, on some outcome.

    Examples
    --------
    Under log loss, staying under the mix loss would take probabilities that sum to more than 1.

    >>> import marketmix as mm
    >>> found = mm.witness("log", "shannon", eta=2)
    >>> bool(np.exp(-found.mix_loss).sum() > 1)
    True
    """

    loss: str
    entropy: str
    eta: float
    weights: Floats
    forecasts: Floats
    outcomes: Floats
    mix_loss: Floats
    prediction: Floats
    losses: Floats
    excess: float

    def _sections(self) -> list[Section]:
        experts = [
            [str(expert), _numbers(forecast), _numbers(self.weights[expert])]
            for expert, forecast in enumerate(self.forecasts)
        ]
        outcomes = [
            [f"{outcome:g}", f"{mixed:.8g}", f"{own:.8g}", f"{own - mixed:.3g}"]
            for outcome, mixed, own in zip(self.outcomes, self.mix_loss, self.losses, strict=True)
        ]
        return [
            f"eta={self.eta:g} is too large for {self.loss} loss with the {self.entropy} entropy: "
            f"in this round, every prediction loses at least {self.excess:.3g} more than the mix "
            "loss on some outcome.",
            TextTable(["Expert", "Forecast", "Weight"], experts, text_columns=2),
            TextTable(
                ["Outcome", "Mix loss", "Its loss", "Excess"],
                outcomes,
                title=f"The best prediction is {_numbers(self.prediction)}",
            ),
        ]

    def _json_fields(self) -> dict[str, Any]:
        return attrs.asdict(self)

    def _columns(self) -> Mapping[str, Any]:
        return {"weight": self.weights, "forecast": self.forecasts.tolist()}


def _numbers(values: Floats) -> str:
    return ", ".join(f"{value:.6g}" for value in np.atleast_1d(values))


def find_witness(
    loss: Loss, entropy: Entropy, eta: float, safe: float, experts: int, outcomes: int
) -> Witness:
    """The first round found whose excess is plain, or else the best of all that are tried."""
    space = Space.of(outcomes if isinstance(loss, ProbabilityLoss) else None)
    if not isinstance(loss, ProbabilityLoss | PointLoss) or not len(loss.extremes(space)):
        raise MarketmixError(
            f"A witness needs a loss on probabilities, or one with a range such as "
            f"square(low=0, high=100); {loss} has none."
        )
    found = []
    for bend in flattest(entropy, experts).approach():
        for forecasts in _forecasts(loss, bend.direction, outcomes):
            found.append(_play(loss, entropy, eta, space, bend.weights, forecasts))
            if _clarity(found[-1]) > _PLAIN:
                return found[-1]
    if _clarity(best := max(found, key=_clarity)) > _ROUNDING:
        return best
    raise ConvergenceError(
        f"eta={eta:g} is above {safe:.6g}, the largest rate known to be safe, but no round was "
        "found that fails by more than rounding. Try a larger eta."
    )


def _clarity(witness: Witness) -> float:
    return float(witness.excess / (np.abs(witness.mix_loss).max() + 1 / witness.eta))


def _forecasts(
    loss: ProbabilityLoss | PointLoss, places: Floats, outcomes: int
) -> Iterator[Floats]:
    """Forecasts along one line or another, with each expert at its place on it."""
    if isinstance(loss, PointLoss):
        low, high = loss.extremes(Space())
        for centre in (0, -2, 2, -6, 6):
            for spread in _SPREADS:
                yield low + (high - low) / (1 + np.exp(centre + spread * places))
        return
    lines = [
        (one, np.log(one / other) / 2) for one, other in scattered(outcomes, 6, 1).reshape(3, 2, -1)
    ]
    if is_proper(loss, outcomes):
        lines[:0] = [(bend.weights, bend.direction) for bend in sharpest(loss, outcomes).approach()]
    for middle, direction in lines:
        for spread in _SPREADS:
            yield normalised(middle * np.exp(spread * np.outer(places, direction)))


def _play(
    loss: ProbabilityLoss | PointLoss,
    entropy: Entropy,
    eta: float,
    space: Space,
    weights: Floats,
    forecasts: Floats,
) -> Witness:
    """Equation (11)'s mix loss for this round, and the prediction that comes closest to it."""
    outcomes, bound = loss.extremes(space), loss.bind(space)

    def score(rows: Floats) -> Floats:
        losses = np.empty((len(outcomes), len(rows)))
        for outcome, row in zip(outcomes, losses, strict=True):
            bound.score(rows.reshape(len(rows), -1), outcome, row)
        return losses

    forecasts, dual = loss.prepare(forecasts), entropy.gradient(weights)
    dual = dual - dual.max()
    levels = entropy.conjugate(np.vstack([dual, dual - eta * score(forecasts)]))
    mix_loss, prediction = (levels[0] - levels[1:]) / eta, np.empty(space.width)
    bound.substitute(mix_loss, prediction)
    losses = score(prediction[None])[:, 0]
    excess = (losses - mix_loss).max()
    if isinstance(loss, ProbabilityLoss) and is_proper(loss, len(outcomes)):
        # Nothing beats p on average under p, so this holds even if p is not quite the minimax.
        excess = prediction[prediction > 0] @ (losses - mix_loss)[prediction > 0]
    round_ = weights, forecasts, outcomes, mix_loss, prediction, losses
    return Witness(str(loss), str(entropy), float(eta), *round_, float(excess))
