"""A cdf: read as the probabilities of intervals, and written as cumulative values."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from hub_checks import failures, rows_of
from numpy.testing import assert_allclose
from small_hub import COLUMNS, DATES, configure, edit, file_of, later, task, write

import marketmix as mm

OUT = Path("out/2025-01-18-marketmix-combined.csv")
CDFS = {"a-model": [0, 0.5, 1], "b-model": [0.2, 0.3, 0.6]}
NUMBERS, WEEKS = [2, 10, 10.5], ["52", "1", "2"]


def ask(hub, thresholds, listed=None):
    group = task("rate", "cdf", listed or thresholds)
    group["output_type"]["cdf"]["value"]["maximum"] = 1
    group["target_metadata"][0]["target_units"] = "count"
    configure(hub, lambda round: round.update(model_tasks=[group]))
    for (model, cdf), date in itertools.product(CDFS.items(), DATES):
        lines = [",".join([*COLUMNS, "output_type,output_type_id,value"])]
        for part, value in zip(thresholds[::-1], cdf[::-1], strict=True):
            lines.append(f"{date},rate,0,US,{date},cdf,{part},{value}")
        write(file_of(hub, model, date), "\n".join(lines))
    (hub / "target-data/oracle-output.csv").unlink()


def oracle(hub, thresholds, *steps):
    lines = ["target,target_end_date,location,output_type,output_type_id,oracle_value"]
    for date, step in zip(DATES, steps, strict=True):
        lines += [f"rate,{date},US,cdf,{x},{y}" for x, y in zip(thresholds, step, strict=True)]
    write(hub / "target-data/oracle-output.csv", "\n".join(lines))


@pytest.mark.parametrize(
    ("thresholds", "listed"),
    [(NUMBERS, [10, 2, 10.5]), (WEEKS, None), (["EW9", "EW10", "EW1"], None)],
)
def test_a_cdf_is_scored_by_its_squared_distance_from_the_oracles(hub, cli, thresholds, listed):
    ask(hub, thresholds, listed)
    steps = [1, 1, 1], [0, 0, 1], [0, 0, 0]
    oracle(hub, thresholds, *steps)
    forecasts = mm.read_hub(hub)
    assert_allclose(forecasts.to_array()[0], [[0, 0.5, 0.5, 0], [0.2, 0.1, 0.3, 0.4]])
    mean = np.mean([*CDFS.values()], axis=0)
    assert_allclose(mm.replay(forecasts, "average").losses, ((mean - steps) ** 2).sum(axis=1))
    assert "mean rps loss" in cli("compare", hub).stdout
    cli("combine", hub, "-o", "out", "--rule", "average")
    assert [row["output_type_id"] for row in rows_of(OUT)] == list(map(str, thresholds))
    assert_allclose([float(row["value"]) for row in rows_of(OUT)], mean)
    assert not failures(hub, OUT)


def test_figures_are_placed_in_each_release_and_a_threshold_ends_its_interval(hub):
    ask(hub, NUMBERS)
    figures = [(0, 1, 1.5), (0, 2, 10), (1, 2, 10.6), (2, 3, "NA")]
    lines = [f"{later(DATES[0], at, -3)},{DATES[week]},US,{value}" for week, at, value in figures]
    write(hub / "target-data/time-series.csv", "\n".join(["as_of,date,location,value", *lines]))
    forecasts = mm.read_hub(hub)
    assert forecasts.outcomes == ("up to 2", "(2, 10]", "(10, 10.5]", "above 10.5")
    assert_allclose(forecasts.observed, [1, 3, np.nan])
    # The second week saw 1.5, to which only b-model gave a chance.
    assert mm.replay(forecasts, "bayes").weights[1].tolist() == [0, 1]


def test_figures_cannot_be_placed_among_labels(hub):
    ask(hub, WEEKS)
    write(hub / "target-data/time-series.csv", f"date,location,value\n{DATES[0]},US,1")
    forecasts = mm.read_hub(hub)
    assert np.isnan(forecasts.observed).all()
    assert "only an oracle output can place" in " ".join(forecasts.notes)


def test_an_oracle_that_leaves_the_interval_in_doubt_gives_no_outcome(hub):
    ask(hub, NUMBERS)
    oracle(hub, NUMBERS, [0, "NA", 1], [1, 0, 1], ["NA", 0, 1])
    assert_allclose(mm.read_hub(hub).observed, [np.nan, np.nan, 2])


@pytest.mark.parametrize(("value", "is_absent"), [(0.4, True), (1.1, True), (1 + 1e-9, False)])
def test_a_cdf_that_falls_or_passes_1_is_absent_unless_by_rounding(hub, value, is_absent):
    ask(hub, NUMBERS)
    edit(hub, f"*/a-model/{DATES[0]}*", lambda text: text.replace("10.5,1", f"10.5,{value}"))
    assert np.isnan(mm.read_hub(hub).to_array()[0, 0]).all() == is_absent


def test_what_is_written_rises_within_0_and_1_whatever_was_predicted(hub):
    ask(hub, NUMBERS)
    mm.write_hub("out", mm.read_hub(hub), np.tile([0.5, -0.2, 1.5, 0], (3, 1)), hub=hub)
    assert [float(row["value"]) for row in rows_of(OUT)] == [0.25, 0.25, 1]


def test_a_state_carries_on_with_a_cdf(hub, cli):
    ask(hub, NUMBERS)
    oracle(hub, NUMBERS, [1, 1, 1], [0, 0, 1], [0, 0, 0])
    cli("combine", hub, "-o", "out")
    whole = [float(row["value"]) for row in rows_of(OUT)]
    OUT.unlink()
    for date in DATES:
        cli("combine", hub, "-o", "out", "--state", "state", "--reference-date", date)
    assert_allclose([float(row["value"]) for row in rows_of(OUT)], whole)
