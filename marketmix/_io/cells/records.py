"""JSON as web services send it: lists of records, bare or in envelopes, one page after another."""

import itertools
import json
import mmap
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options
from marketmix._io.cells.sheet import Sheet
from marketmix._io.cells.spelling import spelt_exactly

# Unlike a heading such as [time], a JSON table opens a record, or is empty.
_START = re.compile(r'\s*(\[\s*[\[{\]]|\{\s*["}])')
_SPACE = re.compile(r"\s*")
_PAGING = re.compile(r"(?i)cursor|next|pag|limit$|offset|count$|total|more|meta")
# Records that share few fields would make a table far larger than their file.
_MOST_CELLS_PER_BYTE, _FEW_CELLS = 2, 10**6


def is_json(data: bytes | mmap.mmap) -> bool:
    start = bytes(data[:1000])
    return bool(_START.match(start.decode(json.detect_encoding(start), "ignore")))


def from_json(data: bytes, name: str, options: Options) -> Sheet:
    """A row for each record. A nested field becomes its JSON text, as in a CSV file."""
    try:
        pages = list(_documents(data.decode(options.encoding or json.detect_encoding(data))))
        records = [each for page in pages for each in _records(page, is_alone=len(pages) == 1)]
    except (ValueError, LookupError, RecursionError) as error:
        raise MarketmixError(f"{name} cannot be read as JSON: {error}.") from None
    if not all(isinstance(each, dict) for each in records):
        raise MarketmixError(f'{name} must be a list of records, such as [{{"a": 1}}, {{"a": 2}}].')
    headings = list(dict.fromkeys(itertools.chain.from_iterable(records)))
    if not headings:
        raise MarketmixError(f"{name} has no records.")
    if len(headings) * len(records) > _MOST_CELLS_PER_BYTE * len(data) + _FEW_CELLS:
        raise MarketmixError(f"{name} is not a table: its records share few of their fields.")
    columns = {
        str(at): _column([record.get(heading) for record in records])
        for at, heading in enumerate(headings)
    }
    return Sheet(headings, pl.DataFrame(columns), f"{name}, record")


def _documents(text: str) -> Iterator[Any]:
    decoder, at = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, at)) and space.end() < len(text):
        document, at = decoder.raw_decode(text, space.end())
        yield document


def _records(page: Any, is_alone: bool) -> Iterator[Any]:
    """An envelope has one list. Among several objects, its other fields must be about paging."""
    if isinstance(page, list):
        for item in page:
            yield from item if isinstance(item, list) else _records(item, is_alone=False)
    elif not isinstance(page, dict):
        yield page
    else:
        lists = [key for key, value in page.items() if type(value) is list]
        is_envelope = len(lists) == 1 and (
            is_alone or all(_PAGING.search(key) for key in page if key not in lists)
        )
        yield from page[lists[0]] if is_envelope else [page]


def _column(cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {bool}:
        return pl.Series(cells, dtype=pl.Boolean)
    if kinds <= {str}:
        return pl.Series(cells, dtype=pl.String)
    if kinds <= {int, float}:
        numbers = pl.Series(cells, dtype=pl.Float64 if float in kinds else pl.Int64, strict=False)
        if numbers.null_count() == cells.count(None):  # or else an id is too long for a number
            return numbers
    texts = [each if each is None or type(each) is str else json.dumps(each) for each in cells]
    floats = pl.Series([each if type(each) is float else None for each in cells], dtype=pl.Float64)
    return spelt_exactly(floats).fill_null(pl.Series(texts, dtype=pl.String))
