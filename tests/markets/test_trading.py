import copy
import math

import numpy as np
import pytest
from kelly import kelly_bundle
from scipy.optimize import minimize

import marketmix as mm


def state(market):
    accounts = {name: (each.cash, each.position.tolist()) for name, each in market.accounts.items()}
    return market.shares.tolist(), market.cash, market.fees, accounts, len(market.ledger)


def test_a_huge_purchase_does_not_overflow():
    assert mm.Market(2, liquidity=10).buy(0, 8000) == pytest.approx(7993.0685, abs=1e-4)


def test_an_outcome_whose_price_underflows_can_be_bought():
    market = mm.Market(2, liquidity=1, shares=[0, 800])
    assert market.buy(0, amount=1).shares == pytest.approx(800.54, abs=0.005)


def test_a_tiny_purchase_at_large_shares_is_not_free_and_is_not_forgotten():
    market = mm.Market(2, liquidity=100, shares=[1e6, 1e6])
    assert market.cost([1e-10, 0]) == pytest.approx(5e-11, rel=1e-9, abs=0)
    assert market.buy(0, 1e-10) == pytest.approx(5e-11, rel=1e-9, abs=0)
    assert market.prices[0] - 0.5 == pytest.approx(2.5e-13, rel=1e-3, abs=0)


def test_selling_in_parts_with_no_cash_leaves_no_position():
    market = mm.Market(["yes", "no"])
    market.open_account("a", cash=market.cost([0.3, 0]))
    market.buy("yes", 0.3, trader="a")
    assert market.account("a").cash == 0
    market.sell("yes", 0.1, trader="a")
    market.sell("yes", 0.2, trader="a")
    assert market.account("a").position.tolist() == [0, 0]


@pytest.mark.parametrize("tick", [None, 0.1])
def test_a_budget_can_be_spent_to_the_last_unit_in_parts(tick):
    market = mm.Market(2, fee=0.03, tick=tick)
    market.open_account("a", cash=0.3)
    market.buy(0, amount=0.1, trader="a")
    market.buy(0, amount=0.2, trader="a")
    assert market.account("a").cash == 0


@pytest.mark.parametrize("entropy", ["shannon", "quadratic"])
def test_with_a_tick_no_purchase_is_free(entropy):
    market = mm.Market(2, entropy, 1, shares=[0, 800], tick=0.01)
    assert [market.buy(0, 1), market.buy(1, 1e-12), market.trade([1e-9, 0])] == [0.01] * 3
    assert market.sell(0, 1) == 0
    with pytest.raises(mm.MarketmixError, match="less than one tick"):
        market.buy(0, amount=0.009)


def test_ticks_round_in_the_makers_favour_and_leave_whole_ticks_alone():
    market = mm.Market(2, tick=0.01)  # 10 shares cost 5.1249...
    assert [market.buy(0, 10), market.sell(0, 10), market.trade([7, 7])] == [5.13, -5.12, 7]
    assert market.buy(0, amount=0.299) == 0.29


def test_a_lopsided_constant_product_pool_survives_a_large_spend():
    market = mm.Market(2, "product(weights=[0.01, 0.99])", 100, shares=[-100, -100])
    assert market.buy(0, amount=100).shares == pytest.approx(200, rel=1e-12)
    assert market.prices[1] == pytest.approx(99 * 2.0**-100, rel=1e-9, abs=0)
    assert market.sell(0, 200) == pytest.approx(-100, rel=1e-12)


def test_the_fee_is_a_share_of_what_changes_hands():
    market, cost = mm.Market(2, fee=0.02), 100 * math.log((1 + math.exp(0.1)) / 2)
    bought, sold = market.buy(0, 10), market.sell(0, 10)
    assert [bought.cost, bought, sold] == pytest.approx([cost, cost / 0.98, -cost * 0.98])
    assert market.fees == pytest.approx(bought.fee + sold.fee) == pytest.approx(market.cash)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"liquidity": 0}, "liquidity must be"),
        ({"liquidity": -1}, "liquidity must be"),
        ({"liquidity": math.nan}, "liquidity must be"),
        ({"liquidity": "9"}, "liquidity must be"),
        ({"subsidy": math.inf}, "subsidy must be"),
        ({"liquidity": 1, "subsidy": 1}, "subsidy sets the liquidity"),
        ({"fee": 1}, "fee must be"),
        ({"tick": 0}, "tick must be"),
        ({"prices": [0.5, 0.6]}, "sum to 1"),
        ({"prices": [0, 1]}, "could lose without limit"),
        ({"prices": [0.5, 0.5], "shares": [0, 0]}, "not both"),
        ({"shares": [math.nan, 0]}, "'yes' has nan"),
        ({"shares": [-math.inf] * 2}, "retire every outcome"),
        ({"entropy": "shanon"}, "Did you mean 'shannon'"),
        ({"entropy": "ls_lmsr", "prices": [0.4, 0.6]}, "takes no opening prices"),
        ({"entropy": "ls_lmsr", "shares": [0, 0]}, "opens from positive shares"),
    ],
    ids=str,
)
def test_a_bad_opening_is_refused_by_name(arguments, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.Market(["yes", "no"], **arguments)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (lambda market: market.buy("yes", math.nan), "shares must be"),
        (lambda market: market.buy("yes", -1), "shares must be"),
        (lambda market: market.buy("yes"), "either shares or amount"),
        (lambda market: market.buy("yse", 1), "Unknown outcome 'yse'"),
        (lambda market: market.buy(True, 1), "Unknown outcome True"),
        (lambda market: market.buy(["yes", "yes"], 1), "each once"),
        (lambda market: market.buy("yes", 1, trader=[]), "needs a name"),
        (lambda market: market.trade([1, math.nan]), "'no' has nan"),
        (lambda market: market.trade([1, 2, 3]), "each of the 2 outcomes"),
        (lambda market: market.trade({"maybe": 1}), "Unknown outcome 'maybe'"),
        (lambda market: market.buy("yes", 20, trader="a"), "cannot afford"),
        (lambda market: market.sell("no", 20, trader="a"), "cannot afford"),
        (lambda market: market.buy("yes", 10, max_cost=5), "max_cost=5"),
        (lambda market: market.buy("yes", 10, max_cost=math.nan), "max_cost must be"),
        (lambda market: market.buy("yes", amount=9, max_price=0.52), "past max_price"),
        (lambda market: market.sell("yes", 10, min_proceeds=5), "the 5 required"),
        (lambda market: market.sell("yes", 10, min_price=0.49), "past min_price"),
        (lambda market: market.trade_to("yes", 1), "price must be"),
        (lambda market: market.trade_to(["yes", "no"], 0.5), "is certain"),
        (
            lambda market: market.trade_many(["yes", "no", "yes"], [1, 1, 99], "a"),
            "Trade 2 is refused",
        ),
        (lambda market: market.trade_many(["yes"], [math.inf]), "trade 0 has inf"),
        (lambda market: market.trade_many(np.array([0, 1, 2]), [1] * 3), "Unknown outcome"),
        (lambda market: market.open_account("a", 1), "already has an account"),
        (lambda market: market.settle([0.5, 0.6]), "sum to 1"),
        (lambda market: market.settle("maybe"), "Unknown outcome"),
        (lambda market: market.set_liquidity(0), "liquidity must be"),
        (lambda market: market.retire(["yes", "no"]), "must be able to win"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(order, message):
    market = mm.Market(["yes", "no"])
    market.open_account("a", cash=5)
    market.open_account(None, math.inf)
    market.buy("yes", 1, trader="a")
    before, quoted = state(market), market.buy("no", 3, quote=True)
    with pytest.raises(mm.MarketmixError, match=message):
        order(market)
    assert state(market) == before
    assert market.buy("no", 3) == pytest.approx(quoted, rel=1e-14)


def test_orders_at_their_limits_are_filled():
    market = mm.Market(3)
    shares = market.shares_to([0, 1], 0.9)
    quoted = market.buy([0, 1], shares, quote=True)
    assert market.buy({0, 1}, shares, max_price=0.9, max_cost=quoted) == quoted
    assert market.prices == pytest.approx([0.45, 0.45, 0.1])


def test_a_sequence_equals_its_trades_made_one_by_one():
    random = np.random.default_rng(1)
    outcomes, shares = random.choice(["a", "b", "c"], 300), random.normal(0, 9, 300)
    together, singly = (mm.Market(["a", "b", "c"], fee=0.01, tick=0.01) for _ in range(2))
    paid = [
        (singly.buy if size > 0 else singly.sell)(outcome, abs(size), trader="t")
        for outcome, size in zip(outcomes, shares, strict=True)
    ]
    assert together.trade_many(outcomes, shares, "t").tolist() == paid
    assert together.ledger.to_frame().equals(singly.ledger.to_frame())


def test_the_ledger_has_a_row_for_each_leg():
    market = mm.Market(["yes", "no"], fee=0.1)
    paid = [market.buy("no", 5, trader="ann"), market.trade({"yes": 2, "no": -1}), 0]
    frame = market.ledger.to_frame()
    assert frame.select("trade", "trader", "outcome", "shares").rows() == [
        (0, "ann", "no", 5),
        (1, None, "yes", 2),
        (1, None, "no", -1),
    ]
    assert frame["paid"].to_list() == paid
    assert "2 trades by 2 traders" in repr(market.ledger)


@pytest.mark.parametrize(
    ("entropy", "worst"), [("shannon", 100 * math.log(2)), ("quadratic", 25), ("product", 100)]
)
def test_the_worst_case_is_reached(entropy, worst):
    market = mm.Market(2, entropy, liquidity=100)
    market.buy(0, 1e9)
    market.settle(0)
    assert [market.worst_case_loss, -market.profit] == pytest.approx([worst] * 2, rel=1e-6)


def test_an_opening_price_of_zero_can_risk_more_than_the_divergence():
    market = mm.Market(2, "quadratic", 10, prices=[0, 1])
    assert market.worst_case_losses == pytest.approx([10, 0])
    assert mm.Market(2, "quadratic", 10, shares=[-5, 10]).worst_case_loss == pytest.approx(15)


@pytest.mark.parametrize("entropy", ["shannon", "renyi", "spherical", "product"])
def test_a_change_of_liquidity_keeps_the_books_and_restates_the_worst_case(entropy):
    market = mm.Market(3, entropy, subsidy=30, prices=[0.2, 0.3, 0.5])
    assert market.worst_case_loss == pytest.approx(30)
    market.buy(0, 12, trader="a")
    prices, books = market.prices, state(market)[1:]
    market.set_liquidity(subsidy=80)
    assert (state(market)[1:], market.liquidity_changed) == (books, True)
    assert market.prices == pytest.approx(prices, rel=1e-12)
    losses = []
    for outcome in range(3):
        twin = copy.deepcopy(market)
        twin.buy(outcome, 1e10)
        twin.settle(outcome)
        losses.append(-twin.profit)
    assert losses == pytest.approx(market.worst_case_losses, rel=1e-3)
    assert market.worst_case_loss == pytest.approx(80)


def test_a_retired_outcome_has_no_price_and_cannot_win():
    market = mm.Market(["a", "b", "c"], liquidity=10, prices=[0.2, 0.3, 0.5])
    assert market.retire("c") == pytest.approx(10 * math.log(0.5))
    assert market.prices == pytest.approx([0.4, 0.6, 0])
    assert market.worst_case_loss == pytest.approx(-10 * math.log(0.4))
    assert market.buy("a", 1) == pytest.approx(10 * math.log(0.4 * math.exp(0.1) + 0.6))
    for refused in (lambda: market.settle("c"), lambda: market.buy("c", amount=1)):
        with pytest.raises(mm.MarketmixError, match="retired"):
            refused()


def test_a_sale_to_ls_lmsr_buys_the_other_outcomes_and_hands_in_complete_sets():
    def potential(shares):
        return 0.05 * sum(shares) * np.logaddexp.reduce(np.divide(shares, 0.05 * sum(shares)))

    market = mm.Market(3, "ls_lmsr(alpha=0.05)", shares=[10, 10, 10])
    assert market.sell(0, 15) == pytest.approx(potential([10, 25, 25]) - potential([10] * 3) - 15)
    assert (market.shares.tolist(), market.outstanding.tolist()) == ([10, 25, 25], [-15, 0, 0])
    assert market.trade([-9, -9, -9]) == -9
    market.trade_to(1, 0.3)
    assert market.price(1) == pytest.approx(0.3)
    for refused, message in [
        (lambda: market.cost([-1000, 0, 0]), "negative"),
        (lambda: market.trade_to(0, 1e-11), "No trade"),
        (lambda: market.set_liquidity(5), "no change of liquidity"),
    ]:
        with pytest.raises(mm.MarketmixError, match=message):
            refused()


def test_a_payout_vector_pays_each_share_its_part():
    market = mm.Market(["long", "short"])
    paid = market.trade([10, -4], "a")
    assert market.settle({"long": 0.75, "short": 0.25}) == {"a": 6.5}
    assert market.account("a").cash == pytest.approx(6.5 - paid) == pytest.approx(-market.profit)


def test_void_reverses_profits_and_fees_and_ends_trading():
    market = mm.Market(2, fee=0.05)
    market.open_account("a", cash=50)
    market.open_account("b", cash=math.inf)
    market.buy(0, 20, trader="a")
    spent = market.buy(0, 200, trader="b")
    market.sell(0, 20, trader="a")
    gained = market.account("a").cash - 50
    assert market.void() == pytest.approx({"a": -gained, "b": spent})
    assert [gained > 0, market.account("a").cash, market.profit, market.fees] == [True, 50, 0, 0]
    for refused in (lambda: market.buy(0, 1, trader="a"), lambda: market.settle(0), market.void):
        with pytest.raises(mm.MarketmixError, match="settled"):
            refused()


@pytest.mark.parametrize("entropy", ["shannon", "quadratic", "product"])
@pytest.mark.parametrize("belief", [[0.9, 0.1], [0.1, 0.2, 0.3, 0.4]], ids=len)
def test_the_kelly_bundle_maximises_expected_log_wealth(entropy, belief):
    market = mm.Market(len(belief), entropy, 40)

    def wealth(bundle):
        return 25 + bundle - market.cost(bundle)

    best = minimize(
        lambda bundle: -np.dot(belief, np.log(np.maximum(wealth(bundle), 1e-9))),
        np.zeros(len(belief)),
        method="Nelder-Mead",
        options={
            "xatol": 1e-7,
            "fatol": 1e-15,
            "initial_simplex": 5 * np.eye(len(belief) + 1, len(belief)),
        },
    )
    assert wealth(kelly_bundle(market, belief, 25)) == pytest.approx(wealth(best.x), rel=1e-5)


def test_a_certain_kelly_bettor_stakes_everything():
    market = mm.Market(2, liquidity=40)
    bundle = kelly_bundle(market, [1, 0], 25)
    assert 25 + bundle - market.cost(bundle) == pytest.approx(
        [market.shares_for(0, 25), 0], abs=1e-7
    )


def test_a_trade_in_an_event_is_one_entry_however_many_outcomes_it_has():
    market = mm.Market(1000)
    scattered = list(range(0, 1000, 2))
    paid = market.buy(scattered, 10, trader="ann")
    market.sell(list(range(100, 200)), 1, trader="ann")
    market.sell(scattered[::-1], 4, trader="bo")
    frame = market.ledger.to_frame()
    assert (frame["shares"].to_list(), frame["event"][1]) == ([10, -1, -4], "100 to 199")
    assert paid == frame["paid"][0] == pytest.approx(100 * np.log((1 + np.exp(0.1)) / 2))
    legs = market.ledger.legs()
    assert (len(legs), legs["paid"].sum()) == (1100, pytest.approx(market.cash))
    assert np.bincount(legs["outcome"], legs["shares"], 1000) == pytest.approx(market.outstanding)


def test_providers_own_the_makers_account_in_shares():
    market = mm.Market(["yes", "no"], subsidy=40, fee=0.1, providers={"cy": 3, "di": 1})
    paid = market.buy("yes", 20)
    assert market.maker.stakes == {"cy": 0.75, "di": 0.25}
    assert market.maker.reserves == pytest.approx([40 + paid.cost - 20, 40 + paid.cost])
    market.settle("yes")
    assert market.maker.cash == pytest.approx(40 + paid - 20)
    assert market.maker.profits["di"] == pytest.approx([(paid - 20) / 4] * 2)
    with pytest.raises(mm.MarketmixError, match="stake of 'cy'"):
        mm.Market(2, providers={"cy": -1})
