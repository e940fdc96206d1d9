"""`SimpleTask`: what a file in a workspace's `tasks/` defines."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pydantic import BaseModel

LABEL, TAGS = "label", "tags"  # the keys of a case that no agent, tool or prompt is given
# As in prompts/_simple_task/state.j2, where `builtin:follower` reads them.
CANDIDATES_HEADING, NO_CANDIDATES_LEFT = "# Some legal proposals", "No untried proposal is listed."

Cases = Mapping[Any, Mapping[str, Any]]
Function = Callable[..., Any]


@dataclass(frozen=True)
class SimpleTask:
    """A task made of plain functions, for a file in a workspace's `tasks/` folder.

    A case is a dict of plain data. Only `verdict` and `reference` see its keys `label` and `tags`. The functions'
    results are cached, so they must depend only on their arguments. A function with a parameter named `applied` also
    gets the proposals that have been applied so far.

    Attributes:
        cases: A dict of cases by id, or a function that returns one. The function's parameters are `data` and the
            task's options.
        proposal: A flat pydantic class for what the agent submits.
        brief: What the agent is told of a case: a Jinja template over the case's keys, or `brief(case)`.
        verdict: `verdict(case, proposal)` returns True, False or a `Verdict`. A `ValueError` refuses the proposal, and
            the agent is shown its message.
        slots: How many proposals an episode may make.
        rules: More text, given like `brief` and shown before it.
        state: More text, given like `brief` and written anew after each applied proposal.
        check: `check(case, proposal)` returns a reason to refuse the proposal, None, or a `Check`.
        candidates: `candidates(case)` returns the legal proposals.
        score: `score(case, applied)` says how good things stand. Higher is better.
        n_listed: How many candidates the prompt lists, in your order and with no score.
        reference: `reference(case)` returns proposals that succeed. By default they are taken from the label.
        parse: `parse(text)` returns the proposals in a plain-text reply. By default it reads the last JSON value that
            fits.
    """

    cases: Cases | Callable[..., Cases]
    proposal: type[BaseModel]
    brief: str | Function
    verdict: Function
    _: KW_ONLY
    slots: int = 1
    rules: str | Function = ""
    state: str | Function = ""
    check: Function | None = None
    candidates: Function | None = None
    score: Function | None = None
    n_listed: int = 20
    reference: Function | None = None
    parse: Function | None = None
