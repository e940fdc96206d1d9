"""The `finetune` command."""

from pathlib import Path
from statistics import fmean
from typing import Annotated

from typer import Argument, Option

import gridwright
from gridwright.cli.printing.terminal import Json, print_json, progress_bar, say

_SMOOTHING_STEPS = 10


def finetune(
    chats: Annotated[Path, Argument(help="A folder that `export-chats` wrote.")],
    model: Annotated[str, Option(help="An instruction-tuned model: its Hugging Face name, or its folder.")],
    out: Annotated[Path, Option(help="A new folder for the tuned model.")],
    epochs: Annotated[float, Option(help="Passes over the chats.")] = 1.0,
    max_steps: Annotated[int | None, Option(help="Train for this many steps, whatever --epochs says.")] = None,
    batch_size: Annotated[int, Option(help="Chats a step.")] = 8,
    learning_rate: Annotated[float, Option(help="At its peak.")] = 2e-4,
    lora_rank: Annotated[int, Option(help="The rank of the adapter.")] = 16,
    seed: Annotated[int, Option(help="For the adapter's start and the order of the chats.")] = 0,
    as_json: Json = False,
) -> None:
    """Tune a model on exported chats, with LoRA. Needs the finetune extra. The same command resumes."""
    losses: list[float] = []
    with progress_bar("Steps") as update:
        tuned = gridwright.finetune(
            chats,
            out,
            model=model,
            epochs=epochs,
            max_steps=max_steps,
            batch_size=batch_size,
            learning_rate=learning_rate,
            lora_rank=lora_rank,
            seed=seed,
            on_loss=losses.append,
            on_progress=lambda done, total: update(done, total, f"loss {fmean(losses[-_SMOOTHING_STEPS:]):.4f}"),
        )
    if as_json:
        print_json(tuned)
    else:
        change = f"{tuned.held_out_loss_before:.3f} to {tuned.held_out_loss_after:.3f}"
        say(f"{tuned.folder}: {tuned.steps} steps took the held-out loss from {change}")
