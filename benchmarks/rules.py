"""Replays and live learners, through the public calls, validation included."""

from functools import partial

import numpy as np
from river import base, ensemble

import marketmix as mm
from benchmarks.harness import Ratio, race

RIVER = "river `EWARegressor`"
SHAPES = [(100_000, 10), (10_000, 1000)]
RULES = {"mlpol": 150, "ewa(eta=0.1)": 100, "boa": 75, "fixed_share(eta=0.1, alpha=0.01)": 75}
ENTROPIES = {"tsallis(alpha=0.5)": 5, "tsallis(alpha=0.9)": 20, "renyi(alpha=0.5)": 20}
ENTROPIES |= dict.fromkeys(["quadratic", "spherical", "product"], 20)


class Column(base.Regressor):
    """An expert whose forecast is already in the row, so that river pays only for combining."""

    def __init__(self, index):
        self.index = index

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x[self.index]


def numbers(rounds, experts):
    rng = np.random.default_rng(0)
    truth = rng.random(rounds)
    errors = rng.normal(size=(rounds, experts)) * rng.uniform(0.05, 0.3, experts)
    return truth[:, None] + errors, truth + rng.normal(0, 0.1, rounds)


def probabilities(rounds, experts, outcomes):
    rng = np.random.default_rng(0)
    return rng.dirichlet([2] * outcomes, (rounds, experts)), rng.integers(0, outcomes, rounds)


def quantiles(rounds):
    table, observed = numbers(rounds, 30)
    table = table[..., None] + np.outer(np.linspace(0.1, 0.3, 30), np.linspace(-2, 2, 23))
    return mm.Forecasts(table, observed, quantiles=np.arange(1, 24) / 24)


def river_on(predictions, observed):
    """river's loop over the first rounds, and their count. Its time per round is flat."""
    rounds = 100_000 // predictions.shape[1]
    rows = [dict(enumerate(row)) for row in predictions[:rounds].tolist()]
    outcomes = observed[:rounds].tolist()

    def loop():
        model = ensemble.EWARegressor([Column(k) for k in range(len(rows[0]))], learning_rate=0.1)
        for row, outcome in zip(rows, outcomes, strict=True):
            model.predict_one(row)
            model.learn_one(row, outcome)

    return loop, rounds


def replaying(data, rule):
    return lambda: mm.replay(mm.Forecasts(*data), rule).predictions


def living(predictions, observed, rule, rounds):
    learner = mm.Learner(predictions.shape[1], rule=rule)
    rows = list(zip(predictions[:rounds], observed[:rounds].tolist(), strict=True))

    def loop():
        for row, outcome in rows:
            learner.predict(row)
            learner.update(outcome)

    return loop


def living_by_key(predictions, observed, rounds):
    """Each outcome comes a round late, and a tenth of the forecasts are missing."""
    learner, outcomes = mm.Learner(predictions.shape[1]), observed[:rounds].tolist()
    is_missing = np.random.default_rng(0).random(predictions[:rounds].shape) < 0.1
    rows = list(np.where(is_missing, np.nan, predictions[:rounds]))

    def loop():
        learner.predict(rows[0], key=0)
        for key in range(1, rounds):
            learner.predict(rows[key], key=key)
            learner.update(outcomes[key - 1], key=key - 1)
        learner.update(outcomes[-1], key=rounds - 1)

    return loop


def numpy_bayes(predictions, observed):
    likelihoods = predictions[np.arange(len(observed)), :, observed]
    scores = np.zeros_like(likelihoods)
    np.cumsum(np.log(likelihoods[:-1]), axis=0, out=scores[1:])
    weights = np.exp(scores - scores.max(1, keepdims=True))
    weights /= weights.sum(1, keepdims=True)
    return np.einsum("tk,tkx->tx", weights, predictions)


def measure():
    for rounds, experts in SHAPES:
        data, shape = numbers(rounds, experts), f"{rounds:,} × {experts:,}"
        river, count = river_on(*data)
        for rule, target in RULES.items():
            ours, theirs = race(replaying(data, rule), river)
            yield Ratio(f"`{rule}`, {shape}, a round", RIVER, ours / rounds, theirs / count, target)
        ours, theirs = race(replaying(data, "auto"), replaying(data, "mlpol"))
        work, target = f"`auto`, {shape}, a round", 12 if experts == 10 else 40
        yield Ratio(work, "`mlpol`", ours / rounds, theirs / rounds, target, True)
        for rule in ("mlpol", "auto"):
            ours, theirs = race(living(*data, rule, count), river)
            work = f"live `{rule}`, {experts:,} experts, a round"
            yield Ratio(work, RIVER, ours / count, theirs / count, 2 if experts == 10 else 40)
        ours, theirs = race(living_by_key(*data, count), river)
        work = "the same, with keys and absences"
        yield Ratio(work, RIVER, ours / count, theirs / count, 2)

    data = probabilities(1_000_000, 10, 3)
    np.testing.assert_allclose(replaying(data, "bayes")(), numpy_bayes(*data), atol=1e-6)
    for rule in ("bayes", "aa"):
        ours, theirs = race(replaying(data, rule), lambda: numpy_bayes(*data), repeats=3)
        work = f"`{rule}`, 1,000,000 × 10 × 3, a round"
        yield Ratio(work, "NumPy cumsum and softmax", ours / 1e6, theirs / 1e6, 1.5)

    packed = mm.Forecasts(*probabilities(100_000, 8, 3), time=np.arange(100_000) // 30)
    ours, theirs = race(*(partial(mm.replay, packed, rule) for rule in ("aa", "aa(eta=1)")))
    work = "`aa`, 30 rounds at a time, a round"
    yield Ratio(work, "`aa(eta=1)`, with no slices", ours / 1e5, theirs / 1e5, 3, True)

    hub = quantiles(10_000)
    table = hub.to_array()
    for rule, target in {"median": 0.5, "auto": 3}.items():
        ours, theirs = race(partial(mm.replay, hub, rule), partial(np.median, table, 1), repeats=3)
        work = f"`{rule}`, 10,000 × 30 × 23 quantiles, a round"
        yield Ratio(work, "`numpy.median`", ours / 1e4, theirs / 1e4, target, True)

    data = probabilities(100_000, 10, 3)
    for entropy, target in ENTROPIES.items():
        rule = f"gaa({entropy}{'' if 'alpha' in entropy else ', eta=0.1'})"
        ours, theirs = race(replaying(data, rule), replaying(data, "aa"), repeats=3)
        yield Ratio(f"`{rule}`, a round", "`aa`", ours / 1e5, theirs / 1e5, target, True)
