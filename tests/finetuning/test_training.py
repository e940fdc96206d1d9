"""Training, on a tiny model with random weights and a tokenizer of bytes."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from random import Random

import httpx
import pytest

import gridwright
from gridwright.errors import InputError, StoppedEarlyError
from gridwright.finetuning.chats import Chat, write_chats
from gridwright.finetuning.examples import IGNORED, examples_of
from support.llama import free_port
from support.needs import need

pytestmark = pytest.mark.slow

TURNS = """{% for each in messages %}<{{ each.role }}>{{ SHOWN }}
{%- for call in each.tool_calls or [] %}{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %};
{%- endfor %}{{ "<assistant>" if add_generation_prompt }}"""
PLAIN = TURNS.replace("SHOWN", "each.content")
WITH_TOOLS = "{{ tools | tojson if tools }}" + PLAIN
FORGETFUL = TURNS.replace("SHOWN", "each.content if loop.last or each.role != 'assistant'")
SIZES = {"vocab_size": 256, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "bos_token_id": None, "eos_token_id": None}


@pytest.fixture(autouse=True)
def the_extra():
    need(find_spec("trl"), "the finetune extra")


def tokenizer_with(template):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    tokens = Tokenizer(
        models.BPE({each: at for at, each in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, [])
    )
    tokens.pre_tokenizer, tokens.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokens, eos_token="~", chat_template=template)


def tiny(kind="Llama", **settings):
    import torch
    import transformers

    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**SIZES, **HEADS, initializer_range=0.2, **settings)
    return transformers.AutoModelForCausalLM.from_config(config)


def chat(*messages, **rest):
    return Chat.model_validate(
        {"messages": [{"role": role, "content": text} | more for role, text, more in messages]} | rest
    )


def talk(*texts):
    return chat(*((("user", "assistant")[at % 2], text, {}) for at, text in enumerate(texts)))


def learnt(chats, template):
    tokenizer = tokenizer_with(template)
    examples = examples_of(chats, tokenizer, 1000)
    return [tokenizer.decode([label for label in each["labels"] if label != IGNORED]) for each in examples]


CALL = {"id": "1", "type": "function", "function": {"name": "flow", "arguments": {"bus": 3}}}
AGENT = chat(
    ("user", "Go", {}),
    ("assistant", "slip", {"weight": 0}),
    ("user", "No", {}),
    ("assistant", "", {"tool_calls": [CALL]}),
    ("tool", "0.9", {"tool_call_id": "1", "name": "flow"}),
    ("assistant", "low", {}),
    tools=[{"type": "function", "function": {"name": "flow", "parameters": {"type": "object"}}}],
)


def test_every_answer_and_call_is_learnt_and_nothing_else():
    assert learnt([AGENT], WITH_TOOLS) == ['flow{"bus": 3};low;']


def test_a_template_that_rewrites_earlier_turns_gives_an_example_for_each_answer():
    assert learnt([talk("a", "b", "c", "d")], PLAIN) == ["b;d;"]
    assert learnt([talk("a", "b", "c", "d")], FORGETFUL) == ["b;", "d;"]


@pytest.mark.parametrize(
    ("chats", "template", "message"),
    [
        ([AGENT], PLAIN, "leaves out tools"),
        ([talk("a" * 1000, "b")], PLAIN, "context is 1000 tokens"),
        ([talk("a", "b")], "{{ raise_exception('no users') }}", "no users"),
    ],
)
def test_chats_that_the_model_cannot_take_whole_are_refused(chats, template, message):
    with pytest.raises(InputError, match=message):
        learnt(chats, template)


@pytest.mark.parametrize("kind", ["Llama", "Qwen3"])
@pytest.mark.parametrize("seed", range(4))
def test_a_pack_has_the_loss_and_the_gradients_of_its_chats_taken_one_by_one(kind, seed):
    import torch

    from gridwright.finetuning.packing import pack, summed_loss, use_packs

    rng, model = Random(seed), tiny(kind)
    start = rng.choices(range(256), k=(0, 1, 9, 30)[seed])
    examples = []
    for _ in range(seed + 1):
        prompt, answer = (rng.choices(range(256), k=rng.randint(1, 20)) for _ in range(2))
        examples.append({"input_ids": start + prompt + answer, "labels": [IGNORED] * len(start + prompt) + answer})

    def with_gradients(loss):
        return loss, *torch.autograd.grad(loss, list(model.parameters()))

    alone = ({key: torch.tensor([value]) for key, value in each.items()} for each in examples)
    expected = with_gradients(sum(model(**each, num_items_in_batch=1).loss for each in alone))
    use_packs(model)
    torch.testing.assert_close(with_gradients(summed_loss(model, pack(examples))), expected, atol=1e-3, rtol=1e-3)


def test_packs_are_kept_to_plain_attention_and_to_the_memory():
    from gridwright.finetuning.packing import pack_size

    def sized(tokens):
        return [{"input_ids": [first] * tokens, "labels": [IGNORED] * (tokens - 1) + [1]} for first in range(8)]

    assert [pack_size(tiny(), sized(50), batch) for batch in (1, 4, 12, 64)] == [1, 4, 6, 8]
    assert pack_size(tiny(), sized(300_000), 8) is None
    assert pack_size(tiny("Mistral", sliding_window=16), sized(50), 8) is None


@pytest.mark.parametrize(
    "settings", [{"kind": "Llama"}, {"kind": "Mistral", "sliding_window": 16}], ids=["packed", "not"]
)
def test_a_stopped_run_resumes_logs_its_loss_and_saves_a_model_that_has_learnt(tmp_path, cli, monkeypatch, settings):
    import transformers

    tiny(**settings).save_pretrained(tmp_path / "base")
    tokenizer_with(PLAIN).save_pretrained(tmp_path / "base")
    (chats := tmp_path / "chats").mkdir()
    write_chats(chats, {}, [talk(f"bus {number}", "on") for number in range(16)], [talk("bus 77", "on")])
    options = {"model": str(tmp_path / "base"), "max_steps": 20, "batch_size": 2, "learning_rate": 0.01}

    def stop_at_five(step, total):
        if step == 5:
            raise StoppedEarlyError

    with pytest.raises(StoppedEarlyError):
        gridwright.finetune(chats, tmp_path / "tuned", **options, on_progress=stop_at_five)
    (torn := tmp_path / "tuned/unfinished/checkpoint-6").mkdir()  # as a kill during a save leaves it
    (torn / "trainer_state.json").write_text("{")
    monkeypatch.setattr("gridwright.cli.printing.terminal._LOG_EVERY_S", 0)
    flags = [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]
    done = cli("finetune", chats, "--out", tmp_path / "tuned", *flags, "--json")
    logged = [line.split()[-4] for line in done.err.splitlines() if " loss " in line]
    assert logged[:3] == ["5/20", "6/20", "7/20"]  # from the checkpoint of step 4
    assert done.json["held_out_loss_after"] < 0.5 * done.json["held_out_loss_before"]
    assert "gridwright" not in json.dumps(json.loads((tmp_path / "tuned/config.json").read_text()))
    generator = transformers.pipeline("text-generation", tmp_path / "tuned")
    [reply] = generator([{"role": "user", "content": "bus 42"}], max_new_tokens=3, do_sample=False)
    assert reply["generated_text"][-1]["content"] == "on;"


@pytest.mark.parametrize(
    "settings", [{"kind": "Llama"}, {"kind": "Mistral", "sliding_window": 16}], ids=["packed", "not"]
)
def test_the_held_out_loss_weighs_every_token_alike(tmp_path, settings):
    import torch

    (model := tiny(**settings)).save_pretrained(tmp_path / "base")
    (tokenizer := tokenizer_with(PLAIN)).save_pretrained(tmp_path / "base")
    held_out = [talk("a", "z" * 60), talk("b", "on"), talk("c", "k")]
    write_chats(tmp_path, {}, held_out, held_out)
    examples = examples_of(held_out, tokenizer, 1000)
    alone = ({key: torch.tensor([value]) for key, value in each.items()} for each in examples)
    nats = sum(model(**each, num_items_in_batch=1).loss.item() for each in alone)
    tuned = gridwright.finetune(tmp_path, tmp_path / "tuned", model=str(tmp_path / "base"), max_steps=1, batch_size=2)
    assert tuned.held_out_loss_before == pytest.approx(nats / (61 + 3 + 2), rel=0.005)
    assert tuned.held_out_loss_after < tuned.held_out_loss_before  # even one step learns


def test_weights_that_were_cut_short_are_named(tmp_path):
    from gridwright.finetuning.training import load_base

    tiny().save_pretrained(tmp_path)
    tokenizer_with(PLAIN).save_pretrained(tmp_path)
    (weights := tmp_path / "model.safetensors").write_bytes(weights.read_bytes()[:500])
    with pytest.raises(InputError, match="cannot be loaded"):
        load_base(str(tmp_path))


def test_a_gpu_that_only_emulates_bfloat16_gets_float32(monkeypatch):
    import torch

    from gridwright.finetuning.training import _has_bfloat16

    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation)
    assert not _has_bfloat16()


def test_a_runs_chats_are_learnt_and_the_model_is_served_to_a_campaign(tmp_path, monkeypatch):
    campaign = {"task": "three_bus", "limit": 4, "prompts": ["narrative_final"]}
    gridwright.run(
        out=tmp_path / "teacher",
        graphs=["single_agent"],
        tools=["three_bus_solver"],
        models=["builtin:follower"],
        **campaign,
    )
    chats = gridwright.export_chats(tmp_path / "teacher", tmp_path / "chats", models=["builtin:follower"]).folder
    tiny(max_position_embeddings=20_000).save_pretrained(tmp_path / "base")
    tokenizer_with(WITH_TOOLS).save_pretrained(tmp_path / "base")
    options = {"max_steps": 2, "batch_size": 1, "learning_rate": 0.01}
    tuned = gridwright.finetune(chats, tmp_path / "tuned", model=str(tmp_path / "base"), **options)
    assert tuned.held_out_loss_after < tuned.held_out_loss_before

    url = f"http://127.0.0.1:{(port := free_port())}"
    serve = ["-m", "transformers.cli.transformers", "serve", tuned.folder, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([sys.executable, *serve]) as server:
        try:
            while not is_up(url):
                assert server.poll() is None
                time.sleep(0.2)
            model = {"name": f"openai:{tuned.folder}", "base_url": f"{url}/v1", "max_tokens": 5}
            gridwright.run(out=tmp_path / "pupil", graphs=["chatbot"], models=[model], **campaign | {"limit": 1})
        finally:
            server.kill()
    [episode] = gridwright.export(tmp_path / "pupil")
    assert episode["scored"] and episode["tokens"]["output"] > 0


def is_up(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False
