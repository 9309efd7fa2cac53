"""A market maker with real books."""

from marketmix._markets.cost_function import CostFunction
from marketmix._markets.kelly import kelly_bundle
from marketmix._markets.market import Market

__all__ = ["CostFunction", "Market", "kelly_bundle"]
