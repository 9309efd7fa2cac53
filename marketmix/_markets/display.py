"""A market as sentences, tables and plots. Past prices are not stored, so a plot replays them."""

import numpy as np

from marketmix._arrays import Floats, Integers, Matrix
from marketmix._books.book import ORDER, OUTCOME, SHARES, TRADE
from marketmix._books.posting import hand_in_sets, sets_handed_in
from marketmix._books.queues import NO_ORDER
from marketmix._compiled import kernel
from marketmix._compiled.stretches import stretches
from marketmix._convex.pricer import Pricer
from marketmix._convex.vectors import smallest
from marketmix._markets.buckets import Buckets
from marketmix._markets.joint import Joint
from marketmix._markets.ledger import STOP
from marketmix._markets.opening import pricer_at
from marketmix._markets.state import MarketState
from marketmix._report.plots import markets
from marketmix._report.plots.canvas import COLOURS, Axes
from marketmix._report.sections import Section, TextTable
from marketmix._report.text import counted, figure

_OUTCOMES_SHOWN, _VALUES_SHOWN = 20, 40


def sections(state: MarketState) -> list[Section]:
    if isinstance(state.outcomes, Joint):
        return [_summary(state), _variables_table(state.outcomes, state.prices)]
    return [_summary(state), _outcomes_table(state)]


def _summary(state: MarketState) -> str:
    book = state.book
    cash = f"The maker holds {state.cash:,.6g}"
    if state.is_settled:
        ending = "Void" if state.payout is None else "Settled"
        cash = f"{ending}: the maker's profit is {state.cash:,.6g}"
    sentences = [
        f"{state.maker!r} market with liquidity {state.liquidity:.6g}, after "
        f"{state.journal.tally()}.",
        f"{cash}, against a worst-case loss of {state.worst_case_loss:,.6g}.",
    ]
    if state.is_closed and not state.is_settled:
        sentences.append("It is closed.")
    if book.orders.count:
        sentences.append(f"It has {counted(book.orders.count, 'resting order')}.")
    if isinstance(state.outcomes, Buckets):
        low, median, high = (state.outcomes.quantile(state.chances, at) for at in (0.1, 0.5, 0.9))
        sentences.append(
            f"Prices imply an even chance of under {median:.4g}, and 80% of {low:.4g} to "
            f"{high:.4g}."
        )
    return " ".join(sentences)


def _outcomes_table(state: MarketState) -> TextTable:
    columns = state.outcomes.labels, state.prices, state.outstanding, state.worst_case_losses
    rows = zip(*(column[:_OUTCOMES_SHOWN] for column in columns), strict=True)
    hidden = state.outcomes.width - _OUTCOMES_SHOWN
    return TextTable(
        ["Outcome", "Price", "Shares sold", "Worst-case loss"],
        [[str(outcome), *map(figure, numbers)] for outcome, *numbers in rows],
        notes=[f"{counted(hidden, 'more outcome')}: use to_frame()."] if hidden > 0 else [],
    )


def _variables_table(outcomes: Joint, prices: Floats) -> TextTable:
    rows = outcomes.marginals(prices)
    hidden = len(rows) - _VALUES_SHOWN
    notes = [f"{counted(hidden, 'more value')}: use price()."] if hidden > 0 else []
    notes.append(f"to_frame() lists all {outcomes.width:,} combinations.")
    return TextTable(
        ["Variable", "Value", "Price"],
        [[str(name), str(value), figure(price)] for name, value, price in rows[:_VALUES_SHOWN]],
        notes=notes,
        text_columns=2,
    )


def plot_distribution(state: MarketState, ax: "Axes | None") -> Axes:
    buckets, chances = state.buckets("a distribution"), state.chances
    edges = buckets.edge_array
    shown = chances[np.isfinite(np.diff(edges))]
    tails = {buckets.decode(at): chances[at] for at in (0, -1) if np.isinf(edges[at])}
    mean = buckets.mean(chances)
    return markets.plot_distribution(ax, edges[np.isfinite(edges)], shown, mean, tails)


def plot_prices(state: MarketState, ax: "Axes | None") -> Axes:
    volumes = _volumes(state)
    interest = state.prices + volumes / (volumes.sum() or 1.0)
    shown = np.sort(np.argsort(-interest, kind="stable")[: len(COLOURS)])
    labels = [state.outcomes.name((outcome, outcome + 1)) for outcome in shown]
    hidden = state.outcomes.width - len(shown)
    return markets.plot_prices(ax, labels, hidden, *_price_history(state, shown))


def _volumes(state: MarketState) -> Floats:
    """The shares of each outcome that have been bought and sold."""
    journal, width = state.journal, state.outcomes.width
    changes = np.zeros(width + 1)  # from each outcome to the next
    for era, rows in journal.by_era(journal.entries()):
        for spans in journal.spans(era.outcomes, rows[rows[:, ORDER] >= NO_ORDER]):
            sizes = np.abs(spans[:, SHARES])
            np.add.at(changes, spans[:, OUTCOME].astype(np.int64), sizes)
            np.subtract.at(changes, spans[:, STOP].astype(np.int64), sizes)
    return changes[:-1].cumsum()


def _price_history(state: MarketState, shown: Integers) -> tuple[Integers, Floats, Floats]:
    """The count of trades, the `shown` outcomes' prices, and the shares of them just traded.

    There is a row for each era's start and for each trade. An outcome's price is NaN before it was
    split off.
    """
    journal, parts = state.journal, []
    for era, rows in journal.by_era(journal.entries()):
        pricer = pricer_at(state.maker, era.liquidity, era.shares.copy())
        present = shown[shown < era.outcomes.width]
        opening = np.full((1, len(shown)), np.nan)
        opening[0, : len(present)] = pricer.prices[present]
        parts.append((np.array([era.trades]), opening, np.zeros_like(opening)))
        rows = rows[(rows[:, TRADE] >= era.trades) & (rows[:, ORDER] >= NO_ORDER)]
        for legs in journal.spans(era.outcomes, rows):
            trades, starts = np.unique(legs[:, TRADE].astype(np.int64), return_index=True)
            starts = np.append(starts, len(legs))
            prices = np.full((len(trades), len(shown)), np.nan)
            shares = np.zeros_like(prices)
            for first, last in stretches(len(trades)):
                bounds = starts[first : last + 1]
                _replay(pricer, legs, bounds, present, prices[first:], shares[first:])
            parts.append((trades + 1, prices, shares))
    trades, prices, shares = map(np.concatenate, zip(*parts, strict=True))
    return trades, prices, shares


@kernel
def _replay(
    pricer: Pricer, legs: Matrix, starts: Integers, shown: Integers, prices: Matrix, shares: Matrix
) -> None:
    """Apply each trade to the pricer, and write the prices after it and the taker's shares."""
    for step in range(len(starts) - 1):
        trade = legs[starts[step] : starts[step + 1]]
        for row in range(len(trade)):
            start, stop = int(trade[row, OUTCOME]), int(trade[row, STOP])
            for outcome in range(start, stop):
                pricer.sold[outcome] += trade[row, SHARES]
            pricer.note_change(start, stop)
            is_takers = row == 0 or trade[row, ORDER] == NO_ORDER
            for column in range(len(shown)):
                if start <= shown[column] < stop and is_takers:
                    shares[step, column] = trade[row, SHARES]
        if pricer.never_short:
            hand_in_sets(pricer, _sets_of(pricer, trade))
        for column in range(len(shown)):
            prices[step, column] = pricer.price(shown[column])


@kernel
def _sets_of(pricer: Pricer, trade: Matrix) -> float:
    """The complete sets that a trade handed in, from its legs."""
    net, own = pricer.direction, pricer.scaled  # borrowed as workspace
    for index in range(len(net)):
        net[index] = own[index] = 0.0
    for row in range(len(trade)):
        for outcome in range(int(trade[row, OUTCOME]), int(trade[row, STOP])):
            net[outcome] += trade[row, SHARES]
            if trade[row, ORDER] == NO_ORDER:
                own[outcome] += trade[row, SHARES]
    return sets_handed_in(smallest(own), smallest(net))
