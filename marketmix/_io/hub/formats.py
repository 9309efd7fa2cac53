"""A submission's file: the formats that a hub takes, and the types that it gives its columns."""

from pathlib import Path
from typing import Any

import polars as pl

from marketmix._atomic import replacing
from marketmix._errors import MarketmixError
from marketmix._io.cells.table import as_labels
from marketmix._io.hub.config import Hub
from marketmix._io.hub.tasks import DATE, NOT_APPLICABLE, spelt_as
from marketmix._io.tables.saving import save

FORMATS = ("csv", "parquet", "arrow")
_TYPES: dict[str, type[pl.DataType]] = {
    "character": pl.String,
    "double": pl.Float64,
    "integer": pl.Int32,
    "logical": pl.Boolean,
    "Date": pl.Date,
}
_R_NAMES = {str: "character", float: "double", int: "integer", bool: "logical"}


def allowed_formats(hub: Hub, round_id: str) -> list[str]:
    """The file formats that the round takes, or else the hub, with CSV first."""
    stated = hub.tasks_of(round_id)[0].formats or hub.admin.get("file_format") or FORMATS
    if not (known := [each for each in FORMATS if each in stated]):
        raise MarketmixError(f"The hub's file_format is {stated}, and not csv, parquet or arrow.")
    return known


def read_text(hub: Hub, path: Path) -> pl.DataFrame:
    """A submission as text. Its labels are the hub's, and its other cells are as they were."""
    try:
        if path.suffix.lower() == ".csv":
            rows = pl.read_csv(path.read_bytes(), infer_schema=False)
        else:
            is_parquet = path.suffix.lower() == ".parquet"
            rows = (pl.read_parquet if is_parquet else pl.read_ipc)(path.read_bytes())
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise MarketmixError(
            f"{path} cannot be read, so its rows would be lost: {reason}. Move it away first."
        ) from None
    # An output_type_id keeps its spelling, but NA is null unless the hub has a category so called.
    spellings = hub.labels | {
        "output_type_id": [each for each in hub.parts if each == NOT_APPLICABLE]
    }
    return pl.DataFrame(
        [
            spelt_as(each, spellings[each.name]) if each.name in spellings else as_labels(each)
            for each in rows
        ]
    )


def write_text(hub: Hub, rows: pl.DataFrame, path: Path | None) -> str:
    """Write rows of text in the format that the suffix names, or print them."""
    suffix = path.suffix.lower() if path else ""
    is_typed = suffix in (".parquet", ".arrow")
    rows = _typed(hub, rows) if is_typed else rows.fill_null(NOT_APPLICABLE)
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
    if path is None or suffix != ".arrow":
        return save(rows, path or "-", guards_formulas=False)
    with replacing(path) as temporary:
        rows.write_ipc(temporary, compat_level=pl.CompatLevel.oldest())  # R reads no string views
    return str(path)


def _typed(hub: Hub, rows: pl.DataFrame) -> pl.DataFrame:
    types, columns = _column_types(hub), []
    for cells in rows:
        name = types.get(cells.name, "character")
        try:
            if name == "character":
                columns.append(cells)
            elif name == "logical":
                columns.append(cells.str.to_uppercase() == "TRUE")
            elif name == "Date":
                columns.append(cells.str.to_date("%F"))
            else:
                columns.append(cells.replace(NOT_APPLICABLE, None).cast(_TYPES[name]))
        except pl.exceptions.PolarsError:
            raise MarketmixError(
                f"The hub's column {cells.name} has the type {name}, which cannot hold every "
                "cell of this submission."
            ) from None
    return pl.DataFrame(columns)


def _column_types(hub: Hub) -> dict[str, str]:
    """As hubData works them out: the simplest type that holds the values of every round."""
    groups = [group for round in hub.config["rounds"] for group in round["model_tasks"]]
    outputs = [output for group in groups for output in group["output_type"].values()]
    types = {}
    for name, labels in hub.labels.items():
        kinds = _r_types([group["task_ids"].get(name) for group in groups])
        are_dates = labels and all(map(DATE.fullmatch, labels))
        types[name] = "Date" if are_dates else _widest_type(kinds)
    kinds = _r_types([output.get("output_type_id") for output in outputs])
    kinds |= {(output.get("output_type_id_params") or {}).get("type") for output in outputs}
    stated = hub.config.get("output_type_id_datatype")
    types["output_type_id"] = stated if stated in _TYPES else _widest_type(kinds)
    return types | {
        "value": _widest_type({task.limits.get("type", "double") for task in hub.tasks})
    }


def _r_types(entries: list[Any]) -> set[str | None]:
    """R's types of the values listed. It reads NA in a list as no value, and not as text."""
    lists = [each.get(key) for each in entries if each for key in ("required", "optional")]
    values = [value for each in lists for value in (each if isinstance(each, list) else [each])]
    return {_R_NAMES.get(type(value)) for value in values if value != NOT_APPLICABLE}


def _widest_type(kinds: set[Any]) -> str:
    return next((name for name in _TYPES if name in kinds), "character")
