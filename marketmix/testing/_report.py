"""What the checks found."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs

from marketmix._report.result import Result
from marketmix._report.sections import Section, TextTable
from marketmix._report.text import counted, listed
from marketmix.testing._claims import shown

Status = Literal["passed", "failed", "skipped"]


@attrs.frozen(eq=False)
class Finding:
    """The result of one check of one plugin.

    Attributes
    ----------
    family, plugin
        The plugin's family and its spec.
    check, meaning
        The name of the property that was checked, and why it matters.
    status
        "passed", "failed" or "skipped".
    detail
        What went wrong, or the reason for skipping.
    inputs
        The inputs on which it failed, by name.

    Examples
    --------
    >>> from marketmix.testing import check
    >>> finding = check("quadratic").findings[0]
    >>> finding.check, finding.status
    ('value_works_over_the_last_axis', 'passed')
    """

    family: str
    plugin: str
    check: str
    meaning: str
    status: Status
    detail: str = ""
    inputs: Mapping[str, Any] = attrs.Factory(dict)

    def __str__(self) -> str:
        inputs = [f"  {name} = {shown(value)}" for name, value in self.inputs.items()]
        return "\n".join([f"{self.plugin} {self.status} {self.check}.", self.explanation, *inputs])

    @property
    def explanation(self) -> str:
        """The meaning and the detail together."""
        return f"{self.meaning} {self.detail}".strip()


@attrs.frozen(repr=False, eq=False)
class Conformance(Result):
    """What `check` found. Printing it explains each failure.

    Attributes
    ----------
    findings
        A `Finding` for each check.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Concave(mm.Entropy):
    ...     def value(self, weights):
    ...         return -(weights**2).sum(-1)
    >>> mm.testing.check(Concave).failures[0].check
    'convexity'
    """

    findings: Sequence[Finding]

    @property
    def failures(self) -> list[Finding]:
        """The findings of the checks that failed."""
        return [finding for finding in self.findings if finding.status == "failed"]

    @property
    def failed(self) -> bool:
        """Whether any check failed."""
        return bool(self.failures)

    def _sections(self) -> list[Section]:
        tables: dict[str, list[list[str]]] = {}
        for each in self.findings:
            result = {"passed": "passed", "failed": "FAILED", "skipped": f"skipped: {each.detail}"}
            title = f"The {each.family} {each.plugin}"
            tables.setdefault(title, []).append([each.check, result[each.status]])
        sections: list[Section] = [self._headline()]
        for title, rows in tables.items():
            sections.append(TextTable(["Check", "Result"], rows, title, text_columns=2))
        # One exception tends to stop several checks, and is told once.
        by_detail: dict[str, list[Finding]] = {}
        for each in self.failures:
            by_detail.setdefault(each.detail, []).append(each)
        for first, *alike in by_detail.values():
            also = f" The same stopped {listed(each.check for each in alike)}." if alike else ""
            sections.append(f"The {first.family} fails {first.check}. {first.explanation}{also}")
            if rows := [[name, shown(value)] for name, value in first.inputs.items()]:
                sections.append(TextTable(["Input", "Value"], rows, text_columns=2))
        return sections

    def _json_fields(self) -> dict[str, Any]:
        return {"failed": self.failed, "checks": [attrs.asdict(each) for each in self.findings]}

    def _columns(self) -> dict[str, list[str]]:
        names = ("family", "plugin", "check", "status", "detail")
        return {name: [getattr(each, name) for each in self.findings] for name in names}

    def _headline(self) -> str:
        plugin, run = self.findings[0].plugin, sum(f.status != "skipped" for f in self.findings)
        verdict = f"fails {len(self.failures)} of" if self.failed else "passes"
        skipped = f"; {len(self.findings) - run} skipped" if run < len(self.findings) else ""
        return f"{plugin} {verdict} {counted(run, 'check')}{skipped}."
