"""Many trades in one call, all or none."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from marketmix._arrays import Integers, Vector
from marketmix._contracts.space import LARGEST_VALUE, Space
from marketmix._engine.cleaning import as_floats
from marketmix._errors import MarketmixError
from marketmix._markets.book import FILLED, Book, fill
from marketmix._markets.checks import PLAIN_LABELS
from marketmix._markets.ledger import Ledger
from marketmix._native import kernel
from marketmix._native.stretches import stretches


def trade_in_turn(
    ledger: Ledger, space: Space, account: int, outcomes: Any, shares: Any
) -> tuple[Vector, int | None]:
    """What each trade paid. If one is refused, the amounts end with it and its status follows."""
    shares, indices = as_floats(shares, "shares"), _indices(space, outcomes)
    if shares.shape != indices.shape:
        raise MarketmixError(
            f"Give one number of shares for each of the {len(indices):,} outcomes traded, "
            f"not an array of shape {shares.shape}."
        )
    if not (is_fine := np.abs(shares) < LARGEST_VALUE).all():
        at = is_fine.argmin()
        raise MarketmixError(f"The shares must be finite, but trade {at} has {shares[at]}.")
    book, paid = ledger.book, np.empty(len(shares))
    if book.entry_count + len(shares) > len(book.entries):
        ledger.turn_page(len(shares))
    with _undoing(book, account) as undo:
        for first, last in stretches(len(shares)):
            stop, result = _fill_each(book, account, indices, shares, paid, first, last)
            if result != FILLED:
                undo()
                return paid[: stop + 1], result
    return paid, None


def _indices(space: Space, outcomes: Any) -> Integers:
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


@contextlib.contextmanager
def _undoing(book: Book, account: int) -> Iterator[Callable[[], None]]:
    """Yield a function that restores the books. An error or Ctrl-C restores them too."""
    row = slice(account, account + 1)
    views = [book.cash[row], book.shortest[row], book.positions[row], book.curve.sold]
    copies = [view.copy() for view in views]
    totals = {
        name: getattr(book, name) for name in ("takings", "fees", "entry_count", "trade_count")
    }

    def undo() -> None:
        for view, copy in zip(views, copies, strict=True):
            view[...] = copy
        book.__setstate__(totals)
        book.curve.note_change(-1)

    try:
        yield undo
    except BaseException:
        undo()
        raise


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
