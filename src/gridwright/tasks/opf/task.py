"""The OPF task: turn a request into a specification, or into MATPOWER code, in one attempt."""

import json
from collections.abc import Collection, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from gridwright.errors import InputError
from gridwright.files import Settings, digest, read_bytes, user_path, validated
from gridwright.isolation.confined import require_confinement
from gridwright.opf.cases.reading import find_case
from gridwright.opf.specification import Specification
from gridwright.tasks.corpus import cluster_tags
from gridwright.tasks.opf.answers import CodeAnswer, SpecificationAnswer, code_in, specification_in
from gridwright.tasks.opf.asking import OpenRequestTask
from gridwright.tasks.opf.binding import base_case
from gridwright.tasks.opf.corpus import (
    CORPORA,
    DEFAULT_CORPUS,
    LEVELS,
    SAMPLES_FILE,
    Level,
    Sample,
    as_answer,
    as_data,
    open_corpus,
    sample_line,
    unchanged,
)
from gridwright.tasks.opf.differences import extensions
from gridwright.tasks.opf.generation.matpower_code import matpower_code
from gridwright.tasks.opf.judging import judge_specification
from gridwright.tasks.opf.matpower.judging import judge_code
from gridwright.tasks.opf.matpower.probes import probes_of
from gridwright.tasks.opf.proopf import (
    Split,
    allowances_for,
    fault_of,
    find_checkout,
    is_reviewed,
    read_benchmark,
    review_digest,
)
from gridwright.tasks.opf.reference import Judgement, reference_of
from gridwright.tasks.opf.reply_schema import specification_schema
from gridwright.tasks.opf.state import Example, MatpowerState, OpfState, examples_apart_from
from gridwright.tasks.protocol import FLAGGED, Case, Compute, Task, Verdict

SCORER_VERSION = "2"  # raise it when an answer may be read or judged differently
_NO_CODE = "They use forms for which we have no MATPOWER code to show that Octave can solve them."
_UNTESTED = "Each has a number that matters on no variant of its case that we found, so wrong code could pass."


class Data(NamedTuple):
    """What `--data` names: a corpus of ours, or a ProOPF checkout with our review of it."""

    name: str
    samples: Sequence[Sample]
    cases: Path | None  # a folder of case files that come before MATPOWER's
    faults: Mapping[str, str] = {}  # by id
    notices: Sequence[str] = ()
    allowances: Mapping[str, Mapping[str, Any]] = {}  # by id: fields of a sample that we add to a published record
    shares_specifications: bool = False  # it was made with several wordings of each
    probed: Collection[str] = ()  # the ids whose every number is known to matter on some variant of the case


def open_data(name_or_folder: str, split: Split) -> Data:
    if folder := CORPORA.find(name_or_folder):
        if split != "benchmark":
            raise InputError(f"options.split: only a ProOPF checkout has the {split} sets. Give one with --data.")
        corpus = open_corpus(name_or_folder)
        is_reworded = corpus.recipe.get("wordings", 1) != 1
        is_shipped = folder.resolve().parent == CORPORA.shipped.resolve()
        probed = {sample.id for sample in corpus.samples if is_shipped}
        return Data(corpus.name, corpus.samples, _own_cases(folder), shares_specifications=is_reworded, probed=probed)
    if checkout := find_checkout(user_path(name_or_folder)):
        (name, samples, notices), cases = read_benchmark(checkout, split), _own_cases(checkout)
        faults = {sample.id: fault for sample in samples if (fault := fault_of(sample, cases))}
        allowances = {sample.id: allowances_for(sample) for sample in samples}
        probed = {sample.id for sample in samples if is_reviewed(sample)}
        return Data(name, samples, cases, faults, notices, allowances, probed=probed)
    raise InputError(
        f"data: {name_or_folder} is not a ProOPF checkout (with a ProOPF_B folder), a folder with a {SAMPLES_FILE} "
        "(as `gridwright generate opf` writes), or a shipped OPF corpus. Check the path, or see `gridwright list`."
    )


def _own_cases(folder: Path) -> Path | None:
    """The data's folder of case files. Never the data folder itself, or confined code could read the labels."""
    return (folder / "base_system").resolve() if (folder / "base_system").is_dir() else None


class SpecificationTrack:
    proposal_type: type[BaseModel] = SpecificationAnswer

    def parse(self, reply: str) -> SpecificationAnswer:
        return specification_in(reply)

    def write(self, specification: Specification) -> str:
        return json.dumps(as_answer(specification))

    def reference(self, sample: Sample) -> str:
        return self.write(sample.specification)

    def can_test(self, sample: Sample, cases: Path | None) -> bool:
        return True

    def state(self, sample: Sample, examples: Sequence[Example], cases: Path | None, compute: Compute) -> OpfState:
        return OpfState(sample.request, compute, sample.is_directional, examples, cases)

    async def judge(self, sample_line: str, answer: Specification, cases: Path | None, compute: Compute) -> Judgement:
        return await compute(judge_specification, sample_line, answer.model_dump_json(), cases)


class MatpowerTrack:
    proposal_type: type[BaseModel] = CodeAnswer

    def parse(self, reply: str) -> CodeAnswer:
        return code_in(reply)

    def write(self, specification: Specification) -> str | None:
        """The code that means this specification. None if some part of it has no code."""
        return matpower_code(specification)

    def reference(self, sample: Sample) -> str | None:
        return sample.matpower_code or self.write(sample.specification)

    def can_test(self, sample: Sample, cases: Path | None) -> bool:
        """Whether the verdict would notice any wrong number. Tables show patches; only the optimum shows structure."""
        is_plain = not extensions(sample.specification.structural_modification)
        return is_plain or not probes_of(reference_of(sample_line(sample), cases), 0).untested

    def state(self, sample: Sample, examples: Sequence[Example], cases: Path | None, compute: Compute) -> OpfState:
        base_system = sample.specification.base_system
        return MatpowerState(sample.request, compute, sample.is_directional, examples, cases, base_system)

    async def judge(self, sample_line: str, answer: CodeAnswer, cases: Path | None, compute: Compute) -> Judgement:
        return await compute(judge_code, sample_line, answer.code, cases)


Track = SpecificationTrack | MatpowerTrack


class OpfOptions(Settings):
    track: Literal["specification", "matpower"] = "specification"
    split: Split = "benchmark"
    levels: tuple[Level, ...] = Field(LEVELS, min_length=1)


class OpfAttempt:
    def __init__(self, state: OpfState, sample: Sample, track: Track) -> None:
        self.state = state
        self._sample, self._track, self._judgement = sample, track, Judgement()

    async def submit(self, proposal: Any) -> Verdict:
        """An agent is told whether it was right, and nothing of the label or the reference."""
        self._judgement = await self._judge(self._track, proposal)
        return Verdict("CORRECT" if self._judgement.strict else "WRONG", success=self._judgement.strict, applied=True)

    async def conclude(self) -> dict[str, Any]:
        idle = await self._judge(SpecificationTrack(), unchanged(self._sample.specification))
        facts = {"track": self.state.track, "level": self._sample.level, "labels": list(self._sample.objectives)}
        is_code = isinstance(self._track, MatpowerTrack)
        right = {"code": self._track.reference(self._sample)} if is_code else as_answer(self._sample.specification)
        baseline = {"unchanged_published": idle.published, "unchanged_strict": idle.strict}
        return facts | self._judgement.model_dump(mode="json") | baseline | {"reference_answer": right}

    async def _judge(self, track: Track, answer: Any) -> Judgement:
        return await track.judge(sample_line(self._sample), answer, self.state.cases, self.state.compute)


class OpfTask:
    name = "opf"
    slots = 1
    answer_fields: Mapping[str, Any] = {}
    offers_candidates = False

    def __init__(self, data: Data, options: OpfOptions) -> None:
        self._track: Track = MatpowerTrack() if options.track == "matpower" else SpecificationTrack()
        self._folder = data.cases
        chosen = [sample for sample in data.samples if sample.level in options.levels]
        written = [sample for sample in chosen if self._track.reference(sample)]
        systems = _system_digests(written, data.cases)
        trusted = {*data.probed, *data.faults}  # a flagged case is in no strict rate
        scored = [sample for sample in written if sample.id in trusted or self._track.can_test(sample, data.cases)]
        self._samples = {sample.id: sample.model_copy(update=data.allowances.get(sample.id)) for sample in scored}
        if not self._samples:
            raise InputError(f"data: {data.name} has no case for this track at these levels. Change the options.")
        self.notices: Sequence[str] = [
            *data.notices,
            *(
                f"{count} of {data.name}'s {len(chosen)} cases are left out. {reason}"
                for count, reason in ((len(chosen) - len(written), _NO_CODE), (len(written) - len(scored), _UNTESTED))
                if count
            ),
        ]
        self._examples = {level: list[Example]() for level in LEVELS}
        for example in examples_apart_from(data.samples):
            if answer := self._track.write(example.specification):
                self._examples[example.level].append(Example(example.request, answer))
        self.proposal_type = self._track.proposal_type
        self.data_name = data.name
        self.options: Mapping[str, Any] = options.model_dump(mode="json")
        tags = _tags(data)
        self.cases: Sequence[Case] = [
            Case(sample.id, digest([sample_line(sample), systems[sample.specification.base_system]]), tags[sample.id])
            for sample in scored
        ]
        self.stamps: Mapping[str, str] = {
            "data": f"{data.name} {digest([case[:2] for case in self.cases])}",
            "solver": f"casadi {version('casadi')}, matpower {version('matpower')}",
            "actions": f"{SCORER_VERSION} {digest([self._examples, review_digest() if data.allowances else None])}",
        }

    def parse(self, text: str) -> list[Any]:
        return [self._track.parse(text)]

    def reply_schema(self, *, exact: bool) -> dict[str, Any] | None:
        return None if isinstance(self._track, MatpowerTrack) else specification_schema(self._folder, exact=exact)

    async def begin(self, case_id: str, compute: Compute) -> OpfAttempt:
        sample = self._samples[case_id]
        if isinstance(self._track, MatpowerTrack):
            require_confinement("octave")
        state = self._track.state(sample, self._examples[sample.level], self._folder, compute)
        return OpfAttempt(state, sample, self._track)

    def reference(self, case_id: str) -> Sequence[Any]:
        return self.parse(self._track.reference(self._samples[case_id]) or "")


def load(data: str | None, options: Mapping[str, Any]) -> Task:
    if "request" in options:
        return OpenRequestTask(data, options)
    chosen = validated(dict(options), OpfOptions, "options")
    return OpfTask(open_data(data or DEFAULT_CORPUS, chosen.split), chosen)


def _tags(data: Data) -> dict[str, dict[str, str]]:
    """Each case's tags, by id. Wordings of one specification, and copies of one request, form a cluster."""

    def content(sample: Sample) -> str:
        return digest(as_data(sample.specification)) if data.shares_specifications else " ".join(sample.request.split())

    tags = cluster_tags({sample.id: content(sample) for sample in data.samples})
    for sample in data.samples:
        flag = {FLAGGED: data.faults[sample.id]} if sample.id in data.faults else {}
        tags[sample.id] = {"level": str(sample.level)} | tags[sample.id] | flag
    return tags


def _system_digests(samples: Sequence[Sample], cases: Path | None) -> dict[str, str]:
    """A hash of each base system, by name. Reading them here finds a missing one before anything is spent."""
    digests = {}
    for name, case_id in {sample.specification.base_system: sample.id for sample in samples}.items():
        try:
            digests[name] = digest(read_bytes(find_case(base_case(name, cases).name, cases)).hex())
        except InputError as error:
            cure = "A case of your own goes in the data's base_system folder."
            raise InputError(f"data: {case_id}: {error} {cure}") from error
    return digests
