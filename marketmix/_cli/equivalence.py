"""`marketmix equivalence`."""

from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.command import command
from marketmix._cli.learning import delay_option, prior_option, sequential_option
from marketmix._cli.report import reports
from marketmix._cli.source import Source, reads_forecasts

if TYPE_CHECKING:
    from marketmix._report.result import Result


@command
@reads_forecasts
@reports
@click.option("--entropy", default="shannon", metavar="SPEC", help="Default: shannon.")
@click.option(
    "--loss", metavar="SPEC", help="Default: log. Numbers need a range: square(low=0, high=100)."
)
@click.option(
    "--eta",
    type=float,
    metavar="RATE",
    help="The rate, and 1/liquidity. Default: the largest safe one, or else Shannon's.",
)
@sequential_option
@delay_option
@prior_option
def equivalence(source: Source, **options: Any) -> "Result":
    """Check that Bayes, the GAA and a market maker agree.

    Exits 1 if an identity that should hold does not.
    """
    from marketmix._analysis import equivalence

    return equivalence.equivalence(source.forecasts, **options)
