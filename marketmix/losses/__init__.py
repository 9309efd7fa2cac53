"""The built-in losses."""

from marketmix._plugins import hookimpl
from marketmix.losses._brier import Brier
from marketmix.losses._log import Log
from marketmix.losses._pinball import Absolute, Percentage, Pinball, WeightedIntervalScore
from marketmix.losses._square import Square

__all__ = ["Absolute", "Brier", "Log", "Percentage", "Pinball", "Square", "WeightedIntervalScore"]


@hookimpl
def marketmix_losses() -> list[type]:
    return [Log, Brier, Square, Absolute, Percentage, Pinball, WeightedIntervalScore]
