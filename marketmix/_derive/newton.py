"""The conjugate of any smooth convex formula, by Newton's method on many dual vectors at once.

Prices satisfy ∇Φ(μ)_i − ∇Φ(μ)_r = v_i − v_r, where r is the heaviest coordinate, unless μ_i is 0.
Both sides pass through asinh, and a weight moves along the power of it in which its slope is
linear near 0. That makes the equations nearly linear even when a weight is 1e-100.
"""

import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._derive.formula import FLOOR, Formula, normalised, quietly, scattered
from marketmix._errors import ConvergenceError

_MOST_STEPS, _MOST_HALVINGS = 200, 40
# The power that stands for the logarithm, which is how a steep formula's weights move.
_LOGARITHM = 1e-9
# For exact slopes and for differences: the step that measures curvature, and the Newton step
# after which the error left is the slopes' own.
_PROBE = {True: 1e-7, False: 1e-4}
_LAST_STEP = {True: 1e-7, False: 1e-6}
# When rounding stops all progress, prices that would move less than this are accepted.
_STALLED_MOVE = 1e-8
# Keeps the equations solvable where the formula is flat.
_RIDGE = 1e-13
# A gain in the objective below this share of it is rounding.
_ROUNDING = 1e-13
# A Jacobian is reused after a step this small.
_STILL_FRESH = 1e-3
# Curvature is taken to be diagonal plus rank one if that predicts it this well.
_RANK_ONE = 1e-4


class Newton:
    """What is learnt once about a formula in order to find its conjugate."""

    @quietly
    def __init__(self, formula: Formula) -> None:
        self.formula, size = formula, formula.size
        uniform, self.columns = np.full((1, size), 1 / size), np.arange(size)
        self.centre = formula.slopes(uniform)[0]
        high, low, *edge = (
            formula.partials(uniform, 0 * self.columns, self.columns, np.full(size, weight))
            for weight in (0.9, 0.1 / size, 1e-6, 1e-8, 1e-10)
        )
        self.scale = float(np.abs(high - low).mean() / np.log(9 * size)) or 1.0
        power = np.nan_to_num(
            np.log((edge[0] - edge[1]) / (edge[1] - edge[2])) / np.log(100), nan=1
        )
        self.power = np.where(power > 0.01, np.where(power > 0.95, 1, power), _LOGARITHM)
        self.is_rank_one = size > 3 and not formula.closed_gradient and self._proves_rank_one()

    @quietly
    def solve(self, duals: Floats, start: Floats | None = None) -> Floats:
        """∇Φ* at each row, searching from the prices `start` if they are given."""
        is_live = duals > -np.inf
        duals = duals - self.centre
        if start is None:
            start = 1 + 1e-3 * (duals == duals.max(-1, keepdims=True))
        weights = self._placed(np.where(is_live, np.maximum(start, FLOOR), 0), is_live)
        prices, rows = np.empty_like(duals), np.arange(len(duals))
        slopes, jacobian, last_step = self.formula.slopes(weights), None, np.inf
        for _ in range(_MOST_STEPS):
            pivots = weights.argmax(-1)
            errors, stretch = self._errors(weights, slopes, duals, pivots)
            is_fresh = jacobian is None or last_step > _STILL_FRESH
            if jacobian is None or is_fresh:
                jacobian = self._jacobian(weights, slopes)
            steps = self._steps(weights, jacobian, errors, stretch, pivots)
            sizes = np.abs(steps).max(-1)
            trial = self._placed(self._moved(weights, steps), is_live)
            is_done = sizes <= _LAST_STEP[self.formula.is_exact] * (1 if is_fresh else 1e-2)
            if not is_done.all():
                slopes, is_stuck = self._shorten(weights, trial, steps, duals, errors, is_done)
                is_done |= is_stuck
            prices[rows], weights = trial, trial
            if is_done.all():
                return np.where(prices > 2 * FLOOR, prices, 0.0)
            last_step = sizes.max() if is_fresh or sizes.max() < last_step / 100 else np.inf
            if is_done.any():
                rows, weights, slopes, duals, is_live, jacobian = (
                    each[~is_done] for each in (rows, weights, slopes, duals, is_live, jacobian)
                )
        raise self._failure(duals[0])

    def _failure(self, dual: Floats) -> ConvergenceError:
        shown = np.array2string(dual + self.centre, precision=4, threshold=8, separator=", ")
        return ConvergenceError(
            f"{self.formula.title} could not be solved at {shown}. It must be smooth and strictly "
            "convex; otherwise supply the solution in closed form."
        )

    def _moved(self, weights: Floats, steps: Floats) -> Floats:
        """The weights after μ^power/power has changed by `steps`."""
        growth = np.log1p(np.maximum(self.power * steps / weights**self.power, -1)) / self.power
        return np.asarray(weights * np.exp(np.fmin(growth, 680)))

    def _placed(self, weights: Floats, is_live: Array) -> Floats:
        """Back on the simplex, with the weights that were at the floor still there."""
        lifted = np.maximum(normalised(weights * (weights > 2 * FLOOR)), FLOOR)
        return np.where(is_live, lifted, self.formula.zero)

    def _errors(
        self, weights: Floats, slopes: Floats, duals: Floats, pivots: Integers
    ) -> tuple[Floats, Floats]:
        """How far each slope is too high, and the change of slope that a unit of that stands for."""
        rows, slopes = np.arange(len(duals)), slopes - self.centre
        found = (slopes - slopes[rows, pivots, None]) / self.scale
        errors = np.arcsinh(found) - np.arcsinh((duals - duals[rows, pivots, None]) / self.scale)
        errors[(duals == -np.inf) | ((weights <= 2 * FLOOR) & (errors > 0))] = 0
        return errors, self.scale * np.hypot(1, found)

    def _steps(
        self, weights: Floats, jacobian: Floats, errors: Floats, stretch: Floats, pivots: Integers
    ) -> Floats:
        """Newton's step, in which a weight that would pass the floor stops there."""
        rows, identity = np.arange(len(weights)), np.eye(len(self.columns))
        is_pinned = (weights <= 2 * FLOOR) & (errors >= 0)
        system = (jacobian - jacobian[rows, pivots, None]) / stretch[..., None] + _RIDGE * identity
        system[rows, pivots] = weights ** (1 - self.power)  # the weights keep their sum
        np.copyto(system, 0, where=is_pinned[:, None])
        room = np.where(is_pinned, 0, (FLOOR**self.power - weights**self.power) / self.power)
        while True:
            np.copyto(system, identity, where=is_pinned[..., None])
            steps = np.linalg.solve(system, np.where(is_pinned, room, -errors)[..., None])[..., 0]
            is_passing = (steps < room) & ~is_pinned
            is_passing[rows, pivots] = False
            if not is_passing.any():
                return np.where(is_pinned, room * (1 + 1e-9), steps)
            is_pinned |= is_passing

    def _shorten(
        self,
        weights: Floats,
        trial: Floats,
        steps: Floats,
        duals: Floats,
        errors: Floats,
        is_done: Array,
    ) -> tuple[Floats, Array]:
        """Halve each step, in `trial`, until it helps. Returns the slopes there, and who stalled."""
        is_live, pivots = duals > -np.inf, weights.argmax(-1)
        is_negligible = np.abs(trial - weights).max(-1) < _STALLED_MOVE
        merit, is_helped = (errors**2).sum(-1), is_done.copy()
        for halvings in range(1, _MOST_HALVINGS):
            slopes = self.formula.slopes(trial)
            is_helped |= (self._errors(trial, slopes, duals, pivots)[0] ** 2).sum(-1) < merit
            if not is_helped.all():
                before, after = (self.objective(at, duals + self.centre) for at in (weights, trial))
                is_helped |= after - before > _ROUNDING * (np.abs(before) + self.scale)
            if (is_helped | (is_negligible & (halvings > 12))).all():
                return slopes, ~is_helped
            shorter = self._placed(self._moved(weights, steps / 2**halvings), is_live)
            trial[~is_helped] = shorter[~is_helped]
        raise self._failure(duals[np.argmin(is_helped | is_negligible)])

    def objective(self, weights: Floats, duals: Floats) -> Floats:
        """⟨μ, v⟩ − Φ(μ), whose largest value is Φ*(v)."""
        paired = (weights * np.where(weights > 2 * FLOOR, duals, 0)).sum(-1)
        return np.asarray(paired - self.formula.value(weights))

    def _probes(self, weights: Floats) -> tuple[Floats, Floats]:
        """A small step for each weight, and where it leads. Heavy ones move down, away from 1."""
        steps = _PROBE[self.formula.is_exact] * np.where(weights > 0.5, -1.0, 1.0)
        return steps, self._moved(np.maximum(weights, FLOOR), steps)

    def _jacobian(self, weights: Floats, slopes: Floats) -> Floats:
        """How each slope (second axis) changes with each weight's step (third axis)."""
        if self.is_rank_one:
            return self._rank_one_jacobian(weights, slopes)
        everyone = np.broadcast_to(self.columns, weights.shape)
        return self._responses(weights, slopes, everyone).transpose(0, 2, 1)

    def _responses(self, weights: Floats, slopes: Floats, columns: Integers) -> Floats:
        """The Jacobian's given columns, as rows."""
        steps, probes = self._probes(weights)
        is_probed = columns[..., None] == self.columns
        points = np.where(is_probed, probes[:, None], weights[:, None])
        moved = self.formula.slopes(points.reshape(-1, len(self.columns))).reshape(points.shape)
        steps = steps[np.arange(len(weights))[:, None], columns]
        return np.asarray((moved - slopes[:, None]) / steps[..., None])

    def _rank_one_jacobian(self, weights: Floats, slopes: Floats) -> Floats:
        """For F(Σ f_i(μ_i)), the diagonal and two columns determine the rest."""
        rows, heaviest = np.arange(len(weights)), np.argsort(-weights, axis=-1)[:, :2]
        first, second = self._responses(weights, slopes, heaviest).transpose(1, 0, 2)
        is_live, runner_up = weights > 0, heaviest[:, 1]
        speeds = weights ** (1 - self.power)
        across = np.where(is_live, second * speeds, 0) / (speeds * first)[rows, runner_up, None]
        across[~np.isfinite(across)] = 0
        jacobian = first[..., None] * across[:, None]
        jacobian[rows, :, heaviest[:, 0]], jacobian[rows, :, runner_up] = first, second
        steps, probes = self._probes(weights)
        places = np.divmod(np.arange(weights.size), len(self.columns))
        moved = self.formula.partials(weights, *places, probes.ravel()).reshape(weights.shape)
        jacobian[:, self.columns, self.columns] = (moved - slopes) / steps
        return np.asarray(jacobian)

    def _proves_rank_one(self) -> bool:
        weights = scattered(len(self.columns), 1, 0.5)
        slopes, columns = self.formula.slopes(weights), np.argsort(weights)[:, :3]
        guessed = self._rank_one_jacobian(weights, slopes)[0].T[columns[0]]
        measured = self._responses(weights, slopes, columns)[0]
        return bool(np.abs(guessed - measured).max() <= _RANK_ONE * np.abs(measured).max())
