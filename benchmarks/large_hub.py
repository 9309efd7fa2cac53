"""Peak memory on a hub of virus variants, over the size of the arrays that reading it keeps.

At size 1 it has 119 million rows of model output, nearly all samples, and 53 million of target data
in partitioned Parquet. For another size, run `python -m benchmarks.large_hub 0.1`.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import marketmix as mm
from benchmarks.harness import Ratio, resident

FIRST_WEEK, WEEKS = np.datetime64("2024-10-09"), 30
PLACES = [f"{number:02}" for number in range(1, 53)]
CLADES = ["24A", "24B", "24C", "24E", "recombinant", "other"]
DAYS = np.arange(-31, 11)  # from a round's date to those that it forecasts
MODELS = {"ash-mlr": 100, "elm-gam": 100, "oak-walk": 100, "yew-trend": 0}  # and their draws
RELEASES, DAYS_RELEASED = 14, 405  # of each round's figures


def configure(hub, weeks):
    ids = {
        "nowcast_date": weeks,
        "target_date": np.arange(weeks[0] + DAYS[0], weeks[-1] + DAYS[-1] + 1),
        "location": np.array(PLACES),
    }
    value = {"type": "double", "minimum": 0, "maximum": 1}
    sampling = {"type": "character", "min_samples_per_task": 100, "max_samples_per_task": 100}
    sampling |= {"max_length": 15, "compound_taskid_set": ["nowcast_date", "location"]}
    task = {
        "task_ids": {name: {"optional": each.astype(str).tolist()} for name, each in ids.items()}
        | {"clade": {"required": CLADES}},
        "output_type": {
            "mean": {"output_type_id": {"required": None}, "value": value},
            "sample": {"output_type_id_params": sampling, "value": value},
        },
        "target_metadata": [{"target_id": "clade prop", "target_type": "compositional"}],
    }
    round = {"round_id_from_variable": True, "round_id": "nowcast_date", "model_tasks": [task]}
    (hub / "hub-config").mkdir(parents=True)
    (hub / "hub-config/tasks.json").write_text(json.dumps({"rounds": [round]}))
    (hub / "hub-config/admin.json").write_text(json.dumps({"file_format": ["parquet"]}))


def grid(days):
    """A row for each place, day and clade, and each clade's true share."""
    rows = pl.DataFrame({"location": PLACES}).join(pl.DataFrame({"target_date": days}), how="cross")
    rows = rows.join(pl.DataFrame({"clade": CLADES}), how="cross", maintain_order="left_right")
    phases = days.astype(int)[:, None] / 60 + np.arange(len(CLADES))
    return rows.sort("location", "target_date", maintain_order=True), np.tile(
        np.exp(2 * np.sin(phases)), (len(PLACES), 1)
    )


def shares(odds):
    return odds / odds.sum(axis=-1, keepdims=True)


def submission(week, number, draws, generator):
    """One model lists each task's draws together, and the others each trajectory's tasks."""
    tasks, odds = grid(week + DAYS)
    tasks = tasks.select(pl.lit(week.item()).alias("nowcast_date"), pl.all())
    noise = generator.normal(0, 0.1 * (number + 1), (draws + 1, *odds.shape))
    rows = pl.concat([tasks] * (draws + 1)).with_columns(
        draw=np.repeat(np.arange(draws + 1), len(tasks)),
        value=shares(odds * np.exp(noise)).ravel().round(5),
    )
    rows = rows.with_columns(
        output_type=pl.when(draw=0).then(pl.lit("mean")).otherwise(pl.lit("sample")),
        output_type_id=pl.when(pl.col("draw") > 0).then(pl.format("{}{}", "location", "draw")),
    )
    return (rows.sort(*tasks.columns, "draw") if number == 0 else rows).drop("draw")


def generate(hub, size):
    """Write the hub, and return how many rows of model output and of target data it has."""
    weeks = FIRST_WEEK + 7 * np.arange(max(round(WEEKS * size), 1))
    generator, outputs, figures = np.random.default_rng(0), 0, 0
    configure(hub, weeks)
    for week in weeks:
        for number, (model, draws) in enumerate(MODELS.items()):
            rows = submission(week, number, draws, generator)
            (folder := hub / "model-output" / model).mkdir(parents=True, exist_ok=True)
            rows.write_parquet(folder / f"{week}-{model}.parquet")
            outputs += len(rows)
        days = week + DAYS[-1] - np.arange(DAYS_RELEASED)[::-1]
        (tasks, odds), counts = grid(days), 0
        for as_of in week - 1 + 7 * np.arange(RELEASES):
            # Each day's sequences go on arriving for six weeks.
            ages = np.tile((as_of - days).astype(int), len(PLACES))[:, None]
            counts = counts + generator.poisson(5 * shares(odds) * ((ages > 0) & (ages <= 42)))
            folder = hub / f"target-data/time-series/as_of={as_of}/nowcast_date={week}"
            folder.mkdir(parents=True)
            tasks.with_columns(observation=counts.ravel()).write_parquet(folder / "part.parquet")
            figures += len(tasks)
    return outputs, figures


def size_of(held, seen):
    """The bytes in the arrays that an object reaches, with any text in them. Each counts once."""
    if id(held) in seen:
        return 0
    seen[id(held)] = held
    if isinstance(held, np.ndarray):
        if isinstance(held.base, np.ndarray):
            return size_of(held.base, seen)
        texts = {id(each): each for each in held} if held.dtype == object else {}
        return held.nbytes + sum(size_of(each, seen) for each in texts.values())
    if isinstance(held, str):
        return sys.getsizeof(held)
    if hasattr(held, "values") and hasattr(held, "keys") and callable(held.keys):
        return sum(size_of(each, seen) for each in held.values())
    fields = [*getattr(held, "__dict__", ()), *getattr(held, "__slots__", ())]
    return sum(size_of(getattr(held, name, None), seen) for name in fields)


def read(hub, output_type):
    """Read the hub in this process. The floor is the peak once it has read the demo hub."""
    with tempfile.TemporaryDirectory() as folder:
        mm.read_hub(mm.demo_hub(folder), target="visits")
    floor, started = resident("VmHWM"), time.process_time()
    forecasts = mm.read_hub(hub, output_type=output_type)
    found = {"seconds": time.process_time() - started, "floor": floor, "peak": resident("VmHWM")}
    print(json.dumps(found | {"kept": size_of(forecasts, {})}))


def measure(size=1):
    with tempfile.TemporaryDirectory() as folder:
        outputs, figures = generate(Path(folder), size)
        for output_type in ("mean", "sample"):
            code = f"from benchmarks.large_hub import read; read({folder!r}, {output_type!r})"
            found = json.loads(subprocess.check_output([sys.executable, "-c", code]))
            yield Ratio(
                f"read the {output_type}s of {outputs:,} rows and {figures:,} figures, in "
                f"{found['seconds']:.0f} s and from a floor of {found['floor'] / 1e6:.0f} MB",
                "the arrays that are kept",
                found["peak"],
                found["kept"],
                3,
                at_most=True,
                quantity="memory",
            )


if __name__ == "__main__":
    for ratio in measure(float(sys.argv[1])):
        print(f"{ratio.work}: {ratio.ours / 1e6:.0f} MB, {ratio.value:.2f} times {ratio.peer}")
