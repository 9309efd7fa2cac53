"""Whether a lead in loss is more than noise: a Diebold–Mariano test that respects time order."""

import math
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._engine.backtest import Backtest

LEVEL = 0.05
# Past this, Student's t is all but normal, and more cosines add nothing.
_MOST_COSINES = 200
_MOST_BLOCKS = 2**14
# Losses that differ by less than this share of their size differ only by rounding.
_ROUNDING = 1e-11


class Lead(NamedTuple):
    """How much lower one mean loss is than another. `p_value` is NaN if it cannot be tested."""

    size: float
    p_value: float

    @property
    def verdict(self) -> str:
        if math.isnan(self.p_value):
            return "untested"
        if self.p_value >= LEVEL:
            return "within noise"
        return "better" if self.size > 0 else "worse"


class Steps(NamedTuple):
    """Each round's place in time, and for how many places an outcome typically stays unknown."""

    of_round: Integers
    overlap: float

    @classmethod
    def of(cls, backtest: Backtest) -> "Steps":
        timing, count = backtest.timing, len(backtest.forecasts)
        waits = timing.delay if isinstance(timing.delay, int) else 0
        if timing.time is None:
            turns = np.empty(count, np.int64)
            for rounds in backtest.schedule.series.values():
                turns[rounds] = np.arange(len(rounds))
            return cls(turns, 1 + waits)
        times, turns = np.unique(timing.time, return_inverse=True)
        due = np.searchsorted(times, timing.known_at(np.arange(count)), side="right")
        return cls(turns, max(float(np.median(due - turns)), 1 + waits * len(times) / count))


def lead(losses: Floats, rival: Floats, steps: Steps) -> Lead:
    """Test, two-sided, whether the mean of rival − losses is 0, on the rounds that both have.

    Rounds that share a time are summed, as they share their surprises. The variance is the
    equal-weighted cosine estimate of Lazarus, Lewis, Stock and Watson (2018).
    """
    both = ~(np.isnan(losses) | np.isnan(rival))
    if not both.all():
        losses, rival = losses[both], rival[both]
        steps = steps._replace(of_round=steps.of_round[both])
    with np.errstate(invalid="ignore"):
        gains = rival - losses
        size = float(gains.mean()) if len(gains) else math.nan
    if not math.isfinite(size):
        return Lead(size, math.nan)
    if max(gains.max(), -gains.min()) <= _ROUNDING * max(rival.max(), -rival.min()):
        return Lead(0.0, 1.0)
    gains -= size
    sums: Array = gains
    if not (steps.of_round[1:] > steps.of_round[:-1]).all():
        sums = np.bincount(steps.of_round, gains)[np.bincount(steps.of_round) > 0]
    count = len(sums)
    cosines = int(min(0.4 * count ** (2 / 3), count / (2 * steps.overlap), _MOST_COSINES))
    if cosines < 2:
        return Lead(size, math.nan)
    error = math.sqrt(2 * np.mean(_cosine_sums(sums, cosines) ** 2)) / len(gains)
    return Lead(size, student_tails(abs(size) / error, cosines) if error else 0.0)


def _cosine_sums(values: Array, cosines: int) -> Floats:
    """Σ values·cos(πj(t + ½)/T) for j = 1 to `cosines`."""
    # Slow cosines are flat across a short block, so a long series is summed in blocks first.
    blocks = min(len(values), _MOST_BLOCKS)
    sums = np.add.reduceat(values, np.arange(blocks) * len(values) // blocks)
    orders = np.arange(1, cosines + 1)
    spectrum = np.fft.rfft(sums, 2 * blocks)[orders]
    return np.asarray((spectrum * np.exp(-0.5j * np.pi * orders / blocks)).real)


def student_tails(statistic: float, freedom: int) -> float:
    """P(|t| > statistic) for whole degrees of freedom (Abramowitz and Stegun 26.7.3–4).

    SciPy has this too, but importing it would add a fifth to the time of a short command.
    """
    angle, is_odd = math.atan(statistic / math.sqrt(freedom)), freedom % 2
    term, series = math.cos(angle) if is_odd else 1.0, 0.0
    for order in range(is_odd, freedom - 1, 2):
        series += term
        term *= (order + 1) / (order + 2) * math.cos(angle) ** 2
    inside = math.sin(angle) * series
    return max(1 - ((angle + inside) * 2 / math.pi if is_odd else inside), 0.0)
