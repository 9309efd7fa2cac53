import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import marketmix as mm

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2025-01-01", periods=6)
Y = RNG.normal(20, 3, 6).round(2)
DRAWS = (Y[:, None, None] + RNG.normal(0, 2, (6, 2, 4))).round(2)  # rounds, experts, draws
MEANS = DRAWS.mean(axis=2)


def long(sample="sample"):
    rows = [
        (DAYS[at], "ab"[expert], draw, value, Y[at])
        for (at, expert, draw), value in np.ndenumerate(DRAWS)
    ]
    return pd.DataFrame(rows, columns=["date", "model", sample, "value", "y"])


def wide(spelling="{}_m{}"):
    columns = {spelling.format("ab"[k], n): DRAWS[:, k, n] for k, n in np.ndindex(2, 4)}
    return pd.DataFrame({"date": DAYS, "y": Y, **columns})


def by_column():
    return (
        long().pivot(index=["date", "y", "sample"], columns="model", values="value").reset_index()
    )


def normal(mean="{}_mean", sd="{}_sd"):
    means = {mean.format(name): MEANS[:, at] for at, name in enumerate("ab")}
    return pd.DataFrame({"date": DAYS, "y": Y, **means, sd.format("a"): 2.0, sd.format("b"): 0.0})


def long_normal(mean="mean", sd="sd"):
    frames = [
        pd.DataFrame({"date": DAYS, "y": Y, "model": name, mean: MEANS[:, at], sd: 2.0 - 2 * at})
        for at, name in enumerate("ab")
    ]
    return pd.concat(frames, ignore_index=True)


OF_DRAWS = {
    **{name: long(name) for name in ("sample", "member", ".draw", "sample_id")},
    **{name: wide(name) for name in ("{}_m{}", "{}_sample_{}", "{}_s{}", "{} Member {}")},
    "shuffled": long().sort_values(["date", "value"], ignore_index=True),
    "unique labels": long().assign(sample=[f"t{n}" for n in range(48)]),
    "by column": by_column(),
}
OF_NORMALS = {
    "mean": normal(),
    "plain": normal("{}", "{}_std"),
    "mu": normal("{}_mu", "{}_sigma"),
    "first": normal("mean_{}", "sd_{}"),
    "long": long_normal(),
    "long value": long_normal("forecast", "StdDev"),
}
TABLES = OF_DRAWS | OF_NORMALS


@pytest.mark.parametrize("name", OF_DRAWS)
def test_draws_are_read_in_any_layout(name):
    forecasts = mm.read_forecasts(OF_DRAWS[name])
    assert (forecasts.kind, forecasts.experts) == ("samples", ("a", "b"))
    assert_array_equal(forecasts.to_array(), np.sort(DRAWS))
    assert_array_equal(forecasts.observed, Y)


@pytest.mark.parametrize("name", OF_NORMALS)
def test_a_mean_with_a_standard_deviation_is_a_normal_distribution(name):
    forecasts = mm.read_forecasts(OF_NORMALS[name])
    levels = np.linspace(0.005, 0.995, 100)
    assert forecasts.experts == ("a", "b")
    assert_allclose(forecasts.to_array()[:, 0], stats.norm.ppf(levels, MEANS[:, :1], 2))
    assert_allclose(forecasts.to_array()[:, 1], np.repeat(MEANS[:, 1:], 100, axis=1))
    assert_allclose(mm.read_forecasts(OF_NORMALS[name], kind="numbers").to_array(), MEANS)


@pytest.mark.parametrize("name", TABLES)
def test_a_printed_schema_a_file_of_outcomes_and_a_benchmark_read_alike(name, tmp_path):
    table = TABLES[name]
    first = mm.read_forecasts(table)
    (tmp_path / "s.toml").write_text(str(first.schema))
    second = mm.read_forecasts(table, schema=tmp_path / "s.toml")
    joined = mm.read_forecasts(table.drop(columns="y"), truth=pd.DataFrame({"date": DAYS, "y": Y}))
    assert second.schema == first.schema
    for each in (second, joined):
        assert_array_equal(each.to_array(), first.to_array())
        assert_array_equal(each.observed, Y)
    assert_array_equal(
        mm.read_forecasts(table, benchmark="b").benchmarks["b"], first.to_array()[:, 1]
    )
    for options in ({"exclude": "b"}, {"experts": "a*"}):
        assert_array_equal(mm.read_forecasts(table, **options).to_array(), first.to_array()[:, :1])


def test_experts_may_have_different_numbers_of_draws():
    fewer = long().query("model == 'a' or sample < 2")
    for table in (fewer.reset_index(drop=True), wide().drop(columns=["b_m2", "b_m3"])):
        forecasts = mm.read_forecasts(table, kind="samples")
        assert_array_equal(forecasts.to_array()[:, 1], np.sort(DRAWS[:, 1, :2]).repeat(2, axis=1))
        assert "from 2 to 4 draws" in " ".join(forecasts.notes)


def test_draws_without_a_column_of_experts_are_one_experts():
    table = long().query("model == 'a'").drop(columns="model")
    assert_array_equal(mm.read_forecasts(table).to_array(), np.sort(DRAWS[:, :1]))


@pytest.mark.parametrize("spelling", ["m{}", "model_{}", "P{}0"])
def test_plain_columns_are_one_ensemble_only_if_that_is_said(spelling):
    members = {spelling.format(n + 1): DRAWS[:, 0, n] for n in range(4)}
    table = pd.DataFrame({"date": DAYS, "y": Y, **members})
    assert len(mm.read_forecasts(table, quantile="").experts) == 4
    assert_array_equal(mm.read_forecasts(table, kind="samples").to_array(), np.sort(DRAWS[:, :1]))
    with pytest.raises(mm.MarketmixError, match="--ignore price"):
        mm.read_forecasts(table.assign(price=900.5), kind="samples")


def test_a_pattern_names_other_headings_of_draws():
    forecasts = mm.read_forecasts(wide("{}#{}"), sample_pattern=r"(?P<expert>.+)#\d+")
    assert_array_equal(forecasts.to_array(), np.sort(DRAWS))
    for pattern, cause in (("(", "not a regular expression"), ("c.*", "fits no")):
        with pytest.raises(mm.MarketmixError, match=cause):
            mm.read_forecasts(wide(), sample_pattern=pattern)


def test_a_plain_column_beside_draws_is_one_draw_once_named():
    table = wide().assign(hres=Y + 1, a_mean=Y + 0.5)
    forecasts = mm.read_forecasts(table)
    assert (forecasts.experts, "Left out hres," in " ".join(forecasts.notes)) == (("a", "b"), True)
    assert_allclose(mm.read_forecasts(table, experts="hres,a").to_array()[0, 0], [Y[0] + 1] * 4)


@pytest.mark.parametrize(
    ("text", "kind", "experts"),
    [
        ("y,pred_m1,pred_m2 9,8.5,9.5", "numbers", 2),
        ("y,a_mean,a_sd ,.5,.1", "samples", 1),
        ("round,y,.draw,.chain,a 1,9,1,1,8.5 1,9,2,1,9.5 1,9,3,2,7.5", "samples", 1),
        ("y,a,a_sd,b 9,8.5,1,9.5", "numbers", 2),
        ("y,a,a_sd 1,.7,.1 0,.2,.1", "probabilities", 1),
        ("round,y,model,value,sd 1,1,a,.7,.1 2,0,a,.2,.1", "probabilities", 1),
        ("sample_id,y,prediction,b 1,9,8.5,9.5 2,9,7.5,9.5", "numbers", 2),
        ("date,sample_id,y,a 2025-01-01,1,9,8.5 2025-01-01,2,5,4.5", "numbers", 1),
        ("date,sample,y,a 2025-01-01,train,9,8.5 2025-01-02,test,5,4.5", "numbers", 1),
    ],
)
def test_headings_make_samples_only_where_the_rest_allows(read, text, kind, experts):
    forecasts = read(text.replace(" ", "\n"))
    assert (forecasts.kind, len(forecasts.experts)) == (kind, experts)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y,a,a_sd 9,8.5,1 9,8.5,-1", "line 3, column 'a_sd'"),
        ("round,y,model,mean,sd 1,9,a,8.5,1 1,9,b,8.5,-1", "line 3, column 'sd'"),
        ("round,y,model,mean,sd 1,9,a,8.5,1 1,9,b,8.5,", "--kind numbers"),
        ("round,y,draw_id,value 1,9,1,8.5 1,8,2,9.5 2,7,1,6.5 2,7,2,7.5", "conflicts with"),
        ("round,y,Ort,draw_id,value 1,,p,1,8.5 1,,p,2,9.5 1,,q,3,6.5 1,,q,4,7.5", "--key Ort"),
        ("round,y,Ort,draw_id,value 1,9,p,1,8.5 1,9,p,2,9.5 1,7,q,3,6.5 1,7,q,4,7.5", "--key Ort"),
        ("round,y,sample,value 1,9,1,8.5 1,9,2,9.5 1,9,2,7.5", "given twice"),
        ("round,y,chain,draw,value 1,9,1,1,8.5 1,9,1,2,9.5 1,9,2,1,7.5", "--sample draw,chain"),
        ("round,y,sample,value,weight 1,9,1,8.5,.9 1,9,2,9.5,.1", "--ignore weight"),
        ("date,y,member,value 2025-01-01,9,ann,8.5 2025-01-01,9,bob,9.5", "--expert member"),
    ],
)
def test_faulty_or_unclear_samples_are_refused(refusal, text, cause):
    assert cause in refusal(text.replace(" ", "\n"))


def test_a_revision_replaces_every_draw(read):
    rows = ["q,01,1,1", "q,01,2,2", "q,01,3,3", "q,02,4,7", "q,02,5,8", "q,02,6,9"]
    lines = [f"{row[:2]}2025-01-{row[2:]},a," for row in rows]
    forecasts = read("\n".join(["question,date,sample,value,user,y", *lines]))
    assert_array_equal(forecasts.values, [[7, 8, 9]])


def test_scoringutils_has_samples(read):
    header = "location,target_end_date,target_type,forecast_date,model,horizon,predicted,sample_id"
    rows = [f"DE,2021-05-08,Cases,2021-05-03,m,1,{10 - n},{n},9" for n in (1, 2)]
    text = "\n".join([f"{header},observed", "DE,2021-01-02,Cases,NA,NA,NA,NA,NA,7", *rows])
    assert_array_equal(read(text).values, [[8, 9]])


@pytest.mark.parametrize(
    ("name", "crps"), [("rain_zurich", 1.174265), ("flusight_2024_25", 214.879199)]
)
def test_real_samples_need_no_option(reference, name, crps):
    forecasts = mm.read_forecasts(reference / f"unseen/samples/{name}_samples.csv.gz")
    assert mm.replay(forecasts, "average").mean_loss == pytest.approx(crps, rel=0.005)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("layout", ["long", "input"])
def test_what_is_written_reads_back_in_the_same_form(read, name, layout):
    forecasts = mm.read_forecasts(TABLES[name])
    own = forecasts.to_array()[:, 0]
    written = mm.combined_frame(forecasts, own, layout=layout)
    again = read(written.write_csv(), experts="combined")
    assert_allclose(again.to_array()[:, 0], own)
    assert ("normal" in " ".join(again.notes)) == (name in OF_NORMALS)


def test_written_draws_carry_no_dependence_across_rounds_or_batches():
    draws = np.tile(np.arange(200.0), (2, 1))

    def written(rounds):
        forecasts = mm.Forecasts(draws[:, None], [None] * 2, kind="samples", rounds=rounds)
        return mm.combined_frame(forecasts, draws)["value"].to_numpy().reshape(2, -1)

    rows = np.vstack([written(["p", "q"]), written(["r", "s"])])
    assert_array_equal(np.sort(rows[:2]), draws)
    assert abs(np.corrcoef(rows) - np.eye(4)).max() < 0.25
    assert_array_equal(rows[:2], written(["p", "q"]))


def test_quantiles_or_any_number_of_draws_are_written_on_request(cli, tmp_path):
    normal("{}").to_csv(path := tmp_path / "t.csv", index=False)

    def combine(*options):
        done = cli("combine", path, "-o", "-", "--experts", "a", "--rule", "average", *options)
        return pl.read_csv(done.stdout.encode()) if not done.exit_code else done.stderr

    expected = stats.norm.ppf([0.05, 0.5, 0.95], MEANS[:, :1], 2)
    assert_allclose(combine("--quantiles", "0.05,0.5,0.95")["value"], expected.ravel(), atol=0.01)
    tails = stats.norm.ppf([0.0001, 0.999], MEANS[:, :1], 2)
    assert_allclose(combine("--quantiles", "0.0001,0.999")["value"], tails.ravel(), atol=0.01)
    assert combine("--draws", 7)["sample"].to_list() == [*range(1, 8)] * 6
    assert combine("--quantiles", "0.05,0.9", "--layout", "input").columns[-2:] == [
        "combined_q0.05",
        "combined_q0.9",
    ]
    assert "not both" in combine("--draws", 7, "--quantiles", "0.5")
    assert "levels such as" in combine("--quantiles", "low")
    assert "for samples" in combine("--draws", 7, "--kind", "numbers")
    long().to_csv(path, index=False)
    assert "--layout input" in combine("--quantiles", "0.5", "--layout", "input")


@pytest.mark.parametrize("name", TABLES)
def test_batches_of_samples_equal_one_run(cli, tmp_path, name):
    def combine(rows, *options):
        rows.to_csv(tmp_path / "in.csv", index=False)
        out = ["-o", "-", "--rule", "mlpol", "--quantiles", "0.2,0.7"]
        done = cli("combine", tmp_path / "in.csv", *out, *options)
        assert done.exit_code == 0, done.stderr
        return pl.read_csv(done.stdout.encode())["value"].to_list()

    table, state = TABLES[name], ["--state", tmp_path / "state.json"]
    parts = [combine(table[table.date.isin(days)], *state) for days in (DAYS[:3], DAYS[3:])]
    assert parts[0] + parts[1] == pytest.approx(combine(table))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("round,y,sample,value 1,,1,1 1,,2,2 1,,3,3", "round,y,sample,value 2,,1,4"),
        ("round,y,a_m1,a_m2,a_m3 1,,1,2,3", "round,y,a_m1 2,,4"),
        ("round,y,a_m1,a_m2,a_m3 1,,1,2,3", "round,y,a_m1,a_m4,a_m5,a_m6 2,,0,4,4,4"),
    ],
)
def test_a_later_batch_is_brought_to_the_streams_count(cli, tmp_path, first, second):
    def combine(text, *options):
        (tmp_path / "in.csv").write_text(text.replace(" ", "\n"))
        files = [tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--state", tmp_path / "s.json"]
        return json.loads(cli("combine", *files, "--rule", "average", "--json", *options).stdout)

    combine(first)
    assert combine(second)["joined"] == []
    assert sorted(pl.read_csv(tmp_path / "out.csv")["value"])[1:] == [4, 4]
    assert combine("round,y 1,2.5", "--draws", 5)["learnt"] == 1
