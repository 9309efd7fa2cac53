"""Which experts matter, as a sentence and as tables."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from marketmix._analysis.comparison.experts import MOST_LEADERS, Contribution, Experts
from marketmix._analysis.comparison.tables import mean_loss_columns
from marketmix._report.sections import TextTable
from marketmix._report.text import changes, counted, label_text, listed

_NOTICEABLE = 0.00005  # a smaller contribution is shown as 0.00%
_MOST_NAMED = 3


def finding(experts: Experts) -> str:
    """The experts with the highest and the lowest contribution. It may be empty."""
    found = {
        at: each.mean for at, each in experts.contributions.items() if math.isfinite(each.mean)
    }
    if not found or any(math.isinf(each.mean) for each in experts.contributions.values()):
        return ""
    most, least = max(found, key=found.__getitem__), min(found, key=found.__getitem__)
    rule, sentences = experts.focus.label, []
    if found[most] >= _NOTICEABLE:
        sentences.append(
            f"Without {label_text(experts.names[most])}, the loss of {rule} would be "
            f"{found[most]:,.2%} higher."
        )
    if found[least] <= -_NOTICEABLE:
        sentences.append(
            f"Without {label_text(experts.names[least])}, "
            f"{'it' if sentences else f'the loss of {rule}'} would be {-found[least]:.2%} lower."
        )
    return " ".join(sentences)


def ranked(experts: Experts) -> list[int]:
    """The leaders by falling contribution, and then the others that were scored."""
    found = {
        at: each.mean for at, each in experts.contributions.items() if not math.isnan(each.mean)
    }
    return sorted(experts.order.tolist(), key=lambda at: -found.get(at, -math.inf))


def of_leaders(experts: Experts) -> TextTable:
    """Those that have a contribution, and enough others to fill a short table."""
    shown = ranked(experts)[: max(len(experts.leaders), MOST_LEADERS)]
    return table(experts, shown, len(shown))


def table(experts: Experts, shown: list[int], in_all: int) -> TextTable:
    """Of some experts. `in_all` also counts any that are shown in another table."""
    found = [experts.contributions.get(at, Contribution()) for at in shown]
    board, weights = experts.board, experts.weight[shown].tolist()
    columns = {
        "Contribution": _rises([each.mean for each in found]),
        "Scale-free": _rises([each.scale_free for each in found]),
        "Weight": ["" if math.isnan(each) else f"{each:z.1%}" for each in weights],
        "vs average": changes(experts.relative_loss[shown].tolist(), 1),
        # Where scales are mixed, an expert's mean loss mostly says which units it forecast.
        **({} if board.scale_free else mean_loss_columns(board, experts.mean_loss[shown].tolist())),
        "Rounds": [f"{count:,}" for count in experts.rounds[shown]],
    }
    names = {"Expert": [label_text(experts.names[at]) for at in shown]}
    columns = names | {name: cells for name, cells in columns.items() if any(cells)}
    title = f"The experts in {experts.focus.label}, {board.loss} loss"
    return TextTable.of(columns, title, list(_notes(experts, columns, in_all)))


def _rises(shares: list[float]) -> list[str]:
    return ["" if math.isnan(each) else f"{each:+z,.2%}".replace("inf%", "inf") for each in shares]


def _notes(experts: Experts, columns: dict[str, list[str]], shown: int) -> Iterator[str]:
    rule, run, scored = experts.focus.label, experts.run, len(experts.order)
    if "Contribution" in columns:
        also = " Scale-free is the same with every unit counting equally." * (
            "Scale-free" in columns
        )
        yield (
            f"Contribution is the change in the loss of {rule} when it is replayed without that "
            f"expert, so above 0 the expert helps.{also}"
        )
        sizes = np.diff(run.forecasts.offsets)[run.forecasts._is_scored]
        if (sizes == 1).any():
            yield "It leaves out any rounds that only that expert forecast."
    if not run.rule.weights_by:
        yield f"{rule} gives no weights. --focus picks another rule."
    obstacles = defaultdict(list)
    for at, each in experts.contributions.items():
        if each.obstacle:
            obstacles[each.obstacle].append(label_text(experts.names[at]))
    for obstacle, names in obstacles.items():
        who = listed(names) if len(names) <= _MOST_NAMED else counted(len(names), "expert")
        yield f"No contribution for {who}: {obstacle}."
    if (replayed := len(experts.leaders)) < scored:
        by = "weight and by loss" if "Weight" in columns else "loss"
        done = f"Contributions were found for the {replayed:,} that lead by {by}"
        lacks = "weights or " if run.rule.weights_by and "Weight" not in columns else ""
        done = done if replayed else f"To save time, no {lacks}contributions were found"
        yield f"{done}. --contributions takes a number of experts, or all."
    if shown < len(experts.names):
        yield f"Shown: {shown:,} of {counted(len(experts.names), 'expert')}. The JSON has all."
