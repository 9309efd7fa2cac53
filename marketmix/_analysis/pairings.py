"""`MixabilityTable`: safe rates and their bounds, as sentences, a table and JSON."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from marketmix._report.result import Result
from marketmix._report.sections import Section, TextTable
from marketmix._report.text import counted, figure, listed


class Pairing(NamedTuple):
    """One row of a `MixabilityTable`, for one loss with one entropy.

    Attributes
    ----------
    loss, entropy
        Their specs.
    eta
        The largest safe rate, or 0.
    bound
        The most regret to any expert at that rate, from a uniform prior, or None.
    is_estimate
        Whether the rate was found numerically.
    is_smallest
        Whether no entropy in the table gives this loss a smaller bound.

    Examples
    --------
    >>> import marketmix as mm
    >>> (row,) = mm.mixability_table("log", "shannon", experts=2).rows
    >>> row.eta, round(row.bound, 4)  # ln 2
    (1.0, 0.6931)
    """

    loss: str
    entropy: str
    eta: float
    bound: float | None
    is_estimate: bool
    is_smallest: bool


@attrs.frozen(repr=False)
class MixabilityTable(Result):
    """The largest safe rate and its regret bound, for each loss with each entropy.

    Attributes
    ----------
    rows
        A `Pairing` for each loss and entropy.
    experts, outcomes
        How many there are of each.
    left_out
        A sentence for each installed entropy that could not be used, with the reason.

    Examples
    --------
    >>> import marketmix as mm
    >>> table = mm.mixability_table("log", ["shannon", "quadratic"])
    >>> table.to_frame().select("entropy", "eta").rows()
    [('shannon', 1.0), ('quadratic', 0.0)]
    """

    rows: Sequence[Pairing]
    experts: int
    outcomes: int
    left_out: Sequence[str] = ()

    @property
    def best(self) -> dict[str, str | None]:
        """For each loss, the first entropy with the smallest bound; None if none gives a bound."""
        winners = {row.loss: row.entropy for row in reversed(self.rows) if row.is_smallest}
        return {row.loss: winners.get(row.loss) for row in self.rows}

    def _sections(self) -> list[Section]:
        has_choice = len(self.rows) > len(self.best)
        cells = [
            [
                row.loss,
                row.entropy,
                "~" * row.is_estimate + (figure(row.eta) if row.eta else "0"),
                "none" if row.bound is None else "~" * row.is_estimate + figure(row.bound),
                "smallest" * (row.is_smallest and has_choice),
            ]
            for row in self.rows
        ]
        notes = ["A bound is the most regret to any one expert, from a uniform prior."]
        if any(row.is_estimate for row in self.rows):
            notes.append("~ marks a numerical estimate, which is not a proof.")
        header = ["Loss", "Entropy", "Safe rate", "Regret bound", ""]
        return [
            self._answer(),
            TextTable(header, cells, "", [*notes, *self.left_out], text_columns=2),
        ]

    def _answer(self) -> str:
        losses: dict[str | None, list[str]] = {}
        for loss, entropy in self.best.items():
            losses.setdefault(entropy, []).append(loss)
        if len(self.rows) == 1 and (row := self.rows[0]).bound is not None:
            about = "an estimated " * row.is_estimate
            findings = [
                f"the largest safe rate is {about}{figure(row.eta)}, "
                f"which bounds regret by {about}{figure(row.bound)}"
            ]
        else:
            findings = [
                f"{entropy} gives the smallest regret bound for {listed(names)}"
                if entropy
                else f"no rate is known to be safe for {listed(names)}"
                for entropy, names in losses.items()
            ]
        sizes = f"{counted(self.experts, 'expert')} and {counted(self.outcomes, 'outcome')}"
        return f"With {sizes}, {'; '.join(findings)}."

    def _json_fields(self) -> dict[str, Any]:
        results = [row._asdict() for row in self.rows]
        sizes = {"experts": self.experts, "outcomes": self.outcomes}
        return {**sizes, "results": results, "best": self.best, "left_out": self.left_out}

    def _columns(self) -> Mapping[str, Any]:
        return {name: [getattr(row, name) for row in self.rows] for name in Pairing._fields}
