"""Intervals, calibrated quantiles and samples: their speed, and their accuracy on real forecasts.

    MARKETMIX_REFERENCE_DIR=folder uv run python -m benchmarks.uncertainty

That prints the accuracy. The data is not shipped, and docs/accuracy.md credits it.
"""

from collections import defaultdict
from functools import partial

import attrs
import numpy as np

import marketmix as mm
from benchmarks.harness import Ratio, race
from benchmarks.unseen import panels
from marketmix.rules._auto import Design

COVERAGES = (50, 80, 90)
LEVELS = np.array([0.05, 0.1, 0.25, 0.75, 0.9, 0.95])
WEATHER = ("rain_frankfurt", "rain_innsbruck", "pressure_pnw_2000")


def measure():
    import scoringrules

    from benchmarks.rules import numbers

    for rounds, experts in [(100_000, 10), (10_000, 1000)]:
        plain = partial(mm.replay, mm.Forecasts(*numbers(rounds, experts)))
        times = race(partial(plain, intervals=[80, 90]), plain)
        yield Ratio(f"`auto` with intervals, {experts:,} experts", "without", *times, 1.5, True)
    for count in (10, 50, 1000):
        draws = np.random.default_rng(0).normal(size=(2_000_000 // count, count))
        observed = np.zeros(len(draws))
        theirs = partial(scoringrules.crps_ensemble, observed, draws, backend="numba")
        times = race(partial(mm.losses.CRPS().value, draws, observed), theirs)
        yield Ratio(f"The CRPS of {count:,} draws", "scoringrules with Numba", *times, 2)


def rolling_quantiles(run):
    """The prediction plus quantiles of the last 100 errors of its unit and horizon, from 10 on."""
    forecasts, known = run.forecasts, defaultdict(list)
    blank = [None] * len(forecasts)
    labels = (blank if each is None else each for each in (forecasts.unit, forecasts.horizon))
    cells, errors = list(zip(*labels, strict=True)), forecasts.observed - run.predictions
    ends = np.full((len(forecasts), len(LEVELS)), np.nan)
    for round, has_ended in zip(*np.divmod(run._backtest.schedule.events[0], 2), strict=True):
        if has_ended:
            known[cells[round]].append(errors[round])
        elif len(recent := known[cells[round]][-100:]) >= 10:
            ends[round] = run.predictions[round] + np.quantile(recent, LEVELS, method="weibull")
    return np.maximum(ends, 0) if forecasts.observed.min() >= 0 else ends


def coverage(low, high, observed):
    return np.mean((low <= observed) & (observed <= high))


def score_intervals(forecasts):
    """Our pinball loss over the yardstick's, and each one's 90% coverage, where it has any."""
    run = mm.replay(forecasts, intervals=COVERAGES)
    ours, theirs = np.sort(np.hstack(list(run.intervals.values()))), rolling_quantiles(run)
    scored = ~np.isnan(theirs[:, 0])
    observed, both = forecasts.observed[scored], (ours[scored], theirs[scored])
    errors = [observed[:, None] - each for each in both]
    own, yardstick = (np.mean(each * (LEVELS - (each < 0))) for each in errors)
    return own / yardstick, *(coverage(each[:, 0], each[:, -1], observed) for each in both)


def timed_like(forecasts, predictions, **kind):
    context = {name: getattr(forecasts, name) for name in ("time", "resolved", "unit", "horizon")}
    return mm.Forecasts(predictions, forecasts.observed, **context, **kind)


def medians(forecasts):
    return timed_like(forecasts, forecasts.to_array()[..., forecasts.space.width // 2])


@attrs.frozen
class Uncalibrated(Design):
    def bind(self, game):
        return super().bind(game).inner


def main():
    quantiles, numbers = dict(panels("quantiles")), dict(panels("numbers"))
    for title, sets in {
        "Numbers": numbers.values(),
        "Medians": map(medians, quantiles.values()),
    }.items():
        ratios, *covered = np.transpose(list(map(score_intervals, sets)))
        ours, theirs = np.abs(np.subtract(covered, 0.9)).mean(1)
        print(
            f"{title}: pinball loss {np.exp(np.log(ratios).mean()):.3f} of the yardstick's, and "
            f"{ratios.max():.3f} at worst; coverage missed by {ours:.3f}, against {theirs:.3f}"
        )
    ratios = [
        mm.replay(each).mean_loss / mm.replay(each, Uncalibrated()).mean_loss
        for each in quantiles.values()
    ]
    print(f"Calibration: loss {np.exp(np.log(ratios).mean()):.4f}, and {max(ratios):.3f} at worst")
    for name in WEATHER:
        members = np.nanquantile(numbers[name].to_array(), [0.05, 0.25, 0.5, 0.75, 0.95], axis=1)
        raw = timed_like(numbers[name], members.T[:, None], quantiles=[0.05, 0.25, 0.5, 0.75, 0.95])
        runs = [mm.replay(raw, rule) for rule in ("average", Uncalibrated(), "auto")]
        held = [coverage(*run.predictions[:, [0, -1]].T, raw.observed) for run in runs]
        loss = runs[2].mean_loss / runs[0].mean_loss
        print(f"{name}: coverage {np.round(held, 3)}, and loss {loss:.3f} of the raw ensemble's")
    for name, forecasts in panels("samples"):
        average, auto = (mm.replay(forecasts, rule).mean_loss for rule in ("average", "auto"))
        print(f"{name}: CRPS {average:.6g} for average, and {auto:.6g} for auto")


if __name__ == "__main__":
    main()
