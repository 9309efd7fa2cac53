"""The properties of a loss."""

from functools import partial
from typing import Any

import numpy as np

from marketmix._arrays import Floats
from marketmix._contracts.bound_loss import BoundLoss, score_all, score_each
from marketmix._contracts.loss import Loss, PointLoss, ProbabilityLoss
from marketmix._contracts.space import Probabilities, Space
from marketmix._derive import is_proper, sharpest
from marketmix.rules import AA, EWA
from marketmix.testing._claims import (
    DERIVED,
    DIFFERENCED,
    ROUNDING,
    STEP,
    Check,
    Inapplicable,
    given,
    in_each,
    require,
    require_at_most,
    require_claim,
    require_constant,
    require_convex,
    require_distributions,
    require_equal,
)
from marketmix.testing._entropies import require_proper
from marketmix.testing._samples import QUANTILES, Match, draw, sizes

_FORECASTS = 24


def _spaces(loss: Loss) -> list[tuple[Space, dict[str, Any]]]:
    if loss.kind == Probabilities.kind:
        taken = sizes(partial(_score_uniform, loss))
        return [(Space.of(size), {"outcomes": size}) for size in taken]
    if loss.kind == "samples":
        return [(Space.of(samples=4), {"samples": 4})]
    return [
        (QUANTILES, {"levels": QUANTILES.levels}) if loss.kind == QUANTILES.kind else (Space(), {})
    ]


_in_each_space = in_each(_spaces)


def _score(loss: Loss, space: Space, forecasts: Floats, outcomes: Floats | None = None) -> Floats:
    """(forecasts, outcomes): the losses as the engine finds them, by default at the extremes."""
    bound, outcomes = loss.bind(space), loss.extremes(space) if outcomes is None else outcomes
    return np.transpose([score_all(bound, np.array(forecasts), each) for each in outcomes])


def _score_uniform(loss: Loss, size: int) -> Floats:
    return _score(loss, Space.of(size), loss.prepare(np.full((1, size), 1 / size)))


def _overrides(loss: Loss, method: str) -> bool:
    base = ProbabilityLoss if isinstance(loss, ProbabilityLoss) else PointLoss
    return getattr(type(loss), method, None) not in (None, getattr(base, method))


def _replaces(loss: Loss, space: Space, slot: str) -> bool:
    return getattr(type(loss.bind(space)), slot) is not getattr(BoundLoss, slot)


def _substitute(loss: Loss, space: Space, mix_losses: Floats) -> Floats:
    bound, predictions = loss.bind(space), np.zeros((len(mix_losses), space.width))
    for mix_loss, prediction in zip(mix_losses, predictions, strict=True):
        bound.substitute(mix_loss.copy(), prediction)
    return predictions


@_in_each_space
def scores_each_forecast_alone(loss: Loss, space: Space) -> None:
    """A loss is given many forecasts at once, and each must get the finite loss it would alone."""
    forecasts, observed = draw(space, loss, _FORECASTS)
    rows = {"forecast": forecasts}
    with given(outcome=observed[0]):
        alone = np.array([_score(loss, space, row[None], observed[:1])[0, 0] for row in forecasts])
        require(np.isfinite(alone), "The loss is not finite.", **rows)
        problem = "Among other forecasts the loss is {}, but alone it is {}."
        together = _score(loss, space, forecasts, observed[:1])[:, 0]
        require_equal(together, alone, ROUNDING, problem, **rows)


@_in_each_space
def propriety(loss: Loss, space: Space) -> None:
    """The truth must score best, or experts gain by lying. To waive this, set `proper = False`."""
    if not getattr(loss, "proper", True):
        raise Inapplicable("it says that it is not proper")
    if space.outcomes:
        return require_proper(lambda rows: _score(loss, space, rows), space.width)
    forecasts, observed = draw(space, loss, _FORECASTS)
    truths, bound = np.repeat(observed[:, None], space.width, axis=1), loss.bind(space)
    for reach in (1, 0.01):
        rivals = truths + reach * (forecasts - truths)
        exact, other = (score_each(bound, rows, observed) for rows in (truths, rivals))
        problem = "Forecasting the outcome exactly loses {}, but this forecast loses only {}."
        require_at_most(exact, other, ROUNDING, problem, outcome=observed, forecast=rivals)
    return None


@_in_each_space
def kernel_matches_value(loss: Loss, space: Space) -> None:
    """The engine scores with the kernel and derives from `value`, so the two must agree."""
    has_formula = isinstance(loss, ProbabilityLoss | PointLoss) and _overrides(loss, "value")
    if not (has_formula and _replaces(loss, space, "score")):
        raise Inapplicable("it has only one of the two")
    forecasts, observed = draw(space, loss, _FORECASTS)
    plain = score_each(BoundLoss(plugin=loss), forecasts, observed)
    compiled = score_each(loss.bind(space), loss.prepare(forecasts), observed)
    problem = "The kernel gives {}, but value gives {}."
    require_equal(compiled, plain, ROUNDING, problem, forecast=forecasts, outcome=observed)


@_in_each_space
def gradient_matches_derived(loss: Loss, space: Space) -> None:
    """Most rules learn from the gradient, so a supplied one must be the slope of the loss."""
    bound, sources = loss.bind(space), {}
    if _overrides(loss, "gradient"):
        sources["gradient"] = BoundLoss(plugin=loss)
    if _replaces(loss, space, "slope"):
        sources["The kernel"] = bound
    if not sources:
        raise Inapplicable("derived, not supplied")
    forecasts, observed = draw(space, loss, _FORECASTS)
    directions = np.roll(forecasts, 1, axis=0) - forecasts
    ahead, behind = (score_each(bound, forecasts + s * directions, observed) for s in (STEP, -STEP))
    for what, source in sources.items():
        slopes = np.zeros_like(forecasts)
        for forecast, outcome, slope in zip(forecasts, observed, slopes, strict=True):
            source.slope(forecast, outcome, slope)
        require_equal(
            (slopes * directions).sum(-1),
            (ahead - behind) / (2 * STEP),
            DIFFERENCED,
            f"{what} gives a slope of {{}} in this direction, but the loss changes by {{}}.",
            forecast=forecasts,
            outcome=observed,
            direction=directions,
        )


@_in_each_space
def minimax_matches_derived(loss: ProbabilityLoss | PointLoss, space: Space) -> None:
    """`aa` and `gaa` predict what exceeds the mix loss by least, at the worst outcome."""
    if not len(loss.extremes(space)):
        raise Inapplicable("it has no range to predict within")
    if not (_overrides(loss, "minimax") or _replaces(loss, space, "substitute")):
        raise Inapplicable("derived, not supplied")
    losses = _score(loss, space, draw(space, loss, 8)[0])
    mix_losses = np.concatenate([(losses + np.roll(losses, 1, axis=0)) / 2, 3 * losses])

    def minimax(each: ProbabilityLoss | PointLoss) -> Floats:
        return np.reshape([each.minimax(row.copy()) for row in mix_losses], (-1, space.width))

    def excess(predictions: Floats) -> Floats:
        return np.asarray((_score(loss, space, predictions) - mix_losses).max(-1))

    least = excess(minimax(loss.value_only()))
    own = [minimax(loss)] if _overrides(loss, "minimax") else []
    for predictions in (*own, _substitute(loss, space, mix_losses)):
        if space.outcomes:
            require_distributions(predictions, "probabilities", mix_loss=mix_losses)
        problem = "Its prediction exceeds the mix loss by {}, but the derived one by only {}."
        rows = {"mix_loss": mix_losses, "prediction": predictions}
        require_at_most(excess(predictions), least, DERIVED, problem, **rows)


@_in_each_space
def claimed_mixability_holds(loss: Loss, space: Space) -> None:
    """At the claimed rate, the prediction must never lose more than the experts' mix loss."""
    eta, extremes = require_claim(loss.mixability(len(space.outcomes))), loss.extremes(space)
    require([len(extremes) > 0], "A mixable loss on numbers needs interval().")
    if isinstance(loss, ProbabilityLoss) and is_proper(loss, space.width):
        plain = loss.value_only()
        require_constant(eta, plain.mixability(space.width), sharpest(plain, space.width))
    # The bound is promised for every outcome in a range, not only for its ends.
    outcomes = extremes if space.outcomes else np.linspace(extremes[0], extremes[-1], 21)
    first = draw(space, loss, 2 * _FORECASTS)[0]
    for reach in (1, 0.1):
        second = first + reach * (np.roll(first, 1, axis=0) - first)
        scores = [-eta * _score(loss, space, each, outcomes) for each in (first, second)]
        mix_losses = (np.log(2) - np.logaddexp(*scores)) / eta
        predictions = _substitute(loss, space, mix_losses[:, np.isin(outcomes, extremes)])
        excess = _score(loss, space, predictions, outcomes) - mix_losses
        require(
            eta * excess <= DERIVED,
            f"At eta={eta:g}, with two experts of equal weight, it loses more.",
            first=first,
            second=second,
            prediction=predictions,
            outcome=outcomes[excess.argmax(-1)],
            excess=excess.max(-1),
        )


@_in_each_space
def claimed_convexity_holds(loss: Loss, space: Space) -> None:
    """The bounds of weighted means rest on `is_convex` and on `exp_concavity`."""
    eta = loss.exp_concavity(len(space.outcomes))
    if not (loss.is_convex or eta):
        raise Inapplicable("it claims neither")
    forecasts, observed = draw(space, loss, 400)
    for outcome in np.unique(observed[:10]):
        score = partial(score_all, loss.bind(space), outcome=outcome)
        with given(outcome=outcome):
            require_convex(score, forecasts, "ℓ")
            require_convex(
                lambda rows, score=score: -np.exp(-eta * score(rows)), forecasts, "−exp(−ηℓ)"
            )


@_in_each_space
def replay_equals_live(loss: Loss, space: Space) -> None:
    """A backtest must issue what a live learner would, so a loss may keep no history."""
    rules = [EWA(eta=0.1), AA(eta=0.1)] if len(loss.extremes(space)) else [EWA(eta=0.1)]
    for rule in rules:
        Match.of(rule, loss, space, rounds=8).require_replay_equals_live()


CHECKS: list[Check] = [
    scores_each_forecast_alone,
    propriety,
    kernel_matches_value,
    gradient_matches_derived,
    minimax_matches_derived,
    claimed_mixability_holds,
    claimed_convexity_holds,
    replay_equals_live,
]
