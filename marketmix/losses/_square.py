"""Square loss."""

import attrs

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.bound_loss import BoundLoss
from marketmix._contracts.loss import PointLoss
from marketmix._contracts.plugin import number
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._errors import MarketmixError

_LIMIT = number(at_least=-LARGEST_VALUE, at_most=LARGEST_VALUE)


@attrs.frozen
class Square(PointLoss):
    """The square of the error, which the mean minimises.

    For a prediction p and an outcome y, ℓ(p, y) = (p − y)². Specs may also call it `mse`.

    Parameters
    ----------
    low, high
        The range that outcomes are promised to lie in. Give both or neither. With a range the loss
        is mixable at the rate 2/(high − low)², which `aa` and `gaa` need.

    Examples
    --------
    >>> Square().value([1.0, 5.0], 2.0)
    array([1., 9.])
    >>> Square(low=0, high=10).mixability(outcomes=0)
    0.02
    """

    name = "square"
    aliases = ("mse",)
    is_convex = True
    low: float = attrs.field(default=None, validator=_LIMIT)
    high: float = attrs.field(default=None, validator=_LIMIT)

    def __attrs_post_init__(self) -> None:
        ends: tuple[float | None, ...] = (self.low, self.high)
        if ends == (None, None):
            return
        if None in ends or not self.high - self.low > 1 / LARGEST_VALUE:
            raise MarketmixError(
                f"square needs both low and high, with low below high, or neither; got {ends}."
            )

    def interval(self) -> tuple[float, float] | None:
        return None if self.low is None else (self.low, self.high)

    def bind(self, space: Space) -> BoundLoss:
        return _SquareKernels(plugin=self, low=self.low or 0.0, high=self.high or 0.0)

    def mixability(self, outcomes: int) -> float:
        return 2 / (self.high - self.low) ** 2 if self.interval() else 0.0


class _SquareKernels(BoundLoss):
    low: float
    high: float

    @kernel
    def score(self, forecasts: Matrix, outcome: float, losses: Vector) -> None:
        for row in range(len(losses)):
            error = forecasts.flat[row] - outcome
            losses[row] = error * error

    @kernel
    def slope(self, forecast: Vector, outcome: float, gradient: Vector) -> None:
        gradient[0] = 2 * (forecast[0] - outcome)

    @kernel
    def substitute(self, mix_loss: Vector, prediction: Vector) -> None:
        shift = (mix_loss[0] - mix_loss[1]) / (2 * (self.high - self.low))
        prediction[0] = min(max((self.low + self.high) / 2 + shift, self.low), self.high)
