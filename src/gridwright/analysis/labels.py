"""What tables and pages call an arm and a case."""

from collections.abc import Collection, Mapping
from typing import Any

from gridwright.files import dotted
from gridwright.store.records import Arm
from gridwright.store.store import EpisodeSummary, Store, StoredEpisode
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.tables import grouped

NO_LLM = "(no LLM)"
REPLACED = "(replaced)"
_LONGEST_VALUE = 16


def label_arms(arms: Mapping[str, Arm], replaced: Collection[str] = ()) -> dict[str, str]:
    """A distinct label for each arm, by key. `replaced` has the keys of the arms that an edit has replaced."""
    corpora = _corpus_names({arm.data for arm in arms.values()})
    labels = {}
    for (name, is_replaced), keys in grouped(arms, lambda key: (_name(arms[key], corpora), key in replaced)).items():
        inputs = [_inputs(arms[key]) for key in keys]
        names = dict.fromkeys(name for each in inputs for name in each)
        differing = [name for name in names if len({str(each.get(name)) for each in inputs}) > 1][:2]
        marks = [", ".join(f"{name} {str(each.get(name))[:_LONGEST_VALUE]}" for name in differing) for each in inputs]
        if len(set(marks)) < len(marks):
            marks = [f"arm {key[:6]}" for key in keys]
        for key, mark in zip(keys, marks, strict=True):
            words = name, mark and f"[{mark}]", NO_LLM * arms[key].no_llm, REPLACED * is_replaced
            labels[key] = " ".join(filter(None, words))
    return {key: labels[key] for key in arms}


def labels_in(store: Store) -> dict[str, str]:
    return label_arms(store.arms(), store.replacements())


def marked_case(episode: EpisodeSummary | StoredEpisode) -> str:
    """An episode's case id, marked if it is flagged or replaced and so left out of the rates."""
    marks = ["flagged"] * (FLAGGED in episode.tags) + ["replaced"] * episode.replaced
    return f"{episode.case} ({', '.join(marks)})" if marks else episode.case


def _corpus_names(names: Collection[str]) -> dict[str, str]:
    """Each corpus's name in labels: nothing if there is only one, and its first word if that is enough."""
    short = {name: name.partition("-")[0] for name in names if len(names) > 1}
    return short if len(set(short.values())) == len(short) else {name: name for name in names}


def _name(arm: Arm, corpora: Mapping[str, str]) -> str:
    prompt = None if arm.prompt == "default" else arm.prompt
    graph = None if (arm.model or "").startswith("mcp:") else arm.graph  # an outside agent brings its own
    made = ["rescored"] * ("rescored" in arm.settings)
    if fork := arm.settings.get("fork"):
        given = " with a given proposal" * (fork.get("proposal") is not None)
        made.append(f"fork of {fork['episode'][:8]} at slot {fork['slot']}{given}")
    return " · ".join(
        filter(None, [corpora.get(arm.data), graph, arm.model, arm.tools, prompt, *arm.axis_labels, *made])
    )


def _inputs(arm: Arm) -> dict[str, Any]:
    """All that can tell two arms apart. A setting goes by the last part of its dotted name."""
    settings = {name.rpartition(".")[2]: value for name, value in dotted(arm.options | arm.settings).items()}
    return {"task": arm.task} | settings | arm.stamps
