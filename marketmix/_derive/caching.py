"""Remembers what was derived from a plugin, since deriving it can take a second."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

Builder = TypeVar("Builder", bound=Callable[..., Any])


class _Key:
    """A plugin by value, or by identity if a parameter is an array or a list."""

    def __init__(self, plugin: Any) -> None:
        self.plugin = plugin
        try:
            hash(plugin)
            self.token: Hashable = plugin
        except TypeError:
            self.token = id(plugin)

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self.token == other.token


def remembered(build: Builder) -> Builder:
    """Cache a function of a plugin and some integers."""
    cached = lru_cache(maxsize=128)(lambda key, *counts: build(key.plugin, *counts))
    return cast(Builder, wraps(build)(lambda plugin, *counts: cached(_Key(plugin), *counts)))
