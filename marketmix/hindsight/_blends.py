"""The best fixed blends of the experts."""

from typing import Any

import numpy as np

from marketmix._arrays import Floats, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.bound_loss import BoundLoss, score_each
from marketmix._contracts.loss import Loss
from marketmix._contracts.space import Numbers
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._errors import ConvergenceError, MarketmixError
from marketmix.hindsight._reference import Reference, losses_of, scored
from marketmix.losses import Absolute, Percentage, Pinball, Square, WeightedIntervalScore

_PIECEWISE_LINEAR = (Absolute, Percentage, Pinball, WeightedIntervalScore)
# Weights stay this far above 0 in the search, so that every round's blend is defined.
_LEAST_WEIGHT = 1e-12
_MOST_ITERATIONS = 5000


def best_convex(forecasts: Forecasts | Backtest, loss: str | Loss | None = None) -> Reference:
    """The fixed weights, not negative and summing to 1, that would have lost least.

    In each round they are renormalised over the experts present. With absent experts the problem is
    not convex, and the answer is a local optimum.

    Parameters
    ----------
    forecasts
        The experts' forecasts and the outcomes. Their timing plays no part.
    loss
        A spec or a loss. The default is `log`, `square` or `wis`, by the kind of forecast.

    Examples
    --------
    >>> import marketmix as mm
    >>> best_convex(mm.Forecasts([[0, 4], [4, 8]], [1, 5])).weights.round(3)
    array([0.75, 0.25])
    """
    blends = _Blends(scored(forecasts, loss), is_convex=True)
    is_linear = blends.is_full and isinstance(blends.loss, _PIECEWISE_LINEAR)
    weights = blends.programme() if is_linear else blends.descend(np.ones(blends.experts))
    return blends.reference("best convex blend", weights / weights.sum())


def best_linear(forecasts: Forecasts | Backtest, loss: str | Loss | None = None) -> Reference:
    """The fixed weights, of any sign and sum, that would have lost least.

    It needs a number from every expert in every round.

    Parameters
    ----------
    forecasts
        The experts' forecasts and the outcomes. Their timing plays no part.
    loss
        A spec or a loss. The default is `log`, `square` or `wis`, by the kind of forecast.

    Examples
    --------
    >>> import marketmix as mm
    >>> best_linear(mm.Forecasts([[1, 1], [2, 1]], [1, 3])).weights.round(3)
    array([ 2., -1.])
    """
    blends = _Blends(scored(forecasts, loss), is_convex=False)
    if not isinstance(blends.table.space, Numbers) or not blends.is_full:
        raise MarketmixError(
            "The best linear blend needs numbers from every expert in every round."
        )
    if isinstance(blends.loss, _PIECEWISE_LINEAR):
        return blends.reference("best linear blend", blends.programme())
    weights = np.linalg.lstsq(blends.table.to_array(), blends.table.observed)[0].astype(float)
    is_solved = isinstance(blends.loss, Square)
    return blends.reference("best linear blend", weights if is_solved else blends.descend(weights))


class _Blends:
    """The resolved rounds, as sparse matrices that turn weights into predictions."""

    def __init__(self, backtest: Backtest, *, is_convex: bool) -> None:
        from scipy import sparse

        whole = backtest.forecasts
        self.backtest, self.loss, self.is_convex = backtest, backtest.game.loss, is_convex
        self.is_played = whole._is_scored
        self.table = table = whole.select(self.is_played)
        self.experts, self.is_full = len(table.experts), table.is_dense and table.confidence is None
        trust = np.ones(len(table.values)) if table.confidence is None else table.confidence

        def matrix(entries: Floats) -> Any:
            layout = (entries, table.expert_ids, table.offsets)
            return sparse.csr_array(layout, shape=(len(table), self.experts))

        self.presence = matrix(trust)
        self.columns = [matrix(trust * column) for column in table.values.T]

    def predict(self, weights: Floats) -> tuple[Floats, Floats]:
        """Each round's prediction, and the weight that it was divided by."""
        mass = self.presence @ weights if self.is_convex else np.ones(len(self.table))
        return np.column_stack([column @ weights / mass for column in self.columns]), mass

    def reference(self, name: str, weights: Floats) -> Reference:
        predictions = np.full((len(self.is_played), self.table.space.width), np.nan)
        predictions[self.is_played] = self.predict(weights)[0]
        return Reference(name, losses_of(self.backtest, predictions), weights)

    def descend(self, start: Floats) -> Floats:
        """Quasi-Newton descent on the total loss, from `start`."""
        from scipy.optimize import minimize

        loss, observed = self.backtest.bound_loss, self.table.observed
        opening = score_each(loss, self.predict(start)[0], observed)
        counts = np.isfinite(opening)  # no blend can save a round in which all said zero
        scale = np.abs(opening[counts]).sum() or 1.0

        def objective(weights: Floats) -> tuple[float, Any]:
            predictions, mass = self.predict(weights)
            slopes = np.empty_like(predictions)
            _slopes(loss, predictions, observed, slopes)
            slopes = np.where(counts[:, None], slopes, 0.0) / mass[:, None]
            gradient = sum(
                each @ column for each, column in zip(slopes.T, self.columns, strict=True)
            )
            if self.is_convex:
                gradient -= (slopes * predictions).sum(1) @ self.presence
            return score_each(loss, predictions, observed)[counts].sum() / scale, gradient / scale

        bounds = [(_LEAST_WEIGHT, None)] * self.experts if self.is_convex else None
        options = {"ftol": 1e-14, "gtol": 1e-11, "maxiter": _MOST_ITERATIONS, "maxcor": 30}
        found = minimize(
            objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        )
        # With absences the infimum may lie at weight 0, which descent only creeps towards.
        if not np.isfinite(found.fun) or (found.status == 1 and self.is_full):
            raise ConvergenceError(f"The search for the best blend failed: {found.message}.")
        return np.asarray(found.x)

    def programme(self) -> Floats:
        """The exact optimum of a piecewise linear loss, through the dual linear programme."""
        from scipy import sparse
        from scipy.optimize import linprog

        observed, loss = self.table.observed, self.backtest.bound_loss
        size = np.abs(self.table.values).mean() or 1.0
        sides = np.empty((2, len(observed), self.table.space.width))
        for side, sign in zip(sides, (-1, 1), strict=True):
            beside = observed + sign * (size + np.abs(observed))
            _slopes(loss, np.repeat(beside[:, None], side.shape[1], axis=1), observed, side)
        # Loss is the maximum of s·(prediction − outcome) over s between the two slopes.
        bounds = sides.transpose(2, 1, 0).reshape(-1, 2) / np.abs(sides).mean()
        design = sparse.vstack(self.columns).T / size
        costs = np.tile(observed, len(self.columns)) / size
        if self.is_convex:
            design = sparse.hstack([-design, np.ones((self.experts, 1))])
            bounds, costs = np.vstack([bounds, [-np.inf, np.inf]]), np.append(costs, -1.0)
        form = "ub" if self.is_convex else "eq"
        limits = {f"A_{form}": design, f"b_{form}": np.zeros(self.experts)}
        found = linprog(costs, bounds=bounds, method="highs-ipm", **limits)
        if not found.success:
            raise ConvergenceError(f"The search for the best blend failed: {found.message}")
        return np.asarray(
            np.abs(found.ineqlin.marginals) if self.is_convex else found.eqlin.marginals
        )


@kernel
def _slopes(loss: BoundLoss, predictions: Matrix, observed: Vector, slopes: Matrix) -> None:
    for round in range(len(observed)):
        loss.slope(predictions[round], observed[round], slopes[round])
