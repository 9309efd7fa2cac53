"""Retiring and splitting the outcomes of an open market."""

import math
import reprlib
from typing import Any

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._books.placing import requeue_from
from marketmix._books.queues import STATED
from marketmix._contracts.amounts import distribution
from marketmix._contracts.labels import labels
from marketmix._convex.pricer import Pricer, bundle_cost, invalidate
from marketmix._errors import MarketmixError
from marketmix._markets import execution, funding, orders
from marketmix._markets.opening import entropy_only, pricer_at, require_curved, require_prices
from marketmix._markets.outcomes import Outcomes
from marketmix._markets.state import MarketState


def retire(state: MarketState, outcome: Any, requires_curvature: bool) -> float:
    """Set q to minus infinity on an outcome or event. Returns the change in C(q)."""
    state.require_unsettled()
    entropy_only(state.maker, "retired outcomes")
    is_retired = state.outcomes.mask(state.outcomes.event(outcome))
    stays_live = state.is_live & ~is_retired
    if not stays_live.any():
        raise MarketmixError("Some outcome must be able to win. To call it off, use void().")
    if requires_curvature:
        require_curved(state.maker, stays_live)
    change = bundle_cost(state.pricer, np.where(is_retired, -math.inf, 0.0))
    with state.transaction():
        rule_out(state, is_retired)
    return change


def rule_out(state: MarketState, is_retired: Array) -> None:
    """Retire a mask of outcomes, within a transaction, for a maker that is known to allow it."""
    reserves_before = np.where(is_retired, 0.0, state.unit_reserves)
    orders.cancel_on(state, is_retired)
    state.pricer.base[is_retired] = -math.inf
    invalidate(state.pricer)
    funding.adjust_stakes(state, reserves_before)


def split(state: MarketState, outcome: Any, parts: Any) -> None:
    """Divide an outcome. One part takes its place in the list, and the others go at the end."""
    state.require_unsettled()
    entropy, old = entropy_only(state.maker, "new outcomes"), state.outcomes
    if type(old) is not Outcomes:
        raise MarketmixError("Only an outcome in a plain list can be split.")
    at = old.encode(outcome)
    execution.require_live(state, execution.Request(at, None, outcome, None))
    if not hasattr(parts, "keys") or len(parts) < 2:
        raise MarketmixError(
            f"Map two or more labels to their shares of 1, not {reprlib.repr(parts)}."
        )
    first, *added = sorted(dict(parts), key=lambda label: label != outcome)  # its own label first
    new = Outcomes(labels("outcomes", [*old.labels[:at], first, *old.labels[at + 1 :], *added]))
    sources = np.append(np.arange(old.width), np.full(len(added), at))  # each one's old position
    is_part = sources == at

    prices, liquidity = state.prices[sources], state.pricer.liquidity
    prices[is_part] *= distribution(parts, "shares of the price", Outcomes((first, *added)))
    # Prices do not determine q where one is 0, so q moves by the change in the gradient.
    with np.errstate(all="ignore"):
        change = entropy.gradient(prices) - entropy.gradient(state.prices)[sources]
    if not np.isfinite(change[is_part]).all():
        raise MarketmixError(
            f"A part of {outcome!r} would have price 0, so the maker could lose without limit."
        )
    change[~np.isfinite(change)] = 0.0
    shares: Floats = funding.centred_shares(state)[sources] + liquidity * change
    pricer = pricer_at(entropy, liquidity, shares.copy())
    require_prices(entropy, new, pricer, prices)

    with state.transaction():
        reserves_before = state.unit_reserves[sources]
        orders.cancel_on(state, np.arange(old.width) == at)
        _widen(state, new, pricer, sources)
        funding.set_shares(state, shares, liquidity)
        state.journal.begin(state.current_era())
        funding.adjust_stakes(state, reserves_before)


def _widen(state: MarketState, outcomes: Outcomes, pricer: Pricer, sources: Integers) -> None:
    """Move to more outcomes. Each takes the holdings of the old one that `sources` names."""
    book = state.book
    pricer.sold[:] = book.pricer.sold[sources]
    pricer.residue[:] = book.pricer.residue[sources]
    positions = book.positions[:, sources]
    stated = {name: getattr(book.orders, name)[1 : book.orders.placed + 1] for name in STATED}
    book.fit_to(pricer)
    book.positions[:] = positions
    requeue_from(book, stated)
    state.outcomes = outcomes
    state.worst_cases = state.worst_cases[sources]
    state.opening_shares = state.opening_shares[sources]
    state.stakes = tuple(stake._replace(returned=stake.returned[sources]) for stake in state.stakes)
