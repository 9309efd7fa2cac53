"""`Play`: runs the compiled loop, and does the part of the traders in Python wherever it stops.

A simulation, a trace and an `Episode` all go through it. An episode's players are traders in Python
whose orders come from outside.
"""

import sys
import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Floats, Matrix
from marketmix._compiled import unchecked
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._compiled.stretches import stretches
from marketmix._compiled.struct import calls_python
from marketmix._contracts.orders import Receipt
from marketmix._contracts.seat import Seat, Waiting
from marketmix._contracts.strategy import Strategy
from marketmix._contracts.trader import Settlement, Trader, Turn, fresh_copy
from marketmix._errors import MarketmixError
from marketmix._simulation import loop, runs
from marketmix._simulation.measures import MakerResult
from marketmix._simulation.scenario import Scenario
from marketmix._simulation.world import MOST_NUMBERS, World, require_room


class Recording(NamedTuple):
    """One market: the prices and the truth at the opening and after each turn, and its entries."""

    prices: Matrix
    truth: Matrix
    entries: Matrix

    @property
    def size(self) -> int:
        """Its memory in numbers, with an allowance for the objects that hold them."""
        return self.prices.size + self.truth.size + self.entries.size + 64


class _Closed(NamedTuple):
    """What the traders are to hear of a market, once its winner is known."""

    profits: Floats  # of every account
    settlements: dict[int, Settlement]  # by account


class Play:
    """A world's runs against one maker. `players` are the accounts that wait for `answer`."""

    advance: Callable[[int], None] | None = None  # hears how many more steps have been taken

    # Where the run stands.
    is_finished: bool
    turn: Turn | None  # the one that waits for an order
    account: int  # whose turn that is
    profits: Floats  # over the markets that have settled
    settled: list[int]  # those markets, in order
    settlements: dict[int, list[Settlement]]  # for each player
    _unsettled: dict[int, _Closed]

    def __init__(
        self,
        scenario: Scenario,
        world: World,
        setting: runs.MakerSetting,
        players: Collection[int] = (),
        is_traced: bool = False,
    ) -> None:
        self.scenario, self.world, self.setting, self.players = scenario, world, setting, players
        self.groups, space = runs.group_numbers(scenario, world), world.space
        groups, self.names = scenario.groups, runs.trader_names(scenario, world)
        self._originals = [groups[number].kind for number in self.groups]
        # The built-in traders keep nothing from one market to the next, so they need no copies.
        self._traders = {
            account: fresh_copy(trader)
            for account, trader in enumerate(self._originals)
            if account not in players
            and not type(trader).__module__.startswith("marketmix.traders")
        }
        strategies = [
            self._traders.get(account, trader).bind(space)
            for account, trader in enumerate(self._originals)
        ]
        for account in players:
            told = {name: getattr(strategies[account], name) for name in ("signals", "sees_truth")}
            strategies[account] = Waiting(space.width, **told, prior=strategies[account].prior)
        self._listeners = {
            account
            for account, trader in self._traders.items()
            if getattr(trader.settled, "__func__", None) is not Trader.settled
        }
        # A strategy of the user's own starts each run as it started the first. Kernels alone change
        # only its numbers, and putting those back is many times quicker than binding it again.
        own = {account for account in self._traders if not strategies[account].waits}
        in_python = {account for account in own if calls_python(strategies[account])}
        self._rebound = own if players else in_python | (own & self._listeners)
        restored = own - self._rebound
        parts = [part for account in restored for part in everything_in(strategies[account])]
        self._traders = {at: each for at, each in self._traders.items() if at not in restored}

        turns = runs.count_turns(scenario, world, len(strategies))
        if is_traced:
            require_room("turns × traders × outcomes", turns, space.width)
        has_python = bool(in_python) or any(each.waits for each in strategies)
        fits = runs.count_numbers(turns, world) <= MOST_NUMBERS
        self.is_recorded = is_traced or (has_python and fits)
        budgets = [groups[number].cash for number in self.groups]
        self.state = runs.set_up(scenario, world, setting, strategies, budgets, self.is_recorded)
        self.state.stops_at_markets = bool(is_traced or has_python or self._listeners)
        self.state.stops_at_runs = bool(self._traders or restored)
        self._checkpoint = Checkpoint(*parts)
        self.seats = {
            account: Seat(self.names[account], strategy, space)
            for account, strategy in enumerate(strategies)
            if strategy.waits
        }
        self._forget_run()

    def next_close(self) -> int | None:
        """Play on until a market closes, if Python has a part in it, and return its number.

        It returns None when the runs are over, or at a player's turn, which is then in `turn`.
        """
        while not self.is_finished:
            if self.turn is not None:
                if self.account in self.players:
                    break
                self.answer(self._traders[self.account].order(self.turn))
            stop, number = self._next_stop()
            if stop == loop.WAITING:
                self.account, self.turn = number, Turn(self.seats[number])
            elif stop == loop.CLOSED:
                self._note_close(number)
                return number
            elif stop == loop.SETTLED:
                self._settle(number)
            elif stop == loop.NEXT_RUN:
                self._renew_traders()
            else:
                self.is_finished = True
        return None

    def answer(self, order: Any) -> tuple[Receipt, ...]:
        """End the open turn with an order. A mistake in it leaves the turn open."""
        seat = self.seats[self.account]
        parts = seat.read(order)
        self.turn = None
        return seat.carry_out(parts)

    def restart(self, world: World, run: int) -> None:
        """Start again with one run of another world, which differs only in what was drawn."""
        state, first = self.state, run * world.truth_stride
        unchecked(loop.rewind)(state)
        state.seeds[0] = world.seeds[run]
        if world.truth_stride:
            state.truths[:] = world.truths[first : first + world.truth_stride]
            state.winners[:] = world.winners[first : first + world.truth_stride]
        self._release_path()
        self._renew_traders()

    def time_steps(self, steps: int, seconds: float) -> float:
        """The seconds that a step takes, over so many or for so long. It spoils the runs.

        Traders in Python are not called, because they may keep what they learn, or cost money.
        """
        state, play = self.state, unchecked(loop.play)
        play(state, 0)  # it may have to compile
        started, stop = time.perf_counter(), loop.OUT_OF_STEPS
        while stop != loop.FINISHED and state.steps < steps:
            stop, _ = play(state, state.steps // 2 + 1)
            if time.perf_counter() - started > seconds:
                break
        return (time.perf_counter() - started) / state.steps

    def recording(self) -> Recording:
        """The market that has just closed."""
        market = self.state.open_market
        rows, entries = market.turn + 1, market.book.entries[: market.book.entry_count]
        return Recording(
            market.path[:rows].copy(), self.state.truth_path[:rows].copy(), entries.copy()
        )

    def tables(self) -> runs.Tables:
        return runs.Tables(*(getattr(self.state, name) for name in runs.Tables._fields))

    def result(self) -> MakerResult:
        opening = runs.opening_figures(self.scenario, self.world, self.setting)
        return runs.maker_result(opening, self.world.markets, self.groups, self.tables())

    def _next_stop(self) -> tuple[int, int]:
        for first, last in stretches(sys.maxsize):
            stop, number = unchecked(loop.play)(self.state, last - first)
            if self.advance:
                self.advance(self.state.steps)
                self.state.steps = 0
            if stop != loop.OUT_OF_STEPS:
                break
        return stop, number

    def _note_close(self, market: int) -> None:
        state, world = self.state, self.world
        experts = world.offsets.item(market + 1) - world.offsets.item(market)
        present = state.queue[: len(self.names) - len(world.expert_names) + experts]
        profits, settlements = np.zeros(len(self.names)), {}
        profits[present] = state.profits[present]
        winner = world.space.outcomes[state.news.winner]
        for account in sorted({*self.seats, *self._listeners}.intersection(present.tolist())):
            memory: dict[Any, Any] = {}
            if seat := self.seats.get(account):
                memory, seat.memory = seat.memory, {}
            payout, profit = state.payouts.item(account), profits.item(account)
            settlements[account] = Settlement(market, winner, payout, profit, memory)
        self._unsettled[market] = _Closed(profits, settlements)
        self._release_path()

    def _release_path(self) -> None:
        """Leave the path of prices to any turns whose history is a view of it."""
        if any(seat.has_lent_path for seat in self.seats.values()):
            self.state.open_market.path = self.state.open_market.path.copy()
            for seat in self.seats.values():
                seat.has_lent_path = False

    def _settle(self, market: int) -> None:
        closed = self._unsettled.pop(market)
        self.profits += closed.profits
        self.settled.append(market)
        for account, settlement in closed.settlements.items():
            if account in self.players:
                self.settlements[account].append(settlement)
            else:
                self._traders[account].settled(settlement)

    def _renew_traders(self) -> None:
        state = self.state
        self._checkpoint.restore()
        self._traders = {account: fresh_copy(self._originals[account]) for account in self._traders}
        if self._rebound:
            state.strategies = [
                self._bound_again(old) if old.account in self._rebound else old
                for old in state.strategies
            ]
        state.open_market.next_order = state.open_market.first_order
        for seat in self.seats.values():
            seat.begin_run()
        self._forget_run()

    def _bound_again(self, old: Strategy) -> Strategy:
        trader = self._traders[old.account]
        new = trader.bind(self.world.space)
        if (new.slots, new.waits) != (old.slots, old.waits):
            raise MarketmixError(
                f"{trader.name}: bind must give the same kind of strategy each time."
            )
        new.market, new.account, new.first_slot = old.market, old.account, old.first_slot
        return new

    def _forget_run(self) -> None:
        self.is_finished, self.turn, self.account = False, None, -1
        self.profits, self.settled, self._unsettled = np.zeros(len(self.names)), [], {}
        self.settlements = {account: [] for account in self.players}
