import mpmath
import numpy as np
import pytest

from marketmix.entropies import Shannon, Tsallis

DUAL = np.array([0.3, -0.2, -4.0, 0.25, -30.0])


@pytest.mark.parametrize("offset", [-1e-5, -1e-12, 0, 1e-12, 1e-5])
def test_tsallis_is_continuous_through_shannon(offset):
    weights, close = np.array([0.7, 0.299, 0.001]), {"abs": 30 * abs(offset) + 1e-14}
    for method, argument in [
        ("value", weights),
        ("gradient", weights),
        ("proper_loss", weights),
        ("conjugate", DUAL),
        ("conjugate_gradient", DUAL),
    ]:
        ours, limit = (getattr(each, method)(argument) for each in (Tsallis(1 + offset), Shannon()))
        assert ours == pytest.approx(limit, **close)


@pytest.mark.parametrize("alpha", [0.05, 0.5, 0.9, 1.5, 2, 3, 10])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_prices_solve_the_definition(alpha, scale):
    with mpmath.workdps(400):
        dual, bend = [mpmath.mpf(each) for each in scale * DUAL], mpmath.mpf(alpha) - 1

        def prices(level):
            bases = [bend / alpha * (each - level) for each in dual]
            return [base ** (1 / bend) if base > 0 else 0 for base in bases]

        low, high = (max(dual), max(dual) + 1e3) if alpha < 1 else (max(dual) - 9, max(dual))
        for _ in range(250):
            middle = (low + high) / 2
            low, high = (middle, high) if sum(prices(middle)) > 1 else (low, middle)
        exact = [float(price) for price in prices(middle)]
    found = Tsallis(alpha).conjugate_gradient(scale * DUAL)
    assert found == pytest.approx(exact, rel=1e-11, abs=0)
    assert found.sum() == pytest.approx(1, abs=1e-15)
