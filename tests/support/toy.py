"""A task that needs no solver, for tests of the sweep itself: guess a case's number in two tries."""

import json
import textwrap
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from pydantic import BaseModel

from gridwright.tasks.protocol import Case, Check, Verdict

_FILES = {
    "prompts/toy/rules.j2": "Guess the number.",
    "prompts/toy/brief.j2": "Case {{ state.case }}.",
    "prompts/toy/reply_format.j2": "Reply with JSON.",
    "tools/peek.py": '''
        from gridwright import ToolSet, tool

        def make(board):
            @tool
            async def peek() -> str:
                """Asks the solver."""
                return (await board.check(Guess())).reason
            return [peek]

        class Guess:
            def model_dump_json(self):
                return "peek"

        tools = ToolSet(make)
        ''',
}


class Guess(BaseModel):
    number: int


def number_of(case):
    return int(case) % 3


@dataclass
class Attempt:
    case: str
    compute: object

    @property
    def state(self):
        return self

    async def check(self, proposal):
        return Check(valid=True, reason=f"it is {await self.compute(number_of, self.case)}")

    async def submit(self, proposal):
        right = proposal.number == await self.compute(number_of, self.case, cache=False)
        return Verdict("RIGHT" if right else "WRONG", success=right, applied=True, detail=f"tried {proposal.number}")

    async def conclude(self):
        return {}


async def _in_place(function, *args, cache=True):
    return function(*args)


class Toy:
    """With `on_workers`, its sums are sent out as a solver's would be."""

    name = data_name = "toy"
    slots, proposal_type, offers_candidates = 2, Guess, False
    answer_fields, options, stamps, notices = {}, {}, {"data": "toy 1"}, ()

    def __init__(self, n_cases=1000, *, on_workers=False):
        self.cases = tuple(Case(str(number), "", {}) for number in range(n_cases))
        self._on_workers = on_workers

    def parse(self, text):
        return [Guess(**json.loads(text))]

    async def begin(self, case_id, compute):
        return Attempt(case_id, compute if self._on_workers else _in_place)


def write_workspace(root):
    for name, text in _FILES.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))


def sweep(model, out="run", task=None, **settings):
    """Runs the toy task from the working folder. `model` is a campaign's entry, or a list of them."""
    import gridwright

    if not Path("prompts/toy").is_dir():
        write_workspace(".")
    options = {name: settings.pop(name) for name in ("scheduler", "chat_models") if name in settings}
    campaign = {"graphs": ["single_agent"], "tools": ["peek"], "models": model, "limit": 1} | settings
    with mock.patch("gridwright.sweep.plan.load_task", return_value=task or Toy()):
        return gridwright.run(gridwright.Campaign(**campaign), out=out, **options)
