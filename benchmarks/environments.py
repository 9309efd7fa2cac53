"""A step of the environments, beside one of PettingZoo's tic-tac-toe."""

import numpy as np
from pettingzoo.classic.tictactoe import tictactoe

from benchmarks.harness import Ratio, race
from marketmix.environments import MarketAECEnv, MarketEnv

STEPS = 5000
BUY = np.array([0.1, 0.0], np.float32)


def pettingzoo_steps(env, choose):
    """Whole games, with each reset and observation. An agent's closing step is not counted."""

    def work():
        steps = 0
        while steps < STEPS:
            env.reset()
            for _ in env.agent_iter():
                observation, _, terminated, _, _ = env.last()
                env.step(None if terminated else choose(observation))
                steps += not terminated

    return work


def gymnasium_steps(env):
    def work():
        env.reset()
        for _ in range(STEPS):
            if env.step(BUY)[2]:
                env.reset()

    return work


def measure():
    # `env` is the game as PettingZoo makes it. `raw_env` lacks the wrappers that check its input.
    peers = {
        "PettingZoo's tic-tac-toe": (tictactoe.env, 1),
        "the same, unwrapped": (tictactoe.raw_env, None),
    }
    ours = {
        "`MarketEnv`": gymnasium_steps(MarketEnv()),
        "`MarketAECEnv`": pettingzoo_steps(MarketAECEnv(), lambda seen: BUY),
    }
    for name, work in ours.items():
        for peer, (make, target) in peers.items():
            game = pettingzoo_steps(make(), lambda seen: int(seen["action_mask"].argmax()))
            times = [each / STEPS for each in race(work, game)]
            step = f"a step of {name} among 15 traders, resets included"
            yield Ratio(step, peer, *times, target, at_most=True)
