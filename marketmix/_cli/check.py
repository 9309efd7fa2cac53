"""`marketmix check`."""

import contextlib
import sys
from typing import TYPE_CHECKING

import click

from marketmix._cli.command import command

if TYPE_CHECKING:
    from marketmix._report.result import Result


@command
@click.argument("spec")
@click.option(
    "--family",
    metavar="FAMILY",
    help="entropy, loss, rule, maker or trader. Default: each that has the name.",
)
def check(spec: str, family: str | None) -> "Result":
    """Test a plugin against its contract. Exits 1 if a check fails."""
    from marketmix import testing

    with contextlib.redirect_stdout(sys.stderr):  # work in progress tends to print
        return testing.check(spec, family)
