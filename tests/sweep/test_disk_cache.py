import asyncio
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from gridwright import disk_cache
from gridwright.disk_cache import CacheEntry
from gridwright.grid.solvers import inventory_of
from gridwright.sweep.workers import LocalPool, Workers
from gridwright.tasks.restore.assessment import assess_fast
from gridwright.tasks.restore.task import load

LONG_AGO_S = 1e9


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDWRIGHT_CACHE_DIR", str(tmp_path / "cache"))
    new_start()
    yield tmp_path / "cache/startup"
    new_start()


@pytest.fixture
def put(tmp_path, monkeypatch):
    """Writes a file beside the installed libraries, before a new start."""

    def write(name, text, changed_s=LONG_AGO_S):
        (path := tmp_path / "site" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for each in (path, path.parent):
            os.utime(each, (changed_s, changed_s))
        new_start()

    write("a_solver/__init__.py", "x = 1")
    monkeypatch.syspath_prepend(tmp_path / "site")
    return write


def new_start():
    disk_cache._code_stamp.cache_clear()
    disk_cache._remove_old_entries.cache_clear()


def entry(*inputs):
    return CacheEntry(("a_solver",), *inputs)


@pytest.mark.parametrize(
    "change",
    [
        ("a_solver/__init__.py", "x = 2", LONG_AGO_S + 1),
        ("a_solver/__init__.py", "x = 10"),
        ("a_solver/deep/more.so", ""),
        ("other-2.0.dist-info/METADATA", ""),
    ],
)
def test_an_entry_is_for_its_inputs_and_its_code_alone(put, change):
    entry("case", 1).write("first")
    put("a_solver/__pycache__/x.pyc", "")
    assert (entry("case", 1).read(), entry("case", 2).read()) == ("first", None)
    put(*change)
    assert entry("case", 1).read() is None


def test_nothing_is_kept_if_the_code_in_memory_may_be_older_than_its_file(put, folder):
    put("a_solver/__init__.py", "x = 2", time.time())
    entry().write("from the old code")
    assert entry().read() is None and not folder.exists()


@pytest.mark.parametrize("damage", [lambda it: b"", lambda it: it[:-1], lambda it: it.replace(b"value", b"valve")])
def test_a_damaged_entry_is_not_used(folder, damage):
    entry().write("value")
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert entry().read() is None


def test_nor_is_one_under_anothers_name_or_from_another_user(folder, monkeypatch):
    entry(1).write("one")
    (first,) = folder.iterdir()
    entry(2).write("two")
    (second,) = set(folder.iterdir()) - {first}
    second.write_bytes(first.read_bytes())
    assert (entry(1).read(), entry(2).read()) == ("one", None)
    monkeypatch.setattr(os, "geteuid", lambda: first.stat().st_uid + 1)
    assert entry(1).read() is None


def test_a_folder_that_cannot_be_made_is_no_error(folder):
    folder.parent.write_text("a file, which stops even root")
    entry().write("value")
    assert entry().read() is None


def test_readers_beside_writers_get_a_whole_value(folder):
    def write_and_read(n):
        entry().write([n] * 50_000)
        return entry().read()

    with ThreadPoolExecutor(4) as threads:
        assert all(found == found[:1] * 50_000 for found in threads.map(write_and_read, range(24)))
    assert len(list(folder.iterdir())) == 1


def test_old_entries_are_removed_and_other_files_stay(folder):
    entry("old").write(1)
    (folder / "notes.txt").touch()
    for path in folder.iterdir():
        os.utime(path, (LONG_AGO_S, LONG_AGO_S))
    new_start()
    entry("new").write(2)
    assert (entry("old").read(), entry("new").read(), (folder / "notes.txt").exists()) == (None, 2, True)


def test_a_case_opens_from_the_cache_as_the_solver_gives_it(monkeypatch):
    task = load("ieee118", {})

    async def states():
        workers = Workers()
        return [(await task.begin(case, workers)).state for case in ("G0001", "G0002")]

    async def solved(state):
        return [await Workers()(function, state.grid) for function in (inventory_of, assess_fast)]

    expected = [asyncio.run(solved(state)) for state in asyncio.run(states())]
    monkeypatch.delattr(LocalPool, "run")
    found = [[state.inventory, state.assessment] for state in asyncio.run(states())]
    assert repr(found) == repr(expected) and repr(found[0]) != repr(found[1])  # by text, as a missing limit is NaN
