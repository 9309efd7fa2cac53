"""`marketmix mixability`."""

from typing import TYPE_CHECKING

import click

from marketmix._cli.command import command
from marketmix._errors import MarketmixError

if TYPE_CHECKING:
    from marketmix._report.result import Result


@command
@click.option(
    "--loss",
    "losses",
    multiple=True,
    metavar="SPEC",
    help="Repeatable. Default: log, brier, spherical and rps.",
)
@click.option(
    "--entropy", "entropies", multiple=True, metavar="SPEC", help="Repeatable. Default: all."
)
@click.option(
    "--experts", type=int, help="How many experts. Default: an entropy's fixed size, or 2."
)
@click.option("--outcomes", type=int, help="How many outcomes. Default: 2.")
@click.option(
    "--eta",
    type=float,
    help="Show a round in which this rate fails, for one loss and one entropy "
    "(log and shannon unless given).",
)
def mixability(
    losses: tuple[str, ...],
    entropies: tuple[str, ...],
    experts: int | None,
    outcomes: int | None,
    eta: float | None,
) -> "Result":
    """Show the largest safe rate and its regret bound, for losses by entropies."""
    from marketmix._analysis.mixability import mixability_table, witness

    if eta is not None:
        losses, entropies = losses or ("log",), entropies or ("shannon",)
        if len(losses) > 1 or len(entropies) > 1:
            raise MarketmixError("--eta tests one pair: give one --loss and one --entropy.")
        if found := witness(losses[0], entropies[0], eta, experts, outcomes):
            return found
        click.echo(f"eta={eta:g} is safe, so there is no round in which it fails.", err=True)
    return mixability_table(losses, entropies, experts, outcomes)
