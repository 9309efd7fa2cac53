import json

import numpy as np
import pytest

import marketmix as mm
from marketmix._plugins import resolve

# Reid, Frongillo, Williamson and Mehta (2015), Table 1: log loss with two experts.
PUBLISHED = {
    "tsallis(0.9)": (0.9646, 0.744),
    "tsallis(0.5)": (0.7071, 1.172),
    "tsallis(0.1)": (0.1866, 5.157),
    "renyi(0.9)": (0.9, 0.770),
    "renyi(0.5)": (0.5, 1.386),
    "renyi(0.1)": (0.1, 6.931),
    "shannon": (1, 0.693),
}


def test_the_table_has_the_known_rates_and_bounds():
    table = mm.mixability_table("log", PUBLISHED)
    found = [(row.eta, row.bound) for row in table.rows]
    np.testing.assert_allclose(found, list(PUBLISHED.values()), atol=1e-3)
    assert table.best == {"log": "shannon"}
    assert table.to_frame()["is_smallest"].to_list() == [False] * 6 + [True]


def test_only_numerical_constants_are_labelled_as_estimates():
    shannon = mm.entropies.Shannon()
    exact, estimated = (mm.mixability_table("log", e) for e in (shannon, shannon.value_only()))
    assert "estimate" not in repr(exact)
    assert "~0.9999" in repr(estimated)
    assert "~0.6932" in repr(estimated)


@pytest.mark.parametrize(
    ("loss", "entropy", "experts", "eta"),
    [
        ("log", "shannon", 2, 1.01),
        ("brier", "tsallis(0.5)", 5, 0.72),
        ("log", "renyi(0.5)", 10, 0.315),
        ("spherical", "shannon", 3, 1.45),
        ("rps", "shannon", 2, 2.05),
        ("log", "quadratic", 2, 0.05),
        ("brier", "product", 3, 0.1),
    ],
)
def test_no_prediction_satisfies_a_witness(loss, entropy, experts, eta):
    found = mm.witness(loss, entropy, eta, experts=experts)
    loss, entropy = resolve(loss, "loss"), resolve(entropy, "entropy")
    # Equation (8) as the paper writes it, against a fine grid of every prediction.
    dual = -entropy.proper_loss(found.weights) - eta * loss.value(found.forecasts).T
    mix_loss = -entropy.conjugate(dual) / eta
    chances = np.linspace(1e-9, 1 - 1e-9, 200_001)
    closest = (loss.value(np.stack([chances, 1 - chances], -1)) - mix_loss).max(-1).min()
    assert closest >= found.excess * (1 - 1e-6) > 0


def test_a_loss_on_numbers_has_a_witness_if_it_has_a_range():
    assert mm.witness("square(low=0, high=10)", "shannon", 0.021).excess > 0
    with pytest.raises(mm.MarketmixError, match="range"):
        mm.witness("absolute", "shannon", 1)


def test_a_safe_rate_has_no_witness():
    assert mm.witness("spherical", "tsallis(0.5)", 0.999, experts=4, outcomes=3) is None


def test_the_command_lists_every_entropy_and_names_the_best(cli):
    report = json.loads(cli("mixability", "--experts", 10, "--outcomes", 3, "--json").stdout)
    rows = {(row["loss"], row["entropy"]): row for row in report["results"]}
    assert rows["rps", "shannon"]["bound"] == pytest.approx(np.log(10))
    assert (rows["log", "quadratic"]["eta"], rows["log", "quadratic"]["bound"]) == (0, None)
    assert set(report["best"].values()) == {"shannon"}


def test_the_command_shows_a_witness(cli):
    assert "too large" in cli("mixability", "--eta", 2).stdout
    assert json.loads(cli("mixability", "--eta", 2, "--json").stdout)["excess"] > 0
    assert "is safe" in cli("mixability", "--eta", 1).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--experts", 1], "experts must be 2 to"),
        (["--outcomes", 10**9], "outcomes must be 2 to"),
        (["--eta", "nan"], "eta must be"),
        (["--eta", 2, "--loss", "log", "--loss", "brier"], "one pair"),
        (["--entropy", "shanon"], "Did you mean 'shannon'"),
    ],
)
def test_bad_input_is_refused(cli, words, message):
    result = cli("mixability", *words)
    assert result.exit_code == 2
    assert message in result.stderr
