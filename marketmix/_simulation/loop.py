"""The compiled loop: markets open, traders take turns, and outcomes pay out when they are known.

It stops wherever Python has something to do, and goes on from there when it is next called.
"""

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
# Why `play` stopped. The last three come only if they are asked for.
OUT_OF_STEPS, FINISHED, WAITING, CLOSED, SETTLED, NEXT_RUN = range(6)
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
    stops_at_markets: bool  # after each close and each settlement
    stops_at_runs: bool  # before each but the first
    # Where play stands.
    steps: int  # the turns and events so far
    run: int
    event: int
    trading: int  # the market that is open
    market_seed: int
    passes: int  # how many turns every trader has had in it
    place: int  # how many traders have had one more
    present: int  # how many traders it has; 0 between markets
    is_waiting: bool  # a turn has begun, and its order is to come from Python
    queue: Integers
    revaluation: float  # what news has added to the worth of the shares that were out at the time
    recovered_error: float  # the price error that ends the wait after a shock; NaN if there is none
    claims: Vector  # what each trader in each market is owed once its outcome is known
    truth_path: Matrix  # beside the open market's path of prices
    # For each account, in the market that is open or has just closed.
    opening_cash: Vector
    payouts: Vector
    profits: Vector
    # A row for each run.
    tallies: Matrix
    squared_errors: Matrix  # at evenly spaced stages of a market, the last being its close
    trader_profits: Matrix
    refusals: Matrix
    closing_prices: Matrix


@kernel
def play(runs: Runs, steps: int) -> tuple[int, int]:
    """Take up to so many steps, each a trader's turn or an event.

    Returns why it stopped, and the account that is WAITING or the market that CLOSED or SETTLED.
    """
    if runs.is_waiting:
        runs.is_waiting = False
        _end_turn(runs)
    for _ in range(steps):
        if runs.present and runs.passes < runs.turns:
            strategy = runs.strategies[_begin_turn(runs)]
            if strategy.waits:
                runs.is_waiting = True
                return WAITING, strategy.account
            strategy.act()
            _end_turn(runs)
        elif runs.present:
            _close(runs, runs.news.winner)
            if runs.stops_at_markets:
                return CLOSED, runs.trading
        elif runs.run == len(runs.seeds):
            return FINISHED, 0
        else:
            stop, market = _take_event(runs)
            if stop != OUT_OF_STEPS:
                return stop, market
    return OUT_OF_STEPS, 0


@kernel
def rewind(runs: Runs) -> None:
    """Go back to before the first run, from wherever play stands."""
    book = runs.open_market.book
    withdraw_all(book)
    runs.run = runs.event = runs.present = 0
    runs.is_waiting = False
    for account in range(len(runs.deposits)):
        strategy, position = runs.strategies[account], book.positions[account]
        book.cash[account], book.shortest[account], strategy.refusals = runs.deposits[account], 0, 0
        for index in range(len(position)):
            position[index] = 0.0
            strategy.belief[index] = strategy.signal[index] = strategy.prior[index]
    for table in (runs.tallies, runs.squared_errors, runs.trader_profits, runs.refusals):
        for row in range(len(table)):
            for column in range(table.shape[1]):
                table[row, column] = 0.0
    for row in range(len(runs.tallies)):
        runs.tallies[row, _LARGEST_LOSS] = -math.inf


@kernel
def _take_event(runs: Runs) -> tuple[int, int]:
    event, stop = runs.events[runs.event], OUT_OF_STEPS
    runs.event = (runs.event + 1) % len(runs.events)
    runs.steps += 1
    if event == END_OF_SERIES:
        _end_series(runs)
        if runs.stops_at_runs and runs.event == 0 and runs.run < len(runs.seeds):
            stop = NEXT_RUN
    elif event % 2:
        _pay_claims(runs, event // 2)
        stop = SETTLED if runs.stops_at_markets else stop
    else:
        _open(runs, event // 2)
    return stop, event // 2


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
    runs.trading, runs.present = market, _claims_of(runs, market)[1]
    open_market.turn = runs.passes = runs.place = 0
    runs.market_seed = scramble(runs.seeds[runs.run] + market)
    open_market.evidence = open_market.volume = open_market.slippage = 0.0
    book.maker.takings = book.maker.residue = book.maker.fees = 0.0
    open_market.trades = book.entry_count = book.trade_count = 0
    for index in range(len(runs.opening)):
        book.pricer.base[index] = runs.opening[index]
        book.pricer.sold[index] = book.pricer.residue[index] = 0.0
        book.orders.is_listed[index] = False
    # Outcomes are matched in the order listed, so no run may leave any.
    book.orders.listed_count = 0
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
        runs.opening_cash[strategy.account] = book.cash[strategy.account]
    if len(open_market.path):
        _record(runs)


@kernel(inline=True)
def _begin_turn(runs: Runs) -> int:
    """Return whose turn it is. Each trader has one in each pass, which is shuffled as it goes."""
    open_market, queue, present, place = runs.open_market, runs.queue, runs.present, runs.place
    open_market.random_state = runs.market_seed + open_market.turn
    open_market.progress = open_market.turn / (runs.turns * present)
    picked = place + int(uniform(open_market) * (present - place))
    queue[place], queue[picked] = queue[picked], queue[place]
    strategy, truth = runs.strategies[queue[place]], runs.news.truth
    progress = (open_market.turn + 1) / (runs.turns * present)
    if is_due(runs.news, progress):
        _apply_news(runs, progress)
    if strategy.signals and runs.truth_stride:  # a table's only truth is its outcome
        _draw_signals(strategy, truth)
    if strategy.sees_truth and runs.truth_stride:
        for index in range(len(truth)):
            strategy.belief[index] = truth[index]
    return int(queue[place])


@kernel(inline=True)
def _end_turn(runs: Runs) -> None:
    open_market, strategy = runs.open_market, runs.strategies[runs.queue[runs.place]]
    strategy.is_new = False
    open_market.evidence += strategy.signals
    open_market.turn += 1
    runs.place += 1
    runs.steps += 1
    if len(open_market.path):
        _record(runs)
    if not math.isnan(runs.recovered_error):
        _track_recovery(runs)
    if runs.place == runs.present:
        stages = runs.squared_errors.shape[1]
        stage = runs.passes * stages // runs.turns
        runs.passes, runs.place = runs.passes + 1, 0
        if runs.passes * stages // runs.turns > stage:
            runs.squared_errors[runs.run, stage] += _squared_error(open_market, runs.news.truth)


@kernel
def _record(runs: Runs) -> None:
    open_market, truth = runs.open_market, runs.news.truth
    for index in range(len(truth)):
        open_market.path[open_market.turn, index] = open_market.book.pricer.price(index)
        runs.truth_path[open_market.turn, index] = truth[index]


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
        runs.payouts[account] = position[winner]
        runs.profits[account] = (
            book.cash[account] + runs.claims[first + nth] - runs.opening_cash[account]
        )
        runs.refusals[runs.run, account] += runs.strategies[account].refusals
        book.shortest[account], runs.strategies[account].refusals = 0.0, 0
        for index in range(len(position)):
            position[index] = 0.0
    runs.present, open_market.progress = 0, 1.0
    for index in range(len(runs.opening)):
        runs.closing_prices[runs.run, index] = book.pricer.price(index)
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
    """Take the traders' profits, and unless play is over give them their budgets afresh."""
    cash, deposits = runs.open_market.book.cash, runs.deposits
    for account in range(len(deposits)):
        runs.trader_profits[runs.run, account] += cash[account] - deposits[account]
    runs.run += runs.event == 0
    for account in range(len(deposits) if runs.run < len(runs.seeds) else 0):
        cash[account] = deposits[account]
