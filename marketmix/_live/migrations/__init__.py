"""Brings a saved state of any earlier format up to the present one, a version at a time."""

from typing import Any

from marketmix._live.migrations import from_1, from_2, from_3

_STEPS = (from_1.upgraded, from_2.upgraded, from_3.upgraded)
VERSION = len(_STEPS) + 1


def migrated(body: dict[str, Any]) -> dict[str, Any]:
    """The body as the present version would have written it."""
    for step in _STEPS[body["version"] - 1 :]:
        body = step(body)
    return body
