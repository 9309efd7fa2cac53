"""The log loss to use when none is named and experts may say 0, which would rule them out."""

import math

from marketmix._contracts.rule import Rule
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._plugins import resolve
from marketmix.losses import Log

_USUAL_FLOOR = 1e-4
# Raising every outcome's probability adds at most this to their sum.
_MOST_ADDED = 0.01


def floored_log(space: Space) -> Log:
    """Log loss with a floor that is a power of ten, and lower where outcomes are many."""
    return Log(floor=min(_USUAL_FLOOR, 10.0 ** math.floor(math.log10(_MOST_ADDED / space.width))))


def near_zeros(forecasts: Forecasts) -> int:
    """How many of the experts' and benchmarks' probabilities are below that floor."""
    if "log" not in forecasts.space.default_losses:
        return 0
    floor, widths = floored_log(forecasts.space).floor, forecasts._widths
    exists = True if widths is None else widths[:, None] > range(forecasts.space.width)
    in_benchmarks = (((each < floor) & exists).sum() for each in forecasts.benchmarks.values())
    return int((forecasts._rows.numbers < floor).sum() + sum(in_benchmarks))


def noting_floor(forecasts: Forecasts) -> Forecasts:
    """The forecasts, with a note of what the floor does to them if it does anything."""
    if not (count := near_zeros(forecasts)):
        return forecasts
    loss = floored_log(forecasts.space)
    note = (
        f"A probability of 0 would rule an expert out for good, so {loss} raises the {count:,} "
        f"below {loss.floor:g} to that; --loss log keeps them exact."
    )
    return forecasts._with(notes=(*(forecasts.notes or [f"{forecasts.summary()}."]), note))


def loss_against_zeros(rule: str | Rule, space: Space) -> Log | None:
    """The floored log loss, if a zero would ruin this rule."""
    is_at_risk = "log" in space.default_losses and resolve(rule, "rule").is_ruined_by_zeros
    return floored_log(space) if is_at_risk else None
