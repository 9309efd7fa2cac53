"""Where a maker starts, and how much more it can lose from where it stands."""

import math
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._contracts.amounts import distribution, per_outcome, scale
from marketmix._contracts.cost_function import CostFunction
from marketmix._contracts.entropy import Entropy, potential_of
from marketmix._contracts.plugin import shaped
from marketmix._contracts.space import Space
from marketmix._convex.potential import fitting
from marketmix._convex.pricer import Pricer, refresh
from marketmix._errors import MarketmixError

Maker = Entropy | CostFunction

DEFAULT_LIQUIDITY = 100.0
# Far above the noise of a numerical gradient, and far below a price that anyone would notice.
_OPENING_PRICE_TOLERANCE = 1e-6


def opening_pricer(
    maker: Maker, space: Space, liquidity: Any, subsidy: Any, prices: Any, shares: Any
) -> Pricer:
    """The maker's pricer at the opening that a `Market`'s arguments describe."""
    if subsidy is not None and (liquidity is not None or shares is not None):
        raise MarketmixError("A subsidy sets the liquidity, so give neither liquidity nor shares.")
    if prices is not None and shares is not None:
        raise MarketmixError("Give opening prices or opening shares, not both.")
    liquidity = scale(DEFAULT_LIQUIDITY if liquidity is None else liquidity, "liquidity")
    if shares is not None:
        return _pricer(maker, liquidity, _given_shares(maker, space, shares))
    if prices is not None:
        prices = distribution(prices, "opening prices", space)
        point = _point_with_prices(maker, space, prices)
    elif isinstance(maker, CostFunction):
        point = np.array(maker.opening_shares(space.width), float)
    else:
        point = np.zeros(space.width)
    if subsidy is not None:
        risk = exposures(maker, _pricer(maker, 1.0, point)).max()
        if not risk > 0:
            raise MarketmixError(f"{maker!r} risks nothing at this opening, so give a liquidity.")
        liquidity = scale(scale(subsidy, "subsidy") / risk, "The liquidity for this subsidy")
    pricer = _pricer(maker, liquidity, per_outcome(liquidity * point, "opening shares", space))
    if prices is not None:
        at = np.abs(pricer.prices - prices).argmax()
        if not abs(pricer.prices[at] - prices[at]) < _OPENING_PRICE_TOLERANCE:
            raise MarketmixError(
                f"{maker!r} cannot be made to open at these prices: {space.outcomes[at]!r} gets "
                f"{pricer.prices[at]:.6g}, not {prices[at]:.6g}, because the entropy is too flat "
                "there. Give more even prices, or choose another maker."
            )
    return pricer


def exposures(maker: Maker, pricer: Pricer) -> Floats:
    """How much more the maker can lose on each outcome: C(q) − q_θ + b·Φ(δ_θ), or 0 if retired."""
    refresh(pricer)
    is_live = pricer.base > -math.inf
    corners = shaped(maker, "corners", maker.corners(len(is_live)), is_live.shape)
    at_unit_liquidity = pricer.level - pricer.point + corners
    if not np.isfinite(at_unit_liquidity[is_live]).all():
        raise MarketmixError(f"{maker!r} has no finite worst case, so it cannot make a market.")
    return np.where(is_live, pricer.liquidity * np.maximum(at_unit_liquidity, 0.0), 0.0)


def entropy_only(maker: Maker, what: str) -> Entropy:
    """The maker, if it is an entropy."""
    if not isinstance(maker, Entropy):
        raise MarketmixError(f"{maker.name} is no entropy's conjugate, so it takes no {what}.")
    return maker


def _pricer(maker: Maker, liquidity: float, shares: Vector) -> Pricer:
    size = len(shares)
    is_entropy = isinstance(maker, Entropy)
    potential = (
        potential_of(maker, size)
        if isinstance(maker, Entropy)
        else fitting(maker.bind(size), size, maker)
    )
    pricer: Pricer = (potential.shortcuts or Pricer)(
        shares,
        potential=potential,
        liquidity=liquidity,
        least_shares=0.0 if getattr(maker, "never_short", False) else -math.inf,
        sums_to_one=is_entropy,
    )
    pricer.note_change(-1)
    refresh(pricer)
    return pricer


def _given_shares(maker: Maker, space: Space, given: Any) -> Vector:
    shares = per_outcome(given, "opening shares", space, may_retire=isinstance(maker, Entropy))
    if shares.max() == -math.inf:
        raise MarketmixError("The opening shares retire every outcome; one must stay finite.")
    if getattr(maker, "never_short", False) and (shares.min() < 0 or not shares.any()):
        raise MarketmixError(
            f"{maker.name} opens from positive shares: none may be negative, nor all 0."
        )
    return shares


def _point_with_prices(maker: Maker, space: Space, prices: Vector) -> Vector:
    point = np.array(entropy_only(maker, "opening prices").gradient(prices), float)
    if not np.isfinite(point).all():
        raise MarketmixError(
            f"With an opening price of {prices.min():g} on {space.outcomes[prices.argmin()]!r}, "
            f"{maker!r} could lose without limit. Raise that price, or leave the outcome out."
        )
    return point
