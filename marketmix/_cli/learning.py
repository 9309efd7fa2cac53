"""The options that say how a rule learns, for the commands that run one."""

from collections.abc import Callable
from typing import Any

import click

from marketmix._cli.help import GroupedOption

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _weights(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        pairs = [entry.rpartition("=") for entry in text.split(",")]
        weights = [float(weight) for _, _, weight in pairs]
    except ValueError:
        raise click.BadParameter("write it as name=weight,name=weight.") from None
    named = dict(zip((name.strip() for name, _, _ in pairs), weights, strict=True))
    if "" in named or len(named) < len(pairs):
        raise click.BadParameter("name each expert once, as in name=weight,name=weight.")
    return named


prior_option: Decorator = click.option(
    "--prior",
    metavar="NAME=WEIGHT,...",
    callback=_weights,
    help="Starting weights. Default: equal.",
)
intervals_option: Decorator = click.option(
    "--intervals",
    metavar="PERCENT,...",
    help="For numbers, learn intervals of these coverages, such as 80,90.",
)
sequential_option: Decorator = click.option(
    "--sequential",
    cls=GroupedOption,
    heading="Timing",
    is_flag=True,
    help="Assume that each outcome is known before the next round.",
)
delay_option: Decorator = click.option(
    "--delay",
    cls=GroupedOption,
    heading="Timing",
    metavar="ROUNDS|DURATION",
    help="How late outcomes come where there is no resolved time: 2 (rounds), 12h, 3d, 2w.",
)
jobs_option: Decorator = click.option(
    "--jobs",
    type=int,
    metavar="N",
    help="Worker processes; -1 for one per core, or 1 to keep to one core.",
)
