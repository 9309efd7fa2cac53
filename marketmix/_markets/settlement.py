"""Closing a market and ending it: paying for its shares, or reversing every payment."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._books.book import BUNDLE, CLOSING, NO_ACCOUNT, REOPENING, SETTLEMENT
from marketmix._books.posting import collect, pay_out, post_action, withdraw_all
from marketmix._contracts.amounts import distribution
from marketmix._contracts.entropy import Entropy
from marketmix._errors import MarketmixError
from marketmix._markets import outcome_changes, transfers
from marketmix._markets.accounts import with_fees
from marketmix._markets.buckets import Range
from marketmix._markets.joint import Joint
from marketmix._markets.opening import is_flat
from marketmix._markets.state import MarketState

# An account that has withdrawn this share of the liquidity beyond its deposits has only rounded.
_ROUNDING = 1e-9


def set_closed(state: MarketState, is_closed: bool) -> None:
    """Close or reopen. No order rests in between, so none can be left at a stale price."""
    state.require_unsettled()
    if state.is_closed == is_closed:
        raise MarketmixError(f"The market is already {'closed' if is_closed else 'open'}.")
    with state.transaction(account=0):  # it names no account, so any one will do
        withdraw_all(state.book)
        state.journal.make_room(1)
        post_action(state.book, CLOSING if is_closed else REOPENING, NO_ACCOUNT, BUNDLE, 0.0)
        state.is_closed = is_closed
        state.note_status()


def settle(state: MarketState, winner: Any, value: Any = None) -> dict[Hashable, float]:
    """Settle the market, or some of its variables. Returns what each account is paid."""
    state.require_unsettled()
    outcomes = state.outcomes
    if value is None and isinstance(outcomes, Joint) and outcomes.names_variables(winner):
        return _settle_variables(state, outcomes, winner)
    return _end(state, _payout(state, winner, value))


def _settle_variables(state: MarketState, outcomes: Joint, values: Any) -> dict[Hashable, float]:
    """Retire what these values rule out, and pay for what they make certain."""
    event = outcomes.event(values)
    name, stays_live = outcomes.name(event), state.is_live & outcomes.mask(event)
    if any(len(places) > 1 for _, places in event):
        raise MarketmixError(
            f"A variable is settled at one value, not as {name}. To rule values out, use retire."
        )
    if not stays_live.any():
        raise MarketmixError(f"{name} is retired, or was settled otherwise: it cannot win.")
    if stays_live.sum() == 1:
        return _end(state, stays_live.astype(float))
    if (stays_live == state.is_live).all():
        raise MarketmixError(f"{name} is already certain. To be paid for its shares, use redeem.")
    if not isinstance(state.maker, Entropy) or is_flat(state.maker, stays_live):
        raise MarketmixError(
            f"{state.maker!r} cannot trade on once some prices are 0, so it cannot settle {name} "
            "alone. Close the market, and settle it when every variable is known."
        )
    journal = state.journal
    with state.transaction():
        number = journal.events[event, None] = journal.number((event, None))
        journal.make_room(1)
        post_action(state.book, SETTLEMENT, NO_ACCOUNT, number, 0.0)
        outcome_changes.rule_out(state, ~stays_live)
        return transfers.pay_certain_shares(state)


def _end(state: MarketState, payout: Floats) -> dict[Hashable, float]:
    """Pay the traders for their shares, and the later providers for their stakes."""
    book = state.book
    payments = book.positions @ payout
    unit_reserve = float(state.unit_reserves @ payout)  # what is left to each unit of liquidity
    with state.transaction():
        withdraw_all(book)
        pay_out(book, payout)
        stakes = []
        for stake in with_fees(state.stakes, book.maker.fees):
            reserve = stake.liquidity * unit_reserve
            if not stake.is_opening:
                account = state.accounts.number(stake.provider)
                due = max(reserve + stake.fees, 0.0)
                book.cash[account] += due
                payments[account] += due
                collect(book, stake.fees - due, -due)
            profit = stake.returned @ payout + reserve + stake.fees
            stakes.append(stake._replace(fees=0.0, returned=np.full(len(payout), profit)))
        state.stakes = tuple(stakes)
        state.payout = payout
        state.is_settled = book.is_closed = True
    return _by_trader(state, payments)


def void(state: MarketState) -> dict[Hashable, float]:
    """Put every account back to its deposits less its withdrawals."""
    state.require_unsettled()
    book = state.book
    owed = -(book.deposits + book.credit)
    if owed.max() > _ROUNDING * state.pricer.liquidity:
        trader = list(state.accounts.numbers)[owed.argmax()]
        raise MarketmixError(
            f"Trader {trader!r} has withdrawn {owed.max():.12g} of winnings, which a void market "
            "takes back. Deposit that first, or settle the market."
        )
    restored = np.where(owed > 0, 0.0, book.deposits)
    refunds = restored - book.cash
    with state.transaction():
        withdraw_all(book)
        book.cash[:] = book.deposits[:] = restored
        book.positions[:] = 0.0
        book.shortest[:] = 0.0
        book.maker.takings = book.maker.residue = book.maker.fees = 0.0
        state.stakes = tuple(
            stake._replace(fees=0.0, returned=0 * stake.returned) for stake in state.stakes
        )
        state.is_settled = book.is_closed = True
    return _by_trader(state, refunds)


def _payout(state: MarketState, winner: Any, value: Any) -> Floats:
    """What a share of each outcome pays, from any of the forms that `Market.settle` takes."""
    outcomes = state.outcomes
    if value is not None:
        if winner is not None:
            raise MarketmixError("Give either a winner or a value.")
        winner = outcomes.decode(state.buckets("a value").holding(value))
    if isinstance(winner, Range):
        start, stop = outcomes.event(winner)
        if stop - start > 1:
            raise MarketmixError(f"{winner} holds several buckets. Settle with value=.")
        winner = outcomes.decode(start)
    if outcomes.is_label(winner):
        payout: Floats = np.zeros(outcomes.width)
        payout[outcomes.encode(winner)] = 1.0
    else:
        payout = distribution(winner, "payouts", outcomes)
    pays_retired = (payout > 0) & ~state.is_live
    if pays_retired.any():
        name = outcomes.decode(int(pays_retired.argmax()))
        raise MarketmixError(f"{name!r} is retired: it cannot win.")
    return payout


def _by_trader(state: MarketState, amounts: Floats) -> dict[Hashable, float]:
    """An amount for each row of the book, by name, without the blank rows."""
    return dict(zip(state.accounts.numbers, amounts.tolist(), strict=False))
