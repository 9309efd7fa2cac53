"""The best sequence of experts with a limited number of switches."""

import math
from numbers import Integral

import numpy as np

from marketmix._arrays import Ids, Integers, Matrix, Vector
from marketmix._compiled import kernel
from marketmix._contracts.loss import Loss
from marketmix._data.forecasts import Forecasts
from marketmix._engine.backtest import Backtest
from marketmix._engine.standings import row_losses
from marketmix._errors import MarketmixError
from marketmix.hindsight._reference import Reference, scored

# Rounds times switches: the table that traces the path back takes 16 bytes for each.
MOST_CELLS = 100_000_000
_CELLS_PER_STRETCH = 20_000_000


def best_sequence(
    forecasts: Forecasts | Backtest, loss: str | Loss | None = None, *, switches: int
) -> Reference:
    """The best way to have followed one expert at a time, with a limit on changes of expert.

    It follows an expert who is present in each round, in time order. This is the yardstick for
    `FixedShare`.

    Parameters
    ----------
    forecasts
        The experts' forecasts and the outcomes. Their timing plays no part.
    loss
        A spec or a loss. The default is `log`, `square` or `wis`, by the kind of forecast.
    switches
        The most changes of expert. Each series has that many of its own.

    References
    ----------
    Herbster and Warmuth (1998), Tracking the best expert.

    Examples
    --------
    >>> import marketmix as mm
    >>> best = best_sequence(mm.Forecasts([[1, 3], [1, 3]], [1, 3]), switches=1)
    >>> best.path, best.mean_loss_by_switches
    (array([0, 1]), array([2., 0.]))
    """
    if not isinstance(switches, Integral) or switches < 0:
        raise MarketmixError(f"switches must be a whole number, 0 or more, not {switches!r}.")
    backtest = scored(forecasts, loss)
    table = backtest.forecasts
    allowed = min(switches, len(table) - 1)
    if (allowed + 1) * len(table) > MOST_CELLS:
        raise MarketmixError(f"Rounds times switches may be at most {MOST_CELLS:,}; ask for fewer.")
    losses = row_losses(table, backtest.bound_loss)
    is_played = table._is_scored
    rows, totals = np.full(len(table), -1), np.zeros(allowed + 1)
    for rounds in backtest.schedule.series.values():
        if len(rounds := rounds[is_played[rounds]]):
            if table.time is not None:
                rounds = rounds[np.argsort(table.time[rounds], kind="stable")]
            totals += _trace(table, losses, rounds, allowed, rows)
    limit = f"{switches:,} switch{'' if switches == 1 else 'es'}"
    if totals[-1] == math.inf:
        raise MarketmixError(
            f"Every sequence with at most {limit} follows an absent expert or has infinite loss."
        )
    return Reference(
        f"best with {limit}",
        np.where(is_played, losses[rows], np.nan),
        path=np.where(is_played, table.expert_ids[rows].astype(np.int64), -1),
        mean_loss_by_switches=totals / is_played.sum(),
    )


def _trace(
    table: Forecasts, losses: Vector, rounds: Integers, switches: int, rows: Integers
) -> Vector:
    """Write the row that the best path follows in each round; return the totals by switches."""
    totals, starts, last_turn = np.zeros((3, len(table.experts), switches + 1))
    best, (leaders, entries) = np.zeros(switches + 1), np.zeros((2, len(rounds), switches + 1))
    stretch = max(_CELLS_PER_STRETCH // totals.size, 1)  # short enough for Ctrl-C to be heard
    for first in range(0, len(rounds), stretch):
        turns = np.arange(first, min(first + stretch, len(rounds)))
        _extend(
            table.offsets,
            table.expert_ids,
            losses,
            rounds,
            turns,
            totals,
            starts,
            last_turn,
            best,
            leaders,
            entries,
        )
    end, left = len(rounds), switches
    while end and best[-1] < math.inf:
        expert, start = leaders[end - 1, left], int(entries[end - 1, left])
        _find_rows(table.offsets, table.expert_ids, rounds[start:end], int(expert), rows)
        end, left = start, left - 1
    return best


@kernel
def _extend(
    offsets: Integers,
    experts: Ids,
    losses: Vector,
    rounds: Integers,
    turns: Integers,
    totals: Matrix,
    starts: Matrix,
    last_turn: Matrix,
    best: Vector,
    leaders: Matrix,
    entries: Matrix,
) -> None:
    """Dynamic programming. For paths that end on an expert with at most j switches, `totals` is
    the least loss and `starts` the turn of the last switch; `leaders` and `entries` record, for
    each turn, the best such path's expert and start."""
    for turn in turns:
        for allowed in range(len(best) - 1, -1, -1):
            by_switching = best[allowed - 1] if allowed and turn else math.inf
            least = math.inf
            for row in range(offsets[rounds[turn]], offsets[rounds[turn] + 1]):
                expert = experts[row]
                staying = (
                    totals[expert, allowed] if last_turn[expert, allowed] == turn else math.inf
                )
                if by_switching < staying:
                    starts[expert, allowed] = turn
                total = totals[expert, allowed] = min(staying, by_switching) + losses[row]
                last_turn[expert, allowed] = turn + 1
                if total < least:
                    least = total
                    leaders[turn, allowed], entries[turn, allowed] = expert, starts[expert, allowed]
            best[allowed] = least


@kernel
def _find_rows(
    offsets: Integers, experts: Ids, rounds: Integers, expert: int, rows: Integers
) -> None:
    for round in rounds:
        for row in range(offsets[round], offsets[round + 1]):
            if experts[row] == expert:
                rows[round] = row
