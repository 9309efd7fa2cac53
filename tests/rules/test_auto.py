import numpy as np
import pytest
from games import arrays, forecasts_of

import marketmix as mm


@pytest.mark.parametrize(
    ("file", "most"),
    [
        ("flares/solar_flares_2016_2017.csv.gz", 0.2400),
        ("fivethirtyeight/nba_2019_2021.csv.gz", 0.6260),
        ("tennis/tennis_2004_2007.csv.gz", 0.5722),
        ("football/football_2005_2009.csv.gz", 1.0365),
        ("crowd/spf_gdp_decline_1969_2019.csv", 0.2720),
    ],
)
def test_auto_on_real_probabilities(reference, file, most):
    assert mm.replay(mm.read_forecasts(reference / "data" / file)).mean_loss <= most


def influenza(reference, name):
    path = reference / f"data/flusight/flu_2024_25_{name}.csv.gz"
    forecasts = mm.read_forecasts(path, exclude="FluSight-*", benchmark="FluSight-ensemble")
    board = mm.compare(forecasts, ["auto"]).boards[0]
    return forecasts, board.runs[0].losses, board.references[-1].losses


@pytest.mark.parametrize(
    ("name", "ensemble", "most"), [("pmf_h1", 0.9912, 0.97), ("pmf_h3", 1.0247, 1.01)]
)
def test_auto_beats_the_influenza_ensemble(reference, name, ensemble, most):
    _, ours, theirs = influenza(reference, name)
    assert np.nanmean(theirs) == pytest.approx(ensemble, abs=3e-4)
    assert ours[~np.isnan(theirs)].mean() <= most


def test_auto_beats_the_influenza_ensembles_quantiles_averaged_over_locations(reference):
    forecasts, ours, theirs = influenza(reference, "quantile_h1")
    places = np.array([name[-2:] for name in forecasts.rounds])
    shared = [(places == place) & ~np.isnan(theirs) for place in set(places)]
    assert np.mean([ours[rounds].sum() / theirs[rounds].sum() for rounds in shared]) <= 0.97


def test_auto_on_electricity_load(reference):
    run = mm.replay(mm.read_forecasts(reference / "reference/opera/experts.csv"))
    assert run.mean_loss**0.5 <= 1800


@pytest.mark.parametrize("kind", ["numbers", "quantiles"])
def test_auto_gives_the_same_forecast_in_celsius_and_fahrenheit(kind):
    predictions, observed = arrays(kind, rounds=200, absent=0.2)
    celsius, fahrenheit = (
        mm.replay(
            forecasts_of(kind, predictions * scale + zero, observed * scale + zero)
        ).predictions
        for scale, zero in [(1, 20), (1.8, 68)]
    )
    assert fahrenheit == pytest.approx(1.8 * celsius + 32, abs=1e-7)


@pytest.mark.parametrize("kind", ["numbers", "quantiles"])
def test_counts_are_never_corrected_to_below_zero(kind):
    predictions, observed = arrays(kind, rounds=300)
    run = mm.replay(forecasts_of(kind, np.maximum(predictions + 1, 0), np.maximum(observed - 1, 0)))
    assert run.predictions.min() >= 0


def test_a_large_series_does_not_drown_small_ones():
    rng = np.random.default_rng(0)
    size = np.tile([1, 1, 1, 1, 1e4], 100)
    truth, errors = 20 + rng.normal(size=500), np.where(size[:, None] > 1, [3, 3, 0.1], [0.1, 3, 3])
    predictions = (truth[:, None] + rng.normal(size=(500, 3)) * errors) * size[:, None]
    forecasts = mm.Forecasts(
        predictions, (truth + rng.normal(size=500)) * size, time=np.arange(500) // 5
    )
    auto, average, mlpol = (
        mm.replay(forecasts, rule).losses[size == 1].mean() for rule in ("auto", "average", "mlpol")
    )
    assert auto < average < mlpol / 2


def test_an_error_that_all_experts_share_is_corrected():
    predictions, observed = arrays("numbers", rounds=500)
    forecasts = mm.Forecasts(predictions + 3, observed)
    assert mm.replay(forecasts).mean_loss < mm.hindsight.best_convex(forecasts).mean_loss / 4


def test_one_absurd_forecast_does_no_lasting_harm():
    predictions, observed = arrays("numbers", rounds=500)
    clean = mm.replay(mm.Forecasts(predictions, observed)).losses[100:].mean()
    predictions[50, 2] = 1e9
    assert mm.replay(mm.Forecasts(predictions, observed)).losses[100:].mean() < 1.2 * clean


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_against_an_adversary_auto_stays_near_the_average(loss):
    rng, scorer = np.random.default_rng(0), getattr(mm.losses, loss.capitalize())()
    learner, regret, rounds = mm.Learner(3, 2, loss=loss), 0.0, 3000
    for _ in range(rounds):
        forecasts = rng.dirichlet([1, 1], 3)
        gains = scorer.value(learner.predict(forecasts)) - scorer.value(forecasts.mean(0))
        regret += gains.max()
        learner.update(gains.argmax())
    assert regret < rounds**0.5
