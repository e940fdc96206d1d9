"""Reading a large run: the report, the episode list and one trace, at two sizes to show how the cost grows.

A few real episodes of every built-in graph are played, and then stored again and again under other models and repeats.
Commands are timed as a user runs them, start-up included.
"""

import argparse
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gridwright
from gridwright.store.queue import enqueue
from gridwright.store.store import Store
from gridwright.tasks.protocol import Case

MODELS = ("a", "b", "c")
PLAYED_CASES, REPEATS = 5, 5
GROWTH = 4


def grow(source: Path, folder: Path, n_episodes: int) -> str:
    """Gives the id of an episode with the longest trace."""
    with Store(source) as small, Store(folder, write=True) as large:
        played = {}
        for episode in small.episodes():
            outcome = episode.outcome.model_copy(update={"pictures": small.pictures(episode.id)})
            played.setdefault(episode.arm.graph, []).append((outcome, small.spans(episode.id), episode.tags))
        arms = [
            arm.model_copy(
                update={"model": model, "settings": {"models": {"all": {"name": model}}}} if arm.model else {}
            )
            for arm in small.arms().values()
            for model in (MODELS if arm.model else [None])
        ]
        tags = [its_tags for *_, its_tags in played["greedy"]]
        cases = [Case(f"C{n}", "", tags[n % len(tags)]) for n in range(-(-n_episodes // (len(arms) * REPEATS)))]
        enqueue(large, "{}", arms, cases, REPEATS)
        graphs, firsts, lengths, copies = {arm.key: arm.graph for arm in arms}, {}, {}, []
        for cell in large.listing():
            # Some repeats come from another case, so that the repeats of a case do not all agree.
            graph, number = graphs[cell.arm_key], (int(cell.case[1:]) + cell.repeat // 4) % len(tags)
            if (first := firsts.setdefault((graph, number), cell.id)) == cell.id:
                outcome, spans, _ = played[graph][number]
                large.finish(cell.id, outcome, spans)
                lengths[cell.id] = len(spans)
            else:
                copies.append((cell.id, first))
        copy_episodes(large.db, copies)
    return max(lengths, key=lengths.get)


def copy_episodes(db: sqlite3.Connection, copies: list[tuple[str, str]]) -> None:
    """Gives each cell all the rows of another, which is much quicker than storing the episode again."""
    db.execute("PRAGMA synchronous = OFF")
    with db:
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]
            if "cell" in columns and "id" not in columns:
                values = ", ".join("?" if name == "cell" else name for name in columns)
                db.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {table}")
                db.execute("CREATE INDEX by_cell ON originals (cell)")
                db.executemany(f"INSERT INTO {table} SELECT {values} FROM originals WHERE cell = ?", copies)
                db.execute("DROP TABLE originals")
        state = "status, scored, started, searchable"
        db.executemany(f"UPDATE cells SET ({state}) = (SELECT {state} FROM cells WHERE id = ?2) WHERE id = ?1", copies)


def command(*arguments: object) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    started_s = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "gridwright", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"gridwright {arguments[0]} failed")
    return time.perf_counter() - started_s, usage.ru_maxrss / 1024


def measure(folder: Path, episode: str) -> dict[str, float]:
    report_s, report_mb = command("report", folder)
    print(f"{folder.name} episodes: the report's peak memory is {report_mb:.0f} MB")
    return {
        "report": report_s,
        "show: list": command("show", folder)[0],
        "show: longest trace": command("show", folder, episode)[0],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="A smoke run.")
    n_episodes = 400 if parser.parse_args().quick else 10_000
    sizes = n_episodes // GROWTH, n_episodes
    with tempfile.TemporaryDirectory() as scratch:
        source = gridwright.run("quickstart", out=Path(scratch, "played"), limit=PLAYED_CASES).folder
        small, large = (measure(folder := Path(scratch, str(n)), grow(source, folder, n)) for n in sizes)
    print(f"{'':22}{sizes[0]:>10}{sizes[1]:>10}  growth")
    for name, time_s in large.items():
        print(f"{name:22}{small[name]:9.2f}s{time_s:9.2f}s  {time_s / small[name]:.1f}x")


if __name__ == "__main__":
    main()
