"""The built-in update rules."""

from marketmix._plugins import hookimpl
from marketmix.rules._adahedge import AdaHedge
from marketmix.rules._auto import Auto
from marketmix.rules._average import Average, LinearPool
from marketmix.rules._boa import BOA
from marketmix.rules._ewa import EWA, FixedShare
from marketmix.rules._gaa.recipes import AA, GAA, Bayes
from marketmix.rules._log_pool import LogPool
from marketmix.rules._mlewa import MLEWA
from marketmix.rules._mlpol import MLPol
from marketmix.rules._mlprod import MLProd
from marketmix.rules._ogd import OGD
from marketmix.rules._ridge import Ridge
from marketmix.rules._trimmed import Median, Trimmed

__all__ = [
    "AA",
    "BOA",
    "EWA",
    "GAA",
    "MLEWA",
    "OGD",
    "AdaHedge",
    "Auto",
    "Average",
    "Bayes",
    "FixedShare",
    "LinearPool",
    "LogPool",
    "MLPol",
    "MLProd",
    "Median",
    "Ridge",
    "Trimmed",
]


@hookimpl
def marketmix_rules() -> list[type]:
    aggregating = [Bayes, AA, GAA]
    fixed = [Average, Median, Trimmed, LogPool, LinearPool]
    weighted_means = [EWA, FixedShare, MLPol, MLEWA, MLProd, BOA, AdaHedge, OGD, Ridge]
    return [Auto, *aggregating, *fixed, *weighted_means]
