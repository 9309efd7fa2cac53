"""Logs as Manifold, Polymarket and Kalshi serve them, against an LMSR written out directly."""

import json
import math
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx  # noqa: PT013

import marketmix as mm

START = 1_700_000_000_000


def lmsr(trades, outcomes=("no", "yes"), b=100):
    """The maker's profit by winner, after trades of (outcomes bought, unit, signed size)."""
    sold, cash = dict.fromkeys(outcomes, 0.0), 0.0
    for bought, unit, size in trades:
        weights = {outcome: math.exp(q / b) for outcome, q in sold.items()}
        price = sum(weights[each] for each in bought.split()) / sum(weights.values())
        if unit == "amount" and math.expm1(size / b) <= -price:
            continue  # no sale brings in so much
        shares = size if unit == "shares" else b * math.log1p(math.expm1(size / b) / price)
        cash += b * math.log1p(price * math.expm1(shares / b))
        sold |= {each: sold[each] + shares for each in bought.split()}
    return approx({outcome: cash - q for outcome, q in sold.items()})


def profits(source, **options):
    """For each market, the profit by winner of an LMSR with b = 100."""
    simulation = mm.simulate(
        trades=mm.read_trades(source, **options), makers="shannon", liquidity=100
    )
    return {
        each["market"]: {name.lower(): x for name, x in each["profit_by_winner"].items()}
        for each in simulation.to_json()["results"][0]["by_market"]
    }


def polars_csv(records, path):
    frame = pl.DataFrame(records, infer_schema_length=None)
    nested = [name for name, kind in frame.schema.items() if kind.is_nested()]
    texts = {name: pl.Series([json.dumps(each.get(name)) for each in records]) for name in nested}
    frame.with_columns(**texts).write_csv(path)


def in_pages(records, path):
    pages = [{"trades": part, "cursor": "x"} for part in (records[:1], records[1:], [])]
    path.write_text("\n".join(json.dumps(page, indent=1) for page in pages))


WRITERS = {
    "json": lambda records, path: path.write_text(json.dumps(records)),
    "utf-16": lambda records, path: path.write_text(json.dumps(records), encoding="utf-16"),
    "envelope": lambda records, path: path.write_text(json.dumps({"fills": records, "ok": 1})),
    "pages": in_pages,
    "lines": lambda records, path: path.write_text("\n".join(map(json.dumps, records))),
    "pandas csv": lambda records, path: pd.DataFrame(records).to_csv(path),
    "normalised": lambda records, path: pd.json_normalize(records).to_csv(path, index=False),
    "polars csv": polars_csv,
    "pandas": lambda records, path: pd.DataFrame(records),
    "polars": lambda records, path: pl.DataFrame(records, infer_schema_length=None),
}


@pytest.fixture(params=WRITERS)
def served(request, tmp_path):
    """Records in order of time, as a venue serves them and a user saves them."""

    def save(records):
        frame = WRITERS[request.param](records[::-1], path := tmp_path / "log")
        return path if path.exists() else frame

    return save


def frame(records):
    return pl.DataFrame(records[::-1], infer_schema_length=None)


# Manifold


def bet(name, second, outcome, amount, **more):
    return {
        "id": name,
        "userId": f"user of {name}",
        "contractId": "c",
        "createdTime": START + 1000 * second,
        "outcome": outcome,
        "amount": float(amount),
        "shares": 2.0 * amount,
        "probAfter": 0.5,
        "fees": {"creatorFee": 0.25, "platformFee": 0.0},
        "isRedemption": False,
    } | more


def order(name, second, outcome, *fills, **more):
    """A limit order for 100, with fills of (the other side, second, amount)."""
    parts = [
        {"matchedBetId": other, "timestamp": START + 1000 * when, "amount": x, "shares": 2 * x}
        for other, when, x in fills
    ]
    limit = {"limitProb": 0.5, "orderAmount": 100, "fills": parts}
    return bet(name, second, outcome, sum(x for _, _, x in fills), **limit, **more)


def test_manifold_has_sales_redemptions_ties_and_several_markets(served):
    bets = [
        bet("ante", 0, "YES", 500, isAnte=True),
        bet("a", 1, "YES", 60),
        bet("b", 1, "NO", 30),
        bet("r1", 1, "YES", -12, isRedemption=True),
        bet("r2", 1, "NO", -8, isRedemption=True),
        bet("c", 2, "YES", 25, contractId="d"),
        bet("d", 3, "YES", -40),
    ]
    assert profits(served(bets)) == {
        "c": lmsr([("yes", "amount", 60), ("no", "amount", 30), ("yes", "amount", -40)]),
        "d": lmsr([("yes", "amount", 25)]),
    }


def test_each_match_of_a_limit_order_counts_once(served):
    bets = [
        order("never", 0, "NO", isCancelled=True),
        order("part", 10, "YES", (None, 10, 7), ("taker", 20, 15), ("crosses", 30, 4)),
        order("alone", 15, "NO", ("not logged", 40, 9)),
        bet("taker", 20, "NO", 18),
        order("crosses", 30, "NO", ("part", 30, 5)),
        bet("last", 50, "YES", 3),
    ]
    made = [("yes", 7), ("no", 18), ("no", 5), ("no", 9), ("yes", 3)]
    source = served(bets)
    assert profits(source) == {"c": lmsr([(x, "amount", size) for x, size in made])}
    assert profits(source, shares="shares") == {"c": lmsr([(x, "shares", 2 * n) for x, n in made])}


def test_an_order_filled_through_another_answer_counts_once():
    bets = [
        order("rests", 0, "NO", ("not served", 20, 6), answerId="b"),
        bet("taker", 20, "NO", 18, answerId="a"),
    ]
    assert profits(frame(bets), sum_to_one=True) == {"c": lmsr([("b", "amount", 18)], "ab")}


def test_limit_orders_without_their_fills_stop_only_if_a_later_row_could_have_filled_one():
    bets = [bet("a", 0, "YES", 10, limitProb=0.5), bet("b", 9, "NO", 12)]
    with pytest.raises(mm.MarketmixError, match=r"'limitProb'.*twice.*--limit ''.*limitProb!="):
        profits(frame(bets))
    assert profits(frame(bets), skip="limitProb!=") == {"c": lmsr([("no", "amount", 12)])}
    bets[1]["outcome"] = "YES"
    assert profits(frame(bets)) == {"c": lmsr([("yes", "amount", 22)])}


def test_fills_may_be_arrays_as_pandas_reads_them_from_parquet():
    log = pd.DataFrame([order("a", 0, "YES", (None, 0, 7), ("b", 9, 2)), bet("b", 9, "NO", 2)])
    log["fills"] = log["fills"].map(np.array, na_action="ignore")
    assert profits(log) == {"c": lmsr([("yes", "amount", 7), ("no", "amount", 2)])}


def test_fills_that_cannot_be_read_are_refused_with_the_place():
    with pytest.raises(mm.MarketmixError, match=r"Row 1, column 'fills'.*not a list of fills"):
        profits(frame([bet("a", 0, "YES", 10, limitProb=0.5, fills="[{10.0,null,17}]")]))


ANSWERS = [
    bet("1", 1, "YES", 30, answerId="a"),
    bet("2", 2, "NO", 20, answerId="b"),
    bet("3", 3, "YES", 10, answerId="c"),
    bet("4", 4, "NO", -5, answerId="b"),
]
LINKED = [
    ("a", "amount", 30),
    ("a c d", "amount", 20),
    ("c", "amount", 10),
    ("a c d", "amount", -5),
]


def test_a_no_on_an_answer_that_sums_to_one_buys_all_the_others(served):
    moved = bet("5", 4, "YES", 0, answerId="d", isRedemption=True)
    bets = [*ANSWERS, moved, bet("6", 5, "NO", 8, contractId="plain")]
    assert profits(served(bets)) == {
        "c": lmsr(LINKED, "abcd"),
        "plain": lmsr([("no", "amount", 8)]),
    }


def test_answers_stop_the_run_until_it_is_said_whether_they_sum_to_one():
    with pytest.raises(mm.MarketmixError, match=r"'answerId'.*--sum-to-one '\*'.*--sum-to-one ''"):
        profits(frame(ANSWERS))
    assert profits(frame(ANSWERS), sum_to_one="c", outcomes=[*"abcd"]) == {
        "c": lmsr(LINKED, "abcd")
    }
    assert profits(frame(ANSWERS), sum_to_one=False) == {
        "c / a": lmsr([("yes", "amount", 30)]),
        "c / b": lmsr([("no", "amount", 20), ("no", "amount", -5)]),
        "c / c": lmsr([("yes", "amount", 10)]),
    }


def test_one_independent_answer_can_be_picked():
    assert profits(frame(ANSWERS), only="c / a") == {"c / a": lmsr([("yes", "amount", 30)])}


def test_a_price_reached_is_that_of_yes_even_after_a_no():
    bets = [bet("a", 1, "YES", 1, probAfter=0.8), bet("b", 2, "NO", 1, probAfter=0.7)]
    trades = mm.read_trades(frame(bets), reached="probAfter")
    assert mm.simulate(trades=trades).trace().prices[:, 1] == approx([0.5, 0.8, 0.7])


def test_pages_that_overlap_give_each_trade_once():
    first = [order("a", 1, "YES", (None, 1, 5)), bet("b", 2, "NO", 7)]
    later = [order("a", 1, "YES", (None, 1, 5), ("c", 9, 2)), first[1], bet("c", 9, "NO", 2)]
    made = [("yes", "amount", 5), ("no", "amount", 9)]
    assert profits([frame(later), frame(first)]) == {"c": lmsr(made)}


def test_a_real_manifold_log_matches_the_lmsr(served):
    if not (folder := os.environ.get("MARKETMIX_REFERENCE_DIR")):
        pytest.skip("MARKETMIX_REFERENCE_DIR is not set")
    bets = json.loads((Path(folder) / "field" / "manifold_bets.json").read_text())[::-1]
    (result,) = mm.simulate(trades=served(bets), makers="shannon", subsidy=100).results
    made = [(each["outcome"].lower(), "amount", each["amount"]) for each in bets]
    no, yes = result.profit_by_winner
    assert {"no": no, "yes": yes} == lmsr(made, b=100 / math.log(2))
    assert (no, yes, *result.trades) == approx((974.0385, -99.9156, 44), abs=1e-4)


# Polymarket


def swap(second, side, outcome, size, **more):
    return {
        "proxyWallet": f"0x{size}",
        "side": side,
        "asset": str(7**80 + len(outcome)),
        "conditionId": "0xc",
        "size": size,
        "price": 0.25,
        "timestamp": START // 1000 + second,
        "title": 'Will "it", rain?',
        "outcome": outcome,
        "transactionHash": f"0x{size}f",
    } | more


SWAPS = [swap(0, "BUY", "Yes", 150), swap(0, "SELL", "Yes", 20), swap(4, "BUY", "No", 5.5)]
SWAPPED = [("yes", "shares", 150), ("yes", "shares", -20), ("no", "shares", 5.5)]
VERSION_2 = {"proxyWallet": "proxy_wallet", "conditionId": "condition_id", "asset": "token_id"}
ORDER_BOOK = {"proxyWallet": "maker_address", "conditionId": "market", "asset": "asset_id"}


@pytest.mark.parametrize("names", [{}, VERSION_2, ORDER_BOOK | {"timestamp": "match_time"}])
def test_polymarket_is_replayed_by_shares(served, names):
    swaps = [*SWAPS, swap(5, "BUY", "Lakers", 9, conditionId="0xd")]
    source = served([{names.get(key, key): x for key, x in each.items()} for each in swaps])
    lone = lmsr([("lakers", "shares", 9)], ["lakers", "not lakers"])
    assert profits(source) == {"0xc": lmsr(SWAPPED), "0xd": lone}


def test_polymarket_activity_other_than_trades_is_left_out(served):
    trades = [each | {"type": "TRADE", "usdcSize": 1.0} for each in SWAPS]
    others = [swap(9, "", "", 40, type=kind, usdcSize=40.0) for kind in ("MERGE", "REDEEM")]
    assert profits(served(trades + others)) == {"0xc": lmsr(SWAPPED)}


@pytest.mark.parametrize(("side", "outcome"), [("SELL", "Yes"), ("BUY", "No")])
def test_both_sides_of_a_match_stop_the_run(side, outcome):
    other = SWAPS[0] | {"proxyWallet": "0xb", "side": side, "outcome": outcome}
    with pytest.raises(mm.MarketmixError, match=r"transactionHash.*both sides.*--id ''"):
        profits(frame([SWAPS[0], other]))


# Kalshi


def in_cents(side, count, cents):
    return {"taker_side": side, "count": count, "yes_price": cents, "no_price": 100 - cents}


def in_dollars(side, count, cents):
    book = {"taker_outcome_side": side, "taker_book_side": "bid" if side == "yes" else "ask"}
    return book | {"count_fp": f"{count:.2f}", "yes_price_dollars": f"{cents / 100:.4f}"}


def in_both(*trade):
    return in_cents(*trade) | in_dollars(*trade) | {"price": 0.5}


def as_fill(side, count, cents):
    return {"side": side, "action": "buy", "count": count, "yes_price": cents, "is_taker": False}


def as_newer_fill(side, count, cents):
    legacy = {"side": "yes", "action": "buy" if side == "yes" else "sell"}
    return legacy | {"outcome_side": side, "count_fp": str(count), "yes_price": cents}


def kalshi(fields):
    made = [("yes", 30, 60, "05Z"), ("no", 10, 70, "05.25Z"), ("yes", 4, 1, "05.250001Z")]
    return [
        {"trade_id": clock, "ticker": "RAIN", "created_time": f"2025-03-01T09:00:{clock}"}
        | fields(*trade)
        for *trade, clock in made
    ]


@pytest.mark.parametrize("fields", [in_cents, in_dollars, in_both, as_fill, as_newer_fill])
def test_kalshi_in_cents_or_dollars(served, fields):
    source = served(kalshi(fields))
    assert profits(source) == {"RAIN": lmsr([("yes", "shares", 34), ("no", "shares", 10)])}
    assert "they paid 21.0400," in " ".join(
        repr(mm.simulate(trades=source)).split()
    )  # 18 + 3 + .04


def test_kalshi_can_be_replayed_by_its_prices():
    trades = mm.read_trades(frame(kalshi(in_cents)), reached="yes_price")
    assert mm.simulate(trades=trades).trace().prices[:, 1] == approx([0.5, 0.6, 0.7, 0.01])


def test_dollars_under_a_heading_for_cents_are_refused():
    log = frame(kalshi(in_cents)).with_columns(pl.col("yes_price") / 100)
    with pytest.raises(mm.MarketmixError, match=r"'yes_price'.*--in-cents ''"):
        mm.read_trades(log)
    assert len(mm.read_trades(log, in_cents="")) == 3


# Any venue


@pytest.mark.parametrize(
    "records", [[order("a", 0, "NO", ("b", 9, 4)), bet("b", 9, "YES", 3)], SWAPS, kalshi(in_both)]
)
def test_what_inspect_prints_reads_the_log_in_the_same_way(records, tmp_path, cli):
    (log := tmp_path / "log.json").write_text(json.dumps(records[::-1]))
    (schema := tmp_path / "log.toml").write_text(cli("inspect", log).stdout)
    again, first = mm.read_trades(log, schema=schema), mm.read_trades(log)
    assert again.schema == first.schema
    assert again.to_frame().equals(first.to_frame())


def test_a_log_is_not_taken_for_forecasts():
    with pytest.raises(mm.MarketmixError, match=r"log of trades.*simulate --trades"):
        mm.read_forecasts(frame(SWAPS))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"outcome": "yes"', "cannot be read as JSON.*line 1"),
        ('{"trades": [], "cursor": ""}', "has no records"),
        ("[[1, 2]]", "list of records"),
        ("[" * 100_000, "cannot be read as JSON"),
        (json.dumps([{str(n): 1} for n in range(5000)]), "share few"),
        ('[{"outcome": "yes", "amount": 1}, {"outcome": "no", "amount": {}}]', "record 2.*number"),
    ],
    ids=range(6),
)
def test_faulty_json_is_refused(text, message, tmp_path):
    (path := tmp_path / "log.json").write_text(text)
    with pytest.raises(mm.MarketmixError, match=message):
        mm.read_trades(path)
