"""When an expert's single number is the chance of a yes, in a file or in an array."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.labels import is_blank, numbered
from marketmix._contracts.space import Numbers, Probabilities, Space
from marketmix._data.details import flags, per_round
from marketmix._data.validation import Locator
from marketmix._errors import MarketmixError
from marketmix._report.text import counted

YES_OR_NO = ("yes", "no")
ANSWERS = dict.fromkeys(["yes", "y", "true", "t", "1"], "yes") | dict.fromkeys(
    ["no", "n", "false", "f", "0"], "no"
)
# A question seldom resolves to a fraction, whereas a rate usually is one.
_MOST_FRACTIONS = 0.1
_ROUNDS_THAT_PROVE_A_PAIR = 3


def plain(label: str) -> str:
    """A label without its case, or the trailing zeros or exponent that a tool gave it.

    >>> plain("Rain"), plain("1,00"), plain("0.50"), plain("010"), plain("1.00E+00")
    ('rain', '1', '0.5', '010', '1')
    """
    if re.fullmatch(r"-?\d(\.\d+)?[eE][-+]\d\d", label):
        return np.format_float_positional(float(label), trim="-")
    if re.fullmatch(r"-?\d+[.,]\d+", label):
        return label.replace(",", ".").rstrip("0").removesuffix(".")
    return label.casefold()


def answer(label: Hashable) -> str | None:
    """Whether a label means yes or no.

    >>> answer("TRUE"), answer(0.0), answer("rain")
    ('yes', 'no', None)
    """
    return ANSWERS.get(plain(str(label)))


def is_fraction(label: Hashable) -> bool:
    """Whether an outcome lies between a no and a yes."""
    return re.fullmatch(r"0?\.\d*[1-9]\d*", plain(str(label))) is not None


def yes_position(outcomes: Sequence[Hashable]) -> int:
    """Which of two outcomes a single number is the chance of: the first, unless that is a no."""
    return int(list(map(answer, outcomes)) == ["no", "yes"])


def are_chances(values: Floats, observed: Floats) -> bool:
    """Whether numbers are chances of a yes, and not point forecasts. NaN is no outcome yet.

    They must lie from 0 to 1, and the outcomes must be 0 or 1, but for a few fractions.

    >>> forecasts = np.array([0.9, 0.2, 0.6, 0.1])
    >>> are_chances(forecasts, np.array([1, 0, 0.5, 0])), are_chances(forecasts, forecasts)
    (True, False)
    """
    noes, yeses = (int(np.count_nonzero(observed == each)) for each in (0, 1))
    known = len(observed) - int(np.count_nonzero(np.isnan(observed)))
    if known - noes - yeses > min(noes, yeses, max(1, _MOST_FRACTIONS * known)):
        return False
    low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    is_inside = 0 <= low < 1 and 0 < high <= 1  # nothing but ones, or zeros, shows nothing
    return bool(is_inside and not ((observed < 0) | (observed > 1)).any())


def with_complement(chances: Floats, yes: int) -> Floats:
    """Each chance beside that of the other outcome, along a new last axis."""
    return np.stack([1 - chances, chances] if yes else [chances, 1 - chances], axis=-1)


def fractions_note(rounds: Array, locate: Locator) -> str:
    """The note for a mask of the rounds that resolved to a fraction."""
    count, first = counted(int(rounds.sum()), "round"), locate(int(rounds.argmax()))
    return f"Left unscored {count} that resolved to a fraction (first: {first})."


class Chances(NamedTuple):
    """How an array of single numbers is read: as the chance of `space.outcomes[yes]`."""

    space: Space
    yes: int
    observed: Any
    is_fraction: Array

    def widen(
        self, table: Floats, benchmarks: dict[str, Floats], cell: Locator, round: Locator
    ) -> tuple[Floats, dict[str, Floats]]:
        """The experts' and the benchmarks' chances as probabilities of both outcomes."""
        return self._both(table, cell), {
            name: each if each.shape[1:] == (2,) else self._both(each, round)
            for name, each in benchmarks.items()
        }

    def _both(self, chances: Floats, locate: Locator) -> Floats:
        if (wrong := (chances < 0) | (chances > 1)).any():
            raise MarketmixError(
                f"{locate(int(wrong.argmax()))}: {chances[wrong][0]:g} is not a chance from 0 to "
                "1. If they are percentages, divide by 100."
            )
        return with_complement(chances, self.yes)

    def annulled(self, given: Any) -> Array | None:
        """The rounds that the user annulled, and those that resolved to a fraction."""
        stated = None if given is None else flags(given, "annulled", len(self.is_fraction))
        if not self.is_fraction.any():
            return stated
        return self.is_fraction if stated is None else self.is_fraction | stated

    def notes(self, locate: Locator) -> list[str]:
        notes = [f"Each number was read as the probability of {self.space.outcomes[self.yes]}."]
        if self.is_fraction.any():
            notes.append(fractions_note(self.is_fraction, locate))
        return notes


def find_chances(table: Floats, observed: Any, space: Space, kind: str | None) -> Chances | None:
    """The reading of an array as chances of a yes, or None if it holds something else."""
    is_single = table.ndim == 2 and not space.levels
    is_stated = is_single and kind == Probabilities.kind
    if not is_stated and kind not in (None, space.kind):
        raise MarketmixError(
            f'kind must be "numbers", "probabilities", "quantiles" or "samples" and fit the other '
            f"arguments, which describe {space}. Got {kind!r}."
        )
    if not is_single or kind == Numbers.kind:
        return None
    if not (is_stated or space.outcomes) and _is_plainly_numbers(table, observed):
        return None
    given = per_round(observed, "observed", len(table))
    if space.outcomes:
        _require_one_each(table, space)
        if {*map(answer, space.outcomes)} != {*YES_OR_NO}:
            return _of_first(given, space)
    answers, has_words = _answers(given)
    if not (is_stated or space.outcomes or has_words or are_chances(table, answers)):
        return None
    space = space if space.outcomes else Space(YES_OR_NO)
    yes = yes_position(space.outcomes)
    is_known, is_odd = (answers == 0) | (answers == 1), (answers < 0) | (answers > 1)
    if is_odd.any():
        raise MarketmixError(
            f"Round {is_odd.argmax()}: {given[is_odd].tolist()[0]!r} is neither a yes nor a no. "
            "For other labels give outcomes=[a, b], where each number is the chance of a."
        )
    codes = np.where(is_known, answers if yes else 1 - answers, np.nan)
    if not space._are_codes(codes):
        codes = np.array([*space.outcomes, None], object)[np.nan_to_num(codes, nan=2).astype(int)]
    return Chances(space, yes, codes, (answers > 0) & (answers < 1))


def _is_plainly_numbers(table: Floats, observed: Any) -> bool:
    """A glance that spares most arrays of point forecasts a closer look at their outcomes."""
    if type(observed) is not np.ndarray or observed.dtype.kind not in "iuf" or not observed.size:
        return False
    if any(value < 0 or value > 1 for value in table[0, :8].tolist()):
        return True
    return bool(0 < observed.flat[0] < 1 and observed.min() > 0)


def _require_one_each(table: Floats, space: Space) -> None:
    is_pair = table.shape[1] == 2 and len(table) >= _ROUNDS_THAT_PROVE_A_PAIR
    if space.width != 2 or (is_pair and np.allclose(table.sum(axis=1), 1) and np.ptp(table[:, 0])):
        raise MarketmixError(
            f"The predictions have shape {table.shape}; expected (rounds, experts, {space.width}). "
            "If they are one expert's probabilities, give predictions[:, None]."
        )


def _of_first(given: Array, space: Space) -> Chances:
    if all(isinstance(label, str) for label in space.outcomes):
        for label in numbered(given)[1]:
            if label in (0, 1):  # 1 could be the second outcome, or say that the first happened
                raise MarketmixError(
                    f"Each number is the chance of {space.outcomes[0]!r}, so an outcome of "
                    f"{label!r} is unclear. Give what was observed by its label."
                )
    return Chances(space, 0, given, np.zeros(len(given), bool))


def _answers(given: Array) -> tuple[Floats, bool]:
    """Outcomes as numbers, infinite if they are none, and whether any is a word for yes or no."""
    if given.dtype.kind in "biuf":
        return given.astype(float, copy=False), False
    answers, has_words = np.full(len(given), np.nan), False
    for round, label in enumerate(given.tolist()):
        if not is_blank(label):
            try:
                answers[round] = float(label)
            except (TypeError, ValueError, OverflowError):
                meant = answer(label)
                answers[round] = np.inf if meant is None else meant == "yes"
                has_words |= meant is not None
    return answers, has_words
