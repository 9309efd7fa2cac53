"""Spreads independent tasks over joblib's workers, whichever back end they run on."""

import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from inspect import get_annotations, isfunction
from numbers import Integral
from types import ModuleType
from typing import Any, TypeVar, get_type_hints

from marketmix._compiled import Kernel
from marketmix._compiled.layout import is_struct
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


def cores() -> int:
    """How many cores this process may use, within any container's quota."""
    import joblib

    return int(joblib.cpu_count())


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
    _evaluate_annotations([*REGISTRY.files, sys.modules["__main__"]])
    parcels = (cloudpickle.dumps((function, task)) for task in tasks)
    try:  # results as they come, so that progress can be shown
        parallel = joblib.Parallel(n_jobs, return_as="generator")
    except ValueError:  # joblib's "multiprocessing" back end gives them only at the end
        parallel = joblib.Parallel(n_jobs)
    results: Iterable[Result] = parallel(map(joblib.delayed(_unpack_and_call), parcels))
    return iter(results)


def _evaluate_annotations(modules: list[ModuleType]) -> None:
    """Kernels are compiled from annotations, and quoted ones mean nothing without their module."""
    members = [member for module in modules for member in vars(module).values()]
    structs = [member for member in members if is_struct(member)]
    members += [member for struct in structs for member in vars(struct).values()]
    kernels = [member.function for member in members if isinstance(member, Kernel)]
    slots = [each for each in members if isfunction(each) and hasattr(each, "is_slot")]
    for annotated in (*structs, *kernels, *slots):
        hints = get_type_hints(annotated, include_extras=True)
        annotated.__annotations__ = {name: hints[name] for name in get_annotations(annotated)}


def _unpack_and_call(parcel: bytes) -> Any:
    function, task = pickle.loads(parcel)
    return function(*task)
