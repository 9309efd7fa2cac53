"""Who `compare` says did best. Outcomes are 0 throughout, so a forecast is its own error."""

import numpy as np
import pytest
from scipy.stats import gmean

import marketmix as mm

ROUNDS = 120


def errors(*sizes, seed=0):
    return np.random.default_rng(seed).normal(size=(ROUNDS, len(sizes))) * sizes


def compared(table, rules=("median",), hindsight=False, **details):
    names = list("abcde")[: table.shape[1]]
    forecasts = mm.Forecasts(table, np.zeros(len(table)), experts=names, kind="numbers", **details)
    return mm.compare(forecasts, rules, hindsight=hindsight)


def verdict_of(comparison):
    return comparison.to_json()["verdicts"][0]


def words(comparison):
    return " ".join(str(comparison).split())


def test_a_rule_that_beats_everything_is_named_with_what_its_test_compares():
    table = errors(1, 1, 1, 1, 9)
    comparison = compared(table)
    own, plain = (np.mean(pool(table, axis=1) ** 2) for pool in (np.median, np.mean))
    assert words(comparison).startswith(
        f"median did best, with mean square loss {own:.4f} against {plain:.4f} for the plain "
        "average. In mean loss, the lead of median over the plain average is more than noise"
    )


def test_an_expert_that_beats_every_rule_is_named_as_picked_in_hindsight():
    comparison = compared(errors(0.1, 1, 1, 1, 9))
    verdict = verdict_of(comparison)
    assert verdict["headline"].startswith("The expert a, picked in hindsight, did best")
    assert (verdict["best"], verdict["in_hindsight"]) == ("best expert: a", True)
    assert verdict["best_rule"] == "median"
    assert "median did best" not in words(comparison)
    assert "lead of the expert" not in words(comparison)


def test_a_blend_in_the_table_is_not_passed_over():
    verdict = verdict_of(compared(errors(1, 1, 1, 1, 9), hindsight=True))
    assert verdict["headline"].startswith("The best linear blend, picked in hindsight, did best")


def test_a_rule_that_only_equals_the_average_does_not_beat_it():
    verdict = verdict_of(compared(errors(1, 1)))
    assert verdict["best"] == "average"
    assert verdict["headline"].startswith("No rule beat the plain average")
    assert "median is identical to the average here." in words(compared(errors(1, 1)))
    assert "the best rule, the plain average" in verdict_of(compared(errors(0.1, 1)))["headline"]


@pytest.mark.parametrize(
    ("has", "factor", "best"),
    [(slice(0, 60), 2.0, "median"), (slice(60, None), 0.9, "benchmark: official")],
    ids=["worse on the easy rounds", "better on the hard rounds"],
)
def test_a_benchmark_is_judged_on_the_rounds_that_it_shares(has, factor, best):
    table = errors(1, 1, 1, 1, 9) * np.repeat([1, 100], 60)[:, None]
    official = np.full(ROUNDS, np.nan)
    official[has] = factor * np.median(table, axis=1)[has]
    verdict = verdict_of(compared(table, benchmarks={"official": official}))
    assert (verdict["best"], verdict["in_hindsight"]) == (best, False)
    assert ("did best on its 60 rounds" in verdict["headline"]) == (best != "median")


def test_a_benchmark_without_rounds_is_noted_and_cannot_win():
    comparison = compared(errors(1, 1, 1, 1, 9), benchmarks={"late": np.full(ROUNDS, np.nan)})
    assert verdict_of(comparison)["best"] == "median"
    assert "The benchmark late has no forecast of a resolved round." in words(comparison)
    assert "on the 0 rounds" not in words(comparison)


def test_nobody_did_best_if_each_was_beaten_on_some_shared_rounds():
    # The average is 0 and the median 1 in the first half, and they are 3 and 0 in the second.
    halves = [np.tile([[1, 1, -2], [1, -2, 1], [-2, 1, 1]], (20, 1))]
    halves.append(np.tile([[19, 0, -10], [0, -10, 19], [-10, 19, 0]], (20, 1)))
    official = np.repeat([0.5, np.nan], 60)
    verdict = verdict_of(compared(np.vstack(halves), benchmarks={"official": official}))
    assert (verdict["best"], verdict["beaten_by"]) == ("median", ["benchmark: official"])
    assert "did best" not in verdict["headline"]


def with_one_large_unit():
    """`a` is good only in the large unit, and `b` only in the five small ones."""
    unit = np.arange(ROUNDS) % 6
    sizes = np.where(unit[:, None] == 0, [200, 1000, 1000], [1, 0.2, 1])
    return errors(1, 1, 1) * sizes, unit


@pytest.mark.parametrize("role", ["unit", "series"])
def test_one_large_unit_does_not_decide_the_verdict_alone(role):
    table, unit = with_one_large_unit()
    found = compared(table, **{role: unit}).to_json()

    def scale_free(issued):
        return gmean(np.bincount(unit, issued**2) / np.bincount(unit, table.mean(axis=1) ** 2))

    figures = [row["scale_free_loss"] for row in (found["results"][0], *found["references"])]
    assert figures == pytest.approx([*map(scale_free, [np.median(table, axis=1), *table.T[:2]])])
    verdict = found["verdicts"][0]
    assert verdict["best"] == "best expert: a"
    assert verdict["scale_free_best"] == "best expert, scale-free: b"
    assert f"disagrees: when every {role} counts equally, the expert b" in verdict["headline"]


def test_a_unit_in_each_series_counts_on_its_own():
    table, unit = with_one_large_unit()
    found = compared(table, unit=unit % 2, series=unit // 2).to_json()
    issued = np.median(table, axis=1)
    ratios = np.bincount(unit, issued**2) / np.bincount(unit, table.mean(axis=1) ** 2)
    assert found["results"][0]["scale_free_loss"] == pytest.approx(gmean(ratios))


def test_a_benchmarks_scale_free_figure_is_on_its_own_rounds():
    table, unit = with_one_large_unit()
    official = np.where(np.arange(ROUNDS) < 50, table.mean(axis=1) / 2, np.nan)
    found = compared(table, unit=unit, benchmarks={"official": official}).to_json()
    assert found["references"][-1]["scale_free_loss"] == pytest.approx(0.25)


def test_units_without_loss_leave_the_scale_free_figure_finite():
    # The median's loss over the average's is 0/0, 0/1, 1/4 and 1/4.
    table = np.array([[0, 0, 0], [0, 0, 3], [1, 1, 4], [1, 4, 1]])
    comparison = compared(table, unit=list("wxyz"))
    assert comparison.to_frame()["scale_free_loss"][0] == pytest.approx(gmean([0.01, 0.25, 0.25]))
    for note in ("leaves out 1 unit", "more than 100 times"):
        assert note in words(comparison)


def test_a_unit_that_is_missed_only_by_rounding_has_no_scale():
    table = np.array([[0.7] * 7, *[[1, 1, 1, 1, 1, 1, 8]] * 2])
    forecasts = mm.Forecasts(table, [np.nextafter(0.7, 1), 0, 0], unit=list("xyz"))
    assert mm.compare(forecasts, ["median"]).to_frame()["scale_free_loss"][0] == pytest.approx(0.25)


def test_without_units_there_is_no_scale_free_figure():
    comparison = compared(errors(1, 2, 3))
    assert comparison.to_frame()["scale_free_loss"].to_list() == [None, None]
    assert "cale-free" not in str(comparison)
