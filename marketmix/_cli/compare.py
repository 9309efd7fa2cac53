"""`marketmix compare`."""

from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.command import command
from marketmix._cli.learning import (
    delay_option,
    intervals_option,
    jobs_option,
    prior_option,
    sequential_option,
)
from marketmix._cli.report import reports
from marketmix._cli.source import Source, reads_forecasts
from marketmix._errors import MarketmixError

if TYPE_CHECKING:
    from marketmix._data.forecasts import Forecasts
    from marketmix._report.result import Result


def _how_many(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text == "all":
        return text
    if not text.isdecimal():
        raise click.BadParameter(f"give a number of experts, or all, not {text!r}.")
    return int(text)


@command
@reads_forecasts
@reports
@click.option(
    "--game",
    type=click.Choice(["worst_case", "stationary", "switching"]),
    help="Use a made-up table. worst_case opposes the first --rule and --loss, or aa and log.",
)
@click.option("--rule", "rules", multiple=True, metavar="SPEC", help="A rule to run. Repeatable.")
@click.option("--loss", "losses", multiple=True, metavar="SPEC", help="A loss. Repeatable.")
@sequential_option
@delay_option
@prior_option
@intervals_option
@click.option("--hindsight", is_flag=True, help="Add the best fixed blends in hindsight.")
@click.option(
    "--switches",
    type=click.IntRange(0),
    metavar="M",
    help="Add the best sequence of experts with at most M switches.",
)
@click.option(
    "--focus",
    metavar="SPEC",
    help="The rule whose experts and breakdowns are shown. Default: the best but the average.",
)
@click.option(
    "--contributions",
    metavar="N|all",
    callback=_how_many,
    help="How many leading experts to leave out in turn. Default: 12, or fewer on a large table.",
)
@jobs_option
def compare(
    source: Source,
    game: str | None,
    rules: tuple[str, ...],
    losses: tuple[str, ...],
    jobs: int | None,
    **options: Any,
) -> "Result":
    """Backtest combination rules side by side."""
    import numpy as np

    from marketmix._analysis import comparison

    forecasts = _made_up(game, rules, losses, options["delay"]) if game else source.forecasts
    if source.is_hub and np.isnan(forecasts.observed).all():
        raise MarketmixError(" ".join(["There is nothing to score.", *forecasts.notes[1:]]))
    return comparison.compare(forecasts, rules or None, losses or None, n_jobs=jobs, **options)


def _made_up(
    game: str, rules: tuple[str, ...], losses: tuple[str, ...], delay: str | None
) -> "Forecasts":
    from marketmix import games
    from marketmix._contracts.durations import as_delay

    if not isinstance(wait := as_delay(delay or 0), int):
        raise MarketmixError("A game has no dates, so give --delay as a number of rounds.")
    if game == "worst_case":
        return games.worst_case(
            rules[0] if rules else "aa", losses[0] if losses else "log", delay=wait
        )
    return (games.stationary if game == "stationary" else games.switching)(delay=wait)
