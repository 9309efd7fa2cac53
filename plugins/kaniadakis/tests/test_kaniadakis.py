import numpy as np
import pytest

import marketmix as mm


@pytest.mark.parametrize(
    "check", mm.testing.pytest_parameters("kaniadakis", "kaniadakis(kappa=0.8)")
)
def test_conforms(check):
    check()


def test_a_small_kappa_makes_the_lmsr():
    market = mm.Market(3, "kaniadakis(kappa=0.001)", liquidity=1, shares=np.log([1, 2, 5]))
    assert market.prices == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=1e-5)


def test_the_worst_case_is_the_kappa_logarithm_of_the_outcome_count():
    market = mm.Market(4, "kaniadakis(kappa=0.5)", liquidity=10)
    assert market.worst_case_loss == pytest.approx(10 * (4**0.5 - 4**-0.5) / (2 * 0.5))
