"""The built-in traders."""

from marketmix._plugins import hookimpl


@hookimpl
def marketmix_traders() -> list[type]:
    return []
