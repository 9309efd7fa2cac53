"""A column's cells as times, however they were spelt."""

import datetime
import re

import numpy as np
import polars as pl

from marketmix._arrays import Array
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import Table

_ISO = r"^\d{4}-\d\d-\d\d"
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_YEAR_LAST = r"^(\d\d?)([./-])(\d\d?)[./-](\d{4}|\d\d)$"
_CLOCK = r"(?i)[T ,]*(\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)?)$"
_DATE_LIKE = (
    r"^(\d+[./-]\d+[./-]\d+|(19|20)\d\d(-W\d\d|-0\d|-1[0-2]|[ -]?Q\d)$|.*[A-Za-z]{3}.*\d\d)"
)
# What a spelling leaves out comes from here, so this year means that none was given.
_BLANK = datetime.datetime(1000, 1, 1)
# A spreadsheet counts days from its epoch. These are the years 1990 to 2050.
_SERIAL_EPOCH, _FIRST_SERIAL, _LAST_SERIAL = np.datetime64("1899-12-30", "us"), 32874, 55153


def times(table: Table, column: str) -> Array:
    """The column as UTC datetimes or, if it merely counts, as numbers. NaT or NaN if empty."""
    cells = table.frame[column]
    if cells.dtype in (pl.Date, pl.Datetime):
        return _in_utc(cells)
    text = table.labels(column)
    if _starts_like(table, column, _ISO):
        runs = text.rle().struct.unnest()
        try:
            moments = runs["value"].str.to_datetime(time_unit="us", time_zone="UTC")
            return np.repeat(_in_utc(moments), runs["len"])
        except pl.exceptions.PolarsError:
            pass  # not all are spelt alike
    given = text.filter(~text.str.to_lowercase().is_in(MISSING))
    if not len(given) or (holds_numbers(table, column) and not given.str.contains(_COMPACT).all()):
        return _counted(table, column)
    return _spelt_out(table, column, text)


def holds_dates(table: Table, column: str) -> bool:
    """Whether the column starts with dates."""
    if table.frame[column].dtype in (pl.Date, pl.Datetime):
        return True
    return _starts_like(table, column, f"{_DATE_LIKE}|{_COMPACT}") and all(
        _day(re.sub(_CLOCK, "", text), True) for text in table.sample(column)
    )


def holds_clock_times(table: Table, column: str) -> bool:
    """Whether the column gives times of day, without their dates."""
    return _starts_like(table, column, r"\d\d?:\d\d")


def _starts_like(table: Table, column: str, pattern: str) -> bool:
    sample = table.sample(column)
    return bool(sample) and all(re.match(pattern, text) for text in sample)


def _in_utc(moments: pl.Series) -> Array:
    return moments.to_numpy().astype("datetime64[us]", copy=False)


def _counted(table: Table, column: str) -> Array:
    counts = numbers(table, column)
    if not _FIRST_SERIAL <= np.fmin.reduce(counts) <= np.fmax.reduce(counts) <= _LAST_SERIAL:
        return counts
    table.notes.append(f"Read {column} as a spreadsheet's day numbers.")
    return np.asarray(_SERIAL_EPOCH + np.round(counts * 86400).astype("timedelta64[s]"))


def _spelt_out(table: Table, column: str, text: pl.Series) -> Array:
    """Days and times of day repeat, so each spelling of either is parsed once."""
    days, clocks = text.str.replace(_CLOCK, ""), text.str.extract(_CLOCK).fill_null("0:00")
    is_day_first = _is_day_first(table, column, days)
    moments = days.replace_strict(
        {each: _day(each, is_day_first) for each in days.drop_nulls().unique()},
        return_dtype=pl.Datetime("us"),
    ) + clocks.replace_strict(
        {each: _since_midnight(each) for each in clocks.unique()}, return_dtype=pl.Duration("us")
    )
    if (wrong := moments.is_null() & ~text.str.to_lowercase().is_in(MISSING)).any():
        raise table.fault(column, wrong.arg_true()[0], "is not a date, such as 2024-01-31.")
    return _in_utc(moments)


def _is_day_first(table: Table, column: str, days: pl.Series) -> bool:
    parts = days.str.extract_groups(_YEAR_LAST).struct.unnest()
    first, second = parts["1"].cast(int), parts["3"].cast(int)
    order = table.options.date_order
    if order is None and (first > 12).any():
        order = "dmy"
    elif order is None and (second > 12).any():
        order = "mdy"
    elif order is None and (unclear := (first != second) & (parts["2"] != ".")).any():
        raise table.fault(
            column,
            unclear.arg_true()[0],
            "may have its day or its month first. Give --date-order dmy or --date-order mdy.",
        )
    if (wrong := (first if order == "mdy" else second) > 12).any():
        raise table.fault(column, wrong.arg_true()[0], f"is not in the date order {order}.")
    return order != "mdy"


def _day(text: str, is_day_first: bool) -> datetime.datetime | None:
    from dateutil import parser

    try:
        if quarter := re.fullmatch(r"(\d{4})[ -]?Q([1-4])", text):
            return datetime.datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
        if re.fullmatch(r"\d{4}-?W.*", text):
            return parser.isoparse(text)
        swaps = is_day_first and re.match(_YEAR_LAST, text) is not None
        day = parser.parse(text, default=_BLANK, dayfirst=swaps, ignoretz=True)
    except (ValueError, OverflowError):
        return None
    return day if day.year > _BLANK.year and day.time() == _BLANK.time() else None


def _since_midnight(text: str) -> datetime.timedelta | None:
    from dateutil import parser

    try:
        moment = parser.parse(text, default=_BLANK)
        return moment.replace(tzinfo=None) - _BLANK - (moment.utcoffset() or datetime.timedelta())
    except (ValueError, OverflowError):
        return None
