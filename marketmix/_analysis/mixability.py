"""The paper's section 4: the largest safe rate, its bound, and the entropy that does best."""

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from marketmix._analysis.pairings import MixabilityTable, Pairing
from marketmix._analysis.witnesses import Witness, find_witness
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import Loss
from marketmix._contracts.plugin import Estimate, Plugin
from marketmix._errors import MarketmixError
from marketmix._plugins import REGISTRY, resolve
from marketmix.losses import Proper
from marketmix.rules._gaa.recipes import safe_rate

MOST_EXPERTS, MOST_OUTCOMES = 100_000, 1_000
# A witness holds a forecast for each expert, and its search scores hundreds of them.
MOST_IN_A_WITNESS = 200

_LOSSES = ("log", "brier", "spherical", "rps")
# Bounds this close, relatively, are a tie.
_SAME_BOUND = 1e-12


def mixability(
    loss: str | Loss,
    entropy: str | Entropy = "shannon",
    experts: int | None = None,
    outcomes: int | None = None,
) -> float:
    """The largest learning rate at which the GAA's regret bound holds, or 0 if there is none.

    That is the largest η at which the loss is (Φ/η)-mixable, for the entropy Φ. It is the product
    of two constants: the loss's with Shannon's entropy, and log loss's with Φ. An answer that was
    found numerically is an `Estimate`.

    Parameters
    ----------
    loss, entropy
        Each is a spec or a plugin.
    experts, outcomes
        How many there are of each. The default is an entropy's `fixed_size`, or else 2.

    References
    ----------
    Reid, Frongillo and Williamson (2014), Generalised mixability, constant regret, and Bayesian
    updating.

    Van Erven, Reid and Williamson (2012), Mixability is Bayes risk curvature relative to log loss.

    Examples
    --------
    Brier loss has the constant 1, and this entropy √2/2.

    >>> round(mixability("brier", "tsallis(alpha=0.5)", experts=10, outcomes=3), 4)
    0.7071
    """
    scorer, regulariser = resolve(loss, "loss"), resolve(entropy, "entropy")
    asked = _or_own_sizes(experts, outcomes, [scorer], [regulariser])
    return safe_rate(scorer, regulariser, *_sizes(*asked, MOST_EXPERTS, MOST_OUTCOMES))


def witness(
    loss: str | Loss,
    entropy: str | Entropy,
    eta: float,
    experts: int | None = None,
    outcomes: int | None = None,
) -> Witness | None:
    """A round that proves a learning rate too large, as a `Witness`, or None if the rate is safe.

    In that round no prediction stays under the mix loss on every outcome, as the paper's inequality
    (8) requires.

    Parameters
    ----------
    loss, entropy
        Each is a spec or a plugin.
    eta
        The learning rate to test.
    experts, outcomes
        How many there are of each. The default is an entropy's `fixed_size`, or else 2.

    References
    ----------
    Reid, Frongillo and Williamson (2014), Generalised mixability, constant regret, and Bayesian
    updating.

    Examples
    --------
    >>> witness("log", "shannon", eta=1.5).excess > 0, witness("log", "shannon", eta=1)
    (True, None)
    """
    if isinstance(eta, bool) or not isinstance(eta, Real) or not 0 < float(eta) < math.inf:
        raise MarketmixError(f"eta must be a finite number above 0, not {eta!r}.")
    scorer, regulariser = resolve(loss, "loss"), resolve(entropy, "entropy")
    asked = _or_own_sizes(experts, outcomes, [scorer], [regulariser])
    sizes = _sizes(*asked, MOST_IN_A_WITNESS, MOST_IN_A_WITNESS)
    safe = safe_rate(scorer, regulariser, *sizes)
    return None if eta <= safe else find_witness(scorer, regulariser, eta, safe, *sizes)


def _or_own_sizes(
    experts: int | None, outcomes: int | None, losses: list[Loss], entropies: list[Entropy]
) -> tuple[int, int]:
    """A size that was not given is the one that an entropy, or its proper loss, is fixed at."""

    def own(each: Iterable[Entropy]) -> int:
        return next(filter(None, (entropy.fixed_size for entropy in each)), 2)

    scoring = [loss.entropy for loss in losses if isinstance(loss, Proper)]
    experts = own(entropies) if experts is None else experts
    return experts, own(scoring) if outcomes is None else outcomes


def _sizes(experts: Any, outcomes: Any, *limits: int) -> tuple[int, int]:
    for what, size, most in zip(("experts", "outcomes"), (experts, outcomes), limits, strict=True):
        if not (isinstance(size, Integral) and 2 <= int(size) <= most):
            raise MarketmixError(f"The number of {what} must be 2 to {most:,}, not {size!r}.")
    return int(experts), int(outcomes)


def mixability_table(
    losses: str | Loss | Iterable[str | Loss] | None = None,
    entropies: str | Entropy | Iterable[str | Entropy] | None = None,
    experts: int | None = None,
    outcomes: int | None = None,
) -> MixabilityTable:
    """Compare entropies by the regret bound that each gives, in a `MixabilityTable`.

    The bound is the entropy's divergence from the uniform prior to a single expert, at its largest,
    divided by the rate that `mixability` finds.

    Parameters
    ----------
    losses
        One or several specs or losses. The default is `log`, `brier`, `spherical` and `rps`.
    entropies
        One or several specs or entropies. The default is all that are installed.
    experts, outcomes
        How many there are of each. The default is an entropy's `fixed_size`, or else 2.

    References
    ----------
    Reid, Frongillo and Williamson (2014), Generalised mixability, constant regret, and Bayesian
    updating.

    Examples
    --------
    >>> mixability_table("log", ["tsallis(alpha=0.5)", "shannon"]).best
    {'log': 'shannon'}
    """
    chosen, left_out = _resolved(entropies, "entropy"), []
    scorers = _resolved(losses, "loss") or _resolved(_LOSSES, "loss")
    asked = _or_own_sizes(experts, outcomes, scorers, chosen)
    experts, outcomes = _sizes(*asked, MOST_EXPERTS, MOST_OUTCOMES)
    for name in () if chosen else REGISTRY.entries("entropy"):
        try:
            mixability("log", name, experts)
            chosen.append(resolve(name, "entropy"))
        except MarketmixError as error:
            left_out.append(f"{name} is left out. {error}")
    rows = [row for loss in scorers for row in _pairings(loss, chosen, experts, outcomes)]
    return MixabilityTable(rows, experts, outcomes, left_out)


def _resolved(specs: Any, family: str) -> list[Any]:
    specs = [specs] if isinstance(specs, str | Plugin | type) else specs or ()
    return [resolve(spec, family) for spec in specs]


def _pairings(loss: Loss, entropies: list[Entropy], experts: int, outcomes: int) -> list[Pairing]:
    uniform = np.full(experts, 1 / experts)
    rates = [safe_rate(loss, entropy, experts, outcomes) for entropy in entropies]
    bounds = [
        float(entropy.corner_divergences(uniform).max() / rate) if rate else math.inf
        for entropy, rate in zip(entropies, rates, strict=True)
    ]
    return [
        Pairing(
            str(loss),
            str(entropy),
            rate,
            bound if bound < math.inf else None,
            is_estimate=isinstance(rate, Estimate),
            is_smallest=bound < min(bounds) * (1 + _SAME_BOUND),
        )
        for entropy, rate, bound in zip(entropies, rates, bounds, strict=True)
    ]
