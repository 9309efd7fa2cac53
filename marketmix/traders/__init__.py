"""The built-in traders, and what a trader of your own may import."""

from marketmix._contracts.orders import Depth, LastOrder, Receipt, RestingFill, RestingOrder
from marketmix._contracts.strategy import Strategy, cancel, place, rest, uniform
from marketmix._contracts.trader import Settlement, Turn
from marketmix._plugins import hookimpl
from marketmix.traders._informed import Arbitrageur, Bayesian, Fixed, Kelly, Quoter, RiskAverse
from marketmix.traders._uninformed import Manipulator, Noise

__all__ = [
    "Arbitrageur",
    "Bayesian",
    "Depth",
    "Fixed",
    "Kelly",
    "LastOrder",
    "Manipulator",
    "Noise",
    "Quoter",
    "Receipt",
    "RestingFill",
    "RestingOrder",
    "RiskAverse",
    "Settlement",
    "Strategy",
    "Turn",
    "cancel",
    "place",
    "rest",
    "uniform",
]


@hookimpl
def marketmix_traders() -> list[type]:
    return [Noise, Fixed, Bayesian, Kelly, RiskAverse, Manipulator, Arbitrageur, Quoter]
