"""The built-in registered schemas. Each is a TOML file that says what a producer's tables mean."""

from pathlib import Path

from marketmix._plugins import hookimpl

__all__: list[str] = []


@hookimpl
def marketmix_schemas() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.toml"))
