"""The last step, from a table's numbers and outcomes to `Forecasts`."""

import contextlib
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._contracts.space import Space
from marketmix._data.chances import fractions_note, with_complement
from marketmix._data.forecasts import Forecasts
from marketmix._data.rows import cells_of, offsets_of
from marketmix._errors import MarketmixError
from marketmix._io.cells.spelling import parsed, tidied
from marketmix._io.cells.table import some
from marketmix._io.tables.faults import Faults
from marketmix._io.tables.left_out import has_no_ends
from marketmix._io.tables.odds import chances
from marketmix._io.tables.outcomes import (
    observed,
    observed_among,
    resolved_to_fractions,
    without_annulments,
    yes_or_no,
)
from marketmix._io.tables.pool import Pool, locate
from marketmix._io.tables.rounds import Rounds
from marketmix._report.text import counted

_SAMPLE_ROWS = 1000


@attrs.frozen(eq=False)
class GivenForecasts:
    """A row of `values` for each cell of a table of rounds by `pool.names`, or for some `cells`.

    If `is_revised`, a cell may come again, and the last one that is sound stands. If rounds have
    their `own` outcomes, the rows differ in length and are laid end to end.
    """

    rounds: Rounds
    pool: Pool
    values: Floats
    cells: Integers | None = None
    confidence: Floats | None = None
    is_revised: bool = False
    own: Sequence[tuple[str, ...]] | None = None

    def build(self, space: Space | None) -> Forecasts:
        """Checked forecasts in this space. Without one, the values are the chance of a yes."""
        options, notes = self.rounds.heads.options, self.rounds.heads.notes
        values = self.values
        _require_signs_alike(self.rounds)
        self.rounds.heads, annulled = without_annulments(self.rounds.heads, self.rounds.table)
        if space and not space.outcomes:
            options.refuse(["odds", "outcomes"], f"forecasts of {space.kind}")
        if options.odds:
            values = self._from_odds()
        elif options.percent and (space is None or space.outcomes):
            if np.fmax.reduce(values, axis=None) <= 1:
                raise MarketmixError("No probability is above 1, so they are not --percent.")
            values = values / 100
        if space is None:
            space, yes = yes_or_no(self.rounds)
            values = with_complement(values[:, 0], yes)
            notes.append(f"Each number was read as the probability of {space.outcomes[yes]}.")
        described, forecasts = self._described(space, annulled), None
        if not self.is_revised:
            with contextlib.suppress(MarketmixError):  # few tables have faults, so none are sought
                forecasts = attrs.evolve(self, values=values)._build(space, described)
        if forecasts is None:
            mended = attrs.evolve(self, values=self._mended(values, space))
            forecasts = (mended._standing() if self.is_revised else mended)._build(space, described)
        if self.pool.left_out:
            notes.append(f"Left out {some(self.pool.left_out)}.")
        return forecasts

    @property
    def _widths(self) -> Integers | None:
        if self.own is None or self.cells is None:
            return None
        return np.asarray(np.fromiter(map(len, self.own), int)[self.cells // len(self.pool.names)])

    def _padded(self, filler: float) -> Floats:
        """A row for each entry, as wide as the widest."""
        if (widths := self._widths) is None:
            return self.values
        padded = np.full((len(widths), widths.max(initial=1)), filler)
        padded[np.arange(padded.shape[1]) < widths[:, None]] = self.values
        return padded

    def _take(self, entries: Integers) -> Self:
        widths, trust = self._widths, self.confidence
        return attrs.evolve(
            self,
            values=self.values[entries if widths is None else cells_of(widths, entries)],
            cells=entries if self.cells is None else self.cells[entries],
            confidence=None if trust is None else trust[entries],
        )

    def _locate(self, entry: int) -> str:
        return locate(self.rounds, self.pool, self.cells, entry)

    def _from_odds(self) -> Floats:
        widths = self._widths
        fair = chances(self._padded(np.nan), self.rounds.heads, self._locate, widths)
        return fair if widths is None else fair[np.arange(fair.shape[1]) < widths[:, None]]

    def _mended(self, values: Floats, space: Space) -> Floats:
        def space_of(entry: int) -> Space:
            if self.own is None or self.cells is None:
                return space
            return Space(self.own[self.cells[entry] // len(self.pool.names)])

        try:
            return Faults(self._locate, space_of, self.rounds.heads.notes).mended(
                values, self._widths
            )
        except MarketmixError:
            if space.outcomes and not self.rounds.heads.options.odds:
                self._check_scale()
            raise

    def _standing(self) -> Self:
        """Each expert's last forecast in each round."""
        assert self.cells is not None
        firsts = (
            self.values[:, 0]
            if self._widths is None
            else self.values[offsets_of(self._widths)[:-1]]
        )
        given = np.flatnonzero(~np.isnan(firsts))[::-1]
        latest = given[np.unique(self.cells[given], return_index=True)[1]]
        if replaced := len(given) - len(latest):
            remedy = " If the rows are different rounds, --round '' keeps them apart."
            self.rounds.heads.notes.append(
                f"Each expert's latest forecast stands, in place of "
                f"{counted(replaced, 'earlier one')}.{'' if self.rounds.is_long else remedy}"
            )
        return self._take(latest)

    def _described(self, space: Space, annulled: Array | None) -> dict[str, Any]:
        """What `Forecasts` is told of the rounds. `annulled` has an entry for each head."""
        rounds = self.rounds
        details = rounds.details()
        details["experts"] = self.pool.experts
        if annulled is not None:
            details["annulled"] = ~np.isnan(rounds.agreed(np.where(annulled, 1.0, np.nan)))
        if self.is_revised and has_no_ends(rounds):
            # A question may stay open long after its last revision.
            details["resolved"] = np.full_like(details["time"], details["time"].max())
            rounds.heads.notes.append(
                "No column says when the questions resolved, so no forecast here uses their "
                "outcomes. To learn from them, give --resolved COLUMN or --delay."
            )
        if self.own is not None:
            return details | {"observed": observed_among(self.rounds, self.own)}
        details["observed"] = observed(self.rounds, space)
        if (is_split := resolved_to_fractions(self.rounds, space)).any():
            details["annulled"] = is_split | details.get("annulled", False)
            self.rounds.heads.notes.append(fractions_note(is_split, self.rounds.name))
        return details

    def _build(self, space: Space, details: dict[str, Any]) -> Forecasts:
        shape = len(self.rounds), len(self.pool.names)
        if self.cells is None and self.confidence is None and not self.pool.benchmarks:
            table = self.values.reshape(*shape, *space.shape)
            parts: dict[str, Any] = {
                "outcomes": space.outcomes or None,
                "quantiles": space.levels if space.kind == "quantiles" else None,
                "kind": space.kind,
            }
            return Forecasts(table, **parts, **details)._with(space=space)
        cells = np.arange(len(self.values)) if self.cells is None else self.cells
        round_ids, ids = np.divmod(cells, shape[1])
        width = space.width if self.own is None else max(map(len, self.own))
        benchmarks = {}
        for index, name in enumerate(self.pool.benchmarks, len(self.pool.experts)):
            rows = self._take(np.flatnonzero(ids == index))._padded(0.0)
            benchmarks[name] = np.full((shape[0], width), np.nan)
            rows = np.pad(rows, [(0, 0), (0, width - rows.shape[1])])
            rows[np.isnan(rows[:, 0]) & (self.own is not None)] = np.nan
            benchmarks[name][round_ids[ids == index]] = rows
        chosen = np.flatnonzero(ids < len(self.pool.experts))
        pooled = self._take(chosen) if benchmarks else self
        return Forecasts.from_rows(
            round_ids[chosen],
            ids[chosen],
            pooled.values,
            space=space,
            round_outcomes=self.own,
            confidence=pooled.confidence,
            benchmarks=benchmarks,
            **details,
        )

    def _check_scale(self) -> None:
        """Name the option that numbers above 1 call for."""
        values, is_percent = self._padded(np.nan), self.rounds.heads.options.percent
        values, given = values / 100 if is_percent else values, values
        is_single = values.shape[1] == 1
        wrong = np.flatnonzero(((values > 1) | (is_single & (values < 0))).any(axis=1))
        if not len(wrong):
            return
        sample = values[wrong[:_SAMPLE_ROWS]]
        hints = []
        if not is_percent and (is_single or abs(np.median(np.nansum(sample, axis=1)) - 100) < 5):
            hints.append("for percentages, give --percent")
        if (
            not is_percent
            and (is_single or not hints)
            and np.mean(sample[~np.isnan(sample)] > 1) > 0.5
        ):
            hints.append("for odds, give --odds")
        if is_single:
            hints += ["for point forecasts, --kind numbers", "for draws or spreads, --kind samples"]
            hints.append("to leave a column out, --exclude")
        if hints:
            raise MarketmixError(
                f"{self._locate(wrong[0])}: {np.nanmax(given[wrong[0]]):g} is not a probability; "
                f"{'; '.join(hints)}."
            ) from None


def _require_signs_alike(rounds: Rounds) -> None:
    """Beside 4%, a plain 0.05 may be 5% or a twentieth of 1%."""
    table, schema = rounds.table, rounds.schema
    if not schema.percent:
        return
    names = [*schema._columns("probability", "value"), *(x.heading for x in schema.forecasts)]
    names += schema._columns("sd")
    names += [] if schema.kind == "probabilities" else schema._columns("observed")
    cells = {name: tidied(table.labels(name).head(_SAMPLE_ROWS)) for name in names}
    if any(text.str.ends_with("%").any() for text in cells.values()):
        for name, text in cells.items():
            sizes = parsed(text, "point").fill_null(parsed(text, "comma")).abs()
            if (sizes > 0).any() and not (sizes > 1).any():
                reason = "has no % sign, though other cells have one. Write them all alike."
                raise table.fault(name, (sizes > 0).arg_true()[0], reason)
