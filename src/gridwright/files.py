"""Reads and writes users' files, and reports what is wrong with them as input errors."""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from io import StringIO
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator
from pydantic_core import to_jsonable_python

from gridwright.errors import InputError, suggest

T = TypeVar("T")

MAX_FILE_MB = 256


class Settings(BaseModel):
    """Base class for settings that users write. An unknown key is an error that suggests the closest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return data


def user_path(path: str | Path) -> Path:
    """A path that a user gave, with `~` expanded. Every such path comes through here."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  Path.expanduser raises on a name such as ~draft.json


@contextmanager
def file_errors(path: object, action: str = "written", cure: str = "Choose another --out.") -> Iterator[None]:
    """Turns an `OSError` into the input error "PATH: cannot be ACTION (reason). CURE"."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be {action} ({error.strerror or error}). {cure}".rstrip()) from error


def read_bytes(path: Path) -> bytes:
    with file_errors(path, "read", "Check the path."):
        if path.stat().st_size > MAX_FILE_MB * 2**20:
            raise InputError(f"{path}: larger than the limit of {MAX_FILE_MB} MB.")
        return path.read_bytes()


def check_expanded_size(n_bytes: int, source: object) -> None:
    if n_bytes > MAX_FILE_MB * 2**20:
        raise InputError(f"{source}: expands to more than the limit of {MAX_FILE_MB} MB. Save the network by itself.")


def decode(content: bytes, source: object) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path)


def parse_json(text: str, source: object) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise InputError(f"{source}: the JSON is nested too deeply.") from error
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}.") from error


def read_json(path: Path, shape: type[T]) -> T:
    return validated(parse_json(read_text(path), path), shape, path)


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """The place ("PATH, line N") and the value of each line of a JSON Lines file. Blank lines are skipped."""
    # str.splitlines would also split at U+2028, which JSON allows inside a string.
    for number, line in enumerate(StringIO(read_text(path), newline=None), 1):
        if line.strip():
            where = f"{path}, line {number}"
            yield where, parse_json(line, where)


def read_json_lines(path: Path, shape: type[T]) -> list[T]:
    return [validated(value, shape, where) for where, value in json_lines(path)]


def validated(value: object, shape: type[T], source: object) -> T:
    try:
        return TypeAdapter(shape).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{source}: {describe(error)}") from error


def to_json(value: object) -> str:
    """Compact, strict JSON of plain data and records. NaN becomes null."""
    return json.dumps(to_jsonable_python(value, inf_nan_mode="null", fallback=str), separators=(",", ":"))


def describe(error: ValidationError) -> str:
    """The first few faults of a validation error on one line, each with its field."""
    faults = []
    for fault in error.errors(include_url=False)[:3]:
        field = ".".join(str(part) for part in fault["loc"])
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "literal_error" and isinstance(fault["input"], str):
            choices = re.findall("'([^']+)'", fault["ctx"]["expected"])
            message += "".join(f". Did you mean {each!r}?" for each in get_close_matches(fault["input"], choices, n=1))
        faults.append(f"{field}: {message}" if field else message)
    return "; ".join(faults)


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which then replaces `path` at once. After an error or a kill, `path` is as it was."""
    draft = path.with_name(f".{path.name}.gridwright-part")
    try:
        yield draft
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_whole(path: Path, text: str) -> None:
    with drafted(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def dotted(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings as one flat table, with names such as `limits.tokens`."""
    flat: dict[str, Any] = {}
    for name, value in tree.items():
        flat |= dotted(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def digest(value: object) -> str:
    """A short, stable hash of JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
