"""Objects that change, which one thread at a time uses or copies."""

import copy
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, Self, TypeVar, cast

from marketmix._pickling import pickled_by_value

Method = TypeVar("Method", bound=Callable[..., Any])


class Synchronised:
    """An object that changes. One thread uses it at a time, and no copy shares anything with it."""

    _lock: "threading.RLock"

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        self = super().__new__(cls)
        vars(self)["_lock"] = threading.RLock()
        return self

    def __copy__(self) -> Self:
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = Synchronised.__new__(type(self))
        twin.__setstate__(self._copied_state(memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return {name: pickled_by_value(value) for name, value in self._copied_state({}).items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _copied_state(self, memo: dict[int, Any]) -> dict[str, Any]:
        with self._lock:
            state = {name: value for name, value in vars(self).items() if name != "_lock"}
            return copy.deepcopy(state, memo)


def synchronised(method: Method) -> Method:
    """Hold the object's lock for the length of a call."""

    @wraps(method)
    def locked(self: Synchronised, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, locked)
