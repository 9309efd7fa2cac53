"""A result as one web page that needs nothing else: no scripts, no other files, no network."""

import base64
import html
import io
import re
import tomllib
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from marketmix._atomic import FilePath, replacing
from marketmix._errors import MarketmixError
from marketmix._report.markup import as_html, element
from marketmix._report.sections import Account, Chart, Fold, Heading, Part
from marketmix._report.text import printable

# Inches. A phone gets a drawing of its own, because the wide one's text would be too small.
_WIDE, _NARROW = (7.6, 4.0), (4.4, 4.6)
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


def write_report(path: FilePath, title: str, parts: Sequence[Part]) -> None:
    """Write any account of a table, the answer, the other parts, and the terms that they use."""
    import jinja2

    require_destination(path)
    folder = resources.files(__package__)
    account = printable(parts[0]) if isinstance(parts[0], Account) else ""
    first, *rest = parts[bool(account) :]
    answer, body = printable(str(first)), _html(rest)
    words = " ".join([account, answer, re.sub("<[^>]*>", " ", body)])
    glossary = tomllib.loads((folder / "glossary.toml").read_text(encoding="utf-8"))
    template = (folder / "page.html").read_text(encoding="utf-8")
    page = jinja2.Template(template, autoescape=True, trim_blocks=True).render(
        title=printable(title),
        account=account,
        answer=_unbroken(answer),
        body=body,
        glossary={
            term: meaning
            for term, meaning in glossary.items()
            if re.search(rf"\b{re.escape(term)}s?\b", words, re.IGNORECASE)
        },
    )
    with replacing(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _html(parts: Sequence[Part]) -> str:
    return "\n".join(map(_part, parts))


def _part(part: Part) -> str:
    match part:
        case Heading(text):
            return element("h2", text)
        case Fold(summary, parts):
            return f"<details>{element('summary', summary)}\n{_html(parts)}</details>"
        case Chart():
            return _figure(part)
    return as_html([_unbroken(part) if isinstance(part, str) else part])


def _unbroken(text: str) -> str:
    """With figures such as "p = 0.04" kept on one line."""
    return re.sub(" ([=<±]) ", "\xa0\\1\xa0", text)


def _figure(chart: Chart) -> str:
    (wide, title), (narrow, _) = (_picture(chart, size) for size in (_WIDE, _NARROW))
    return (
        f'<figure><picture><source media="(max-width: 34rem)" srcset="{narrow}">'
        f'<img src="{wide}" alt="{html.escape(title)}"></picture>'
        f"{element('figcaption', chart.caption)}</figure>"
    )


def _picture(chart: Chart, size: tuple[float, float]) -> tuple[str, str]:
    """The drawing as an address that holds it, and its title."""
    from matplotlib.figure import Figure

    figure, image = Figure(size, layout="constrained"), io.BytesIO()
    title = chart.draw(figure.subplots()).get_title("left")
    figure.savefig(image, format="png", dpi=_DOTS_PER_INCH, bbox_inches="tight")
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}", title
