"""`Trace`: one simulated market, turn by turn."""

from collections.abc import Hashable, Iterator
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._compiled import unchecked
from marketmix._convex.pricer import refresh
from marketmix._locking import Synchronised
from marketmix._markets.ledger import Era, Journal, Ledger
from marketmix._markets.outcomes import Outcomes
from marketmix._read_only import ReadOnly
from marketmix._report.plots import captions, simulations
from marketmix._report.plots.canvas import COLOURS, Axes
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section
from marketmix._report.text import counted
from marketmix._simulation.loop import Runs, play
from marketmix._simulation.runs import MakerSetting, group_numbers, set_up
from marketmix._simulation.scenario import Scenario
from marketmix._simulation.world import World, require_room

_ROWS_PER_TURN = 1000  # a turn that makes more entries may have the run played again


@attrs.frozen(eq=False, repr=False, slots=False)
class Trace(ReadOnly, Result):
    """One market of a simulation, as `Simulation.trace` returns it.

    Attributes
    ----------
    maker, outcomes
        The maker's spec, and the outcomes' labels.
    prices, truth
        A row at the opening and after each turn, with a column for each outcome. A log of trades
        that is given no `truth` has NaN there.
    ledger
        Every trade, as for a `Market`.

    Examples
    --------
    An arbitrageur leaves the price at the truth.

    >>> import marketmix as mm
    >>> trace = mm.simulate(traders=["arbitrageur"], news=1, turns=5, runs=1).trace()
    >>> trace.prices.shape, np.allclose(trace.prices[1:], trace.truth[1:]), len(trace.ledger)
    ((6, 2), True, 5)
    """

    maker: str
    outcomes: tuple[Hashable, ...]
    prices: Floats
    truth: Floats
    ledger: Ledger

    def plot_prices(self, ax: "Axes | None" = None) -> Axes:
        """Plot prices against the truth, for the outcomes that are dearest at some time.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. The default is a new figure.
        """
        dearest = np.argsort(-self.prices.max(0), kind="stable")[: len(COLOURS)]
        shown = [0] if len(self.outcomes) == 2 else sorted(dearest)  # the second is a mirror image
        labels = [self.outcomes[each] for each in shown]
        return simulations.plot_tracking(
            ax, self.maker, labels, self.prices[:, shown], self.truth[:, shown]
        )

    def _json_fields(self) -> dict[str, Any]:
        names = ("maker", "outcomes", "prices", "truth")
        return {name: getattr(self, name) for name in names} | {"ledger": self.ledger.to_json()}

    def _columns(self) -> dict[str, Any]:
        turns, width = self.prices.shape
        return {
            "turn": np.arange(turns).repeat(width),
            "outcome": list(self.outcomes) * turns,
            "price": self.prices.ravel(),
            "truth": self.truth.ravel(),
        }

    def _charts(self) -> list[Chart]:
        return [Chart(self.plot_prices, captions.TRACKING)]

    def _sections(self) -> list[Section]:
        turns = counted(len(self.prices) - 1, "turn")
        return [f"One market made by {self.maker}, over {turns}.", *self.ledger._sections()]


class _SimulatedMarket(Synchronised):
    """Owns a simulated market's journal, as a `Market` owns its own, for a `Ledger` to read."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal


def trace_of(scenario: Scenario, world: World, setting: MakerSetting, market: int) -> Trace:
    """Play a world's only run again, as far as the end of one market."""
    return _replayed(scenario, world, setting, market, _ROWS_PER_TURN + world.space.width)


def _replayed(
    scenario: Scenario, world: World, setting: MakerSetting, market: int, room: int
) -> Trace:
    """The trace of simulated traders, with `room` for so many entries before each turn."""
    state, outcomes = set_up(scenario, world, setting), world.space.outcomes
    require_room("turns × traders × outcomes", scenario.turns, len(state.deposits), len(outcomes))
    book, path = state.open_market.book, []
    opening = Era(0, Outcomes(outcomes), state.opening, book.pricer.liquidity)
    journal = Journal(book, _names(scenario, world), opening)
    book.keeps_entries = False  # a compiled trader cannot stop to make room, and would trade less
    for _ in _turns(state, market):
        if book.entry_count > len(book.entries):
            return _replayed(scenario, world, setting, market, 2 * book.entry_count)
        journal.make_room(room)
        refresh(book.pricer)
        path.append((book.pricer.prices.copy(), state.news.truth.copy()))
    prices, truth = np.array(path).swapaxes(0, 1)
    ledger = Ledger(_SimulatedMarket(journal))
    return Trace(repr(setting.maker), outcomes, prices, truth, ledger)


def _turns(state: Runs, market: int) -> Iterator[None]:
    """Stop at a market's opening, and after each of its turns."""
    step = unchecked(play)
    while not (state.present and state.trading == market):
        step(state, max(state.turns * state.present - state.turn, 1))
    yield
    for _ in range(state.turns * state.present):
        step(state, 1)
        yield


def _names(scenario: Scenario, world: World) -> tuple[Hashable, ...]:
    numbers, names = group_numbers(scenario, world), list(world.expert_names)
    for number, (group, label) in enumerate(zip(scenario.groups, scenario.labels, strict=True)):
        if not group.experts:
            count = numbers.count(number)
            names += [label] if count == 1 else [f"{label} {nth + 1}" for nth in range(count)]
    return tuple(names)
