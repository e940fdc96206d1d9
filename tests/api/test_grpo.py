"""TRL's GRPO trainer on `make_env`, with a tiny random model whose every token is a whole reply."""

from contextlib import closing
from importlib.util import find_spec

import pytest

import gridwright
from support.needs import need

pytestmark = pytest.mark.slow


def verdicts_of(env):
    """The manual's reward function."""

    def verdict(completions, case, **_):
        rewards = []
        for completion, case_id in zip(completions, case, strict=True):
            env.reset(options={"case": case_id})
            rewards.append(env.step(completion[-1]["content"])[1])
        return rewards

    return verdict


def test_grpo_teaches_each_case_the_reply_that_its_verdict_accepts(workspace):
    need(find_spec("trl"), "the finetune extra")
    import torch
    from datasets import Dataset
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
    from trl import GRPOConfig, GRPOTrainer

    workspace(
        "tasks/breaker.py",
        """
        from pydantic import BaseModel
        from gridwright import SimpleTask

        class Switch(BaseModel):
            closed: bool

        def verdict(case, proposal):
            return proposal.closed == case["label"]["closed"]

        cases = {name: {"line": name, "label": {"closed": name == "sound"}} for name in ("sound", "faulted")}
        breaker = SimpleTask(cases, Switch, "The line is {{ line }}", verdict)
        """,
    )
    right = {"sound": '{"closed":true}', "faulted": '{"closed":false}'}
    words = ["<unk>", "<eos>", *right, *right.values()]
    tokens = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, unk_token="<unk>"))
    tokens.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=tokens, eos_token="<eos>", pad_token="<unk>")
    tokenizer.chat_template = "{{ 'faulted' if 'line is faulted' in messages[0].content else 'sound' }}"
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(words), eos_token_id=1, **sizes))

    def chances():
        logits = model(torch.tensor([[words.index(case)] for case in right])).logits[:, -1]
        return [row.softmax(0)[words.index(reply)].item() for row, reply in zip(logits, right.values(), strict=True)]

    before = chances()
    with closing(gridwright.make_env("breaker")) as env:
        rows = [{"case": case, "prompt": env.reset(options={"case": case})[1]["messages"]} for case in env.cases]
        settings = GRPOConfig(
            "grpo",
            max_steps=12,
            learning_rate=0.03,
            num_generations=8,
            per_device_train_batch_size=16,
            max_completion_length=1,
            use_cpu=True,
            bf16=False,
            save_strategy="no",
            report_to="none",
        )
        dataset = Dataset.from_list(rows)
        GRPOTrainer(model, verdicts_of(env), settings, train_dataset=dataset, processing_class=tokenizer).train()
    assert max(before) < 0.3 and min(chances()) > 0.7
