import contextlib
import random

import attrs
import pytest

import marketmix as mm

ODD_VALUES = [
    *(
        "0",
        "-1",
        "3",
        "0.5",
        "1e-50",
        "1e50",
        "1e300",
        "nan",
        "-inf",
        "9" * 30,
        "true",
        "1979-05-27",
    ),
    *('""', '"x"', '"demo"', '"kelly"', '"ls_lmsr"', '"\\u0000"', '"manipulator(outcome=[1])"'),
    *("[]", "[[]]", "[0, 1]", "[0.5, 0.5]", "[1, [2]]", '["a", "b"]', "[{}]", "{}", "{ a = 1 }"),
    *('"kelly(belief=3)"', '"fixed(belief=[a, b])"', '"noise(size=1e50)"', '"product(weights=a)"'),
]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subsdy = 3", "Unknown scenario key 'subsdy'. Did you mean 'subsidy'?"),
        ('[[traders]]\nkind = "noise"\ncuont = 3', "Did you mean 'count'?"),
        ('[[traders]]\nkind = "noise(sise=3)"', "Did you mean 'size'?"),
        ("[[traders]]\ncount = 3", "needs a kind"),
        ("runs = 0", "runs must be a whole number"),
        ("runs = ", "not a valid TOML"),
        ("truth = [0.5, 0.6]", "sum to 1"),
        ("runs = 10000000\noutcomes = 1000", "too large"),
        ("delay = 2", "delay has no meaning without forecasts"),
        ('forecasts = "demo"\ntraders = ["noise"]', "experts = true"),
        (
            'forecasts = "demo"\ntraders = ["kelly", {kind="kelly", experts=true}]',
            "learns from the truth",
        ),
    ],
)
def test_a_mistake_in_a_scenario_is_named(cli, tmp_path, text, message):
    (tmp_path / "scenario.toml").write_text(text)
    result = cli("simulate", tmp_path / "scenario.toml")
    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_a_missing_scenario_lists_the_shipped_ones():
    with pytest.raises(mm.MarketmixError, match="basic, fee, liquidity, manipulation, rain"):
        mm.simulate("missing.toml")


def test_a_forecast_table_is_found_beside_its_scenario(tmp_path):
    rows = ["round,expert,outcome,probability,observed", "1,a,win,0.9,win", "1,a,loss,0.1,win"]
    (tmp_path / "games.csv").write_text("\n".join(rows))
    (tmp_path / "scenario.toml").write_text('forecasts = "games.csv"\nruns = 1')
    (expert,) = mm.simulate(tmp_path / "scenario.toml").to_json()["results"][0]["experts"]
    assert (expert["name"], expert["profit"] > 0) == ("a", True)


def test_a_fuzzed_scenario_gives_a_clear_error_or_a_report(tmp_path):
    chance, path, reports = random.Random(0), tmp_path / "scenario.toml", []
    for _ in range(1500):
        keys, group = {"runs": "2", "turns": "2"}, {"kind": '"kelly"'}
        table, names = chance.choice(
            [(keys, list(attrs.fields_dict(mm.Scenario)))] * 3
            + [(group, ["kind", "count", "cash", "experts", "name"])]
        )
        table[chance.choice(names)] = chance.choice(ODD_VALUES)
        lines = [f"{key} = {value}" for key, value in keys.items()]
        if table is group:
            lines += ["[[traders]]", *(f"{key} = {value}" for key, value in group.items())]
        content = bytearray("\n".join(lines).encode())
        if chance.random() < 0.1:
            content[chance.randrange(len(content))] = chance.randrange(256)
        path.write_bytes(content)
        with contextlib.suppress(mm.MarketmixError):
            reports.append(repr(mm.simulate(path)))
    assert len(reports) > 100
    assert not [report for report in reports if " nan" in report]


def test_none_clears_a_key_and_a_key_left_out_stays():
    changed = mm.simulate(mm.Scenario(tick=0.01, fee=0.02, runs=1), tick=None).scenario
    assert (changed.tick, changed.fee) == (None, 0.02)


def test_an_unknown_key_in_a_mapping_is_named():
    with pytest.raises(mm.MarketmixError, match="Did you mean 'subsidy'"):
        mm.simulate({"subsdy": 3})


def test_a_scenario_says_how_its_table_is_read(tmp_path):
    rows = [f"2025-01-01 0{hour}:00,{hour % 2},0.4,0.7" for hour in range(4)]
    (tmp_path / "games.csv").write_text("\n".join(["time,won,ann,bob", *rows]))
    (tmp_path / "games.toml").write_text('observed = "won"')
    keys = 'forecasts = "games.csv"\nschema = "games.toml"\nsequential = true\nruns = 1'
    (tmp_path / "scenario.toml").write_text(keys)
    simulation = mm.simulate(tmp_path / "scenario.toml")
    assert str(simulation).startswith("Read a wide table")
    assert simulation.to_json()["reading"]["experts"] == ["ann", "bob"]
