"""What was observed in each round: one of the outcomes, a yes or a no, or a number."""

from collections.abc import Hashable, Sequence

import numpy as np

from marketmix._arrays import Array, Floats
from marketmix._contracts.space import Space
from marketmix._data.chances import ANSWERS, YES_OR_NO, answer, is_fraction, plain, yes_position
from marketmix._data.details import TARGET
from marketmix._data.forecasts import Forecasts
from marketmix._errors import MarketmixError, unknown
from marketmix._io.cells.numbers import holds_numbers, numbers
from marketmix._io.cells.spelling import MISSING
from marketmix._io.cells.table import some
from marketmix._io.tables import headings
from marketmix._io.tables.keys import keys_of
from marketmix._io.tables.rounds import Rounds
from marketmix._report.text import counted


def positions(labels: Sequence[str | None], outcomes: Sequence[str]) -> Floats:
    """Each label's position in `outcomes`, spelt exactly or else loosely. NaN if it has none."""
    exact = {outcome: index for index, outcome in enumerate(outcomes)}
    loose = {plain(outcome): index for outcome, index in exact.items()}
    if {answer(outcome) for outcome in outcomes} == {"yes", "no"}:
        meant = {answer(outcome): index for outcome, index in exact.items()}
        loose |= {word: meant[meaning] for word, meaning in ANSWERS.items()}
    found = [exact.get(label or "", loose.get(plain(label or ""), np.nan)) for label in labels]
    return np.array(found, float)


def observed_labels(rounds: Rounds, most: int = 1000) -> list[str] | None:
    """The distinct things observed, unless they are too many to be outcomes."""
    cells = rounds.heads.frame[rounds.roles["observed"]]
    if cells.head(10 * most).n_unique() > most or cells.n_unique() > most:
        return None
    labels = rounds.heads.labels(cells.name).drop_nulls().unique().sort()
    return [label for label in labels if label.casefold() not in MISSING]


def is_yes_or_no(rounds: Rounds, are_numbers_by_default: bool) -> bool:
    """Whether single numbers are the probability of a yes, rather than point forecasts."""
    options, column = rounds.heads.options, rounds.roles["observed"]
    if options.kind or options.outcomes or options.odds:
        return options.kind != "numbers"
    seen = observed_labels(rounds)
    if seen and not holds_numbers(rounds.heads, column):
        return True
    if seen is None or not all(map(answer, seen)):
        return False
    return options.percent or (bool(seen) and not are_numbers_by_default)


def yes_or_no(rounds: Rounds) -> tuple[Space, int]:
    """The two outcomes, and the position of the one whose probability the table gives."""
    stated = rounds.heads.options.outcomes
    if not stated:
        seen = observed_labels(rounds) or []
        if not any(map(answer, seen)) and seen:
            raise MarketmixError(
                f"The column {rounds.roles['observed']!r} holds {some(seen)}, and each expert has "
                "one number. If that is a probability, give --outcomes A,B with its outcome first."
            )
        return Space(YES_OR_NO), 0
    if len(stated) != 2:
        raise MarketmixError(
            f"--outcomes lists {some(stated)}, but each expert has only one number a round. A wide "
            f"table needs a column for each expert and outcome, such as name_{stated[0]}."
        )
    return Space.of(stated), yes_position(stated)


def observed(rounds: Rounds, space: Space) -> list[str | None] | Floats:
    """Each round's outcome as `Forecasts` takes it."""
    table, columns = rounds.heads, rounds.roles.of("observed")
    outcomes = [str(each) for each in space.outcomes]
    if len(columns) > 1:
        codes = _winners(rounds, columns, outcomes)
    elif not outcomes:
        return rounds.agreed(numbers(table, columns[0]))
    else:
        ids, labels = table.coded(columns[0])
        found = positions(labels, outcomes)
        is_given = np.array([(label or "").casefold() not in MISSING for label in labels])
        is_excused = _fractions(labels, ids, outcomes)
        if (wrong := (np.isnan(found) & is_given)[ids] & ~is_excused).any():
            head = int(wrong.argmax())
            error, hint = unknown("observed outcome", labels[ids[head]], outcomes), ""
            if outcomes == ["yes", "no"] and holds_numbers(table, columns[0]):
                hint = " For point forecasts, give --kind numbers."
            raise rounds.fault(head, f"{error}{hint}")
        codes = found[ids]
    codes = rounds.agreed(codes)
    if space._are_codes(codes):
        return codes
    # Labels such as "1" could be mistaken for positions, so they go by name.
    return [None if np.isnan(code) else outcomes[int(code)] for code in codes.tolist()]


def observed_among(rounds: Rounds, own: Sequence[tuple[str, ...]]) -> list[str | None]:
    """Each round's outcome, spelt as it is among the round's own."""
    ids, labels = rounds.heads.coded(rounds.roles["observed"])
    meanings = [answer(label) or plain(label or "") for label in labels]
    spelt = {meaning: index for index, meaning in enumerate(meanings)}
    listed = {plain(name) for each in set(own) for name in each}
    codes = [np.nan if each in MISSING and each not in listed else spelt[each] for each in meanings]
    agreed = rounds.agreed(np.array(codes, float)[ids])
    found: list[str | None] = [None] * len(own)
    for round in np.flatnonzero(~np.isnan(agreed)).tolist():
        label, outcomes = str(labels[int(agreed[round])]), own[round]
        if label in outcomes:
            found[round] = label
        elif not np.isnan(position := positions([label], outcomes)[0]):
            found[round] = outcomes[int(position)]
        elif outcomes[1] == f"not {outcomes[0]}":
            found[round] = outcomes[answer(label) != "yes"]
        elif plain(label) not in MISSING:
            head = int(((rounds.ids == round) & ~np.isnan(np.array(codes))[ids]).argmax())
            error = unknown("observed outcome", label, outcomes)
            raise rounds.fault(head, f"{error} If it is real, give it a row, with probability 0.")
    return found


def outcomes_alone(rounds: Rounds) -> Forecasts:
    """A batch for a stream that says only what happened."""
    table, options = rounds.heads, rounds.heads.options
    seen = observed_labels(rounds, len(table)) or []
    are_labels = options.own_outcomes or not holds_numbers(table, rounds.roles["observed"])
    if options.outcomes:
        space = Space.of(options.outcomes)
    elif options.kind == "numbers" or not (are_labels or options.kind):
        space = Space()
    elif all(map(answer, seen)) and not options.own_outcomes:
        space = Space(YES_OR_NO)
    else:
        space = Space(tuple(seen) or YES_OR_NO)
    details = rounds.details()
    details["keys"] = keys_of(rounds)
    if details["keys"] is not None and "resolved" not in details and not options.time:
        # A lone date must not be taken for the origin of a round that looked further ahead.
        is_origin = headings.says_origin(rounds.roles["time"])
        details["keys"] |= {} if is_origin else {TARGET: details["time"]}
    notes = [f"Read the outcomes of {counted(len(rounds), 'round')}, and no forecasts."]
    return Forecasts.from_rows(
        [],
        [],
        [],
        observed(rounds, space),
        experts=[],
        space=space,
        notes=notes + table.notes,
        **details,
    )


def resolved_to_fractions(rounds: Rounds, space: Space) -> Array:
    """Which rounds of a yes or a no resolved to something in between, and so cannot be scored."""
    if space.width != 2 or not any(map(is_fraction, observed_labels(rounds) or [])):
        return np.zeros(len(rounds), bool)
    ids, labels = rounds.heads.coded(rounds.roles["observed"])
    return ~np.isnan(rounds.agreed(np.where(_fractions(labels, ids, space.outcomes), 1.0, np.nan)))


def _fractions(labels: Sequence[str | None], ids: Array, outcomes: Sequence[Hashable]) -> Array:
    """If most outcomes are fractions they are rates, which no yes or no can stand for."""
    found = np.array(list(map(is_fraction, labels)))[ids]
    is_rare = found.sum() <= np.array([answer(label) is not None for label in labels])[ids].sum()
    return np.asarray(found & (is_rare and {*map(answer, outcomes)} == {*YES_OR_NO}))


def _winners(rounds: Rounds, columns: list[str], outcomes: list[str]) -> Floats:
    """With a column of scores for each outcome, the highest wins."""
    if len(columns) != len(outcomes):
        raise MarketmixError("--observed takes one column, or one for each of the --outcomes.")
    scores = np.column_stack([numbers(rounds.heads, name) for name in columns])
    best = scores.max(axis=1)
    if (tied := (scores == best[:, None]).sum(axis=1) > 1).any():
        raise rounds.fault(int(tied.argmax()), f"{some(columns)} are tied, so no outcome won.")
    return np.where(np.isnan(best), np.nan, scores.argmax(axis=1))
