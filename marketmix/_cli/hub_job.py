"""What `combine` does with a hub: every target that it can, in one submission."""

from collections.abc import Callable
from typing import Any

import attrs
import click

from marketmix._data.forecasts import Forecasts
from marketmix._data.known import as_last_known
from marketmix._engine.game import DEFAULT_RULE
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options
from marketmix._io.hub.metadata import DEFAULT_MODEL, check_model_id
from marketmix._io.hub.reading import HubReader, TargetForecasts
from marketmix._io.hub.rounds import NoForecastsError
from marketmix._io.hub.targets import USUAL_TYPES
from marketmix._io.hub.trajectories import cannot_draw
from marketmix._io.hub.writing import Submission
from marketmix._io.tables.account import gaps_in
from marketmix._live.combined import Combined
from marketmix._plugins import resolve
from marketmix._report.result import Result
from marketmix._report.sections import Section
from marketmix._report.text import counted, listed, printable

# The rules whose backtest on trajectories scores the mixture that is submitted.
_MIXTURES = ("auto", "average", "linear_pool")


@attrs.frozen(repr=False, eq=False)
class Submitted(Result):
    """A submission, and how each of its targets was combined."""

    submission: Submission
    output: str
    targets: list[tuple[TargetForecasts, Combined]]
    notes: list[str]
    learns: bool

    def write(self) -> "Submitted":
        where, notes = self.submission.write()
        return attrs.evolve(self, output=where, notes=notes + self.notes)

    def _json_fields(self) -> dict[str, Any]:
        targets: list[dict[str, Any]] = [
            {"target": read.target.name, "output_type": read.target.output_type}
            | attrs.evolve(combined, output=self.output)._json_fields()
            for read, combined in self.targets
        ]
        counts = [key for key, value in targets[0].items() if type(value) is int]
        notes = [*self.notes, *(note for each in targets for note in each["notes"])]
        return (
            {
                key: value
                for key, value in targets[0].items()
                if key not in ("target", "output_type")
            }
            | {key: sum(each[key] for each in targets) for key in counts}
            | {"round_id": self.submission.round_id, "rows": len(self.submission.rows)}
            | {"targets": targets, "warnings": self.submission.warnings}
            | {"notes": list(dict.fromkeys(notes))}
        )

    def _sections(self) -> list[Section]:
        rows, said = counted(len(self.submission.rows), "row"), set[str]()
        wrote = f"Wrote {rows} for the round {self.submission.round_id} to {self.output}."
        sections: list[Section] = [" ".join([wrote, *self.notes])]
        for read, combined in self.targets:
            account, *revisions, _ = combined._sections()
            made = f"Combined {counted(len(combined.forecasts), 'round')} with {combined.rule}"
            if not self.learns:
                account = f"{made}, which needs no outcomes."
            elif not read.is_dated:
                account = f"{made}, which cannot learn from a target that has no date."
            # The account counts the rounds open at the deadline, and this note those open now.
            gaps = gaps_in(read.forecasts)
            notes = [note for note in combined.forecasts.notes[1:] if note not in {*said, *gaps}]
            said.update(notes)
            experts = counted(read.turnout[1], "model")
            sections += [
                " ".join([f"{read.target}, from {experts}: {account}", *notes]),
                *revisions,
            ]
        return sections


class HubJob:
    """`reads` are the targets that the latest round has, and that the rule can learn from."""

    def __init__(self, folder: str, options: dict[str, Any], rule: Any, is_single: bool) -> None:
        self.reader = reader = HubReader(folder, Options.of(options), is_single)
        self.model_id, self.skipped = options.get("model_id", DEFAULT_MODEL), list[str]()
        check_model_id(reader.hub, self.model_id)
        chosen, reads = resolve(rule or DEFAULT_RULE, "rule"), []
        if not chosen.weights_by and any(x.output_type == "sample" for x in reader.targets):
            raise cannot_draw(chosen, "no weights")
        for target in reader.targets:
            try:
                reads.append(reader.read(target))
            except NoForecastsError as error:
                self.skipped.append(str(error))
        extras = listed(reader.extras) if reader.extras else ""
        hints = [f"The hub also takes {extras}, which --output-type chooses."] if extras else []
        if not reads:
            raise MarketmixError(" ".join([self.skipped[0], *hints]))
        self.skipped += hints
        last = max(reads, key=lambda read: read.date)
        latest = last.round_id
        self.warnings = [] if reader.options.reference_date else _later_round_warnings(reader, last)
        self.learns = chosen.learns
        self.skipped += [
            f"No model in the pool has forecast {read.target} for {latest}."
            for read in reads
            if read.round_id != latest
        ]
        reads = [read for read in reads if read.round_id == latest]
        self.reads, self.without_outcomes = list[TargetForecasts](), list[str]()
        for read in reads:
            if self.learns and read.why_no_outcomes:
                median = "" if read.target.output_type == "sample" else "--rule median or "
                remedy = f"To combine it without learning, give {median}--rule average."
                self.without_outcomes.append(f"{read.why_no_outcomes} {remedy}")
            else:
                self.reads.append(read)
        if not self.reads:
            raise MarketmixError(f"Nothing was written. {self.without_outcomes[0]}")
        self.warnings += _turnout_warnings(self.reads)

    def prepare(self, output: str, combine: Callable[[Forecasts], Combined]) -> Submitted:
        """Combine each target, and say what the hub would still miss. Nothing is written yet."""
        targets = [(read, self._combine(read, combine)) for read in self.reads]
        combinations = [(each.forecasts, each) for _, each in targets]
        submission = Submission.of(self.reader.hub, self.model_id, output, combinations)
        left_out = [f"A target was left out. {reason}" for reason in self.without_outcomes]
        warnings = [*self.warnings, *left_out, *submission.warnings]
        submission = attrs.evolve(submission, warnings=warnings)
        for warning in submission.warnings:
            click.echo(printable(f"Warning: {warning}"), err=True)
        drawn = [each.rule for _, each in targets if each.forecasts.kind == "samples"]
        notes = [
            f"The samples are the models' own trajectories, mixed by the weights of {rule}."
            + ("" if rule in _MIXTURES else " This mixture is not what its backtest scored.")
            for rule in drawn[:1]
            if "sample" in submission.rows["output_type"]
        ]
        return Submitted(submission, output, targets, notes + self.skipped, self.learns)

    def _combine(self, read: TargetForecasts, combine: Callable[[Forecasts], Combined]) -> Combined:
        """Combine one target. If there are several, an error says which it is about."""
        try:
            return combine(read.forecasts)
        except MarketmixError as error:
            if len(self.reads) == 1:
                raise
            raise MarketmixError(
                f"For {read.target}: {error} To treat targets differently, run once for each "
                "--target or --output-type."
            ) from None


def _later_round_warnings(reader: HubReader, last: TargetForecasts) -> list[str]:
    """Warn if the hub has files for a later round, or refuse if that round cannot be combined."""
    if not (later := reader.rounds_after(last.date)):
        return []
    asked = sorted({task.output_type for task in reader.hub.tasks_of(later[-1])})
    if not {*asked} & {*USUAL_TYPES, *(each.output_type for each in reader.targets)}:
        raise MarketmixError(
            f"Nothing was written. The latest round, {later[-1]}, takes only {listed(asked)} "
            "output. Choose it with --output-type, or for an earlier round give --reference-date "
            f"{last.round_id}."
        )
    return [
        f"The hub has files for {later[-1]}, but the pool has no forecast in them to combine. "
        f"This submission is for the earlier round {last.round_id}."
    ]


def _turnout_warnings(reads: list[TargetForecasts]) -> list[str]:
    """Warn of a round with half as many models as the last, as when most have yet to submit."""
    warnings = []
    for read in reads:
        before, now = read.turnout
        if 2 * now <= before:
            warnings.append(
                f"Only {counted(now, 'model')} forecast {read.target} for {read.round_id}, against "
                f"{before} in the round before. If files are still to come, pull and run again."
            )
    return warnings


def learnt_from(forecasts: Forecasts, sequential: bool) -> Forecasts:
    """With only what was known at the last deadline, which is all that its submission needs."""
    return forecasts if sequential else as_last_known(forecasts)
