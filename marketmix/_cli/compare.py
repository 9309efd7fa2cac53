"""`marketmix compare`."""

from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.command import command
from marketmix._cli.learning import delay_option, jobs_option, prior_option, sequential_option
from marketmix._cli.report import reports
from marketmix._cli.source import Source, reads_forecasts

if TYPE_CHECKING:
    from marketmix._report.result import Result


@command
@reads_forecasts
@reports
@click.option("--rule", "rules", multiple=True, metavar="SPEC", help="A rule to run. Repeatable.")
@click.option("--loss", "losses", multiple=True, metavar="SPEC", help="A loss. Repeatable.")
@sequential_option
@delay_option
@prior_option
@click.option("--hindsight", is_flag=True, help="Add the best fixed blends in hindsight.")
@click.option(
    "--switches",
    type=click.IntRange(0),
    metavar="M",
    help="Add the best sequence of experts with at most M switches.",
)
@jobs_option
def compare(
    source: Source,
    rules: tuple[str, ...],
    losses: tuple[str, ...],
    jobs: int | None,
    **options: Any,
) -> "Result":
    """Backtest combination rules side by side."""
    from marketmix._analysis import comparison

    return comparison.compare(
        source.forecasts, rules or None, losses or None, n_jobs=jobs, **options
    )
