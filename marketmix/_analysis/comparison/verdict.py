"""A scoreboard's answer in words: who did best, and which leads are more than noise."""

import math
from collections.abc import Iterator
from typing import Any

from marketmix._analysis.comparison.ranking import Entrant, beats, is_lower, lowest, shared_rounds
from marketmix._analysis.comparison.scoreboard import Scoreboard
from marketmix._analysis.significance import Lead
from marketmix._report.text import counted, figures, label_text, listed

_MOST_BENCHMARKS = 2  # that a paragraph tests a rule against


def findings(board: Scoreboard) -> list[str]:
    """What did best, and then whether that stands when every unit counts equally."""
    if math.isinf(board.ranking.best.mean_loss()):
        return [f"Every rule has infinite {board.loss.name} loss; the notes below say why."]
    return [*_by_mean_loss(board), *_scale_free(board)]


def evidence(board: Scoreboard) -> str:
    """The best rule's leads in mean loss, each with its test. It may be empty."""
    best, rule, sentences = board.ranking.best, board.ranking.best_rule, []
    if best is not rule and rule is not board.plain:
        own, plain = figures([rule.mean_loss(), board.plain.mean_loss()])
        sentences.append(
            f"Of the rules, {rule.label} has the lowest mean loss, {own} against {plain} for the "
            "plain average."
        )
    tested = [(*pair, board.lead(*pair)) for pair in _pairs_to_test(board)]
    tested = [each for each in tested if math.isfinite(each[2].size)]
    if tested and all(lead.verdict == "untested" for *_, lead in tested):
        return " ".join([*sentences, "There are too few separate times to tell a lead from noise."])
    last = None
    for ahead, behind, lead in tested:
        opening = "The" if last else "In mean loss, the"
        whose = "Its lead" if ahead is last else f"{opening} lead of {_phrase_for(board, ahead)}"
        is_next = behind.role == "rule" and ahead.role == "rule" and behind is not board.plain
        whom = f"the next rule, {behind.label}," if is_next else _phrase_for(board, behind)
        sentences.append(f"{whose} over {whom} {_significance(lead)}.")
        last = ahead
    return " ".join(sentences)


def to_json(board: Scoreboard) -> dict[str, Any]:
    ranking, scale_free = board.ranking, board.scale_free_ranking
    return {
        "loss": repr(board.loss),
        "headline": " ".join(findings(board)),
        "best": ranking.best.name,
        "role": ranking.best.role,
        "in_hindsight": ranking.best.is_hindsight,
        "beaten_by": [each.name for each in ranking.beaten_by],
        "best_rule": ranking.best_rule.name,
        "scale_free_best": scale_free and scale_free.best.name,
        "scale_free_best_rule": scale_free and scale_free.best_rule.name,
    }


def _by_mean_loss(board: Scoreboard) -> Iterator[str]:
    (best, rule, beaten_by), mean = board.ranking, f"mean {board.loss.name} loss"
    rounds = shared_rounds(best)
    rival = board.plain if best is rule else lowest(board.rules_for_ties, Entrant.mean_loss, rounds)
    own, theirs = figures([best.mean_loss(), rival.mean_loss(rounds)])
    if beaten_by:
        others = listed(_phrase_for(board, each) for each in beaten_by)
        yield (
            f"There is no clear winner. Over all rounds, {_subject(board, best)} has the lowest "
            f"{mean}, {own}, but it lost to {others} on the rounds that they share."
        )
    elif best is board.plain:
        yield f"No rule beat the plain average, which did best with {mean} {own}."
    else:
        against = _phrase_for(board, rival)
        if best is not rule:
            against = f"the best rule{'' if best.is_complete else ' there'}, {against}"
        yield (
            f"{_capital(_subject(board, best))} did best{_on_its_rounds(best)}, with {mean} {own} "
            f"against {theirs} for {against}."
        )
    if best is rule:
        return
    for each in board.yardsticks:
        if each is best or each.role == "hindsight":
            continue
        if all(beats(each, other, Entrant.mean_loss) for other in board.rules):
            who = _capital(_phrase_for(board, each))
            yield f"{who} also beat every rule{_on_its_rounds(each)}."
    if rule is board.plain:
        yield "No rule beat the plain average."


def _scale_free(board: Scoreboard) -> Iterator[str]:
    measure, ranking = board.scale_free, board.scale_free_ranking
    if measure is None or ranking is None:
        return
    noun, (best, rule, beaten_by) = measure.units.by, ranking
    equally, by_mean = f"every {noun} counts equally", board.ranking
    if best is by_mean.best and bool(beaten_by) == bool(by_mean.beaten_by):
        if rule is by_mean.best_rule:
            yield f"The {'result' if beaten_by else 'winner'} is the same when {equally}."
        else:
            yield f"When {equally}, though, the best rule is {_phrase_for(board, rule)}."
        return
    shares = measure.shares
    largest = label_text(measure.units.labels[shares.argmax()])
    outcome = f"{_subject(board, best)} comes first{_on_its_rounds(best)}"
    outcome = "there is no clear winner" if beaten_by else outcome
    if best is not rule or beaten_by:
        outcome += f", and the best rule is {_phrase_for(board, rule)}"
    yield (
        f"The scale-free figure disagrees: when {equally}, {outcome}. The largest {noun}, "
        f"{largest}, has {shares.max():.0%} of the average's loss."
    )


def _pairs_to_test(board: Scoreboard) -> list[tuple[Entrant, Entrant]]:
    """The leads worth a test, with the leader first. No rival was picked in hindsight."""
    rule, measure = board.ranking.best_rule, Entrant.mean_loss
    behind = [each for each in board.rules if is_lower(rule.mean_loss(), each.mean_loss())]
    rivals = [board.plain, *([lowest(behind, measure)] if behind else [])]
    rivals += [each for each in board.yardsticks if each.role == "benchmark"][:_MOST_BENCHMARKS]
    rivals = list(dict.fromkeys(rivals))
    return [(rule, each) for each in rivals if beats(rule, each, measure)] + [
        (each, rule) for each in rivals if beats(each, rule, measure)
    ]


def _significance(lead: Lead) -> str:
    if lead.verdict == "untested":
        return "rests on too few separate times to test"
    chance = "p < 0.001" if lead.p_value < 0.001 else f"p = {lead.p_value:.2g}"
    return f"{'could be' if lead.verdict == 'within noise' else 'is more than'} noise ({chance})"


def _phrase_for(board: Scoreboard, entrant: Entrant) -> str:
    if entrant.role == "rule":
        return "the plain average" if entrant is board.plain else entrant.label
    needs_role = entrant.role not in ("hindsight", entrant.label)
    return f"the {entrant.role} {entrant.label}" if needs_role else f"the {entrant.label}"


def _subject(board: Scoreboard, entrant: Entrant) -> str:
    phrase = _phrase_for(board, entrant)
    return f"{phrase}, picked in hindsight," if entrant.is_hindsight else phrase


def _capital(phrase: str) -> str:
    """A rule's name keeps its case, since that is how it is typed."""
    return f"T{phrase[1:]}" if phrase.startswith("the ") else phrase


def _on_its_rounds(entrant: Entrant) -> str:
    rounds = shared_rounds(entrant)
    return "" if rounds is None else f" on its {counted(int(rounds.sum()), 'round')}"
