import pytest
from numpy.testing import assert_allclose, assert_array_equal

SOUND = "".join(f"{n},a,rain,0.4,rain\n{n},a,dry,0.6,rain\n" for n in range(4))
HEADER = "round,expert,outcome,probability,observed\n"


@pytest.mark.parametrize(
    ("cell", "cause"), [("-0.8", "negative"), ("0.5", "sum to 0.7"), ("", "no number for 'dry'")]
)
def test_a_faulty_forecast_is_absent_until_such_faults_are_common(read, refusal, cell, cause):
    faulty = [f"{n},b,rain,0.2,rain\n{n},b,dry,{cell},rain\n" for n in range(4)]
    forecasts = read(HEADER + SOUND + faulty[3])
    assert_array_equal(forecasts.expert_ids, [0, 0, 0, 0])
    note = next(each for each in forecasts.notes if "1 faulty forecast" in each)
    assert "Round '3', expert 'b'" in note
    assert cause in note
    message = refusal(HEADER + SOUND + "".join(faulty))
    assert message.startswith("Round '0', expert 'b'")
    assert "4 of the 8" in message


def test_an_absurd_number_or_chance_is_absent(read):
    assert_array_equal(read("y,a,b\n5,4,inf\n6,1e99,7\n").values, [[4], [7]])
    assert_allclose(read("y,a,b\n1,.9,70\n0,.2,.3\n").values[:, 0], [0.9, 0.2, 0.3])


def test_crossing_quantiles_are_sorted_unless_most_cross(read, refusal):
    header = "y,a_q10,a_q90\n"
    forecasts = read(header + "5,4,6\n5,7,3\n5,4,\n")
    assert_array_equal(forecasts.values, [[4, 6], [3, 7]])
    assert "Sorted the quantiles of 1 forecast" in " ".join(forecasts.notes)
    assert "often cross" in refusal(header + "5,7,3\n" * 3)
    assert "quantiles cross" in refusal(header + "5,7,3\n" * 3, kind="quantiles")


def test_a_level_that_few_give_makes_nobody_absent(read):
    rows = [f"1,{expert},{level},{level},1\n" for expert in "abc" for level in (0.25, 0.75)]
    forecasts = read("round,expert,quantile,value,y\n" + "".join(rows) + "1,c,0.99,5,1\n")
    assert_array_equal(forecasts.values, [[0.25, 0.75]] * 3)
