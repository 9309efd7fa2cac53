"""`simulate`: play a scenario's runs for each maker and subsidy, on any number of workers."""

import itertools
import os
import reprlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Matrix
from marketmix._atomic import FilePath
from marketmix._books.book import Book
from marketmix._compiled.stretches import stretches
from marketmix._contracts.strategy import OpenMarket, Strategy
from marketmix._contracts.trader import Trader
from marketmix._errors import MarketmixError
from marketmix._markets.market import Market
from marketmix._markets.opening import Maker, opening_pricer
from marketmix._parallel import spread
from marketmix._report.progress import progress
from marketmix._simulation.loop import TALLIES, Runs, play
from marketmix._simulation.results import MakerResult, Simulation
from marketmix._simulation.scenario import (
    MOST_TRADERS,
    UNCHANGED,
    Scenario,
    from_keys,
    stated_keys,
    whole,
)
from marketmix._simulation.world import World, build_world, require_room

DEFAULT_SCENARIO = "basic"
_MOST_STEPS, _MOST_SIGNALS = 10**12, 1_000_000
# Runs are split by their size alone, never by the number of workers, so that results cannot differ.
_STEPS_PER_TASK, _MOST_TASKS = 100_000, 64
_STAGES = 50


def simulate(
    scenario: Scenario | Mapping[str, Any] | FilePath | None = None,
    *,
    n_jobs: int | None = None,
    title: str = UNCHANGED,
    makers: str | Maker | Sequence[str | Maker] = UNCHANGED,
    subsidy: float | Sequence[float] = UNCHANGED,
    target: float | None = UNCHANGED,
    fee: float = UNCHANGED,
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
    forecasts: Any = UNCHANGED,
    delay: Any = UNCHANGED,
    sequential: bool = UNCHANGED,
) -> Simulation:
    """Set market makers against the same seeded traders, and return a `Simulation`.

    It shows what each maker costs at each subsidy, and how near the truth its prices get.

    Parameters
    ----------
    scenario
        A `Scenario`, a mapping of its keys, a TOML file or the name of a shipped scenario. The
        default is the shipped "basic".
    n_jobs
        How many processes share the runs, or −1 for one on each core. The results are the same.
    title, makers, subsidy, target, fee, tick, prices, traders, turns, runs, seed
        Values to use in place of the scenario's own. `Scenario` describes each.
    outcomes, truth, concentration, markets, forecasts, delay, sequential
        Likewise, for the keys that describe the markets.

    Examples
    --------
    With two outcomes the LMSR risks ln 2 times its liquidity, and the quadratic maker a quarter.

    >>> simulation = simulate(makers=["shannon", "quadratic"], subsidy=25, runs=20)
    >>> [(result.maker, round(result.liquidity, 1)) for result in simulation.results]
    [('shannon', 36.1), ('quadratic', 100.0)]
    """
    return _play(_as_scenario(scenario).replace(**stated_keys(locals())), n_jobs)


def _play(scenario: Scenario, n_jobs: int | None) -> Simulation:
    world = build_world(scenario)
    groups = _group_numbers(scenario, world)
    settings = list(itertools.product(scenario.makers, scenario.subsidy))
    require_room("runs × traders × makers × subsidies", scenario.runs, len(groups), len(settings))
    require_room(
        "runs × turns recorded", scenario.runs * len(settings), min(scenario.turns, _STAGES)
    )
    markets = [
        Market(world.space.outcomes, maker, subsidy=subsidy, prices=scenario.prices)
        for maker, subsidy in settings
    ]
    steps = _count_steps(scenario, world, len(groups))
    if steps * len(settings) > _MOST_STEPS:
        raise MarketmixError(
            f"The scenario is too large: it has over {_MOST_STEPS:,} turns in all."
        )
    count = min(steps // _STEPS_PER_TASK + 1, _MOST_TASKS, scenario.runs)
    edges = [scenario.runs * part // count for part in range(count + 1)]
    parts = [world.part(first, last) for first, last in itertools.pairwise(edges)]
    tasks = ((scenario, part, *setting) for setting in settings for part in parts)
    played, results = spread(_play_runs, tasks, n_jobs), []
    with progress("Simulating", count * len(settings)) as advance:
        for market, (_, subsidy) in zip(markets, settings, strict=True):
            pieces = []
            for piece in itertools.islice(played, count):
                pieces.append(piece)
                advance(1)
            tables = [np.concatenate(table) for table in zip(*pieces, strict=True)]
            results.append(_result(market, subsidy, world.markets, groups, *tables))
    return Simulation(scenario, world, tuple(results))


def _as_scenario(given: Any) -> Scenario:
    if isinstance(given, Scenario):
        return given
    if isinstance(given, Mapping):
        scenario: Scenario = from_keys(Scenario, given, "scenario key")
        return scenario
    if given is None or isinstance(given, str | os.PathLike):
        return Scenario.load(DEFAULT_SCENARIO if given is None else given)
    raise MarketmixError(f"Give a Scenario or the path of a TOML file, not {reprlib.repr(given)}.")


def _group_numbers(scenario: Scenario, world: World) -> list[int]:
    """The group of each account, with the experts' first."""
    numbers: list[int] = []
    for number, group in enumerate(scenario.groups):
        signals = group.kind.bind(world.space).signals
        whole(signals, f"{group.kind.name}: signals", _MOST_SIGNALS, least=0)
        if signals and world.expert_names and not group.experts:
            raise MarketmixError(
                f"{group.kind!r} draws signals from the truth, which a forecast table does not "
                "have. Give it experts = true, a belief, or signals=0."
            )
        if group.experts:
            numbers[:0] = [number] * len(world.expert_names)
        else:
            numbers += [number] * (group.count or 1)
        whole(len(numbers), "The number of traders", MOST_TRADERS)
    require_room("traders × outcomes", len(numbers), world.space.width)
    require_room("regular traders × markets", len(numbers) - len(world.expert_names), world.markets)
    return numbers


def _count_attendances(world: World, traders: int) -> int:
    """How many traders attend each market, summed over one run."""
    return len(world.experts) + (traders - len(world.expert_names)) * world.markets


def _count_steps(scenario: Scenario, world: World, traders: int) -> int:
    return len(world.seeds) * (
        len(world.events) + scenario.turns * _count_attendances(world, traders)
    )


def _play_runs(
    scenario: Scenario, world: World, maker: Maker, subsidy: float
) -> tuple[Matrix, Matrix, Matrix]:
    groups = [scenario.groups[number] for number in _group_numbers(scenario, world)]
    pricer = opening_pricer(maker, world.space, None, subsidy, scenario.prices, None)
    pricer.potential.is_hurried = True
    book = Book(pricer, scenario.fee, scenario.tick or 0.0, len(groups))
    book.cash[:] = [group.cash for group in groups]
    open_market = OpenMarket(book=book, prior_weight=scenario.concentration * world.space.width)
    strategies: list[Strategy] = [group.kind.bind(world.space) for group in groups]
    for account, strategy in enumerate(strategies):
        strategy.market, strategy.account = open_market, account
    runs, traders = len(world.seeds), len(groups)
    shared = ("seeds", "events", "truths", "winners", "offsets", "experts", "forecasts")
    state = Runs(
        **{name: np.ascontiguousarray(getattr(world, name)) for name in shared},
        truth_stride=world.truth_stride,
        open_market=open_market,
        strategies=strategies,
        deposits=book.cash.copy(),
        always_present=traders - len(world.expert_names),
        turns=scenario.turns,
        queue=np.zeros(traders, np.int64),
        claims=np.zeros(_count_attendances(world, traders)),
        tallies=np.zeros((runs, len(TALLIES))),
        squared_errors=np.zeros((runs, min(scenario.turns, _STAGES))),
        trader_profits=np.zeros((runs, traders)),
    )
    state.tallies[:, TALLIES.index("largest_loss")] = -np.inf
    for first, last in stretches(_count_steps(scenario, world, traders)):
        play(state, last - first)
    return state.tallies, state.squared_errors, state.trader_profits


def _result(
    market: Market,
    subsidy: float,
    markets: int,
    groups: list[int],
    tallies: Matrix,
    squared_errors: Matrix,
    trader_profits: Matrix,
) -> MakerResult:
    totals: dict[str, Floats] = dict(zip(TALLIES, tallies.T, strict=True))
    by_group = np.zeros((max(groups) + 1, len(tallies)))
    np.add.at(by_group, groups, trader_profits.T / markets)
    return MakerResult(
        maker=repr(market.entropy),
        subsidy=subsidy,
        liquidity=market.liquidity,
        worst_case_loss=market.worst_case_loss,
        largest_loss=totals["largest_loss"],
        slippage=totals["slippage"] / np.where(totals["volume"] > 0, totals["volume"], 1.0),
        error_path=np.sqrt(squared_errors / markets),
        group_profits=by_group.T,
        trader_profits=trader_profits / markets,
        **{name: totals[name] / markets for name in ("profit", "fees", "trades", "volume")},
    )
