import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import marketmix as mm


@pytest.mark.parametrize("delay", [0, 7])
@pytest.mark.parametrize(
    ("loss", "eta"),
    [("log", 1), ("brier", 1), ("spherical", 2**0.5), ("square(low=0, high=10)", 0.02)],
)
def test_the_worst_case_takes_aa_to_its_bound(loss, eta, delay):
    run = mm.replay(mm.games.worst_case("aa", loss, experts=4, delay=delay), "aa", loss)
    assert 0.98 < run.regret.max() / ((delay + 1) * np.log(4) / eta) <= 1


def test_the_worst_case_gives_a_rule_without_a_bound_regret_that_grows():
    short, long = (mm.games.worst_case("bayes", rounds=rounds, delay=3) for rounds in (100, 400))
    assert mm.replay(long, "bayes").regret.max() > 3 * mm.replay(short, "bayes").regret.max() > 100


@pytest.mark.parametrize("game", [mm.games.worst_case, mm.games.stationary, mm.games.switching])
def test_games_are_seeded_and_check_their_sizes(game):
    first, again, other = (game(rounds=30, seed=seed).values for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    with pytest.raises(mm.MarketmixError, match="experts must be a whole number, 2 or more"):
        game(experts=1)


def test_compare_runs_a_game_and_says_why_the_bound_is_larger(cli):
    words = "compare", "--game", "worst_case", "--loss", "brier", "--delay", "2"
    row = json.loads(cli(*words, "--json").stdout)["results"][1]
    assert (row["rule"], row["slices"], row["bound"]) == ("aa", 3, pytest.approx(3 * np.log(3)))
    assert row["regret"] > 0.98 * row["bound"]
    assert "Up to 3 rounds were open at once" in cli(*words).stdout
    assert "--game brings its own data" in cli("compare", "--game", "switching", "x.csv").stderr


def test_a_bound_far_above_the_curves_is_named_and_does_not_flatten_them():
    forecasts = mm.games.stationary(rounds=60, delay=59)
    run, ax = mm.replay(forecasts, "aa"), Figure().subplots()
    run.plot_regret(ax)
    assert ax.get_ylim()[1] < 2 * run.regret.max() + 3 < run.bound[0] / 4
    assert f"bound for aa: {60 * np.log(5):.4g}, far above" in [
        each.get_text() for each in ax.get_legend().texts
    ]


ZEROS = "round,observed,a,b\n1,1,0,0.6\n2,1,0.9,0\n3,1,0.9,0.1\n4,,0.9,0.1\n"


def test_zeros_are_floored_unless_a_loss_is_named(cli, tmp_path):
    (file := tmp_path / "zeros.csv").write_text(ZEROS)
    found = json.loads(cli("compare", file, "--json").stdout)
    assert {row["loss"] for row in found["results"]} == {"log(floor=0.0001)", "brier"}
    assert "raises the 2 below 0.0001" in " ".join(found["notes"])
    exact = json.loads(cli("compare", file, "--loss", "log", "--json").stdout)["results"]
    assert exact[0]["total_loss"] == "Infinity"


@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize(
    ("words", "loss"),
    [
        (["--rule", "aa"], "log(floor=0.0001)"),
        (["--rule", "bayes"], "log(floor=0.0001)"),
        (["--rule", "aa", "--loss", "log"], "log"),
        (["--rule", "average"], "log"),
        ([], "log"),
    ],
)
def test_combine_floors_zeros_for_the_rules_that_they_would_ruin(
    cli, tmp_path, words, loss, has_state
):
    (file := tmp_path / "zeros.csv").write_text(ZEROS)
    state = ["--state", tmp_path / "state.json"] * has_state
    found = json.loads(
        cli("combine", file, "-o", tmp_path / "out.csv", "--json", *words, *state).stdout
    )
    assert found["loss"] == loss
    assert ("--loss log keeps them exact" in " ".join(found["notes"])) == ("floor" in loss)


def test_the_floor_is_lower_where_outcomes_are_many():
    sure = np.eye(500)[[[0, 1]]]
    assert mm.compare(mm.Forecasts(sure, [0]), ["aa"]).runs[0].loss == mm.losses.Log(floor=1e-5)
