"""Brings a saved state of any earlier format up to the present one."""

from typing import Any

from marketmix._contracts.rule import RuleState
from marketmix._live.setup import Setup
from marketmix.rules._gaa.guard import Guarded

VERSION = 2


def migrated(body: dict[str, Any]) -> dict[str, Any]:
    """The body as the present version would have written it."""
    return _from_version_1(body) if body["version"] == 1 else body


def _from_version_1(body: dict[str, Any]) -> dict[str, Any]:
    """Version 1 repeated the setup for each series, and knew no units, horizons, keys or slices."""
    first, *others = body["learners"]
    shared = ("rule", "loss", "experts", "outcomes", "quantiles")
    if any(each[name] != first[name] for each in others for name in shared):
        raise ValueError("its series do not agree")
    setup = {name: first[name] for name in (*shared, "prior")}
    setup |= {"own_widths": [], "units": [None], "horizons": [None], "lost_bound": None}
    body = body | {"setup": setup, "learners": list(map(_learner_from_version_1, body["learners"]))}
    saved = Setup.from_record(setup)
    if (state := saved.rule.bind(saved.game)).tracks_open_rounds:
        body["learners"] = [_with_slices(each, state) for each in body["learners"]]
    for series in body.get("series", ()):
        for entry in (*series["open"], *series["recent"]):
            entry |= {"keys": None, "outcomes": [], "is_annulled": False}
    return body


def _learner_from_version_1(record: dict[str, Any]) -> dict[str, Any]:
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


def _with_slices(record: dict[str, Any], state: RuleState) -> dict[str, Any]:
    """Each open round gets a slice of what was learnt, and `auto` gets a fresh guard."""
    tally, lent = record["tally"], record["tally"]["open"]
    sliced: dict[str, Any] = {
        "slices": max(lent, 1),
        "free": int(not lent),
        "current": 0,
        "borrowers": [lent],
        "repaid": [0],
    }
    regret = (
        [0.0] * (record["sizes"][0] + 1)
        if isinstance(state, Guarded)
        else record["state"]["regret"]
    )
    sliced |= {"step": {"regret": regret}, "returned": [0.0] * len(regret), "copies": [regret]}
    if isinstance(state, Guarded):
        is_unproven = tally["learnt"] > 0 or lent > 0
        rounds = [
            each | {"memo": [0, *each["prediction"], *each["memo"]]} for each in record["open"]
        ]
        record = record | {"state": {"inner": record["state"], "guard": sliced}, "open": rounds}
    else:
        is_unproven, record = tally["stale"] > 0 or lent > 1, record | {"state": sliced}
    reason = "its first rounds were played by a release that had no bound for them"
    return record | {"lost_bound": record["lost_bound"] or (reason if is_unproven else None)}


def _is_stacked(rule: str) -> bool:
    return rule.partition("(")[0] in ("auto", "ewa", "fixed_share", "ridge")


def _renamed(state: Any) -> Any:
    """What is now the meta-learner was saved as the chair."""
    if not isinstance(state, dict):
        return state
    return {name.replace("chair", "meta_learner"): _renamed(each) for name, each in state.items()}
