"""What every command shares: `--json`, `--plugin`, and how results and errors come out."""

import atexit
import contextlib
import functools
import gc
import io
import logging
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import click

from marketmix._atomic import is_standard_output
from marketmix._cli.help import GroupedCommand
from marketmix._errors import MarketmixError
from marketmix._report.text import printable

if TYPE_CHECKING:
    from marketmix._report.result import Result


class _BadInput(click.ClickException):
    exit_code = 2


class _WhileCompiling(logging.Handler):
    """Explains the wait once, and once more if it turns out that the code cannot be kept."""

    has_spoken = has_warned = False

    def emit(self, record: logging.LogRecord) -> None:
        obstacle = getattr(record, "obstacle", None)
        if obstacle and not self.has_warned:
            click.echo(printable(f"Compiling on every run, because {obstacle}."), err=True)
            self.has_warned = True
        elif not self.has_spoken:
            click.echo("Compiling for this machine; later runs will start at once.", err=True)
        self.has_spoken = True


@contextlib.contextmanager
def _collecting_garbage_seldom() -> Iterator[None]:
    """Going over the objects of Numba and Polars would take up to a fifth of a short command."""
    from marketmix._plugins import REGISTRY

    thresholds = gc.get_threshold()
    gc.set_threshold(10_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        # Freezing skips the collection at exit, which closes any file that a plugin left open.
        if not REGISTRY.has_run_plugin_code:
            atexit.register(gc.freeze)


def command(body: "Callable[..., Result]") -> click.Command:
    """Make a command of a function that returns a `Result`. It exits 1 if that has `failed`."""

    @click.command(body.__name__, cls=GroupedCommand)
    @click.option("--json", "as_json", is_flag=True, help="Print strict JSON.")
    @click.option(
        "--plugin",
        "plugin_files",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False),
        help="Load plugins from an uninstalled Python file. Repeatable.",
    )
    @functools.wraps(body)
    @_collecting_garbage_seldom()
    def run(as_json: bool, plugin_files: tuple[str, ...], **options: Any) -> None:
        compiling = logging.getLogger("marketmix.compiling")
        compiling.setLevel(logging.INFO)
        compiling.handlers, compiling.propagate = [_WhileCompiling()], False
        try:
            # Whatever a plugin prints must not spoil the JSON.
            with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
                _load(plugin_files, are_listed=body.__name__ == "plugins")
                result = body(**options)
            _print(result, as_json)
        except MarketmixError as error:
            raise _BadInput(
                "\n".join(map(printable, getattr(error, "lines", [str(error)])))
            ) from None
        except BrokenPipeError:
            raise  # Click ends quietly on this one
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise _BadInput(printable(f"{place}{error.strerror or error}.")) from None
        if getattr(result, "failed", False):
            raise SystemExit(getattr(result, "exit_status", 1))

    return run


def make_way_for(path: str, option: str) -> None:
    """If a file is to go to standard output, send the summary to standard error."""
    context = click.get_current_context()
    if is_standard_output(path):
        if context.params["as_json"]:
            raise MarketmixError(
                f"--json and {option} {path} both want standard output. Give {option} a file."
            )
        context.meta["prints_data"] = True


def _load(files: tuple[str, ...], are_listed: bool) -> None:
    from marketmix._plugins import REGISTRY

    for file in files:
        for failure in REGISTRY.load_file(file):
            if not are_listed:
                click.echo(printable(f"Warning: {failure.source}: {failure.reason}"), err=True)


def _print(result: "Result", as_json: bool) -> None:
    from marketmix._report.strict_json import strict_json
    from marketmix._report.terminal import WIDTH, show

    if as_json:
        import json

        click.echo(json.dumps(strict_json(result.to_json()), indent=2, allow_nan=False))
        return
    if text := getattr(result, "text", None):  # it is a file's content, and must not be wrapped
        click.echo(text.encode(), nl=False)
        return
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(stderr=click.get_current_context().meta.get("prints_data", False))
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    show(result._sections(), console)
