"""`replay`: backtest one rule."""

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
    keep_weights: bool = False,
    n_jobs: int | None = None,
) -> Run:
    """Combine the forecasts round by round, using only outcomes known at the time.

    `loss` defaults to `log`, `square` or `wis`, by the kind of forecast. `prior` is a list or a
    mapping by expert. `sequential` assumes that each outcome is known before the next round;
    `delay`, in rounds or as a duration, says how late it comes. `keep_weights` spares the second
    pass that reading `run.weights` would take. `n_jobs` spreads series over workers.

    >>> forecasts = Forecasts([[[0.8, 0.2], [0.4, 0.6]]] * 2, [0, 0])
    >>> replay(forecasts, "bayes").weights.round(3)
    array([[0.5  , 0.5  ],
           [0.667, 0.333]])
    """
    chosen: Rule = resolve(rule, "rule")
    backtest = Backtest.of(forecasts, loss, prior, sequential, delay)
    return Run(backtest, chosen, backtest.play(chosen, keep_weights, n_jobs))
