"""`reports`: the `--report` option."""

import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.command import make_way_for
from marketmix._report.text import printable

if TYPE_CHECKING:
    from marketmix._report.result import Result


def reports(body: "Callable[..., Result]") -> "Callable[..., Result]":
    """Let a command write its result as a page too. It goes below `reads_forecasts`."""

    @click.option(
        "--report",
        type=click.Path(dir_okay=False),
        metavar="OUT.html",
        help="Also write a page with the tables and plots.",
    )
    @functools.wraps(body)
    def run(report: str | None, **options: Any) -> "Result":
        if report is None:
            return body(**options)
        from marketmix._report.page import require_destination

        if report in ("", "-"):
            raise click.BadParameter("give a file, such as report.html.", param_hint="--report")
        subject = os.path.basename(options.get("scenario") or "")
        if source := options.get("source"):
            source.protect(report)
            subject = options.get("game") or source.name
        make_way_for(report, "--report")
        require_destination(report)  # now, rather than after the work
        result = body(**options)
        result.report(report, f"marketmix {body.__name__}: {subject}".removesuffix(": "))
        click.echo(printable(f"Wrote the report to {report}."), err=True)
        return result

    return run
