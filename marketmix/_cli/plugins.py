"""`marketmix plugins`."""

from typing import TYPE_CHECKING

from marketmix._cli.command import command

if TYPE_CHECKING:
    from marketmix._report.result import Result


@command
def plugins() -> "Result":
    """List the plugins that are installed, and any that failed to load."""
    from marketmix._plugins.listing import Listing

    return Listing()
