import mpmath
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import marketmix as mm
from marketmix._io.cells.options import Options
from marketmix._io.cells.table import Table
from marketmix._io.tables.odds import chances

BOOKS = {"odds": True, "outcomes": "H,D,A", "observed": "FTR"}


def season(*rows):
    return "Date,FTR,BkH,BkD,BkA\n" + "".join(
        f"2025-03-{day:02},H,{row}\n" for day, row in enumerate(rows, 1)
    )


def scaled(decimal):
    inverse = 1 / np.array(decimal, float)
    return inverse / inverse.sum(axis=-1, keepdims=True)


@pytest.mark.parametrize(
    ("rows", "decimal"),
    [
        (["+150,+220,+190", "-200,300,500"], [[2.5, 3.2, 2.9], [1.5, 4, 6]]),
        (["150,220,190"], [[2.5, 3.2, 2.9]]),
        (["EVEN,+250,+275", "−125,+250,+350"], [[2, 3.5, 3.75], [1.8, 3.5, 4.5]]),
        (["11/8,12/5,15/8", "Evs,5/2,11/4"], [[2.375, 3.4, 2.875], [2, 3.5, 3.75]]),
        (["1/2F,3,5", "4-5,5 to 2,7/2"], [[1.5, 4, 6], [1.8, 3.5, 4.5]]),
        (["1.01,34,151", "2,4,4"], [[1.01, 34, 151], [2, 4, 4]]),
        (["2,4,4", "-999,-999,-999", "SP,SP,SP"], [[2, 4, 4]]),
    ],
)
def test_the_whole_file_tells_the_format(read, rows, decimal):
    assert_allclose(read(season(*rows), **BOOKS).values, scaled(decimal))


def test_fractions_are_read_in_long_tables_and_on_one_outcome(read):
    long = "round,expert,outcome,odds,observed\n1,a,x,1/3,x\n1,a,y,3/1,x\n"
    assert_allclose(read(long, odds=True).values, [[0.75, 0.25]])
    assert_allclose(
        read("y,a,b\n1,3/1,1/4\n0,4/1,1/1\n", odds=True).values[:, 0], [0.25, 0.8, 0.2, 0.5]
    )


@pytest.mark.parametrize(
    ("rows", "form", "decimal"),
    [
        (["1/2,4.5,6"], "decimal", [[1.5, 4.5, 6]]),
        (["2,3.5,4", "-200,300,500"], "american", [[1.5, 4, 6]]),
        (["2,2,2", "2,3,1.5", "1.5,2,2.5"], "fractional", [[3, 3, 3], [3, 4, 2.5], [2.5, 3, 3.5]]),
    ],
)
def test_a_doubt_is_refused_until_an_option_settles_it(read, refusal, rows, form, decimal):
    if form == "american":
        rows, decimal = [*rows, "-125,250,350"], [*decimal, [1.8, 3.5, 4.5]]
    assert "--odds-format" in refusal(season(*rows), **BOOKS)
    assert_allclose(read(season(*rows), **BOOKS, odds_format=form).values, scaled(decimal))


def test_long_odds_on_one_outcome_are_in_doubt(read, refusal):
    assert "line 2, column 'a'" in refusal("y,a\n1,150\n0,300\n", odds=True)
    assert_allclose(read("y,a\n1,150\n0,300\n", odds_format="american").values[:, 0], [0.4, 0.25])


def test_a_book_far_from_100_percent_is_absent_and_counted(read):
    forecasts = read(season("2,4,4", "1.01,1.01,1.01", "50,50,50"), **BOOKS)
    assert forecasts.round_ids.tolist() == [0]
    assert "2 books far from 100%" in " ".join(forecasts.notes)


def shin_by_definition(odds):
    """The bookmaker quotes sqrt(z p + (1 - z) p²) times the sum of those roots."""

    def misses(z, *p):
        roots = [mpmath.sqrt(z * each + (1 - z) * each**2) for each in p]
        quoted = [root * sum(roots) - 1 / each for root, each in zip(roots, odds, strict=True)]
        return [sum(p) - 1, *quoted]

    return [float(p) for p in mpmath.findroot(misses, [0.01, *scaled(odds).tolist()])[1:]]


def power_by_definition(odds):
    power = mpmath.findroot(lambda k: sum(mpmath.mpf(each) ** -k for each in odds) - 1, 1)
    return [each ** -float(power) for each in odds]


@pytest.mark.parametrize(
    ("margin", "solved"), [("shin", shin_by_definition), ("power", power_by_definition)]
)
def test_margins_are_removed_as_defined(margin, solved):
    books = [[2.6, 2.4, 4.3], [1.05, 9.0], [2.1, 2.05], [2.0, 4.0, 4.0], [1.5, 4, 7, 15, 41]]
    padded = np.array([book + [np.nan] * (5 - len(book)) for book in books])
    table = Table(pl.DataFrame(), Options(margin=margin))
    found = chances(padded, table, str, np.array(list(map(len, books))))
    for row, book in zip(found, books, strict=True):
        assert_allclose(row[: len(book)], solved(book), rtol=1e-12)
        assert np.isnan(row[len(book) :]).all()


def test_the_margin_is_an_option(read):
    forecasts = read(season("2.6,2.4,4.3"), **BOOKS, margin="shin")
    assert_allclose(forecasts.values[0], shin_by_definition([2.6, 2.4, 4.3]))
    with pytest.raises(mm.MarketmixError, match="one outcome"):
        read("y,a\n1,1.5\n0,3.5\n", margin="power")
