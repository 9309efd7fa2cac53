"""The conjugate of any smooth convex formula, by Newton's method on many dual vectors at once."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._compiled import unchecked
from marketmix._derive.faults import find_kink, flatness_error, roughness_error
from marketmix._derive.formula import (
    LARGE_SIZE,
    PRICE_TOLERANCE,
    Formula,
    ignore_float_errors,
    scattered,
)
from marketmix._derive.newton_step import (
    EMPTY,
    FACTORS,
    Stepper,
    factorise,
    first_ill_conditioned,
    move,
    probe_each,
    propose,
    response,
    subtract_misfits,
    write_probes,
)
from marketmix._errors import ConvergenceError

_MOST_STEPS, _MOST_HALVINGS = 200, 40
# Long steps that each seem to help can go round in a circle. After this many steps, only one in
# each run may be longer than 1.
_PATIENCE, _DAMPED_RUN = 40, 10
# For exact slopes and for differences: the step that measures curvature, and the error to leave.
_PROBE = {True: 5e-8, False: 1e-5}
_TOLERANCE = {True: 2e-13, False: 1e-11}
# Where rounding stops all progress, prices are accepted if they would move less than this and
# each step that can be measured is below that.
_STALLED_MOVE, _STALLED_STEP = {True: 2e-8, False: 2e-7}, 1e-3
# Besides their rounding, differences miss a high norm's slopes by up to this share of the largest.
_TRUNCATION = 2e-8
# Weights below this are distorted by their neighbours on the least weight, so they need not settle.
_NEARLY_LEAST = 1e-250
# A gain in the objective below this share of it is rounding.
_ROUNDING = 1e-13
# A Jacobian is reused until the steps since it was measured add up to this.
_STILL_FRESH = 2e-3
# Curvature is taken to be diagonal plus rank one if that predicts it this well.
_RANK_ONE = {True: 1e-3, False: 1e-2}
# Powers are measured for this many weights, and for the rest only if they differ by more than that.
_MOST_SAMPLED, _SAME_POWER = 256, 0.01
# Beyond this size, a retry with the whole Jacobian would take minutes.
_MOST_DENSE = 1000
# An earlier solution is a good start if no dual coordinate has moved more than this, in asinh.
_NEARBY = 2.0


class SlopeProfile(NamedTuple):
    """What is learnt once about a formula; see `Stepper`."""

    powers: Floats
    centre: Floats  # the slopes at the uniform point
    scale: float
    is_rank_one: bool
    bends: Floats  # 0 for a weight in which the formula is linear, and otherwise 1


@ignore_float_errors
def profile_of(formula: Formula) -> SlopeProfile:
    """Measure how a formula's slopes vary, overall and near a zero weight."""
    size = formula.size
    columns = np.linspace(0, size - 1, min(size, _MOST_SAMPLED)).astype(int)
    powers, scale, is_linear = _powers_and_scale(formula, columns)
    bends = np.ones(size)
    bends[columns[is_linear]] = 0.0
    if len(columns) < size:
        is_alike = np.ptp(powers) < _SAME_POWER
        powers = (
            np.full(size, powers[0]) if is_alike else _powers_and_scale(formula, np.arange(size))[0]
        )
    centre = formula.slopes(np.full((1, size), 1 / size))[0].copy()
    shape = SlopeProfile(powers, centre, scale, True, bends)
    is_worth_trying = size >= (LARGE_SIZE if formula.closed_gradient else 4)
    return shape._replace(is_rank_one=is_worth_trying and Newton(formula, shape).proves_rank_one())


def _powers_and_scale(formula: Formula, columns: Integers) -> tuple[Floats, float, Array]:
    size = formula.size
    high, low, *edge = (
        formula.partials(
            np.full((1, size), 1 / size), 0 * columns, columns, np.full(len(columns), weight)
        )
        for weight in (0.9, 0.1 / size, 1e-6, 1e-8, 1e-10)
    )
    powers = np.nan_to_num(np.log((edge[0] - edge[1]) / (edge[1] - edge[2])) / np.log(100), nan=1)
    powers = np.select([powers < _SAME_POWER, powers > 0.95], [0.0, 1.0], powers)
    scale = float(np.abs(high - low).mean() / np.log(9 * size)) or 1.0
    return powers, scale, np.abs(high - low) <= PRICE_TOLERANCE * scale


class _Guesses(NamedTuple):
    """A row for each dual vector. `drift` is how far the weights are from their Jacobian."""

    weights: Floats
    slopes: Floats
    jacobians: Floats
    drift: Floats

    def take(self, rows: Array) -> "_Guesses":
        return _Guesses(*(each.take(rows, 0) for each in self))


class Newton:
    """One caller's solver, which starts from its last answers where that is safe."""

    def __init__(self, formula: Formula, shape: SlopeProfile) -> None:
        self.formula, self.shape, self.columns = formula, shape, np.arange(formula.size)
        self.stepper = Stepper(shape.powers, shape.scale, formula.zero, shape.is_rank_one)
        self.probe = _PROBE[formula.is_exact]
        self.contraction = 1.0  # the last step that was seen, as a share of the one before
        # For each row of the last call: its dual vector in asinh, and where its last guess is held.
        self.places = np.empty((0, formula.size))
        self.endings: dict[int, tuple[_Guesses, int]] = {}

    @ignore_float_errors
    def solve(self, duals: Floats) -> Floats:
        """∇Φ* at each row, whose largest entry is 0."""
        places, prices = np.arcsinh(duals / self.shape.scale), None
        earlier, self.places = self.places, places[:0]
        # Only with exact slopes is the answer the same, to rounding, wherever the search starts.
        if len(earlier) and self.formula.is_exact:
            nearest = int(np.abs(earlier - places[0]).max(-1).argmin())
            if np.abs(earlier[nearest] - places).max() < _NEARBY:
                guesses, row = self.endings[nearest]
                with suppress(ConvergenceError):
                    prices = self._search(duals, guesses.take(np.full(len(duals), row)))
        if prices is None:
            prices = self._search_afresh(duals)
        self.places = places
        return prices

    def _search_afresh(self, duals: Floats) -> Floats:
        self.contraction = 1.0
        try:
            return self._search(duals, self._first_guesses(duals))
        except ConvergenceError:
            if not self.shape.is_rank_one or self.formula.size > _MOST_DENSE:
                raise
        # Three probes can be blind to the rest. If measuring them all helps, do so from now on.
        dense = Newton(self.formula, self.shape._replace(is_rank_one=False))
        prices = dense.solve(duals)
        self.shape, self.stepper, self.endings = dense.shape, dense.stepper, dense.endings
        return prices

    def _objective(self, weights: Floats, duals: Floats) -> Floats:
        """⟨μ, v⟩ − Φ(μ), whose largest value is Φ*(v)."""
        paired = (weights * np.where(weights > EMPTY, duals, 0)).sum(-1)
        return np.asarray(paired - self.formula.value(weights))

    def _first_guesses(self, duals: Floats) -> _Guesses:
        lead = duals - self.shape.centre
        tilted = 1 + 1e-3 * (lead == lead.max(-1, keepdims=True))  # makes the leader the heaviest
        weights = self._moved(tilted, np.zeros_like(duals), duals)
        return self._measured(weights, self.formula.slopes(weights))

    def _search(self, duals: Floats, guesses: _Guesses) -> Floats:
        prices, rows, self.endings = np.empty_like(duals), np.arange(len(duals)), {}
        probe, tolerance = self.probe, _TOLERANCE[self.formula.is_exact]
        is_doubted, earlier = self.shape.is_rank_one and self.formula.is_exact, None
        for count in range(_MOST_STEPS):
            steps, misfits = np.empty_like(duals), np.empty(len(duals))
            unchecked(propose)(self.stepper, *guesses[:3], duals, steps, misfits)
            if count > _PATIENCE and count % _DAMPED_RUN:
                steps = steps.clip(-1.0, 1.0)
            trial, sizes = self._moved(guesses.weights, steps, duals), np.abs(steps).max(-1)
            drift = guesses.drift + sizes
            # A factored Jacobian may miss a coupling, so believe only the progress that is seen.
            if is_doubted and earlier is not None:
                self.contraction = min(1.0, max((sizes / earlier).tolist()))
            is_done = sizes * (drift + (probe + self.contraction * is_doubted)) <= tolerance
            if done := np.count_nonzero(is_done):
                # A step can free a weight that it left at 0, and that error is not squared.
                is_done &= (sizes <= 100 * tolerance) | (trial.min(-1) > EMPTY)
                done = np.count_nonzero(is_done)
            if done < len(duals):
                slopes = self._backtrack(guesses, trial, steps, duals, misfits, is_done)
            if len(ended := is_done.nonzero()[0]):
                prices[rows] = trial
                self._require_well_conditioned(guesses, duals, is_done)
                self.endings |= {rows[row]: (guesses, row) for row in ended}
            if len(ended) == len(duals):
                return np.where(prices > EMPTY, prices, 0.0)
            is_slow = (guesses.drift > 0) & (guesses.drift < 10 * sizes)
            is_stale = np.count_nonzero((is_slow | (drift > _STILL_FRESH)) & ~is_done)
            guesses, earlier = _Guesses(trial, slopes, guesses.jacobians, drift), sizes
            if len(ended):
                left = (~is_done).nonzero()[0]
                guesses, rows, duals, earlier = (
                    guesses.take(left),
                    rows[left],
                    duals[left],
                    sizes[left],
                )
            if is_stale or not self.formula.is_exact:
                guesses = self._measured(guesses.weights, guesses.slopes)
        raise self._failure(guesses.weights[0])

    def _backtrack(
        self,
        guesses: _Guesses,
        trial: Floats,
        steps: Floats,
        duals: Floats,
        misfits: Floats,
        is_done: Array,
    ) -> Floats:
        """Halve each step in `trial` until it helps, or mark it done. Returns the slopes there."""
        is_helped, weights = is_done, guesses.weights
        for halvings in range(1, _MOST_HALVINGS):
            slopes, gains = self.formula.slopes(trial), misfits.copy()
            unchecked(subtract_misfits)(
                self.stepper, weights, guesses.jacobians, trial, slopes, duals, gains
            )
            if np.count_nonzero(is_helped := is_helped | (gains > misfits / 2)) == len(duals):
                return slopes
            if halvings == 1:
                is_stalled = self._has_stalled(weights, trial, steps) & ~is_helped
                is_done |= is_stalled & (guesses.drift == 0)
                is_helped |= is_stalled
                before = self._objective(weights, duals)
            rise = (self._objective(trial, duals) - before) / (np.abs(before) + self.shape.scale)
            if (is_helped := is_helped | (gains > 0) | (rise > _ROUNDING)).all():
                return slopes
            trial[~is_helped] = self._moved(weights, steps / 2**halvings, duals)[~is_helped]
        raise self._failure(weights[is_helped.argmin()])

    def _require_well_conditioned(self, guesses: _Guesses, duals: Floats, is_done: Array) -> None:
        """Refuse a price along which the formula bends less than its slopes are rounded."""
        noise = np.zeros(duals.shape)
        if not self.formula.is_exact:
            rounding = self.formula.rounding(self.shape.scale)
            weights = np.maximum(guesses.weights, PRICE_TOLERANCE)
            noise = self.formula.slope_rounding(weights, rounding, 0)
            leading = np.take_along_axis(guesses.slopes, weights.argmax(-1, keepdims=True), -1)
            noise += _TRUNCATION * np.minimum(np.abs(leading), self.shape.scale)
        noise[~is_done] = -np.inf
        if (
            row := unchecked(first_ill_conditioned)(
                self.stepper, *guesses[:3], duals, noise, self.shape.bends
            )
        ) >= 0:
            raise flatness_error(self.formula, guesses.weights[row])

    def _has_stalled(self, weights: Floats, trial: Floats, steps: Floats) -> Array:
        is_deep = np.maximum(weights, trial) <= max(self.formula.depth, _NEARLY_LEAST)
        is_near = np.abs(trial - weights) < _STALLED_MOVE[self.formula.is_exact]
        return np.asarray((is_near & (is_deep | (np.abs(steps) < _STALLED_STEP))).all(-1))

    def _failure(self, weights: Floats) -> ConvergenceError:
        """Newton's method fails at a kink, or else for want of curvature."""
        is_flat = find_kink(self.formula, weights) is None
        return (
            flatness_error(self.formula, weights)
            if is_flat
            else roughness_error(self.formula, weights)
        )

    def _moved(self, weights: Floats, steps: Floats, duals: Floats) -> Floats:
        trial = np.empty_like(weights)
        unchecked(move)(self.stepper, weights, steps, duals, trial)
        return trial

    def _measured(self, weights: Floats, slopes: Floats) -> _Guesses:
        count, size = weights.shape
        if self.shape.is_rank_one:
            jacobians = self._factored(weights, slopes)
        else:
            jacobians = self._responses(weights, slopes, self.columns).reshape(count, size**2)
        return _Guesses(weights, slopes, jacobians, np.zeros(count))

    def _probed(self, weights: Floats) -> tuple[Floats, Floats]:
        steps, probed = np.empty_like(weights), np.empty_like(weights)
        unchecked(probe_each)(self.stepper, self.probe, weights, steps, probed)
        return steps, probed

    def _responses(self, weights: Floats, slopes: Floats, columns: Integers) -> Floats:
        """How each row's slopes answer a step in each of `columns`."""
        steps, probed = self._probed(weights)
        points = np.where(columns[:, None] == self.columns, probed[:, None], weights[:, None])
        moved = self.formula.slopes(points.reshape(-1, weights.shape[1])).reshape(points.shape)
        return np.ascontiguousarray((moved - slopes[:, None]) / steps[:, columns, None])

    def _factored(self, weights: Floats, slopes: Floats) -> Floats:
        count, size = weights.shape
        steps, probed = self._probed(weights)
        points, jacobians = np.empty((3 * count, size)), np.empty((count, FACTORS * size))
        unchecked(write_probes)(weights, probed, points)
        moved = self.formula.slopes(points)
        unchecked(factorise)(self.stepper, weights, slopes, steps, points, moved, jacobians)
        return jacobians

    def proves_rank_one(self) -> bool:
        """Whether the factored Jacobian predicts three rows of the true one, at a sample point."""
        weights = scattered(self.formula.size, 1, 0.5)
        slopes, lightest = self.formula.slopes(weights), weights[0].argsort()[:3]
        factors = self._factored(weights, slopes).reshape(FACTORS, -1)
        entry = partial(unchecked(response), self.stepper, factors)
        guessed = [
            [entry(moved, index) for index in range(len(self.columns))] for moved in lightest
        ]
        measured = self._responses(weights, slopes, lightest)[0]
        error = np.abs(guessed - measured).sum() / np.abs(measured).sum()
        return bool(error <= _RANK_ONE[self.formula.is_exact])
