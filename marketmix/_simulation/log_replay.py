"""`LogReplay`: what a log of real trades would have cost with each maker."""

from typing import Any

import attrs
import numpy as np

from marketmix._parallel import spread
from marketmix._report.plots import captions
from marketmix._report.progress import progress
from marketmix._report.sections import Chart, Section, TextTable
from marketmix._report.text import counted, figure, listed
from marketmix._simulation import summary
from marketmix._simulation.measures import MakerResult, Sweep
from marketmix._simulation.results import Simulation
from marketmix._simulation.runs import MakerSetting, settings_of
from marketmix._simulation.scenario import Scenario, whole
from marketmix._simulation.trace import Trace
from marketmix._simulation.trade_log import SIZES, TradeLog
from marketmix._simulation.world import World, require_room, world_of_log

_WINNERS_SHOWN = 4


@attrs.frozen(eq=False, repr=False)
class LogReplay(Simulation):
    """The `Simulation` of a log of trades."""

    _log: TradeLog

    def trace(self, result: MakerResult | int = 0, run: int = 0, market: int = 0) -> Trace:
        setting, world = self._setting(result), self._world
        whole(run, "run", 0, 0)
        whole(market, "market", 0, 0)
        require_room("trades × outcomes", len(self._log.sizes), world.space.width)
        live = setting.open(self.scenario, world)
        prices = np.array([live.prices, *(live.prices for _ in self._log.replay(live))])
        truth = world.truths.repeat(len(prices), 0)
        return Trace(repr(setting.maker), world.space.outcomes, prices, truth, live.ledger)

    def _charts(self) -> list[Chart]:
        fees = [Chart(self.plot_fee, captions.FEES)] if len(self.scenario.fees) > 1 else []
        return [*fees, Chart(self.plot_prices, captions.TRACKING)]

    def _sections(self) -> list[Section]:
        return _log_sections(self._sweep, self._world, self._log)

    def _trader_profits(self, result: MakerResult) -> dict[str, Any]:
        profits = zip(self._log.traders, result.trader_profits[0], strict=True)
        by_winner = np.asarray(result.profit_by_winner).tolist()
        return {
            "traders": [{"name": name, "profit": x, "profit_se": None} for name, x in profits],
            "profit_by_winner": dict(zip(self._log.outcomes, by_winner, strict=True)),
        }


def replay_log(scenario: Scenario, n_jobs: int | None) -> LogReplay:
    world, settings, results = world_of_log(scenario), settings_of(scenario), []
    assert world.log is not None
    with progress("Replaying", len(settings)) as advance:
        for result in spread(_replay, ((scenario, world, x) for x in settings), n_jobs):
            advance(1)
            results.append(result)
    return LogReplay(scenario, world, tuple(results), world.log)


def _replay(scenario: Scenario, world: World, setting: MakerSetting) -> MakerResult:
    """Shares are valued at the truth if there is one, and otherwise at the closing prices."""
    market, log, truth = setting.open(scenario, world), world.log, world.truths[0]
    assert log is not None
    worst_case_loss, trades, volume, slippage = market.worst_case_loss, 0.0, 0.0, 0.0
    for fill, price in log.replay(market):
        if fill is not None:
            trades += 1
            volume += abs(fill.shares)
            slippage += fill.cost - fill.shares * price
    closing = market.prices / market.prices.sum()
    by_winner = market.cash - market.outstanding
    chances = closing if np.isnan(truth).any() else truth
    gains = {name: each.cash + each.position @ chances for name, each in market.accounts.items()}
    trader_profits = np.array([[gains.get(name, 0.0) for name in log.traders]])
    return MakerResult(
        maker=repr(market.entropy),
        subsidy=setting.subsidy or worst_case_loss,
        liquidity=market.liquidity,
        fee=market.fee,
        worst_case_loss=worst_case_loss,
        profit=np.array([chances @ by_winner]),
        largest_loss=np.array([-by_winner.min()]),
        fees=np.array([market.fees]),
        loss_versus_rebalancing=np.array([market.fees - chances @ by_winner]),
        trades=np.array([trades]),
        volume=np.array([volume]),
        slippage=np.array([slippage / (volume or 1.0)]),
        error_path=np.sqrt([[((closing - truth) ** 2).sum() / 2]]),
        recovery_time=np.array([np.nan]),
        recovered=np.array([np.nan]),
        group_profits=trader_profits.sum(1, keepdims=True),
        trader_profits=trader_profits,
        closing_prices=market.prices[None],
        group_refusals=np.array([[len(log.sizes) - trades]]),
        refusals=np.full(trader_profits.shape, np.nan),
        profit_by_winner=by_winner,
    )


def _log_sections(sweep: Sweep, world: World, log: TradeLog) -> list[Section]:
    """The answer for a log of real trades, which has one run and so no standard errors."""
    found: list[Section] = [_log_headline(sweep)]
    if len(sweep.scenario.fees) > 1:
        found.append(summary.break_even(sweep))
    found += [_log_description(sweep, world, log), _log_costs(sweep, log), _by_winner(sweep, log)]
    return found


def _log_headline(sweep: Sweep) -> str:
    best = max(sweep.results, key=lambda each: each.profit[0])
    who, profit = sweep.name(best), best.profit[0]
    if len(sweep.results) > 1:
        who = f"The maker that does best, {who},"
    has_truth = sweep.scenario.truth is not None
    basis = "the truth that was given" if has_truth else "each maker's closing prices"
    return (
        f"{who} would have {'made' if profit > 0 else 'lost'} {figure(abs(profit))} on these "
        f"trades, valuing shares at {basis}."
    )


def _log_description(sweep: Sweep, world: World, log: TradeLog) -> str:
    units = [
        f"{times:,} by {'the price reached' if unit == 'price' else unit}"
        for unit, times in zip(SIZES, np.bincount(log.units, minlength=len(SIZES)), strict=True)
        if times
    ]
    trades, traders = counted(len(log.sizes), "trade"), counted(len(log.traders), "trader")
    return (
        f"{summary.title(sweep)}{trades} by {traders} in {counted(world.space.width, 'outcome')} are "
        f"replayed through each maker: {listed(units)}. The traders do not react to its prices. "
        f"{' '.join(log.notes)}"
    ).strip()


def _log_costs(sweep: Sweep, log: TradeLog) -> TextTable:
    rows, refusals = [], []
    for each in sweep.results:
        amounts = each.subsidy, each.profit[0], each.fees[0], each.volume[0], each.slippage[0]
        rows.append([sweep.name(each), *map(figure, amounts)])
        if refused := len(log.sizes) - int(each.trades[0]):
            refusals.append(
                f"{sweep.name(each)} refused {counted(refused, 'trade')}: a sale for more than it "
                "would pay, an amount below a tick, or a price that it cannot reach."
            )
    header = ["Maker", "Subsidy", "Maker's profit", "Fees", "Volume", "Slippage"]
    return TextTable(header, rows, "What the trades would have cost", refusals)


def _by_winner(sweep: Sweep, log: TradeLog) -> TextTable:
    profits = np.array([each.profit_by_winner for each in sweep.results])
    shown = np.sort(profits.min(0).argsort(kind="stable")[:_WINNERS_SHOWN])
    rows = [
        [sweep.name(each), *map(figure, row[shown])]
        for each, row in zip(sweep.results, profits, strict=True)
    ]
    header = ["Maker", *(str(log.outcomes[at]) for at in shown)]
    notes = ["These are the worst for it."] if len(shown) < len(log.outcomes) else []
    return TextTable(header, rows, "The maker's profit if each outcome wins", notes)
