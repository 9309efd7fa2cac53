"""`Equivalence`: the verdict on each identity, and the arrays behind it."""

from collections.abc import Hashable
from itertools import groupby
from typing import Any

import attrs
import numpy as np

from marketmix._analysis.equivalence.identities import DIRECT, POOL, Check
from marketmix._arrays import Floats
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import Loss
from marketmix._data.forecasts import Forecasts
from marketmix._engine import plotting
from marketmix._read_only import ReadOnly
from marketmix._report.plots import captions
from marketmix._report.plots.canvas import Axes
from marketmix._report.plots.weights import plot_differences, plot_overlay
from marketmix._report.result import Result
from marketmix._report.sections import Chart, Section, TextTable
from marketmix._report.text import counted

_FIELDS = (
    "views",
    "identity",
    "equal",
    "largest_difference",
    "round",
    "rounds_compared",
    "tolerance",
    "reason",
)
# The greedy GAA is another rule, whose weights need not be these.
_OVERLAID = {"gaa": "GAA", "market": "market", "bayes": "Bayes", "kelly": "Kelly bettors"}
_VERDICTS = {True: "equal", False: "DIFFERS", None: "need not"}
_ARGMIN = (
    "An argmin is the weights that minimise eta × loss + divergence: from the prior on all losses "
    "so far, or in one step from the last weights."
)
_POOLING = (
    "In a sample of rounds, the experts trade the outcomes with this entropy's maker, from even "
    "prices. The argmin is the prices with the least mean KL divergence to their forecasts, plus "
    "the maker's divergence to the opening, times its liquidity."
)


@attrs.frozen(eq=False, repr=False, slots=False)
class Equivalence(Result, ReadOnly):
    """Whether Bayes, the GAA and a market agree on a table. `equivalence` makes it.

    Attributes
    ----------
    forecasts, entropy, loss, eta
        What was played. The market's liquidity is 1/eta.
    timing
        What was assumed about when outcomes became known.
    checks
        An entry for each identity, and for each pair of views that need not agree.
    leaders, weights
        The experts with most weight, and for each view its (rounds, leaders) weights on them.
    notes
        What else a reader should know, such as that no rate is safe.

    Examples
    --------
    >>> import marketmix as mm
    >>> result = mm.equivalence(mm.games.stationary(rounds=20))
    >>> result.failed, result.checks[0].identity
    (False, 'weights = prices')
    """

    forecasts: Forecasts
    entropy: Entropy
    loss: Loss
    eta: float
    timing: str
    checks: tuple[Check, ...]
    leaders: tuple[Hashable, ...]
    weights: dict[str, Floats]
    notes: tuple[str, ...]

    @property
    def failed(self) -> bool:
        """Whether an identity that should hold does not."""
        return any(check.equal is False for check in self.checks)

    @property
    def differences(self) -> Floats:
        """(rounds,): the largest difference in each round, over the identities that should hold."""
        tested = [check.differences for check in self.checks if check.equal is not None]
        table = np.reshape(np.array(tested), (-1, len(self.forecasts)))
        return np.asarray(np.fmax.reduce(table, initial=np.nan))

    @property
    def largest_difference(self) -> float:
        """The largest of the `differences`."""
        return float(np.fmax.reduce(self.differences))

    def plot_overlay(self, ax: "Axes | None" = None) -> Axes:
        """Plot the leaders' weights in the GAA as lines, and in the other views as marks.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        """
        views = {name: self.weights[key] for key, name in _OVERLAID.items() if key in self.weights}
        return plot_overlay(ax, plotting.attended(self.forecasts), self.leaders, views)

    def plot_differences(self, ax: "Axes | None" = None) -> Axes:
        """Plot `differences` on a logarithmic scale.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        """
        return plot_differences(ax, plotting.attended(self.forecasts), self.differences)

    def _charts(self) -> list[Chart]:
        return [
            Chart(self.plot_overlay, captions.OVERLAY),
            Chart(self.plot_differences, captions.DIFFERENCES),
        ]

    def _columns(self) -> dict[str, Any]:
        return {name: [getattr(check, name) for check in self.checks] for name in _FIELDS}

    def _json_fields(self) -> dict[str, Any]:
        return {
            "failed": self.failed,
            "largest_difference": self.largest_difference,
            "entropy": repr(self.entropy),
            "loss": repr(self.loss),
            "eta": self.eta,
            "liquidity": 1 / self.eta,
            "rounds": len(self.forecasts),
            "timing": self.timing,
            "checks": [{name: getattr(check, name) for name in _FIELDS} for check in self.checks],
            "notes": self.notes,
            "reading": self.forecasts._reading(),
        }

    def _sections(self) -> list[Section]:
        setting = (
            f"{self.forecasts.summary()}. Entropy {self.entropy}, {self.loss} loss, "
            f"eta={self.eta:.6g}, liquidity b={1 / self.eta:.6g}. Timing: {self.timing}."
        )
        pairs = groupby(self.checks, lambda check: check.views)
        tables = [_section(views, list(checks)) for views, checks in pairs]
        return [*self.forecasts._account, self._headline(), setting, *tables, *self.notes]

    def _headline(self) -> str:
        tested = [check for check in self.checks if check.equal is not None]
        if not tested:
            return "There is no identity that these forecasts can test."
        failures = [check for check in tested if not check.equal]
        worst = max(failures or tested, key=lambda check: check.largest_difference or 0.0)
        size = f"{worst.largest_difference:.1e}, in round {worst.round}"
        if failures:
            return (
                f"The views disagree in {len(failures)} of {counted(len(tested), 'check')}. "
                f"The worst is {worst.identity}, which is out by {size}."
            )
        return (
            f"The views agree in all {counted(len(tested), 'check')}: the largest difference is "
            f"{size}."
        )


def _section(views: str, checks: list[Check]) -> Section:
    if checks[0].identity is None:
        return f"{views} are not compared: {checks[0].reason}."
    rows = [
        [
            str(check.identity),
            _VERDICTS[check.equal],
            str(check.round),
            f"{check.largest_difference:.1e}",
            f"{check.rounds_compared:,}",
        ]
        if check.rounds_compared
        else [str(check.identity), "not tested", "-", "-", "0"]
        for check in checks
    ]
    notes = [f"{each.identity}: {each.reason}." for each in checks if each.reason]
    if views == DIRECT:
        notes.append(_ARGMIN)
    if views == POOL:
        notes.append(_POOLING)
    header = ["Identity", "Verdict", "Worst round", "Difference", "Rounds"]
    return TextTable(header, rows, views, notes, text_columns=3)
