"""Reading a hub as large as the CDC's for COVID-19, against a bare parse of its files by Polars.

As there, teams differ in their targets, column order, quoting and format, one also gives samples,
and the target data hold every weekly release.
"""

import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import marketmix as mm
from benchmarks.harness import Ratio, race

FILES = 1238
WEEKS = np.datetime64("2024-11-23") + 7 * np.arange(62)
MODELS = ["Hub-ensemble", "Hub-baseline", *(f"team{number}-model" for number in range(18))]
TARGETS = ["admissions", "visits"]
PLACES = ["US", *(f"{number:02}" for number in range(1, 53))]
HORIZONS = [-1, 0, 1, 2, 3]
LEVELS = [0.01, 0.025, *(np.arange(1, 20) / 20).tolist(), 0.975, 0.99]
SAMPLES = 20


def configure(hub):
    ends = WEEKS[0] + 7 * np.arange(-1, len(WEEKS) + 3)
    ids = {
        "reference_date": WEEKS.astype(str).tolist(),
        "target": TARGETS,
        "horizon": HORIZONS,
        "location": PLACES,
        "target_end_date": ends.astype(str).tolist(),
    }
    value = {"type": "double", "minimum": 0}
    task = {
        "task_ids": {name: {"required": None, "optional": each} for name, each in ids.items()},
        "output_type": {
            "quantile": {"output_type_id": {"required": LEVELS}, "value": value},
            "sample": {"output_type_id_params": {"type": "character"}, "value": value},
        },
        "target_metadata": [
            {"target_id": name, "target_keys": {"target": name}, "time_unit": "week"}
            for name in TARGETS
        ],
    }
    round = {
        "round_id_from_variable": True,
        "round_id": "reference_date",
        "model_tasks": [task],
        "submissions_due": {"relative_to": "reference_date", "start": -6, "end": -3},
    }
    for folder in ("hub-config", "model-metadata", "target-data"):
        (hub / folder).mkdir(parents=True)
    (hub / "hub-config/tasks.json").write_text(json.dumps({"rounds": [round]}))
    admin = {"name": "Hub", "file_format": ["csv", "parquet"]}
    (hub / "hub-config/admin.json").write_text(json.dumps(admin))
    for model in MODELS:
        is_ensemble = json.dumps(model == MODELS[0])
        (hub / f"model-metadata/{model}.yml").write_text(f"ensemble_of_hub_models: {is_ensemble}")


def tasks_of(number):
    """The rows that a model submits each week, without their dates and values."""
    parts = [("quantile", str(level), level) for level in LEVELS]
    parts += [("sample", f"s{each}", 0.5) for each in range(SAMPLES if number == 7 else 0)]
    targets = TARGETS[: 2 if number % 6 == 0 else 1]
    horizons = HORIZONS[number % 3 > 0 :]
    rows = [(*ids, *part) for *ids, part in itertools.product(targets, horizons, PLACES, parts)]
    names = ["target", "horizon", "location", "output_type", "output_type_id", "value"]
    frame = pl.DataFrame(rows, names, orient="row")
    return frame.sort("output_type_id", maintain_order=True) if number == 9 else frame


def generate(hub, files=FILES):
    """Write the hub, and return how many rows its models' files have."""
    generator, count = np.random.default_rng(0), 0
    configure(hub)
    for number, model in enumerate(MODELS):
        (folder := hub / "model-output" / model).mkdir(parents=True)
        tasks = tasks_of(number)
        order = generator.permutation([*tasks.columns, "reference_date", "target_end_date"])
        for week in WEEKS[: max(files - number * len(WEEKS), 0)].tolist():
            rows = tasks.with_columns(
                reference_date=week,
                target_end_date=week + pl.duration(weeks="horizon"),
                value=pl.col("value") * generator.uniform(40, 80) + generator.uniform(50, 90),
            ).select(order.tolist())
            count += len(rows)
            if number % 10 == 5:
                rows.write_parquet(folder / f"{week}-{model}.parquet")
            else:
                quoting = "non_numeric" if number % 4 == 0 else "necessary"
                rows.write_csv(folder / f"{week}-{model}.csv", quote_style=quoting)
    series = (
        pl.DataFrame({"as_of": WEEKS + 4})
        .join(pl.DataFrame({"date": WEEKS}), how="cross")
        .filter(pl.col("date") < pl.col("as_of"))
        .join(pl.DataFrame(list(itertools.product(TARGETS, PLACES)), orient="row"), how="cross")
        .rename({"column_0": "target", "column_1": "location"})
    )
    weeks_old = (pl.col("as_of") - pl.col("date")).dt.total_days() // 7
    final = 80 + pl.struct("date", "location").hash() % 40
    series = series.with_columns(observation=final - (4 - weeks_old).clip(0))
    series.write_parquet(hub / "target-data/time-series.parquet")
    return count


def parse(hub):
    return [
        pl.read_csv(path, infer_schema=False) if path.suffix == ".csv" else pl.read_parquet(path)
        for path in [*hub.glob("model-output/*/*"), *hub.glob("target-data/*")]
    ]


def measure():
    with tempfile.TemporaryDirectory() as folder:
        rows = generate(hub := Path(folder))
        ours, theirs = race(lambda: mm.read_hub(hub, target=TARGETS[0]), lambda: parse(hub), 3)
        work = f"read a hub of {FILES:,} files and {rows:,} rows"
        yield Ratio(work, "Polars parsing each file as text", ours, theirs, 2, True)

        revised = mm.read_hub(hub, target=TARGETS[0])
        final = revised._with(_revisions=None)
        times = race(lambda: mm.replay(revised), lambda: mm.replay(final), 2)
        yield Ratio("its backtest over 62 revised weeks", "one replay", *times, 8, True)
