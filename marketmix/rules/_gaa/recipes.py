"""Bayes, Vovk's aggregating algorithm and the GAA: three recipes for one step."""

from functools import lru_cache
from typing import NamedTuple

import attrs

from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import Loss
from marketmix._contracts.plugin import Estimate, number
from marketmix._contracts.rule import Game, Guarantee, Rule, RuleState
from marketmix._errors import MarketmixError
from marketmix._plugins.spec import as_entropy
from marketmix.entropies import Shannon, Tsallis
from marketmix.losses import Log
from marketmix.rules._gaa.general import DualStep
from marketmix.rules._gaa.greedy import GreedyStep
from marketmix.rules._gaa.shortcuts import LikelihoodStep

# A safe rate that was printed and typed back in still counts as safe.
_RATE_ROUNDING = 1e-12


def safe_rate(loss: Loss, entropy: Entropy, experts: int, outcomes: int) -> float:
    """η(ℓ, Φ), the largest rate at which Theorem 2 holds; an `Estimate` if a factor is one."""
    try:
        return _remembered_rate(loss, entropy, experts, outcomes)
    except TypeError:  # a plugin with an unhashable parameter
        return _remembered_rate.__wrapped__(loss, entropy, experts, outcomes)


def safe_rate_in(game: Game, loss: Loss, entropy: Entropy) -> float:
    """The largest rate that is safe in every round of a game."""
    widths = game.space.own_widths or [len(game.space.outcomes)]
    return min(safe_rate(loss, entropy, game.experts, outcomes) for outcomes in widths)


@lru_cache(maxsize=256)
def _remembered_rate(loss: Loss, entropy: Entropy, experts: int, outcomes: int) -> float:
    factors = loss.mixability(outcomes), entropy.mixability(max(experts, 2))
    is_estimate = any(isinstance(factor, Estimate) for factor in factors)
    return (Estimate if is_estimate else float)(factors[0] * factors[1])


class Recipe(NamedTuple):
    """The entropy, the loss that is learnt from, and the rate."""

    entropy: Entropy
    loss: Loss
    eta: float

    @property
    def is_shannon(self) -> bool:
        return self.entropy in (Shannon(), Tsallis(alpha=1))

    @property
    def is_bayesian(self) -> bool:
        return self.is_shannon and isinstance(self.loss, Log) and self.eta == 1


class Aggregating(Rule):
    """A rule that keeps a dual vector and predicts from the mix loss."""

    def recipe(self, game: Game) -> Recipe:
        raise NotImplementedError

    def bind(self, game: Game) -> RuleState:
        recipe = self.recipe(game)
        step = LikelihoodStep if recipe.is_bayesian else DualStep
        return step(game, *recipe, ignores_absent=recipe.is_shannon)

    def guarantee(self, game: Game) -> Guarantee:
        entropy, loss, eta = recipe = self.recipe(game)
        safe = safe_rate_in(game, loss, entropy)
        if safe == 0:
            return Guarantee(reason=f"{loss} loss is not mixable with the {entropy} entropy")
        if eta > safe * (1 + _RATE_ROUNDING):
            return Guarantee(reason=f"eta={eta:g} is above the largest safe rate, {safe:.12g}")
        if game.has_grown and not recipe.is_shannon:
            return Guarantee(reason="experts joined in mid-game, which changes the entropy")
        bound = entropy.corner_divergences(game.prior) / eta
        return Guarantee(bound, is_estimate=isinstance(safe, Estimate))

    def _rate(self, game: Game, entropy: Entropy, eta: float | None) -> float:
        if not len(game.loss.extremes(game.space)):
            raise MarketmixError(
                f"{self.name} needs probabilities, or a loss with a range such as "
                f"square(low=0, high=100); {game.loss} has none. Try auto."
            )
        if eta is None:
            eta = safe_rate_in(game, game.loss, entropy)
        if eta == 0:
            raise MarketmixError(
                f"No rate is safe for {game.loss} loss with the {entropy} entropy, so there is "
                f"no default. Give {self.name} an explicit eta; it will have no regret bound."
            )
        return float(eta)


@attrs.frozen
class Bayes(Aggregating):
    """Bayes's rule: predict the posterior mean, and update by likelihood whatever the loss."""

    name = "bayes"

    def recipe(self, game: Game) -> Recipe:
        if not game.space.outcomes:
            raise MarketmixError(f"bayes needs probabilities, not {game.space.kind}. Try auto.")
        return Recipe(Shannon(), Log(), 1.0)

    def guarantee(self, game: Game) -> Guarantee:
        if not isinstance(game.loss, Log):
            return Guarantee(reason="bayes learns by likelihood, so its bound is for log loss only")
        return super().guarantee(game)


@attrs.frozen
class AA(Aggregating):
    """Vovk's aggregating algorithm. `eta` defaults to the largest safe rate."""

    name = "aa"
    eta: float = attrs.field(default=None, validator=number(above=0))

    def recipe(self, game: Game) -> Recipe:
        return Recipe(Shannon(), game.loss, self._rate(game, Shannon(), self.eta))


@attrs.frozen
class GAA(Aggregating):
    """The generalised aggregating algorithm. `eta` defaults to the largest safe rate.

    `greedy` takes the argmin update (12) in place of the dual update (13). They differ only for
    an entropy whose weights can reach 0.
    """

    name = "gaa"
    entropy: Entropy = attrs.field(default=Tsallis(alpha=0.5), converter=as_entropy)
    eta: float = attrs.field(default=None, validator=number(above=0))
    greedy: bool = False

    def recipe(self, game: Game) -> Recipe:
        return Recipe(self.entropy, game.loss, self._rate(game, self.entropy, self.eta))

    def bind(self, game: Game) -> RuleState:
        # An entropy that makes log loss mixable is steep, and then Lemma 5 says (12) is (13).
        if self.greedy and safe_rate(Log(), self.entropy, game.experts, 2) == 0:
            return GreedyStep(game, *self.recipe(game), ignores_absent=False)
        return super().bind(game)
