"""Registered schemas: what the tables of a known producer mean, and whether a table is one."""

import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

from marketmix._contracts.schema import (
    MAY_BE_SEVERAL,
    ROLES,
    Schema,
    read_registered,
    read_toml,
    said_in,
)
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.options import matching
from marketmix._io.cells.table import Table
from marketmix._plugins import REGISTRY


class Producer(NamedTuple):
    """A table is the producer's if it has every heading of any one of the `signatures`."""

    name: str
    schema: Schema
    signatures: list[list[str]]

    def fit(self, table: Table) -> int:
        """How many headings the longest signature has that the table bears out."""
        fitting = (each for each in self.signatures if all(_find(table, name) for name in each))
        return max(map(len, fitting), default=0)

    def schema_for(self, table: Table, truth: Table | None) -> Schema:
        """Its schema, less the columns and the experts that this table does not have."""
        said = said_in(self.schema)
        for role in (role for role in (*ROLES, "required") if said.get(role)):
            found = [each for name in said[role] for each in _find(table, name)]
            if truth is not None and role in ("observed", "resolved"):
                found += [each for name in said[role] for each in _find(truth, name)]
            is_one = role == "observed" or role not in (*MAY_BE_SEVERAL, "required")
            said[role] = (found[:1] if is_one else found) or None
        if said.get("exclude") and said.get("expert"):
            experts = table.labels(said["expert"][0]).drop_nulls().unique().sort().to_list()
            said["exclude"] = matching("expert", said["exclude"], experts, partial=True)
        used = {name for role in ROLES for name in said.get(role) or ()}
        ignored = matching("column", said.get("ignore", ()), table.columns, partial=True)
        said["ignore"] = [name for name in ignored if name not in used]
        return Schema(**said)


def before_loading(stated: Schema | Producer | None) -> Schema:
    """What a `stated_schema` says without a look at the table."""
    return stated.schema if isinstance(stated, Producer) else stated or Schema()


def stated_schema(given: Any) -> Schema | Producer | None:
    """What the `schema` keyword stands for: a value, a registered name or a file."""
    if given is None or isinstance(given, Schema):
        return given
    if not isinstance(given, str | os.PathLike):
        raise MarketmixError(
            f"schema takes a Schema, a name or a path, not {type(given).__name__}."
        )
    if given == "":
        return Schema()
    if given in (registered := REGISTRY.schemas()):
        return _producer(registered[str(given)].path)
    if not os.path.exists(given):
        raise MarketmixError(f"There is no file {given}. {unknown('schema', given, registered)}")
    return _producer(Path(given)) if "signatures" in read_toml(given) else Schema.load(given)


def producer_of(table: Table) -> Producer | None:
    """The registered producer whose signature fits best. A plugin's comes before a built-in one."""
    producers = [_producer(entry.path) for entry in reversed(REGISTRY.schemas().values())]
    best = max(producers, key=lambda each: each.fit(table))
    return best if best.fit(table) else None


def _producer(path: Path) -> Producer:
    return _read(path, path.stat().st_mtime_ns)


@functools.cache
def _read(path: Path, modified: int) -> Producer:
    return Producer(path.stem, *read_registered(path))


def _find(table: Table, pattern: str) -> list[str]:
    if "*" in pattern:
        return matching("column", [pattern], table.columns, partial=True)
    return [name] if (name := table.find(pattern)) else []
