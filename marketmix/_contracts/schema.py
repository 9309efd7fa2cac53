"""`Schema`: what a table means, as one value that can be printed, edited and saved."""

import functools
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import attrs

from marketmix._atomic import FilePath
from marketmix._contracts.durations import as_delay, parse_duration, spell_delay
from marketmix._errors import MarketmixError, unknown
from marketmix._report.text import printable

Names = str | Iterable[str] | None  # several may be one string, with commas between

# The fields that name columns. Those of a forecast belong to long tables.
TIMES = ("time", "target_time", "resolved")
OF_A_ROUND = ("round", "series", "unit", "horizon", "key", *TIMES, "observed", "status")
OF_A_FORECAST = (
    "expert",
    "outcome",
    "probability",
    "value",
    "quantile",
    "sample",
    "sd",
    "confidence",
    "withdrawn",
)
# Those of a log of trades, which also has a `time` and an `outcome`.
OF_A_TRADE = (
    *("market", "trader", "answer", "action", "amount", "shares", "paid", "reached"),
    *("id", "redemption", "limit", "fills"),
)
ROLES = (*OF_A_ROUND, *OF_A_FORECAST, *OF_A_TRADE)
WITHIN_A_ROUND = ("expert", "outcome", "quantile", "sample")  # what tells a round's rows apart
MAY_BE_SEVERAL = ("round", "series", "unit", "key", "time", "observed", "sample")
# The other fields that only a log has.
OF_A_LOG = (
    "sale",
    "in_cents",
    "yes_prices",
    "newest_first",
    "binary",
    "sum_to_one",
    "skip",
    "only",
)

CHOICES = {
    "kind": ("probabilities", "numbers", "quantiles", "samples", "trades"),
    "repeats": ("error", "revision", "round"),
    "odds_format": ("decimal", "american", "fractional"),
    "margin": ("scale", "shin", "power"),
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": ("point", "comma"),
}


class ForecastColumn(NamedTuple):
    """A column of forecasts. In a long table, which names the experts elsewhere, it has none."""

    heading: str
    expert: str = ""
    outcome: str | None = None
    level: float | None = None
    sample: str | None = None
    statistic: str | None = None  # "mean" or "sd", of a normal distribution


@functools.lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """A column's name without its case, spaces and punctuation.

    >>> folded(" Forecast_Date") == folded("forecast date")
    True
    """
    return re.sub(r"[\s_.-]+", "", name.casefold())


def as_names(given: Any) -> tuple[str, ...]:
    """Names from a list, or from text with commas between them. True stands for every name."""
    if given is None or isinstance(given, bool):
        return ("*",) if given else ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = str(given).split(",")
    return tuple(name for each in given if (name := str(each).strip()))


def _role(given: Any) -> tuple[str, ...] | None:
    return None if given is None else as_names(given)


def _choice() -> Any:
    def check(schema: Any, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value not in (None, *CHOICES[field.name]):
            raise unknown(field.name.replace("_", " "), value, CHOICES[field.name])

    return attrs.field(default=None, validator=check)


def _flag(default: bool | None) -> Any:
    def check(schema: Any, field: "attrs.Attribute[Any]", value: Any) -> None:
        if value not in (default, True, False):
            raise MarketmixError(f"{field.name} must be true or false, not {value!r}.")

    return attrs.field(default=default, validator=check)


def _text() -> Any:
    return attrs.field(default=None, converter=attrs.converters.optional(str))


def _step(given: Any) -> str | None:
    if given is None:
        return None
    if not (step := parse_duration(str(given))) or not step.size:
        raise MarketmixError(
            f"--horizon-step is a length such as 1h, 1d, 1w or 1mo, or a number, not {given!r}."
        )
    return str(step)


def _delay(given: Any) -> int | str | None:
    return spell_delay(as_delay(given))


def _time_of_day(given: Any) -> str | None:
    if given is None:
        return None
    clock = re.fullmatch(r"([01]?\d|2[0-3]|24(?!:(?!00)))(?::([0-5]\d))?(?::00)?", str(given))
    if not clock:
        raise MarketmixError(f"--day-ahead is a time of day, from 00:00 to 24:00, not {given!r}.")
    return f"{clock[1]:0>2}:{clock[2] or '00'}"


def _forecast_columns(given: Any) -> tuple[ForecastColumn, ...]:
    if isinstance(given, tuple) and all(isinstance(each, ForecastColumn) for each in given):
        return given
    try:
        columns = []
        for heading, meaning in given.items():
            parts = {"expert": meaning} if isinstance(meaning, str) else meaning
            _, expert, outcome, level, sample, statistic = ForecastColumn(heading, **parts)
            outcome, sample = (None if each is None else str(each) for each in (outcome, sample))
            level = None if level is None else float(level)
            columns.append(
                ForecastColumn(str(heading), str(expert), outcome, level, sample, statistic)
            )
    except (TypeError, ValueError, AttributeError):
        raise MarketmixError(
            'forecasts must give each heading its expert, as in a = "arima", and any outcome or '
            'level, as in a_q10 = { expert = "arima", level = 0.1 }.'
        ) from None
    return tuple(columns)


@attrs.frozen(kw_only=True, repr=False)
class Schema:
    """What a table means: the role of each column, the kind of forecast, and the timing.

    `read_forecasts` fills in whatever a schema leaves out, and keeps the result as the forecasts'
    `schema`. Its `str` is TOML, with these parameters as the keys. A role takes a heading, or ""
    for none, and holds a tuple of them.

    Parameters
    ----------
    kind
        "numbers", "probabilities", "quantiles" or "samples", or "trades" for `read_trades`.
    observed, status
        The column of what happened, and one that may say that a round was annulled.
    round, series, unit, horizon, key
        The columns that name a round, give it a learner of its own, say what it is about, say how
        far ahead it looks, and tell it from others at its time.
    repeats
        What a round that comes again is: an "error", a "revision", or another "round".
    time, target_time, resolved
        The columns that say when a forecast was made, what time it is for, and when its outcome
        became known. Without `resolved`, that is the target time.
    horizon_step
        The length of one step of the horizon, which gives the second time if a table has only one.
    day_ahead
        The time of day, such as "12:00", at which all of the next day's forecasts are made.
    delay
        How late an outcome comes where no column says: a number of rounds, or a duration.
    known_at_cutoff
        Whether a forecast has seen the outcome whose target time is its own time.
    expert, outcome, probability, value, quantile, confidence, withdrawn
        In a long table, the columns that say who forecast, which outcome a probability is of, the
        probability, the number, its level, how much it counts, and when it ceased to stand.
    sample, sd
        In a long table, the column that names each draw, or that gives the standard deviation of a
        normal distribution whose mean is the `value`.
    market, trader, answer, action, amount, shares, paid, reached
        In a log of trades, the columns that name the market, the trader and any answer whose yes
        or no is traded; say whether it is a purchase or a sale; and give the money, the shares,
        the price paid for each, and the price that the trade left.
    id, redemption, limit, fills
        In a log, the columns that name a trade, mark a redemption, give a limit order's price, and
        list its fills as Manifold does.
    sale, in_cents, yes_prices, newest_first, binary, sum_to_one, skip, only
        As for `read_trades`.
    required
        Columns without which a row is skipped.
    outcomes, own_outcomes
        The outcomes that all rounds share, in order; or whether each has only those that it lists.
    odds, odds_format, margin, percent
        As for `read_forecasts`.
    experts, exclude, benchmark
        Who alone is pooled, who is left out, and who is scored but not pooled: names or patterns.
    pooled
        Experts whom a stream already has. A heading that is one's name is that expert's column.
    keep, ignore
        Columns to carry into the output, and columns that play no part: names or patterns.
    level_pattern
        A regular expression for headings of quantiles. Its groups are `expert`, and either `level`
        or an interval's `coverage` and `side`.
    sample_pattern
        One for headings of draws. Its groups are `expert` and `sample`, and both may be left out.
    sample_count
        The number of draws that every forecast is brought to. The default is the most that any has.
    date_order, decimal, encoding, sheet
        How the file was saved.
    forecasts
        For each column of a wide table's forecasts, its expert and any `outcome`, `level`,
        `sample` or `statistic` ("mean" or "sd").

    Examples
    --------
    >>> print(Schema(observed="sold", time="day", forecasts={"a": "arima"}))
    observed = "sold"
    time = "day"
    <BLANKLINE>
    [forecasts]
    a = "arima"
    <BLANKLINE>
    """

    kind: str | None = _choice()
    # A role is None until it is said, and empty if it is said that no column has it.
    observed: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    status: tuple[str, ...] | None = attrs.field(default=None, converter=_role)

    round: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    series: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    unit: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    horizon: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    key: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    repeats: str | None = _choice()

    time: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    target_time: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    resolved: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    horizon_step: str | None = attrs.field(default=None, converter=_step)
    day_ahead: str | None = attrs.field(default=None, converter=_time_of_day)
    delay: int | str | None = attrs.field(default=None, converter=_delay)
    known_at_cutoff: bool | None = _flag(None)

    expert: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    outcome: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    probability: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    value: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    quantile: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    sample: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    sd: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    confidence: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    withdrawn: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    required: tuple[str, ...] = attrs.field(default=(), converter=as_names)

    market: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    trader: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    answer: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    action: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    amount: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    shares: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    paid: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    reached: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    id: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    redemption: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    limit: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    fills: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    sale: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    in_cents: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    yes_prices: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    newest_first: bool | None = _flag(None)
    binary: bool = _flag(False)
    sum_to_one: tuple[str, ...] | None = attrs.field(default=None, converter=_role)
    skip: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    only: tuple[str, ...] = attrs.field(default=(), converter=as_names)

    outcomes: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    own_outcomes: bool | None = _flag(None)
    odds: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    odds_format: str | None = _choice()
    margin: str | None = _choice()
    percent: bool = _flag(False)

    experts: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    exclude: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    benchmark: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    pooled: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    keep: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    ignore: tuple[str, ...] = attrs.field(default=(), converter=as_names)
    level_pattern: str | None = _text()
    sample_pattern: str | None = _text()
    sample_count: int | None = None

    date_order: str | None = _choice()
    decimal: str | None = _choice()
    encoding: str | None = _text()
    sheet: str | None = _text()

    forecasts: tuple[ForecastColumn, ...] = attrs.field(default=(), converter=_forecast_columns)

    def __str__(self) -> str:
        return as_toml(self)

    def __repr__(self) -> str:
        said = (f"{name}={value!r}" for name, value in self.to_dict().items())
        return f"Schema({', '.join(said)})"

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a schema from a TOML file, such as `marketmix inspect` prints.

        Parameters
        ----------
        path
            The file.
        """
        return cls._of(read_toml(path), os.fspath(path))

    def to_dict(self) -> dict[str, Any]:
        """What the schema says, as plain data that `Schema` takes back as keywords."""
        plain: dict[str, Any] = {}
        for name, value in said_in(self).items():
            if name == "forecasts":
                value = {column.heading: _meaning(column) for column in value}
            elif name == "odds" and value == ("*",):
                value = True
            elif isinstance(value, tuple):
                is_one = len(value) < 2 and "," not in "".join(value)
                value = "".join(value) if is_one else list(value)
            plain[name] = value
        return plain

    @classmethod
    def _of(cls, keys: Mapping[str, Any], source: str) -> Self:
        """A schema from a file's keys. An error names the `source`."""
        try:
            if strangers := [name for name in keys if name not in FIELDS]:
                raise unknown("key", strangers[0], FIELDS)
            return cls(**keys)
        except MarketmixError as error:
            raise MarketmixError(f"{source}: {error}") from None

    def _columns(self, *roles: str) -> list[str]:
        """The columns in any of these roles, each once."""
        return list(dict.fromkeys(name for role in roles for name in getattr(self, role) or ()))

    @property
    def _is_long(self) -> bool:
        return bool(self.sample) or not self._has_expert_columns

    @property
    def _has_spreads(self) -> bool:
        """Whether any forecast is a mean with a standard deviation."""
        return bool(self.sd) or any(each.statistic for each in self.forecasts)

    @property
    def _has_expert_columns(self) -> bool:
        """Whether headings name the experts, as in a wide table or one with a row for each draw."""
        return not (self.expert or self.probability or self.value)

    @property
    def _round_key(self) -> list[str]:
        """The columns that identify a round."""
        when = ("time", "target_time") if self.time or self.target_time else ("resolved",)
        return self._columns(
            *(["round"] if self.round else when), "series", "unit", "horizon", "key"
        )


FIELDS = attrs.fields_dict(Schema)


def said_in(schema: Schema) -> dict[str, Any]:
    """The fields that are not at their defaults."""
    values = {name: getattr(schema, name) for name in FIELDS}
    return {name: value for name, value in values.items() if value != FIELDS[name].default}


def without(schema: Schema, columns: Iterable[str]) -> Schema:
    """The schema with nothing said about these columns."""
    gone, said = set(map(folded, columns)), said_in(schema)
    for role in (*ROLES, "ignore"):
        if said.get(role):
            said[role] = [name for name in said[role] if folded(name) not in gone] or None
    said["forecasts"] = tuple(each for each in schema.forecasts if folded(each.heading) not in gone)
    return Schema(**said)


def overridden(schema: Schema, options: Schema) -> Schema:
    """The schema with the options in its place. A column that they move loses its old role."""
    changes = {name: new for name, new in said_in(options).items() if new != getattr(schema, name)}
    moved = [role for role in ROLES if role in changes and role not in ("round", "key")]
    said = said_in(without(schema, [*options._columns(*moved), *options.ignore]))
    of_the_kind = {"kind", "outcomes", "quantile", "odds", "sample", "sd", "sample_pattern"}
    if of_the_kind & changes.keys() and (schema.forecasts or schema.sd):
        said.pop("forecasts", None)
        said.pop("kind", None)
        said.pop("sd", None)
    if "round" in changes:
        said.pop("repeats", None)
    if "outcomes" in changes:
        said.pop("own_outcomes", None)
    ignored = (*(said.get("ignore") or ()), *options.ignore)
    said |= said_in(options)
    said["ignore"] = tuple(dict.fromkeys(ignored))
    return Schema(**said)


def read_toml(path: FilePath) -> dict[str, Any]:
    """The keys of a TOML file."""
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise MarketmixError(f"{path} cannot be read as TOML in UTF-8: {reason}.") from None


def read_registered(path: Path) -> tuple[Schema, list[list[str]]]:
    """A producer's schema, and its signatures: lists of headings by which its tables are known."""
    keys = read_toml(path)
    signatures = keys.pop("signatures", [])
    if not isinstance(signatures, list) or not all(isinstance(x, list) for x in signatures):
        raise MarketmixError(f"{path}: signatures must be a list of lists of headings.")
    return Schema._of(keys, str(path)), [list(map(str, each)) for each in signatures]


def as_toml(schema: Schema, comments: Mapping[str, str] = {}) -> str:
    """The schema as TOML, with any comment after the line of its key."""
    keys = schema.to_dict()
    forecasts = keys.pop("forecasts", {})
    lines = [
        f"{name} = {_toml(value)}" + (f"  # {comments[name]}" if name in comments else "")
        for name, value in keys.items()
    ]
    if forecasts:
        lines += ["", "[forecasts]"]
        lines += [f"{_toml_key(name)} = {_toml(meaning)}" for name, meaning in forecasts.items()]
    return "\n".join([*lines, ""])


def _meaning(column: ForecastColumn) -> Any:
    parts = {name: each for name, each in column._asdict().items() if each not in (None, "")}
    del parts["heading"]
    return column.expert if list(parts) == ["expert"] else parts


def _toml_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{name} = {_toml(each)}' for name, each in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    text = value.replace("\\", "\\\\").replace('"', '\\"')
    # Escaped, a heading's control characters cannot drive a terminal either.
    letters = (each if printable(each) == each else f"\\u{ord(each):04x}" for each in text)
    return f'"{"".join(letters)}"'
