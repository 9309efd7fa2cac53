"""The built-in traders, and what a trader of your own may import."""

from marketmix._contracts.strategy import Strategy, place, uniform
from marketmix._contracts.trader import Turn
from marketmix._plugins import hookimpl
from marketmix.traders._believers import Bayesian, Fixed, Kelly
from marketmix.traders._uninformed import Manipulator, Noise

__all__ = [
    "Bayesian",
    "Fixed",
    "Kelly",
    "Manipulator",
    "Noise",
    "Strategy",
    "Turn",
    "place",
    "uniform",
]


@hookimpl
def marketmix_traders() -> list[type]:
    return [Noise, Fixed, Bayesian, Kelly, Manipulator]
