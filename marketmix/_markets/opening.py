"""Where a maker starts, and how much more it can lose from where it stands."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Vector
from marketmix._contracts.amounts import Labelled, distribution, per_outcome, scale
from marketmix._contracts.cost_function import CostFunction
from marketmix._contracts.entropy import Entropy, potential_of
from marketmix._contracts.plugin import shaped
from marketmix._contracts.space import Space
from marketmix._convex.potential import checked_potential
from marketmix._convex.pricer import Pricer, invalidate, refresh
from marketmix._convex.roots import root
from marketmix._derive import value_or_limit
from marketmix._errors import MarketmixError
from marketmix._markets.joint import Joint
from marketmix._markets.outcomes import Outcomes

Maker = Entropy | CostFunction

DEFAULT_LIQUIDITY = 100.0
# Far above the noise of a numerical gradient, and far below a price that anyone would notice.
_OPENING_PRICE_TOLERANCE = 1e-6
# An entropy that dips less than this share of its size below its chords is flat but for rounding.
_FLAT = 1e-12


def outcomes_of(given: Any) -> Outcomes:
    """The outcomes that a `Market`'s first argument describes."""
    if isinstance(given, Outcomes):
        return given
    if isinstance(given, Mapping):
        return Joint(given)
    return Outcomes(Space.of(() if given is None else given).outcomes)


def opening_pricer(
    maker: Maker,
    space: Labelled,
    liquidity: Any,
    subsidy: Any,
    prices: Any,
    shares: Any = None,
    reserves: Any = None,
) -> Pricer:
    """The maker's pricer at the opening that a `Market`'s arguments describe."""
    if reserves is not None:
        if any(each is not None for each in (liquidity, subsidy, prices, shares)):
            raise MarketmixError("Reserves set the liquidity and the prices, so give them alone.")
        return _holding(maker, per_outcome(reserves, "reserves", space))
    if subsidy is not None and (liquidity is not None or shares is not None):
        raise MarketmixError("A subsidy sets the liquidity, so give neither liquidity nor shares.")
    if prices is not None and shares is not None:
        raise MarketmixError("Give opening prices or opening shares, not both.")
    if shares is not None:
        shares = _given_shares(maker, space, shares)
        is_pool = getattr(maker, "is_pool", False) and -math.inf < shares.min() <= shares.max() < 0
        if is_pool and liquidity is None:
            return _holding(maker, -shares)
    liquidity = scale(DEFAULT_LIQUIDITY if liquidity is None else liquidity, "liquidity")
    if shares is not None:
        return pricer_at(maker, liquidity, shares)
    if prices is not None:
        prices = distribution(prices, "opening prices", space)
        point = _point_with_prices(maker, space, prices)
    elif isinstance(maker, CostFunction):
        point = np.array(maker.opening_shares(space.width), float)
    else:
        point = np.zeros(space.width)
    if subsidy is not None:
        risk = exposures(maker, pricer_at(maker, 1.0, point)).max()
        if not risk > 0:
            raise MarketmixError(f"{maker!r} risks nothing at this opening, so give a liquidity.")
        liquidity = scale(scale(subsidy, "subsidy") / risk, "The liquidity for this subsidy")
    pricer = pricer_at(maker, liquidity, per_outcome(liquidity * point, "opening shares", space))
    if prices is not None:
        require_prices(maker, space, pricer, prices)
    return pricer


def require_prices(maker: Maker, space: Labelled, pricer: Pricer, prices: Vector) -> None:
    """Refuse a pricer that was meant to have these prices, and does not."""
    at = int(np.abs(pricer.prices - prices).argmax())
    if not abs(pricer.prices[at] - prices[at]) < _OPENING_PRICE_TOLERANCE:
        raise MarketmixError(
            f"{maker!r} cannot be made to open at these prices: {space.decode(at)!r} gets "
            f"{pricer.prices[at]:.6g}, not {prices[at]:.6g}, because the entropy is too flat "
            "there. Give more even prices, or choose another maker."
        )


def is_flat(entropy: Entropy, is_live: Any) -> bool:
    """Whether retiring the other outcomes leaves an entropy flat on these, as a product is."""
    if not 1 < is_live.sum() < len(is_live):
        return False
    corners = entropy.corners(len(is_live))[is_live]
    centre = value_or_limit(entropy.value, is_live / is_live.sum())
    return not corners.mean() - centre > _FLAT * (np.abs(corners).max() + abs(centre))


def require_curved(maker: Maker, is_live: Any) -> None:
    """Refuse to retire outcomes if the entropy is flat on the rest."""
    if isinstance(maker, Entropy) and is_flat(maker, is_live):
        raise MarketmixError(
            f"{maker!r} cannot retire an outcome: with that price at 0 it has no liquidity "
            "left, and all but one of the others would be free. Let traders sell the outcome "
            "down, or settle the market and open a smaller one."
        )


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


def pricer_at(maker: Maker, liquidity: float, shares: Vector) -> Pricer:
    """The maker's pricer with q at these shares, and none sold."""
    size = len(shares)
    is_entropy = isinstance(maker, Entropy)
    potential = (
        potential_of(maker, size)
        if isinstance(maker, Entropy)
        else checked_potential(maker.bind(size), size, maker)
    )
    pricer: Pricer = (potential.shortcuts or Pricer)(
        shares,
        potential=potential,
        liquidity=liquidity,
        never_short=getattr(maker, "never_short", False),
        sums_to_one=is_entropy,
    )
    invalidate(pricer)
    refresh(pricer)
    return pricer


def _holding(maker: Maker, reserves: Vector) -> Pricer:
    """The pricer with these reserves: q = b·Φ(δ) − reserves, at the b for which C(q) is 0."""
    entropy = entropy_only(maker, "reserves")
    if not reserves.min() > 0:
        raise MarketmixError(f"Each reserve must be above 0, not {reserves.min():g}.")
    corners, unit = entropy.corners(len(reserves)), reserves.max()

    def level(doublings: float) -> float:
        return float(entropy.conjugate(corners - reserves / (unit * 2**doublings)))

    doublings = root(level, 0.0, 1.0, furthest=200)
    if doublings is None:
        raise MarketmixError(f"No liquidity gives {maker!r} these reserves.")
    liquidity = scale(unit * 2**doublings, "The liquidity for these reserves")
    return pricer_at(maker, liquidity, liquidity * corners - reserves)


def _given_shares(maker: Maker, space: Labelled, given: Any) -> Vector:
    shares = per_outcome(given, "opening shares", space, may_retire=isinstance(maker, Entropy))
    if shares.max() == -math.inf:
        raise MarketmixError("The opening shares retire every outcome; one must stay finite.")
    if getattr(maker, "never_short", False) and (shares.min() < 0 or not shares.any()):
        raise MarketmixError(
            f"{maker.name} opens from positive shares: none may be negative, nor all 0."
        )
    return shares


def _point_with_prices(maker: Maker, space: Labelled, prices: Vector) -> Vector:
    point = np.array(entropy_only(maker, "opening prices").gradient(prices), float)
    if not np.isfinite(point).all():
        at = int(prices.argmin())
        raise MarketmixError(
            f"With an opening price of {prices[at]:g} on {space.decode(at)!r}, "
            f"{maker!r} could lose without limit. Raise that price, or leave the outcome out."
        )
    return point
