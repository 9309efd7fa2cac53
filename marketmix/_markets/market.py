"""`Market`: a maker's life from opening to settlement."""

import math
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np

from marketmix._arrays import Floats
from marketmix._atomic import FilePath
from marketmix._contracts.space import Space
from marketmix._convex.curve import bundle_cost, refresh
from marketmix._display.result import Chart, Result, Section, Table
from marketmix._display.text import counted, figure
from marketmix._errors import MarketmixError, unknown
from marketmix._markets.book import Book, pay_out
from marketmix._markets.checks import distribution, positive, scale
from marketmix._markets.counter import Counter
from marketmix._markets.history import Era, price_history
from marketmix._markets.ledger import Account
from marketmix._markets.opening import Maker, entropy_only, exposures, opening_curve
from marketmix._plots import captions, markets
from marketmix._plots.canvas import COLOURS, Axes
from marketmix._plugins import resolve

_OUTCOMES_SHOWN = 20


class Market(Counter, Result):
    """A market maker with cost C(q) = b·Φ*(q/b). A share pays 1 if its outcome wins.

    `outcomes` is a list of labels or a count, and `entropy` an entropy or a cost function. Give
    the `liquidity` b (100 by default), or the `subsidy` that is to be the worst-case loss. It
    opens at q = 0, or at `prices`, or at q = `shares`, where minus infinity retires an outcome.
    The `fee` is a share of what a buyer pays and of what a sale brings in. Payments are rounded
    to a `tick` in the maker's favour.

    >>> market = Market(["yes", "no"], entropy="shannon", liquidity=100)
    >>> round(market.buy("yes", shares=10, trader="ann"), 4), market.prices.round(3)
    (5.1249, array([0.525, 0.475]))
    >>> market.settle("yes"), round(market.profit, 4), round(market.worst_case_loss, 4)
    ({'ann': 10.0}, -4.8751, 69.3147)
    """

    def __init__(
        self,
        outcomes: int | Iterable[Hashable],
        entropy: str | Maker = "shannon",
        liquidity: float | None = None,
        *,
        subsidy: float | None = None,
        prices: Any = None,
        shares: Any = None,
        fee: float = 0.0,
        tick: float | None = None,
    ) -> None:
        space = Space.of(() if outcomes is None else outcomes)
        fee = positive(fee, "fee", below=1, zero=True)
        tick = 0.0 if tick is None else scale(tick, "tick")
        self._maker: Maker = resolve(entropy, "entropy", "maker")
        self._curve = opening_curve(self._maker, space, liquidity, subsidy, prices, shares)
        super().__init__(space, Book(self._curve, fee, tick, accounts=2))
        self._opening_shares = self.shares
        self._worst_cases = exposures(self._maker, self._curve)
        self._liquidity_changed = False
        self._payout: Floats | None = None
        self._eras = [self._era()]

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        return self._space.outcomes

    @property
    def entropy(self) -> Maker:
        """The entropy, or the cost function."""
        return self._maker

    @property
    def liquidity(self) -> float:
        return self._curve.liquidity

    @property
    def liquidity_changed(self) -> bool:
        """Whether the liquidity has ever differed from the opening one."""
        return self._liquidity_changed

    @property
    def fee(self) -> float:
        return self._book.fee

    @property
    def tick(self) -> float | None:
        return self._book.tick or None

    @property
    def prices(self) -> Floats:
        """∇C(q)."""
        refresh(self._curve)
        return self._curve.prices.copy()

    @property
    def potential(self) -> float:
        """C(q)."""
        refresh(self._curve)
        shift = self.shares.max() if self._curve.sums_to_one else 0.0
        return float(shift + self.liquidity * self._curve.level)

    @property
    def shares(self) -> Floats:
        """q, in which minus infinity marks a retired outcome."""
        return self._curve.base + self._curve.sold

    @property
    def opening_shares(self) -> Floats:
        return self._opening_shares.copy()

    @property
    def outstanding(self) -> Floats:
        """The net shares that traders have bought, on which the maker pays out."""
        return self._curve.sold.copy()

    @property
    def worst_case_losses(self) -> Floats:
        """The most that the maker can lose, fees aside, if each outcome wins; 0 if retired."""
        return np.where(self._is_live, self._worst_cases, 0.0)

    @property
    def worst_case_loss(self) -> float:
        """The most that the maker can lose in all, whatever is traded and whatever wins."""
        return float(self._worst_cases[self._is_live].max())

    @property
    def cash(self) -> float:
        """What the maker has taken in, fees included, less what it has paid out."""
        return self._book.takings

    @property
    def fees(self) -> float:
        """What the maker has taken in fees and in rounding to ticks."""
        return self._book.fees

    @property
    def profit(self) -> float | None:
        """The maker's profit once it has settled; until then None."""
        return self.cash if self.is_settled else None

    @property
    def is_settled(self) -> bool:
        """Whether the market has been settled or voided."""
        return self._book.is_settled

    @property
    def payout(self) -> Floats | None:
        """What a share of each outcome paid; None while open, or if void."""
        return None if self._payout is None else self._payout.copy()

    @property
    def accounts(self) -> dict[Hashable, Account]:
        """Every trader's account, as it stands now."""
        return {trader: self.account(trader) for trader in self.ledger.numbers}

    def account(self, trader: Hashable) -> Account:
        """One trader's cash, position and deposit, as they stand now."""
        if (number := self.ledger.number(trader)) == len(self.ledger.deposits):
            raise unknown("trader", trader, self.ledger.numbers)
        return self.ledger.account(number)

    def open_account(self, trader: Hashable, cash: float) -> None:
        """Give a trader a budget: in no outcome may they come to owe more than they have."""
        self._require_open()
        if trader is None:
            raise MarketmixError("An account needs a name: None stands for trades that give none.")
        if self.ledger.number(trader) < len(self.ledger.deposits):
            raise MarketmixError(f"Trader {trader!r} already has an account, or has traded.")
        self.ledger.enrol(trader, positive(cash, "cash", zero=True))

    def set_liquidity(
        self, liquidity: float | None = None, *, subsidy: float | None = None
    ) -> None:
        """Change the liquidity, or restate the worst case as `subsidy`. Prices and books stay."""
        self._require_open()
        entropy_only(self._maker, "change of liquidity")
        if (liquidity is None) == (subsidy is None):
            raise MarketmixError("Give either a liquidity or a subsidy.")
        curve, ahead = self._curve, exposures(self._maker, self._curve)
        behind = self._worst_cases - ahead
        if subsidy is not None:
            lost = behind[self._is_live].max()
            if scale(subsidy, "subsidy") <= lost or not ahead.any():
                raise MarketmixError(
                    f"No liquidity makes the worst case {subsidy:g}: the trades so far already "
                    f"lose {lost:.10g} in some outcome."
                )
            liquidity = self.liquidity * ((subsidy - behind)[ahead > 0] / ahead[ahead > 0]).min()
        if (liquidity := scale(liquidity, "liquidity")) != self.liquidity:
            self._liquidity_changed = True
            self._move(liquidity * curve.point - curve.sold, liquidity)

    def retire(self, outcome: Any) -> float:
        """Rule out an outcome or event: its price becomes 0, and it can no longer win.

        No money moves. Returns the change in C(q), which is the cost of selling it without end.
        """
        self._require_open()
        entropy_only(self._maker, "retired outcomes")
        bundle = np.where(self._event(self._locate(outcome)) > 0, -math.inf, 0.0)
        base = self._curve.base + bundle
        if base.max() == -math.inf:
            raise MarketmixError("Some outcome must be able to win. To call it off, use void().")
        change = bundle_cost(self._curve, bundle, 1.0)
        self._move(base, self.liquidity)
        return change

    def settle(self, winner: Any) -> dict[Hashable, float]:
        """Pay out on a winner, or on a payout vector that sums to 1. Returns each trader's pay."""
        self._require_open()
        if self._is_label(winner):
            payout = self._event(int(self._space.encode(winner)))
        else:
            payout = distribution(winner, "payouts", self._space)
        if (is_barred := (payout > 0) & ~self._is_live).any():
            raise MarketmixError(
                f"{self.outcomes[is_barred.argmax()]!r} is retired: it cannot win."
            )
        payments = self._book.positions @ payout
        pay_out(self._book, payout)
        self._payout = payout
        return self._close(payments)

    def void(self) -> dict[Hashable, float]:
        """Call the market off and reverse every payment, fees included. Returns the refunds."""
        self._require_open()
        book, deposits = self._book, [deposit or 0.0 for deposit in self.ledger.deposits]
        refunds = deposits - book.cash[: len(deposits)]
        book.cash[: len(deposits)], book.positions[:], book.shortest[:] = deposits, 0.0, 0.0
        book.takings = book.fees = 0.0
        return self._close(refunds)

    def save(self, path: FilePath) -> None:
        """Write the market and its ledger as versioned JSON, atomically."""
        from marketmix._markets.saving import save

        save(self, path)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read a saved market. A file whose books do not balance is refused."""
        from marketmix._markets.saving import load

        return load(cls, path)

    def plot_prices(self, ax: "Axes | None" = None) -> Axes:
        """Plot the prices after each trade, for the outcomes that are dearest or most traded."""
        entries, count = self.ledger.entries(), len(self.outcomes)
        volume = np.bincount(entries[:, 2].astype(np.int64), np.abs(entries[:, 3]), count)
        interest = self.prices + volume / (volume.sum() or 1.0)
        shown = np.sort(np.argsort(-interest, kind="stable")[: len(COLOURS)])
        past = price_history(self._maker, self._space, self._eras, entries, shown)
        labels = [self.outcomes[outcome] for outcome in shown]
        return markets.plot_prices(ax, labels, count - len(shown), *past)

    def charts(self) -> list[Chart]:
        return [Chart(self.plot_prices, captions.PRICES)]

    def columns(self) -> dict[str, Any]:
        return {
            "outcome": list(self.outcomes),
            "price": self.prices,
            "outstanding": self.outstanding,
            "worst_case_loss": self.worst_case_losses,
        }

    def to_json(self) -> dict[str, Any]:
        names = ("liquidity", "fee", "tick", "cash", "worst_case_loss", "is_settled", "profit")
        summary = {name: getattr(self, name) for name in names}
        return {"entropy": repr(self._maker), **summary, "outcomes": self.columns()}

    def sections(self) -> list[Section]:
        standing = f"The maker holds {figure(self.cash)}"
        if self.is_settled:
            ending = "Void" if self._payout is None else "Settled"
            standing = f"{ending}: the maker's profit is {figure(self.cash)}"
        rows = zip(*(column[:_OUTCOMES_SHOWN] for column in self.columns().values()), strict=True)
        hidden = len(self.outcomes) - _OUTCOMES_SHOWN
        return [
            f"{self._maker!r} market with liquidity {self.liquidity:.6g}, after "
            f"{counted(len(self.ledger), 'trade')}. {standing}, against a worst-case loss of "
            f"{figure(self.worst_case_loss)}.",
            Table(
                ["Outcome", "Price", "Shares sold", "Worst-case loss"],
                [[str(outcome), *map(figure, numbers)] for outcome, *numbers in rows],
                notes=[f"{counted(hidden, 'more outcome')}: use to_frame()."] if hidden > 0 else [],
            ),
        ]

    @property
    def _is_live(self) -> Any:
        return self._curve.base > -math.inf

    def _require_open(self) -> None:
        if self.is_settled:
            raise MarketmixError("The market is already settled, and can no longer change.")

    def _move(self, base: Floats, liquidity: float) -> None:
        """Move the curve without a trade, and restate the worst case by the change in exposure."""
        curve, before = self._curve, exposures(self._maker, self._curve)
        curve.base[:], curve.liquidity = base, liquidity
        curve.note_change(-1)
        self._worst_cases += exposures(self._maker, curve) - before
        if len(self._eras) > 1 and self._eras[-1].trades == len(self.ledger):
            self._eras.pop()  # nothing was traded at those prices
        self._eras.append(self._era())

    def _era(self) -> Era:
        return Era(len(self.ledger), self._curve.base.copy(), self.liquidity)

    def _close(self, payments: Floats) -> dict[Hashable, float]:
        self._book.is_settled = True
        return dict(zip(self.ledger.numbers, payments.tolist(), strict=False))
