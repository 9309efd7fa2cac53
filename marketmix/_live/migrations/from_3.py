"""Version 3 saved a stream's rounds one by one, and not in columns."""

from typing import Any

_SHARED = ("time", "resolved", "outcome", "digest", "prediction", "keys", "outcomes", "is_annulled")


def upgraded(body: dict[str, Any]) -> dict[str, Any]:
    """The body as version 4."""
    for series in body.get("series", ()):
        for part in ("open", "recent"):
            rounds = series[part]
            series[part] = {name: [each[name] for each in rounds] for name in _SHARED}
            series[part]["name"] = [each["key"] for each in rounds]
    return body
