"""The models' files, read into one `ModelOutput` that holds each task's labels only once.

A hub has thousands of files, and Polars parses one large text far more quickly than many small
ones. So CSV files with the same header are joined, and only odd files are read one by one.
"""

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np
import polars as pl

from marketmix._arrays import Array, Floats
from marketmix._errors import MarketmixError
from marketmix._io.cells.loading import load
from marketmix._io.cells.options import Options
from marketmix._io.cells.table import LINE, as_labels, some
from marketmix._io.hub.config import Hub, data_files
from marketmix._io.hub.metadata import DEFAULT_MODEL
from marketmix._io.hub.tasks import DATE, NOT_APPLICABLE, ROUND, spelt_as
from marketmix._report.progress import progress
from marketmix._report.text import counted

OUTPUT_COLUMNS = ("output_type", "output_type_id", "value")
_ROW, _FILE = " row", " file"
_BATCH_BYTES = 2**25
_LONGEST_HEADER = 4096
# The output type of a row that is put after each file, and that no task will claim.
_END_OF_FILE = "\x03"


@attrs.frozen(eq=False)
class ModelOutput:
    """The rows of all the files, in runs: neighbouring rows of a file with the same task ids.

    For each run there is its row of `labels`, its position in `models` and its size. For each row
    there is its position in the hub's `parts`, which is past the end if it has none, and its value.
    """

    models: list[str]
    labels: pl.DataFrame
    run_labels: Array
    run_models: Array
    run_sizes: Array
    parts: Array
    values: Floats
    notes: list[str]


class _Runs(NamedTuple):
    labels: pl.DataFrame
    sizes: Array
    parts: Array
    values: Floats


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


def read_output(hub: Hub, files: dict[str, list[Path]], encoding: str | None) -> ModelOutput:
    """The rows of these models' files, other than samples."""
    paths, faults = [path for each in files.values() for path in each], list[str]()
    batches = [_runs(hub, rows) for rows in _read_files(paths, encoding, faults)]
    if not batches:
        raise MarketmixError(faults[0] if faults else "No model has a file for these rounds.")
    notes = [f"Skipped {counted(len(faults), 'file')}. {faults[0]}"] if faults else []
    runs = pl.concat(each.labels for each in batches)
    run_files = runs[_FILE].to_numpy()
    named = spelt_as(pl.Series(list(map(_round_id, paths)), dtype=pl.String), hub.round_ids)
    runs = runs.drop(_FILE).with_columns(named.gather(run_files).alias(ROUND))
    # The runs that have the same labels all point to those of the first of them.
    firsts = runs.lazy().with_row_index(_ROW).select(pl.first(_ROW).over(runs.columns))
    first_alike = firsts.collect().to_series().to_numpy()
    is_first = first_alike == np.arange(len(runs))
    file_models = np.repeat(np.arange(len(files)), list(map(len, files.values())))
    return ModelOutput(
        models=list(files),
        labels=_as_in_tasks(hub, runs.filter(is_first)),
        run_labels=(np.cumsum(is_first) - 1)[first_alike],
        run_models=file_models[run_files],
        run_sizes=np.concatenate([each.sizes for each in batches]),
        parts=np.concatenate([each.parts for each in batches]),
        values=np.concatenate([each.values for each in batches]),
        notes=notes,
    )


def _round_id(path: Path) -> str:
    date = DATE.match(path.name)
    return date[0] if date else path.name.partition(f"-{path.parent.name}.")[0]


def _runs(hub: Hub, rows: pl.DataFrame) -> _Runs:
    """Split rows into runs, wherever the file, a task id or the output type changes."""
    if rows["output_type"].dtype == pl.String and (rows["output_type"] == "sample").any():
        rows = rows.filter(pl.col("output_type").ne_missing("sample"))
    columns = [*hub.labels, "output_type"]
    given = [name for name in columns if name in rows.columns]
    differs = (pl.col(name).ne_missing(pl.col(name).shift()) for name in given)
    is_start = rows.select(given).select(pl.any_horizontal(differs)).to_series().to_numpy()
    files = rows[_FILE].to_numpy()
    starts = np.flatnonzero(is_start | (np.diff(files, prepend=-1) != 0))
    heads = rows.select(given)[starts]
    blank = pl.repeat(None, len(heads), dtype=pl.String, eager=True)
    texts = {name: _as_text(heads.get_column(name, default=blank)) for name in columns}
    values = rows["value"] if rows["value"].dtype.is_numeric() else as_labels(rows["value"])
    return _Runs(
        pl.DataFrame(texts | {_FILE: files[starts]}),
        np.diff(starts, append=len(rows)),
        _positions(rows["output_type_id"], hub.parts),
        values.cast(pl.Float64, strict=False).to_numpy(),
    )


def _as_text(cells: pl.Series) -> pl.Series:
    return cells if cells.dtype == pl.String else spelt_as(cells, ["NA"])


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
    """Labels as tasks.json spells them. A row's round is null if its file is another round's."""
    types = list({task.output_type for task in hub.tasks})
    spellings = hub.labels | {"output_type": types}
    labels = labels.with_columns(spelt_as(labels[name], spellings[name]) for name in spellings)
    named, rounds = pl.col(ROUND), []
    is_named = named.is_in(hub.round_ids)
    # The tasks of one group share their list of rounds, which need be checked only once.
    distinct = {(id(task.round_ids), task.round_column): task for task in hub.tasks}
    for task in distinct.values():
        stated = pl.col(task.round_column) if task.round_column else named
        agrees = stated.is_in(task.round_ids) & (~is_named | (stated == named))
        rounds.append(pl.when(agrees).then(stated))
    return labels.with_columns(pl.coalesce(rounds).alias(ROUND))


def _read_files(
    paths: Sequence[Path], encoding: str | None, faults: list[str]
) -> Iterator[pl.DataFrame]:
    """Frames in which `_FILE` is a position in `paths`. A file that cannot be read is a fault."""
    with progress("Reading the hub", len(paths)) as advance:
        for header, batch in _batches(paths):
            names = None if encoding else _plain_names(header)
            yield from (
                _read_together(batch, names, faults)
                if names
                else _read_separately(batch, encoding, faults)
            )
            advance(len(batch))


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
    batch: dict[int, Path], names: list[str], faults: list[str]
) -> Iterator[pl.DataFrame]:
    """The files as one text. If that fails, each half is tried, until the odd file is alone."""
    if (rows := _as_one_text(batch, names)) is not None:
        yield rows
    elif len(batch) == 1:
        yield from _read_separately(batch, None, faults)
    else:
        files, half = list(batch.items()), len(batch) // 2
        yield from _read_together(dict(files[:half]), names, faults)
        yield from _read_together(dict(files[half:]), names, faults)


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
    batch: dict[int, Path], encoding: str | None, faults: list[str]
) -> Iterator[pl.DataFrame]:
    """Each file by the general reader, which knows other formats, separators and encodings."""
    frames = {}
    for index, path in batch.items():
        try:
            frame = load([path], Options(decimal="point", encoding=encoding)).frame.drop(LINE)
        except MarketmixError as error:
            faults.append(str(error))
            continue
        if lacking := {*OUTPUT_COLUMNS} - {*frame.columns}:
            faults.append(f"{path} has no column {some(sorted(lacking))}.")
        else:
            frames[index] = frame
    for _, group in itertools.groupby(frames, lambda at: (frames[at].columns, frames[at].dtypes)):
        alike = {index: frames[index] for index in group}
        yield _with_file_column(
            pl.concat(alike.values()), list(alike), list(map(len, alike.values()))
        )


def _with_file_column(rows: pl.DataFrame, files: list[int], sizes: list[int]) -> pl.DataFrame:
    return rows.with_columns(pl.Series(_FILE, np.repeat(np.array(files, np.int32), sizes)))
