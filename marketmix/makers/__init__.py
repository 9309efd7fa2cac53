"""The built-in makers."""

from marketmix._plugins import hookimpl


@hookimpl
def marketmix_makers() -> list[type]:
    return []
