"""A market as a saved record, and the checks that one must pass to be loaded."""

import base64
import math
from typing import Any

import numpy as np

from marketmix._arrays import Array
from marketmix._books.book import (
    ACCOUNT,
    BUNDLE,
    CLOSING,
    COST,
    DEPOSIT,
    ENTRY_COLUMNS,
    FIRST_EVENT,
    LIQUIDITY,
    NO_ACCOUNT,
    ORDER,
    OUTCOME,
    PAID,
    REOPENING,
    SETTLEMENT,
    SHARES,
    WITHDRAWAL,
    Book,
)
from marketmix._books.placing import requeue_from
from marketmix._books.queues import STATED
from marketmix._contracts.amounts import distribution, per_outcome, positive, scale
from marketmix._contracts.labels import pack_label, unpack_label
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._convex.pricer import Pricer, invalidate
from marketmix._errors import MarketmixError
from marketmix._markets import orders, settlement
from marketmix._markets.accounts import Stake
from marketmix._markets.buckets import Buckets
from marketmix._markets.ledger import Era
from marketmix._markets.opening import Maker, exposures, outcomes_of, pricer_at
from marketmix._markets.outcomes import Event, Outcomes
from marketmix._markets.state import MarketState
from marketmix._plugins import resolve

Record = dict[str, Any]

VERSION = 4
# A longer array is saved as its bytes, which take a tenth of the time that decimals do.
_LONGEST_LIST = 1000
# The share of the turnover by which books may miss. A derived entropy's costs have 7 digits.
_BALANCE_TOLERANCE = 1e-6
_INTEGER_COLUMNS = ("trade", "account", "outcome", "order")
_MAKER_FIELDS = ("takings", "residue", "fees")


# Writing


def to_record(state: MarketState) -> Record:
    book, pricer, queues = state.book, state.pricer, state.book.orders
    invalidate(pricer)  # its running sums start afresh, so that it rounds as the loaded one will
    traders = len(state.accounts.numbers)
    entries = dict(zip(ENTRY_COLUMNS, state.journal.entries().T, strict=True))
    entries |= {name: _narrowed(entries[name]) for name in _INTEGER_COLUMNS}
    return {
        "outcomes": state.outcomes.to_record(),
        "entropy": repr(state.maker),
        "liquidity": pricer.liquidity,
        "liquidity_changed": state.liquidity_changed,
        "fee": book.fee,
        "tick": book.tick or None,
        "base": _packed(pricer.base),
        "sold": _packed(pricer.sold),
        "residue": _packed(pricer.residue),
        "opening_shares": _packed(state.opening_shares),
        "worst_case_losses": _packed(state.worst_cases),
        "maker": {name: getattr(book.maker, name) for name in _MAKER_FIELDS},
        "stakes": [_stake_record(stake) for stake in state.stakes],
        "traders": [pack_label(trader) for trader in state.accounts.numbers],
        "has_budget": (book.credit[:traders] == 0).tolist(),
        "admits_nameless": state.accounts.admits_nameless,
        "deposits": _packed(book.deposits[:traders]),
        "cash": _packed(book.cash[:traders]),
        "positions": _packed(book.positions[:traders].ravel()),
        "orders": {name: _packed(getattr(queues, name)[1 : queues.placed + 1]) for name in STATED},
        "events": [pack_label(security) for security in state.journal.events],
        "entries": {name: _packed(column) for name, column in entries.items()},
        "eras": [_era_record(era, state.outcomes) for era in state.journal.eras],
        "closed": state.is_closed,
        "settled": state.is_settled,
        "payout": None if state.payout is None else _packed(state.payout),
    }


def _stake_record(stake: Stake) -> Record:
    packed = {"provider": pack_label(stake.provider), "returned": _packed(stake.returned)}
    return stake._asdict() | packed


def _era_record(era: Era, current: Outcomes) -> Record:
    record = {"trades": era.trades, "shares": _packed(era.shares), "liquidity": era.liquidity}
    if era.outcomes is not current:
        record["outcomes"] = era.outcomes.to_record()
    return record


def _narrowed(integers: Array) -> Array:
    """In the smallest signed type that holds them."""
    largest = int(np.abs(integers).max(initial=0))
    return integers.astype(np.min_scalar_type(-largest - 1))


def _packed(array: Array) -> Any:
    if len(array) <= _LONGEST_LIST:
        return array
    little_endian = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
    return {
        "type": little_endian.dtype.str,
        "base64": base64.b64encode(little_endian.data).decode(),
    }


# Reading. Compiled code checks no bounds, so every number that it uses as an index is checked here.


def from_record(saved: Record) -> MarketState:
    """The market in a record of any released format. It is refused unless its books balance."""
    if saved["version"] == 2:
        raise MarketmixError(
            "it has format version 2, which no release of marketmix wrote. Only versions 1, 3 "
            "and 4 can be read."
        )
    if saved["version"] == 1:
        state = _read_state(_format_3_as_4(_format_1_as_3(saved)))
        if saved["settled"] and saved["payout"] is None:
            settlement.void(state)
        elif saved["settled"]:
            settlement.settle(state, saved["payout"])
        return state
    if saved["version"] == 3:
        state = _read_state(_format_3_as_4(saved))
        orders.fill_reached(state)  # its writer left orders crossed when liquidity returned
        return state
    return _read_state(saved)


def _read_state(saved: Record) -> MarketState:
    outcomes = _read_outcomes(saved["outcomes"])
    maker: Maker = resolve(saved["entropy"], "entropy", "maker")
    pricer = _read_pricer(saved, maker, outcomes)
    tick = 0.0 if saved["tick"] is None else scale(saved["tick"], "tick")
    book = Book(pricer, positive(saved["fee"], "fee", below=1, zero=True), tick, accounts=2)
    state = MarketState(outcomes, maker, book, providers=None)
    state.liquidity_changed = bool(saved["liquidity_changed"])
    state.is_closed, state.is_settled = bool(saved["closed"]), bool(saved["settled"])
    state.worst_cases = _vector(saved["worst_case_losses"], "worst cases", outcomes)
    state.opening_shares = _shares(saved["opening_shares"], outcomes)
    if saved["payout"] is not None:
        state.payout = _vector(saved["payout"], "payouts", outcomes)
        distribution(state.payout, "payouts", outcomes)  # refuses one that does not sum to 1
    for name in _MAKER_FIELDS:
        setattr(book.maker, name, _finite(saved["maker"][name]))
    state.stakes = tuple(_read_stake(stake, outcomes) for stake in saved["stakes"])
    state.note_status()
    state.journal.eras = tuple(_read_era(era, outcomes) for era in saved["eras"])
    _restore_accounts(state, saved)
    _restore_events(state, saved["events"])
    _restore_entries(state, saved)
    _restore_orders(state, saved["orders"])
    _require_balance(state)
    return state


def _read_outcomes(saved: Record) -> Outcomes:
    ((kind, packed),) = saved.items()
    if kind == "edges":
        return Buckets(np.array(packed, float))
    given: Any = unpack_label(packed)
    container = {"labels": list, "variables": dict}[kind]
    return outcomes_of(container(given))


def _read_pricer(saved: Record, maker: Maker, outcomes: Outcomes) -> Pricer:
    base = _shares(saved["base"], outcomes)
    sold = _vector(saved["sold"], "shares sold", outcomes)
    _require(base.max() > -math.inf, "shares")
    pricer = pricer_at(maker, scale(saved["liquidity"], "liquidity"), base + sold)
    pricer.base[:] = base
    pricer.sold[:] = sold
    pricer.residue[:] = _vector(saved["residue"], "residue", outcomes)
    invalidate(pricer)
    return pricer


def _read_stake(saved: Record, outcomes: Outcomes) -> Stake:
    return Stake(
        unpack_label(saved["provider"]),
        bool(saved["is_opening"]),
        positive(saved["liquidity"], "A stake", zero=True),
        float(_finite(saved["fees"])),
        _vector(saved["returned"], "returns", outcomes),
    )


def _read_era(saved: Record, current: Outcomes) -> Era:
    outcomes = _read_outcomes(saved["outcomes"]) if "outcomes" in saved else current
    shares = _shares(saved["shares"], outcomes)
    return Era(int(saved["trades"]), outcomes, shares, scale(saved["liquidity"], "liquidity"))


def _restore_accounts(state: MarketState, saved: Record) -> None:
    accounts, book = state.accounts, state.book
    for packed, has_budget in zip(saved["traders"], saved["has_budget"], strict=True):
        trader = unpack_label(packed)
        _require(trader not in accounts.numbers, "traders")
        accounts.enrol(trader, 0.0 if has_budget else None)
    accounts.admits_nameless = bool(saved["admits_nameless"])
    count = len(accounts.numbers)
    book.deposits[:count] = _finite(saved["deposits"]).reshape(count)
    book.cash[:count] = _finite(saved["cash"]).reshape(count)
    book.positions[:count] = _finite(saved["positions"]).reshape(count, state.outcomes.width)
    book.shortest[:] = book.positions.min(1)


def _restore_events(state: MarketState, saved: list[Any]) -> None:
    journal = state.journal
    for packed in saved:
        security: Any = unpack_label(packed)
        event, condition = security
        _require(event, "events")
        _require_event(state.outcomes, event)
        if condition:
            _require_event(state.outcomes, condition)
        _require(security not in journal.events, "events")
        journal.events[security] = journal.number(security)


def _require_event(outcomes: Outcomes, event: Event) -> None:
    """Its spans must be pairs of rising positions among the outcomes."""
    spans = outcomes.spans(event)
    outcomes.name(event)  # raises if the event is misshapen
    is_rising = (np.diff(spans, prepend=-1, append=outcomes.width + 1) > 0).all()
    _require(spans.ndim == 1 and is_rising and len(spans) % 2 == 0, "events")


def _restore_entries(state: MarketState, saved: Record) -> None:
    journal, book = state.journal, state.book
    columns = [_finite(saved["entries"][name]) for name in ENTRY_COLUMNS]
    trade, account, outcome, shares, _, _, order = columns
    _require(_are_whole(np.diff(trade, prepend=-1), 0, 1) and (trade >= 0).all(), "trades")
    _require(_are_whole(order, SETTLEMENT, len(_unpacked(saved["orders"]["shares"]))), "orders")
    _require(_are_whole(account, NO_ACCOUNT, len(state.accounts.numbers) - 1), "accounts")
    has_no_account = np.isin(order, (CLOSING, REOPENING, SETTLEMENT))
    _require(((account == NO_ACCOUNT) == has_no_account).all(), "accounts")
    _require((order == CLOSING).sum() - (order == REOPENING).sum() == state.is_closed, "closings")
    book.entries = np.ascontiguousarray(np.stack(columns, 1), float)
    book.entry_count = len(trade)
    book.trade_count = int(trade[-1]) + 1 if len(trade) else 0

    era_starts = [era.trades for era in journal.eras]
    era_lengths = np.diff([0, *era_starts, book.trade_count])
    _require(era_starts and _are_whole(era_lengths, 0, math.inf), "eras")
    last_event = FIRST_EVENT + 1 - len(journal.events)
    for era, rows in journal.by_era(book.entries):
        _require(era.outcomes.width <= state.outcomes.width, "outcomes")
        _require(_are_whole(rows[:, OUTCOME], last_event, era.outcomes.width - 1), "outcomes")
    # An entry that names no outcome is a payment alone.
    _require(((outcome != BUNDLE) | (order == LIQUIDITY) | (shares == 0)).all(), "outcomes")


def _restore_orders(state: MarketState, saved: Record) -> None:
    stated = {name: _finite(saved[name]) for name in STATED}
    limits, remaining = stated["limits"], stated["remaining"]
    may_rest = not (state.is_closed or state.is_settled)
    _require(_are_whole(stated["accounts"], 0, len(state.accounts.numbers) - 1), "orders")
    _require(_are_whole(stated["outcomes"], 0, state.outcomes.width - 1), "orders")
    _require(_are_whole(stated["is_resting"], 0, int(may_rest)), "orders")
    _require(((limits > 0) & (limits < 1)).all(), "orders")
    _require(((remaining >= 0) & (remaining <= np.abs(stated["shares"]))).all(), "orders")
    _require(remaining[stated["is_resting"] != 0].all(), "orders")
    requeue_from(state.book, stated)


def _require_balance(state: MarketState) -> None:
    book, is_live, entries = state.book, state.is_live, state.journal.entries()
    paid, transfers = entries[:, PAID], entries[np.isin(entries[:, ORDER], (DEPOSIT, WITHDRAWAL))]
    turnover = state.pricer.liquidity + np.abs(entries[:, SHARES]).sum() + np.abs(paid).sum()
    # Each entry can also round a balance in its last place, which shows if the budget is huge.
    balances = np.abs(book.deposits).sum() + np.abs(transfers[:, COST]).sum()
    slack = _BALANCE_TOLERANCE * turnover + 2 * len(entries) * np.spacing(balances)

    # An account opened with its deposits less its transfers. One with no budget opened with none.
    opened = book.deposits - _by_account(book, transfers, COST)
    _require(((opened >= -slack) & ((opened <= slack) | (book.credit == 0))).all(), "deposits")

    # The stakes make up the liquidity, and the maker holds what the accounts have lost.
    owned = sum(stake.liquidity for stake in state.stakes)
    _require(math.isclose(owned, state.liquidity) and state.stakes[0].is_opening, "stakes")
    _require(abs((book.cash - book.deposits).sum() + state.cash) <= slack, "payments")

    # Each budget holds in every outcome, whichever resting orders are filled.
    pledged = book.bid_stakes[:, None] + book.pledges[:, is_live] if book.orders.count else 0.0
    least = (book.positions[:, is_live] - pledged).min(1)
    _require((book.cash + book.credit + least >= -slack).all(), "budgets")
    if state.is_settled:
        return

    # Cash follows from the entries, and the accounts hold the shares that the maker sold.
    spent = _by_account(book, entries, PAID)
    _require((np.abs(book.deposits - spent - book.cash) <= slack).all(), "payments")
    _require((np.abs(book.positions.sum(0) - state.outstanding) <= slack).all(), "shares")
    _require(not state.pricer.never_short or (state.shares >= -slack).all(), "shares")

    # The worst case is what the maker has lost so far, plus what it still can.
    reserves = exposures(state.maker, state.pricer) * bool(state.liquidity)
    worst = state.outstanding - (state.cash - book.maker.fees) + reserves
    _require((np.abs(worst - state.worst_cases)[is_live] <= slack).all(), "costs")


def _by_account(book: Book, entries: Array, column: int) -> Array:
    """The sum of a column for each account."""
    rows = entries[:, ACCOUNT].astype(np.int64) - NO_ACCOUNT
    return np.bincount(rows, entries[:, column], len(book.cash) + 1)[1:]


def _vector(saved: Any, what: str, outcomes: Outcomes) -> Array:
    return per_outcome(_unpacked(saved), what, outcomes)


def _shares(saved: Any, outcomes: Outcomes) -> Array:
    """A vector q, in which minus infinity marks a retired outcome."""
    return per_outcome(_unpacked(saved), "shares", outcomes, may_retire=True)


def _unpacked(saved: Any) -> Array:
    if not isinstance(saved, dict):
        return np.array(saved, float)
    _require(np.dtype(saved["type"]).kind in "if", "numbers")
    return np.frombuffer(base64.b64decode(saved["base64"]), saved["type"]).astype(float)


def _finite(saved: Any) -> Array:
    numbers = _unpacked(saved)
    _require((np.abs(numbers) < LARGEST_VALUE**2).all(), "amounts")
    return numbers


def _are_whole(numbers: Array, least: float, most: float) -> bool:
    is_within = (numbers >= least) & (numbers <= most)
    return numbers.ndim == 1 and bool((is_within & (numbers == np.floor(numbers))).all())


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise MarketmixError(f"its books do not balance: the {what} in its ledger are wrong.")


def _format_3_as_4(saved: Record) -> Record:
    """A record of format 3, in format 4. Whoever had credit keeps it, even with no name."""
    has_budget = [deposit is not None for deposit in saved["deposits"]]
    return saved | {
        "has_budget": has_budget,
        "admits_nameless": any(has_budget) and None in saved["traders"],
        "deposits": [deposit or 0.0 for deposit in saved["deposits"]],
        "closed": False,
    }


def _format_1_as_3(saved: Record) -> Record:
    """A record of format 1, in format 3 and not yet settled.

    Format 1 stored no balances, so they are summed from its ledger. It had no events, resting
    orders or named providers.
    """
    entries, width, liquidity = saved["entries"], len(saved["outcomes"]), saved["liquidity"]
    account, outcome = (np.array(entries[name], np.int64) for name in ("account", "outcome"))
    shares, cost, paid = (np.array(entries[name], float) for name in ("shares", "cost", "paid"))
    if (outcome < 0).any() or (account < 0).any():
        raise MarketmixError("its books do not balance: its ledger names what it does not have.")

    positions = np.zeros((len(saved["traders"]), width))
    np.add.at(positions, (account, outcome), shares)
    sold = positions.sum(0)
    cash = np.array([deposit or 0.0 for deposit in saved["deposits"]], float)
    np.subtract.at(cash, account, paid)

    base = np.array(saved["base_shares"], float)
    era = {"trades": 0, "shares": base, "liquidity": liquidity}
    if saved["liquidity_changed"] or (base != np.array(saved["opening_shares"], float)).any():
        # The file does not say when the maker changed, so its price history starts now.
        trades = entries["trade"][-1] + 1 if entries["trade"] else 0
        era = {"trades": trades, "shares": base + sold, "liquidity": liquidity}

    stake = {
        "provider": None,
        "is_opening": True,
        "liquidity": liquidity,
        "fees": 0.0,
        "returned": -np.array(saved["worst_case_losses"], float),
    }
    return saved | {
        "outcomes": {"labels": saved["outcomes"]},
        "base": base,
        "sold": sold,
        "residue": np.zeros(width),
        "maker": {"takings": paid.sum(), "residue": 0.0, "fees": (paid - cost).sum()},
        "stakes": [stake],
        "cash": cash,
        "positions": positions.ravel(),
        "orders": {name: [] for name in STATED},
        "events": [],
        "entries": entries | {"order": np.zeros(len(account))},
        "eras": [era],
        "settled": False,
        "payout": None,
    }
