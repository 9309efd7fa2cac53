"""`auto` beside the trimmed mean on short, made-up panels: `python -m benchmarks.hostile`."""

import numpy as np

import marketmix as mm

WEEKS, SEEDS = 24, range(2000, 2050)


def panel(seed, experts=6, units=20, skill=0.5, shared=0.0, sizes=0.0):
    """Experts whose noise differs by `skill`, in logs, and who err by `shared` a whole week."""
    rng, (week, unit) = np.random.default_rng(seed), np.divmod(np.arange(WEEKS * units), units)
    truth, noise = rng.normal(20, 3, len(week)), np.exp(rng.normal(0, skill, experts))
    table = truth[:, None] + rng.normal(size=(len(week), experts)) * noise
    table += rng.normal(0, shared, (WEEKS, experts))[week]
    size, observed = np.exp(rng.normal(0, sizes, units))[unit], rng.normal(truth)
    return mm.Forecasts(table * size[:, None], observed * size, time=week, unit=unit)


def mostly_zeros(seed):
    """Counts that are rarely above 0, with one expert who always says 0."""
    rng, (week, unit) = np.random.default_rng(seed), np.divmod(np.arange(WEEKS * 20), 20)
    rate = np.where(rng.random(len(week)) < 0.07, rng.gamma(2, 10, len(week)), 0.02)
    table = rate[:, None] * np.exp(rng.normal(size=(len(week), 4)) / 3) * [0, 1, 1, 1]
    return mm.Forecasts(table, rng.poisson(rate), time=week, unit=unit, kind="numbers")


def change_of_leader(seed):
    """Halfway through, the experts' noise levels are dealt again."""
    first, second = (panel(each, skill=1.0) for each in (seed, seed + len(SEEDS)))
    is_late = first.time >= WEEKS / 2
    table = np.where(is_late[:, None], second.to_array(), first.to_array())
    observed = np.where(is_late, second.observed, first.observed)
    return mm.Forecasts(table, observed, time=first.time, unit=first.unit)


CASES = {
    "Six unequal experts, 20 units": panel,
    "Three experts": lambda seed: panel(seed, experts=3),
    "One unit": lambda seed: panel(seed, units=1),
    "Units of very different sizes": lambda seed: panel(seed, sizes=3.0),
    "Equal experts": lambda seed: panel(seed, skill=0.0),
    "Each expert errs alike all week": lambda seed: panel(seed, shared=2.0),
    "The best expert changes": change_of_leader,
    "Mostly zeros": mostly_zeros,
}

if __name__ == "__main__":
    print("| Two dozen weeks | Geometric mean | Worst |\n|---|--:|--:|")
    for name, make in CASES.items():
        losses = [
            [mm.replay(make(seed), rule).mean_loss for rule in ("auto", "trimmed")]
            for seed in SEEDS
        ]
        ratios = np.divide(*np.transpose(losses))
        print(f"| {name} | {np.exp(np.log(ratios).mean()):.2f} | {ratios.max():.2f} |")
