"""The dual vector v, which every view shares: read from a learner, or made into one."""

import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import Loss, ProbabilityLoss
from marketmix._contracts.rule import Rule
from marketmix._errors import MarketmixError
from marketmix._live.learner import Learner
from marketmix._markets.market import Market
from marketmix._markets.opening import entropy_only
from marketmix._plugins import resolve
from marketmix.rules._gaa.general import DualStep
from marketmix.rules._gaa.greedy import GreedyStep
from marketmix.rules._gaa.recipes import Aggregating, Recipe
from marketmix.rules._gaa.slices import Sliced

Outcomes = int | Iterable[Hashable] | None

# Below this a weight has lost digits to underflow, and no longer tells its dual coordinate.
SMALLEST_WEIGHT = sys.float_info.min
_UNDERFLOW = "a starting weight is too small for a double to hold"


def is_steep(entropy: Entropy, size: int) -> bool:
    """Whether the gradient is infinite at the boundary, so that no finite loss zeroes a weight."""
    edge = 1 - np.eye(1, size)[0]
    return size < 2 or bool(entropy.gradient(edge / edge.sum())[0] == -np.inf)


class DualPoint(NamedTuple):
    """A learner's recipe, ∇Φ(π), and the number and mean regret of its free slices.

    A learner that lends no slices counts as one.
    """

    recipe: Recipe
    origin: Floats
    free: int
    regret: Floats

    @property
    def dual(self) -> Floats:
        """v, in which minus infinity marks an expert who has been ruled out."""
        return self.origin + self.recipe.eta * self.regret


def dual_point(learner: Learner) -> DualPoint:
    """A learner's dual point, if it takes the step that the other views take."""
    if not isinstance(learner, Learner):
        raise MarketmixError(f"Expected a Learner, not {type(learner).__name__}.")
    rule, state = learner.rule, learner._play.state
    step = state.step if isinstance(state, Sliced) else state
    if not (isinstance(rule, Aggregating) and isinstance(step, DualStep)):
        raise MarketmixError(
            f"{rule} has no equivalent posterior or market: its weights are not the gradient of "
            "one fixed cost function. Use bayes, aa or gaa."
        )
    if isinstance(step, GreedyStep) and not is_steep(step.entropy, len(learner.experts)):
        raise MarketmixError(
            f"{rule} has no equivalent market: the greedy update forgets how far below 0 a weight "
            "was pushed, and a market remembers. Leave out greedy."
        )
    with learner._lock:
        free, regret = state.pooled() if isinstance(state, Sliced) else (1, step.regret.copy())
    found = DualPoint(rule._recipe(learner._play.game), step.origin, max(free, 1), regret)
    if found.dual.max() == -np.inf:
        raise MarketmixError("Every expert has been ruled out, so there are no weights to carry.")
    return found


def set_regret(learner: Learner, regret: Floats, slices: int = 1) -> None:
    """Give a new learner so many free slices, each with this regret."""
    state: Any = learner._play.state
    if isinstance(state, Sliced):
        state.slices = state.free = learner._play.player.most_open = slices
        state = state.step
    state.regret[:] = regret


def trading_entropy(market: Market) -> Entropy:
    """The entropy of a market that can still trade."""
    if not isinstance(market, Market):
        raise MarketmixError(f"Expected a Market, not {type(market).__name__}.")
    if market.is_settled:
        raise MarketmixError("The market is settled, so there is no game left to carry on.")
    if not market.liquidity:
        raise MarketmixError(
            "Every provider has withdrawn, so the market has no liquidity and no rate. "
            "Call add_liquidity first."
        )
    return entropy_only(market.entropy, "adapters")


def why_not_bayesian(recipe: Recipe) -> str | None:
    """Why weights learnt by this recipe are not a posterior, if they are not."""
    if recipe.is_bayesian:
        return None
    return (
        "Bayes's rule is the case of the shannon entropy, log loss and eta=1 (liquidity 1), "
        f"and this is {recipe.entropy}, {recipe.loss} loss and eta={recipe.eta:.6g}"
    )


def new_learner(
    experts: Sequence[Hashable],
    outcomes: Outcomes,
    rule: str | Rule,
    loss: str | Loss | None,
    prior: Any,
) -> Learner:
    """A learner whose forecasts, unless told otherwise, are of two outcomes under log loss."""
    chosen: Loss = resolve("log" if loss is None else loss, "loss")
    if outcomes is None and isinstance(chosen, ProbabilityLoss):
        outcomes = 2
    return Learner(experts, outcomes, rule=rule, loss=chosen, prior=prior)


def learner_at(
    dual: Floats,
    entropy: Entropy,
    experts: Sequence[Hashable],
    outcomes: Outcomes,
    rule: str | Rule,
    loss: str | Loss | None,
) -> Learner:
    """A learner that starts from v.

    Its prior is the weights at v, which makes its bound true of the rounds that it goes on to
    play. A weight of 0 does not tell how far below the others its v is, so that is set as regret.
    """
    weights = entropy.conjugate_gradient(dual)
    is_zero = weights < SMALLEST_WEIGHT
    is_underflow = is_zero & (dual > -np.inf) & is_steep(entropy, len(dual))
    prior = np.where(is_underflow, SMALLEST_WEIGHT, weights)
    learner = new_learner(experts, outcomes, rule, loss, prior)
    start, top = dual_point(learner), dual.argmax()
    origin = np.where(dual > -np.inf, start.origin - start.origin[top], 0.0)
    set_regret(learner, (dual - dual[top] - origin) / start.recipe.eta)
    if is_zero.any():  # the bound from a raised prior would be too small
        reason = _UNDERFLOW if is_underflow.any() else None
        learner._play.start = learner._play.start._replace(
            sizes=learner._play.setup.sizes, is_inherited=True, lost_bound=reason
        )
    return learner
