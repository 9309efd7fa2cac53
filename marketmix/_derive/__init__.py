"""Everything that follows numerically from an entropy's or a loss's formula."""

from marketmix._derive.entropies import (
    entropy_gradient,
    entropy_mixability,
    entropy_potential,
    flattest,
)
from marketmix._derive.formula import value_or_limit
from marketmix._derive.losses import (
    is_proper,
    loss_mixability,
    point_gradient,
    point_minimax,
    probability_gradient,
    probability_minimax,
    sharpest,
)

__all__ = [
    "entropy_gradient",
    "entropy_mixability",
    "entropy_potential",
    "flattest",
    "is_proper",
    "loss_mixability",
    "point_gradient",
    "point_minimax",
    "probability_gradient",
    "probability_minimax",
    "sharpest",
    "value_or_limit",
]
