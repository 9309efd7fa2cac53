"""The Kaniadakis entropy, from its formula alone."""

import attrs

import marketmix as mm


@attrs.frozen
class Kaniadakis(mm.Entropy):
    """Φ(μ) = Σ (μ^(1+κ) − μ^(1−κ))/(2κ), for 0 < κ < 1. It tends to Shannon's as κ tends to 0."""

    name = "kaniadakis"
    kappa: float = 0.3

    def value(self, weights):
        return (weights ** (1 + self.kappa) - weights ** (1 - self.kappa)).sum(-1) / (
            2 * self.kappa
        )


@mm.hookimpl
def marketmix_entropies():
    return [Kaniadakis]
