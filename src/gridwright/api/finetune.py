"""`finetune`."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gridwright.extras import require_extra
from gridwright.files import digest, to_json, user_path, validated, write_whole
from gridwright.finetuning.chats import read_chats
from gridwright.finetuning.settings import TuningSettings
from gridwright.tasks.corpus import checkpoints_in, require_usable

_REPORT_FILE, _REPORT_VERSION = "finetune.json", 1


@dataclass(frozen=True)
class Tuned:
    """What `finetune` made.

    Attributes:
        folder: The tuned model, as an ordinary Hugging Face folder.
        steps: How many training steps were taken.
        held_out_loss_before: The base model's loss on the held-out answers, in nats a token.
        held_out_loss_after: The tuned model's.
    """

    folder: Path
    steps: int
    held_out_loss_before: float
    held_out_loss_after: float


def finetune(
    chats: str | Path,
    out: str | Path,
    *,
    model: str,
    epochs: float = 1.0,
    max_steps: int | None = None,
    batch_size: int = 8,
    learning_rate: float = 2e-4,
    lora_rank: int = 16,
    seed: int = 0,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_loss: Callable[[float], None] = lambda loss: None,
) -> Tuned:
    """Tunes a Hugging Face model on exported chats, and saves it whole. The same call resumes.

    Args:
        chats: A folder that `export_chats` wrote.
        out: A new folder for the tuned model.
        model: An instruction-tuned model: its Hugging Face name, or its folder.
        epochs: How many passes to make over the chats.
        max_steps: Train for this many steps, whatever `epochs` says.
        batch_size: How many chats make a step.
        learning_rate: The rate at its peak. It then falls to zero in a straight line.
        lora_rank: The rank of the LoRA adapter.
        seed: For the adapter's start and the order of the chats.
        on_progress: Called after each step, with the steps done and their total.
        on_loss: Called just before `on_progress`, with that step's training loss.

    Returns:
        Where the model is, and its loss on the held-out chats before and after.

    Raises:
        InputError: If the chats, the model or an option cannot be used, or the finetune extra is missing.
    """
    given = {"model": model, "epochs": epochs, "max_steps": max_steps, "batch_size": batch_size, "seed": seed}
    plan = validated(given | {"learning_rate": learning_rate, "lora_rank": lora_rank}, TuningSettings, "finetune")
    (train, held_out), folder = read_chats(user_path(chats)), user_path(out)
    options = plan.model_dump() | {
        "chats": digest([digest(chat.model_dump(exclude_none=True)) for chat in (*train, *held_out)])
    }
    require_usable(folder, options)
    for module in ("trl", "peft"):
        require_extra("finetune", module)
    from gridwright.finetuning.training import load_base, tokenized, tune

    base = load_base(plan.model)
    examples = tokenized(base, train), tokenized(base, held_out)

    def on_step(done: int, total: int, loss: float) -> None:
        on_loss(loss)
        on_progress(done, total)

    checkpoints = checkpoints_in(folder, options)
    losses = tune(base, *examples, plan, checkpoints, folder, on_step)
    report = {"format_version": _REPORT_VERSION, "options": options, "held_out_loss": losses._asdict()}
    write_whole(folder / _REPORT_FILE, to_json(report) + "\n")
    shutil.rmtree(checkpoints)
    return Tuned(folder, *losses)
