"""The state file of learners and streams."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

from marketmix._atomic import FilePath
from marketmix._contracts.labels import pack_labels, unpack_labels
from marketmix._engine.player import fresh_states
from marketmix._errors import MarketmixError
from marketmix._live.columns import from_columns, to_columns
from marketmix._live.fed_rounds import StreamRecord
from marketmix._live.migrations import VERSION, migrated
from marketmix._live.setup import Setup
from marketmix._live.snapshot import Snapshot
from marketmix._saved import SavedFiles

KIND = "state"


class StateFiles:
    """The state files that one learner or stream has read and written."""

    def __init__(self) -> None:
        self._files = SavedFiles(KIND, VERSION)
        self._streams: set[Path] = set()  # those that also say which rounds have been fed

    @contextlib.contextmanager
    def reading(
        self, path: FilePath
    ) -> Iterator[tuple[Setup, dict[Hashable, Snapshot], StreamRecord | None]]:
        """Yield a file's setup, a snapshot for each series, and what a stream remembers."""
        with self._files.reading(path) as saved:
            body = migrated(saved)
            setup = Setup.from_record(body["setup"])
            series = unpack_labels(body["series"])
            records = from_columns(body["learners"], len(series))
            states = fresh_states(setup.rule, setup.game, setup.coverages)
            pairs = zip(records, states, strict=False)
            snapshots = [Snapshot.from_record(each, setup, fresh) for each, fresh in pairs]
            if not 0 < len(set(series)) == len(series):
                raise ValueError("its series are not valid")
            stream = None
            if "stream" in body:
                self._streams.add(Path(path).resolve())
                stream = StreamRecord.from_record(body["stream"], setup.game.space, snapshots)
            yield setup, dict(zip(series, snapshots, strict=True)), stream

    def write(
        self,
        path: FilePath,
        setup: Setup,
        snapshots: Mapping[Hashable, Snapshot],
        stream: StreamRecord | None = None,
    ) -> None:
        """Save, with the lock held."""
        if Path(path).resolve() in self._streams and stream is None:
            raise MarketmixError(
                f"{path} also records which rounds have been fed, and without that they would be "
                "learnt again. Save the learner to another path."
            )
        body: dict[str, Any] = {
            "setup": setup.to_record(),
            "series": pack_labels(list(snapshots)),
            "learners": to_columns([snapshot.to_record() for snapshot in snapshots.values()]),
            **({"stream": stream.to_record()} if stream else {}),
        }
        self._files.write(path, body)
