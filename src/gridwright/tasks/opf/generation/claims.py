"""Verifies an OPF corpus by solving each sample again."""

from gridwright.errors import InputError
from gridwright.isolation.interpreters import find_interpreter
from gridwright.opf.solving import solve
from gridwright.tasks.corpus import Checked, OnProgress, check_each
from gridwright.tasks.opf.corpus import CORPORA, Sample, arguments_of, matches, open_corpus
from gridwright.tasks.opf.generation.drafting import python_code
from gridwright.tasks.opf.generation.labelling import each_left_out, nothing_changed
from gridwright.tasks.opf.matpower.running import run_matpower
from gridwright.tasks.protocol import Compute


async def verify_corpus(target: str, quick: bool, compute: Compute, on_progress: OnProgress) -> Checked | None:
    """None if `target` is not an OPF corpus. `quick` skips running the MATPOWER code."""
    if not CORPORA.find(target):
        return None
    corpus = open_corpus(target)
    if not quick and any(sample.matpower_code for sample in corpus.samples):
        try:
            find_interpreter("octave")
        except InputError as error:
            raise InputError(f"{error}. Or add --quick, which does not run the MATPOWER code.") from error
    checks = {sample.id: compute(broken_claims, sample, not quick, cache=False) for sample in corpus.samples}
    return await check_each(corpus.name, checks, on_progress)


def broken_claims(sample: Sample, with_octave: bool) -> list[str]:
    """What is wrong with a sample. Its labels must be its optima, each change must matter, and its code must agree."""
    try:
        problems = _wrong_labels(sample) or _idle_changes(sample)
    except InputError as error:
        return [str(error)]
    # Python from a stranger's corpus is never run: it must be the program that we would write.
    if sample.python_code not in (None, python_code(sample.specification)):
        problems.append("its Python code is not that of its specification")
    return problems + (_wrong_matpower_answers(sample) if with_octave else [])


def _wrong_labels(sample: Sample) -> list[str]:
    results = map(solve, sample.instances)
    return [
        f"the label is {label:.8g}, and our engine gives {result.objective if result.solved else result.status}"
        for result, label in zip(results, sample.objectives, strict=True)
        if not (result.solved and matches(result.objective, label))
    ]


def _idle_changes(sample: Sample) -> list[str]:
    first = sample.instances[0]
    one_by_one = () if sample.origin.get("idle_changes") else each_left_out(first)
    wrong = [(omission, sample.objectives[:1]) for omission in one_by_one]
    wrong += [(omission, sample.objectives) for omission in nothing_changed(first)]
    distinct = {omission.specification.model_dump_json(): omission.specification for omission, _ in wrong}
    optima = {key: solve(specification).objective for key, specification in distinct.items()}
    return [
        f"leaving out {omission.what} gives the label too"
        for omission, labels in wrong
        if any(matches(optima[omission.specification.model_dump_json()], label) for label in labels)
    ]


def _wrong_matpower_answers(sample: Sample) -> list[str]:
    if sample.matpower_code is None:
        return []
    problems = []
    for instance, label in zip(sample.instances, sample.objectives, strict=True):
        run = run_matpower(sample.matpower_code, arguments_of(instance) if sample.is_directional else None)
        if not (run.converged and matches(run.objective, label)):
            found = run.error or (f"it gives {run.objective}" if run.converged else "it does not converge")
            problems.append(f"the label is {label:.8g}, and in MATPOWER {found}")
    return problems
