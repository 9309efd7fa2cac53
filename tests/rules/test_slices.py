"""The constant bound when rounds overlap."""

import json
import tracemalloc

import numpy as np
import pytest
from games import RULES, arrays

import marketmix as mm
from marketmix._plugins import REGISTRY, resolve
from marketmix.rules._gaa import recipes

FLOORED = "log(floor=0.0001)"


@pytest.mark.parametrize(
    ("file", "slices", "mean_loss", "regret", "bound", "bayes"),
    [
        ("tennis/tennis_2004_2007", 52, 0.572742, 2.78, 72.09, 0.572580),
        ("flares/solar_flares_2016_2017", 2, 0.249593, 1.94, 5.78, 0.250412),
        ("fivethirtyeight/nba_2019_2021", 14, 0.626768, -3.16, 15.38, 0.628716),
        ("flusight/flu_2024_25_pmf_h1", 106, 1.000439, -7.42, 317.55, 1.075324),
        ("flusight/flu_2024_25_pmf_h3", 212, 0.996927, -45.82, 635.10, 1.086933),
    ],
)
def test_real_forecasts_give_the_figures_worked_out_independently(
    reference, file, slices, mean_loss, regret, bound, bayes
):
    hubs_own = {"exclude": "FluSight-*"} if "flu_" in file else {}
    forecasts = mm.read_forecasts(reference / f"data/{file}.csv.gz", **hubs_own)
    run = mm.replay(forecasts, "aa", FLOORED)
    assert (run.slices, round(run.mean_loss, 6)) == (slices, mean_loss)
    assert (round(run.regret.max(), 2), round(run.bound[0], 2)) == (regret, bound)
    for rule in ("bayes", "aa(eta=1)"):
        assert round(mm.replay(forecasts, rule, FLOORED).mean_loss, 6) == bayes


def test_compare_prints_three_bounds_for_every_real_table_of_probabilities(reference, cli):
    panels = ["flusight_2023_24_trends", "football_europe", "baseball", "rain_niamey"]
    data = [
        "crowd/*.csv",
        "flares/*.gz",
        "fivethirtyeight/*.gz",
        "flusight/*pmf*.gz",
        "football/*.gz",
        "tennis/*.gz",
    ]
    files = [reference / f"panels/{name}.csv.gz" for name in panels]
    files += [file for pattern in data for file in (reference / "data").glob(pattern)]
    assert len(files) >= 12
    for position, file in enumerate(files):
        benchmark = ["--benchmark", "benchmark"] * (position < 2)
        rows = json.loads(cli("compare", file, *benchmark, "--json").stdout)["results"]
        for row in (row for row in rows if row["rule"].startswith(("aa", "gaa", "auto"))):
            assert row["regret"] <= row["bound"], (file, row)
            assert row["mean_loss"] < 1.2, (file, row)


def by_the_definition(table, observed, time, due):
    """Slices under log loss, with the whole of R̄ kept for each open round."""
    free, mean, lent, predictions = 0, np.zeros(table.shape[1]), {}, np.zeros(table.shape[::2])
    for now in np.unique(time):
        for round in [round for round in lent if due[round] < now]:
            regret = lent.pop(round)
            if not np.isnan(observed[round]):
                chances = (
                    table[round, :, int(observed[round])] / predictions[round, int(observed[round])]
                )
                regret = regret + np.nan_to_num(np.log(chances))
            mean, free = (free * mean + regret) / (free + 1), free + 1
        pack = np.flatnonzero(time == now)
        mean, free = mean * free / max(free, len(pack)), max(free - len(pack), 0)
        for round in pack:
            weights, lent[round] = np.exp(mean) * ~np.isnan(table[round, :, 0]), mean
            predictions[round] = weights @ np.nan_to_num(table[round]) / weights.sum()
    return predictions


def overlapping(seed, rounds=120):
    random = np.random.default_rng(seed)
    table, observed = arrays("probabilities", rounds, absent=0.3, seed=seed)
    table[:, 0] = arrays("probabilities", rounds, seed=seed)[0][:, 0]
    observed[random.random(rounds) < 0.1] = np.nan
    time = np.sort(random.integers(0, rounds // 3, rounds))
    return table, observed, time, time + random.geometric(0.3, rounds) - 1


@pytest.mark.parametrize("seed", range(5))
def test_a_replay_and_a_saved_learner_follow_the_definition(seed, tmp_path):
    table, observed, time, due = overlapping(seed)
    expected = by_the_definition(table, observed, time, due)
    run = mm.replay(mm.Forecasts(table, observed, time=time, resolved=due), "aa")
    assert run.predictions == pytest.approx(expected, rel=1e-10)
    learner = mm.Learner(4, 3, rule="aa")
    for now in np.unique(time):
        for round in [round for round in learner.open_rounds if due[round] < now]:
            learner.discard(round) if np.isnan(observed[round]) else learner.update(
                observed[round], key=round
            )
        learner.save(tmp_path / "state.json")
        learner, pack = mm.Learner.load(tmp_path / "state.json"), np.flatnonzero(time == now)
        assert learner.predict_many(table[pack], pack.tolist()) == pytest.approx(expected[pack])
    assert run.slices == learner.slices == max(((time <= now) & (due >= now)).sum() for now in time)
    assert run.bound == pytest.approx(learner.bound)
    assert run.bound == pytest.approx([run.slices * np.log(4)] * 4)


@pytest.mark.parametrize("rule", ["aa", "gaa", "auto"])
def test_a_stream_keeps_its_open_slices(rule, tmp_path):
    table, observed, time, due = overlapping(0)
    whole = mm.Forecasts(
        table, observed, time=time, resolved=due, rounds=np.arange(120), annulled=np.isnan(observed)
    )
    stream, issued = mm.Stream(rule), []
    for days in np.array_split(np.unique(time), 6):
        issued.append(stream.feed(whole.select(np.isin(time, days))).predictions)
        stream.save(tmp_path / "state.json")
        stream = mm.Stream.load(tmp_path / "state.json")
    run = mm.replay(whole, rule)
    assert np.concatenate(issued) == pytest.approx(run.predictions, rel=1e-12)
    assert stream.learners[None].bound == pytest.approx(run.bound)


@pytest.mark.parametrize(
    ("own", "explicit"),
    [("aa", "aa(eta=1)"), ("gaa(renyi)", f"gaa(renyi, eta={1 / (1 + 2**0.5)})")],
)
@pytest.mark.parametrize("loss", ["log", "brier"])
def test_with_one_slice_nothing_changes(own, explicit, loss):
    table, observed, _, _ = overlapping(1)
    first, second = (
        mm.replay(mm.Forecasts(table, observed), rule, loss) for rule in (own, explicit)
    )
    assert np.array_equal(first.predictions, second.predictions)
    assert (first.slices, first.bound.tolist()) == (1, second.bound.tolist())


class Kaniadakis(mm.Entropy):
    def value(self, weights):
        return (weights**1.3 - weights**0.7).sum(-1) / 0.6


def excess_over_bound(rule, loss, seed, steps=50):
    """The most by which regret passes the bound, when the least expected outcome happens."""
    random, experts = np.random.default_rng(seed), int(seed % 3 + 2)
    learner = mm.Learner(experts, 2, rule=rule, loss=loss, prior=random.uniform(0.5, 1, experts))
    opinions = np.linspace(0.03, 0.97, experts)
    rows, delay = np.column_stack([opinions, 1 - opinions]), 1 + seed % 4
    regret, worst, waiting = np.zeros(experts), -np.inf, {}
    for step in range(steps):
        keys = [(step, turn) for turn in range(random.integers(1, 5))]
        is_absent = random.random((len(keys), experts, 1)) < 0.1
        issued = learner.predict_many(np.where(is_absent, np.nan, rows), keys)
        for key, prediction, absent in zip(keys, issued, is_absent[..., 0], strict=True):
            waiting[key] = step + random.integers(delay // 2, delay + 1), prediction, absent
        for key in [key for key, (due, _, _) in waiting.items() if due <= step]:
            _, prediction, absent = waiting.pop(key)
            if random.random() < 0.05:
                learner.discard(key)
                continue
            outcome = int(prediction.argmin())
            learner.update(outcome, key=key)
            regret += (
                ~absent * (learner.loss.value(prediction) - learner.loss.value(rows))[:, outcome]
            )
        claimed = learner.rule.guarantee(learner._play.game).bound
        worst = max(worst, (regret - learner.slices * claimed).max())
    return worst, learner


def bounded_rules():
    entropies = [resolve(name, "entropy") for name in REGISTRY.entries("entropy")]
    entropies += [
        resolve("tsallis(0.8)", "entropy"),
        mm.entropies.Renyi().value_only(),
        Kaniadakis(),
    ]
    rules = [mm.rules.GAA(each) for each in entropies if mm.mixability("log", each, experts=4)]
    game = mm.Game(mm.Space.of(2), mm.losses.Log(), [0.5, 0.5])
    return rules + [
        rule for name in RULES if (rule := resolve(name, "rule")).guarantee(game).per_slice
    ]


@pytest.mark.parametrize("loss", ["log", "brier", "spherical"])
@pytest.mark.parametrize("rule", bounded_rules(), ids=repr)
def test_regret_never_passes_the_bound_under_any_timing(rule, loss):
    for seed in range(4):
        excess, learner = excess_over_bound(rule, loss, seed)
        assert excess <= 1e-9
        assert learner.bound == pytest.approx(
            learner.slices * rule.guarantee(learner._play.game).bound
        )


@pytest.mark.parametrize("rule", ["aa", "gaa", mm.rules.GAA(Kaniadakis())], ids=str)
def test_the_plain_update_in_its_place_does_pass_the_bound(rule, monkeypatch):
    monkeypatch.setattr(recipes, "Sliced", lambda step: step)
    assert max(excess_over_bound(rule, "log", seed)[0] for seed in range(4)) > 1


@pytest.mark.parametrize("loss", ["log", "brier"])
def test_the_guard_costs_the_rule_at_most_a_hundredth_a_slice(loss, monkeypatch):
    table, observed, time, due = overlapping(2)
    forecasts = mm.Forecasts(table, observed, time=time, resolved=due)
    guarded = mm.replay(forecasts, "auto", loss)
    assert guarded.bound == pytest.approx([guarded.slices * np.log(400)] * 4)
    assert guarded.weights.sum(1) == pytest.approx(1)
    monkeypatch.setattr("marketmix.rules._auto.can_guard", lambda game: False)
    assert (
        0
        != guarded.total_loss - mm.replay(forecasts, "auto", loss).total_loss
        <= 0.0101 * guarded.slices
    )


def test_auto_keeps_a_bound_when_experts_join():
    learner = mm.Learner(["a"], 2)
    learner.predict([[0.5, 0.5]])
    learner.update(0)
    learner.add_experts(["b"])
    assert learner.bound == pytest.approx([np.log(200) + 0.01 * np.log(2)] * 2)


def test_memory_follows_the_rounds_open_at_once_and_not_all_rounds():
    rounds, pool = 4000, 2000
    forecasts = mm.Forecasts.from_rows(
        np.arange(2 * rounds) // 2,
        np.arange(2 * rounds) % pool,
        [[0.3, 0.7], [0.6, 0.4]] * rounds,
        np.arange(rounds) % 2,
        space=mm.Space.of(2),
        experts=pool,
        delay=5,
    )
    mm.replay(forecasts, "aa")
    tracemalloc.start()
    mm.replay(forecasts, "aa")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < rounds * pool * 8 / 30


def test_the_free_slices_are_one_market():
    table, observed = arrays("probabilities", rounds=6)
    learner = mm.Learner(4, 3, rule="aa")
    learner.predict_many(table[:3], [0, 1, 2])
    for round in range(3):
        learner.update(observed[round], key=round)
        market = mm.adapters.to_market(learner)
        assert (market.liquidity, market.prices) == (round + 1, pytest.approx(learner.weights))
    likelihoods = table[np.arange(3), :, observed[:3].astype(int)].prod(0) ** (1 / 3)
    assert market.prices == pytest.approx(likelihoods / likelihoods.sum())
    back = mm.adapters.to_learner(market)
    assert market.worst_case_losses == pytest.approx(learner.bound)
    assert back.bound == pytest.approx(learner.bound)
    assert back.predict_many(table[2:], range(4)) == pytest.approx(
        learner.predict_many(table[2:], range(4))
    )
    with pytest.raises(mm.MarketmixError, match="mean over slices"):
        mm.adapters.to_posterior(learner)


@pytest.mark.parametrize("entropy", ["shannon", "tsallis"])
def test_equivalence_holds_the_slices_to_a_market_and_catches_the_plain_update(
    entropy, monkeypatch
):
    table, observed, time, due = overlapping(3, rounds=45)
    forecasts = mm.Forecasts(table, observed, time=time, resolved=due)

    def verdicts():
        return [
            each.equal
            for each in mm.equivalence(forecasts, entropy).checks
            if "slices" in each.views
        ]

    assert verdicts() == [True, True]
    monkeypatch.setattr(recipes, "Sliced", lambda step: step)
    assert verdicts()[0] is False


def test_an_infinite_bound_is_no_bound():
    class Burg(mm.Entropy):
        def value(self, weights):
            return -np.log(weights).sum(-1)

    run = mm.replay(mm.Forecasts(*arrays("probabilities")), mm.rules.GAA(Burg()))
    assert run.bound is None
    assert "infinite where one expert has all the weight" in run.no_bound_reason
