"""Changes of liquidity, and what the providers pay and are paid for them.

Each stake owns its part of every reserve. Whatever a call adds to that part, its provider pays for,
and whatever it takes away, they are paid. The opening providers do so outside the books, which
changes the worst case. All others do so through their accounts, in shares.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._books.book import BUNDLE, LIQUIDITY
from marketmix._books.fill import CLOSED, complete
from marketmix._contracts.amounts import scale, share_of_one
from marketmix._contracts.labels import plain_label
from marketmix._convex.bundle import hold_shares, resize
from marketmix._convex.pricer import invalidate, refresh
from marketmix._errors import MarketmixError, unknown
from marketmix._markets import execution, orders
from marketmix._markets.accounts import MakerAccount, Stake, with_fees
from marketmix._markets.opening import entropy_only
from marketmix._markets.state import MarketState

# A part that all of q has in common is dropped if it is this many times the liquidity, and so
# would take digits from the prices.
_LARGEST_COMMON_PART = 1e3
# A reserve that changes by less than this share of the largest has only been rounded.
_ROUNDING = 1e-13


def maker_account(state: MarketState) -> MakerAccount:
    zeros = np.zeros(state.outcomes.width)
    if state.is_settled:
        stakes, unit_reserves, outstanding = state.stakes, zeros, zeros
    else:
        stakes = with_fees(state.stakes, state.book.maker.fees)
        unit_reserves, outstanding = state.unit_reserves, state.outstanding
    fractions: dict[Hashable, float] = defaultdict(float)
    profits: dict[Hashable, Floats] = defaultdict(zeros.copy)
    for stake in stakes:
        fractions[stake.provider] += stake.liquidity / state.pricer.liquidity
        profits[stake.provider] += stake.returned + stake.fees + stake.liquidity * unit_reserves
    return MakerAccount(
        cash=state.worst_case_loss + state.cash,
        position=0.0 - outstanding,
        deposit=state.worst_case_loss,
        stakes={name: round(fraction, 15) for name, fraction in fractions.items()},
        reserves=state.liquidity * unit_reserves,
        profits=dict(profits),
    )


def add_liquidity(state: MarketState, amount: float, provider: Hashable) -> Floats:
    """Grow a provider's stake. Returns the shares that they keep."""
    state.require_unsettled()
    amount, reserves = scale(amount, "amount"), state.unit_reserves
    account = state.accounts.admit(provider)
    if state.is_closed:
        raise execution.refusal(state, CLOSED, provider, 0.0, math.inf)
    if not reserves.any():
        raise MarketmixError("Only one outcome can still win, so there is nothing to fund.")

    def is_theirs(stake: Stake) -> bool:
        return (stake.provider, stake.is_opening) == (provider, False)

    with state.transaction(account):
        if not any(map(is_theirs, state.stakes)):
            empty = Stake(plain_label(provider), False, 0.0, fees=0.0, returned=0 * reserves)
            state.stakes += (empty,)
        added = amount / reserves.max()
        sizes = [stake.liquidity + (added if is_theirs(stake) else 0.0) for stake in state.stakes]
        shares = _post_funding(state, provider, amount * (reserves / reserves.max()), paid=amount)
        _resize_stakes(state, sizes, reserves, moves_worst_case=False)
    return shares


def remove_liquidity(state: MarketState, fraction: float, provider: Hashable) -> Floats:
    """Shrink a provider's stakes, and pay them their fees. Returns the shares that they get."""
    state.require_unsettled()
    fraction = share_of_one(fraction, "fraction")
    account = state.accounts.number(provider)
    owners = [stake.provider for stake in state.stakes if stake.liquidity]
    if provider not in owners:
        raise unknown("provider", provider, owners)
    with state.transaction(account):
        stakes, reserves = list(with_fees(state.stakes, state.book.maker.fees)), state.unit_reserves
        theirs = [stake for stake in stakes if stake.provider == provider]
        fees = max(sum(stake.fees for stake in theirs), 0.0)
        withdrawn = fraction * sum(stake.liquidity for stake in theirs)
        shares = _post_funding(state, provider, -withdrawn * reserves, fees=fees)
        sizes = [stake.liquidity for stake in stakes]
        for at, stake in enumerate(stakes):
            if stake.provider == provider:
                stakes[at] = stake._replace(fees=0.0, returned=stake.returned + stake.fees)
                sizes[at] *= 1 - fraction
        state.stakes = tuple(stakes)
        _resize_stakes(state, sizes, reserves, moves_worst_case=False)
    return shares


def set_liquidity(state: MarketState, liquidity: float | None, subsidy: float | None) -> None:
    """Resize the opening providers' stakes, in proportion, to reach a liquidity or a subsidy."""
    state.require_unsettled()
    entropy_only(state.maker, "change of liquidity")
    if (liquidity is None) == (subsidy is None):
        raise MarketmixError("Give either a liquidity or a subsidy.")
    reserves = state.unit_reserves
    if subsidy is not None:
        liquidity = _liquidity_for_subsidy(state, subsidy, reserves)
    liquidity = scale(liquidity, "liquidity")
    if liquidity == state.liquidity:
        return
    sizes = np.array([stake.liquidity for stake in state.stakes])
    is_opening = np.array([stake.is_opening for stake in state.stakes])
    later = sizes[~is_opening].sum()
    if liquidity < later:
        raise MarketmixError(
            f"Later providers own {later:.10g} of the liquidity. Only they can withdraw it."
        )
    parts = sizes[is_opening] if sizes[is_opening].any() else np.ones(is_opening.sum())
    sizes[is_opening] = (liquidity - later) * (parts / parts.sum())
    with state.transaction(account=0):  # it names no account, so any one will do
        _resize_stakes(state, sizes.tolist(), reserves, moves_worst_case=True)


def adjust_stakes(state: MarketState, before: Floats) -> None:
    """Charge or pay the providers for a change in the unit reserves, which were `before`.

    Later providers cannot be made to pay more, so their stakes shrink to what they still cover.
    """
    after = state.unit_reserves
    covered = (before[after > 0] / after[after > 0]).min(initial=1.0)
    sizes = [stake.liquidity * (1.0 if stake.is_opening else covered) for stake in state.stakes]
    for stake, size in zip(state.stakes, sizes, strict=True):
        if not stake.is_opening and stake.liquidity:
            change = np.minimum(size * after - stake.liquidity * before, 0.0)
            _post_funding(state, stake.provider, change)
    _resize_stakes(state, sizes, before, moves_worst_case=True)


def centred_shares(state: MarketState) -> Floats:
    """The vector q, less its largest entry if that is large enough to cost the prices digits."""
    pricer = state.pricer
    refresh(pricer)
    common = state.shares.max() if pricer.sums_to_one else 0.0
    is_kept = abs(common) < _LARGEST_COMMON_PART * pricer.liquidity
    return pricer.point * pricer.liquidity + (common if is_kept else 0.0)


def set_shares(state: MarketState, shares: Floats, liquidity: float) -> None:
    """Set q and b, and leave the shares sold as they are."""
    pricer, matcher = state.pricer, state.book.matcher
    is_live = shares > -math.inf
    pricer.liquidity = liquidity
    pricer.base[:] = shares - pricer.residue - pricer.sold
    pricer.residue[is_live] = shares[is_live] - (pricer.base[is_live] + pricer.sold[is_live])
    invalidate(pricer)
    matcher.room_below = matcher.room_above = 0.0


def _liquidity_for_subsidy(state: MarketState, subsidy: Any, unit_reserves: Floats) -> float:
    """The liquidity at which the worst case, with what is already lost, is `subsidy`."""
    lost = state.worst_cases - state.liquidity * unit_reserves
    most_lost = lost[state.is_live].max()
    if scale(subsidy, "subsidy") <= most_lost or not unit_reserves.any():
        raise MarketmixError(
            f"No liquidity makes the worst case {subsidy:g}: trades and withdrawals have "
            f"already cost {most_lost:.10g} in some outcome."
        )
    at_risk = unit_reserves > 0
    liquidity: float = ((subsidy - lost)[at_risk] / unit_reserves[at_risk]).min()
    return liquidity


def _post_funding(
    state: MarketState, provider: Hashable, change: Floats, paid: float = 0.0, fees: float = 0.0
) -> Floats:
    """Post a provider's payment for a `change` in the reserves, less the `fees` due to them.

    On each outcome, what does not go into the reserves goes to their account as shares, which are
    returned. The maker's q is put back afterwards, so prices stay.
    """
    book = state.book
    shares = np.where(state.is_live, paid - change, 0.0)
    shares[shares <= _ROUNDING * np.abs(change).max()] = 0.0
    account, shares_before = state.accounts.number(provider), centred_shares(state)
    if provider not in state.accounts:
        # Where there are budgets, an opening provider gains no credit by withdrawing.
        needs_budget = state.accounts.has_budgets and provider is not None
        state.accounts.enrol(provider, 0.0 if needs_budget else None)
    hold_shares(book.request, shares)
    resize(book.request, 1.0)
    book.fill_count, book.sets = 0, 0.0
    execution.make_room(state, BUNDLE)
    result, _ = complete(book, account, BUNDLE, 1.0, paid, paid - fees, LIQUIDITY, True)
    if result:
        raise execution.refusal(state, result, provider, paid, math.inf)
    set_shares(state, shares_before, book.pricer.liquidity)
    return shares


def _resize_stakes(
    state: MarketState, sizes: Sequence[float], before: Floats, *, moves_worst_case: bool
) -> None:
    """Give the stakes these sizes, scale q and b to their sum, and start an era.

    `before` is the unit reserves before the call. With `moves_worst_case`, the opening providers
    pay for their change from outside the books.

    Every change to the maker ends here, so this also fills the orders that its prices have reached.
    """
    after, liquidity_before = state.unit_reserves, state.liquidity
    stakes = list(with_fees(state.stakes, state.book.maker.fees))
    for at, (stake, size) in enumerate(zip(stakes, sizes, strict=True)):
        change = size * after - stake.liquidity * before
        stakes[at] = stake._replace(liquidity=float(size), returned=stake.returned - change)
        if moves_worst_case and stake.is_opening:
            state.worst_cases = state.worst_cases + change
    is_resized = [stake.liquidity for stake in state.stakes] != list(sizes)
    state.stakes = tuple(stakes)
    state.note_status()
    if is_resized and any(sizes):
        liquidity = scale(math.fsum(sizes), "The liquidity that is left")
        growth = liquidity / state.pricer.liquidity
        set_shares(state, growth * centred_shares(state), liquidity)
    state.liquidity_changed |= state.liquidity != liquidity_before
    state.journal.begin(state.current_era())
    orders.fill_reached(state)
