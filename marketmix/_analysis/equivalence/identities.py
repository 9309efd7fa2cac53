"""The identities between the views, each measured round by round."""

from collections.abc import Hashable, Iterator
from functools import cached_property

import attrs
import numpy as np

from marketmix._analysis.equivalence.argmin import minimise, objective
from marketmix._analysis.equivalence.views import (
    BayesView,
    EngineView,
    KellyView,
    LendingMarketView,
    MarketView,
    SlicedEngineView,
)
from marketmix._arrays import Array, Floats
from marketmix._contracts.rule import Guarantee
from marketmix._engine.bounds import guarantee
from marketmix._read_only import ReadOnly
from marketmix._report.text import counted
from marketmix.adapters._dual import SMALLEST_WEIGHT
from marketmix.adapters._kelly import logarithm

DIRECT = "The GAA and a direct solution"
KELLY_BAYES = "Kelly bettors and Bayes's rule"

# Far above rounding, and far below any difference that a wrong formula makes.
_EXACT_TOLERANCE = 1e-8
# For whatever rests on a numerical minimiser, which has half the digits of a closed form.
_SOLVED_TOLERANCE = 1e-6
# The share of a running total that rounding can take up, over a million rounds.
_DRIFT = 2e-13
# Two weight vectors whose objectives are this close are both minimisers, for all a solver can tell.
_SAME_OBJECTIVE = 1e-13
# Below this a solver's price has too few digits for a score, such as its logarithm, to be taken.
_SMALLEST_SCORED_PRICE = 1e-6
# Direct solutions share this many operations a step, within these counts of rounds.
_SOLVING_WORK, _FEWEST_SOLVED, _MOST_SOLVED = 100_000, 3, 200


@attrs.frozen(eq=False, slots=False)
class Check(ReadOnly):
    """One identity: its `differences` by round, NaN where untested, and any `reason` to differ.

    A difference is relative to the size of the figures, once that is above 1.
    """

    views: str
    identity: str | None = None  # None stands for all between these views
    differences: Floats | None = attrs.field(default=None, repr=False)
    tolerance: float | None = None
    reason: str | None = None
    round: Hashable = None  # where the difference is largest

    @property
    def rounds_compared(self) -> int:
        return 0 if self.differences is None else int((~np.isnan(self.differences)).sum())

    @property
    def largest_difference(self) -> float | None:
        if self.differences is None or not self.rounds_compared:
            return None
        return float(np.nanmax(self.differences))

    @property
    def equal(self) -> bool | None:
        """Whether it holds; None if it need not, or if no round could test it."""
        if self.largest_difference is None or self.tolerance is None:
            return None
        return self.largest_difference <= self.tolerance


def differences(tested: Floats, reference: Floats, unit: float = 1.0) -> Floats:
    """The largest in each round, over the entries that `reference` defines.

    A NaN in what is `tested` is an infinite difference, so that it cannot pass for agreement.
    """
    with np.errstate(invalid="ignore"):
        gaps = np.abs(tested - reference) / np.maximum(np.abs(reference), unit)
    gaps = np.where(tested == reference, 0.0, np.where(np.isnan(gaps), np.inf, gaps))
    gaps[np.isnan(reference)] = np.nan
    return np.asarray(np.fmax.reduce(gaps.reshape(len(gaps), -1), axis=1))


def _from_top(duals: Floats) -> Floats:
    """Dual vectors without the constant that no weight depends on."""
    with np.errstate(invalid="ignore"):
        return np.asarray(duals - duals.max(-1, keepdims=True))


class Identities:
    """Measures the identities of one game. Each public method yields those of a pair of views."""

    def __init__(self, engine: EngineView) -> None:
        self.engine, self.charges = engine, engine.charges
        self.entropy, _, self.eta = engine.recipe
        self.prior, self.origin = engine.prior, self.entropy.gradient(engine.prior)
        self.is_exact = self.entropy.bind(len(self.prior)).is_exact
        total = np.abs(self.charges).sum(0, where=np.isfinite(self.charges)).max()
        tolerance = _EXACT_TOLERANCE if self.is_exact else _SOLVED_TOLERANCE
        self.tolerance = max(tolerance, float(_DRIFT * self.eta * total))

    def gaa_and_market(self, market: MarketView) -> Iterator[Check]:
        pair, engine, unit = "The GAA and the market", self.engine, 1 / self.eta
        dual, shares = _from_top(engine.dual), _from_top(market.shares * self.eta)
        yield self._equate(pair, "weights = prices", engine.weights, market.weights)
        yield self._equate(pair, "dual vector = shares / b", dual, shares)
        yield self._equate(pair, "mix loss = -cost", engine.mix_loss, market.mix_loss, unit)
        yield self._equate(pair, "mix regret = maker's loss", self._mix_regret, market.losses, unit)
        worst_cases = self._worst_cases(market)
        yield self._bound(pair, "regret bound = worst case", engine.guarantee, worst_cases)

    def slices_and_market(
        self, sliced: SlicedEngineView, market: LendingMarketView
    ) -> Iterator[Check]:
        pair = "The GAA's free slices and a market of liquidity F/eta"
        yield self._equate(pair, "slices' weights = prices", sliced.weights, market.weights)
        earned = guarantee(
            sliced.rule, sliced.backtest.game, np.array([each.tally for each in sliced.players])
        )
        yield self._bound(pair, "slices' bound = worst case", earned, self._worst_cases(market))

    def gaa_and_bayes(self, bayes: BayesView) -> Iterator[Check]:
        pair, engine, posterior = "The GAA and Bayes's rule", self.engine, bayes.log_posterior
        dual = _from_top(engine.dual)
        yield self._equate(pair, "weights = posterior", engine.weights, bayes.weights)
        yield self._equate(pair, "dual vector = log posterior", dual, _from_top(posterior))
        yield self._equate(
            pair, "mix loss = -log evidence", engine.mix_loss, -bayes.log_predictions
        )
        yield self._equate(
            pair, "mix regret = log posterior/prior", self._mix_regret, self._log_ratio(bayes)
        )
        yield self._bound(
            pair, "regret bound = -log prior", engine.guarantee, -logarithm(self.prior)
        )

    def market_and_bayes(self, market: MarketView, bayes: BayesView) -> Iterator[Check]:
        pair = "The market and Bayes's rule"
        yield self._equate(pair, "prices = posterior", market.weights, bayes.weights)
        yield self._equate(pair, "cost = log evidence", market.cost, bayes.log_evidence)
        yield self._equate(
            pair, "maker's loss = log posterior/prior", market.losses, self._log_ratio(bayes)
        )
        surprise = -logarithm(self.prior)
        yield self._at_start(pair, "worst case = -log prior", self._worst_cases(market), surprise)

    def kelly_and_bayes(self, kelly: KellyView, bayes: BayesView) -> Iterator[Check]:
        pair, predictions = KELLY_BAYES, np.exp(bayes.log_predictions)
        yield self._equate(pair, "wealth shares = posterior", kelly.weights, bayes.weights)
        yield self._equate(pair, "clearing prices = prediction", kelly.prices, predictions)

    def market_and_scoring_rule(self, market: MarketView) -> Iterator[Check]:
        least = SMALLEST_WEIGHT if self.is_exact else _SMALLEST_SCORED_PRICE
        is_inside = (market.before > least) & (market.after > least)
        traded, gains = is_inside.any(-1), market.blank(len(self.prior))
        if traded.any():
            old, new = (self.entropy.proper_loss(p[traded]) for p in (market.before, market.after))
            with np.errstate(invalid="ignore"):
                gains[traded] = (old - new) / self.eta
        profits = -self.charges - market.cost[:, None]
        yield self._equate(
            "The market and its scoring rule",
            "trader's profit = fall in loss",
            profits,
            np.where(is_inside, gains, np.nan),
            1 / self.eta,
        )

    def gaa_and_argmin(self, greedy: EngineView | None) -> Iterator[Check]:
        """The engine against minimisers that use only the entropy's value and gradient.

        `greedy` is given if the entropy is not steep, which is when (12) and (13) can part.
        """
        engine = self.engine
        rounds = self._sample(engine.is_learnt)
        targets = self.origin - self.eta * self._charged_so_far()[rounds]
        yield self._solved("weights = argmin from the prior", engine, rounds, targets)
        is_zero = (engine.dual > -np.inf) & (engine.before < SMALLEST_WEIGHT)
        if greedy is None:  # a weight that has only underflowed matters only if it comes back
            is_zero &= engine.after > _EXACT_TOLERANCE
        from_zero = np.asarray(is_zero.any(-1))
        yield self._one_step("update = one-step argmin", engine, engine.is_learnt & ~from_zero)
        if greedy is None:
            return
        yield self._one_step("greedy update = one-step argmin", greedy, greedy.is_learnt)
        if from_zero.any():
            yield attrs.evolve(
                self._one_step("update from 0 = one-step argmin", engine, from_zero),
                tolerance=None,
                reason=f"{counted(int(from_zero.sum()), 'round')} began with a weight at 0, whose "
                "depth the argmin forgets but the GAA and the market keep",
            )

    def _one_step(self, identity: str, view: EngineView, is_eligible: Array) -> Check:
        """(12) is the minimum for t = ∇Φ(μ) − ηα."""
        rounds = self._sample(is_eligible)
        targets = -self.eta * view.charges[rounds]
        if len(rounds):
            targets += self.entropy.gradient(view.before[rounds])
        targets[view.dual[rounds] == -np.inf] = -np.inf  # who is ruled out stays out
        return self._solved(identity, view, rounds, targets)

    def _charged_so_far(self) -> Floats:
        """Σα after each round's outcome, over the rounds of its series in the order learnt."""
        totals = np.zeros_like(self.charges)
        for events in self.engine.backtest.schedule.events:
            learnt = events[events % 2 == 1] // 2
            totals[learnt] = self.charges[learnt].cumsum(0)
        return totals

    @cached_property
    def _mix_regret(self) -> Floats:
        """Total mix loss less each expert's loss, which telescopes to [v − Φ*(v)]/η from v₀."""
        dual, regret = self.engine.dual, self.engine.blank(len(self.prior))
        if (is_learnt := self.engine.is_learnt).any():
            duals = _from_top(np.vstack([self.origin, dual[is_learnt]]))
            standings = duals - self.entropy.conjugate(duals)[:, None]
            start = np.where(self.origin > -np.inf, standings[0], 0.0)
            regret[is_learnt] = (standings[1:] - start) / self.eta
        return regret

    def _log_ratio(self, bayes: BayesView) -> Floats:
        return bayes.log_posterior - np.log(np.where(self.prior > 0, self.prior, np.nan))

    def _worst_cases(self, market: MarketView | LendingMarketView) -> Floats:
        """Infinite for a security that was retired from the start, as its bound is."""
        return np.where(self.origin > -np.inf, market.worst_cases, np.inf)

    def _sample(self, is_eligible: Array) -> Array:
        """Evenly spaced rounds, with the first and the last."""
        rounds = np.flatnonzero(is_eligible)
        work = len(self.prior) ** (2 if self.entropy.supplies("gradient") else 3)
        most = np.clip(_SOLVING_WORK // work, _FEWEST_SOLVED, _MOST_SOLVED)
        return np.take(rounds, np.linspace(0, len(rounds) - 1, min(most, len(rounds)), dtype=int))

    def _solved(self, identity: str, view: EngineView, rounds: Array, targets: Floats) -> Check:
        tested, solutions = view.after[rounds], view.blank(len(self.prior))
        tolerance = max(self.tolerance, _SOLVED_TOLERANCE)
        if len(rounds):
            found = minimise(self.entropy, targets)
            theirs, ours = (objective(self.entropy, targets, each) for each in (tested, found))
            # Where the objective is flat there are many minimisers, and the round tests nothing.
            is_tied = (theirs <= ours + _SAME_OBJECTIVE) & np.isclose(tested.sum(-1), 1, 1e-12, 0)
            found[is_tied & (np.abs(tested - found).max(-1) > tolerance)] = np.nan
            solutions[rounds] = found
        return self._check(DIRECT, identity, differences(view.after, solutions), tolerance)

    def _bound(self, pair: str, identity: str, earned: Guarantee, reference: Floats) -> Check:
        if earned.bound is None:
            return Check(pair, identity, reason=earned.reason)
        return self._at_start(pair, identity, earned.bound, reference)

    def _at_start(self, pair: str, identity: str, tested: Floats, reference: Floats) -> Check:
        gaps = self.engine.blank()
        gaps[0] = differences(tested[None], reference[None], 1 / self.eta)[0]
        return self._check(pair, identity, gaps, self.tolerance)

    def _equate(
        self, pair: str, identity: str, tested: Floats, reference: Floats, unit: float = 1.0
    ) -> Check:
        return self._check(pair, identity, differences(tested, reference, unit), self.tolerance)

    def _check(self, pair: str, identity: str, gaps: Floats, tolerance: float) -> Check:
        if np.isnan(gaps).all():
            return Check(pair, identity, reason="no round could test it")
        worst = self.engine.forecasts.rounds[[np.nanargmax(gaps)]].tolist()[0]
        return Check(pair, identity, gaps, tolerance, round=worst)
