import numpy as np
import pytest

import marketmix as mm
from marketmix._report.plots.labels import names

LONG = [f"the forecasts that were made by $team_{x}$ in the year before last" for x in "ABC"]


def legend(ax):
    return [" ".join(text.get_text().split()) for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("plot", ["plot_loss", "plot_regret"])
def test_rules_that_differ_in_the_middle_of_their_specs_are_told_apart(ax, plot):
    rules = [f"gaa(entropy=tsallis(alpha={x}), eta=0.1234567890123456)" for x in (0.5, 0.6)]
    getattr(mm.compare(mm.demo_forecasts(), rules, "log"), plot)(ax)
    assert len(set(legend(ax))) == len(legend(ax))
    assert all(any(f"alpha={x}" in label for label in legend(ax)) for x in (0.5, 0.6))


@pytest.mark.parametrize("plot", ["plot_profit", "plot_price_error", "plot_subsidy", "plot_fee"])
def test_makers_that_differ_in_the_middle_of_their_specs_are_told_apart(ax, plot):
    makers = [
        f"product([0.1, 0.1, 0.1, {x}, 0.1, 0.1, 0.1, 0.1])" for x in ("0.1, 0.2", "0.2, 0.1")
    ]
    getattr(mm.simulate(makers=makers, outcomes=9, runs=2), plot)(ax)
    ticks = [" ".join(text.get_text().split()) for text in ax.get_yticklabels()]
    first, second = ticks if plot == "plot_profit" else legend(ax)
    assert "0.1, 0.2" in first
    assert first != second


@pytest.mark.parametrize("plot", ["weights", "overlay", "calibration", "prices", "tracking"])
def test_long_names_of_experts_and_outcomes_keep_what_differs(ax, plot):
    table = np.random.default_rng(0).dirichlet(np.ones(3), (30, 3))
    forecasts = mm.Forecasts(table, LONG * 10, experts=LONG, outcomes=LONG)
    {
        "weights": lambda: mm.replay(forecasts, "bayes").plot_weights(ax),
        "overlay": lambda: mm.equivalence(forecasts).plot_overlay(ax),
        "calibration": lambda: mm.replay(forecasts, "bayes").plot_calibration(ax),
        "prices": lambda: mm.Market(LONG).plot_prices(ax),
        "tracking": lambda: mm.simulate(outcomes=LONG, runs=1).plot_prices(ax),
    }[plot]()
    assert all(any(f"$team_{x}$" in label for label in legend(ax)) for x in "ABC")
    assert not any(text.get_parse_math() for text in ax.get_legend().get_texts())


@pytest.mark.parametrize(
    "labels",
    [
        [f"{'x' * 99}{a}{'y' * 99}{b}{'z' * 99}" for a in "ab" for b in "cd"],
        [f"\U0010fffd\U0010fffd\U0010fffd{x}\U0010fffd\U0010fffd\U0010fffd" for x in "ab"],
        ["x" * 100, "x" * 101, "x" * 5000],
        ["x" * (20 * at) + "y" + "x" * (400 - 20 * at) for at in range(14)],
        [1, "1", "\t", "\\t"],
    ],
    ids=["two differences", "spelt out", "lengths", "many differences", "the same text"],
)
def test_names_are_always_distinct_and_short(labels):
    shown = names(labels)
    assert len(set(shown)) == len(labels)
    assert max(map(len, shown)) <= 64


def test_long_specs_leave_room_for_a_narrow_plot(ax):
    ax.figure.set_size_inches(4.4, 4.8)
    rules = [f"gaa(entropy=tsallis(alpha={x}), eta=0.0001234567890123456)" for x in (0.5, 0.6)]
    mm.compare(mm.demo_forecasts(), rules, "log").plot_regret(ax)
    ax.figure.draw_without_rendering()
    assert ax.get_position().width > 0.7
    assert ax.get_legend().get_window_extent().x1 <= ax.figure.bbox.x1


@pytest.mark.parametrize("plot", ["plot_price_error", "plot_subsidy", "plot_fee"])
def test_makers_with_one_name_each_keep_a_line(ax, plot):
    getattr(mm.simulate(makers=["shannon", "shannon"], runs=2), plot)(ax)
    assert legend(ax) == ["shannon #1", "shannon #2"]
