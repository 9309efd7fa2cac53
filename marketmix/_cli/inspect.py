"""`marketmix inspect`."""

from typing import TYPE_CHECKING, Any

import click

from marketmix._cli.command import command
from marketmix._cli.learning import delay_option, sequential_option
from marketmix._cli.log_options import OF_A_LOG, log_options, taken_from
from marketmix._cli.source import Source, reads_forecasts
from marketmix._errors import MarketmixError

if TYPE_CHECKING:
    from marketmix._report.result import Result


@command
@reads_forecasts
@sequential_option
@delay_option
@log_options(OF_A_LOG)
def inspect(source: Source, **options: Any) -> "Result":
    """Print how a table or a log of trades is read, as TOML that --schema takes.

    If the table is unclear, this prints a draft with each doubt marked, and exits 2.
    """
    from marketmix._io.inference.draft import UnclearTableError
    from marketmix._io.inspection import Inspection
    from marketmix._io.trades.reading import is_log, read_log

    if source.is_hub or not source.files:
        raise MarketmixError("Only a table has a schema: a hub and the demo describe themselves.")
    keywords = source.options | taken_from(options, OF_A_LOG)
    schema = keywords.pop("schema", None)
    try:
        if is_log(source.files, schema, keywords):
            log = read_log(source.files, schema, keywords)
            return Inspection(log.schema, " ".join(log.notes))
        return Inspection.of(source.forecasts)
    except UnclearTableError as error:
        click.echo("The table is unclear, so this schema is a draft.", err=True)
        return Inspection(error.draft, doubts=error.lines)
