"""Runs a user's tool set on a thread of its own, so that a tool that hangs does not stop the run.

Each tool set has one event loop for all episodes, so they can share a client or a lock.
"""

import asyncio
import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from gridwright.llm.meter import Meter, TimedCompute

T = TypeVar("T")

TICK_S = 0.05  # waits are counted in ticks, so that a pause of the whole process does not look like a hang


class ToolHung(Exception):
    def __init__(self, stack: list[traceback.FrameSummary]) -> None:
        self.stack = stack


@dataclass(eq=False)
class _Call:
    """What one tool call has used, and where its code is running."""

    started: bool = False
    cpu_s: float = 0.0
    solver_jobs: int = 0  # that it is waiting for now
    threads: set[int] = field(default_factory=set)  # that are running its code now
    last_task: asyncio.Task[Any] | None = None  # the last of its tasks to run

    def run(self, function: Callable[..., T], *args: Any) -> T:
        self.threads.add(threading.get_ident())
        started_s = time.thread_time()
        try:
            return function(*args)
        finally:
            self.cpu_s += time.thread_time() - started_s
            self.threads.discard(threading.get_ident())

    def stack(self) -> list[traceback.FrameSummary]:
        """The lines at which it is waiting, and then those at which it is running."""
        frames, work = [], self.last_task and self.last_task.get_coro()
        while frame := getattr(work, "cr_frame", None):
            frames.append((frame, frame.f_lineno))
            work = getattr(work, "cr_await", None)
        for thread, frame in sys._current_frames().items():
            if thread in self.threads:
                frames += reversed(list(traceback.walk_stack(frame)))
        return traceback.StackSummary.extract(frames)

    def interrupt(self) -> None:
        """Ends an endless loop, which would hold Python's global lock and slow every other episode."""
        for thread in list(self.threads):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(SystemExit))


_CALL: ContextVar[_Call] = ContextVar("call")


if sys.platform == "win32":
    _EventLoop = asyncio.ProactorEventLoop  # the only one there that can start a subprocess
else:
    _EventLoop = asyncio.SelectorEventLoop


class _ToolLoop(_EventLoop):
    """An event loop on its own thread, which knows whose code it is running."""

    def __init__(self, tool_set: str) -> None:
        super().__init__()
        self.running_call: _Call | None = None
        self.hang: ToolHung | None = None  # set once a call has blocked the loop, which is then not used again
        threading.Thread(target=self.run_forever, name=f"tool set {tool_set}", daemon=True).start()

    def call_soon(self, callback: Any, *args: Any, context: Context | None = None) -> asyncio.Handle:  # type: ignore[override]
        """asyncio schedules each step of a task through this method."""
        return super().call_soon(self._run_step, callback, *args, context=context)

    def _run_step(self, callback: Callable[..., object], *args: Any) -> None:
        call = self.running_call = _CALL.get(_Call())
        if isinstance(task := getattr(callback, "__self__", None), asyncio.Task):
            call.last_task = task
        with suppress(SystemExit, KeyboardInterrupt):  # these would stop the loop; the task keeps them as its result
            call.run(callback, *args)
        self.running_call = None

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        """Runs a plain function on a daemon thread. A pool's thread that hung would keep the process from exiting."""
        if executor is not None:
            return super().run_in_executor(executor, func, *args)
        call, result = _CALL.get(_Call()), Future[T]()
        result.set_running_or_notify_cancel()

        def work() -> None:
            try:
                result.set_result(call.run(func, *args))
            except BaseException as error:
                result.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return asyncio.wrap_future(result, loop=self)

    def abandon(self, blocker: _Call) -> None:
        self.hang = ToolHung(blocker.stack())
        self.set_exception_handler(lambda *_: None)  # the calls left on it are reported as hung
        self.call_soon_threadsafe(self.stop)
        blocker.interrupt()


_LOOPS: dict[str, _ToolLoop] = {}  # by tool set; kept for the process, as a package's module-level clients are


async def run_in_thread(tool_set: str, work: Callable[[], Awaitable[T]], meter: Meter, limit_s: float) -> T:
    """Runs `work` on the tool set's loop, and charges its CPU time to the meter. Raises ToolHung after `limit_s`."""
    if tool_set not in _LOOPS or _LOOPS[tool_set].hang:
        _LOOPS[tool_set] = _ToolLoop(tool_set)
    loop, call, context = _LOOPS[tool_set], _Call(), copy_context()

    async def start() -> T:
        if loop.hang:
            raise loop.hang
        call.started = True
        try:
            return await work()
        except (SystemExit, KeyboardInterrupt, asyncio.CancelledError) as stop:
            if (task := asyncio.current_task()) and task.cancelling():  # by us, and not by the tool
                raise
            raise RuntimeError(f"it raised {stop!r}").with_traceback(stop.__traceback__) from None

    context.run(_CALL.set, call)
    result = asyncio.wrap_future(context.run(asyncio.run_coroutine_threadsafe, start(), loop))
    try:
        await _wait(result, call, loop, meter, limit_s)
    finally:
        result.cancel()
        meter.clock_s += call.cpu_s
        call.last_task = None  # whose context holds the call, in a cycle that only a collection would free
    if loop.hang and not call.started:  # it was only queued behind the call that hung
        return await run_in_thread(tool_set, work, meter, limit_s)
    if loop.hang and result.cancelled():
        raise loop.hang
    return result.result()


async def _wait(result: asyncio.Future[Any], call: _Call, loop: _ToolLoop, meter: Meter, limit_s: float) -> None:
    """Returns when the result is in or the loop is abandoned. Waits for a worker or for another call do not count."""
    own_s = blocked_s = 0.0
    blocker, clock_at_start_s = None, meter.clock_s
    while True:
        await asyncio.wait([result], timeout=TICK_S)
        if result.done() or loop.hang:
            return
        if (running := loop.running_call) and running is not call:
            blocker, blocked_s = running, TICK_S + (blocked_s if running is blocker else 0)
            if blocked_s > 2 * limit_s:  # a task that a finished call left behind, which nobody else is timing
                loop.abandon(running)
        elif running or not call.solver_jobs:
            own_s += TICK_S
        if max(own_s, meter.clock_s - clock_at_start_s) >= limit_s:
            hung = ToolHung(call.stack())
            loop.abandon(call) if running is call else call.interrupt()
            raise hung


def from_any_thread(timed_compute: TimedCompute) -> TimedCompute:
    """Wraps `timed_compute`, which works only on the present event loop, so that a tool can call it from its own."""
    home = asyncio.get_running_loop()

    async def compute(function: Callable[..., T], /, *args: Any, cache: bool = True) -> tuple[T, float]:
        if asyncio.get_running_loop() is home:
            return await timed_compute(function, *args, cache=cache)
        call = _CALL.get(_Call())
        call.solver_jobs += 1
        try:
            job = asyncio.run_coroutine_threadsafe(compute(function, *args, cache=cache), home)
            return await asyncio.wrap_future(job)
        finally:
            call.solver_jobs -= 1

    return compute
