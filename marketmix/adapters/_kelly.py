"""Kelly bettors clear at Bayes's prediction, and their shares of the wealth are its posterior."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.loss import Loss
from marketmix._contracts.space import Space
from marketmix._data.one_round import read_round
from marketmix._engine.game import as_prior
from marketmix._errors import MarketmixError, unknown
from marketmix._live.learner import Learner
from marketmix._locking import Synchronised, synchronised
from marketmix._markets.market import Market
from marketmix._report.text import counted
from marketmix.adapters._dual import Outcomes, learner_at
from marketmix.adapters._posterior import as_bayesian, expert_names
from marketmix.entropies import Shannon
from marketmix.losses import Log


class Bettors(Synchronised):
    """Bettors who each spread their whole wealth over the outcomes, in proportion to belief.

    That is the Kelly bet at any prices. The bets clear at the wealth-weighted belief, which is
    Bayes's prediction. A bettor who is absent keeps their money.

    Parameters
    ----------
    wealth
        Each bettor's money, as a mapping by name or a list.
    outcomes
        The outcomes' labels, or their count. The default is two.

    References
    ----------
    Beygelzimer, Langford and Pennock (2012).

    Examples
    --------
    >>> bettors = Bettors({"ann": 50, "bob": 50}, outcomes=["win", "loss"])
    >>> bettors.settle([[0.6, 0.4], [0.9, 0.1]], "win")
    array([0.75, 0.25])
    >>> bettors.shares
    array([0.4, 0.6])
    """

    def __init__(self, wealth: Any, outcomes: Outcomes = None) -> None:
        self.names: tuple[Hashable, ...] = expert_names(wealth, "wealth")
        self._space = Space.of(2 if outcomes is None else outcomes)
        self._loss: Loss = Log()  # whose floor, if it has one, beliefs are raised to
        # In logarithms, because a long run of bad bets leaves less than a float can hold.
        self._log_shares = logarithm(as_prior(wealth, self.names))

    def __repr__(self) -> str:
        return f"Bettors({counted(len(self.names), 'bettor')}, {self._space.width} outcomes)"

    @property
    def shares(self) -> Floats:
        """Each bettor's share of all the wealth."""
        return np.exp(self._log_shares)

    @synchronised
    def prices(self, beliefs: Any) -> Floats:
        """The prices at which the bets clear: each outcome's share of the stakes.

        Parameters
        ----------
        beliefs
            Each bettor's probabilities, given as forecasts are to a learner.
        """
        return clearing_prices(self._log_shares, *self._read(beliefs))

    @synchronised
    def settle(self, beliefs: Any, outcome: Any) -> Floats:
        """Place the bets and pay the winners. Returns the prices at which they cleared.

        Parameters
        ----------
        beliefs
            As for `prices`.
        outcome
            The label or index of what happened.
        """
        winner, (present, table) = int(self._space.encode(outcome)), self._read(beliefs)
        prices = clearing_prices(self._log_shares, present, table)
        after = self._log_shares.copy()
        pay_winners(after, present, table, winner)
        self._log_shares = after
        return prices

    def _read(self, beliefs: Any) -> tuple[Array, Floats]:
        seats = {name: seat for seat, name in enumerate(self.names)}
        names, table, _ = read_round(beliefs, None, seats, self._space, "Beliefs")
        if strangers := [name for name in names if name not in seats]:
            raise unknown("bettor", strangers[0], self.names)
        present = np.array([seats[name] for name in names], int)
        if not (self._log_shares[present] > -np.inf).any():
            raise MarketmixError("No bettor with any money has a belief, so there are no prices.")
        return present, self._loss.prepare(table)


def logarithm(amounts: Floats) -> Floats:
    """ln, with minus infinity for 0."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(amounts))


def clearing_prices(log_wealth: Floats, present: Array, beliefs: Floats) -> Floats:
    """The money staked on each outcome, over all the money staked."""
    stakes = np.logaddexp.reduce(log_wealth[present, None] + logarithm(beliefs))
    return np.asarray(np.exp(stakes - np.logaddexp.reduce(stakes)))


def pay_winners(log_wealth: Floats, present: Array, beliefs: Floats, winner: int) -> None:
    """Share the pot by the stakes on the winner, in place. If there are none, refund it."""
    stakes = log_wealth[present] + logarithm(beliefs[:, winner])
    if (backing := np.logaddexp.reduce(stakes)) > -np.inf:
        log_wealth[present] = stakes - backing + np.logaddexp.reduce(log_wealth[present])


def to_bettors(source: Learner | Market) -> Bettors:
    """The Kelly bettors whose shares of the wealth are a Bayesian learner's posterior.

    Parameters
    ----------
    source
        A learner or a market with Shannon's entropy, log loss and a rate of 1.

    Examples
    --------
    >>> to_bettors(Learner(["elo", "raptor"], outcomes=2, rule="bayes", prior=[1, 3])).shares
    array([0.25, 0.75])
    """
    learner, dual = as_bayesian(source)
    bettors = Bettors(dict.fromkeys(learner.experts, 1.0), learner.outcomes)
    bettors._log_shares, bettors._loss = dual - np.logaddexp.reduce(dual), learner.loss
    return bettors


def from_bettors(bettors: Bettors) -> Learner:
    """The `bayes` learner whose posterior is the bettors' shares. Its bound counts from now.

    Parameters
    ----------
    bettors
        The bettors, who become the experts.

    Examples
    --------
    >>> from_bettors(Bettors({"ann": 10, "bob": 30})).weights
    array([0.25, 0.75])
    """
    if not isinstance(bettors, Bettors):
        raise MarketmixError(f"Expected Bettors, not {type(bettors).__name__}.")
    outcomes = bettors._space.outcomes
    return learner_at(
        bettors._log_shares, Shannon(), bettors.names, outcomes, "bayes", bettors._loss
    )
