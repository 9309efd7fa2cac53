"""A command's help, with its options under headings."""

from typing import Any

import click


class GroupedOption(click.Option):
    """An option that is listed under a heading of its own."""

    def __init__(self, *declarations: Any, heading: str, **settings: Any) -> None:
        super().__init__(*declarations, **settings)
        self.heading = heading


class GroupedCommand(click.Command):
    """A command whose own options come first, and then each group."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {"Options": []}
        # The last option of each group places it, since a command adds a few of its own early.
        headings = [each.heading for each in self.params if isinstance(each, GroupedOption)]
        groups |= {heading: [] for heading in reversed(dict.fromkeys(reversed(headings)))}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                groups[getattr(option, "heading", "Options")].append(record)
        for heading, records in groups.items():
            with formatter.section(heading):
                formatter.write_dl(records)
