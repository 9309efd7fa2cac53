"""The rules that learn nothing, against their definitions."""

import numpy as np
import pytest
from games import arrays, forecasts_of
from scipy import optimize, stats

import marketmix as mm


@pytest.mark.parametrize("experts", [1, 2, 5, 10, 17, 200, 300, 1001])
@pytest.mark.parametrize("kind", ["numbers", "quantiles", "probabilities"])
def test_median_and_trimmed_mean_are_numpys_and_scipys(kind, experts):
    table, observed = arrays(kind, experts=experts)
    if kind != "probabilities":
        table[::2] = table[::2].round()  # ties
        table[::3, 0] *= 1e30
    forecasts = forecasts_of(kind, table, observed)
    for rule, expected in [
        ("median", np.median(table, axis=1)),
        ("trimmed", stats.trim_mean(table, 0.2, axis=1)),
        ("trimmed(0.1)", stats.trim_mean(table, 0.1, axis=1)),
    ]:
        expected /= expected.sum(1, keepdims=True) if kind == "probabilities" else 1
        assert mm.replay(forecasts, rule).predictions == pytest.approx(expected, 1e-9, 1e-12)


def test_a_prior_counts_an_expert_as_often_as_its_weight():
    table, observed = arrays("numbers", experts=20)
    counts = np.arange(20) % 3 + 1
    repeated, forecasts = np.repeat(table, counts, axis=1), mm.Forecasts(table, observed)
    assert mm.replay(forecasts, "median", prior=counts).predictions == pytest.approx(
        np.median(repeated, axis=1)
    )
    fifths = np.sort(np.repeat(repeated, 5, axis=1))[:, counts.sum() : -counts.sum()]
    assert mm.replay(forecasts, "trimmed", prior=counts).predictions == pytest.approx(
        fifths.mean(1)
    )


def test_the_log_pool_is_the_mean_of_log_odds():
    chances = np.random.default_rng(0).uniform(0.01, 0.99, (30, 7))
    run = mm.replay(mm.Forecasts(chances, np.arange(30) % 2), "log_pool(1.5)")
    expected = stats.logistic.cdf(1.5 * stats.logistic.ppf(chances).mean(1))
    assert run.predictions[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("rule", ["median", "log_pool"])
def test_where_every_outcome_would_get_nothing_the_mean_stands(rule):
    assert mm.replay(mm.Forecasts([np.eye(3)], [0]), rule).predictions[0] == pytest.approx(1 / 3)


def test_the_linear_pool_of_normals_is_their_mixture():
    random, levels = np.random.default_rng(0), np.arange(1, 100) / 100
    means, widths = random.normal(size=(5, 6, 1)), random.uniform(0.5, 2, (5, 6, 1))
    forecasts = mm.Forecasts(stats.norm.ppf(levels, means, widths), np.zeros(5), quantiles=levels)
    pooled = mm.replay(forecasts, "linear_pool").predictions
    assert stats.norm.cdf(pooled[:, None], means, widths).mean(1) == pytest.approx(
        np.tile(levels, (5, 1)), abs=0.002
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_linear_pool_solves_its_definition_with_ties_and_wild_values(seed):
    random, levels = np.random.default_rng(seed), np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    table = np.sort(random.poisson(random.gamma(1, 5, (40, 7, 1)), (40, 7, 5)), axis=-1) * 1.0
    table[::2, 0, -1] = 1e12
    prior = random.uniform(0.5, 1, 7)
    forecasts = mm.Forecasts(table, np.zeros(40), quantiles=levels)
    run = mm.replay(forecasts, "linear_pool", prior=prior)
    for rows, pooled in zip(table, run.predictions, strict=True):
        tails = 2 / np.log(5) * (rows[:, [0, -1]] - rows[:, [1, -2]]) + rows[:, [0, -1]]
        knots = np.column_stack([tails[:, 0], rows, tails[:, 1]])

        def excess(point, level, knots=knots):
            masses = [np.interp(point, each, [0, *levels, 1]) for each in knots]
            return np.average(masses, weights=prior) - level

        expected = [optimize.bisect(excess, -1e3, 1e13, (at,), maxiter=200) for at in levels]
        assert pooled == pytest.approx(expected, rel=1e-6, abs=1e-6)


def test_the_linear_pools_median_is_midway_between_experts_who_do_not_overlap():
    forecasts = mm.Forecasts([[[0, 1, 2], [20, 21, 22]]], [3], quantiles=[0.25, 0.5, 0.75])
    assert mm.replay(forecasts, "linear_pool").predictions[0] == pytest.approx([1, 11, 21])


@pytest.mark.parametrize(
    ("panel", "median", "trimmed"),
    [
        ("covid_uk_crowd_quantiles", 17279.1, 17459.2),
        ("covid_us_quantiles", 45.0989, 46.162),
        ("flusight_2022_23_quantiles", 82.6427, 83.6466),
        ("flusight_2023_24_trends", 0.56619, 0.529587),
        ("football_europe", 0.980686, 0.980795),
        ("m3_monthly", 1.21427e6, 1.20776e6),
        ("prices_de", 36.4761, 36.335),
    ],
)
def test_real_panels_give_the_figures_worked_out_independently(reference, panel, median, trimmed):
    forecasts = mm.read_forecasts(reference / f"panels/{panel}.csv.gz", benchmark="benchmark")
    shared = ~np.isnan(forecasts.benchmarks["benchmark"].reshape(len(forecasts), -1)[:, 0])
    loss = "log(floor=0.0001)" if forecasts.outcomes else None
    means = [
        mm.replay(forecasts, rule, loss).losses[shared].mean() for rule in ("median", "trimmed")
    ]
    assert means == pytest.approx([median, trimmed], rel=2e-5)


def test_a_real_crowd_gives_the_figures_worked_out_independently(reference):
    forecasts = mm.read_forecasts(reference / "field/acx_2023.csv.gz", percent=True)
    means = [mm.replay(forecasts, rule).mean_loss for rule in ("median", "log_pool(1.73)")]
    assert means == pytest.approx([0.502, 0.480], abs=5e-4)


SPREADS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "ties": lambda random, shape: random.poisson(1, shape) * 1.0,
    "all sizes": lambda random, shape: 10 ** random.uniform(-250, 50, shape),
    "both signs": lambda random, shape: random.standard_cauchy(shape) ** 5,
}


@pytest.mark.parametrize("levels", [1, 2, 3, 9])
@pytest.mark.parametrize("spread", SPREADS)
def test_a_weighted_median_is_that_of_repeated_forecasts_in_any_shape(spread, levels):
    random = np.random.default_rng(levels)
    for experts in [*range(1, 70), 300]:
        table = np.sort(SPREADS[spread](random, (4, experts, levels)))
        counts = np.append(1, random.integers(0, 4, experts - 1))
        forecasts = mm.Forecasts(table, np.zeros(4), quantiles=np.arange(1, levels + 1) / 10)
        for prior in (counts, np.ones(experts, int)):
            expected = np.median(np.repeat(table, prior, axis=1), axis=1)
            found = mm.replay(forecasts, "median", prior=prior).predictions
            np.testing.assert_allclose(found, expected, rtol=1e-14)
