"""What a hub's tasks.json asks for, in any schema from version 2 to 6, and how it spells labels."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import polars as pl

from marketmix._io.cells.table import as_labels

# No heading starts with a space, so this name is free for the id of a hub's round.
ROUND = " round"
NOT_APPLICABLE = "NA"
DATE = re.compile(r"\d{4}-\d\d-\d\d")
IS_SAMPLE = pl.col("output_type").eq_missing("sample")
USUAL_MOST_SAMPLES = 1000  # a limit for where the hub sets none, or a model ignores it
_ORIGINS = ("origin_date", "reference_date", "forecast_date")
_TARGET_DATES = ("target_end_date", "target_date")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_MIDNIGHT = re.compile(r"(?<=\d{4}-\d\d-\d\d)[t ]00:00(:00(\.0*)?)?z?$")
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d_])[ _-](?=[^\W\d_])")  # beside a digit, - may be a sign
_DECIMALS = 7  # a level that has been through single precision is still that level


class Values(NamedTuple):
    """The values of a column that a submission must have, and all that it may have."""

    required: list[str]
    allowed: list[str]
    may_be_empty: bool

    @classmethod
    def of(cls, name: str, entry: dict[str, Any]) -> "Values":
        required, optional = (_as_list(entry.get(key)) for key in ("required", "optional"))
        # Among names NA is one more, such as Namibia. Elsewhere it says "does not apply".
        others = (each for each in required + optional if each not in (None, NOT_APPLICABLE))
        is_name = name == "location" or any(_is_name(each) for each in others)
        empty = (None,) if is_name else (None, NOT_APPLICABLE)
        needed, allowed = (
            list(dict.fromkeys(_as_r_spells(each) for each in values if each not in empty))
            for values in (required, required + optional)
        )
        return cls(
            needed, allowed, not allowed or any(each in empty for each in required + optional)
        )

    @property
    def are_dates(self) -> bool:
        return bool(self.allowed) and all(map(DATE.fullmatch, self.allowed))


@attrs.frozen(eq=False)
class Task:
    """One target in one output type, as one entry of `model_tasks` defines it.

    Tasks of one entry share their `group`. `keys` are the cells that name the target, `ids` are
    the values of each task id, and `parts` those of `output_type_id`. `round_column` is None if
    the round has a fixed id. `sampling` holds the `output_type_id_params` of samples.
    """

    target: str
    output_type: str
    group: int
    keys: dict[str, list[str]]
    ids: dict[str, Values]
    parts: Values
    sampling: dict[str, Any]
    limits: dict[str, Any]
    time_unit: str | None
    is_type_required: bool
    round_column: str | None
    round_ids: list[str]
    due: dict[str, Any]
    formats: list[str]
    derived: list[str]
    is_compositional: bool
    is_count: bool

    @property
    def is_target_required(self) -> bool:
        return all({*values} & {*self.ids[name].required} for name, values in self.keys.items())

    @functools.cached_property
    def origin_column(self) -> str | None:
        """The task id that dates a forecast, if one does."""
        names = (self.round_column, *_ORIGINS, self.due.get("relative_to"))
        dates = [name for name, values in self.ids.items() if values.are_dates]
        return next((name for name in names if name in dates and name not in _TARGET_DATES), None)

    @functools.cached_property
    def target_column(self) -> str | None:
        """The task id that holds the date forecast, if one does."""
        dates = [name for name, values in self.ids.items() if values.are_dates]
        others = [name for name in dates if name not in (*_ORIGINS, self.origin_column)]
        return next((name for name in (*_TARGET_DATES, *others) if name in dates), None)

    @property
    def share_column(self) -> str | None:
        """The task id, such as a virus's clade, whose values each take a share of one whole."""
        if not self.is_compositional or self.output_type == "pmf":
            return None
        known = {"location", "horizon", "scenario_id", self.round_column, *self.keys}
        names = [name for name in self.ids if name not in known and not self.ids[name].are_dates]
        # Shares add up only if a forecast must give them all.
        names = [name for name in names if len(self.ids[name].required) > 1]
        return names[0] if len(names) == 1 and self.limits.get("maximum") == 1 else None

    @property
    def free_columns(self) -> list[str]:
        """The task ids that follow neither from the round nor from other task ids."""
        fixed = {self.round_column, *self.derived}
        fixed |= {self.target_column} if "horizon" in self.ids else set()
        return [name for name in self.ids if name not in fixed]

    @property
    def compound_columns(self) -> list[str]:
        """The task ids that stay the same along a sample's trajectory.

        By default all do. Version 2 lists the samples' ids, which every task then shares.
        """
        stated = self.sampling.get("compound_taskid_set")
        if stated is None:
            return [] if self.parts.allowed else self.free_columns
        return [name for name in self.free_columns if name in _as_list(stated)]

    @property
    def sample_counts(self) -> tuple[int, int]:
        """The fewest samples that a task may have, and the most."""
        fewest = self.sampling.get("min_samples_per_task") or len(self.parts.required) or 1
        most = self.sampling.get("max_samples_per_task") or len(self.parts.allowed)
        return int(fewest), int(most or max(fewest, USUAL_MOST_SAMPLES))

    @property
    def bounds(self) -> tuple[float, float]:
        """The least value allowed, and the greatest."""
        return self.limits.get("minimum", -math.inf), self.limits.get("maximum", math.inf)

    @property
    def levels(self) -> list[str]:
        """The quantile levels that are required, or else all that are allowed but 0 and 1.

        No quantile loss is proper at those two.
        """
        if not all(map(_NUMBER.fullmatch, self.parts.allowed)):
            return []
        inner = [each for each in self.parts.allowed if 0 < float(each) < 1]
        return sorted(self.parts.required or inner, key=float)

    def is_of_target(self) -> pl.Expr:
        """Whether a row of labels names this target and output type."""
        named = (pl.col(name).is_in(values) for name, values in self.keys.items())
        return pl.all_horizontal(pl.col("output_type") == self.output_type, *named).fill_null(False)

    def admits(self) -> pl.Expr:
        """Whether a row of labels belongs to this task."""
        checks = [self.is_of_target(), pl.col(ROUND).is_in(self.round_ids)]
        for name, values in self.ids.items():
            allowed = pl.col(name).is_in(values.allowed or [NOT_APPLICABLE])
            is_empty = pl.col(name).fill_null(NOT_APPLICABLE) == NOT_APPLICABLE
            checks.append(allowed | is_empty if values.may_be_empty else allowed)
        return pl.all_horizontal(checks).fill_null(False)


def tasks_in(config: Any, submitted: Callable[[], list[str]]) -> Iterator[Task]:
    """Every task in tasks.json, in order. Rounds that list no dates have those `submitted`."""
    numbers = itertools.count()
    for round in config["rounds"]:
        for group, number in zip(round["model_tasks"], numbers, strict=False):
            ids = {name: Values.of(name, entry) for name, entry in group["task_ids"].items()}
            column = round["round_id"] if round["round_id_from_variable"] else None
            if column and not ids[column].allowed:
                ids[column] = Values([], submitted(), may_be_empty=False)
            derived = round.get("derived_task_ids") or config.get("derived_task_ids")
            for target, (output_type, output) in itertools.product(
                group["target_metadata"], group["output_type"].items()
            ):
                listed = output.get("output_type_id") or {}
                listed = _as_thresholds(listed) if output_type == "cdf" else listed
                yield Task(
                    target=str(target["target_id"]),
                    output_type=output_type,
                    group=number,
                    keys=_keys(target, ids),
                    ids=ids,
                    parts=Values.of("output_type_id", listed),
                    sampling=dict(output.get("output_type_id_params") or {}),
                    limits=dict(output["value"]),
                    time_unit=target.get("time_unit"),
                    is_type_required=_is_required(output),
                    round_column=column,
                    round_ids=ids[column].allowed if column else [str(round["round_id"])],
                    due=dict(round.get("submissions_due") or {}),
                    formats=_as_list(round.get("file_format")),
                    derived=_as_list(derived),
                    is_compositional=target.get("target_type") == "compositional",
                    is_count=target.get("target_units") in ("count", "counts"),
                )


def _as_thresholds(entry: dict[str, Any]) -> dict[str, Any]:
    """With numbers in rising order. Labels, such as epiweeks, rise in the order of their list."""
    lists = {key: _as_list(entry.get(key)) for key in ("required", "optional")}
    return {
        key: sorted(each) if all(isinstance(x, int | float) for x in each) else each
        for key, each in lists.items()
    }


def _keys(target: Any, ids: dict[str, Values]) -> dict[str, list[str]]:
    pairs = [pair for each in _as_list(target.get("target_keys")) for pair in each.items()]
    if undefined := [name for name, _ in pairs if name not in ids]:
        raise KeyError(undefined[0])
    if not pairs:  # some hubs leave the keys out, and list their targets' ids in a task id
        label = str(target["target_id"])
        pairs = [(name, label) for name, values in ids.items() if label in values.allowed][:1]
    return {name: list(map(_as_r_spells, _as_list(values))) for name, values in pairs}


def _is_required(output: Any) -> bool:
    """Before version 4, samples say so among their parameters, and others by requiring an id."""
    said = output.get("is_required", (output.get("output_type_id_params") or {}).get("is_required"))
    return bool((output.get("output_type_id") or {}).get("required") if said is None else said)


def _as_list(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [] if given is None else [given]


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and not DATE.fullmatch(value) and not _NUMBER.fullmatch(value)


def _as_r_spells(value: Any) -> str:
    """As R spells a value, since hubValidations compares a file's cells as text."""
    if isinstance(value, bool):
        return str(value).upper()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


@functools.lru_cache(maxsize=2**14)
def normalised(label: str) -> str:
    """A label without what tools change: case, spare zeros, midnight, or how words are joined.

    >>> normalised("01") == normalised("1.0"), normalised("2025-01-04T00:00:00Z"), normalised(" US")
    (True, '2025-01-04', 'us')
    """
    text = label.strip().casefold()
    if _NUMBER.fullmatch(text):
        return repr(round(float(text), _DECIMALS) + 0.0)  # the sum makes -0 into 0
    return _BETWEEN_WORDS.sub(" ", _MIDNIGHT.sub("", text))


def spelt_as(cells: pl.Series, labels: Sequence[str]) -> pl.Series:
    """Cells as text, each respelt as the label that it matches if there is just one.

    NA becomes null, unless it is one of the labels.

    >>> spelt_as(pl.Series(["1", "us", "NA", "XX"]), ["01", "US"]).to_list()
    ['01', 'US', None, 'XX']
    """
    if not cells.dtype.is_numeric() and cells.dtype not in (pl.String, pl.Date):
        cells = as_labels(cells)
    given = cells.unique().drop_nulls()
    wanted = as_labels(given)
    if odd := set(wanted.drop_nulls()).difference(labels):
        keys = list(map(normalised, labels))
        uses = Counter(keys)
        meant = {key: label for key, label in zip(keys, labels, strict=True) if uses[key] == 1}
        respelt = {x: None if x == NOT_APPLICABLE else meant.get(normalised(x), x) for x in odd}
        wanted = pl.Series([respelt.get(text, text) for text in wanted], dtype=pl.String)
    if not len(given) or (cells.dtype == pl.String and wanted.equals(given)):
        return cells.cast(pl.String)
    return cells.replace_strict(given, wanted, default=None, return_dtype=pl.String)


def as_rising_numbers(labels: list[str]) -> list[float]:
    """The labels as numbers if they are numbers that rise, and else nothing."""
    numbers = [float(each) for each in labels] if all(map(_NUMBER.fullmatch, labels)) else []
    return numbers if numbers == sorted(numbers) else []


def as_dates(column: str) -> pl.Expr:
    """A column of labels as dates, with null for any other label."""
    return pl.col(column).str.to_date("%F", strict=False)
