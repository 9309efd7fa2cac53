"""Version 1 repeated the setup for each series, knew no units or slices, and had another `auto`."""

from typing import Any

import numpy as np

from marketmix._contracts.round import Round
from marketmix._contracts.rule import RuleState
from marketmix._contracts.space import Probabilities
from marketmix._live.migrations.from_4 import expanded, snapshot_of
from marketmix._live.setup import Setup
from marketmix.rules import Auto
from marketmix.rules._gaa.guard import Guarded

Record = dict[str, Any]

# The old loss tracker's memory in rounds, and the power of a ratio of losses in a new weight.
_OLD_MEMORY, _POWER = 20.0, 3
_SHOWN = ("experts", "forecasts", "confidence", "unit", "horizon", "together")
_OF_A_ROUND = ("time", "resolved", "outcome", "digest", "prediction")


def upgraded(body: Record) -> Record:
    """The body as version 4 would have written it."""
    first, *others = body["learners"]
    shared = ("rule", "loss", "experts", "outcomes", "quantiles")
    if any(each[name] != first[name] for each in others for name in shared):
        raise ValueError("its series do not agree")
    saved = {name: first[name] for name in (*shared, "prior")}
    saved |= {"own_widths": [], "units": [None], "horizons": [None], "lost_bound": None}
    setup, learners = Setup.from_record(saved), []
    for old in body["learners"]:
        record, fresh = _learner(old), setup.rule.bind(setup.game)
        if fresh.tracks_open_rounds and record["state"] is not None:
            record = _with_slices(record, isinstance(fresh, Guarded))
        if isinstance(setup.rule, Auto) and record["state"] is not None:
            record = _with_new_memos(_with_new_auto(record, setup), setup, fresh)
        learners.append(record)
    for series in body.get("series", ()):
        series |= {part: _in_columns(series[part]) for part in ("open", "recent")}
    return body | {"setup": saved, "learners": learners}


def _in_columns(rounds: list[Record]) -> Record:
    columns = {name: [each[name] for each in rounds] for name in _OF_A_ROUND}
    added: Record = {"keys": None, "outcomes": [], "is_annulled": False}
    columns |= {name: [value] * len(rounds) for name, value in added.items()}
    return columns | {"name": [each["key"] for each in rounds]}


def _learner(record: Record) -> Record:
    counts, inherited = record["counts"], record["inherited"]
    attended = sum(len(each["experts"]) > 0 for each in record["open"])
    context = {"unit": 0, "horizon": 0, "together": 1, "outcomes": []}
    return {
        "state": _renamed(record["state"]) if _is_stacked(record["rule"]) else record["state"],
        "sizes": [len(record["experts"]), 1, 1, len(record["fallback"])],
        "tally": {
            "learnt": counts["rounds"],
            "stale": counts["stale"],
            "outside": counts["outside"],
            "open": attended,
            "most_open": attended,
            "last_outcome": record["fallback"][0],
        },
        "open": [each | context for each in record["open"]],
        "has_grown": record["has_grown"],
        "is_inherited": bool(inherited),
        "lost_bound": inherited and inherited["no_bound_reason"],
    }


def _is_stacked(rule: str) -> bool:
    return rule.partition("(")[0] in ("auto", "ewa", "fixed_share", "ridge")


def _renamed(state: Any) -> Any:
    """What is now the meta-learner was saved as the chair."""
    if not isinstance(state, dict):
        return state
    return {name.replace("chair", "meta_learner"): _renamed(each) for name, each in state.items()}


def _with_slices(record: Record, is_guarded: bool) -> Record:
    """Each open round gets a slice of what was learnt, and `auto` gets a fresh guard."""
    tally, lent = record["tally"], record["tally"]["open"]
    sliced: Record = {
        "slices": max(lent, 1),
        "free": int(not lent),
        "current": 0,
        "borrowers": [lent],
        "repaid": [0],
    }
    regret = [0.0] * (record["sizes"][0] + 1) if is_guarded else expanded(record["state"]["regret"])
    sliced |= {"step": {"regret": regret}, "returned": [0.0] * len(regret), "copies": [regret]}
    if is_guarded:
        is_unproven = tally["learnt"] > 0 or lent > 0
        rounds = [
            each | {"memo": [0, *each["prediction"], *each["memo"]]} for each in record["open"]
        ]
        record = record | {"state": {"inner": record["state"], "guard": sliced}, "open": rounds}
    else:
        is_unproven, record = tally["stale"] > 0 or lent > 1, record | {"state": sliced}
    reason = "its first rounds were played by a release that had no bound for them"
    return record | {"lost_bound": record["lost_bound"] or (reason if is_unproven else None)}


def _with_new_auto(record: Record, setup: Setup) -> Record:
    """Members that remain keep their state. The others start at the weights of similar old ones."""
    state, (experts, units, horizons, _) = expanded(record["state"]), record["sizes"]
    corrected = state["inner"]["inner"] if "guard" in state else state["inner"]
    pool, updates = corrected["inner"], corrected["updates"]
    _, polynomial, by_gradient, _, by_loss, *extrapolator = pool["members"]
    long_skill = _skill_like(by_gradient, boldness=1.0, rounds=updates)
    tracker = by_gradient | {"steps": 0.0, "newest_step": -1.0}
    mixtures = [{"inner": long_skill}, {"inner": tracker}]
    pool["members"] = [
        {},
        polynomial,
        tracker,
        _skill_like(by_loss, boldness=2.0, rounds=min(updates, _OLD_MEMORY)),
        *(mixtures if setup.game.space.levels else [long_skill, *extrapolator]),
    ]
    pool["meta_learner"] = _meta_learner(len(pool["members"]), updates)
    corrected["meta_learner"] = _meta_learner(2, updates)
    if not isinstance(setup.game.space, Probabilities):
        sums = dict.fromkeys(("mean", "rounds", "products", "squares", "error_squares"), 0.0)
        corrected["bias"] = sums | dict.fromkeys(("total", "count"), np.zeros((units, horizons)))
        typical = corrected.pop("typical_error")
        errors = {"mean": np.full(units, typical), "weight": np.full(units, min(updates, 1.0))}
        corrected["typical"] = {"by_unit": errors, "log_ratio": 0.0, "count": 0.0}
        corrected["error"] /= typical or 1.0
        state = {"inner": state | {"surprise": 0.0}, "errors": errors}
        state |= dict.fromkeys(("rounds", "wild_rounds", "earned", "forgiven"), np.zeros(experts))
    return record | {"state": state}


def _skill_like(tracker: Record, boldness: float, rounds: float) -> Record:
    """Past losses that give about the weights of a tracker."""
    regret, variance, step_regret = (
        np.array(tracker[name], float) for name in ("regret", "variance", "step_regret")
    )
    spreads = variance + step_regret**2
    is_known = spreads > 0
    typical = 1 / np.mean(1 / spreads[is_known]) if is_known.any() else 1.0
    ratios = np.exp(-boldness * regret / np.sqrt(spreads + typical) / _POWER)
    return {
        "excess": (ratios - 1) * rounds,
        "usual": is_known * rounds,
        "steps": is_known * min(rounds, _OLD_MEMORY),
        "last_step": tracker["last_step"],
        "updates": tracker["updates"],
    }


def _meta_learner(candidates: int, updates: float) -> Record:
    fresh: Record = dict.fromkeys(("regret", "variance", "step_regret"), np.zeros(candidates))
    counts = {"updates": updates, "steps": 0.0, "newest_step": -1.0}
    return fresh | counts | {"last_step": np.full(candidates, -1.0)}


def _with_new_memos(record: Record, setup: Setup, fresh: RuleState) -> Record:
    """Predict each open round again, for its memo alone. What was issued stands."""
    blank = [each | {"memo": []} for each in record["open"]]
    restored, rounds = snapshot_of(record | {"open": blank}), []
    restored.restore(fresh, setup)
    for saved, held in zip(record["open"], restored.open.values(), strict=True):
        memo, size = np.zeros(fresh.memo_size), len(held.experts)
        if (held.experts >= len(setup.experts)).any() or len(held.prediction) != setup.sizes[-1]:
            raise ValueError("an open round has unknown experts or outcomes")
        if size:
            scratch = {"weights": np.zeros(size), "prediction": held.prediction.copy()}
            shown = {name: getattr(held, name) for name in _SHOWN}
            fresh.predict(Round(memo=memo, **shown, **scratch))
        if size and isinstance(fresh, Guarded):  # its bound rests on what it was shown at the time
            kept = 1 + len(held.prediction)
            memo[:kept] = saved["memo"][:kept]
        rounds.append(saved | {"memo": memo})
    return record | {"open": rounds}
