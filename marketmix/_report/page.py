"""A result as one web page that needs nothing else: no scripts, no other files, no network."""

import base64
import io
import re
import tomllib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from marketmix._atomic import FilePath, replacing
from marketmix._errors import MarketmixError
from marketmix._report.markup import as_html
from marketmix._report.sections import Chart, Section
from marketmix._report.text import printable

# Inches. A phone gets a drawing of its own, because the wide one's text would be too small.
_WIDE, _NARROW = (7.6, 4.5), (4.4, 4.8)
_DOTS_PER_INCH = 160


def require_destination(path: FilePath) -> None:
    """Refuse a path that has no folder, or that holds something other than a page."""
    file = Path(path).resolve()
    if not file.parent.is_dir():
        raise MarketmixError(f"Cannot write {path}: there is no folder {Path(path).parent}.")
    if file.is_file() and file.stat().st_size and file.suffix.lower() not in (".html", ".htm"):
        raise MarketmixError(
            f"{path} exists and is not an .html file, so a report will not replace it. "
            "Give a path such as report.html."
        )


def write_report(
    path: FilePath, title: str, sections: Sequence[Section], charts: Sequence[Chart]
) -> None:
    """Write the answer, the tables, the plots, and the meanings of the terms that they use."""
    import jinja2

    require_destination(path)
    folder = resources.files(__package__)
    answer, body = printable(str(sections[0])), as_html(sections[1:])
    words = " ".join([answer, re.sub("<[^>]*>", " ", body), *(chart.caption for chart in charts)])
    glossary = tomllib.loads((folder / "glossary.toml").read_text(encoding="utf-8"))
    template = (folder / "page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        title=printable(title),
        answer=re.sub(" ([=<±]) ", "\xa0\\1\xa0", answer),  # a figure stays on one line
        body=body,
        pictures=[_picture(chart) for chart in charts],
        glossary={
            term: meaning
            for term, meaning in glossary.items()
            if re.search(rf"\b{re.escape(term)}s?\b", words, re.IGNORECASE)
        },
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _picture(chart: Chart) -> dict[str, str]:
    from matplotlib.figure import Figure

    picture = {"caption": chart.caption}
    for shape, size in {"wide": _WIDE, "narrow": _NARROW}.items():
        figure, image = Figure(size, layout="constrained"), io.BytesIO()
        picture["title"] = chart.draw(figure.subplots()).get_title("left")
        figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, bbox_inches="tight")
        picture[shape] = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return picture
