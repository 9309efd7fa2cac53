"""What holds for every registered rule, including faults that other libraries have shipped."""

import copy

import numpy as np
import pytest
from games import FIXED, LOSSES, PAIRINGS, RULES, absence_for, arrays, forecasts_of, space_of

import marketmix as mm

every_pairing = pytest.mark.parametrize(("rule", "kind"), PAIRINGS)
NUMERIC = [rule for rule, kind in PAIRINGS if kind == "numbers"]
LEARNING = [rule for rule in NUMERIC if rule not in FIXED]
# ogd's step shrinks with the size of the forecasts, and mlprod's rate has a 1 in it.
UNIT_FREE = [rule for rule in NUMERIC if rule not in ("mlprod", "aa", "gaa")]


def replay(rule, kind, predictions, observed, **details):
    return mm.replay(forecasts_of(kind, predictions, observed, **details), rule, LOSSES[kind])


def weights_of(run):
    return [None] * len(run.predictions) if run.weights is None else run.weights


@every_pairing
def test_replay_equals_the_live_learner(rule, kind):
    predictions, observed = arrays(kind, absent=absence_for(rule) / 3)
    run = replay(rule, kind, predictions, observed)
    learner = mm.Learner(4, rule=rule, loss=LOSSES[kind], **space_of(kind))
    for forecasts, outcome, issued, weights in zip(
        predictions, observed, run.predictions, weights_of(run), strict=True
    ):
        is_screened = rule == "auto" and kind != "probabilities"  # so they depend on the forecasts
        if weights is not None and not is_screened and not np.isnan(forecasts).any():
            assert learner.weights == pytest.approx(weights, abs=1e-12)
        assert np.array_equal(learner.predict(forecasts), issued)
        learner = copy.deepcopy(learner) if outcome > 1 else learner
        learner.update(outcome)


@every_pairing
def test_late_outcomes_replay_as_they_play_live(rule, kind):
    predictions, observed = arrays(kind, absent=absence_for(rule))
    run = replay(rule, kind, predictions, observed, delay=3)
    learner = mm.Learner(4, rule=rule, loss=LOSSES[kind], **space_of(kind))
    for round, forecasts in enumerate(predictions):
        if round > 3:
            learner.update(observed[round - 4], key=round - 4)
        assert np.array_equal(learner.predict(forecasts, key=round), run.predictions[round])
    assert learner.bound == pytest.approx(run.bound)
    assert (learner.bound is not None) == learner.guarantee.per_slice


@every_pairing
def test_the_order_of_experts_is_irrelevant(rule, kind):
    predictions, observed = arrays(kind, absent=absence_for(rule), seed=2)
    order = [2, 0, 3, 1]
    one, other = (
        replay(rule, kind, each, observed) for each in (predictions, predictions[:, order])
    )
    assert other.predictions == pytest.approx(one.predictions, abs=1e-9)
    assert one.weights is None or other.weights == pytest.approx(one.weights[:, order], abs=1e-9)


@every_pairing
def test_an_outcome_changes_no_prediction_made_before_it_was_known(rule, kind):
    rng = np.random.default_rng(3)
    predictions, observed = arrays(kind, absent=absence_for(rule))
    time = rng.integers(0, 15, 60)
    timing = {"time": time, "resolved": time + rng.integers(-1, 4, 60)}
    before, effects = replay(rule, kind, predictions, observed, **timing).predictions, 0
    for round in np.flatnonzero(time < 8)[:6]:
        changed = observed.copy()
        changed[round] = (observed[round] + 1) % 3
        after = replay(rule, kind, predictions, changed, **timing).predictions
        is_blind = (time <= timing["resolved"][round]) | (np.arange(60) == round)
        assert np.array_equal(after[is_blind], before[is_blind])
        effects += not np.array_equal(after, before)
    assert bool(effects) == (rule not in FIXED)


@every_pairing
@pytest.mark.parametrize("fault", ["tied", "lone", "nobody", "late", "open"])
def test_awkward_pools_give_valid_forecasts(rule, kind, fault):
    predictions, observed = arrays(kind)
    if fault == "tied":
        predictions[:] = predictions[:, :1]
    elif fault == "lone":
        predictions = predictions[:, :1]
    elif fault == "open":
        observed[::2] = np.nan
    elif rule == "ridge":
        predictions[30, 2] = np.nan
        with pytest.raises(mm.MarketmixError, match="Round 30, expert 2: ridge needs"):
            replay(rule, kind, predictions, observed)
        return
    else:
        predictions[([0, 30], slice(None)) if fault == "nobody" else (slice(40), 3)] = np.nan
    run = replay(rule, kind, predictions, observed)
    assert np.isfinite(run.predictions[fault == "nobody" :]).all()
    assert np.isfinite(run.regret).all()
    if kind == "probabilities":
        assert run.predictions.sum(1) == pytest.approx(1)
    if kind == "quantiles":
        assert not (np.diff(run.predictions) < 0).any()
    if rule != "ridge" and run.weights is not None:
        attended = np.diff(run.forecasts.offsets) > 0
        assert (run.weights >= 0).all()
        assert run.weights.sum(1) == pytest.approx(attended * 1.0)
    if fault in ("tied", "lone") and rule not in ("auto", "ridge"):
        assert run.predictions == pytest.approx(predictions[:, 0])
    if fault == "late" and rule not in FIXED:  # the latecomer is the worst expert
        assert run.weights[40:, 3].mean() < 0.4


@pytest.mark.parametrize("rule", LEARNING)
def test_a_perfect_expert_is_found(rule):
    predictions, observed = arrays("numbers", rounds=3000)
    predictions[:, 2] = observed
    run = replay(rule, "numbers", predictions, observed)
    assert run.weights[-1].argmax() == 2
    assert (
        run.losses[-500:].mean()
        < 0.25 * replay("average", "numbers", predictions, observed).mean_loss
    )


@pytest.mark.parametrize("rule", [*UNIT_FREE, "mlprod"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_extreme_units_change_nothing(rule, unit):
    predictions, observed = arrays("numbers", absent=absence_for(rule))
    plain, scaled = (
        mm.replay(mm.Forecasts(predictions * u, observed * u), rule) for u in (1, unit)
    )
    if rule == "mlprod":
        assert scaled.mean_loss / unit**2 < 2 * plain.mean_loss
    else:
        assert scaled.predictions / unit == pytest.approx(plain.predictions, abs=1e-7)


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule != "ridge"])
def test_zeros_never_give_nan(rule):
    rng = np.random.default_rng(4)
    predictions = np.eye(3)[rng.integers(0, 3, (80, 3))]
    predictions[::3] = rng.dirichlet([0.005] * 3, (27, 3))
    predictions[rng.random((80, 3)) < 0.2] = np.nan
    for timing in ({}, {"delay": 5}):
        run = mm.replay(mm.Forecasts(predictions, rng.integers(0, 3, 80)), rule, **timing)
        assert run.predictions.sum(1) == pytest.approx(1)
        assert not np.isnan(
            [*run.losses, *run.regret, *np.ravel(0 if run.weights is None else run.weights)]
        ).any()
        assert rule != "auto" or np.isfinite(run.total_loss)


@pytest.mark.parametrize("rule", ["mlpol", "mlprod"])
def test_a_prior_that_would_be_ignored_is_refused(rule):
    with pytest.raises(mm.MarketmixError, match="takes no prior"):
        mm.Learner(2, rule=rule, prior=[1, 2])


def test_adahedge_follows_its_paper():
    predictions, observed = arrays("numbers")
    run = mm.replay(mm.Forecasts(predictions, observed), "adahedge(gradient=False)")
    totals, gap = np.zeros(4), 0.0

    def mix(totals, eta):
        weights = np.exp(-eta * (totals - totals.min())) if gap else totals == totals.min()
        return weights / weights.sum(), totals.min() - (np.log(weights.mean()) / eta if gap else 0)

    for losses, engine in zip((predictions - observed[:, None]) ** 2, run.weights, strict=True):
        eta = np.log(4) / gap if gap else np.inf
        weights, before = mix(totals, eta)
        assert engine == pytest.approx(weights, abs=1e-10)
        totals = totals + losses
        gap += weights @ losses - (mix(totals, eta)[1] - before)


@pytest.mark.parametrize(("eta", "alpha"), [(0.1, 0.01), (5, 1e-4), (20, 0.3), (1, 1)])
@pytest.mark.parametrize("gradient", [True, False])
def test_fixed_share_in_a_sparse_pool_follows_its_definition(eta, alpha, gradient):
    predictions, observed = arrays("numbers", rounds=400, experts=200, absent=0.95)
    predictions[::97] = arrays("numbers", rounds=5, experts=200)[0]
    run = mm.replay(
        mm.Forecasts(predictions, observed), mm.rules.FixedShare(eta, alpha, gradient=gradient)
    )
    weights = np.full(200, 1 / 200)
    for forecasts, outcome, issued, engine in zip(
        predictions, observed, run.predictions, run.weights, strict=True
    ):
        played = weights * ~np.isnan(forecasts)
        assert engine == pytest.approx(played / played.sum(), rel=1e-8)
        regrets = (issued - outcome) ** 2 - (forecasts - outcome) ** 2
        regrets = np.nan_to_num(
            2 * (issued - outcome) * (issued - forecasts) if gradient else regrets
        )
        weights = weights * np.exp(eta * (regrets - regrets.max()))
        weights = alpha / 200 + (1 - alpha) * weights / weights.sum()


@pytest.mark.parametrize("rule", ["ewa", "fixed_share"])
def test_a_tuned_rule_learns_from_errors_that_are_tiny_beside_the_numbers(rule):
    table, observed = np.tile([0.0, 8.0], (200, 1)), np.zeros(200)
    run = mm.replay(mm.Forecasts(table + 1e14, observed + 1e14), rule)
    assert run.weights[-1, 0] > 0.9
