"""Parquet files, of which only some rows and columns are read, a part at a time."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from small_hub import DATES, configure, file_of, later, task, write

import marketmix as mm
from marketmix._io.hub import codes, outcomes, scanning, target_data


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(target_data, "_PART_ROWS", 7)
    monkeypatch.setattr(outcomes, "_BLOCK_FIGURES", 2)
    monkeypatch.setattr(codes, "_BLOCK", 5)


@pytest.fixture
def loaded(monkeypatch):
    """Each frame that is read from a file."""
    frames, load = [], scanning.load

    def recording(sources, options):
        frames.append((table := load(sources, options)).frame)
        return table

    monkeypatch.setattr(scanning, "load", recording)
    return frames


def as_parquet(path):
    rows = pl.read_csv(
        path.read_bytes(), try_parse_dates=True, schema_overrides={"location": pl.String}
    )
    rows.with_columns(comment=pl.lit("unread")).write_parquet(path.with_suffix(".parquet"))
    path.unlink()


@pytest.mark.parametrize("by", [[], ["as_of"], ["location", "target"], ["target_end_date"]])
def test_partitions_and_parts_give_what_one_csv_does(tmp_path, monkeypatch, by):
    monkeypatch.setattr(target_data, "_PART_ROWS", 301)
    hub = mm.demo_hub(tmp_path / "hub [1]")
    whole, series = mm.read_hub(hub, target="visits"), hub / "target-data/time-series"
    for path in hub.glob("*/**/*.csv"):
        as_parquet(path)
    if by:
        rows = pl.read_parquet(series.with_suffix(".parquet").read_bytes()).reverse()
        for keys, part in rows.partition_by(by, as_dict=True, include_key=False).items():
            folder = series.joinpath(*(f"{x}={y}" for x, y in zip(by, keys, strict=True)))
            folder.mkdir(parents=True)
            part.write_parquet(folder / "part.parquet")
        series.with_suffix(".parquet").unlink()
    parted = mm.read_hub(hub, target="visits")
    assert parted.notes == whole.notes
    assert_array_equal(parted.observed, whole.observed)
    assert_array_equal(mm.replay(parted).predictions, mm.replay(whole).predictions)


def test_other_targets_and_columns_of_a_model_are_not_read(hub, loaded):
    for path in hub.glob("model-output/*/*"):
        as_parquet(path)
    file_of(hub).with_suffix(".parquet").write_bytes(b"PAR1 cut short")
    assert "Skipped 1 file" in " ".join(mm.read_hub(hub, target="cases").notes)
    rows = pl.concat(each for each in loaded if "value" in each)
    assert set(rows["target"]) == {"cases"}
    assert "comment" not in rows


def test_figures_that_no_round_needs_are_only_surveyed(hub, loaded):
    (hub / "target-data/oracle-output.csv").unlink()
    lines = [f"cases,{later(DATES[0], week)},US,{100 + week}" for week in range(-68, 2)]
    path = hub / "target-data/time-series.csv"
    write(path, "\n".join(["target,date,location,observation", *lines]))
    as_parquet(path)
    assert_allclose(mm.read_hub(hub, target="cases", horizon=0).observed[1::2], [100, 101, np.nan])
    assert [len(each) for each in loaded] == [7] * 10 + [2]  # the survey, and then the match


def test_a_fault_in_a_later_part_names_its_row_in_the_file(hub):
    (hub / "target-data/oracle-output.csv").unlink()
    rows = pl.DataFrame({"date": DATES[0], "location": "US", "observation": [*"1" * 17, "many"]})
    rows.write_parquet(hub / "target-data/time-series.parquet")
    with pytest.raises(mm.MarketmixError, match=r"series\.parquet, row 18, column 'observation'"):
        mm.read_hub(hub, target="cases")


def test_a_share_is_of_a_whole_that_lies_in_several_files_and_is_not_all_forecast(hub):
    group = task("share", "mean", None)
    group["task_ids"]["clade"] = {"required": ["A", "B"]}
    group["output_type"]["mean"]["value"]["maximum"] = 1
    group["target_metadata"][0]["target_type"] = "compositional"
    configure(hub, lambda round: round.update(model_tasks=[group]))
    lines = [
        "reference_date,target,horizon,location,target_end_date,clade,output_type,output_type_id,value"
    ]
    for place, clade in itertools.product(["01", "US"], "AB"):
        lines.append(f"{DATES[0]},share,0,{place},{DATES[0]},{clade},mean,NA,0.5")
    write(file_of(hub), "\n".join(lines))
    for clade, counts in {"A": [1, 0], "B": [3, 2], "C": [4, 8]}.items():
        (folder := hub / f"target-data/time-series/clade={clade}").mkdir(parents=True)
        rows = pl.DataFrame({"date": DATES[0], "location": ["01", "US"], "observation": counts})
        rows.write_parquet(folder / "part.parquet")
    assert_allclose(mm.read_hub(hub).observed, [1 / 8, 3 / 8, 0, 0.2])


def test_rows_are_told_apart_however_many_labels_they_have():
    numbers = np.array([[0, 1, 2], [4, 1, 2], [2**31 - 1] * 3, [0, 1, 2]])
    firsts, positions = codes.distinct_rows(pl.DataFrame(numbers, orient="row"))
    assert (firsts.tolist(), positions.tolist()) == ([0, 1, 2], [0, 1, 2, 0])
