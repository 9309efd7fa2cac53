"""`Hub`: a hub's folder, and what its hub-config says."""

import functools
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import attrs

from marketmix._atomic import FilePath
from marketmix._errors import MarketmixError
from marketmix._io.hub.tasks import DATE, Task, tasks_in

_SUFFIXES = (".csv", ".csv.gz", ".parquet", ".arrow")
# Strings are matched too, so that the slashes of a URL do not start a comment.
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*"|(?P<comment>//[^\r\n]*|/\*.*?\*/)', re.DOTALL)


@attrs.frozen(eq=False, slots=False)
class Hub:
    """`config` and `admin` are the contents of tasks.json and admin.json."""

    folder: Path
    model_folder: Path
    config: dict[str, Any]
    admin: dict[str, Any]
    tasks: list[Task]

    @classmethod
    def at(cls, folder: FilePath) -> "Hub":
        folder = Path(folder)
        if not (path := folder / "hub-config" / "tasks.json").exists():
            raise MarketmixError(
                f"{folder} is not a forecast hub's folder: it has no hub-config/tasks.json. To "
                "read several tables, list the files."
            )
        config, admin = read_config(folder, "tasks"), read_config(folder, "admin")
        models = folder / str(admin.get("model_output_dir") or "model-output")
        try:
            tasks = list(tasks_in(config, lambda: dates_of(data_files(models, "*/*"))))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise MarketmixError(f"{path} does not fit the hubverse schema: {reason}.") from None
        return cls(folder, models, config, admin, tasks)

    @functools.cached_property
    def labels(self) -> dict[str, list[str]]:
        """Every task id, with every value that it may have in any round."""
        labels: dict[str, dict[str, None]] = {}
        for task in self.tasks:
            for name, values in task.ids.items():
                labels.setdefault(name, {}).update(dict.fromkeys(values.allowed))
        return {name: list(values) for name, values in labels.items()}

    @functools.cached_property
    def parts(self) -> list[str]:
        """Every `output_type_id` that any task lists."""
        return list(dict.fromkeys(part for task in self.tasks for part in task.parts.allowed))

    @functools.cached_property
    def round_ids(self) -> list[str]:
        return list(dict.fromkeys(each for task in self.tasks for each in task.round_ids))

    def tasks_of(self, round_id: str) -> list[Task]:
        return [task for task in self.tasks if round_id in task.round_ids]


def read_config(folder: Path, name: str) -> dict[str, Any]:
    """One of the JSON files in hub-config, which is empty if the hub lacks it."""
    path = folder / "hub-config" / f"{name}.json"
    try:
        config = json.loads(_without_comments(path.read_bytes())) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise MarketmixError(f"{path} is not valid JSON: {error}.") from None
    if not isinstance(config, dict):
        raise MarketmixError(f"{path} should hold a JSON object.")
    return config


def _without_comments(content: bytes) -> str:
    """JSON text with spaces for its comments, so that an error still names the right line."""

    def blank(match: re.Match[str]) -> str:
        return re.sub(r"[^\n]", " ", match[0]) if match["comment"] else match[0]

    return _STRING_OR_COMMENT.sub(blank, content.decode(json.detect_encoding(content)))


def data_files(folder: Path, pattern: str) -> list[Path]:
    """The tables that a pattern finds. Editors keep stale copies in hidden files and folders."""
    paths = [path for path in folder.glob(pattern) if path.name.endswith(_SUFFIXES)]
    depth = len(folder.parts)
    shown = (path for path in paths if all(part[0] != "." for part in path.parts[depth:]))
    return sorted(shown, key=str)


def dates_of(paths: Iterable[Path]) -> list[str]:
    """The dates with which these files' names start, in order."""
    return sorted({date[0] for path in paths if (date := DATE.match(path.name))})
