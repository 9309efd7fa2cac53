"""What a reader leaves with its forecasts, once they have been selected or pickled."""

import pickle
from pathlib import Path

import polars as pl
import pytest

import marketmix as mm

TABLE = pl.DataFrame({"time": [1, 2, 3], "a": [1.5, 2.5, 3.5], "observed": [1.0, 2.0, 3.0]})


def pickled(forecasts):
    return pickle.loads(pickle.dumps(forecasts))


def test_a_hubs_forecasts_keep_their_target_and_their_delay(hub):
    whole = mm.read_hub(hub, target="cases", delay="3d")
    part = pickled(whole.select(whole.horizon == 1))
    path = mm.write_hub("out", part, mm.replay(part, delay="72h").predictions, hub=hub)
    assert pl.read_csv(Path(path)).select("target", "horizon").unique().rows() == [("cases", 1)]
    with pytest.raises(mm.MarketmixError, match="too late to change the delay"):
        mm.replay(part, delay="4d")


def test_a_tables_forecasts_cannot_be_submitted_to_a_hub(hub):
    with pytest.raises(mm.MarketmixError, match="not read from a hub"):
        mm.write_hub("out", mm.read_forecasts(TABLE), [1.0, 2.0, 3.0], hub=hub)


def test_selected_rounds_are_written_to_their_own_rows_of_the_input():
    part = mm.read_forecasts(TABLE).select([2, 1, 0]).select([0, 2])
    frame = mm.combined_frame(part, [30.0, 10.0], layout="input")
    assert frame["combined"].to_list() == [10.0, None, 30.0]


def test_a_pickle_drops_a_tables_cells_but_keeps_its_delay():
    forecasts = pickled(mm.read_forecasts(TABLE, as_of=4, delay=1))
    with pytest.raises(mm.MarketmixError, match="or a pickle"):
        mm.combined_frame(forecasts, [1.0, 2.0, 3.0], layout="input")
    with pytest.raises(mm.MarketmixError, match="too late to change the delay"):
        mm.replay(forecasts, delay=2)
