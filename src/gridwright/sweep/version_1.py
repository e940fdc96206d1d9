"""Tells a user's edit from an upgrade, for an arm that was stored at version 1.

Such an arm has one hash over the user's files and the built-in ones together. `version_1.json` holds the built-in
side as it was then, so the hash can be worked out again with the user's files as they are today.
"""

import ast
import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, meta

from gridwright.files import digest, read_text
from gridwright.store.records import Arm
from gridwright.sweep.campaign import Campaign
from gridwright.sweep.plan import PlannedArm
from gridwright.sweep.tool_sets import ServedToolSet
from gridwright.workspace.finder import BUILT_IN
from gridwright.workspace.loading import Loaded

_MODEL_SETTINGS = ("name", "temperature", "reasoning", "extra_body", "json_schema")


def is_version_1(arm: Arm) -> bool:
    return arm.stamps.get("schema") == "1"


def same_settings(old: Arm, old_campaign: Mapping[str, Any], arm: Arm, campaign: Campaign) -> bool:
    """Whether the models and options are as the user set them. Changed defaults and new options do not count."""

    def models(of: Arm, entries: Iterable[Mapping[str, Any]]) -> set[str]:
        specs = (spec for entry in entries for spec in (entry, *entry.get("roles", {}).values()))
        stated = {(spec["name"], spec.get("max_tokens")) for spec in specs}
        found = set()
        for model in of.settings.get("models", {}).values():
            limit = model.get("max_tokens")
            found.add(digest([*map(model.get, _MODEL_SETTINGS), limit if (model["name"], limit) in stated else None]))
        return found

    same_models = models(old, old_campaign.get("models", ())) == models(arm, campaign.model_dump()["models"])
    return same_models and all(arm.options.get(name) == value for name, value in old.options.items())


def edits(old: Arm, planned: PlannedArm) -> list[str]:
    """The stamps that differ because the user's own files have changed."""
    stamps = {}
    if not all(part.built_in for part in planned.parts):
        stamps["graph"] = digest([_digest(part) for part in planned.parts])
    if not all(isinstance(each, Loaded) and each.built_in for each in planned.tool_sets):
        stamps["tools"] = digest([_digest(each) for each in planned.tool_sets])
    if planned.templates and (prompts := _prompt_stamp(planned.templates.folders, planned.parts[0].part.roles)):
        stamps["prompts"] = prompts
    if "task" in planned.arm.stamps:
        stamps["actions"] = planned.arm.stamps["actions"]
    return [f"the {name} stamp" for name, value in stamps.items() if old.stamps.get(name) != value]


@cache
def _built_in() -> dict[str, str]:
    """By path: the hash of each part, and the text of each template."""
    return dict(json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8")))


def _digest(part: Loaded[Any] | ServedToolSet) -> str | None:
    if isinstance(part, ServedToolSet):
        return part.stamp
    if part.built_in:
        return _built_in().get(part.path.relative_to(BUILT_IN).as_posix())
    return digest(" ".join(filter(None, [part.version, ast.unparse(part.tree)])))


def _prompt_stamp(folders: Iterable[Path], roles: Iterable[str]) -> str | None:
    """The prompt stamp as version 1 computed it, or None if every template is built in."""
    own = []

    def text_of(name: str) -> str | None:
        for path in (folder / name for folder in folders):
            if path.is_relative_to(BUILT_IN / "prompts"):
                if (text := _built_in().get(path.relative_to(BUILT_IN).as_posix())) is not None:
                    return text
            elif path.is_file():
                own.append(path)
                return read_text(path).replace("\r\n", "\n")
        return None

    texts: dict[str, str | None] = {}
    waiting = ["brief.j2", "notices.j2", *(f"{role}.j2" if text_of(f"{role}.j2") else "any_role.j2" for role in roles)]
    while waiting:
        if (name := waiting.pop()) not in texts:
            texts[name] = text_of(name)
            waiting += filter(None, meta.find_referenced_templates(Environment().parse(texts[name] or "")))
    return digest(texts) if own else None
