"""`export-chats`."""

from collections.abc import Callable
from pathlib import Path

from gridwright.errors import InputError, suggest
from gridwright.files import user_path
from gridwright.finetuning.chats import Chat, ExportedChats, Message, write_chats
from gridwright.sweep.workers import Workers
from gridwright.tasks.corpus import make_usable
from gridwright.tasks.opf.commands.split import identity, split
from gridwright.tasks.opf.corpus import DEFAULT_CORPUS, Sample, open_corpus, write_corpus
from gridwright.tasks.opf.reply_schema import shortest_answer
from gridwright.tasks.opf.task import MatpowerTrack, SpecificationTrack, Track
from gridwright.workspace.finder import BUILT_IN
from gridwright.workspace.prompts import Templates

HELD_OUT_CORPUS = "held_out"
_VARIANTS = ("zero_shot", "request_only")

# Each track, and a sample's answer in the form that its prompt asks for.
_TRACKS: dict[str, tuple[Track, Callable[[Sample], str]]] = {
    "specification": (SpecificationTrack(), lambda sample: shortest_answer(sample.specification)),
    "matpower": (MatpowerTrack(), lambda sample: f"```matlab\n{MatpowerTrack().reference(sample)}```"),
}


def export_chats(
    corpus: str | Path, out: str | Path, *, track: str, prompts: str, held_out: float, seed: int
) -> ExportedChats:
    """Writes an OPF corpus as chats to train on and chats to hold out, which share no specification.

    Each prompt is the one that a campaign's chatbot sends under that variant of `prompts`. The held-out samples are
    also written as a corpus.
    """
    if track not in _TRACKS:
        raise InputError(f"--track: unknown track {track!r}. {suggest(track, _TRACKS)}")
    if prompts not in _VARIANTS:
        raise InputError(f"--prompts: chats cannot be written with {prompts!r}. {suggest(prompts, _VARIANTS)}")
    source, (chosen, answer_to), folder = open_corpus(str(corpus)), _TRACKS[track], user_path(out)
    benchmark = {identity(sample.specification) for sample in open_corpus(DEFAULT_CORPUS).samples}
    unseen = [sample for sample in source.samples if identity(sample.specification) not in benchmark]
    if not unseen:
        raise InputError(
            f"{corpus}: all its specifications are in {DEFAULT_CORPUS}, on which models are scored. "
            "Make training data with `gridwright generate opf`."
        )
    # Both tracks get the same split, so a model tuned on one can be scored on the other.
    sides = [[each for each in side if chosen.reference(each)] for side in split(unseen, held_out, seed)]
    if not all(sides):
        raise InputError(f"{corpus}: too few samples have MATPOWER code to fill both sides. Generate more.")
    templates, unused_workers = Templates(BUILT_IN, "opf", prompts), Workers()

    def chat(sample: Sample) -> Chat:
        state = chosen.state(sample, (), None, unused_workers)
        system, user = templates.messages(
            "chatbot", {"brief": templates.brief(sample.id, state), "state": state, "slots": 1}
        )
        reply = Message(role="assistant", content=answer_to(sample))
        return Chat(messages=[Message(role="system", content=system), Message(role="user", content=user), reply])

    make_usable(folder)
    recipe = {"corpus": source.name, "track": track, "prompts": prompts, "held_out": held_out, "seed": seed}
    write_corpus(folder / HELD_OUT_CORPUS, f"{source.name}-held-out", recipe, sides[1])
    write_chats(folder, recipe, map(chat, sides[0]), map(chat, sides[1]))
    train, held = map(len, sides)
    return ExportedChats(folder, train, held, len(unseen) - train - held, len(source.samples) - len(unseen))
