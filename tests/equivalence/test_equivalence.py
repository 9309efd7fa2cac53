import json

import attrs
import numpy as np
import pytest
from scipy.special import softmax

import marketmix as mm
from marketmix._analysis.equivalence.argmin import minimise
from marketmix._live.learner import Learner

ENTROPIES = ["shannon", "tsallis", "tsallis(alpha=6)", "renyi", "quadratic", "spherical", "product"]
FILES = [
    "crowd/gjp_first_week_2011.csv",
    "crowd/spf_gdp_decline_1969_2019.csv",
    "fivethirtyeight/nba_2019_2021.csv.gz",
    "flares/solar_flares_2016_2017.csv.gz",
    "flusight/flu_2024_25_pmf_h1.csv.gz",
    "flusight/flu_2024_25_pmf_h3.csv.gz",
    "football/football_2005_2009.csv.gz",
    "tennis/tennis_2004_2007.csv.gz",
]


def game(rounds=40, ragged=False, **details):
    """Four experts and three outcomes; if ragged, with absences, a zero and open rounds."""
    random = np.random.default_rng(5)
    table = random.dirichlet([4, 4, 4], (rounds, 4))
    observed = random.integers(3, size=rounds).astype(float)
    if ragged:
        table[random.random((rounds, 4)) < 0.3] = np.nan
        table[3], observed[[7, -1]] = np.nan, np.nan
        table[20], observed[20] = [[0, 0.5, 0.5], *[[0.2, 0.3, 0.5]] * 3], 0
    return mm.Forecasts(table, observed, **details)


def verdicts(result):
    return {check.identity or check.views: check.equal for check in result.checks}


def failures(result):
    return {check.identity for check in result.checks if check.equal is False}


def reason(result, name):
    return next(each.reason for each in result.checks if name in (each.identity, each.views))


@pytest.mark.parametrize("ragged", [False, True])
def test_every_identity_is_tested_and_holds_in_the_bayesian_case(ragged):
    result = mm.equivalence(game(ragged=ragged), entropy="shannon", loss="log", prior=[1, 2, 3, 4])
    assert list(verdicts(result).values()) == [True] * 21
    assert result.largest_difference < 1e-10
    assert result.checks[0].rounds_compared == 40


@pytest.mark.parametrize("entropy", [*ENTROPIES, mm.entropies.Renyi().value_only()], ids=str)
@pytest.mark.parametrize("loss", ["log", "brier"])
def test_the_market_and_the_argmin_agree_with_any_entropy(entropy, loss):
    confidence = np.random.default_rng(0).choice([0.3, 1.0], (40, 4))
    forecasts = game(ragged=True, confidence=confidence, series=np.arange(40) % 2)
    result = mm.equivalence(forecasts, entropy, loss, delay=2)
    assert not failures(result)
    for identity in ("weights = prices", "mix loss = -cost", "weights = argmin from the prior"):
        assert verdicts(result)[identity]


def test_numbers_are_compared_under_a_loss_with_a_range():
    random = np.random.default_rng(1)
    forecasts = mm.Forecasts(random.uniform(0, 1e5, (30, 3)), random.uniform(0, 1e5, 30))
    result = mm.equivalence(forecasts, "tsallis", "square(low=0, high=100000)")
    assert not result.failed
    assert verdicts(result)["regret bound = worst case"]
    with pytest.raises(mm.MarketmixError, match=r"square\(low=0, high=100\)"):
        mm.equivalence(forecasts)


@pytest.mark.parametrize("name", FILES)
def test_real_forecasts_agree(reference, name):
    forecasts = mm.read_forecasts(reference / "data" / name)
    result = mm.equivalence(forecasts.select(np.arange(min(len(forecasts), 1500))))
    assert not failures(result)
    assert verdicts(result)["weights = posterior"]
    assert verdicts(result)["update = one-step argmin"]


def test_flares_agree_in_every_view_despite_absences_and_zeros(reference):
    forecasts = mm.read_forecasts(reference / "data" / FILES[3])
    assert set(verdicts(mm.equivalence(forecasts, sequential=True)).values()) == {True}


def test_the_weights_kept_for_plotting_are_the_product_rule():
    forecasts = game(experts=list("abcd"))
    likelihoods = forecasts.to_array()[np.arange(40), :, forecasts.observed.astype(int)]
    joint = np.vstack([np.ones(4), likelihoods.cumprod(0)[:-1]])
    result = mm.equivalence(forecasts)
    expected = (joint / joint.sum(1, keepdims=True))[:, list(map("abcd".index, result.leaders))]
    assert set(result.weights) == {"gaa", "market", "bayes", "kelly"}
    for weights in result.weights.values():
        np.testing.assert_allclose(weights, expected, rtol=1e-10)
    assert result.differences.shape == (40,)


def test_the_argmin_and_the_dual_update_part_once_a_weight_is_zero():
    # The losses are (0, 4) and then (1, 0): (12) gives (0.75, 0.25) and (13) gives (1, 0).
    forecasts = mm.Forecasts([[0.0, 2.0], [1.0, 0.0]], [0.0, 0.0])
    result = mm.equivalence(forecasts, "quadratic", "square(low=0, high=2)", eta=0.5)
    parted = next(check for check in result.checks if "from 0" in (check.identity or ""))
    assert (parted.equal, parted.round) == (None, 1)
    assert parted.largest_difference == pytest.approx(0.25)
    assert verdicts(result)["greedy update = one-step argmin"]
    assert not result.failed
    assert result.largest_difference < 1e-6


def test_what_need_not_agree_says_why():
    assert "shannon" in reason(mm.equivalence(game(), "tsallis"), "Bayes's rule and Kelly bettors")
    doubtful = mm.equivalence(game(confidence=np.full((40, 4), 0.5)))
    assert "confidence" in reason(doubtful, "Bayes's rule and Kelly bettors")
    late = mm.equivalence(game(), delay=3)
    assert "two rounds at once" in reason(late, "Kelly bettors and Bayes's rule")
    assert "each outcome before the next" in reason(late, "regret bound = worst case")
    assert "after 3 more rounds" in late.timing
    assert verdicts(late)["weights = posterior"]


def test_without_a_safe_rate_one_is_chosen_and_stated():
    result = mm.equivalence(game(), "quadratic")
    assert result.eta == 1
    assert "No rate is safe" in repr(result)
    assert mm.equivalence(game(), "quadratic", eta=0.1).notes == ()


def test_a_game_that_tests_nothing_claims_nothing():
    alone = mm.equivalence(mm.Forecasts([[[0.4, 0.6]]], [0]))
    assert repr(alone).startswith("There is no identity")
    assert (
        verdicts(mm.equivalence(mm.Forecasts([[[0.4, 0.6]] * 2], [None])))["cost = log evidence"]
        is None
    )


def test_late_outcomes_that_rule_everyone_out_end_the_comparison():
    table = [[[0, 1], [0.5, 0.5]], [[0.5, 0.5], [0, 1]], *[[[0.5, 0.5]] * 2] * 3]
    result = mm.equivalence(mm.Forecasts(table, [0] * 5), delay=1)
    assert not result.failed
    assert result.checks[0].rounds_compared == 3


def test_too_large_a_game_is_refused():
    forecasts = mm.Forecasts(np.full((500_001, 1, 2), 0.5), np.zeros(500_001))
    with pytest.raises(mm.MarketmixError, match="up to 500,000 rounds"):
        mm.equivalence(forecasts)


def plant_in_update(monkeypatch, round, error):
    update = Learner.update

    def faulty(self, outcome, *, key=None):
        update(self, outcome, key=key)
        if key == round:
            self._play.state.regret[0] += error

    monkeypatch.setattr(Learner, "update", faulty)


def test_a_small_slip_in_the_engine_is_caught_by_every_other_view(monkeypatch):
    plant_in_update(monkeypatch, 6, 1e-4)
    result = mm.equivalence(game())
    assert result.failed
    assert failures(result) >= {
        "weights = prices",
        "weights = posterior",
        "update = one-step argmin",
    }
    assert verdicts(result)["prices = posterior"]
    assert np.flatnonzero(result.differences > 1e-8)[0] == 6
    assert repr(result).startswith("The views disagree")


def test_a_nan_in_the_engine_is_no_agreement(monkeypatch):
    plant_in_update(monkeypatch, 39, np.nan)
    assert "dual vector = log posterior" in failures(mm.equivalence(game()))


def test_a_wrong_conjugate_that_engine_and_market_share_is_caught_by_the_argmin():
    @attrs.frozen
    class Mismatched(mm.entropies.Tsallis):
        def bind(self, size):
            return mm.entropies.Tsallis(alpha=0.501).bind(size)

    result = mm.equivalence(game(), Mismatched())
    assert verdicts(result)["weights = prices"]
    assert failures(result) >= {"update = one-step argmin", "weights = argmin from the prior"}


def test_a_wrong_quote_is_caught(monkeypatch):
    cost = mm.Market.cost
    monkeypatch.setattr(mm.Market, "cost", lambda self, bundle: cost(self, bundle) + 1e-6)
    assert failures(mm.equivalence(game())) == {"mix loss = -cost"}


def test_a_wrong_bound_is_caught(monkeypatch):
    divergences = mm.Entropy.corner_divergences
    monkeypatch.setattr(mm.Entropy, "corner_divergences", lambda *given: 0.99 * divergences(*given))
    assert failures(mm.equivalence(game())) == {
        "regret bound = worst case",
        "regret bound = -log prior",
    }


def test_a_wrong_proper_loss_is_caught(monkeypatch):
    loss = mm.Entropy.proper_loss
    monkeypatch.setattr(mm.Entropy, "proper_loss", lambda *given: 1.001 * loss(*given))
    assert failures(mm.equivalence(game(), "spherical")) == {"trader's profit = fall in loss"}


def test_traders_who_misjudge_their_risk_are_caught(monkeypatch):
    def bolder(aversion):
        return mm.traders.RiskAverse(0.999 * aversion)

    monkeypatch.setattr("marketmix._analysis.equivalence.pooling.RiskAverse", bolder)
    assert failures(mm.equivalence(game())) == {
        "closing prices = argmin",
        "closing prices = log pool",
    }


@pytest.mark.parametrize("entropy", ["tsallis", "renyi", "quadratic", "spherical", "product"])
def test_risk_averse_traders_reach_the_argmin_with_any_maker(entropy):
    found = verdicts(mm.equivalence(game(ragged=True), entropy))
    assert found["closing prices = argmin"]
    assert "closing prices = log pool" not in found


def test_a_maker_of_a_fixed_size_cannot_trade_the_outcomes():
    result = mm.equivalence(game(), "product(weights=[0.1, 0.2, 0.3, 0.4])")
    assert "no market on 3" in reason(result, "Risk-averse traders and the pool of their beliefs")


@pytest.mark.parametrize(("entropy", "outcomes"), [("tsallis(alpha=6)", 3), ("quadratic", 40)])
def test_traders_stop_in_every_round_with_a_maker_that_is_thin_at_liquidity_1(entropy, outcomes):
    beliefs = np.random.default_rng(0).dirichlet(np.ones(outcomes), (3, 4))
    checks = mm.equivalence(mm.Forecasts(beliefs, [0, 1, 2]), entropy).to_frame()
    pooled = checks.filter(identity="closing prices = argmin")
    assert pooled.select("rounds_compared", "equal").row(0) == (3, True)


def test_bettors_who_are_not_paid_are_caught(monkeypatch):
    monkeypatch.setattr("marketmix._analysis.equivalence.views.pay_winners", lambda *given: None)
    assert failures(mm.equivalence(game())) == {
        "wealth shares = posterior",
        "clearing prices = prediction",
    }


@pytest.mark.parametrize("size", [3, 200])
def test_the_direct_solution_matches_the_softmax(size):
    targets = np.random.default_rng(2).normal(size=(4, size)) * [[0.1], [1], [30], [1e4]]
    targets[:2, 1] = -np.inf
    found = minimise(mm.entropies.Shannon(), targets)
    np.testing.assert_allclose(found, softmax(targets, axis=1), atol=1e-9)


def test_the_command_prints_a_table_that_fits(cli):
    shown = cli("equivalence", "--demo", "--entropy", "quadratic", "--loss", "brier", "--eta", 0.02)
    assert shown.exit_code == 0
    assert shown.stdout.startswith("The views agree")
    assert "liquidity b=50" in " ".join(shown.stdout.split())
    assert max(map(len, shown.stdout.splitlines())) <= 80


def test_the_command_exits_1_on_a_fault_and_2_on_bad_input(cli, monkeypatch):
    assert cli("equivalence", "--demo", "--eta", -1).exit_code == 2
    plant_in_update(monkeypatch, 2, 0.01)
    shown = cli("equivalence", "--demo", "--json")
    assert shown.exit_code == 1
    assert json.loads(shown.stdout)["failed"] is True
