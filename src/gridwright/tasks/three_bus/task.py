"""The three-bus task: one slot in which to state the slack's real or reactive generation to within 1%."""

from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from gridwright.errors import InputError
from gridwright.files import digest
from gridwright.tasks.corpus import cluster_tags
from gridwright.tasks.protocol import MALFORMED_OUTPUT, Case, Compute, Verdict
from gridwright.tasks.three_bus.corpus import Question, corpus_file, read_corpus
from gridwright.tasks.three_bus.gauss_seidel import MAX_ITERATIONS, TOLERANCE, Equations, GaussSeidelSolution, solve
from gridwright.tasks.three_bus.network import error_bin, is_success, part, relative_error
from gridwright.tasks.three_bus.slips import answer_slip, trace_slip
from gridwright.tasks.three_bus.state import Answer, ThreeBusState, answer_in
from gridwright.tasks.three_bus.traces import phasor, read_trace, report_three_bus

READER_VERSION = "3"  # raise it when a reply may be read differently
_SMALLEST_REFERENCE = 1e-6


class ThreeBusAttempt:
    def __init__(self, state: ThreeBusState, solution: GaussSeidelSolution) -> None:
        self.state = state
        self._solution = solution
        self._reference = part(solution.slack_mva, state.quantity)
        self._answer = Answer()

    async def submit(self, proposal: Answer) -> Verdict:
        self._answer = proposal
        if (value := proposal.value_of(self.state.quantity)) is None:
            return Verdict(MALFORMED_OUTPUT, detail=(await self.state.check(proposal)).reason)
        success = is_success(value, self._reference)
        return Verdict("CORRECT" if success else "WRONG", success=success, applied=True)

    async def conclude(self) -> dict[str, Any]:
        network, quantity, reference = self.state.network, self.state.quantity, self._reference
        value, trace = self._answer.value_of(quantity), read_trace(self._answer.trace)
        error = None if value is None else relative_error(value, reference)
        departure, slip = trace_slip(network, self._solution, trace), None
        if value is not None and not is_success(value, reference):
            slip = answer_slip(network, self._solution, trace, quantity, value)
        iterates = islice(Equations.of(network).iterates(), max([len(self._solution.trace), *trace]))
        return {
            "answer": value,
            "unit": self.state.unit,
            "reference": reference,
            "reference_at_stop": part(self._solution.slack_at_stop_mva, quantity),
            "absolute_error": None if value is None else abs(value - reference),
            "relative_error": error,
            "error_bin": error_bin(error),
            "reference_iterations": len(self._solution.trace),
            "reference_trace": [[phasor(v2), phasor(v3)] for v2, v3 in iterates],
            "stated_iterations": max(trace, default=0),
            "first_wrong_iteration": departure and departure.iteration,
            "trace_slip": departure and departure.mode,
            "slip": slip and slip.mode,
            "slip_evidence": slip and slip.evidence,
        }


class ThreeBusTask:
    name = "three_bus"
    slots = 1
    proposal_type: type[BaseModel] = Answer
    answer_fields: Mapping[str, Any] = {}
    offers_candidates = False
    options: Mapping[str, Any] = {}
    notices: Sequence[str] = ()

    def __init__(self, path: Path) -> None:
        corpus = read_corpus(path)
        self.data_name = corpus.name
        self._solved = {case.id: (case, _solution_of(case, path)) for case in corpus.cases}
        digests = {case.id: digest(case.model_dump(exclude={"id"})) for case in corpus.cases}
        copies = cluster_tags(digests)
        self.cases: Sequence[Case] = [
            Case(case.id, digests[case.id], {"quantity": case.quantity} | copies[case.id]) for case in corpus.cases
        ]
        self.stamps: Mapping[str, str] = {
            "data": f"{corpus.name} {digest([case[:2] for case in self.cases])}",
            "solver": f"gauss-seidel {TOLERANCE:g} {MAX_ITERATIONS}",
            "actions": READER_VERSION,
        }

    def parse(self, text: str) -> list[Answer]:
        return [answer_in(text, ("P", "Q"))]

    async def begin(self, case_id: str, compute: Compute) -> ThreeBusAttempt:
        case, solution = self._solved[case_id]
        return ThreeBusAttempt(ThreeBusState(case.network, case.quantity, compute), solution)

    def reference(self, case_id: str) -> Sequence[Answer]:
        case, _ = self._solved[case_id]
        return [Answer.model_validate(report_three_bus(case.network))]


def load(data: str | None, options: Mapping[str, Any]) -> ThreeBusTask:
    if options:
        raise InputError(f"options: task three_bus has none. Remove {', '.join(options)}.")
    return ThreeBusTask(corpus_file(data or "three-bus-50"))


def _solution_of(case: Question, path: Path) -> GaussSeidelSolution:
    if (solution := solve(case.network)) is None:
        cause = f"Gauss-Seidel does not converge in {MAX_ITERATIONS} iterations"
        raise InputError(f"{path}: {case.id}: {cause}. Remove it.")
    if abs(part(solution.slack_mva, case.quantity)) < _SMALLEST_REFERENCE:
        raise InputError(f"{path}: {case.id}: its answer is zero, so it has no relative error. Remove it.")
    return solution
