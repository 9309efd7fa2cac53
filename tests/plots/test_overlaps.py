import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb

import marketmix as mm
from marketmix._report.plots.canvas import COLOURS
from marketmix._report.plots.timeline import Timeline
from marketmix._report.plots.totals import Key, Regret, plot_losses, plot_regrets


def seen(ax, across=None, up=None):
    """The places in `COLOURS` of those that show in the picture, within these limits."""
    ax.figure.set_dpi(200)
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    corners = np.transpose([across or ax.get_xlim(), up or ax.get_ylim()])
    (left, low), (right, high) = ax.transData.transform(corners).astype(int)
    pixels = np.asarray(canvas.buffer_rgba())[::-1][low:high, left:right, :3] / 255
    return [
        at for at, each in enumerate(COLOURS) if (abs(pixels - to_rgb(each)).max(2) < 0.02).any()
    ]


@pytest.mark.parametrize("trades", [0, 3, 3000])
def test_seven_outcomes_at_one_price_all_show(ax, trades):
    market = mm.Market(7)
    market.trade_many([0] * trades, [0.01] * trades)
    assert seen(market.plot_prices(ax)) == list(range(7))


def test_prices_share_a_line_only_while_they_are_equal(ax):
    market = mm.Market(3)
    market.buy(0, 100), market.buy(1, 50), market.buy(0, 1)
    market.plot_prices(ax)
    assert seen(ax, (0.1, 0.9), (0.32, 0.35)) == [0, 1, 2]
    assert seen(ax, (1.1, 1.9), (0.2, 0.23)) == [1, 2]
    assert seen(ax, (2.1, 2.9), (0.17, 0.2)) == [2]


def test_lines_that_never_meet_are_left_alone(ax):
    rules = {Key(str(at), at): np.full(50, at + 1.0) for at in range(2)}
    plot_losses(ax, Timeline(None, np.ones(50, bool)), "log", np.zeros(50), rules, {})
    assert not ax.collections


@pytest.mark.parametrize("plot", ["plot_price_error", "plot_subsidy", "plot_fee"])
def test_makers_that_do_alike_both_show(ax, plot):
    makers = ["quadratic", "tsallis(alpha=2)"]
    swept = {"fee": [0, 0.1]} if plot == "plot_fee" else {"subsidy": [10, 50]}
    assert seen(getattr(mm.simulate(makers=makers, runs=2, **swept), plot)(ax)) == [0, 1]


def test_equal_truths_and_equal_prices_all_show(ax):
    keys = {"outcomes": 3, "truth": [0.1, 0.1, 0.8], "traders": ["manipulator(2, 0.2)"]}
    mm.simulate(**keys, runs=1).plot_prices(ax)
    assert seen(ax, up=(0.09, 0.11)) == [0, 1]
    assert seen(ax, (8, 10), (0.38, 0.42)) == [0, 1]


def test_equal_weights_both_show(ax):
    table = np.random.default_rng(0).normal(size=(50, 2))[:, [0, 0, 1]]
    mm.replay(mm.Forecasts(table, table @ [1, 1, -1]), "ridge").plot_weights(ax)
    assert seen(ax) == [0, 1, 2]


def test_equal_regrets_and_equal_bounds_all_show(ax):
    regrets = [Regret(Key(str(at), at), np.linspace(0, 1, 50), np.full(50, 2.0)) for at in range(3)]
    plot_regrets(ax, Timeline(None, np.ones(50, bool)), "log", regrets)
    assert seen(ax, up=(0, 1)) == seen(ax, up=(1.9, 2.05)) == [0, 1, 2]


def test_equal_losses_both_show(ax):
    rules = {Key(str(at), at): np.ones(50) for at in range(2)}
    plot_losses(ax, Timeline(None, np.ones(50, bool)), "log", np.zeros(50), rules, {})
    assert seen(ax) == [0, 1]
