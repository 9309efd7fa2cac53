import math

import attrs
import mpmath
import numpy as np
import pytest
from scipy.special import entr, logsumexp, softmax, xlogy

import marketmix as mm
from marketmix._plugins import resolve


@attrs.frozen
class Written(mm.Entropy):
    formula: object

    def value(self, weights):
        return self.formula(weights)


@attrs.frozen
class Kaniadakis(mm.Entropy):
    name = "kaniadakis"
    kappa: float = 0.3

    def value(self, weights):
        return (weights ** (1 + self.kappa) - weights ** (1 - self.kappa)).sum(-1) / (
            2 * self.kappa
        )


def tsallis(alpha):
    return lambda w: ((w**alpha).sum(-1) - 1) / (alpha - 1)


FORMULAS = {
    "shannon": lambda w: (w * np.log(w)).sum(-1),
    "tsallis(0.05)": tsallis(0.05),
    "tsallis(0.5)": tsallis(0.5),
    "tsallis(1.5)": tsallis(1.5),
    "tsallis(2)": tsallis(2),
    "renyi(0.5)": lambda w: -2 * np.log(np.sqrt(w).sum(-1)),
    "renyi(0.9)": lambda w: np.log((w**0.9).sum(-1)) / (0.9 - 1),
    "quadratic": lambda w: (np.abs(w) ** 2).sum(-1) / 2,
    "spherical": lambda w: np.linalg.norm(w, axis=-1),
    "product": lambda w: -np.prod((w * w.shape[-1]) ** (1 / w.shape[-1]), axis=-1),
}


def written(spec, only_real=False):
    """`only_real` casts to float, as many authors do, which rules out a complex step."""
    formula = FORMULAS[spec]
    return Written((lambda w: formula(np.asarray(w, float))) if only_real else formula)


def assert_same_conjugate(derived, closed, duals, tolerance=1e-7):
    for method in ("conjugate", "conjugate_gradient"):
        found, expected = (getattr(each, method)(duals) for each in (derived, closed))
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("only_real", [False, True])
@pytest.mark.parametrize("size", [2, 3, 10, 200])
@pytest.mark.parametrize("spec", FORMULAS)
def test_value_alone_gives_the_closed_forms_prices_and_cost(spec, size, only_real):
    closed, random = resolve(spec, "entropy"), np.random.default_rng(size)
    near_zero = np.maximum(random.dirichlet(np.full(size, 0.2), 1 if size > 10 else 8), 1e-12)
    duals = np.vstack(
        [
            closed.gradient(near_zero / near_zero.sum(-1, keepdims=True)),
            random.normal(size=(3, size)) * [[0.1], [10], [1e4]],
            np.append(-np.inf, random.normal(size=size - 1)),
        ]
    )
    assert_same_conjugate(written(spec, only_real), closed, duals - duals.max(-1, keepdims=True))


@pytest.mark.parametrize("spec", FORMULAS)
def test_value_only_strips_the_closed_forms(spec):
    closed = resolve(spec, "entropy")
    derived = closed.value_only()
    assert not any(map(derived.supplies, ["term", "gradient", "bind", "mixability"]))
    assert_same_conjugate(derived, closed, np.random.default_rng(0).normal(size=(5, 4)))


@pytest.mark.parametrize("spec", ["tsallis(0.05)", "tsallis(0.5)", "renyi(0.5)", "product"])
@pytest.mark.parametrize("gap", [1e3, 1e7])
def test_tiny_prices_keep_their_relative_accuracy(spec, gap):
    dual = [0, -0.5, -gap, -3 * gap]
    expected = resolve(spec, "entropy").conjugate_gradient(dual)
    np.testing.assert_allclose(written(spec).conjugate_gradient(dual), expected, rtol=1e-10)


@pytest.mark.parametrize("spec", ["quadratic", "spherical", "tsallis(1.5)"])
def test_prices_reach_exactly_zero(spec):
    assert written(spec).conjugate_gradient([0, -0.1, -5])[2] == 0


@pytest.mark.parametrize(
    "formula",
    [
        lambda w: xlogy(w, w).sum(-1),
        lambda w: -entr(w).sum(-1),
        lambda w: np.where(w > 0, w * np.log(w), 0).sum(-1),
        lambda w: (np.clip(w, 1e-12, 1) * np.log(np.clip(w, 1e-12, 1))).sum(-1),
        lambda w: np.einsum("...i,...i", w, np.log(w)),
        lambda w: (np.real(w) * np.log(w)).sum(-1),  # a complex step silently loses half of this
        lambda w: np.apply_along_axis(lambda r: sum(x * math.log(x) for x in r if x), -1, w),
    ],
)
def test_any_spelling_of_shannon_is_log_sum_exp(formula):
    entropy, dual = Written(formula), np.array([0.3, -1, -8, -np.inf])
    assert entropy.conjugate(dual) == pytest.approx(logsumexp(dual), abs=1e-9)
    np.testing.assert_allclose(entropy.conjugate_gradient(dual), softmax(dual), atol=1e-9)
    prior = np.array([0.5, 0.3, 0.2])
    np.testing.assert_allclose(entropy.corner_divergences(prior), -np.log(prior), atol=1e-9)
    assert entropy.divergence([0, 1, 0], prior) == pytest.approx(-math.log(0.3))


ROOT = np.random.default_rng(1).normal(size=(6, 6))
MATRIX, SCALES = ROOT @ ROOT.T / 6 + np.eye(6) / 20, np.linspace(0.3, 3, 6)


@pytest.mark.parametrize(
    ("formula", "gradient"),
    [
        (lambda w: ((w @ MATRIX) * w).sum(-1) / 2, lambda w: w @ MATRIX),
        (lambda w: (xlogy(w, w) + w @ MATRIX * w).sum(-1), lambda w: np.log(w) + 2 * w @ MATRIX),
        (lambda w: (SCALES * w * np.log(w)).sum(-1), lambda w: SCALES * (np.log(w) + 1)),
        (lambda w: (xlogy(w, w) + xlogy(1 - w, 1 - w)).sum(-1), lambda w: np.log(w / (1 - w))),
        (
            lambda w: np.where(w < 0.2, 2 * w**2, w**2 / 2 + 0.6 * w - 0.06).sum(-1),
            lambda w: np.minimum(4 * w, w + 0.6),
        ),
    ],
    ids=["matrix", "mixed", "asymmetric", "steep at one", "kinked"],
)
def test_the_conjugates_gradient_inverts_the_gradient(formula, gradient):
    weights = softmax(4 * np.random.default_rng(2).normal(size=(40, 6)), axis=-1)
    found = Written(formula).conjugate_gradient(gradient(weights))
    np.testing.assert_allclose(found, weights, atol=1e-9)


def test_a_term_may_differ_between_coordinates():
    class Tilted(mm.Entropy):
        def term(self, weights):
            return weights * np.log(weights / SCALES)

    np.testing.assert_allclose(Tilted().conjugate_gradient(np.zeros(6)), SCALES / SCALES.sum())
    np.testing.assert_allclose(Tilted().corners(6), -np.log(SCALES))


def test_the_gradient_at_a_zero_weight_is_its_limit():
    assert written("shannon").gradient([0.0, 1.0])[0] == -np.inf
    assert written("renyi(0.9)").gradient([0.0, 1.0])[0] == -np.inf
    np.testing.assert_allclose(written("spherical").gradient([0.0, 1.0]), [0, 1], atol=1e-12)
    np.testing.assert_allclose(Written(tsallis(1.01)).gradient([0.0, 1.0]), [0, 101], atol=1e-7)


def test_kaniadakis_prices_match_mpmath():
    def price(slope):  # 1.3 z − 0.7/z = 0.6 slope, with z = μ^0.3
        root = (0.6 * slope + mpmath.sqrt((0.6 * slope) ** 2 + 4 * 1.3 * 0.7)) / 2.6
        return root ** (1 / mpmath.mpf(0.3))

    dual = [0.0, -1.0, -40.0, -1e5]
    with mpmath.workdps(40):
        shift = mpmath.findroot(lambda s: sum(price(v + s) for v in dual) - 1, 0.5)
        expected = [float(price(v + shift)) for v in dual]
    np.testing.assert_allclose(Kaniadakis().conjugate_gradient(dual), expected, rtol=1e-11)


def awkward_forecasts():
    """Absent experts, and one who is ruled out by a zero."""
    random = np.random.default_rng(3)
    predictions, observed = random.dirichlet(np.ones(3), (40, 4)), random.integers(3, size=40)
    predictions[5:15, 1] = predictions[30:, 2] = np.nan
    predictions[20, 3] = np.roll([0, 0.5, 0.5], observed[20])
    return predictions, observed


def test_kaniadakis_learns_within_its_bound():
    run = mm.replay(mm.Forecasts(*awkward_forecasts()), rule=mm.rules.GAA(Kaniadakis()), loss="log")
    assert np.isfinite(run.losses).all()
    assert (run.weights[21:, 3] == 0).all()
    assert (run.regret <= run.bound).all()


@pytest.mark.parametrize("spec", ["tsallis(0.5)", "renyi(0.5)"])
def test_a_derived_learner_is_the_closed_one_in_replay_and_live(spec):
    predictions, observed = awkward_forecasts()
    derived, closed = (mm.rules.GAA(entropy, eta=0.3) for entropy in (written(spec), spec))
    forecasts = mm.Forecasts(predictions, observed)
    expected = mm.replay(forecasts, rule=closed, loss="log").predictions
    replayed = mm.replay(forecasts, rule=derived, loss="log").predictions
    np.testing.assert_allclose(replayed, expected, atol=1e-10)
    learner = mm.Learner(4, outcomes=3, rule=derived, loss="log")
    for forecast, outcome, issued in zip(predictions, observed, replayed, strict=True):
        np.testing.assert_allclose(learner.predict(forecast), issued, atol=1e-11)
        learner.update(outcome)


@pytest.mark.parametrize("spec", ["tsallis(0.5)", "renyi(0.5)", "spherical", "product"])
def test_a_derived_market_maker_is_the_closed_one(spec):
    markets = [mm.Market(3, entropy=entropy, liquidity=10) for entropy in (written(spec), spec)]
    for bundle in ([3, 0, 0], [0, 1e-7, 0], [0, 40, -2], [0, 0, 1e4], [0, -40, -1e4]):
        derived, closed = (market.cost(bundle) for market in markets)
        assert derived == pytest.approx(closed, rel=1e-8, abs=1e-12)
        for market in markets:
            market.trade(bundle)
    assert markets[0].worst_case_loss == pytest.approx(markets[1].worst_case_loss)


@pytest.mark.parametrize("spec", ["shannon", "renyi(0.5)", "spherical"])
def test_a_lone_coordinate_has_all_the_weight(spec):
    assert written(spec).conjugate_gradient([2.0]) == pytest.approx([1])
    assert written(spec).conjugate([2.0]) == pytest.approx(2 - FORMULAS[spec](np.ones(1)))


@pytest.mark.parametrize("method", ["gradient", "conjugate", "conjugate_gradient"])
def test_a_supplied_closed_form_is_used_and_may_call_the_inherited_one(method):
    calls = []

    def counted(self, argument):
        calls.append(argument)
        return getattr(mm.Entropy, method)(self, argument)

    entropy = type("Counting", (Written,), {method: counted})(FORMULAS["shannon"])
    dual, prices = np.array([0.0, -1.0]), np.empty(2)
    assert entropy.bind(2).evaluate(dual, prices) == pytest.approx(logsumexp(dual))
    np.testing.assert_allclose(prices, softmax(dual))
    assert calls


def test_a_closed_form_need_not_expect_minus_infinity():
    class Naive(Written):
        def conjugate(self, dual):
            return (softmax(dual, -1) * (dual - np.log(softmax(dual, -1)))).sum(-1)

    potential = Naive(FORMULAS["shannon"]).bind(3)
    assert potential.evaluate(np.array([0, 0, -np.inf]), np.empty(3)) == pytest.approx(math.log(2))


@pytest.mark.parametrize(
    "formula", [lambda w: entr(w).sum(-1), lambda w: (w**2).sum(-1) - 3 * w[..., 0] ** 4]
)
def test_a_formula_that_is_not_convex_is_refused(formula):
    with pytest.raises(mm.MarketmixError, match="not convex"):
        Written(formula).conjugate([0.0, 0.1, 0.2])
    with pytest.raises(mm.MarketmixError, match="not convex"):
        Written(formula).mixability(3)


def test_a_formula_that_sums_over_every_axis_is_refused():
    with pytest.raises(mm.MarketmixError, match="last axis"):
        Written(lambda w: (w**2).sum()).conjugate([0.0, 0.1])


def test_a_solver_that_cannot_converge_raises():
    with pytest.raises(mm.ConvergenceError, match="smooth"):
        Written(lambda w: w.max(-1)).conjugate([0.0, 0.1, 0.3])


CONSTANTS = [
    ("shannon", 5000, 1),
    ("tsallis(0.5)", 2, 2**-0.5),
    ("tsallis(0.5)", 5000, 2**-0.5),
    ("renyi(0.5)", 2, 0.5),
    ("renyi(0.5)", 10, 1 / (1 + 5**0.5)),
    ("renyi(0.5)", 400, 1 / (1 + 200**0.5)),
    ("renyi(0.9)", 2, 0.9),
    ("quadratic", 2, 0),
    ("spherical", 3, 0),
    ("spherical", 5000, 0),
    ("tsallis(1.5)", 3, 0),
    ("product", 2, 1),
    ("product", 3, 0),
]


@pytest.mark.parametrize("only_real", [False, True])
@pytest.mark.parametrize(("spec", "experts", "expected"), CONSTANTS)
def test_estimated_constants_are_close_and_on_the_safe_side(spec, experts, expected, only_real):
    rate = mm.mixability("log", written(spec, only_real), experts=experts)
    assert isinstance(rate, mm.Estimate)
    assert expected * (1 - 1e-3) <= rate <= expected


def test_a_ratio_that_falls_slowly_to_the_boundary_means_zero():
    assert Written(tsallis(1.01)).mixability(2) == 0


def test_the_flattest_pair_is_found_among_unequal_coordinates():
    scales = np.ones(40)
    scales[[7, 23]] = 0.25  # with all the weight on these two, Φ is a quarter of Shannon's
    rate = Written(lambda w: (scales * w * np.log(w)).sum(-1)).mixability(40)
    assert 0.25 * (1 - 1e-3) <= rate <= 0.25


@pytest.mark.parametrize(
    "dual",
    [
        [-35.185, -30.987, -17.583, -5.965, -27.53, 0, -37.412],
        [-3.807, -3.385, 0, -2.111, -3.441, -3.1, -0.97],
    ],
)
def test_a_coupling_that_skips_a_coordinate_is_solved(dual):
    ranks = np.arange(7)
    entropy = Written(lambda w: (w * np.log(w)).sum(-1) + (w @ ranks) ** 2 / 2)
    prices = entropy.conjugate_gradient(dual)
    assert prices == pytest.approx(softmax(dual - ranks * (prices @ ranks)), rel=1e-9)
