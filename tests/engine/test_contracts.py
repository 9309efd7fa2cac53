"""What a round can carry, and what a rule may give back."""

import tracemalloc

import numpy as np
import pytest
from games import LEVELS, PAIRINGS, absence_for, arrays, forecasts_of

import marketmix as mm


class Echo(mm.PythonRule):
    """Predicts its round's context, and counts each unit's outcomes."""

    weights_by = None

    def start(self, game):
        self.game = game
        return {"seen": np.zeros(len(game.units))}

    def predict(self, state, round, weights):
        unit, horizon = self.game.units[round.unit], self.game.horizons[round.horizon]
        return 1000 * state["seen"][round.unit] + 100 * len(unit) + 10 * horizon + round.together

    def update(self, state, feedback):
        state["seen"][feedback.unit] += 1


def test_a_rule_is_told_the_unit_the_horizon_and_the_size_of_the_pack():
    context = {"unit": ["a", "bb", "a", "ccc"], "horizon": [1, 2, 3, 1], "time": [0, 0, 1, 2]}
    forecasts, expected = mm.Forecasts(np.ones((4, 2)), [5] * 4, **context), [112, 222, 1131, 311]
    run = mm.replay(forecasts, Echo())
    assert (run.predictions.tolist(), run.weights) == (expected, None)
    stream = mm.Stream(Echo())
    fed = [stream.feed(forecasts.select(part)).predictions for part in ([0, 1], [2], [3])]
    assert np.concatenate(fed).tolist() == expected
    learner = mm.Learner(2, rule=Echo())
    live = [*learner.predict_many([[1, 1]] * 2, [0, 1], units=["a", "bb"], horizons=[1, 2])]
    learner.update(5, key=0)
    live += [
        learner.predict([1, 1], unit=unit, horizon=ahead) for unit, ahead in [("a", 3), ("ccc", 1)]
    ]
    assert (live, learner.weights) == (expected, None)


class ByLevel(mm.PythonRule):
    """Trusts the first expert's lowest quantile and the last expert's others."""

    weights_by = "level"

    def weigh(self, state, round):
        weights = np.zeros(round.forecasts.shape)
        weights[0, 0] = weights[-1, 1:] = 1
        return weights


def test_weights_may_differ_by_level_and_quantiles_still_do_not_cross():
    table = [[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [4, 5, 6]]]
    run = mm.replay(mm.Forecasts(table, [3, 3], quantiles=LEVELS), ByLevel())
    assert run.predictions.tolist() == [[1, 5, 6], [5, 6, 7]]
    assert run.weights.tolist() == [[[1, 0, 0], [0, 1, 1]]] * 2
    learner = mm.Learner(2, quantiles=LEVELS, rule=ByLevel())
    assert (learner.predict(table[1]).tolist(), learner.weights.shape) == ([5, 6, 7], (2, 3))


def test_a_rule_without_weights_is_reported_without_them(tmp_path):
    class Median(mm.PythonRule):
        weights_by = None

        def start(self, game):
            return {"sums_to_one": game.space.kind == "probabilities"}

        def predict(self, state, round, weights):
            middle = np.median(round.forecasts, axis=0)
            return middle / middle.sum() if state["sums_to_one"] else middle

    predictions, observed = arrays("numbers")
    comparison = mm.compare(mm.Forecasts(predictions, observed), [Median()])
    assert comparison.runs[0].predictions == pytest.approx(np.median(predictions, axis=1))
    assert not mm.testing.check(Median()).failed
    comparison.runs[0].report(tmp_path / "run.html")
    with pytest.raises(mm.MarketmixError, match="no weights"):
        comparison.runs[0].plot_weights()


def tournament(widths, experts=3, **details):
    """Questions with their own outcomes, their rows in order, and what happened by position."""
    random, count = np.random.default_rng(0), len(widths)
    rounds, who = np.divmod(np.arange(count * experts), experts)
    rows = [random.dirichlet(np.ones(widths[round])) for round in rounds]
    labels = [
        [f"q{round}-{option}" for option in range(width)] for round, width in enumerate(widths)
    ]
    happened = random.integers(widths)
    order = random.permutation(len(rows))
    forecasts = mm.Forecasts.from_rows(
        rounds[order],
        who[order],
        [rows[row] for row in order],
        [own[at] for own, at in zip(labels, happened, strict=True)],
        experts=experts,
        round_outcomes=labels,
        rounds=np.arange(count),
        **details,
    )
    return forecasts, rows, happened


@pytest.mark.parametrize("loss", ["log", "log(floor=0.01)", "brier", "spherical", "rps"])
@pytest.mark.parametrize("rule", [rule for rule, kind in PAIRINGS if kind == "probabilities"])
def test_no_rule_gives_probability_to_another_rounds_outcomes(rule, loss):
    widths = [2, 5, 3, 2, 4, 3] * 4
    forecasts, rows, happened = tournament(widths)
    run = mm.replay(forecasts, rule, loss)
    is_own = np.arange(5) < np.array(widths)[:, None]
    assert (run.predictions[~is_own] == 0).all()
    assert run.predictions.sum(1) == pytest.approx(1)
    scorer = mm.Learner(2, 2, loss=loss.partition("(")[0]).loss
    losses = [
        scorer.value(row[:width])[at]
        for row, width, at in zip(run.predictions, widths, happened, strict=True)
    ]
    assert run.losses == pytest.approx(losses)
    assert run.bound is None or (run.regret <= run.bound + 1e-9).all()
    if loss != "rps":  # whose safe rate depends on a width that a live learner has yet to see
        learner = mm.Learner(3, 2, rule=rule, loss=loss)
        for round, own in enumerate(forecasts.round_outcomes):
            issued = learner.predict(rows[3 * round : 3 * round + 3], outcomes=own)
            assert issued == pytest.approx(run.predictions[round, : len(own)], abs=1e-12)
            learner.update(own[happened[round]])


def test_bayes_on_rounds_with_their_own_outcomes_is_the_product_of_likelihoods():
    forecasts, rows, happened = tournament([2, 4, 3, 6])
    likelihoods = np.reshape([row[happened[at // 3]] for at, row in enumerate(rows)], (4, 3))
    run = mm.replay(forecasts, "bayes")
    assert run.total_loss == pytest.approx(-np.log(likelihoods.prod(0).mean()))
    assert run.regret == pytest.approx(run.total_loss + np.log(likelihoods).sum(0))


def test_a_stream_of_rounds_with_their_own_outcomes_equals_one_run(tmp_path):
    whole, _, _ = tournament([2, 2, 3, 2, 6, 3, 2, 2], delay=2)
    stream, issued = mm.Stream(), []
    for round in range(8):
        issued.append(stream.feed(whole.select(range(round + 1))).predictions[-1])
        stream.save(tmp_path / "state.json")
        stream = mm.Stream.load(tmp_path / "state.json")
    assert np.array_equal(issued, mm.replay(whole).predictions)


def test_one_wide_round_does_not_widen_the_others():
    tracemalloc.start()
    forecasts, _, _ = tournament([2] * 300 + [500], experts=40)
    mm.compare(forecasts, ["bayes"], "log(floor=0.0001)")
    held = tracemalloc.take_snapshot().filter_traces(
        [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
    )
    tracemalloc.stop()
    assert sum(trace.size for trace in held.traces) < 301 * 40 * 500 * 8 / 10


@pytest.mark.parametrize(("rule", "kind"), PAIRINGS)
def test_rounds_that_share_a_time_may_come_in_any_order(rule, kind):
    predictions, observed = arrays(kind, rounds=12, absent=absence_for(rule))
    loss = {"numbers": "square(low=-20, high=20)"}.get(kind)
    time, order = np.arange(12) // 6, [*range(6), 9, 11, 6, 8, 7, 10]
    first = mm.replay(forecasts_of(kind, predictions, observed, time=time), rule, loss)
    second = mm.replay(
        forecasts_of(kind, predictions[order], observed[order], time=time), rule, loss
    )
    assert second.predictions == pytest.approx(first.predictions[order], rel=1e-12)


def test_markets_take_a_tournament_by_giving_every_question_the_most_options():
    forecasts, rows, happened = tournament([2, 4, 3, 2])
    table = np.reshape([np.pad(row, (0, 4 - len(row))) for row in rows], (4, 3, 4))
    padded = mm.Forecasts(table, happened)
    ours, expected = mm.equivalence(forecasts), mm.equivalence(padded)
    assert not ours.failed
    assert ours.weights["market"] == pytest.approx(expected.weights["market"])
    first, second = (
        mm.simulate({"forecasts": each, "runs": 1}).to_frame() for each in (forecasts, padded)
    )
    assert first["profit"].to_list() == pytest.approx(second["profit"].to_list())
