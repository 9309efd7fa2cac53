"""Finds the entry points of installed packages, however damaged any one package is.

`importlib.metadata.entry_points` reads every package at once, so one unreadable file would hide
all the plugins.
"""

import os
import re
from collections.abc import Callable
from functools import partial
from importlib.metadata import Distribution, EntryPoint, distributions
from pathlib import Path
from typing import Any, NamedTuple

from marketmix._errors import MarketmixError
from marketmix._plugins.loading import noting_failure

_GROUP = "marketmix"
_ALLOW_LIST = "MARKETMIX_PLUGINS"


class Installed(NamedTuple):
    """An entry point of a package. For a damaged package, `load` raises the reason."""

    package: str
    load: Callable[[], Any]


def installed_plugins() -> list[Installed]:
    """The entry points that the allow-list admits, with packages in alphabetical order."""
    found: list[Installed] = []
    seen: set[str] = set()
    for distribution in distributions():
        folder = _metadata_folder(distribution)
        name = folder.stem.partition("-")[0]
        reasons: list[str] = []
        with noting_failure(reasons):
            if points := distribution.entry_points.select(group=_GROUP):
                package = _package_name(distribution, list(points))
                # Of two copies of a package, Python imports the first on its path.
                if (copy := _canonical(name or package)) not in seen:
                    seen.add(copy)
                    found += [Installed(package, partial(_load, point)) for point in points]
        for reason in reasons:
            found.append(Installed(name or "unnamed package", partial(_refuse, folder, reason)))
    if (listed := os.environ.get(_ALLOW_LIST)) is not None:
        allowed = {_canonical(name) for name in listed.split(",")}
        found = [each for each in found if _canonical(each.package) in allowed]
    return sorted(found, key=lambda each: each.package)


def _metadata_folder(distribution: Distribution) -> Path:
    """The folder, such as `robust-1.0.dist-info`, which names a package whose files do not.

    No public attribute gives it. The path is empty for a package that is not kept in files.
    """
    return Path(str(getattr(distribution, "_path", "")))


def _package_name(distribution: Distribution, points: list[EntryPoint]) -> str:
    metadata = distribution.metadata
    if not metadata or "Name" not in metadata or not metadata["Name"]:
        modules = ", ".join(point.value for point in points)
        raise MarketmixError(f"it offers {modules}, but gives no package name")
    return metadata["Name"]


def _load(point: EntryPoint) -> Any:
    if not point.pattern.match(point.value):
        raise MarketmixError(
            f"Its entry point {point.name} must name a module, not {point.value!r}."
        )
    return point.load()


def _refuse(folder: Path, reason: str) -> None:
    raise MarketmixError(
        f"Its metadata is damaged ({reason}). Reinstall the package"
        + (f", or delete {folder}." if folder.name else ".")
    )


def _canonical(package: str) -> str:
    """A package's name as installers compare it."""
    return re.sub(r"[-_.]+", "-", package.strip()).lower()
