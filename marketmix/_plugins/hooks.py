"""The hooks through which a package offers its plugins."""

from pathlib import Path

import pluggy

hookspec = pluggy.HookspecMarker("marketmix")
hookimpl = pluggy.HookimplMarker("marketmix")


@hookspec
def marketmix_entropies() -> list[type]:  # type: ignore[empty-body]
    """Return `Entropy` subclasses."""


@hookspec
def marketmix_losses() -> list[type]:  # type: ignore[empty-body]
    """Return `ProbabilityLoss` or `PointLoss` subclasses."""


@hookspec
def marketmix_rules() -> list[type]:  # type: ignore[empty-body]
    """Return `Rule` subclasses."""


@hookspec
def marketmix_makers() -> list[type]:  # type: ignore[empty-body]
    """Return cost functions that are no entropy's conjugate."""


@hookspec
def marketmix_traders() -> list[type]:  # type: ignore[empty-body]
    """Return `Trader` subclasses."""


@hookspec
def marketmix_schemas() -> list[Path]:  # type: ignore[empty-body]
    """Return TOML files, each of which is a producer's schema with its `signatures`."""
