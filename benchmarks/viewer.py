"""The viewer on a large run: how long each page takes, and how soon a finished turn is on screen.

A few real episodes are played, and stored again and again under other models and repeats. Each page is timed three
ways: as the first that a new viewer serves, asked again, and just after a sweep has finished an episode. The viewer
runs in its own process, as `gridwright view` does. The turns are those of a real sweep into the same large run.
A viewer reads the newest run's list of episodes as it starts; the first page of any other run takes that much longer.
"""

import argparse
import asyncio
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from queue import Queue
from threading import Event
from urllib.request import ProxyHandler, build_opener

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from playwright.sync_api import sync_playwright
from reading import PLAYED_CASES, grow

import gridwright
from gridwright.store.store import Store

TURNS = 5
asked, answered, may_answer = Event(), Queue(), Queue()


class Prompted(BaseChatModel):
    """Gives each reply when it is told to, and notes the time."""

    _llm_type = "prompted"

    def bind_tools(self, tools, **settings):
        return self

    def _generate(self, messages, **settings):
        raise NotImplementedError

    async def _agenerate(self, messages, **settings):
        asked.set()
        text = await asyncio.to_thread(may_answer.get, timeout=60)
        answered.put(time.perf_counter())
        return ChatResult(generations=[ChatGeneration(message=AIMessage(text))])


@contextmanager
def viewer(workspace: Path) -> Iterator[str]:
    command = [sys.executable, "-m", "gridwright", "view"]
    with subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.terminate()


def fetch(url: str) -> tuple[float, bytes]:
    started_s = time.perf_counter()
    body = build_opener(ProxyHandler({})).open(url).read()
    return time.perf_counter() - started_s, body


def time_pages(workspace: Path, folder: Path, longest: str) -> None:
    with Store(folder) as store:
        episode = store.episode(longest)
        other = next(each.id for each in store.listing(case=episode.case) if each.id != longest)
        spans = store.spans(longest)
    pages = {
        "runs": "",
        "episodes": "runs/large/episodes",
        "filtered": "runs/large/episodes?status=failed&mode=no_effect&page=3",
        "search, many hits": "runs/large/episodes?q=rank_maneuvers",
        "search, no hit": "runs/large/episodes?q=unheard+of",
        "cases": "runs/large/cases",
        "longest episode": f"runs/large/episode/{longest}",
        "comparison": f"runs/large/compare/{longest}/{other}",
        "report": "runs/large/",
    }
    print(f"{'page':20}{'first':>8}{'again':>8}{'changed':>9}")
    for name, path in pages.items():
        with viewer(workspace) as url, Store(folder, write=True) as store:
            fetch(url + "static/style.css")
            started_s = time.perf_counter()
            first_s, body = fetch(url + path)
            while b'id="working"' in body:
                time.sleep(0.7)
                body = fetch(url + path)[1]
            if b"could not be made" in body:
                raise SystemExit("The report's tables could not be made. `gridwright report` would say why.")
            tables_s, again_s = time.perf_counter() - started_s, fetch(url + path)[0]
            store.finish(longest, episode.outcome, spans)
            print(f"{name:20}{first_s:7.2f}s{again_s:7.2f}s{fetch(url + path)[0]:8.2f}s")
    with Store(folder) as store:
        started_s = time.perf_counter()
        store.listing()
    print(f"Reading the list of episodes at the start took {time.perf_counter() - started_s:.2f} s.")
    print(f"The report's tables followed its first page after {tables_s:.1f} s.")


def time_turns(workspace: Path, folder: Path) -> None:
    settings = {"graphs": ["single_agent"], "models": ["test:prompted"], "limit": 1}
    with viewer(workspace) as url, sync_playwright() as playwright, ThreadPoolExecutor(1) as pool:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        sweep = pool.submit(
            gridwright.run, "quickstart", out=folder, chat_models={"test:prompted": Prompted()}, **settings
        )
        while not asked.wait(0.1):
            if sweep.done():
                raise SystemExit(f"The sweep asked nothing: {sweep.result()}")
        with Store(folder) as store:
            (running,) = (each.id for each in store.listing() if each.status == "PENDING" and not each.removed)
        page.goto(f"{url}runs/large/episode/{running}")
        delays_s = []
        for turn in range(TURNS):
            may_answer.put(text := f"Reply number {turn}.")
            page.wait_for_function("text => document.body.textContent.includes(text)", arg=text, polling=20)
            delays_s.append(time.perf_counter() - answered.get())
        for _ in range(100):
            may_answer.put("The rest.")
    print(f"A finished turn was on screen within {max(delays_s):.2f} s (slowest of {TURNS}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    n_episodes = 500 if parser.parse_args().quick else 50_000
    with tempfile.TemporaryDirectory() as scratch:
        source = gridwright.run("quickstart", out=Path(scratch, "played"), limit=PLAYED_CASES).folder
        workspace = Path(scratch, "workspace")
        longest = grow(source, folder := workspace / "runs/results/large", n_episodes)
        print(f"{n_episodes:,} episodes")
        time_pages(workspace, folder, longest)
        time_turns(workspace, folder)


if __name__ == "__main__":
    main()
