"""A posterior, a learner, a market, Kelly bettors and a scoring rule, turned into one another."""

from marketmix.adapters._kelly import Bettors, from_bettors, to_bettors
from marketmix.adapters._market import to_learner, to_market
from marketmix.adapters._posterior import from_posterior, to_posterior
from marketmix.adapters._scoring import ScoringRule, to_scoring_rule

__all__ = [
    "Bettors",
    "ScoringRule",
    "from_bettors",
    "from_posterior",
    "to_bettors",
    "to_learner",
    "to_market",
    "to_posterior",
    "to_scoring_rule",
]
