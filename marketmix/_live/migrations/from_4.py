"""Version 4 kept each series' rounds apart, and knew an unnamed round by all of its labels."""

import math
from typing import Any

import numpy as np

from marketmix._contracts.labels import unpack_labels
from marketmix._contracts.schema import folded
from marketmix._data.identity import NAME, SERIES, TARGET, TIME, objects
from marketmix._engine.player import Tally
from marketmix._live.columns import packed
from marketmix._live.fed_rounds import FedRounds
from marketmix._live.learners import COUNTS, Learners
from marketmix._live.snapshot import OpenRound, Snapshot

Record = dict[str, Any]

_LARGEST_ARRAY = 10**9  # a longer one is taken for damage


def upgraded(body: Record) -> Record:
    """The body as version 5."""
    names = unpack_labels([each["name"] for each in body.get("series", [{"name": None}])])
    snapshots = dict(zip(names, map(snapshot_of, body["learners"]), strict=True))
    new = {"setup": body["setup"], "learners": Learners.of(snapshots).to_record()}
    if "series" not in body:
        return new
    series, clock = body["series"], body["clock"]
    stream = {name: body[name] for name in ("sequential", "delay", "window", "clock")}
    for name in ("learnt_until", "forgotten_until"):
        stream[name] = packed(np.array([each[name] for each in series], clock or float))
    stream["forgotten_spans"] = [
        [at, each["forgotten_names"] if each["names_rise"] else []]
        for at, each in enumerate(series)
        if each["forgotten_names"]
    ]
    stream["forgotten_names"] = packed(np.empty(0, np.uint64))
    stream |= {"schema": None, "key": None, "rounds": _rounds(body).to_record()}
    return new | {"stream": stream}


def snapshot_of(record: Record) -> Snapshot:
    """A learner as version 4 wrote it. Loading the result will check it."""
    tally = Tally.of(np.array([record["tally"][name] for name in Tally._fields], float))
    keys = unpack_labels([each["key"] for each in record["open"]])
    rounds = dict(zip(keys, map(_open_round, record["open"]), strict=True))
    flags = bool(record["has_grown"]), bool(record["is_inherited"]), record["lost_bound"]
    return Snapshot(expanded(record["state"]), tuple(record["sizes"]), tally, rounds, *flags)


def expanded(state: Any) -> Any:
    """A rule's state, in which an array that was mostly one value listed only the exceptions."""
    if isinstance(state, list) and state and isinstance(state[0], dict):
        return list(map(expanded, state))
    if not isinstance(state, dict):
        return state
    if (sparse := state.get("sparse array")) is None:
        return {name: expanded(each) for name, each in state.items()}
    if math.prod(sparse["shape"]) > _LARGEST_ARRAY:
        raise ValueError("an array is too large")
    array = np.full(sparse["shape"], np.array(sparse["usual"], float))
    array.flat[np.array(sparse["at"], np.int64)] = np.array(sparse["values"], float)
    return array


def _open_round(saved: Record) -> OpenRound:
    ids, forecasts, *arrays = (np.array(saved[name], float) for name in OpenRound._fields[:5])
    rows = ids.astype(np.uint32), forecasts.reshape(len(ids), len(arrays[1]))
    counts = (saved[name] for name in COUNTS)
    return OpenRound._make([*rows, *arrays, *counts, tuple(unpack_labels(saved["outcomes"]))])


def _rounds(body: Record) -> FedRounds:
    rows, clock = list[Record](), body["clock"] or float
    for at, (series, learner) in enumerate(zip(body["series"], body["learners"], strict=True)):
        ended, held = (_rows(series[part]) for part in ("recent", "open"))
        by_key = dict(zip(unpack_labels([each["name"] for each in held]), held, strict=True))
        held = [by_key[key] for key in unpack_labels([each["key"] for each in learner["open"]])]
        rows += [each | {"series": at, "is_open": False} for each in ended]
        rows += [each | {"series": at, "is_open": True} for each in held]

    def column(name: str, dtype: Any) -> Any:
        return np.array([each[name] for each in rows], dtype)

    labels = {SERIES: column("series", np.int64)} | (
        {TIME: column("time", clock)} if body["clock"] else {}
    )
    # An unnamed round had no name once it ended, and its time and a number while it was open.
    if any(each["name"] is not None and each["name"] != _unnamed(each) for each in rows):
        labels[NAME] = objects(unpack_labels([each["name"] for each in rows]))
    for name in {name for each in rows for name in each["keys"] or ()}:
        cells = objects((each["keys"] or {}).get(name) for each in rows)
        labels |= {TARGET: cells.astype(clock)} if name == TARGET else {folded(name): cells}
    width = max((len(each["prediction"]) for each in rows), default=1)
    padded = [[*each["prediction"], *[0] * (width - len(each["prediction"]))] for each in rows]
    return FedRounds(
        labels,
        resolved=column("resolved", clock),
        outcome=column("outcome", float),
        is_annulled=column("is_annulled", bool),
        is_open=column("is_open", bool),
        is_migrated=np.ones(len(rows), bool),
        digest=np.array([int((each["digest"] or "0")[-8:], 16) for each in rows], np.uint32),
        prediction=np.array(padded, float).reshape(len(rows), width),
        outcomes=objects(tuple(unpack_labels(each["outcomes"])) for each in rows),
    )


def _rows(columns: Record) -> list[Record]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _unnamed(row: Record) -> Any:
    return [row["time"], row["name"][-1]] if isinstance(row["name"], list) else None
