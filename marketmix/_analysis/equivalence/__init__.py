"""`equivalence`: Bayes's rule, the GAA and a market maker, side by side on the same forecasts."""

from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from marketmix._analysis.equivalence.identities import KELLY_BAYES, Check, Identities
from marketmix._analysis.equivalence.result import Equivalence
from marketmix._analysis.equivalence.views import (
    BayesView,
    EngineView,
    KellyView,
    LendingMarketView,
    MarketView,
    SlicedEngineView,
    View,
)
from marketmix._contracts.entropy import Entropy
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game
from marketmix._data.forecasts import Forecasts
from marketmix._data.shared_outcomes import with_shared_outcomes
from marketmix._engine.backtest import Backtest, require_forecasts
from marketmix._errors import MarketmixError
from marketmix._plugins import resolve
from marketmix._report.progress import progress
from marketmix._report.text import counted
from marketmix.adapters._dual import is_steep, why_not_bayesian
from marketmix.rules._gaa.recipes import GAA, safe_rate

__all__ = ["Check", "Equivalence", "equivalence"]

# Each view is played from Python, and keeps several figures for each round and expert.
_MOST_ROUNDS, _MOST_CELLS = 500_000, 10_000_000
_LEADERS = 5

ViewType = TypeVar("ViewType", bound=View)


def equivalence(
    forecasts: Forecasts,
    entropy: str | Entropy = "shannon",
    loss: str | Loss | None = None,
    *,
    eta: float | None = None,
    prior: Any = None,
    sequential: bool = False,
    delay: Any = None,
) -> Equivalence:
    """Play the forecasts in every view, and measure each identity between them.

    The GAA is held against a traded market, Bayes's product rule, Kelly bettors, the market's
    scoring rule and a direct solution of its argmin. If rounds overlap and the rate is left out,
    the GAA that lends slices is also held against a market that lends its liquidity. In a few
    rounds, the experts also trade as risk-averse traders, whose prices are held against their pool.

    Parameters
    ----------
    forecasts
        Probabilities, or numbers if the loss has a range.
    entropy
        The GAA's entropy, which is also the market's maker.
    loss
        What scores the forecasts. The default is `log`.
    eta
        The rate, and 1 over the liquidity. The default is the largest safe rate or, if none is
        safe, Shannon's.
    prior, sequential, delay
        As for `replay`.

    Examples
    --------
    >>> forecasts = Forecasts([[[0.8, 0.2], [0.4, 0.6]]] * 3, [0, 1, 0])
    >>> result = equivalence(forecasts, entropy="shannon", loss="log")
    >>> result.failed, result.largest_difference < 1e-12
    (False, True)
    """
    chosen: Entropy = resolve(entropy, "entropy")
    require_forecasts(forecasts)
    forecasts = with_shared_outcomes(forecasts)
    backtest = Backtest.of(forecasts, loss, prior, sequential, delay)
    _require_playable(backtest)
    is_own_rate = eta is None
    notes: tuple[str, ...] = ()
    if eta is None:
        eta, notes = _default_rate(chosen, backtest.game)
    engine = _played("GAA", EngineView(backtest, GAA(chosen, eta), forecasts.values))
    views: dict[str, View] = {"gaa": engine}
    checks = tuple(_check_all(engine, views))
    if is_own_rate and not notes and engine.tally.stale and len(forecasts.experts) > 1:
        sliced = _played("Sliced GAA", SlicedEngineView(backtest, GAA(chosen), forecasts.values))
        lending = _played("Lending market", LendingMarketView(sliced))
        checks += tuple(Identities(engine).slices_and_market(sliced, lending))
    if forecasts.outcomes and len(forecasts.experts) > 1:
        checks += tuple(Identities(engine).traders_and_pool())
    leaders = np.argsort(-engine.weights.mean(0), kind="stable")[:_LEADERS]
    return Equivalence(
        forecasts,
        chosen,
        backtest.game.loss,
        engine.recipe.eta,
        str(backtest.timing),
        checks,
        leaders=tuple(forecasts.experts[expert] for expert in leaders),
        weights={name: view.weights[:, leaders] for name, view in views.items()},
        notes=notes,
    )


def _require_playable(backtest: Backtest) -> None:
    forecasts, game = backtest.forecasts, backtest.game
    if not len(game.loss.extremes(game.space)):
        raise MarketmixError(
            "The GAA needs probabilities, or numbers and a loss with a range such as "
            f"square(low=0, high=100). These are {forecasts.kind}, and {game.loss} has no range."
        )
    if len(forecasts) > _MOST_ROUNDS or len(forecasts) * game.experts > _MOST_CELLS:
        raise MarketmixError(
            f"equivalence takes up to {_MOST_ROUNDS:,} rounds, and {_MOST_CELLS:,} rounds times "
            f"experts, not {forecasts.summary()}. Give it fewer rounds or experts."
        )


def _default_rate(entropy: Entropy, game: Game) -> tuple[float, tuple[str, ...]]:
    """The identities hold at any rate, so the lack of a safe one is no reason to refuse."""
    outcomes = len(game.space.outcomes)
    if safe := safe_rate(game.loss, entropy, game.experts, outcomes):
        return float(safe), ()
    eta = float(game.loss.mixability(outcomes)) or 1.0
    return eta, (
        f"No rate is safe for {game.loss} loss with the {entropy} entropy. The identities hold "
        f"at any rate, so eta={eta:.6g} was used; give eta for another.",
    )


def _played(name: str, view: ViewType) -> ViewType:
    with progress(name, len(view.forecasts)) as advance:
        view.play(advance)
    return view


def _check_all(engine: EngineView, views: dict[str, View]) -> Iterator[Check]:
    """Play each view that can be compared, adding it to `views`, and say why another cannot."""
    backtest, identities = engine.backtest, Identities(engine)
    (entropy, _, eta), experts = engine.recipe, backtest.game.experts
    if experts == 1:
        yield Check("The views", reason="a lone expert has weight 1 in each, and makes no market")
        return
    market = views["market"] = _played("Market", MarketView(engine))
    yield from identities.gaa_and_market(market)
    yield from identities.market_and_scoring_rule(market)
    greedy = None
    if not is_steep(entropy, experts):
        rule = GAA(entropy, eta, greedy=True)
        greedy = views["greedy"] = _played("Greedy GAA", EngineView(backtest, rule, engine.given))
    yield from identities.gaa_and_argmin(greedy)
    objection = why_not_bayesian(engine.recipe)
    if not objection and backtest.forecasts.confidence is not None:
        objection = "Bayes's rule has no place for a confidence between 0 and 1"
    if objection:
        yield Check("Bayes's rule and Kelly bettors", reason=objection)
        return
    bayes = views["bayes"] = _played("Bayes", BayesView(backtest))
    yield from identities.gaa_and_bayes(bayes)
    yield from identities.market_and_bayes(market, bayes)
    if engine.tally.stale:
        yield Check(
            KELLY_BAYES,
            reason="a bettor's whole wealth cannot be staked on two rounds at once, and "
            f"{counted(engine.tally.stale, 'round')} opened before an earlier one was settled; "
            "sequential timing has no such overlap",
        )
    else:
        kelly = views["kelly"] = _played("Kelly", KellyView(backtest))
        yield from identities.kelly_and_bayes(kelly, bayes)
