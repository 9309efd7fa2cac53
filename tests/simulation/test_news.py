"""A truth that moves, and what it costs those who fund the maker."""

import math

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import norm

import marketmix as mm

EVEN = {"truth": [0.5, 0.5], "liquidity": 100, "traders": ["arbitrageur"]}


class Cubic(mm.Entropy):
    def term(self, weights):
        return weights**3


def expected_loss(entropy, news):
    """b·(EΦ(p(1)) − Φ(p(0))). Given the winner, its log-odds are normal: mean s², variance 2s²."""

    def rise(draw):
        chance = expit(news**2 + math.sqrt(2) * news * draw)
        return norm.pdf(draw) * entropy.value(np.array([chance, 1 - chance]))

    return 100 * (quad(rise, -9, 9)[0] - entropy.value(np.full(2, 0.5)))


def assert_near(runs, expected):
    error = runs.std() / math.sqrt(len(runs))
    assert abs(runs.mean() - expected) < 3.5 * error < 0.12 * abs(expected)


@pytest.mark.parametrize(
    ("entropy", "known"),
    [
        (mm.entropies.Shannon(), 36.3737),
        (mm.entropies.Quadratic(), 14.6990),
        (mm.entropies.Shannon().value_only(), 36.3737),
        (Cubic(), None),
    ],
    ids=str,
)
@pytest.mark.parametrize("shocks", [0, 3])
def test_an_arbitrageur_takes_the_expected_rise_in_the_entropy(entropy, known, shocks):
    expected = expected_loss(entropy, 1.5)
    assert known is None or expected == approx(known, abs=1e-4)
    (result,) = mm.simulate(EVEN, makers=entropy, news=1.5, shocks=shocks, runs=6000).results
    assert_near(result.loss_versus_rebalancing, expected)
    assert_near(-result.profit, expected)


def test_the_truth_is_a_martingale_that_every_maker_shares():
    keys = {"truth": [0.6, 0.3, 0.1], "news": 1, "turns": 4, "runs": 400}
    simulation = mm.simulate(EVEN, **keys)
    traces = [simulation.trace(run=run) for run in range(400)]
    assert np.mean([each.truth[-1] for each in traces], 0) == approx([0.6, 0.3, 0.1], abs=0.04)
    assert np.array_equal(simulation.trace(1, run=7).truth, traces[7].truth)
    assert traces[7].prices[1:] == approx(traces[7].truth[1:], abs=1e-5)


def test_a_trace_is_the_run_that_was_measured():
    crowd = ["arbitrageur(size=3)", {"kind": "quoter", "count": 2}, {"kind": "noise", "count": 3}]
    simulation = mm.simulate(traders=crowd, outcomes=3, news=1, fee=0.01, markets=2, runs=5)
    ledgers = [simulation.trace(1, 3, market).ledger.to_frame() for market in range(2)]
    assert sum(each["fee"].sum() for each in ledgers) / 2 == approx(simulation.results[1].fees[3])
    assert {"quoter 1", "quoter 2"} >= set(ledgers[1].filter(kind="order")["trader"]) != set()


def test_loss_versus_rebalancing_values_each_trade_at_the_truth_of_its_moment():
    simulation = mm.simulate(
        traders=[{"kind": "noise(fee_tolerance=none)", "cash": 1e6}], news=2, fee=0.1, runs=1
    )
    trace = simulation.trace()
    trades = trace.ledger.to_frame()
    worth = trace.truth[np.arange(1, 11), trades["outcome"]] @ trades["shares"].to_numpy()
    assert simulation.results[0].loss_versus_rebalancing == approx([worth - trades["cost"].sum()])


def test_prices_recover_from_a_shock_as_fast_as_the_arbitrageur_can_trade():
    keys = {"makers": "quadratic", "news": 1, "shocks": 1, "turns": 400, "runs": 20}
    simulation = mm.simulate(EVEN, traders=["arbitrageur(size=1)"], **keys)  # 0.005 a turn
    (result,) = simulation.results
    for run in np.flatnonzero(result.recovered):
        jump = abs(simulation.trace(run=int(run)).truth[-1, 0] - 0.5)
        assert result.recovery_time[run] == math.ceil(jump / 2 / 0.005)
    assert result.recovered.sum() > 10


def test_providers_break_even_at_the_fee_that_is_named():
    simulation = mm.simulate("fee", makers="shannon")
    fee = simulation.break_even_fees["shannon"]
    assert f"about {100 * fee:.2g}%" in repr(simulation)
    (fresh,) = mm.simulate("fee", makers="shannon", fee=fee, seed=1, runs=4000).results
    assert abs(fresh.provider_return.mean()) < 0.04 < -simulation.results[0].provider_return.mean()


def test_a_sweep_names_the_fee_that_pays_best():
    # Against a deep maker, providers earn in proportion to m·exp(−m/t), where m = fee/(1 − fee)
    # on a purchase. That peaks at m = t, which for t = 1/9 is a fee of a tenth.
    traders = [{"kind": f"noise(fee_tolerance={1 / 9})", "count": 20}]
    keys = {"makers": "shannon", "truth": [0.5, 0.5], "subsidy": 1e4, "traders": traders}
    simulation = mm.simulate(keys, fee=[0.5, 0.05, 0.1, 0.2])
    assert simulation.best_fees == simulation.to_json()["best_fees"] == {"shannon": 0.1}
    assert "pays providers best is 10% with shannon" in repr(simulation)
    assert "A higher fee" not in repr(simulation)
    assert "A higher fee" in " ".join(repr(mm.simulate(keys, fee=[0.01, 0.02])).split())


def test_a_sweep_says_if_no_fee_breaks_even():
    simulation = mm.simulate("fee", makers="shannon", news=3, fee=[0.05, 0.1, 0.2, 0.5])
    assert simulation.break_even_fees == {"shannon": None}
    assert "No fee that was tried breaks even with shannon" in " ".join(repr(simulation).split())


def test_keys_alone_take_the_documented_defaults():
    scenario = mm.simulate(makers="shannon", runs=1).scenario
    assert (scenario.subsidy, scenario.title, scenario.labels) == ((100,), "", mm.Scenario().labels)
    swept = mm.simulate("basic", makers="shannon", liquidity=[5, 9], fee=[0, 0.1], runs=1)
    assert swept.to_frame().select("liquidity", "fee").rows() == [
        (5, 0),
        (5, 0.1),
        (9, 0),
        (9, 0.1),
    ]


def test_noise_traders_pay_the_liquidity_sensitive_maker_its_margin():
    (result,) = mm.simulate(makers="ls_lmsr", traders=["noise", "kelly"], truth=[0.5, 0.5]).results
    assert result.price_error.mean() < 0.1
    assert result.loss_versus_rebalancing.mean() < 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shocks": 2}, "shocks has no meaning without news"),
        ({"news": 1, "forecasts": "demo"}, "news has no meaning with forecasts"),
        ({"subsidy": 1, "liquidity": 1}, "either a subsidy or a liquidity"),
        (
            {"forecasts": "demo", "traders": [{"kind": "kelly", "experts": True}, "arbitrageur"]},
            "learns from the truth",
        ),
    ],
)
def test_keys_that_contradict_each_other_are_refused(keys, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.simulate(**keys)
