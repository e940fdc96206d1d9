"""Faster training on a CPU: several chats go through the model as one sequence, and their common start only once.

The sequence is the start that the chats share (their instructions), then the rest of each chat. Attention lets each
rest see the start and itself, so the loss and the gradients are those of the chats taken one by one.
"""

from collections.abc import Sequence
from typing import Any

import psutil
import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from trl import SFTTrainer

from gridwright.finetuning.examples import IGNORED, Example, shared_length

_ATTENTION = "gridwright_packed"
_MOST_IN_A_PACK = 8  # larger packs are no faster
_LOGIT_BYTES = 14  # with its copies and its gradient
_MEMORY_SHARE = 0.6  # of what is free


def pack_size(model: Any, examples: Sequence[Example], batch_size: int) -> int | None:
    """How many examples to pack. None if the model cannot take packs, or if even one needs gradient checkpointing."""
    config = model.config.get_text_config()
    if not (_attends_to_all(config) and model.is_backend_compatible() and config._attn_implementation == "sdpa"):
        return None
    # Roughly how many numbers a token keeps in each layer for the backward pass, besides its attention weights.
    kept = 20 * config.hidden_size + 4 * getattr(config, "intermediate_size", 4 * config.hidden_size)
    number_bytes, shared = config.num_hidden_layers * model.dtype.itemsize, _shared_start(examples)
    own_bytes = sorted(
        (len(labels) - shared) * (kept + config.num_attention_heads * len(labels)) * number_bytes
        + (len(labels) - labels.count(IGNORED)) * config.vocab_size * _LOGIT_BYTES
        for labels in (each["labels"] for each in examples)
    )
    room_bytes = _MEMORY_SHARE * psutil.virtual_memory().available - shared * kept * number_bytes
    sizes = (size for size in range(min(batch_size, _MOST_IN_A_PACK), 0, -1) if batch_size % size == 0)
    return next((size for size in sizes if sum(own_bytes[-size:]) < room_bytes), None)


def _attends_to_all(config: Any) -> bool:
    """Whether every layer sees all earlier tokens, as the attention of a pack does."""
    layer_types = set(getattr(config, "layer_types", None) or ())
    return layer_types <= {"full_attention"} and not getattr(config, "sliding_window", None)


def _shared_start(examples: Sequence[Example]) -> int:
    """It ends before the last token of any prompt, as that token predicts the first of the answer."""
    prompts = [next(at for at, label in enumerate(each["labels"]) if label != IGNORED) for each in examples]
    return min(shared_length([each["input_ids"] for each in examples]), min(prompts) - 1)


def pack(examples: Sequence[Example]) -> dict[str, Any]:
    shared = _shared_start(examples)
    parts = [(examples[0], 0, shared), *((each, shared, len(each["labels"])) for each in examples)]
    return {
        "input_ids": torch.tensor([[token for each, start, end in parts for token in each["input_ids"][start:end]]]),
        "labels": torch.tensor([[label for each, start, end in parts for label in each["labels"][start:end]]]),
        "position_ids": torch.cat([torch.arange(start, end) for _, start, end in parts])[None],
        "part_lengths": [end - start for _, start, end in parts],
    }


def _attention(
    module: Any, query: Any, key: Any, value: Any, mask: None, *, part_lengths: list[int], **rest: Any
) -> Any:
    """Causal attention within the first part of a pack, and from each later part to the first and itself."""
    queries, keys, values = (each.split(part_lengths, dim=2) for each in (query, key, value))
    shared, (_, heads, _, width), key_heads = part_lengths[0], query.shape, key.shape[1]
    outputs = [sdpa_attention_forward(module, queries[0], keys[0], values[0], None, **rest)[0]] if shared else []
    for part, length in enumerate(part_lengths[1:], 1):
        # With a mask, plain products are twice as fast on a CPU as PyTorch's fused attention.
        seen_keys, seen_values = (torch.cat((each[0][0], each[part][0]), dim=1) for each in (keys, values))
        hidden = torch.full((length, shared + length), -torch.inf, dtype=value.dtype).triu(shared + 1)
        asking, scale = queries[part].reshape(key_heads, -1, width), rest.get("scaling") or width**-0.5
        scores = torch.baddbmm(hidden.repeat(heads // key_heads, 1), asking, seen_keys.mT, alpha=scale)
        outputs.append((scores.softmax(-1) @ seen_values).view(1, heads, length, -1).transpose(1, 2))
    return torch.cat(outputs, dim=1), None


def use_packs(model: Any) -> None:
    AttentionInterface.register(_ATTENTION, _attention)
    model.set_attn_implementation(_ATTENTION)


def summed_loss(model: Any, packed: dict[str, Any]) -> Any:
    """Over the learnt tokens of a pack, in nats. No logits are computed for the others."""
    inputs, targets = {key: packed[key] for key in packed.keys() - {"labels"}}, packed["labels"][0, 1:]
    learnt = (targets != IGNORED).nonzero()[:, 0]
    logits = model(**inputs, logits_to_keep=learnt, use_cache=False).logits[0]
    return torch.nn.functional.cross_entropy(logits.float(), targets[learnt], reduction="sum")


class PackingTrainer(SFTTrainer):  # type: ignore[misc]
    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        return summed_loss(model, inputs) / (num_items_in_batch or (inputs["labels"] != IGNORED).sum())
