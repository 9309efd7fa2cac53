"""`Draft`: a schema while the rules fill it in, with the doubts that they have met."""

import shlex
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import attrs

from marketmix._contracts.schema import MAY_BE_SEVERAL, ROLES, Schema, without
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import matching
from marketmix._io.cells.table import Table, some
from marketmix._io.tables.times import RELEASED

SAMPLE_ROWS = 20_000


class Doubt(NamedTuple):
    """What is unclear about some columns, and the option for each reading that remains.

    The `keyless` options leave rounds with nothing to be known by.
    """

    columns: Sequence[str]
    question: str
    readings: dict[str, str]
    keyless: Sequence[str] = ()

    def for_a_stream(self) -> "Doubt":
        """Without those options, since a stream must know a round when it comes again."""
        readings = {x: reading for x, reading in self.readings.items() if x not in self.keyless}
        return self._replace(readings=readings or {"--round COLUMNS": "they name each round"})

    def __str__(self) -> str:
        options = [f"{option} if {reading}" for option, reading in self.readings.items()]
        options[-1] = "or " * (len(options) > 1) + options[-1]
        return f"{self.question} Give {'; '.join(options)}."


class UnclearTableError(MarketmixError):
    """A table that can be read in more than one way. `draft` holds what is not in doubt."""

    doubts: Sequence[Doubt]
    draft: Schema

    @classmethod
    def of(cls, doubts: Sequence[Doubt], draft: Schema) -> Self:
        error = cls("\n".join(map(str, doubts)))
        error.doubts, error.draft = doubts, draft
        return error

    @property
    def lines(self) -> list[str]:
        """Each doubt, for a terminal."""
        return list(map(str, self.doubts))


class Draft:
    """`given` is what the user or a producer said, and `schema` adds what the rules have found."""

    def __init__(self, table: Table) -> None:
        self.table, self.doubts, self.missing = table, list[Doubt](), list[str]()
        options = table.options
        spelt = {role: self._spelt(role) for role in ROLES if getattr(options, role)}
        present = ((table.find(each.heading), each) for each in options.forecasts)
        forecasts = tuple(each._replace(heading=name) for name, each in present if name)
        self.say(**spelt, forecasts=forecasts)
        self.given, self.had_forecasts = self.schema, options.forecasts
        self.ignored = matching("column", options.ignore, table.columns, partial=True)
        self._set_aside = {*self.ignored, *options.experts, *options.exclude, *options.benchmark}

    def say(self, **fields: Any) -> None:
        """Add to the schema."""
        self.schema = attrs.evolve(self.table.options, **fields)
        self.table = attrs.evolve(self.table, options=self.schema)

    def doubt(
        self, columns: Sequence[str], question: str, readings: dict[str, str], *keyless: str
    ) -> None:
        """Note a doubt and go on, so that the user hears of them all at once."""
        doubt = Doubt(columns, question, readings, keyless)
        self.doubts.append(doubt.for_a_stream() if self.schema.partial else doubt)
        self._set_aside.update(columns)

    def require_no_doubts(self) -> None:
        """Stop if there are any."""
        if self.doubts:
            unclear = [name for each in self.doubts for name in each.columns]
            raise UnclearTableError.of(self.doubts, without(self.schema, unclear))

    @property
    def unused(self) -> list[str]:
        """The columns that have no role."""
        used = {*self.schema._columns(*ROLES), *(each.heading for each in self.schema.forecasts)}
        return [name for name in self.table.columns if name not in used and name != RELEASED]

    @property
    def free(self) -> list[str]:
        """Those of them that a rule may claim: not named as experts, ignored, or in doubt."""
        return [name for name in self.unused if name not in self._set_aside]

    @property
    def in_doubt(self) -> set[str]:
        return {name for each in self.doubts for name in each.columns}

    def rows(self, count: int | None = SAMPLE_ROWS) -> Table:
        """The first rows, or all. What is noted while reading them is not kept."""
        frame = self.table.frame if count is None else self.table.frame.head(count)
        return attrs.evolve(self.table, frame=frame, notes=[])

    def _spelt(self, role: str) -> list[str]:
        """A role's columns as the table spells them. Any that it lacks are noted as `missing`."""
        names = getattr(self.table.options, role)
        if whole := self.table.find(",".join(names)):
            return [whole]
        if len(names) > 1 and role not in MAY_BE_SEVERAL:
            raise MarketmixError(f"{option(role)} takes one column, not {some(names)}.")
        self.missing += [name for name in names if not self.table.find(name)]
        return [self.table.find(name) or name for name in names]


def option(name: str, *values: str) -> str:
    """An option as it would be typed.

    >>> option("target_time", "due date"), option("round", "")
    ("--target-time 'due date'", "--round ''")
    """
    return " ".join(
        [f"--{name.replace('_', '-')}", *[shlex.quote(",".join(values))] * bool(values)]
    )


def quoted(names: Sequence[str]) -> str:
    """Headings for a sentence."""
    return some(list(map(repr, names)))
