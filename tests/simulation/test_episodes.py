import copy
import pickle

import attrs
import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import marketmix as mm
from marketmix._plugins import REGISTRY

ALONE = {"makers": "shannon", "outcomes": ["yes", "no"], "traders": [], "turns": 3}
CROWD = ["quoter", {"kind": "noise", "count": 2}, "kelly", "arbitrageur(size=2)"]


def dabbler(turn):
    """Uses every kind of order, and all that it is shown."""
    outcome = turn.outcomes[turn.random.integers(len(turn.outcomes))]
    shares = turn.random.normal(0, 90) + len(turn.last.fills) + turn.history[-3:, 0].sum()
    bids = turn.book[outcome].bids
    price = min(bids[0][0] + 0.01, 0.9) if bids else turn.random.uniform(0.1, 0.9)
    return [mm.Cancel(*turn.orders[1:2]), {outcome: shares}, mm.Limit(outcome, 9, price)]


def play(episode, trader=dabbler):
    for turn in episode:
        episode.act(trader(turn))
    return episode


def assert_is_the_run(episode, simulation, run):
    (reported,) = simulation.results
    for name, value in attrs.asdict(episode.result).items():
        expected = getattr(reported, name)
        if isinstance(value, np.ndarray):
            value, expected = value[0], expected[run]
        np.testing.assert_array_equal(value, expected, name)
    markets = simulation.to_json()["markets"]
    profits = np.array(list(episode.profits.values()))
    assert (profits / markets).tolist() == reported.trader_profits[run].tolist()
    return simulation.trace(run=run, market=markets - 1).to_json() == episode.trace.to_json()


@pytest.mark.parametrize("maker", [*REGISTRY.entries("entropy"), *REGISTRY.entries("maker")])
@pytest.mark.parametrize("outcomes", [2, 3])
def test_an_episode_is_exactly_that_run_of_a_simulation(maker, outcomes):
    keys = {
        "makers": maker,
        "outcomes": outcomes,
        "fee": 0.01,
        "markets": 2,
        "news": 1,
        "shocks": 2,
    }
    simulation = mm.simulate(keys, traders=[*CROWD, dabbler], seed=5, runs=4)
    episode = mm.Episode(keys | {"traders": CROWD}, "dabbler", seed=5, run=3)
    assert assert_is_the_run(play(episode), simulation, 3)
    assert episode.result.refusals.any()


def test_a_reset_in_the_middle_of_a_run_leaves_nothing_behind():
    keys = {"makers": "shannon", "outcomes": 3, "markets": 2, "traders": [*CROWD, dabbler]}
    episode = mm.Episode(keys, "dabbler")
    for seed, run in [(3, 0), (None, 1), (None, 6), (8, 2)]:
        episode.reset()
        for turn, _ in zip(episode, range(13), strict=False):
            episode.act(dabbler(turn))
        episode.reset(seed, run)
        assert assert_is_the_run(play(episode), mm.simulate(keys, seed=seed or 3, runs=7), run)


def test_a_player_may_take_over_an_expert_whose_markets_settle_late():
    beliefs = np.random.default_rng(0).dirichlet([2, 2], (6, 2))
    beliefs[2, 0] = np.nan
    table = mm.Forecasts(beliefs, [0, 1, 1, 0, 0, 1], experts=["ann", "bo"])
    keys = {"makers": "shannon", "forecasts": table, "delay": 2, "turns": 2}
    keys["traders"] = [{"kind": lambda turn: 30 * (turn.belief - turn.prices), "experts": True}]
    episode, settled = mm.Episode(keys, "ann", seed=1), []
    episode.reset(seed=2)
    for turn in episode:
        settled.append(len(episode.settlements["ann"]))
        assert episode.profits["ann"] == approx(sum(x.profit for x in episode.settlements["ann"]))
        episode.act(30 * (turn.belief - turn.prices))
    assert settled[::2] == [0, 0, 1, 2, 2]
    assert [each.market for each in episode.settlements["ann"]] == [0, 1, 3, 4, 5]
    assert assert_is_the_run(episode, mm.simulate(keys, seed=2, runs=1), 0)


def test_players_take_turns_with_their_own_cash_and_signals():
    players = [{"name": "ann", "cash": 7, "signals": 2}, "bo"]
    episode, seen = mm.Episode(ALONE | {"truth": [1, 0], "turns": 1}, players), {}
    for turn in episode:
        seen[turn.trader] = turn.cash, turn.belief[0]
        episode.act(None)
    assert seen == {"ann": (7, 0.75), "bo": (100, 0.5)}


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ({"yse": 1}, "Did you mean 'yes'"),
        ([1, 2, 3], "one number for each of the 2 outcomes"),
        ([np.nan, 0], "order of me must be finite"),
        ("buy", "order of me must be an array of numbers"),
        (5, "one number for each"),
        ([{"yes": 1}, mm.Limit("maybe", 1, 0.5)], "Unknown outcome 'maybe'"),
        ([mm.Limit("yes", 1, 0.4), mm.Cancel(99)], "no order with the id 99"),
        ([mm.Limit("yes", 1, 0.4), 3], "must be an array of numbers"),
    ],
    ids=str,
)
def test_a_bad_order_changes_nothing_and_leaves_the_turn_open(order, message):
    episode = mm.Episode(ALONE)
    turn = next(episode)
    with pytest.raises(mm.MarketmixError, match=message):
        episode.act(order)
    assert next(episode) is turn
    episode.act(None)
    assert (episode.turn.cash, episode.turn.orders) == (100, ())


def test_a_player_cannot_cancel_what_is_not_its_own():
    episode = mm.Episode(ALONE | {"traders": ["quoter"]}, ["ann", "bo"])
    first = episode.turn.trader
    (receipt,) = episode.act(mm.Limit("yes", 1, 0.01))
    assert episode.turn.trader != first
    for number in range(-1, receipt.resting + 2):
        with pytest.raises(mm.MarketmixError, match="no order with the id"):
            episode.act(mm.Cancel(number))
    assert episode.act(mm.Cancel())[0].refused is None
    assert (0.01, 1) in episode.turn.book["yes"].bids


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mm.Limit("yes", 0, 0.5), "shares must be"),
        (lambda: mm.Limit("yes", 1, 50), "price must be"),
        (lambda: mm.Cancel(None), r"Cancel\(\) withdraws them all"),
        (lambda: mm.Episode(players=[]), "one or more names"),
        (lambda: mm.Episode(players=["me", "me"]), "'me' is listed twice"),
        (lambda: mm.Episode(players=[3]), "needs a name"),
        (lambda: mm.Episode(players="noise"), "Several traders are noise"),
        (lambda: mm.Episode(players={"name": "me", "csh": 1}), "Did you mean 'cash'"),
        (lambda: mm.Episode(players={"name": "me", "signals": -1}), "signals must be a whole"),
        (lambda: mm.Episode(players={"name": "noise 1", "cash": 1}), "sets its cash"),
        (lambda: mm.Episode(players={"name": "me", "sees_truth": "no"}), "True or False"),
        (lambda: mm.Episode(seed=-1), "seed must be"),
        (lambda: mm.Episode({"trades": "log.csv"}), "has no turns"),
        (lambda: mm.simulate(traders=[]), "no traders"),
    ],
)
def test_a_mistake_is_named(make, message):
    with pytest.raises(mm.MarketmixError, match=message):
        make()


def test_each_turn_takes_exactly_one_order():
    episode = mm.Episode(ALONE)
    with pytest.raises(mm.MarketmixError, match="still open"):
        list(episode)
    episode.act(None)
    with pytest.raises(mm.MarketmixError, match="Each turn takes one order"):
        episode.act(None)
    play(episode)
    with pytest.raises(mm.MarketmixError, match="run is over"):
        episode.act(None)
    assert (episode.turn, list(episode)) == (None, [])


def test_the_truth_and_the_result_wait_for_settlement():
    episode = mm.Episode(ALONE)
    for _ in episode:
        for name in ("trace", "result"):
            with pytest.raises(mm.MarketmixError, match=f"no {name}"):
                getattr(episode, name)
        assert (episode.profits, episode.settlements) == ({"me": 0}, {"me": ()})
        episode.act([1, 0])
    assert len(episode.trace.ledger) == 3


def test_an_episode_goes_on_after_another_trader_fails():
    faults = [KeyError("busy")]

    def flaky(turn):
        if turn.progress > 0.5 and faults:
            raise faults.pop()
        return [1, 0]

    episode = mm.Episode(ALONE | {"traders": [flaky]})
    with pytest.raises(KeyError):
        play(episode, lambda turn: None)
    assert play(episode, lambda turn: None).result.volume == [3]


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_an_episode_plays_on_by_itself(twin_of):
    episode = mm.Episode({"traders": CROWD})
    for turn, _ in zip(episode, range(4), strict=False):
        episode.act(dabbler(turn))
    twin, idle = twin_of(episode), twin_of(episode)
    play(idle, lambda turn: None)
    assert play(twin).profits == play(episode).profits != idle.profits
