import attrs
import numpy as np
import pytest
from kelly import kelly_bundle
from scipy.optimize import minimize, minimize_scalar
from scipy.special import rel_entr, softmax
from scipy.stats import expon

import marketmix as mm
from marketmix._plugins import REGISTRY


def watch(traders, **keys):
    """Every turn of an extra trader who only looks."""
    turns = []

    class Watcher(mm.Trader):
        def order(self, turn):
            turns.append(turn)

    keys = {"makers": "shannon", "runs": 1, **keys}
    (result,) = mm.simulate(mm.Scenario(traders=[*traders, Watcher()], **keys)).results
    return result, turns


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "product", "renyi"])
@pytest.mark.parametrize(("fee", "belief"), [(0, 0.9), (0.05, 0.9), (0, 0.3)])
def test_one_kelly_turn_is_the_log_optimal_bet(maker, fee, belief):
    trader = {"kind": f"kelly(belief=[{belief}, {1 - belief}])", "cash": 30}
    result, _ = watch([trader], makers=maker, fee=fee, turns=1, subsidy=20, truth=[1, 0])
    market = mm.Market(2, maker, subsidy=20, fee=fee)

    def wealth(shares):  # selling the cheaper side short bears the smaller fee
        bundle = -shares * np.eye(2)[int(belief > 0.5)]
        return 30 + bundle - market.trade(bundle, quote=True)

    best = minimize_scalar(
        lambda shares: -np.log(wealth(shares).clip(1e-9)) @ [belief, 1 - belief], bounds=(0, 35)
    )
    assert 30 + result.trader_profits[0, 0] == pytest.approx(wealth(best.x)[0], rel=1e-4)


def test_kelly_turns_converge_on_the_whole_portfolio():
    belief, market = [0.1, 0.2, 0.3, 0.4], mm.Market(4, subsidy=100)
    market.trade(kelly_bundle(market, belief, 100))
    _, turns = watch([mm.traders.Kelly(belief=belief)], outcomes=4, turns=20)
    assert turns[-1].prices == pytest.approx(market.prices, abs=1e-5)


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "product"])
@pytest.mark.parametrize("belief", [[0.7, 0.3, 0], [0.6, 0, 0.3, 0.1, 0], [0.7, 0.299999, 1e-6]])
@pytest.mark.filterwarnings("ignore:Values in x were outside bounds")  # from an older SLSQP
def test_kelly_reaches_the_best_portfolio_when_outcomes_are_written_off(maker, belief):
    size = len(belief)
    market = mm.Market(size, maker, subsidy=100)
    best = minimize(
        lambda wealth: -np.log(wealth) @ belief,
        np.full(size, 100.0),
        method="SLSQP",
        bounds=[(1e-12, None)] * size,
        constraints={"type": "eq", "fun": lambda wealth: market.cost(wealth - 100)},
        options={"ftol": 1e-14, "maxiter": 500},
    )
    bundle = kelly_bundle(market, belief, 100)
    wealth = 100 + bundle - market.cost(bundle)
    assert wealth.min() > -1e-9
    assert wealth * belief == pytest.approx(best.x * belief, abs=0.01)
    market.trade(bundle)
    _, turns = watch([mm.traders.Kelly(belief=belief)], makers=maker, outcomes=size, turns=30)
    assert turns[-1].prices == pytest.approx(market.prices, abs=1e-4)


def test_nobody_sells_dust_to_a_maker_that_is_sold_out():
    crowd = [{"kind": "kelly", "count": 10}]
    result, _ = watch(crowd, makers="ls_lmsr", outcomes=10, concentration=0.3, runs=5)
    assert result.trades.mean() < 500  # of the 800 that their turns allow


def test_half_kelly_stakes_half_as_much_in_a_deep_market():
    result, _ = watch(["kelly(fraction=0.5, belief=[0.9, 0.1])"], subsidy=1e7, truth=[0, 1])
    assert result.trader_profits[0, 0] == pytest.approx(-100 * 0.5 * (2 * 0.9 - 1), rel=1e-4)


def test_a_fixed_belief_stops_where_the_fee_eats_its_edge():
    _, turns = watch(["fixed(belief=[0.8, 0.2], size=500)"], fee=0.05, turns=3, subsidy=10)
    assert turns[-1].prices[1] == pytest.approx(0.2 / 0.95)


def test_trusting_bayesians_pool_their_signals_exactly():
    bayesians = {"kind": "bayesian(signals=3, trust=1, size=1e6)", "count": 4, "cash": 1e6}
    result, _ = watch([bayesians], truth=[1, 0], turns=5)
    assert result.price_error == pytest.approx(1 / (3 * 4 * 5 + 2))  # Laplace's rule


def test_the_error_of_pooled_signals_is_that_of_the_posterior():
    bayesian = {"kind": "bayesian(signals=10, trust=1, size=1e6)", "cash": 1e6}
    (result,) = mm.simulate(makers="shannon", traders=[bayesian], turns=2, runs=20_000).results
    assert (result.price_error**2).mean() == pytest.approx(1 / (6 * (20 + 2)), rel=0.04)


def test_a_manipulator_waits_and_then_sets_the_price():
    _, turns = watch(["manipulator(outcome=1, price=0.7, size=99, start=0.5)"], turns=4)
    assert [turns[1].prices[1], turns[3].prices[1]] == pytest.approx([0.5, 0.7])


def test_noise_traders_have_the_stated_size_and_lose_on_average():
    (result,) = mm.simulate(makers="shannon", traders=["noise(size=2)"], runs=4000).results
    assert result.volume.mean() == pytest.approx(2 * 10, rel=0.02)
    assert result.profit.mean() == pytest.approx(10 * 2 * 2**2 / 8 / result.liquidity, abs=0.2)


def test_a_python_trader_is_filled_as_in_a_market_and_remembers_for_one_market():
    @attrs.frozen
    class Once(mm.Trader):
        def order(self, turn):
            if not turn.memory:
                turn.memory["done"] = True
                return {"b": turn.shares_to("b", 0.6), "a": -1}

    keys = {"outcomes": ["a", "b"], "truth": [0, 1], "fee": 0.01, "tick": 0.01, "markets": 3}
    result, _ = watch([Once()], **keys)
    market = mm.Market(["a", "b"], subsidy=100, fee=0.01, tick=0.01)
    fill = market.trade([-1, market.shares_to("b", 0.6)])
    market.settle("b")
    volume = np.abs(fill.shares).sum()
    slippage = (fill.cost - fill.shares.sum() / 2) / volume
    assert [*result.profit, *result.trades, *result.volume, *result.slippage] == pytest.approx(
        [market.profit, 1, volume, slippage]
    )


def test_a_bad_order_names_its_trader():
    class Broken(mm.Trader):
        def order(self, turn):
            return [np.nan, 0]

    with pytest.raises(mm.MarketmixError, match="order of broken must be finite"):
        watch([Broken()])


@pytest.mark.parametrize(("fee", "tolerance"), [(0.02, 0.1), (0.2, 0.1), (0.5, 2)])
def test_noise_traders_trade_only_if_their_premium_covers_the_fee(fee, tolerance):
    trader = {"kind": mm.traders.Noise(fee_tolerance=tolerance), "cash": 1e6}
    (result,) = mm.simulate(makers="shannon", traders=[trader], fee=fee, runs=20_000).results
    share = expon(scale=tolerance).sf(1 / (1 - fee) - 1)
    assert result.trades.mean() / 10 == pytest.approx(share, abs=0.004)


def test_a_poor_built_in_trader_asks_for_less_and_is_refused_only_when_it_gives_up():
    def result(cash):  # a share costs a half, and each try is a quarter of the last
        trader = {"kind": "manipulator(size=64)", "cash": cash}
        return watch([trader], subsidy=1e9, turns=1)[0]

    assert (result(3).volume.item(), result(3).refusals.sum()) == (4, 0)
    assert (result(0.1).volume.item(), result(0.1).refusals.sum()) == (0, 1)


BELIEFS, AVERSIONS = [[0.7, 0.2, 0.1], [0.2, 0.5, 0.3], [0.3, 0.3, 0.4]], [0.1, 0.05, 0.02]


def pooled_prices(maker, **keys):
    traders = list(map(mm.traders.RiskAverse, AVERSIONS, BELIEFS))
    keys |= {"traders": traders, "outcomes": 3, "liquidity": 20, "turns": 100, "runs": 1}
    return mm.simulate(keys, makers=maker).results[0].closing_prices[0]


@pytest.mark.parametrize(
    ("maker", "prices"),
    [("shannon", [0.323572, 0.342888, 0.333540]), ("quadratic", [0.322074, 0.344360, 0.333565])],
)
def test_risk_averse_traders_reach_the_worked_values(maker, prices):
    assert pooled_prices(maker) == pytest.approx(prices, abs=5e-7)


class Cubic(mm.Entropy):
    def term(self, weights):
        return weights**3


@pytest.mark.parametrize(
    "maker", [*REGISTRY.entries("entropy"), "tsallis(alpha=3)", Cubic()], ids=str
)
def test_risk_averse_traders_minimise_the_divergences_for_every_entropy(maker):
    opening = np.array([0.2, 0.3, 0.5])
    entropy = mm.Market(3, maker).entropy

    def objective(scores):
        prices = softmax([0, *scores])
        doubts = rel_entr(prices, BELIEFS).sum(1) / AVERSIONS
        return doubts.sum() + 20 * entropy.divergence(prices, opening)

    best = minimize(
        objective, [0, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-14}
    )
    assert pooled_prices(maker, prices=opening) == pytest.approx(softmax([0, *best.x]), abs=1e-7)


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "product", "ls_lmsr"])
@pytest.mark.parametrize("fee", [0, 0.05])
def test_one_risk_averse_turn_is_the_best_bet(maker, fee):
    keys = {"makers": maker, "fee": fee, "subsidy": 20, "turns": 1, "runs": 1}
    trace = mm.simulate(keys, traders=["risk_averse(0.1, [0.9, 0.1])"]).trace()
    ((outcome, shares),) = trace.ledger.to_frame().select("outcome", "shares").rows()
    market = mm.Market(2, maker, subsidy=20, fee=fee)

    def disutility(size):
        bundle = size * np.eye(2)[outcome]
        return np.exp(-0.1 * (bundle - market.trade(bundle, quote=True))) @ [0.9, 0.1]

    assert shares == pytest.approx(minimize_scalar(disutility, bounds=(-50, 50)).x, abs=1e-4)


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "product", "ls_lmsr"])
@pytest.mark.parametrize("aversion", [1e-12, 1, 1e9])
def test_risk_averse_traders_who_are_certain_and_disagree_still_trade_soundly(maker, aversion):
    traders = [mm.traders.RiskAverse(aversion, belief) for belief in ([1, 0, 0], [0, 0.5, 0.5])]
    (result,) = mm.simulate(makers=maker, traders=traders, outcomes=3, runs=2).results
    assert (result.trades.min() > 0, result.refusals.sum()) == (True, 0)
    assert result.largest_loss.max() <= result.subsidy
