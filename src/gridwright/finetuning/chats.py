"""A folder of chats: `train.jsonl` and `held_out.jsonl`, with one `{"messages": [...]}` a line, and `chats.json`."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, Json, model_validator

from gridwright.errors import InputError
from gridwright.files import Settings, decode, file_errors, parse_json, read_json, validated, write_whole

FORMAT_VERSION: Final = 2
HEADER_FILE, TRAIN_FILE, HELD_OUT_FILE = "chats.json", "train.jsonl", "held_out.jsonl"


@dataclass(frozen=True)
class ExportedChats:
    """What `export_chats` wrote.

    Attributes:
        folder: Where the chats are.
        train: How many there are to train on.
        held_out: How many are held out.
        without_code: Of a corpus: the samples that were left out, as the task has no answer for them.
        in_benchmark: Of a corpus: the samples that were left out, as the shipped corpus has them.
        held_out_cases: Of a run: the cases to score the tuned model on, whether or not they have chats.
    """

    folder: Path
    train: int
    held_out: int
    without_code: int = 0
    in_benchmark: int = 0
    held_out_cases: Sequence[str] = ()


class ChatsHeader(Settings):
    format_version: Literal[1, 2]  # 2 added tools, their calls and results, and weights
    recipe: dict[str, Any] = {}  # the export's arguments
    held_out_cases: Sequence[str] = ()


class Function(Settings):
    name: str
    arguments: dict[str, Any] | Json[dict[str, Any]]  # chat templates take an object, and OpenAI's files have text


class ToolCall(Settings):
    id: str | None = None
    type: Literal["function"] = "function"
    function: Function


class Message(Settings):
    role: Literal["system", "user", "assistant", "tool"]
    content: Annotated[str, BeforeValidator(lambda text: "" if text is None else text)] = ""
    tool_calls: list[ToolCall] | None = None
    tool_call_id: str | None = None  # of a tool's result
    name: str | None = None  # of the tool that gave it
    weight: Literal[0, 1] | None = None  # 0 marks an assistant's message that is context, and is not to be learnt

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.content or self.tool_calls):
            raise ValueError("a message needs content or tool_calls")
        return self

    @property
    def is_learnt(self) -> bool:
        return self.role == "assistant" and self.weight != 0


class Chat(BaseModel):
    """A conversation in TRL's format. Dump it with `exclude_none=True`, as chat templates look for keys."""

    messages: list[Message] = Field(min_length=2)
    tools: list[dict[str, Any]] | None = None  # in OpenAI's format
    origin: dict[str, str] | None = None  # of a run's chat: its episode, case and role

    @model_validator(mode="after")
    def _ends_with_an_answer(self) -> Self:
        if not self.messages[-1].is_learnt:
            raise ValueError("messages: the last must be the assistant's, with no weight of 0, as it is to be learnt")
        return self


def write_chats(
    folder: Path,
    recipe: dict[str, Any],
    train: Iterable[Chat],
    held_out: Iterable[Chat],
    held_out_cases: Sequence[str] = (),
) -> tuple[int, int]:
    """Returns how many chats each side has. The header comes last, so a folder that has one is whole."""
    header = ChatsHeader(format_version=FORMAT_VERSION, recipe=recipe, held_out_cases=held_out_cases)
    with file_errors(folder):
        counts = _write(folder / TRAIN_FILE, train), _write(folder / HELD_OUT_FILE, held_out)
        write_whole(folder / HEADER_FILE, header.model_dump_json(indent=2) + "\n")
    return counts


def _write(path: Path, chats: Iterable[Chat]) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for chat in chats:
            file.write(json.dumps(chat.model_dump(exclude_none=True)) + "\n")
            count += 1
    return count


def read_chats(folder: Path) -> tuple[list[Chat], list[Chat]]:
    """Those to train on, and those held out."""
    for name in (HEADER_FILE, TRAIN_FILE, HELD_OUT_FILE):
        if not (folder / name).is_file():
            raise InputError(f"{folder}: has no {name}. Give a folder that `gridwright export-chats` wrote.")
    read_json(folder / HEADER_FILE, ChatsHeader)
    return _read(folder / TRAIN_FILE), _read(folder / HELD_OUT_FILE)


def _read(path: Path) -> list[Chat]:
    """A line at a time: each chat repeats the brief, so the file may be larger than any that we read whole."""
    with path.open("rb") as file:
        lines = ((f"{path}, line {number}", line) for number, line in enumerate(file, 1) if line.strip())
        chats = [validated(parse_json(decode(line, where), where), Chat, where) for where, line in lines]
    if not chats:
        raise InputError(f"{path}: holds no chat. Export the chats again.")
    return chats
