"""`compare`: backtest several rules side by side."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from marketmix._analysis.comparison import expert_tables, page, records, verdict
from marketmix._analysis.comparison.breakdown_tables import by_group, calibration
from marketmix._analysis.comparison.experts import Experts, HowMany, require_how_many
from marketmix._analysis.comparison.ranking import Entrant, lowest
from marketmix._analysis.comparison.scoreboard import Score, Scoreboard
from marketmix._analysis.comparison.tables import totals as total_tables
from marketmix._analysis.significance import Steps
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game, Rule
from marketmix._data.forecasts import Forecasts
from marketmix._data.schedule import Schedule
from marketmix._engine import plotting
from marketmix._engine.backtest import Backtest, require_forecasts
from marketmix._engine.forecast_plot import plot_forecast
from marketmix._engine.intervals import as_coverages
from marketmix._engine.parallel import Task, play_all
from marketmix._engine.run import Run
from marketmix._engine.zeros import floored_log, noting_floor
from marketmix._errors import MarketmixError
from marketmix._plugins import resolve
from marketmix._report.plots import totals
from marketmix._report.plots.canvas import Axes
from marketmix._report.result import Result, as_frame
from marketmix._report.sections import Account, Part, Section
from marketmix.hindsight._reference import scored
from marketmix.rules import Average

_MOST_GROUPS = 12  # of each kind, in a terminal


class Comparison(Result):
    """Several rules' backtests side by side, with a scoreboard for each loss. `compare` makes it.

    Print it for the verdict and the tables. `comparison["aa"]` is a rule's `Run` under the first
    loss, `to_frame` has a row for each loss and rule, `experts` says which experts matter, and
    `breakdown` goes by horizon or unit.

    Attributes
    ----------
    forecasts
        The table on which the rules were run.
    boards
        For each loss, the rules' `scores`, and as `references` the best expert, any benchmarks and
        the yardsticks in hindsight.

    Examples
    --------
    >>> import marketmix as mm
    >>> comparison = mm.compare(mm.demo_forecasts(), ["aa"], "log")
    >>> comparison.to_frame()["rule"].to_list(), round(comparison["aa"].mean_loss, 4)
    (['aa', 'average'], 0.8639)
    """

    def __init__(self, forecasts: Forecasts, boards: list[Scoreboard], _experts: Experts) -> None:
        self.forecasts, self.boards, self._experts = forecasts, boards, _experts

    @property
    def focus(self) -> Run:
        """The run that `experts` and the printed breakdowns are about, under the first loss."""
        return self._experts.run

    @property
    def experts(self) -> Any:
        """A Polars frame with a row for each expert, in the pool's order. Reading it replays.

        `rounds` counts its scored forecasts, and `relative_loss` is their `mean_loss` divided by
        the plain average's on the same rounds. `weight` is its mean weight in the `focus`.
        `contribution` is the share by which that rule's loss rises when it is replayed without the
        expert, so 0.05 means 5% more loss. With several units or series, `scale_free_contribution`
        counts each equally. A figure that is undefined or was not worked out is NaN.

        Examples
        --------
        >>> forecasts = Forecasts({"low": [1, 1], "high": [5, 5]}, [2, 2])
        >>> compare(forecasts, ["average"]).experts.select("expert", "contribution").rows()
        [('low', 8.0), ('high', 0.0)]
        """
        return as_frame(self._experts.columns(), "polars")

    @property
    def scores(self) -> list[Score]:
        """A row for each loss and rule, in the order asked."""
        return [score for board in self.boards for score in board.scores]

    @property
    def runs(self) -> list[Run]:
        """The run behind each of the `scores`."""
        return [score.run for score in self.scores]

    @property
    def timing(self) -> str:
        """What the runs assumed about when outcomes became known."""
        return self.runs[0].timing

    def __getitem__(self, rule: str | Rule) -> Run:
        wanted = repr(resolve(rule, "rule"))
        for run in self.runs:
            if repr(run.rule) == wanted:
                return run
        raise MarketmixError(f"{wanted} is not among the rules that were compared.")

    def breakdown(self, by: str = "overall", library: str = "polars") -> Any:
        """A frame with a row for each loss, group of rounds, and rule or yardstick.

        Each is scored on its own `rounds`. `relative_loss` is its `mean_loss` divided by the plain
        average's on those rounds. `bias` is the mean of the forecast less the outcome: of the
        median for quantiles, and of the chance of a yes for two outcomes. `coverage_80` is the
        share of outcomes in the central 80% interval, and likewise for each pair of levels.
        Intervals that were asked for also have their mean `width_80` and `interval_loss_80`.

        Parameters
        ----------
        by
            "horizon", "unit" or "series", or "overall" for all the rounds together.
        library
            "polars" or "pandas".

        Examples
        --------
        >>> forecasts = Forecasts([[1, 3], [2, 6]], [2, 7], horizon=[1, 2])
        >>> frame = compare(forecasts, ["average"]).breakdown("horizon").filter(name="average")
        >>> frame.select("horizon", "mean_loss", "bias").rows()
        [(1, 0.0, 0.0), (2, 9.0, -3.0)]
        """
        if by not in (choices := ["overall", *self.boards[0].groups]):
            raise MarketmixError(
                f"by must be {' or '.join(map(repr, choices))} for these forecasts, not {by!r}. "
                "Give them a unit, a horizon or a series to break them down by it."
            )
        return as_frame(records.breakdown_columns(self.boards, by), library)

    def plot_loss(self, ax: "Axes | None" = None, loss: str | Loss | None = None) -> Axes:
        """Plot each rule's and yardstick's running loss, less the plain average's.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        loss
            Which of the losses compared; by default the first.
        """
        board, timeline = self._board(loss), plotting.resolved(self.forecasts)
        rules = {key: run.losses for key, run in _distinct_rules(board).items()}
        references = {each.name: each.losses for each in board.references}
        average = board.average.losses
        return totals.plot_losses(ax, timeline, board.loss.name, average, rules, references)

    def plot_regret(self, ax: "Axes | None" = None, loss: str | Loss | None = None) -> Axes:
        """Plot each rule's largest regret over time, and its bound if it has one.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        loss
            Which of the losses compared; by default the first.
        """
        board = self._board(loss)
        runs = _distinct_rules(board) or {totals.Key("average"): board.average}
        return plotting.plot_regret(ax, board.backtest, runs)

    def plot_forecast(
        self,
        ax: "Axes | None" = None,
        rule: str | Rule | None = None,
        *,
        series: Hashable = None,
        unit: Hashable = None,
        horizon: Hashable = None,
        outcome: Hashable = None,
        last: int | None = None,
    ) -> Axes:
        """Plot a rule's combined forecast and its intervals over time, against the outcomes.

        Parameters
        ----------
        ax
            The Matplotlib axes to draw on. Without them, a new figure is made.
        rule
            Which of the rules compared; by default the `focus`.
        series, unit, horizon, outcome, last
            As for `Run.plot_forecast`.
        """
        run = self.focus if rule is None else self[rule]
        forecasts, steps = run.forecasts, self.boards[0].groups.get("horizon")
        if steps is not None and forecasts.horizon is None:  # as the breakdown numbers them
            forecasts = forecasts._with(horizon=np.array(steps.labels)[steps.of_round])
        wanted = {"series": series, "unit": unit, "horizon": horizon, "outcome": outcome}
        bands = run._intervals_to_draw
        return plot_forecast(ax, forecasts, repr(run.rule), run.predictions, bands, wanted, last)

    def _board(self, loss: str | Loss | None) -> Scoreboard:
        wanted = repr(self.boards[0].loss if loss is None else resolve(loss, "loss"))
        for board in self.boards:
            if repr(board.loss) == wanted:
                return board
        raise MarketmixError(f"{wanted} is not among the losses that were compared.")

    def _sections(self) -> list[Section]:
        first, experts = self.boards[0], self._experts
        sections: list[Section] = [
            *filter(None, [" ".join(verdict.findings(first)), verdict.evidence(first)]),
            *(table for board in self.boards for table in total_tables(board)),
            expert_tables.of_leaders(experts),
            *calibration(first),
            *by_group(first, experts.focus, _MOST_GROUPS),
        ]
        return self.forecasts._with_account(sections, self.timing)

    def _page(self) -> list[Part]:
        (account,) = self.forecasts._with_account([], self.timing)
        return [Account(account), *page.parts(self, self.boards, self._experts)]

    def _columns(self) -> dict[str, list[Any]]:
        rows = [row for board in self.boards for row in records.results(board)]
        return {name: [row[name] for row in rows] for name in rows[0]}

    def _json_fields(self) -> dict[str, Any]:
        boards = self.boards
        return {
            "results": [row for board in boards for row in records.results(board)],
            "references": [row for board in boards for row in records.references(board)],
            "verdicts": [verdict.to_json(board) for board in boards],
            "series": [row for board in boards for row in records.series(board)],
            "breakdowns": {
                by: records.as_rows(records.breakdown_columns(boards, by))
                for by in ["overall", *boards[0].groups]
            },
            "kind": self.forecasts.kind,
            "rounds": len(self.forecasts),
            "focus": {"rule": repr(self.focus.rule), "loss": repr(self.focus.loss)},
            "experts": records.as_rows(self._experts.columns()),
            "outcomes": self.forecasts.outcomes,
            "timing": self.timing,
            "reading": self.forecasts._reading(),
            "notes": [
                *self.forecasts.notes,
                *(each for board in self.boards for each in board.omissions),
            ],
        }


def compare(
    forecasts: Forecasts,
    rules: str | Rule | Iterable[str | Rule] | None = None,
    loss: str | Loss | Sequence[str | Loss] | None = None,
    *,
    prior: Any = None,
    sequential: bool = False,
    delay: Any = None,
    intervals: Iterable[float] | float | None = None,
    hindsight: bool = False,
    switches: int | None = None,
    focus: str | Rule | None = None,
    contributions: HowMany = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Replay each rule, and score it beside the plain average and the best single expert.

    Parameters
    ----------
    forecasts
        The table to backtest.
    rules
        Specs or rules. The default depends on the kind of forecast, and has the median and the
        trimmed mean. The average is always added.
    loss
        A loss, or a list of them. Probabilities default to log and Brier loss, and if any is at
        or near 0, the log loss has a floor.
    prior, sequential, delay, intervals
        As for `replay`.
    hindsight
        Also find the best fixed blends of the experts, with the outcomes in hand.
    switches
        Also find the best sequence of experts that has at most this many changes.
    focus
        The rule whose experts, breakdowns and forecast are shown. It is added to the rules if need
        be. The default is the one with the least mean loss, other than the plain average.
    contributions
        For how many of the leading experts to replay that rule without them, or "all". The default
        is 12, or fewer if the table is large.
    n_jobs
        How many workers to spread the rules over; −1 for one a core. By default, built-in rules
        on a large table run on a thread for each core. Give 1 to keep to one core.

    Examples
    --------
    >>> forecasts = Forecasts([[[0.8, 0.2], [0.4, 0.6]]] * 2, [0, 0])
    >>> round(compare(forecasts, ["bayes"], "log")["bayes"].total_loss, 4)
    0.9163
    """
    require_forecasts(forecasts)
    require_how_many(contributions)
    coverages = as_coverages(intervals, forecasts.space)
    chosen: Rule | None = None if focus is None else resolve(focus, "rule")
    if loss is None:
        loss, noted = forecasts.space.default_losses, noting_floor(forecasts)
        if noted is not forecasts:
            loss, forecasts = [floored_log(forecasts.space), *loss[1:]], noted
    schedule = Schedule.of(forecasts, sequential, delay)
    asked = None if rules is None else [resolve(rule, "rule") for rule in _as_list(rules)]
    backtests = [
        scored(Backtest.on(schedule, each, prior), None).with_intervals(coverages)
        for each in _as_list(loss) or [None]
    ]
    plans = [_plan(backtest, asked, chosen) for backtest in backtests]
    issued = play_all([task for tasks, _ in plans for task in tasks], n_jobs)
    boards, steps = [], Steps.of(backtests[0])
    for backtest, (tasks, omissions) in zip(backtests, plans, strict=True):
        runs = [Run(*task, next(issued)) for task in tasks]
        boards.append(
            Scoreboard(
                backtest, runs, steps, omissions=omissions, blends=hindsight, switches=switches
            )
        )
    experts = Experts(boards[0], _focus(boards[0], chosen), contributions, n_jobs)
    return Comparison(forecasts, boards, experts)


def _focus(board: Scoreboard, chosen: Rule | None) -> Entrant:
    if chosen is not None:
        return next(each for each in board.rules if each.name == repr(chosen))
    others = [each for each in board.rules if each is not board.plain]
    return lowest(others or board.rules, Entrant.mean_loss)


def _distinct_rules(board: Scoreboard) -> dict[totals.Key, Run]:
    """The rules other than the average, with identical ones under one name, as in "aa = gaa"."""
    names = defaultdict(list)
    for score in board.scores:
        if score.run is not board.average:
            names[score.same_as or score.run].append(board.short_name(score.run))
    return {
        totals.Key(" = ".join(twins), board.runs.index(run)): run for run, twins in names.items()
    }


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _plan(
    backtest: Backtest, asked: list[Rule] | None, focus: Rule | None
) -> tuple[list[Task], list[str]]:
    """What to play under one loss, and why any default rule is left out."""
    game = backtest.game
    rules, omissions = _defaults(game) if asked is None else (list(asked), [])
    if focus is not None and repr(focus) not in map(repr, rules):
        rules.append(focus)
    if Average() not in rules:
        rules.append(Average())
    plain = backtest.without_prior()  # the yardstick is the plain average, whatever the prior
    return [(plain if rule == Average() else backtest, rule) for rule in rules], omissions


def _defaults(game: Game) -> tuple[list[Rule], list[str]]:
    has_range = len(game.loss.extremes(game.space)) > 0
    rules, omissions = [], []
    for name in dict.fromkeys([*game.space.default_rules, *["aa", "gaa"] * has_range]):
        rule = resolve(name, "rule")
        try:
            rule.bind(game)
        except MarketmixError as error:
            omissions.append(f"{name} is left out. {error}")
        else:
            rules.append(rule)
    return rules, omissions
