"""Samples: scored by the CRPS, and written as the models' own trajectories."""

import itertools
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hub_checks import failures, rows_of
from numpy.testing import assert_allclose
from small_hub import COLUMNS, DATES, configure, edit, file_of, later, task, write

import marketmix as mm

OUT = Path("out/2025-01-18-marketmix-combined.csv")
MODELS = ["a-model", "b-model", "c-model"]
PLACES = ["01", "US"]


def ask(hub, targets=("cases",), compound=("reference_date", "target", "location"), **limits):
    """Make the hub take only samples, with no models yet."""
    group = task("cases", "sample", None)
    group["task_ids"]["target"]["optional"] = list(targets)
    group["task_ids"]["horizon"]["optional"] = [0, 1, 2]
    group["target_metadata"] = [task(name, "", None)["target_metadata"][0] for name in targets]
    params = {"type": "integer", "min_samples_per_task": 12, "max_samples_per_task": 12} | limits
    params |= {"compound_taskid_set": list(compound)} if compound else {}
    value = {"type": "integer", "minimum": 0}
    group["output_type"] = {"sample": {"output_type_id_params": params, "value": value}}
    configure(hub, lambda round: round.update(model_tasks=[group]))
    for path in hub.glob("model-output/*/*"):
        path.unlink()


def submit(hub, model, draws, horizons=(0, 1, 2), id_by=("location",), targets=("cases",)):
    """A value's digits give its model, draw, place and horizon. The rows are in no order."""
    for date in DATES:
        rows = []
        for target, ahead, place, draw in itertools.product(
            targets, horizons, PLACES, range(draws)
        ):
            ids = dict(zip(COLUMNS, [date, target, ahead, place, later(date, ahead)], strict=True))
            value = int(f"{MODELS.index(model) + 1}{draw:02}{PLACES.index(place)}{ahead}")
            name = "_".join([*(str(ids[each]) for each in id_by), str(draw)])
            rows.append(ids | {"output_type": "sample", "output_type_id": name, "value": value})
        shuffled = pl.DataFrame(rows).sample(fraction=1, shuffle=True, seed=draws)
        write(file_of(hub, model, date), shuffled.write_csv())


def drawn(path=OUT):
    """How many trajectories each place has from each model, having checked that each is whole."""
    samples = defaultdict(list)
    for row in rows_of(path):
        assert row["value"][3:] == f"{PLACES.index(row['location'])}{row['horizon']}"
        samples[row["location"], row["output_type_id"]].append(row["value"][:3])
    assert all(len(set(each)) == 1 for each in samples.values())
    shares = Counter((place, own[0][0]) for (place, _), own in samples.items())
    return {place: [shares[place, model] for model in "123"] for place in PLACES}


def combine(cli, hub, *words):
    done = cli("combine", hub, "-o", "out", "--rule", "average", *words)
    return " ".join((done.stdout + done.stderr).split())


def test_each_models_crps_is_that_of_its_own_draws(hub):
    ask(hub)
    submit(hub, "a-model", 4)
    submit(hub, "b-model", 12)
    edit(hub, "target-data/*", lambda text: text.replace("30.5", "10250"))
    forecasts = mm.read_hub(hub, horizon=0).select([0])
    assert (forecasts.kind, forecasts.space.width) == ("samples", 12)
    run = mm.replay(forecasts, "average")
    for expert, draws in enumerate([10000 + 100 * np.arange(4), 20000 + 100 * np.arange(12)]):
        crps = np.abs(draws - 10250).mean() - np.abs(draws - draws[:, None]).mean() / 2
        assert_allclose(run.total_loss - run.regret[expert], crps)
    assert mm.compare(forecasts)["average"].loss.name == "crps"


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_the_average_takes_as_many_from_each_model_whatever_its_draws(hub, cli, form):
    ask(hub)
    configure(hub, lambda round: round.update(file_format=[form]))
    for model, draws in zip(MODELS, (2, 4, 40), strict=True):
        submit(hub, model, draws)
    said, path = combine(cli, hub), OUT.with_suffix(f".{form}")
    assert "mixed by the weights of average" in said
    assert "Warning" not in said
    assert drawn(path) == {"01": [4, 4, 4], "US": [4, 4, 4]}
    assert {row["value"][1:3] for row in rows_of(path) if row["value"][0] == "3"} == {
        *("05", "15", "25", "35")
    }
    assert not failures(hub, path)
    first = rows_of(path)
    combine(cli, hub)
    assert rows_of(path) == first


@pytest.mark.parametrize("rule", ["auto", "mlpol"])
def test_shares_follow_the_weights_that_were_learnt(hub, cli, rule):
    ask(hub, min_samples_per_task=100, max_samples_per_task=100)
    for model in MODELS:
        submit(hub, model, 5)
    edit(hub, "target-data/*", lambda text: text.replace("30.5", "30200"))
    forecasts = mm.read_hub(hub)
    run = mm.replay(forecasts, rule)
    mm.write_hub("out", forecasts, run, hub=hub)
    for place, shares in drawn().items():
        is_last = (forecasts.time == forecasts.time.max()) & (forecasts.unit == place)
        assert np.abs(shares - 100 * run.weights[is_last].mean(axis=0)).max() < 1
        assert shares[2] > shares[0]
    written = OUT.read_text()
    said = combine(cli, hub, "--rule", rule)
    assert ("not what its backtest scored" in said) == (rule == "mlpol")
    assert OUT.read_text() == written


def test_coarser_trajectories_are_cut_and_finer_ones_are_not_joined(hub, cli):
    ask(hub)
    submit(hub, "a-model", 6, id_by=())
    submit(hub, "b-model", 6, id_by=("location", "horizon"))
    submit(hub, "c-model", 6)
    assert "Drew no samples from b-model" in combine(cli, hub)
    assert drawn() == {"01": [6, 0, 6], "US": [6, 0, 6]}
    assert not failures(hub, OUT)


@pytest.mark.parametrize(
    ("short", "required", "horizons", "shares"),
    [(1, None, "012", [0, 6, 6]), (2, None, "01", [4, 4, 4]), (2, [2], "012", [0, 0, 12])],
)
def test_every_trajectory_has_the_same_horizons(hub, cli, short, required, horizons, shares):
    ask(hub)
    configure(hub, lambda x: x["model_tasks"][0]["task_ids"]["horizon"].update(required=required))
    for number, model in enumerate(MODELS):
        submit(hub, model, 6, horizons=(0, 1) if number < short else (0, 1, 2))
    assert ("Left out the samples of 2 tasks" in combine(cli, hub)) == (horizons == "01")
    assert {row["horizon"] for row in rows_of(OUT)} == set(horizons)
    assert drawn() == {"01": shares, "US": shares}
    assert not failures(hub, OUT)


def test_with_no_whole_trajectory_nothing_is_written(hub, cli):
    ask(hub)
    submit(hub, "a-model", 6, id_by=("location", "horizon"))
    assert "too few models have whole ones" in combine(cli, hub)
    assert not OUT.exists()


@pytest.mark.parametrize("value", ["-1", "10001.5", "NA"])
def test_a_trajectory_that_the_hub_would_refuse_is_not_drawn(hub, cli, value):
    ask(hub)
    submit(hub, "a-model", 2)
    edit(hub, "model-output/*/*", lambda text: text.replace(",10001\n", f",{value}\n"))
    combine(cli, hub)
    assert {row["value"][:3] for row in rows_of(OUT) if row["location"] == "01"} == {"101"}
    assert not failures(hub, OUT)


def test_a_draw_given_twice_counts_once_unless_its_values_differ(hub):
    ask(hub)
    submit(hub, "a-model", 3)
    submit(hub, "b-model", 3)
    before, path = mm.read_hub(hub).to_array(), file_of(hub, "a-model")
    pl.read_csv(path, infer_schema=False).reverse().write_parquet(path.with_suffix(".parquet"))
    assert_allclose(mm.read_hub(hub).to_array(), before)
    path.write_text(path.read_text().replace(",10000\n", ",7\n"))
    before[0, 0] = np.nan
    assert_allclose(mm.read_hub(hub).to_array(), before)


@pytest.mark.parametrize(
    ("limits", "count"),
    [
        ({"min_samples_per_task": 1, "max_samples_per_task": 50}, 10),
        (
            {
                "type": "character",
                "max_length": 2,
                "min_samples_per_task": 200,
                "max_samples_per_task": 200,
            },
            200,
        ),
    ],
)
def test_counts_and_ids_are_within_the_limits_when_each_task_stands_alone(hub, cli, limits, count):
    ask(hub, compound=None, **limits)
    submit(hub, "a-model", 5, id_by=("location", "horizon"))
    submit(hub, "b-model", 5)
    combine(cli, hub)
    assert len({row["output_type_id"] for row in rows_of(OUT)}) == 6 * count
    assert not failures(hub, OUT)


def test_a_second_target_takes_other_ids_and_the_same_count(hub, cli):
    ask(hub, targets=["cases", "deaths"], min_samples_per_task=1, max_samples_per_task=50)
    submit(hub, "a-model", 4, targets=["cases", "deaths"])
    submit(hub, "b-model", 4)
    for target in ("cases", "deaths"):
        combine(cli, hub, "--target", target)
    assert Counter(row["target"] for row in rows_of(OUT)) == {"cases": 48, "deaths": 48}
    assert not failures(hub, OUT)


def test_trajectories_that_span_targets_are_drawn_together_or_not_at_all(hub, cli):
    ask(hub, targets=["cases", "deaths"], compound=["reference_date", "location"])
    for model in MODELS:
        submit(hub, model, 7, targets=["cases", "deaths"])
    combine(cli, hub)
    assert drawn() == {"01": [4, 4, 4], "US": [4, 4, 4]}
    assert not failures(hub, OUT)
    written = OUT.read_text()
    for words in (["--target", "cases"], ["--horizon", "1"]):
        assert "span both those and these" in combine(cli, hub, *words)
    assert OUT.read_text() == written


def test_a_rule_without_weights_is_refused_and_so_are_bare_predictions(hub, cli):
    ask(hub)
    submit(hub, "a-model", 3)
    assert "median gives no weights. Use a rule such as average" in combine(
        cli, hub, "--rule", "median"
    )
    forecasts = mm.read_hub(hub)
    with pytest.raises(mm.MarketmixError, match="such as average"):
        mm.write_hub("out", forecasts, mm.replay(forecasts, "median"), hub=hub)
    with pytest.raises(mm.MarketmixError, match="Give the run itself"):
        mm.write_hub("out", forecasts, mm.replay(forecasts).predictions, hub=hub)
    assert not OUT.exists()


def test_a_state_draws_by_its_weights_once(hub, cli):
    ask(hub)
    for model in MODELS:
        submit(hub, model, 4)
    combine(cli, hub, "--state", "state", "--reference-date", DATES[1])
    combine(cli, hub, "--state", "state")
    assert "predicted this round before" in combine(cli, hub, "--state", "state")
    assert drawn() == {"01": [4, 4, 4], "US": [4, 4, 4]}


def test_optional_samples_are_read_only_when_asked_for(hub, cli):
    sample = {"output_type_id_params": {"type": "integer"}, "value": {"type": "double"}}
    configure(hub, lambda round: round["model_tasks"][1]["output_type"].update(sample=sample))
    submit(hub, "a-model", 3, horizons=(0, 1))
    assert mm.read_hub(hub, target="cases").kind == "quantiles"
    for words, types in [([], set()), (["--output-type", "sample"], {"sample"})]:
        combine(cli, hub, *words)
        assert {row["output_type"] for row in rows_of(OUT)} == {"pmf", "quantile", *types}


def test_ids_that_version_2_lists_are_used_in_every_place(hub, cli):
    ask(hub)
    listed = {"output_type_id": {"required": [1, 2, 3, 4]}, "value": {"type": "integer"}}
    configure(hub, lambda round: round["model_tasks"][0]["output_type"].update(sample=listed))
    for model in MODELS[:2]:
        submit(hub, model, 4, id_by=())
    combine(cli, hub)
    assert drawn() == {"01": [2, 2, 0], "US": [2, 2, 0]}
    assert len({(row["output_type_id"], row["value"][:3]) for row in rows_of(OUT)}) == 4
    assert not failures(hub, OUT)


def test_one_model_with_far_too_many_draws_does_not_widen_all_the_rest(hub):
    ask(hub)
    submit(hub, "a-model", 1001, horizons=[0])
    forecasts = mm.read_hub(hub)
    assert forecasts.space.width == 1000
    assert "some have up to 1,001" in " ".join(forecasts.notes)


def test_autos_backtest_scores_the_mixture_that_is_written_though_every_model_is_too_high(hub):
    ask(hub, min_samples_per_task=600, max_samples_per_task=600)
    for model in MODELS:
        submit(hub, model, 50)
    forecasts = mm.read_hub(hub, horizon=0)
    run, stream = mm.replay(forecasts), mm.Stream()
    mm.write_hub("out", forecasts, run, hub=hub)
    written = [float(row["value"]) for row in rows_of(OUT) if row["location"] == "01"]
    is_last = (forecasts.time == forecasts.time.max()) & (forecasts.unit == "01")
    scores = [mm.losses.CRPS().value(x, 30) for x in (written, run.predictions[is_last][0])]
    assert_allclose(*scores, rtol=0.005)
    stream.feed(forecasts.select(forecasts.time < forecasts.time.max()))
    stream.save("state")
    assert_allclose(mm.Stream.load("state").feed(forecasts).predictions, run.predictions)
