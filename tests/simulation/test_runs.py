import contextlib
import json
import signal
import subprocess
import sys

import attrs
import numpy as np
import pytest

import marketmix as mm
from marketmix._plugins import REGISTRY

CROWD = ["noise", "fixed(belief=[0.2, 0.3, 0.5])", "bayesian", "kelly", "manipulator"]


def test_every_maker_keeps_its_worst_case_and_every_profit_is_someones_loss():
    makers = [*REGISTRY.entries("entropy"), *REGISTRY.entries("maker")]
    keys = {"subsidy": [3, 40], "fee": 0.01, "tick": 0.01, "markets": 5, "runs": 30}
    for result in mm.simulate(makers=makers, traders=CROWD, outcomes=3, **keys).results:
        assert result.worst_case_loss == pytest.approx(result.subsidy)
        assert result.largest_loss.max() <= result.subsidy
        assert result.group_profits.sum(1) == pytest.approx(-result.profit, abs=1e-9)
        assert 5 * result.trader_profits.min() >= -100 - 1e-9
        assert result.trades.min() > 0


def test_makers_meet_the_same_traders_and_another_seed_brings_others():
    def volumes(seed):
        results = mm.simulate(traders=[{"kind": "noise", "cash": 1e6}], runs=5, seed=seed).results
        return {tuple(result.volume) for result in results}

    assert len(volumes(0)) == 1
    assert volumes(0) != volumes(1)


def test_more_runs_leave_the_first_ones_alone():
    few, many = (mm.simulate(makers="shannon", runs=runs).results[0] for runs in (7, 1500))
    assert few.profit.tolist() == many.profit[:7].tolist()


def test_results_are_identical_for_any_number_of_workers():
    @attrs.frozen
    class Dabbler(mm.Trader):
        def order(self, turn):
            return turn.random.normal(size=2)

    def bidder(turn):
        return [mm.Cancel(), mm.Limit(0, 5, turn.random.uniform(0.1, 0.9))]

    for keys in ({"runs": 1200}, {"runs": 3, "traders": [Dabbler(), bidder, "kelly"]}):
        spread, alone = mm.simulate(n_jobs=2, **keys), mm.simulate(**keys)
        assert spread.to_json() == alone.to_json()
        assert spread.trace(1, 2).to_json() == alone.trace(1, 2).to_json()


def test_the_sweep_names_the_smallest_subsidy_that_meets_the_target():
    simulation = mm.simulate("sweep", makers="shannon", runs=100, target=0.07)
    errors = dict(simulation.to_frame().select("subsidy", "price_error").rows())
    assert errors[10] > errors[20] > 0.07 > errors[50]
    assert simulation.cheapest.subsidy == 50
    assert "No subsidy meets" in repr(mm.simulate("sweep", runs=3, target=1e-4))


def test_standard_errors_match_the_spread_between_seeds():
    rows = [mm.simulate(makers="shannon", runs=40, seed=seed)._columns() for seed in range(60)]
    spread = np.std([row["profit"] for row in rows], ddof=1)
    assert np.mean([row["profit_se"] for row in rows]) == pytest.approx(spread, rel=0.25)


def table(observed, **details):
    beliefs = np.tile([[0.8, 0.2], [0.3, 0.7]], (len(observed), 1, 1))
    return mm.Forecasts(beliefs, observed, experts=["keen", "wary"], **details)


def cash_at_each_market(forecasts):
    seen = []

    class Backer(mm.Trader):
        def order(self, turn):
            if turn.belief[0] == 0.8:
                seen.append(turn.cash)
                return [10, 0]

    experts = {"kind": Backer(), "experts": True}
    keys = {"makers": "shannon", "subsidy": 1e9, "runs": 1, "turns": 1}
    mm.simulate(mm.Scenario(forecasts=forecasts, traders=[experts], **keys))
    return seen


@pytest.mark.parametrize(
    ("details", "cash"),
    [
        ({}, [100, 105, 100, 105]),
        ({"delay": 1}, [100, 95, 100, 95]),
        ({"time": [1, 2, 3, 4], "resolved": [3.5, 2, 9, 9]}, [100, 95, 90, 95]),
        ({"time": [1, 1, 1, 1]}, [100, 95, 90, 85]),
        ({"series": ["a", "a", "b", "b"]}, [100, 105, 100, 105]),
        ({"series": ["a", "b", "a", "b"]}, [100, 105, 100, 95]),
    ],
    ids=str,
)
def test_winnings_arrive_only_once_the_outcome_is_known(details, cash):
    assert cash_at_each_market(table([0, 1, 0, 1], **details)) == pytest.approx(cash)


def test_open_rounds_and_absent_experts_do_not_trade():
    beliefs = [[[0.8, 0.2], [0.3, 0.7]], [[0.8, 0.2], [0.3, 0.7]], [[np.nan] * 2, [0.3, 0.7]]]
    assert len(cash_at_each_market(mm.Forecasts(beliefs, [0, None, 1]))) == 1


def test_kelly_experts_in_a_deep_market_share_wealth_as_bayes_shares_belief():
    keys = {"makers": "shannon", "subsidy": 1e9, "turns": 1, "runs": 1}
    (result,) = mm.simulate(mm.Scenario(forecasts=table([0, 0, 1]), **keys)).results
    wealth, likelihoods = 100 + 3 * result.trader_profits[0], np.array([0.128, 0.063])
    assert wealth / wealth.sum() == pytest.approx(likelihoods / likelihoods.sum(), abs=1e-5)


@pytest.mark.parametrize("name", mm.Scenario.shipped())
def test_a_shipped_scenario_prints_a_table_and_strict_json(cli, name):
    printed = cli("simulate", name, "--runs", 3).stdout
    assert "Price error" in printed
    assert max(map(len, printed.splitlines())) <= 80
    report = json.loads(cli("simulate", name, "--runs", 1, "--subsidy", 7, "--json").stdout)
    assert {(row["subsidy"], row["profit_se"]) for row in report["results"]} == {(7, None)}


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_one_endless_market():
    program = (
        "import marketmix as mm; mm.simulate(runs=1); print(flush=True);"
        "mm.simulate(runs=1, turns=10**9)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        try:
            child.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.5)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_a_scenario_of_hours_says_so_before_it_calls_any_trader(caplog):
    def interrupted(turn):
        raise KeyboardInterrupt(caplog.text)

    with pytest.raises(KeyboardInterrupt, match=r"will take at least \d+ (hours|days)"):
        mm.simulate(traders=["noise", interrupted], makers="shannon", turns=10**9, runs=400)


def test_a_scenario_of_seconds_says_nothing_and_its_trial_changes_no_result(caplog):
    timed, untimed = (mm.simulate(makers="shannon", runs=runs) for runs in (8000, 10))
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    np.testing.assert_array_equal(timed.results[0].profit[:10], untimed.results[0].profit)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_progress_is_reported_as_the_turns_are_taken(monkeypatch, n_jobs):
    totals, amounts = [], []

    @contextlib.contextmanager
    def record(description, total):
        totals.append(total)
        yield amounts.append

    monkeypatch.setattr("marketmix._simulation.simulate.progress", record)
    mm.simulate(makers="shannon", traders=["noise"], turns=200_000, runs=n_jobs, n_jobs=n_jobs)
    assert sum(amounts) == totals[0] == pytest.approx(200_000 * n_jobs, rel=0.001)
    assert max(amounts) < totals[0]
