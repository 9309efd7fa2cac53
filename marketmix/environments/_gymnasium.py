"""`MarketEnv`: one player among a scenario's traders, for Gymnasium."""

from collections.abc import Mapping
from typing import Any

from marketmix._atomic import FilePath
from marketmix._simulation.episode import Episode, PlayerEntry
from marketmix._simulation.scenario import Scenario
from marketmix.environments._arrays import RENDER_MODES, ArrayEpisode, Observation
from marketmix.environments._libraries import Env


class MarketEnv(Env[Observation, Any]):
    """A Gymnasium environment in which one player trades among a scenario's traders.

    An episode is one run, and a step is one of the player's turns. With n outcomes, an observation
    has 4n + 2 numbers: the prices, belief, signal, position, cash and progress of its `Turn`. An
    action has n numbers from −1 to 1, which are the shares to buy. Shares and cash are in units of
    `size`. The reward is the player's profit, and comes as each market settles.

    Parameters
    ----------
    scenario
        As for `Episode`.
    player
        The player's name or its keys, as for one of an `Episode`'s players.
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
    Twenty shares cost 11, and pay 20.

    >>> keys = {"makers": "quadratic", "liquidity": 100, "truth": [1, 0], "traders": [], "turns": 1}
    >>> env = MarketEnv(keys, size=20)
    >>> observation, info = env.reset(seed=0)
    >>> observation, reward, terminated, truncated, info = env.step([1, 0])
    >>> round(reward, 6), terminated
    (9.0, True)
    """

    metadata = {"render_modes": RENDER_MODES, "render_fps": 1}  # noqa: RUF012

    def __init__(
        self,
        scenario: Scenario | Mapping[str, Any] | FilePath | None = None,
        player: PlayerEntry = "player_0",
        size: float = 10.0,
        render_mode: str | None = None,
    ) -> None:
        self.episode, self.render_mode = Episode(scenario, [player]), render_mode
        self._arrays = ArrayEpisode(self.episode, size, render_mode)
        self.observation_space: Any = self._arrays.observation_space()
        self.action_space = self._arrays.action_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start a run, and return the first observation and an empty info.

        Parameters
        ----------
        seed
            With a seed, it is the first run that `simulate` plays from it. Without, it is the next.
        options
            Not used.
        """
        super().reset(seed=seed)
        self._arrays.reset(seed, self.np_random)
        return self._arrays.observe(self.episode.players[0]), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Trade, and return the observation, reward, terminated, truncated and info.

        A run is never truncated. `info["refused"]` says whether the order was more than the player
        could afford, in which case nothing was traded.

        Parameters
        ----------
        action
            The shares to buy of each outcome, in units of `size`. It is not clipped.
        """
        arrays, (player,) = self._arrays, self.episode.players
        info = arrays.act(action)
        return arrays.observe(player), arrays.reward(player), self.episode.turn is None, False, info

    def render(self) -> Any:
        """The open turn as text, if the render mode is "ansi"."""
        return self._arrays.render()
