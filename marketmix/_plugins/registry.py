"""The registry of plugin classes: built-in, installed, loaded from a file or registered live."""

import hashlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import pluggy

from marketmix._contracts.plugin import Plugin
from marketmix._errors import MarketmixError, unknown
from marketmix._plugins import hooks

PluginClass = TypeVar("PluginClass", bound=type[Plugin])

# A family's plural names its hook and the module that holds its built-ins.
FAMILIES = {
    "entropy": "entropies",
    "loss": "losses",
    "rule": "rules",
    "maker": "makers",
    "trader": "traders",
}
BUILT_IN = "built in"
_ALLOW_LIST = "MARKETMIX_PLUGINS"


class Entry(NamedTuple):
    plugin: type[Plugin]
    source: str


class Failure(NamedTuple):
    source: str
    reason: str


class Registry:
    """Plugin classes by family and name. Each source is loaded when a look-up first needs it."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("marketmix")
        self._manager.add_hookspecs(hooks)
        self._entries: dict[str, dict[str, Entry]] = {}
        self._has_discovered = False
        self.failures: list[Failure] = []
        self.files: list[ModuleType] = []

    def get(self, name: str, *families: str) -> type[Plugin]:
        """The class with this name, in the first of the families that has one."""
        for listing in (self._known, self.entries):
            for family in families:
                if entry := listing(family).get(name):
                    return entry.plugin
        error = unknown(families[0], name, [n for family in families for n in self.entries(family)])
        if self.failures:
            raise MarketmixError(f"{error} A plugin failed to load: see `marketmix plugins`.")
        raise error

    def entries(self, family: str) -> dict[str, Entry]:
        """Every plugin of a family, the built-in ones first."""
        if not self._has_discovered:
            self._has_discovered = True
            self._discover()
        return self._known(family)

    def add(self, plugin: Any, source: str) -> None:
        """Register one class. Its source may replace it; another source may not take its name."""
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise MarketmixError(
                f"{plugin!r} is not a plugin class: subclass Entropy, ProbabilityLoss, PointLoss, "
                "PythonRule or Trader, and pass the class itself."
            )
        if not (isinstance(plugin.name, str) and plugin.name.isidentifier()):
            raise MarketmixError(
                f"The name {plugin.name!r} cannot be written in a spec: use letters, digits and _."
            )
        known = self._known(plugin.family)
        held = known.get(plugin.name)
        if held and held.plugin is plugin:
            return
        if held and (held.source, held.plugin.__qualname__) != (source, plugin.__qualname__):
            raise MarketmixError(
                f"The {plugin.family} name {plugin.name!r} is already in use ({held.source})."
            )
        known[plugin.name] = Entry(plugin, source)

    def load_file(self, path: str | Path) -> list[Failure]:
        """Load an uninstalled module, and return what went wrong."""
        return self._load(str(path), partial(self._import_file, Path(path).resolve()))

    def _known(self, family: str) -> dict[str, Entry]:
        if family not in self._entries:
            module = importlib.import_module(f"marketmix.{FAMILIES[family]}")
            self._entries[family] = {}
            for plugin in self._offered(module):
                self.add(plugin, BUILT_IN)
        return self._entries[family]

    def _discover(self) -> None:
        from importlib.metadata import entry_points

        allowed = os.environ.get(_ALLOW_LIST)
        for point in sorted(entry_points(group="marketmix"), key=lambda point: point.name):
            source = point.dist.name if point.dist else point.name
            if allowed is None or source in allowed.split(","):
                self._load(source, point.load)

    def _load(self, source: str, importer: Callable[[], Any]) -> list[Failure]:
        reasons, offered = [], []
        try:
            offered = self._offered(importer())
        except (Exception, SystemExit) as error:  # whatever a stranger's import does
            reasons.append(f"{type(error).__name__}: {error}")
        for plugin in offered:
            try:
                self.add(plugin, source)
            except MarketmixError as error:
                reasons.append(str(error))
        failures = [Failure(source, reason) for reason in reasons]
        self.failures += failures
        return failures

    def _offered(self, module: Any) -> list[Any]:
        """The classes that a module's hooks return; without hooks, those that it defines."""
        self._manager.register(module)
        try:
            self._manager.check_pending()
            callers = self._manager.get_hookcallers(module)
            if callers:
                return [plugin for call in callers for offer in call() for plugin in offer]
        finally:
            self._manager.unregister(module)
        defined = [
            member
            for member in vars(module).values()
            if isinstance(member, type)
            and issubclass(member, Plugin)
            and member.__module__ == module.__name__
        ]
        if not defined:
            raise MarketmixError("it has no marketmix hook and defines no plugin class")
        return defined

    def _import_file(self, path: Path) -> ModuleType:
        name = f"_marketmix_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise MarketmixError("a plugin file's name must end in .py")
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.files.append(module)
        return module


REGISTRY = Registry()


def register(plugin: PluginClass) -> PluginClass:
    """Make a plugin class available to specs in this process. Also works as a decorator.

    Running a notebook cell again replaces the class that it registered before.
    """
    REGISTRY.add(plugin, f"registered in {getattr(plugin, '__module__', 'Python')}")
    return plugin
