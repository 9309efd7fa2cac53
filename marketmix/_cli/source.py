"""`reads_forecasts`: the arguments and options with which a command takes people's files."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.help import GroupedOption
from marketmix._errors import MarketmixError

if TYPE_CHECKING:
    from marketmix._contracts.schema import Schema
    from marketmix._data.forecasts import Forecasts
    from marketmix._report.result import Result


def _commas(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | None:
    return ",".join(given) if given else None


def _all_or_none(context: click.Context, option: click.Parameter, given: Any) -> Any:
    return given or None


_NAMES = {"multiple": True, "callback": _commas, "metavar": "NAMES"}
_COLUMN = {"metavar": "COLUMN"}
_FLAG = {"is_flag": True}


def _choice(*words: str) -> dict[str, Any]:
    return {"type": click.Choice(words)}


# By the heading that they have in a command's help.
_GROUPS: dict[str, dict[str, tuple[dict[str, Any], str]]] = {
    "What the table means": {
        "schema": ({"metavar": "FILE|NAME"}, "A TOML file from `inspect`, or a producer's name."),
        "kind": (
            _choice("probabilities", "numbers", "quantiles", "samples", "trades"),
            "What the table holds.",
        ),
        "observed": (_COLUMN, "What happened."),
        "truth": (
            {"multiple": True, "callback": _all_or_none, "metavar": "FILE"},
            "Outcomes in a file of their own. Repeatable.",
        ),
        "sample-pattern": ({"metavar": "REGEX"}, "The headings of draws: '(?P<expert>.+)_r\\d+'."),
        "keep": (_NAMES, "Carry these columns into the output."),
        "ignore": (_NAMES, "Give these columns no part."),
    },
    "Who is pooled": {
        "experts": (_NAMES, "Pool only these: names or patterns, with commas between."),
        "exclude": (_NAMES, "Leave these experts out."),
        "benchmark": (_NAMES, "Score these without pooling them."),
    },
    "What a round is": {
        "round": (_COLUMN, "Its name; several columns may be given."),
        "key": (_NAMES | _COLUMN, "What tells it from others at its time."),
        "series": (_COLUMN, "Run one learner for each value."),
        "unit": (_COLUMN, "What it is about, such as a store; rules are told."),
        "repeats": (_choice("error", "revision", "round"), "What it means if it comes again."),
    },
    "Timing": {
        "time": (_COLUMN, "When the forecast was made."),
        "target-time": (_COLUMN, "The time that it is for."),
        "resolved": (_COLUMN, "When the outcome became known."),
        "horizon": (
            _NAMES | _COLUMN,
            "How far ahead a round looks. Hub: the horizons to read. Default: all from 0 up.",
        ),
        "horizon-step": ({"metavar": "LENGTH"}, "One step of the horizon: 1h, 1d, 1w, 1mo."),
        "day-ahead": ({"metavar": "HH:MM"}, "Each day was forecast at this time the day before."),
        "as-of": ({"metavar": "TIME"}, "Read the table as it stood then."),
    },
    "Long tables": {
        "expert": (_COLUMN, "Who made the forecast."),
        "outcome": (_COLUMN, "Which outcome a probability is of."),
        "probability": (_COLUMN, "The probability."),
        "value": (_COLUMN, "The number forecast."),
        "quantile": (_COLUMN, "The quantile's level."),
        "sample": (_COLUMN, "Which draw or ensemble member it is."),
        "sd": (_COLUMN, "The standard deviation, if the number is a normal's mean."),
        "confidence": (_COLUMN, "How much a forecast counts, 0 to 1."),
    },
    "Probabilities and odds": {
        "outcomes": (_NAMES, "The outcomes, in order."),
        "own-outcomes": (_FLAG, "Each round has only the outcomes that it lists."),
        "percent": (_FLAG, "The probabilities are percentages."),
        "odds": (
            _NAMES | {"is_flag": False, "flag_value": "*", "metavar": "[NAMES]"},
            "The numbers are odds, from these bookmakers or all.",
        ),
        "odds-format": (
            _choice("decimal", "american", "fractional"),
            "How the odds are written, if the file leaves a doubt.",
        ),
        "margin": (
            _choice("scale", "shin", "power"),
            "How to remove a bookmaker's margin. Default: scale.",
        ),
    },
    "How the file was saved": {
        "date-order": (_choice("dmy", "mdy", "ymd"), "How to read 01/02/2024."),
        "decimal": (_choice("point", "comma"), "The decimal mark, for 1,234."),
        "encoding": ({"metavar": "NAME"}, "If not Unicode or Windows-1252."),
        "sheet": ({"metavar": "NAME"}, "The workbook's sheet."),
    },
    "Forecast hubs": {
        "target": ({"metavar": "NAME"}, "The target."),
        "output-type": (_choice("pmf", "quantile", "mean", "median"), "The output type."),
        "reference-date": ({"metavar": "DATE"}, "The last round to read. Default: the latest."),
        "model-id": ({"metavar": "TEAM-MODEL"}, "The output model, which is never pooled."),
        "designated": (_FLAG, "Pool only the models that teams have designated."),
        "hub-team": (_NAMES | {"metavar": "TEAM"}, "The team whose models are the hub's own."),
    },
}
_OF_OUTCOMES = re.compile(r"Unknown (observed )?outcome |--outcomes")
_HUB_FILE = re.compile(r"((\d{4}-\d\d-\d\d)|\w+)-([^-.]+-[^-.]+)(\.\w+)+")


class Source:
    """A command's files, and the options that say how to read them."""

    def __init__(self, files: tuple[str, ...], options: dict[str, Any]) -> None:
        self.files, self.options = files, options

    @property
    def name(self) -> str:
        """For a title."""
        if not self.files:
            return "Seattle rain (demo)"
        first, more = self.files[0], len(self.files) - 1
        name = "standard input" if first == "-" else os.path.basename(os.path.abspath(first))
        return f"{name} and {more} more" if more else name

    @property
    def is_hub(self) -> bool:
        return len(self.files) == 1 and os.path.isdir(self.files[0])

    @functools.cached_property
    def forecasts(self) -> "Forecasts":
        from marketmix import _io

        return (
            _io.read_forecasts(self.files, **self.options) if self.files else _io.demo_forecasts()
        )

    def first_batch(self) -> "Forecasts":
        """Read the batch that starts a state. A stop offers only what a stream can take."""
        from marketmix._io.inference.draft import UnclearTableError

        try:
            return self.forecasts
        except UnclearTableError as error:
            doubts = [each.for_a_stream() for each in error.doubts]
            raise UnclearTableError.of(doubts, error.draft) from None

    def read_like(self, schema: "Schema", state: str) -> "Forecasts":
        """Read a batch by a state's schema, since a few rows alone may look otherwise."""
        from marketmix import _io

        if not self.files:
            return self.forecasts
        options: dict[str, Any] = {"schema": schema, "partial": True, **self.options}
        try:
            return _io.read_forecasts(self.files, **options)
        except MarketmixError as error:
            is_of_outcomes = schema.outcomes and _OF_OUTCOMES.search(str(error))
            if not is_of_outcomes or "outcomes" in self.options:
                raise
            raise MarketmixError(
                f"{error} The outcomes were fixed when {state} was started; to change them, start "
                "a new state with --outcomes, --own-outcomes or --kind."
            ) from None

    def protect(self, out: str) -> None:
        """Refuse a path that is one of the input files."""
        if out != "-" and os.path.isfile(out):
            for file in (
                *self.files,
                *self.options.get("truth", ()),
                self.options.get("schema", ""),
            ):
                if os.path.exists(file) and os.path.samefile(out, file):
                    raise MarketmixError(f"{out} is an input file. Write to another path.")


def reads_forecasts(body: "Callable[..., Result]") -> "Callable[..., Result]":
    """Give a command FILES, `--demo` and the reading options, and pass it a `source` for them."""

    @functools.wraps(body)
    def run(files: tuple[str, ...], demo: bool, **options: Any) -> "Result":
        names = (name.replace("-", "_") for group in _GROUPS.values() for name in group)
        reading = {name: options.pop(name) for name in names}
        given = {name: value for name, value in reading.items() if value not in (None, False)}
        if demo and options.get("game"):
            raise MarketmixError("Give --demo or --game, not both.")
        own = "--demo" if demo else options.get("game") and "--game"
        source = _no_files(own, files, given) if own else _read(files, given, options.get("output"))
        if files and options.get("delay") is not None:  # either says what the table may not
            source.options["delay"] = options["delay"]
        elif files and options.get("sequential"):
            source.options["delay"] = 0
        return body(source=source, **options)

    # Click lists parameters in reverse, and these belong after the command's own.
    own = run.__dict__.pop("__click_params__", [])
    for heading, group in reversed(_GROUPS.items()):
        for name, (settings, text) in reversed(group.items()):
            click.option(f"--{name}", cls=GroupedOption, heading=heading, help=text, **settings)(
                run
            )
    run.__dict__["__click_params__"] += own
    click.option("--demo", is_flag=True, help="Use six forecasters of Seattle's rain.")(run)
    return click.argument("files", nargs=-1, type=click.Path(allow_dash=True))(run)


def _no_files(flag: str, files: tuple[str, ...], options: dict[str, Any]) -> Source:
    if files or options:
        extra = files[0] if files else f"--{next(iter(options)).replace('_', '-')}"
        raise MarketmixError(f"{flag} brings its own data, so {extra} does not go with it.")
    return Source((), {})


def _read(files: tuple[str, ...], options: dict[str, Any], output: str | None) -> Source:
    if not files:
        raise MarketmixError("Give a file of forecasts, a hub's folder, or --demo.")
    source = Source(files, options)
    if output and source.is_hub:
        source.options = _implied_by(Path(output).absolute(), Path(files[0])) | options
    return source


def _implied_by(output: Path, hub: Path) -> dict[str, str]:
    """The round and the model that a submission's path names."""
    from marketmix._io.hub.config import Hub

    named = _HUB_FILE.fullmatch(output.name)
    opened = Hub.at(hub)
    if named and (named[2] or named[1] in opened.round_ids):
        return {"reference_date": named[1], "model_id": named[3]}
    is_among_models = output.resolve().parent == opened.model_folder.resolve()
    if is_among_models or output.parent.name == "model-output":
        return {"model_id": output.name}
    return {}
