"""`Funding`: the calls that change the maker's reserves without a trade.

Each stake owns its part of every reserve. Whatever a call adds to that part, its provider pays for,
and whatever it takes away, they are paid. The opening providers do so outside the books, which
changes the worst case. All others do so through their accounts, in shares.
"""

import math
import reprlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from marketmix._arrays import Floats, Integers
from marketmix._books.book import BUNDLE, LIQUIDITY
from marketmix._books.fill import complete
from marketmix._books.placing import fill_crossed, requeue_from
from marketmix._books.posting import withdraw
from marketmix._books.queues import STATED
from marketmix._contracts.amounts import distribution, scale, share_of_one
from marketmix._contracts.labels import labels, plain_label
from marketmix._convex.bundle import hold_shares, resize
from marketmix._convex.pricer import Pricer, bundle_cost, refresh, restart
from marketmix._errors import MarketmixError, unknown
from marketmix._locking import synchronised
from marketmix._markets.execution import Execution
from marketmix._markets.opening import (
    entropy_only,
    pricer_at,
    require_curved,
    require_prices,
)
from marketmix._markets.outcomes import Outcomes
from marketmix._markets.stakes import Stake, with_fees

# A part that all of q has in common is dropped if it is this many times the liquidity, and so
# would take digits from the prices.
_LARGEST_COMMON_PART = 1e3
# A reserve that changes by less than this share of the largest has only been rounded.
_ROUNDING = 1e-13


class Funding(Execution):
    @synchronised
    def add_liquidity(self, amount: float, provider: Hashable = None) -> Floats:
        """Pay for a stake in the maker. Prices stay. Returns the shares that the provider keeps.

        Every reserve grows by the same fraction. The amount covers that of the largest reserve, and
        what is left over on the other outcomes goes to the provider's account as shares.

        Parameters
        ----------
        amount
            What the provider pays.
        provider
            Who pays. A provider without an account has no budget.
        """
        self._require_open()
        amount, reserves = scale(amount, "amount"), self._unit_reserves
        if not reserves.any():
            raise MarketmixError("Only one outcome can still win, so there is nothing to fund.")
        account = self._accounts.number(provider)
        with self._changing(account):
            if not any(each[:2] == (provider, False) for each in self._stakes):
                self._stakes += (Stake(plain_label(provider), False, 0.0, 0.0, 0 * reserves),)
            added = amount / reserves.max()
            sizes = [x.liquidity + added * (x[:2] == (provider, False)) for x in self._stakes]
            shares = self._transfer(provider, amount * (reserves / reserves.max()), amount, 0.0)
            self._resize(sizes, reserves, outside=False)
        return shares

    @synchronised
    def remove_liquidity(self, fraction: float = 1.0, provider: Hashable = None) -> Floats:
        """Withdraw part of a stake. Prices stay. Returns the shares that the provider is paid.

        They get that part of every reserve as shares, and in cash all the fees that they have
        earned so far.

        Parameters
        ----------
        fraction
            How much of their stake to withdraw, above 0 and at most 1.
        provider
            Whose stake it is. None is the provider of a market that opened without `providers`.
        """
        self._require_open()
        fraction = share_of_one(fraction, "fraction")
        account = self._accounts.number(provider)
        if provider not in (owners := [each.provider for each in self._stakes if each.liquidity]):
            raise unknown("provider", provider, owners)
        with self._changing(account):
            stakes, reserves = with_fees(self._stakes, self.fees), self._unit_reserves
            own = [each for each in stakes if each.provider == provider]
            fees = max(sum(each.fees for each in own), 0.0)
            taken = fraction * sum(each.liquidity for each in own)
            shares = self._transfer(provider, -taken * reserves, 0.0, fees)
            self._stakes = tuple(
                x._replace(fees=0.0, returned=x.returned + x.fees) if x.provider == provider else x
                for x in stakes
            )
            sizes = [x.liquidity * (1 - fraction * (x.provider == provider)) for x in stakes]
            self._resize(sizes, reserves, outside=False)
        return shares

    @synchronised
    def set_liquidity(
        self, liquidity: float | None = None, *, subsidy: float | None = None
    ) -> None:
        """Change the liquidity, at the opening providers' expense. Prices and accounts stay.

        Parameters
        ----------
        liquidity
            The new liquidity b.
        subsidy
            In its place, the new worst-case loss, which counts the trades so far.
        """
        self._require_open()
        entropy_only(self._maker, "change of liquidity")
        if (liquidity is None) == (subsidy is None):
            raise MarketmixError("Give either a liquidity or a subsidy.")
        reserves = self._unit_reserves
        if subsidy is not None:
            behind = self._worst_cases - self.liquidity * reserves
            lost = behind[self._is_live].max()
            if scale(subsidy, "subsidy") <= lost or not reserves.any():
                raise MarketmixError(
                    f"No liquidity makes the worst case {subsidy:g}: trades and withdrawals have "
                    f"already cost {lost:.10g} in some outcome."
                )
            liquidity = ((subsidy - behind)[reserves > 0] / reserves[reserves > 0]).min()
        if (liquidity := scale(liquidity, "liquidity")) == self.liquidity:
            return
        sizes = np.array([each.liquidity for each in self._stakes])
        is_opening = np.array([each.is_opening for each in self._stakes])
        if liquidity < (others := sizes[~is_opening].sum()):
            raise MarketmixError(
                f"Later providers own {others:.10g} of the liquidity. Only they can withdraw it."
            )
        parts = sizes[is_opening] if sizes[is_opening].any() else np.ones(is_opening.sum())
        sizes[is_opening] = (liquidity - others) * (parts / parts.sum())
        with self._changing(0):
            self._resize(sizes.tolist(), reserves, outside=True)

    @synchronised
    def retire(self, outcome: Any) -> float:
        """Rule out an outcome or event: its price becomes 0, and it can no longer win.

        Its resting orders are cancelled, and nobody pays for the change. Returns the change in
        C(q), which is the cost of selling it without end.

        Parameters
        ----------
        outcome
            A label or an event.
        """
        self._require_open()
        entropy_only(self._maker, "retired outcomes")
        is_retired, pricer = self._outcomes.mask(self._outcomes.event(outcome)), self._pricer
        if not (self._is_live & ~is_retired).any():
            raise MarketmixError("Some outcome must be able to win. To call it off, use void().")
        self._require_tradable(self._is_live & ~is_retired)
        change = bundle_cost(pricer, np.where(is_retired, -math.inf, 0.0))
        with self._changing():
            before = np.where(is_retired, 0.0, self._unit_reserves)
            self._cancel_orders(is_retired)
            pricer.base[is_retired] = -math.inf
            restart(pricer)
            self._reshape(before)
        return change

    @synchronised
    def split(self, outcome: Any, parts: Any) -> None:
        """Divide an outcome into several. Whoever holds the old one holds as many of each part.

        Its resting orders are cancelled, and other prices stay. The maker has more to lose, so its
        worst case rises.

        Parameters
        ----------
        outcome
            The label to divide.
        parts
            A mapping from each part's label to its share of the old price. The old label may be
            among them. The new outcomes go at the end of the list.
        """
        self._require_open()
        maker, old = entropy_only(self._maker, "new outcomes"), self._outcomes
        if type(old) is not Outcomes:
            raise MarketmixError("Only an outcome in a plain list can be split.")
        at = old.encode(outcome)
        self._require_live(at, outcome)
        if not hasattr(parts, "keys") or len(parts) < 2:
            raise MarketmixError(
                f"Map two or more labels to their shares of 1, not {reprlib.repr(parts)}."
            )
        first, *added = sorted(dict(parts), key=lambda label: label != outcome)
        new = Outcomes(labels("outcomes", [*old.labels[:at], first, *old.labels[at + 1 :], *added]))
        sources = np.append(np.arange(old.width), np.full(len(added), at))
        prices, liquidity = self.prices[sources], self._pricer.liquidity
        fractions = distribution(parts, "shares of the price", Outcomes((first, *added)))
        prices[sources == at] *= fractions
        # Prices do not determine q where one is 0, so q moves by the change in the gradient.
        with np.errstate(all="ignore"):
            change = maker.gradient(prices) - maker.gradient(self.prices)[sources]
        if not np.isfinite(change[sources == at]).all():
            raise MarketmixError(
                f"A part of {outcome!r} would have price 0, so the maker could lose without limit."
            )
        change[~np.isfinite(change)] = 0.0
        shares = self._standing(1.0)[sources] + liquidity * change
        pricer = pricer_at(maker, liquidity, shares.copy())
        require_prices(maker, new, pricer, prices)
        with self._changing():
            before = self._unit_reserves[sources]
            self._cancel_orders(np.arange(old.width) == at)
            self._widen(new, pricer, sources)
            self._move_to(shares, liquidity)
            self._entries.begin(self._era())
            self._reshape(before)

    def _require_tradable(self, is_live: Any) -> None:
        require_curved(self._maker, is_live)

    def _cancel_orders(self, is_chosen: Any) -> None:
        orders = self._book.orders
        for order in np.flatnonzero(orders.is_resting & is_chosen[orders.outcomes]).tolist():
            withdraw(self._book, order)

    def _widen(self, outcomes: Outcomes, pricer: Pricer, sources: Integers) -> None:
        """Give each new outcome the holdings of the one that it came from."""
        book, old = self._book, self._pricer
        pricer.sold[:], pricer.residue[:] = old.sold[sources], old.residue[sources]
        positions, orders = book.positions[:, sources], book.orders
        book.fit_to(pricer)
        book.positions[:] = positions
        requeue_from(book, {name: getattr(orders, name)[1 : orders.placed + 1] for name in STATED})
        self._outcomes, self._worst_cases = outcomes, self._worst_cases[sources]
        self._opening_shares = self._opening_shares[sources]
        self._stakes = tuple(x._replace(returned=x.returned[sources]) for x in self._stakes)

    def _reshape(self, before: Floats) -> None:
        """Settle with the providers for a change in the reserves of each unit of liquidity.

        Later providers cannot be made to pay more, so their stakes shrink to what they still cover.
        """
        after = self._unit_reserves
        kept = min((before[after > 0] / after[after > 0]).min(initial=1.0), 1.0)
        sizes = [x.liquidity * (1.0 if x.is_opening else kept) for x in self._stakes]
        for stake, size in zip(self._stakes, sizes, strict=True):
            if not stake.is_opening and stake.liquidity:
                change = np.minimum(size * after - stake.liquidity * before, 0.0)
                self._transfer(stake.provider, change, 0.0, 0.0)
        self._resize(sizes, before, outside=True)
        if self._book.orders.count and not self._book.is_closed:
            self._entries.make_room(self._book.orders.count + 2)
            fill_crossed(self._book)

    def _transfer(self, provider: Hashable, change: Floats, paid: float, fees: float) -> Floats:
        """Book a provider's payment, and as shares all of it that does not go into the reserves.

        Prices stay: the maker's q is the same afterwards.
        """
        book, pricer = self._book, self._pricer
        shares = np.where(self._is_live, paid - change, 0.0)
        shares[shares <= _ROUNDING * np.abs(change).max()] = 0.0
        account, standing = self._accounts.number(provider), self._standing(1.0)
        if account == len(self._accounts.numbers):
            self._accounts.enrol(provider)
        hold_shares(book.request, shares)
        resize(book.request, 1.0)
        book.fill_count, book.sets = 0, 0.0
        self._make_room(BUNDLE)
        if result := complete(book, account, BUNDLE, 1.0, paid, paid - fees, LIQUIDITY, True)[0]:
            raise self._refusal(result, provider, paid, math.inf)
        self._move_to(standing, pricer.liquidity)
        return shares

    def _resize(self, sizes: Sequence[float], before: Floats, *, outside: bool) -> None:
        """Give the stakes these sizes. `before` is what a unit of them held in reserve."""
        pricer, after, was = self._pricer, self._unit_reserves, self.liquidity
        stakes = list(with_fees(self._stakes, self.fees))
        for at, (stake, size) in enumerate(zip(stakes, sizes, strict=True)):
            change = size * after - stake.liquidity * before
            stakes[at] = stake._replace(liquidity=float(size), returned=stake.returned - change)
            if outside and stake.is_opening:
                self._worst_cases = self._worst_cases + change
        is_resized = [each.liquidity for each in self._stakes] != list(sizes)
        self._stakes, self._book.is_closed = tuple(stakes), not any(sizes)
        if is_resized and any(sizes):
            liquidity = scale(math.fsum(sizes), "The liquidity that is left")
            self._move_to(self._standing(liquidity / pricer.liquidity), liquidity)
        self._liquidity_changed |= self.liquidity != was
        self._entries.begin(self._era())

    def _standing(self, factor: float) -> Floats:
        """A multiple of q."""
        pricer = self._pricer
        refresh(pricer)
        common = self.shares.max() if pricer.sums_to_one else 0.0
        is_kept = abs(common) < _LARGEST_COMMON_PART * pricer.liquidity
        return factor * (pricer.point * pricer.liquidity + common * is_kept)

    def _move_to(self, shares: Floats, liquidity: float) -> None:
        """Set q and b, and leave the shares sold as they are."""
        pricer, matcher = self._pricer, self._book.matcher
        is_live = shares > -math.inf
        pricer.base[:], pricer.liquidity = shares - pricer.residue - pricer.sold, liquidity
        lost = shares[is_live] - (pricer.base[is_live] + pricer.sold[is_live])
        pricer.residue[is_live] = lost
        restart(pricer)
        matcher.room_below = matcher.room_above = 0.0
