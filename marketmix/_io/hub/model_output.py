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
from marketmix._io.hub.rounds import ROWS
from marketmix._io.hub.tasks import DATE, IS_SAMPLE, NOT_APPLICABLE, ROUND, Task, spelt_as
from marketmix._report.progress import progress
from marketmix._report.text import counted

OUTPUT_COLUMNS = ("output_type", "output_type_id", "value")
_ROW, _FILE = " row", " file"
_BATCH_BYTES = 2**25
_LONGEST_HEADER = 4096
# The output type of a row that is put after each file, and that no task will claim.
_END_OF_FILE = "\x03"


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
    hub: Hub, files: dict[str, list[Path]], tasks: list[Task], encoding: str | None
) -> ModelOutput:
    """The rows of these models' files that have the target and output type of one of the tasks."""
    paths, faults = [path for each in files.values() for path in each], list[str]()
    file_models = np.repeat(np.arange(len(files)), list(map(len, files.values())))
    file_rounds = _named_rounds(hub, paths)
    found = [
        _runs(hub, rows, tasks, file_rounds, file_models)
        for rows in _read_files(paths, encoding, faults)
    ]
    if not found:
        raise MarketmixError(faults[0] if faults else "No model has a file for these rounds.")
    notes = [f"Skipped {counted(len(faults), 'file')}. {faults[0]}"] if faults else []
    labels, positions = _distinct(pl.concat(labels for labels, _ in found))
    batches = [runs for _, runs in found]
    counts = np.bincount(positions, np.concatenate([each.sizes for each in batches]), len(labels))
    shares = np.split(positions, np.cumsum([len(each.sizes) for each in batches])[:-1])
    batches = [each._replace(labels=share) for each, share in zip(batches, shares, strict=True)]
    return ModelOutput(list(files), labels.with_columns(pl.Series(ROWS, counts)), batches, notes)


def _named_rounds(hub: Hub, paths: list[Path]) -> pl.Series:
    """The round that each file's name gives."""
    names = [
        date[0] if (date := DATE.match(x.name)) else x.name.partition(f"-{x.parent.name}.")[0]
        for x in paths
    ]
    return spelt_as(pl.Series(ROUND, names, dtype=pl.String), hub.round_ids)


def _distinct(rows: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The distinct rows in order of appearance, and each row's position among them."""
    firsts = rows.lazy().with_row_index(_ROW).select(pl.first(_ROW).over(rows.columns))
    first_alike = firsts.collect().to_series().to_numpy()
    is_first = first_alike == np.arange(len(rows))
    return rows.filter(is_first), (np.cumsum(is_first, dtype=np.int32) - 1)[first_alike]


def _runs(
    hub: Hub, rows: pl.DataFrame, tasks: list[Task], file_rounds: pl.Series, file_models: Array
) -> tuple[pl.DataFrame, Runs]:
    """The runs that the tasks ask for, and a row of labels for each."""
    columns = [*hub.labels, "output_type"]
    given = rows.select(_FILE, *(name for name in columns if name in rows.columns))
    # Neighbouring rows usually have the same labels, so only the first of them is looked at.
    differs = (pl.col(name).ne_missing(pl.col(name).shift()) for name in given.columns)
    starts = np.flatnonzero(given.select(pl.any_horizontal(differs)).to_series().to_numpy())
    heads, head_runs = _distinct(given[starts])
    row_runs = np.repeat(head_runs, np.diff(starts, append=len(rows)))

    files = heads[_FILE].to_numpy()
    blank = pl.repeat(None, len(heads), dtype=pl.String, eager=True)
    texts = {name: _as_text(heads.get_column(name, default=blank)) for name in columns}
    labels = _as_in_tasks(hub, pl.DataFrame(texts | {ROUND: file_rounds.gather(files)}))
    is_asked = pl.any_horizontal(task.is_of_target() for task in tasks)
    is_wanted = labels.select(is_asked).to_series().to_numpy()
    cells = rows.select("output_type_id", "value")
    if not is_wanted.all():
        is_kept = is_wanted[row_runs]
        cells, row_runs = cells.filter(is_kept), row_runs[is_kept]

    is_sample = labels.select(IS_SAMPLE).to_series().to_numpy()[row_runs]
    parts = np.zeros(len(cells), np.int64)
    parts[is_sample] = _numbered(cells["output_type_id"].filter(is_sample))
    order = np.argsort(row_runs * (parts.max(initial=0) + 1) + parts, kind="stable")
    parts[~is_sample] = _positions(cells["output_type_id"].filter(~is_sample), hub.parts)
    values = cells["value"] if cells["value"].dtype.is_numeric() else as_labels(cells["value"])
    return labels.filter(is_wanted), Runs(
        labels=np.arange(is_wanted.sum()),
        models=file_models[files[is_wanted]],
        sizes=np.bincount(row_runs, minlength=len(labels))[is_wanted],
        parts=parts.astype(np.min_scalar_type(parts.max(initial=0)))[order],
        values=values.cast(pl.Float64, strict=False).to_numpy()[order],
    )


def _numbered(ids: pl.Series) -> Array:
    """A number for each of the samples' ids, whatever the order and the type of the cells."""
    distinct = ids.unique()
    ranks = as_labels(distinct).fill_null("").rank("dense")
    return ids.replace_strict(distinct, ranks, default=0, return_dtype=pl.UInt32).to_numpy()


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
