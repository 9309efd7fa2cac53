"""Settings for the site: `uv run --group docs sphinx-build -EWq -c docs . site`.

The source folder is the repository, so the README is the home page and every link is the one that
works in plain Markdown. What only the site needs is added to the pages as they are read.
"""

import inspect
import re
import shutil
from importlib.metadata import version as installed_version
from itertools import takewhile

from pygments.lexers.special import TextLexer

# The sidebar. A page under docs/ that is not listed here fails the build.
NAVIGATION = {
    "Guides": [
        "docs/forecasting",
        "docs/uncertainty",
        "docs/hubs",
        "docs/three-rules",
        "docs/markets",
        "docs/simulation",
        "docs/trade-logs",
        "docs/plugins",
        "docs/equivalence",
        "docs/scikit-learn",
    ],
    "Reference": [
        "docs/glossary",
        "docs/commands",
        "docs/files",
        "docs/rules",
        "docs/forecasting-reference",
        "docs/market-reference",
        "docs/simulation-reference",
        "docs/plugin-reference",
        "docs/plots",
        "docs/api/README",
    ],
    "Background": [
        "docs/theory",
        "docs/accuracy",
        "docs/performance",
    ],
    "Project": ["CONTRIBUTING", "docs/architecture", "CHANGELOG"],
}

project = html_title = "marketmix"
release = installed_version(project)
root_doc = "README"
include_patterns = ["*.md", "docs/**.md"]
exclude_patterns = [".*", "site"]

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
smartquotes = False  # they would turn the two hyphens of an option into a dash
highlight_language = "text"

# A class shows the methods that it inherits, except from these bases, which have their own entries.
BASES = "CostFunction, Entropy, Loss, PointLoss, ProbabilityLoss, Rule, Struct, Trader"
autodoc_default_options = {"members": True, "inherited-members": BASES}
autodoc_typehints = "none"  # docstrings give the shapes, and NumPy's types would fill the page
add_module_names = False
default_role = "literal"
toc_object_entries_show_parents = "hide"
napoleon_attr_annotations = napoleon_google_docstring = False
# These two let one entry describe several names.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]

html_theme = "furo"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = html_show_copyright = html_use_index = False


def toctree(pages, *options):
    return "\n".join(["\n```{toctree}", ":hidden:", *options, "", *pages, "```\n"])


def prepare_page(app, name, source):
    """Show the names of example files as captions, and hang the navigation on two pages."""
    named_block = re.compile(r'^```(\w+) title="(.+)"$', re.MULTILINE)
    source[0] = named_block.sub(r"```{code-block} \1\n:caption: \2\n", source[0])
    if name == root_doc:
        for caption, pages in NAVIGATION.items():
            source[0] += toctree(pages, f":caption: {caption}")
    elif name == "docs/api/README":
        source[0] += toctree(re.findall(r"^\| \[.*?\]\((.*?)\)", source[0], re.MULTILINE))


def prepare_docstring(app, kind, name, thing, options, lines):
    """Keep Sphinx from reading the bars of |x|, or a colon in a property's summary, as markup."""
    if kind == "module":  # these are written for maintainers
        lines.clear()
    prose = takewhile(lambda line: line != "Examples", lines)
    for number, line in enumerate(prose):
        lines[number] = re.sub(r"(`[^`]*`)|\|", lambda found: found[1] or r"\|", line)
    if kind == "property" and lines:
        lines[:0] = ["..", ""]  # an empty comment; napoleon looks for "type:" on the first line


def set_dashes(app, kind, name, thing, options, lines):
    """napoleon puts two hyphens after a parameter, and counts on smart quotes to join them."""
    lines[:] = [line.replace(" -- ", " – ", 1) for line in lines]


def show_init(app, kind, name, thing, options, signature, result):
    """Show the arguments of `__init__` where autodoc found a `__new__` that takes anything."""
    if kind == "class" and "**" in (signature or ""):
        _, *parameters = inspect.signature(thing.__init__).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in parameters]
        return str(inspect.Signature(bare)), result
    return None


def skip_member(app, kind, name, member, skip, options):
    """Leave out what other libraries put in a class, and a built-in plugin's plain overrides."""
    function = getattr(member, "fget", getattr(member, "func", member))
    module = getattr(function, "__module__", None) or ""
    is_in_plugin = re.match(r"marketmix\.(entropies|losses|makers|rules|traders)\.", module)
    if not module.startswith("marketmix.") or (is_in_plugin and not function.__doc__):
        return True
    return None


def copy_home_page(app, error):
    """Web servers look for index.html."""
    if error is None:
        shutil.copy(app.outdir / f"{root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.add_lexer("csv", TextLexer)
    app.connect("source-read", prepare_page)
    app.connect("autodoc-process-docstring", prepare_docstring, priority=400)  # before napoleon
    app.connect("autodoc-process-docstring", set_dashes, priority=600)  # after it
    app.connect("autodoc-process-signature", show_init)
    app.connect("autodoc-skip-member", skip_member)
    app.connect("build-finished", copy_home_page)
