"""`LogReplay`: what a log of real trades would have cost with each maker."""

import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.space import Space
from marketmix._data.trades import AMOUNT, REACHED, Trades
from marketmix._errors import ConvergenceError, MarketmixError, unknown
from marketmix._markets.execution import Fill
from marketmix._markets.market import Market
from marketmix._parallel import spread
from marketmix._report.plots import captions
from marketmix._report.progress import progress
from marketmix._report.result import as_frame
from marketmix._report.sections import Chart, Section, TextTable
from marketmix._report.text import counted, figure
from marketmix._simulation import summary
from marketmix._simulation.measures import MakerResult
from marketmix._simulation.results import Simulation
from marketmix._simulation.runs import MakerSetting, settings_of
from marketmix._simulation.scenario import Scenario, whole
from marketmix._simulation.trace import Trace
from marketmix._simulation.world import require_room, true_chances, world_of_log

_WINNERS_SHOWN, _MARKETS_SHOWN, _LONGEST_NAME = 4, 25, 30


class MarketResult(NamedTuple):
    """How one maker fared in one market. Shares are valued at the truth, or at closing prices."""

    market: str | None
    trades: int
    refused: int
    profit: float
    fees: float
    volume: float
    slippage: float  # in all, and not for each share
    paid: float  # by the traders, net of sales
    liquidity: float
    worst_case_loss: float
    price_error: float
    closing_prices: dict[Hashable, float]
    profit_by_winner: dict[Hashable, float]


# Replaying


def replay_log(scenario: Scenario, n_jobs: int | None) -> "LogReplay":
    """Give each market of the scenario's log its own maker, for each maker, size and fee."""
    log, settings, replayed = _read(scenario), settings_of(scenario), []
    bare = attrs.evolve(scenario, trades=log, schema=None)  # a worker has no use for the source
    with progress("Replaying", len(settings)) as advance:
        for each in spread(_replay, ((bare, setting) for setting in settings), n_jobs):
            advance(1)
            replayed.append(each)
    totals, markets = zip(*replayed, strict=True)
    return LogReplay(scenario, world_of_log(log), totals, log=log, markets=markets)


def _read(scenario: Scenario) -> Trades:
    if not isinstance(log := scenario.trades, Trades):
        from marketmix import _io

        log = _io.read_trades(log, schema=scenario.schema, outcomes=scenario.outcomes)
    elif scenario.schema is not None or scenario.outcomes is not None:
        raise MarketmixError("The trades have been read. Give read_trades the schema or outcomes.")
    for given in (scenario.truth, scenario.prices):
        is_by_market = _is_by_market(given, log)
        if is_by_market and (strangers := given.keys() - {*log.markets}):
            raise unknown("market", min(strangers, key=str), log.markets)
        each = given.values() if is_by_market else [given]
        if not log.schema.outcomes and any(isinstance(x, list | tuple | np.ndarray) for x in each):
            raise MarketmixError("A log gives its outcomes no order. List them in `outcomes`.")
    return log


def _is_by_market(given: Any, log: Trades) -> bool:
    """A mapping gives a number for each outcome, or else something for each market."""
    if not isinstance(given, Mapping) or log.markets == (None,):
        return False
    return next(iter(given), None) not in log.outcomes[0]


def _for_market(given: Any, log: Trades, number: int) -> Any:
    return given.get(log.markets[number]) if _is_by_market(given, log) else given


def _open(scenario: Scenario, log: Trades, setting: MakerSetting, number: int) -> Market:
    prices = _for_market(scenario.prices, log, number)
    return setting.open(log.outcomes[number], prices, scenario.tick)


def _truth(scenario: Scenario, log: Trades, number: int) -> Floats:
    """A market's true chances, or NaN."""
    truth, outcomes = _for_market(scenario.truth, log, number), log.outcomes[number]
    if truth is None:
        return np.full(len(outcomes), np.nan)
    return true_chances(truth, Space.of(outcomes))


def _fills(log: Trades, number: int, market: Market) -> Iterator[tuple[Fill | None, float]]:
    """Make a market's trades. Yields each fill, or None if refused, and the price before it."""
    outcomes, rows = log.outcomes[number], slice(*log._offsets[number : number + 2])
    columns = log._trader_numbers, log._positions, log._is_against, log._units, log._sizes
    for who, at, is_against, unit, size in zip(*(x[rows].tolist() for x in columns), strict=True):
        traded: Any = outcomes[at]
        trader, price = log.traders[who], market.price(traded)
        if is_against:
            traded, price = [*outcomes[:at], *outcomes[at + 1 :]], market.prices.sum() - price
        trade, fill = market.buy if size > 0 else market.sell, None
        try:
            if unit == REACHED:
                fill = market.trade_to(traded, size, trader=trader)
            elif unit == AMOUNT:
                fill = trade(traded, amount=abs(size), trader=trader)
            else:
                fill = trade(traded, abs(size), trader=trader)
        except ConvergenceError:
            raise
        except MarketmixError:  # as when a sale asks for more than this maker would ever pay
            pass
        yield fill, price


def _replay(scenario: Scenario, setting: MakerSetting) -> tuple[MakerResult, list[MarketResult]]:
    log: Trades = scenario.trades
    results, gains = [], dict.fromkeys(log.traders, 0.0)
    refusals = np.zeros((1, len(log.traders)))
    for number, name in enumerate(log.markets):
        try:
            market, truth = _open(scenario, log, setting, number), _truth(scenario, log, number)
        except MarketmixError as error:
            raise MarketmixError(f"In the market {name!r}: {error}") if name else error from None
        results.append(_replay_market(log, number, market, truth, gains, refusals[0]))
    return _total(setting, results, np.array([list(gains.values())]), refusals), results


def _replay_market(
    log: Trades,
    number: int,
    market: Market,
    truth: Floats,
    gains: dict[Any, float],
    refusals: Floats,
) -> MarketResult:
    """Also adds each trader's profit to `gains`, and its refused trades to `refusals`."""
    outcomes, worst_case_loss = log.outcomes[number], market.worst_case_loss
    first, last = log._offsets[number : number + 2].tolist()
    traders = len(np.unique(log._trader_numbers[first:last]))
    require_room("traders × outcomes", traders, len(outcomes))
    trades, volume, slippage = 0, 0.0, 0.0
    for row, (fill, price) in enumerate(_fills(log, number, market), first):
        if fill is None:
            refusals[log._trader_numbers[row]] += 1
        else:
            trades += 1
            volume += abs(fill.shares)
            slippage += fill.cost - fill.shares * price
    prices, by_winner = market.prices, market.cash - market.outstanding
    closing = prices / prices.sum()
    chances = closing if np.isnan(truth).any() else truth
    for trader, account in market.accounts.items():
        gains[trader] += account.cash + float(account.position @ chances)
    return MarketResult(
        market=log.markets[number],
        trades=trades,
        refused=last - first - trades,
        profit=float(chances @ by_winner),
        fees=market.fees,
        volume=volume,
        slippage=slippage,
        paid=market.cash,
        liquidity=market.liquidity,
        worst_case_loss=worst_case_loss,
        price_error=math.sqrt(((closing - truth) ** 2).sum() / 2),
        closing_prices=dict(zip(outcomes, prices.tolist(), strict=True)),
        profit_by_winner=dict(zip(outcomes, by_winner.tolist(), strict=True)),
    )


def _total(
    setting: MakerSetting, markets: list[MarketResult], gains: Floats, refusals: Floats
) -> MakerResult:
    """One run, whose amounts are totals over the markets."""

    def total(name: str) -> Floats:
        return np.array([math.fsum(getattr(each, name) for each in markets)])

    by_winner = [each.profit_by_winner for each in markets]
    are_alike = all(list(each) == list(by_winner[0]) for each in by_winner)
    liquidities = {each.liquidity for each in markets}
    errors = np.array([each.price_error for each in markets])
    errors = errors if np.isnan(errors).all() else errors[~np.isnan(errors)]
    return MakerResult(
        maker=repr(setting.maker),
        subsidy=setting.subsidy or max(each.worst_case_loss for each in markets),
        liquidity=liquidities.pop() if len(liquidities) == 1 else math.nan,
        fee=setting.fee,
        worst_case_loss=float(total("worst_case_loss")[0]),
        profit=total("profit"),
        largest_loss=np.array([-min(min(each.values()) for each in by_winner)]),
        fees=total("fees"),
        loss_versus_rebalancing=total("fees") - total("profit"),
        trades=total("trades"),
        volume=total("volume"),
        slippage=total("slippage") / (total("volume")[0] or 1.0),
        error_path=np.sqrt([[np.mean(errors**2)]]),
        recovery_time=np.array([np.nan]),
        recovered=np.array([np.nan]),
        group_profits=gains.sum(1, keepdims=True),
        trader_profits=gains,
        closing_prices=np.array([[*markets[-1].closing_prices.values()]]),
        group_refusals=refusals.sum(1, keepdims=True),
        refusals=refusals,
        profit_by_winner=np.sum([[*x.values()] for x in by_winner], 0) if are_alike else None,
    )


# The result


@attrs.frozen(eq=False, repr=False)
class LogReplay(Simulation):
    """The `Simulation` of a log. It has one run, and so no standard errors."""

    _log: Trades = attrs.field(kw_only=True)
    _markets: tuple[list[MarketResult], ...] = attrs.field(kw_only=True)  # for each result

    def by_market(self, library: str = "polars") -> Any:
        """A frame, from "polars" or "pandas", with a row for each result and market."""
        rows = [
            {"maker": result.maker, "subsidy": result.subsidy, "fee": result.fee}
            | {name: x for name, x in _fields(each).items() if not isinstance(x, dict)}
            for result, markets in zip(self.results, self._markets, strict=True)
            for each in markets
        ]
        return as_frame({name: [row[name] for row in rows] for name in rows[0]}, library)

    def trace(self, result: MakerResult | int = 0, run: int = 0, market: int | str = 0) -> Trace:
        """Replay one market, given by its position or its name, and return its `Trace`."""
        setting, log = self._setting(result), self._log
        whole(run, "run", 0, 0)
        if isinstance(market, str):
            if market not in log.markets:
                raise unknown("market", market, log.markets)
            market = log.markets.index(market)
        number = whole(market, "market", len(log.markets) - 1, 0)
        outcomes = log.outcomes[number]
        require_room("trades × outcomes", np.diff(log._offsets)[number], len(outcomes))
        live = _open(self.scenario, log, setting, number)
        prices = np.array([live.prices, *(live.prices for _ in _fills(log, number, live))])
        truth = np.tile(_truth(self.scenario, log, number), (len(prices), 1))
        return Trace(repr(setting.maker), outcomes, prices, truth, live.ledger)

    def _trader_profits(self, result: MakerResult) -> dict[str, Any]:
        profits = zip(self._log.traders, result.trader_profits[0].tolist(), strict=True)
        by_winner = result.profit_by_winner
        return {
            "traders": [{"name": name, "profit": x, "profit_se": None} for name, x in profits],
            "profit_by_winner": None
            if by_winner is None
            else dict(zip(self._log.outcomes[0], by_winner.tolist(), strict=True)),
            "by_market": list(map(_fields, self._of(result))),
        }

    def _of(self, result: MakerResult) -> list[MarketResult]:
        return self._markets[self.results.index(result)]

    def _charts(self) -> list[Chart]:
        fees = [Chart(self.plot_fee, captions.FEES)] if len(self.scenario.fees) > 1 else []
        first, *others = self._log.markets
        which = f" This is the first market, {first}." if others else ""
        return [*fees, Chart(self.plot_prices, captions.TRACKING + which)]

    def _sections(self) -> list[Section]:
        sweep = self._sweep
        # To refuse a sale can look like a profit, so only those that refused the fewest compete.
        best = max(self.results, key=lambda each: (each.trades[0], each.profit[0]))
        found = [*self._log._sections(), summary.title(sweep) + self._headline(best)]
        if len(self.scenario.fees) > 1:
            found.append(summary.break_even(sweep))
        has_several = len(self._log.markets) > 1
        return [*found, self._costs(), self._each_market(best) if has_several else self._winners()]

    def _headline(self, best: MakerResult) -> str:
        who, profit, truth = self._sweep.name(best), best.profit[0], self.scenario.truth
        if min(each.trades[0] for each in self.results) < best.trades[0]:
            who = f"Of the makers that refused the fewest trades, the best is {who}. It"
        elif len(self.results) > 1:
            who = f"The maker that does best, {who},"
        basis = "each maker's closing prices" if truth is None else "the truth that was given"
        if truth is not None and any(math.isnan(each.price_error) for each in self._of(best)):
            basis += ", or else at closing prices"
        count = len(self._log.markets)
        return (
            f"{who} would have {'made' if profit > 0 else 'lost'} {figure(abs(profit))} on these "
            f"trades{f' in all {count:,} markets' * (count > 1)}, valuing shares at {basis}."
        )

    def _costs(self) -> TextTable:
        rows, notes = [], ["The traders do not react to a maker's prices."]
        at_venue = float(self._log._paid.sum())
        for result, markets in zip(self.results, self._markets, strict=True):
            name = self._sweep.name(result)
            amounts = [result.worst_case_loss, *result.profit, *result.fees, *result.volume]
            paid = [] if math.isnan(at_venue) else [sum(each.paid for each in markets)]
            rows.append([name, *map(figure, [*amounts, *result.slippage, *paid])])
            if refused := sum(each.refused for each in markets):
                notes.append(
                    f"{name} refused {counted(refused, 'trade')}: a sale for more than it would "
                    "pay, an amount below a tick, or a price that it cannot reach."
                )
        header = ["Maker", "Subsidy", "Maker's profit", "Fees", "Volume", "Slippage"]
        if not math.isnan(at_venue):
            header.append("Paid")
            notes[0] += f" At the venue they paid {figure(at_venue)}, net of sales."
        title = "What the trades would have cost" + ", in all" * (len(self._log.markets) > 1)
        return TextTable(header, rows, title, notes)

    def _winners(self) -> TextTable:
        outcomes = self._log.outcomes[0]
        profits = np.array([each.profit_by_winner for each in self.results])
        shown = np.sort(profits.min(0).argsort(kind="stable")[:_WINNERS_SHOWN])
        rows = [
            [self._sweep.name(each), *map(figure, row[shown])]
            for each, row in zip(self.results, profits, strict=True)
        ]
        header = ["Maker", *(str(outcomes[at]) for at in shown)]
        notes = ["These are the worst for it."] if len(shown) < len(outcomes) else []
        return TextTable(header, rows, "The maker's profit if each outcome wins", notes)

    def _each_market(self, best: MakerResult) -> TextTable:
        markets = sorted(self._of(best), key=lambda each: -(each.trades + each.refused))
        ends = np.array([[f(x.profit_by_winner.values()) for f in (min, max)] for x in markets])
        rows = [
            [_shortened(str(each.market)), f"{each.trades:,}", *map(figure, [each.profit, *end])]
            for each, end in zip(markets[:_MARKETS_SHOWN], ends, strict=False)
        ]
        rows.append(["Total", f"{best.trades[0]:,.0f}", *map(figure, [*best.profit, *ends.sum(0)])])
        notes = ["The worst and the best depend on who wins. --only MARKET shows one in full."]
        if (hidden := len(markets) - _MARKETS_SHOWN) > 0:
            notes[0] += f" The JSON has {hidden:,} more, which the total includes."
        header = ["Market", "Trades", "Maker's profit", "At worst", "At best"]
        return TextTable(header, rows, f"Each market, with {self._sweep.name(best)}", notes)


def _fields(result: MarketResult) -> dict[str, Any]:
    return result._asdict() | {"slippage": result.slippage / (result.volume or 1.0)}


def _shortened(name: str) -> str:
    """A long id's two ends, around a star, which makes it a pattern for `--only`."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}*{name[1 - half :]}"
