"""A learner is a market with a security for each expert: q = v/η, at liquidity 1/η."""

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game, Rule
from marketmix._errors import MarketmixError
from marketmix._live.learner import Learner
from marketmix._markets.market import Market
from marketmix.adapters._dual import Outcomes, dual_step, learner_at, new_learner, trading_entropy
from marketmix.rules import GAA

HISTORY = "history"


class LearnersMarket(Market):
    """A market that remembers what its shares cannot tell: the game that it came from."""

    _rule: Rule
    _game: Game
    _rounds: int
    _regret: Floats | None  # None if the learner had no bound on it

    def _holds_only_history(self) -> bool:
        """Whether the shares sold are still the learner's regret, and that was within a bound."""
        sold = np.where(self.shares > -np.inf, self.outstanding, -np.inf)
        return self._regret is not None and np.array_equal(sold, self._regret)


def to_market(learner: Learner) -> Market:
    """The market whose prices are the weights of a `bayes`, `aa` or `gaa` learner.

    It opens at the prior, so its worst case is the regret bound. The trader "history" then buys
    the regret so far, and experts who are ruled out are retired. Open rounds stay behind.

    >>> learner = Learner(["elo", "raptor"], outcomes=2, rule="bayes")
    >>> _ = learner.predict([[0.6, 0.4], [0.9, 0.1]]); learner.update(0)
    >>> market = to_market(learner)
    >>> market.prices, round(market.worst_case_loss, 4)
    (array([0.4, 0.6]), 0.6931)
    """
    step, (entropy, _, eta) = dual_step(learner)
    if len(learner.experts) < 2:
        raise MarketmixError("A market needs two or more securities, and there is one expert.")
    market = LearnersMarket(learner.experts, entropy, 1 / eta, shares=step.origin / eta)
    regret = np.where(step.origin > -np.inf, step.regret, -np.inf)
    if step.regret.any():
        trade_and_retire(market, regret)
    market._rule, market._game, market._rounds = learner.rule, learner._play.game, learner.rounds
    market._regret = None if learner.bound is None else regret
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

    `outcomes` and `loss` describe the forecasts to come: by default those of the learner that the
    market came from, or else two outcomes and log loss. The bound counts from now, and is what
    the maker can still lose. Only an untouched `to_market` gives back the old prior and bound.

    >>> market = Market(["elo", "raptor"], liquidity=1, prices=[0.25, 0.75])
    >>> learner = to_learner(market, outcomes=["win", "loss"])
    >>> learner.weights, learner.bound.round(4)
    (array([0.25, 0.75]), array([1.3863, 0.2877]))
    """
    entropy, experts = trading_entropy(market), market.outcomes
    rule: Rule = GAA(entropy, eta=1 / market.liquidity)
    if isinstance(market, LearnersMarket):
        is_same_game = outcomes is None and loss is None and not market.liquidity_changed
        rule = market._rule if is_same_game else rule
        outcomes = (market._game.space.outcomes or None) if outcomes is None else outcomes
        loss = market._game.loss if loss is None else loss
        if is_same_game and market._holds_only_history():
            learner = new_learner(experts, outcomes, rule, loss, market._game.prior)
            dual_step(learner)[0].regret[:], learner._play.player.learnt = (
                market._regret,
                market._rounds,
            )
            return learner
    shares = market.shares
    dual = (shares - shares.max()) / market.liquidity
    return learner_at(dual, entropy, experts, outcomes, rule, loss)
