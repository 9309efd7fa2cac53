"""A maker's books, as markets and simulations both keep them."""

import numpy as np

from marketmix._arrays import Matrix, Vector
from marketmix._compiled import Struct, kernel
from marketmix._convex.pricer import Pricer

# In place of an outcome: trade a multiple of `Book.order`. Below BUNDLE, the order is an event, and
# FIRST_EVENT − n stands for the market's nth.
BUNDLE, FIRST_EVENT = -1, -2
# A trade in an outcome or an event is one entry. A bundle has one for each leg, and the first
# carries the money.
ENTRY_COLUMNS = ("trade", "account", "outcome", "shares", "cost", "paid")


class MakerBooks(Struct):
    """The maker's own account. Its position is minus the shares that its pricer has sold."""

    takings: float  # all that traders have paid, fees included, less all that it has paid out
    fees: float  # the part of that beyond the cost function: fees and rounding to ticks
    stakes: Vector  # the share of the account that each provider owns


class Book(Struct):
    """A maker's pricer and account, with its traders' accounts and the latest entries."""

    pricer: Pricer
    fee: float
    tick: float  # 0 for none
    is_settled: bool
    maker: MakerBooks
    # One entry or row for each account.
    cash: Vector
    deposits: Vector
    credit: Vector  # infinite for a trader without a budget, and otherwise 0
    positions: Matrix
    shortest: Vector  # at most the smallest position, which spares most trades a search
    # The record.
    keeps_entries: bool
    entries: Matrix
    entry_count: int
    trade_count: int
    # Workspace.
    order: Vector
    legs: Vector

    def __init__(self, pricer: Pricer, fee: float, tick: float, accounts: int) -> None:
        super().__init__(pricer=pricer, fee=fee, tick=tick, maker=MakerBooks(stakes=np.ones(1)))
        self.order, self.legs = np.zeros((2, len(pricer.base)))
        self.cash, self.deposits, self.credit, self.shortest = np.zeros((4, accounts))
        self.positions = np.zeros((accounts, len(pricer.base)))
        self.entries = np.empty((0, len(ENTRY_COLUMNS)))


@kernel
def pay_out(book: Book, payout: Vector) -> None:
    """Turn every position into cash, at these values for a share of each outcome."""
    for account in range(len(book.cash)):
        position, worth = book.positions[account], 0.0
        for index in range(len(payout)):
            worth += position[index] * payout[index]
            position[index] = 0.0
        # The budget held in every outcome, so only rounding could overdraw a mixture of them.
        book.cash[account] = max(book.cash[account] + worth, 0.0 - book.credit[account])
        book.shortest[account] = 0.0
        book.maker.takings -= worth
