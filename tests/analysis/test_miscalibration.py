import numpy as np
import pytest
from sklearn.isotonic import IsotonicRegression

import marketmix as mm


def excess(chances, happened):
    recalibrated = IsotonicRegression().fit_transform(chances, happened.astype(float))
    return np.sum((chances - happened) ** 2 - (recalibrated - happened) ** 2)


@pytest.mark.parametrize("outcomes", [2, 3])
@pytest.mark.parametrize("steps", [4, 10**6], ids=["ties and zeros", "distinct"])
def test_it_is_the_brier_loss_that_isotonic_regression_removes(outcomes, steps):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet([1] * outcomes, 300)
    chances = rng.multinomial(steps, truth) / steps
    observed = (rng.random((300, 1)) > np.cumsum(truth**0.5 / (truth**0.5).sum(1)[:, None], 1)).sum(
        1
    )
    official = np.where(np.arange(300)[:, None] % 3, chances[::-1], np.nan)
    forecasts = mm.Forecasts(chances[:, None], [*observed[:-1], None], benchmarks={"b": official})
    comparison = mm.compare(forecasts, ["average"], "brier")
    found = comparison.to_json()
    for row, issued in [(found["results"][0], chances), (found["references"][-1], official)]:
        has = np.flatnonzero(~np.isnan(issued[:-1, 0]))
        total = sum(excess(issued[has, at], observed[has] == at) for at in range(outcomes))
        assert row["miscalibration"] == pytest.approx(total / len(has))
        assert f"{total / len(has):.4f}" in str(comparison)


def test_outcomes_that_rounds_do_not_share_are_recalibrated_together():
    values, own = [[0.7, 0.3], [0.2, 0.2, 0.6]], [["a", "b"], ["x", "y", "z"]]
    forecasts = mm.Forecasts.from_rows(
        [0, 1], [0, 0], values, ["b", "z"], experts=1, round_outcomes=own
    )
    expected = excess(np.concatenate(values), np.array([0, 1, 0, 0, 1])) / 2
    assert mm.compare(forecasts, ["average"]).to_frame()["miscalibration"][0] == pytest.approx(
        expected
    )
