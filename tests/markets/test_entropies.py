import numpy as np
import pytest

import marketmix as mm
from marketmix.entropies import Product, Renyi, Spherical

ENTROPIES = [Renyi(0.02), Renyi(0.5), Renyi(0.999), Spherical(), Product()]


@pytest.mark.parametrize("entropy", ENTROPIES, ids=repr)
@pytest.mark.parametrize("size", [2, 7, 200])
def test_the_conjugate_inverts_the_gradient(entropy, size):
    weights = np.random.default_rng(size).dirichlet(np.ones(size), 20)
    slopes = entropy.gradient(weights)
    assert entropy.conjugate_gradient(slopes) == pytest.approx(weights, rel=1e-9, abs=0)
    paired = (weights * slopes).sum(-1) - entropy.value(weights)
    assert entropy.conjugate(slopes) == pytest.approx(paired, abs=1e-9)


@pytest.mark.parametrize("entropy", ENTROPIES, ids=repr)
def test_the_gradient_is_the_slope_of_the_value(entropy):
    weights, step = np.array([0.2, 0.3, 0.5]), 1e-5 * np.array([1.0, -3.0, 2.0])
    rise = entropy.value(weights + step) - entropy.value(weights - step)
    assert entropy.gradient(weights) @ step == pytest.approx(rise / 2, rel=1e-6)


@pytest.mark.parametrize("entropy", ENTROPIES, ids=repr)
def test_corners_are_the_values_at_the_vertices(entropy):
    assert entropy.corners(4) == pytest.approx(entropy.value(np.eye(4)))


@pytest.mark.parametrize("entropy", ENTROPIES, ids=repr)
def test_a_coordinate_of_minus_infinity_has_no_weight(entropy):
    assert entropy.conjugate_gradient([0.0, -np.inf, 0.0]).tolist() == [0.5, 0.0, 0.5]


@pytest.mark.parametrize(
    ("entropy", "experts", "constant"),
    [
        (Renyi(0.9), 2, 0.9),
        (Renyi(0.5), 2, 0.5),
        (Renyi(0.5), 10, 0.3090),
        (Spherical(), 2, 0),
        (Product(), 2, 1),
        (Product([1, 3]), 2, 0.5774),
        (Product(), 3, 0),
    ],
    ids=str,
)
def test_mixability_constants(entropy, experts, constant):
    assert entropy.mixability(experts) == pytest.approx(constant, abs=1e-4)


def test_product_weights_must_be_positive_and_match_the_outcomes():
    with pytest.raises(mm.MarketmixError, match="positive numbers"):
        mm.Market(2, "product(weights=[1, 0])")
    with pytest.raises(mm.MarketmixError, match="2 weights, but needs one for each of 3"):
        mm.Market(3, "product(weights=[1, 2])")


@pytest.mark.parametrize("alpha", [3, 7, 10])
def test_a_price_at_the_very_edge_of_zero_is_found(alpha):
    entropy, first = mm.entropies.Tsallis(alpha), np.random.default_rng(0).random(2000)
    weights = np.column_stack([0 * first, first, 1 - first])
    assert entropy.conjugate_gradient(entropy.gradient(weights)) == pytest.approx(weights, abs=1e-8)
