"""Seconds a chat in `finetune` on a CPU, beside TRL's own trainer with the same adapter. Needs the finetune extra."""

import argparse
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, TrainerCallback
from trl import SFTConfig, SFTTrainer

import gridwright
from gridwright.finetuning.chats import read_chats

MODEL, BATCH = "HuggingFaceTB/SmolLM2-135M-Instruct", 4


def ours(chats: Path, out: Path, steps: int) -> list[float]:
    """The time at the end of each step."""
    ends_s: list[float] = []
    options = {"max_steps": steps, "batch_size": BATCH, "on_loss": lambda loss: ends_s.append(time.perf_counter())}
    gridwright.finetune(chats, out, model=MODEL, **options)
    return ends_s


def ours_in_float32(chats: Path, out: Path, steps: int) -> list[float]:
    """As on a CPU that has no bfloat16."""
    with patch("gridwright.finetuning.training._has_bfloat16", return_value=False):
        return ours(chats, out, steps)


def plain_trl(chats: Path, out: Path, steps: int) -> list[float]:
    """In float32, one chat at a time, with TRL's default gradient checkpointing."""
    ends_s: list[float] = []

    class Timer(TrainerCallback):
        def on_step_end(self, *arguments: object, **keywords: object) -> None:
            ends_s.append(time.perf_counter())

    dialogues = (chat.model_dump(exclude_none=True)["messages"] for chat in read_chats(chats)[0])
    settings = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": BATCH, "max_length": None, "seed": 0}
    SFTTrainer(
        AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32),
        SFTConfig(out, max_steps=steps, bf16=False, use_cpu=True, save_strategy="no", disable_tqdm=True, **settings),
        train_dataset=Dataset.from_list([{"prompt": each[:-1], "completion": each[-1:]} for each in dialogues]),
        peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", task_type="CAUSAL_LM"),
        callbacks=[Timer()],
    ).train()
    return ends_s


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    steps = 2 if parser.parse_args().quick else 4
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        gridwright.generate_opf(folder / "corpus", count=20, levels=[1, 3], systems=["case9", "case14"])
        chats = gridwright.export_chats(folder / "corpus", folder / "chats", prompts="request_only").folder
        ends_s = {
            train.__name__: train(chats, folder / train.__name__, steps) for train in (plain_trl, ours, ours_in_float32)
        }
    print(f"{MODEL}, request_only, {steps - 1} steps of {BATCH} after the first, {torch.get_num_threads()} threads")
    chat_s = {name: (ends[-1] - ends[0]) / (BATCH * (steps - 1)) for name, ends in ends_s.items()}
    for name, seconds in chat_s.items():
        print(f"{name}: {seconds:.2f} s a chat ({chat_s['plain_trl'] / seconds:.1f} times TRL's speed)")
