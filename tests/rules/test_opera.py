"""The weighted-mean rules against per-round results of the R package opera."""

import json

import numpy as np
import pytest

import marketmix as mm

RULES = {"FS": "fixed_share"}
PARAMETERS = {"lambda": "penalty"}


def table(reference, name):
    return np.genfromtxt(reference / "reference/opera" / name, delimiter=",", skip_header=1)


@pytest.fixture(scope="module")
def index(reference):
    return json.loads((reference / "reference/opera/index.json").read_text())


def spec(case):
    name = RULES.get(case["rule"], case["rule"].lower())
    stated = {PARAMETERS.get(key, key): value for key, value in case["parameters"].items()}
    stated.pop("simplex", None)
    if name not in ("ogd", "ridge"):
        stated["gradient"] = case["gradient"]
    return f"{name}({', '.join(f'{key}={value}' for key, value in stated.items())})"


def test_every_case_matches_at_its_tolerance(reference, index):
    assert len(index["cases"]) == 78
    for case in index["cases"]:
        data, expected = table(reference, case["table"]), table(reference, case["file"])
        confidence = table(reference, case["awake"]) if "awake" in case else None
        forecasts = mm.Forecasts(data[:, 2:], data[:, 1], confidence=confidence)
        loss = f"pinball(tau={case['tau']})" if case["loss"] == "pinball" else case["loss"]
        run = mm.replay(forecasts, spec(case), loss, prior=case.get("prior"))
        gap = np.abs(run.weights - expected[:, 1:]).max()
        assert gap <= case["weight_tolerance"], case["id"]
        assert run.predictions == pytest.approx(expected[:, 0], rel=1e-8), case["id"]
        assert run.mean_loss == pytest.approx(case["mean_loss"], rel=1e-8), case["id"]


@pytest.mark.parametrize(
    ("rule", "theirs"), [("ewa", "EWA"), ("fixed_share", "FS"), ("ridge", "Ridge")]
)
def test_online_tuning_is_about_as_good_as_operas(reference, index, rule, theirs):
    data = table(reference, "experts.csv")
    rmse = mm.replay(mm.Forecasts(data[:, 2:], data[:, 1]), rule).mean_loss ** 0.5
    assert rmse < 1.03 * next(row["rmse"] for row in index["default_rmse"] if row["rule"] == theirs)
