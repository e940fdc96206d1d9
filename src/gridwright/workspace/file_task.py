"""Makes a whole `Task` of the `SimpleTask` in a workspace's `tasks/` file."""

import inspect
import logging
import os
import pickle
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, create_model

from gridwright.errors import InputError
from gridwright.files import Settings, describe, digest, read_text, user_path, validated
from gridwright.tasks.protocol import INVALID_ACTION, Candidate, Case, Check, Compute, Verdict
from gridwright.tasks.replies import json_values
from gridwright.tasks.simple import LABEL, TAGS, SimpleTask
from gridwright.workspace.loading import Loaded, blaming, module_name
from gridwright.workspace.sources import file_digest
from gridwright.workspace.task_functions import (
    Functions,
    Refusal,
    Situation,
    TaskCode,
    as_json,
    call,
    place_of,
    plain,
    proposals_in,
    takes_applied,
)

MAX_SLOTS = 1000
# The arguments that each function is called with. Those that run on a state may also ask for `applied`.
_ARGUMENTS = {
    "brief": ["case"],
    "rules": ["case"],
    "state": ["case"],
    "verdict": ["case", "proposal"],
    "check": ["case", "proposal"],
    "candidates": ["case"],
    "score": ["case"],
    "reference": ["case"],
    "parse": ["text"],
}


@dataclass(frozen=True)
class FileState:
    """What roles, templates and tools see of an episode. It holds no label."""

    compute: Compute
    proposal_type: type[BaseModel]
    lists_candidates: bool
    _situation: Situation = field(repr=False)
    _has_check: bool = field(repr=False)
    rules: str = ""
    brief: str = ""
    text: str = ""
    listed: Sequence[Any] = ()  # the candidates that the prompt shows

    @property
    def case(self) -> dict[str, Any]:
        return dict(pickle.loads(self._situation.case))

    @property
    def applied(self) -> list[Any]:
        return [self.proposal_type.model_validate_json(each) for each in self._situation.applied]

    @property
    def proposal_schema(self) -> dict[str, Any]:
        return self.proposal_type.model_json_schema()

    async def check(self, proposal: Any) -> Check:
        try:
            text = as_json(self.proposal_type.model_validate(proposal))
        except ValidationError as error:
            return Check(valid=False, reason=describe(error))
        found = await self.compute(call, Functions.check, self._situation, text) if self._has_check else Check(True)
        return Check(valid=False, reason=_reason(found)) if isinstance(found, Refusal) else found

    async def candidates(self, *, scored: bool = True) -> list[Candidate]:
        found = await self.compute(call, Functions.candidates, self._situation, scored)
        return [Candidate(self.proposal_type.model_validate_json(each), score) for each, score in found]


@dataclass
class FileAttempt:
    state: FileState
    _labelled_case: bytes
    _has_view: bool  # whether a prompt shows anything that changes with the state
    _measures: Mapping[str, Any] = field(default_factory=dict)

    async def submit(self, proposal: Any) -> Verdict:
        if not (check := await self.state.check(proposal)).valid:
            return Verdict(INVALID_ACTION, detail=check.reason)
        before, text = self.state._situation, as_json(proposal)
        labelled = before._replace(case=self._labelled_case)
        verdict: Verdict | Refusal = await self.state.compute(call, Functions.verdict, labelled, text)
        if isinstance(verdict, Refusal):
            return Verdict(INVALID_ACTION, detail=_reason(verdict))
        self._measures = verdict.measures or self._measures
        if verdict.applied:
            await self.move_to(before._replace(applied=(*before.applied, text)))
        return verdict

    async def move_to(self, situation: Situation) -> None:
        text, listed = await self.state.compute(call, Functions.view, situation) if self._has_view else ("", [])
        proposals = [self.state.proposal_type.model_validate_json(each) for each in listed]
        self.state = replace(self.state, text=text, listed=proposals, _situation=situation)

    def copy_for_search(self) -> "FileAttempt":
        """An attempt that goes on from here by itself. The state is frozen, so the two can share it."""
        return replace(self)

    async def conclude(self) -> Mapping[str, Any]:
        """The measures of the last verdict that had any."""
        return self._measures


class FileTask:
    """Fills in all that the `Task` protocol asks for and a `SimpleTask` leaves out."""

    notices: Sequence[str] = ()

    def __init__(self, loaded: Loaded[SimpleTask], data: str | None, options: Mapping[str, Any]) -> None:
        self.loaded, self._task, self.name = loaded, loaded.part, loaded.name
        self._check_parts()
        self.proposal_type, self.offers_candidates = self._task.proposal, self._task.candidates is not None
        self.lists_candidates = self.offers_candidates and self._task.n_listed > 0
        self.answer_fields: Mapping[str, Any] = {}
        data = None if data == self.name else data
        self.data_name = Path(data).name if data else self.name
        self.options: Mapping[str, Any] = self._options(options)
        self.slots: int = self.options["slots"]
        self._code = TaskCode(loaded.origin, module_name(loaded.path), read_text(loaded.path), uuid.uuid4().hex)
        self._labelled: dict[str, bytes] = {}
        self._public: dict[str, bytes] = {}
        self.cases: Sequence[Case] = [self._add(str(name), case) for name, case in self._read_cases(data).items()]
        self.stamps: Mapping[str, str] = {
            "data": digest([case[:2] for case in self.cases]),
            "solver": digest(loaded.digests),
            "actions": digest(self.proposal_type.model_json_schema()),
        }

    def parse(self, text: str) -> Sequence[Any]:
        if self._task.parse:
            return proposals_in(self._task.parse(text), self.proposal_type)
        problems = []
        for value in json_values(text):
            try:
                return proposals_in(value, self.proposal_type)
            except ValidationError as error:
                problems.append(describe(error))
        raise ValueError(problems[0] if problems else "the reply holds no JSON object")

    async def begin(self, case_id: str, compute: Compute) -> FileAttempt:
        state = (await self.begin_for_search(case_id, compute)).state
        rules, brief = await compute(call, Functions.briefing, state._situation)
        has_view = bool(self._task.state) or self.lists_candidates
        attempt = FileAttempt(replace(state, rules=rules, brief=brief), self._labelled[case_id], has_view)
        await attempt.move_to(state._situation)
        return attempt

    async def begin_for_search(self, case_id: str, compute: Compute) -> FileAttempt:
        """An attempt with no text for prompts."""
        start, has_check = Situation(self._code, self._public[case_id]), self._task.check is not None
        state = FileState(compute, self.proposal_type, self.lists_candidates, start, has_check)
        return FileAttempt(state, self._labelled[case_id], _has_view=False)

    def reference(self, case_id: str) -> Sequence[Any]:
        case = pickle.loads(self._labelled[case_id])
        if self._task.reference:
            with blaming(self.loaded.origin):
                return proposals_in(self._task.reference(case), self.proposal_type)
        with suppress(KeyError, ValidationError):
            fields, label = list(self.proposal_type.model_fields), case[LABEL]
            is_bare = len(fields) == 1 and not isinstance(label, Mapping | BaseModel)
            return proposals_in({fields[0]: label} if is_bare else label, self.proposal_type)
        raise self._fault(f"case {case_id} has no reference answer. Give the task a `reference`.")

    async def try_functions(self, case_id: str, sample: Any, compute: Compute) -> None:
        """Raises InputError if the check or the verdict raises on the task's own proposals, or else on `sample`."""
        attempt = await self.begin(case_id, compute)
        start = attempt.state._situation
        plans = [[each.proposal] for each in (await attempt.state.candidates())[:1]]
        if self._task.reference:
            plans.append(list(self.reference(case_id)))
        else:
            with suppress(InputError):
                plans.append(list(self.reference(case_id)))
        is_own = any(plans)
        with suppress(ValidationError):
            plans = plans if is_own else [[self.proposal_type.model_validate(sample)]]
        for plan in plans:
            await attempt.move_to(start)
            for proposal in plan:
                now, text = attempt.state._situation, as_json(proposal)
                found: Any = await compute(call, Functions.check, now, text)
                if isinstance(found, Check) and found.valid:
                    found = await compute(call, Functions.verdict, now._replace(case=self._labelled[case_id]), text)
                if isinstance(found, Refusal) and (is_own or not found.is_meant):
                    cure = "" if is_own else " To refuse a proposal, raise ValueError."
                    raise InputError(f"{found.fault} (on case {case_id} and the proposal {text}).{cure}")
                if (await attempt.submit(proposal)).success:
                    break

    def _check_parts(self) -> None:
        task = self._task
        if not (isinstance(task.proposal, type) and issubclass(task.proposal, BaseModel)):
            raise self._fault("proposal must be a class derived from pydantic's BaseModel.")
        if not (type(task.slots) is type(task.n_listed) is int and 0 < task.slots <= MAX_SLOTS and task.n_listed >= 0):
            raise self._fault(f"slots must be a whole number from 1 to {MAX_SLOTS}, and n_listed one from 0.")
        for part, arguments in _ARGUMENTS.items():
            function, may_be_text = getattr(task, part), part in ("brief", "rules", "state")
            if (function is None and not may_be_text and part != "verdict") or (may_be_text and type(function) is str):
                continue
            on_state = part not in ("reference", "parse")
            if not _can_call(function, arguments, on_state=on_state, needs_applied=part == "score"):
                usual = f"{part}({', '.join(arguments)}{', applied' * (part == 'score')})"
                problem = f"{part} must be a plain function, not async, that can be called as {usual}."
                raise InputError(f"{place_of(function, self.loaded.origin)}: {problem}")

    def _options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """`slots`, and the parameters of the `cases` function, each of its annotated type or else its default's."""
        fields: dict[str, Any] = {}
        for name, each in self._parameters().items():
            has_default = each.default is not each.empty
            inferred = type(each.default) if has_default and each.default is not None else Any
            kind = inferred if each.annotation is each.empty else each.annotation
            fields[name] = (kind, each.default if has_default else ...)
        fields["slots"] = (int, Field(self._task.slots, gt=0, le=MAX_SLOTS, strict=True))
        fields.pop("data", None)
        return validated(dict(given), create_model("Options", __base__=Settings, **fields), "options").model_dump()

    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self._task.cases, eval_str=True).parameters if callable(self._task.cases) else {}

    def _read_cases(self, data: str | None) -> Mapping[Any, Any]:
        parameters, cases = self._parameters(), self._task.cases
        arguments = {name: value for name, value in self.options.items() if name in parameters}
        if data and "data" not in parameters:
            raise InputError(f"data: task {self.name} makes its own cases, and takes no data. Leave it out.")
        if data:
            in_workspace = self.loaded.path.parents[1] / user_path(data)
            arguments["data"] = str(in_workspace if os.path.exists(in_workspace) else user_path(data))  # noqa: PTH110
        elif "data" in parameters and parameters["data"].default is inspect.Parameter.empty:
            raise InputError(f"data: task {self.name} needs data. Pass --data.")
        found = cases(**arguments) if callable(cases) else cases
        if not (isinstance(found, Mapping) and found):
            raise self._fault("cases must be a dict of one or more cases by id, or a function that gives one.")
        return found

    def _add(self, name: str, case: Any) -> Case:
        if name in self._public:
            raise self._fault(f"two cases have the id {name!r}.")
        if not (isinstance(case, Mapping) and isinstance(case.get(TAGS, {}), Mapping)):
            raise self._fault(f"case {name} must be a dict, and so must its {TAGS}, if it has any.")
        try:
            content = plain(case)
            "".join([name, *content.get(TAGS, {})]).encode()
        except UnicodeEncodeError as error:  # as from the name of a file that is not in UTF-8
            raise self._fault(f"case {name!a} must have valid Unicode in its id and its tags' names.") from error
        except (TypeError, ValueError) as error:
            cure = "Keep a name or a path in the case, and load the object in the functions."
            raise self._fault(f"case {name} must hold only plain data ({error}). {cure}") from error
        self._labelled[name] = pickle.dumps(dict(case))
        self._public[name] = pickle.dumps({key: value for key, value in case.items() if key not in (LABEL, TAGS)})
        # Workers' reads are not watched, so a file that a case names counts as part of the case.
        files = [file_digest(Path(each)) for each in _texts(content) if os.path.isfile(each)]  # noqa: PTH113
        return Case(name, digest([content, files]), {key: str(tag) for key, tag in content.get(TAGS, {}).items()})

    def _fault(self, problem: str) -> InputError:
        return InputError(f"{self.loaded.origin.definition}: {problem}")


def _can_call(function: Callable[..., Any], arguments: Sequence[str], *, on_state: bool, needs_applied: bool) -> bool:
    try:
        named = {"applied": None} if needs_applied or (on_state and takes_applied(function)) else {}
        inspect.signature(function).bind(*arguments, **named)
    except TypeError:
        return False
    return not inspect.iscoroutinefunction(function)


def _texts(value: Any) -> list[str]:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [value] if isinstance(value, str) else [text for each in inner for text in _texts(each)]


def _reason(refusal: Refusal) -> str:
    if not refusal.is_meant:
        _warn_once(": ".join(refusal.fault.split(": ")[:2]))
    return refusal.reason


@cache
def _warn_once(fault: str) -> None:
    logging.getLogger("gridwright").warning(
        "%s. The proposal counts as illegal. If the task is at fault, mend it and run again: replies are reused.", fault
    )
