import itertools
import json

import numpy as np
import pytest
from games import LOSSES, arrays, forecasts_of

import marketmix as mm


def test_every_oracle_matches_opera(reference):
    folder = reference / "reference/opera"
    forecasts = mm.read_forecasts(folder / "experts.csv")
    for oracle in json.loads((folder / "index.json").read_text())["oracles"]:
        loss = f"pinball({oracle['tau']})" if "tau" in oracle else oracle["loss"]
        if oracle["oracle"] == "shifting":
            expected = oracle["mean_loss_by_max_shifts"]
            found = mm.hindsight.best_sequence(forecasts, loss, switches=len(expected) - 1)
            assert found.mean_loss_by_switches == pytest.approx(expected, rel=1e-6)
        else:
            found = getattr(mm.hindsight, f"best_{oracle['oracle']}")(forecasts, loss)
            assert found.mean_loss == pytest.approx(oracle["mean_loss"], rel=1e-6)
            assert found.weights == pytest.approx(oracle["coefficients"], abs=1e-5)


def test_an_expert_who_skips_the_hard_rounds_is_not_best_for_that():
    errors = np.array([[1.0, 2.0]] * 9 + [[100.0, np.nan]])
    forecasts = mm.Forecasts(errors, np.zeros(10), experts=["steady", "choosy"], kind="numbers")
    assert mm.hindsight.best_expert(forecasts).name == "best expert: steady"
    assert mm.compare(forecasts, ["average"]).boards[0].references[0].name == "best expert: steady"


@pytest.mark.parametrize("switches", [1, 2, 3, 50])
@pytest.mark.parametrize("seed", range(4))
def test_the_best_sequence_is_the_best_of_all_paths(switches, seed):
    predictions, observed = arrays("numbers", rounds=7, experts=3, seed=seed)
    predictions[[1, 5, 5], [0, 1, 2]] = np.nan
    losses = np.nan_to_num((predictions - observed[:, None]) ** 2, nan=np.inf)
    paths = [
        p for p in itertools.product(range(3), repeat=7) if np.count_nonzero(np.diff(p)) <= switches
    ]
    best = min(paths, key=lambda path: losses[range(7), path].sum())
    found = mm.hindsight.best_sequence(mm.Forecasts(predictions, observed), switches=switches)
    assert found.path.tolist() == list(best)
    assert found.mean_loss == pytest.approx(losses[range(7), best].mean())


@pytest.mark.parametrize(
    ("kind", "loss"), [*LOSSES.items(), ("numbers", "absolute"), ("probabilities", "brier")]
)
@pytest.mark.parametrize("absent", [0, 0.2])
def test_no_blend_on_a_grid_beats_the_best_convex_one(kind, loss, absent):
    predictions, observed = arrays(kind, experts=3, absent=absent)
    observed[np.isnan(predictions).reshape(60, -1).all(1)] = np.nan
    forecasts = forecasts_of(kind, predictions, observed)
    grid = [(a, b, 21 - a - b) for a in range(1, 20) for b in range(1, 21 - a)]
    on_grid = min(mm.replay(forecasts, "average", loss, prior=each).mean_loss for each in grid)
    found = mm.hindsight.best_convex(forecasts, loss)
    assert 0.9 * on_grid < found.mean_loss <= on_grid
    again = mm.replay(forecasts, "average", loss, prior=found.weights)
    assert again.mean_loss == pytest.approx(found.mean_loss)


def test_the_best_expert_must_attend_four_rounds_in_five():
    predictions = np.array([[0.0, 1, 2]] * 10)
    predictions[:3, 0] = predictions[:2, 1] = np.nan
    found = mm.hindsight.best_expert(mm.Forecasts(predictions, np.zeros(10), experts=list("abc")))
    assert (found.name, found.rounds, found.mean_loss) == ("best expert: b", 8, 1)


def test_impossible_yardsticks_say_why():
    forecasts = mm.Forecasts([[1, np.nan], [np.nan, 1]], [1, 1])
    for find, message in [
        (mm.hindsight.best_expert, "80%"),
        (mm.hindsight.best_linear, "every expert in every round"),
        (lambda each: mm.hindsight.best_sequence(each, switches=0), "follows an absent expert"),
    ]:
        with pytest.raises(mm.MarketmixError, match=message):
            find(forecasts)
