"""Bookmakers' quotes as decimal odds, and decimal odds as probabilities."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats, Integers
from marketmix._errors import MarketmixError
from marketmix._io.cells.numbers import numbers
from marketmix._io.cells.spelling import EVENS, FRACTIONAL_ODDS, tidied
from marketmix._io.cells.table import Table
from marketmix._report.text import counted

# The best prices on offer may sum to a little under 100%. Margins grow with the field, to about
# 170% for forty horses.
_LOWEST_BOOK, _HIGHEST_BOOK, _MARGIN_PER_OUTCOME = 0.75, 1.35, 0.02
# Quotes of another format are slips if they are rarer than this.
_SLIP_SHARE = 0.01
_HALVINGS = 52  # enough to exhaust a float's digits
_SETTLE = "Give --odds-format decimal, american or fractional."


def decimal_odds(table: Table, columns: Sequence[str], are_books: bool) -> Floats:
    """All the columns of quotes as decimal odds: NaN where blank, at most 1 where impossible.

    `are_books` is false if only one outcome is quoted, so that no sum can confirm the format.
    """
    given = np.column_stack([numbers(table, column) for column in columns])
    is_fraction = _spelt(table, columns, FRACTIONAL_ODDS)
    plain = np.where(is_fraction | _spelt(table, columns, EVENS), np.nan, given)
    form = table.options.odds_format or _format(table, columns, plain, is_fraction, are_books)
    table.notes.append(f"Read {form.title() if form == 'american' else form} odds.")
    if form == "american":
        size = np.maximum(abs(plain), 100)
        plain = np.where(abs(plain) < 100, 0, 1 + np.where(plain > 0, size / 100, 100 / size))
    return np.where(np.isnan(plain), given, plain + (form == "fractional"))


def _spelt(table: Table, columns: Sequence[str], pattern: str) -> Array:
    """Which cells fit a pattern."""
    fits = np.zeros((len(table), len(columns)), bool)
    for index, column in enumerate(columns):
        if not table.frame[column].dtype.is_numeric():
            codes, labels = table.coded(column)
            found = tidied(pl.Series(labels, dtype=pl.String)).str.contains(pattern)
            fits[:, index] = found.fill_null(False).to_numpy()[codes]
    return fits


def _format(
    table: Table, columns: Sequence[str], plain: Floats, is_fraction: Array, are_books: bool
) -> str:
    """The format of the quotes that are plain numbers."""

    def doubt(cells: Array, reason: str) -> MarketmixError:
        row, column = np.argwhere(cells)[0]
        return table.fault(columns[column], row, f"{reason} {_SETTLE}")

    is_american = (plain <= -100) | ((plain >= 100) & _spelt(table, columns, r"^\+"))
    is_short = (plain > 1) & (plain < 100)
    if is_fraction.any():  # beside 5/2, a whole number such as 3 is 3/1
        if (other := is_american | (plain > np.floor(plain))).any():
            raise doubt(other, "is a plain number among fractional odds.")
        return "fractional"
    if not is_short.any() and (is_long := abs(plain) >= 100).any():
        if not (are_books or is_american.any()):
            raise doubt(is_long, "may be decimal or American odds.")
        return "american"
    fewer, more = sorted([is_american, is_short], key=np.count_nonzero)
    # One value over and over, such as -999, stands for no quote.
    is_filler = len(np.unique(plain[fewer])) < min(2, len(np.unique(plain[more])))
    if not is_filler and fewer.sum() > _SLIP_SHARE * more.sum():
        raise doubt(fewer, "is in a file that has both decimal and American odds.")
    return "american" if more is is_american and more.any() else "decimal"


def chances(
    odds: Floats, table: Table, locate: Callable[[int], str], widths: Integers | None = None
) -> Floats:
    """The probabilities in each row of decimal odds, or a row of NaN if it is no real book.

    Give all the file's books at once. If they differ in length, row i holds its `widths[i]`
    quotes first and is padded with NaN, as is the result. `locate` names a row's round and expert.
    """
    width = odds.shape[1] if widths is None else widths
    is_quote = (odds > 1) & (odds < np.inf)
    is_whole = is_quote.sum(axis=1) == width
    inverse = 1 / np.where(is_quote & is_whole[:, None], odds, np.nan)
    book = np.nansum(inverse, axis=1)
    is_near = (book >= _LOWEST_BOOK) & (book <= _HIGHEST_BOOK + _MARGIN_PER_OUTCOME * width)
    is_far = is_whole & ~is_near & (width > 1)
    is_sound = is_whole & ~is_far
    is_varied = np.fmax.reduce(odds, axis=1) > np.fmin.reduce(odds, axis=1)
    if (suspect := is_far & (is_varied | ~is_sound.any())).sum() > is_sound.sum():
        row = int(suspect.argmax())
        raise MarketmixError(
            f"{locate(row)}: the odds imply chances that sum to {book[row]:.0%}, and most books "
            f"are far from 100%. If no outcome is missing, the format may be wrong. {_SETTLE}"
        )
    is_blank = np.isnan(odds).all(axis=1)
    if not (is_sound.any() or is_blank.all()):
        raise MarketmixError("No bookmaker has possible odds for every outcome. Drop --odds?")
    if (blank := int(is_blank.sum())) + (faulty := (~is_whole & ~is_blank).sum()):
        table.notes.append(
            f"{counted(blank, 'blank quote')} and {faulty:,} impossible or partial count as absent."
        )
    if is_far.any():
        table.notes.append(
            f"Took {counted(int(is_far.sum()), 'book')} far from 100% for a placeholder, and so "
            f"absent (first: {locate(int(is_far.argmax()))})."
        )
    inverse[is_far] = np.nan
    if odds.shape[1] == 1:
        table.options.refuse(["margin"], "odds on one outcome, whose margin is unknown")
        table.notes.append("Odds on one outcome keep their margin, so these chances are too high.")
        return inverse
    method = {"shin": _shin, "power": _power}.get(table.options.margin or "")
    fair = method(inverse[is_sound]) if method else inverse[is_sound]
    inverse[is_sound] = fair / np.nansum(fair, axis=1, keepdims=True)
    return inverse


def _shin(inverse: Floats) -> Floats:
    """Shin's p, which solves (1 - z) p² + z p = inverse² / book when insiders stake a share z.

    A book under 100% gives a negative z.
    """
    target = inverse**2 / np.nansum(inverse, axis=1, keepdims=True)
    return _summing_to_one(lambda z: 2 * target / (np.sqrt(z * z + 4 * (1 - z) * target) + z), -1)


def _power(inverse: Floats) -> Floats:
    """The inverse odds, all raised to one power."""
    return _summing_to_one(lambda x: inverse ** (x / (1 - x)), 0)


def _summing_to_one(rows_at: Callable[[Floats], Floats], lowest: float) -> Floats:
    """Bisect each row's parameter, from `lowest` to 1. A row's sum must fall as it rises."""
    at, step = np.full((1, 1), (lowest + 1) / 2), (1 - lowest) / 4
    for _ in range(_HALVINGS):
        at = at + np.where(np.nansum(rows_at(at), axis=1, keepdims=True) > 1, step, -step)
        step /= 2
    return rows_at(at)
