"""Ending a market: paying for its shares, or reversing every payment."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._books.posting import collect, pay_out, withdraw_all
from marketmix._contracts.amounts import distribution
from marketmix._errors import MarketmixError
from marketmix._markets.accounts import with_fees
from marketmix._markets.buckets import Range
from marketmix._markets.joint import Joint
from marketmix._markets.state import MarketState


def settle(state: MarketState, winner: Any, value: Any = None) -> dict[Hashable, float]:
    """Pay the traders for their shares, and the later providers for their stakes."""
    state.require_open()
    book, payout = state.book, _payout(state, winner, value)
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
    """Put every account back to its deposit."""
    state.require_open()
    book = state.book
    refunds = book.deposits - book.cash
    with state.transaction():
        withdraw_all(book)
        book.cash[:] = book.deposits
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
    if isinstance(outcomes, Joint) and outcomes.names_variables(winner):
        winner = outcomes.decode(outcomes.encode(winner))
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
