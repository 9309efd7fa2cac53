"""`SampleForm`: how combined samples are written, as draws, quantiles, or a mean and a spread."""

import zlib
from typing import Any, NamedTuple, Self

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.schema import Schema, as_names
from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts
from marketmix._data.samples import as_draws, mean_and_sd, quantiles_of, smooth_quantiles
from marketmix._errors import MarketmixError


class SampleForm(NamedTuple):
    """Quantiles at `levels`, or so many `draws`, or with neither a mean and a spread.

    It `is_asked` for, or else is the form that the forecasts came in.
    """

    levels: tuple[float, ...] = ()
    draws: int = 0
    is_asked: bool = False

    @classmethod
    def of(cls, forecasts: Forecasts, quantiles: Any = None, draws: Any = None) -> Self | None:
        """The checked form, or None if the forecasts are no samples."""
        if quantiles is not None and draws is not None:
            raise MarketmixError("Give --quantiles or --draws, not both.")
        if forecasts.kind != "samples":
            if forecasts.experts and (quantiles is not None or draws is not None):
                raise MarketmixError(
                    f"--quantiles and --draws are for samples, but these are {forecasts.kind}."
                )
            return None
        if quantiles is not None:
            return cls(levels=_levels(quantiles), is_asked=True)
        if draws is not None:
            return cls(draws=Space.of(samples=draws).width, is_asked=True)
        return cls(draws=0 if _are_normal(forecasts) else forecasts.space.width)

    def numbers(self, forecasts: Forecasts, samples: Floats) -> Floats:
        """A row for each round: its quantiles, its draws, or its mean and standard deviation."""
        samples = np.sort(samples)
        if self.levels:
            is_smooth = _are_normal(forecasts) and samples.shape[-1] > 1
            return (smooth_quantiles if is_smooth else quantiles_of)(samples, self.levels)
        if not self.draws:
            return np.column_stack(mean_and_sd(samples))
        # In order, draw 1 would be the lowest in every round, and look like one trajectory. The
        # seed differs from batch to batch for the same reason, and a rerun gives the same file.
        names = "\n".join(map(str, forecasts.rounds.tolist())).encode(errors="replace")
        random = np.random.default_rng([zlib.crc32(names), zlib.crc32(samples.tobytes())])
        return random.permuted(as_draws(samples, self.draws), axis=1)


def _are_normal(forecasts: Forecasts) -> bool:
    """Whether the table gave means and standard deviations, and no draws."""
    schema = forecasts.schema or Schema()
    return schema._has_spreads and not any(each.sample for each in schema.forecasts)


def _levels(given: Any) -> tuple[float, ...]:
    try:
        levels = sorted(map(float, as_names(given)))
    except ValueError:
        levels = []
    if not levels:
        raise MarketmixError(f"--quantiles takes levels such as 0.05,0.5,0.95, not {given!r}.")
    return Space.of(quantiles=levels).levels
