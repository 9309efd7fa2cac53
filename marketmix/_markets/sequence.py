"""Many trades in one call, all or none."""

import math
from typing import Any

import numpy as np

from marketmix._arrays import Integers, Vector, as_floats
from marketmix._books.book import Book
from marketmix._books.fill import FILLED, fill
from marketmix._compiled import kernel
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._compiled.kernel import writable
from marketmix._compiled.stretches import stretches
from marketmix._contracts.amounts import PLAIN_LABELS
from marketmix._contracts.space import LARGEST_VALUE, Probabilities
from marketmix._errors import MarketmixError


def checked_sequence(space: Probabilities, outcomes: Any, shares: Any) -> tuple[Integers, Vector]:
    """Each trade's outcome, by its position, and its signed shares."""
    shares, indices = as_floats(shares, "shares"), _indices(space, outcomes)
    if shares.shape != indices.shape:
        raise MarketmixError(
            f"Give one number of shares for each of the {len(indices):,} outcomes traded, "
            f"not an array of shape {shares.shape}."
        )
    if not (is_fine := np.abs(shares) < LARGEST_VALUE).all():
        at = is_fine.argmin()
        raise MarketmixError(f"The shares must be finite, but trade {at} has {shares[at]}.")
    return indices, shares


def trade_in_turn(
    book: Book, account: int, outcomes: Integers, shares: Vector
) -> tuple[Vector, int]:
    """What each trade paid, and the last one's status. A refusal ends the amounts."""
    paid, outcomes, shares = np.empty(len(shares)), writable(outcomes), writable(shares)
    for first, last in stretches(len(shares)):
        stop, result = _fill_each(book, account, outcomes, shares, paid, first, last)
        if result != FILLED:
            return paid[: stop + 1], result
    return paid, FILLED


def _indices(space: Probabilities, outcomes: Any) -> Integers:
    if isinstance(outcomes, str) or not hasattr(outcomes, "__len__"):
        raise MarketmixError(f"Give a list with each trade's outcome, not {outcomes!r}.")
    is_numbered = isinstance(outcomes, np.ndarray) and outcomes.dtype.kind in "iu"
    if is_numbered and outcomes.ndim == 1 and len(outcomes) > space.width:
        are_indices = all(space.codes.get(index) == index for index in range(space.width))
        if are_indices and 0 <= outcomes.min() <= outcomes.max() < space.width:
            return np.ascontiguousarray(outcomes, np.int64)
    codes, encode = space.codes, space.encode
    found = (codes.get(each) if type(each) in PLAIN_LABELS else None for each in outcomes)
    pairs = zip(found, outcomes, strict=True)
    return np.array([encode(each) if code is None else code for code, each in pairs], np.int64)


def undoing_failure(book: Book, account: int) -> Checkpoint:
    """A checkpoint of all that one account's trades change."""
    row = slice(account, account + 1)
    held = book.cash[row], book.shortest[row], book.positions[row]
    return Checkpoint(book, book.maker, *held, *everything_in(book.pricer))


@kernel
def _fill_each(
    book: Book,
    account: int,
    outcomes: Integers,
    shares: Vector,
    paid: Vector,
    first: int,
    last: int,
) -> tuple[int, int]:
    for at in range(first, last):
        result, _, _, paid[at] = fill(
            book, account, outcomes[at], shares[at], False, math.inf, True
        )
        if result != FILLED:
            return at, result
    return last, FILLED
