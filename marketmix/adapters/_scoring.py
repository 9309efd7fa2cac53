"""A market is a proper scoring rule: a trader is paid for improving on the last report."""

from collections.abc import Hashable
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.amounts import distribution
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.space import Space
from marketmix._errors import MarketmixError
from marketmix._live.learner import Learner
from marketmix._markets.market import Market
from marketmix._read_only import ReadOnly
from marketmix.adapters._dual import SMALLEST_WEIGHT, trading_entropy
from marketmix.adapters._market import to_market


@attrs.frozen(eq=False, slots=False)
class ScoringRule(ReadOnly):
    """The proper loss b·λ that a market pays by, and its `prices` p: the report to beat.

    `to_scoring_rule` makes it. λ is the entropy's proper loss, of Lemma 3 in Reid, Frongillo and
    Williamson (2014).

    Parameters
    ----------
    entropy, liquidity, outcomes, prices
        Those of the market. The liquidity is b.
    is_live
        For each outcome, whether it has yet to be retired.

    Examples
    --------
    >>> to_scoring_rule(Market(2, liquidity=1)).loss([0.5, 0.5]).round(3)  # log loss
    array([0.693, 0.693])
    """

    entropy: Entropy
    liquidity: float
    outcomes: tuple[Hashable, ...]
    prices: Floats
    is_live: Array = attrs.field(repr=False)

    def loss(self, report: Any) -> Floats:
        """b·λ_x(p′) for each outcome x, where λ is the entropy's proper loss; 0 if x is retired.

        Parameters
        ----------
        report
            p′: a probability above 0 for each outcome that is not retired.
        """
        losses = self.entropy.proper_loss(self._inside(report))
        return self.liquidity * np.where(self.is_live, losses, 0.0)

    def earnings(self, report: Any) -> Floats:
        """b·[λ_x(p) − λ_x(p′)]: the profit, if x wins, of moving the prices to `report`.

        Taken as a bundle, it makes that move and costs nothing.

        Parameters
        ----------
        report
            p′, as for `loss`.
        """
        return self.loss(self.prices) - self.loss(report)

    def _inside(self, report: Any) -> Floats:
        prices = distribution(report, "prices", Space.of(self.outcomes))
        if (is_wrong := (prices >= SMALLEST_WEIGHT) != self.is_live).any():
            name, price = self.outcomes[is_wrong.argmax()], prices[is_wrong.argmax()]
            if not self.is_live[is_wrong.argmax()]:
                raise MarketmixError(f"{name!r} is retired, so its price stays 0, not {price:g}.")
            raise MarketmixError(
                f"A market is a scoring rule only inside the simplex, but {name!r} has price 0, "
                "which does not tell how many shares would lift it."
            )
        return prices


def to_scoring_rule(source: Market | Learner) -> ScoringRule:
    """The scoring rule by which a market, as it stands now, pays whoever moves its prices.

    Parameters
    ----------
    source
        A market with no fee, tick or resting order, or a learner that `to_market` takes.

    Examples
    --------
    >>> rule = to_scoring_rule(Market(["yes", "no"], "quadratic", liquidity=100))
    >>> rule.earnings([0.7, 0.3])
    array([ 16., -24.])
    """
    market = to_market(source) if isinstance(source, Learner) else source
    entropy = trading_entropy(market)
    if market.fee or market.tick:
        raise MarketmixError(
            f"With a {'fee' if market.fee else 'tick'}, what a trader earns depends on the route "
            "that they take, and is no scoring rule."
        )
    if market.orders:
        raise MarketmixError(
            "With resting orders, what a trader earns depends on the orders that they fill, and is "
            "not the maker's scoring rule. Cancel the orders first."
        )
    is_live = market.shares > -np.inf
    rule = ScoringRule(entropy, market.liquidity, market.outcomes, market.prices, is_live)
    rule.loss(rule.prices)  # refuses a price of 0
    return rule
