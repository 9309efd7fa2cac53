"""Whatever is done, by whom and in what order, the books balance and every promise holds.

MARKETMIX_HISTORIES sets how many histories are played for each kind of market and maker.
"""

import copy
import math
import os
import random

import numpy as np
import pytest
from pytest import approx  # noqa: PT013

import marketmix as mm
from marketmix._plugins import REGISTRY

HISTORIES, STEPS = int(os.environ.get("MARKETMIX_HISTORIES", "2")), 50
MAKERS = [
    name
    for family in ("entropy", "maker")
    for name, entry in REGISTRY.entries(family).items()
    if entry.source == "built in"
] + ["tsallis(alpha=3)"]
VARIABLES = {"x": [0, 1], "y": [0, 1, 2], "z": [0, 1]}
KINDS = {
    "binary": lambda *given, **options: mm.Market(2, *given, **options),
    "plain": lambda *given, **options: mm.Market(3, *given, **options),
    "joint": lambda *given, **options: mm.Market(VARIABLES, *given, **options),
    "range": lambda *given, **options: mm.Market.over(range(5), *given, **options),
}
FRICTIONS = [{}, {}, {"fee": 0.02}, {"fee": 0.02, "tick": 0.01}]
BUDGETS = {"poor": 0.0, "modest": 5.0, "rich": 500.0}
STRANGERS = [None, "Rich"]
ROUNDING = 1e-7


def figures(market):
    """Everything that a market shows and that can change, as arrays."""
    maker, ledger = market.maker, market.ledger._columns()
    return [
        [market.cash, market.fees, market.liquidity, market.is_closed, market.is_settled],
        market.prices,
        market.worst_case_losses,
        *maker.profits.values(),
        *([each.cash, each.deposit or 0, *each.position] for each in market.accounts.values()),
        *([order.number, order.remaining] for order in market.orders),
        [ledger[name].sum() for name in ("paid", "deposit")],
    ]


def state(market):
    return np.concatenate([*figures(market), [len(market.ledger)]]).tobytes()


def outcome_of(market, method, arguments, keywords):
    """What a call returns, or the error with which it is refused."""
    try:
        return getattr(market, method)(*arguments, **keywords)
    except mm.ConvergenceError:
        raise
    except mm.MarketmixError as error:
        return error


class History:
    """Makes random calls on a market, and on a twin that is now and then loaded from its file."""

    def __init__(self, kind, maker, seed, path):
        self.kind, self.random, self.path = kind, random.Random(f"{kind} {maker} {seed}"), path
        providers = self.random.choice([None, {"rich": 1, "founder": 2}])
        self.market = KINDS[kind](maker, subsidy=20, providers=providers, **self.pick(*FRICTIONS))
        self.founders, self.placed, self.done = list(providers or [None]), {}, set()
        self.money = sum(BUDGETS.values())  # all that has come in, less all that has gone out
        for name, cash in (BUDGETS | {"unlimited": math.inf}).items():
            self.market.open_account(name, cash)
        self.save_and_load()

    def play(self):
        actions = [self.buy_or_sell, self.place] * 4 + [self.trade, self.trade_to, self.trade_many]
        actions += [self.cancel, self.provide, self.change_the_opening_stake, self.change_outcomes]
        actions += [self.deposit, self.withdraw, self.redeem, self.close, self.save_and_load]
        actions += [self.trade_through_a_tie, self.move_prices_with_no_liquidity]
        for _ in range(STEPS):
            if self.market.is_settled:
                break
            self.pick(*actions)()
            if self.market.is_closed and self.random.random() < 0.4:
                self.attempt("reopen")
        self.check_every_ending()
        self.attempt(*self.pick(["void"], ["settle", self.pick(*self.live())]))
        self.withdraw()
        self.save_and_load()

    def attempt(self, method, *arguments, **keywords):
        """Make a call and check the books. Returns None if it is refused."""
        before = state(self.market)
        result = outcome_of(self.market, method, arguments, keywords)
        if keywords.get("quote") or isinstance(result, Exception):
            assert state(self.market) == before
        if not keywords.get("quote"):
            assert type(outcome_of(self.twin, method, arguments, keywords)) is type(result)
            for ours, twins in zip(figures(self.market), figures(self.twin), strict=True):
                assert np.abs(np.subtract(ours, twins)).max() <= 10 * ROUNDING
        if isinstance(result, Exception):
            return None
        self.done.add(method)
        assert keywords.get("trader", "") not in STRANGERS
        assert keywords.get("provider", "") not in STRANGERS
        if method == "place":
            self.placed[result.number] = result
        elif method == "deposit":
            self.money += keywords["amount"]
        elif method == "withdraw":
            self.money -= result
        self.check_that_money_and_shares_are_conserved()
        self.check_that_budgets_cover_any_orders_being_filled()
        self.check_that_no_order_is_crossed_or_filled_past_its_limit()
        return result

    def fill(self, method, *arguments, **keywords):
        keywords["trader"] = self.trader()
        quoted = self.attempt(method, *arguments, **keywords, quote=True)
        assert (filled := self.attempt(method, *arguments, **keywords)) == quoted
        assert filled is None or (filled.fee >= -ROUNDING and not self.market.is_closed)

    # What is chosen

    def pick(self, *choices):
        return self.random.choice(choices)

    def trader(self):
        return self.pick(*[*BUDGETS, "rich", "unlimited", "unlimited"] * 3, "founder", *STRANGERS)

    def size(self):
        return self.pick(5.0, 20.0, self.random.uniform(0, 50), 10 ** self.random.uniform(-9, 3))

    def outcome(self):
        return self.pick(*self.market.outcomes)

    def live(self):
        shares = zip(self.market.outcomes, self.market.shares, strict=True)
        return [outcome for outcome, each in shares if each > -math.inf]

    def price(self, outcome):
        """Often a round one, which ties with others, or one near the maker's."""
        near = min(max(self.market.price(outcome) * self.random.uniform(0.7, 1.3), 0.001), 0.999)
        return self.pick(
            near, near, self.random.uniform(0.001, 0.999), self.pick(*range(1, 9)) / 10
        )

    def value(self):
        variable = self.pick(*VARIABLES)
        return {variable: self.pick(*VARIABLES[variable])}

    def event(self):
        if self.kind == "joint":
            return self.pick(self.outcome(), self.value(), self.value() | self.value())
        if self.kind == "range":
            return mm.between(*sorted(self.random.sample(range(5), 2)))
        return self.random.sample(self.market.outcomes, self.pick(1, 2))

    # What is done

    def buy_or_sell(self):
        size = {self.pick("shares", "amount"): self.size()}
        given = self.pick(None, None, self.event())
        self.fill(self.pick("buy", "sell"), self.event(), given=given, **size)

    def trade(self):
        self.fill("trade", [self.random.uniform(-20, 40) for _ in self.market.outcomes])

    def trade_to(self):
        self.fill("trade_to", self.event(), self.random.uniform(0.01, 0.99))

    def trade_many(self):
        outcomes = [self.outcome() for _ in range(self.pick(1, 4))]
        shares = [self.random.uniform(-30, 30) for _ in outcomes]
        self.attempt("trade_many", outcomes, shares, trader=self.trader())

    def place(self):
        outcome, shares = self.outcome(), self.pick(-1, 1) * self.size()
        self.attempt("place", outcome, shares, self.price(outcome), trader=self.trader())

    def trade_through_a_tie(self):
        """Offer one outcome at the price at which bids for all the others sell it too."""
        market, kept, live = self.market, 1 - self.market.fee, self.live()
        sold, *others = self.random.sample(live, len(live))
        bids = {each: 0.8 * market.price(each) / market.prices.sum() for each in others}
        self.attempt("place", sold, -20, (1 - sum(bids.values())) * kept, trader="unlimited")
        for outcome, price in bids.items():
            self.attempt("place", outcome, 20, price / kept, trader="rich")
        self.save_and_load()
        self.attempt("trade_to", sold, 0.99 - sum(bids.values()), trader="unlimited")
        self.attempt("buy", sold, 15, trader="unlimited")

    def cancel(self):
        self.attempt("cancel", self.pick(1, *self.placed))

    def provide(self):
        prices, has_liquidity = self.market.prices, self.market.liquidity
        self.attempt("add_liquidity", self.random.uniform(0.1, 100), provider=self.trader())
        self.attempt("remove_liquidity", self.pick(0, 0.3, 1), self.trader())
        assert not has_liquidity or self.market.prices == approx(prices, abs=ROUNDING)

    def change_the_opening_stake(self):
        self.attempt("remove_liquidity", self.pick(0.5, 1), self.pick(*self.founders))
        self.attempt("set_liquidity", self.pick(None, self.random.uniform(0.5, 500)))

    def move_prices_with_no_liquidity(self):
        outcome = self.outcome()
        self.attempt("place", outcome, -5, self.market.price(outcome) + 0.02, trader="unlimited")
        for provider in self.market.maker.stakes:
            self.attempt("remove_liquidity", 1, provider)
        self.attempt("retire", self.outcome())
        self.attempt("add_liquidity", 20, provider=self.trader())
        self.attempt("set_liquidity", self.pick(None, 30))

    def change_outcomes(self):
        outcome, share = self.outcome(), self.random.uniform(0.1, 0.9)
        if share < 0.3:
            self.attempt("retire", outcome)
        elif self.kind == "joint":
            self.settle_a_variable()
        else:
            self.attempt("split", outcome, {outcome: share, len(self.market.outcomes): 1 - share})

    def settle_a_variable(self):
        """Nobody's worth changes in any outcome that is left, unless an order is filled."""
        market = self.market
        accounts, profits, worst = market.accounts, market.maker.profits, market.worst_case_losses
        had_orders = bool(market.orders)
        payments = self.attempt("settle", self.value())
        if payments is None or market.is_settled:
            return
        self.done.add("settle a variable")
        is_live = market.shares > -math.inf
        assert (market.worst_case_losses <= worst + ROUNDING)[is_live].all()
        for name, before in {} if had_orders else accounts.items():
            after = market.account(name)
            assert after.cash - before.cash == approx(payments[name], abs=ROUNDING)
            if name not in profits:  # a provider is also paid the reserves that are freed
                change = (after.cash + after.position) - (before.cash + before.position)
                assert change[is_live] == approx(0, abs=ROUNDING)
        for name, before in {} if had_orders else profits.items():
            assert market.maker.profits[name][is_live] == approx(before[is_live], abs=ROUNDING)

    def deposit(self):
        self.attempt("deposit", trader=self.pick("Rich", *BUDGETS, "unlimited"), amount=self.size())

    def withdraw(self):
        self.attempt("withdraw", self.pick(*self.market.accounts), self.pick(None, self.size()))

    def redeem(self):
        market, trader = self.market, self.pick(*self.market.accounts)
        self.attempt("trade", [self.size()] * len(market.outcomes), trader)
        prices, fees = market.prices, market.fees
        self.attempt("redeem", trader, self.pick(None, self.size()))
        assert (market.fees, *market.prices) == approx((fees, *prices), abs=1e-9)

    def close(self):
        self.attempt("close")

    def save_and_load(self):
        self.path.unlink(missing_ok=True)
        self.market.save(self.path)
        self.twin = mm.Market.load(self.path)
        assert state(self.twin) == state(self.market)
        assert self.twin.ledger.to_json() == self.market.ledger.to_json()

    # What must hold

    def check_that_money_and_shares_are_conserved(self):
        market, accounts = self.market, self.market.accounts
        cash = sum(account.cash for account in accounts.values())
        assert abs(cash + market.cash - self.money) <= ROUNDING
        ledger = market.ledger._columns()
        assert abs(sum(BUDGETS.values()) + ledger["deposit"].sum() - self.money) <= ROUNDING
        if not market.is_settled:
            held = sum(account.position for account in accounts.values())
            assert np.abs(held - market.outstanding).max() <= ROUNDING
            assert abs(ledger["paid"].sum() - market.cash) <= ROUNDING

    def check_that_budgets_cover_any_orders_being_filled(self):
        market = self.market
        worth = {name: each.cash + each.position for name, each in market.accounts.items()}
        for order in market.orders:
            pays = np.array([each == order.outcome for each in market.outcomes])
            worth[order.trader] += np.minimum(order.remaining * (pays - order.price), 0)
        for name in worth.keys() - {"unlimited", None}:
            assert worth[name][market.shares > -math.inf].min() >= -1e-9

    def check_that_no_order_is_crossed_or_filled_past_its_limit(self):
        market, kept = self.market, 1 - self.market.fee
        assert not (market.is_closed and market.orders)
        markup, bids, offers = market.prices.sum() - 1, {}, {}
        slack, reserves = ROUNDING, market.maker.reserves
        if market.entropy.name == "product":  # its prices jump by this much, as the manual says
            slack += 1e-16 * reserves.max() / max(reserves.min(), 1e-99) * (len(self.live()) > 1)
        for order in market.orders if market.liquidity else []:  # with none, nothing trades
            outcome, price = order.outcome, market.price(order.outcome)
            if order.shares > 0:
                bids[outcome] = max(bids.get(outcome, 0), order.price * kept)
                assert bids[outcome] <= price + slack
            else:
                offers[outcome] = min(offers.get(outcome, 2), order.price / kept)
                assert offers[outcome] >= price - markup - slack
            assert bids.get(outcome, 0) <= offers.get(outcome, 2) + ROUNDING
        assert sum(bids.values()) <= 1 + ROUNDING or len(bids) < len(self.live())
        ledger = market.ledger._columns()
        for number, shares, paid in zip(*map(ledger.get, ("order", "shares", "paid")), strict=True):
            assert number is None or paid <= shares * self.placed[number].price + ROUNDING

    def check_every_ending(self):
        """Money is conserved, and budgets and the worst case hold, whatever wins."""
        is_live = self.market.shares > -math.inf
        for ending in [] if self.market.is_settled else [*self.live(), is_live / is_live.sum()]:
            market = copy.deepcopy(self.market)
            market.settle(ending)
            cash = {name: account.cash for name, account in market.accounts.items()}
            assert sum(cash.values()) + market.profit == approx(self.money, abs=ROUNDING)
            assert min(map(cash.get, BUDGETS)) >= 0
            assert market.fees - market.profit <= market.worst_case_loss + ROUNDING


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(HISTORIES))
def test_any_sequence_of_calls_keeps_the_books(seed, kind, maker, tmp_path):
    History(kind, maker, seed, tmp_path / "market.json").play()


@pytest.mark.parametrize(("maker", "seed"), [("ls_lmsr", 6), ("renyi", 19)])
def test_histories_whose_many_tied_orders_are_slow_to_match(maker, seed, tmp_path):
    History("joint", maker, seed, tmp_path / "market.json").play()


def test_the_histories_carry_out_every_action(tmp_path):
    left = {"buy", "sell", "trade", "trade_to", "trade_many", "place", "cancel", "add_liquidity"}
    left |= {"remove_liquidity", "set_liquidity", "retire", "split", "deposit", "withdraw"}
    left |= {"redeem", "close", "reopen", "settle a variable", "settle", "void"}
    for seed in range(5):
        for kind in ("plain", "joint") if left else ():
            history = History(kind, "shannon", seed, tmp_path / "market.json")
            history.play()
            left -= history.done
    assert not left
