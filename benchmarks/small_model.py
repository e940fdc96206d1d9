"""From nothing to a table of accuracies: generates OPF requests, tunes a small model, serves it, runs it and reports.

Needs the finetune extra and a llama.cpp checkout that is built for this CPU. Every stage resumes, so the same command
goes on after a stop. ProOPF-B is scored only if --proopf is given: leave it out while you choose a recipe.
"""

import argparse
import json
import socket
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
from huggingface_hub import snapshot_download
from scipy.stats import binomtest

import gridwright
from gridwright.tasks.opf.commands.split import identity
from gridwright.tasks.opf.corpus import open_corpus, write_corpus

SYSTEMS = ["case5", "case9", "case14", "case24_ieee_rts", "case30", "case39", "case57", "case69", "case118", "case300"]
# The forms that ProOPF-B uses. An hour of training cannot teach the whole catalogue.
ENTRIES = [
    "DCOPF",
    "economic_dispatch",
    "angle_difference_penalty",
    "voltage_deviation_penalty",
    "reactive_power_generation_cost",
    "regulation_up_requirement",
    "spinning_reserve_requirement",
    "N1_contingency_constraints",
]
SCOPE = {"systems": SYSTEMS, "entries": ENTRIES, "idle_changes": True}
STATED_SHARE = 0.8  # of the training requests give values (levels 1 and 3), and the rest tell of events
SLOTS, SLOT_TOKENS = 16, 2048
REPLY_TOKENS, BASE_REPLY_TOKENS = 512, 256  # the base model often writes until it is stopped
PATIENCE_S = 7200  # a slow machine must not cost the model a case


def training_chats(out: Path, count: int) -> tuple[Path, set[str]]:
    """The folder of chats, and the identities of their specifications."""
    stated = round(count * STATED_SHARE)
    samples = []
    for name, levels, part in (("stated", [1, 3], stated), ("implied", [2, 4], count - stated)):
        gridwright.generate_opf(out / name, count=part, levels=levels, seed=0, **SCOPE)
        samples += open_corpus(str(out / name)).samples
    if not (out / "chats/chats.json").exists():
        write_corpus(out / "training", "training", {}, samples)
        gridwright.export_chats(out / "training", out / "chats", prompts="request_only", held_out=0.01)
    return out / "chats", {identity(sample.specification) for sample in samples}


def held_out_corpus(out: Path, count: int, seed: int, trained_on: set[str]) -> Path:
    """Requests from templates that training never saw, for specifications that it never saw."""
    drawn, folder = out / f"drawn-{seed}", out / f"held-out-{seed}"
    gridwright.generate_opf(drawn, count=count, seed=seed, held_out_wordings=True, **SCOPE)
    new = [sample for sample in open_corpus(str(drawn)).samples if identity(sample.specification) not in trained_on]
    write_corpus(folder, folder.name, {}, new)
    return folder


def tuned_model(chats: Path, folder: Path, options: argparse.Namespace) -> Path:
    if not (folder / "finetune.json").exists():
        recipe = ["--learning-rate", options.learning_rate, "--lora-rank", options.lora_rank]
        recipe += ["--batch-size", options.batch_size, *(["--max-steps", options.max_steps] * bool(options.max_steps))]
        command = [sys.executable, "-m", "gridwright", "finetune", chats, "--model", options.model, "--out", folder]
        started_s = time.perf_counter()
        subprocess.run(list(map(str, [*command, *recipe])), check=True)
        print(f"Training took {(time.perf_counter() - started_s) / 60:.1f} minutes.", flush=True)
    return folder


@contextmanager
def served(weights: Path, gguf: Path, llama_cpp: Path, threads: int) -> Iterator[str]:
    """The base URL of a llama.cpp server on this machine."""
    with gguf.with_suffix(".log").open("w") as log:
        if not gguf.exists():
            convert = [llama_cpp / "convert_hf_to_gguf.py", weights, "--outtype", "bf16", "--outfile", f"{gguf}.part"]
            subprocess.run([sys.executable, *convert], check=True, stderr=log)
            Path(f"{gguf}.part").rename(gguf)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [llama_cpp / "build/bin/llama-server", "--model", gguf, "--host", "127.0.0.1", "--port", port]
        command += ["--parallel", SLOTS, "--ctx-size", SLOTS * SLOT_TOKENS, "--threads", threads, "--cache-ram", 0]
        command += ["--flash-attn", "off"]
        with subprocess.Popen(list(map(str, command)), stderr=log) as server:
            try:
                while not _is_up(port):
                    if server.poll() is not None:
                        sys.exit(f"llama-server stopped. See {log.name}.")
                    time.sleep(0.2)
                yield f"http://127.0.0.1:{port}/v1"
            finally:
                server.kill()


def _is_up(port: int) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def scored(run: Path, data: Path, model: dict | str) -> list[dict]:
    campaign = {"graphs": ["chatbot"], "models": [model], "prompts": ["request_only"], "limits": {"time_s": PATIENCE_S}}
    if gridwright.run("opf-spec", out=run, data=str(data), **campaign).stopped:
        sys.exit(f"{run} is not finished. Run the same command again.")
    episodes = [each for each in gridwright.export(run) if not each["replaced"]]
    if not all(each["scored"] for each in episodes):
        sys.exit(f"Some episodes have no score. See `gridwright show {run}`.")
    return episodes


def rate(passed: list[bool]) -> str:
    if not passed:
        return "-"
    low, high = binomtest(sum(passed), len(passed)).proportion_ci(method="wilson")
    return f"{sum(passed)}/{len(passed)}, {sum(passed) / len(passed):.0%} ({low:.0%}-{high:.0%})"


def print_tables(title: str, arms: dict[str, list[dict]]) -> None:
    """Each cell has its count and a 95% Wilson interval. Flagged cases are left out of the strict score."""
    for score in ("strict", "published"):
        print(f"\n{title}, {score}\n\n| Arm | Level 1 | Level 2 | Level 3 | Level 4 | All |\n{'|---' * 6}|")
        rows = [(arm, score, episodes) for arm, episodes in arms.items()]
        for arm, measure, episodes in [*rows, ("Changing nothing", f"unchanged_{score}", arms["Follower"])]:
            by_level = defaultdict(list)
            for episode in episodes:
                if score == "published" or not episode.get("flagged"):
                    by_level[episode["level"]].append(bool(episode.get(measure)))
            cells = [*(by_level[level] for level in (1, 2, 3, 4)), [each for it in by_level.values() for each in it]]
            print(f"| {arm} | {' | '.join(map(rate, cells))} |")
    for arm, episodes in arms.items():
        causes = Counter(each["primary_cause"] for each in episodes if not (each["success"] or each.get("flagged")))
        print(f"{arm} fails by: {json.dumps(dict(causes.most_common()))}")


def model_arms(name: str, weights: Path, data: Path, options: argparse.Namespace) -> dict[str, list[dict]]:
    """A model's episodes on one set of requests, without the schema and with it."""
    arms, out = {}, options.out
    with served(weights, out / f"{name}.gguf", options.llama_cpp, options.threads) as url:
        model = {"name": f"openai:{name}", "base_url": url, "temperature": 0, "concurrency": SLOTS}
        model["timeout_s"] = PATIENCE_S
        model["max_tokens"] = BASE_REPLY_TOKENS if name == "base" else REPLY_TOKENS
        for schema in (False,) if options.tuned_only else (False, True):
            run = out / "runs" / f"{data.name}-{name}{'-schema' * schema}"
            arms[name.capitalize() + ", with the schema" * schema] = scored(run, data, model | {"json_schema": schema})
    return arms


def base_model(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=["*.json", "*.txt", "*.safetensors"]))


def main(options: argparse.Namespace) -> None:
    out = options.out
    chats, trained_on = training_chats(out, options.chats)
    sets = {"Held-out wordings": held_out_corpus(out, options.held_out, options.held_out_seed, trained_on)}
    sets |= {"ProOPF-B": options.proopf} if options.proopf else {}
    models = {options.name: tuned_model(chats, out / options.name, options)}
    models |= {} if options.tuned_only else {"base": base_model(options.model)}
    for title, data in sets.items():
        arms = {}
        for name, weights in models.items():
            arms |= model_arms(name, weights, data, options)
        print_tables(title, arms | {"Follower": scored(out / f"runs/{data.name}-follower", data, "builtin:follower")})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="A folder for the data, the models and the runs.")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="A checkout, with its programs in build/bin.")
    parser.add_argument("--proopf", type=Path, help="A ProOPF checkout.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--name", default="tuned", help="Of this recipe. Recipes in one folder share their data.")
    parser.add_argument("--chats", type=int, default=2300, help="How many requests to train on.")
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    parser.add_argument("--lora-rank", type=int, default=16)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--max-steps", type=int, help="For a short trial of a recipe.")
    parser.add_argument("--held-out", type=int, default=80, help="How many requests to test on.")
    parser.add_argument("--held-out-seed", type=int, default=3, help="Use another while you choose a recipe.")
    parser.add_argument("--tuned-only", action="store_true", help="Score only the tuned model, with no schema.")
    parser.add_argument("--threads", type=int, default=2, help="For the server.")
    main(parser.parse_args())
