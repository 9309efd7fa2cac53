"""`Checkpoint`: saves the state of some objects, so that a failed change can be undone."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from marketmix._compiled.struct import Struct, reachable


class Checkpoint:
    """Keeps a shallow copy of each array's entries, dict's items or object's attributes.

    As a context manager, it undoes a block that raises or is interrupted.
    """

    def __init__(self, *things: Any) -> None:
        self._copies = [(part, part.copy()) for thing in things for part in _mutable_parts(thing)]

    def restore(self) -> None:
        for part, saved in self._copies:
            if isinstance(part, np.ndarray):
                part[...] = saved
            else:
                part.update(saved)
                for added in part.keys() - saved.keys():
                    del part[added]

    def __enter__(self) -> "Checkpoint":
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        if kind is not None:
            self.restore()


def everything_in(struct: Struct) -> Iterator[Any]:
    """All that a struct's methods can change: the structs within reach, and their arrays."""
    for part in reachable(struct):
        yield part
        yield from _arrays_in(vars(part))


def _arrays_in(held: dict[str, Any]) -> Iterator[Any]:
    """Writable arrays and nested dicts. `_words` and `_held` are saved with their struct."""
    for name, value in held.items():
        if isinstance(value, np.ndarray) and value.flags.writeable and name != "_words":
            yield value
        elif type(value) is dict and name != "_held":
            yield value
            yield from _arrays_in(value)


def _mutable_parts(thing: Any) -> list[Any]:
    if isinstance(thing, Struct):
        return [thing._words, thing._held, vars(thing)]
    return [thing if isinstance(thing, np.ndarray | dict) else vars(thing)]
