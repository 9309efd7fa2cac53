"""A column's cells as times, however they were spelt."""

import contextlib
import datetime
import re

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import Table, as_labels

_ISO = r"^\d{4}-\d\d-\d\d"
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])$"
_YEAR_LAST = r"^(\d\d?)([./-])(\d\d?)[./-](\d{4}|\d\d)$"
_ISO_WITHOUT_COLON = r"\d{4}-?W.*|\d{8}T\d+Z?|\d{4}-\d\d-\d\d[T ]\d\dZ?"
_CLOCK = (
    r"[T ,]*((?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r"(?:\s?(?P<half>[AaPp])\.?[Mm]\b\.?)? ?(?P<zone>\w+/[\w/]+|[A-Z]{1,5}|z|utc|gmt)?"
    r" ?(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?(?: ?[(\[].*[)\]]| [A-Z]+)?)?)"
)
# Hours ahead of UTC: the names that RFC 822 defines, and others that have one usual meaning.
_ZONES = {
    name: hours
    for hours, names in {
        -8: "PST",
        -7: "PDT MST",
        -6: "MDT CST",
        -5: "CDT EST",
        -4: "EDT",
        0: "Z UT UTC GMT WET",
        1: "BST WEST CET",
        2: "CEST EET",
        3: "EEST",
        9: "JST",
        10: "AEST",
        11: "AEDT",
    }.items()
    for name in names.split()
}
# Dates with two-digit years are taken to start and to end at most so many years from now.
_LATEST_START, _LATEST_END = 10, 50
_DATE_LIKE = (
    r"^(\d{8}T\d|\d+[./-]\d+[./-]\d+|(19|20)\d\d(-W\d\d|-0\d|-1[0-2]|[ -]?Q\d)$"
    r"|.*[A-Za-z]{3}.*\d\d|Q\d[ /-]?\d{4}$|\d{4}M\d\d?$|\d\d?[/-](19|20)\d\d$)"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_MONTH_AND_YEAR = rf"(?i)^{_MONTH}[ '/-]{{0,2}}(\d\d)$"
# Wider than what can be read. A score such as 2-1 and a season such as 2023/24 do not fit.
_TIME_LIKE = re.compile(
    rf"(\w{{3}},? )?([\d ./-]*(st|nd|rd|th)? ?{_MONTH}[ ,.'/-]*\d.{{0,15}}"
    rf"|\d\d?\w?\w?[ ./-]*{_MONTH})"
    r"|\d{4}[./-]\d\d?[./-]\d\d?([T ]\d\d?:.*)?"
    r"|\d\d?[./-]\d\d?[./-]\d{4}([T ]\d\d?:.*)?|\d\d/\d\d/\d\d"
    r"|(fy)?(19|20)\d\d[ /-]?[qhmw]\d\d?|(q[1-4]|h[12]|w\d\d?)[ '/-]+(fy)?\d\d(\d\d)?|[1-4]q\d\d"
    r"|\d{4}年\d\d?月.*",
    re.IGNORECASE,
)
# What a spelling leaves out comes from here, so this year means that none was given.
_BLANK = datetime.datetime(1000, 1, 1)
# A spreadsheet counts days from its epoch. These are the years 1990 to 2050.
_SERIAL_EPOCH, _FIRST_SERIAL, _LAST_SERIAL = np.datetime64("1899-12-30", "us"), 32874, 55153
# Polars parses these six times as fast as a format that it infers.
_FIXED_WIDTHS = {
    f"0000-00-00{gap}00:00{shape}": f"%Y-%m-%d{gap}%H:%M{form}"
    for gap in "T "
    for shape, form in {"": "", ":00": ":%S", ":00.000": ":%S.%3f", ":00.000000": ":%S.%6f"}.items()
}


def times(table: Table, column: str) -> Array:
    """The column as UTC datetimes or, if it merely counts, as numbers. NaT or NaN if empty."""
    cells = table.frame[column]
    if cells.dtype in (pl.Date, pl.Datetime):
        return _in_utc(cells)
    if months := _months(table, column):
        text = table.labels(column)
        return _in_utc(text.replace_strict(months, default=None, return_dtype=pl.Datetime("us")))
    if _starts_like(table, column, _ISO):
        runs = (cells if cells.dtype == pl.String else as_labels(cells)).rle().struct.unnest()
        text, shape = as_labels(runs["value"]), re.sub(r"\d", "0", table.sample(column)[0])
        for form in dict.fromkeys([_FIXED_WIDTHS.get(shape), None]):
            with contextlib.suppress(pl.exceptions.PolarsError):  # not all may be spelt alike
                moments = text.str.to_datetime(form, time_unit="us", time_zone="UTC", cache=False)
                return np.repeat(_in_utc(moments), runs["len"])
    text = table.labels(column)
    given = text.filter(~text.str.to_lowercase().is_in(MISSING))
    if not len(given) or (holds_numbers(table, column) and not given.str.contains(_COMPACT).all()):
        return _counted(table, column)
    return _spelt_out(table, column, text)


def local_days(table: Table, column: str, in_utc: Array) -> tuple[Array, Array]:
    """Each time's day as it was written, and how far its zone is ahead of UTC."""
    cells, local = table.frame[column], in_utc
    if cells.dtype == pl.Datetime:
        local = _in_utc(cells.dt.replace_time_zone(None))
    elif cells.dtype == pl.String:
        text = cells.str.replace(r"(\d:\d\d(:\d\d([.,]\d+)?)?(\s?[AaPp]\.?[Mm]\b)?).*", "$1")
        local = times(attrs.evolve(table.with_columns(text), notes=[]), column)
        is_hour_24 = text.str.contains(r"[T ]24:00").fill_null(False).to_numpy()
        return (local - is_hour_24.astype("m8[s]")).astype("M8[D]"), local - in_utc
    return local.astype("M8[D]"), local - in_utc


def holds_dates(table: Table, column: str) -> bool:
    """Whether the column starts with dates."""
    if table.frame[column].dtype in (pl.Date, pl.Datetime) or _months(table, column):
        return True
    if _starts_like(table, column, _ISO + r"($|[T ]\d\d:)"):
        return True
    return _starts_like(table, column, f"{_DATE_LIKE}|{_COMPACT}") and all(
        map(_has_day, set(table.sample(column)))
    )


def looks_like_times(table: Table, column: str) -> bool:
    """Whether most of the first cells are meant as times, even if they cannot be read."""
    sample = [text for text in table.sample(column) if text.lower() not in MISSING]
    return 2 * sum(bool(_TIME_LIKE.fullmatch(text)) for text in sample) > len(sample)


def period_of(table: Table, column: str) -> str | None:
    """The length in Polars' terms, if a column of times names weeks, months or quarters."""
    texts = [text.lower() for text in table.sample(column)]
    if not texts or any(len(re.findall(r"\d+|[a-z]{3,}", text)) != 2 for text in texts):
        return None
    return "1q" if "q" in texts[0] else "1w" if "w" in texts[0] else "1mo"


def zone_of(table: Table, column: str) -> str | None:
    """The zone or offset that the column's first time is written with, if it has one."""
    clock = re.search(_CLOCK, "".join(table.sample(column)[:1]))
    if not clock or not (clock["zone"] or clock["sign"]):
        return None
    hours = int(clock["hours"]) if clock["sign"] else _ZONES.get(clock["zone"].upper())
    return "UTC" if hours == 0 else clock["zone"] or clock["sign"] + clock["hours"]


def _months(table: Table, column: str) -> dict[str, datetime.datetime]:
    """The month of each cell such as Apr-24, or nothing if the numbers may be days."""
    if not any(re.match(_MONTH_AND_YEAR, text) for text in table.sample(column)):
        return {}
    parts = {}
    for text in table.labels(column).drop_nulls().unique():
        if match := re.match(_MONTH_AND_YEAR, text):
            parts[text] = int(match[2]), _MONTHS.index(match[1].lower()) + 1
        elif text.lower() not in MISSING:
            return {}
    if not (years := _full_years({year for year, _ in parts.values()})):
        return {}
    # Days read as years would leave uneven gaps, or gaps of a year.
    gaps = np.diff(np.unique([12 * years[year] + month for year, month in parts.values()]))
    is_regular = len(set(gaps)) == 1 and gaps[0] < 12
    if not (is_regular or "month" in column.lower() or max(years) > 31):
        return {}
    return {text: datetime.datetime(years[year], month, 1) for text, (year, month) in parts.items()}


def _has_day(text: str) -> bool:
    """A date before a time is enough: if the rest is unclear, it must be refused, not ignored."""
    before = re.split(r"[T ,:_-]+\d\d?(?::\d\d| ?[AaPp][Mm])", text)[0]
    return any(_day(each.strip(), "dmy") for each in (before, re.sub(_CLOCK, " ", text)))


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
    least, most = (each.reduce(counts, initial=np.nan) for each in (np.fmin, np.fmax))
    if not _FIRST_SERIAL <= least <= most <= _LAST_SERIAL:
        return counts
    table.notes.append(f"Read {column} as a spreadsheet's day numbers.")
    return np.asarray(_SERIAL_EPOCH + np.round(counts * 86400).astype("timedelta64[s]"))


def _spelt_out(table: Table, column: str, text: pl.Series) -> Array:
    """Days and times of day repeat, so each spelling of either is parsed once."""
    text = text.str.replace(r"(\d{4}):(\d\d:\d\d:)", "$1 $2")  # as SAS and Apache write it
    days = text.str.replace(_CLOCK, " ").str.strip_chars()
    clocks = text.str.extract(_CLOCK).fill_null("0:00")
    order = _date_order(table, column, days)
    found = {each: _day(each, order) for each in days.drop_nulls().unique()}
    if short := {each: day for each, day in found.items() if day and not re.search(r"\d{4}", each)}:
        if not (years := _full_years({day.year % 100 for day in short.values()})):
            row = days.is_in(list(short)).arg_true()[0]
            raise table.fault(column, row, "may be in either century. Write the years in full.")
        found |= {each: day.replace(year=years[day.year % 100]) for each, day in short.items()}
    spans = clocks.replace_strict(
        {each: _since_midnight(each) for each in clocks.unique()}, return_dtype=pl.Duration("us")
    )
    if spans.has_nulls():
        reason = "has an impossible time or an unclear zone. Write it as 13:30 UTC or 14:30+01:00."
        raise table.fault(column, spans.is_null().arg_true()[0], reason)
    moments = days.replace_strict(found, return_dtype=pl.Datetime("us")) + spans
    if (wrong := moments.is_null() & ~text.str.to_lowercase().is_in(MISSING)).any():
        raise table.fault(column, wrong.arg_true()[0], "is not a date, such as 2024-01-31.")
    return _in_utc(moments)


def _full_years(short: set[int]) -> dict[int, int]:
    """Two-digit years as one run that starts after their widest gap; nothing if none stands out.

    >>> _full_years({99, 0, 1})
    {0: 2000, 1: 2001, 99: 1999}
    """
    years, now = sorted(short), datetime.date.today().year
    gaps = np.diff(years, prepend=years[-1] - 100)
    if np.count_nonzero(2 * gaps >= gaps.max()) > 1:
        return {}
    latest = min(now + _LATEST_START, now + _LATEST_END - (100 - int(gaps.max())))
    start = latest - (latest - years[gaps.argmax()]) % 100
    return {year: start + (year - start) % 100 for year in years}


def _date_order(table: Table, column: str, days: pl.Series) -> str:
    parts = days.str.extract_groups(_YEAR_LAST).struct.unnest()
    first, second, third = (parts[group].cast(int) for group in "134")
    order = table.options.date_order
    if order is None and _may_start_with_year(first, second, third):
        raise table.fault(
            column,
            first.is_not_null().arg_true()[0],
            "may have its year first. Give --date-order ymd, dmy or mdy.",
        )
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
    day, month = {"mdy": (second, first), "ymd": (third, second)}.get(order or "", (first, second))
    if (wrong := (month > 12) | (day > 31)).any():
        raise table.fault(column, wrong.arg_true()[0], f"is not in the date order {order}.")
    if order and table.settled.setdefault("date_order", order) != order:
        table.settled["date_order"] = None  # its columns differ
    return order or "dmy"


def _may_start_with_year(first: pl.Series, second: pl.Series, third: pl.Series) -> bool:
    """Whether dates such as 24/01/31 are possible only, or lie closer, if the year comes first."""
    if not first.count() or ((second > 12) | (third > 31)).any():
        return False
    dates = (first * 10_000 + second * 100 + third).drop_nulls().unique(maintain_order=True)
    is_ordered = dates.is_sorted() or dates.is_sorted(descending=True) or first.n_unique() == 1
    spans = [np.ptp(each.drop_nulls().to_numpy()) for each in (first, third)]
    return bool((first > 31).any() or (is_ordered and spans[0] < spans[1]))


def _day(text: str, order: str) -> datetime.datetime | None:
    from dateutil import parser

    text = re.sub(r"^(Q\d)[ /-]?(\d{4})$", r"\2\1", re.sub(r"^(\d{4})M(?=\d)", r"\1-", text))
    try:
        if quarter := re.fullmatch(r"(\d{4})[ -]?Q([1-4])", text):
            return datetime.datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
        if re.fullmatch(_ISO_WITHOUT_COLON, text):
            return parser.isoparse(text.removesuffix("Z"))
        swaps = order == "dmy" and re.match(_YEAR_LAST, text) is not None
        day = parser.parse(
            text, default=_BLANK, dayfirst=swaps, yearfirst=order == "ymd", ignoretz=True
        )
    except (ValueError, OverflowError):
        return None
    return day if day.year > _BLANK.year and day.time() == _BLANK.time() else None


def _since_midnight(text: str) -> datetime.timedelta | None:
    """Not left to dateutil, which refuses hour 24, drops zone names and reverses GMT+1."""
    clock = re.match(_CLOCK, text)
    assert clock is not None
    hour, minute, second, hours, minutes = (
        float((part or "0").replace(",", "."))
        for part in clock.group("hour", "minute", "second", "hours", "minutes")
    )
    ahead = 0 if clock["sign"] else _ZONES.get((clock["zone"] or "Z").upper())
    if ahead is None or hour > 24 or minute > 59 or second >= 61 or hours > 14:
        return None
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"] in "Pp")
    offset = ahead * 60 + (hours * 60 + minutes) * (-1 if clock["sign"] == "-" else 1)
    return datetime.timedelta(hours=hour, minutes=minute - offset, seconds=second)
