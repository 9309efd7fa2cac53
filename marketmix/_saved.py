"""Saved files: strict JSON with a kind, a version and a checksum, for one writer at a time."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from marketmix._atomic import FilePath, is_stream, replacing
from marketmix._errors import MarketmixError
from marketmix._report.strict_json import strict_json

_ENVELOPE = ("format", "version", "sha256")


def checksum(body: Mapping[str, Any]) -> str:
    """A digest of the content, whatever its layout in the file."""
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def document_text(kind: str, version: int, body: Mapping[str, Any]) -> bytes:
    """A file's content. Arrays become lists, NaN null, and infinities text that `float` reads."""
    plain = strict_json(body)
    envelope = dict(zip(_ENVELOPE, (f"marketmix {kind}", version, checksum(plain)), strict=True))
    return (json.dumps(envelope | plain, allow_nan=False) + "\n").encode()


@contextlib.contextmanager
def locked(path: FilePath) -> Iterator[None]:
    """Hold the right to write a saved file. The system frees it if the process dies."""
    import filelock

    if is_stream(path):
        yield
        return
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


class SavedFiles:
    """Remembers each file as it was last seen, so that another writer's work is not lost."""

    def __init__(self, kind: str, version: int) -> None:
        self.kind, self.version = kind, version
        self._seen: dict[Path, set[str | None]] = {}

    def reading(self, path: FilePath) -> contextlib.AbstractContextManager[dict[str, Any]]:
        self._seen[Path(path).resolve()] = {_digest(path)}
        return reading_document(path, self.kind, self.version)

    def write(self, path: FilePath, body: Mapping[str, Any]) -> None:
        """Replace the file in one step. The caller holds the lock."""
        target, found = Path(path).resolve(), _digest(path)
        if found is not None and found not in self._seen.get(target, {found}):
            raise MarketmixError(
                f"Another writer has changed {path} since it was loaded. Load it again, or save "
                "to another path."
            )
        text = document_text(self.kind, self.version, body)
        # Until the write is known to be done, either content is this writer's own.
        self._seen[target] = {found, written := hashlib.sha256(text).hexdigest()}
        with replacing(path) as temporary:
            temporary.write_bytes(text)
        self._seen[target] = {written}


def _digest(path: FilePath) -> str | None:
    with contextlib.suppress(OSError):
        if not is_stream(path):
            with Path(path).open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


@contextlib.contextmanager
def reading_document(path: FilePath, kind: str, newest_version: int) -> Iterator[dict[str, Any]]:
    """Yield a saved body, with its "version". Failing to make sense of it means it is damaged."""
    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise MarketmixError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, RecursionError) as error:
        raise MarketmixError(f"{path} is damaged, or is not a saved {kind}: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != f"marketmix {kind}":
        raise MarketmixError(f"{path} is damaged, or is not a saved marketmix {kind}.")
    version = document.get("version")
    if type(version) is int and version > newest_version:
        raise MarketmixError(
            f"{path} has format version {version}, newer than this marketmix can read "
            f"({newest_version}). Upgrade marketmix."
        )
    body = {key: value for key, value in document.items() if key not in _ENVELOPE}
    if type(version) is not int or version < 1 or document.get("sha256") != checksum(body):
        raise MarketmixError(f"{path} is damaged: its content does not match its checksum.")
    try:
        yield body | {"version": version}
    except MarketmixError as error:
        raise MarketmixError(f"Cannot load {path}: {error}") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise MarketmixError(f"{path} is damaged: {type(error).__name__}: {error}.") from error
