"""Each check catches a plugin that is sound but for one fault."""

import itertools
import threading

import numpy as np
import pytest
from scipy.special import logsumexp, softmax, xlogy

import marketmix as mm
from marketmix.kernels import BoundLoss, Potential
from marketmix.testing._kit import CHECKS, examine

CALLS = itertools.count()


def drift():
    """A hidden state, which differs at each call."""
    return 0.01 * (next(CALLS) % 101)


class Entropy(mm.Entropy):
    def value(self, weights):
        return xlogy(weights, weights).sum(-1)


class Brier(mm.ProbabilityLoss):
    def value(self, probabilities):
        return (probabilities**2).sum(-1, keepdims=True) - 2 * probabilities + 1


class Square(mm.PointLoss):
    def value(self, predictions, observed):
        return (predictions - observed) ** 2

    def interval(self):
        return 0, 2


class Hedge(mm.PythonRule):
    def start(self, game):
        return {"loss": np.zeros(game.experts)}

    def weigh(self, state, advice):
        return softmax(-0.1 * state["loss"][advice.experts])

    def update(self, state, feedback):
        state["loss"][feedback.experts] += feedback.losses


class Maker(mm.CostFunction):
    def evaluate(self, shares):
        return np.logaddexp.reduce(shares), softmax(shares)

    def corners(self, size):
        return np.zeros(size)


class Trader(mm.Trader):
    def order(self, turn):
        return turn.random.random(len(turn.outcomes))


class Softmax(Potential):
    def evaluate(self, point, prices):
        prices[:] = softmax(point)
        return logsumexp(point)


def variant(base, **members):
    return type(base.__name__, (base,), members)


def potential(**members):
    return {"bind": lambda self, size: variant(Softmax, **members)(size)}


def kernels(**members):
    return {"bind": lambda self, space: variant(BoundLoss, **members)(plugin=self)}


def normalise_in_place(self, weights):
    weights += 1e-3
    return (weights**2).sum(-1)


def hot_prices(self, point, prices):
    prices[:] = softmax(1.01 * point)
    return logsumexp(point)


def first_order_cost(self, point, prices, level, bundle):
    return prices @ bundle


def forget_while_weighing(self, state, advice):
    state["loss"] *= 0.9
    return Hedge.weigh(self, state, advice)


def remember_advice(self, state, advice):
    state["last"] = advice.forecasts[:, 0]
    return Hedge.weigh(self, state, advice)


def learn_from_remembered(self, state, feedback):
    state["loss"] += state["last"]


def learn_by_row(self, state, feedback):
    state["loss"][: len(feedback.experts)] += feedback.losses


class Counting(mm.kernels.RuleState):
    """It leaves `rounds` out of `learnt`."""

    rounds: int
    excess: float

    @mm.kernels.kernel
    def predict(self, round: mm.kernels.Round) -> None:
        for row in range(len(round.weights)):
            round.weights[row] = round.forecasts[row, 0] ** self.rounds
        round.blend()
        round.prediction[0] += self.excess

    @mm.kernels.kernel
    def update(self, round: mm.kernels.Round) -> None:
        self.rounds += 1


def keep_a_secret(self, scale=2.0):
    self.scale = 2 * scale


def hold_a_lock(self):
    self.lock = threading.Lock()


FAULTS = [
    (Entropy, "value_works_over_the_last_axis", {"value": lambda _, w: (w**2).sum()}),
    (Entropy, "value_works_over_the_last_axis", {"value": lambda _, w: (w**2).sum(-1) / w.max()}),
    (Entropy, "value_works_over_the_last_axis", {"value": normalise_in_place}),
    (Entropy, "convexity", {"value": lambda _, w: -xlogy(w, w).sum(-1)}),
    (Entropy, "convexity", {"value": lambda _, w: (xlogy(w, w) - 1.1 * w**2).sum(-1)}),
    (Entropy, "smoothness", {"value": lambda _, w: xlogy(w, w).sum(-1) + 1e-4 * w.max(-1)}),
    (Entropy, "smoothness", {"value": lambda _, w: xlogy(w, w).sum(-1).astype(np.float32)}),
    (Entropy, "translation_invariance", {"conjugate": lambda _, v: np.exp(v - 1).sum(-1)}),
    (Entropy, "fenchel_young_equality", {"conjugate": lambda _, v: logsumexp(v, -1) + 1e-4}),
    (Entropy, "fenchel_young_equality", {"conjugate_gradient": lambda _, v: np.exp(v)}),
    (Entropy, "term_sums_to_value", {"term": lambda _, w: w**2}),
    (Entropy, "gradient_matches_derived", {"gradient": lambda _, w: 1.0001 * np.log(w)}),
    (Entropy, "conjugate_matches_derived", {"conjugate_gradient": lambda _, v: softmax(-v, -1)}),
    (Entropy, "conjugate_matches_derived", potential(evaluate=hot_prices)),
    (
        Entropy,
        "divergences_match_derived",
        {"divergence": lambda _, a, b: xlogy(b, b / a).sum() / 2},
    ),
    (Entropy, "divergences_match_derived", {"corners": lambda _, size: np.ones(size)}),
    (Entropy, "proper_loss_is_proper", {"proper_loss": lambda _, w: 1 - w}),
    (Entropy, "claimed_mixability_holds", {"mixability": lambda _, experts: 1.01}),
    (Entropy, "claimed_mixability_holds", {"mixability": lambda _, experts: 0.5}),
    (Entropy, "market_is_path_independent", potential(cost=first_order_cost)),
    (
        Entropy,
        "replay_equals_live",
        {"gradient": lambda _, w: drift() * w.cumsum(-1), **potential()},
    ),
    (Brier, "scores_each_forecast_alone", {"value": lambda _, p: (p**2).sum() - 2 * p}),
    (Square, "scores_each_forecast_alone", {"value": lambda _, p, y: np.mean((p - y) ** 2)}),
    (Brier, "propriety", {"value": lambda _, p: (1 - p) ** 2}),
    (Square, "propriety", {"value": lambda _, p, y: (p - y - 0.01) ** 2}),
    (Brier, "kernel_matches_value", kernels(score=lambda _, rows, outcome, out: out.fill(1))),
    (Brier, "gradient_matches_derived", {"gradient": lambda _, p, x: p - np.eye(len(p))[x]}),
    (Square, "gradient_matches_derived", {"gradient": lambda _, p, y: 2.01 * (p - y)}),
    (Square, "gradient_matches_derived", kernels(slope=lambda _, p, y, out: out.fill(p[0] - y))),
    (Brier, "minimax_matches_derived", {"minimax": lambda _, m: softmax(-m)}),
    (Square, "minimax_matches_derived", kernels(substitute=lambda _, m, out: out.fill(1))),
    (Brier, "claimed_mixability_holds", {"mixability": lambda _, outcomes: outcomes - 2}),
    (Brier, "claimed_mixability_holds", {"mixability": lambda _, outcomes: 1.01}),
    (Square, "claimed_mixability_holds", {"mixability": lambda _, outcomes: 0.52}),
    (Brier, "claimed_convexity_holds", {"exp_concavity": lambda _, outcomes: 1.0}),
    (
        Square,
        "claimed_convexity_holds",
        {"is_convex": True, "value": lambda _, p, y: np.tanh((p - y) ** 2)},
    ),
    (Square, "replay_equals_live", {"value": lambda _, p, y: (p - y) ** 2 * (1 + drift())}),
    (Hedge, "predictions_are_valid", {"bind": lambda _, game: Counting(excess=0.01)}),
    (Hedge, "predictions_are_valid", {"weigh": lambda _, state, advice: 1 / state["loss"]}),
    (Hedge, "replay_equals_live", {"weigh": lambda _, state, advice: advice.experts + drift()}),
    (Hedge, "predict_is_pure", {"weigh": forget_while_weighing}),
    (
        Hedge,
        "expert_order_is_irrelevant",
        {"weigh": lambda _, state, advice: advice.experts == state["loss"].argmin()},
    ),
    (Hedge, "absent_experts_are_handled", {"update": learn_by_row}),
    (
        Hedge,
        "late_outcomes_are_handled",
        {"weigh": remember_advice, "update": learn_from_remembered},
    ),
    (Hedge, "state_survives_restoring", {"bind": lambda _, game: Counting()}),
    (
        Hedge,
        "claimed_bound_holds",
        {"guarantee": lambda _, game: mm.Guarantee(-np.log(game.prior))},
    ),
    (Maker, "convexity", {"evaluate": lambda _, q: (np.sqrt(1 + q).sum(), 0.5 / np.sqrt(1 + q))}),
    (Maker, "prices_are_the_slope_of_cost", potential(evaluate=hot_prices)),
    (Maker, "worst_case_holds", {"corners": lambda _, size: np.full(size, -0.01)}),
    (mm.makers.LiquiditySensitive, "no_sure_profit", {"never_short": False}),
    (Maker, "market_is_path_independent", potential(cost=first_order_cost)),
    (
        Trader,
        "orders_are_valid",
        {"order": lambda _, turn: turn.prices * np.sqrt(1.001 - turn.prices.sum())},
    ),
    (Trader, "runs_are_repeatable", {"order": lambda _, turn: {turn.outcomes[0]: 1 + drift()}}),
    *(
        (base, check, {"__init__": fault})
        for base in (Entropy, Brier, Hedge, Maker, Trader)
        for check, fault in (
            ("spec_round_trips", keep_a_secret),
            ("can_be_sent_to_workers", hold_a_lock),
        )
    ),
]


@pytest.mark.parametrize("base", [Entropy, Brier, Square, Hedge, Maker, Trader])
def test_the_plugins_are_sound_before_a_fault_is_planted(base):
    result = mm.testing.check(base)
    assert not result.failed, result


@pytest.mark.parametrize(
    ("base", "name", "members"), FAULTS, ids=[f"{base.__name__}-{name}" for base, name, _ in FAULTS]
)
def test_a_planted_fault_is_caught_and_its_input_shown(base, name, members):
    faulty = mm.register(variant(base, name="faulty", **members))
    (check,) = (each for each in CHECKS[base.family] if each.__name__ == name)
    finding = examine(faulty(), check)
    assert finding.status == "failed"
    assert finding.meaning
    assert finding.inputs


def test_every_check_has_a_planted_fault():
    checks = {(family, each.__name__) for family in CHECKS for each in CHECKS[family]}
    assert {(base.family, name) for base, name, _ in FAULTS} == checks
