import contextlib
import json
import random
from pathlib import Path

import numpy as np
import pytest

import marketmix as mm
from marketmix._saved import write_document

SAMPLE = Path(__file__).parent.parent / "samples" / "market-2.json"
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
    market.buy("red", amount=12, trader="ann")
    market.trade([3, -2, 5])
    market.sell(["red", "blue"], 4, trader=7)
    if isinstance(market.entropy, mm.Entropy):
        market.set_liquidity(80)
        market.retire("green")
    market.buy("blue", 9, trader="ann")
    return market


def assert_same(market, other):
    np.testing.assert_equal(market.to_json(), other.to_json())
    np.testing.assert_equal(market.maker, other.maker)
    np.testing.assert_equal(market.accounts, other.accounts)
    np.testing.assert_equal(market.ledger._columns(), other.ledger._columns())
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


@pytest.mark.parametrize("version", [1, 2])
def test_every_format_still_loads_and_trades_on(version):
    loaded, live = mm.Market.load(SAMPLE.with_name(f"market-{version}.json")), traded()
    assert loaded.ledger.legs()["shares"].to_list() == pytest.approx(
        live.ledger.legs()["shares"].to_list()
    )
    for market in (loaded, live):
        with pytest.raises(mm.MarketmixError, match="cannot afford"):
            market.buy("red", amount=90, trader="ann")
    assert loaded.buy("red", 5, trader="ann") == live.buy("red", 5, trader="ann")
    assert loaded.settle("red") == pytest.approx(live.settle("red"))
    assert (len(loaded.ledger), loaded.profit) == (5, pytest.approx(live.profit))


def body():
    document = json.loads(SAMPLE.read_text())
    return {key: document[key] for key in list(document)[3:]}


def test_books_that_do_not_balance_are_refused_even_with_a_right_checksum(tmp_path):
    altered = body()
    altered["entries"]["shares"][0] += 1
    write_document(tmp_path / "market.json", "market", 2, altered)
    with pytest.raises(mm.MarketmixError, match="do not balance"):
        mm.Market.load(tmp_path / "market.json")


def test_a_name_that_json_would_change_is_refused(tmp_path):
    with pytest.raises(mm.MarketmixError, match=r"not \(0, 1\)"):
        mm.Market([(0, 1), (1, 0)]).save(tmp_path / "market.json")


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_a_fuzzed_file_gives_a_clear_error_or_a_sound_market(tmp_path):
    chance, path, loaded = random.Random(0), tmp_path / "market.json", []
    for _ in range(600):
        altered = body()
        node, key = chance.choice(list(places(altered)))
        node[key] = chance.choice(ODD_VALUES)
        if chance.random() < 0.15:
            del node[key]
        write_document(path, "market", 2, altered)
        with contextlib.suppress(mm.MarketmixError):
            loaded.append(mm.Market.load(path))
    assert 0 < len(loaded) < 200
    for market in loaded:
        assert market.prices.sum() == pytest.approx(1)
        assert "worst-case" in repr(market) + repr(market.ledger)
