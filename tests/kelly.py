"""The whole Kelly portfolio, found by repeating the bet that the `kelly` trader makes."""

import numpy as np

from marketmix import Market
from marketmix._books.kelly import NO_EDGE, kelly_bet


def kelly_bundle(market, belief, wealth):
    """The r that maximises Σ belief·ln(wealth + r − cost(r)), before fees. It trades nothing."""
    belief = np.array(belief, float)
    wealth = wealth + np.zeros(len(belief))
    scratch = Market(len(belief), market.entropy, market.liquidity, shares=market.shares)
    for _ in range(20_000):
        outcome, shares = kelly_bet(scratch._book, belief, wealth, np.empty_like(belief), 1e-11)
        if abs(shares) <= np.spacing(wealth.max()) or outcome == NO_EDGE:
            return scratch.outstanding
        wealth -= scratch.trade_many([outcome], [shares])[0]
        wealth[outcome] += shares
    raise AssertionError("The portfolio did not settle.")
