"""`simulate`: play a scenario's runs for each maker, size and fee, on any number of workers."""

import itertools
import logging
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._atomic import FilePath
from marketmix._errors import MarketmixError
from marketmix._markets.opening import Maker
from marketmix._parallel import spread, workers
from marketmix._report.progress import progress
from marketmix._report.text import counted
from marketmix._simulation.log_replay import replay_log
from marketmix._simulation.measures import MakerResult
from marketmix._simulation.playing import Play, Recording
from marketmix._simulation.results import Simulation
from marketmix._simulation.runs import (
    STAGES,
    MakerSetting,
    Tables,
    count_numbers,
    count_steps,
    group_numbers,
    maker_result,
    opening_figures,
    settings_of,
)
from marketmix._simulation.scenario import (
    UNCHANGED,
    Scenario,
    TraderEntry,
    as_scenario,
    stated_keys,
)
from marketmix._simulation.world import World, build_world, require_room

# The markets of traders in Python are recorded up to this many numbers in all, which is 80 MB.
_MOST_RECORDED = 10_000_000
_MOST_STEPS = 10**12
# Runs are split by their size alone, never by the number of workers, so that results cannot differ.
_STEPS_PER_TASK, _MOST_TASKS = 100_000, 64
# With more steps × outcomes than this, a scenario is first timed on a share of its steps.
_MOST_UNTIMED = 2_000_000
_TRIAL_SHARE, _TRIAL_SECONDS, _MOST_TRIALS = 0.01, 0.3, 3
_LONG_SECONDS = 600
_UNITS = (86_400, "day"), (3_600, "hour"), (60, "minute")


def simulate(
    scenario: Scenario | Mapping[str, Any] | FilePath | None = None,
    *,
    n_jobs: int | None = None,
    title: str = UNCHANGED,
    makers: str | Maker | Sequence[str | Maker] = UNCHANGED,
    subsidy: float | Sequence[float] = UNCHANGED,
    target: float | None = UNCHANGED,
    fee: float | Sequence[float] = UNCHANGED,
    liquidity: float | Sequence[float] | None = UNCHANGED,
    tick: float | None = UNCHANGED,
    prices: Any = UNCHANGED,
    traders: Sequence[TraderEntry] | None = UNCHANGED,
    turns: int = UNCHANGED,
    runs: int = UNCHANGED,
    seed: int = UNCHANGED,
    outcomes: int | Sequence[Hashable] | None = UNCHANGED,
    truth: Any = UNCHANGED,
    concentration: float = UNCHANGED,
    markets: int | None = UNCHANGED,
    news: float = UNCHANGED,
    shocks: int | None = UNCHANGED,
    trades: Any = UNCHANGED,
    forecasts: Any = UNCHANGED,
    delay: Any = UNCHANGED,
    sequential: bool = UNCHANGED,
    schema: Any = UNCHANGED,
) -> Simulation:
    """Set market makers against the same seeded traders, and return a `Simulation`.

    It shows what each maker costs at each subsidy, and how near the truth its prices get.

    Parameters
    ----------
    scenario
        A `Scenario`, a mapping of its keys, a TOML file or the name of a shipped scenario.
        Without one, the keys that are not given have `Scenario`'s defaults. With no key at all, it
        plays the shipped "basic".
    n_jobs
        How many processes share the runs, or −1 for one on each core. The results are the same.
    title, makers, subsidy, liquidity, target, fee, tick, prices, traders, turns, runs, seed
        Values to use in place of the scenario's own. `Scenario` describes each.
    outcomes, truth, concentration, markets, news, shocks, trades, forecasts, delay, sequential
        Likewise, for the keys that describe the markets.
    schema
        Likewise, for how the forecasts are read.

    Examples
    --------
    With two outcomes the LMSR risks ln 2 times its liquidity, and the quadratic maker a quarter.

    >>> simulation = simulate(makers=["shannon", "quadratic"], subsidy=25, runs=20)
    >>> [(result.maker, round(result.liquidity, 1)) for result in simulation.results]
    [('shannon', 36.1), ('quadratic', 100.0)]
    """
    keys = stated_keys(locals())
    chosen = (
        as_scenario(keys or "basic") if scenario is None else as_scenario(scenario).replace(**keys)
    )
    if chosen.trades is not None:
        return replay_log(chosen, n_jobs)
    world, settings = build_world(chosen), settings_of(chosen)
    results, recordings = zip(*_play(chosen, world, settings, n_jobs), strict=True)
    return Simulation(chosen, world, results, recordings=recordings)


def _play(
    scenario: Scenario, world: World, settings: list[MakerSetting], n_jobs: int | None
) -> Iterator[tuple[MakerResult, dict[tuple[int, int], Recording]]]:
    """Each setting's result, with its recordings by run and market."""
    groups = group_numbers(scenario, world)
    require_room(
        "runs × traders × makers × sizes × fees", scenario.runs, len(groups), len(settings)
    )
    require_room(
        "runs × turns recorded", scenario.runs * len(settings), min(scenario.turns, STAGES)
    )
    require_room(
        "runs × outcomes × makers × sizes × fees", scenario.runs, world.space.width, len(settings)
    )
    openings = [opening_figures(scenario, world, setting) for setting in settings]
    steps = count_steps(scenario, world, len(groups))
    if steps * len(settings) > _MOST_STEPS:
        raise MarketmixError(
            f"The scenario is too large: it has over {_MOST_STEPS:,} turns in all."
        )
    count = min(steps // _STEPS_PER_TASK + 1, _MOST_TASKS, scenario.runs)
    edges = [scenario.runs * part // count for part in range(count + 1)]
    parts = [world.part(first, last) for first, last in itertools.pairwise(edges)]
    # Each setting has an equal share of the room for recordings, which goes to its first runs.
    share = _MOST_RECORDED // len(settings)
    per_run = max(count_numbers(steps, world), share) // scenario.runs
    rooms = np.diff([min(edge * per_run, share) for edge in edges]).tolist()
    if steps * len(settings) * world.space.width > _MOST_UNTIMED:
        sharing = min(workers(n_jobs), count * len(settings))
        _warn_if_long(scenario, parts[0], settings, steps * len(settings) // sharing)
    pieces: list[Tables] = []
    recordings: dict[tuple[int, int], Recording] = {}
    with progress("Simulating", steps * len(settings)) as advance:
        # A worker cannot report until its task is done.
        advance_within = advance if workers(n_jobs) == 1 else None
        tasks = (
            (scenario, part, setting, room, advance_within)
            for setting in settings
            for part, room in zip(parts, rooms, strict=True)
        )
        for number, (tables, recorded) in enumerate(spread(_play_part, tasks, n_jobs)):
            setting, part = divmod(number, count)
            pieces.append(tables)
            recordings |= {(edges[part] + run, at): each for (run, at), each in recorded.items()}
            advance(0 if advance_within else steps // count)
            if len(pieces) == count:
                tables = Tables(*map(np.concatenate, zip(*pieces, strict=True)))
                yield maker_result(openings[setting], world.markets, groups, tables), recordings
                pieces, recordings = [], {}


def _warn_if_long(
    scenario: Scenario, world: World, settings: list[MakerSetting], steps: int
) -> None:
    """Time each maker, and say if so many steps will take long. Sizes and fees matter little."""
    by_maker = {id(setting.maker): setting for setting in settings}.values()
    limits = math.ceil(steps * _TRIAL_SHARE / len(by_maker)), _TRIAL_SECONDS / len(by_maker)
    paces = np.full(len(by_maker), np.inf)
    for _ in range(_MOST_TRIALS):  # a trial is slow if it has something to compile
        trials = [Play(scenario, world, setting) for setting in by_maker]
        paces = np.minimum(paces, [trial.time_steps(*limits) for trial in trials])
        if (seconds := paces.mean() * steps) < _LONG_SECONDS:
            return
    size, unit = next(pair for pair in _UNITS if seconds >= 2 * pair[0])
    logging.getLogger("marketmix").warning(
        "This scenario will take %s %s. Ctrl-C stops it. Fewer runs or turns would shorten it.",
        "at least" if trials[0].seats else "about",
        counted(round(seconds / size), unit),
    )


def _play_part(
    scenario: Scenario,
    world: World,
    setting: MakerSetting,
    room: int,
    advance: Callable[[int], None] | None,
) -> tuple[Tables, dict[tuple[int, int], Recording]]:
    """Play some runs, and keep the recordings of their first markets, up to `room` numbers."""
    play, recordings = Play(scenario, world, setting), {}
    play.advance = advance
    while (market := play.next_close()) is not None:
        if room > 0 and play.is_recorded:
            recording = play.recording()
            room -= recording.size
            if room >= 0:
                recordings[play.state.run, market] = recording
    return play.tables(), recordings
