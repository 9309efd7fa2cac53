"""`MarketAECEnv`: several players among a scenario's traders, for PettingZoo."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._atomic import FilePath
from marketmix._simulation.episode import Episode, PlayerEntry
from marketmix._simulation.scenario import Scenario
from marketmix.environments._arrays import RENDER_MODES, ArrayEpisode, Observation
from marketmix.environments._libraries import AECEnv, Box


class MarketAECEnv(AECEnv[Hashable, Observation, Any]):
    """A PettingZoo environment in which several players take turns among a scenario's traders.

    Observations, actions and rewards are those of `MarketEnv`. The order of turns is shuffled in
    each pass, so a player may have two in a row.

    Parameters
    ----------
    scenario, players
        As for `Episode`.
    size
        How many shares an action of 1 buys.
    render_mode
        None, or "ansi" to have `render` return the open turn as text.

    Attributes
    ----------
    episode
        The `Episode` that is being played.

    Examples
    --------
    Two players buy ten shares each, which cost 11 in all and pay 20.

    >>> keys = {"makers": "quadratic", "liquidity": 100, "truth": [1, 0], "traders": [], "turns": 1}
    >>> env = MarketAECEnv(keys, players=["ann", "bo"])
    >>> env.reset(seed=0)
    >>> for agent in env.agent_iter():
    ...     observation, reward, terminated, truncated, info = env.last()
    ...     env.step(None if terminated else [1, 0])
    >>> round(sum(env.episode.profits.values()), 6)
    9.0
    """

    metadata = {  # noqa: RUF012
        "name": "marketmix_v0",
        "render_modes": RENDER_MODES,
        "is_parallelizable": False,
    }

    def __init__(
        self,
        scenario: Scenario | Mapping[str, Any] | FilePath | None = None,
        players: Sequence[PlayerEntry] = ("player_0", "player_1"),
        size: float = 10.0,
        render_mode: str | None = None,
    ) -> None:
        self.episode, self.render_mode = Episode(scenario, players), render_mode
        arrays = self._arrays = ArrayEpisode(self.episode, size, render_mode)
        self.possible_agents = list(self.episode.players)
        self._observation_spaces = {
            each: arrays.observation_space() for each in self.possible_agents
        }
        self._action_spaces = {each: arrays.action_space() for each in self.possible_agents}
        self._random = np.random.default_rng()

    def observation_space(self, agent: Hashable) -> Box:
        """The `Box` of an agent's observations.

        Parameters
        ----------
        agent
            A player's name.
        """
        return self._observation_spaces[agent]

    def action_space(self, agent: Hashable) -> Box:
        """The `Box` of an agent's actions.

        Parameters
        ----------
        agent
            A player's name.
        """
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> None:
        """Start a run.

        Parameters
        ----------
        seed, options
            As for `MarketEnv.reset`.
        """
        self._arrays.reset(seed, self._random)
        if seed is not None:
            self._random = np.random.default_rng(seed)
        self.agents = self.possible_agents[:]
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[Hashable, dict[str, Any]] = {agent: {} for agent in self.agents}
        self._select_agent()

    def observe(self, agent: Hashable) -> Observation:
        """What an agent sees now: the prices, and its own account and beliefs.

        Parameters
        ----------
        agent
            A player's name.
        """
        return self._arrays.observe(agent)

    def step(self, action: Any) -> None:
        """Trade for the selected agent, and play on to the next turn of a player.

        Parameters
        ----------
        action
            As for `MarketEnv.step`, or None for an agent that has terminated.
        """
        agent = self.agent_selection
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        self.infos[agent] = self._arrays.act(action)
        self._cumulative_rewards[agent] = 0.0
        self._select_agent()

    def render(self) -> str | None:
        """The open turn as text, if the render mode is "ansi"."""
        return self._arrays.render()

    def close(self) -> None:
        """Do nothing, since there is nothing to release."""

    def _select_agent(self) -> None:
        turn = self.episode.turn
        self.agent_selection = self.agents[0] if turn is None else turn.trader
        self.terminations = dict.fromkeys(self.agents, turn is None)
        self.rewards = {agent: self._arrays.reward(agent) for agent in self.agents}
        self._accumulate_rewards()
