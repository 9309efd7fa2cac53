"""What derivation asks of a plugin. The contracts import this package, and not the reverse."""

from typing import Protocol

from marketmix._arrays import Floats


class EntropyFormula(Protocol):
    def value(self, weights: Floats, /) -> Floats: ...

    def supplies(self, method: str, /) -> bool: ...


class ProbabilityFormula(Protocol):
    def value(self, probabilities: Floats, /) -> Floats: ...


class PointFormula(Protocol):
    def value(self, predictions: Floats, observed: Floats, /) -> Floats: ...

    def interval(self) -> tuple[float, float] | None: ...
