"""The saved state of learners: its format, and its guard against a second writer."""

import contextlib
import datetime
import hashlib
import math
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from marketmix._atomic import FilePath
from marketmix._contracts.rule import Game, Rule
from marketmix._contracts.space import Space, labels, plain_label
from marketmix._engine.setup import set_up
from marketmix._errors import MarketmixError
from marketmix._plugins import resolve
from marketmix._saved import reading_document, write_document

KIND = "state"
VERSION = 1


@contextlib.contextmanager
def locked(path: FilePath) -> Iterator[None]:
    """Hold the right to write a state. The system frees it if the process dies."""
    import filelock

    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise MarketmixError(f"Cannot write {path}: there is no folder {target.parent}.")
    lock = filelock.FileLock(f"{target}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise MarketmixError(f"{path} is in use by another writer. Try again later.") from None
    except OSError as error:
        raise MarketmixError(f"Cannot write {path}: {error.strerror or error}.") from error
    try:
        yield
    finally:
        lock.release()


class Files:
    """Remembers each file as it was last seen, so that another writer's work is not lost."""

    def __init__(self) -> None:
        self._seen: dict[Path, str | None] = {}
        self._streams: set[Path] = set()  # those that also say which rounds have been fed

    @contextlib.contextmanager
    def reading(self, path: FilePath) -> Iterator[dict[str, Any]]:
        self._seen[Path(path).resolve()] = _digest(path)
        with reading_document(path, KIND, VERSION) as body:
            if "series" in body:
                self._streams.add(Path(path).resolve())
            yield body

    def write(self, path: FilePath, body: dict[str, Any]) -> None:
        """Save, with the lock held."""
        target, found = Path(path).resolve(), _digest(path)
        if found is not None and self._seen.get(target, found) != found:
            raise MarketmixError(
                f"Another writer has changed {path} since it was loaded. Load it again, or save "
                "to another path."
            )
        if target in self._streams and "series" not in body:
            raise MarketmixError(
                f"{path} also records which rounds have been fed, and without that they would be "
                "learnt again. Save the learner to another path."
            )
        write_document(path, KIND, VERSION, body)
        self._seen[target] = _digest(path)


def _digest(path: FilePath) -> str | None:
    with contextlib.suppress(OSError):
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return None


def pack_label(label: Any) -> Any:
    """A name or key as JSON that reads back equal."""
    if isinstance(label, np.datetime64):
        return {"datetime64": str(label)}
    label = plain_label(label)
    if isinstance(label, tuple):
        return [pack_label(part) for part in label]
    if isinstance(label, datetime.date):
        return {"datetime" if isinstance(label, datetime.datetime) else "date": label.isoformat()}
    if isinstance(label, str | int | None) or (isinstance(label, float) and math.isfinite(label)):
        return label
    raise MarketmixError(
        f"Cannot save the label {label!r}: use text, finite numbers, dates or tuples of them."
    )


def unpack_label(packed: Any) -> Hashable:
    """The inverse of `pack_label`."""
    if isinstance(packed, list):
        return tuple(map(unpack_label, packed))
    if isinstance(packed, dict):
        ((kind, text),) = packed.items()
        if kind == "datetime64":
            return np.datetime64(str(text))
        return {"date": datetime.date, "datetime": datetime.datetime}[kind].fromisoformat(text)
    label: Hashable = packed
    return label


def game_record(experts: tuple[Hashable, ...], rule: Rule, game: Game) -> dict[str, Any]:
    """What a learner was set up with."""
    return {
        "rule": repr(rule),
        "loss": repr(game.loss),
        "experts": pack_label(experts),
        "outcomes": pack_label(game.space.outcomes),
        "quantiles": game.space.levels,
        "prior": game.prior,
        "has_grown": game.has_grown,
    }


def game_from(record: dict[str, Any]) -> tuple[tuple[Hashable, ...], Rule, Game]:
    """The inverse of `game_record`."""
    experts = labels("experts", [unpack_label(name) for name in record["experts"]])
    outcomes = [unpack_label(name) for name in record["outcomes"]]
    space = Space.of(outcomes or None, record["quantiles"] or None)
    game = set_up(space, experts, record["loss"], record["prior"])
    saved = np.array(record["prior"], float)  # exactly as it was: normalising again would round
    prior = saved if np.allclose(saved, game.prior) else game.prior
    game = attrs.evolve(game, prior=prior, has_grown=bool(record["has_grown"]))
    return experts, resolve(record["rule"], "rule"), game


def saved_space(path: FilePath) -> Space:
    """What the forecasts of a saved state look like."""
    with reading_document(path, KIND, VERSION) as body:
        return game_from(body["learners"][0])[2].space


def space_arguments(space: Space) -> dict[str, Any]:
    """The keywords that give a learner this space."""
    return {"outcomes": space.outcomes or None, "quantiles": space.levels or None}


def outcomes_held(body: dict[str, Any]) -> list[tuple[Hashable, float]]:
    """The outcomes that a one-series stream was keeping until their time came."""
    rounds = body["series"][0]["open"] if "series" in body else []
    held = [each for each in rounds if each["outcome"] is not None]
    return [(unpack_label(each["key"]), float(each["outcome"])) for each in held]
