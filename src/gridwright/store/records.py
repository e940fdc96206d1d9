"""The stored form of an arm, a trace span and a journal entry. An episode's own record is `tasks.records.Outcome`."""

import base64
import json
import secrets
from typing import Any

from pydantic import BaseModel, ConfigDict

from gridwright.files import digest, to_json

SCHEMA_VERSION = "2"
_LONGEST_AXIS_VALUE = 40

Entry = dict[str, Any]  # in the journal: a model's reply or a tool's result


class Arm(BaseModel):
    """One combination of graph, model, tools, prompt and settings. Results are pooled only within an arm.

    Attributes:
        task: The task's name.
        data: The corpus's name.
        options: The task's options.
        graph: The graph's name.
        model: The model's label, or None if the graph asks no model.
        tools: The tool sets' names, or None if no role holds tools.
        prompt: The prompt variant, or None if the graph asks no model.
        no_llm: Whether it uses no language model.
        settings: Whatever else can change a result: the seed, the limits and the models' settings.
        stamps: The hashes and versions of what it was made from.
        axes: Its value of each swept setting that can affect it, such as `{"params.n": 3}`.
    """

    model_config = ConfigDict(frozen=True)

    task: str
    data: str
    options: dict[str, Any]
    graph: str
    model: str | None
    tools: str | None
    prompt: str | None
    no_llm: bool
    settings: dict[str, Any]
    stamps: dict[str, str]
    axes: dict[str, Any] = {}

    @property
    def key(self) -> str:
        """The arm's identity: a hash of everything but the model's label and `axes`, which repeat its settings.

        From version 2 it also omits the hash of the whole corpus, as each cell carries the hash of its own case.
        """
        corpus = {} if self.stamps.get("schema") == "1" else {"stamps": {"data"}}
        left_out: dict[str, Any] = {"model": True, "axes": True, **corpus}
        return digest(self.model_dump(exclude=left_out))

    @property
    def axis_labels(self) -> list[str]:
        """Its axes as a label shows them, such as `params.n=3`."""
        texts = {name: value if isinstance(value, str) else to_json(value) for name, value in self.axes.items()}
        return [f"{name}={_shortened(text)}" for name, text in texts.items()]

    def value_of(self, axis: str) -> Any:
        """Its setting for a sweep key, whether or not that was swept when it ran. None if it has no such setting."""
        if axis in self.axes:
            return self.axes[axis]
        model = next(iter(self.settings.get("models", {}).values()), None)
        value: Any = {**self.settings, "options": self.options, "model": model}
        for key in axis.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        return value


def _shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _LONGEST_AXIS_VALUE else f"{line[:_LONGEST_AXIS_VALUE]}..."


class Span(BaseModel):
    span_id: str
    parent_id: str | None
    trace_id: str
    name: str
    kind: str
    start_ns: int
    end_ns: int
    error: str | None
    attributes: dict[str, Any]
    events: list[dict[str, Any]]


def encode(entry: Entry) -> str:
    """JSON in which bytes are marked by a fresh random key, so that nothing a model writes can be taken for bytes."""
    bytes_key = secrets.token_hex(8)

    def unusual(value: object) -> object:
        return {bytes_key: base64.b64encode(value).decode()} if isinstance(value, bytes) else str(value)

    text = json.dumps(entry, ensure_ascii=False, default=unusual)
    # Half a surrogate pair, which a model can emit, could be neither stored nor sent back.
    return f"{bytes_key} {text}".encode(errors="replace").decode()


def decode(stored: str) -> Entry:
    bytes_key, _, text = stored.partition(" ")
    entry: Entry = json.loads(text, object_hook=lambda it: base64.b64decode(it[bytes_key]) if bytes_key in it else it)
    return entry
