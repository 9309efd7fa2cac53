"""A simulation's answer, as sentences and tables."""

import math
from collections.abc import Iterator, Sequence

from marketmix._arrays import Floats
from marketmix._report.sections import Account, Section, TextTable
from marketmix._report.text import counted, figure, listed
from marketmix._simulation.measures import (
    MakerResult,
    Sweep,
    break_even_fee,
    estimate,
    expected_profit,
    percent,
)
from marketmix._simulation.world import World

# A difference of fewer standard errors than this could easily be chance.
_CLEAR = 2
_AT_TRUTH = 1e-5  # traders leave a smaller price error alone
_GROUPS_PER_TABLE, _EXPERTS_SHOWN = 3, 12


def sections(sweep: Sweep, world: World) -> list[Section]:
    scenario, chosen = sweep.scenario, sweep.one_for_each_maker()
    is_fee_sweep = len(scenario.fees) > 1
    found: list[Section] = [Account(world.reading["account"])] if world.reading else []
    if is_fee_sweep:
        found.append(break_even(sweep))
    if scenario.target or not is_fee_sweep:
        found.append(_headline(sweep))
    found += [_description(sweep, world), _makers(sweep, world)]
    if scenario.news or any(scenario.fees):
        found.append(_providers(sweep))
    if scenario.shocks:
        found.append(_recovery(sweep))
    return [*found, _trading(sweep, chosen), *_groups(sweep, chosen), *_experts(sweep, world)]


def _headline(sweep: Sweep) -> str:
    target, best = sweep.scenario.target, sweep.best(sweep.results)
    is_exact = target is None and all(x.price_error.mean() < _AT_TRUTH for x in sweep.results)
    if is_exact:
        best = max(sweep.results, key=lambda each: expected_profit(each).mean())
    profit = best.profit.mean()
    verb = "makes" if profit > 0 else "loses"
    facts = (
        f"{sweep.name(best, size=False)} at a {sweep.size_name} of {sweep.size(best):,g} has a "
        f"price error of {_mean_and_error(best.price_error)} and {verb} "
        f"{_mean_and_error(best.profit * math.copysign(1, profit))} a market."
    )
    if target is not None:
        if sweep.cheapest(sweep.results) is None:
            return (
                f"No {sweep.size_name} meets the price-error target of {target:g}. Closest: {facts}"
            )
        doubt = "" if _is_clear(target - best.price_error) else " It could miss by chance."
        return f"Cheapest to meet the price-error target of {target:g}: {facts}{doubt}"
    others = [each for each in sweep.results if each is not best]
    if not others or is_exact:
        return f"All end at the truth. Cheapest: {facts}" if others else facts
    tied = [sweep.name(x) for x in others if not _is_clear(x.price_error - best.price_error)]
    doubt = f" It is not clearly ahead of {listed(tied)}." if tied else ""
    return f"Closest to the truth: {facts}{doubt}"


def break_even(sweep: Sweep) -> str:
    findings = []
    for results in sweep.over_fees():
        name, fee = sweep.name(results[0], fee=False), break_even_fee(results)
        if fee is None:
            findings.append(f"not by {percent(results[-1].fee)} with {name}")
        elif fee == results[0].fee:
            findings.append(f"already at {percent(fee)} with {name}")
        else:
            findings.append(f"at a fee of about {100 * fee:.2g}% with {name}")
    return f"Providers break even {listed(findings)}."


def _description(sweep: Sweep, world: World) -> str:
    scenario = sweep.scenario
    traders = [
        f"{len(world.expert_names) if group.experts else group.count or 1:,} {group.kind!r}"
        + (f" as {label}" if label != group.kind.name else "")
        for group, label in zip(scenario.groups, scenario.labels, strict=True)
    ]
    arrival = f"in {counted(scenario.shocks, 'shock')}" if scenario.shocks else "steadily"
    return (
        title(sweep)
        + f"{counted(scenario.runs, 'run')} of {counted(world.markets, 'market')} with "
        f"{counted(world.space.width, 'outcome')}; every maker meets the same traders, who "
        f"have {counted(scenario.turns, 'turn')} each: {listed(traders)}."
        + (f" News of strength {scenario.news:g} arrives {arrival}." if scenario.news else "")
        + (f" Timing: {world.timing}." if world.timing else "")
    )


def title(sweep: Sweep) -> str:
    return f"{sweep.scenario.title.removesuffix('.')}. " if sweep.scenario.title else ""


def _makers(sweep: Sweep, world: World) -> TextTable:
    rows = [
        [
            sweep.name(each, size=sweep.size_name != "subsidy"),
            f"{each.subsidy:,.4g}" if each.subsidy < 1000 else f"{each.subsidy:,.0f}",
            figure(each.largest_loss.max(), 2),
            _mean_and_error(each.profit),
            _mean_and_error(each.price_error),
        ]
        for each in sweep.results
    ]
    note = "± is one standard error over runs. The subsidy is the worst-case loss."
    if world.timing:
        note += (
            " Price error is measured against the outcome. Runs share the table's outcomes,"
            " so ± covers only the traders' order and draws."
        )
    header = ["Maker", "Subsidy", "Largest loss seen", "Maker's profit", "Price error"]
    return TextTable(header, rows, "Cost and accuracy, per market", [note])


def _providers(sweep: Sweep) -> TextTable:
    rows = [
        [
            sweep.name(each),
            _mean_and_error(each.fees),
            _mean_and_error(each.loss_versus_rebalancing),
            _mean_and_error(100 * expected_profit(each) / each.worst_case_loss),
        ]
        for each in sweep.results
    ]
    note = (
        "LVR, the loss versus rebalancing, is what traders gained at the truth of the moment, "
        "before fees. The expected return is the fees less that, over the subsidy."
    )
    header = ["Maker", "Fees", "LVR", "Expected return, %"]
    return TextTable(header, rows, "What the providers earn, per market", [note])


def _recovery(sweep: Sweep) -> TextTable:
    rows = [
        [
            sweep.name(each),
            _mean_and_error(each.recovery_time),
            _mean_and_error(100 * each.recovered),
        ]
        for each in sweep.results
    ]
    note = (
        "Prices have recovered when half of the error that a shock added is gone. The time is in "
        "turns for each trader, and stops at the next shock or the close."
    )
    return TextTable(["Maker", "Time to recover", "Recovered, %"], rows, "After a shock", [note])


def _trading(sweep: Sweep, chosen: Sequence[MakerResult]) -> TextTable:
    rows = [
        [
            sweep.name(each),
            f"{each.liquidity:,.4g}",
            figure(each.trades.mean(), 1),
            _mean_and_error(each.volume),
            _mean_and_error(each.slippage),
        ]
        for each in chosen
    ]
    header = ["Maker", "Liquidity", "Trades", "Volume", "Slippage per share"]
    return TextTable(header, rows, "Trading, per market")


def _groups(sweep: Sweep, chosen: Sequence[MakerResult]) -> Iterator[TextTable]:
    labels = sweep.scenario.labels
    for first in range(0, len(labels), _GROUPS_PER_TABLE):
        shown = slice(first, first + _GROUPS_PER_TABLE)
        rows = [
            [sweep.name(each), *map(_mean_and_error, each.group_profits.T[shown])]
            for each in chosen
        ]
        heading = "" if first else "Profit of each kind of trader, together, per market"
        yield TextTable(["Maker", *labels[shown]], rows, heading)


def _experts(sweep: Sweep, world: World) -> Iterator[TextTable]:
    if names := world.expert_names:
        best = sweep.best(sweep.results)
        profits = best.trader_profits.T[: len(names)]
        ranked = (-profits.mean(1)).argsort(kind="stable")[:_EXPERTS_SHOWN]
        hidden = len(names) - len(ranked)
        yield TextTable(
            ["Expert", "Profit"],
            [[str(names[at]), _mean_and_error(profits[at] * world.markets)] for at in ranked],
            f"Experts' profit over all markets, against {sweep.name(best)}",
            [f"{hidden:,} more are in the JSON."] if hidden else [],
        )


def _is_clear(margins: Floats) -> bool:
    mean, error = estimate(margins)
    return mean > _CLEAR * error


def _mean_and_error(runs: Floats) -> str:
    """A mean with its standard error, to the two digits of that error."""
    mean, error = estimate(runs)
    if not 1e-6 < error < 1e6:
        mean = round(mean, 9)
        return figure(mean) + (f" ± {error:.0e}" if error > 1e-9 * max(abs(mean), 1) else "")
    decimals = max(1 - math.floor(math.log10(error)), 0)
    return f"{mean:,.{decimals}f} ± {error:,.{decimals}f}"
