"""The ways in which people write a number, or say that there is none."""

import polars as pl

MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "-", "–", "—", ".", "?"]
MISSING += ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]  # a formula that failed
# Such as 6/4, 5-2 or the favourite's 11/10F, but not the month 2024/10 or 01/24.
FRACTIONAL_ODDS = r"^([1-9]\d{0,2}|\d{1,2}000?|\d{1,2}500) ?(?:[-/⁄]|to) ?([1-9]\d{0,3}) ?[jc]?f?$"
EVENS = r"^ev(s|ens?)? ?[jc]?f?$"

_NUMBER = r"^[-+]?(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?$"
_GROUPS = {"point": ",", "comma": "."}
_PATTERNS = {
    "point": _NUMBER.format(mark=".", group=","),
    "comma": _NUMBER.format(mark=",", group="."),
}


def tidied(cells: pl.Series) -> pl.Series:
    """Trimmed and in lower case, with plain digits, spaces and minus signs, and no currency."""
    text = cells.str.normalize("NFKC").str.replace("[$€£]", "").str.strip_chars().str.to_lowercase()
    return text.str.replace("−", "-", literal=True).str.replace(r"^\((\d.*)\)$", "-$1")


def parsed(text: pl.Series, mark: str) -> pl.Series:
    """Tidied text as numbers with this decimal mark, or null where it is not one.

    >>> parsed(pl.Series(["1.234,5", "1.234", "1.5"]), "comma").to_list()
    [1234.5, 1234.0, None]
    """
    bare = text.str.replace_all(f"[{_GROUPS[mark]} ']", "").str.replace(",", ".")
    fits = text.str.contains(_PATTERNS[mark]).fill_null(False)
    return bare.cast(pl.Float64, strict=False).set(~fits, None)


def spelt_exactly(numbers: pl.Series) -> pl.Series:
    """Floats as text that means the same under either decimal mark.

    >>> spelt_exactly(pl.Series([1.234, 2.0, 1.2e-10])).to_list()
    ['1.2340', '2', '1.2e-10']
    """
    text = numbers.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return text.str.replace(r"^(-?[1-9]\d{0,2}\.\d{3})$", "${1}0")


def quoted(text: pl.Series) -> pl.Series:
    """Tidied fractional odds as decimal odds, or null where the text is not such.

    >>> quoted(pl.Series(["6/4", "evens", "2.5"])).to_list()
    [2.5, 2.0, None]
    """
    parts = text.str.replace(EVENS, "1/1").str.extract_groups(FRACTIONAL_ODDS).struct.unnest()
    return 1 + parts["1"].cast(pl.Float64) / parts["2"].cast(pl.Float64)


def proven_marks(text: pl.Series) -> set[str]:
    """The decimal marks that some cell proves, as 1.5 does and 1.500 does not."""
    point, comma = text.str.contains(_PATTERNS["point"]), text.str.contains(_PATTERNS["comma"])
    proofs = {"point": point & ~comma & (text != "."), "comma": comma & ~point}
    return {mark for mark, proof in proofs.items() if proof.any()}
