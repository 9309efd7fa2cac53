"""What a trader in Python sees, may order and is told, held against a `Market`."""

import functools
import pickle
import random
import threading

import cloudpickle
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import marketmix as mm
from marketmix.kernels import kernel
from marketmix.traders import Strategy, place, rest

ALONE = {"makers": "shannon", "liquidity": 100, "outcomes": ["yes", "no"], "traders": []}


def give(episode, order):
    assert episode.turn is not None
    return episode.act(order)


def trader_with(strategy, **fields):
    class Bound(mm.Trader):
        def bind(self, space):
            return strategy(space.width, **fields)

    return Bound()


def test_anything_callable_is_a_trader_and_keeps_its_name():
    def buyer(turn, shares=1):
        return {0: shares}

    class Seller:
        def __call__(self, turn):
            return {0: -4}

    traders = [buyer, {"kind": functools.partial(buyer, shares=2), "name": "keen"}, Seller()]
    simulation = mm.simulate(traders=traders, turns=1, runs=1)
    assert simulation.scenario.labels == ("buyer", "keen", "Seller")
    assert simulation.results[0].volume == [7]
    assert "1 buyer, 1 buyer as keen and 1 Seller" in " ".join(str(simulation).split())
    assert not mm.testing.check(buyer).failed
    with pytest.raises(mm.MarketmixError, match="must take one argument"):
        mm.simulate(traders=[lambda: None])


def test_a_function_states_its_signals_and_hears_of_settlement_by_attributes():
    beliefs, heard = [], []

    def believer(turn):
        beliefs.append(turn.belief[0])

    believer.signals, believer.settled = 2, heard.append
    mm.simulate(ALONE, traders=[functools.partial(believer)], truth=[1, 0], turns=2, runs=1)
    assert beliefs == approx([3 / 4, 5 / 6])  # Laplace's rule
    assert [each.winner for each in heard] == ["yes"]


@pytest.mark.parametrize("maker", ["shannon", "quadratic", "ls_lmsr"])
@pytest.mark.parametrize("outcomes", [2, 3])
def test_random_orders_do_what_they_do_in_a_market(maker, outcomes):
    chance, keys = random.Random(1), {"subsidy": 30, "fee": 0.02}
    players = [{"name": name, "cash": 25} for name in ("ann", "bo")]
    episode = mm.Episode(
        {"makers": maker, "outcomes": outcomes, "traders": [], "turns": 80, **keys}, players
    )
    market, placed, told = mm.Market(outcomes, maker, **keys), {}, {}
    refused = dict.fromkeys(episode.players, 0)
    for name in episode.players:
        market.open_account(name, cash=25)
    for turn in episode:
        account = market.accounts[turn.trader]
        assert [turn.cash, *turn.position] == approx([account.cash, *account.position])
        assert turn.prices == approx(market.prices)
        own = {at: x for at, x in placed.items() if x.trader == turn.trader}
        assert {x.id: x.shares for x in turn.orders} == approx(
            {at: x.remaining for at, x in own.items() if x.remaining}
        )
        for fill in turn.last.fills:
            told[fill.id] += fill.shares
        assert {at: told[at] for at in own} == approx({at: x.filled for at, x in own.items()})

        outcome, shares, kind = chance.randrange(outcomes), chance.gauss(0, 20), chance.random()
        if kind < 0.2 and turn.orders:
            order = chance.choice(turn.orders)
            assert episode.act(mm.Cancel(order))[0].refused is None
            market.cancel(placed[order.id])
            continue
        price = min(max(turn.prices[outcome] + chance.gauss(0, 0.05), 0.01), 0.99)
        could_afford = turn.can_afford({outcome: shares})
        (receipt,) = episode.act(
            {outcome: shares} if kind < 0.6 else mm.Limit(outcome, shares, price)
        )
        first = market.ledger.to_frame().height
        try:
            if kind < 0.6:
                market.trade({outcome: shares}, trader=turn.trader)
            else:
                order = market.place(outcome, shares, price, trader=turn.trader)
        except mm.MarketmixError:
            assert "cannot afford" in receipt.refused
            assert kind >= 0.6 or not could_afford
            refused[turn.trader] += 1
            continue
        assert receipt.refused is None
        assert kind >= 0.6 or could_afford
        rows = market.ledger.to_frame()[first:].select("shares", "cost", "paid").rows()
        assert (np.sum(receipt.shares), receipt.cost, receipt.paid) == approx([*rows, (0, 0, 0)][0])
        if receipt.resting:
            placed[receipt.resting], told[receipt.resting] = order, receipt.shares
    assert episode.result.refusals[0].tolist() == list(refused.values())
    assert min(refused.values()) > 0
    assert any(told.values())
    market.settle(episode.settlements["ann"][0].winner)
    assert episode.profits == approx({name: market.accounts[name].cash - 25 for name in refused})


def test_the_book_sums_everyones_orders_by_price_with_the_best_first():
    quoter = {"kind": "quoter(spread=0.2, size=7, belief=[0.3, 0.3, 0.4])", "count": 2}
    episode = mm.Episode(ALONE | {"outcomes": list("abc"), "traders": [quoter]})
    give(episode, [mm.Limit("a", 1, 0.25), mm.Limit("a", 2, 0.2), mm.Limit("a", -3, 0.9)])
    give(episode, None)
    book = episode.turn.book
    assert book["a"] == (((0.25, 1), (0.2, 16)), ((0.4, 14), (0.9, 3)))
    assert book["c"] == (((0.3, 14),), ((0.5, 14),))


def test_the_parts_of_a_list_are_done_in_order_and_each_has_a_receipt():
    episode = mm.Episode(ALONE)
    (first,) = give(episode, mm.Limit("yes", 240, 0.4))  # ties up 96 of the 100
    receipts = give(episode, [{"yes": 50}, mm.Cancel(), None, [50, 0], mm.Cancel(first.resting)])
    assert [bool(each.refused) for each in receipts] == [True, False, False, False, True]
    assert episode.turn.last.parts is receipts
    assert (episode.turn.position.tolist(), episode.turn.orders) == ([50, 0], ())


def test_an_order_beyond_the_budget_is_refused_whole_and_reported():
    def greedy(turn):
        return {"yes": 1000}

    simulation = mm.simulate(ALONE, traders=[{"kind": greedy, "count": 2}, "fixed"], runs=2)
    (result,) = simulation.results
    assert (result.volume.tolist(), result.refusals.tolist()) == ([0, 0], [[10, 10, 0]] * 2)
    assert [each["refusals"] for each in simulation.to_json()["results"][0]["traders"]] == [20, 0]
    assert "Orders refused" in str(simulation)
    assert "Orders refused" not in str(mm.simulate(ALONE, traders=["fixed"], runs=2))


def test_compiled_orders_are_refused_whole_too():
    class Greedy(Strategy):
        @kernel
        def act(self) -> None:
            place(self, 0, 1000.0)
            rest(self, 0, 0, 300.0, 0.6)
            place(self, 0, 0.0)

    (result,) = mm.simulate(ALONE, traders=[trader_with(Greedy, slots=1)], runs=1).results
    assert (result.volume.item(), result.refusals.item()) == (0, 20)


def test_the_history_is_the_prices_after_each_earlier_turn_and_never_changes():
    histories = []

    def historian(turn):
        histories.append((turn.history, turn.prices, turn.progress))

    simulation = mm.simulate(ALONE, traders=[historian, "noise"], turns=4, markets=2, runs=2)
    for at, (history, prices, progress) in enumerate(histories):
        path = simulation.trace(run=at // 8, market=at // 4 % 2).prices
        assert history.tolist() == path[1 : round(8 * progress) + 1].tolist()
        assert prices.tolist() == path[len(history)].tolist()
        assert not history.flags.writeable
    assert len(histories) == 16


def test_a_market_too_large_to_record_is_still_played(monkeypatch):
    monkeypatch.setattr("marketmix._simulation.playing.MOST_NUMBERS", 10)
    episode = mm.Episode(ALONE)
    for turn in episode:
        with pytest.raises(mm.MarketmixError, match="too many turns"):
            _ = turn.history
        episode.act([1, 0])
    assert episode.result.volume == [10]


@pytest.mark.parametrize(
    "peek",
    [
        lambda turn: turn.book,
        lambda turn: turn.orders,
        lambda turn: turn.history,
        lambda turn: turn.cost([1, 0]),
        lambda turn: turn.can_afford([1, 0]),
        lambda turn: turn.shares_to("yes", 0.6),
    ],
)
def test_a_turn_that_is_over_shows_nothing_later(peek):
    episode = mm.Episode(ALONE)
    first = episode.turn
    episode.act([20, 0])
    second = episode.turn
    episode.reset()
    for turn in (first, second):
        with pytest.raises(mm.MarketmixError, match="is over"):
            peek(turn)
    assert (first.prices.tolist(), first.cash) == ([0.5, 0.5], 100)


def test_a_turn_is_the_same_whatever_the_truth_or_the_winner():
    def seen(**keys):
        turn = mm.Episode(
            {"makers": "shannon", **keys}, [{"name": "me", "sees_truth": "forecasts" in keys}]
        ).turn
        return pickle.dumps(
            [
                getattr(turn, name)
                for name in dir(turn)
                if name[0] != "_" and not callable(getattr(turn, name))
            ]
        )

    assert seen(truth=[1, 0], traders=["noise"]) == seen(truth=[0.1, 0.9], traders=["noise"])
    with pytest.raises(mm.MarketmixError, match="learns from the truth"):
        seen(forecasts="demo")


def test_settlement_comes_once_for_each_market_when_its_winner_is_known():
    events = []

    class Backer(mm.Trader):
        def order(self, turn):
            turn.memory["paid"] = turn.cost([10, 0])
            events.append("order")
            return [10, 0]

        def settled(self, result):
            events.append(result.market)
            assert result.payout == 10 * (result.winner == 0)
            assert result.profit == approx(result.payout - result.memory["paid"])

    table = mm.Forecasts(np.full((4, 1, 2), 0.5), [0, 1, 1, 0])
    traders = [{"kind": "noise", "experts": True}, Backer()]
    mm.simulate(forecasts=table, delay=1, traders=traders, makers="shannon", turns=1, runs=1)
    assert events == ["order", "order", 0, "order", 1, "order", 2, 3]


class Bolder(mm.Trader):
    def __init__(self):
        self.seen = []

    def order(self, turn):
        self.seen.append(turn)
        return {0: len(self.seen)}


class Counting(Strategy):
    count: float

    @kernel
    def act(self) -> None:
        self.count += 1
        place(self, 0, self.count)


class Listing(Strategy):
    def act(self):
        self.seen = [*getattr(self, "seen", []), None]
        place(self, 0, float(len(self.seen)))


@pytest.mark.parametrize("trader", [Bolder(), trader_with(Counting), trader_with(Listing)])
def test_every_trader_maker_and_run_has_a_fresh_copy_that_lasts_for_the_run(trader):
    keys = {"traders": [{"kind": trader, "count": 2}], "turns": 2, "markets": 2}
    for result in mm.simulate(keys, runs=3).results:
        assert result.volume.tolist() == [1 + 2 + 3 + 4] * 3
    assert getattr(trader, "seen", []) == []
    episode = mm.Episode(keys)
    for run in range(2):
        episode.reset(run=run)
        for _ in episode:
            episode.act(None)
        assert episode.result.volume == [10]


def test_a_trader_that_cannot_be_copied_is_refused_with_the_remedy():
    trader = Bolder()
    trader.client = threading.Lock()
    with pytest.raises(mm.MarketmixError, match=r"bolder, which cannot be copied.* on its class"):
        mm.simulate(traders=[trader])

    class Sharing(Bolder):
        client = trader.client

    assert mm.simulate(traders=[Sharing()], turns=2, runs=1).results[0].volume == [3]


def test_a_trace_is_recorded_and_asks_no_trader_again():
    chance, calls = random.Random(0), []

    def whimsical(turn):
        calls.append(None)
        return {0: chance.uniform(-5, 5)}

    simulation = mm.simulate(traders=[whimsical, "noise"], fee=0.1, runs=3)
    calls.clear()
    for result in simulation.results:
        for run in range(3):
            trace = simulation.trace(result, run)
            assert trace.prices[-1].tolist() == result.closing_prices[run].tolist()
            assert trace.ledger.to_frame()["fee"].sum() == approx(result.fees[run])
            assert len(trace.ledger) == result.trades[run]
    assert calls == []
    assert pickle.loads(cloudpickle.dumps(simulation)).trace(1, 2).to_json() == trace.to_json()


def test_recordings_are_bounded_and_a_later_run_is_verified(monkeypatch):
    monkeypatch.setattr("marketmix._simulation.simulate._MOST_RECORDED", 1000)
    monkeypatch.setattr("marketmix._simulation.simulate._STEPS_PER_TASK", 30)
    chance = random.Random(0)
    steady, whimsical = (
        mm.simulate(makers="shannon", traders=[trader], runs=40)
        for trader in (lambda turn: {0: turn.random.normal()}, lambda turn: {0: chance.random()})
    )
    assert 0 < sum(each.size for each in whimsical._recordings[0].values()) <= 1000
    assert whimsical.trace().prices[-1].tolist() == whimsical.results[0].closing_prices[0].tolist()
    assert steady.trace(run=39).prices[-1].tolist() == steady.results[0].closing_prices[39].tolist()
    with pytest.raises(mm.MarketmixError, match="Run 39 was not recorded"):
        whimsical.trace(run=39)


def test_a_trace_keeps_every_trade_of_a_vast_turn():
    class Busy(Strategy):
        @kernel
        def act(self) -> None:
            for _ in range(1500):
                place(self, 0, 0.001)

    simulation = mm.simulate(ALONE, traders=[trader_with(Busy)], turns=3, runs=1)
    assert simulation.trace().ledger.to_frame()["shares"].to_list() == [0.001] * 4500
