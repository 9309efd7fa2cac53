"""`Bundle`: shares of several outcomes, kept as spans so that a range is quick to trade."""

import numpy as np

from marketmix._arrays import Integers, Vector
from marketmix._compiled import Struct, kernel


class Bundle(Struct):
    """Span n holds `sizes[n]` shares of each outcome from `starts[n]` up to `stops[n]`.

    A span's size is its `units` times the number of bundles traded. A span with 0 units has the
    size `refund` instead, which is how a conditional trade returns its cost if the condition fails.
    """

    count: int
    starts: Integers
    stops: Integers
    units: Vector
    sizes: Vector
    refund: float

    def __init__(self, outcomes: int) -> None:
        super().__init__()
        self.starts, self.stops = np.zeros((2, outcomes), np.int64)
        self.units, self.sizes = np.zeros((2, outcomes))


@kernel(inline=True)
def append_span(bundle: Bundle, start: int, stop: int, units: float) -> None:
    span = bundle.count
    bundle.starts[span], bundle.stops[span], bundle.units[span] = start, stop, units
    bundle.count = span + 1


@kernel(inline=True)
def hold_outcome(bundle: Bundle, outcome: int) -> None:
    """Make the bundle one share of an outcome."""
    bundle.count = 0
    append_span(bundle, outcome, outcome + 1, 1.0)


@kernel
def hold_event(bundle: Bundle, event: Integers, refunded: Integers) -> None:
    """Make the bundle one share of an event. Both arrays list spans, as a start and a stop each."""
    bundle.count, bundle.refund = 0, 0.0
    for at in range(0, len(event), 2):
        append_span(bundle, event[at], event[at + 1], 1.0)
    for at in range(0, len(refunded), 2):
        append_span(bundle, refunded[at], refunded[at + 1], 0.0)


@kernel
def hold_shares(bundle: Bundle, shares: Vector) -> None:
    """Make the bundle so many shares of each outcome."""
    bundle.count = 0
    for index in range(len(shares)):
        if shares[index] != 0:
            append_span(bundle, index, index + 1, shares[index])


@kernel(inline=True)
def resize(bundle: Bundle, multiple: float) -> None:
    """Set each span's size for a trade of this many bundles."""
    for span in range(bundle.count):
        units = bundle.units[span]
        bundle.sizes[span] = multiple * units if units else bundle.refund


@kernel
def expand(bundle: Bundle, shares: Vector) -> Vector:
    """Write, and return, the bundle's shares of each outcome."""
    for index in range(len(shares)):
        shares[index] = 0.0
    for span in range(bundle.count):
        for index in range(bundle.starts[span], bundle.stops[span]):
            shares[index] = bundle.sizes[span]
    return shares
