"""`compare`: backtest several rules side by side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from marketmix._analysis.comparison import records, verdict
from marketmix._analysis.comparison.breakdown_tables import breakdowns
from marketmix._analysis.comparison.scoreboard import Score, Scoreboard
from marketmix._analysis.comparison.tables import totals as total_tables
from marketmix._analysis.significance import Steps
from marketmix._contracts.loss import Loss
from marketmix._contracts.rule import Game, Rule
from marketmix._data.forecasts import Forecasts
from marketmix._data.schedule import Schedule
from marketmix._engine import plotting
from marketmix._engine.backtest import Backtest, require_forecasts
from marketmix._engine.parallel import Task, play_all
from marketmix._engine.run import Run
from marketmix._engine.zeros import floored_log, noting_floor
from marketmix._errors import MarketmixError
from marketmix._plugins import resolve
from marketmix._report.plots import captions, totals
from marketmix._report.plots.canvas import Axes
from marketmix._report.result import Result, as_frame
from marketmix._report.sections import Chart, Section
from marketmix.hindsight._reference import scored
from marketmix.rules import Average


class Comparison(Result):
    """Several rules' backtests side by side, with a scoreboard for each loss. `compare` makes it.

    Print it for the verdict and the tables. `comparison["aa"]` is a rule's `Run` under the first
    loss, `to_frame` has a row for each loss and rule, and `breakdown` goes by horizon or unit.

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

    def __init__(self, forecasts: Forecasts, boards: list[Scoreboard]) -> None:
        self.forecasts, self.boards = forecasts, boards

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

    def _charts(self) -> list[Chart]:
        first, *others = self.boards
        runs = sorted(_distinct_rules(first).values(), key=lambda run: run.mean_loss)
        best, weighted = [*runs, first.average][0], [run for run in runs if run.rule.weights_by]
        return [
            Chart(self.plot_loss, captions.LOSS),
            *(
                Chart(partial(self.plot_loss, loss=each.loss), captions.LOSS_AGAIN)
                for each in others
            ),
            Chart(self.plot_regret, captions.REGRET),
            *(Chart(run.plot_weights, captions.WEIGHTS) for run in weighted[:1]),
            Chart(best.plot_calibration, captions.CALIBRATION[self.forecasts.kind]),
        ]

    def _board(self, loss: str | Loss | None) -> Scoreboard:
        wanted = repr(self.boards[0].loss if loss is None else resolve(loss, "loss"))
        for board in self.boards:
            if repr(board.loss) == wanted:
                return board
        raise MarketmixError(f"{wanted} is not among the losses that were compared.")

    def _sections(self, is_page: bool = False) -> list[Section]:
        first = self.boards[0]
        sections: list[Section] = [
            *filter(None, [verdict.headline(first), verdict.evidence(first)]),
            *(table for board in self.boards for table in total_tables(board)),
            *breakdowns(first, is_page),
        ]
        return self.forecasts._with_account(sections, self.timing)

    def _page_sections(self) -> list[Section]:
        return self._sections(is_page=True)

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
            "experts": self.forecasts.experts,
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
    hindsight: bool = False,
    switches: int | None = None,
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
    prior, sequential, delay
        As for `replay`.
    hindsight
        Also find the best fixed blends of the experts, with the outcomes in hand.
    switches
        Also find the best sequence of experts that has at most this many changes.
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
    if loss is None:
        loss, noted = forecasts.space.default_losses, noting_floor(forecasts)
        if noted is not forecasts:
            loss, forecasts = [floored_log(forecasts.space), *loss[1:]], noted
    schedule = Schedule.of(forecasts, sequential, delay)
    asked = None if rules is None else [resolve(rule, "rule") for rule in _as_list(rules)]
    backtests = [
        scored(Backtest.on(schedule, each, prior), None) for each in _as_list(loss) or [None]
    ]
    plans = [_plan(backtest, asked) for backtest in backtests]
    issued = play_all([task for tasks, _ in plans for task in tasks], n_jobs)
    boards, steps = [], Steps.of(backtests[0])
    for backtest, (tasks, omissions) in zip(backtests, plans, strict=True):
        runs = [Run(*task, next(issued)) for task in tasks]
        boards.append(
            Scoreboard(
                backtest, runs, steps, omissions=omissions, blends=hindsight, switches=switches
            )
        )
    return Comparison(forecasts, boards)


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


def _plan(backtest: Backtest, asked: list[Rule] | None) -> tuple[list[Task], list[str]]:
    """What to play under one loss, and why any default rule is left out."""
    game = backtest.game
    rules, omissions = _defaults(game) if asked is None else (list(asked), [])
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
