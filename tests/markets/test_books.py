"""Whatever is traded, by whom and in what order, the books balance and the worst case holds."""

import contextlib
import copy

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import marketmix as mm
from marketmix._plugins import REGISTRY

MAKERS = [
    name
    for family in ("entropy", "maker")
    for name, entry in REGISTRY.entries(family).items()
    if entry.source == "built in"
] + ["tsallis(alpha=3)"]
DEPOSITS = {"poor": 0.0, "modest": 5.0, "rich": 500.0}
ROUNDING = 1e-8

traders = st.sampled_from([*DEPOSITS, "unlimited"])
events = st.sampled_from([0, 1, 2, (0, 1), (1, 2)])
sizes = st.floats(-9, 3).map(lambda exponent: 10**exponent)
bundles = st.lists(st.floats(-60, 60), min_size=3, max_size=3)


class Trading(RuleBasedStateMachine):
    def __init__(self, maker, frictions):
        super().__init__()
        self.market = mm.Market(3, maker, subsidy=20, **frictions)
        for name, cash in DEPOSITS.items():
            self.market.open_account(name, cash)
        self.start_path()

    def start_path(self):
        self.start, self.costs = copy.deepcopy(self.market), 0.0

    def attempt(self, method, *arguments, **keywords):
        order, before = getattr(self.market, method), self.market.to_json()
        try:
            quoted = order(*arguments, **keywords, quote=True)
        except mm.ConvergenceError:
            raise
        except mm.MarketmixError:
            with pytest.raises(mm.MarketmixError):
                order(*arguments, **keywords)
            np.testing.assert_equal(self.market.to_json(), before)
            return
        filled = order(*arguments, **keywords)
        assert (filled, filled.cost) == (quoted, quoted.cost)
        assert filled.fee >= -ROUNDING
        self.costs += filled.cost

    @rule(trader=traders, event=events, size=sizes, unit=st.sampled_from(["shares", "amount"]))
    def buy(self, trader, event, size, unit):
        self.attempt("buy", event, trader=trader, **{unit: size})

    @rule(trader=traders, event=events, size=sizes)
    def sell(self, trader, event, size):
        self.attempt("sell", event, size, trader=trader)

    @rule(trader=traders, bundle=bundles)
    def trade(self, trader, bundle):
        self.attempt("trade", bundle, trader)

    @rule(trader=traders, event=events, price=st.floats(0.001, 0.999))
    def trade_to(self, trader, event, price):
        self.attempt("trade_to", event, price, trader=trader)

    @rule(liquidity=st.floats(0.5, 500))
    def change_liquidity(self, liquidity):
        if isinstance(self.market.entropy, mm.Entropy):
            self.market.set_liquidity(liquidity)
            self.start_path()

    @invariant()
    def cash_is_conserved_and_budgets_and_the_worst_case_hold_however_it_ends(self):
        for ending in (0, 1, 2, [0.2, 0.3, 0.5], None):
            market = copy.deepcopy(self.market)
            market.void() if ending is None else market.settle(ending)
            cash = sum(account.cash for account in market.accounts.values())
            assert cash + market.profit == pytest.approx(sum(DEPOSITS.values()), abs=ROUNDING)
            assert ending is None or -market.profit <= market.worst_case_loss + ROUNDING
        for name in DEPOSITS:
            account = self.market.account(name)
            assert account.cash + account.position.min() >= 0

    @invariant()
    def cost_is_path_independent_and_closing_the_loop_gains_nothing(self):
        net = self.market.outstanding - self.start.outstanding
        assert self.costs == pytest.approx(self.start.cost(net), abs=ROUNDING)
        closed = copy.deepcopy(self.market)
        closed.trade(-net)
        assert closed.cash >= self.start.cash - ROUNDING


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("frictions", [{}, {"fee": 0.02, "tick": 0.01}], ids=["free", "fees"])
def test_any_sequence_of_orders_keeps_the_books(maker, frictions):
    few = settings(max_examples=6, stateful_step_count=25)
    run_state_machine_as_test(lambda: Trading(maker, frictions), settings=few)


def test_the_books_balance_after_ten_million_trades():
    market, random = mm.Market(4, liquidity=50, fee=0.001), np.random.default_rng(0)
    for batch in range(20):
        outcomes, shares = random.integers(4, size=250_000), random.normal(0, 2, 250_000)
        market.trade_many(outcomes, shares, trader=batch % 3)
        market.trade_many(outcomes[::-1], -shares[::-1] * 0.999, trader=batch % 5)
    sold = market.outstanding
    assert len(market.ledger) == 10_000_000
    assert sum(each.position for each in market.accounts.values()) == pytest.approx(sold, abs=1e-7)
    assert market.prices == pytest.approx(np.exp(sold / 50) / np.exp(sold / 50).sum(), rel=1e-12)
    potential = 50 * np.log(np.exp(sold / 50).mean())
    assert market.cash - market.fees == pytest.approx(potential, abs=1e-6)
    market.settle(int(sold.argmax()))
    cash = sum(account.cash for account in market.accounts.values())
    assert cash + market.profit == pytest.approx(0, abs=1e-6)
    assert market.fees - market.profit <= market.worst_case_loss


def test_an_interrupted_sequence_is_undone():
    class Interrupting(mm.CostFunction):
        def evaluate(self, shares):
            if shares[0] > 1:
                raise KeyboardInterrupt
            total = np.logaddexp.reduce(shares)
            return total, np.exp(shares - total)

        def corners(self, size):
            return np.zeros(size)

    market = mm.Market(2, Interrupting(), liquidity=10)
    with contextlib.suppress(KeyboardInterrupt):
        market.trade_many([0] * 30, [1.0] * 30)
        pytest.fail("The interruption was lost.")
    assert [len(market.ledger), market.cash, *market.shares, *market.prices] == [
        0,
        0,
        0,
        0,
        0.5,
        0.5,
    ]


@pytest.mark.parametrize("sets", [1e9, 1e12, 1e14])
def test_complete_sets_do_not_hide_an_overdraft(sets):
    market = mm.Market(2, liquidity=10)
    market.open_account("broke", cash=0)
    with pytest.raises(mm.MarketmixError, match="cannot afford"):
        market.trade([sets * (1 + 9e-12), sets], "broke")
    assert market.trade([sets, sets], "broke") == sets


def test_a_spend_that_nearly_covers_a_short_gets_no_free_shares():
    market = mm.Market(2, liquidity=10)
    market.buy(0, 2e12, trader="long")
    market.sell(0, 1e12, trader="short")
    market.buy(0, amount=1e12 - 9, trader="short")
    assert market.account("short").position[0] == pytest.approx(-9, abs=1e-3)


def test_a_cost_function_without_corners_is_given_no_worst_case():
    class Lowered(mm.CostFunction):
        def evaluate(self, shares):
            total = np.logaddexp.reduce(shares)
            return total - 0.5, np.exp(shares - total)

    with pytest.raises(mm.MarketmixError, match="lowered must define corners"):
        mm.Market(2, Lowered())
