"""Turns a scenario into the markets to compare, each into `Runs`, and those into a result."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Matrix
from marketmix._books.book import ENTRY_COLUMNS, Book
from marketmix._contracts.strategy import FIRST_SLOT, OpenMarket, Strategy
from marketmix._convex.pricer import Pricer
from marketmix._errors import MarketmixError
from marketmix._markets.market import Market
from marketmix._markets.opening import Maker, opening_pricer
from marketmix._simulation.loop import TALLIES, Runs, rewind
from marketmix._simulation.measures import MakerResult
from marketmix._simulation.news import News
from marketmix._simulation.scenario import MOST_TRADERS, Scenario, whole
from marketmix._simulation.world import World, require_room

STAGES = 50
_MOST_SIGNALS = 1_000_000
_FEWEST_ENTRIES = 64


class MakerSetting(NamedTuple):
    """One of the markets that a scenario compares. It has a subsidy or else a liquidity."""

    maker: Maker
    subsidy: float | None
    liquidity: float | None
    fee: float

    def open(self, outcomes: Sequence[Hashable], prices: Any, tick: float | None) -> Market:
        maker, subsidy, liquidity, fee = self
        return Market(
            outcomes, maker, liquidity, subsidy=subsidy, prices=prices, fee=fee, tick=tick
        )

    def pricer(self, scenario: Scenario, world: World) -> Pricer:
        return opening_pricer(
            self.maker, world.space, self.liquidity, self.subsidy, scenario.prices
        )


class Tables(NamedTuple):
    """The fields of `Runs` that have a row for each run."""

    tallies: Matrix
    squared_errors: Matrix
    trader_profits: Matrix
    refusals: Matrix
    closing_prices: Matrix


class _RecordedMarket(OpenMarket):
    def make_room(self) -> None:
        entries = self.book.entries
        self.book.entries = np.pad(entries, [(0, max(len(entries), _FEWEST_ENTRIES)), (0, 0)])


def settings_of(scenario: Scenario) -> list[MakerSetting]:
    """Every maker, at every size, at every fee."""
    sizes: list[tuple[float | None, float | None]] = []
    sizes += [(subsidy, None) for subsidy in scenario.subsidy or ()]
    sizes += [(None, liquidity) for liquidity in scenario.liquidity or ()]
    return [
        MakerSetting(maker, subsidy, liquidity, fee)
        for maker in scenario.makers
        for subsidy, liquidity in sizes
        for fee in scenario.fees
    ]


def group_numbers(scenario: Scenario, world: World) -> list[int]:
    """The group of each account, with the experts' first."""
    numbers: list[int] = []
    for number, group in enumerate(scenario.groups):
        strategy = group.kind.bind(world.space)
        whole(strategy.signals, f"{group.kind.name}: signals", _MOST_SIGNALS, least=0)
        if (strategy.signals or strategy.sees_truth) and world.expert_names and not group.experts:
            raise MarketmixError(
                f"{group.kind!r} learns from the truth, which a forecast table does not have. "
                f"Give it experts = true{', a belief, or signals=0' if strategy.signals else ''}."
            )
        if group.experts:
            numbers[:0] = [number] * len(world.expert_names)
        else:
            numbers += [number] * (group.count or 1)
        whole(len(numbers), "The number of traders", MOST_TRADERS)
    if not numbers:
        raise MarketmixError("A scenario with no traders can only be an Episode, with players.")
    require_room("traders × outcomes", len(numbers), world.space.width)
    require_room("regular traders × markets", len(numbers) - len(world.expert_names), world.markets)
    return numbers


def trader_names(scenario: Scenario, world: World) -> tuple[Hashable, ...]:
    """The name of each account."""
    names = list(world.expert_names)
    for group, label in zip(scenario.groups, scenario.labels, strict=True):
        if not group.experts:
            count = group.count or 1
            names += [label] if count == 1 else [f"{label} {nth + 1}" for nth in range(count)]
    return tuple(names)


def count_turns(scenario: Scenario, world: World, traders: int) -> int:
    """The most turns that one market has."""
    experts = int(np.diff(world.offsets).max())
    return scenario.turns * (traders - len(world.expert_names) + experts)


def count_numbers(turns: int, world: World) -> int:
    """About how many numbers it takes to record so many turns: prices, truth and an entry."""
    return turns * (2 * world.space.width + len(ENTRY_COLUMNS))


def count_steps(scenario: Scenario, world: World, traders: int) -> int:
    claims = _count_claims(world, traders)
    return len(world.seeds) * (len(world.events) + scenario.turns * claims)


def set_up(
    scenario: Scenario,
    world: World,
    setting: MakerSetting,
    strategies: list[Strategy],
    budgets: list[float],
    is_recorded: bool,
) -> Runs:
    runs, traders, width = len(world.seeds), len(strategies), world.space.width
    pricer = setting.pricer(scenario, world)
    pricer.potential.is_hurried = True
    book = Book(pricer, setting.fee, scenario.tick or 0.0, traders)
    is_unlimited = np.isinf(budgets)
    book.credit[is_unlimited], book.keeps_entries = math.inf, is_recorded
    rows = count_turns(scenario, world, traders) + 1 if is_recorded else 0
    open_market = (_RecordedMarket if is_recorded else OpenMarket)(
        book=book, prior_weight=scenario.concentration * width, path=np.zeros((rows, width))
    )
    slot = FIRST_SLOT
    for account, strategy in enumerate(strategies):
        strategy.market, strategy.account, strategy.first_slot = open_market, account, slot
        slot += strategy.slots
    book.orders.make_room(slot)
    open_market.first_order = open_market.next_order = slot
    news = News(strength=scenario.news, shocks=scenario.shocks or 0)
    news.truth, news.log_odds = np.zeros((2, width))
    shared = ("seeds", "events", "truths", "winners", "offsets", "experts", "forecasts")
    state = Runs(
        **{name: np.ascontiguousarray(getattr(world, name)) for name in shared},
        truth_stride=world.truth_stride,
        open_market=open_market,
        opening=pricer.base.copy(),
        news=news,
        strategies=strategies,
        deposits=np.where(is_unlimited, 0.0, budgets),
        always_present=traders - len(world.expert_names),
        turns=scenario.turns,
        queue=np.zeros(traders, np.int64),
        claims=np.zeros(_count_claims(world, traders)),
        truth_path=np.zeros((rows, width)),
        tallies=np.zeros((runs, len(TALLIES))),
        squared_errors=np.zeros((runs, min(scenario.turns, STAGES))),
        closing_prices=np.zeros((runs, width)),
    )
    state.opening_cash, state.payouts, state.profits = np.zeros((3, traders))
    state.trader_profits, state.refusals = np.zeros((2, runs, traders))
    rewind(state)
    return state


def opening_figures(scenario: Scenario, world: World, setting: MakerSetting) -> dict[str, Any]:
    """The fields of a `MakerResult` that are known before any trade."""
    market = setting.open(world.space.outcomes, scenario.prices, scenario.tick)
    return {
        "maker": repr(market.entropy),
        "subsidy": setting.subsidy or market.worst_case_loss,
        "liquidity": market.liquidity,
        "fee": market.fee,
        "worst_case_loss": market.worst_case_loss,
    }


def maker_result(
    opening: dict[str, Any], markets: int, groups: list[int], tables: Tables
) -> MakerResult:
    totals = dict(zip(TALLIES, tables.tallies.T, strict=True))
    by_group = np.zeros((2, max(groups) + 1, len(tables.tallies)))
    np.add.at(by_group[0], groups, tables.trader_profits.T / markets)
    np.add.at(by_group[1], groups, tables.refusals.T / markets)
    shocks = np.where(totals["shocks"] > 0, totals["shocks"], np.nan)
    per_market = ("profit", "fees", "loss_versus_rebalancing", "trades", "volume")
    fields: dict[str, Any] = opening | {name: totals[name] / markets for name in per_market}
    return MakerResult(
        **fields,
        largest_loss=totals["largest_loss"].copy(),
        slippage=totals["slippage"] / np.where(totals["volume"] > 0, totals["volume"], 1.0),
        error_path=np.sqrt(tables.squared_errors / markets),
        closing_prices=tables.closing_prices.copy(),
        recovery_time=totals["waiting"] / shocks,
        recovered=totals["recoveries"] / shocks,
        group_profits=by_group[0].T,
        trader_profits=tables.trader_profits / markets,
        group_refusals=by_group[1].T,
        refusals=tables.refusals / markets,
    )


def _count_claims(world: World, traders: int) -> int:
    """One for each trader in each market of a run."""
    return len(world.experts) + (traders - len(world.expert_names)) * world.markets
