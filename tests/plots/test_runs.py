import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure

import marketmix as mm
from marketmix._contracts.space import Space
from marketmix._report.plots.timeline import Timeline
from marketmix._report.plots.weights import plot_differences

DAYS = np.datetime64("2024-01-01", "us") + np.arange(80) * np.timedelta64(1, "D")


def game(rounds=80, experts=4, absent=0.0):
    """Binary forecasts, outcomes, and each expert's log loss."""
    random = np.random.default_rng(0)
    chances = random.uniform(0.05, 0.95, (rounds, experts))
    chances[:, 1:][random.random((rounds, experts - 1)) < absent] = np.nan
    table, observed = np.stack([chances, 1 - chances], -1), random.integers(2, size=rounds)
    return table, observed, -np.log(table[np.arange(rounds), :, observed])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def curves(ax):
    """Every line but the one at zero."""
    return ax.lines[1:]


def test_regret_is_the_largest_so_far_among_experts_seen_in_time_order(ax):
    table, observed, losses = game(absent=0.5)
    trust = np.random.default_rng(1).uniform(0.2, 1, losses.shape)
    rows = np.random.default_rng(2).permutation(80)
    forecasts = mm.Forecasts(table[rows], observed[rows], time=DAYS[rows], confidence=trust[rows])
    run = mm.replay(forecasts, "bayes")
    regrets = np.nancumsum(trust * (run.losses[rows.argsort(), None] - losses), axis=0)
    regrets[np.cumsum(~np.isnan(losses), axis=0) == 0] = -np.inf
    assert run.plot_regret(ax) is ax
    np.testing.assert_array_equal(curves(ax)[0].get_xdata(), DAYS)
    np.testing.assert_allclose(curves(ax)[0].get_ydata(), regrets.max(1), atol=1e-12)


def test_the_bound_is_that_of_the_expert_with_the_largest_regret(ax):
    table, observed, losses = game()
    prior = np.array([0.1, 0.2, 0.3, 0.4])
    mm.replay(mm.Forecasts(table, observed), "bayes", prior=prior).plot_regret(ax)
    regret, bound = (line.get_ydata() for line in curves(ax))
    np.testing.assert_allclose(bound, -np.log(prior[losses.cumsum(0).argmin(1)]))
    assert (regret <= bound).all()


def test_loss_is_against_equal_weights_whatever_the_prior_and_skips_open_rounds(ax):
    table, observed, losses = game()
    forecasts = mm.Forecasts(table, [*observed[:70], *[None] * 10])
    run = mm.replay(forecasts, "bayes", prior=[1, 2, 3, 4])
    run.plot_loss(ax)
    extra = run.losses + np.log(np.exp(-losses).mean(1))
    np.testing.assert_allclose(curves(ax)[0].get_ydata(), extra[:70].cumsum())


def test_series_that_share_a_date_share_a_point(ax):
    table, observed, losses = game()
    forecasts = mm.Forecasts(
        table, observed, time=np.tile(DAYS[:40], 2), series=np.arange(80) // 40
    )
    run = mm.replay(forecasts, "bayes")
    run.plot_regret(ax)
    daily = (run.losses[:, None] - losses).reshape(2, 40, 4).sum(0)
    regret, bound = (line.get_ydata() for line in curves(ax))
    np.testing.assert_allclose(regret, daily.cumsum(0).max(1))
    np.testing.assert_allclose(bound, 2 * np.log(4))


@pytest.mark.parametrize(("step", "label"), [(1, "Date"), (-1, "Round")])
def test_rounds_named_by_rising_dates_have_a_date_axis(ax, step, label):
    forecasts = mm.Forecasts(*game()[:2], rounds=DAYS[::step].astype("datetime64[D]").astype(str))
    assert mm.replay(forecasts, "bayes").plot_loss(ax).get_xlabel() == label


@pytest.mark.parametrize("plot", ["plot_loss", "plot_regret"])
def test_an_infinite_loss_ends_a_line_and_is_marked(ax, plot):
    table, observed, _ = game(experts=2)
    table[10, 0] = table[50, 1] = [0, 1]
    observed[[10, 50]] = 0
    getattr(mm.replay(mm.Forecasts(table, observed), "bayes"), plot)(ax)
    line, mark = curves(ax)[:2]
    assert (line.get_xdata()[-1], mark.get_xdata()[0]) == (50, 51)
    assert "bayes (infinite loss at ▲)" in legend(ax)


def test_a_long_line_keeps_its_one_spike(ax):
    table = np.tile([1.0, 1.0], (200_000, 1))
    table[123_456], table[123_457] = [11, -9], [1, 21]
    forecasts = mm.Forecasts(table, np.ones(200_000))
    mm.replay(forecasts, "average", prior=[1, 0]).plot_loss(ax)
    drawn = curves(ax)[0].get_ydata()
    assert len(drawn) < 2100
    assert (drawn.max(), drawn[-1]) == (100, 0)


def test_weights_stack_the_leaders_under_the_others(ax):
    table, observed, _ = game(experts=400, absent=0.9)
    run = mm.replay(mm.Forecasts(table, observed), "bayes")
    run.plot_weights(ax)
    assert legend(ax)[7:] == ["393 others, together"]
    corners = ax.collections[0].get_paths()[0].vertices
    assert corners[:, 1].max() == pytest.approx(run.weights[:, int(legend(ax)[0])].max())
    assert ax.collections[-1].get_paths()[0].vertices[:, 1].max() == pytest.approx(1)


def test_weights_of_a_vast_pool_need_no_dense_table(ax):
    rounds = np.arange(100_000)
    forecasts = mm.Forecasts.from_rows(
        rounds, rounds, np.ones(100_000), np.ones(100_000), space=Space(), experts=100_000
    )
    mm.replay(forecasts, "average").plot_weights(ax)
    assert legend(ax)[-1] == "99,993 others, together"


def test_negative_weights_are_lines(ax):
    table = np.random.default_rng(0).normal(size=(50, 2))
    run = mm.replay(mm.Forecasts(table, table @ [2, -1]), "ridge")
    run.plot_weights(ax)
    np.testing.assert_allclose([line.get_ydata() for line in curves(ax)], run.weights.T)
    assert ax.get_ylim()[0] < -0.9


def test_calibration_counts_how_often_each_probability_came_true(ax):
    table = [[[0.1, 0.9]]] * 20 + [[[0.7, 0.3]]] * 21
    observed = [0] * 5 + [1] * 15 + [0] * 10 + [1] * 10 + [None]
    mm.replay(mm.Forecasts(table, observed), "average").plot_calibration(ax)
    np.testing.assert_allclose(ax.lines[1].get_xydata(), [[0.1, 0.25], [0.7, 0.5]])


def test_calibration_of_quantiles_is_their_coverage(ax):
    forecasts = mm.Forecasts([[[1, 3]]] * 4, [0, 2, 3, 4], quantiles=[0.1, 0.9])
    mm.replay(forecasts, "average").plot_calibration(ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.1, 0.25], [0.9, 0.75]])


def test_calibration_of_numbers_is_observed_against_predicted(ax):
    mm.replay(mm.Forecasts([[1, 3], [4, 6]], [7, 8]), "average").plot_calibration(ax)
    np.testing.assert_allclose(ax.collections[0].get_offsets(), [[2, 7], [5, 8]])


def test_labels_stay_text(ax):
    names = ["$\\frac$", "_hidden", "a\x1b[31m\n", "\U0010fffd", "x" * 5000 + "end"]
    mm.replay(mm.Forecasts(*game(experts=5)[:2], experts=names), "average").plot_weights(ax)
    assert legend(ax)[:4] == ["$\\frac$", "_hidden", "a\\x1b[31m\\n", "\\U0010fffd"]
    assert legend(ax)[4] == "x" * 14 + "…" + "x" * 11 + "end"


def test_without_outcomes_only_weights_are_plotted(ax):
    run = mm.replay(mm.Forecasts([[1, 2]], [None]), "average")
    assert legend(run.plot_weights(ax)) == ["0", "1"]
    with pytest.raises(mm.MarketmixError, match="No round has an outcome"):
        run.plot_regret()


def test_a_comparison_joins_identical_rules_and_keeps_each_rule_s_colour():
    table, observed, _ = game()
    official = np.where(np.arange(80)[:, None] < 30, table[:, 0], np.nan)
    forecasts = mm.Forecasts(table, observed, benchmarks={"official": official})
    result = mm.compare(forecasts, ["bayes", "aa", "auto"])
    log, brier = Figure().subplots(2)
    assert legend(result.plot_loss(log))[1:3] == ["bayes = aa", "auto"]
    assert legend(log)[-1] == "benchmark: official (30 rounds)"
    assert legend(result.plot_regret(brier, loss="brier"))[2:4] == ["auto", "bound for aa"]
    assert (
        log.lines[2].get_color()
        == next(line for line in brier.lines[::-1] if line.get_linestyle() == "-").get_color()
    )
    with pytest.raises(mm.MarketmixError, match="not among the losses"):
        result.plot_loss(loss="spherical")


def test_every_view_s_marks_lie_on_the_posterior(ax):
    table, observed, losses = game(experts=2)
    result = mm.equivalence(mm.Forecasts(table, observed))
    result.plot_overlay(ax)
    assert legend(ax)[:4] == ["GAA", "market", "Bayes", "Kelly bettors"]
    likelihoods = np.exp(losses - losses.cumsum(0))[:, result.leaders]
    posterior = likelihoods / likelihoods.sum(1, keepdims=True)
    assert len(ax.lines) == 8
    for position, line in enumerate(ax.lines):
        np.testing.assert_allclose(line.get_ydata(), posterior[line.get_xdata() - 1, position % 2])


def test_an_infinite_difference_reaches_the_top_of_its_plot(ax):
    timeline = Timeline(None, np.ones(4, bool))
    plot_differences(ax, timeline, np.array([0, 1e-12, np.inf, np.nan]))
    assert list(ax.lines[0].get_ydata()[1:]) == [1e-12, ax.get_ylim()[1]]


def test_matplotlib_is_loaded_only_to_draw_and_its_settings_stay():
    script = """
import sys, marketmix as mm
result = mm.compare(mm.Forecasts([[1, 2], [2, 3]], [1, 2]), "mlpol")
assert "matplotlib" not in sys.modules
import matplotlib.pyplot
matplotlib.get_backend()
before = dict(matplotlib.rcParams)
assert result.plot_loss().figure is matplotlib.pyplot.gcf()
assert dict(matplotlib.rcParams) == before
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
