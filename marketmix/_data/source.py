"""`Source`: what a reader leaves with the forecasts that it made."""

from typing import Self

import attrs

from marketmix._arrays import Integers
from marketmix._contracts.durations import Delay


@attrs.frozen(eq=False, kw_only=True)
class Source:
    """Where some forecasts came from. A reader subclasses it to hold what its writer will need.

    `fixed_delay` is the delay with which the reader timed or hid outcomes, if it did either.
    """

    fixed_delay: Delay | None = None

    def select(self, rounds: Integers) -> Self:
        """The source of the rounds at these positions."""
        return self
