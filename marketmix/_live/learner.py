"""`Learner`: a rule that predicts and learns one round at a time."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from marketmix._arrays import Floats
from marketmix._atomic import FilePath
from marketmix._contracts.labels import Labels, labels
from marketmix._contracts.loss import Loss, prepared
from marketmix._contracts.rule import Guarantee, Rule
from marketmix._contracts.space import Space
from marketmix._data.frames import RoundIndex
from marketmix._data.one_round import read_round, rows_of
from marketmix._engine.bounds import Guaranteed
from marketmix._engine.game import DEFAULT_RULE, set_up
from marketmix._engine.intervals import as_coverages, by_coverage
from marketmix._errors import MarketmixError, unknown
from marketmix._live.learners import Learners
from marketmix._live.rounds_in_play import Packed, RoundsInPlay
from marketmix._live.saving import StateFiles
from marketmix._live.setup import Setup
from marketmix._live.snapshot import Snapshot
from marketmix._locking import Synchronised, synchronised
from marketmix._plugins import resolve
from marketmix._report.text import counted
from marketmix._saved import locked


class Learner(Guaranteed, Synchronised):
    """Combines forecasts as they come, and issues what `replay` would.

    Each call happens whole or not at all, whatever other threads or Ctrl-C do.

    Parameters
    ----------
    experts
        The experts' names, or their count. Others may join later.
    outcomes
        The outcomes' labels, or their count, for forecasts of probabilities.
    quantiles
        The levels, for forecasts of quantiles.
    samples
        How many draws to predict, for forecasts of samples. An expert may give any number. With
        none of these three, forecasts are numbers.
    rule
        How to combine them: a spec such as "mlpol", or a rule.
    loss
        What the rule learns from. The default is `log`, `square`, `wis` or `crps`, by the kind of
        forecast.
    prior
        Starting weights, as a list or a mapping by name. The default is equal weights.
    intervals
        For numbers, the percentages that intervals are to cover, such as [80, 90]. They are learnt
        from the rule's own past errors.

    Examples
    --------
    >>> learner = Learner(["elo", "raptor"], outcomes=["win", "loss"], rule="bayes")
    >>> learner.predict([[0.6, 0.4], [0.9, 0.1]])
    array([0.75, 0.25])
    >>> learner.update("win")
    >>> learner.weights
    array([0.4, 0.6])
    """

    def __init__(
        self,
        experts: int | Labels,
        outcomes: int | Labels | None = None,
        *,
        quantiles: Iterable[float] | None = None,
        samples: int | None = None,
        rule: str | Rule = DEFAULT_RULE,
        loss: str | Loss | None = None,
        prior: Any = None,
        intervals: Iterable[float] | float | None = None,
    ) -> None:
        names, chosen = labels("experts", experts), resolve(rule, "rule")
        game = set_up(Space.of(outcomes, quantiles, samples), names, loss, prior)
        setup = Setup(names, chosen, game, coverages=as_coverages(intervals, game.space))
        self._play, self._files = RoundsInPlay(setup, Snapshot()), StateFiles()

    @synchronised
    def __repr__(self) -> str:
        return (
            f"Learner({self.rule}, {self.loss} loss, {counted(len(self.experts), 'expert')}, "
            f"{counted(self.rounds, 'round')} learnt, {len(self.open_rounds):,} open)"
        )

    @property
    def rule(self) -> Rule:
        """The rule that combines the forecasts."""
        return self._play.setup.rule

    @property
    def loss(self) -> Loss:
        """The loss that it learns from."""
        return self._play.game.loss

    @property
    def experts(self) -> tuple[Hashable, ...]:
        """The experts' names, in the order that they joined."""
        return self._play.setup.experts

    @property
    def outcomes(self) -> tuple[Hashable, ...]:
        """The labels of the outcomes, unless a round gives its own."""
        return self._play.game.space.outcomes

    @property
    @synchronised
    def rounds(self) -> int:
        """How many outcomes have been learnt."""
        return self._play.player.learnt

    @property
    @synchronised
    def slices(self) -> int:
        """The most rounds that were ever open at once."""
        return max(self._play.player.most_open, 1)

    @property
    @synchronised
    def open_rounds(self) -> list[Hashable]:
        """The keys of the rounds that await an outcome. A round without a key shows as None."""
        return list(self._play.open)

    @property
    @synchronised
    def weights(self) -> Floats | None:
        """The weights that the next prediction would use if every expert were present.

        If the rule has lent all its slices to open rounds, they are the weights last lent.
        A rule that weighs by level has a row for each expert, and one with no weights gives None.
        """
        return None if self.rule.weights_by is None else self._play.weights()

    @property
    @synchronised
    def intervals(self) -> dict[float, Floats]:
        """By coverage, the intervals around the last prediction: NaN until errors are known.

        Each is its two ends, or after `predict_many` a row of them for each round.
        """
        coverages = self._play.setup.coverages
        return by_coverage(self._play.latest_ends(), coverages) if coverages else {}

    @property
    @synchronised
    def guarantee(self) -> Guarantee:
        """The bound on the regret so far, or why there is none."""
        return self._play.guarantee

    def predict(
        self,
        forecasts: Any,
        *,
        key: Hashable = None,
        confidence: Any = None,
        unit: Hashable = None,
        horizon: Hashable = None,
        outcomes: Labels | None = None,
    ) -> Any:
        """The combined forecast: a float for numbers, otherwise an array.

        Parameters
        ----------
        forecasts
            An entry for each expert, with NaN or None if absent; or a mapping by name, in which
            a new name joins the pool.
        key
            A name for a round whose outcome comes after other predictions. Predicting an open
            round again replaces it.
        confidence
            How much each forecast counts, from 0 to 1, given as the forecasts are.
        unit, horizon
            What the round is about, and how far ahead it looks. The rule is told.
        outcomes
            This round's own outcomes, in place of the learner's.
        """
        with self._lock:
            play = self._play
            if outcomes is None and play.issue_if_plain(forecasts, key, confidence, unit, horizon):
                issued = play.issued
            else:
                context = [unit], [horizon], [outcomes]
                (issued,) = self._issue([key], [forecasts], [confidence], *context)
                self._play.latest = self._play.latest[0]
            return issued.item() if play.inbox.ndim == 1 else issued.copy()

    @synchronised
    def predict_many(
        self,
        forecasts: Iterable[Any],
        keys: Iterable[Hashable],
        *,
        confidence: Iterable[Any] | None = None,
        units: Iterable[Hashable] | None = None,
        horizons: Iterable[Hashable] | None = None,
        outcomes: Iterable[Labels] | None = None,
    ) -> Floats:
        """Predict several rounds together, so that their order changes nothing.

        This is what `replay` does with rounds that share a time. It returns a row for each round.

        Parameters
        ----------
        forecasts
            For each round, what `predict` takes.
        keys
            A different name for each round, by which `update` will know it.
        confidence, units, horizons, outcomes
            For each round, what `predict` takes. Short rows are padded with zeros.

        Examples
        --------
        >>> learner = Learner(["ann", "bob"], rule="average")
        >>> learner.predict_many([[1, 3], [10, 20]], keys=["north", "south"])
        array([ 2., 15.])
        """
        index = RoundIndex(forecasts)
        names = list(index.match(keys, "keys"))
        details = index.each(confidence=confidence, units=units, horizons=horizons)
        columns = [
            [None] * len(names) if each is None else rows_of(each)
            for each in (forecasts, *details, outcomes)
        ]
        if any(len(column) != len(names) for column in columns):
            raise MarketmixError(f"Give one entry for each of the {counted(len(names), 'key')}.")
        issued, space = self._issue(names, *columns), self._play.game.space
        table = np.zeros((len(names), space.width))
        for row, prediction in zip(table, issued, strict=True):
            row[: len(prediction)] = prediction
        return table.reshape(-1, *space.shape)

    def update(self, outcome: Any, *, key: Hashable = None) -> None:
        """Learn from a round's outcome.

        Parameters
        ----------
        outcome
            The label or index of what happened, or the number observed.
        key
            The round's key, if `predict` was given one.
        """
        with self._lock:
            play = self._play
            own = self._outcomes_of(key)
            code = (Space(own) if own else play.game.space).encode(outcome)
            if play.may_object and (objection := self.loss.objection(np.array([code]))):
                raise MarketmixError(f"{self._locate(key)}: {objection[1]}")
            play.learn(key, code)

    @synchronised
    def discard(self, key: Hashable = None) -> None:
        """Give up an open round that will never have an outcome.

        Parameters
        ----------
        key
            The round's key, if `predict` was given one.
        """
        self._outcomes_of(key)
        self._play.give_up(key)

    @synchronised
    def add_experts(self, names: Labels) -> None:
        """Let experts join, each with the mean prior weight and no history.

        Parameters
        ----------
        names
            Names that are not yet in the pool.
        """
        everyone = labels("experts", [*self.experts, *labels("experts", names)])
        self._play = RoundsInPlay(self._play.setup.with_experts(everyone), self._play.snapshot())

    @synchronised
    def save(self, path: FilePath) -> None:
        """Write everything needed to carry on, as versioned JSON, replacing the file in one step.

        Parameters
        ----------
        path
            The file. If someone else has changed it since this learner loaded or saved it, this
            refuses.
        """
        with locked(path):
            self._files.write(path, self._play.setup, Learners.of({None: self._play.snapshot()}))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Carry on from a saved learner. Register any plugins of your own first.

        Parameters
        ----------
        path
            A file from `save`, or the state of `marketmix combine` if it has one series.
        """
        files = StateFiles()
        with files.reading(path) as (setup, learners, stream):
            if len(learners.series) != 1:
                raise MarketmixError("it holds a learner for each series. Use mm.Stream.load.")
            snapshot = learners.snapshot(0, stream.open_keys() if stream else learners.keys)
            learner = cls._of(setup, snapshot)
            # A stream keeps an outcome until a forecast may use it, which the next one here may.
            waiting = stream.rounds.outcome[stream.rounds.is_open].tolist() if stream else []
            for key, code in zip(snapshot.open, waiting, strict=False):
                if not np.isnan(code):
                    learner._play.learn(key, code)
        learner._files = files
        return learner

    @classmethod
    def _of(cls, setup: Setup, snapshot: Snapshot) -> Self:
        learner = cls.__new__(cls)
        learner._play, learner._files = RoundsInPlay(setup, snapshot), StateFiles()
        return learner

    def _issue(
        self,
        keys: Sequence[Hashable],
        forecasts: Sequence[Any],
        confidence: Sequence[Any],
        units: Sequence[Hashable],
        horizons: Sequence[Hashable],
        outcomes: Sequence[Labels | None],
    ) -> list[Floats]:
        """Check every round, grow the setup if they need it, and only then predict them."""
        if not all(isinstance(each, Hashable) for each in (*keys, *units, *horizons)):
            raise MarketmixError("A round's key, unit and horizon must be hashable, such as text.")
        if len(set(keys)) < len(keys):
            raise MarketmixError("Rounds that are predicted together need a different key each.")
        play, setup, read = self._play, self._play.setup, []
        if all(each is None for each in outcomes):
            plain = zip(
                keys, map(play.pack_if_plain, forecasts, confidence, units, horizons), strict=True
            )
            rounds: dict[Hashable, Packed] = {
                key: (each, ()) for key, each in plain if each is not None
            }
            if len(rounds) == len(keys):
                return play.issue(rounds)
        for key, given, trust, own in zip(keys, forecasts, confidence, outcomes, strict=True):
            setup, checked = self._read(setup, key, given, trust, own)
            read.append(checked)
        setup, unit_ids, horizon_ids = setup.with_labels(units, horizons)
        if setup is not play.setup:
            play = RoundsInPlay(setup, play.snapshot())
        rounds = {
            key: (play.pack(ids, rows, trust, unit, horizon), own)
            for key, (ids, rows, trust, own), unit, horizon in zip(
                keys, read, unit_ids, horizon_ids, strict=True
            )
        }
        issued, self._play = play.issue(rounds), play
        return issued

    def _read(
        self, setup: Setup, key: Hashable, forecasts: Any, confidence: Any, outcomes: Labels | None
    ) -> tuple[Setup, tuple[Any, ...]]:
        """The setup that a round needs, and its experts, forecasts, confidence and own outcomes."""
        place, space = self._locate(key), setup.game.space
        if outcomes is not None and not space.outcomes:
            raise MarketmixError(f"{place}: {space.kind} have no outcomes to list.")
        if outcomes is not None:
            space = Space.of(outcomes)
            setup = setup.with_widths([space.width])
        elif space.own_widths:
            space = Space(space.outcomes)
        present, rows, trust = read_round(
            forecasts, confidence, self._play.setup.positions, space, place
        )
        if objection := self.rule.absence_objection():
            trusted = dict(zip(present, trust, strict=True))
            if lacking := [name for name in self.experts if trusted.get(name) != 1]:
                raise MarketmixError(f"{place}, expert {lacking[0]!r}: {objection}")
        setup = setup.with_experts(present)
        ids = np.array([setup.positions[name] for name in present], np.uint32)
        order, own = np.argsort(ids), () if outcomes is None else space.outcomes
        return setup, (ids[order], prepared(self.loss, rows)[order], trust[order], own)

    def _outcomes_of(self, key: Hashable) -> tuple[Hashable, ...]:
        """An open round's own outcomes, if it has any. Any other key is refused."""
        try:
            return self._play.open[key][1]
        except (KeyError, TypeError):
            pass
        if not self.open_rounds:
            raise MarketmixError("No round is open: call predict before update.")
        if key is None:
            raise MarketmixError(f"Name the round with key=, such as {self.open_rounds[0]!r}.")
        raise unknown("open round", key, self.open_rounds)

    def _locate(self, key: Hashable) -> str:
        return f"Round {self.rounds if key is None else key!r}"
