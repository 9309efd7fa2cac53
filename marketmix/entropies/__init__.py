"""The built-in entropies."""

from marketmix._plugins import hookimpl
from marketmix.entropies._product import Product
from marketmix.entropies._quadratic import Quadratic
from marketmix.entropies._renyi import Renyi
from marketmix.entropies._shannon import Shannon
from marketmix.entropies._spherical import Spherical
from marketmix.entropies._tsallis import Tsallis

__all__ = ["Product", "Quadratic", "Renyi", "Shannon", "Spherical", "Tsallis"]


@hookimpl
def marketmix_entropies() -> list[type]:
    return [Shannon, Tsallis, Renyi, Quadratic, Spherical, Product]
