"""Seeded traders against market makers."""

from marketmix._simulation.runs import simulate
from marketmix._simulation.scenario import Scenario
from marketmix._simulation.trader import Trader

__all__ = ["Scenario", "Trader", "simulate"]
