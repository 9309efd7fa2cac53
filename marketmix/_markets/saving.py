"""A market as a saved document. Balances are not stored: they follow from the ledger."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from marketmix._arrays import Matrix
from marketmix._atomic import FilePath
from marketmix._books.book import ENTRY_COLUMNS
from marketmix._contracts.amounts import per_outcome, positive
from marketmix._contracts.space import LARGEST_VALUE
from marketmix._errors import MarketmixError
from marketmix._markets.opening import exposures
from marketmix._markets.state import MarketState
from marketmix._saved import reading_document, write_document

VERSION = 2
# The share of the turnover by which books may miss. A derived entropy's costs have 7 digits.
_BALANCE_TOLERANCE = 1e-6


def save(market: MarketState, path: FilePath) -> None:
    accounts = market.accounts
    for name in (*market.outcomes, *accounts, *market._providers):
        if not (
            isinstance(name, str | int | None) or (type(name) is float and math.isfinite(name))
        ):
            raise MarketmixError(f"Only names that are text or numbers can be saved, not {name!r}.")
    entries = dict(zip(ENTRY_COLUMNS, market._entries.table().T, strict=True))
    body = {
        "outcomes": market.outcomes,
        "entropy": repr(market.entropy),
        "liquidity": market.liquidity,
        "liquidity_changed": market.liquidity_changed,
        "fee": market.fee,
        "tick": market.tick,
        "opening_shares": market.opening_shares,
        "base_shares": market._pricer.base,
        "worst_case_losses": market.worst_case_losses,
        "providers": market._providers,
        "stakes": market._book.maker.stakes,
        "traders": list(accounts),
        "deposits": [account.deposit for account in accounts.values()],
        "events": market._entries.members(),
        "entries": entries | {name: entries[name].astype(np.int64) for name in ENTRY_COLUMNS[:3]},
        "settled": market.is_settled,
        "payout": market.payout,
    }
    write_document(path, "market", VERSION, body)


@contextlib.contextmanager
def reading(path: FilePath) -> Iterator[dict[str, Any]]:
    """Yield a saved market's body, as the present version would have written it."""
    with (
        reading_document(path, "market", VERSION) as body,
        np.errstate(all="raise", under="ignore"),
    ):
        if body["version"] == 1:  # it had no providers, and an entry for each outcome of an event
            body |= {"providers": [None], "stakes": [1.0], "events": []}
        yield body


def opening_arguments(body: dict[str, Any]) -> dict[str, Any]:
    """The arguments that open a market at the saved prices, less the shares sold."""
    return {
        **{name: body[name] for name in ("outcomes", "entropy", "liquidity", "fee", "tick")},
        "shares": body["base_shares"],
        "providers": dict(zip(body["providers"], body["stakes"], strict=True)),
    }


def restore(market: MarketState, body: dict[str, Any]) -> None:
    """Give a market that has just opened its saved accounts and trades."""
    space, accounts = market._space, market._accounts
    market._liquidity_changed = bool(body["liquidity_changed"])
    market._worst_cases = per_outcome(body["worst_case_losses"], "worst cases", space)
    market._opening_shares = per_outcome(
        body["opening_shares"], "opening shares", space, may_retire=True
    )
    for trader, deposit in zip(body["traders"], body["deposits"], strict=True):
        _require(trader not in accounts.numbers, "traders")
        accounts.enrol(trader, None if deposit is None else positive(deposit, "cash", zero=True))
    for listed in body["events"]:
        members = np.array(listed, np.int64)
        _require(len(members) and (np.diff([-1, *members, space.width]) > 0).all(), "events")
        market._entries.events[members.tobytes()] = market._entries.number(members.tobytes())
    _post(market, np.array([body["entries"][name] for name in ENTRY_COLUMNS], float).T.copy())
    if market.liquidity_changed or (market._pricer.base != market.opening_shares).any():
        market._eras = (market._era(),)  # the file does not say when, so past prices are unknown


def _post(market: MarketState, entries: Matrix) -> None:
    """Add up the entries in the order that they were made, and check that the books balance."""
    book, pricer, traders = market._book, market._pricer, len(market._accounts.numbers)
    trade, account, outcome, shares, cost, paid = entries.T
    _require(entries.ndim == 2 and (np.abs(entries) < LARGEST_VALUE**2).all(), "amounts")
    _require(np.isin(np.diff(trade, prepend=-1), (0, 1)).all() and (trade >= 0).all(), "trades")
    _require(np.isin(account, range(traders)).all(), "accounts")
    securities = [*range(len(market.outcomes)), *market._entries.events.values()]
    _require(np.isin(outcome, securities).all(), "outcomes")
    book.entries, book.entry_count = entries, len(entries)
    np.subtract.at(book.cash, account.astype(np.int64), paid)
    for legs in market._entries.legs():
        accounts, outcomes = legs[:, 1:3].T.astype(np.int64)
        np.add.at(book.positions, (accounts, outcomes), legs[:, 3])
        np.add.at(pricer.sold, outcomes, legs[:, 3])
    pricer.note_change(-1)
    book.shortest[:] = book.positions.min(1)
    book.maker.takings, book.maker.fees = (
        np.cumsum([0.0, *each])[-1] for each in (paid, paid - cost)
    )
    book.trade_count = int(trade[-1]) + 1 if len(trade) else 0

    is_live = pricer.base > -math.inf
    slack = _BALANCE_TOLERANCE * (market.liquidity + np.abs(shares).sum())
    worst = pricer.sold - cost.sum() + exposures(market.entropy, pricer)
    _require((np.abs(worst - market.worst_case_losses)[is_live] <= slack).all(), "costs")
    _require((paid >= cost - slack).all(), "payments")
    _require((market.shares >= pricer.least_shares - slack).all(), "shares")
    _require(
        (book.cash + book.credit + book.positions[:, is_live].min(1) >= -slack).all(), "budgets"
    )


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise MarketmixError(f"its books do not balance: the {what} in its ledger are wrong.")
