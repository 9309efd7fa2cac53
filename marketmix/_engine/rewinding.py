"""Fresh rule states for one series after another, without paying to bind each."""

from collections.abc import Iterator

from marketmix._compiled.checkpoint import Checkpoint, everything_in
from marketmix._compiled.struct import reachable
from marketmix._contracts.rule import Game, Rule, RuleState


def fresh_states(rule: Rule, game: Game) -> Iterator[RuleState]:
    """States before their first round. Taking the next one may reset the last."""
    yield rule.bind(game)  # most replays have one series, and so need no copy to rewind to
    state = rule.bind(game)
    if any(
        isinstance(part, RuleState) and not part._layout.is_compiled for part in reachable(state)
    ):
        while True:  # what Python methods keep may be anywhere
            yield state
            state = rule.bind(game)
    opening = Checkpoint(*everything_in(state))
    while True:
        yield state
        opening.restore()
