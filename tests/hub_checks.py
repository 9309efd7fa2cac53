"""The checks that R's hubValidations documents for a submission, written afresh for the tests.

They share no code with marketmix: files are read by the csv module and by PyArrow.
"""

import csv
import itertools
import json
import re
from collections import Counter, defaultdict

import pyarrow as pa
from pyarrow import feather, parquet

NAME = re.compile(r"(\d{4}-\d\d-\d\d|\w+)-(\w+-\w+)\.(csv|parquet|arrow)", re.ASCII)
STANDARD = ["output_type", "output_type_id", "value"]
IS_TYPE = {
    "character": lambda kind: pa.types.is_string(kind) or pa.types.is_large_string(kind),
    "double": pa.types.is_float64,
    "integer": pa.types.is_int32,
    "Date": pa.types.is_date32,
}


def text(value):
    return "NA" if value in (None, "") else re.sub(r"^(-?\d+)\.0$", r"\1", str(value))


def listed(entry, keys=("required", "optional")):
    return [value for key in keys for value in (entry or {}).get(key) or []]


def rows_of(path):
    if path.suffix == ".csv":
        with open(path, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))
    return [{name: text(cell) for name, cell in row.items()} for row in table_of(path).to_pylist()]


def table_of(path):
    return (parquet if path.suffix == ".parquet" else feather).read_table(path)


def failures(hub, path):
    """The names of the checks that the file fails."""
    config, admin = (hub / "hub-config" / f"{name}.json" for name in ("tasks", "admin"))
    config = json.loads(config.read_text())
    if not (named := NAME.fullmatch(path.name)):
        return {"file_name"}
    round = next((each for each in config["rounds"] if named[1] in ids_of(each)), None)
    if round is None:
        return {"round_id_valid"}
    rows, tasks = rows_of(path), round["model_tasks"]
    formats = json.loads(admin.read_text()).get("file_format") if admin.exists() else ["csv"]
    names = {name for task in tasks for name in task["task_ids"]}
    if set(rows[0]) != {*names, *STANDARD}:
        return {"colnames"}
    derived = round.get("derived_task_ids") or config.get("derived_task_ids") or ["target_end_date"]
    free = sorted(names - {*derived})
    column = round["round_id"] if round["round_id_from_variable"] else None
    shares = [[row for row in rows if admits(task, row)] for task in tasks]
    passed = {
        "file_format": named[3] in round.get("file_format", formats),
        "file_n": len(list(path.parent.glob(f"{path.stem}.*"))) == 1,
        "match_round_id": not column or {row[column] for row in rows} == {named[1]},
        "col_types": named[3] == "csv" or has_types(config, table_of(path).schema),
        "valid_vals": sum(map(len, shares)) == len(rows),
        "rows_unique": len({key(row, [*free, *STANDARD[:2]]) for row in rows}) == len(rows),
        "req_vals": all(map(is_complete, tasks, shares, [free] * len(tasks))),
    }
    for task, share in zip(tasks, shares, strict=True):
        for name, is_sound in value_checks(task, share, free):
            passed[name] = passed.get(name, True) and is_sound
    for name, is_sound in sample_checks(tasks, shares, free):
        passed[name] = passed.get(name, True) and is_sound
    return {name for name, is_passed in passed.items() if not is_passed}


def ids_of(round):
    if not round["round_id_from_variable"]:
        return [round["round_id"]]
    return list(map(text, listed(round["model_tasks"][0]["task_ids"][round["round_id"]])))


def key(row, names):
    return tuple(row[name] for name in names)


def admits(task, row):
    if (output := task["output_type"].get(row["output_type"])) is None:
        return False
    entries = task["task_ids"] | {"output_type_id": output.get("output_type_id")}
    if row["output_type"] == "sample":
        del entries["output_type_id"]
    return all(row[name] in map(text, listed(entry) or ["NA"]) for name, entry in entries.items())


def is_complete(task, rows, free):
    """Each row's task must come with every required value and output type in place of its own."""
    ids = {name: entry for name, entry in task["task_ids"].items() if name in free}
    needed = {name: list(map(text, listed(entry, ["required"]))) for name, entry in ids.items()}
    if not rows:
        return not all(needed.values())
    given = defaultdict(set)
    for row in rows:
        given[key(row, [*ids, "output_type"])].add(row["output_type_id"])
    types = [
        name
        for name, output in task["output_type"].items()
        if output.get("is_required", listed(output.get("output_type_id"), ["required"]))
        or output.get("output_type_id_params", {}).get("is_required")
    ]
    for own in list(given):
        choices = zip(own, [*needed.values(), types], strict=True)
        for other in itertools.product(*({cell, *required} for cell, required in choices)):
            parts = listed(task["output_type"][other[-1]].get("output_type_id"), ["required"])
            if other not in given or not set(map(text, parts)) <= given[other]:
                return False
    return True


def value_checks(task, rows, free):
    forecasts = defaultdict(list)
    for row in rows:
        rule, value = task["output_type"][row["output_type"]]["value"], float(row["value"])
        is_within = rule.get("minimum", value) <= value <= rule.get("maximum", value)
        yield "value_col_valid", is_within and (rule["type"] != "integer" or value.is_integer())
        forecasts[row["output_type"], key(row, free)].append((row["output_type_id"], value))
    for (output_type, _), pairs in forecasts.items():
        if output_type == "pmf":
            yield "value_col_sum1", abs(sum(value for _, value in pairs) - 1) < 1.5e-8
        if output_type == "quantile":
            values = [value for _, value in sorted(pairs, key=lambda pair: float(pair[0]))]
            yield "value_col_non_desc", values == sorted(values)
        if output_type == "cdf":
            order = listed(task["output_type"]["cdf"]["output_type_id"])
            order = order if type_of(order) == "character" else sorted(order)
            values = [dict(pairs)[part] for part in map(text, order) if part in dict(pairs)]
            yield "value_col_non_desc", values == sorted(values)


def sample_checks(tasks, shares, free):
    counts, uses = set(), Counter()
    for task, rows in zip(tasks, shares, strict=True):
        limits = task["output_type"].get("sample", {}).get("output_type_id_params")
        samples = defaultdict(list)
        for row in rows:
            if limits and row["output_type"] == "sample":
                samples[row["output_type_id"]].append(row)
        if not samples:
            continue
        compound = [name for name in free if name in limits.get("compound_taskid_set", free)]
        others = [name for name in free if name not in compound]
        for name, own in samples.items():
            yield "spl_compound_tid", len({key(row, compound) for row in own}) == 1
            yield "col_types", limits["type"] != "integer" or name.isdigit()
            yield "valid_vals", len(name) <= limits.get("max_length", len(name)) and name != "NA"
        spans = {frozenset(key(row, others) for row in own) for own in samples.values()}
        yield "spl_non_compound_tid", len(spans) == 1
        for count in Counter(key(own[0], compound) for own in samples.values()).values():
            counts.add(count)
            yield "spl_n", limits.get("min_samples_per_task", 1) <= count
            yield "spl_n", count <= limits.get("max_samples_per_task", count)
        uses.update(list(samples))
    yield "spl_n", len(counts) <= 1
    yield "spl_mt_unique", set(uses.values()) <= {1}


def type_of(values):
    kinds = {type(value) for value in values if value != "NA"}
    return "character" if str in kinds or not kinds else "double" if float in kinds else "integer"


def has_types(config, schema):
    tasks = [task for round in config["rounds"] for task in round["model_tasks"]]
    outputs = [output for task in tasks for output in task["output_type"].values()]
    parts = [part for output in outputs for part in listed(output.get("output_type_id"))]
    samples = [output.get("output_type_id_params", {}).get("type") for output in outputs]
    are_whole = all(output["value"]["type"] == "integer" for output in outputs)
    wanted = {
        "output_type": "character",
        "output_type_id": config.get("output_type_id_datatype")
        or type_of(parts + ["text"] * ("character" in samples) + [1] * ("integer" in samples)),
        "value": "integer" if are_whole else "double",
    }
    for name in {*schema.names} - {*STANDARD}:
        values = [value for task in tasks for value in listed(task["task_ids"].get(name))]
        are_dates = all(re.fullmatch(r"\d{4}-\d\d-\d\d", str(value)) for value in values)
        wanted[name] = "Date" if are_dates else type_of(values)
    return all(IS_TYPE[wanted[field.name]](field.type) for field in schema)
