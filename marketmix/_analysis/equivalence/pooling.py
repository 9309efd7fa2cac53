"""One round's experts as risk-averse traders, and the prices at which theory says that they stop.

The market is on the outcomes, and opens at even prices u, where it is as deep as an LMSR with
liquidity 1. Each of n experts has the aversion n, so together they weigh as much as the opening.
With liquidity b, prices should then end at the p that minimises the mean of KL(p ‖ pⁱ), plus
b·D_Φ(p, u) (Dudík, Lahaie, Rogers and Vaughan 2017).
"""

from collections.abc import Iterator

import attrs
import numpy as np
from scipy.special import softmax

from marketmix._analysis.equivalence.argmin import minimise
from marketmix._arrays import Floats
from marketmix._contracts.entropy import Entropy
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._markets.market import Market
from marketmix._simulation.simulate import simulate
from marketmix.entropies import Shannon
from marketmix.traders import RiskAverse

# A belief of 0 would be traded without end, so each is mixed with this share of even chances.
_DOUBT = 0.01
_MOST_TRADERS = 10
# The most rounds and outcomes. A maker that is solved in Python takes a thousand times as long.
_COMPILED, _INTERPRETED = (20, 50), (2, 5)
# Trading has stopped once more turns bring no more trades.
_TURNS = (35, 40, 150, 155)


@attrs.frozen
class _WithShannon(Entropy):
    """b·Φ plus Shannon's entropy, which is the part of the objective that is not linear in p."""

    entropy: Entropy
    liquidity: float

    def gradient(self, weights: Floats) -> Floats:
        return self.liquidity * self.entropy.gradient(weights) + Shannon().gradient(weights)


def objection(forecasts: Forecasts, entropy: Entropy) -> str | None:
    """Why these forecasts cannot be traded with this maker, if they cannot."""
    width = forecasts.space.width
    try:
        Market(width, entropy)
    except MarketmixError:
        return f"{entropy} makes no market on {width:,} outcomes"
    if not entropy.bind(width).is_exact:
        return f"the prices of {entropy} have too few digits for trading to stop"
    if width > (most := _limits(entropy, width)[1]):
        return f"trading over {most} outcomes with this maker would take too long"
    return None


def sample(forecasts: Forecasts, entropy: Entropy) -> Iterator[tuple[int, Floats]]:
    """Evenly spaced rounds, each with the beliefs of its first experts."""
    width, offsets = forecasts.space.width, forecasts.offsets
    attended = np.flatnonzero(np.diff(offsets))
    count = min(_limits(entropy, width)[0], len(attended))
    for round in attended[np.linspace(0, len(attended) - 1, count, dtype=int)]:
        beliefs = forecasts.values[offsets[round] : offsets[round + 1]][:_MOST_TRADERS]
        yield round, (1 - _DOUBT) * beliefs + _DOUBT / width


def _limits(entropy: Entropy, width: int) -> tuple[int, int]:
    return _COMPILED if entropy.bind(width)._layout.is_compiled else _INTERPRETED


def _liquidity(entropy: Entropy, width: int) -> float:
    """As deep near even prices as the LMSR at 1. A thinner maker needs many more turns."""
    tilt = np.linspace(-0.1, 0.1, width)
    ends = np.array([1 - tilt, 1 + tilt]) / width
    slopes = [np.diff(each.gradient(ends), axis=0)[0] @ tilt for each in (Shannon(), entropy)]
    return float(slopes[0] / slopes[1])


def closing_prices(beliefs: Floats, entropy: Entropy) -> Floats | None:
    """Where the simulator's traders leave the prices, or None if they go on trading."""
    traders = [{"kind": RiskAverse(aversion=len(beliefs)), "experts": True}]
    keys = {"forecasts": Forecasts(beliefs[None], [0]), "traders": traders, "runs": 1}
    trades, liquidity = None, _liquidity(entropy, beliefs.shape[1])
    for turns in _TURNS:
        (result,) = simulate(keys, makers=entropy, liquidity=liquidity, turns=turns).results
        if result.trades[0] == trades:
            return np.asarray(result.closing_prices[0])
        trades = result.trades[0]
    return None


def nearest_prices(beliefs: Floats, entropy: Entropy) -> Floats:
    """The minimiser, found from the entropy's gradient alone."""
    even = np.full(beliefs.shape[1], 1 / beliefs.shape[1])
    liquidity = _liquidity(entropy, len(even))
    targets = liquidity * entropy.gradient(even) + np.log(beliefs).mean(0)
    return np.asarray(minimise(_WithShannon(entropy, liquidity), targets[None])[0])


def logarithmic_pool(beliefs: Floats) -> Floats:
    """The minimiser for the LMSR: the geometric mean of even prices and the experts' own."""
    return np.asarray(softmax(np.log(beliefs).mean(0) / 2))
