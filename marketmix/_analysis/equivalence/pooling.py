"""One round's experts as risk-averse traders, and the prices at which theory says that they stop.

The market is on the outcomes, and opens at even prices u with liquidity 1. Each of n experts has
the aversion n, so together they weigh as much as the opening. Prices should then end at the p that
minimises the mean of KL(p ‖ pⁱ), plus D_Φ(p, u) (Dudík, Lahaie, Rogers and Vaughan 2017).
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

# A belief of 0 would be traded without end, and one near it takes very many turns.
_LEAST_BELIEF = 1e-6
_TURNS = 500
# Rounds are played up to this many, or until their experts × outcomes² come to this much. The
# second pair is for a maker that is solved in Python, whose trades take a thousand times as long.
_COMPILED, _INTERPRETED = (20, 200_000), (2, 200)
# Trading has stopped if the last fifth of the turns moved prices by less than this.
_STILL = 1e-9


@attrs.frozen
class _WithShannon(Entropy):
    """Φ plus Shannon's entropy, which is the part of the objective that is not linear in p."""

    entropy: Entropy

    def gradient(self, weights: Floats) -> Floats:
        return self.entropy.gradient(weights) + Shannon().gradient(weights)


def objection(forecasts: Forecasts, entropy: Entropy) -> str | None:
    """Why the entropy cannot make a market on these outcomes, if it cannot."""
    try:
        Market(forecasts.space.width, entropy)
    except MarketmixError:
        return f"{entropy} makes no market on {forecasts.space.width} outcomes"
    return None


def sample(forecasts: Forecasts, entropy: Entropy) -> Iterator[tuple[int, Floats]]:
    """Evenly spaced rounds in which nobody rules an outcome out, with their rows of forecasts."""
    width, counts = forecasts.space.width, np.diff(forecasts.offsets)
    most, work = _COMPILED if entropy.bind(width)._layout.is_compiled else _INTERPRETED
    is_eligible = (counts > 0) & (counts * width**2 <= work)
    is_eligible[forecasts.round_ids[forecasts.values.min(1) < _LEAST_BELIEF]] = False
    eligible = np.flatnonzero(is_eligible)
    for round in eligible[np.linspace(0, len(eligible) - 1, min(most, len(eligible)), dtype=int)]:
        work -= counts[round] * width**2
        if work >= 0:
            yield round, forecasts.values[forecasts.offsets[round] : forecasts.offsets[round + 1]]


def closing_prices(beliefs: Floats, entropy: Entropy) -> Floats | None:
    """Where the simulator's traders leave the prices, or None if they were still trading."""
    traders = [{"kind": RiskAverse(aversion=len(beliefs)), "experts": True}]
    table = Forecasts(beliefs[None], [0])
    (result,) = simulate(
        forecasts=table, traders=traders, makers=entropy, liquidity=1, turns=_TURNS, runs=1
    ).results
    errors = result.error_path[0]
    return result.closing_prices[0] if np.ptp(errors[-len(errors) // 5 :]) < _STILL else None


def nearest_prices(beliefs: Floats, entropy: Entropy) -> Floats:
    """The minimiser, found from the entropy's gradient alone."""
    even = np.full(beliefs.shape[1], 1 / beliefs.shape[1])
    targets = entropy.gradient(even) + np.log(beliefs).mean(0)
    return np.asarray(minimise(_WithShannon(entropy), targets[None])[0])


def logarithmic_pool(beliefs: Floats) -> Floats:
    """The minimiser for the LMSR: the geometric mean of even prices and the experts' own."""
    return np.asarray(softmax(np.log(beliefs).mean(0) / 2))
