"""`Setup`: the rule, the experts and the game, which grow as new names appear."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from marketmix._contracts.labels import Labels, labels, numbered, pack_label, unpack_label
from marketmix._contracts.rule import Game, Rule, RuleState
from marketmix._contracts.space import Samples, Space, Trajectories, widened
from marketmix._engine.bounds import rests_on_plugin
from marketmix._engine.game import set_up
from marketmix._engine.intervals import Coverages, as_coverages, bound_with_intervals
from marketmix._errors import MarketmixError
from marketmix._live.regret import CountingRegret
from marketmix._plugins import resolve


@attrs.frozen(eq=False, slots=False)
class Setup:
    """What all the series of a stream share. `lost_bound` says why growth has voided the bound."""

    experts: tuple[Hashable, ...]
    rule: Rule
    game: Game
    lost_bound: str | None = None
    coverages: Coverages = ()  # of the intervals to give

    @cached_property
    def positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.experts)}

    @property
    def sizes(self) -> tuple[int, ...]:
        """What a rule may size its arrays by, with the number of experts first."""
        game = self.game
        return game.experts, len(game.units), len(game.horizons), game.space.width

    def bind(self) -> RuleState:
        """The rule's state before the first round, with any intervals and any count of regret."""
        state = bound_with_intervals(self.rule, self.game, self.coverages)
        return CountingRegret(state, self.game) if rests_on_plugin(self.rule, self.game) else state

    def with_experts(self, names: Labels) -> Self:
        """With any of these that are new, each at the mean prior weight."""
        if not (newcomers := [name for name in names if name not in self.positions]):
            return self
        experts = labels("experts", [*self.experts, *newcomers])
        if objection := self.rule.absence_objection():
            raise MarketmixError(f"The expert {experts[-1]!r} cannot join: {objection}")
        prior = np.full(len(experts), 1 / len(experts))
        if not self.game.is_uniform:
            prior[: len(self.experts)] = self.game.prior * len(self.experts) / len(experts)
        return attrs.evolve(self, experts=experts, game=attrs.evolve(self.game, prior=prior))

    def with_labels(self, units: Labels, horizons: Labels) -> tuple[Self, list[int], list[int]]:
        """With any of these units and horizons that are new, and the position of each."""
        game, known = self.game, self.context_positions
        found = [
            [*map(each.get, given)] for each, given in zip(known, (units, horizons), strict=True)
        ]
        if None not in found[0] + found[1]:
            return self, *found  # type: ignore[return-value]
        unit_ids, all_units = numbered(np.fromiter(units, object), game.units)
        horizon_ids, all_horizons = numbered(np.fromiter(horizons, object), game.horizons)
        grown = attrs.evolve(self, game=attrs.evolve(game, units=all_units, horizons=all_horizons))
        return grown, unit_ids.tolist(), horizon_ids.tolist()

    @cached_property
    def context_positions(self) -> list[dict[Hashable, int]]:
        return [
            {label: position for position, label in enumerate(each)}
            for each in (self.game.units, self.game.horizons)
        ]

    def with_widths(self, widths: Iterable[int]) -> Self:
        """With room for rounds that have so many outcomes of their own."""
        space = widened(self.game.space, widths)
        if space == self.game.space:
            return self
        game = attrs.evolve(self.game, space=space)
        before, after = (self.rule.guarantee(each).bound for each in (self.game, game))
        is_same = before is None or np.array_equal(before, after)  # type: ignore[arg-type]
        reason = None if is_same else "a round with more outcomes changed the rate in mid-game"
        return attrs.evolve(self, game=game, lost_bound=self.lost_bound or reason)

    def to_record(self) -> dict[str, Any]:
        game = self.game
        samples = game.space.width if isinstance(game.space, Samples) else None
        return {
            "rule": repr(self.rule),
            "loss": repr(game.loss),
            "experts": pack_label(self.experts),
            "outcomes": pack_label(game.space.outcomes),
            "own_widths": game.space.own_widths,
            "quantiles": () if samples else game.space.levels,
            "samples": samples,
            "trajectories": isinstance(game.space, Trajectories),
            "prior": game.prior,
            "units": pack_label(game.units),
            "horizons": pack_label(game.horizons),
            "lost_bound": self.lost_bound,
            "intervals": self.coverages,
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        experts, units, horizons = (
            labels(name, map(unpack_label, record[name]))
            for name in ("experts", "units", "horizons")
        )
        outcomes = [unpack_label(name) for name in record["outcomes"]]
        space = Space.of(outcomes or None, record["quantiles"] or None, record.get("samples"))
        space = Trajectories.of_size(space.width) if record.get("trajectories") else space
        space = widened(space, (Space.of(width).width for width in record["own_widths"]))
        game = set_up(space, experts, record["loss"], record["prior"])
        saved = np.array(record["prior"], float)  # exactly as it was: normalising again would round
        prior = saved if np.allclose(saved, game.prior) else game.prior
        game = attrs.evolve(game, prior=prior, units=units, horizons=horizons)
        coverages = as_coverages(record.get("intervals"), space)
        return cls(experts, resolve(record["rule"], "rule"), game, record["lost_bound"], coverages)
