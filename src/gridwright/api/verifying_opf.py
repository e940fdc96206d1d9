"""`verify`, for an OPF corpus."""

import asyncio
from collections.abc import Callable

from gridwright.errors import InputError
from gridwright.isolation.interpreters import find_interpreter
from gridwright.tasks.opf.corpus import open_corpus
from gridwright.tasks.opf.generation.claims import broken_claims
from gridwright.tasks.opf.samples import Sample
from gridwright.tasks.protocol import Compute


async def check_opf_corpus(
    target: str, quick: bool, workers: Compute, on_progress: Callable[[int, int], None]
) -> tuple[str, int, dict[str, list[str]]]:
    """Its name, its size, and each sample's broken claims. `quick` does not run the MATPOWER code."""
    corpus, problems = open_corpus(target), dict[str, list[str]]()
    if not quick and any(sample.matpower_code for sample in corpus.samples):
        try:
            find_interpreter("octave")
        except InputError as error:
            raise InputError(f"{error}. Or add --quick, which does not run the MATPOWER code.") from error

    async def check(sample: Sample) -> None:
        problems[sample.id] = await workers(broken_claims, sample, not quick, cache=False)
        on_progress(len(problems), len(corpus.samples))

    await asyncio.gather(*map(check, corpus.samples))
    return corpus.name, len(problems), problems
