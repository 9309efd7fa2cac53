"""`simulate`: play a scenario's runs for each maker, size and fee, on any number of workers."""

import itertools
import os
import reprlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Matrix
from marketmix._atomic import FilePath
from marketmix._contracts.trader import Trader
from marketmix._errors import MarketmixError
from marketmix._markets.market import Market
from marketmix._markets.opening import Maker
from marketmix._parallel import spread
from marketmix._report.progress import progress
from marketmix._simulation.log_replay import replay_log
from marketmix._simulation.loop import TALLIES
from marketmix._simulation.measures import MakerResult
from marketmix._simulation.results import Simulation
from marketmix._simulation.runs import (
    STAGES,
    MakerSetting,
    count_steps,
    group_numbers,
    play_runs,
    settings_of,
)
from marketmix._simulation.scenario import UNCHANGED, Scenario, from_keys, stated_keys
from marketmix._simulation.world import World, build_world, require_room

_MOST_STEPS = 10**12
# Runs are split by their size alone, never by the number of workers, so that results cannot differ.
_STEPS_PER_TASK, _MOST_TASKS = 100_000, 64


def simulate(
    scenario: Scenario | Mapping[str, Any] | FilePath | None = None,
    *,
    n_jobs: int | None = None,
    title: str = UNCHANGED,
    makers: str | Maker | Sequence[str | Maker] = UNCHANGED,
    subsidy: float | Sequence[float] = UNCHANGED,
    target: float | None = UNCHANGED,
    fee: float | Sequence[float] = UNCHANGED,
    liquidity: float | Sequence[float] | None = UNCHANGED,
    tick: float | None = UNCHANGED,
    prices: Any = UNCHANGED,
    traders: Sequence[str | Trader | Mapping[str, Any]] | None = UNCHANGED,
    turns: int = UNCHANGED,
    runs: int = UNCHANGED,
    seed: int = UNCHANGED,
    outcomes: int | Sequence[Hashable] | None = UNCHANGED,
    truth: Any = UNCHANGED,
    concentration: float = UNCHANGED,
    markets: int | None = UNCHANGED,
    news: float = UNCHANGED,
    shocks: int | None = UNCHANGED,
    trades: Any = UNCHANGED,
    forecasts: Any = UNCHANGED,
    delay: Any = UNCHANGED,
    sequential: bool = UNCHANGED,
    schema: Any = UNCHANGED,
) -> Simulation:
    """Set market makers against the same seeded traders, and return a `Simulation`.

    It shows what each maker costs at each subsidy, and how near the truth its prices get.

    Parameters
    ----------
    scenario
        A `Scenario`, a mapping of its keys, a TOML file or the name of a shipped scenario.
        Without one, the keys that are not given have `Scenario`'s defaults. With no key at all, it
        plays the shipped "basic".
    n_jobs
        How many processes share the runs, or −1 for one on each core. The results are the same.
    title, makers, subsidy, liquidity, target, fee, tick, prices, traders, turns, runs, seed
        Values to use in place of the scenario's own. `Scenario` describes each.
    outcomes, truth, concentration, markets, news, shocks, trades, forecasts, delay, sequential
        Likewise, for the keys that describe the markets.
    schema
        Likewise, for how the forecasts are read.

    Examples
    --------
    With two outcomes the LMSR risks ln 2 times its liquidity, and the quadratic maker a quarter.

    >>> simulation = simulate(makers=["shannon", "quadratic"], subsidy=25, runs=20)
    >>> [(result.maker, round(result.liquidity, 1)) for result in simulation.results]
    [('shannon', 36.1), ('quadratic', 100.0)]
    """
    keys = stated_keys(locals())
    chosen = _as_scenario(keys or "basic") if scenario is None else _as_scenario(scenario, keys)
    if chosen.trades is not None:
        return replay_log(chosen, n_jobs)
    world, settings = build_world(chosen), settings_of(chosen)
    return Simulation(chosen, world, tuple(_play(chosen, world, settings, n_jobs)))


def _as_scenario(given: Any, keys: Mapping[str, Any] | None = None) -> Scenario:
    if isinstance(given, Mapping):
        given = from_keys(Scenario, given, "scenario key")
    elif isinstance(given, str | os.PathLike):
        given = Scenario.load(given)
    if not isinstance(given, Scenario):
        raise MarketmixError(
            f"Give a Scenario or the path of a TOML file, not {reprlib.repr(given)}."
        )
    return given.replace(**keys or {})


def _play(
    scenario: Scenario, world: World, settings: list[MakerSetting], n_jobs: int | None
) -> Iterator[MakerResult]:
    groups = group_numbers(scenario, world)
    require_room(
        "runs × traders × makers × sizes × fees", scenario.runs, len(groups), len(settings)
    )
    require_room(
        "runs × turns recorded", scenario.runs * len(settings), min(scenario.turns, STAGES)
    )
    openings = [_opening(setting, setting.open(scenario, world)) for setting in settings]
    steps = count_steps(scenario, world, len(groups))
    if steps * len(settings) > _MOST_STEPS:
        raise MarketmixError(
            f"The scenario is too large: it has over {_MOST_STEPS:,} turns in all."
        )
    count = min(steps // _STEPS_PER_TASK + 1, _MOST_TASKS, scenario.runs)
    edges = [scenario.runs * part // count for part in range(count + 1)]
    parts = [world.part(first, last) for first, last in itertools.pairwise(edges)]
    tasks = ((scenario, part, setting) for setting in settings for part in parts)
    played = spread(play_runs, tasks, n_jobs)
    with progress("Simulating", count * len(settings)) as advance:
        for opening in openings:
            pieces = []
            for piece in itertools.islice(played, count):
                pieces.append(piece)
                advance(1)
            tables = [np.concatenate(table) for table in zip(*pieces, strict=True)]
            yield _result(opening, world.markets, groups, *tables)


def _opening(setting: MakerSetting, market: Market) -> dict[str, Any]:
    """The fields of a `MakerResult` that are known before any trade."""
    return {
        "maker": repr(market.entropy),
        "subsidy": setting.subsidy or market.worst_case_loss,
        "liquidity": market.liquidity,
        "fee": market.fee,
        "worst_case_loss": market.worst_case_loss,
    }


def _result(
    opening: dict[str, Any],
    markets: int,
    groups: list[int],
    tallies: Matrix,
    squared_errors: Matrix,
    trader_profits: Matrix,
) -> MakerResult:
    totals: dict[str, Floats] = dict(zip(TALLIES, tallies.T, strict=True))
    by_group = np.zeros((max(groups) + 1, len(tallies)))
    np.add.at(by_group, groups, trader_profits.T / markets)
    shocks = np.where(totals["shocks"] > 0, totals["shocks"], np.nan)
    per_market = ("profit", "fees", "loss_versus_rebalancing", "trades", "volume")
    fields: dict[str, Any] = opening | {name: totals[name] / markets for name in per_market}
    return MakerResult(
        **fields,
        largest_loss=totals["largest_loss"],
        slippage=totals["slippage"] / np.where(totals["volume"] > 0, totals["volume"], 1.0),
        error_path=np.sqrt(squared_errors / markets),
        recovery_time=totals["waiting"] / shocks,
        recovered=totals["recoveries"] / shocks,
        group_profits=by_group.T,
        trader_profits=trader_profits / markets,
    )
