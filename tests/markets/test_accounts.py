"""Who may trade, and money that moves without a trade."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import marketmix as mm

ORDERS = {
    "buy": lambda market, name: market.buy("yes", 5, trader=name),
    "spend": lambda market, name: market.buy("yes", amount=5, trader=name, max_price=0.9),
    "quote": lambda market, name: market.buy("yes", 5, trader=name, quote=True),
    "sell": lambda market, name: market.sell("yes", 5, trader=name),
    "trade": lambda market, name: market.trade([1, 2], name),
    "trade_to": lambda market, name: market.trade_to("yes", 0.6, trader=name),
    "trade_many": lambda market, name: market.trade_many(["yes"], [1], name),
    "place": lambda market, name: market.place("yes", 5, 0.1, trader=name),
    "add_liquidity": lambda market, name: market.add_liquidity(5, name),
}


def with_ann(cash=100, maker="shannon", **options):
    market = mm.Market(["yes", "no"], maker, **options)
    market.open_account("ann", cash)
    return market


def assert_refused(market, call, message):
    before = market.to_json(), market.accounts, market.maker, market.ledger.to_json()
    with pytest.raises(mm.MarketmixError, match=message):
        call()
    after = market.to_json(), market.accounts, market.maker, market.ledger.to_json()
    np.testing.assert_equal(after, before)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("name", "message"),
    [("ANN", "Did you mean 'ann'"), ("anne", "Did you mean 'ann'"), (None, "give the name")],
)
def test_with_a_budget_an_unknown_or_missing_name_is_refused(order, name, message):
    market = mm.Market(["yes", "no"])
    market.buy("no", 1)  # so None has an account
    market.open_account("ann", 100)
    assert_refused(market, lambda: ORDERS[order](market, name), message)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("name", ["house", None])
def test_credit_without_limit_is_asked_for(order, name):
    market = with_ann()
    market.open_account(name, math.inf)
    ORDERS[order](market, name)
    assert market.buy("yes", amount=1e4, trader=name) == 1e4
    assert market.account(name).deposit is None


def test_without_budgets_anyone_trades_and_keeps_that_credit():
    market = mm.Market(["yes", "no"])
    market.open_account("house", math.inf)
    assert_refused(market, lambda: market.buy("yes", 9, trader="new", max_cost=1), "max_cost")
    market.buy("yes", 5), market.buy("yes", 5, trader="bo")
    market.open_account("ann", 1)
    assert market.buy("yes", amount=500, trader="bo") == 500


def test_questions_about_prices_need_no_name():
    market, free = with_ann(), mm.Market(["yes", "no"])
    for each in (market, free):
        each.place("yes", -5, 0.55, trader="ann")
    assert market.shares_for("yes", 30) == free.shares_for("yes", 30)
    assert market.shares_to("yes", 0.7) == free.shares_to("yes", 0.7)
    assert with_ann().cost([5, 0]) == approx(100 * math.log((1 + math.exp(0.05)) / 2))


@pytest.mark.parametrize(("name", "message"), [("cy", "cannot afford"), (None, "give the name")])
def test_an_opening_provider_gains_no_credit_by_withdrawing(name, message):
    market = with_ann(subsidy=40, providers={name: 1})
    assert market.remove_liquidity(0.5, name) == approx([20, 20])
    assert_refused(market, lambda: market.buy("yes", amount=21, trader=name), message)
    assert (market.redeem(name), market.withdraw(name)) == approx((20, 20))


def test_deposits_and_withdrawals_change_the_budget_and_are_in_the_ledger():
    market = with_ann(10)
    market.deposit("ann", 50)
    market.buy("yes", amount=35, trader="ann")
    assert (market.withdraw("ann", 20), market.cash) == (20, 35)
    assert (market.account("ann").cash, market.account("ann").deposit) == (5, 40)
    assert market.ledger.to_frame().select("kind", "cost", "fee", "paid", "deposit").rows() == [
        ("deposit", 0, 0, 0, 50),
        ("trade", 35, 0, 35, 0),
        ("withdrawal", 0, 0, 0, -20),
    ]
    assert "1 trade and 2 other actions" in repr(market)


@pytest.mark.parametrize("cash", [100, math.inf])
def test_cash_that_backs_a_short_position_or_an_order_stays(cash):
    market = with_ann(cash, "quadratic")
    market.deposit("ann", 100) if cash == math.inf else None
    market.sell("yes", 20, trader="ann")  # brings in 9, and owes 20 if yes wins
    offer = market.place("yes", -50, 0.8, trader="ann")  # loses 10 more
    assert_refused(market, lambda: market.withdraw("ann", 79.001), "30 backs short positions")
    assert (market.withdraw("ann"), market.withdraw("ann")) == approx((79, 0))
    market.cancel(offer)
    assert market.withdraw("ann") == approx(10)


def test_a_balance_can_be_withdrawn_in_parts_that_miss_it_by_rounding():
    market = with_ann(0.3)
    market.withdraw("ann", 0.1), market.withdraw("ann", 0.2)
    assert (market.account("ann").cash, market.void()) == (0, {"ann": 0})


def test_winnings_are_withdrawn_after_settlement():
    market = with_ann(11, "quadratic")
    market.buy("yes", 20, trader="ann")
    market.settle("yes")
    assert (market.withdraw("ann"), market.profit) == approx((20, -9))
    assert_refused(market, lambda: market.deposit("ann", 1), "settled")


def test_a_market_is_not_voided_while_winnings_are_withdrawn():
    market = with_ann(11, "quadratic")
    market.open_account("bo", 100)
    market.buy("yes", 20, trader="ann"), market.buy("yes", 20, trader="bo")
    market.sell("yes", 20, trader="ann")  # for 13
    market.withdraw("ann")
    assert_refused(market, market.void, "'ann' has withdrawn 2 of winnings")
    market.deposit("ann", 2)
    market.void()
    assert [*(each.cash for each in market.accounts.values()), market.profit] == approx([0, 100, 0])


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "product", "ls_lmsr"])
def test_complete_sets_are_redeemed_at_1_with_no_fee_or_tick(maker):
    market = with_ann(100, maker, fee=0.1, tick=1)
    market.buy("yes", 30, trader="ann"), market.buy("no", 12.5, trader="ann")
    cash, fees, prices = market.account("ann").cash, market.fees, market.prices
    reserves = market.maker.reserves
    assert (market.redeem("ann", 2.25), market.redeem("ann"), market.redeem("ann")) == (
        2.25,
        10.25,
        0,
    )
    assert (market.account("ann").cash, *market.account("ann").position) == (cash + 12.5, 17.5, 0)
    assert (market.fees, *market.prices, *market.maker.reserves) == approx(
        (fees, *prices, *reserves)
    )
    last = market.ledger.to_frame().select("kind", "event", "shares", "paid").row(-1)
    assert last == ("redemption", "complete set", -10.25, -10.25)


def test_a_complete_set_leaves_out_what_is_retired():
    market = mm.Market(list("abc"))
    market.buy(["a", "c"], 10, trader="ann")
    market.retire("b")
    assert (market.redeem("ann"), *market.account("ann").position) == (10, 0, 0, 0)
    assert market.ledger.legs()["outcome"].to_list() == ["a", "c", "a", "c"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda market: market.deposit("Ann", 1), "Did you mean 'ann'"),
        (lambda market: market.withdraw("Ann", 1), "Did you mean 'ann'"),
        (lambda market: market.redeem("Ann"), "Did you mean 'ann'"),
        (lambda market: market.deposit(None, 1), "Unknown trader None"),
        (lambda market: market.deposit([], 1), "needs a name"),
        (lambda market: market.deposit("ann", -1), "amount must be"),
        (lambda market: market.deposit("ann", math.inf), "amount must be"),
        (lambda market: market.withdraw("ann", math.nan), "amount must be"),
        (lambda market: market.withdraw("ann", 91), "must be redeemed first"),
        (lambda market: market.redeem("ann", 11), "they hold 10"),
        (lambda market: market.redeem("ann", -1), "sets must be"),
        (lambda market: market.open_account(None, 5), "needs a name"),
        (lambda market: market.open_account("ann", math.inf), "already has an account"),
        (lambda market: market.open_account("bo", -math.inf), "cash must be"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(call, message):
    market = with_ann()
    market.trade([10, 10], "ann")
    assert_refused(market, lambda: call(market), message)


@pytest.mark.parametrize("order", ORDERS)
def test_a_closed_market_takes_no_orders_until_it_reopens(order):
    market = with_ann()
    market.close()
    market.set_liquidity(50)
    assert_refused(market, lambda: ORDERS[order](market, "ann"), "is closed")
    market.reopen()
    ORDERS[order](market, "ann")


def test_closing_cancels_orders_and_leaves_money_free_to_move():
    market = with_ann()
    market.trade([10, 10], "ann")
    order = market.place("yes", 100, 0.4, trader="ann")
    assert_refused(market, market.reopen, "already open")
    assert (market.close(), order.remaining, market.is_closed) == ([order], 0, True)
    assert_refused(market, market.close, "already closed")
    market.deposit("ann", 5)
    assert (market.redeem("ann"), market.withdraw("ann")) == (10, 105)
    assert market.ledger.to_frame().select("kind", "trader").row(2) == ("closing", None)
    assert "It is closed." in repr(market)
    market.settle("yes")
    assert_refused(market, market.reopen, "settled")
