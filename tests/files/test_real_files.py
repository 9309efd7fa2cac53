import numpy as np
import pytest
from numpy.testing import assert_allclose

import marketmix as mm


@pytest.mark.parametrize(
    ("name", "rounds", "experts", "zeros"),
    [
        ("crowd/gjp_first_week_2011.csv", 18, 546, 71),
        ("crowd/spf_gdp_decline_1969_2019.csv", 202, 437, 67),
        ("flares/solar_flares_2016_2017.csv.gz", 1462, 18, 261),
        ("fivethirtyeight/nba_2019_2021.csv.gz", 2006, 3, 0),
        ("flusight/flu_2024_25_pmf_h1.csv.gz", 1484, 24, 1385),
        ("tennis/tennis_2004_2007.csv.gz", 10087, 4, 0),
    ],
)
def test_tidy_files_have_their_published_sizes(reference, name, rounds, experts, zeros):
    forecasts = mm.read_forecasts(reference / "data" / name)
    assert (len(forecasts), len(forecasts.experts)) == (rounds, experts)
    observed = forecasts.observed[forecasts.round_ids].astype(int)
    assert (forecasts.values[np.arange(len(observed)), observed] == 0).sum() == zeros


def test_bookmakers_files_agree_with_their_tidy_form(reference):
    folder, options = reference / "data/football", {"outcomes": "H,D,A"}
    tidy = mm.read_forecasts(folder / "football_2005_2009.csv.gz", experts="B365,BW", **options)
    files = sorted(folder.glob("raw/*.csv"))
    raw = mm.read_forecasts(files, odds="B365,BW", observed="FTR", keep="Div,HomeTeam", **options)
    days = np.datetime_as_string(raw.time, "D")
    names = [
        f"{day}_{division}_{team}".replace("-", "").replace(" ", "")
        for day, division, team in zip(days, raw.kept["Div"], raw.kept["HomeTeam"], strict=True)
    ]
    shared, here, there = np.intersect1d(names, tidy.rounds.astype(str), return_indices=True)
    assert len(shared) > 800
    assert_allclose(raw.to_array()[here], tidy.to_array()[there], atol=1e-8)
    assert (raw.observed[here] == tidy.observed[there]).all()


@pytest.mark.parametrize(("kind", "count"), [("pmf", 200), ("quantile", 10)])
def test_the_hub_agrees_with_its_tidy_form(reference, kind, count):
    folder, options = reference / "data/flusight", {"experts": "UMass-trends_ensemble"}
    raw = mm.read_hub(folder / "raw", output_type=kind, horizon=1)
    tidy = mm.read_forecasts(
        folder / f"flu_2024_25_{kind}_h1.csv.gz", outcomes=raw.outcomes, **options
    )
    names = raw.kept["reference_date"] + "_" + raw.kept["location"]
    shared, here, there = np.intersect1d(names, tidy.rounds, return_indices=True)
    assert len(shared) > count
    ours = raw.to_array()[here, raw.experts.index(options["experts"])]
    assert_allclose(ours, tidy.to_array()[there, 0], rtol=1e-4)
    assert (raw.observed[here] == tidy.observed[there]).all()
    assert list(raw.benchmarks) == ["FluSight-ensemble"]
