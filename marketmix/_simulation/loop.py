"""The compiled loop: markets open, traders take turns, and outcomes pay out when they are known."""

from marketmix._arrays import Ids, Integers, Matrix, Vector
from marketmix._compiled import Struct, kernel
from marketmix._contracts.strategy import OpenMarket, Strategy, scramble, uniform
from marketmix._convex.vectors import smallest

# An event 2m trades market m and 2m + 1 pays it out. This one ends a series of markets.
END_OF_SERIES = -1
# The columns of `Runs.tallies`, summed over a run's markets, but for the largest loss.
TALLIES = ("profit", "largest_loss", "fees", "trades", "volume", "slippage")


class Runs(Struct):
    """Some runs of one maker. The first accounts are a table's experts, who may miss markets."""

    open_market: OpenMarket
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
def _attendance(runs: Runs, market: int) -> tuple[int, int]:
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
    runs.trading, runs.turn, runs.present = market, 0, _attendance(runs, market)[1]
    runs.market_seed = scramble(runs.seeds[runs.run] + market)
    open_market.evidence = open_market.volume = open_market.slippage = 0.0
    book.maker.takings = book.maker.fees = 0.0
    open_market.trades = 0
    for index in range(len(book.legs)):
        book.pricer.sold[index] = 0.0
    book.pricer.note_change(-1)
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
    strategy, row = runs.strategies[queue[place]], runs.run * runs.truth_stride + runs.trading
    if strategy.signals and runs.truth_stride:  # a table's only truth is its outcome
        _inform(strategy, runs.truths[row])
    strategy.act()
    strategy.is_new = False
    open_market.evidence += strategy.signals
    runs.turn += 1
    if place + 1 == present:
        stages = runs.squared_errors.shape[1]
        stage = passes * stages // runs.turns
        if (passes + 1) * stages // runs.turns > stage:
            runs.squared_errors[runs.run, stage] += _squared_error(open_market, runs.truths[row])
        if passes + 1 == runs.turns:
            _close(runs, runs.winners[row])


@kernel(inline=True)
def _inform(strategy: Strategy, truth: Vector) -> None:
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
    first = _attendance(runs, runs.trading)[0]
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
    tally[0] += profit
    tally[1] = max(tally[1], -profit)
    tally[2] += book.maker.fees
    tally[3] += open_market.trades
    tally[4] += open_market.volume
    tally[5] += open_market.slippage


@kernel
def _pay_claims(runs: Runs, market: int) -> None:
    first, present = _attendance(runs, market)
    for nth in range(present):
        runs.open_market.book.cash[_account(runs, market, nth)] += runs.claims[first + nth]


@kernel
def _end_series(runs: Runs) -> None:
    cash, deposits = runs.open_market.book.cash, runs.deposits
    for account in range(len(deposits)):
        runs.trader_profits[runs.run, account] += cash[account] - deposits[account]
        cash[account] = deposits[account]
