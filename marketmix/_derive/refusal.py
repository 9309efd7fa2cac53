"""How a kernel that reads a formula's table refuses a price."""

import numpy as np

from marketmix._arrays import Vector
from marketmix._compiled import Struct, kernel
from marketmix._derive.faults import flat_at, rough_at
from marketmix._derive.formula import Formula
from marketmix._derive.table import Table
from marketmix._errors import ConvergenceError


class Refusal(Struct):
    """For tables that hold no doubt. It is compiled, so a live learner needs no checkpoints."""

    @kernel
    def raise_at(self, prices: Vector, is_flat: bool) -> None:
        raise ConvergenceError("The entropy is too flat to fix the prices.")


class _Explained(Refusal):
    formula: Formula

    def raise_at(self, prices: Vector, is_flat: bool) -> None:
        weights = np.array(prices)
        raise flat_at(self.formula, weights) if is_flat else rough_at(self.formula, weights)


def refusal_for(formula: Formula, *tables: Table) -> Refusal:
    is_doubtful = any(table.doubts.any() for table in tables)
    return _Explained(formula=formula) if is_doubtful else Refusal()
