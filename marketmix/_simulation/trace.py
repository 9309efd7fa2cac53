"""`Trace`: one simulated market, turn by turn."""

from collections.abc import Hashable
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._books.book import TRADE, Book
from marketmix._errors import MarketmixError
from marketmix._locking import Synchronised
from marketmix._markets.ledger import Era, Journal, Ledger
from marketmix._markets.outcomes import Outcomes
from marketmix._read_only import ReadOnly
from marketmix._report.plots import captions, simulations
from marketmix._report.plots.canvas import COLOURS, Axes
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section
from marketmix._report.text import counted
from marketmix._simulation.measures import MakerResult
from marketmix._simulation.playing import Play, Recording
from marketmix._simulation.runs import MakerSetting, trader_names
from marketmix._simulation.scenario import Scenario
from marketmix._simulation.world import World

# A run that is played again repeats these figures, to within what a maker's solver may round.
_REPEATED = ("profit", "volume", "error_path", "closing_prices", "trader_profits", "refusals")
_ROUNDING = 1e-7


@attrs.frozen(eq=False, repr=False, slots=False)
class Trace(ReadOnly, Result):
    """One market of a simulation, as `Simulation.trace` and `Episode.trace` give it.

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


def trace_of(
    scenario: Scenario, world: World, setting: MakerSetting, recording: Recording
) -> Trace:
    pricer, outcomes = setting.pricer(scenario, world), world.space.outcomes
    book, entries = Book(pricer, setting.fee, 0.0, 0), recording.entries
    book.entries, book.entry_count = entries, len(entries)
    book.trade_count = int(entries[-1, TRADE]) + 1 if len(entries) else 0
    opening = Era(0, Outcomes(outcomes), pricer.base, pricer.liquidity)
    ledger = Ledger(_SimulatedMarket(Journal(book, trader_names(scenario, world), opening)))
    return Trace(repr(setting.maker), outcomes, recording.prices, recording.truth, ledger)


def record_again(
    scenario: Scenario,
    world: World,
    setting: MakerSetting,
    reported: MakerResult,
    run: int,
    market: int,
) -> Recording:
    """Play a run again to record one market, unless it does not repeat what was reported."""
    play = Play(scenario, world.part(run, run + 1), setting, is_traced=True)
    while (closed := play.next_close()) is not None:
        if closed == market:
            recording = play.recording()
    repeated = play.result()
    for name in _REPEATED:
        first, again = getattr(reported, name)[run], getattr(repeated, name)[0]
        if not np.allclose(again, first, _ROUNDING, _ROUNDING * np.abs(first).max()):
            raise MarketmixError(
                f"Run {run} was not recorded, and when it was played again its {name} differed, so "
                "there is no trace of it. A trader is not repeatable: draw from turn.random, and "
                "remember in turn.memory or on the trader. Or ask for fewer runs."
            )
    return recording
