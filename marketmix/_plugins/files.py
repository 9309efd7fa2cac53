"""Runs an uninstalled plugin file, and lets it import the modules in its own folder.

The folder is never put on `sys.path`, where it could change what other code imports. It becomes a
package with a private name, and only its own modules get an `__import__` that looks there. So two
folders may each have a `formulas.py`, and an installed module always keeps its name.
"""

import builtins
import hashlib
import sys
from collections.abc import Sequence
from functools import partial
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_PREFIX = "_marketmix_plugin_"


def import_file(path: Path) -> ModuleType:
    """Run a file as a module, even if it has been run before. Its neighbours are run once."""
    path = path.resolve()
    stem = path.name.removesuffix(".py").replace(".", "_")
    name = f"{_package_for(path.parent)}.{stem}"
    loader = _Loader(name, str(path))
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, loader))
    module.__file__ = str(path)
    try:
        loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)  # or a neighbour could import the half that ran
        raise
    return module


def file_modules() -> list[ModuleType]:
    """Every plugin file that has been run, and every neighbour that one has imported."""
    return [module for name, module in sys.modules.copy().items() if name.startswith(_PREFIX)]


def _package_for(folder: Path) -> str:
    """The name of the package that stands for a folder, which is made on first use."""
    name = _PREFIX + hashlib.sha256(bytes(folder)).hexdigest()[:12]
    if name not in sys.modules:
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[name] = module_from_spec(spec)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    return name


class _Finder:
    """Finds the modules of those packages, and no others."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name.startswith(_PREFIX) and path):
            return None
        return FileFinder(path[0], (_Loader, [".py"])).find_spec(name)


_FINDER = _Finder()


class _Module(ModuleType):
    """A module that is pickled with its contents, since a worker could not import it.

    cloudpickle's own way of doing that never ends if two modules import each other.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        left_out = ("__builtins__", "__loader__", "__spec__")
        contents = {name: value for name, value in vars(self).items() if name not in left_out}
        return _Module, (self.__name__,), contents


class _Loader(SourceFileLoader):
    """Runs a module from its source. No bytecode is kept, since a quick edit could go unnoticed."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Module(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        package = self.name.partition(".")[0]
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(_import, package)}
        exec(compile(self.get_data(self.path), self.path, "exec"), vars(module))


def _import(
    package: str,
    name: str,
    globals: dict[str, Any] | None = None,
    locals: dict[str, Any] | None = None,
    fromlist: Sequence[str] = (),
    level: int = 0,
) -> ModuleType:
    """The `import` statement, which turns to the folder's package if nothing else has the name."""
    top = name.partition(".")[0]
    if level > 0 or not _is_neighbour(package, top):
        return builtins.__import__(name, globals, locals, fromlist, level)
    module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
    return module if fromlist else sys.modules[f"{package}.{top}"]  # `import a.b` binds `a`


def _is_neighbour(package: str, name: str) -> bool:
    if name in sys.modules or find_spec(name) is not None:
        return False
    return find_spec(f"{package}.{name}") is not None
