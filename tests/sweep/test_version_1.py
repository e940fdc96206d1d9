"""A run that release 0.1.0 stored, from the workspace in version_1/: never regenerate either.

It was started with a cap of $2. Of its four episodes, two are scored, one has a reply, and one was not begun.
"""

import ctypes
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage

import gridwright
from gridwright.store.store import Store
from support.scripted import Scripted

RUN = Path("run")


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("version_1"), tmp_path / "study"))


def sweep(**settings):
    """Gives the number of calls paid for, which is one for each episode."""
    usage = {"input_tokens": 5000, "output_tokens": 10, "total_tokens": 5010}
    chat = Scripted(replies=[AIMessage("P1 = 1 MW, Q1 = 1 Mvar", usage_metadata=usage)])
    result = gridwright.run("study.toml", out=RUN, chat_models={"test:a": chat}, **settings)
    assert result.stopped is None
    return len(chat.requests)


def counted():
    """The store version of each case's episode."""
    return sorted((each.case, each.arm.stamps["schema"]) for each in gridwright.episodes(RUN, replaced=False))


def contents(store):
    cells = store.listing()
    of_cells = [(store.spans(cell.id), store.calls(cell.id)) for cell in cells]
    return cells, of_cells, list(store.episodes()), store.arms(), store.state()


def edit(path, before, after):
    assert before in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(before, after))


def test_reading_leaves_the_file_alone_and_sees_what_the_migration_gives():
    before = (RUN / "run.sqlite").read_bytes()
    with Store(RUN) as store:
        read = contents(store)
    assert (RUN / "run.sqlite").read_bytes() == before
    assert [cell.started for cell in read[0]] == [True, True, True, False]
    assert [len(calls) for _, calls in read[1]] == [0, 0, 1, 0]
    assert read[-1] == pytest.approx((5 * 0.00101, 0, 2, None, None, False))
    with Store(RUN, write=True) as store:
        assert contents(store) == read
        assert store.db.execute("PRAGMA user_version").fetchone() == (2,)


def test_a_migration_that_fails_leaves_version_1_whole():
    with closing(sqlite3.connect(RUN / "run.sqlite")) as db:
        db.execute("CREATE INDEX calls_by_cell ON texts (hash)")  # so one of its last steps fails
        before = list(db.iterdump())
        with pytest.raises(gridwright.InputError, match="already exists"):
            Store(RUN, write=True)
        assert (list(db.iterdump()), db.execute("PRAGMA user_version").fetchone()) == (before, (1,))


@pytest.mark.slow
def test_an_upgrade_buys_no_finished_episode_again(cli, caplog):
    before = list(gridwright.export(RUN))
    assert (sweep(limit=2), sweep(limit=2)) == (0, 0)
    assert "2 finished episodes come from an earlier Gridwright" in caplog.text
    queue = gridwright.dry_run("study.toml", out=RUN, chat_models={"test:a": Scripted(replies=[])})
    assert (queue.pending, queue.arms[0].replayable, queue.cap_usd) == (2, 1, 2)
    assert (sweep(), sweep()) == (2, 0)
    assert counted() == [("T001", "1"), ("T002", "1"), ("T003", "2"), ("T004", "2")]
    assert list(gridwright.export(RUN))[:2] == before
    assert (cli("report", RUN).code, cli("verify", RUN).code) == (0, 0)


def test_they_are_bought_again_on_request_and_the_old_ones_stay_stored():
    assert (sweep(), sweep(rerun_old=True), sweep()) == (2, 2, 0)
    assert {version for _, version in counted()} == {"2"}
    assert len(list(gridwright.export(RUN, replaced=True))) == 6


@pytest.mark.parametrize("resumed_first", [False, True])
@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("prompts/three_bus/mine/solo.j2", "Answer.", "Answer now."),
        ("tools/limits.py", "400", "500"),
        ("graphs/once.py", '"solo")', '"solo", hint=1)'),
        ("study.toml", "concurrency = 1", "limits.tool_calls = 3"),
    ],
)
def test_the_users_own_edit_still_replaces_the_arm(path, before, after, resumed_first):
    if resumed_first:
        sweep(limit=2)
    edit(path, before, after)
    assert sweep(limit=2) == 2
    assert counted() == [("T001", "2"), ("T002", "2")]
    edit(path, after, before)
    assert sweep(limit=2) == 0
    assert [each for each in counted() if each[0] < "T003"] == [("T001", "1"), ("T002", "1")]


def test_other_model_settings_are_a_rival():
    model = {"name": "test:a", "max_tokens": 50, "price_usd_per_mtok": {"input": 1, "output": 1}}
    assert sweep(limit=2, models=[model]) == 2
    assert len(counted()) == 6


def without_root_powers():
    """Root may write anywhere, unless it gives that up."""
    drop_from_bounding_set, override_permissions = 24, 1
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions)


@pytest.mark.skipif(sys.platform != "linux", reason="it drops a Linux capability")
def test_runs_open_in_read_only_folders(tmp_path):
    folders = [shutil.copytree(RUN, tmp_path / "old")]
    with Store(RUN, write=True):  # so that the writes below stay in SQLite's log, as after a kill
        sweep()
        folders.append(shutil.copytree(RUN, tmp_path / "killed"))
        folders.append(shutil.copytree(RUN, tmp_path / "copied", ignore=shutil.ignore_patterns("*-shm")))
    folders.append(shutil.copytree(RUN, tmp_path / "new ?#%"))
    for path in (path for folder in folders for path in (*folder.iterdir(), folder)):
        path.chmod(0o555)
    code = """
import os, sys, gridwright
for folder in sys.argv[1:]:
    assert not os.access(folder, os.W_OK)
    episodes = list(gridwright.export(folder, traces=True))
    assert gridwright.show(folder, episodes[-1]["id"]).spans and gridwright.verify(folder).ok
    print(len(episodes), len(gridwright.export_file(folder, "jsonl", out="all.jsonl").read_text().splitlines()))
"""
    command = [sys.executable, "-c", code, *map(str, folders)]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=without_root_powers, check=False)
    for folder in folders:
        folder.chmod(0o755)
    assert done.stdout.splitlines() == ["2 2", "4 4", "4 4", "4 4"], done.stderr
