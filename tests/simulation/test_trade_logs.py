"""A log of real trades, replayed through each maker."""

import json
import math

import pytest
from pytest import approx  # noqa: PT013

import marketmix as mm

LOG = """\
Time,Trader,Outcome,Amount,Shares,Price,Comment
2025-03-02 10:00,bo,no,,10,,second
2025-03-01 09:00,ann,yes,,,0.6,first
2025-03-03 08:00,ann,yes,5.75,,,third
"""


@pytest.fixture
def log(tmp_path):
    def write(text=LOG):
        (path := tmp_path / "trades.csv").write_text(text)
        return path

    return write


def test_each_trade_is_made_in_order_of_time_by_the_size_that_it_gives(log):
    # The quadratic maker sells 20 yes for 11, 10 no for 4.25, and 10 yes for 5.75.
    simulation = mm.simulate(trades=log(), makers="quadratic", liquidity=100, truth="yes")
    (result,) = simulation.results
    assert (*result.profit, *result.volume, *result.profit_by_winner) == approx((-9, 40, 11, -9))
    assert simulation.trace().prices[:, 1] == approx([0.5, 0.6, 0.55, 0.6])
    assert "Ignored the column Comment" in " ".join(repr(simulation).split())


def test_without_a_truth_shares_are_worth_the_closing_prices(log, cli):
    path = log("outcome,price\nyes,0.9\nno,0.2\n")
    printed = cli("simulate", "--trades", path, "--maker", "shannon", "--liquidity", 100, "--json")
    divergence = 0.8 * math.log(0.8 / 0.5) + 0.2 * math.log(0.2 / 0.5)
    assert json.loads(printed.stdout)["results"][0]["profit"] == approx(-100 * divergence)


@pytest.mark.parametrize(
    ("labels", "truth"), [("yes No YES", "Yes"), ("1 0 1", 1), ("true false TRUE", True)]
)
def test_outcomes_and_the_winner_match_however_they_are_spelt(log, labels, truth):
    path = log("outcome,shares\n" + "".join(f"{label},10\n" for label in labels.split()))
    simulation = mm.simulate(trades=path, makers="quadratic", liquidity=100, truth=truth)
    assert simulation.results[0].profit == approx([10 + 5.25 - 20])


def test_a_sale_that_a_maker_would_never_pay_for_is_counted_as_refused(log):
    path = log("side,outcome,amount\nBUY,a,5\nsell,b,30\n")
    simulation = mm.simulate(trades=path, makers="shannon", liquidity=[10, 100])
    assert [each.trades[0] for each in simulation.results] == [1, 2]
    assert "shannon at 10 refused 1 trade" in repr(simulation)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("outcome,colour\na,x\nb,y\n", "amount, shares or price"),
        ("action,outcome,shares\nbuy,a,1\nhold,b,1\n", "line 3.*neither buy nor sell"),
        ("market,outcome,shares\nx,yes,1\n,no,1\n", "line 3.*names no market"),
        ("outcome,shares,price\na,1,55\nb,1,45\n", "line 2.*--in-cents price"),
        ("answer,outcome,shares\nx,a,1\nx,b,1\n", "line 2.*neither yes nor no"),
        ("outcome,price\na,0.5\nb,60\n", "line 3.*not between 0 and 1"),
        ("outcome,shares\na,1\nb,\n", "line 3.*without a size"),
        ("outcome,shares,amount\na,10,-5\nb,1,1\n", "line 2.*opposite signs"),
        ("outcome,price\na,60%\nb,30%\n", "line 2.*is a percentage"),
        ("outcome,shares\na,0\nb,0\n", "size of 0"),
        ("outcome,shares\na,1\na,2\n", "List them all"),
        ("time,outcome,shares\n1,a,1\n,b,2\n", "line 3.*not a time"),
    ],
)
def test_a_faulty_log_is_refused_with_the_place(log, text, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.simulate(trades=log(text))


def sizes(path, **options):
    return mm.read_trades(path, **options).to_frame()["size"].to_list()


def with_column(heading, cells):
    rows = zip(["yes,1", "no,2", "no,3", "yes,4"], cells.split(), strict=True)
    return f"outcome,amount,{heading}\n" + "".join(f"{row},{cell}\n" for row, cell in rows)


@pytest.mark.parametrize(
    ("heading", "cells", "option"),
    [
        ("op", "Buy Buy Sell Buy", "--action op"),
        ("op", "sell sell sell sell", "--action op"),
        ("Art", "Kauf Kauf Verkauf Kauf", "--action Art --sale VALUE"),
        ("isSell", "0 1 1 0", "--action isSell --sale VALUE"),
        ("side", "ask ask ask ask", "--action side --sale VALUE"),
        ("topic", "rain rain cup cup", "--market topic"),
        ("topic", "rain cup cup rain", "--market topic"),
        ("pool", "7 7 9 9", "--market pool"),
        ("marketName", "a b c d", "--market marketName"),
        ("placed", "2025-01-04 2025-01-03 2025-01-02 2025-01-01", "--time placed"),
        ("at", "1700000004.5 1700000001.5 1700000003.5 1700000002.5", "--time at"),
        ("block", "40 10 30 20", "--time block"),
        ("status", "done done cancelled done", "--skip status=VALUE"),
        ("filled", "1 0.5 0 4", "--amount filled"),
    ],
)
def test_a_column_that_may_matter_stops_the_run(log, heading, cells, option):
    path = log(with_column(heading, cells))
    with pytest.raises(mm.MarketmixError, match=f"'{heading}'.*{option} .*--ignore {heading} "):
        mm.simulate(trades=path)
    assert sizes(path, ignore=heading) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("venue", "x x x x"), ("n", "1 2 3 4"), ("token", "1 0 0 1"), ("fee", "0 0 1 0")],
)
def test_a_column_that_cannot_matter_is_named_in_the_account(log, heading, cells):
    reading = mm.simulate(trades=log(with_column(heading, cells))).to_json()["reading"]
    assert f"Ignored the column {heading}." in reading["account"]
    assert reading["schema"]["ignore"] == heading


def test_two_labels_in_two_rows_may_be_buy_and_sell(log):
    with pytest.raises(mm.MarketmixError, match="--action Art"):
        sizes(log("Art,outcome,amount\nKauf,yes,5\nVerkauf,yes,2\n"))


def test_all_doubts_come_at_once_and_their_options_settle_them(log, cli):
    path = log(
        "placed,Art,topic,outcome,size\n2025-01-03,V,x,yes,4\n2025-01-02,K,y,no,5\n2025-01-01,K,x,yes,6\n2025-01-01,K,x,no,7\n"
    )
    stopped, draft = cli("simulate", "--trades", path), cli("inspect", path, "--kind", "trades")
    assert (stopped.exit_code, draft.exit_code, draft.stdout.count("DOUBT")) == (2, 2, 4)
    options = ["--time placed", "--action Art", "--market topic", "--shares size"]
    assert all(option in stopped.stderr for option in options)
    words = [*" ".join(options).split(), "--sale", "V", "--only", "x"]
    printed = json.loads(cli("simulate", "--trades", path, *words, "--json").stdout)
    assert (printed["markets"], printed["results"][0]["volume"]) == (1, approx(17))
    assert 'market = "topic"' in cli("inspect", path, *words).stdout


@pytest.mark.parametrize(
    ("times", "options", "order"),
    [
        ("1 2 2 3", {}, [1, 2, 3, 4]),
        ("3 2 2 1", {}, [4, 3, 2, 1]),
        ("2 1 1 3", {}, [2, 3, 1, 4]),
        ("1 1 1 1", {"newest_first": True}, [4, 3, 2, 1]),
        ("1 2 2 3", {"newest_first": True}, [1, 2, 3, 4]),
    ],
)
def test_ties_in_time_follow_the_direction_of_the_file(log, times, options, order):
    assert sizes(log(with_column("time", times)), **options) == order


def test_a_date_and_a_time_of_day_are_joined(log):
    path = log("date,time,outcome,amount\n2025-01-02,08:00,a,1\n2025-01-01,09:00,b,2\n")
    assert sizes(path) == [2, 1]


def test_a_price_is_reached_only_where_nothing_could_be_a_size(log):
    assert sizes(log("id,outcome,price\n1,yes,0.6\n2,no,0.7\n")) == [0.6, 0.7]
    assert sizes(log("size,outcome,price\n8,yes,0.6\n5,no,0.7\n")) == [8, 5]
    path = log("lots,outcome,price\n8,yes,0.6\n5,no,0.7\n")
    with pytest.raises(mm.MarketmixError, match=r"'lots'.*--shares lots.*--reached price"):
        sizes(path)
    assert mm.read_trades(path, shares="lots").schema.paid == ("price",)


def test_a_redemption_is_no_trade_and_names_no_outcome(log):
    trades = mm.read_trades(log("action,outcome,shares\nbuy,a,5\nbuy,b,5\nredeem,all,5\n"))
    assert (len(trades), trades.outcomes) == (2, (("a", "b"),))


TWO = "market,trader,outcome,shares\nrain,ann,yes,20\ncup,ann,no,10\ncup,bo,no,10\n"


def test_each_market_has_its_own_maker_and_truth(log):
    # In each market the quadratic maker sells 20 shares for 11, the first 10 of them for 5.25.
    keys = {"makers": "quadratic", "liquidity": 100, "truth": {"rain": "yes", "cup": "yes"}}
    simulation = mm.simulate(trades=log(TWO), **keys)
    (result,) = simulation.results
    assert simulation.by_market()["profit"].to_list() == approx([-9, 11])
    assert (*result.profit, result.worst_case_loss) == approx((2, 50))
    assert result.trader_profits[0] == approx([9 - 5.25, -5.75])
    assert simulation.trace(market="cup").prices[:, 0] == approx([0.5, 0.55, 0.6])
    assert "Total 3 2.0000 -18.0000 22.0000" in " ".join(repr(simulation).split())


@pytest.mark.parametrize(
    ("options", "keys", "message"),
    [
        ({"only": "rian"}, {}, "Unknown market 'rian'. Did you mean 'rain'"),
        ({"skip": "market"}, {}, "COLUMN=VALUE"),
        ({"skip": "market=*"}, {}, "no trades. Left out 3 rows"),
        ({"schema": "nixtla"}, {}, "does not apply to a log"),
        ({"outcomes": "yes,maybe"}, {}, "line 3: Unknown outcome 'no'"),
        ({}, {"truth": {"rian": "yes"}}, "Unknown market 'rian'"),
        ({}, {"truth": {"cup": "draw"}}, "In the market 'cup': Unknown outcome 'draw'"),
        ({}, {"truth": [0.2, 0.8]}, "no order"),
    ],
)
def test_a_faulty_option_is_refused(log, options, keys, message):
    with pytest.raises(mm.MarketmixError, match=message):
        mm.simulate(trades=mm.read_trades(log(TWO), **options), **keys)


def test_a_scenario_names_its_log_and_options_pick_from_it(log, tmp_path, cli):
    log(TWO)
    (scenario := tmp_path / "s.toml").write_text('trades = "trades.csv"\noutcomes = ["yes", "no"]')
    printed = json.loads(cli("simulate", scenario, "--only", "cup", "--jobs", 2, "--json").stdout)
    (market,) = printed["results"][0]["by_market"]
    assert (market["market"], list(market["closing_prices"])) == ("cup", ["yes", "no"])


def test_inspect_knows_a_plain_log_by_its_headings(log, cli):
    assert 'kind = "trades"' in cli("inspect", log()).stdout


def test_a_replay_keeps_its_closing_prices_and_each_traders_refusals(tmp_path):
    (tmp_path / "log.csv").write_text("trader,outcome,amount\nann,yes,11\nbo,no,-1000000\n")
    keys = {"makers": "quadratic", "liquidity": 100, "outcomes": ["yes", "no"]}
    (result,) = mm.simulate(keys, trades=tmp_path / "log.csv").results
    assert result.closing_prices[0] == pytest.approx([0.6, 0.4])
    assert result.refusals.tolist() == [[0, 1]]


def test_a_maker_is_not_called_best_for_refusing_a_sale(log):
    path = log("outcome,amount\nyes,100\nyes,100\nno,30\nyes,-100\nyes,-60\n")
    simulation = mm.simulate(trades=path, makers=["quadratic", "product"])
    paying, refusing = simulation.results
    assert (paying.trades[0], refusing.trades[0]) == (5, 4)
    assert refusing.profit[0] > paying.profit[0]
    assert "the best is quadratic" in " ".join(repr(simulation).split())
