"""`generate opf`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage

from gridwright.api.blocking import wait_for
from gridwright.errors import InputError, StoppedEarlyError, suggest
from gridwright.files import user_path, validated
from gridwright.llm.binding import BoundModel, Model
from gridwright.llm.dispatch import Dispatcher
from gridwright.llm.history import History
from gridwright.llm.limits import SpendCap
from gridwright.llm.replies import stop_of
from gridwright.llm.spec import ModelSpec
from gridwright.sweep.workers import open_workers
from gridwright.tasks.endings import EpisodeEnded, EpisodeSuspended
from gridwright.tasks.opf.corpus import LEVELS, OpfCorpus
from gridwright.tasks.opf.generation.corpus import OnProgress, Recipe, generate_corpus
from gridwright.tasks.opf.generation.rewriting import TEMPLATE_FOLDER, Writer
from gridwright.tasks.opf.generation.structure_draws import FOCUSES
from gridwright.workspace.finder import BUILT_IN
from gridwright.workspace.models import load_model
from gridwright.workspace.prompts import DEFAULT_VARIANT, Templates

_REPLY_TOKENS = 4096  # a request is a few hundred, and some models reason first


@dataclass(frozen=True)
class GeneratedOpf:
    folder: Path
    name: str
    by_level: dict[int, int]
    by_system: dict[str, int]
    by_entry: dict[str, int]  # of the catalogue
    by_writer: dict[str, int]  # of the request: the templates, or the model
    with_matpower_code: int
    cost_usd: float | None  # of this start's model calls; None if their price is not known


def generate_opf(
    out: str | Path,
    *,
    count: int = 120,
    seed: int = 0,
    levels: Sequence[int] = LEVELS,
    systems: Sequence[str] = (),
    max_buses: int = 300,
    wordings: int = 1,
    entries: Sequence[str] = (),
    idle_changes: bool = False,
    held_out_wordings: bool = False,
    model: str | None = None,
    max_cost_usd: float | None = None,
    chat_models: Mapping[str, BaseChatModel] | None = None,
    scheduler: str | None = None,
    on_progress: OnProgress = lambda done, total, note: None,
) -> GeneratedOpf:
    """Make a corpus of OPF requests, each with its specification, label and code. The same call resumes it.

    Args:
        out: A new folder for the corpus.
        count: The number of samples, shared evenly among the levels.
        seed: The same seed gives the same corpus.
        levels: The levels to draw, from 1 to 4.
        systems: MATPOWER cases to draw on. By default they are ProOPF's.
        max_buses: The size of the largest default system.
        wordings: How many samples share each specification, in different words.
        entries: Limits levels 3 and 4 to these entries of the catalogue.
        idle_changes: Keep changes that do not move the optimum, such as a limit that is not reached.
        held_out_wordings: Use only the templates that are kept for testing a tuned model.
        model: A model to write the requests. By default, templates write them.
        max_cost_usd: The most that this call may pay the model.
        chat_models: As for `run`.
        scheduler: The address of a Dask scheduler, to do the solver work.
        on_progress: Called with the number done, the total, and a note.

    Returns:
        A record with the corpus's `folder` and `name`, the counts `by_level`, `by_system`, `by_entry`, `by_writer` and
        `with_matpower_code`, and this call's `cost_usd`.

    Raises:
        InputError: An option is wrong, or `out` holds another corpus.
        StoppedEarlyError: The provider failed, or the cap was reached. What was finished is stored.
    """
    options = {"count": count, "seed": seed, "levels": sorted(set(levels)), "systems": systems}
    options |= {"max_buses": max_buses, "wordings": wordings, "model": model, "entries": sorted(set(entries))}
    options |= {"idle_changes": idle_changes, "held_out_wordings": held_out_wordings}
    recipe = validated(options, Recipe, "generate opf")
    if unknown := [each for each in entries if each not in FOCUSES]:
        raise InputError(f"--entry: no sample is built around {unknown[0]!r}. {suggest(unknown[0], FOCUSES)}")
    folder, cap = user_path(out), SpendCap(max_cost_usd)
    loaded = _load_writer(model, max_cost_usd, chat_models or {})

    async def work() -> OpfCorpus:
        writer = _writer(model, loaded, cap) if model and loaded else None
        async with open_workers(scheduler) as workers:
            return await generate_corpus(recipe, folder, workers, workers.count, writer, on_progress)

    try:
        name, _, samples = wait_for(work())
    except EpisodeSuspended as stop:
        raise StoppedEarlyError(f"{stop} What was finished is stored. Run the command again to resume.") from None
    structures = (sample.specification.structural_modification for sample in samples)
    return GeneratedOpf(
        folder=folder,
        name=name,
        by_level=dict(Counter(sample.level for sample in samples)),
        by_system=dict(Counter(sample.specification.base_system for sample in samples).most_common()),
        by_entry=dict(Counter(entry.name for each in structures for entry in each.entries).most_common()),
        by_writer=dict(Counter(sample.origin["writer"] for sample in samples)),
        with_matpower_code=sum(sample.matpower_code is not None for sample in samples),
        cost_usd=None if cap.unpriced_calls else cap.spent_usd,
    )


def _load_writer(name: str | None, max_cost_usd: float | None, supplied: Mapping[str, BaseChatModel]) -> Model | None:
    if name is None:
        return None
    spec = ModelSpec(name=name, max_tokens=_REPLY_TOKENS)
    if not spec.is_llm:
        raise InputError(f"--model: {name} is no language model. Leave --model out, and templates write the requests.")
    model = load_model(spec, supplied)
    if max_cost_usd is not None and not max_cost_usd > 0:
        raise InputError("--max-cost: must be above 0.")
    if max_cost_usd is not None and model.price is None:
        raise InputError(f"--max-cost: the price of {name} is not known, so no cap can hold. Leave the cap out.")
    return model


def _writer(name: str, model: Model, cap: SpendCap) -> Writer:
    dispatcher, bound = Dispatcher(cap), BoundModel(model, ())

    async def reply(system: str, user: str) -> str:
        try:
            answer = await dispatcher.send(
                bound, History([SystemMessage(system), HumanMessage(user)]), quotes_the_model=True
            )
        except EpisodeEnded:  # a refusal, say, which is this request's own
            return ""
        return answer.reply.text if stop_of(answer.reply) == "finished" else ""

    return Writer(name, Templates(BUILT_IN, TEMPLATE_FOLDER, DEFAULT_VARIANT), reply)
