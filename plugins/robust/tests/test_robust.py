import numpy as np
import pytest
from scipy.special import huber

import marketmix as mm


@pytest.mark.parametrize(
    "check",
    mm.testing.pytest_parameters("huber(delta=2)", "inverse_error", "inverse_error(1, power=2)"),
)
def test_conforms(check):
    check()


def test_huber_agrees_with_scipy():
    errors = np.linspace(-9, 9, 37)
    forecasts = mm.Forecasts(errors[:, None], np.zeros(len(errors)))
    assert mm.replay(forecasts, "average", "huber(delta=2)").losses == pytest.approx(
        huber(2, errors)
    )


def test_weights_are_inverse_to_the_discounted_mean_loss():
    forecasts = mm.Forecasts([[2, 8], [3, 2], [0, 0]], [0, 0, 0])
    run = mm.replay(forecasts, "inverse_error(discount=0.5)", "absolute")
    assert run.weights == pytest.approx(np.array([[0.5, 0.5], [0.8, 0.2], [0.6, 0.4]]))


def test_a_newcomer_counts_as_the_median_expert():
    forecasts = mm.Forecasts([[1, 2, 4, np.nan], [0, 0, 0, 0]], [0, 0])
    weights = mm.replay(forecasts, "inverse_error", "absolute").weights[1]
    assert weights == pytest.approx(np.array([4, 2, 1, 2]) / 9)


def test_forgetting_follows_a_change_of_leader():
    forecasts = mm.Forecasts([[1, 5]] * 100 + [[5, 1]] * 30, np.zeros(130))
    forgetful, steadfast = (mm.replay(forecasts, f"inverse_error({each})") for each in (0.8, 1))
    assert forgetful.weights[-1, 1] > 0.9
    assert steadfast.weights[-1, 1] < 0.5


def test_one_outlier_does_not_ruin_a_good_expert_under_huber_loss():
    forecasts = mm.Forecasts([[100, 3]] + [[1, 3]] * 100, np.zeros(101))
    robust, square = (
        mm.replay(forecasts, "inverse_error(1)", loss) for loss in ("huber", "square")
    )
    assert robust.weights[-1, 0] > 0.6
    assert square.weights[-1, 0] < 0.1


def test_a_negative_loss_is_refused():
    forecasts = mm.Forecasts([[[0.9, 0.1]]], [0])
    with pytest.raises(mm.MarketmixError, match="never negative"):
        mm.replay(forecasts, "inverse_error", "proper(quadratic)")
