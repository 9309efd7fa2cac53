"""Models' metadata: what each team says of its model, and a file for a new model to fill in."""

import re
from pathlib import Path
from typing import Any

import yaml

from marketmix._errors import MarketmixError
from marketmix._io.hub.config import Hub, read_config

DEFAULT_MODEL = "marketmix-combined"
FOLDER = "model-metadata"
_MODEL_ID = re.compile(r"[A-Za-z0-9_]+-[A-Za-z0-9_]+")
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
MADE_HERE = "made with marketmix"
_METHODS = f"A combination of other models in this hub, {MADE_HERE}."


def metadata_file(folder: Path, model: str) -> Path | None:
    """A model's file in this folder, if it has one."""
    paths = (folder / f"{model}.{suffix}" for suffix in ("yml", "yaml"))
    return next((path for path in paths if path.is_file()), None)


def read_metadata(hub: Hub, model: str, notes: list[str]) -> dict[str, Any]:
    """A model's fields. A file that cannot be read gives none, and a note."""
    if (path := metadata_file(hub.folder / FOLDER, model)) is None:
        return {}
    try:
        fields = yaml.load(path.read_bytes().decode(errors="replace"), _LOADER)
    except (yaml.YAMLError, ValueError, RecursionError):
        fields = None
    if isinstance(fields, dict):
        return fields
    notes.append(f"Could not read the metadata in {path.name}.")
    return {}


def check_model_id(hub: Hub, model_id: str) -> None:
    """Refuse an id that hubValidations, or the hub's own schema, would."""
    if not _MODEL_ID.fullmatch(model_id):
        raise MarketmixError(
            f"A model id is team-model, each of letters, digits and _, not {model_id!r}."
        )
    rules = _properties(read_config(hub.folder, "model-metadata-schema"))
    for field, name in _names(model_id).items():
        rule = rules.get(field, {})
        if isinstance(most := rule.get("maxLength"), int) and len(name) > most:
            problem = f"may have at most {most} characters"
        elif not _fits(rule.get("pattern", ""), name):
            problem = f"must fit {rule['pattern']}"
        else:
            continue
        raise MarketmixError(
            f"In this hub a {field} {problem}, unlike {name!r}. Give another --model-id."
        )


def template(hub: Hub, model_id: str) -> str:
    """YAML with the fields that the hub requires. Those that only the team knows are empty."""
    schema = read_config(hub.folder, "model-metadata-schema")
    known = _names(model_id) | {"methods": _METHODS, "data_inputs": "The hub's model output."}
    flags = {"ensemble_of_models": True, "ensemble_of_hub_models": True}
    if not _properties(schema):
        names = ["team_name", "team_abbr", "model_name", "model_abbr", "methods", *flags]
        schema = {"properties": {name: {} for name in names}, "required": names}
    lines = ["# Fill in the empty fields. The hub's checks refuse the file until you have."]
    return "\n".join([*lines, *_lines(schema, known | flags)]) + "\n"


def _lines(schema: dict[str, Any], known: dict[str, Any]) -> list[str]:
    """YAML for the fields that are known or required, with those nested in them."""
    lines = []
    for name, rule in _properties(schema).items():
        if name in known and (name != "model_id" or "team_abbr" not in schema["properties"]):
            lines.append(yaml.safe_dump({name: known[name]}, width=1000).strip())
        elif name in (schema.get("required") or []):
            if comment := _comment(rule):
                lines.append(f"# {comment}")
            key = yaml.safe_dump({name: None}).removesuffix(" null\n")
            lines += [yaml.safe_dump({name: known[name]}).strip() if name in known else key]
            items = rule.get("items")
            inner = _lines(items, {}) if isinstance(items, dict) else []
            if inner:
                lines += ["  -", *(f"    {line}" for line in inner)]
            lines += [f"  {line}" for line in _lines(rule, known)]
    return lines


def _comment(rule: dict[str, Any]) -> str:
    """A field's description and the values that it may take, on one line."""
    sentences = []
    if description := str(rule.get("description", "")).rstrip(". "):
        sentences.append(f"{description}.")
    choices = rule.get("enum") or ([True, False] if rule.get("type") == "boolean" else [])
    if choices:
        sentences.append(f"One of {yaml.safe_dump(choices, default_flow_style=True)}")
    return " ".join(" ".join(sentences).split())


def _properties(schema: dict[str, Any]) -> dict[str, dict[str, Any]]:
    given = schema.get("properties")
    pairs = given.items() if isinstance(given, dict) else ()
    return {name: rule for name, rule in pairs if isinstance(rule, dict)}


def _names(model_id: str) -> dict[str, str]:
    team, _, model = model_id.partition("-")
    return {"team_abbr": team, "model_abbr": model, "model_id": model_id}


def _fits(pattern: Any, name: str) -> bool:
    try:
        return bool(re.search(pattern, name))
    except (re.error, TypeError):  # JSON Schema has patterns that Python lacks
        return True
