"""A market as a saved document. Balances are not stored: they follow from the ledger."""

import math
from typing import Any, TypeVar

import numpy as np

from marketmix._arrays import Matrix
from marketmix._atomic import FilePath
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._errors import MarketmixError
from marketmix._markets.book import ENTRY_COLUMNS
from marketmix._markets.checks import per_outcome
from marketmix._markets.market import Market
from marketmix._markets.opening import exposures
from marketmix._saved import reading_document, write_document

SomeMarket = TypeVar("SomeMarket", bound=Market)

VERSION = 1
# The share of the turnover by which books may miss. A derived entropy's costs have 7 digits.
_BALANCE_TOLERANCE = 1e-6


def save(market: Market, path: FilePath) -> None:
    ledger = market.ledger
    for name in (*market.outcomes, *ledger.numbers):
        if not (
            isinstance(name, str | int | None) or (type(name) is float and math.isfinite(name))
        ):
            raise MarketmixError(f"Only names that are text or numbers can be saved, not {name!r}.")
    entries = dict(zip(ENTRY_COLUMNS, ledger.entries().T, strict=True))
    body = {
        "outcomes": market.outcomes,
        "entropy": repr(market.entropy),
        "liquidity": market.liquidity,
        "liquidity_changed": market.liquidity_changed,
        "fee": market.fee,
        "tick": market.tick,
        "opening_shares": market.opening_shares,
        "base_shares": market._curve.base,
        "worst_case_losses": market.worst_case_losses,
        "traders": list(ledger.numbers),
        "deposits": ledger.deposits,
        "entries": entries | {name: entries[name].astype(np.int64) for name in ENTRY_COLUMNS[:3]},
        "settled": market.is_settled,
        "payout": market.payout,
    }
    write_document(path, "market", VERSION, body)


def load(kind: type[SomeMarket], path: FilePath) -> SomeMarket:
    with (
        reading_document(path, "market", VERSION) as body,
        np.errstate(all="raise", under="ignore"),
    ):
        market = kind(
            body["outcomes"],
            body["entropy"],
            body["liquidity"],
            shares=body["base_shares"],
            fee=body["fee"],
            tick=body["tick"],
        )
        space = market._space
        market._liquidity_changed = bool(body["liquidity_changed"])
        market._worst_cases = per_outcome(body["worst_case_losses"], "worst cases", space)
        market._opening_shares = per_outcome(
            body["opening_shares"], "opening shares", space, may_retire=True
        )
        for trader, deposit in zip(body["traders"], body["deposits"], strict=True):
            if deposit is None and trader not in market.ledger.numbers:
                market.ledger.enrol(trader, None)
            else:
                market.open_account(trader, deposit)
        _post(market, np.array([body["entries"][name] for name in ENTRY_COLUMNS], float).T.copy())
        if market.liquidity_changed or (market._curve.base != market.opening_shares).any():
            market._eras = [market._era()]  # the file does not say when, so past prices are unknown
        if body["settled"]:
            market.void() if body["payout"] is None else market.settle(body["payout"])
    return market


def _post(market: Market, entries: Matrix) -> None:
    """Add up the entries in the order that they were made, and check that the books balance."""
    book, curve, traders = market._book, market._curve, len(market.ledger.deposits)
    trade, account, outcome, shares, cost, paid = entries.T
    _require(entries.ndim == 2 and (np.abs(entries) < LARGEST_VALUE**2).all(), "amounts")
    _require(np.isin(np.diff(trade, prepend=-1), (0, 1)).all() and (trade >= 0).all(), "trades")
    _require(np.isin(account, range(traders)).all(), "accounts")
    _require(np.isin(outcome, range(len(market.outcomes))).all(), "outcomes")
    accounts, outcomes = account.astype(np.int64), outcome.astype(np.int64)
    np.subtract.at(book.cash, accounts, paid)
    np.add.at(book.positions, (accounts, outcomes), shares)
    np.add.at(curve.sold, outcomes, shares)
    curve.note_change(-1)
    book.shortest[:] = book.positions.min(1)
    book.takings, book.fees = (np.cumsum([0.0, *each])[-1] for each in (paid, paid - cost))
    book.entries, book.entry_count = entries, len(entries)
    book.trade_count = int(trade[-1]) + 1 if len(trade) else 0

    is_live = curve.base > -math.inf
    slack = _BALANCE_TOLERANCE * (market.liquidity + np.abs(shares).sum())
    worst = curve.sold - cost.sum() + exposures(market.entropy, curve)
    _require((np.abs(worst - market.worst_case_losses)[is_live] <= slack).all(), "costs")
    _require((paid >= cost - slack).all(), "payments")
    _require((market.shares >= curve.floor - slack).all(), "shares")
    _require(
        (book.cash + book.credit + book.positions[:, is_live].min(1) >= -slack).all(), "budgets"
    )


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise MarketmixError(f"its books do not balance: the {what} in its ledger are wrong.")
