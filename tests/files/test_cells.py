import gzip
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import marketmix as mm
from marketmix._io.cells import loading


def workbook(path, cells):
    book = openpyxl.Workbook()
    for row in [("round", "actual", "a"), *((f"r{n}", 7, cell) for n, cell in enumerate(cells))]:
        book.active.append(row)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


def dated(*cells, name="date"):
    return f"{name},y,a\n" + "".join(f'"{cell}",2.5,1.5\n' for cell in cells)


@pytest.mark.parametrize("options", [{}, {"decimal": "comma"}])
@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        ([3e-11, "n/a", 1 / 7], [3e-11, 1 / 7]),
        ([2.125, "7,5", -31.875, 1e22], [2.125, 7.5, -31.875, 1e22]),
        *(([2.125, error, 1 / 7], [2.125, 1 / 7]) for error in ("#DIV/0!", "#NAME?", "#N/A")),
    ],
)
def test_text_leaves_the_numbers_beside_it_alone(tmp_path, cells, numbers, options):
    for source in workbook(tmp_path, cells), pd.DataFrame({"actual": 7, "a": cells}):
        values = mm.read_forecasts(source, **options).values.ravel()
        assert values == pytest.approx(numbers, rel=1e-15, abs=0)


def test_text_in_a_workbook_follows_the_decimal_mark(tmp_path):
    forecasts = mm.read_forecasts(workbook(tmp_path, [2.125, "2.125"]), decimal="comma")
    assert forecasts.values.ravel().tolist() == [2.125, 2125]


def test_text_in_one_source_leaves_the_numbers_in_another_alone():
    frames = [pl.DataFrame({"y": [7], "a": [cell]}) for cell in (2.125, "7,5")]
    assert mm.read_forecasts(frames).values.ravel().tolist() == [2.125, 7.5]


@pytest.mark.parametrize("years", [range(1962, 1990), range(1950, 2021), range(2024, 2051)])
@pytest.mark.parametrize("spelling", ["15/03/{}", "15-Mar-{}"])
def test_two_digit_years_make_one_run(read, years, spelling):
    time = read(dated(*(spelling.format(str(year)[2:]) for year in years))).time
    assert [moment.year for moment in time.tolist()] == list(years)


def test_two_digit_years_that_fill_a_century_are_refused(refusal):
    assert "either century" in refusal(dated(*(f"15/03/{year:02}" for year in range(100))))


def test_a_year_that_may_come_first_needs_saying(read, refusal):
    text = dated("24/01/30", "24/01/31", "24/02/01", "24/02/02")
    assert "--date-order ymd" in refusal(text)
    days = np.arange("2024-01-30", "2024-02-03", dtype="M8[D]")
    assert (read(text, date_order="ymd").time == days).all()


@pytest.mark.parametrize(
    ("cell", "utc"),
    [
        ("2024-01-31 24:00", "2024-02-01T00:00"),
        ("2024-01-31T24:00:00+01:00", "2024-01-31T23:00"),
        ("31/01/2024 24:00:00", "2024-02-01T00:00"),
        ("Wed, 31 Jan 2024 09:30:00 GMT", "2024-01-31T09:30"),
        ("Wed Jan 31 2024 09:30:00 GMT+0100 (Central European Time)", "2024-01-31T08:30"),
        ("Wed Jan 31 09:30:00 EST 2024", "2024-01-31T14:30"),
        ("2024-01-31 09:30 UTC+5:30", "2024-01-31T04:00"),
        ("2024-01-31 09:30:00 +0530 IST", "2024-01-31T04:00"),
        ("2024-01-31 00:00:00 PST", "2024-01-31T08:00"),
        ("2024-07-31 09:30:00 CEST", "2024-07-31T07:30"),
        ("2024-01-31 12:30:00 AM", "2024-01-31T00:30"),
        ("January 31, 2024 at 1:05 p.m.", "2024-01-31T13:05"),
        ("31JAN2024:09:30:00", "2024-01-31T09:30"),
        ("31/Jan/2024:09:30:00 -0100", "2024-01-31T10:30"),
        ("20240131T093000Z", "2024-01-31T09:30"),
    ],
)
def test_times_as_tools_write_them(read, cell, utc):
    assert read(dated(cell, name="stamp")).time[0] == np.datetime64(utc)


@pytest.mark.parametrize(
    "clock", ["09:30 IST", "09:30 Europe/Paris", "09:30 Eastern Time", "25:00", "3 PM"]
)
def test_an_unclear_time_is_refused_under_any_name(refusal, clock):
    assert "line 2, column 'stamp'" in refusal(dated(f"2024-01-31 {clock}", name="stamp"))


def test_a_gzip_beyond_the_limit_is_refused_in_little_memory(refusal, monkeypatch):
    monkeypatch.setattr(loading, "MOST_BYTES", 2**27)
    packed = gzip.compress(bytes(2**22)) * 40
    assert "cannot be read" in refusal(packed[:100])  # so that imports are not measured
    tracemalloc.start()
    try:
        assert "beyond the limit" in refusal(packed)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
@pytest.mark.parametrize("device", ["stdout", "stderr", "fd"])
def test_output_to_an_open_file_adds_the_table_and_nothing_else(tmp_path, device):
    (tmp_path / "in.csv").write_text("round,y,a,b\nMay,,10,14\n")
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log:
        out = f"/dev/fd/{log.fileno()}" if device == "fd" else f"/dev/{device}"
        command = ["-m", "marketmix", "combine", tmp_path / "in.csv", "--rule", "average"]
        streams = {} if device == "fd" else {device: log}
        subprocess.run(
            [sys.executable, *command, "-o", out], pass_fds=[log.fileno()], check=True, **streams
        )
    lines = (tmp_path / "log").read_text().splitlines()
    table = ["earlier", "round,expert,value,observed", "May,combined,12.0,"]
    assert [line for line in lines if not line.startswith("Compiling")] == table


@pytest.mark.parametrize("gap", ["T", " "])
@pytest.mark.parametrize("first", ["06:30", "06:30:00", "06:30:00.000", "06:30:00.000000"])
@pytest.mark.parametrize("last", ["07:45", "07:45:00", "07:45:00.250", "07:45:00.250000"])
def test_iso_times_are_read_whatever_their_widths(gap, first, last):
    cells = [f"2024-02-29{gap}{first}", f"2024-03-01{gap}{last}"]
    table = pl.DataFrame({"time": cells, "ann": [1.5, 2.5], "observed": [2.5, 3.5]})
    assert mm.read_forecasts(table).time.tolist() == np.array(cells, "M8[us]").tolist()
