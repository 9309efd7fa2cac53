"""A loss that outliers do not dominate, and a rule that follows recent form."""

import attrs
import numpy as np

import marketmix as mm


@attrs.frozen
class Huber(mm.PointLoss):
    """Half the squared error up to `delta`, and linear beyond it.

    >>> Huber(delta=2).value(np.array([1.0, 10.0]), 0.0)
    array([ 0.5, 18. ])
    """

    name = "huber"
    delta: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))

    def value(self, predictions, observed):
        error = np.abs(np.subtract(predictions, observed))
        inner = np.minimum(error, self.delta)
        return inner * (error - inner / 2)

    def gradient(self, predictions, observed):
        return np.clip(np.subtract(predictions, observed), -self.delta, self.delta)


@attrs.frozen
class InverseError(mm.PythonRule):
    """Weights in inverse proportion to each expert's recent mean loss, raised to `power`.

    A loss counts `discount` times as much as the same expert's next one.
    """

    name = "inverse_error"
    discount: float = attrs.field(
        default=0.95, validator=[attrs.validators.gt(0), attrs.validators.le(1)]
    )
    power: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))

    def start(self, game):
        if not game.is_uniform:
            raise mm.MarketmixError("inverse_error takes no prior. Leave it out.")
        return {"loss": np.zeros(game.experts), "rounds": np.zeros(game.experts)}

    def weigh(self, state, advice):
        loss, rounds = state["loss"][advice.experts], state["rounds"][advice.experts]
        has_record = rounds > 0
        if not has_record.any():
            return np.ones(len(loss))
        means = np.empty(len(loss))
        means[has_record] = loss[has_record] / rounds[has_record]
        means[~has_record] = np.median(means[has_record])
        # Dividing the least mean by each copes with a mean of 0, and with an infinite one.
        least = means.min()
        return np.divide(least, means, out=np.ones(len(means)), where=means > least) ** self.power

    def update(self, state, feedback):
        losses, present = feedback.losses, feedback.experts
        if losses.min() < 0:
            raise mm.MarketmixError("inverse_error needs a loss that is never negative.")
        for name, amounts in (("loss", losses), ("rounds", 1.0)):
            state[name][present] *= self.discount
            state[name][present] += feedback.confidence * amounts


@mm.hookimpl
def marketmix_losses():
    return [Huber]


@mm.hookimpl
def marketmix_rules():
    return [InverseError]
