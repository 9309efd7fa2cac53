"""The registry of plugin classes: built-in, installed, loaded from a file or registered live."""

import contextlib
import importlib
import keyword
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from marketmix._contracts.plugin import Plugin
from marketmix._contracts.schema import read_registered
from marketmix._errors import MarketmixError, unknown
from marketmix._plugins.files import file_modules, import_file
from marketmix._plugins.loading import noting_failure, offered_by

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


class Entry(NamedTuple):
    plugin: type[Plugin]
    source: str
    is_installed: bool = False

    @property
    def aliases(self) -> tuple[str, ...]:
        """A built-in's other names. They are not inherited, as its name is not."""
        return vars(self.plugin).get("aliases", ()) if self.source == BUILT_IN else ()


class SchemaFile(NamedTuple):
    path: Path
    source: str


class Failure(NamedTuple):
    source: str
    reason: str


class Registry:
    """Plugin classes by family and name. Each source is loaded when a look-up first needs it."""

    def __init__(self) -> None:
        self._entries: dict[str, dict[str, Entry]] = {}
        self._schemas: dict[str, SchemaFile] = {}
        self._has_discovered = False
        self.has_run_plugin_code = False
        self.failures: list[Failure] = []

    @property
    def files(self) -> list[ModuleType]:
        """The modules that came from plugin files and their folders, which no worker can import."""
        return file_modules()

    def get(self, name: str, *families: str) -> type[Plugin]:
        """The class with this name, in the first of the families that has one."""
        for listing in (self._known, self.spellings):
            for family in families:
                if entry := listing(family).get(name):
                    return entry.plugin
        what = families[0] if len(families) < len(FAMILIES) else "plugin"
        error = unknown(what, name, [each for one in families for each in self.spellings(one)])
        if self.failures:
            raise MarketmixError(f"{error} A plugin failed to load: see `marketmix plugins`.")
        raise error

    def entries(self, family: str) -> dict[str, Entry]:
        """Every plugin of a family, the built-in ones first."""
        self._discover()
        return self._known(family)

    def spellings(self, family: str) -> dict[str, Entry]:
        """The entries under their names, and then under each alias that is no plugin's name."""
        named = self.entries(family)
        aliased = {alias: entry for entry in named.values() for alias in entry.aliases}
        return named | {alias: entry for alias, entry in aliased.items() if alias not in named}

    def schemas(self) -> dict[str, SchemaFile]:
        """Every registered schema by its file's name, the built-in ones first."""
        self._discover()
        return self._known_schemas()

    def add(self, plugin: Any, source: str, is_installed: bool = False) -> None:
        """Register one class, which a later version of that class may replace.

        Work in progress takes a name from an installed package, whichever was loaded first.
        """
        if isinstance(plugin, os.PathLike):
            self._add_schema(Path(plugin), source)
            return
        _require_plugin_class(plugin)
        known = self._known(plugin.family)
        entry, held = Entry(plugin, source, is_installed), known.get(plugin.name)
        if held and held.plugin is plugin and (held.is_installed or held.source == BUILT_IN):
            return
        if held and _origin(held.plugin) != _origin(plugin):
            taken = f"The {plugin.family} name {plugin.name!r} is already in use"
            if is_installed or not held.is_installed:
                raise MarketmixError(f"{taken} ({held.source}).")
            self.failures.append(Failure(held.source, f"{taken} ({source})."))
        known[plugin.name] = entry

    def load_file(self, path: str | Path) -> list[Failure]:
        """Load an uninstalled module, and return what went wrong."""
        return self._load(str(path), partial(import_file, Path(path)))

    def _known(self, family: str) -> dict[str, Entry]:
        if family not in self._entries:
            module = importlib.import_module(f"marketmix.{FAMILIES[family]}")
            offered = offered_by(module, contextlib.nullcontext)
            self._entries[family] = {plugin.name: Entry(plugin, BUILT_IN) for plugin in offered}
        return self._entries[family]

    def _known_schemas(self) -> dict[str, SchemaFile]:
        if not self._schemas:
            paths = offered_by(importlib.import_module("marketmix.schemas"), contextlib.nullcontext)
            self._schemas = {path.stem: SchemaFile(path, BUILT_IN) for path in paths}
        return self._schemas

    def _add_schema(self, path: Path, source: str) -> None:
        """A faulty file fails now, as its plugin's failure, and not whenever a table is read."""
        read_registered(path)
        held = self._known_schemas().setdefault(path.stem, SchemaFile(path, source))
        if held.path != path:
            raise MarketmixError(
                f"The schema name {path.stem!r} is already in use ({held.source})."
            )

    def _discover(self) -> None:
        if self._has_discovered:
            return
        self._has_discovered = True
        # Imported late because `importlib.metadata` is slow to import, and most runs need none.
        from marketmix._plugins.installed import installed_plugins

        for package, load in installed_plugins():
            self._load(package, load, is_installed=True)

    def _load(
        self, source: str, importer: Callable[[], Any], is_installed: bool = False
    ) -> list[Failure]:
        self.has_run_plugin_code = True
        reasons: list[str] = []
        guard = partial(noting_failure, reasons)
        # What a plugin prints must not end up in a command's JSON.
        with contextlib.redirect_stdout(sys.stderr), guard():
            for plugin in offered_by(importer(), guard):
                with guard():
                    self.add(plugin, source, is_installed)
        failures = [Failure(source, reason) for reason in reasons]
        self.failures += [failure for failure in failures if failure not in self.failures]
        return failures


def _require_plugin_class(plugin: Any) -> None:
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin) and hasattr(plugin, "name")):
        raise MarketmixError(
            f"{plugin!r} is not a plugin class: subclass Entropy, ProbabilityLoss, PointLoss, "
            "PythonRule, CostFunction or Trader, and pass the class itself."
        )
    name = plugin.name
    if not (isinstance(name, str) and name.isidentifier()) or keyword.iskeyword(name):
        raise MarketmixError(
            f"The name {name!r} of {plugin.__name__} cannot be written in a spec. Set name = "
            '"...", with no annotation, to letters, digits and _ that are no Python keyword.'
        )


def _origin(plugin: type) -> tuple[str, str]:
    return plugin.__module__, plugin.__qualname__


REGISTRY = Registry()


def register(plugin: PluginClass) -> PluginClass:
    """Make a plugin class available to specs in this process, and return it.

    It works as a decorator. Running a notebook cell again replaces the class that it registered
    before. An installed package offers its plugins through `hookimpl` instead.

    Parameters
    ----------
    plugin
        The class. Specs call it by its `name`, which by default is its own in lower case.

    Examples
    --------
    >>> import marketmix as mm
    >>> @register
    ... class Quartic(mm.PointLoss):
    ...     def value(self, predictions, observed):
    ...         return (predictions - observed) ** 4
    >>> mm.Learner(2, loss="quartic").loss
    quartic
    """
    REGISTRY.add(plugin, f"registered in {getattr(plugin, '__module__', 'Python')}")
    return plugin
