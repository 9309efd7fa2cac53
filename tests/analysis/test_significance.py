import numpy as np
import pytest
from scipy import fft, signal, stats

from marketmix._analysis.significance import Steps, lead, student_tails


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 51, 200])
@pytest.mark.parametrize("statistic", [0, 0.3, 2, 6])
def test_student_tails_match_scipy(freedom, statistic):
    assert student_tails(statistic, freedom) == pytest.approx(
        2 * stats.t.sf(statistic, freedom), abs=1e-13
    )


@pytest.mark.parametrize("rounds", [300, 50_000])
def test_the_p_value_is_the_equal_weighted_cosine_tests(rounds):
    gains = np.random.default_rng(0).normal(size=rounds) + 1.5 / rounds**0.5
    freedom = min(int(0.4 * rounds ** (2 / 3)), 200)
    variance = np.mean(fft.dct(gains, norm="ortho")[1 : freedom + 1] ** 2)
    expected = 2 * stats.t.sf(abs(gains.mean()) / (variance / rounds) ** 0.5, freedom)
    found = lead(np.zeros(rounds), gains, Steps(np.arange(rounds), 1))
    assert found.p_value == pytest.approx(expected, rel=0.02)


def test_correlated_noise_is_rarely_called_a_lead():
    rng, steps = np.random.default_rng(0), Steps(np.repeat(np.arange(150), 20), 1)
    ours = naive = 0
    for _ in range(300):
        weekly = signal.lfilter([1], [1, -0.5], rng.normal(size=150))
        gains = weekly[steps.of_round] + rng.normal(size=3000)
        ours += lead(np.zeros(3000), gains, steps).p_value < 0.05
        naive += stats.ttest_1samp(gains, 0).pvalue < 0.05
    assert ours < 0.09 * 300 < 0.5 * 300 < naive


def test_many_rounds_at_few_times_cannot_be_tested():
    gains = np.random.default_rng(0).normal(5, 1, 1000)
    assert lead(np.zeros(1000), gains, Steps(np.arange(1000) // 250, 1)).verdict == "untested"
