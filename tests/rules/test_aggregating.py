import numpy as np
import pytest
from games import arrays
from scipy.optimize import brentq

import marketmix as mm

NAN = [np.nan] * 2
RULES = ["bayes", "aa", "gaa", "gaa(renyi)", "gaa(tsallis(0.9))"]


def product_rule(predictions, observed, prior):
    """Bayes's rule, with absent experts keeping their weight."""
    weights, issued = np.array(prior, float), []
    for forecasts, outcome in zip(predictions, observed.astype(int), strict=True):
        present = ~np.isnan(forecasts[:, 0])
        issued.append(weights[present] @ forecasts[present] / weights[present].sum())
        weights[present] *= forecasts[present, outcome] / issued[-1][outcome]
    return np.array(issued)


@pytest.mark.parametrize(
    ("rule", "loss"), [("bayes", "log"), ("bayes", "brier"), ("aa", "log"), ("gaa(shannon)", "log")]
)
def test_bayes_is_the_product_rule_whichever_loss_scores_it(rule, loss):
    predictions, observed = arrays("probabilities", experts=6, absent=0.3)
    prior = [1, 2, 3, 4, 5, 6]
    run = mm.replay(mm.Forecasts(predictions, observed), rule, loss, prior=prior)
    assert run.predictions == pytest.approx(product_rule(predictions, observed, prior), rel=1e-12)


def test_the_general_step_agrees_with_the_shortcut_for_log_loss():
    forecasts = mm.Forecasts(*arrays("probabilities", absent=0.3))
    general, shortcut = (
        mm.replay(forecasts, rule) for rule in ("gaa(tsallis(0.99999999))", "bayes")
    )
    assert general.predictions == pytest.approx(shortcut.predictions, abs=1e-6)


def test_with_absent_experts_the_mix_loss_is_the_fixed_point():
    entropy, prior = mm.entropies.Tsallis(0.5), np.array([0.2, 0.3, 0.5])
    forecasts, eta, dual = np.array([[0.9, 0.1], [0.3, 0.7]]), 0.5**0.5, entropy.gradient(prior)

    def shortfall(mix, outcome):
        charged = np.append(-np.log(forecasts[:, outcome]), mix)
        return (entropy.conjugate(dual) - entropy.conjugate(dual - eta * charged)) / eta - mix

    odds = np.exp([-brentq(shortfall, 0, 5, (outcome,), xtol=1e-14) for outcome in (0, 1)])
    learner = mm.Learner(3, 2, rule="gaa", prior=prior)
    assert learner.predict([*forecasts, NAN]) == pytest.approx(odds / odds.sum(), rel=1e-10)


def test_the_square_loss_prediction_is_vovks():
    forecasts, eta = np.array([1.0, 4.0, 9.0]), 2 / 100
    mix = [-np.log(np.exp(-eta * (forecasts - y) ** 2).mean()) / eta for y in (0, 10)]
    learner = mm.Learner(3, rule="aa", loss="square(low=0, high=10)")
    assert learner.predict(forecasts) == pytest.approx(5 + (mix[0] - mix[1]) / 20)
    assert learner.bound == pytest.approx(np.log(3) / eta)


@pytest.mark.parametrize("rule", RULES)
def test_a_zero_on_the_outcome_rules_an_expert_out(rule):
    run = mm.replay(mm.Forecasts([[[0, 1], [0.5, 0.5]]] * 3, [0, 1, 1]), rule)
    assert run.weights[1:].tolist() == [[0, 1], [0, 1]]
    assert run.regret[0] == -np.inf
    assert run.regret[1] <= run.bound[1] + 1e-12


@pytest.mark.parametrize("rule", RULES)
def test_when_all_say_zero_the_loss_is_infinite_and_nothing_is_learnt(rule):
    usual = [[0.8, 0.2], [0.4, 0.6]]
    run = mm.replay(mm.Forecasts([usual, [[0, 1], [0, 1]], usual], [0, 0, 0]), rule)
    assert (run.losses[1], run.infinite_losses, run.total_loss) == (np.inf, 1, np.inf)
    assert run.weights[2] == pytest.approx(run.weights[1])
    assert run.regret.tolist() == [0, 0]


@pytest.mark.parametrize("rule", RULES)
def test_experts_who_are_all_ruled_out_are_weighed_by_the_prior(rule):
    rounds = [[[0, 1], [0, 1], [0.5, 0.5]], [[0.2, 0.8], [0.6, 0.4], NAN], [[0.5, 0.5]] * 3]
    run = mm.replay(mm.Forecasts(rounds, [0, 0, 0]), rule)
    assert run.weights[1:] == pytest.approx(np.array([[0.5, 0.5, 0], [0, 0, 1]]))
    assert 0.2 < run.predictions[1, 0] < 0.6


@pytest.mark.parametrize("rule", RULES)
def test_an_expert_whose_weight_underflows_still_saves_the_learner(rule):
    rounds = [[[1, 0], [1e-100, 1]]] * 20 + [[[1, 0], [0.5, 0.5]]]
    run = mm.replay(mm.Forecasts(rounds, [0] * 20 + [1]), rule)
    assert np.isfinite(run.total_loss)
    assert (run.regret <= run.bound).all()


def test_a_zero_in_the_prior_leaves_no_bound_to_that_expert():
    run = mm.replay(mm.Forecasts(*arrays("probabilities", experts=3)), "gaa", prior=[0, 1, 1])
    assert not run.weights[:, 0].any()
    assert run.bound[0] == np.inf
    assert (run.regret <= run.bound).all()


def test_the_floor_raises_and_renormalises_before_any_rule_sees_the_forecasts():
    run = mm.replay(mm.Forecasts([[[0, 1]]], [0]), "bayes", "log(floor=0.01)")
    assert run.losses[0] == pytest.approx(-np.log(0.01 / 1.01))
    assert run.regret[0] == pytest.approx(0)


@pytest.mark.parametrize(
    ("rule", "options", "reason"),
    [
        ("aa(eta=2)", {}, "above the largest safe rate, 1"),
        ("gaa(quadratic, eta=0.1)", {}, "not mixable with the quadratic"),
        ("bayes", {"loss": "brier"}, "log loss only"),
        ("aa(eta=1)", {"delay": 1}, "each outcome before the next prediction"),
        ("mlpol", {}, "no constant regret bound"),
    ],
)
def test_a_missing_bound_names_the_condition_that_fails(rule, options, reason):
    run = mm.replay(mm.Forecasts(*arrays("probabilities")), rule, **options)
    assert run.bound is None
    assert reason in run.no_bound_reason


def test_an_outcome_outside_the_range_voids_the_bound():
    run = mm.replay(mm.Forecasts([[1, 2]] * 2, [1, 11]), "aa", "square(low=0, high=10)")
    assert "1 outcome fell outside" in run.no_bound_reason
    learner = mm.Learner(2, rule="aa", loss="square(low=0, high=10)")
    learner.predict([1, 2])
    learner.update(11)
    assert learner.no_bound_reason == run.no_bound_reason


def test_open_rounds_do_not_void_the_bound():
    forecasts = mm.Forecasts([[[0.8, 0.2], [0.4, 0.6]]] * 4, [0, None, 1, None], time=[1, 2, 3, 3])
    assert mm.replay(forecasts, "bayes").bound == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("kind", "rule", "message"),
    [
        ("probabilities", "gaa(quadratic)", "explicit eta"),
        ("numbers", "aa", "a loss with a range"),
        ("numbers", "bayes", "needs probabilities"),
    ],
)
def test_a_game_that_a_rule_cannot_play_is_refused(kind, rule, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.replay(mm.Forecasts(*arrays(kind)), rule)


@pytest.mark.parametrize("entropy", ["shannon", "tsallis", "product"])
def test_at_a_vanishing_rate_the_brier_prediction_is_the_mean(entropy):
    predictions, observed = arrays("probabilities", rounds=5)
    run = mm.replay(mm.Forecasts(predictions, observed), f"gaa({entropy}, eta=1e-20)", "brier")
    assert run.predictions == pytest.approx(predictions.mean(1), abs=1e-9)
