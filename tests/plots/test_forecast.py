import numpy as np
import pytest

import marketmix as mm


def drawn(ax):
    """The heights of the forecast and of the outcomes."""
    return [np.asarray(line.get_ydata()).tolist() for line in ax.lines]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def extent(band):
    heights = np.concatenate([path.vertices[:, 1] for path in band.get_paths()])
    return heights.min(), heights.max()


def stores():
    """The forecast spells out the unit, the horizon and the time. Unit 3 lacks an outcome."""
    time, unit, horizon = np.array(list(np.ndindex(4, 3, 2))).T + 1
    horizon = 3 - horizon
    numbers = 100.0 * unit + 10 * horizon + time
    observed = np.where((unit == 3) & (time == 4), np.nan, numbers + 0.5)
    return mm.Forecasts(numbers[:, None], observed, time=time, unit=unit, horizon=horizon)


@pytest.mark.parametrize(
    ("choice", "title", "start", "outcomes"),
    [
        ({}, "unit 2, horizon 1", 211, 4),
        ({"horizon": 2}, "unit 2, horizon 2", 221, 4),
        ({"unit": "3"}, "unit 3, horizon 1", 311, 3),
    ],
)
def test_one_line_is_chosen_and_named(choice, title, start, outcomes):
    for result in (mm.replay(stores(), "average"), mm.compare(stores(), ["average"])):
        ax = result.plot_forecast(**choice)
        assert ax.get_title("left") == f"Forecast of average, {title}"
        line = start + np.arange(4)
        assert drawn(ax) == [line.tolist(), (line + 0.5)[:outcomes].tolist()]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"unit": 9}, "Unknown unit 9.* Valid: 1, 2, 3"),
        ({"series": "a"}, "have no series"),
        ({"outcome": "yes"}, "Only probabilities"),
        ({"last": 0}, "last must be"),
    ],
)
def test_a_choice_that_the_table_lacks_is_refused(choice, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.replay(stores()).plot_forecast(**choice)


def test_bands_come_from_the_levels():
    levels = [0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975]
    forecasts = mm.Forecasts([[levels]] * 3, [0.1, 0.2, 0.3], quantiles=levels)
    ax = mm.replay(forecasts, "average").plot_forecast()
    assert legend(ax) == ["forecast", "50% interval", "80% interval", "95% interval", "outcome"]
    assert list(map(extent, ax.collections)) == [(0.25, 0.75), (0.1, 0.9), (0.025, 0.975)]
    assert drawn(ax)[0] == [0.5] * 3


def test_bands_of_samples_are_the_usual_ones_that_there_are_enough_draws_for():
    draws = np.random.default_rng(0).normal(size=12)
    forecasts = mm.Forecasts([[draws]] * 2, [0, 9], kind="samples")
    comparison = mm.compare(forecasts, ["median"])
    ax = comparison.plot_forecast()
    assert legend(ax)[1:-1] == ["50% interval", "80% interval", "90% interval"]
    assert extent(ax.collections[1]) == pytest.approx(
        np.quantile(draws, [0.1, 0.9], method="hazen")
    )
    row = comparison.breakdown().row(0, named=True)
    assert (row["bias"], row["coverage_80"]) == pytest.approx((np.median(draws) - 4.5, 0.5))


def test_a_long_run_shows_its_last_rounds_and_says_so():
    run = mm.replay(mm.Forecasts(np.arange(400.0)[:, None], [*range(398), None, None]), "average")
    ax = run.plot_forecast()
    assert drawn(ax) == [list(range(248, 400)), list(range(248, 398))]
    assert "the last 152 of 400" in ax.get_title("left")
    assert ax.lines[0].get_xdata()[[0, -1]].tolist() == [249, 400]
    assert drawn(run.plot_forecast(last=1000))[0] == list(range(400))


def test_rounds_that_share_a_time_are_not_averaged():
    forecasts = mm.Forecasts([[1], [5], [2], [8]], [1, 2, 3, 4], time=[2, 2, 1, 1])
    assert drawn(mm.replay(forecasts, "average").plot_forecast())[0] == [2, 8, 1, 5]


def test_a_backtest_without_horizons_shows_one_step_of_its_paths():
    origin, step = np.array(list(np.ndindex(4, 3))).T
    forecasts = mm.Forecasts(
        step[:, None] + 5, step + 5, time=origin, resolved=origin + step + 1, series=0 * step
    )
    ax = mm.compare(forecasts, ["median"]).plot_forecast(horizon=3)
    assert drawn(ax)[0] == [7] * 4


def test_many_chances_are_drawn_as_means():
    chances = np.repeat([0.2, 0.9], 200)
    forecasts = mm.Forecasts(chances[:, None], np.arange(400) % 5 == 0)
    run = mm.replay(forecasts, "average")
    line, dots = drawn(run.plot_forecast())
    assert (line, dots) == (pytest.approx(chances[::10]), pytest.approx([0.2] * 40))
    assert drawn(run.plot_forecast(outcome="no", last=2)) == [pytest.approx([0.1] * 2), [1, 1]]


@pytest.mark.parametrize(("asked", "shown"), [(None, [50, 80, 95]), ([90], [90])])
def test_numbers_have_the_intervals_asked_for_or_else_the_usual_ones(asked, shown):
    table = np.random.default_rng(0).normal(size=(60, 3))
    forecasts = mm.Forecasts(table[:, 1:], table[:, 0])
    expected = mm.replay(forecasts, "mlpol", intervals=shown).intervals
    for make in (mm.replay, mm.compare):
        ax = make(forecasts, "mlpol", intervals=asked).plot_forecast()
        assert legend(ax)[1:-1] == [f"{each}% interval" for each in shown]
        for band, ends in zip(ax.collections, expected.values(), strict=True):
            assert extent(band) == (np.nanmin(ends), np.nanmax(ends))
            assert band.get_paths()[0].vertices[:, 0].min() == np.isnan(ends[:, 0]).sum() + 1


def test_outcomes_that_equal_a_quantile_are_a_band_in_its_calibration():
    forecasts = mm.Forecasts([[[0, 3]]] * 4, [0, 0, 2, 4], quantiles=[0.25, 0.75])
    ax = mm.replay(forecasts, "average").plot_calibration()
    corners = {*map(tuple, ax.collections[0].get_paths()[0].vertices)}
    assert corners == {(0.25, 0), (0.25, 0.5), (0.75, 0.75)}
