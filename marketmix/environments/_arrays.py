"""An `Episode` in the terms that both libraries use: arrays in and out, rewards, and resets."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marketmix._arrays import as_floats
from marketmix._contracts.amounts import scale
from marketmix._errors import unknown
from marketmix._simulation.episode import Episode
from marketmix.environments._libraries import Box, ResetNeeded

Observation = NDArray[np.float32]

RENDER_MODES = ["ansi"]
_LARGEST = float(np.finfo(np.float32).max)


class ArrayEpisode:
    """Observes an episode's players as rows of numbers, and takes such rows as their orders."""

    def __init__(self, episode: Episode, size: float, render_mode: str | None) -> None:
        if render_mode not in (None, *RENDER_MODES):
            raise unknown("render mode", render_mode, RENDER_MODES)
        self.episode, self._size, self._render_mode = episode, scale(size, "size"), render_mode
        self._width = episode._world.space.width
        # Shares and cash are in units of the largest order, since learners need numbers near 1.
        self._units = np.ones(4 * self._width + 2)
        self._units[3 * self._width : -1] = self._size
        self._run: int | None = None

    def observation_space(self) -> Box:
        low, high = np.zeros(len(self._units), np.float32), np.ones(len(self._units), np.float32)
        low[3 * self._width : -1], high[3 * self._width : -1] = -_LARGEST, _LARGEST
        high[: self._width] = _LARGEST  # a maker whose prices sum to over 1 may charge over 1
        return Box(low, high)

    def action_space(self) -> Box:
        return Box(-1.0, 1.0, (self._width,), np.float32)

    def reset(self, seed: int | None, random: np.random.Generator) -> None:
        """Play the first run of a seed, or else the next run. After the last, draw another seed."""
        run = 0 if seed is not None or self._run is None else self._run + 1
        if seed is None and run in (0, self.episode.scenario.runs):
            seed, run = int(random.integers(2**63)), 0
        self.episode.reset(seed, run)
        self._run, self._rewarded = run, dict.fromkeys(self.episode.players, 0)

    def act(self, action: Any) -> dict[str, Any]:
        """Give the order that an action stands for, and return the step's info."""
        if self._run is None or self.episode.turn is None:
            raise ResetNeeded("No turn is open. Call reset before step.")
        (receipt,) = self.episode.act(as_floats(action, "action") * self._size)
        return {"refused": receipt.refused is not None}

    def observe(self, player: Hashable) -> Observation:
        seat = self.episode._play.seats[self.episode._accounts[player]]
        return (seat.look()[0] / self._units).astype(np.float32)

    def reward(self, player: Hashable) -> float:
        """The player's profit in the markets that have settled since this was last asked."""
        settlements = self.episode._play.settlements[self.episode._accounts[player]]
        first, self._rewarded[player] = self._rewarded[player], len(settlements)
        return sum((each.profit for each in settlements[first:]), 0.0)

    def render(self) -> str | None:
        return repr(self.episode.turn or self.episode) if self._render_mode else None
