"""`replay`: backtest one rule."""

from collections.abc import Iterable
from typing import Any

from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Rule
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._engine.game import DEFAULT_RULE
from marketmix._engine.run import Run
from marketmix._plugins import resolve


def replay(
    forecasts: Forecasts,
    rule: str | Rule = DEFAULT_RULE,
    loss: str | Loss | None = None,
    *,
    prior: Any = None,
    sequential: bool = False,
    delay: Any = None,
    intervals: Iterable[float] | float | None = None,
    keep_weights: bool = False,
    n_jobs: int | None = None,
) -> Run:
    """Combine the forecasts round by round, using only outcomes known at the time.

    Parameters
    ----------
    forecasts
        The table to backtest.
    rule
        How to combine the experts: a spec such as "mlpol", or a rule.
    loss
        What the rule learns from and is scored by. The default is `log`, `square`, `wis` or
        `crps`, by the kind of forecast.
    prior
        Starting weights, as a list or a mapping by expert. The default is equal weights.
    sequential
        Assume that each outcome is known before the next round, whatever the table's times say.
    delay
        How late an outcome comes where the table does not say: a number of rounds, or a duration
        such as "3d".
    intervals
        For numbers, the percentages that intervals are to cover, such as [80, 90]. They are learnt
        from the rule's own past errors.
    keep_weights
        Record the weights now, which spares the second pass that reading them would take.
    n_jobs
        How many workers to spread the series over; −1 for one a core.

    Examples
    --------
    >>> forecasts = Forecasts([[[0.8, 0.2], [0.4, 0.6]]] * 2, [0, 0])
    >>> replay(forecasts, "bayes").weights.round(3)
    array([[0.5  , 0.5  ],
           [0.667, 0.333]])
    """
    chosen: Rule = resolve(rule, "rule")
    backtest = Backtest.of(forecasts, loss, prior, sequential, delay).with_intervals(intervals)
    return Run(backtest, chosen, backtest.play(chosen, keep_weights, n_jobs))
