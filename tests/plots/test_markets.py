from pathlib import Path

import numpy as np
import pytest

import marketmix as mm


def drawn_prices(ax):
    return np.array([line.get_ydata() for line in ax.lines]).T


@pytest.mark.parametrize("entropy", ["shannon", "quadratic", "tsallis(alpha=0.5)", "ls_lmsr"])
def test_prices_are_those_quoted_after_each_trade(ax, entropy):
    market = mm.Market(["a", "b", "c"], entropy, fee=0.01)
    quoted = [market.prices]
    for bundle in ([10, 0, 0], [0, 30, 5], [-4, 0, 0]):
        market.trade(bundle)
        quoted.append(market.prices)
    market.settle("a")
    market.plot_prices(ax)
    np.testing.assert_allclose(drawn_prices(ax), quoted)
    buys, sales = (each.get_offsets() for each in ax.collections[:2])
    assert sorted(buys[:, 0]) == [1, 2, 2]
    np.testing.assert_allclose(sales, [[3, quoted[3][0]]])


def moved_market():
    market = mm.Market(["a", "b", "c"])
    quoted = [market.prices]
    for step in (
        lambda: market.buy("a", shares=50),
        lambda: market.set_liquidity(20),
        lambda: market.buy("b", shares=10),
        lambda: market.retire("c"),
        lambda: market.buy("b", shares=10),
    ):
        step()
        quoted.append(market.prices)
    return market, quoted


def test_prices_follow_changes_of_liquidity_and_retirements(ax):
    market, quoted = moved_market()
    np.testing.assert_allclose(drawn_prices(market.plot_prices(ax)), quoted)
    assert list(ax.lines[0].get_xdata()) == [0, 1, 1, 2, 2, 3]


def test_a_loaded_market_has_its_past_prices(ax, tmp_path):
    market, quoted = moved_market()
    market.save(tmp_path / "market.json")
    loaded = mm.Market.load(tmp_path / "market.json")
    np.testing.assert_allclose(drawn_prices(loaded.plot_prices(ax)), quoted)


def test_an_older_file_invents_no_prices_from_before_a_change(ax):
    loaded = mm.Market.load(Path(__file__).parents[1] / "samples" / "market-1.json")
    np.testing.assert_allclose(drawn_prices(loaded.plot_prices(ax)), [loaded.prices])


@pytest.mark.parametrize("maker", ["shannon", "ls_lmsr"])
def test_past_prices_allow_for_orders_conditions_and_providers(ax, maker):
    market = mm.Market(3, maker)
    market.place(0, -10, 0.45), market.place(1, 10, 0.3)
    quoted = [market.prices]
    for step in (
        lambda: market.buy(0, 90),
        lambda: market.add_liquidity(30, "bo"),
        lambda: market.sell(1, 20, given=[1, 2]),
        lambda: market.place(2, -50, 0.1),
    ):
        step()
        quoted.append(market.prices)
    np.testing.assert_allclose(drawn_prices(market.plot_prices(ax)), quoted)


def test_a_distribution_is_drawn_as_a_density(ax):
    mm.Market.over([0, 1, 5, np.inf], prices=[0.2, 0.4, 0.4]).plot_distribution(ax)
    heights, edges, _ = ax.patches[0].get_data()
    assert (heights, edges.tolist()) == (pytest.approx([0.2, 0.1]), [0, 1, 5])


def test_many_buckets_are_thinned_but_keep_a_spike_and_a_wide_bucket(ax):
    edges = np.r_[np.linspace(0, 1, 50_001), np.linspace(3, 4, 50_001)]
    densities = np.resize([1.0, 3.0], len(edges) - 1)
    densities[[777, 50_000]] = 90, 2
    total = densities @ np.diff(edges)
    mm.Market.over(edges, prices=densities * np.diff(edges) / total).plot_distribution(ax)
    heights, drawn, _ = ax.patches[0].get_data()
    assert len(heights) < 2100
    assert (drawn[heights.argmax()], heights.max()) == pytest.approx((edges[777], 90 / total))
    wide = np.diff(drawn).argmax()
    assert (*drawn[wide : wide + 2], heights[wide]) == pytest.approx((1, 3, 2 / total))


@pytest.mark.parametrize("entropy", ["shannon", "quadratic", "ls_lmsr"])
def test_prices_follow_trades_in_ranges_and_on_conditions(ax, entropy):
    market = mm.Market.over(range(7), entropy)
    quoted = [market.prices]
    for trade, event, given in [
        (market.buy, mm.between(1, 4), None),
        (market.sell, mm.between(3, 5), None),
        (market.buy, mm.between(2, 3), mm.between(1, 5)),
    ]:
        trade(event, 10, given=given)
        quoted.append(market.prices)
    market.plot_prices(ax)
    np.testing.assert_allclose(drawn_prices(ax), quoted, rtol=1e-9)


def test_a_large_market_shows_the_outcomes_that_matter(ax):
    market = mm.Market(500)
    market.buy(321, shares=400)
    market.plot_prices(ax)
    assert ax.get_title("left") == "Prices of 7 of 500 outcomes"
    assert "321" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_market_without_trades_shows_its_opening_prices(ax):
    mm.Market(2, prices=[0.2, 0.8]).plot_prices(ax)
    np.testing.assert_allclose(drawn_prices(ax), [[0.2, 0.8]])


@pytest.mark.parametrize("runs", [1, 30])
def test_profits_lie_to_the_right_of_the_worst_case(ax, runs):
    mm.simulate(makers=["shannon", "quadratic"], subsidy=5, runs=runs).plot_profit(ax)
    np.testing.assert_allclose(ax.lines[-1].get_xdata(), [-5, -5])
    assert [bars.get_data().edges[0] for bars in ax.patches] == pytest.approx([-5, -5])


def test_the_sweep_runs_from_the_smallest_subsidy(ax):
    result = mm.simulate(makers=["shannon"], subsidy=[50, 10], runs=5)
    dear, cheap = (each.price_error.mean() for each in result.results)
    result.plot_subsidy(ax)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[10, cheap], [50, dear]])
