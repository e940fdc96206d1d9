"""Opens what `--data` names: a corpus of ours, or a ProOPF checkout."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gridwright.errors import InputError
from gridwright.tasks.opf.corpus import SAMPLES_FILE, find_corpus, open_corpus
from gridwright.tasks.opf.faults import FAULTS
from gridwright.tasks.opf.proopf import Split, find_checkout, read_benchmark
from gridwright.tasks.opf.samples import Sample


class Data(NamedTuple):
    name: str
    samples: Sequence[Sample]
    cases: Path | None  # a folder of case files that come before MATPOWER's
    faults: Mapping[str, str] = {}  # by id
    notices: Sequence[str] = ()


def open_data(name_or_folder: str, split: Split) -> Data:
    if folder := find_corpus(name_or_folder):
        if split != "benchmark":
            raise InputError(f"options.split: only a ProOPF checkout has the {split} sets. Give one with --data.")
        corpus = open_corpus(name_or_folder)
        return Data(corpus.name, corpus.samples, _own_cases(folder))
    if checkout := find_checkout(Path(name_or_folder).expanduser()):
        benchmark = read_benchmark(checkout, split)
        return Data(benchmark.name, benchmark.samples, _own_cases(checkout), FAULTS, benchmark.notices)
    raise InputError(
        f"data: {name_or_folder} is not a ProOPF checkout (with a ProOPF_B folder), a folder with a {SAMPLES_FILE} "
        "(as `gridwright generate opf` writes), or a shipped OPF corpus. Check the path, or see `gridwright list`."
    )


def _own_cases(folder: Path) -> Path | None:
    """Never the folder itself: confined code is shown this, and the labels lie beside it."""
    return (folder / "base_system").resolve() if (folder / "base_system").is_dir() else None
