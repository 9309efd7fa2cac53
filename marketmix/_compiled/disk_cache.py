"""Machine code on disk: one file for each kernel, which is used only if it is whole and current."""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from marketmix._atomic import replacing
from marketmix._errors import MarketmixError

# An upgrade may change how code is generated and leave a plugin's own file as it was.
_GENERATOR = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()
_DIGEST_BYTES = hashlib.sha256().digest_size


class DiskCache(FunctionCache):
    """Numba chooses the folder and packs the code. Its own files would trust a damaged body."""

    def __init__(self, function: Callable[..., Any], stamp: str) -> None:
        super().__init__(function)
        self._path = Path(self.cache_path, f"{self._impl.filename_base}.nbc")
        self._stamp = stamp, _GENERATOR, numba.__version__, np.__version__

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import its whole compiler, which costs more than a short run.
        rtsys.initialize(context)
        try:
            content = self._path.read_bytes()
        except OSError:
            return None
        digest, body = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        if digest != self._digest(signature, context.codegen(), body):
            return None
        try:
            packed = pickle.loads(body)
        except ImportError:  # a worker that was sent a plugin by value has no module to name
            return None
        return self._impl.rebuild(context, packed)

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._impl.check_cachable(result):
            body = dumps(self._impl.reduce(result))
            # A full disk only costs the next run some time.
            with contextlib.suppress(OSError, MarketmixError):
                self._impl.locator.ensure_cache_path()
                with replacing(self._path) as temporary:
                    temporary.write_bytes(self._digest(signature, result.codegen, body) + body)

    def _digest(self, signature: Any, codegen: Any, body: bytes) -> bytes:
        key = repr((self._stamp, signature, codegen.magic_tuple()))
        return hashlib.sha256(key.encode() + body).digest()
