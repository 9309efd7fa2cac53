"""Changes that Ctrl-C cannot cut in two."""

import itertools
import operator
from typing import Any


def uninterrupted(*steps: tuple[Any, ...]) -> list[Any]:
    """Call `function(*arguments)` for each step, with no chance of an interrupt between them.

    Python looks for signals only while it runs Python code. So each function must be a built-in
    or a kernel's bare entry point. If one fails, the later ones are not called.
    """
    return list(itertools.starmap(operator.call, steps))
