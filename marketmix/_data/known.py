"""Forecasts with their outcomes as they stood earlier, before their figures were revised."""

import numpy as np

from marketmix._data.forecasts import Forecasts
from marketmix._data.timing import Timing


def as_first_known(forecasts: Forecasts) -> Forecasts:
    """The same forecasts, with each outcome as it was before any revision."""
    if (revisions := forecasts._revisions) is None:
        return forecasts
    first = revisions.as_at(revisions.until.min(), forecasts.observed)
    return forecasts._with(observed=first, _revisions=None)


def as_last_known(forecasts: Forecasts) -> Forecasts:
    """The same forecasts, with only the outcomes that the last of them saw, as it saw them."""
    time, resolved, revisions = forecasts.time, forecasts.resolved, forecasts._revisions
    assert time is not None
    assert resolved is not None
    last, observed = time.max(), forecasts.observed
    observed = observed if revisions is None else revisions.as_at(last, observed)
    is_known = Timing(time, resolved).are_known(last)
    return forecasts._with(observed=np.where(is_known, observed, np.nan), _revisions=None)
