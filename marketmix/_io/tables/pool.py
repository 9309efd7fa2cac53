"""Who is pooled, and who is only scored."""

from collections.abc import Sequence

import attrs

from marketmix._arrays import Integers
from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options, matching
from marketmix._io.cells.table import some
from marketmix._io.tables.rounds import Rounds


@attrs.frozen
class Pool:
    """The experts to combine, the benchmarks to score beside them, and those left out."""

    experts: list[str]
    benchmarks: list[str]
    left_out: list[str]

    @classmethod
    def choose(
        cls, names: Sequence[str], options: Options, usual: Sequence[str], may_lack: bool = False
    ) -> "Pool":
        """Choose among `names` as the options say. Without `experts`, the `usual` are pooled.

        With `may_lack`, the names are only some of those that the options speak of.
        """
        partial = options.partial or may_lack
        wanted = options.experts or tuple(each for each in options.odds if each != "*")
        chosen = matching("expert", wanted, names, partial) if wanted else usual
        benchmarks = matching("benchmark", options.benchmark, names, partial)
        unpooled = {*benchmarks, *matching("expert", options.exclude, names, partial)}
        experts = [name for name in chosen if name not in unpooled]
        if not (experts or may_lack):
            raise MarketmixError(f"No expert is left to combine, out of {some(names)}.")
        used = {*experts, *benchmarks}
        return cls(experts, benchmarks, [name for name in usual if name not in used])

    @property
    def names(self) -> list[str]:
        return [*self.experts, *self.benchmarks]


def locate(rounds: Rounds, pool: Pool, cells: Integers | None, entry: int) -> str:
    """An entry's round and expert: how an error message starts."""
    round, expert = divmod(int(entry if cells is None else cells[entry]), len(pool.names))
    return f"{rounds.name(round)}, expert {pool.names[expert]!r}"
