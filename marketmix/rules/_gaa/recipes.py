"""Bayes, Vovk's aggregating algorithm and the GAA: three recipes for one step."""

from functools import lru_cache
from typing import NamedTuple

import attrs
import numpy as np

from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import Loss
from marketmix._contracts.plugin import Estimate, number
from marketmix._contracts.rule import Game, Guarantee, Rule, RuleState
from marketmix._errors import MarketmixError
from marketmix._plugins.spec import as_entropy
from marketmix.entropies import Shannon, Tsallis
from marketmix.losses import Log
from marketmix.rules._gaa.general import DualStep, LikelihoodStep
from marketmix.rules._gaa.greedy import GreedyStep
from marketmix.rules._gaa.slices import Sliced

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

    def step(self, game: Game) -> DualStep:
        kind = LikelihoodStep if self.is_bayesian else DualStep
        return kind(game, *self, ignores_absent=self.is_shannon)


class Aggregating(Rule):
    """A rule that keeps a dual vector and predicts from the mix loss."""

    @property
    def is_ruined_by_zeros(self) -> bool:
        return True

    def _recipe(self, game: Game) -> Recipe:
        raise NotImplementedError

    @property
    def _lends_slices(self) -> bool:
        """Whether the rule chooses its own rate, and so keeps its bound under any timing."""
        return False

    def bind(self, game: Game) -> RuleState:
        step = self._recipe(game).step(game)
        return Sliced(step) if self._lends_slices else step

    def guarantee(self, game: Game) -> Guarantee:
        entropy, loss, eta = recipe = self._recipe(game)
        safe = safe_rate_in(game, loss, entropy)
        if safe == 0:
            return Guarantee(reason=f"{loss} loss is not mixable with the {entropy} entropy")
        if eta > safe * (1 + _RATE_ROUNDING):
            return Guarantee(reason=f"eta={eta:g} is above the largest safe rate, {safe:.12g}")
        if game.has_grown and not recipe.is_shannon:
            return Guarantee(reason="experts joined in mid-game, which changes the entropy")
        bound = entropy.corner_divergences(game.prior) / eta
        if not np.isfinite(bound).any():
            return Guarantee(
                reason=f"the {entropy} entropy is infinite where one expert has all the weight"
            )
        return Guarantee(
            bound, is_estimate=isinstance(safe, Estimate), per_slice=self._lends_slices
        )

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
    """Bayes's rule: predict the posterior mean, and update by likelihood whatever the loss.

    Each expert's weight is multiplied by the probability that it gave to what happened. Under log
    loss, the regret to an expert of prior weight π is at most −ln π, provided that each outcome is
    known before the next prediction.

    Examples
    --------
    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[[0.6, 0.4], [0.9, 0.1]]] * 2, [0, 0])
    >>> mm.replay(forecasts, Bayes()).weights
    array([[0.5, 0.5],
           [0.4, 0.6]])
    """

    name = "bayes"

    def _recipe(self, game: Game) -> Recipe:
        if not game.space.outcomes:
            raise MarketmixError(f"bayes needs probabilities, not {game.space.kind}. Try auto.")
        return Recipe(Shannon(), Log(), 1.0)

    def guarantee(self, game: Game) -> Guarantee:
        if not isinstance(game.loss, Log):
            return Guarantee(reason="bayes learns by likelihood, so its bound is for log loss only")
        return super().guarantee(game)


@attrs.frozen
class AA(Aggregating):
    """Vovk's aggregating algorithm, which is Bayes's rule carried over to any mixable loss.

    An expert's weight is π·exp(−η·its total loss), where π is its prior weight. The prediction is
    the one that exceeds the weighted experts' mix loss by least. The regret to that expert is at
    most L·(−ln π)/η, where L is the most rounds that are ever open at once.

    Parameters
    ----------
    eta
        The rate η. If it is left out, the largest safe rate is used, and each open round borrows a
        slice of the learner, so that the bound holds under any timing. If it is given, the
        algorithm is Vovk's own, whose bound needs each outcome before the next prediction.

    References
    ----------
    Reid, Frongillo and Williamson (2014), Generalised Mixability, Constant Regret, and Bayesian
    Updating.

    Examples
    --------
    >>> import marketmix as mm
    >>> forecasts = mm.Forecasts([[[0.6, 0.4], [0.9, 0.1]]] * 6, [0] * 6, delay=2)
    >>> run = mm.replay(forecasts, AA(), "brier")
    >>> run.slices, run.bound.round(3)  # 3 ln 2
    (3, array([2.079, 2.079]))
    """

    name = "aa"
    eta: float = attrs.field(default=None, validator=number(above=0))

    @property
    def _lends_slices(self) -> bool:
        return self.eta is None

    def _recipe(self, game: Game) -> Recipe:
        return Recipe(Shannon(), game.loss, self._rate(game, Shannon(), self.eta))


@attrs.frozen
class GAA(Aggregating):
    """The generalised aggregating algorithm, in which any entropy takes the place of Shannon's.

    It keeps a dual vector v, which starts at ∇Φ(π) for the entropy Φ and the prior π, and falls by
    η times the experts' losses. The weights are ∇Φ*(v). The regret to expert θ is at most
    L·D(δ_θ, π)/η, where D is Φ's Bregman divergence, δ_θ puts all the weight on θ, and L is the
    most rounds that are ever open at once.

    Parameters
    ----------
    entropy
        Φ, as a spec or an object. The default lets a laggard's weight fall as a power of its
        deficit, not exponentially, so it recovers sooner.
    eta
        The rate η, as for `AA`.
    greedy
        Take the argmin update (12) in place of the dual update (13). They differ only for an
        entropy whose weights can reach 0.

    References
    ----------
    Reid, Frongillo and Williamson (2014), Generalised Mixability, Constant Regret, and Bayesian
    Updating, Theorem 2.

    Examples
    --------
    >>> import marketmix as mm
    >>> learner = mm.Learner(2, outcomes=2, rule=GAA("tsallis(alpha=0.5)"))
    >>> learner.bound.round(3)  # 2(2 − √2)
    array([1.172, 1.172])
    """

    name = "gaa"
    entropy: Entropy = attrs.field(default=Tsallis(alpha=0.5), converter=as_entropy)
    eta: float = attrs.field(default=None, validator=number(above=0))
    greedy: bool = False

    @property
    def _lends_slices(self) -> bool:
        return self.eta is None

    def _recipe(self, game: Game) -> Recipe:
        return Recipe(self.entropy, game.loss, self._rate(game, self.entropy, self.eta))

    def bind(self, game: Game) -> RuleState:
        # An entropy that makes log loss mixable is steep, and then Lemma 5 says (12) is (13).
        if self.greedy and safe_rate(Log(), self.entropy, game.experts, 2) == 0:
            return GreedyStep(game, *self._recipe(game))
        return super().bind(game)
