"""Version 1 repeated the setup for each series, and knew no units, horizons or keys."""

from typing import Any


def upgraded(body: dict[str, Any]) -> dict[str, Any]:
    """The body as version 2."""
    first, *others = body["learners"]
    shared = ("rule", "loss", "experts", "outcomes", "quantiles")
    if any(each[name] != first[name] for each in others for name in shared):
        raise ValueError("its series do not agree")
    setup = {name: first[name] for name in (*shared, "prior")}
    setup |= {"own_widths": [], "units": [None], "horizons": [None], "lost_bound": None}
    body = body | {"setup": setup, "learners": list(map(_learner_from_version_1, body["learners"]))}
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


def _is_stacked(rule: str) -> bool:
    return rule.partition("(")[0] in ("auto", "ewa", "fixed_share", "ridge")


def _renamed(state: Any) -> Any:
    """What is now the meta-learner was saved as the chair."""
    if not isinstance(state, dict):
        return state
    return {name.replace("chair", "meta_learner"): _renamed(each) for name, each in state.items()}
