"""Settling a joint market one variable at a time."""

import copy
import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import marketmix as mm

VARIABLES = {"winner": ["a", "b"], "turnout": ["low", "high"]}
A, LOW, HIGH = {"winner": "a"}, {"turnout": "low"}, {"turnout": "high"}


def test_what_a_variable_makes_certain_is_paid_and_the_rest_trades_on():
    market = mm.Market(VARIABLES)
    market.buy(HIGH, 30, trader="right"), market.sell(HIGH, 5, trader="short")
    market.buy(LOW, 7, trader="wrong")
    refunded = market.buy(A, 20, given=LOW, trader="refunded")
    market.buy(A, 50, given=HIGH, trader="waiting")
    assert market.settle(HIGH) == approx(
        {"right": 30, "short": -5, "wrong": 0, "refunded": refunded, "waiting": 0}
    )
    price = 1 / (1 + math.exp(-0.5))
    assert (market.is_settled, market.price(HIGH), market.price(A)) == approx((False, 1, price))
    assert market.maker.reserves == approx(
        [0, -100 * math.log(price), 0, -100 * math.log(1 - price)]
    )
    row = market.ledger.to_frame().select("kind", "event", "trader").row(5)
    assert row == ("settlement", "turnout = high", None)
    assert market.buy(A, 10, trader="late") == approx(100 * math.log1p(price * math.expm1(0.1)))
    assert {name: paid for name, paid in market.settle(A).items() if paid} == {
        "waiting": 50,
        "late": 10,
    }
    assert market.payout.tolist() == [0, 1, 0, 0]


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "spherical", "tsallis", "renyi"])
@pytest.mark.parametrize("winner", ["a", "b"])
def test_settling_in_steps_pays_everyone_what_settling_at_once_does(maker, winner):
    market, random = mm.Market(VARIABLES, maker, subsidy=50, fee=0.02), np.random.default_rng(0)
    market.add_liquidity(30, "provider")
    for trader in range(6):
        market.trade(random.normal(0, 9, 4), trader)
    at_once = copy.deepcopy(market)
    at_once.settle({"winner": winner} | HIGH)
    market.settle(HIGH)
    assert market.worst_case_loss < 50
    market.settle({"winner": winner})
    assert market.profit == approx(at_once.profit)
    for name, account in at_once.accounts.items():
        assert market.account(name).cash == approx(account.cash)


def test_orders_on_the_other_values_are_cancelled_and_those_that_prices_pass_are_filled():
    market = mm.Market(VARIABLES)
    gone, passed = market.place(("a", "low"), 5, 0.2), market.place(("a", "high"), -5, 0.3)
    stays = market.place(("b", "high"), 5, 0.2)
    market.settle(HIGH)
    assert (gone.filled, passed.filled, market.orders) == (0, -5, [stays])


def test_a_void_market_takes_back_what_a_variable_paid():
    market = mm.Market(VARIABLES)
    market.open_account("ann", 50)
    market.buy(HIGH, 30, trader="ann")
    market.settle(HIGH), market.void()
    assert (market.account("ann").cash, market.profit) == (50, 0)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"x": 0}, "already certain"),
        ({"x": 1}, "cannot win"),
        ({"x": 1, "y": 0, "z": 0}, "cannot win"),
        ({"y": [0, 1]}, "at one value"),
        ({"w": 0}, "Unknown variable"),
        ({}, "one or more"),
    ],
)
def test_a_bad_value_is_refused(values, message):
    market = mm.Market({"x": 2, "y": 3, "z": 2})
    market.settle({"x": 0})
    with pytest.raises(mm.MarketmixError, match=message):
        market.settle(values)
    assert (len(market.ledger), market.is_settled) == (1, False)


@pytest.mark.parametrize("maker", ["product", "ls_lmsr"])
def test_a_maker_that_cannot_retire_outcomes_is_settled_only_whole(maker):
    market = mm.Market(VARIABLES, maker)
    market.buy(A, 5, trader="ann")
    with pytest.raises(mm.MarketmixError, match="cannot settle turnout = high alone"):
        market.settle(HIGH)
    assert market.settle(A | HIGH) == {"ann": 5}
