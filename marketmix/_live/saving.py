"""The state file of learners and streams, and its guard against a second writer."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from marketmix._atomic import FilePath, replacing
from marketmix._engine.rewinding import fresh_states
from marketmix._errors import MarketmixError
from marketmix._live.fed_rounds import StreamRecord
from marketmix._live.migrations import VERSION, migrated
from marketmix._live.setup import Setup
from marketmix._live.snapshot import Snapshot
from marketmix._saved import document_text, reading_document

KIND = "state"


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


class StateFiles:
    """Remembers each file as it was last seen, so that another writer's work is not lost."""

    def __init__(self) -> None:
        self._seen: dict[Path, set[str | None]] = {}
        self._streams: set[Path] = set()  # those that also say which rounds have been fed

    @contextlib.contextmanager
    def reading(
        self, path: FilePath
    ) -> Iterator[tuple[Setup, list[Snapshot], StreamRecord | None]]:
        """Yield a file's setup, a snapshot for each series, and what a stream remembers."""
        self._seen[Path(path).resolve()] = {_digest(path)}
        with reading_document(path, KIND, VERSION) as saved:
            body = migrated(saved)
            setup = Setup.from_record(body["setup"])
            pairs = zip(body["learners"], fresh_states(setup.rule, setup.game), strict=False)
            snapshots = [Snapshot.from_record(each, setup, fresh) for each, fresh in pairs]
            stream = None
            if "series" in body:
                self._streams.add(Path(path).resolve())
                stream = StreamRecord.from_record(body, setup.game.space, snapshots)
            yield setup, snapshots, stream

    def write(
        self,
        path: FilePath,
        setup: Setup,
        snapshots: Sequence[Snapshot],
        stream: StreamRecord | None = None,
    ) -> None:
        """Save, with the lock held."""
        target, found = Path(path).resolve(), _digest(path)
        if found is not None and found not in self._seen.get(target, {found}):
            raise MarketmixError(
                f"Another writer has changed {path} since it was loaded. Load it again, or save "
                "to another path."
            )
        if target in self._streams and stream is None:
            raise MarketmixError(
                f"{path} also records which rounds have been fed, and without that they would be "
                "learnt again. Save the learner to another path."
            )
        body: dict[str, Any] = {
            "setup": setup.to_record(),
            "learners": [snapshot.to_record() for snapshot in snapshots],
            **(stream.to_record() if stream else {}),
        }
        text = document_text(KIND, VERSION, body)
        # Until the write is known to be done, either content is this writer's own.
        self._seen[target] = {found, written := hashlib.sha256(text).hexdigest()}
        with replacing(path) as temporary:
            temporary.write_bytes(text)
        self._seen[target] = {written}


def _digest(path: FilePath) -> str | None:
    with contextlib.suppress(OSError):
        return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return None
