"""The envelope of every saved file: strict JSON with a kind, a version and a checksum."""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from marketmix._atomic import FilePath, replacing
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


def write_document(path: FilePath, kind: str, version: int, body: Mapping[str, Any]) -> None:
    """Save, replacing the file in one step."""
    with replacing(path) as temporary:
        temporary.write_bytes(document_text(kind, version, body))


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
