import json
import re

import numpy as np
import pytest

import marketmix as mm
from marketmix._report.strict_json import strict_json
from marketmix._report.text import changes, figures

LEVELS = np.array([0.025, 0.1, 0.3, 0.5, 0.9, 0.975])


def panel(units=3):
    rng, rounds = np.random.default_rng(0), 30 * units
    unit, horizon = np.repeat(np.arange(units), 30), np.tile([10, 2, -1], rounds // 3)
    observed = rng.normal(size=rounds) * (1 + unit)
    table = np.sort(rng.normal(0.3, 2, (rounds, 5, len(LEVELS))), axis=2)
    official = np.where(horizon[:, None] > 0, table[:, 0] + 1, np.nan)
    observed[::7] = np.nan
    forecasts = mm.Forecasts(
        table,
        observed,
        quantiles=LEVELS,
        unit=[f"<b>u{each}" for each in unit],
        horizon=horizon,
        benchmarks={"official": official},
    )
    return forecasts, table, official


def interval_score(issued, observed):
    gaps = observed[:, None] - issued
    return 2 * np.maximum(LEVELS * gaps, (LEVELS - 1) * gaps).mean(axis=1)


@pytest.mark.parametrize("by", ["horizon", "unit", "overall"])
def test_a_breakdown_follows_the_definitions(by):
    forecasts, table, official = panel()
    comparison, observed = mm.compare(forecasts, ["median"]), forecasts.observed
    best = np.argmin([np.nansum(interval_score(table[:, at], observed)) for at in range(5)])
    issued = {"median": np.median(table, axis=1), "average": table.mean(axis=1)}
    issued |= {f"best expert: {best}": table[:, best], "benchmark: official": official}
    rows = [row for row in comparison.breakdown(by).to_dicts() if "scale-free" not in row["name"]]
    assert len(rows) == {"horizon": 11, "unit": 12, "overall": 4}[by]
    for row in rows:
        has = ~np.isnan(observed + issued[row["name"]][:, 0])
        has &= by == "overall" or getattr(forecasts, by) == row[by]
        own, truth = issued[row["name"]][has], observed[has]
        loss = interval_score(own, truth).mean()
        expected = {
            "rounds": has.sum(),
            "mean_loss": loss,
            "relative_loss": loss / interval_score(issued["average"][has], truth).mean(),
            "bias": np.mean(own[:, 3] - truth),
            "coverage_80": np.mean((own[:, 1] <= truth) & (truth <= own[:, 4])),
            "coverage_95": np.mean((own[:, 0] <= truth) & (truth <= own[:, 5])),
        }
        assert {name: row[name] for name in list(row)[-6:]} == pytest.approx(expected)
    assert comparison.to_json()["breakdowns"][by] == comparison.breakdown(by).to_dicts()


def test_the_bias_of_a_chance_is_that_of_a_yes():
    forecasts = mm.Forecasts([[0.9, 0.7], [0.2, 0.4]], [0, 0], outcomes=["no", "yes"], unit=[1, 2])
    frame = mm.compare(forecasts, ["average"], "brier").breakdown("unit").filter(name="average")
    assert frame["bias"].to_list() == pytest.approx([0.8, 0.3])


def test_horizons_rise_and_a_blank_comes_last():
    forecasts = mm.Forecasts([[1, 2]] * 4, [3] * 4, horizon=["10", None, "2", "-1"])
    comparison = mm.compare(forecasts, ["average"])
    frame = comparison.breakdown("horizon", "pandas")
    assert frame["horizon"].dropna().unique().tolist() == ["-1", "2", "10"]
    assert re.search(r"\n10 .*\n\(none\) ", str(comparison))


def test_hundreds_of_units_take_a_few_lines_and_the_json_has_them_all():
    comparison = mm.compare(panel(units=300)[0], ["median"])
    text = str(comparison)
    assert len(re.findall("^<b>u", text, re.MULTILINE)) == 12
    assert max(map(len, text.splitlines())) <= 80
    found = json.loads(json.dumps(strict_json(comparison.to_json()), allow_nan=False))
    assert len({row["unit"] for row in found["breakdowns"]["unit"]}) == 300


def test_a_report_has_more_units_than_a_terminal_and_they_stay_text(tmp_path):
    mm.compare(panel(units=20)[0], ["median"]).report(tmp_path / "out.html")
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert len(set(re.findall(r"&lt;b&gt;u\d+</td>", page))) == 20
    assert "<b>" not in page
    for phrase in ("median by horizon", "In 95%", "<dt>Scale-free", "<dt>Bias", "<dt>Coverage"):
        assert phrase in page


def test_a_breakdown_that_the_table_lacks_is_refused():
    comparison = mm.compare(mm.Forecasts([[1, 2]], [3], horizon=[1]), ["average"])
    with pytest.raises(mm.MarketmixError, match=r"'overall' or 'horizon' .* not 'unit'"):
        comparison.breakdown("unit")


@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1, 30, 1e3, 1e12])
def test_a_column_has_one_format(scale):
    numbers = (scale * np.array([0.9, 1.1, 40, 0])).tolist()
    cells = figures(numbers)
    assert (
        len({re.sub(r"\d", "0", cell.partition(".")[2].replace("-", "+")) for cell in cells}) == 1
    )
    assert [float(cell.replace(",", "")) for cell in cells] == pytest.approx(numbers, rel=0.05)
    assert len({cell[-1] for cell in changes(numbers)}) == 1


def test_a_backtests_horizons_are_counted_from_its_two_times():
    series, origin, step = np.random.default_rng(0).permutation(list(np.ndindex(2, 5, 3))).T
    errors = np.column_stack([step + 1.0] * 2)

    def breakdown(resolved):
        forecasts = mm.Forecasts(errors, 0.0 * step, time=origin, resolved=resolved, series=series)
        return mm.compare(forecasts, ["median"]).breakdown("horizon").filter(name="median")

    assert breakdown(origin + step + 1).select("horizon", "bias").rows() == [(1, 1), (2, 2), (3, 3)]
    with pytest.raises(mm.MarketmixError):
        breakdown(origin + 1)


def test_each_rules_intervals_are_scored_where_it_has_them(cli, tmp_path):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(120, 4)).round(3)
    forecasts = mm.Forecasts(table[:, 1:], [*table[:-1, 0], None], unit=np.arange(120) % 2)
    comparison = mm.compare(forecasts, ["mlpol"], ["mse", "mae"], intervals=iter([90, 80]))
    for row in comparison.to_frame().to_dicts():
        run = mm.replay(forecasts, row["rule"], row["loss"], intervals=[80, 90])
        for percent, ends in run.intervals.items():
            has = ~np.isnan(ends[:, 0] + forecasts.observed)
            gaps, alpha = table[has, :1] - ends[has], 1 - percent / 100
            levels = np.array([alpha / 2, 1 - alpha / 2])
            pinball = np.maximum(levels * gaps, (levels - 1) * gaps).sum(1)
            expected = [gaps.prod(1) <= 0, np.diff(ends[has]), 2 / alpha * pinball]
            found = [row[f"{name}_{percent}"] for name in ("coverage", "width", "interval_loss")]
            assert found == pytest.approx([each.mean() for each in expected])
    assert "In 90%" in str(comparison)
    assert "width_80" in comparison.breakdown("unit").columns
    np.savetxt(tmp_path / "in.csv", table, "%.3f", ",", header="observed,a,b,c", comments="")
    text = cli("compare", tmp_path / "in.csv", "--intervals", "80,90").stdout
    assert re.search(r"Coverage +Mean width +Interval loss\n.*\nauto +80% +110 ", text)
    assert "are for numbers" in cli("compare", "--demo", "--intervals", "80").stderr
