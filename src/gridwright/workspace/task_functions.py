"""Calls the functions of a `SimpleTask` in a solver process.

A workspace file cannot be imported by name, so each call carries the file's text. A worker thus runs the very code that
was stamped, even on another machine or after the file has been edited.
"""

import inspect
import json
import math
import pickle
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from gridwright.cpu_clock import off_the_clock
from gridwright.errors import InputError
from gridwright.redaction import redacted
from gridwright.tasks.protocol import Check, Verdict
from gridwright.tasks.simple import SimpleTask
from gridwright.toolsets.origin import Origin

T = TypeVar("T")

# These come from the task's code or from the machine, whatever the model wrote.
_NOT_THE_PROPOSALS = (InputError, OSError, MemoryError, ImportError, NameError)
_OF_TYPES = (TypeError, AttributeError)  # a validated proposal causes these only by leaving a field empty


class TaskCode(NamedTuple):
    origin: Origin
    module: str
    text: str
    load_id: str  # new for each load, so that a worker keeps nothing that it read for an earlier one


class Situation(NamedTuple):
    """A case and the proposals applied to it, in a form that can key a cache."""

    code: TaskCode
    case: bytes  # pickled, so that each call gets a copy of its own
    applied: tuple[str, ...] = ()  # as JSON


class Refusal(NamedTuple):
    """What a check or a verdict raised on a proposal."""

    reason: str  # for the agent
    fault: str  # for the user, with the file and the line
    is_meant: bool  # a ValueError, which is how a task refuses a proposal


def call(job: Callable[..., T], situation: Situation, *args: Any) -> T:
    """Runs a method of `Functions`. An error in the task's code names its file and line."""
    try:
        module, task = _load(situation.code)
        sys.modules[module.__name__] = module  # a case may hold instances of the file's own classes
        return job(Functions(task, situation), *args)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(redacted(situation.code.origin.blame(error))) from error


@dataclass(frozen=True)
class Functions:
    """A task's functions on one situation. Proposals come and go as JSON."""

    task: SimpleTask
    situation: Situation

    def briefing(self) -> tuple[str, str]:
        return self._text("rules"), self._text("brief")

    def view(self) -> tuple[str, list[str]]:
        """The state's text, and the candidates that the prompt lists."""
        return self._text("state"), self._candidates()[: self.task.n_listed] if self.task.n_listed else []

    def candidates(self, scored: bool) -> list[tuple[str, float | None]]:
        if not (scored and self.task.score):
            return [(each, None) for each in self._candidates()]
        scores = {each: self.score(each) for each in self._candidates()}
        return [(each, scores[each]) for each in sorted(scores, key=lambda each: -scores[each])]

    def score(self, *proposals: str) -> float:
        assert self.task.score
        if not math.isfinite(score := float(self._call(self.task.score, more=proposals))):
            raise self._wrong("score", score, "a finite number")
        return score

    def check(self, proposal: str) -> Check | Refusal:
        found = self._judge(self.task.check, proposal) if self.task.check else None
        if isinstance(found, Refusal):
            return found
        if isinstance(found, Check):
            return Check(bool(found.valid), found.reason, bool(found.fails), plain(found.report))
        if not isinstance(found, str | None):
            raise self._wrong("check", found, "a gridwright.Check, a reason to refuse the proposal, or None")
        return Check(not found, found or "")

    def verdict(self, proposal: str) -> Verdict | Refusal:
        found = self._judge(self.task.verdict, proposal)
        if isinstance(found, Refusal):
            return found
        if isinstance(found, Verdict):
            success, applied = self._flag(found.success), self._flag(found.applied)
            return replace(found, success=success, applied=applied, measures=plain(found.measures))
        # A right answer is applied. A wrong one changes nothing, and so is ruled out.
        return Verdict("RIGHT", success=True, applied=True) if self._flag(found) else Verdict("WRONG")

    def _flag(self, value: Any) -> bool:
        """Only a true bool, or numpy's, can make a success: a message or a tuple is truthy too."""
        if not isinstance(flag := value.tolist() if hasattr(value, "tolist") else value, bool):
            raise self._wrong("verdict", value, "True, False, or a gridwright.Verdict whose flags are True or False")
        return flag

    def _judge(self, function: Callable[..., Any], proposal: str) -> Any:
        """A proposal that makes the solver raise has failed. It must not take its episode out of the score."""
        try:
            return self._call(function, self.task.proposal.model_validate_json(proposal))
        except _NOT_THE_PROPOSALS:
            raise
        except Exception as error:
            if isinstance(error, _OF_TYPES) and None not in json.loads(proposal).values():
                raise
            is_meant = type(error) is ValueError
            # Any other message was not written for the agent, and could quote the label.
            reason = str(error) if is_meant else f"it could not be judged ({type(error).__name__})"
            return Refusal(reason, redacted(self.situation.code.origin.blame(error)), is_meant)

    def _candidates(self) -> list[str]:
        found = proposals_in(self._call(self.task.candidates), self.task.proposal) if self.task.candidates else []
        return list(dict.fromkeys(map(as_json, found)))

    def _text(self, part: str) -> str:
        if isinstance(source := getattr(self.task, part), str):
            return template(source).render(pickle.loads(self.situation.case), applied=self._applied())
        if not isinstance(text := self._call(source), str):
            raise self._wrong(part, text, "text")
        return text

    def _call(self, function: Callable[..., Any], *args: Any, more: Sequence[str] = ()) -> Any:
        named = {"applied": self._applied(*more)} if takes_applied(function) else {}
        return function(pickle.loads(self.situation.case), *args, **named)

    def _applied(self, *more: str) -> list[BaseModel]:
        return [self.task.proposal.model_validate_json(each) for each in (*self.situation.applied, *more)]

    def _wrong(self, part: str, value: object, expected: str) -> InputError:
        place = place_of(getattr(self.task, part), self.situation.code.origin)
        return InputError(f"{place}: {part} gave {value!r:.60}. It must give {expected}.")


def as_json(proposal: BaseModel) -> str:
    return proposal.model_dump_json(by_alias=True)


def proposals_in(value: Any, proposal_type: type[BaseModel]) -> list[Any]:
    """One proposal or several, each as a model or a dict."""
    is_many = isinstance(value, Iterable) and not isinstance(value, BaseModel | Mapping | str)
    return [proposal_type.model_validate(each) for each in (value if is_many else [value])]


def plain(value: Any) -> Any:
    """The value as JSON data. It may hold numpy's numbers and arrays, sets, and records."""
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, set | frozenset):
        return plain(sorted(value, key=repr))
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return plain(value.tolist()) if hasattr(value, "tolist") else to_jsonable_python(value, fallback=_as_list)


def _as_list(array: Any) -> Any:
    if not hasattr(array, "tolist"):
        raise TypeError(f"a {type(array).__name__} is not plain data")
    return array.tolist()


def place_of(function: object, origin: Origin) -> str:
    """Where a function of the task's is defined."""
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else origin.definition


@lru_cache(256)
def takes_applied(function: Callable[..., Any]) -> bool:
    return "applied" in inspect.signature(function).parameters


@cache
def template(text: str) -> Template:
    jinja = ImmutableSandboxedEnvironment(undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    return jinja.from_string(inspect.cleandoc(text))


@lru_cache(8)
def _load(code: TaskCode) -> tuple[ModuleType, SimpleTask]:
    module = sys.modules[code.module] = ModuleType(code.module)
    module.__file__ = str(code.origin.home)
    with off_the_clock():
        exec(compile(code.text, module.__file__, "exec"), vars(module))
    return module, next(value for value in vars(module).values() if isinstance(value, SimpleTask))
