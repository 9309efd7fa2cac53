"""The properties of a trader."""

from typing import Any

from marketmix._arrays import Floats
from marketmix._contracts.space import Space
from marketmix._contracts.trader import Trader
from marketmix._simulation.simulate import simulate
from marketmix.testing._claims import ROUNDING, Check, Inapplicable, given, require_equal
from marketmix.testing._samples import refusal, sizes


def _profits(trader: Trader, maker: str, fee: float = 0.0) -> Floats:
    """(runs, traders): the profits of two such traders and a noise trader."""
    outcomes = sizes(lambda size: trader.bind(Space.of(size)), [3])[0]
    if reason := refusal(trader.bind, Space.of(outcomes)):
        raise Inapplicable(f"it refuses numbered outcomes: {reason}")
    traders: list[Any] = [{"kind": trader, "count": 2, "cash": 20}, "noise"]
    with given(maker=maker, outcomes=outcomes, cash=20, fee=fee):
        simulation = simulate(
            {}, makers=maker, traders=traders, outcomes=outcomes, fee=fee, runs=4, subsidy=10
        )
    return simulation.results[0].trader_profits


def orders_are_valid(trader: Trader) -> None:
    """A trader must cope with any maker: with fees, prices at 0, and prices that sum above 1."""
    for maker in ("shannon", "quadratic", "ls_lmsr"):
        for fee in (0.0, 0.02):
            _profits(trader, maker, fee)


def runs_are_repeatable(trader: Trader) -> None:
    """One seed must give one result: draw from `turn.random`, and keep nothing between runs."""
    first, again = _profits(trader, "shannon"), _profits(trader, "shannon")
    problem = "The traders' profits were {}, and from the same seed {}."
    require_equal(first, again, ROUNDING, problem, run=range(len(first)))


CHECKS: list[Check] = [orders_are_valid, runs_are_repeatable]
