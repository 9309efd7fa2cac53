"""Seeded tables of forecasts on which the rules differ."""

from marketmix.games._random import stationary, switching
from marketmix.games._worst_case import worst_case

__all__ = ["stationary", "switching", "worst_case"]
