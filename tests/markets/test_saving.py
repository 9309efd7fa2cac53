import contextlib
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest

import marketmix as mm
from marketmix._saved import document_text

SAMPLE = Path(__file__).parent.parent / "samples" / "market-3.json"
ODD_VALUES = [None, True, -1, 0, 2, 0.5, 1e308, 10**400, "Infinity", "x", [], {}, [[1]], [None] * 3]


def traded(maker="tsallis(alpha=0.5)"):
    market = mm.Market(
        ["red", "green", "blue"],
        maker,
        subsidy=40,
        fee=0.01,
        tick=0.01,
        providers={"cy": 3, "di": 1},
    )
    market.open_account("ann", cash=50)
    market.open_account(None, math.inf)
    market.buy("red", amount=12, trader="ann")
    market.trade([3, -2, 5])
    market.open_account(7, math.inf)
    market.sell(["red", "blue"], 4, trader=7)
    if isinstance(market.entropy, mm.Entropy):
        market.set_liquidity(80)
        market.retire("green") if "product" not in maker else None
    market.buy("blue", 9, trader="ann")
    return market


def run_on(market):
    """Do what format 1 cannot hold."""
    market.open_account("bo", math.inf)
    market.add_liquidity(15, provider="bo")
    market.place("red", -30, 0.6, trader="bo"), market.place("red", 5, 0.1, trader="ann")
    market.split("blue", {"navy": 0.5, "sky": 0.5})
    market.buy("red", 60, given=["red", "sky"])
    market.remove_liquidity(0.5, provider="di")
    return market


def wind_down(market):
    """Do what only format 4 can hold."""
    market.deposit("ann", 30), market.withdraw("ann", 5), market.redeem("di", 2)
    market.close(), market.reopen(), market.close()
    return market


def assert_same(market, other):
    np.testing.assert_equal(market.to_json(), other.to_json())
    np.testing.assert_equal(market.maker, other.maker)
    np.testing.assert_equal(market.accounts, other.accounts)
    np.testing.assert_equal(market.ledger._columns(), other.ledger._columns())
    assert [*map(repr, market.orders)] == [*map(repr, other.orders)]
    np.testing.assert_equal(market.opening_shares, other.opening_shares)
    assert (market.fees, market.liquidity_changed) == (other.fees, other.liquidity_changed)


@pytest.mark.parametrize("maker", ["shannon", "product(weights=[1, 2, 3])", "ls_lmsr"])
@pytest.mark.parametrize("ending", ["open", "settled", "void"])
def test_a_loaded_market_is_the_saved_one(maker, ending, tmp_path):
    market = traded(maker)
    {"open": tuple, "settled": lambda: market.settle("red"), "void": market.void}[ending]()
    market.save(tmp_path / "market.json")
    assert_same(mm.Market.load(tmp_path / "market.json"), market)


def test_a_market_with_no_trades_is_saved(tmp_path):
    mm.Market(3).save(tmp_path / "market.json")
    assert_same(mm.Market.load(tmp_path / "market.json"), mm.Market(3))


def test_format_1_still_loads_and_trades_on():
    loaded, live = mm.Market.load(SAMPLE.with_name("market-1.json")), traded()
    assert loaded.ledger.legs()["shares"].to_list() == pytest.approx(
        live.ledger.legs()["shares"].to_list()
    )
    for market in (loaded, live):
        with pytest.raises(mm.MarketmixError, match="cannot afford"):
            market.buy("red", amount=90, trader="ann")
    assert loaded.buy("red", 5, trader="ann") == live.buy("red", 5, trader="ann")
    assert loaded.settle("red") == pytest.approx(live.settle("red"))
    assert (len(loaded.ledger), loaded.profit) == (5, pytest.approx(live.profit))


@pytest.mark.parametrize("version", [1, 3])
def test_traders_in_an_old_file_keep_their_credit_and_new_names_get_none(version, tmp_path):
    mm.Market.load(SAMPLE.with_name(f"market-{version}.json")).save(tmp_path / "market.json")
    market = mm.Market.load(tmp_path / "market.json")
    assert [market.account(name).deposit for name in ("ann", None, 7)] == [50, None, None]
    assert [market.buy("red", amount=900, trader=name) for name in (None, 7)] == [900, 900]
    with pytest.raises(mm.MarketmixError, match="Did you mean 'ann'"):
        market.buy("red", 1, trader="Ann")


def test_an_order_that_format_3_left_crossed_is_filled_on_loading():
    market = mm.Market.load(SAMPLE.with_name("market-3-crossed.json"))  # 10 of a, offered at 0.4
    assert (market.orders, market.account("ann").cash) == ([], pytest.approx(4))
    assert 0.4 < market.buy("a", 1, trader="bo") < 0.6


def test_the_present_format_loads_closed_and_with_its_deposits():
    loaded, live = mm.Market.load(SAMPLE.with_name("market-4.json")), wind_down(run_on(traded()))
    assert repr(loaded) + repr(loaded.ledger) == repr(live) + repr(live.ledger)
    assert (loaded.is_closed, loaded.account("ann").deposit) == (True, 75)
    assert loaded.settle("sky") == pytest.approx(live.settle("sky"))


def test_a_market_whose_budget_dwarfs_its_trades_loads(tmp_path):
    market = mm.Market(2, liquidity=1)
    market.open_account("ann", 1e15)
    market.buy(0, 0.3, trader="ann"), market.deposit("ann", 0.3)
    market.save(tmp_path / "market.json")
    assert_same(mm.Market.load(tmp_path / "market.json"), market)


def test_format_3_loads_with_its_orders_and_providers():
    loaded, live = mm.Market.load(SAMPLE), run_on(traded())
    assert repr(loaded.orders) + repr(loaded.ledger) == repr(live.orders) + repr(live.ledger)
    assert loaded.sell("red", 400) == live.sell("red", 400)
    assert loaded.settle("sky") == pytest.approx(live.settle("sky"))


@pytest.mark.parametrize(
    ("opened", "event"),
    [
        (lambda: mm.Market([("a", 1), ("a", 2)]), ("a", 2)),
        (lambda: mm.Market.over([-np.inf, *range(2000), np.inf]), mm.between(5, 50)),
        (lambda: mm.Market({"x": 40, ("y", 1): ["a", "b"], "z": 20}), {"x": [1, 2], "z": 0}),
    ],
)
def test_any_kind_of_outcome_and_any_length_of_ledger_survive(opened, event, tmp_path):
    market = opened()
    for turn in range(1100):
        market.buy(event, 0.01, trader=("desk", turn % 3))
    market.save(tmp_path / "market.json")
    assert_same(loaded := mm.Market.load(tmp_path / "market.json"), market)
    assert loaded.buy(event, 1) == pytest.approx(market.buy(event, 1), rel=1e-12)


def test_saving_over_anothers_trades_is_refused(tmp_path):
    mm.Market(2).save(path := tmp_path / "market.json")
    first, second = mm.Market.load(path), mm.Market.load(path)
    for _ in range(2):
        first.buy(0, 10)
        first.save(path)
    with pytest.raises(mm.MarketmixError, match="Another writer"):
        second.save(path)
    assert len(mm.Market.load(path).ledger) == 2


def body(version):
    document = json.loads(SAMPLE.with_name(f"market-{version}.json").read_text())
    return {key: document[key] for key in list(document)[3:]}


def test_format_2_is_refused_as_never_released(tmp_path):
    (tmp_path / "market.json").write_bytes(document_text("market", 2, body(1)))
    with pytest.raises(mm.MarketmixError, match="format version 2, which no release"):
        mm.Market.load(tmp_path / "market.json")


@pytest.mark.parametrize(("payout", "winner"), [([1, 0, 0], "red"), (None, None)])
def test_a_market_that_ended_in_format_1_loads_as_it_ended(payout, winner, tmp_path):
    ended = body(1) | {"settled": True, "payout": payout}
    (tmp_path / "market.json").write_bytes(document_text("market", 1, ended))
    loaded, live = mm.Market.load(tmp_path / "market.json"), traded()
    live.settle(winner) if winner else live.void()
    assert loaded.profit == pytest.approx(live.profit)
    assert loaded.account("ann").cash == pytest.approx(live.account("ann").cash)


@pytest.mark.parametrize(("version", "column"), [(1, "shares"), (3, "paid"), (4, "paid")])
def test_books_that_do_not_balance_are_refused_even_with_a_right_checksum(
    version, column, tmp_path
):
    altered = body(version)
    altered["entries"][column][0] += 1
    (tmp_path / "market.json").write_bytes(document_text("market", version, altered))
    with pytest.raises(mm.MarketmixError, match="do not balance"):
        mm.Market.load(tmp_path / "market.json")


def test_a_name_that_json_would_change_is_refused(tmp_path):
    with pytest.raises(mm.MarketmixError, match="Cannot save the label frozenset"):
        mm.Market([frozenset("a"), "b"]).save(tmp_path / "market.json")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("version", [1, 3, 4])
def test_a_fuzzed_file_gives_a_clear_error_or_a_sound_market(version, tmp_path):
    chance, path, loaded = random.Random(0), tmp_path / "market.json", []
    for _ in range(600):
        altered = body(version)
        node, key = chance.choice(list(places(altered)))
        node[key] = chance.choice(ODD_VALUES)
        if chance.random() < 0.15:
            del node[key]
        path.write_bytes(document_text("market", version, altered))
        with contextlib.suppress(mm.MarketmixError):
            loaded.append(mm.Market.load(path))
    assert 0 < len(loaded) < 300
    for market in loaded:
        assert market.prices.sum() == pytest.approx(1)
        assert "worst-case" in repr(market) + repr(market.ledger)
        market.ledger.legs()
