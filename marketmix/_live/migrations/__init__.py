"""Brings a saved state of a released format up to the present one."""

from typing import Any

from marketmix._errors import MarketmixError
from marketmix._live.migrations import from_1, from_4

VERSION = 5


def migrated(body: dict[str, Any]) -> dict[str, Any]:
    """The body as the present version would have written it."""
    version = body["version"]
    if version not in (1, 4, VERSION):
        raise MarketmixError(f"format version {version} was never released. Start a new state.")
    if version == 1:
        body = from_1.upgraded(body)
    return body if version == VERSION else from_4.upgraded(body)
