"""Money that moves without a trade: deposits, withdrawals, and complete sets that are redeemed."""

import math
from collections.abc import Hashable
from typing import Any

from marketmix._books.book import BUNDLE, DEPOSIT, REDEMPTION, WITHDRAWAL
from marketmix._books.fill import CLEARING_TOLERANCE, complete
from marketmix._books.posting import least_worth, post_action
from marketmix._contracts.amounts import positive
from marketmix._convex.bundle import hold_event, resize
from marketmix._errors import MarketmixError
from marketmix._markets import execution
from marketmix._markets.outcomes import spans_of
from marketmix._markets.state import MarketState


def deposit(state: MarketState, trader: Hashable, amount: Any) -> None:
    state.require_unsettled()
    account, amount = state.accounts.existing(trader), positive(amount, "amount")
    state.journal.make_room(1)
    post_action(state.book, DEPOSIT, account, BUNDLE, amount)


def withdraw(state: MarketState, trader: Hashable, amount: Any) -> float:
    """Pay out an amount, or if it is None all the cash that is free. Returns what is paid."""
    book, account = state.book, state.accounts.existing(trader)
    cash = book.cash.item(account)
    book.request.count = 0  # so that the worth is that of the account as it stands
    worth, _ = least_worth(book, account, cash)
    free = max(min(cash, worth), 0.0)
    asked = free if amount is None else positive(amount, "amount")
    if asked - free > CLEARING_TOLERANCE * min(asked, state.pricer.liquidity):
        reason = f"they have {cash:.10g} in cash"
        if 0 < cash > worth:
            reason += f", of which {cash - free:.10g} backs short positions or resting orders"
        elif worth > max(cash, 0.0):
            reason += ", and complete sets must be redeemed first"
        raise MarketmixError(f"Trader {trader!r} cannot withdraw {asked:.10g}: {reason}.")
    if paid := min(asked, free):
        state.journal.make_room(1)
        post_action(book, WITHDRAWAL, account, BUNDLE, -paid)
    return paid


def redeem(state: MarketState, trader: Hashable, sets: Any) -> float:
    """Buy back so many complete sets, or if that is None all of them. Returns what is paid."""
    state.require_unsettled()
    position = state.book.positions[state.accounts.existing(trader)]
    held = max(position[state.is_live].min().item(), 0.0)
    asked = held if sets is None else positive(sets, "sets")
    if asked - held > CLEARING_TOLERANCE * asked:
        raise MarketmixError(
            f"Trader {trader!r} cannot redeem {asked:.10g} complete sets: they hold {held:.10g}."
        )
    return _post_sets(state, trader, min(asked, held))


def pay_certain_shares(state: MarketState) -> dict[Hashable, float]:
    """Redeem every account's complete sets, and charge for those that are sold short."""
    is_live, payments = state.is_live, {}
    for trader, account in state.accounts.numbers.items():
        position = state.book.positions[account, is_live]
        # Of the numbers between the least and the most that it can be worth, the nearest to 0.
        sets = min(max(0.0, position.min().item()), position.max().item())
        payments[trader] = _post_sets(state, trader, sets)
    return payments


def _post_sets(state: MarketState, trader: Hashable, sets: float) -> float:
    """Exchange a share of every live outcome for 1, so many times. No price moves."""
    if not sets:
        return 0.0
    book, spans = state.book, spans_of(state.is_live)
    security = tuple(spans.tolist()), None
    hold_event(book.request, spans, spans[:0])
    resize(book.request, -sets)
    # Unless prices sum to 1 they would move with q, so q is given back what it loses.
    book.fill_count, book.sets = 0, 0.0 if state.pricer.sums_to_one else sets
    book.matcher.next_room_below = book.matcher.next_room_above = 0.0
    state.journal.make_room(1)

    def post(account: int) -> float:
        number = state.journal.number(security)
        result, paid = complete(book, account, number, -sets, -sets, -sets, REDEMPTION, True)
        if result:
            raise execution.refusal(state, result, trader, paid, math.inf)
        return -paid

    return execution.register_and_trade(state, trader, security, post)
