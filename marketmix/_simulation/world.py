"""The markets that a scenario's runs play: their truths, outcomes, forecasts and order."""

from collections.abc import Hashable
from typing import Any, Self

import attrs
import numpy as np

from marketmix._arrays import Floats, Ids, Integers, Matrix
from marketmix._contracts.amounts import distribution
from marketmix._contracts.durations import as_delay
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._data.rows import positions_by
from marketmix._data.shared_outcomes import with_shared_outcomes
from marketmix._data.timing import Timing
from marketmix._data.trades import Trades, position_among
from marketmix._errors import MarketmixError, unknown
from marketmix._read_only import ReadOnly
from marketmix._simulation.loop import END_OF_SERIES
from marketmix._simulation.scenario import DEMO, MOST_TRADERS, Scenario, whole

MOST_OUTCOMES = 100_000
# No array may hold more numbers than this, which is 400 MB.
MOST_NUMBERS = 50_000_000


@attrs.frozen(kw_only=True, eq=False, slots=False)
class World(ReadOnly):
    """Everything that is drawn or read before play, and so is the same for every maker."""

    space: Space
    seeds: Integers
    events: Integers
    truths: Matrix
    winners: Integers
    truth_stride: int
    offsets: Integers
    experts: Ids
    forecasts: Matrix
    expert_names: tuple[Hashable, ...] = ()
    timing: str = ""
    reading: dict[str, Any] | None = None  # how a table of forecasts or a log was read

    @property
    def markets(self) -> int:
        return len(self.offsets) - 1

    def part(self, first: int, last: int) -> Self:
        """Some of the runs."""
        rows = slice(first * self.truth_stride, last * self.truth_stride or None)
        return attrs.evolve(
            self, seeds=self.seeds[first:last], truths=self.truths[rows], winners=self.winners[rows]
        )


def require_room(what: str, *sizes: int) -> None:
    """Refuse a scenario that needs an array of this shape, if it is too large."""
    if np.prod(sizes, dtype=float) > MOST_NUMBERS:
        raise MarketmixError(
            f"The scenario is too large: {what} is {' × '.join(f'{size:,}' for size in sizes)}, "
            f"and may be at most {MOST_NUMBERS:,}."
        )


def build_world(scenario: Scenario) -> World:
    """Each source of chance has its own stream, so that more runs leave the first ones alone."""
    seeds, truths, winners = _draw_seeds(scenario)
    if scenario.forecasts is not None:
        return _from_table(scenario, seeds)
    outcomes, truth = scenario.outcomes, scenario.truth
    if outcomes is None:
        count = len(truth) if isinstance(truth, list | tuple | np.ndarray) else 2
        outcomes = list(truth) if isinstance(truth, dict) else max(count, 2)
    if not isinstance(outcomes, list | tuple):
        outcomes = whole(outcomes, "outcomes, unless it is a list of names,", MOST_OUTCOMES, 2)
    space, markets = Space.of(outcomes), scenario.markets or 1
    require_room("runs × markets × outcomes", scenario.runs, markets, space.width)
    count = scenario.runs * markets
    if truth is None:
        chances = truths.dirichlet(np.full(space.width, scenario.concentration), count)
    else:
        chances = np.tile(true_chances(truth, space), (count, 1))
    return World(
        space=space,
        seeds=seeds,
        events=np.append(np.arange(2 * markets), END_OF_SERIES),
        truths=chances,
        winners=(chances[:, :-1].cumsum(1) <= winners.random((count, 1))).sum(1),
        truth_stride=markets,
        offsets=np.zeros(markets + 1, np.int64),
        experts=np.empty(0, np.uint32),
        forecasts=np.empty((0, space.width)),
    )


def redraw(world: World, scenario: Scenario) -> World:
    """The world of a scenario that has only another seed or more runs. No table is read again."""
    if scenario.forecasts is None:
        return build_world(scenario)
    return attrs.evolve(world, seeds=_draw_seeds(scenario)[0])


def _draw_seeds(scenario: Scenario) -> tuple[Integers, np.random.Generator, np.random.Generator]:
    """A seed for each run's turns, and the streams of the truths and the winners."""
    turns, truths, winners = np.random.default_rng(scenario.seed).spawn(3)
    return turns.integers(2**62, size=scenario.runs), truths, winners


def true_chances(truth: Any, space: Space) -> Floats:
    """The true probabilities. A label is the outcome that is certain."""
    if isinstance(truth, str | int):
        if (position := position_among(space.outcomes, truth)) < 0:
            raise unknown("outcome", truth, space.outcomes)
        truth = np.eye(1, space.width, position)[0]
    return distribution(truth, "truth", space)


def world_of_log(log: Trades) -> World:
    """A log is one run in which nothing is drawn. Its markets keep their own outcomes."""
    nothing = np.zeros(1, np.int64)
    return World(
        space=Space.of(log.outcomes[0]),
        seeds=nothing,
        events=nothing,
        truths=np.empty((0, 0)),
        winners=nothing,
        truth_stride=1,
        offsets=log._offsets,
        experts=np.empty(0, np.uint32),
        forecasts=np.empty((0, 0)),
        reading=log.to_json(),
    )


def _from_table(scenario: Scenario, seeds: Integers) -> World:
    table = with_shared_outcomes(_read(scenario))
    if not table.outcomes:
        raise MarketmixError(f"A market needs forecasts of probabilities, not {table.space}.")
    whole(len(table.experts), "The number of experts", MOST_TRADERS)
    is_played = ~np.isnan(table.observed) & (np.diff(table.offsets) > 0)
    if not is_played.any():
        raise MarketmixError("No round has both a forecast and an outcome, so none can be traded.")
    delay = (table.delay or None) if scenario.delay is None else as_delay(scenario.delay)
    timing = Timing(table.time, table.resolved, delay, scenario.sequential)
    series = np.zeros(len(table)) if table.series is None else table.series.astype(str)
    numbers, events = np.cumsum(is_played) - 1, []
    for rounds in positions_by(series):  # a round that is not played still counts in a delay
        steps = timing.events(rounds, is_played)
        steps = steps[is_played[steps // 2]]
        events += [2 * numbers[steps // 2] + steps % 2, np.array([END_OF_SERIES])]
    table = table.select(is_played)
    winners = table.observed.astype(np.int64)
    return World(
        space=table.space,
        seeds=seeds,
        events=np.concatenate(events),
        truths=(winners[:, None] == np.arange(table.space.width)).astype(float),
        winners=winners,
        truth_stride=0,
        offsets=table.offsets,
        experts=table.expert_ids,
        forecasts=table.values,
        expert_names=table.experts,
        timing=str(timing),
        reading=table._reading(),
    )


def _read(scenario: Scenario) -> Forecasts:
    from marketmix import _io

    if isinstance(source := scenario.forecasts, Forecasts):
        return source
    if isinstance(source, str) and source == DEMO:
        return _io.demo_forecasts()
    delay = 0 if scenario.sequential else scenario.delay
    return _io.read_forecasts(source, schema=scenario.schema, delay=delay)
