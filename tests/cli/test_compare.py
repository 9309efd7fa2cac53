import json
import math

import numpy as np
import pytest
from games import arrays, forecasts_of

import marketmix as mm


def report(cli, *words):
    result = cli("compare", *words, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("loss", "rule", "total", "bound"),
    [
        ("log", "bayes", 5775.846811, math.log(4)),
        ("log", "aa", 5775.846811, math.log(4)),
        ("log", "gaa(entropy=shannon)", 5775.846811, math.log(4)),
        ("log", "gaa", 5774.976709, 2.828427),
        ("brier", "aa", 3944.676825, math.log(4)),
        ("brier", "gaa", 3943.891916, 2.828427),
    ],
)
def test_tennis(cli, reference, loss, rule, total, bound):
    file = reference / "data/tennis/tennis_2004_2007.csv.gz"
    row = report(cli, file, "--sequential", "--loss", loss, "--rule", rule)["results"][0]
    assert (row["total_loss"], row["bound"]) == pytest.approx((total, bound), abs=1e-6)
    assert row["regret"] <= row["bound"]


def test_bayes_with_late_outcomes_on_influenza(cli, reference):
    file = reference / "data/flusight/flu_2024_25_pmf_h1.csv.gz"
    found = report(
        cli, file, "--exclude", "FluSight-*", "--loss", "log(floor=0.0001)", "--rule", "bayes"
    )
    assert found["results"][0]["mean_loss"] == pytest.approx(1.0753, abs=5e-5)
    assert found["results"][0]["bound"] is None
    best = found["references"][0]
    assert (best["name"], best["rounds"]) == ("best expert: PSI-PROF", 1431)
    assert best["mean_loss"] == pytest.approx(0.9760, abs=5e-5)
    assert best["rules_mean_loss"]["average"] == pytest.approx(0.9915, abs=5e-5)


def test_a_published_ensemble_that_beats_the_rules_is_the_headline(cli, reference):
    file = reference / "panels/covid_us_quantiles.csv.gz"
    found = report(cli, file, "--benchmark", "benchmark", "--rule", "median", "--rule", "trimmed")
    assert found["verdicts"][0]["headline"].startswith(
        "The benchmark did best on its 2,880 rounds, with mean wis loss 44.9677 against 45.0989"
    )
    assert {
        by: len({row[by] for row in found["breakdowns"][by]}) for by in ("horizon", "unit")
    } == {
        "horizon": 2,
        "unit": 18,
    }


def test_every_tidy_file_runs(cli, reference):
    files = sorted((reference / "data").glob("*/*.csv*"))
    assert len(files) == 9
    for file in files:
        for row in report(cli, file)["results"]:
            assert None not in (row["mean_loss"], row["regret"]), (file, row)


def test_the_demo_shows_bounds_and_says_what_is_identical(cli):
    text = cli("compare", "--demo").stdout
    assert max(map(len, text.splitlines())) <= 80
    for phrase in ("aa is identical to bayes", "best expert", "brier loss", "NOAA", "Timing"):
        assert phrase in text
    rows = report(cli, "--demo")["results"]
    assert [row["rule"].split("(")[0] for row in rows] == [
        "bayes",
        "aa",
        "gaa",
        "auto",
        "median",
        "trimmed",
        "average",
    ] * 2
    assert rows[0]["bound"] == pytest.approx(math.log(6))


def test_an_infinite_loss_is_shown_with_its_count_and_cause(cli, tmp_path):
    file = tmp_path / "zeros.csv"
    file.write_text("round,observed,a,b\nr1,1,0.5,0.6\nr2,1,0,0\nr3,0,0.2,0.3\n")
    rows = report(cli, file, "--loss", "log")["results"]
    assert (rows[0]["total_loss"], rows[0]["infinite_losses"]) == ("Infinity", 1)
    text = " ".join(cli("compare", file, "--loss", "log").stdout.split())
    assert "next round. auto did best" in text
    assert "bayes has infinite loss in 1 round, first 'r2'; on the rest its mean is" in text
    assert "as every expert present did in 1 round" in text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rule", "bays"], "Did you mean 'bayes'"),
        (["--rule", "aa(etta=1)"], "Did you mean 'eta'"),
        (["--loss", "square"], "scores numbers"),
        (["--prior", "nobody=1"], "Unknown expert in the prior"),
    ],
)
def test_bad_input_exits_2_with_one_plain_message(cli, words, message):
    result = cli("compare", "--demo", "--json", *words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("kind", "loss", "rules"),
    [
        ("numbers", None, "auto mlpol boa fixed_share median trimmed average"),
        ("numbers", "square(-9, 9)", "auto mlpol boa fixed_share median trimmed aa gaa average"),
        ("quantiles", None, "auto mlpol median trimmed average"),
    ],
)
def test_default_rules_suit_the_kind_of_forecast(kind, loss, rules):
    comparison = mm.compare(forecasts_of(kind, *arrays(kind)), loss=loss)
    assert [run.rule.name for run in comparison.runs] == rules.split()
    assert comparison.to_frame()["mean_loss"].to_list() == [
        run.mean_loss for run in comparison.runs
    ]


def test_under_a_prior_the_average_stays_plain_and_mlpol_is_left_out():
    predictions, observed = arrays("numbers")
    comparison = mm.compare(mm.Forecasts(predictions, observed), prior=[9, 1, 1, 1])
    assert comparison["average"].predictions == pytest.approx(predictions.mean(1))
    assert "mlpol is left out" in str(comparison)


def test_results_come_by_series_and_overall():
    predictions, observed = arrays("numbers")
    forecasts = mm.Forecasts(predictions, observed, series=np.tile(["north", "south"], 30))
    comparison = mm.compare(forecasts, ["boa"], hindsight=True, switches=2)
    north = comparison.to_json()["series"][0]
    alone = mm.replay(mm.Forecasts(predictions[::2], observed[::2]), "boa")
    assert (north["series"], north["rounds"]) == ("north", 30)
    assert north["mean_loss"]["boa"] == pytest.approx(alone.mean_loss)
    for phrase in ("south", "best convex blend", "best linear blend", "best with 2 switches"):
        assert phrase in str(comparison)


def test_a_rule_derived_from_the_average_is_not_taken_for_it():
    class Polynomial(mm.rules.Average):
        def bind(self, game):
            return mm.rules.MLPol().bind(game)

    predictions, observed = arrays("numbers")
    board = mm.compare(mm.Forecasts(predictions, observed), [Polynomial()]).boards[0]
    assert board.average.predictions == pytest.approx(predictions.mean(1))


def test_rmse_stands_beside_square_loss_alone(cli, tmp_path):
    file = tmp_path / "in.csv"
    file.write_text("observed,a,b\n10,11,13\n20,25,23\n30,34,34\n")
    words = [file, "--rule", "average", "--loss", "mse", "--loss", "mae"]
    assert [row["rmse"] for row in report(cli, *words)["results"]] == [pytest.approx(12**0.5), None]
    assert cli("compare", *words).stdout.count(" 3.464 ") == 1
