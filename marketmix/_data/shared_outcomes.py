"""One set of outcomes for a table whose rounds have their own, where a market needs one."""

import attrs

from marketmix._contracts.space import Space
from marketmix._data.forecasts import Forecasts


def with_shared_outcomes(forecasts: Forecasts) -> Forecasts:
    """Outcomes by position. A round with fewer than the most gains some that nobody backs."""
    if forecasts.round_outcomes is None:
        return forecasts
    rows, width = forecasts._rows, forecasts.space.width
    note = f"Every round was given {width} options, of which any that it lacks have no chance."
    return forecasts._with(
        space=Space(tuple(f"option {at + 1}" for at in range(width)), ordered=False),
        round_outcomes=None,
        _widths=None,
        _rows=attrs.evolve(rows, numbers=rows.matrix.reshape(-1), widths=None),
        notes=(*forecasts.notes, note),
    )
