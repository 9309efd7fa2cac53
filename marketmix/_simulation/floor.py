"""The compiled loop: markets open, traders take turns, and outcomes pay out when they are known."""

from marketmix._arrays import Ids, Integers, Matrix, Vector
from marketmix._convex.vectors import smallest
from marketmix._native import Struct, kernel
from marketmix._simulation.pit import Pit, Strategy, scramble, uniform

# An event 2m trades market m and 2m + 1 pays it out. This one ends a series of markets.
END_OF_SERIES = -1
# The columns of `Floor.tallies`, summed over a run's markets, but for the largest loss.
TALLIES = ("profit", "largest_loss", "fees", "trades", "volume", "slippage")


class Floor(Struct):
    """Some runs of one maker. The first accounts are a table's experts, and the rest regulars."""

    pit: Pit
    strategies: list[Strategy]
    deposits: Vector
    regulars: int  # how many traders attend every market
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
    market: int
    market_seed: int
    turn: int
    crowd: int
    queue: Integers
    claims: Vector  # what each trader in each market is owed once its outcome is known
    # A row for each run.
    tallies: Matrix
    squared_errors: Matrix  # at evenly spaced stages of a market, the last being its close
    trader_profits: Matrix


@kernel
def play(floor: Floor, steps: int) -> None:
    """Take so many steps, each a trader's turn or an event."""
    for _ in range(steps):
        if floor.turn < floor.turns * floor.crowd:
            _take_turn(floor)
            continue
        event = floor.events[floor.event]
        if event == END_OF_SERIES:
            _end_series(floor)
        elif event % 2:
            _pay_claims(floor, event // 2)
        else:
            _open(floor, event // 2)
        floor.event = (floor.event + 1) % len(floor.events)
        floor.run += floor.event == 0


@kernel(inline=True)
def _attendance(floor: Floor, market: int) -> tuple[int, int]:
    """Where a market's claims start, and how many traders it has."""
    offsets, regulars = floor.offsets, floor.regulars
    return offsets[market] + market * regulars, offsets[market + 1] - offsets[market] + regulars


@kernel(inline=True)
def _account(floor: Floor, market: int, seat: int) -> int:
    """The trader in a seat: the regulars come first, and then the experts who are present."""
    if seat < floor.regulars:
        return len(floor.deposits) - floor.regulars + seat
    return int(floor.experts[floor.offsets[market] + seat - floor.regulars])


@kernel
def _open(floor: Floor, market: int) -> None:
    pit, book = floor.pit, floor.pit.book
    floor.market, floor.turn, floor.crowd = market, 0, _attendance(floor, market)[1]
    floor.market_seed = scramble(floor.seeds[floor.run] + market)
    pit.evidence = pit.volume = pit.slippage = book.takings = book.fees = 0.0
    pit.trades = 0
    for index in range(len(book.legs)):
        book.curve.sold[index] = 0.0
    book.curve.note_change(-1)
    for seat in range(floor.crowd):
        floor.queue[seat] = _account(floor, market, seat)
        strategy = floor.strategies[floor.queue[seat]]
        row = floor.offsets[market] + seat - floor.regulars
        belief = strategy.prior if seat < floor.regulars else floor.forecasts[row]
        for index in range(len(belief)):
            strategy.belief[index] = strategy.signal[index] = belief[index]
        strategy.belief_weight, strategy.is_new = pit.prior_weight, True


@kernel
def _take_turn(floor: Floor) -> None:
    """Each trader has one turn in each pass, in an order that is shuffled as it goes."""
    pit, queue, crowd = floor.pit, floor.queue, floor.crowd
    passes, place = divmod(floor.turn, crowd)
    pit.dice, pit.progress = floor.market_seed + floor.turn, floor.turn / (floor.turns * crowd)
    picked = place + int(uniform(pit) * (crowd - place))
    queue[place], queue[picked] = queue[picked], queue[place]
    strategy, row = floor.strategies[queue[place]], floor.run * floor.truth_stride + floor.market
    if strategy.signals and floor.truth_stride:  # a table's only truth is its outcome
        _inform(strategy, floor.truths[row])
    strategy.act()
    strategy.is_new = False
    pit.evidence += strategy.signals
    floor.turn += 1
    if place + 1 == crowd:
        stages = floor.squared_errors.shape[1]
        stage = passes * stages // floor.turns
        if (passes + 1) * stages // floor.turns > stage:
            floor.squared_errors[floor.run, stage] += _squared_error(pit, floor.truths[row])
        if passes + 1 == floor.turns:
            _close(floor, floor.winners[row])


@kernel(inline=True)
def _inform(strategy: Strategy, truth: Vector) -> None:
    """Draw private signals from the truth, and update a Dirichlet belief on them."""
    signal, belief, signals = strategy.signal, strategy.belief, strategy.signals
    for index in range(len(signal)):
        signal[index] = 0.0
    for _ in range(signals):
        left, drawn = uniform(strategy.pit), 0
        for index in range(len(truth) - 1):
            left -= truth[index]
            drawn += left >= 0
        signal[drawn] += 1 / signals
    strategy.belief_weight += signals
    for index in range(len(belief)):
        belief[index] += (signal[index] - belief[index]) * (signals / strategy.belief_weight)


@kernel
def _squared_error(pit: Pit, truth: Vector) -> float:
    """½ Σ (price − truth)², with the prices scaled to sum to 1."""
    curve, total, error = pit.book.curve, 0.0, 0.0
    for index in range(len(truth)):
        total += curve.price(index)
    for index in range(len(truth)):
        error += (curve.price(index) / total - truth[index]) ** 2 / 2
    return error


@kernel
def _close(floor: Floor, winner: int) -> None:
    """Free the cash that each trader has whatever happens. The rest waits for the outcome."""
    pit, book, first = floor.pit, floor.pit.book, _attendance(floor, floor.market)[0]
    for seat in range(floor.crowd):
        account = _account(floor, floor.market, seat)
        position = book.positions[account]
        certain = smallest(position)
        book.cash[account] += certain
        floor.claims[first + seat] = position[winner] - certain
        book.shortest[account] = 0.0
        for index in range(len(position)):
            position[index] = 0.0
    tally, profit = floor.tallies[floor.run], book.takings - book.curve.sold[winner]
    tally[0] += profit
    tally[1] = max(tally[1], -profit)
    tally[2] += book.fees
    tally[3] += pit.trades
    tally[4] += pit.volume
    tally[5] += pit.slippage


@kernel
def _pay_claims(floor: Floor, market: int) -> None:
    first, crowd = _attendance(floor, market)
    for seat in range(crowd):
        floor.pit.book.cash[_account(floor, market, seat)] += floor.claims[first + seat]


@kernel
def _end_series(floor: Floor) -> None:
    cash, deposits = floor.pit.book.cash, floor.deposits
    for account in range(len(deposits)):
        floor.trader_profits[floor.run, account] += cash[account] - deposits[account]
        cash[account] = deposits[account]
