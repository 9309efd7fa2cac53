"""`Schedule`: which rounds make each series, and the order in which they are issued and end."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from marketmix._arrays import Integers
from marketmix._contracts.durations import Delay, as_delay, spell_delay
from marketmix._contracts.labels import numbered
from marketmix._data.forecasts import Forecasts
from marketmix._data.rows import offsets_of, positions_by
from marketmix._data.timing import Events, Timing, count_together
from marketmix._errors import MarketmixError
from marketmix._read_only import ReadOnly, read_only_property


@attrs.frozen(eq=False, slots=False)
class Schedule(ReadOnly):
    """It depends on no loss or rule, so one serves a whole comparison."""

    forecasts: Forecasts
    timing: Timing

    @classmethod
    def of(cls, forecasts: Forecasts, sequential: bool, delay: Any) -> "Schedule":
        _refuse_another_delay(delay, forecasts._source.fixed_delay)
        wait = forecasts.delay if delay is None and not sequential else as_delay(delay)
        return cls(forecasts, Timing(forecasts.time, forecasts.resolved, wait, sequential))

    @cached_property
    def _numbered(self) -> tuple[Integers, tuple[Hashable, ...]]:
        if self.forecasts.series is None:
            return np.zeros(len(self.forecasts), np.int64), (None,)
        return numbered(self.forecasts.series)

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The series, in order of first appearance. Without series there is one: None."""
        return self._numbered[1]

    @property
    def codes(self) -> Integers:
        """Each round's position in `names`."""
        return self._numbered[0]

    @read_only_property
    def series(self) -> dict[Hashable, Integers]:
        """Each series' rounds."""
        return dict(zip(self.names, positions_by(self.codes), strict=True))

    @property
    def is_in_turn(self) -> bool:
        """Whether the rows are simply played one after another."""
        return self.forecasts.series is None and self.timing.follows_rows

    @cached_property
    def order(self) -> Events:
        """All series' events. A round that has no outcome is given up when that was due."""
        count = len(self.forecasts)
        steps = self.timing.events(np.arange(count), np.ones(count, bool), series=self.codes)
        return Events(steps, offsets_of(2 * np.bincount(self.codes)))

    @property
    def events(self) -> list[Integers]:
        """The same for each series."""
        return np.split(self.order.steps, self.order.bounds[1:-1])

    @cached_property
    def packs(self) -> tuple[Integers, int]:
        """How many rounds are predicted with each, if ever several; the most packs open at once."""
        if self.timing.follows_rows:
            return np.empty(0, np.int64), 1
        together, sizes = np.ones(len(self.forecasts), np.int64), self.forecasts._rows.sizes
        packs = count_together(self.order.steps, self.timing, sizes, together, self.codes)
        return together, min(packs, self.order.most_open())

    def select(self, rounds: Integers) -> "Schedule":
        part = self.forecasts.select(rounds)
        return Schedule(part, attrs.evolve(self.timing, time=part.time, resolved=part.resolved))


def _refuse_another_delay(delay: Any, fixed: Delay | None) -> None:
    """Once a reader has timed the outcomes with one delay, another would have no effect."""
    if delay is None or fixed is None:
        return
    if spell_delay(as_delay(delay)) != spell_delay(fixed):
        raise MarketmixError(
            "It is too late to change the delay of a hub, or of a table that was read with "
            f"as_of: its outcomes have been timed. Read it again with delay={delay!r}."
        )
