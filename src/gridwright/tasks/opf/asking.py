"""One request of the user's own, as a task. It has no label, so any specification that fits its case is accepted."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from gridwright.errors import InputError
from gridwright.files import Settings, digest, user_path, validated
from gridwright.opf.cases.reading import case_folder
from gridwright.tasks.opf.answers import SpecificationAnswer, specification_in
from gridwright.tasks.opf.reply_schema import specification_schema
from gridwright.tasks.opf.state import OpfState
from gridwright.tasks.protocol import INVALID_ACTION, Case, Compute, Verdict


class _Options(Settings):
    request: str


class _Attempt:
    def __init__(self, state: OpfState) -> None:
        self.state = state

    async def submit(self, proposal: SpecificationAnswer) -> Verdict:
        try:
            await self.state.list_changes(proposal)
        except InputError as error:
            return Verdict(INVALID_ACTION, detail=str(error))
        return Verdict("UNDERSTOOD", success=True, applied=True)

    async def conclude(self) -> dict[str, Any]:
        return {}


class OpenRequestTask:
    name = "opf"
    slots = 1
    proposal_type: type[BaseModel] = SpecificationAnswer
    answer_fields: Mapping[str, Any] = {}
    offers_candidates = False
    data_name = "request"
    notices: Sequence[str] = ()

    def __init__(self, data: str | None, options: Mapping[str, Any]) -> None:
        self._request = validated(dict(options), _Options, "options").request
        self._folder = case_folder(user_path(data)) if data else None
        self.options = options
        self.cases: Sequence[Case] = [Case("request", digest(self._request), {})]
        self.stamps: Mapping[str, str] = {"data": self.cases[0].digest, "solver": "none", "actions": "1"}

    def parse(self, text: str) -> list[SpecificationAnswer]:
        return [specification_in(text)]

    def reply_schema(self, *, exact: bool) -> dict[str, Any]:
        return specification_schema(self._folder, exact=exact)

    async def begin(self, case_id: str, compute: Compute) -> _Attempt:
        return _Attempt(OpfState(self._request, compute, cases=self._folder))

    def reference(self, case_id: str) -> Sequence[Any]:
        raise InputError("graphs: a request of your own has no reference answer. Remove oracle.")
