"""What a plugin needs in order to supply compiled kernels."""

from marketmix._arrays import Ids, Integers, Matrix, Vector
from marketmix._compiled import Struct, as_rows, kernel, slot, window
from marketmix._contracts.bound_loss import BoundLoss, loss_of
from marketmix._contracts.round import Round
from marketmix._contracts.rule import RuleState
from marketmix._convex.potential import Potential
from marketmix._convex.simplex import exponentiate, normalise, project, softmax
from marketmix._convex.vectors import largest

__all__ = [
    "BoundLoss",
    "Ids",
    "Integers",
    "Matrix",
    "Potential",
    "Round",
    "RuleState",
    "Struct",
    "Vector",
    "as_rows",
    "exponentiate",
    "kernel",
    "largest",
    "loss_of",
    "normalise",
    "project",
    "slot",
    "softmax",
    "window",
]
