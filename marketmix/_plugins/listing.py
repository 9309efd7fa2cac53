"""What `marketmix plugins` shows."""

import inspect
from pathlib import Path
from typing import Any

import attrs

from marketmix._contracts.plugin import Plugin, parameters, spell
from marketmix._plugins.registry import BUILT_IN, FAMILIES, REGISTRY
from marketmix._report.result import Result
from marketmix._report.sections import Section, TextTable
from marketmix._report.text import counted


class Listing(Result):
    """Every registered plugin with its parameters and source, and every failure with its reason."""

    def _json_fields(self) -> dict[str, Any]:
        families = {
            plural: [
                {
                    "name": name,
                    "aliases": entry.aliases,
                    "parameters": _defaults(entry.plugin),
                    "summary": _summary(entry.plugin),
                    "source": entry.source,
                }
                for name, entry in REGISTRY.entries(family).items()
            ]
            for family, plural in FAMILIES.items()
        }
        families["schemas"] = [
            {
                "name": name,
                "aliases": (),
                "parameters": {},
                "summary": _first_comment(each.path),
                "source": each.source,
            }
            for name, each in REGISTRY.schemas().items()
        ]
        return {**families, "failures": [failure._asdict() for failure in REGISTRY.failures]}

    def _sections(self) -> list[Section]:
        listing = self._json_fields()
        failures = listing.pop("failures")
        headline = f"{counted(sum(map(len, listing.values())), 'plugin')} available"
        sections: list[Section] = [
            headline + (f"; {len(failures)} failed to load." if failures else ".")
        ]
        for plural, entries in listing.items():
            rows = [[_signature(entry), _description(entry)] for entry in entries]
            sections.append(TextTable([plural.capitalize(), "What it is"], rows, text_columns=2))
        if failures:
            rows = [[failure["source"], failure["reason"]] for failure in failures]
            sections.append(TextTable(["Failed to load", "Reason"], rows, text_columns=2))
        return sections


def _defaults(plugin: type[Plugin]) -> dict[str, Any]:
    """Each parameter's default, or None if it has no fixed one."""
    return {
        field.alias: None
        if field.default is attrs.NOTHING or hasattr(field.default, "factory")
        else field.default
        for field in parameters(plugin)
    }


def _summary(plugin: type[Plugin]) -> str:
    """The first sentence of the plugin's own docstring."""
    paragraph = inspect.cleandoc(plugin.__doc__ or "").split("\n\n")[0]
    return " ".join(paragraph.split()).split(". ")[0].removesuffix(".")


def _first_comment(path: Path) -> str:
    line = path.read_text(encoding="utf-8-sig").partition("\n")[0]
    return (
        line.removeprefix("#").strip().split(". ")[0].removesuffix(".") if line[:1] == "#" else ""
    )


def _signature(entry: dict[str, Any]) -> str:
    stated = [
        name if default is None else f"{name}={spell(default)}"
        for name, default in entry["parameters"].items()
    ]
    return f"{entry['name']}({', '.join(stated)})" if stated else str(entry["name"])


def _description(entry: dict[str, Any]) -> str:
    origin = "" if entry["source"] == BUILT_IN else f" (from {entry['source']})"
    aliases = "".join(f" (also {alias})" for alias in entry["aliases"])
    return f"{entry['summary']}{aliases}{origin}".strip()
