"""Spreads independent tasks over joblib's workers, whichever back end they run on."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from numbers import Integral
from typing import Any, TypeVar

from marketmix._errors import MarketmixError
from marketmix._plugins import REGISTRY

Result = TypeVar("Result")


def workers(n_jobs: int | None) -> int:
    """How many workers `n_jobs` stands for: None is 1, and -1 is all that the back end has."""
    if n_jobs is None or n_jobs == 1:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise MarketmixError(
            f"The number of jobs must be 1 or more, or -1 for all, not {n_jobs!r}."
        )
    import joblib

    return int(joblib.effective_n_jobs(n_jobs))


def spread(
    function: Callable[..., Result], tasks: Iterable[tuple[Any, ...]], n_jobs: int | None
) -> Iterator[Result]:
    """`function(*task)` for each task, in order. Pass plugins as objects, not as specs."""
    if workers(n_jobs) == 1:
        return (function(*task) for task in tasks)
    import cloudpickle
    import joblib

    for module in REGISTRY.files:  # a worker cannot import a plugin that was loaded from a file
        cloudpickle.register_pickle_by_value(module)
    parcels = (cloudpickle.dumps((function, task)) for task in tasks)
    return iter(joblib.Parallel(n_jobs)(joblib.delayed(_unpack_and_call)(each) for each in parcels))


def _unpack_and_call(parcel: bytes) -> Any:
    function, task = pickle.loads(parcel)
    return function(*task)
