import asyncio
import subprocess
import sys
from concurrent.futures import BrokenExecutor
from importlib.util import find_spec

import pytest

import gridwright
from gridwright.errors import StoppedEarlyError
from gridwright.sweep import cluster
from gridwright.sweep.workers import Workers, open_workers
from gridwright.tasks.endings import RunSuspended
from gridwright.tasks.restore.corpus import open_corpus
from support import chores
from support.needs import need
from support.networks import bundled, saved


@pytest.fixture
def own_pools(monkeypatch):
    """So that the warm workers of other tests are not killed."""
    pools = {}
    monkeypatch.setattr("gridwright.sweep.workers._POOLS", pools)
    yield pools
    for pool in pools.values():
        pool.shutdown(kill_workers=True)


@pytest.mark.slow
def test_a_dead_worker_fails_only_the_work_that_keeps_killing_it(own_pools, tmp_path):
    async def work():
        workers = Workers()
        chosen = [(chores.die, str(tmp_path / "died")), (chores.die,), (chores.nap, 0.1), (chores.nap, 0.2)]
        return await asyncio.gather(*(workers(*each) for each in chosen), return_exceptions=True)

    once, always, *others = asyncio.run(work())
    assert (once, others) == ("survived", [0.1, 0.2])
    assert isinstance(always, BrokenExecutor)


@pytest.mark.slow
def test_the_clock_counts_work_and_not_waiting_or_warming_up(tmp_path):
    async def cpu_s(*chore):
        return (await Workers().timed(*chore))[1]

    for chore in (chores.burn, chores.burn_in_a_child):
        assert asyncio.run(cpu_s(chore)) >= 0.45
    free = [(chores.nap, 0.5), (chores.burn_in_set_up,), (chores.burn_in_an_import, str(tmp_path))]
    for chore in (*free, (chores.compile_with_numba,)):
        assert asyncio.run(cpu_s(*chore)) < 0.25, chore


@pytest.fixture
def dask():
    need(find_spec("distributed"), "the dask extra")
    from distributed import LocalCluster

    quiet = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(1, threads_per_worker=1, **quiet) as started:
        yield started


@pytest.mark.slow
def test_a_corpus_made_on_a_cluster_is_the_one_made_here(dask, cli, tmp_path):
    grid = saved(bundled("example_multivoltage"), tmp_path)
    arguments = ("generate", "restore", "--grid", grid, "--class", "mis-set", "--count", 1)
    assert cli(*arguments, "--out", tmp_path / "there", "--scheduler", dask.scheduler_address).code == 0
    assert dask.scheduler.n_tasks > 0
    assert cli(*arguments, "--out", tmp_path / "here").code == 0
    there, here = (open_corpus(str(tmp_path / name)).scenarios.values() for name in ("there", "here"))
    assert [(each.grid.changes, each.witness) for each in there] == [(each.grid.changes, each.witness) for each in here]


def test_a_worker_with_other_versions_makes_no_result():
    with pytest.raises(RunSuspended, match=r"has pandapower 3\.\S+ not 0\.1"):
        cluster._checked_call({"pandapower": "0.1"}, pytest.fail, ())


@pytest.mark.slow
def test_a_lost_scheduler_stops_the_work_early(dask):
    async def work():
        async with open_workers(dask.scheduler_address) as workers:
            await workers(chores.nap, 0)
            await asyncio.gather(workers(chores.nap, 1.5), asyncio.to_thread(dask.sync, dask.scheduler.close))
            await workers(chores.nap, 0.1)

    with pytest.raises(StoppedEarlyError, match="scheduler was lost"):
        asyncio.run(work())


@pytest.mark.slow
def test_a_wrong_scheduler_address(tmp_path):
    with pytest.raises(gridwright.InputError, match="--scheduler"):
        gridwright.run("quickstart", out=tmp_path / "run", scheduler="nonsense://")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_a_short_run_starts_one_worker_and_long_work_starts_the_rest(own_pools, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 3)
    monkeypatch.setattr("gridwright.sweep.workers._WORTH_ALL_CORES_S", 0.3)

    async def work():
        workers, counts = Workers(), []
        workers.expect(1)
        for chore in (chores.nap, 0.01), (chores.nap, 0.02), (chores.burn,), (chores.nap, 0.03):
            await workers(*chore)
            counts.append(len(own_pools["shared"]._processes))
        return counts

    assert asyncio.run(work()) == [1, 1, 1, 3]


def test_a_worker_whose_parent_died_before_it_started_ends_at_once():
    code = "import os, time, gridwright.sweep.workers as it; it._start_worker(os.getpid()); time.sleep(20)"
    orphan = subprocess.run([sys.executable, "-c", code], capture_output=True)  # it is told of a parent that it lacks
    assert (orphan.returncode, orphan.stderr) == (1, b"")
