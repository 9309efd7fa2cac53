"""The state file of learners and streams."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from marketmix._atomic import FilePath
from marketmix._errors import MarketmixError
from marketmix._live.fed_rounds import StreamRecord
from marketmix._live.learners import Learners
from marketmix._live.migrations import VERSION, migrated
from marketmix._live.setup import Setup
from marketmix._saved import SavedFiles

KIND = "state"


class StateFiles:
    """The state files that one learner or stream has read and written."""

    def __init__(self) -> None:
        self._files = SavedFiles(KIND, VERSION)
        self._streams: set[Path] = set()  # those that also say which rounds have been fed

    @contextlib.contextmanager
    def reading(self, path: FilePath) -> Iterator[tuple[Setup, Learners, StreamRecord | None]]:
        """Yield a file's setup, its learners, and what a stream remembers."""
        with self._files.reading(path) as saved:
            body = migrated(saved)
            setup = Setup.from_record(body["setup"])
            learners = Learners.from_record(body["learners"], setup)
            stream = None
            if "stream" in body:
                self._streams.add(Path(path).resolve())
                stream = StreamRecord.from_record(body["stream"], setup.game.space, learners)
            elif len(learners.series) > 1 or len({*learners.keys}) != len(learners.open.series):
                raise ValueError("its open rounds do not agree")
            yield setup, learners, stream

    def write(
        self,
        path: FilePath,
        setup: Setup,
        learners: Learners,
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
            "learners": learners.to_record(),
            **({"stream": stream.to_record()} if stream else {}),
        }
        self._files.write(path, body)
