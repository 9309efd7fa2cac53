"""The built-in entropies."""

from marketmix._plugins import hookimpl
from marketmix.entropies._quadratic import Quadratic
from marketmix.entropies._shannon import Shannon
from marketmix.entropies._tsallis import Tsallis

__all__ = ["Quadratic", "Shannon", "Tsallis"]


@hookimpl
def marketmix_entropies() -> list[type]:
    return [Shannon, Tsallis, Quadratic]
