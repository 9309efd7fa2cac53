"""The compiled loop: markets open, traders take turns, and outcomes pay out when they are known."""

import math

from marketmix._arrays import Ids, Integers, Matrix, Vector
from marketmix._books.posting import withdraw_all
from marketmix._compiled import Struct, kernel
from marketmix._contracts.strategy import OpenMarket, Strategy, scramble, uniform
from marketmix._convex.pricer import invalidate
from marketmix._convex.vectors import dot, smallest
from marketmix._simulation.news import News, advance, begin, is_due

# An event 2m trades market m and 2m + 1 pays it out. This one ends a series of markets.
END_OF_SERIES = -1
# The columns of `Runs.tallies`, summed over a run's markets, but for the largest loss.
TALLIES = (
    "profit",
    "largest_loss",
    "fees",
    "trades",
    "volume",
    "slippage",
    "loss_versus_rebalancing",
    "shocks",
    "recoveries",
    "waiting",
)
_PROFIT, _LARGEST_LOSS, _FEES, _TRADES, _VOLUME, _SLIPPAGE, _LVR = range(7)
_SHOCKS, _RECOVERIES, _WAITING = range(7, len(TALLIES))


class Runs(Struct):
    """Some runs of one maker. The first accounts are a table's experts, who may miss markets."""

    open_market: OpenMarket
    opening: Vector  # the maker's q
    news: News
    strategies: list[Strategy]
    deposits: Vector
    always_present: int  # how many other traders there are
    turns: int  # for each trader, in each market
    seeds: Integers  # one for each run
    events: Integers
    # A row for each market of each run, or if `truth_stride` is 0 for each market.
    truths: Matrix
    winners: Integers
    truth_stride: int
    # Market m's forecasts are rows `offsets[m]:offsets[m + 1]`.
    offsets: Integers
    experts: Ids
    forecasts: Matrix
    # Where play stands.
    run: int
    event: int
    trading: int  # the market that is open
    market_seed: int
    turn: int
    present: int  # how many traders the open market has
    queue: Integers
    revaluation: float  # what news has added to the worth of the shares that were out at the time
    recovered_error: float  # the price error that ends the wait after a shock; NaN if there is none
    claims: Vector  # what each trader in each market is owed once its outcome is known
    # A row for each run.
    tallies: Matrix
    squared_errors: Matrix  # at evenly spaced stages of a market, the last being its close
    trader_profits: Matrix


@kernel
def play(runs: Runs, steps: int) -> None:
    """Take so many steps, each a trader's turn or an event."""
    for _ in range(steps):
        if runs.turn < runs.turns * runs.present:
            _take_turn(runs)
            continue
        event = runs.events[runs.event]
        if event == END_OF_SERIES:
            _end_series(runs)
        elif event % 2:
            _pay_claims(runs, event // 2)
        else:
            _open(runs, event // 2)
        runs.event = (runs.event + 1) % len(runs.events)
        runs.run += runs.event == 0


@kernel(inline=True)
def _claims_of(runs: Runs, market: int) -> tuple[int, int]:
    """Where a market's claims start, and how many traders it has."""
    first, last = runs.offsets[market], runs.offsets[market + 1]
    return first + market * runs.always_present, last - first + runs.always_present


@kernel(inline=True)
def _account(runs: Runs, market: int, nth: int) -> int:
    """The account of a market's nth trader. Those always present come before its experts."""
    if nth < runs.always_present:
        return len(runs.deposits) - runs.always_present + nth
    return int(runs.experts[runs.offsets[market] + nth - runs.always_present])


@kernel
def _open(runs: Runs, market: int) -> None:
    open_market, book = runs.open_market, runs.open_market.book
    runs.trading, runs.turn, runs.present = market, 0, _claims_of(runs, market)[1]
    runs.market_seed = scramble(runs.seeds[runs.run] + market)
    open_market.evidence = open_market.volume = open_market.slippage = 0.0
    book.maker.takings = book.maker.residue = book.maker.fees = 0.0
    open_market.trades = book.entry_count = book.trade_count = 0
    for index in range(len(runs.opening)):
        book.pricer.base[index] = runs.opening[index]
        book.pricer.sold[index] = book.pricer.residue[index] = 0.0
    invalidate(book.pricer)
    world = runs.run * runs.truth_stride + market
    begin(runs.news, runs.truths[world], runs.winners[world], ~runs.market_seed)
    runs.revaluation, runs.recovered_error = 0.0, math.nan
    for nth in range(runs.present):
        runs.queue[nth] = _account(runs, market, nth)
        strategy = runs.strategies[runs.queue[nth]]
        row = runs.offsets[market] + nth - runs.always_present
        belief = strategy.prior if nth < runs.always_present else runs.forecasts[row]
        for index in range(len(belief)):
            strategy.belief[index] = strategy.signal[index] = belief[index]
        strategy.belief_weight, strategy.is_new = open_market.prior_weight, True


@kernel
def _take_turn(runs: Runs) -> None:
    """Each trader has one turn in each pass, in an order that is shuffled as it goes."""
    open_market, queue, present = runs.open_market, runs.queue, runs.present
    passes, place = divmod(runs.turn, present)
    open_market.random_state = runs.market_seed + runs.turn
    open_market.progress = runs.turn / (runs.turns * present)
    picked = place + int(uniform(open_market) * (present - place))
    queue[place], queue[picked] = queue[picked], queue[place]
    strategy, truth = runs.strategies[queue[place]], runs.news.truth
    progress = (runs.turn + 1) / (runs.turns * present)
    if is_due(runs.news, progress):
        _apply_news(runs, progress)
    if strategy.signals and runs.truth_stride:  # a table's only truth is its outcome
        _draw_signals(strategy, truth)
    if strategy.sees_truth and runs.truth_stride:
        for index in range(len(truth)):
            strategy.belief[index] = truth[index]
    strategy.act()
    strategy.is_new = False
    open_market.evidence += strategy.signals
    runs.turn += 1
    if not math.isnan(runs.recovered_error):
        _track_recovery(runs)
    if place + 1 == present:
        stages = runs.squared_errors.shape[1]
        stage = passes * stages // runs.turns
        if (passes + 1) * stages // runs.turns > stage:
            runs.squared_errors[runs.run, stage] += _squared_error(open_market, truth)
        if passes + 1 == runs.turns:
            _close(runs, runs.news.winner)


@kernel
def _apply_news(runs: Runs, progress: float) -> None:
    open_market, news, sold = runs.open_market, runs.news, runs.open_market.book.pricer.sold
    before = math.sqrt(_squared_error(open_market, news.truth)) if news.shocks else 0.0
    runs.revaluation -= dot(news.truth, sold)
    advance(news, progress)
    runs.revaluation += dot(news.truth, sold)
    if news.shocks:
        after = math.sqrt(_squared_error(open_market, news.truth))
        runs.recovered_error = (before + after) / 2 if after > before else math.nan
        runs.tallies[runs.run, _SHOCKS] += after > before


@kernel
def _track_recovery(runs: Runs) -> None:
    tally = runs.tallies[runs.run]
    tally[_WAITING] += 1 / runs.present
    if _squared_error(runs.open_market, runs.news.truth) <= runs.recovered_error**2:
        tally[_RECOVERIES] += 1
        runs.recovered_error = math.nan


@kernel(inline=True)
def _draw_signals(strategy: Strategy, truth: Vector) -> None:
    """Draw private signals from the truth, and update a Dirichlet belief on them."""
    signal, belief, signals = strategy.signal, strategy.belief, strategy.signals
    for index in range(len(signal)):
        signal[index] = 0.0
    for _ in range(signals):
        left, drawn = uniform(strategy.market), 0
        for index in range(len(truth) - 1):
            left -= truth[index]
            drawn += left >= 0
        signal[drawn] += 1 / signals
    strategy.belief_weight += signals
    for index in range(len(belief)):
        belief[index] += (signal[index] - belief[index]) * (signals / strategy.belief_weight)


@kernel
def _squared_error(open_market: OpenMarket, truth: Vector) -> float:
    """½ Σ (price − truth)², with the prices scaled to sum to 1."""
    pricer, total, error = open_market.book.pricer, 0.0, 0.0
    for index in range(len(truth)):
        total += pricer.price(index)
    for index in range(len(truth)):
        error += (pricer.price(index) / total - truth[index]) ** 2 / 2
    return error


@kernel
def _close(runs: Runs, winner: int) -> None:
    """Free the cash that each trader has whatever happens. The rest waits for the outcome."""
    open_market, book = runs.open_market, runs.open_market.book
    first = _claims_of(runs, runs.trading)[0]
    withdraw_all(book)
    for nth in range(runs.present):
        account = _account(runs, runs.trading, nth)
        position = book.positions[account]
        certain = smallest(position)
        book.cash[account] += certain
        runs.claims[first + nth] = position[winner] - certain
        book.shortest[account] = 0.0
        for index in range(len(position)):
            position[index] = 0.0
    tally, profit = runs.tallies[runs.run], book.maker.takings - book.pricer.sold[winner]
    tally[_PROFIT] += profit
    tally[_LARGEST_LOSS] = max(tally[_LARGEST_LOSS], -profit)
    tally[_FEES] += book.maker.fees
    tally[_TRADES] += open_market.trades
    tally[_VOLUME] += open_market.volume
    tally[_SLIPPAGE] += open_market.slippage
    worth = dot(runs.news.truth, book.pricer.sold) - runs.revaluation
    tally[_LVR] += worth - (book.maker.takings - book.maker.fees)


@kernel
def _pay_claims(runs: Runs, market: int) -> None:
    first, present = _claims_of(runs, market)
    for nth in range(present):
        runs.open_market.book.cash[_account(runs, market, nth)] += runs.claims[first + nth]


@kernel
def _end_series(runs: Runs) -> None:
    cash, deposits = runs.open_market.book.cash, runs.deposits
    for account in range(len(deposits)):
        runs.trader_profits[runs.run, account] += cash[account] - deposits[account]
        cash[account] = deposits[account]
