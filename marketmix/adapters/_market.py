"""A learner is a market with a security for each expert: q = v/η, at liquidity 1/η."""

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game, Rule
from marketmix._errors import MarketmixError
from marketmix._live.learner import Learner
from marketmix._markets.market import Market
from marketmix.adapters._dual import (
    Outcomes,
    dual_point,
    learner_at,
    new_learner,
    set_regret,
    trading_entropy,
)
from marketmix.rules import GAA

HISTORY = "history"


class LearnersMarket(Market):
    """A market that also keeps its learner's rule and game, so that `to_learner` can restore it."""

    _rule: Rule
    _game: Game | None = None  # unless `to_market` made it
    _rounds: int
    _slices: int
    _regret: Floats | None  # summed over the slices; None if the learner's bound cannot be restored

    # It follows its learner, even where an infinite loss leaves the maker no liquidity.
    _requires_curvature = False

    def _holds_only_history(self) -> bool:
        """Whether the shares sold are still the learner's regret."""
        sold = np.where(self.shares > -np.inf, self.outstanding, -np.inf)
        return self._regret is not None and np.array_equal(sold, self._regret)


def to_market(learner: Learner) -> Market:
    """The market whose prices are the weights of a `bayes`, `aa` or `gaa` learner.

    It has a security for each expert, and liquidity F/η, where η is the learner's rate and F the
    number of its free slices: 1, unless rounds have overlapped. It opens at the prior, so its
    worst case is their regret bound. The trader "history" then buys the regret so far, and experts
    who are ruled out are retired. Open rounds stay behind, with their slices.

    Parameters
    ----------
    learner
        A learner with two or more experts. It is not changed.

    Examples
    --------
    >>> learner = Learner(["elo", "raptor"], outcomes=2, rule="bayes")
    >>> _ = learner.predict([[0.6, 0.4], [0.9, 0.1]]); learner.update(0)
    >>> market = to_market(learner)
    >>> market.prices, round(market.worst_case_loss, 4)
    (array([0.4, 0.6]), 0.6931)
    """
    (entropy, _, eta), origin, free, regret = dual_point(learner)
    if len(learner.experts) < 2:
        raise MarketmixError("A market needs two or more securities, and there is one expert.")
    market = LearnersMarket(learner.experts, entropy, free / eta, shares=free * origin / eta)
    bought = np.where(origin > -np.inf, free * regret, -np.inf)
    if regret.any():
        trade_and_retire(market, bought)
    market._rule, market._game, market._rounds = learner.rule, learner._play.game, learner.rounds
    market._slices = free
    has_lent_slices = learner.guarantee.per_slice and free != learner.slices
    market._regret = None if learner.bound is None or has_lent_slices else bought
    return market


def trade_and_retire(market: Market, bundle: Floats) -> float:
    """Trade a bundle in which minus infinity retires a security. Returns C(q + r) − C(q)."""
    is_live = market.shares > -np.inf
    is_ending = is_live & (bundle == -np.inf)
    cost = market.trade(np.where(is_live & ~is_ending, bundle, 0.0), HISTORY).cost
    if is_ending.any():
        cost += market.retire([market.outcomes[index] for index in np.flatnonzero(is_ending)])
    return cost


def to_learner(
    market: Market, *, outcomes: Outcomes = None, loss: str | Loss | None = None
) -> Learner:
    """The GAA learner, at η = 1/liquidity, whose weights are a market's prices.

    Its bound counts from now, and is what the maker can still lose. A market from `to_market` keeps
    its learner's rule and rate instead, and if untouched gives back the old prior and bound.

    Parameters
    ----------
    market
        An open market whose maker is an entropy. Its outcomes become the experts.
    outcomes, loss
        What the forecasts to come are of, and what scores them. The default is those of the
        learner that the market came from, or else two outcomes and log loss.

    Examples
    --------
    >>> market = Market(["elo", "raptor"], liquidity=1, prices=[0.25, 0.75])
    >>> learner = to_learner(market, outcomes=["win", "loss"])
    >>> learner.weights, learner.bound.round(4)
    (array([0.25, 0.75]), array([1.3863, 0.2877]))
    """
    entropy, experts = trading_entropy(market), market.outcomes
    rule: Rule = GAA(entropy, eta=1 / market.liquidity)
    if isinstance(market, LearnersMarket) and (game := market._game) is not None:
        # After a split the old rule would not do: its own rate may depend on the number of experts.
        is_same_maker = len(experts) == game.experts and not market.liquidity_changed
        is_same_game = is_same_maker and outcomes is None and loss is None
        rule = market._rule if is_same_game else rule
        outcomes = (game.space.outcomes or None) if outcomes is None else outcomes
        loss = game.loss if loss is None else loss
        if is_same_game and market._regret is not None and market._holds_only_history():
            learner = new_learner(experts, outcomes, rule, loss, game.prior)
            set_regret(learner, market._regret / market._slices, market._slices)
            learner._play.player.learnt = market._rounds
            return learner
    shares = market.shares
    dual = (shares - shares.max()) / market.liquidity
    return learner_at(dual, entropy, experts, outcomes, rule, loss)
