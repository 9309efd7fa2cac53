"""The options that say how to read a log of trades."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from marketmix._cli.help import GroupedOption

Body = TypeVar("Body", bound=Callable[..., Any])
Listing = dict[str, tuple[dict[str, Any], str]]

_COLUMN = {"metavar": "COLUMN"}
_NAMES = {
    "multiple": True,
    "metavar": "NAMES",
    "callback": lambda context, option, given: ",".join(given) if given else None,
}
_FLAG = {"is_flag": True}

OF_A_LOG: Listing = {
    "only": (_NAMES, "Read only these markets: names or patterns."),
    "market": (_COLUMN, "What tells markets apart."),
    "trader": (_COLUMN, "Who traded."),
    "answer": (_COLUMN, "The answer whose yes or no was traded."),
    "sum-to-one": (_NAMES, "The markets in which one answer wins: '*' for all, '' for none."),
    "binary": (_FLAG, "Every market has two outcomes."),
    "action": (_COLUMN, "Buy or sell."),
    "sale": (_NAMES | {"metavar": "VALUE"}, "What it says for a sale, if not sell."),
    "amount": (_COLUMN, "Replay by this money."),
    "shares": (_COLUMN, "Replay by these shares."),
    "reached": (_COLUMN, "Replay by this price, which the trade left."),
    "paid": (_COLUMN, "The price paid for each share."),
    "in-cents": (_NAMES, "The columns of prices that run to 100."),
    "yes-prices": (_NAMES, "The columns that give yes's price even for a no."),
    "id": (_COLUMN, "What names a trade."),
    "redemption": (_COLUMN, "True for a redemption."),
    "limit": (_COLUMN, "A limit order's price."),
    "fills": (_COLUMN, "Its fills, as Manifold lists them."),
    "skip": (_NAMES | {"metavar": "COLUMN=VALUE"}, "Leave these rows out; != for all others."),
    "newest-first": (_FLAG, "Later rows are earlier trades, where times do not say."),
}
# A command that reads forecasts has these already.
OF_ANY_TABLE: Listing = {
    "time": (_COLUMN, "When the trade was made."),
    "outcome": (_COLUMN, "What was traded."),
    "outcomes": (_NAMES, "The outcomes of every market, in order."),
    "ignore": (_NAMES, "Give these columns no part."),
    "date-order": ({"type": click.Choice(["dmy", "mdy", "ymd"])}, "How to read 01/02/2024."),
    "decimal": ({"type": click.Choice(["point", "comma"])}, "The decimal mark, for 1,234."),
    "encoding": ({"metavar": "NAME"}, "If not Unicode or Windows-1252."),
    "sheet": ({"metavar": "NAME"}, "The workbook's sheet."),
}


def log_options(listing: Listing) -> Callable[[Body], Body]:
    """Give a command these options."""

    def decorate(body: Body) -> Body:
        for name, (settings, text) in reversed(listing.items()):
            heading = "Logs of trades"
            add = click.option(
                f"--{name}", cls=GroupedOption, heading=heading, help=text, **settings
            )
            body = add(body)
        return body

    return decorate


def taken_from(options: dict[str, Any], listing: Listing) -> dict[str, Any]:
    """Remove these from a command's options. Returns those that were given, as keywords."""
    names = (name.replace("-", "_") for name in listing)
    return {name: given for name in names if (given := options.pop(name)) not in (None, False)}
