"""Resting limit orders."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy.optimize import minimize

import marketmix as mm

MAKERS = ["shannon", "quadratic", "product", "tsallis(alpha=0.5)", "spherical"]


def test_a_taker_trades_with_the_maker_then_the_order_then_the_maker():
    market = mm.Market(["yes", "no"], liquidity=100)
    order = market.place("yes", shares=-50, price=0.6, trader="ann")
    expected = 100 * math.log(1.25) + 30 + 100 * math.log((1 + math.exp(0.5)) / 2.5)
    assert market.buy("yes", 100, trader="bo") == approx(expected) == approx(58.092980, abs=1e-6)
    assert (order.remaining, order.filled, market.orders) == (0, -50, [])
    assert market.account("ann").cash == approx(30)
    assert market.ledger.to_frame().select("trade", "trader", "kind", "order").rows() == [
        (0, "bo", "trade", None),
        (0, "ann", "order", 1),
    ]


@pytest.mark.parametrize("maker", [*MAKERS, "ls_lmsr"])
def test_with_two_outcomes_a_bid_for_one_is_an_offer_of_the_other(maker):
    offered, bid = (mm.Market(["yes", "no"], maker) for _ in range(2))
    orders = offered.place("yes", -500, 0.7, trader="a"), bid.place("no", 500, 0.3, trader="a")
    assert offered.buy("yes", 300) == approx(bid.buy("yes", 300), rel=1e-12)
    assert offered.prices == approx(bid.prices)
    assert offered.price("yes") == approx(0.7)
    assert 0 < orders[1].filled == approx(-orders[0].filled)


def test_the_better_price_goes_first_and_then_the_older_order():
    market = mm.Market(["yes", "no"], "quadratic", 100)  # the price reaches 0.7 after 40 shares
    orders = [
        market.place("yes", -10, 0.7),
        market.place("no", 10, 0.3),
        market.place("yes", -10, 0.7),
        market.place("yes", -10, 0.6),
    ]
    market.buy("yes", 40 + 25)
    assert [abs(order.filled) for order in orders] == approx([10, 5, 0, 10])


def test_a_long_queue_is_filled_in_order_whatever_was_cancelled():
    random, market = np.random.default_rng(0), mm.Market(2, "quadratic", 100)
    orders = [market.place(0, -1, price) for price in random.integers(51, 99, 600) / 100]
    market.buy(0, 400, quote=True)
    for at in random.permutation(600)[:200]:
        market.cancel(orders[at])
    queue = sorted(market.orders, key=lambda order: (order.price, order.number))
    market.buy(0, 300)
    assert np.all(np.diff([order.filled for order in queue]) >= 0)
    assert -sum(order.filled for order in queue) + 200 * (market.price(0) - 0.5) == approx(300)


def test_an_order_past_the_price_trades_at_once_and_the_rest_waits():
    market = mm.Market(["yes", "no"], "quadratic", 100)
    market.place("yes", -10, 0.55, trader="ann")
    order = market.place("yes", 100, 0.6, trader="bo")
    assert (order.filled, order.remaining, market.price("yes")) == approx((30, 70, 0.6))
    assert market.account("bo").cash == approx(-(20 * 0.55 + 10 * 0.55))


@pytest.mark.parametrize("maker", ["shannon", "ls_lmsr"])
@pytest.mark.parametrize("second", [("yes", -30, 0.5), ("no", 30, 0.5)], ids=str)
def test_orders_at_one_price_trade_with_each_other(maker, second):
    market = mm.Market(["yes", "no"], maker)
    first, prices = market.place("yes", 50, 0.5, trader="ann"), market.prices
    assert market.place(*second, trader="bo").remaining == 0
    assert (first.remaining, market.account("ann").cash) == (20, -15)
    assert market.prices == approx(prices, rel=1e-12)


@pytest.mark.parametrize("prices", [(0.5, 0.3, 0.2), (0.6, 0.3, 0.2), (0.5, 0.5, 0.01)], ids=str)
@pytest.mark.parametrize("maker", MAKERS)
def test_bids_on_every_outcome_that_sum_to_one_or_more_buy_complete_sets(maker, prices):
    market = mm.Market(3, maker, 10)
    orders = [market.place(outcome, 1e6, price) for outcome, price in enumerate(prices)]
    assert min(order.remaining for order in orders) == 0
    assert all(market.price(each.outcome) >= each.price - 1e-9 for each in market.orders)


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_bundle_gets_the_best_price_that_maker_and_orders_offer_together(maker, seed):
    random, alone, market = np.random.default_rng(seed), *(mm.Market(4, maker, 30) for _ in "ab")
    signs, outcomes = random.choice([-1, 1], 12), random.integers(4, size=12)
    limits, sizes = 0.25 - signs * random.uniform(0.01, 0.15, 12), random.uniform(1, 15, 12)
    for order in zip(outcomes, signs * sizes, limits, strict=True):
        market.place(*order)
    bundle = random.normal(0, 15, 4)

    def cost(fills):
        return alone.cost(bundle + np.bincount(outcomes, signs * fills, 4)) - signs * fills @ limits

    best = minimize(cost, sizes / 2, bounds=[(0, size) for size in sizes], tol=1e-14, jac="3-point")
    assert market.trade(bundle) == approx(best.fun, abs=1e-6)
    assert best.fun < alone.cost(bundle) - 0.01


@pytest.mark.parametrize("maker", MAKERS)
def test_amounts_and_prices_are_met_through_the_orders(maker):
    market = mm.Market(3, maker, 50, fee=0.02)
    offer, bid = market.place(0, -40, 0.4), market.place(1, 500, 0.3)
    quoted = market.buy(0, amount=30, quote=True)
    assert market.buy(0, quoted.shares, quote=True) == approx(30, rel=1e-12)
    market.trade_to(0, 0.4 / 0.98)
    assert offer.filled == 0
    market.trade_to(0, 0.6)
    assert (market.price(0), offer.remaining) == (approx(0.6), 0)
    assert bid.filled > 0
    market.buy(0, 1, max_price=0.7)


def test_a_limit_includes_the_fee():
    market = mm.Market(["yes", "no"], "quadratic", 100, fee=0.1, tick=0.01)
    order = market.place("yes", 1000, 2 / 3, trader="ann")
    assert (market.price("yes"), order.filled) == approx((0.6, 20))
    before = market.account("ann").cash
    market.sell("yes", 30)
    assert market.account("ann").cash - before == approx(-20)


def test_a_budget_covers_every_order_until_it_is_cancelled():
    market = mm.Market(["yes", "no"])
    market.open_account("ann", 10)
    bid = market.place("yes", 20, 0.4, trader="ann")  # loses 8 if no wins
    market.place("yes", -25, 0.6, trader="ann")  # loses 10 if yes wins
    for refused in (
        lambda: market.place("yes", 6, 0.4, trader="ann"),
        lambda: market.buy("yes", 5, trader="ann"),
        lambda: market.add_liquidity(1, "ann"),
    ):
        with pytest.raises(mm.MarketmixError, match=r"cannot afford.*resting orders"):
            refused()
    market.cancel(bid)
    market.place("yes", 25, 0.4, trader="ann")
    assert [order.number for order in market.orders] == [2, 3]
    assert repr(bid) == "Order 1: 'ann' buys 20 of 'yes' at 0.4; 0 filled, the rest cancelled"


def test_orders_far_from_the_trades_are_still_reached_in_the_end():
    market = mm.Market(50)
    bid = market.place(7, 5, 0.015)
    while not bid.filled:
        assert market.price(7) >= 0.015
        market.buy(0, 1)
    assert market.price(7) == approx(0.015)


@pytest.mark.parametrize("shares", [1e4, 1e15, 1e18, 1e50])
def test_a_trade_of_any_size_fills_the_orders_that_it_passes(shares):
    market = mm.Market(["yes", "no"])
    order = market.place("yes", -20, 0.6)
    market.buy("yes", shares)
    assert order.filled == -20


def test_retiring_an_outcome_cancels_its_orders_and_fills_those_that_prices_pass():
    market = mm.Market(list("abc"))
    gone, offer = market.place("c", 5, 0.2), market.place("a", -5, 0.4, trader="ann")
    market.retire("c")
    assert (gone.remaining, gone.filled, offer.filled) == (0, 0, -5)
    assert market.account("ann").cash == approx(2)


@pytest.mark.parametrize("returns", ["add_liquidity", "set_liquidity"])
def test_orders_that_prices_passed_with_no_liquidity_are_filled_when_it_returns(returns):
    market = mm.Market(list("abc"))
    offer = market.place("a", -10, 0.4, trader="ann")
    market.remove_liquidity(1)
    market.retire("c")
    assert offer.filled == 0
    getattr(market, returns)(50)
    assert (offer.filled, market.account("ann").cash) == (-10, approx(4))


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "product", "ls_lmsr"])
def test_ties_between_outcomes_do_not_depend_on_orders_that_have_gone(maker):
    def filled(earlier):
        market = mm.Market(3, maker, subsidy=20)
        for outcome in earlier:
            market.cancel(market.place(outcome, 1, 0.01))
        # Two bids together sell outcome 1 at 0.7, as the offer does.
        orders = [market.place(*each) for each in [(0, 50, 0.2), (1, -50, 0.7), (2, 50, 0.1)]]
        market.trade_to(1, 0.69)
        market.buy(1, 40)
        return [order.filled for order in orders]

    assert filled([]) == filled([2, 1, 0]) == filled([1, 2]) != [0, 0, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda market: market.place("a", 0, 0.5), "other than 0"),
        (lambda market: market.place("a", math.nan, 0.5), "other than 0"),
        (lambda market: market.place("a", 1, 60), "price must be"),
        (lambda market: market.place(["a", "b"], 1, 0.5), "holds several"),
        (lambda market: market.cancel(3), "no such order"),
        (lambda market: market.cancel(True), "no such order"),
        (lambda market: market.cancel(mm.Market(2).place(0, 1, 0.1)), "no such order"),
        (lambda market: market.cancel(2), "already filled"),
    ],
)
def test_a_bad_order_is_refused_by_name(call, message):
    market = mm.Market(list("abc"))
    market.place("a", 1, 0.1), market.place("a", 1, 0.9)
    with pytest.raises(mm.MarketmixError, match=message):
        call(market)
    assert len(market.orders) == 1


def test_an_order_that_a_pool_s_price_jumps_past_is_still_filled_at_its_own():
    market = mm.Market(5, "product", liquidity=1e-6)
    market.buy(0, 17)
    market.place(4, 175, 0.64, trader="ann")
    assert market.sell(4, 1) == pytest.approx(-0.64)
    market.settle(4)
    assert -market.profit <= market.worst_case_loss + 1e-12
