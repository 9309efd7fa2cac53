"""Gets plugin classes out of a third party's module, whatever that module does."""

import reprlib
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from marketmix._contracts.plugin import Plugin
from marketmix._errors import MarketmixError, unknown
from marketmix._plugins import hooks

_HOOKS = [name for name in vars(hooks) if name.startswith("marketmix_")]
_LIBRARIES = {"marketmix", "attr", "cloudpickle", "numba", "numpy", "pluggy", "scipy"}
_LIBRARIES |= sys.stdlib_module_names


@contextmanager
def noting_failure(reasons: list[str]) -> Iterator[None]:
    """Turn any exception but Ctrl-C into a reason."""
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        reasons.append(describe(error))


def describe(error: BaseException) -> str:
    """An exception in a line, with the place in the plugin's own code that led to it."""
    if isinstance(error, MarketmixError):
        return str(error)
    frames = [
        (Path(frame.f_code.co_filename).name, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
    ]
    place = " ({}, line {})".format(*frames[-1]) if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def offered_by(module: Any, guard: Callable[[], AbstractContextManager[None]]) -> list[Any]:
    """What a module's hooks return, each under `guard`; without hooks, the classes it defines."""
    if isinstance(module, type):
        return [module]
    manager = pluggy.PluginManager("marketmix")
    manager.add_hookspecs(hooks)
    manager.register(module)
    offered: list[Any] = []
    callers = manager.get_hookcallers(module)
    for caller in callers or ():
        with guard():
            offered += _call(caller)
    return offered if callers else _defined_in(module)


def _call(hook: pluggy.HookCaller) -> list[Any]:
    if not hook.has_spec():
        raise unknown("hook", hook.name, _HOOKS)
    offer = next(iter(hook()), None)
    if not isinstance(offer, list | tuple | Iterator):
        what = "paths" if hook.name.endswith("schemas") else "classes"
        raise MarketmixError(
            f"{hook.name} must return a list of {what}, not {reprlib.repr(offer)}."
        )
    return list(offer)


def _defined_in(module: ModuleType) -> list[Any]:
    defined = [
        member
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, Plugin)
        and member.__module__ == module.__name__
    ]
    if not defined:
        raise MarketmixError("It has no marketmix hook and defines no plugin class.")
    return defined
