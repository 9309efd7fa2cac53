"""A maker's books, as markets and simulations both keep them."""

import numpy as np

from marketmix._arrays import Integers, Matrix, Vector
from marketmix._books.matching import Matcher
from marketmix._books.queues import Queues
from marketmix._compiled import Struct
from marketmix._convex.bundle import Bundle
from marketmix._convex.pricer import Pricer

# In place of an outcome: trade a multiple of `Book.request`. Below BUNDLE, the request is an event,
# and FIRST_EVENT − n stands for the market's nth.
BUNDLE, FIRST_EVENT = -1, -2
# A trade in an outcome or an event is one entry. A bundle has one for each leg, and the first
# carries the money. Each resting order that a trade fills has an entry in that trade.
ENTRY_COLUMNS = ("trade", "account", "outcome", "shares", "cost", "paid", "order")
TRADE, ACCOUNT, OUTCOME, SHARES, COST, PAID, ORDER = range(len(ENTRY_COLUMNS))
# In place of an order: what an entry is, if it is not a trade. A deposit or a withdrawal pays the
# maker nothing, and has its signed amount as its cost.
LIQUIDITY, DEPOSIT, WITHDRAWAL, REDEMPTION, CLOSING, REOPENING, SETTLEMENT = range(-1, -8, -1)
NO_ACCOUNT = -1  # the entry concerns the whole market
# The arrays with an entry or a row for each account. `cash` says how many there are, so it is last.
ACCOUNT_FIELDS = (
    "deposits",
    "credit",
    "shortest",
    "positions",
    "order_counts",
    "bid_stakes",
    "offer_stakes",
    "pledges",
    "cash",
)


class MakerBooks(Struct):
    """The maker's own account. Its position is minus the shares that its pricer has sold."""

    takings: float  # all that accounts have paid, fees included, less all that it has paid out
    residue: float  # what rounding has taken from that
    fees: float  # the part of it beyond the cost function: fees and rounding to ticks


class Book(Struct):
    """A maker's pricer and account, with its traders' accounts and orders, and the entries."""

    pricer: Pricer
    fee: float
    tick: float  # 0 for none
    is_closed: bool  # it takes no trades: it is closed or settled, or has no liquidity
    maker: MakerBooks
    orders: Queues
    matcher: Matcher
    # An entry or a row for each account.
    cash: Vector
    deposits: Vector  # less withdrawals
    credit: Vector  # infinite for a trader without a budget, and otherwise 0
    positions: Matrix
    shortest: Vector  # at most the smallest position, which spares most trades a search
    # If an outcome wins, an account's orders can lose its `bid_stakes` plus its pledge there.
    order_counts: Integers
    bid_stakes: Vector
    offer_stakes: Vector
    pledges: Matrix
    # The record.
    keeps_entries: bool  # all of them, so that a trade is refused if it has no room
    entries: Matrix
    entry_count: int  # with those that had no room
    trade_count: int
    # The trade in hand: the taker's bundle, the orders that it fills, and the maker's side of it.
    request: Bundle
    fill_count: int
    net: Vector  # the shares that the maker sells; written only if orders are filled
    sets: float  # the complete sets that are handed in, to a maker that is never short
    turnover: float  # the size of the numbers from which its cost was worked out
    legs: Vector  # workspace

    def __init__(self, pricer: Pricer, fee: float, tick: float, accounts: int) -> None:
        super().__init__(fee=fee, tick=tick, maker=MakerBooks())
        self.cash, self.deposits, self.credit, self.shortest = np.zeros((4, accounts))
        self.entries = np.empty((0, len(ENTRY_COLUMNS)))
        self.fit_to(pricer)

    def fit_to(self, pricer: Pricer) -> None:
        """Take a new pricer, with no positions and no orders."""
        size = len(pricer.base)
        self.pricer, self.request = pricer, Bundle(size)
        self.orders = Queues(size, size == 2 and (pricer.sums_to_one or pricer.never_short))
        self.matcher = Matcher(self.orders, pricer)
        self.positions, self.pledges = np.zeros((2, len(self.cash), size))
        self.bid_stakes, self.offer_stakes = np.zeros((2, len(self.cash)))
        self.order_counts = np.zeros(len(self.cash), np.int64)
        self.net, self.legs = np.zeros((2, size))
