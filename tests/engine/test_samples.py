"""Samples and normal distributions, from arrays."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import marketmix as mm


def crps(draws, outcome, weights=None):
    """By its definition, E|X − y| − ½ E|X − X′|."""
    weights = np.full(len(draws), 1 / len(draws)) if weights is None else weights
    return weights @ abs(draws - outcome) - weights @ abs(draws[:, None] - draws) @ weights / 2


def test_the_crps_is_its_definition():
    rng = np.random.default_rng(0)
    draws, observed = rng.poisson(3, (4, 5, 7)), rng.poisson(3, (4, 5))
    expected = list(map(crps, draws.reshape(20, 7), observed.ravel()))
    assert_allclose(mm.losses.CRPS().value(draws, observed).ravel(), expected)
    run = mm.replay(mm.Forecasts([[[7, 1, 4, 2]]], [3], kind="samples"), "average")
    assert (repr(run.loss), run.mean_loss) == ("crps", 0.75)


def test_the_average_is_the_mixture_whatever_the_number_of_draws():
    rng = np.random.default_rng(0)
    many, few, observed = (
        rng.normal(size=(200, 60)),
        rng.normal(4, 2, (200, 20)),
        rng.normal(size=200),
    )
    forecasts = mm.Forecasts({"many": many, "few": pd.DataFrame(few)}, observed, kind="samples")
    weights = np.repeat([1 / 120, 1 / 40], [60, 20])
    exact = [crps(*pair, weights) for pair in zip(np.hstack([many, few]), observed, strict=True)]
    run = mm.replay(forecasts, "average")
    assert run.mean_loss == pytest.approx(np.mean(exact), rel=0.005)
    assert run.total_loss - run.regret[1] == pytest.approx(sum(map(crps, few, observed)))


def test_a_mean_and_sd_score_as_a_normal_distribution():
    observed, unit = np.linspace(-2, 2, 9), NormalDist()
    # Gneiting and Raftery (2007), section 4.2.
    exact = [z * (2 * unit.cdf(z) - 1) + 2 * unit.pdf(z) - np.pi**-0.5 for z in observed]
    forecasts = mm.Forecasts(np.full((9, 1), 5), 5 + 3 * observed, sd=np.full((9, 1), 3))
    assert_allclose(mm.replay(forecasts, "average").losses, 3 * np.array(exact), rtol=1e-3)


def test_an_sd_is_matched_by_name_and_checked():
    forecasts = mm.Forecasts({"a": [1], "b": [2]}, [1], sd={"b": [0], "a": [1]})
    assert_allclose(forecasts.to_array()[0].std(axis=1), [1, 0], atol=0.01)
    with pytest.raises(mm.MarketmixError, match="expert 'b': the sd must be"):
        mm.Forecasts({"a": [1], "b": [2]}, [1], sd=[[1, -1]])


@pytest.mark.parametrize("rule", ["auto", "average", "mlpol", "median", "boa"])
def test_a_learner_and_a_stream_combine_samples_as_a_replay_does(rule, tmp_path):
    rng = np.random.default_rng(0)
    draws, observed = rng.normal(size=(30, 3, 8)), rng.normal(size=30)
    draws[15:, :, 4:] = draws[:, 1, 6:] = draws[5, 2] = np.nan
    expected = mm.replay(mm.Forecasts(draws, observed, kind="samples"), rule).predictions
    assert (np.diff(expected) >= 0).all()
    learner, stream = mm.Learner(3, samples=8, rule=rule), mm.Stream(rule)
    for round, outcome in enumerate(observed):
        given = {at: own[~np.isnan(own)] for at, own in enumerate(draws[round]) if own[0] == own[0]}
        assert_array_equal(learner.predict(given), expected[round])
        learner.update(outcome)
    for rounds, count in [(range(15), 8), (range(15, 30), 4)]:
        batch = mm.Forecasts(
            draws[rounds, :, :count], observed[rounds], kind="samples", rounds=rounds
        )
        assert_array_equal(stream.feed(batch).predictions, expected[rounds])
        stream.save(tmp_path / "state.json")
        stream = mm.Stream.load(tmp_path / "state.json")


def test_samples_need_three_axes_and_finite_draws():
    with pytest.raises(mm.MarketmixError, match="rounds, experts, draws"):
        mm.Forecasts([[1, 2]], [1], kind="samples")
    with pytest.raises(mm.MarketmixError, match="Round 0, expert 0: a forecast must be finite"):
        mm.Forecasts([[[1, np.inf]]], [1], kind="samples")
