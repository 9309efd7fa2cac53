"""Formulas of many weights: slopes in one pass, and Newton steps in linear time."""

import numpy as np
import pytest
from scipy.special import entr, rel_entr, softmax, xlogy

import marketmix as mm
from marketmix._derive.reverse_mode import reverse_slopes

RANDOM = np.random.default_rng(0)
WEIGHTS, MATRIX = RANDOM.dirichlet(np.ones(5), 3), RANDOM.normal(size=(5, 4))


@pytest.mark.parametrize(
    "formula",
    [
        lambda w: (xlogy(w, w) - 2 * entr(w) + rel_entr(w, w**2) + w * np.log2(w)).sum(-1),
        lambda w: np.linalg.norm(w, axis=-1) + np.linalg.norm(w - 0.2, 3, -1),
        lambda w: -np.prod(w**0.2, axis=-1) / np.mean(2**w, -1),
        lambda w: np.square(w @ MATRIX).sum(-1) * np.dot(w, MATRIX[:, 0]),
        lambda w: np.where(w > 0.2, np.expm1(w), np.log1p(w)).sum(-1),
        lambda w: (np.maximum(w, 0.1) * np.minimum(0.3, w)).sum(axis=-1),
        lambda w: np.sqrt(w / np.exp(w).sum(-1, keepdims=True))[..., 1:].sum(-1) * w[..., 0],
    ],
)
def test_reverse_slopes_are_central_differences(formula):
    steps = 1e-7 * np.eye(5)
    expected = [(formula(WEIGHTS + step) - formula(WEIGHTS - step)) / 2e-7 for step in steps]
    np.testing.assert_allclose(reverse_slopes(formula, WEIGHTS).T, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("unknown", [np.asarray, np.sort, np.arctan, lambda w: w.real])
def test_an_unknown_operation_gives_no_slopes(unknown):
    assert reverse_slopes(lambda w: (w * unknown(w)).sum(-1), WEIGHTS) is None


class ShannonPlusNorm(mm.Entropy):
    def __init__(self):
        self.numbers_seen = []

    def value(self, weights):
        self.numbers_seen.append(np.prod(weights.shape))
        return xlogy(weights, weights).sum(-1) + np.linalg.norm(weights, axis=-1)


@pytest.mark.parametrize("size", [30, 100, 5000])
def test_a_coupled_formula_is_solved_from_a_few_rows_of_weights(size):
    entropy, prices = ShannonPlusNorm(), np.empty(size)
    potential = entropy.bind(size)
    for spread in (0, 0.1, 4):  # afresh, from the last answer, and afresh again
        weights = softmax(spread * np.random.default_rng(size).normal(size=size))
        dual = np.log(weights) + weights / np.linalg.norm(weights)
        entropy.numbers_seen.clear()
        assert potential.evaluate(dual, prices) == pytest.approx(0, abs=1e-12)
        np.testing.assert_allclose(prices, weights, rtol=1e-11)
    assert sum(entropy.numbers_seen) < 60 * size
