"""`Episode`: one run of a simulation, paused at each turn of its players."""

import reprlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import attrs

from marketmix._atomic import FilePath
from marketmix._contracts.labels import labels
from marketmix._contracts.orders import Receipt
from marketmix._contracts.trader import Settlement, Trader, Turn
from marketmix._errors import MarketmixError, unknown
from marketmix._report.text import listed
from marketmix._simulation.measures import MakerResult
from marketmix._simulation.playing import Play, Recording
from marketmix._simulation.runs import opening_figures, settings_of, trader_names
from marketmix._simulation.scenario import Group, Scenario, as_scenario, whole
from marketmix._simulation.trace import Trace, trace_of
from marketmix._simulation.world import World, build_world, redraw

PlayerEntry = str | Mapping[str, Any]

_PLAYER_KEYS = ("name", "cash", "signals", "sees_truth")


@attrs.frozen
class _Player(Trader):
    name = "player"
    signals: int = 0
    sees_truth: bool = False  # type: ignore[misc]


class Episode:
    """One run of a scenario, in which you give the orders of some traders, a turn at a time.

    It is the loop of `simulate`, paused. A player that acts as a function does gives the figures
    that `simulate` reports for that run, with the function listed after the scenario's traders.

    Parameters
    ----------
    scenario
        As for `simulate`, but the default is `Scenario()`. Its first maker, size and fee are used.
    players
        A name for each player, or a mapping with its `name` and any of `cash`, `signals` and
        `sees_truth`. The name of one of the scenario's traders takes over that trader's account and
        signals. Any other joins them, by default with 100 in cash and no signals.
    seed
        The seed, if not the scenario's own.
    run
        Which of that seed's runs to play, counting from 0.

    Attributes
    ----------
    scenario
        The `Scenario`, with the players that joined it among its traders.
    players
        Their names.

    Examples
    --------
    Twenty shares cost 11, and pay 20.

    >>> keys = {"makers": "quadratic", "liquidity": 100, "truth": {"yes": 1, "no": 0}}
    >>> episode = Episode(keys | {"traders": [], "turns": 4}, players=["me"])
    >>> for turn in episode:
    ...     receipts = episode.act({"yes": 5})
    >>> round(episode.profits["me"], 6), episode.trace.prices[-1]
    (9.0, array([0.6, 0.4]))
    """

    def __init__(
        self,
        scenario: Scenario | Mapping[str, Any] | FilePath | None = None,
        players: PlayerEntry | Sequence[PlayerEntry] = ("me",),
        seed: int | None = None,
        run: int = 0,
    ) -> None:
        chosen = Scenario() if scenario is None else as_scenario(scenario)
        if chosen.trades is not None:
            raise MarketmixError("A log of trades has no turns, so it cannot be an Episode.")
        self._drawn = chosen.replace(runs=1, seed=chosen.seed if seed is None else seed)
        self._world = world = build_world(self._drawn)
        self.scenario, self.players = _with_players(chosen, world, players)
        setting, names = settings_of(chosen)[0], trader_names(self.scenario, world)
        opening_figures(chosen, world, setting)  # refuses what `simulate` would
        self._accounts = {name: names.index(name) for name in self.players}
        self._play = Play(self.scenario, world, setting, frozenset(self._accounts.values()))
        self.reset(run=run)

    def __repr__(self) -> str:
        state = "over" if self._play.is_finished else "in play"
        run = f"run {self._run} of seed {self._drawn.seed}"
        return f"Episode of {listed(self.players)}: {run}, {state}"

    def __iter__(self) -> Self:
        self._is_unanswered = False
        return self

    def __next__(self) -> Turn:
        if self._is_unanswered and self._play.turn is not None:
            raise MarketmixError(
                f"The turn of {self._play.turn.trader} is still open. Call act, with None to pass."
            )
        if (turn := self.turn) is None:
            raise StopIteration
        self._is_unanswered = True
        return turn

    @property
    def turn(self) -> Turn | None:
        """The turn that waits for `act`, or None once the run is over."""
        self._play_on()
        self._is_turn_seen = True
        return self._play.turn

    @property
    def profits(self) -> dict[Hashable, float]:
        """Each trader's total profit by name, over the markets that have settled."""
        play = self._play
        totals = play.state.trader_profits[0] if play.is_finished else play.profits
        return dict(zip(play.names, totals.tolist(), strict=True))

    @property
    def settlements(self) -> dict[Hashable, tuple[Settlement, ...]]:
        """For each player, a `Settlement` for each of its markets that has settled."""
        return {name: tuple(self._play.settlements[at]) for name, at in self._accounts.items()}

    @property
    def trace(self) -> Trace:
        """The `Trace` of the market that settled last. Before then, it would show the truth."""
        if not self._play.is_recorded:
            raise MarketmixError("These markets have too many turns and outcomes to be recorded.")
        if self._recording is None:
            raise MarketmixError("No market has settled yet, so there is no trace.")
        return trace_of(self.scenario, self._world, self._play.setting, self._recording)

    @property
    def result(self) -> MakerResult:
        """The run's figures, as `simulate` gives them, once it is over."""
        if not self._play.is_finished:
            raise MarketmixError("The run is not over, so it has no result yet.")
        return self._play.result()

    def act(self, order: Any) -> tuple[Receipt, ...]:
        """Give the order for the open turn, and play on to the next turn of a player.

        Returns a `Receipt` for each part of the order. A mistake raises an error and leaves the
        turn open. A part that the player cannot afford is refused, and its receipt says so.

        Parameters
        ----------
        order
            What `Trader.order` may return: None, a bundle, a `Limit`, a `Cancel` or a list of them.
        """
        if self._play.is_finished:
            raise MarketmixError(
                "The run is over, and takes no more orders. Call reset for another."
            )
        if not self._is_turn_seen or self._play.turn is None:
            raise MarketmixError(
                "Each turn takes one order. Get the next from episode.turn, or by looping over the "
                "episode, before you act. To do several things on a turn, give a list."
            )
        self._is_unanswered = False
        receipts = self._play.answer(order)
        self._is_turn_seen = False
        self._play_on()
        return receipts

    def reset(self, seed: int | None = None, run: int = 0) -> None:
        """Start again, with fresh copies of the traders. It is much quicker than a new `Episode`.

        Parameters
        ----------
        seed
            Another seed. The default is to keep the last.
        run
            Which of the seed's runs to play, counting from 0.
        """
        drawn, run = self._drawn, whole(run, "run", 10**7 - 1, 0)
        seed = drawn.seed if seed is None else whole(seed, "seed", 2**63 - 1, 0)
        if seed != drawn.seed or run >= drawn.runs:
            # More runs leave the first ones alone, so some are drawn ahead.
            runs = max(run + 1, min(2 * run, self.scenario.runs))
            drawn = drawn.replace(runs=runs, seed=seed)
            self._world, self._drawn = redraw(self._world, drawn), drawn
        self._play.restart(self._world, run)
        self._run, self._is_turn_seen, self._is_unanswered = run, False, False
        self._closed: dict[int, Recording] = {}  # the markets that wait for their winners
        self._recording: Recording | None = None
        self._play_on()

    def _play_on(self) -> None:
        """Play to a player's turn or to the end, unless play stands there already."""
        play = self._play
        while True:
            market = play.next_close()
            while play.settled:
                self._recording = self._closed.pop(play.settled.pop(0), None)
            if market is None:
                return
            if play.is_recorded:
                self._closed[market] = play.recording()


def _with_players(
    scenario: Scenario, world: World, players: Any
) -> tuple[Scenario, tuple[Hashable, ...]]:
    """The scenario with a trader for each player that is not among its own, and their names."""
    entries = [players] if isinstance(players, str | Mapping) else players
    if not (isinstance(entries, Sequence) and entries):
        raise MarketmixError(f"players must list one or more names, not {reprlib.repr(players)}.")
    taken, groups, names = trader_names(scenario, world), list(scenario.groups), []
    shared = {*scenario.labels, *(group.name or group.kind.name for group in groups)}
    for entry in entries:
        keys: dict[str, Any] = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
        if strangers := [key for key in keys if key not in _PLAYER_KEYS]:
            raise unknown("player key", strangers[0], _PLAYER_KEYS)
        names.append(name := keys.pop("name", None))
        if name in taken:
            if keys:
                raise MarketmixError(
                    f"The player {name} takes over a trader of the scenario, which sets its "
                    f"{listed(keys)}. Set that there, or choose another name."
                )
        elif not (name and isinstance(name, str)):
            raise MarketmixError(f"A player needs a name, as text, not {reprlib.repr(name)}.")
        elif name in shared:
            raise MarketmixError(
                f"Several traders are {name}. Name one of them, or choose another name. "
                f"The scenario has {reprlib.repr(list(taken))}."
            )
        elif not isinstance(keys.get("sees_truth", False), bool):
            raise MarketmixError(f"{name}: sees_truth must be True or False.")
        else:
            cash = keys.pop("cash", Trader.default_cash)
            groups.append(Group(kind=_Player(**keys), name=name, cash=cash))
    labels("players", names)
    joined = attrs.evolve(scenario, traders=tuple(groups))
    labels("the traders' names", trader_names(joined, world))
    return joined, tuple(names)
