"""Bounds that a plugin states, that depend on the game, or that the regret has broken."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import marketmix as mm


class Leader(mm.PythonRule):
    """Follows the leader, which alternating outcomes defeat, and claims otherwise."""

    name = "boastful_leader"

    def start(self, game):
        return {"loss": np.zeros(game.experts), "rounds": 0}

    def weigh(self, state, round):
        return state["loss"][round.experts] == state["loss"][round.experts].min()

    def update(self, state, feedback):
        state["loss"][feedback.experts] += feedback.losses
        state["rounds"] += 1

    def guarantee(self, game):
        return mm.Guarantee(np.full(game.experts, 5.0))


class ModestLeader(Leader):
    def guarantee_so_far(self, game, state):
        return mm.Guarantee(2 * state["rounds"])


def alternating(count, **details):
    return mm.Forecasts(np.tile(np.eye(2), (count, 1, 1)), np.arange(count) % 2, **details)


def test_a_replay_withdraws_a_bound_once_it_is_broken():
    assert_allclose(mm.replay(alternating(20), Leader(), "brier").bound, 5)  # met exactly
    run = mm.replay(alternating(40), Leader(), "brier")
    assert run.bound is None
    assert all(word in run.no_bound_reason for word in ("boastful_leader", "withdrawn", "10"))
    assert "withdrawn" in str(mm.compare(alternating(40), [Leader()], "brier"))


def test_a_stream_and_a_learner_count_the_regret_across_saves(tmp_path):
    mm.register(Leader)
    stream, path = mm.Stream(Leader(), "brier"), tmp_path / "state.json"
    stream.feed(alternating(16, rounds=range(16)))
    stream.save(path)
    stream = mm.Stream.load(path)
    stream.feed(alternating(20, rounds=range(20)))
    stream.learners[None].save(tmp_path / "learner.json")
    learner = mm.Learner.load(tmp_path / "learner.json")
    assert learner.bound is not None
    for outcome in (0, 1):
        learner.predict(np.eye(2))
        learner.update(outcome)
    assert learner.bound is None
    assert "withdrawn" in learner.no_bound_reason


class Cautious(Leader):
    """It keeps even weights, so its regret to an expert rises and falls with that one's luck."""

    def weigh(self, state, round):
        return np.ones(len(round.experts))


def test_a_broken_bound_stays_withdrawn_when_the_regret_falls_again():
    outcomes, sure = [0] * 12 + [1] * 12, np.eye(2)
    run = mm.replay(mm.Forecasts([sure] * 24, outcomes), Cautious(), "brier")
    learner = mm.Learner(2, 2, rule=Cautious(), loss="brier")
    for outcome in outcomes:
        learner.predict(sure)
        learner.update(outcome)
    assert (run.regret < 0).all()
    assert "reached 6" in run.no_bound_reason  # twelve rounds at ½ each
    assert "reached 6" in learner.no_bound_reason


def test_one_series_lead_does_not_hide_anothers_broken_bound():
    forecasts = mm.Forecasts([np.eye(2)] * 24, [0] * 12 + [1] * 12, series=[0] * 12 + [1] * 12)
    assert "withdrawn" in mm.replay(forecasts, Cautious(), "brier").no_bound_reason


def test_a_bound_may_depend_on_each_series_game_so_far():
    run = mm.replay(alternating(30, series=[0] * 10 + [1] * 20), ModestLeader(), "brier")
    assert_allclose([run.bound, run.by_series[0].bound], [[60, 60], [20, 20]])
    # On numbers from 0 to 10, one round can cost far more than 2.
    failed = [each for each in mm.testing.check(ModestLeader()).findings if each.status == "failed"]
    assert ["above the bound of 2" in each.detail for each in failed] == [True]


def test_a_bound_of_the_wrong_size_is_named():
    class Short(Leader):
        def guarantee(self, game):
            return mm.Guarantee([1, 2, 3])

    with pytest.raises(mm.MarketmixError, match="short must state"):
        _ = mm.replay(alternating(4), Short(), "brier").bound


def random_game(seed, absent=0.0, confidence=False):
    rng = np.random.default_rng(seed)
    table = rng.dirichlet([0.7] * 3, (200, 4))
    table[:, 1:][rng.random((200, 3)) < absent] = np.nan
    trust = rng.uniform(0.05, 1, (200, 4)) if confidence else None
    return mm.Forecasts(table, rng.integers(3, size=200), confidence=trust)


def test_adahedges_bound_is_twice_its_mixability_gap():
    """Lemma 3 of de Rooij and others, with the gap worked out from its definition."""
    forecasts = random_game(0)
    errors = forecasts.to_array() - np.eye(3)[forecasts.observed.astype(int), None]
    totals, gap = np.zeros(4), 0.0
    for losses in (errors**2).sum(-1):
        if gap:
            rate = np.log(4) / gap
            weights = np.exp(-rate * (totals - totals.min()))
            weights /= weights.sum()
            gap += weights @ losses + np.log(weights @ np.exp(-rate * losses)) / rate
        else:
            gap += losses.mean() - losses.min()
        totals += losses
    assert_allclose(mm.replay(forecasts, "adahedge(gradient=false)", "brier").bound, 2 * gap)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("loss", ["log", "brier"])
def test_these_bounds_hold_with_priors_and_absences(seed, loss):
    prior = np.array([0.1, 0.2, 0.3, 0.4])
    for rule in ("adahedge", "adahedge(gradient=false)"):
        run = mm.replay(random_game(seed, absent=0.4), rule, loss, prior=prior)
        assert (run.regret <= run.bound).all()
    forecasts = random_game(seed, absent=0.4, confidence=True)
    run = mm.replay(forecasts, "ewa(0.25, gradient=false)", loss, prior=prior)
    assert_allclose(run.bound, -4 * np.log(prior))


@pytest.mark.parametrize(
    ("rule", "loss", "reason"),
    [
        ("ewa(0.5, gradient=false)", "brier", "above the largest safe rate, 0.25"),
        ("ewa(0.1)", "log", "gradient=false"),
        ("ewa(0.1, gradient=false)", "spherical", "exp-concave"),
        ("adahedge", "spherical", "convex"),
    ],
)
def test_no_bound_is_claimed_where_none_is_proved(rule, loss, reason):
    assert reason in mm.replay(random_game(0), rule, loss).no_bound_reason
