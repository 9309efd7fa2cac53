"""`marketmix combine`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.command import command, make_way_for
from marketmix._cli.learning import (
    delay_option,
    intervals_option,
    jobs_option,
    prior_option,
    sequential_option,
)
from marketmix._cli.source import Source, reads_forecasts
from marketmix._errors import MarketmixError

if TYPE_CHECKING:
    from marketmix._data.forecasts import Forecasts
    from marketmix._engine.run import Run
    from marketmix._live.combined import Combined
    from marketmix._live.stream import Stream
    from marketmix._report.result import Result


@command
@reads_forecasts
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    required=True,
    help="A file, a folder for a hub's submission, or - to print CSV.",
)
@click.option(
    "--layout",
    type=click.Choice(["long", "input"]),
    help="long (the default): the combined forecast alone. input: your table with it added.",
)
@click.option("--name", metavar="NAME", help="What to call it. Default: combined.")
@intervals_option
@click.option("--quantiles", metavar="LEVELS", help="Write samples as quantiles: 0.05,0.5,0.95.")
@click.option(
    "--draws", type=click.IntRange(1), metavar="N", help="Write samples as so many draws."
)
@click.option("--weights", metavar="FILE", help="Also write each expert's weight in each round.")
@click.option("--rule", metavar="SPEC", help="The rule. Default: auto.")
@click.option("--loss", metavar="SPEC", help="The loss that it learns from.")
@sequential_option
@delay_option
@prior_option
@click.option(
    "--state", type=click.Path(dir_okay=False), help="Carry on from this file, and update it."
)
@click.option(
    "--window",
    type=click.IntRange(1),
    help="Resolved rounds that a state remembers. Default: 1000.",
)
@click.option("--declare", metavar="NAMES", default="", help="Experts who may appear only later.")
@jobs_option
def combine(
    source: Source,
    output: str,
    layout: str | None,
    name: str | None,
    quantiles: str | None,
    draws: int | None,
    weights: str | None,
    state: str | None,
    window: int | None,
    declare: str,
    jobs: int | None,
    **options: Any,
) -> "Result":
    """Write the combined forecast for every round, open ones included.

    Without --state the whole file is replayed, which takes in revised outcomes: that is the usual
    weekly job. --state is for streams, of which each run sees only the latest rows.

    For a hub it writes the latest round's submission, with every target that it can combine.
    """
    from marketmix._io.tables.sample_form import SampleForm

    make_way_for(output, "-o")
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    declared = [name.strip() for name in declare.split(",") if name.strip()]
    asked = {"layout": layout, "expert": name, "quantiles": quantiles, "draws": draws}
    form = {key: value for key, value in asked.items() if value}
    if weights is not None:
        _check_weights(source, weights, [output, state])
    if source.is_hub and (form or "intervals" in given):
        raise MarketmixError("A hub's submission has its own layout, and --model-id names it.")
    if state is None and source.is_hub:
        return _submit(source, output, weights, declared, jobs, given)
    if state is None:
        SampleForm.of(source.forecasts, quantiles, draws)  # refused before anything is written
        run, combined = _replay(source.forecasts, declared, jobs, given)
        if weights is not None:
            _save_weights([run], weights)
        return _write(source, output, combined, form)
    from marketmix._saved import locked

    if os.path.realpath(state) == os.path.realpath(output):
        raise MarketmixError("--state and -o name the same file.")
    source.protect(state)
    with locked(state):
        if source.is_hub:
            return _submit_from_state(source, output, weights, state, declared, window, given)
        if not os.path.exists(state):  # a later batch may have zeros, even if this one has none
            given = _floored(given, source.first_batch())
        stream = _open(state, declared, window, given)
        # The output comes first: if the run dies between the two, running it again is safe.
        combined = _feed(stream, source, state, keep_weights=weights is not None)
        SampleForm.of(combined.forecasts, quantiles, draws)
        _save_new_weights(combined, weights)
        if len(combined.forecasts) or not os.path.isfile(output):  # else keep the last forecasts
            form |= {} if combined.forecasts.experts else {"layout": "long"}  # outcomes alone
            combined = _write(source, output, combined, form)
        stream._write(state)
    return combined


def _submit(
    source: Source,
    output: str,
    weights: str | None,
    declared: list[str],
    jobs: int | None,
    given: dict[str, Any],
) -> "Result":
    import attrs
    import numpy as np

    from marketmix._cli.hub_job import HubJob, learnt_from
    from marketmix._io.writing import row_weights

    def combine(forecasts: "Forecasts") -> "Combined":
        known = learnt_from(forecasts, given.get("sequential", False))
        is_drawn = forecasts.kind == "samples"
        options = given | {"keep_weights": is_drawn}
        # Only the weights of earlier rounds need the figures as they stood then.
        run, combined = _replay(forecasts if weights else known, declared, jobs, options)
        runs.append(run)
        combined = attrs.evolve(combined, weights=row_weights(run) if is_drawn else None)
        return attrs.evolve(combined, learnt=int(np.isfinite(known.observed).sum()))

    runs: list[Run] = []
    source.protect(output)
    job = HubJob(source.files[0], source.options, given.get("rule"), is_single=False)
    prepared = job.prepare(output, combine)
    if weights is not None:
        _save_weights(runs, weights)
    return prepared.write()


def _submit_from_state(
    source: Source,
    output: str,
    weights: str | None,
    state: str,
    declared: list[str],
    window: int | None,
    given: dict[str, Any],
) -> "Result":
    """A state is one learner's, and so it is for one target."""
    from marketmix._cli.hub_job import HubJob, learnt_from

    source.protect(output)
    stream = _open(state, declared, window, given)
    if stream.sequential or stream.delay is not None:
        source.options.setdefault("delay", stream.delay or 0)
    job = HubJob(source.files[0], source.options, stream.rule, is_single=True)
    if not os.path.exists(state):
        stream = _open(state, declared, window, _floored(given, job.reads[0].forecasts))

    def combine(forecasts: "Forecasts") -> "Combined":
        batch = _noting_floor(learnt_from(forecasts, stream.sequential), stream)
        return stream.feed(batch, keep_weights=weights is not None or batch.kind == "samples")

    prepared = job.prepare(output, combine)
    _save_new_weights(prepared.targets[0][1], weights)
    submitted = prepared.write()
    stream._write(state)
    return submitted


def _check_weights(source: Source, weights: str, others: list[str | None]) -> None:
    if weights == "-" or os.path.realpath(weights) in map(os.path.realpath, filter(None, others)):
        raise MarketmixError("Give --weights a file of its own.")
    source.protect(weights)


def _replay(
    forecasts: "Forecasts", declared: list[str], jobs: int | None, given: dict[str, Any]
) -> "tuple[Run, Combined]":
    import numpy as np

    from marketmix._engine.replay import replay
    from marketmix._engine.zeros import near_zeros, noting_floor
    from marketmix._live.combined import Combined

    forecasts = forecasts._with_absentees(declared) if declared else forecasts
    if (floored := _floored(given, forecasts)) is not given and near_zeros(forecasts):
        given, forecasts = floored, noting_floor(forecasts)
    run = replay(forecasts, n_jobs=jobs, **given)
    facts = repr(run.rule), repr(run.loss), run.timing
    return run, Combined(
        forecasts,
        run.predictions,
        *facts,
        intervals=run.intervals,
        new=len(forecasts),
        learnt=int(np.isfinite(forecasts.observed).sum()),
    )


def _save_new_weights(combined: "Combined", path: str | None) -> None:
    """A batch that predicts nothing leaves the last weights, as it does the last forecasts."""
    if path and combined._weights and (len(combined._weights.values) or not os.path.isfile(path)):
        _save_weights([combined], path)


def _save_weights(runs: "Sequence[Run | Combined]", path: str) -> None:
    """Several runs are a hub's targets, which two more columns tell apart."""
    import polars as pl

    from marketmix import _io
    from marketmix._io.tables.saving import save

    frames = [_io.weights_frame(run) for run in runs]
    if len(runs) > 1:
        from marketmix._io.hub.reading import HubSource

        sources = [HubSource.of(run.forecasts) for run in runs]
        frames = [
            frame.with_columns(target=pl.lit(source.target), output_type=pl.lit(source.output_type))
            for frame, source in zip(frames, sources, strict=True)
        ]
    save(pl.concat(frames, how="diagonal_relaxed"), path)


def _floored(given: dict[str, Any], forecasts: "Forecasts") -> dict[str, Any]:
    """The options, with a floored log loss if they name none and a zero would ruin their rule."""
    from marketmix._engine.game import DEFAULT_RULE
    from marketmix._engine.zeros import loss_against_zeros

    loss = loss_against_zeros(given.get("rule", DEFAULT_RULE), forecasts.space)
    return given if "loss" in given or loss is None else given | {"loss": loss}


def _open(state: str, declared: list[str], window: int | None, given: dict[str, Any]) -> "Stream":
    """A new stream, or the saved one if the options given agree with it."""
    from marketmix._live.stream import Stream

    stream = asked = Stream(experts=declared, **given)
    if os.path.exists(state):
        stream = Stream.load(state, intervals=given.get("intervals"))
        if differing := [name for name in given if not _agree(stream, asked, name)]:
            raise MarketmixError(
                f"{state} was started with another --{differing[0]}. Leave the option out to carry "
                "on, or start a new state."
            )
    record = stream._fed.record._replace(window=window or stream.window)
    stream._declared, stream._fed = asked._declared, stream._fed._replace(record=record)
    return stream


def _agree(saved: "Stream", asked: "Stream", setting: str) -> bool:
    import numpy as np

    if setting == "delay":  # a delay of 0 only says that there is none
        return repr(saved.delay or None) == repr(asked.delay or None)
    if setting != "prior":
        return repr(getattr(saved, setting)) == repr(getattr(asked, setting))
    setup = saved._fed.setup
    assert setup is not None
    held = dict(zip(setup.experts, setup.game.prior, strict=True))
    ours = np.array([held.get(name, np.nan) for name in asked._prior])
    theirs = np.array([*asked._prior.values()], np.float64)
    return np.allclose(ours * theirs.sum(), theirs * ours.sum(), rtol=1e-9, atol=0)


def _feed(stream: "Stream", source: Source, state: str, keep_weights: bool) -> "Combined":
    """Feed the batch. A table of outcomes may also end rounds that earlier batches left open."""
    import attrs

    from marketmix._io.reading import read_outcomes

    if (schema := stream.schema) is None:
        return stream.feed(_noting_floor(source.forecasts, stream), keep_weights=keep_weights)
    batch, learnt = source.read_like(schema, state), 0
    if "truth" in source.options and batch.schema:
        learnt = stream.feed(read_outcomes(source.options, batch)).learnt
    combined = stream.feed(_noting_floor(batch, stream), keep_weights=keep_weights)
    return attrs.evolve(combined, learnt=learnt + combined.learnt)


def _noting_floor(batch: "Forecasts", stream: "Stream") -> "Forecasts":
    from marketmix._engine.zeros import floored_log, noting_floor

    return noting_floor(batch) if stream.loss == floored_log(batch.space) else batch


def _write(source: Source, output: str, combined: "Combined", form: dict[str, Any]) -> "Combined":
    import attrs

    from marketmix import _io

    source.protect(output)
    written = _io.write_forecasts(
        output or "-",
        combined.forecasts,
        combined.predictions,
        intervals=combined.intervals,
        **form,
    )
    return attrs.evolve(combined, output=written)
