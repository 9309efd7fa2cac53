import base64
import json
import re
from html.parser import HTMLParser

import pytest

import marketmix as mm

TABLE = "observed,a,b\n1,1.5,3\n2,2.5,4\n3,2.5,5\n"


class Page(HTMLParser):
    """A page's tags, the addresses that it refers to, and the text within each kind of tag."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.texts = [], [], {}
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "srcset", "href")]

    def handle_data(self, text):
        if text.strip():
            self.texts.setdefault(self.tags[-1], []).append(text.replace("\xa0", " "))


@pytest.mark.parametrize(
    ("words", "plots", "term", "other_term"),
    [
        (["compare", "--demo"], 6, "Regret", "Subsidy"),
        (["simulate", "sweep", "--runs", 5], 3, "Subsidy", "auto"),
        (["equivalence", "--demo"], 2, "Identity", "Slippage"),
    ],
    ids=["compare", "simulate", "equivalence"],
)
def test_a_report_leads_with_the_answer_and_needs_nothing_else(
    cli, tmp_path, words, plots, term, other_term
):
    result = cli(*words, "--report", tmp_path / "out.html")
    page = Page(tmp_path / "out.html")
    assert page.texts["h1"][0].split() == result.stdout.split("\n\n")[0].split()
    assert f"Wrote the report to {tmp_path / 'out.html'}." in result.stderr
    assert len(page.texts["figcaption"]) == page.tags.count("img") == plots
    assert term in page.texts["dt"]
    assert other_term not in page.texts["dt"]
    assert not {"script", "link", "iframe"} & set(page.tags)
    for address in set(page.addresses) - {"#terms"}:
        assert base64.b64decode(address.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"


def test_labels_stay_text_in_a_report(tmp_path):
    name = "<script>alert(1)</script>{{ 7 * 7 }}"
    run = mm.replay(mm.Forecasts([[1, 2]], [None], experts=[name, "b"]), "average")
    run.report(tmp_path / "open.html", title=name)
    market = mm.Market([name, "b"])
    market.report(tmp_path / "market.html")
    titled, tabled = Page(tmp_path / "open.html"), Page(tmp_path / "market.html")
    assert "script" not in titled.tags + tabled.tags
    assert titled.texts["title"] == tabled.texts["td"][:1] == [name]


def test_a_report_goes_with_json_and_replaces_an_older_one(cli, tmp_path):
    (tmp_path / "in.csv").write_text(TABLE)
    (tmp_path / "out.html").write_text("old")
    result = cli("compare", tmp_path / "in.csv", "--json", "--report", tmp_path / "out.html")
    assert json.loads(result.stdout)["rounds"] == 3
    assert Page(tmp_path / "out.html").texts["title"] == ["marketmix compare: in.csv"]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("in.csv", "is an input file"),
        ("other.csv", "will not replace it"),
        ("missing/out.html", "there is no folder"),
        ("-", "give a file"),
    ],
)
def test_a_report_never_replaces_data(cli, tmp_path, monkeypatch, out, message):
    monkeypatch.chdir(tmp_path)
    for name in ("in.csv", "other.csv"):
        (tmp_path / name).write_text(TABLE)
    result = cli("compare", "in.csv", "--report", out)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == [TABLE, TABLE]


def test_a_report_never_replaces_its_scenario(cli, tmp_path):
    scenario = tmp_path / "scenario.toml"
    scenario.write_text("runs = 2")
    assert "will not replace it" in cli("simulate", scenario, "--report", scenario).stderr
    assert scenario.read_text() == "runs = 2"


def test_a_comparison_has_its_plots_before_any_table_and_each_unit_once(cli, tmp_path):
    rows = [
        f"2030-01-{day:02},shop{unit:02},{day + unit},"
        + ",".join(str(day + unit + (day * expert) % 3 - 1) for expert in range(14))
        for day in range(1, 6)
        for unit in range(20)
    ]
    names = [f"model_{letter}" for letter in "abcdefghijklmn"]
    (tmp_path / "in.csv").write_text("\n".join([f"date,unit,observed,{','.join(names)}", *rows]))
    out = tmp_path / "out.html"
    result = cli("compare", tmp_path / "in.csv", "--experts", "model_*", "--report", out)
    assert result.exit_code == 0, result.output
    page, text = Page(out), out.read_text(encoding="utf-8")
    assert page.texts["p"][1].startswith("Read a wide table")
    assert text.index("Read a wide table") < text.index("<h1>")
    assert "did best" in page.texts["h1"][0]
    assert page.tags[: page.tags.index("table")].count("img") == 2
    assert [page.texts["td"].count(each) for each in ["shop07", *names]] == [1] * 15
    assert "shop07</td>" not in re.sub("<details>.*?</details>", "", text, flags=re.DOTALL)
