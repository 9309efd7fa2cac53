"""The models' files, read into a `ModelOutput` for each target with its distinct labels.

A hub has thousands of files, and Polars parses one large text far more quickly than many small
ones. So CSV files with the same header are joined, and only odd files are read one by one.
Parquet files are scanned, which leaves out the rows of other targets and output types unread.
"""

import csv
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options
from marketmix._io.cells.table import LINE, as_labels, some
from marketmix._io.hub.codes import Words, distinct_rows, positions_in
from marketmix._io.hub.config import Hub, data_files
from marketmix._io.hub.metadata import DEFAULT_MODEL
from marketmix._io.hub.rounds import ROWS
from marketmix._io.hub.scanning import load_rows, scan
from marketmix._io.hub.tasks import DATE, NOT_APPLICABLE, ROUND, Task, spelt_as
from marketmix._report.progress import progress
from marketmix._report.text import counted

OUTPUT_COLUMNS = ("output_type", "output_type_id", "value")
_FILE = " file"
_BATCH_BYTES, _BATCH_ROWS = 2**23, 2**16
_LONGEST_HEADER = 4096
# The output type of a row that is put after each file, and that no task will claim.
_END_OF_FILE = "\x03"
_Loader = Callable[[Path], pl.DataFrame]


class Runs(NamedTuple):
    """The rows of some files, in runs: the rows of one file that have the same task ids.

    For each run there is its position in the labels, its position in the models and its size. For
    each row there is its value, and its position in the hub's `parts`, which is past the end if it
    has none. A sample's part numbers its id among those of its file, and rises along its run.
    """

    labels: Array
    models: Array
    sizes: Array
    parts: Array
    values: Floats


@attrs.frozen(eq=False)
class ModelOutput:
    """The rows of all the files. Each of the `labels` has a count of its `ROWS`."""

    models: list[str]
    labels: pl.DataFrame
    batches: list[Runs]
    notes: list[str]


def model_files(hub: Hub, options: Options) -> dict[str, list[Path]]:
    """Each model's files, less the output model's and any that are dated after the last round."""
    last = options.reference_date
    last_date = last if last is not None and DATE.fullmatch(last) else None
    if last is not None and not last_date and last not in hub.round_ids:
        raise MarketmixError(
            f"Give the reference date as YYYY-MM-DD or as the id of a round, not {last!r}."
        )
    models: dict[str, list[Path]] = {}
    for path in data_files(hub.model_folder, "*/*"):
        if (model := path.parent.name) == (options.model_id or DEFAULT_MODEL):
            continue
        files, date = models.setdefault(model, []), DATE.match(path.name)
        if not (last_date and date and date[0] > last_date):
            files.append(path)
    if not models:
        raise MarketmixError(f"{hub.model_folder} holds no other model's files.")
    return models


def files_of_round(hub: Hub, model: str, round_id: str) -> list[Path]:
    """The model's files that may have rows of this round: all but those named for another."""
    paths = data_files(hub.model_folder / model, "*")
    rounds = _named_rounds(hub, paths)
    return [
        x for x, at in zip(paths, rounds, strict=True) if at == round_id or at not in hub.round_ids
    ]


def read_output(
    hub: Hub, files: dict[str, list[Path]], groups: list[list[Task]], encoding: str | None
) -> list[ModelOutput]:
    """These models' rows for each group of tasks, which have one output type."""
    paths, faults = [path for each in files.values() for path in each], list[str]()
    file_models = np.repeat(np.arange(len(files), dtype=np.int32), list(map(len, files.values())))
    words = Words()
    file_rounds = words.numbered(_named_rounds(hub, paths))
    found: list[list[tuple[pl.DataFrame, Runs]]] = [[] for _ in groups]
    keys = {"output_type", *(name for tasks in groups for task in tasks for name in task.keys)}
    needed = functools.partial(_needed, hub, list(itertools.chain(*groups)))
    for rows in _read_files(paths, lambda path: _load(path, needed, encoding), encoding, faults):
        labels, files_of_runs, row_runs = _labels(hub, rows, words)
        labels = labels.with_columns(pl.Series(ROUND, file_rounds[files_of_runs]))
        names = _as_in_tasks(hub, words.spelt(labels.select(keys)))
        for tasks, own in zip(groups, found, strict=True):
            is_asked = pl.any_horizontal(task.is_of_target() for task in tasks)
            is_wanted = names.select(is_asked).to_series().to_numpy()
            runs = _runs(hub, rows, row_runs, is_wanted, tasks[0].output_type == "sample")
            models = file_models[files_of_runs[is_wanted]]
            own.append((labels.filter(is_wanted), runs._replace(models=models)))
    if not found[0]:
        raise MarketmixError(faults[0] if faults else "No model has a file for these rounds.")
    notes = [f"Skipped {counted(len(faults), 'file')}. {faults[0]}"] if faults else []
    return [
        ModelOutput(list(files), *_with_shared_labels(hub, each, words), notes) for each in found
    ]


def _with_shared_labels(
    hub: Hub, found: list[tuple[pl.DataFrame, Runs]], words: Words
) -> tuple[pl.DataFrame, list[Runs]]:
    """The distinct labels of all the batches, and their runs with positions in those."""
    labels = pl.concat((labels for labels, _ in found), how="vertical_relaxed")
    firsts, positions = distinct_rows(labels)
    sizes = [runs.sizes for _, runs in found]
    counts = np.bincount(positions, np.concatenate(sizes), len(firsts))
    shares = np.split(positions, np.cumsum(list(map(len, sizes)))[:-1])
    batches = [runs._replace(labels=share) for (_, runs), share in zip(found, shares, strict=True)]
    return _with_rounds(hub, _as_in_tasks(hub, words.spelt(labels[firsts]))).with_columns(
        pl.Series(ROWS, counts)
    ), batches


def _named_rounds(hub: Hub, paths: list[Path]) -> pl.Series:
    """The round that each file's name gives."""
    names = [
        date[0] if (date := DATE.match(x.name)) else x.name.partition(f"-{x.parent.name}.")[0]
        for x in paths
    ]
    return spelt_as(pl.Series(ROUND, names, dtype=pl.String), hub.round_ids)


def _labels(hub: Hub, rows: pl.DataFrame, words: Words) -> tuple[pl.DataFrame, Array, Array]:
    """Each run's labels as numbers, each run's file, and each row's run."""
    columns = [*hub.labels, "output_type"]
    given = rows.select(_FILE, *(name for name in columns if name in rows.columns))
    # Neighbouring rows usually have the same labels, so only the first of them is looked at.
    differs = (pl.col(name).ne_missing(pl.col(name).shift()) for name in given.columns)
    is_start = given.select(pl.any_horizontal(differs)).to_series()
    heads = given.filter(is_start)
    blank = np.zeros(len(heads), np.uint8)
    numbers = {name: words.numbered(heads[name]) if name in heads else blank for name in columns}
    heads = pl.DataFrame(numbers | {_FILE: heads[_FILE]})
    firsts, head_runs = distinct_rows(heads)
    row_runs = head_runs[np.cumsum(is_start.to_numpy(), dtype=np.int32) - 1]
    return heads[firsts].drop(_FILE), heads[_FILE].to_numpy()[firsts], row_runs


def _runs(
    hub: Hub, rows: pl.DataFrame, row_runs: Array, is_wanted: Array, are_samples: bool
) -> Runs:
    """The runs that are wanted, as yet without their labels and models."""
    cells = rows.select("output_type_id", "value")
    if not is_wanted.all():
        is_kept = is_wanted[row_runs]
        cells, row_runs = cells.filter(is_kept), row_runs[is_kept]
    ids, values = cells
    parts = _numbered(ids) if are_samples else _positions(ids, hub.parts)
    parts = parts.astype(np.min_scalar_type(parts.max(initial=0)))
    order = np.lexsort([parts, row_runs] if are_samples else [row_runs])
    values = values if values.dtype.is_numeric() else as_labels(values)
    sizes = np.bincount(row_runs, minlength=len(is_wanted))[is_wanted].astype(np.int32)
    # Polars gives its memory back when these are dropped, which NumPy may not for arrays so small.
    kept = pl.DataFrame({"part": parts, "value": values.cast(pl.Float64, strict=False)})[order]
    unknown = np.empty(0, np.int32)
    return Runs(unknown, unknown, sizes, kept["part"].to_numpy(), kept["value"].to_numpy())


def _numbered(ids: pl.Series) -> Array:
    """A number for each of the samples' ids, whatever the order and the type of the cells."""
    distinct = ids.unique()
    ranks = as_labels(distinct).fill_null("").rank("dense")
    return np.asarray(ranks.to_numpy()[positions_in(ids, distinct)])


def _positions(cells: pl.Series, parts: list[str]) -> Array:
    """Each cell's position in `parts`, or the length of `parts` if it is not there.

    Nearly every cell is spelt as listed, so only the others are respelt.
    """

    def exactly(text: pl.Series) -> pl.Series:
        if not parts:
            return pl.repeat(None, len(text), dtype=pl.Int32, eager=True)
        position = pl.first().cast(pl.Enum(parts), strict=False).to_physical().cast(pl.Int32)
        return text.to_frame().lazy().select(position).collect().to_series()

    found = exactly(cells if cells.dtype == pl.String else spelt_as(cells, parts))
    if found.has_nulls():
        odd = found.is_null().arg_true()
        found = found.scatter(odd, exactly(spelt_as(cells.gather(odd), parts)))
    return found.fill_null(len(parts)).to_numpy()


def _as_in_tasks(hub: Hub, labels: pl.DataFrame) -> pl.DataFrame:
    """Labels as tasks.json spells them."""
    spellings = hub.labels | {"output_type": list({task.output_type for task in hub.tasks})}
    return labels.with_columns(
        spelt_as(x, spellings[x.name]) for x in labels if x.name in spellings
    )


def _with_rounds(hub: Hub, labels: pl.DataFrame) -> pl.DataFrame:
    """With each row's round in place of its file's. It is null if the file is another round's."""
    named, rounds = pl.col(ROUND), []
    is_named = named.is_in(hub.round_ids)
    # The tasks of one group share their list of rounds, which need be checked only once.
    distinct = {(id(task.round_ids), task.round_column): task for task in hub.tasks}
    for task in distinct.values():
        stated = pl.col(task.round_column) if task.round_column else named
        agrees = stated.is_in(task.round_ids) & (~is_named | (stated == named))
        rounds.append(pl.when(agrees).then(stated))
    return labels.with_columns(pl.coalesce(rounds).alias(ROUND))


def _needed(hub: Hub, tasks: list[Task], rows: pl.LazyFrame) -> pl.LazyFrame:
    """The hub's columns, less the rows that name another of its targets or output types exactly."""
    names = [x for x in rows.collect_schema() if x in hub.labels or x in OUTPUT_COLUMNS]
    others = {"output_type": {x.output_type for x in hub.tasks} - {x.output_type for x in tasks}}
    for name in set.intersection(*({*task.keys} for task in tasks)):
        others[name] = {*hub.labels[name]}.difference(*(task.keys[name] for task in tasks))
    for name in [name for name in names if others.get(name)]:
        rows = rows.filter(~pl.col(name).cast(pl.String).is_in([*others[name]]).fill_null(False))
    return rows.select(names) if names else rows


def _load(
    path: Path, needed: Callable[[pl.LazyFrame], pl.LazyFrame], encoding: str | None
) -> pl.DataFrame:
    """A file by the general reader, which knows other formats, separators and encodings."""
    rows = scan(path)
    frame = load_rows(path, None if rows is None else needed(rows), encoding).frame.drop(LINE)
    if lacking := {*OUTPUT_COLUMNS} - {*frame.columns}:
        raise MarketmixError(f"{path} has no column {some(sorted(lacking))}.")
    return frame


def _read_files(
    paths: Sequence[Path], load: _Loader, encoding: str | None, faults: list[str]
) -> Iterator[pl.DataFrame]:
    """Frames in which `_FILE` is a position in `paths`. A file that cannot be read is a fault."""
    with progress("Reading the hub", len(paths)) as advance:
        for header, batch in _batches(paths):
            names = None if encoding else _plain_names(header)
            if names:
                yield from _read_together(batch, names, load, faults)
                advance(len(batch))
            else:
                yield from _read_separately(batch, load, faults, advance)


def _batches(paths: Sequence[Path]) -> Iterator[tuple[bytes, dict[int, Path]]]:
    """Neighbouring files that have the same first line."""
    batch, size, shared = dict[int, Path](), 0, b""
    for index, path in enumerate(paths):
        try:
            with path.open("rb") as file:
                header = file.readline(_LONGEST_HEADER) if path.suffix == ".csv" else b""
                length = file.seek(0, 2)
        except OSError:  # reading it separately will say why
            header, length = b"", 0
        if batch and (header != shared or size >= _BATCH_BYTES):
            yield shared, batch
            batch, size = {}, 0
        batch[index], size, shared = path, size + length, header
    if batch:
        yield shared, batch


def _plain_names(header: bytes) -> list[str] | None:
    """The columns, if the header is just as the format says."""
    try:
        names = next(csv.reader([header.decode("utf-8-sig")]), [])
    except (UnicodeError, csv.Error):
        return None
    is_plain = header.endswith(b"\n") and all(name and name == name.strip() for name in names)
    is_whole = len({*names}) == len(names) and {*OUTPUT_COLUMNS} <= {*names}
    return names if is_plain and is_whole else None


def _read_together(
    batch: dict[int, Path], names: list[str], load: _Loader, faults: list[str]
) -> Iterator[pl.DataFrame]:
    """The files as one text. If that fails, each half is tried, until the odd file is alone."""
    if (rows := _as_one_text(batch, names)) is not None:
        yield rows
    elif len(batch) == 1:
        yield from _read_separately(batch, load, faults, lambda _: None)
    else:
        files, half = list(batch.items()), len(batch) // 2
        yield from _read_together(dict(files[:half]), names, load, faults)
        yield from _read_together(dict(files[half:]), names, load, faults)


def _as_one_text(batch: dict[int, Path], names: list[str]) -> pl.DataFrame | None:
    """Parse the files' rows in one call, with a marker after each file. None if that fails."""
    marker = ",".join(_END_OF_FILE if name == "output_type" else "" for name in names)
    end = f"{marker}\n".encode()
    try:
        pieces = list[bytes | memoryview]()
        for text in map(Path.read_bytes, batch.values()):
            body = memoryview(text)[text.find(b"\n") + 1 :]
            pieces += [body, end] if text.endswith(b"\n") else [body, b"\n", end]
        rows = pl.read_csv(
            b"".join(pieces),
            has_header=False,
            schema=dict.fromkeys(names, pl.String) | {"value": pl.Float64},
            null_values={"value": NOT_APPLICABLE},
        )
    except (pl.exceptions.PolarsError, OSError):
        return None
    ends = (rows["output_type"] == _END_OF_FILE).arg_true().to_numpy().astype(int)
    if len(ends) != len(batch):  # a quotation mark that is not closed runs on into the next file
        return None
    return _with_file_column(rows, list(batch), np.diff(ends, prepend=-1).tolist())


def _read_separately(
    batch: dict[int, Path], load: _Loader, faults: list[str], advance: Callable[[int], None]
) -> Iterator[pl.DataFrame]:
    """Each file on its own. Small ones that have the same columns are then joined."""
    alike = dict[int, pl.DataFrame]()

    def joined() -> pl.DataFrame:
        files, sizes = list(alike), list(map(len, alike.values()))
        return _with_file_column(pl.concat(map(alike.pop, files)), files, sizes)

    for index, path in batch.items():
        advance(1)
        try:
            frame = load(path)
        except MarketmixError as error:
            faults.append(str(error))
            continue
        if alike and frame.schema != next(iter(alike.values())).schema:
            yield joined()
        alike[index] = frame
        if sum(map(len, alike.values())) >= _BATCH_ROWS:
            yield joined()
    if alike:
        yield joined()


def _with_file_column(rows: pl.DataFrame, files: list[int], sizes: list[int]) -> pl.DataFrame:
    return rows.with_columns(pl.Series(_FILE, np.repeat(np.array(files, np.int32), sizes)))
