"""`reads_forecasts`: the arguments and options with which a command takes people's files."""

import functools
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from marketmix._errors import MarketmixError

if TYPE_CHECKING:
    from marketmix._arrays import Floats
    from marketmix._display.result import Result
    from marketmix._engine.forecasts import Forecasts


def _commas(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | None:
    return ",".join(given) or None


_NAMES = {"multiple": True, "callback": _commas, "metavar": "NAMES"}
_COLUMN = {"metavar": "COLUMN"}
_OPTIONS: dict[str, tuple[dict[str, Any], str]] = {
    "experts": (_NAMES, "Pool only these: names or patterns, with commas between."),
    "exclude": (_NAMES, "Leave these experts out."),
    "benchmark": (_NAMES, "Score these without pooling them."),
    "outcomes": (_NAMES, "The outcomes, in order."),
    "odds": (
        _NAMES | {"is_flag": False, "flag_value": "*", "metavar": "[NAMES]"},
        "The numbers are decimal odds, from these bookmakers or all.",
    ),
    "percent": ({"is_flag": True}, "The probabilities are percentages."),
    "kind": ({"type": click.Choice(["probabilities", "numbers"])}, "What the forecasts are."),
    "keep": (_NAMES, "Carry these columns into the output."),
    "observed": (_COLUMN, "What happened."),
    "round": (_COLUMN, "What was forecast; several columns may be given."),
    "time": (_COLUMN, "When the forecast was made."),
    "resolved": (_COLUMN, "When the outcome became known."),
    "series": (_COLUMN, "Run one learner for each value."),
    "expert": (_COLUMN, "Long table: who made the forecast."),
    "outcome": (_COLUMN, "Long table: which outcome a probability is of."),
    "probability": (_COLUMN, "Long table: the probability."),
    "value": (_COLUMN, "Long table: the number forecast."),
    "quantile": (_COLUMN, "Long table: the quantile's level."),
    "confidence": (_COLUMN, "Long table: how much a forecast counts, 0 to 1."),
    "date-order": ({"type": click.Choice(["dmy", "mdy"])}, "How to read 01/02/2024."),
    "decimal": ({"type": click.Choice(["point", "comma"])}, "The decimal mark, for 1,234."),
    "encoding": ({"metavar": "NAME"}, "If not Unicode or Windows-1252."),
    "sheet": ({"metavar": "NAME"}, "The workbook's sheet."),
    "target": ({"metavar": "NAME"}, "Hub: the target."),
    "output-type": ({"type": click.Choice(["pmf", "quantile"])}, "Hub: the output type."),
    "horizon": (_NAMES | {"metavar": "STEPS"}, "Hub: these horizons. Default: all from 0 up."),
    "reference-date": ({"metavar": "DATE"}, "Hub: the last round to read. Default: the latest."),
    "model-id": ({"metavar": "TEAM-MODEL"}, "Hub: the output model, which is never pooled."),
}
_HUB_FILE = re.compile(r"(\d{4}-\d\d-\d\d)-([^-.]+-[^-.]+)\.\w+")


class Source(NamedTuple):
    """A command's forecasts, a name for titles, and the way to write their combination."""

    forecasts: "Forecasts"
    name: str
    files: tuple[str, ...] = ()
    model_id: str | None = None

    def write(self, out: str | None, forecasts: "Forecasts", predictions: "Floats") -> str:
        """Write a table, or a hub's submission, and say where.

        Without `out`, a table goes to standard output and a submission to the current folder.
        """
        from marketmix import _files

        if not _is_hub(self.files):
            self.protect(out)
            return _files.write_forecasts(out or "-", forecasts, predictions)
        return _files.write_hub(
            out or ".", forecasts, predictions, hub=self.files[0], model_id=self.model_id
        )

    def protect(self, out: str | None) -> None:
        """Refuse a path that is one of the input files."""
        if out and out != "-" and os.path.isfile(out):
            for file in self.files:
                if file != "-" and os.path.samefile(out, file):
                    raise MarketmixError(f"{out} is an input file. Write to another path.")


def reads_forecasts(body: "Callable[..., Result]") -> "Callable[..., Result]":
    """Give a command FILES, `--demo` and the reading options, and pass it a `source` for them."""

    @functools.wraps(body)
    def run(files: tuple[str, ...], demo: bool, **options: Any) -> "Result":
        reading = {name: options.pop(name) for name in (key.replace("-", "_") for key in _OPTIONS)}
        given = {name: value for name, value in reading.items() if value not in (None, False)}
        output, state = options.get("output"), options.get("state")
        source = _demo(files, given) if demo else _read(files, given, output, state)
        return body(source=source, **options)

    # Click lists parameters in reverse, and these belong after the command's own.
    own = run.__dict__.pop("__click_params__", [])
    for name, (settings, text) in reversed(_OPTIONS.items()):
        click.option(f"--{name}", help=text, **settings)(run)
    run.__dict__["__click_params__"] += own
    click.option("--demo", is_flag=True, help="Use six forecasters of Seattle's rain.")(run)
    return click.argument("files", nargs=-1, type=click.Path(allow_dash=True))(run)


def _is_hub(files: tuple[str, ...]) -> bool:
    return len(files) == 1 and os.path.isdir(files[0])


def _demo(files: tuple[str, ...], options: dict[str, Any]) -> Source:
    from marketmix._files import demo_forecasts

    if files or options:
        extra = files[0] if files else f"--{next(iter(options)).replace('_', '-')}"
        raise MarketmixError(f"--demo brings its own data, so {extra} does not go with it.")
    return Source(demo_forecasts(), "Seattle rain (demo)")


def _read(
    files: tuple[str, ...], options: dict[str, Any], output: str | None, state: str | None = None
) -> Source:
    if not files:
        raise MarketmixError("Give a file of forecasts, a hub's folder, or --demo.")
    from marketmix._files import read_forecasts

    if output and _is_hub(files):
        path = Path(output).absolute()
        if named := _HUB_FILE.fullmatch(path.name):
            options = {"reference_date": named[1], "model_id": named[2]} | options
        elif path.parent.name == "model-output":
            options = {"model_id": path.name} | options
    name = "standard input" if files[0] == "-" else os.path.basename(os.path.abspath(files[0]))
    name += f" and {len(files) - 1} more" if len(files) > 1 else ""
    is_piece = state is not None and os.path.exists(state) and not _is_hub(files)
    implied = _implied_by(state, options) if state and is_piece else {}
    try:
        forecasts = read_forecasts(files, **implied, **options)
    except MarketmixError as error:
        if "outcomes" not in implied or "outcome" not in str(error):
            raise
        raise MarketmixError(
            f"{error} The outcomes were fixed when {state} was started; to change them, start a "
            "new state with --outcomes or --kind."
        ) from None
    return Source(forecasts, name, files, options.get("model_id"))


def _implied_by(state: str, options: dict[str, Any]) -> dict[str, Any]:
    """The options that read a piece as the earlier ones were: a few rows may look otherwise."""
    from marketmix._engine.saving import saved_space

    space, implied = saved_space(state), dict[str, Any](partial=True)
    if space.kind == "numbers" and not {"kind", "outcomes", "odds"} & {*options}:
        implied["kind"] = "numbers"
    if space.outcomes and "outcomes" not in options and options.get("kind") != "numbers":
        implied["outcomes"] = space.outcomes
    return implied
