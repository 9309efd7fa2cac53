"""Which of a hub's models are its own, and so which are pooled."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import attrs

from marketmix._errors import MarketmixError
from marketmix._io.cells.options import Options, matching
from marketmix._io.cells.table import some
from marketmix._io.hub.config import Hub
from marketmix._io.hub.metadata import DEFAULT_MODEL, MADE_HERE, read_metadata
from marketmix._io.hub.targets import Target
from marketmix._io.tables.pool import Pool

_COMMON_WORDS = {"the", "forecast", "forecasts", "forecasting", "hub", "models", "team"}


@attrs.frozen
class Model:
    """A model's id, and the fields of its metadata."""

    name: str
    fields: dict[str, Any]

    @property
    def team(self) -> str:
        return self.name.partition("-")[0]

    @property
    def designation(self) -> str:
        return self.text("team_model_designation")

    def text(self, field: str) -> str:
        given = self.fields.get(field)
        return str(given).strip().casefold() if isinstance(given, str | bool) else ""

    @property
    def is_stated_ensemble(self) -> bool:
        """Whether its metadata say that it combines the hub's models."""
        return self.text("ensemble_of_hub_models") == "true" or self.designation == "ensemble"

    @property
    def may_be_ensemble(self) -> bool:
        """Whether its metadata say that it is one or, if they do not say, its name does."""
        if self.text("ensemble_of_hub_models") or self.designation in ("primary", "secondary"):
            return self.is_stated_ensemble
        return self.is_stated_ensemble or self.is_called_ensemble

    @property
    def is_called_ensemble(self) -> bool:
        return bool(re.search(r"-(hub_?)?ens(emble|$|_)", self.name, re.IGNORECASE))

    @property
    def is_baseline(self) -> bool:
        return self.designation == "baseline" or "baseline" in self.name.casefold()

    def is_designated(self, target: Target | None = None) -> bool:
        """Whether its team entered it for the hub's ensemble."""
        if not self.text("designated_model"):
            return self.designation in ("primary", "secondary")
        only = self.fields.get("designated_targets") or []
        only = only if isinstance(only, list) else [only]
        names = [target.name, *itertools.chain(*target.keys.values())] if target else []
        applies = not only or not target or any(name in only for name in names)
        return self.text("designated_model") == "true" and applies


class Models:
    """The models that have files. `own` are the hub's, and `possibly_own` may be."""

    def __init__(self, hub: Hub, names: list[str], options: Options) -> None:
        self.options, self.notes = options, list[str]()
        self.models = [Model(name, read_metadata(hub, name, self.notes)) for name in names]
        output = options.model_id or DEFAULT_MODEL  # a hub may be making its own ensemble
        everyone = [*self.models, Model(output, read_metadata(hub, output, []))]
        teams, evidence = _hub_teams(hub, everyone, options)
        if not options.hub_team and (more := _teams_named_as_hub(hub, everyone) - teams):
            teams, evidence = teams | more, evidence or "which goes by the hub's name"
        # Those who run a hub may also compete in it, with models that they designate.
        own = [
            each
            for each in everyone
            if each.team in teams
            and (each.may_be_ensemble or each.is_baseline or not each.is_designated())
        ]
        self.own, self.possibly_own = [each for each in own if each.name != output], list[Model]()
        if teams:
            self.notes.append(f"The hub's own team is {some(sorted(teams))}, {evidence}.")
        if not options.hub_team and not any(each.may_be_ensemble for each in own):
            self.possibly_own = _ensembles_with_baselines(self.models)
        if self.possibly_own and not options.experts:
            self.notes.append(
                "Nothing says which ensemble is the hub's own, so none of "
                f"{some([each.name for each in self.possibly_own])} is pooled. Which team runs the "
                "hub? Name it with --hub-team."
            )
        elif not teams and not self.possibly_own:
            self.notes.append("No model seems to be the hub's own; --hub-team names its team.")

    def pool(self, target: Target, notes: list[str]) -> Pool:
        """Who is pooled for this target, and who is only scored."""
        options, names = self.options, [each.name for each in self.models]
        unpooled = {each.name: each for each in (*self.own, *self.possibly_own)}
        usual = [name for name in names if name not in unpooled]
        usual = usual or [name for name in names if not unpooled[name].may_be_ensemble]
        # They are made of the other models, and most likely are the user's own submissions.
        combinations = [each.name for each in self.models if MADE_HERE in each.text("methods")]
        pool = Pool.choose(names, options, [name for name in usual if name not in combinations])
        if earlier := [name for name in combinations if name not in pool.names]:
            notes.append(f"Left out as {MADE_HERE}: {some(earlier)}.")
        unscored = {*pool.experts, *matching("expert", options.exclude, names, options.partial)}
        if options.designated:
            pool = self._designated(pool, target, notes)
        ensembles = [
            name
            for name, each in unpooled.items()
            if (each.may_be_ensemble or each.is_called_ensemble) and name not in unscored
        ]
        main = [name for name in ensembles if name.partition("-")[2].casefold() == "ensemble"]
        pool = attrs.evolve(pool, benchmarks=pool.benchmarks or main or ensembles)
        if left_out := [each.name for each in self.own if each.name not in pool.names]:
            notes.append(f"Left out the hub's own {some(left_out)}.")
        if pool.left_out:
            notes.append(f"Left out {some(pool.left_out)}.")
        return pool

    def _designated(self, pool: Pool, target: Target, notes: list[str]) -> Pool:
        if not any(each.is_designated() for each in self.models):
            raise MarketmixError(
                "No model's metadata have designated_model: true, so --designated leaves none."
            )
        entered = {each.name for each in self.models if each.is_designated(target)}
        if others := [name for name in pool.experts if name not in entered]:
            notes.append(f"Left out as not designated: {some(others)}.")
        return attrs.evolve(pool, experts=[name for name in pool.experts if name in entered])


def _ensembles_with_baselines(models: list[Model]) -> list[Model]:
    """The models that may be ensembles of the hub's models, and their teams' baselines."""
    teams = {each.team for each in models if each.may_be_ensemble}
    return [
        each for each in models if each.may_be_ensemble or (each.is_baseline and each.team in teams)
    ]


def _hub_teams(hub: Hub, models: list[Model], options: Options) -> tuple[set[str], str]:
    """The teams that run the hub, and how that is known."""
    if options.hub_team:
        teams = sorted({each.team for each in models})
        return set(matching("team", options.hub_team, teams)), "as --hub-team says"
    listed = hub.admin.get("hub_models")  # schema version 2
    if isinstance(listed, list):
        stated = [each.get("team_abbr") for each in listed if isinstance(each, dict)]
        if found := {each.team for each in models if each.team in stated}:
            return found, "as admin.json lists its models"
    if found := {each.team for each in models if each.designation in ("ensemble", "baseline")}:
        return found, "by team_model_designation in the metadata"
    repository = hub.admin.get("repository")
    address = repository.get("name") if isinstance(repository, dict) else None
    address = str(address or hub.admin.get("repository_url") or "").rstrip("/").rpartition("/")[2]
    names = [hub.admin.get("name"), hub.admin.get("maintainer"), address]
    titles = list(map(_words, names if hub.admin else [hub.folder.resolve().name]))
    # To be named is not enough: a guest may be called after the disease, or after the host.
    for candidates in (
        [each for each in models if each.is_stated_ensemble],
        [each for each in models if each.may_be_ensemble],
        [each for each in models if each.is_baseline],
    ):
        for is_named in (_is_title, _is_in_title):
            if found := {each.team for each in candidates if is_named(each, titles)}:
                return found, f"which {'admin.json' if hub.admin else 'its folder'} names"
    return set(), ""


def _teams_named_as_hub(hub: Hub, models: list[Model]) -> set[str]:
    """The teams that are called Hub, or whose name has just the words of the hub's own."""
    title = {*_words(hub.admin.get("name"))}
    return {
        each.team
        for each in models
        if each.team.casefold() == "hub" or (title and {*_words(each.text("team_name"))} == title)
    }


def _is_title(model: Model, titles: list[list[str]]) -> bool:
    """Whether the team goes by the hub's name or its maintainer's, as RSVHub does."""
    names = (model.team, model.text("team_name"))
    cores = {_without_common_words(_words(name)).removesuffix("hub") for name in names} - {""}
    return any(_without_common_words(title).removesuffix("hub") in cores for title in titles)


def _is_in_title(model: Model, titles: list[list[str]]) -> bool:
    """Whether some words in a row spell the team's name, as those of US CDC FluSight do."""
    team = "".join(_words(model.team))
    return any(
        "".join(title[first:last]) in (team, team.removesuffix("hub"))
        for title in titles
        for last in range(len(title) + 1)
        for first in range(last)
    )


def _words(text: object) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold()) if isinstance(text, str) else []


def _without_common_words(words: Iterable[str]) -> str:
    return "".join(word for word in words if word not in _COMMON_WORDS)
