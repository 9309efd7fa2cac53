"""The command line. A command imports the library only when it runs, so that help is instant."""

import importlib

import click

# Each is defined, under this name, in the module of this name.
_COMMANDS = [
    "compare",
    "combine",
    "inspect",
    "equivalence",
    "simulate",
    "mixability",
    "plugins",
    "check",
]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name
        )
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="marketmix")
def main() -> None:
    """Combine forecasts and run prediction markets.

    Start with: marketmix compare --demo
    """
