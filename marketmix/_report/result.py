"""`Result`: describe yourself once, as sentences and tables, and be shown anywhere."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from marketmix._atomic import FilePath
from marketmix._errors import MarketmixError
from marketmix._report.markup import as_html
from marketmix._report.page import write_report
from marketmix._report.sections import Chart, Part, Section, folded_if_long
from marketmix._report.strict_json import strict_json
from marketmix._report.terminal import as_text


class Result:
    """Something to show.

    A subclass supplies `_sections`, `_json_fields` and perhaps `_columns`.
    """

    def _sections(self) -> list[Section]:
        """Paragraphs and tables, starting with the answer in a sentence."""
        raise NotImplementedError

    def _page(self) -> list[Part]:
        """The parts of `report`: the opening paragraphs, the plots, and then the rest."""
        sections = self._sections()
        opening = list(takewhile(lambda each: isinstance(each, str), sections))
        return [*opening, *self._charts(), *map(folded_if_long, sections[len(opening) :])]

    def _json_fields(self) -> dict[str, Any]:
        """The content of `to_json`, which may still hold arrays, labels of any type and NaN."""
        raise NotImplementedError

    def to_json(self) -> dict[str, Any]:
        """The result as a dict, which is what a command prints with `--json`.

        It holds only what strict JSON can. Arrays become lists, NaN becomes None, infinities
        become "Infinity" and "-Infinity", and keys and dates become text.
        """
        plain: dict[str, Any] = strict_json(self._json_fields())
        return plain

    def _columns(self) -> Mapping[str, Any]:
        """The columns of `to_frame`."""
        raise MarketmixError(f"A {type(self).__name__} has no tabular form.")

    def to_frame(self, library: str = "polars") -> Any:
        """The result's main table, as a data frame.

        Parameters
        ----------
        library
            "polars" or "pandas".
        """
        return as_frame(self._columns(), library)

    def _charts(self) -> list[Chart]:
        """The plots of `report`."""
        return []

    def report(self, path: FilePath, title: str = "marketmix report") -> None:
        """Write one self-contained web page: the answer, the plots, the tables and a glossary.

        Parameters
        ----------
        path
            The HTML file to write.
        title
            The page's heading.
        """
        write_report(path, title, self._page())

    def __repr__(self) -> str:
        return as_text(self._sections())

    def _repr_html_(self) -> str:
        # These classes stop a notebook from typesetting a label that has dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{as_html(self._sections())}</div>'


def as_frame(columns: Mapping[str, Any], library: str) -> Any:
    """Named columns as a frame of the library asked for."""
    if library not in ("polars", "pandas"):
        raise MarketmixError(f"The library must be 'polars' or 'pandas', not {library!r}.")
    plain = {
        name: column.tolist() if getattr(column, "dtype", None) == np.dtype(object) else column
        for name, column in columns.items()
    }
    if library == "pandas":
        import pandas

        return pandas.DataFrame(plain)
    import polars

    return polars.DataFrame(plain, strict=False)
