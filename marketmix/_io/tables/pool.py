"""Who is pooled, who is only scored, and the last step from their numbers to `Forecasts`."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._contracts.space import Space
from marketmix._data.chances import are_chances, fractions_note, with_complement
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options, matching
from marketmix._io.cells.table import some
from marketmix._io.tables.odds import chances
from marketmix._io.tables.outcomes import observed, resolved_to_fractions, yes_or_no
from marketmix._io.tables.rounds import Rounds
from marketmix._report.text import counted

_SAMPLE_ROWS = 1000


@attrs.frozen
class Pool:
    """The experts to combine, the benchmarks to score beside them, and those left out."""

    experts: list[str]
    benchmarks: list[str]
    left_out: list[str]

    @classmethod
    def choose(cls, names: Sequence[str], options: Options, usual: Sequence[str]) -> "Pool":
        """Choose among `names` as the options say. Without `experts`, the `usual` are pooled."""
        wanted = options.experts or tuple(each for each in options.odds if each != "*")
        chosen = matching("expert", wanted, names, options.partial) if wanted else usual
        benchmarks = matching("benchmark", options.benchmark, names, options.partial)
        unpooled = {*benchmarks, *matching("expert", options.exclude, names, options.partial)}
        experts = [name for name in chosen if name not in unpooled]
        if not experts:
            raise MarketmixError(f"No expert is left to combine, out of {some(names)}.")
        used = {*experts, *benchmarks}
        return cls(experts, benchmarks, [name for name in usual if name not in used])

    @property
    def names(self) -> list[str]:
        return [*self.experts, *self.benchmarks]


def locate(rounds: Rounds, pool: Pool, cells: Integers | None, entry: int) -> str:
    """An entry's round and expert: how an error message starts."""
    round, expert = divmod(int(entry if cells is None else cells[entry]), len(pool.names))
    return f"{rounds.name(round)}, expert {pool.names[expert]!r}"


@attrs.frozen(eq=False)
class Entries:
    """A row of `values` for each cell of a table of rounds by `pool.names`, or for some `cells`."""

    rounds: Rounds
    pool: Pool
    values: Floats
    cells: Integers | None = None
    confidence: Floats | None = None

    def forecasts(self, space: Space | None) -> Forecasts:
        """Checked forecasts in this space. Without one, the values are the chance of a yes."""
        options, notes = self.rounds.heads.options, self.rounds.heads.notes
        values = self.values
        if space == Space() and not options.kind and self._are_chances():
            space = None
        if space and not space.outcomes:
            options.refuse(["odds", "outcomes"], f"forecasts of {space.kind}")
        if options.odds:
            where = functools.partial(locate, self.rounds, self.pool, self.cells)
            values = chances(values, self.rounds.heads, where)
        elif space is None or space.outcomes:
            values = values / 100 if options.percent else values
            self._check_scale(values)
        if space is None:
            space, yes = yes_or_no(self.rounds)
            values = with_complement(values[:, 0], yes)
            notes.append(f"Each number was read as the probability of {space.outcomes[yes]}.")
        forecasts = self._build(values, space)
        return forecasts._with(notes=(*self._account(forecasts), *notes))

    def _are_chances(self) -> bool:
        """Whether numbers that no option or name explains are chances of a yes."""
        if (self.values[:_SAMPLE_ROWS] > 1).any():
            return False
        seen = np.asarray(observed(self.rounds, Space()))
        # A long table's column of values is believed until an outcome says otherwise.
        return are_chances(self.values, seen) and not (self.rounds.is_long and np.isnan(seen).all())

    def _build(self, values: Floats, space: Space) -> Forecasts:
        outcomes, experts = observed(self.rounds, space), self.pool.experts
        shape, details = (len(self.rounds), len(self.pool.names)), self.rounds.details()
        if (is_split := resolved_to_fractions(self.rounds, space)).any():
            details["annulled"] = is_split | details.get("annulled", False)
            self.rounds.heads.notes.append(fractions_note(is_split, self.rounds.name))
        if self.cells is None and self.confidence is None and not self.pool.benchmarks:
            table = values.reshape(*shape, *space.shape)
            parts: dict[str, Any] = {
                "outcomes": space.outcomes or None,
                "quantiles": space.levels or None,
                "kind": space.kind,
            }
            forecasts = Forecasts(table, outcomes, experts=experts, **parts, **details)
            return forecasts._with(space=space)
        cells = np.arange(len(values)) if self.cells is None else self.cells
        round_ids, ids = np.divmod(cells, shape[1])
        benchmarks = {}
        for index, name in enumerate(self.pool.benchmarks, len(experts)):
            benchmarks[name] = np.full((shape[0], space.width), np.nan)
            benchmarks[name][round_ids[ids == index]] = values[ids == index]
        pooled = ids < len(experts)
        return Forecasts.from_rows(
            round_ids[pooled],
            ids[pooled],
            values[pooled],
            outcomes,
            space=space,
            experts=experts,
            confidence=None if self.confidence is None else self.confidence[pooled],
            benchmarks=benchmarks,
            **details,
        )

    def _check_scale(self, values: Floats) -> None:
        """Name the option that numbers above 1 call for, and catch a needless --percent."""
        is_single, is_percent = values.shape[1] == 1, self.rounds.heads.options.percent
        top = np.fmax.reduce(values, axis=None)
        if is_percent and top <= 0.01:
            raise MarketmixError("No probability is above 1, so they are not --percent.")
        if not top > 1 and not (is_single and np.fmin.reduce(values, axis=None) < 0):
            return
        wrong = np.flatnonzero(((values > 1) | (is_single & (values < 0))).any(axis=1))
        sample = values[wrong[:_SAMPLE_ROWS]]
        hints = []
        if not is_percent and (is_single or abs(np.median(np.nansum(sample, axis=1)) - 100) < 5):
            hints.append("for percentages, give --percent")
        if not is_percent and (is_single or not hints) and np.mean(sample > 1) > 0.5:
            hints.append("for odds, give --odds")
        if is_single:
            hints += ["for point forecasts, --kind numbers", "to leave a column out, --exclude"]
        if hints:
            place = locate(self.rounds, self.pool, self.cells, wrong[0])
            given = self.values[wrong[0]]
            raise MarketmixError(
                f"{place}: {np.nanmax(given):g} is not a probability; {'; '.join(hints)}."
            )

    def _account(self, forecasts: Forecasts) -> list[str]:
        form = "long" if self.rounds.is_long else "wide"
        notes = [f"Read a {form} table: {forecasts.summary()}."]
        gaps = []
        if absent := len(forecasts) * len(forecasts.experts) - len(forecasts.values):
            gaps.append(counted(absent, "absent forecast"))
        unscored = 0 if forecasts.annulled is None else forecasts.annulled.sum()
        if still_open := int(np.isnan(forecasts.observed).sum() - unscored):
            gaps.append(counted(still_open, "open round"))
        if gaps:
            notes.append(f"It has {some(gaps)}.")
        if not self.rounds.is_long:
            notes.append(f"The experts are {some(self.pool.experts)}.")
        if self.pool.benchmarks:
            notes.append(f"Scored but did not pool {some(self.pool.benchmarks)}.")
        if self.pool.left_out:
            notes.append(f"Left out {some(self.pool.left_out)}.")
        return notes
