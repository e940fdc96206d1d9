"""Supervised fine-tuning with a LoRA adapter, on TRL and PEFT. Importing this needs the finetune extra."""

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from datasets import Dataset
from peft import LoraConfig
from peft.helpers import disable_input_dtype_casting
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback, set_seed
from transformers.trainer import TRAINER_STATE_NAME
from trl import SFTConfig, SFTTrainer

from gridwright.errors import InputError
from gridwright.files import user_path
from gridwright.finetuning.chats import Chat
from gridwright.finetuning.examples import IGNORED, Example, examples_of
from gridwright.finetuning.packing import PackingTrainer, pack, pack_size, use_packs
from gridwright.finetuning.settings import TuningSettings

OnStep = Callable[[int, int, float], None]  # steps done, steps in all, and the last one's loss

_CHECKPOINT_SHARE = 0.1  # of the steps
_WARM_UP_SHARE = 0.03


class Base(NamedTuple):
    model: Any
    tokenizer: Any


class Losses(NamedTuple):
    """Over the held-out answers' tokens, in nats a token."""

    steps: int
    before: float
    after: float


def load_base(name: str) -> Base:
    name = str(user_path(name)) if name.startswith("~") else name  # a hub's name is no path
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        dtype = torch.bfloat16 if _has_bfloat16() else torch.float32
        model = AutoModelForCausalLM.from_pretrained(name, dtype=dtype, trust_remote_code=False)
    except (OSError, ValueError, SafetensorError) as error:
        reason = " ".join(str(error).split())[:400]
        raise InputError(f"--model: {name} cannot be loaded. Give a Hugging Face name or a folder. {reason}") from error
    if not tokenizer.chat_template:
        raise InputError(f"--model: {name} has no chat template. Give an instruction-tuned model.")
    return Base(model, tokenizer)


def tokenized(base: Base, chats: Sequence[Chat]) -> list[Example]:
    context_tokens = getattr(base.model.config.get_text_config(), "max_position_embeddings", sys.maxsize)
    return examples_of(chats, base.tokenizer, context_tokens)


def tune(
    base: Base,
    train: list[Example],
    held_out: list[Example],
    plan: TuningSettings,
    checkpoints: Path,
    out: Path,
    on_step: OnStep,
) -> Losses:
    """Resumes from the last checkpoint, and saves the model with the adapter merged in, so any server can load it."""
    # A GPU has little memory, so there chats go through one at a time, with TRL's gradient checkpointing.
    on_cpu = not torch.accelerator.is_available()
    packed = pack_size(base.model, [*train, *held_out], plan.batch_size) if on_cpu else None
    at_once, n_steps = packed or 1, plan.max_steps or plan.epochs * len(train) / plan.batch_size
    settings = SFTConfig(
        output_dir=str(checkpoints),
        num_train_epochs=plan.epochs,
        max_steps=plan.max_steps or -1,
        learning_rate=plan.learning_rate,
        warmup_steps=int(_WARM_UP_SHARE * n_steps),  # rounded down, as a warm-up starts at a rate of zero
        adam_beta2=0.95,  # a run is short, and the large gradients of its first steps should soon be forgotten
        per_device_train_batch_size=at_once,
        per_device_eval_batch_size=at_once,
        gradient_accumulation_steps=max(plan.batch_size // (at_once * max(torch.cuda.device_count(), 1)), 1),
        activation_checkpointing=not packed,
        max_length=None,
        use_cpu=on_cpu,
        bf16=_has_bfloat16(),
        dataloader_pin_memory=torch.cuda.is_available(),
        seed=plan.seed,
        logging_steps=1,
        save_steps=_CHECKPOINT_SHARE,
        save_total_limit=1,
        report_to="none",
        disable_tqdm=True,
    )
    if packed:
        use_packs(base.model)
    set_seed(plan.seed)  # the adapter is drawn before the trainer seeds anything
    with redirect_stdout(sys.stderr):
        trainer = (PackingTrainer if packed else SFTTrainer)(
            model=base.model,
            processing_class=base.tokenizer,
            args=settings,
            data_collator=pack if packed else None,
            train_dataset=Dataset.from_list(train),
            eval_dataset=Dataset.from_list(held_out),
            peft_config=LoraConfig(
                r=plan.lora_rank, lora_alpha=2 * plan.lora_rank, target_modules="all-linear", task_type="CAUSAL_LM"
            ),
            callbacks=[_Progress(on_step)],
        )
        trainer.remove_callback(PrinterCallback)
        # Mixed precision casts each adapter's input itself, so PEFT's cast to the adapter's type is a wasted copy.
        with disable_input_dtype_casting(trainer.model, active=bool(packed)):
            before = _held_out_loss(trainer)  # a new adapter changes nothing, so this is the base model's
            steps = trainer.train(resume_from_checkpoint=_last_whole_checkpoint(checkpoints)).global_step
            after = _held_out_loss(trainer)
        # In bfloat16, part of a small update would be rounded away. A GPU may have no room for more.
        (trainer.model.float() if on_cpu else trainer.model).merge_and_unload().save_pretrained(out)
        base.tokenizer.save_pretrained(out)
    return Losses(steps, before, after)


def _held_out_loss(trainer: Any) -> float:
    """In nats a token. The trainer's own figure is a mean over batches, so it would change with the size of a pack."""
    nats, tokens = 0.0, 0
    trainer.model.eval()
    for batch in trainer.get_eval_dataloader():
        learnt = int((batch["labels"] != IGNORED).sum())
        with trainer.accelerator.autocast():
            loss, _, _ = trainer.prediction_step(trainer.model, batch, prediction_loss_only=True)
        nats, tokens = nats + float(loss) * learnt, tokens + learnt
    return nats / tokens


def _last_whole_checkpoint(checkpoints: Path) -> str | None:
    """A run may be killed while it saves. The trainer writes its state last, and only then drops the older one."""
    by_step = {}
    for state in checkpoints.glob(f"*/{TRAINER_STATE_NAME}"):
        with suppress(ValueError):
            by_step[json.loads(state.read_bytes())["global_step"]] = str(state.parent)
    return by_step[max(by_step)] if by_step else None


def _has_bfloat16() -> bool:
    """Whether the hardware multiplies in bfloat16. Where that is emulated, it is slower than float32."""
    if torch.accelerator.is_available():
        return bool(torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class _Progress(TrainerCallback):  # type: ignore[misc]
    def __init__(self, on_step: OnStep) -> None:
        self._on_step = on_step

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **unused: Any) -> None:
        if "loss" in logs:
            self._on_step(state.global_step, state.max_steps, logs["loss"])
