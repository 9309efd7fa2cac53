"""The rule contract. The engine knows a rule only by the methods of its `RuleState`."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Literal

import attrs
import numpy as np
from numpy.typing import ArrayLike

from marketmix._arrays import Floats, Vector
from marketmix._compiled import Struct, kernel, slot
from marketmix._contracts.loss import Loss
from marketmix._contracts.plugin import Plugin
from marketmix._contracts.round import Round
from marketmix._contracts.space import Space
from marketmix._errors import MarketmixError
from marketmix._read_only import ReadOnly


def _own_floats(given: ArrayLike) -> Floats:
    return np.array(given, float)


@attrs.frozen(eq=False, slots=False)
class Game(ReadOnly):
    """What a rule is told before the first round. The engine makes it.

    Parameters
    ----------
    space
        What a forecast looks like.
    loss
        The loss that scores the rule.
    prior
        A starting weight for each expert. They sum to 1.
    has_grown
        Whether some experts joined in mid-game.
    units, horizons
        The labels that a round's `unit` and `horizon` are positions in. The first is None, for a
        round that has none.

    Examples
    --------
    >>> import marketmix as mm
    >>> game = Game(mm.Space(), mm.losses.Square(), np.array([0.25, 0.75]))
    >>> game.experts, game.is_uniform
    (2, False)
    """

    space: Space
    loss: Loss
    prior: Floats = attrs.field(converter=_own_floats)
    has_grown: bool = False
    units: tuple[Hashable, ...] = (None,)
    horizons: tuple[Hashable, ...] = (None,)

    @property
    def experts(self) -> int:
        """How many experts there are."""
        return len(self.prior)

    @property
    def is_uniform(self) -> bool:
        """Whether they all have the same prior weight."""
        return bool(np.ptp(self.prior) == 0)


@attrs.frozen(eq=False, slots=False)
class Guarantee(ReadOnly):
    """A limit on a rule's regret to each expert, or else the condition that fails.

    Parameters
    ----------
    bound
        The most by which the rule's total loss can exceed each expert's.
    reason
        Why there is no bound.
    is_estimate
        Whether the bound rests on a constant that was found numerically.
    per_slice
        Whether the bound also holds when rounds overlap, once it is multiplied by the most rounds
        that were open at once. Otherwise it needs each outcome before the next prediction.

    Examples
    --------
    >>> Guarantee(np.log([2.0, 2.0])).bound.round(3)
    array([0.693, 0.693])
    """

    bound: Floats | None = attrs.field(
        default=None, converter=attrs.converters.optional(_own_floats)
    )
    reason: str | None = None
    is_estimate: bool = False
    per_slice: bool = False


class Learning(Struct):
    """Something that learns. `learnt` names the fields that a saved state holds.

    They may be numbers, arrays, or other things that learn. When experts join, the rule is bound
    afresh and each learnt array is copied into the leading corner of its successor.
    """

    learnt: ClassVar[tuple[str, ...]] = ()
    # Whether a `restore` of its own only copies, given a snapshot of the very same shape.
    _restores_by_copying: ClassVar[bool] = False

    def snapshot(self) -> dict[str, Any]:
        """What has been learnt, as nested dicts, lists and arrays."""
        return {name: _snapshot(getattr(self, name)) for name in self.learnt}

    def restore(self, snapshot: Mapping[str, Any], has_grown: bool = False) -> None:
        """Take over what another state of the same rule had learnt.

        Parameters
        ----------
        snapshot
            What its `snapshot` returned.
        has_grown
            Whether it had fewer experts, units, horizons or outcomes.
        """
        for name in self.learnt:
            held, saved = getattr(self, name), snapshot[name]
            if isinstance(held, np.ndarray):
                copy_into_corner(held, saved, has_grown)
            elif isinstance(held, Learning):
                held.restore(saved, has_grown)
            elif isinstance(held, list):
                for child, saved_child in zip(held, saved, strict=True):
                    child.restore(saved_child, has_grown)
            else:
                setattr(self, name, type(held)(saved))


class RuleState(Learning):
    """What a compiled rule has learnt, and its two steps, `predict` and `update`.

    List in `learnt` the fields that a saved state must hold.

    Attributes
    ----------
    memo_size
        How many numbers `predict` leaves in each round's memo, for `update`.
    tracks_open_rounds
        Whether the engine is to call `open` and `discard`.

    Examples
    --------
    >>> import marketmix as mm
    >>> from marketmix.kernels import kernel
    >>> class Even(RuleState):
    ...     @kernel
    ...     def predict(self, round: Round) -> None:
    ...         for row in range(len(round.weights)):
    ...             round.weights[row] = 1.0
    ...         round.blend()
    ...     @kernel
    ...     def update(self, round: Round) -> None:
    ...         pass
    >>> class Mean(mm.Rule):
    ...     def bind(self, game):
    ...         return Even()
    >>> mm.replay(mm.Forecasts([[1, 3]], [3]), Mean()).predictions
    array([2.])
    """

    memo_size: int
    tracks_open_rounds: bool

    @slot
    def predict(self, round: Round) -> None:
        """Fill in a round's weights, prediction and memo. What is learnt must not change.

        Parameters
        ----------
        round
            The forecasts of the experts present.
        """
        raise NotImplementedError

    @slot
    def update(self, round: Round) -> None:
        """Learn from a round's outcome.

        Parameters
        ----------
        round
            The round as `predict` left it, but for the weights, with its `outcome`.
        """
        raise NotImplementedError

    @kernel
    def open(self, round: Round) -> None:
        """Set aside what a round needs until it ends. It is called just before `predict`.

        Parameters
        ----------
        round
            The round, whose memo may record what was set aside. If `together` is 0, a learner is
            only looking at its weights, and will undo this call.
        """

    @kernel
    def discard(self, memo: Vector) -> None:
        """Take back what `open` set aside, for a round that will never have an outcome.

        Parameters
        ----------
        memo
            That round's memo.
        """

    def make_room(self, packs: int) -> None:
        """Allocate what `open` will need, which a kernel cannot.

        Parameters
        ----------
        packs
            The most sets of rounds, each predicted together, that will be open at once besides
            those that are open now.
        """


def _snapshot(value: Any) -> Any:
    if isinstance(value, list):
        return [child.snapshot() for child in value]
    return value.snapshot() if isinstance(value, Learning) else copy.copy(value)


def copy_into_corner(target: Floats, source: Any, may_be_smaller: bool) -> None:
    """Overwrite the leading entries of `target`, along every axis."""
    source = np.asarray(source, target.dtype)
    if source.ndim != target.ndim or (source.shape != target.shape and not may_be_smaller):
        raise ValueError(f"expected an array of shape {target.shape}, found {source.shape}")
    target[tuple(map(slice, source.shape))] = source


class Rule(Plugin):
    """A way to combine forecasts. Subclass it for a compiled rule, and else `PythonRule`.

    Attributes
    ----------
    weights_by
        "expert" for one weight an expert, which is the default; "level" for a weight at each
        quantile level; None for a rule, such as a median, that has no weights.
    learns
        Whether outcomes affect its predictions, as they do by default. A rule that sets it to
        False may combine a hub's target that has no outcomes.

    Examples
    --------
    >>> import marketmix as mm
    >>> class Cautious(Rule):
    ...     def bind(self, game):
    ...         return mm.rules.EWA(eta=0.01).bind(game)
    >>> mm.replay(mm.Forecasts([[1, 3], [1, 3]], [3, 3]), Cautious()).predictions.round(2)
    array([2.  , 2.02])
    """

    family = "rule"
    weights_by: ClassVar[Literal["expert", "level"] | None] = "expert"
    learns: ClassVar[bool] = True

    @property
    def is_ruined_by_zeros(self) -> bool:
        """Whether an expert who gives probability 0 to what happens is as good as ruled out.

        Unless a loss is named, `marketmix combine` then raises the experts' zeros.
        """
        return False

    def bind(self, game: Game) -> RuleState:
        """The state before the first round. Raise `MarketmixError` to decline the game.

        Parameters
        ----------
        game
            The kind of forecast, the loss and the prior.
        """
        raise MarketmixError(
            f"The rule {self.name} must define bind(game), or subclass marketmix.PythonRule."
        )

    def guarantee(self, game: Game) -> Guarantee:
        """The bound on the regret to each expert, or why there is none.

        Parameters
        ----------
        game
            As for `bind`.
        """
        return Guarantee(reason=f"{self.name} has no constant regret bound")

    def guarantee_so_far(self, game: Game, state: Mapping[str, Any]) -> Guarantee:
        """The same for a bound that depends on how the game has gone. It replaces `guarantee`.

        Parameters
        ----------
        game
            As for `bind`.
        state
            A copy of what has been learnt: a `PythonRule`'s state, or the `learnt` fields by name.
        """
        return self.guarantee(game)

    def absence_objection(self) -> str | None:
        """Why the rule needs every expert in every round, at full confidence, if it does."""
        return None


def weight_shape(rule: Rule, space: Space) -> tuple[int, ...]:
    """The shape of one expert's weight."""
    return (len(space.levels),) if rule.weights_by == "level" and space.levels else ()
