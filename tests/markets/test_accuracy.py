"""Costs and share counts against cost functions written from their definitions in mpmath."""

import mpmath as mp
import numpy as np
import pytest

import marketmix as mm
from marketmix._convex.pricer import Pricer
from marketmix._plugins import REGISTRY

LIQUIDITY = 10.0
# What docs/markets.md allows a cost near a price of 0, where a maker's price can reach it.
TOLERANCE = 1e-15 * LIQUIDITY


@pytest.fixture(autouse=True)
def ninety_digits():
    with mp.workdps(90):
        yield


def root(increasing, low, high):
    return mp.findroot(
        increasing, (low, high), solver="bisect", tol=1e-75, verify=False, maxsteps=260
    )


def conjugate(point, weights, entropy):
    weights = [weight / sum(weights) for weight in weights]
    return mp.fdot(point, weights) - entropy(weights)


def tsallis(alpha):
    alpha = mp.mpf(alpha)

    def cost(point):
        def weights(level):
            lifts = ((alpha - 1) / alpha * (each - level) for each in point)
            return [lift ** (1 / (alpha - 1)) if lift > 0 else 0 for lift in lifts]

        ends = (max(point) - 9, max(point)) if alpha > 1 else (max(point) + 0.01, max(point) + 99)
        level = root(lambda level: 1 - sum(weights(level)), *ends)
        return conjugate(
            point, weights(level), lambda w: (sum(x**alpha for x in w) - 1) / (alpha - 1)
        )

    return cost


def renyi(alpha):
    alpha = mp.mpf(alpha)

    def cost(point):
        def weights(level):
            return [(level - each) ** (1 / (alpha - 1)) for each in point]

        def excess(level):
            return (
                level - mp.fdot(weights(level), point) / sum(weights(level)) - alpha / (1 - alpha)
            )

        level = root(excess, max(point) + 1e-9, max(point) + 99)
        return conjugate(
            point, weights(level), lambda w: mp.log(sum(x**alpha for x in w)) / (alpha - 1)
        )

    return cost


def spherical(point):
    return root(lambda c: 1 - sum(max(x - c, 0) ** 2 for x in point), max(point) - 2, max(point))


def product(weights):
    def cost(point):
        def excess(level):
            return mp.fprod((level - x) ** w for x, w in zip(point, weights, strict=True)) - 1

        return root(excess, max(point), max(point) + 2)

    return cost


def ls_lmsr(point):
    liquidity = mp.mpf(0.02) * sum(point)
    return liquidity * mp.log(sum(mp.exp(each / liquidity) for each in point))


# Each maker's cost at unit liquidity, and a point at which the first price is tiny.
MAKERS = {
    "shannon": (lambda point: mp.log(sum(map(mp.exp, point))), [-60, 0, -1]),
    "tsallis(alpha=0.5)": (tsallis(0.5), [-1e8, 0, -1]),
    "tsallis(alpha=0.9)": (tsallis(0.9), [-300, 0, -1]),
    "tsallis(alpha=1.5)": (tsallis(1.5), [-2.99, 0, -9]),
    "tsallis(alpha=3)": (tsallis(3), [-1.4999, 0, -9]),
    "renyi(alpha=0.5)": (renyi(0.5), [-1e8, 0, -1]),
    "renyi(alpha=0.8)": (renyi(0.8), [-1e4, 0, -1]),
    "quadratic": (lambda point: tsallis(2)([2 * x for x in point]) / 2, [-0.99998, 0, -9]),
    "spherical": (spherical, [-0.99999, 0, -9]),
    "product": (product([1, 1, 1]), [-1e6, 0, -1]),
    "product(weights=[1, 2, 5])": (product([1, 2, 5]), [-1e8, 0, -1]),
    "ls_lmsr(alpha=0.02)": (ls_lmsr, [1, 90, 80]),
}


def exact_cost(spec, shares, bundle):
    cost = MAKERS[spec][0]
    before = [mp.mpf(each) / LIQUIDITY for each in shares]
    after = [each + mp.mpf(leg) / LIQUIDITY for each, leg in zip(before, bundle, strict=True)]
    return LIQUIDITY * (cost(after) - cost(before))


def market_at(spec, place):
    point = [5.1, 5.3, 5.0] if place == "ordinary" else MAKERS[spec][1]
    return mm.Market(3, spec, LIQUIDITY, shares=LIQUIDITY * np.array(point, float))


def close(exact):
    return pytest.approx(float(exact), rel=1e-9, abs=0)


every_maker = pytest.mark.parametrize("spec", MAKERS)
every_place = pytest.mark.parametrize("place", ["ordinary", "tiny price"])


def test_every_built_in_maker_has_a_definition_here():
    entries = {**REGISTRY.entries("entropy"), **REGISTRY.entries("maker")}
    built_in = {name for name, entry in entries.items() if entry.source == "built in"}
    assert built_in == {spec.partition("(")[0] for spec in MAKERS}


@every_maker
@every_place
def test_costs_keep_nine_digits(spec, place):
    market = market_at(spec, place)
    for shares in (1e-13, -1e-7, 1e-3, -3.0, 40.0, 8000.0):
        exact = exact_cost(spec, market.shares, [shares, 0, 0])
        order = market.buy if shares > 0 else market.sell
        assert market.cost([shares, 0, 0]) == close(exact), shares
        if "ls_lmsr" in spec and shares < 0:
            exact = exact_cost(spec, market.shares, [0, -shares, -shares]) + shares
        assert order(0, abs(shares), quote=True) == close(exact), shares
    for bundle in ([1e-10, -3e-10, 2e-9], [4.0, -2.0, 7.0]):
        assert market.cost(bundle) == close(exact_cost(spec, market.shares, bundle)), bundle


@every_maker
@every_place
def test_share_counts_keep_nine_digits(spec, place):
    market = market_at(spec, place)
    for event, amount in [(0, 1e-25), (0, 1e-9), (0, 5.0), (0, 3000.0), ([0, 2], 1e-6)]:
        bundle = np.zeros(3)
        bundle[event] = market.shares_for(event, amount)
        less, more = (exact_cost(spec, market.shares, bundle * (1 + off)) for off in (-1e-9, 1e-9))
        assert less < amount < more, (event, amount)


@every_maker
@every_place
def test_shares_to_a_price_keep_nine_digits(spec, place):
    market = market_at(spec, place)
    for price in (0.6, 0.999) if "ls_lmsr" in spec else (1e-4, 0.6, 0.999):
        shares = market.shares_to(0, price)
        less, more = (
            exact_cost(spec, [mp.mpf(market.shares[0]) + moved, *market.shares[1:]], [1e-30, 0, 0])
            for moved in (shares - 1e-9 * abs(shares), shares + 1e-9 * abs(shares))
        )
        assert less < price * mp.mpf(1e-30) < more, price


@pytest.mark.parametrize(
    "spec", ["quadratic", "spherical", "tsallis(alpha=1.5)", "tsallis(alpha=3)"]
)
@pytest.mark.parametrize("prices", [[0, 0.3, 0.7], [1e-13, 0.45, 0.55], [1e-9, 2e-9, 1]], ids=str)
def test_where_a_price_leaves_zero_costs_are_within_the_absolute_tolerance(spec, prices):
    market = mm.Market(3, spec, LIQUIDITY, prices=prices)
    start = market.shares
    for bundle in ([1e-13, 0, 0], [1e-7, 0, 0], [-5, 0, 0], [1e-9, -1e-9, 0]):
        exact = float(exact_cost(spec, start, bundle))
        assert market.cost(bundle) == pytest.approx(exact, rel=1e-9, abs=TOLERANCE), bundle
    for amount in (1e-20, 1e-12, 1e-6):
        cost = float(exact_cost(spec, start, [market.shares_for(0, amount), 0, 0]))
        assert cost == pytest.approx(amount, rel=1e-9, abs=TOLERANCE)


def test_a_tiny_cost_after_a_long_climb_keeps_nine_digits():
    market = mm.Market(3, "shannon", LIQUIDITY, shares=[-8000, 0, 0])
    assert market.buy(0, 7800) == close(exact_cost("shannon", [-8000, 0, 0], [7800, 0, 0]))


def test_constant_time_lmsr_trades_match_the_general_form(monkeypatch):
    fast = mm.Market(5, liquidity=3)
    monkeypatch.setattr(type(fast._book.pricer.potential), "shortcuts", None)
    general = mm.Market(5, liquidity=3)
    assert (type(general._book.pricer), type(fast._book.pricer) is Pricer) == (Pricer, False)
    random = np.random.default_rng(0)
    for _ in range(500):
        outcome, size = int(random.integers(5)), 10 ** random.uniform(-9, 2.5)
        assert fast.shares_for(outcome, size) == close(general.shares_for(outcome, size))
        assert fast.shares_to(outcome, 0.3) == close(general.shares_to(outcome, 0.3))
        side = "sell" if general.shares[outcome] > 0 else "buy"
        assert getattr(fast, side)(outcome, size) == close(getattr(general, side)(outcome, size))


def test_the_running_sum_survives_cancellation():
    market = mm.Market(2, liquidity=10)
    market.buy(0, 400)
    market.sell(0, 400)
    assert market.buy(1, 1) == close(10 * mp.log((1 + mp.exp(0.1)) / 2))


def test_a_value_only_entropy_makes_the_same_market_as_its_closed_form():
    class Plain(mm.Entropy):
        def value(self, weights):
            return 2 * (1 - np.sqrt(weights).sum(-1))

    plain, closed = (
        mm.Market(3, maker, subsidy=20, prices=[0.2, 0.3, 0.5]) for maker in (Plain(), "tsallis")
    )
    for step in (
        lambda market: market.liquidity,
        lambda market: market.buy(0, 1e-8),
        lambda market: market.buy(1, 1e-3),
        lambda market: market.trade([4, -2, 0]),
        lambda market: market.buy([0, 2], amount=3).shares,
        lambda market: market.trade_to(1, 0.9).shares,
        lambda market: market.prices,
    ):
        assert step(plain) == pytest.approx(step(closed), rel=1e-6, abs=0)


@pytest.mark.parametrize("lead", [5.0, 7.0, 9.0])
def test_a_spend_is_not_caught_at_the_kink_of_an_almost_empty_pool(lead):
    market = mm.Market(30, "product", 1, shares=lead * np.eye(30)[0])
    smallest_reserve = mp.mpf(lead) ** -29 + mp.mpf(1e-20)
    assert market.shares_for(1, 1e-20) == close(lead - 1 / (smallest_reserve * mp.mpf(lead) ** 28))


def test_a_price_that_the_maker_jumps_past_is_refused():
    market = mm.Market(50, "product")
    market.trade_to(1, 0.6)
    assert market.price(1) == pytest.approx(0.6)
    market.buy(0, 2000)  # which leaves a reserve that is smaller than the others' last digit
    before = market.prices
    for call in (market.trade_to, market.shares_to):
        with pytest.raises(mm.MarketmixError, match="jumps past"):
            call(2, 0.6)
    assert np.array_equal(market.prices, before)
