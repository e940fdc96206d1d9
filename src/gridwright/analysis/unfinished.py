"""What can be said of an episode that has no outcome: it is running, was stopped, or has not started."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gridwright.analysis.text import counted
from gridwright.analysis.trace import Node, Said, said_in, step_of
from gridwright.store import conventions as keys
from gridwright.store.records import Span
from gridwright.store.store import Store, StoredEpisode


class Unfinished(NamedTuple):
    """Where an episode with no outcome stands."""

    is_running: bool
    why: str
    replies: Sequence[Said]  # if it has paid for replies and has no trace, as store version 1 left it


def unfinished(store: Store, episode: StoredEpisode, spans: Sequence[Span]) -> Unfinished | None:
    if episode.outcome:
        return None
    state, is_started = store.state(), episode.started or bool(spans)
    if state.running and is_started and not (episode.pending_because or episode.removed):
        return Unfinished(True, f"This episode is running. {state.waiting or ''}".strip(), [])
    replies = [] if spans else [call.entry["reply"] for call in store.calls(episode.id) if "reply" in call.entry]
    reason = None if episode.removed else episode.pending_because or state.stopped
    why = "This episode was started, and is left pending" if is_started else "This episode has not been run yet"
    why += f": {reason}" if reason else "."
    if episode.removed:
        why += " The latest plan no longer holds it, so it will not be run."
    if replies:
        why += " The run holds its replies, and not what the model was sent."
    return Unfinished(False, why, [said for reply in replies for said in _stored_reply(reply)])


def _stored_reply(reply: Mapping[str, Any]) -> Iterator[Said]:
    from langchain_core.messages import AIMessage  # slow to import, and seldom needed here

    from gridwright.llm.history import message_json

    return said_in("assistant", json.loads(message_json(AIMessage(**reply)))["parts"])


def progress(nodes: Sequence[Node]) -> str:
    """What an episode that has not finished has done so far."""
    replies = sum(keys.OUTPUT_MESSAGES in node.span.attributes for node in nodes)
    return f"{counted(sum(step_of(node) is not None for node in nodes), 'step')} and {counted(replies, 'model call')}"
