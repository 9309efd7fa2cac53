"""Whether a long table's rounds share their outcomes, and each round's own if they do not."""

import itertools

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._data.chances import answer
from marketmix._data.rows import offsets_of

# Up to this many cells a row, a rounds-by-outcomes table is a faster index than a sort.
_MOST_CELLS_PER_ROW = 4
_SUM_SLACK = 0.011


@attrs.frozen(eq=False)
class Choices:
    """The outcomes that each round lists, as rising `pairs`: round * len(names) + outcome."""

    names: tuple[str, ...]
    pairs: Integers
    widths: Integers

    @classmethod
    def listed(cls, rounds: Array, parts: Array, names: tuple[str, ...], count: int) -> "Choices":
        """From each row's round, out of `count`, and its position in `names`."""
        places = rounds.astype(np.int64) * len(names) + parts
        if count * len(names) <= _MOST_CELLS_PER_ROW * len(places):
            is_listed = np.zeros(count * len(names), bool)
            is_listed[places] = True
            pairs = np.flatnonzero(is_listed)
        else:
            pairs = np.unique(places)
        return cls(names, pairs, np.bincount(pairs // len(names), minlength=count))

    def are_whole(self) -> bool:
        """Whether every round that has forecasts lists every outcome."""
        return len(self.pairs) == np.count_nonzero(self.widths) * len(self.names)

    def only_lack_zeros(self, rounds: Array, slots: Array, chances: Floats) -> bool:
        """Whether the rounds plainly share their outcomes, and some were left out for being 0.

        Each row has its round, its forecast's number and its probability.
        """
        if self.widths.max() == 1:
            return True
        widths = self.widths[rounds]
        if ((chances == 0) & (widths < len(self.names))).any():
            return False  # whoever lists one zero would have listed the others
        sums, sizes = np.bincount(slots, chances)[slots], np.bincount(slots)[slots]
        is_short = (sizes < widths) | (widths == 1)
        return bool((is_short & (abs(sums - 1) < _SUM_SLACK)).any()) and self._are_one_family()

    def lack_what_happened(self, observed: Floats) -> bool:
        """Whether some round ended in an outcome that only others list, and so shares theirs."""
        rounds = np.flatnonzero(~np.isnan(observed) & (self.widths > 0))
        pairs = rounds * len(self.names) + observed[rounds].astype(int)
        return not np.isin(pairs, self.pairs).all() and self._are_one_family()

    def _are_one_family(self) -> bool:
        """Whether most outcomes come up again, and rounds that list several link them all."""
        from scipy.sparse import coo_array, csgraph

        rounds, parts = np.divmod(self.pairs, len(self.names))
        if 2 * np.count_nonzero(np.bincount(parts) > 1) < len(self.names):
            return bool(self.widths.max() == len(self.names))
        beside = rounds[1:] == rounds[:-1]
        ends = parts[:-1][beside], parts[1:][beside]
        links = coo_array((np.ones(len(ends[0])), ends), shape=(len(self.names),) * 2)
        groups = csgraph.connected_components(links, directed=False)[1]
        return len(np.unique(groups[ends[0]])) == 1

    def place(self, rounds: Array, parts: Array) -> Integers:
        """Each row's position among its round's outcomes."""
        places = np.searchsorted(self.pairs, rounds.astype(np.int64) * len(self.names) + parts)
        return np.asarray(places - offsets_of(self.widths)[rounds])

    def outcomes(self) -> list[tuple[str, ...]]:
        """Each round's labels. One that lists a lone outcome also has its opposite, after it."""
        labels = np.array(self.names, object)[self.pairs % len(self.names)].tolist()
        ends = offsets_of(self.widths).tolist()
        listed = (tuple(labels[start:end]) for start, end in itertools.pairwise(ends))
        return [each if len(each) > 1 else _with_opposite(*each) for each in listed]


def _with_opposite(only: str = "yes") -> tuple[str, str]:
    return only, {"yes": "no", "no": "yes"}.get(answer(only) or "", f"not {only}")
