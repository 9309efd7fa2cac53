"""A rule in Python, and a GAA round for each way of writing an entropy, beside SLSQP on (12)."""

from types import SimpleNamespace

import attrs
import numpy as np
from scipy.optimize import minimize

import marketmix as mm
from benchmarks.harness import Ratio, race

EXPERTS, OUTCOMES = 10, 3
PEER_ROUNDS = 20


@attrs.frozen
class Kaniadakis(mm.Entropy):
    """A sum over coordinates, but given as a value alone."""

    def value(self, weights):
        return (weights**1.3 - weights**0.7).sum(-1) / 0.6


@attrs.frozen
class KaniadakisTerm(mm.Entropy):
    def term(self, weights):
        return (weights**1.3 - weights**0.7) / 0.6


@attrs.frozen
class Renyi(mm.Entropy):
    """Not a sum over coordinates."""

    def value(self, weights):
        return np.log((weights**0.7).sum(-1)) / -0.3


def slsqp_rounds(entropy, eta, predictions, observed):
    """The GAA for log loss as the paper states it. Returns the predictions."""
    weights, issued = np.full(EXPERTS, 1 / EXPERTS), []
    sums_to_one = {"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like}
    for forecasts, outcome in zip(predictions, observed, strict=True):
        slope = entropy.gradient(weights)
        offset = slope @ weights - entropy.value(weights)
        solutions = [
            minimize(
                lambda w, tilt, offset: w @ tilt + entropy.value(w) + offset,
                weights,
                args=(eta * losses - slope, offset),
                method="SLSQP",
                bounds=[(1e-12, 1)] * EXPERTS,
                constraints=sums_to_one,
                options={"ftol": 1e-10},
            )
            for losses in -np.log(forecasts.T)
        ]
        prediction = np.exp([-solution.fun / eta for solution in solutions])
        issued.append(prediction / prediction.sum())
        weights = solutions[outcome].x
    return np.array(issued)


def ratio(work, entropy, rounds, target):
    random = np.random.default_rng(0)
    predictions = random.dirichlet(np.full(OUTCOMES, 4.0), (rounds, EXPERTS))
    observed = random.integers(OUTCOMES, size=rounds)
    forecasts, rule = mm.Forecasts(predictions, observed), mm.rules.GAA(entropy=entropy)
    eta = mm.mixability("log", entropy, EXPERTS, OUTCOMES)

    def ours():
        return mm.replay(forecasts, rule=rule, loss="log").predictions

    def theirs():
        return slsqp_rounds(entropy, eta, predictions[:PEER_ROUNDS], observed[:PEER_ROUNDS])

    np.testing.assert_allclose(ours()[:PEER_ROUNDS], theirs(), atol=1e-4)
    own, peer = race(ours, theirs)
    return Ratio(f"GAA round, {work}", "SLSQP on (12)", own / rounds, peer / PEER_ROUNDS, target)


class Hedge(mm.PythonRule):
    def start(self, game):
        return {"loss": np.zeros(game.experts)}

    def weigh(self, state, round):
        losses = state["loss"][round.experts]
        return np.exp(losses.min() - losses)

    def update(self, state, feedback):
        state["loss"][feedback.experts] += feedback.losses


def python_rule(rounds=20_000):
    """What a replay adds to a rule's own methods, which are timed on a ready-made round."""
    random, rule, state = np.random.default_rng(0), Hedge(), {"loss": np.zeros(EXPERTS)}
    forecasts = mm.Forecasts(random.normal(size=(rounds, EXPERTS)), random.normal(size=rounds))
    round = SimpleNamespace(experts=np.arange(EXPERTS), losses=np.ones(EXPERTS))

    def bare():
        for _ in range(rounds):
            rule.weigh(state, round)
            rule.update(state, round)

    whole, own = (each / rounds for each in race(lambda: mm.replay(forecasts, rule), bare))
    yield Ratio("a `PythonRule`, a round", "its own NumPy", whole, own, None, at_most=True)
    yield Ratio("the difference", "an allowance", whole - own, 10e-6, 1, at_most=True)


def measure():
    yield from python_rule()
    yield ratio("built-in entropy", mm.entropies.Tsallis(alpha=0.5), 100_000, 3000)
    yield ratio("per-coordinate term", KaniadakisTerm(), 10_000, 200)
    yield ratio("value only, separable", Kaniadakis(), 10_000, 10)
    yield ratio("value only, not separable", Renyi(), 500, 10)
