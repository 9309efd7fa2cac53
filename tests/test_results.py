"""Every result prints to any file, and converts to strict JSON."""

import datetime
import io
import json

import numpy as np
import pytest

import marketmix as mm
from marketmix._report.result import Result
from marketmix._report.sections import TextTable


class Concave(mm.Entropy):
    def value(self, weights):
        return -(weights**2).sum(-1)


def traded_market():
    market = mm.Market([datetime.date(2030, 1, 1), datetime.date(2030, 1, 2)])
    market.buy(datetime.date(2030, 1, 1), 1)
    return market


RESULTS = {
    "run": lambda: mm.replay(mm.Forecasts([[[1, 0], [0.5, 0.5]]], [1]), "bayes", "log"),
    "comparison": lambda: mm.compare(mm.demo_forecasts(), ["average", "bayes"]),
    "market": traded_market,
    "ledger": lambda: traded_market().ledger,
    "witness": lambda: mm.witness("log", "shannon", eta=2),
    "simulation": lambda: mm.simulate(runs=3),
    "conformance": lambda: mm.testing.check(Concave),
}


@pytest.fixture(scope="module", params=RESULTS)
def result(request):
    return RESULTS[request.param]()


def test_a_result_with_ascii_labels_is_ascii(result):
    assert str(result).isascii()
    assert repr(result).isascii()


def test_to_json_survives_a_round_trip_through_strict_json(result):
    plain = result.to_json()
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain


class Cities(Result):
    def _sections(self):
        return [TextTable(["City", "Loss"], [["Zürich", "1×"], ["Αθήνα", "2×"], ["μήλο", "3×"]])]

    def _json_fields(self):
        return {"losses": np.array([1, np.nan, -np.inf]), "by_year": {2030: np.int64(2)}}


@pytest.mark.parametrize(
    ("stdout", "default", "kept"),
    [
        ("utf-8", "utf-8", ["Zürich", "Αθήνα", "μήλο"]),
        ("utf-8", "cp1252", ["Zürich", r"\u03bc"]),
        ("ascii", "utf-8", [r"Z\xfcrich"]),
    ],
)
def test_a_label_is_escaped_only_where_it_cannot_be_encoded(monkeypatch, stdout, default, kept):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), stdout))
    monkeypatch.setattr("locale.getpreferredencoding", lambda do_setlocale=True: default)
    text = str(Cities())
    assert text.encode(stdout)
    assert text.encode(default)
    assert all(label in text for label in kept)
    assert len(set(map(len, text.splitlines()))) == 1


def test_numbers_that_json_lacks_become_null_or_text():
    assert Cities().to_json() == {"losses": [1, None, "-Infinity"], "by_year": {"2030": 2}}
