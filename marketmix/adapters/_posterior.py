"""A posterior is the weights of the GAA with Shannon's entropy, log loss and η = 1."""

from collections.abc import Hashable, Sized
from typing import Any

from marketmix._arrays import Floats
from marketmix._contracts.labels import labels
from marketmix._contracts.loss import Loss
from marketmix._errors import MarketmixError
from marketmix._live.learner import Learner
from marketmix._markets.market import Market
from marketmix.adapters._dual import Outcomes, dual_point, new_learner, why_not_bayesian
from marketmix.adapters._market import to_learner


def from_posterior(
    posterior: Any, *, outcomes: Outcomes = None, loss: str | Loss | None = None
) -> Learner:
    """A `bayes` learner that carries on from a posterior.

    The posterior becomes the prior, so the bound is −ln posterior, on the regret from now.

    Parameters
    ----------
    posterior
        A weight for each expert, as a mapping by name or a list. They are scaled to sum to 1.
    outcomes, loss
        What the forecasts to come are of, and what scores them: by default two, and log loss.

    Examples
    --------
    >>> learner = from_posterior({"elo": 0.3, "raptor": 0.7})
    >>> learner.predict({"elo": [0.5, 0.5], "raptor": [0.9, 0.1]})
    array([0.78, 0.22])
    """
    return new_learner(expert_names(posterior, "posterior"), outcomes, "bayes", loss, posterior)


def to_posterior(source: Learner | Market) -> dict[Hashable, float]:
    """The posterior over experts that a Bayesian learner, or an LMSR of liquidity 1, holds.

    Parameters
    ----------
    source
        A learner or a market with Shannon's entropy, log loss and a rate of 1.

    Examples
    --------
    >>> to_posterior(Market(["elo", "raptor"], liquidity=1))
    {'elo': 0.5, 'raptor': 0.5}
    """
    learner = as_bayesian(source)[0]
    return dict(zip(learner.experts, learner._play.weights().tolist(), strict=True))


def as_bayesian(source: Learner | Market) -> tuple[Learner, Floats]:
    """The source as a learner that follows Bayes's rule, and its log posterior up to a constant."""
    learner = to_learner(source) if isinstance(source, Market) else source
    point = dual_point(learner)
    reason = why_not_bayesian(point.recipe)
    if not reason and learner.guarantee.per_slice and learner.slices > 1:
        reason = "Rounds have overlapped, so they are a mean over slices. Use bayes"
    if reason:
        raise MarketmixError(f"These weights are not a posterior. {reason}.")
    return learner, point.dual


def expert_names(weights: Any, what: str) -> tuple[Hashable, ...]:
    """The names in a mapping, or the positions in a list."""
    if hasattr(weights, "items"):
        return labels("experts", [name for name, _ in weights.items()])
    is_scalar = isinstance(weights, str) or getattr(weights, "ndim", 1) == 0
    if isinstance(weights, Sized) and not is_scalar:
        return labels("experts", len(weights))
    raise MarketmixError(f"Give the {what} as a mapping by name, or a list, not {weights!r}.")
