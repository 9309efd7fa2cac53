import datetime
import gzip
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import marketmix as mm
from marketmix._io.cells import loading

CLEAN = """\
date,observed,Météo,b
2024-01-02,1210.5,1200.25,-3.5
2024-01-13,7.25,,1e-3
2024-02-04,,6.125,8
"""
VALUES = [[1200.25, -3.5], [np.nan, 0.001], [6.125, 8]]
DAYS = np.array(["2024-01-02", "2024-01-13", "2024-02-04"], "datetime64[D]")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(spelling):
    text = CLEAN
    for day in DAYS.tolist():
        text = text.replace(str(day), day.strftime(spelling))
    return text


def assert_is_clean(forecasts):
    assert forecasts.experts == ("Météo", "b")
    assert_array_equal(forecasts.to_array(), VALUES)
    assert_array_equal(forecasts.observed, [1210.5, 7.25, np.nan])
    assert_array_equal(forecasts.time, DAYS)
    assert list(forecasts.rounds) == list(map(str, DAYS))


SAVED = {
    "gzip": gzip.compress(CLEAN.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1210", "1.210"),
    "thousands commas": CLEAN.replace("1210.5", '"1,210.5"'),
    "minus sign": CLEAN.replace("-3.5", "−3.5"),
    "NA": CLEAN.replace(",,", ",#N/A,"),
    "title": "Sales, by week\n\nDate:,today\n" + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "trailing commas": CLEAN.replace(",8\n", ",8,,,\n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    **{
        spelling: dated(spelling)
        for spelling in (
            *("%d/%m/%y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d", "%d-%b-%y"),
            *('"%B %d, %Y"', "%m/%d/%Y 12:00 AM", "%Y-%m-%dT02:00:00+02:00"),
        )
    },
    "day numbers": CLEAN.replace("2024-01-02", "45293")
    .replace("2024-01-13", "45304")
    .replace("2024-02-04", "45326"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_as_people_save_it_reads_as_the_clean_one(read, way):
    assert_is_clean(read(SAVED[way]))


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert_is_clean(mm.read_forecasts("-"))


def test_frames_and_parquet(tmp_path):
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    frame.write_parquet(tmp_path / "table.parquet")
    indexed = pd.read_csv(io.StringIO(CLEAN), index_col=0, parse_dates=True)
    others = [indexed.rename_axis(None).tz_localize("UTC"), indexed.reset_index().convert_dtypes()]
    for source in [frame, frame.lazy(), tmp_path / "table.parquet", indexed, *others]:
        assert_is_clean(mm.read_forecasts(source))


@pytest.mark.parametrize(("top", "left"), [(0, 0), (2, 1)])
@pytest.mark.parametrize("title", [[], [["Sales"], []]])
def test_a_workbook(tmp_path, top, left, title):
    book = openpyxl.Workbook()
    frame = pl.read_csv(CLEAN.encode(), try_parse_dates=True)
    for row, cells in enumerate([*title, frame.columns, *frame.rows()], top + 1):
        for column, cell in enumerate(cells, left + 1):
            book.active.cell(row, column, cell)
    book.create_sheet("About", 0).append(["Exported on", "Monday"])
    book.create_sheet("Spare")
    book.save(tmp_path / "table.xlsx")
    assert_is_clean(mm.read_forecasts(tmp_path / "table.xlsx"))
    with pytest.raises(mm.MarketmixError, match="Unknown sheet"):
        mm.read_forecasts(tmp_path / "table.xlsx", sheet="other")


def test_several_files_are_matched_by_column_name(tmp_path):
    paths = [tmp_path / "one.csv", tmp_path / "two.csv"]
    paths[0].write_text("y,a\n2,3.5\n")
    paths[1].write_text("b;A;Y\n4,5;5,5;6\n")
    assert_array_equal(mm.read_forecasts(paths).to_array(), [[3.5, np.nan], [5.5, 4.5]])
    paths[1].write_text("a,y\n1,2\n3,oops\n")
    with pytest.raises(mm.MarketmixError, match=r"two\.csv, line 3"):
        mm.read_forecasts(paths)


def test_an_unclear_date_needs_its_order(read, refusal):
    text = "date,y,a\n01/02/2024,2,3\n"
    assert "--date-order" in refusal(text)
    assert read(text, date_order="dmy").time[0] == datetime.datetime(2024, 2, 1)
    assert read(text, date_order="mdy").time[0] == datetime.datetime(2024, 1, 2)
    assert "line 4" in refusal(text + "13/02/2024,2,3\n02/14/2024,2,3\n")


@pytest.mark.parametrize(
    ("cell", "point", "comma"), [("1.234", 1.234, 1234), ("1,234", 1234, 1.234)]
)
def test_an_unclear_number_needs_its_decimal_mark(read, refusal, cell, point, comma):
    text = f"y;a\n900;{cell}\n"
    assert "--decimal" in refusal(text)
    assert read(text, decimal="point").values == point
    assert read(text, decimal="comma").values == comma
    assert read(text.replace("900", "900,5")).values == comma


def test_an_accent_far_down_and_a_stated_encoding(read):
    late = "y,a,place\n" + "2,3,x\n" * 50_000 + "2,3,Genève\n"
    assert read(late.encode("cp1252"), keep="place").kept["place"][-1] == "Genève"
    assert read("y,Иван\n2,3\n".encode("cp1251"), encoding="cp1251").experts == ("Иван",)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("y,a\n", "no rows"),
        ("y,a", "no rows"),
        ("y,a,a\n1,2,3\n", "2 columns named 'a'"),
        ("y,a\n2,3\n4,5,5\n", "line 3 has more cells"),
        ("y,a\n" + "2,3\n" * 99 + "4,5,5\n", "line 101 has more cells"),
        ('y,a\n2,"3\n4,5\n', "quotation mark"),
        ("y,a\n2,\x003\n", "NUL"),
        ("date,y,a\n2024-02-30,2,3\n", "not a date"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "cannot be read"),
        (b"PAR1 broken", "cannot be read"),
        (b"PK\x03\x04 broken", "cannot be read"),
        (bytes(range(256)), "Give a CSV"),
    ],
    ids=lambda each: repr(each)[:20],
)
def test_a_broken_file_is_refused_with_its_cause(refusal, content, cause):
    assert cause in refusal(content)


def test_a_file_that_unpacks_beyond_the_limit_is_refused(refusal, monkeypatch):
    monkeypatch.setattr(loading, "MOST_BYTES", 1000)
    assert "beyond the limit" in refusal(gzip.compress(b"0" * 2000))
