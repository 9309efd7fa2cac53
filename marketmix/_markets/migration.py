"""A market of format 1, which saved only a ledger, as format 3 would have saved it."""

from typing import Any

import numpy as np

from marketmix._books.queues import STATED
from marketmix._errors import MarketmixError


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    """The market as it stood before it ended. If it has, "ending" holds the payout, or None."""
    if saved["version"] == 2:
        raise MarketmixError(
            "it has format version 2, which no release of marketmix wrote. Only versions 1 and 3 "
            "can be read."
        )
    ending = {"ending": saved["payout"]} if saved["settled"] else {}
    return _format_1_as_3(saved) | ending


def _format_1_as_3(saved: dict[str, Any]) -> dict[str, Any]:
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
