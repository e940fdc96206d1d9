"""The model setting `json_schema`: which JSON Schema a plain-text answer is held to, and how such a reply is read."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from gridwright.llm.binding import Model
from gridwright.llm.providers.answer_schemas import dialect_of, schema_options
from gridwright.tasks.protocol import HasReplySchema, Task

_PLAN = "proposals"

Parse = Callable[[str], Sequence[Any]]


@dataclass(frozen=True)
class AnswerSchema:
    """The schema that one role's replies are held to."""

    options: dict[str, Any]  # for each of the role's calls
    proposal_type: type[BaseModel] | None  # None if the schema is the task's own, whose replies its `parse` reads
    is_plan: bool

    def read(self, parse: Parse, text: str) -> Sequence[Any]:
        """The proposals in a reply. One that is not bare JSON, as a server may ignore the schema, goes to `parse`."""
        try:
            value = json.loads(text)
        except ValueError:
            return parse(text)
        if not (self.proposal_type and isinstance(value, dict)) or (self.is_plan and _PLAN not in value):
            return parse(text)
        return [self.proposal_type.model_validate(each) for each in (value[_PLAN] if self.is_plan else [value])]


def answer_schema(task: Task, model: Model) -> AnswerSchema:
    """The task's own schema if it has one. Otherwise that of a proposal, or with several slots of a list of them.

    Raises InputError if the model's server cannot enforce it.
    """
    if isinstance(task, HasReplySchema) and (own := task.reply_schema(exact=dialect_of(model) == "grammar")):
        return AnswerSchema(schema_options(model, own, null_is_absent=True), None, is_plan=False)
    schema = task.proposal_type.model_json_schema()
    if is_plan := task.slots > 1 or "properties" not in schema:  # providers want an object at the top
        definitions = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
        plan = {"type": "array", "items": schema, "minItems": 1, "maxItems": task.slots}
        schema = {"type": "object", "properties": {_PLAN: plan}, "required": [_PLAN], **definitions}
    return AnswerSchema(schema_options(model, schema, null_is_absent=False), task.proposal_type, is_plan)
