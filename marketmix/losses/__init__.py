"""The built-in losses."""

from marketmix._plugins import hookimpl
from marketmix.losses._brier import Brier
from marketmix.losses._crps import CRPS
from marketmix.losses._log import Log
from marketmix.losses._pinball import Absolute, Percentage, Pinball, WeightedIntervalScore
from marketmix.losses._proper import Proper
from marketmix.losses._rps import RPS
from marketmix.losses._spherical import Spherical
from marketmix.losses._square import Square

__all__ = [
    "CRPS",
    "RPS",
    "Absolute",
    "Brier",
    "Log",
    "Percentage",
    "Pinball",
    "Proper",
    "Spherical",
    "Square",
    "WeightedIntervalScore",
]


@hookimpl
def marketmix_losses() -> list[type]:
    return [
        Log,
        Brier,
        Spherical,
        RPS,
        Proper,
        Square,
        Absolute,
        Percentage,
        Pinball,
        WeightedIntervalScore,
        CRPS,
    ]
