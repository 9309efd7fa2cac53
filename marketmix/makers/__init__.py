"""The built-in makers that are no entropy's conjugate."""

from marketmix._plugins import hookimpl
from marketmix.makers._ls_lmsr import LiquiditySensitive

__all__ = ["LiquiditySensitive"]


@hookimpl
def marketmix_makers() -> list[type]:
    return [LiquiditySensitive]
