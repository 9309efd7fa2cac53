"""Turns a scenario into the markets to compare, and each into `Runs` for the compiled loop."""

import math
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Matrix
from marketmix._books.book import Book
from marketmix._compiled.stretches import stretches
from marketmix._contracts.strategy import FIRST_SLOT, OpenMarket, Strategy
from marketmix._errors import MarketmixError
from marketmix._markets.market import Market
from marketmix._markets.opening import Maker, opening_pricer
from marketmix._simulation.loop import TALLIES, Runs, play
from marketmix._simulation.news import News
from marketmix._simulation.scenario import MOST_TRADERS, Scenario, whole
from marketmix._simulation.world import World, require_room

STAGES = 50
_MOST_SIGNALS = 1_000_000


class MakerSetting(NamedTuple):
    """One of the markets that a scenario compares. It has a subsidy or else a liquidity."""

    maker: Maker
    subsidy: float | None
    liquidity: float | None
    fee: float

    def open(self, scenario: Scenario, world: World) -> Market:
        return Market(
            world.space.outcomes,
            self.maker,
            self.liquidity,
            subsidy=self.subsidy,
            prices=scenario.prices,
            fee=self.fee,
            tick=scenario.tick,
        )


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
    require_room("traders × outcomes", len(numbers), world.space.width)
    require_room("regular traders × markets", len(numbers) - len(world.expert_names), world.markets)
    return numbers


def count_steps(scenario: Scenario, world: World, traders: int) -> int:
    claims = _count_claims(world, traders)
    return len(world.seeds) * (len(world.events) + scenario.turns * claims)


def set_up(scenario: Scenario, world: World, setting: MakerSetting) -> Runs:
    groups = [scenario.groups[number] for number in group_numbers(scenario, world)]
    runs, traders, width = len(world.seeds), len(groups), world.space.width
    pricer = opening_pricer(
        setting.maker, world.space, setting.liquidity, setting.subsidy, scenario.prices
    )
    pricer.potential.is_hurried = True
    book = Book(pricer, setting.fee, scenario.tick or 0.0, traders)
    budgets = np.array([group.cash for group in groups])
    is_unlimited = budgets == math.inf
    book.cash[:] = np.where(is_unlimited, 0.0, budgets)
    book.credit[is_unlimited] = math.inf
    open_market = OpenMarket(book=book, prior_weight=scenario.concentration * width)
    strategies: list[Strategy] = [group.kind.bind(world.space) for group in groups]
    slot = FIRST_SLOT
    for account, strategy in enumerate(strategies):
        strategy.market, strategy.account, strategy.first_slot = open_market, account, slot
        slot += strategy.slots
    book.orders.make_room(slot)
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
        deposits=book.cash.copy(),
        always_present=traders - len(world.expert_names),
        turns=scenario.turns,
        queue=np.zeros(traders, np.int64),
        claims=np.zeros(_count_claims(world, traders)),
        tallies=np.zeros((runs, len(TALLIES))),
        squared_errors=np.zeros((runs, min(scenario.turns, STAGES))),
        trader_profits=np.zeros((runs, traders)),
    )
    state.tallies[:, TALLIES.index("largest_loss")] = -np.inf
    return state


def play_runs(
    scenario: Scenario, world: World, setting: MakerSetting
) -> tuple[Matrix, Matrix, Matrix]:
    state = set_up(scenario, world, setting)
    for first, last in stretches(count_steps(scenario, world, len(state.deposits))):
        play(state, last - first)
    return state.tallies, state.squared_errors, state.trader_profits


def _count_claims(world: World, traders: int) -> int:
    """One for each trader in each market of a run."""
    return len(world.experts) + (traders - len(world.expert_names)) * world.markets
