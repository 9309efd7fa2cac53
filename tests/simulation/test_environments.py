import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import api_test, seed_test
from pytest import approx  # noqa: PT013

import marketmix as mm
from marketmix.environments import MarketAECEnv, MarketEnv

TABLE = mm.Forecasts(np.random.default_rng(0).dirichlet([2, 2], (4, 2)), [0, 1, 1, 0])
SCENARIOS = [
    None,
    "shock",
    {"makers": "ls_lmsr", "outcomes": 3, "markets": 3, "fee": 0.02, "traders": ["quoter", "noise"]},
    {"forecasts": TABLE, "delay": 1, "turns": 2},
]


@pytest.mark.parametrize("scenario", SCENARIOS, ids=range(len(SCENARIOS)))
def test_gymnasium_accepts_the_environment_with_no_warning(scenario):
    spec = gymnasium.envs.registration.EnvSpec("Market-v0", MarketEnv)  # which turns on seed tests
    with warnings.catch_warnings(action="error"):
        check_env(gymnasium.make(spec, scenario=scenario).unwrapped)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=range(len(SCENARIOS)))
def test_pettingzoo_accepts_the_environment_with_no_warning(scenario):
    with warnings.catch_warnings(action="error"):
        api_test(MarketAECEnv(scenario, size=60), num_cycles=100)
        seed_test(lambda: MarketAECEnv(scenario))


def test_resets_play_the_runs_of_a_simulation_and_rewards_are_their_profits():
    def buyer(turn):
        return [5, -2.5]

    keys = {"makers": "shannon", "traders": ["noise", "kelly"], "markets": 2, "runs": 3}
    (result,) = mm.simulate(keys, traders=["noise", "kelly", buyer], seed=4).results
    env, returns = MarketEnv(keys), []
    for seed in (4, None, None, None, None):
        env.reset(seed=seed)
        steps = [env.step([0.5, -0.25]) for _ in range(20)]
        assert [step[2] for step in steps] == [False] * 19 + [True]
        assert np.flatnonzero([step[1] for step in steps]).tolist() == [9, 19]
        returns.append(sum(step[1] for step in steps))
    assert returns[:3] == approx(2 * result.trader_profits[:, -1])
    assert len(set(returns)) == 5


def test_an_observation_is_the_turn_in_units_of_the_size():
    env = MarketEnv(player={"name": "me", "signals": 3}, size=4)
    env.reset(seed=0)
    observation, *_, info = env.step([1, 0])
    turn = env.episode.turn
    assert observation == approx(
        [*turn.prices, *turn.belief, *turn.signal, 1, 0, turn.cash / 4, turn.progress]
    )
    assert (info, env.step([1000, 0])[-1]) == ({"refused": False}, {"refused": True})


def test_each_agent_is_rewarded_with_its_own_profit():
    env = MarketAECEnv({"markets": 3, "turns": 2}, ["ann", "bo"])
    env.reset(seed=1)
    returns = {"ann": 0.0, "bo": 0.0}
    for agent in env.agent_iter():
        _, reward, terminated, *_ = env.last()
        returns[agent] += reward
        env.step(None if terminated else [agent == "ann", agent == "bo"])
    assert returns == approx({name: env.episode.profits[name] for name in returns})
    assert 0 not in returns.values()


def test_a_step_out_of_turn_or_of_the_wrong_shape_is_refused():
    env = MarketEnv({"turns": 1})
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])
    env.reset()
    with pytest.raises(mm.MarketmixError, match="each of the 2 outcomes"):
        env.step([0, 0, 0])
    assert env.step([0, 0])[2]
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step([0, 0])


def test_without_the_extra_the_error_says_what_to_install():
    program = (
        "import sys; sys.modules['gymnasium'] = None\n"
        "import marketmix as mm; print(dir(mm.environments)); mm.environments.MarketEnv"
    )
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "MarketEnv" in finished.stdout
    assert "marketmix[environments]" in finished.stderr
