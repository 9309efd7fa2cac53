"""A call on a market, a learner or a stream happens whole or not at all."""

import contextlib
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from games import arrays

import marketmix as mm
from marketmix._report.strict_json import strict_json

TABLE, OBSERVED = arrays("probabilities", rounds=8)


class Twice(mm.PythonRule):
    """An update of two steps, between which it can be interrupted."""

    def start(self, game):
        return {"loss": np.zeros(game.experts), "rounds": 0}

    def weigh(self, state, round):
        return np.exp(-state["loss"][round.experts] / (1 + state["rounds"]))

    def update(self, state, feedback):
        state["loss"][feedback.experts] += feedback.losses
        state["rounds"] += 1


def market():
    made = mm.Market(3, fee=0.01)
    made.place(1, -3, 0.34, trader="cy")
    made.trade_many([0] * 64, [0.1] * 64, trader="ann")  # which leaves no room in the books
    return made


def joint():
    made = mm.Market({"x": 2, "y": 2})
    made.open_account("ann", 50)
    made.trade([9, 7, 2, 2], "ann")
    made.place((0, 0), -3, 0.3, trader="ann")
    return made


def market_state(made):
    held = made.to_json(), made.accounts, made.ledger.to_json(), made.fees, made.liquidity_changed
    with contextlib.suppress(mm.MarketmixError):
        held += (made.buy([1, 2], 1, trader="next"), made.accounts, made.ledger.to_json())
    return strict_json(held)


def learner(rule, loss=None):
    made = mm.Learner(4, 3, rule=rule, loss=loss)
    made.predict(TABLE[0], key="open")
    made.predict(TABLE[1])
    return made


def learner_state(made):
    held = [made.experts, made.rounds, made.open_rounds, made.weights, made.bound]
    for key in made.open_rounds:
        made.update(0, key=key)
    return strict_json([*held, made.predict(dict(enumerate(TABLE[5])))])


def stream():
    made = mm.Stream("aa")
    made.feed(batch(3))
    return made


def batch(rounds):
    return mm.Forecasts(TABLE[:rounds], OBSERVED[:rounds], time=np.arange(rounds))


LEARNER_CALLS = {
    "predict": lambda it: it.predict(TABLE[2]),
    "predict again": lambda it: it.predict(TABLE[2], key="open"),
    "predict many": lambda it: it.predict_many(TABLE[2:4], [None, "new"]),
    "join": lambda it: it.predict({"new": TABLE[2, 0]}, key="new"),
    "update": lambda it: it.update(1),
    "update late": lambda it: it.update(1, key="open"),
    "discard": lambda it: it.discard("open"),
    "weights": lambda it: (it.weights, it.discard()),
}
MARKET_CALLS = {
    "buy": lambda it: it.buy(1, 5, trader="bo"),
    "event": lambda it: it.sell([0, 2], 5, trader="bo"),
    "many": lambda it: it.trade_many([0, 1] * 20, [1, 2] * 20, trader="bo"),
    "account": lambda it: it.open_account("bo", 9),
    "liquidity": lambda it: it.set_liquidity(7),
    "retire": lambda it: it.retire(0),
    "settle": lambda it: it.settle(0),
    "void": lambda it: it.void(),
    "place": lambda it: it.place(0, 50, 0.6, trader="bo"),
    "provide": lambda it: it.add_liquidity(9, "bo"),
    "withdraw": lambda it: it.remove_liquidity(0.5),
    "split": lambda it: it.split(0, {0: 0.5, 3: 0.5}),
    "deposit": lambda it: it.deposit("ann", 9),
    "close": lambda it: it.close(),
    "conditional": lambda it: it.buy(0, amount=9, given=[0, 1], trader="bo"),
}
JOINT_CALLS = {
    "withdraw": lambda it: it.withdraw("ann", 1),
    "redeem": lambda it: it.redeem("ann"),
    "settle a variable": lambda it: it.settle({"x": 0}),
}
CASES = {
    **{f"market {name}": (market, call, market_state) for name, call in MARKET_CALLS.items()},
    **{f"joint {name}": (joint, call, market_state) for name, call in JOINT_CALLS.items()},
    **{
        f"aa {name}": (lambda: learner("aa"), call, learner_state)
        for name, call in LEARNER_CALLS.items()
    },
    **{
        f"python {name}": (lambda: learner(Twice()), LEARNER_CALLS[name], learner_state)
        for name in ("predict", "update", "update late")
    },
    "stream": (
        stream,
        lambda it: it.feed(batch(6)),
        lambda it: (lambda fed: strict_json([fed.to_json(), fed.predictions]))(it.feed(batch(8))),
    ),
}


def interrupted(call, target, line):
    """Press Ctrl-C at the nth line of ours that runs, and say whether the call got that far."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if not frame.f_globals["__name__"].startswith(("marketmix", __name__)):
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call(target)
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.parametrize("name", CASES)
def test_an_interrupt_at_any_line_leaves_the_state_from_before_or_after(name):
    make, call, state = CASES[name]
    call(finished := make())
    before, after, line = state(make()), state(finished), 0
    assert before != after
    while interrupted(call, target := make(), line):
        assert state(target) in (before, after), f"torn at line {line}"
        line += 1 + line // 60  # every line of a short call, and a spread of a long one's
    assert line > 3


def test_a_loss_that_fails_half_way_through_an_update_changes_nothing():
    class Flaky(mm.PointLoss):
        calls = itertools.count(-(10**6))

        def value(self, predictions, observed):
            if next(Flaky.calls) == 3:
                raise RuntimeError("lost the connection")
            return (predictions - observed) ** 2

    flaky, steady = (mm.Learner(2, loss=Flaky()) for _ in range(2))
    for each in (flaky, steady):
        each.predict([1, 3])
    Flaky.calls = itertools.count()
    with pytest.raises(RuntimeError):
        flaky.update(4)
    flaky.update(4), steady.update(4)
    assert flaky.predict([1, 3]) == steady.predict([1, 3]) > 2


@pytest.fixture
def in_threads():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with ThreadPoolExecutor(4) as pool:
        yield lambda work: list(pool.map(work, range(4)))
    sys.setswitchinterval(interval)


def test_threads_share_a_market(in_threads):
    shared = mm.Market(4)

    def trade(thread):
        for turn in range(600):
            shared.buy([thread, (thread + 1) % 4], 1, trader=(thread, turn // 3))

    in_threads(trade)
    assert (len(shared.ledger), shared.outstanding.tolist()) == (2400, [1200] * 4)
    assert all(each.position[thread] == 3 for (thread, _), each in shared.accounts.items())
    assert shared.cash == pytest.approx(1200)


def test_threads_share_a_learner(in_threads):
    shared = mm.Learner(2, rule="average")

    def ask(thread):
        for turn in range(500):
            assert shared.predict([thread, thread]) == thread
            assert shared.predict([turn, turn], key=thread) == turn
            shared.update(0, key=thread)

    in_threads(ask)
    assert shared.rounds == 2000


def test_threads_share_a_stream(in_threads):
    shared = mm.Stream("mlpol")

    def feed(thread):
        batches = (
            mm.Forecasts([[1, 2]], [2], rounds=[turn], series=[thread]) for turn in range(25)
        )
        return sum(shared.feed(each).learnt for each in batches)

    assert in_threads(feed) == [each.rounds for each in shared.learners.values()] == [25] * 4
