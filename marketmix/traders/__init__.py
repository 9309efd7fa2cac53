"""The built-in traders, and what a trader of your own may import."""

from marketmix._contracts.strategy import Strategy, cancel, place, rest, uniform
from marketmix._contracts.trader import Turn
from marketmix._plugins import hookimpl
from marketmix.traders._informed import Arbitrageur, Bayesian, Fixed, Kelly, Quoter
from marketmix.traders._uninformed import Manipulator, Noise

__all__ = [
    "Arbitrageur",
    "Bayesian",
    "Fixed",
    "Kelly",
    "Manipulator",
    "Noise",
    "Quoter",
    "Strategy",
    "Turn",
    "cancel",
    "place",
    "rest",
    "uniform",
]


@hookimpl
def marketmix_traders() -> list[type]:
    return [Noise, Fixed, Bayesian, Kelly, Manipulator, Arbitrageur, Quoter]
