"""One game played four ways: by the engine, a traded market, Bayes's rule and Kelly bettors.

Each view keeps a row per round, in the input's order. NaN marks a figure that it does not define.
The last two views are for overlapping rounds: the GAA lends slices, and the market liquidity.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Array, Floats, Ids
from marketmix._contracts.bound_loss import score_all, score_each
from marketmix._contracts.rule import Guarantee
from marketmix._engine.backtest import Backtest
from marketmix._engine.bounds import guarantee
from marketmix._engine.player import Player, Tally
from marketmix._engine.standings import row_losses
from marketmix._live.learner import Learner
from marketmix._markets.market import Market
from marketmix.adapters._kelly import clearing_prices, logarithm, pay_winners
from marketmix.adapters._market import LearnersMarket, trade_and_retire
from marketmix.rules._gaa.recipes import Aggregating


class Turn(NamedTuple):
    """A round, its rows of forecasts, and the experts that they belong to."""

    round: int
    rows: slice
    present: Ids


class View:
    """One way to play a backtest. `weights` are over all experts, at each round's prediction."""

    def __init__(self, backtest: Backtest) -> None:
        self.backtest, self.forecasts = backtest, backtest.forecasts
        self.prior = backtest.game.prior
        self.weights = self.blank(len(self.prior))
        together = backtest.schedule.packs[0]
        self.together = together if len(together) else np.ones(len(self.forecasts), np.int64)

    def blank(self, *shape: int) -> Floats:
        return np.full((len(self.forecasts), *shape), np.nan)

    def play(self, advance: Callable[[int], None]) -> None:
        """Play every series from the prior, in the order that the timing gives."""
        offsets, ids = self.forecasts.offsets.tolist(), self.forecasts.expert_ids
        is_resolved = (~np.isnan(self.forecasts.observed)).tolist()
        for events in self.backtest.schedule.events:
            self.begin()
            for event in events.tolist():
                round, is_end = divmod(event, 2)
                rows = slice(offsets[round], offsets[round + 1])
                turn = Turn(round, rows, ids[rows])
                if not is_end:
                    self.predict(turn)
                elif is_resolved[round]:
                    self.update(turn)
                else:
                    self.give_up(turn)
                advance(not is_end)

    def give_up(self, turn: Turn) -> None:
        """End a round that has no outcome."""

    def begin(self) -> None:
        raise NotImplementedError

    def predict(self, turn: Turn) -> None:
        raise NotImplementedError

    def update(self, turn: Turn) -> None:
        raise NotImplementedError


class EngineView(View):
    """A live `Learner`, fed the rows as `given`: before the loss has prepared them.

    `dual` is v after each outcome, and `before` and `after` are the weights on either side of it.
    """

    def __init__(self, backtest: Backtest, rule: Aggregating, given: Floats) -> None:
        super().__init__(backtest)
        self.rule, self.recipe, self.given = rule, rule._recipe(backtest.game), given
        self.extremes = self.recipe.loss.extremes(self.forecasts.space)
        self.players: list[Player] = []
        self.predictions = self.blank(self.forecasts.space.width)
        self.mix_loss = self.blank(len(self.extremes))
        self.dual, self.before, self.after = (self.blank(len(self.prior)) for _ in range(3))

    @property
    def guarantee(self) -> Guarantee:
        """The bound on each series."""
        return guarantee(self.rule, self.backtest.game, np.array([self.tally]))

    @property
    def tally(self) -> Tally:
        """How the game went, over all the series."""
        return Tally(
            stale=sum(player.tally.stale for player in self.players),
            outside=sum(player.tally.outside for player in self.players),
        )

    @property
    def is_learnt(self) -> Array:
        """Whether each round had an outcome, and left some expert in the running."""
        return np.asarray(np.isfinite(self.dual.max(-1)))

    def begin(self) -> None:
        outcomes, loss = self.forecasts.outcomes or None, self.backtest.game.loss
        self.learner = Learner(
            len(self.prior), outcomes, rule=self.rule, loss=loss, prior=self.prior
        )
        self.players.append(self.learner._play.player)
        self.step: Any = self.learner._play.state
        self.now = self.learner._play.weights()

    def by_name(self, turn: Turn) -> tuple[Any, Any]:
        """A round's forecasts and confidence, as a learner takes them."""
        given = self.given[turn.rows].reshape(-1, *self.forecasts.space.shape)
        names, trust = turn.present.tolist(), self.forecasts.confidence
        return (
            given if len(names) == len(self.prior) else dict(zip(names, given, strict=True)),
            None if trust is None else dict(zip(names, trust[turn.rows], strict=True)),
        )

    def predict(self, turn: Turn) -> None:
        (round, rows, _), trust = turn, self.forecasts.confidence
        forecasts, confidence = self.by_name(turn)
        self.weights[round] = self.now
        self.predictions[round] = self.learner.predict(forecasts, key=round, confidence=confidence)
        if self.recipe.is_bayesian and (trust is None or (trust[rows] == 1).all()):
            self.mix_loss[round] = -logarithm(self.predictions[round])  # its shortcut writes none
        else:
            self.mix_loss[round] = self.step.mix_loss

    def update(self, turn: Turn) -> None:
        round = turn.round
        self.learner.update(self.forecasts.space.decode(self.forecasts.observed[round]), key=round)
        self.before[round], self.now = self.now, self.learner._play.weights()
        self.after[round], self.dual[round] = self.now, self.step.dual

    @cached_property
    def charges(self) -> Floats:
        """α: each expert's loss in each round, with the learner's own in place of an absent one's.

        A round in which the learner's own loss is infinite teaches nothing, and charges nothing.
        """
        forecasts, loss = self.forecasts, self.backtest.bound_loss
        own = score_each(loss, self.predictions, forecasts.observed)
        is_finite = own < np.inf
        own = np.where(is_finite, own, 0.0)
        losses = row_losses(forecasts, loss)
        excess = (losses - own[forecasts.round_ids]) * forecasts._rows.trust
        return np.where(is_finite[:, None], own[:, None] + forecasts._spread(excess, 0.0), 0.0)


class MarketView(View):
    """A real `Market` with a security for each expert, which sells the bundle −α in each round.

    `mix_loss` is minus its quote for each outcome's bundle. The other figures follow each trade:
    `losses` is what its books say that it would lose on each security.
    """

    def __init__(self, engine: EngineView) -> None:
        super().__init__(engine.backtest)
        forecasts, loss = self.forecasts, self.backtest.bound_loss
        self.entropy, self.liquidity = engine.recipe.entropy, 1 / engine.recipe.eta
        self.claimed = engine.mix_loss  # what absent experts are charged in a quote
        self.charges, self.trust = engine.charges, forecasts._rows.trust
        self.assessments: Floats = np.array(
            [score_all(loss, forecasts.values, each) for each in engine.extremes]
        )
        self.opening = self.liquidity * self.entropy.gradient(self.prior)
        self.worst_cases = self._open(self.opening).worst_case_losses
        self.mix_loss, self.cost = self.blank(len(engine.extremes)), self.blank()
        self.shares, self.losses, self.before, self.after = (
            self.blank(len(self.prior)) for _ in range(4)
        )

    def begin(self) -> None:
        self.market, self.retirements, self.is_void = self._open(self.opening), 0.0, False
        self.is_live: Array = self.opening > -np.inf

    def predict(self, turn: Turn) -> None:
        if self.is_void:
            return
        self.weights[turn.round] = self.market.prices
        is_live = self.is_live[turn.present]
        if is_live.any():
            securities, trust = turn.present[is_live], self.trust[turn.rows][is_live]
            for extreme, losses in enumerate(self.assessments[:, turn.rows][:, is_live]):
                claimed = self.claimed[turn.round, extreme]
                self.mix_loss[turn.round, extreme] = self._quote(securities, trust, losses, claimed)

    def update(self, turn: Turn) -> None:
        round, market, bundle = turn.round, self.market, -self.charges[turn.round]
        self.is_live = self.is_live & (bundle > -np.inf)
        self.is_void = not self.is_live.any()  # late outcomes can rule out everyone
        if self.is_void:
            return
        self.before[round], cash = market.prices, market.cash
        self.cost[round] = trade_and_retire(market, bundle)
        self.retirements += self.cost[round] - (market.cash - cash)  # which move no money
        self.after[round], self.shares[round] = market.prices, market.shares
        owed = market.outstanding - market.cash - self.retirements
        self.losses[round] = np.where(self.is_live, owed, -np.inf)

    def _open(self, shares: Floats) -> Market:
        return LearnersMarket(len(shares), self.entropy, self.liquidity, shares=shares)

    def _quote(self, securities: Ids, trust: Floats, losses: Floats, claimed: float) -> float:
        """Minus the cost of −α, in which the absent are charged the mix loss `claimed`."""
        if losses.min() == np.inf:
            return np.inf
        claimed = claimed if np.isfinite(claimed) else 0.0
        bundle = np.zeros(len(self.prior))  # −α, plus complete sets that cost `claimed`
        bundle[securities] = trust * (claimed - losses)
        if losses.max() < np.inf:
            return claimed - self.market.cost(bundle)
        return claimed + self.market.potential - self._open(self.market.shares + bundle).potential


class BayesView(View):
    """Posterior = prior × likelihood / evidence, in logarithms, from the probabilities alone.

    An absent expert's likelihood is the probability that was issued.
    """

    def __init__(self, backtest: Backtest) -> None:
        super().__init__(backtest)
        self.likelihoods = logarithm(self.forecasts.values)
        self.log_predictions = self.blank(self.forecasts.space.width)
        self.log_evidence, self.log_posterior = self.blank(), self.blank(len(self.prior))

    def begin(self) -> None:
        self.belief = logarithm(self.prior)

    def predict(self, turn: Turn) -> None:
        self.weights[turn.round], belief = np.exp(self.belief), self.belief[turn.present]
        if (belief > -np.inf).any():
            joint = np.logaddexp.reduce(belief[:, None] + self.likelihoods[turn.rows])
            self.log_predictions[turn.round] = joint - np.logaddexp.reduce(belief)

    def update(self, turn: Turn) -> None:
        outcome = int(self.forecasts.observed[turn.round])
        if (issued := self.log_predictions[turn.round, outcome]) > -np.inf:
            likelihood = np.full(len(self.prior), issued)
            likelihood[turn.present] = self.likelihoods[turn.rows, outcome]
            with np.errstate(invalid="ignore"):  # once everyone is ruled out, all is NaN
                evidence = np.logaddexp.reduce(self.belief + likelihood)
                self.belief = self.belief + likelihood - evidence
            self.log_evidence[turn.round] = evidence if evidence > -np.inf else np.nan
        self.log_posterior[turn.round] = self.belief


class KellyView(View):
    """The experts as Kelly bettors. `weights` are their shares of the wealth."""

    def __init__(self, backtest: Backtest) -> None:
        super().__init__(backtest)
        self.prices = self.blank(self.forecasts.space.width)

    def begin(self) -> None:
        self.log_wealth = logarithm(self.prior)

    def predict(self, turn: Turn) -> None:
        self.weights[turn.round] = np.exp(self.log_wealth)
        if (self.log_wealth[turn.present] > -np.inf).any():
            beliefs = self.forecasts.values[turn.rows]
            self.prices[turn.round] = clearing_prices(self.log_wealth, turn.present, beliefs)

    def update(self, turn: Turn) -> None:
        winner = int(self.forecasts.observed[turn.round])
        pay_winners(self.log_wealth, turn.present, self.forecasts.values[turn.rows], winner)


class SlicedEngineView(EngineView):
    """A live `Learner` that predicts each pack of rounds together."""

    def play(self, advance: Callable[[int], None]) -> None:
        self.pack: list[Turn] = []
        super().play(advance)

    def predict(self, turn: Turn) -> None:
        if not len(turn.present):
            self.predictions[turn.round] = self.learner.predict({}, key=turn.round)
            return
        self.pack.append(turn)
        if len(self.pack) == self.together[turn.round]:
            rounds = [each.round for each in self.pack]
            forecasts, confidence = zip(*map(self.by_name, self.pack), strict=True)
            issued = self.learner.predict_many(forecasts, rounds, confidence=confidence)
            self.predictions[rounds] = issued.reshape(len(rounds), -1)
            self.weights[rounds], self.pack = self.learner._play.weights(), []

    def update(self, turn: Turn) -> None:
        outcome = self.forecasts.space.decode(self.forecasts.observed[turn.round])
        self.learner.update(outcome, key=turn.round)

    def give_up(self, turn: Turn) -> None:
        self.learner.discard(turn.round)


class LendingMarketView(View):
    """One maker of liquidity F/η, from which each open round withdraws a provider's share.

    The share is a market of its own, which sells the round's bundle and is then paid back in.
    """

    def __init__(self, engine: SlicedEngineView) -> None:
        super().__init__(engine.backtest)
        self.entropy, self.liquidity = engine.recipe.entropy, 1 / engine.recipe.eta
        self.charges = engine.charges
        self.opening = self.liquidity * self.entropy.gradient(self.prior)
        self.worst_cases = np.zeros(len(self.prior))

    def begin(self) -> None:
        self.shares, self.providers, self.waiting = np.zeros(len(self.prior)), 0, 0
        self.withdrawn: dict[int, Floats] = {}

    def predict(self, turn: Turn) -> None:
        if not len(turn.present):
            return
        self.waiting = self.waiting or int(self.together[turn.round])
        if (fresh := self.waiting - self.providers) > 0:
            self.shares, self.providers = self.shares + fresh * self.opening, self.waiting
            self.worst_cases += self._open(fresh * self.opening, fresh).worst_case_losses
        share = self.withdrawn[turn.round] = self.shares / self.providers
        if share.max() > -np.inf:
            self.weights[turn.round] = self._open(self.shares, self.providers).prices
        self.providers, self.waiting = self.providers - 1, self.waiting - 1
        self.shares = self.providers * share if self.providers else np.zeros(len(share))

    def update(self, turn: Turn) -> None:
        if turn.round in self.withdrawn:
            share, bundle = self.withdrawn[turn.round], -self.charges[turn.round]
            if (share + bundle).max() > -np.inf:
                market = self._open(share, 1)
                trade_and_retire(market, bundle)
                self.withdrawn[turn.round] = market.shares
            else:  # everyone is ruled out, and no market is left
                self.withdrawn[turn.round] = share + bundle
        self.give_up(turn)

    def give_up(self, turn: Turn) -> None:
        if (share := self.withdrawn.pop(turn.round, None)) is not None:
            self.shares, self.providers = self.shares + share, self.providers + 1

    def _open(self, shares: Floats, providers: int) -> Market:
        return LearnersMarket(len(shares), self.entropy, providers * self.liquidity, shares=shares)
