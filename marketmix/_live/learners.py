"""`Learners`: the snapshots of many series as columns, which is how they are played and saved."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from marketmix._arrays import Array, Floats, Integers
from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._contracts.labels import pack_labels, unpack_labels
from marketmix._contracts.rule import Game
from marketmix._contracts.space import Space
from marketmix._data.identity import objects
from marketmix._data.rows import Rows, offsets_of
from marketmix._engine.player import Tally
from marketmix._live.columns import packed, unpacked
from marketmix._live.learnt import Learnt, learnt_memory
from marketmix._live.setup import Setup
from marketmix._live.snapshot import OpenRound, Snapshot

# The columns of `OpenRounds.counts`, as an `OpenRound` names them.
COUNTS = ("unit", "horizon", "together", "learnt_before")


class OpenRounds(NamedTuple):
    """A row for each `OpenRound`, in order of series. Short predictions and memos are padded."""

    series: Integers
    rows: Rows
    predictions: Floats
    memos: Floats
    counts: Integers
    outcomes: Array

    @classmethod
    def of(cls, rounds: Sequence[OpenRound], series: Sequence[int]) -> Self:
        def stacked(rows: list[Floats]) -> Floats:
            table = np.zeros((len(rows), max(map(len, rows), default=0)))
            for row, own in zip(table, rows, strict=True):
                row[: len(own)] = own
            return table

        return cls(
            np.array(series, np.int64),
            Rows.of([each[:3] for each in rounds]),
            stacked([each.prediction for each in rounds]),
            stacked([each.memo for each in rounds]),
            np.array([each[5:9] for each in rounds], np.int64).reshape(-1, len(COUNTS)),
            objects(each.outcomes for each in rounds),
        )

    def round(self, at: int) -> OpenRound:
        rows = self.rows.of_round(at)
        issued = self.predictions[at, : rows[1].shape[1]], self.memos[at]
        return OpenRound._make([*rows, *issued, *self.counts[at].tolist(), self.outcomes[at]])

    def to_record(self) -> dict[str, Any]:
        rows = self.rows
        widths = np.full(len(self.series), rows.width) if rows.widths is None else rows.widths
        arrays = self._asdict() | {"sizes": rows.sizes, "widths": widths, "experts": rows.experts}
        arrays |= {"forecasts": rows.numbers, "confidence": rows.trust}
        return {name: packed(each) for name, each in arrays.items() if name != "rows"}

    @classmethod
    def from_record(cls, saved: dict[str, Any], game: Game, memo_size: int) -> Self:
        """Kernels trust the rounds' shapes and positions, so they are checked."""
        count = len(series := unpacked(saved["series"], np.int64))
        if not count:
            return cls.of([], [])
        sizes, widths = (unpacked(saved[name], np.int64, count) for name in ("sizes", "widths"))
        outcomes = unpacked(saved["outcomes"], object, count)
        own = {each: Space.of(each).width for each in {*outcomes} if each}
        expected = [own.get(each) or len(game.space.parts) or 1 for each in outcomes]
        if not {*own.values()} <= {*game.space.own_widths} or (widths != expected).any():
            raise ValueError("an open round has an unknown number of outcomes")
        if not 0 <= sizes.min() <= sizes.max() <= game.experts:
            raise ValueError("an open round has unknown experts")
        offsets = offsets_of(sizes)
        ids = unpacked(saved["experts"], np.uint32, offsets[-1])
        numbers = unpacked(saved["forecasts"], float, int(sizes @ widths))
        trust = unpacked(saved["confidence"], float, offsets[-1])
        rows = Rows(offsets, numbers, int(widths.max()), game.experts, ids, trust, widths)
        is_rising = (np.diff(rows.rounds * game.experts + ids) > 0).all()
        if not is_rising or (ids >= game.experts).any() or not np.isfinite(numbers).all():
            raise ValueError("an open round has unknown experts or missing forecasts")
        counts = unpacked(saved["counts"], np.int64, count, len(COUNTS))
        if counts.min() < 0 or (counts[:, :2] >= [len(game.units), len(game.horizons)]).any():
            raise ValueError("an open round has an unknown unit or horizon")
        predictions, memos = (
            unpacked(saved[x], float, count, -1) for x in ("predictions", "memos")
        )
        if not rows.width <= predictions.shape[1] <= game.space.width or memos.shape[1] > memo_size:
            raise ValueError("an open round's prediction or memo has the wrong length")
        rows = rows if np.ptp(widths) else attrs.evolve(rows, widths=None)
        return cls(series, rows, predictions, memos, counts, outcomes)


class Learners(NamedTuple):
    """A row for each series, as `Snapshot` describes it. It never changes.

    `keys` name the open rounds of a lone learner. A stream knows its rounds by their labels.
    """

    series: tuple[Hashable, ...] = ()
    learnt: Learnt = Learnt()
    tallies: Floats = np.empty((0, len(Tally._fields)))
    has_grown: Array = np.empty(0, bool)
    is_inherited: Array = np.empty(0, bool)
    lost_bound: Array = np.empty(0, object)
    open: OpenRounds = OpenRounds.of([], [])
    keys: Sequence[Hashable] = ()

    @classmethod
    def of(cls, snapshots: Mapping[Hashable, Snapshot]) -> Self:
        each = snapshots.values()
        rounds = [round for x in each for round in x.open.values()]
        return cls(
            tuple(snapshots),
            Learnt.of((x.state, x.sizes) for x in each),
            np.array([x.tally for x in each], float),
            np.array([x.has_grown for x in each]),
            np.array([x.is_inherited for x in each]),
            objects(x.lost_bound for x in each),
            OpenRounds.of(rounds, [at for at, x in enumerate(each) for _ in x.open]),
            [key for x in each for key in x.open] if len(each) == 1 else (),
        )

    @property
    def tally(self) -> Any:
        """A `Tally` whose fields are columns."""
        return Tally(*self.tallies.T)

    def without_rounds(self, series: int) -> Snapshot:
        """A series' snapshot, but for its open rounds."""
        flags = bool(self.has_grown[series]), bool(self.is_inherited[series])
        tally = Tally.of(self.tallies[series])
        return Snapshot(*self.learnt.state(series), tally, {}, *flags, self.lost_bound[series])

    def snapshot(self, series: int, keys: Sequence[Hashable]) -> Snapshot:
        """A series' snapshot. The keys are those of all series' open rounds."""
        own = range(*np.searchsorted(self.open.series, [series, series + 1]))
        rounds = {keys[at]: self.open.round(at) for at in own}
        return self.without_rounds(series)._replace(open=rounds)

    def with_series(self, series: tuple[Hashable, ...]) -> Self:
        """With these series, which begin with its own."""
        blank = np.zeros(len(series) - len(self.series), bool)
        return self._replace(
            series=series,
            learnt=self.learnt.with_series(len(series)),
            tallies=np.pad(self.tallies, ((0, len(blank)), (0, 0))),
            has_grown=np.append(self.has_grown, blank),
            is_inherited=np.append(self.is_inherited, blank),
            lost_bound=np.append(self.lost_bound, np.full(len(blank), None)),
        )

    def have_grown_to(self, setup: Setup) -> Array:
        """`Snapshot.has_grown_to`, for each series."""
        has_begun = (self.tally.learnt > 0) | (self.tally.open > 0) | self.is_inherited
        is_smaller = np.array([x.sizes[:1] < setup.sizes[:1] for x in self.learnt.forms])
        return np.asarray(self.has_grown | (has_begun & is_smaller[self.learnt.form_of]))

    def to_record(self) -> dict[str, Any]:
        return {name: packed(getattr(self, name)) for name in self._fields[2:6]} | {
            "series": pack_labels(list(self.series)),
            "learnt": self.learnt.to_record(),
            "open": self.open.to_record(),
            "keys": pack_labels(list(self.keys)),
        }

    @classmethod
    def from_record(cls, saved: dict[str, Any], setup: Setup) -> Self:
        """Saved learners, once each form has been restored to see that it fits."""
        series, fresh = tuple(unpack_labels(saved["series"])), setup.bind()
        if not 0 < (count := len(set(series))) == len(series):
            raise ValueError("its series are not valid")
        learners = cls(
            series,
            Learnt.from_record(saved["learnt"], count),
            unpacked(saved["tallies"], float, count, len(Tally._fields)),
            unpacked(saved["has_grown"], bool, count),
            unpacked(saved["is_inherited"], bool, count),
            unpacked(saved["lost_bound"], object, count),
            OpenRounds.from_record(saved["open"], setup.game, fresh.memo_size),
            unpack_labels(saved["keys"]),
        )
        rounds, counts = learners.open, learners.tallies[:, :-1]
        is_sound = ((counts >= 0) & (counts < 2**53) & (counts == np.floor(counts))).all()
        is_sound &= (np.diff([0, *rounds.series.tolist(), count - 1]) >= 0).all()
        is_sound &= all(len(x.sizes) in (0, len(setup.sizes)) for x in learners.learnt.forms)
        attended = rounds.series[rounds.rows.sizes > 0]
        if not is_sound or (np.bincount(attended, minlength=count) != learners.tally.open).any():
            raise ValueError("its counts do not agree")
        # A rule that restores itself may check the values too, so it is shown every series.
        shown = range(count) if learnt_memory(fresh) is None else learners.learnt.one_of_each_form()
        opening = Checkpoint(*everything_in(fresh))
        for at in shown:
            learners.without_rounds(at).restore(fresh, setup)
            opening.restore()
        return learners
