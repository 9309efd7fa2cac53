"""Finding plugins, and building one from its spec."""

from marketmix._plugins.hooks import hookimpl
from marketmix._plugins.registry import REGISTRY, register
from marketmix._plugins.spec import resolve

__all__ = ["REGISTRY", "hookimpl", "register", "resolve"]
