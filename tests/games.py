"""Seeded games that many tests share."""

import numpy as np

import marketmix as mm
from marketmix._plugins import REGISTRY

RULES = list(REGISTRY.entries("rule"))
LOSSES = {"probabilities": "log", "numbers": "square(low=-20, high=20)", "quantiles": "wis"}
FIXED = ("average", "median", "trimmed", "log_pool", "linear_pool")  # they learn nothing
ONLY = {"bayes": ["probabilities"], "log_pool": ["probabilities"], "ridge": ["numbers"]}
ONLY |= dict.fromkeys(["aa", "gaa"], ("probabilities", "numbers"))
# Every rule with every kind of forecast that it takes.
PAIRINGS = [(rule, kind) for rule in RULES for kind in ONLY.get(rule, LOSSES)]
LEVELS = [0.1, 0.5, 0.9]


def arrays(kind, rounds=60, experts=4, absent=0.0, seed=0):
    """Predictions and outcomes, with experts that get worse from first to last."""
    rng = np.random.default_rng(seed)
    noise = np.linspace(0.3, 2, experts)
    if kind == "probabilities":
        truth = rng.dirichlet([2, 2, 2], rounds)
        observed = np.array([rng.choice(3, p=row) for row in truth], float)
        errors = rng.normal(size=(rounds, experts, 3)) * noise[:, None]
        predictions = truth[:, None] * np.exp(errors)
        predictions /= predictions.sum(-1, keepdims=True)
    else:
        truth = rng.normal(size=rounds)
        observed = truth + rng.normal(size=rounds) / 2
        predictions = truth[:, None] + rng.normal(size=(rounds, experts)) * noise
        if kind == "quantiles":
            predictions = predictions[..., None] + np.outer(noise, [-1, 0, 1])
    predictions[rng.random((rounds, experts)) < absent] = np.nan
    return predictions, observed


def space_of(kind):
    return {"probabilities": {"outcomes": [0, 1, 2]}, "quantiles": {"quantiles": LEVELS}}.get(
        kind, {}
    )


def forecasts_of(kind, predictions, observed, **details):
    return mm.Forecasts(predictions, observed, **space_of(kind), **details)


def absence_for(rule):
    return 0.0 if rule == "ridge" else 0.3
