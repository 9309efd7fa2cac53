"""The demo: six simple forecasters try Seattle's rain, a day ahead."""

from pathlib import Path

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._data.forecasts import Forecasts

OUTCOMES = ("dry", "light rain", "heavy rain")
_HEAVY_MILLIMETRES = 5.0
# Each outcome starts with this many imagined days, so that no probability is ever zero.
_IMAGINED_DAYS = 0.5


def demo_forecasts() -> Forecasts:
    """Seattle's rain from 2012 to 2015 (NOAA), as six simple forecasters of ours saw it coming.

    Each day is a round, whose outcome is dry, light rain or heavy rain.

    Examples
    --------
    >>> demo_forecasts()
    Forecasts(1,461 rounds, 6 experts, probabilities of 3 outcomes)
    """
    text = Path(__file__).with_name("seattle.csv").read_text("ascii")
    cells = text.replace(",", " ").split()[2:]
    days, rain = np.array(cells[::2], "datetime64[D]"), np.array(cells[1::2], float)
    weather = (rain > 0).astype(int) + (rain >= _HEAVY_MILLIMETRES)
    forecasts = forecast(days, weather)
    return Forecasts(
        np.stack(list(forecasts.values()), axis=1),
        weather,
        experts=forecasts,
        outcomes=OUTCOMES,
        rounds=cells[::2],
        notes=[
            "The demo is Seattle's daily rain from 2012 to 2015 (NOAA, public domain); heavy means "
            f"{_HEAVY_MILLIMETRES:g} mm or more.",
            "The six forecasters are ours, not NOAA's, and each uses only earlier days.",
        ],
    )


def forecast(days: Array, weather: Array) -> dict[str, Floats]:
    """Each forecaster's probabilities for each day, from the weather of the days before it."""
    happened = np.eye(len(OUTCOMES))[weather]
    yesterday = np.concatenate([[0], weather[:-1]])
    month = days.astype("datetime64[M]").astype(int) % 12
    is_wet_season = (month >= 9) | (month < 3)
    counts = {
        "climate": _before(happened),
        "same_month": _before_when(happened, month),
        "last_week": _in_last(happened, 7),
        "last_month": _in_last(happened, 30),
        "yesterday": _before_when(happened, yesterday),
        "yesterday_by_season": _before_when(happened, 2 * yesterday + is_wet_season),
    }
    padded = {name: each + _IMAGINED_DAYS for name, each in counts.items()}
    return {name: each / each.sum(axis=1, keepdims=True) for name, each in padded.items()}


def _before(happened: Floats) -> Floats:
    return np.cumsum(happened, axis=0) - happened


def _before_when(happened: Floats, situation: Array) -> Floats:
    """Counts over the earlier days that were in the same situation as each day."""
    counts = np.empty_like(happened)
    for each in set(situation.tolist()):
        counts[situation == each] = _before(happened[situation == each])
    return counts


def _in_last(happened: Floats, span: int) -> Floats:
    counts = _before(happened)
    return counts - counts[np.maximum(np.arange(len(counts)) - span, 0)]
