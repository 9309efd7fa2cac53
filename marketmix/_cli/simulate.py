"""`marketmix simulate`."""

from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.command import command
from marketmix._cli.learning import jobs_option
from marketmix._cli.log_options import OF_A_LOG, OF_ANY_TABLE, log_options, taken_from
from marketmix._cli.report import reports
from marketmix._errors import MarketmixError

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
@click.option("--trades", multiple=True, metavar="FILE", help="A log to replay. Repeat for pages.")
@click.option(
    "--schema", metavar="FILE|NAME", help="A TOML file from `inspect`, or a venue's name."
)
@click.option("--target", type=float, help="Name the cheapest subsidy with this price error.")
@click.option("--runs", type=int, help="How many times to play the scenario.")
@click.option("--seed", type=int, help="Seed of the truths, outcomes and traders.")
@jobs_option
@log_options(OF_A_LOG | OF_ANY_TABLE)
def simulate(scenario: str | None, jobs: int | None, **options: Any) -> "Result":
    """Run traders against market makers: what will each cost, and how accurate will it be?

    Give a TOML file or a shipped scenario: basic (the default), sweep, manipulation, shock, fee
    or rain. Options replace the scenario's keys.
    """
    from marketmix._simulation.simulate import simulate as run

    reading = taken_from(options, OF_A_LOG | OF_ANY_TABLE)
    keys = {key: value for key, value in options.items() if value not in (None, ())}
    if scenario is None and "trades" not in keys:
        scenario = "basic"
    if reading:
        keys |= _with_log_read(scenario, keys, reading)
    return run(scenario, n_jobs=jobs, **keys)


def _with_log_read(path: str | None, keys: dict[str, Any], reading: dict[str, Any]) -> Any:
    """The keys that put a log, as these options read it, in place of the scenario's own."""
    from marketmix._io import read_trades
    from marketmix._simulation.scenario import Scenario

    scenario = (Scenario.load(path) if path else Scenario()).replace(**keys)
    if scenario.trades is None:
        name = next(iter(reading)).replace("_", "-")
        raise MarketmixError(f"--{name} says how to read a log of trades, so give --trades too.")
    reading = {"schema": scenario.schema, "outcomes": scenario.outcomes} | reading
    return {"trades": read_trades(scenario.trades, **reading), "schema": None, "outcomes": None}
