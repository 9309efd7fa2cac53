"""Markets on a number, joint markets and conditional trades."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import marketmix as mm

VARIABLES = {"winner": ["a", "b"], "turnout": ["low", "high"]}


def test_a_range_is_the_event_of_its_buckets():
    rain = mm.Market.over([0, 5, 10, 20, 50], liquidity=100)
    assert rain.buy(mm.between(5, 20), 10) == approx(100 * math.log((1 + math.exp(0.1)) / 2))
    assert rain.outstanding.tolist() == [0, 10, 10, 0]
    assert rain.ledger.to_frame()["event"].to_list() == ["[5, 20)"]
    assert rain.price(mm.between(high=10)) == rain.price(mm.between(-3, 10)) == approx(0.5)


def test_the_mean_and_quantiles_are_those_of_the_histogram():
    from scipy.stats import rv_histogram

    edges, prices = [0, 5, 10, 20, 50], [0.1, 0.0, 0.6, 0.3]
    rain, known = (
        mm.Market.over(edges, "quadratic", prices=prices),
        rv_histogram((prices, edges), density=False),
    )
    levels = [0, 0.05, 0.3, 0.9, 1]
    assert rain.mean == approx(known.mean())
    assert [rain.quantile(level) for level in levels] == approx(known.ppf(levels))


@pytest.mark.parametrize(("value", "bucket"), [(0, 0), (0.25, 2), (0.3, 3), (0.7, 7), (1, 9)])
def test_a_value_on_an_edge_is_in_the_bucket_above_but_for_the_last(value, bucket):
    market = mm.Market.over(np.linspace(0, 1, 11))  # whose fourth edge is just above 0.3
    market.settle(value=value)
    assert market.payout.argmax() == bucket


@pytest.mark.parametrize(
    ("edges", "value", "bucket"),
    [([-1e12, 0, 1, 1e12], -500, 0), ([0, 1e9, 2e9], 999_999_999, 0), ([0, 1, 1e12], 1e-6, 0)],
)
def test_a_wide_bucket_does_not_widen_its_edges(edges, value, bucket):
    market = mm.Market.over(edges)
    with pytest.raises(mm.MarketmixError, match="inside the bucket"):
        market.price(mm.between(value))
    market.settle(value=value)
    assert market.payout.argmax() == bucket


def test_a_sale_for_nearly_the_most_that_ls_lmsr_will_pay_is_found():
    market = mm.Market(4, "ls_lmsr")
    market.buy(0, 300)
    assert -300 < market.sell(0, amount=101, quote=True).shares < 0 > market.sell(0, 300) + 101


def test_buckets_with_no_end_have_quantiles_but_no_mean():
    market = mm.Market.over([-math.inf, 0, 10, math.inf], prices=[0.25, 0.5, 0.25])
    assert [market.quantile(x) for x in (0.1, 0.5, 0.9)] == approx([-math.inf, 5, math.inf])
    with pytest.raises(mm.MarketmixError, match="no midpoint"):
        _ = market.mean
    market.settle(value=1e9)
    assert market.payout.tolist() == [0, 0, 1]


def test_a_conditional_trade_in_the_lmsr_has_its_closed_form():
    joint = mm.Market(VARIABLES, liquidity=100, prices=np.array([[0.3, 0.3], [0.3, 0.1]]))
    winner, high = {"winner": "a"}, {"turnout": "high"}
    assert joint.price(winner, given=high) == approx(0.75)
    paid = joint.buy(winner, 50, given=high, trader="ann")
    assert paid == approx(100 * math.log1p(0.75 * math.expm1(0.5))) == approx(39.645191, abs=1e-6)
    assert joint.price(high) == approx(0.4)
    assert joint.ledger.to_frame()["event"].to_list() == ["winner = a, given turnout = high"]
    assert joint.ledger.legs()["shares"].to_list() == approx([50, paid, paid])
    assert joint.settle({"winner": "a", "turnout": "low"}) == approx({"ann": paid})


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "product", "renyi", "ls_lmsr"])
def test_any_maker_refunds_a_failed_condition_however_the_trade_is_sized(maker):
    market, asked = mm.Market(list("abcd"), maker, 40), {"given": ["a", "b", "c"], "trader": "ann"}
    assert market.buy("a", amount=5, **asked) == 5
    assert market.sell(["a", "b"], amount=2, **asked) == -2
    market.sell("b", 7, **asked)
    market.trade_to("c", 0.5, **asked)
    assert market.price("c", given=asked["given"]) == approx(0.5)
    market.settle("d")
    assert market.account("ann").cash == approx(0, abs=1e-9)


def test_a_million_combinations_trade_by_event():
    joint = mm.Market({f"x{each}": 2 for each in range(20)}, liquidity=10)
    joint.buy({"x19": 1}, 10), joint.buy({"x0": 1}, 10, given={"x19": 0})
    chance = 1 / (1 + math.exp(-1))
    assert [joint.price({"x19": 1}), joint.price({"x0": 1}, {"x19": 0})] == approx([chance] * 2)
    assert joint.price([{"x1": 1}, {"x2": 1}]) == approx(0.75)
    assert len(joint.ledger.to_frame()) == 2
    assert "1,048,576 combinations" in repr(joint)


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "product", "ls_lmsr"])
@pytest.mark.parametrize("event", [0, [0, 2]], ids=str)
def test_a_sale_for_an_amount_brings_in_that_amount(maker, event):
    market = mm.Market(3, maker, fee=0.02)
    sale = market.sell(event, amount=2, quote=True)
    assert sale == -2
    assert market.sell(event, -sale.shares) == approx(-2, rel=1e-12)
    with pytest.raises(mm.MarketmixError, match="falls to nothing"):
        market.sell(event, amount=1000)


def test_an_amount_that_does_not_cover_its_own_refund_is_refused():
    market = mm.Market(12, "ls_lmsr", subsidy=20)  # the other nine prices sum to more than 1
    with pytest.raises(mm.MarketmixError, match="refund alone costs more"):
        market.buy(0, amount=5, given=[0, 1, 2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mm.Market.over([0, 5, 5, 9]), "each above the last"),
        (lambda: mm.Market.over([0, 5]), "three or more"),
        (lambda: mm.between(5, 5), "lower number to a higher"),
        (lambda: mm.Market.over([0, 5, 9]).buy(mm.between(1, 5), 1), r"inside the bucket \[0, 5\)"),
        (lambda: mm.Market.over([0, 5, 9]).buy(mm.between(9, 12), 1), "holds none"),
        (lambda: mm.Market.over([0, 5, 9]).settle(1), "value=1"),
        (lambda: mm.Market.over([0, 5, 9]).settle(value=10), "outside the market's range"),
        (lambda: mm.Market(2).settle(value=1), "Only a market on a number"),
        (lambda: mm.Market(["0-5", "5-10"]).settle(1), "not a position"),
        (lambda: mm.Market(["0-5", "5-10"]).retire(1), "not a position"),
        (lambda: mm.Market(["no", "yes"]).trade({1: 5}), "not a position"),
        (lambda: mm.Market({f"x{each}": 2 for each in range(80)}), "combinations"),
        (lambda: mm.Market(VARIABLES).price({"winer": "a"}), "Did you mean 'winner'"),
        (lambda: mm.Market(VARIABLES).price({"winner": "c"}), "In the variable 'winner'"),
        (lambda: mm.Market(VARIABLES).settle(("a",)), "one value for each variable"),
        (lambda: mm.Market(3).buy(0, 1, given=[1, 2]), "impossible"),
        (lambda: mm.Market(3).buy([0, 1], 1, given=0), "certain"),
        (lambda: mm.Market(3, "quadratic", prices=[0, 0, 1]).buy(0, 1, given=[0, 1]), "too low"),
    ],
)
def test_a_bad_event_is_refused_by_name(call, message):
    with pytest.raises(mm.MarketmixError, match=message):
        call()
