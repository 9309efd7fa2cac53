"""How time grows with size, sparsity, history and the number of series."""

import numpy as np

import marketmix as mm
from benchmarks.harness import Ratio, race
from benchmarks.rules import living, numbers, probabilities, replaying

# Time per forecast may rise by this much before growth stops counting as linear.
SLACK = 1.5


def sparse(pool, rounds=50_000, present=20):
    rng = np.random.default_rng(0)
    experts = (rng.integers(0, pool, (rounds, 1)) + np.arange(present) * (pool // present)) % pool
    values, observed = probabilities(rounds, present, 3)
    rows = np.repeat(np.arange(rounds), present), experts.ravel(), values.reshape(-1, 3)
    return mm.Forecasts.from_rows(*rows, observed, space=mm.Space.of(3), experts=pool)


def measure():
    for rule, make, rounds, *rest in [
        ("mlpol", numbers, 100_000, 10),
        ("mlpol", numbers, 10_000, 1000),
        ("auto", numbers, 100_000, 10),
        ("aa", probabilities, 1_000_000, 10, 3),
    ]:
        large, small = race(
            *(replaying(make(size, *rest), rule) for size in (10 * rounds, rounds)), repeats=2
        )
        shape = " × ".join(f"{size:,}" for size in (10 * rounds, *rest))
        yield Ratio(
            f"`{rule}`, {shape}, a round",
            "a tenth of the rounds",
            large / rounds / 10,
            small / rounds,
            SLACK,
            True,
        )

    wide, narrow = sparse(5000), sparse(40)
    for rule in ("aa", "mlpol", "boa", "fixed_share(0.1, 0.01)", "auto"):
        ours, theirs = race(
            *(lambda each=each, rule=rule: mm.replay(each, rule) for each in (wide, narrow)),
            repeats=3,
        )
        yield Ratio(
            f"`{rule}`, 20 of 5,000 experts, a round",
            "20 of 40",
            ours / len(wide),
            theirs / len(wide),
            SLACK,
            True,
        )

    data = numbers(20_000, 10)
    veteran = living(*data, "auto", 20_000)
    for _ in range(50):
        veteran()
    ours, theirs = race(veteran, lambda: living(*data, "auto", 20_000)())
    yield Ratio(
        "live `auto` after a million rounds",
        "a new learner",
        ours / 20_000,
        theirs / 20_000,
        SLACK,
        True,
    )

    data = numbers(1_000_000, 10)
    apart, together = mm.Forecasts(*data, series=np.arange(1_000_000) // 100), mm.Forecasts(*data)
    ours, theirs = race(lambda: mm.replay(apart), lambda: mm.replay(together), repeats=2)
    yield Ratio(
        "`auto`, 10,000 series of 100, a round", "one series", ours / 1e6, theirs / 1e6, None, True
    )
