import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import marketmix as mm

DAILY = "date,y,a,b\n" + "\n".join(f"2024-01-0{day},{day % 2},.9,.{day}" for day in range(1, 9))


def known(forecasts):
    return np.isfinite(forecasts.observed).tolist()


@pytest.mark.parametrize(
    ("delay", "as_of", "count"),
    [
        (None, "2024-01-05", 4),
        (None, "2024-01-05T12:00", 5),
        ("2d", "2024-01-05", 2),
        ("2d", "2024-01-05T12:00", 3),
        ("30d", "2024-01-20", 0),
        (2, "2024-01-05", 2),
        (2, "2024-01-05T12:00", 3),
        (2, "2024-02-01", 6),
    ],
)
def test_an_outcome_is_hidden_until_its_delay_has_passed(read, delay, as_of, count):
    then = read(DAILY, as_of=as_of, delay=delay)
    assert known(then) == [at < count for at in range(len(then))]
    whole = mm.replay(read(DAILY, delay=delay), "bayes").predictions
    assert_allclose(mm.replay(then, "bayes").predictions, whole[: len(then)])


def test_a_delay_counts_the_rounds_of_each_series_that_have_no_resolved(read):
    text = "series,time,resolved,y,a p,1,,5,1.5 q,2,,5,1.5 p,3,3.5,5,1.5 p,9,,5,1.5"
    assert known(read(text.replace(" ", "\n"), as_of=4, delay=1)) == [True, False, True]


@pytest.mark.parametrize("delay", ["2d", "2"])
def test_the_commands_neither_score_nor_learn_a_delayed_outcome(cli, tmp_path, delay):
    (path := tmp_path / "in.csv").write_text(DAILY)

    def report(command, as_of, *options):
        result = cli(command, path, "--as-of", as_of, "--rule", "bayes", "--json", *options)
        return json.loads(result.stdout)

    out, state = ["-o", tmp_path / "out.csv"], ["--state", tmp_path / "state.json"]
    assert report("compare", "2024-01-05", "--delay", delay)["results"][0]["rounds"] == 2
    assert report("combine", "2024-01-05", "--delay", delay, *out)["learnt"] == 2
    first = report("combine", "2024-01-05", "--delay", delay, *out, *state)
    later = report("combine", "2024-01-06", *out, *state)
    assert [(each["learnt"], each["waiting"]) for each in (first, later)] == [(2, 0), (1, 0)]


@pytest.mark.parametrize("header", ["question,time,y,a", "question,time,y,p,user"])
def test_revisions_that_come_later_still_keep_the_questions_open(read, header):
    rows = [row + ",u" * ("user" in header) for row in ("1,1,1,.9", "2,2,0,.9", "2,9,0,.8")]
    text = "\n".join([header, *rows])
    assert [known(read(text, as_of=at)) for at in (3, 10)] == [[False, False], [True, True]]


@pytest.mark.parametrize(
    ("made", "as_of", "is_known"),
    [
        ("time", "2024-01-10", False),
        ("time", "2024-01-10T09:00", False),
        ("time", "2024-01-11", True),
        ("cutoff", "2024-01-10", True),
    ],
)
def test_an_outcome_is_not_known_early_on_its_day(read, made, as_of, is_known):
    text = f"{made},resolved,y,a\n2024-01-01,2024-01-10,5,1.5"
    assert known(read(text, as_of=as_of)) == [is_known]
