"""`marketmix simulate`."""

from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.command import command
from marketmix._cli.learning import jobs_option
from marketmix._cli.report import reports

if TYPE_CHECKING:
    from marketmix._report.result import Result


@command
@reports
@click.argument("scenario", required=False, metavar="[SCENARIO.toml]")
@click.option("--maker", "makers", multiple=True, metavar="SPEC", help="A maker. Repeatable.")
@click.option("--subsidy", type=float, multiple=True, help="Worst-case loss. Repeat to sweep.")
@click.option("--liquidity", type=float, multiple=True, help="In place of --subsidy. Repeatable.")
@click.option("--fee", type=float, multiple=True, help="Share of each payment. Repeat to sweep.")
@click.option("--news", type=float, help="How much evidence arrives while a market is open.")
@click.option("--shocks", type=int, help="The news comes in this many lumps.")
@click.option("--trades", metavar="FILE", help="Replay this log of real trades through each maker.")
@click.option("--target", type=float, help="Name the cheapest subsidy with this price error.")
@click.option("--runs", type=int, help="How many times to play the scenario.")
@click.option("--seed", type=int, help="Seed of the truths, outcomes and traders.")
@jobs_option
def simulate(scenario: str | None, jobs: int | None, **options: Any) -> "Result":
    """Run traders against market makers: what will each cost, and how accurate will it be?

    Give a TOML file or a shipped scenario: basic (the default), sweep, liquidity,
    manipulation, shock, fee or rain. Options replace the scenario's keys.
    """
    from marketmix._simulation.simulate import simulate as run

    keys = {key: value for key, value in options.items() if value not in (None, ())}
    if scenario is None and "trades" not in keys:
        scenario = "basic"
    return run(scenario, n_jobs=jobs, **keys)
