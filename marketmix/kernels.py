"""What a plugin needs in order to supply compiled kernels."""

from marketmix._arrays import Ids, Integers, Matrix, Vector
from marketmix._contracts.loss import BoundLoss
from marketmix._contracts.rule import Round, RuleState, blend
from marketmix._convex.potential import Potential
from marketmix._convex.simplex import largest, normalise, project, softmax
from marketmix._native import Struct, kernel, slot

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
    "blend",
    "kernel",
    "largest",
    "normalise",
    "project",
    "slot",
    "softmax",
]
