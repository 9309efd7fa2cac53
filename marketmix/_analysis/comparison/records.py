"""Scoreboards as plain data, for JSON and frames."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from marketmix._analysis.comparison.ranking import Entrant, shared_rounds
from marketmix._analysis.comparison.scoreboard import Scoreboard

Record = dict[str, Any]


def results(board: Scoreboard) -> Iterator[Record]:
    intervals = board.breakdown("overall").interval_figures if board.plain.intervals else {}
    for row, (score, rule) in enumerate(zip(board.scores, board.rules, strict=True)):
        own = {name: float(each[row, 0]) for name, each in intervals.items()}
        yield score._json_fields() | _figures(board, rule) | own


def references(board: Scoreboard) -> Iterator[Record]:
    scale_free = board.scale_free
    for reference, entrant in zip(board.references, board.yardsticks, strict=True):
        rounds = shared_rounds(entrant)
        yield {
            "name": reference.name,
            "role": entrant.role,
            "loss": repr(board.loss),
            "rounds": reference.rounds,
            "mean_loss": reference.mean_loss,
            "rules_mean_loss": {rule.name: rule.mean_loss(rounds) for rule in board.rules},
            **_figures(board, entrant),
            "rules_scale_free_loss": scale_free
            and {rule.name: scale_free(rule, rounds) for rule in board.rules},
            "weights": reference.weights,
        }


def _figures(board: Scoreboard, entrant: Entrant) -> Record:
    """Those that only some kinds of forecast, or some losses, have."""
    return {
        "scale_free_loss": board.scale_free and board.scale_free(entrant),
        "rmse": math.sqrt(entrant.mean_loss()) if board.is_square else None,
        "miscalibration": board.miscalibrations.get(entrant),
    }


def series(board: Scoreboard) -> Iterator[Record]:
    if (groups := board.groups.get("series")) is None:
        return
    resolved, loss = ~np.isnan(board.average.losses), repr(board.loss)
    means = as_rows(
        {each.name: groups.means(each.losses, resolved).tolist() for each in board.rules}
    )
    counts = groups.counts(resolved).tolist()
    for name, rounds, mean_loss in zip(groups.labels, counts, means, strict=True):
        yield {"series": name, "loss": loss, "rounds": rounds, "mean_loss": mean_loss}


def breakdown_columns(boards: Sequence[Scoreboard], by: str) -> dict[str, list[Any]]:
    """One loss's rows after another's."""
    columns = defaultdict[str, list[Any]](list)
    for board in boards:
        own = board.breakdown(by).columns()
        for name, column in {"loss": [repr(board.loss)] * len(own["name"]), **own}.items():
            columns[name] += column
    return dict(columns)


def as_rows(columns: Mapping[str, Sequence[Any]]) -> list[Record]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
