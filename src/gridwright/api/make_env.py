"""Any task as a Gymnasium environment."""

import asyncio
import string
import threading
import weakref
from collections.abc import Coroutine, Mapping
from pathlib import Path
from typing import Any, TypeVar

import gymnasium
from langchain_core.messages import AIMessage

from gridwright.api.blocking import new_event_loop
from gridwright.api.outside_agents import campaign_to_serve
from gridwright.episode.interactive import InteractiveEpisode, OutsideModel
from gridwright.episode.review import gain_of_last
from gridwright.errors import InputError, StoppedEarlyError, suggest
from gridwright.files import to_json
from gridwright.llm.tool_calls import parse_json
from gridwright.store.queue import Cell
from gridwright.store.tracing import Tracing
from gridwright.sweep.campaign import errors_naming
from gridwright.sweep.plan import make_plan
from gridwright.sweep.workers import Workers
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.records import UNSCORED
from gridwright.tasks.replies import json_values

T = TypeVar("T")
Action = str | Mapping[str, Any]

_MODEL = "env:agent"
_AT_A_LIMIT = ("TIMEOUT", "LIMIT_REACHED")


def make_env(task: str | Path, *, dense_reward: bool = False, **campaign_keys: Any) -> "TaskEnv":
    """Make a Gymnasium environment of a task, with the same tools, limits and verdict as a run. Nothing is stored.

    The reward is 1 for the step that succeeds, and otherwise 0.

    Args:
        task: A task's name, or a campaign's name or path.
        dense_reward: Also reward a proposal that does not succeed, by what it gained.
        **campaign_keys: Keys of a campaign, such as `data`, `tools`, `limit`, `options` and `limits`.

    Raises:
        InputError: The task or a key is wrong.
    """
    return TaskEnv(task, dense_reward, campaign_keys)


class AnyText(gymnasium.spaces.Text):
    """All strings. Gymnasium's own space for text holds only those of a given alphabet and length."""

    def __init__(self) -> None:
        super().__init__(max_length=200, min_length=0, charset=string.printable)  # these shape only samples

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)


class TaskEnv(gymnasium.Env[str, Action]):
    """The environment that `make_env` returns. Call `close` when you are done with it.

    An observation is text. An action is a reply's text, or a tool call `{"name": ..., "arguments": {...}}`. `cases`
    lists the cases' ids, and `tools` lists the tools in OpenAI's format.
    """

    def __init__(self, task: str | Path, dense_reward: bool, campaign_keys: dict[str, Any]) -> None:
        self.observation_space, self.action_space = AnyText(), AnyText()
        campaign, workspace, source = campaign_to_serve(task, _MODEL, campaign_keys)
        self._dense_reward, self._case = dense_reward, ""
        # The engine runs on a thread of its own, so that it also works where an event loop is already running.
        self._loop = new_event_loop()
        thread = threading.Thread(target=_serve, args=(self._loop,), daemon=True)
        thread.start()
        self._stop = weakref.finalize(self, _stop, self._loop, thread)

        async def prepare() -> None:
            self._workers = Workers()
            with errors_naming(source):
                plan = await make_plan(campaign, workspace, self._workers, {_MODEL: OutsideModel()})
            self._episode = InteractiveEpisode(plan.arms[0].config, None, self._workers.timed, Tracing(export=False))
            self.cases = [case.id for case in plan.cases]
            # A flagged case has a faulty label, so its reward would teach the wrong thing.
            self._drawn_from = [case.id for case in plan.cases if FLAGGED not in case.tags] or self.cases

        self._wait_for(prepare())
        self.tools = [
            {"type": "function", "function": {key: value for key, value in tool.items() if key != "type"}}
            for tool in self._episode.tools()
        ]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """Opens `options["case"]`, or else a case drawn at random. Returns the rules, the brief and the state."""
        super().reset(seed=seed)
        if (case := (options or {}).get("case")) is None:
            case = self._drawn_from[self.np_random.integers(len(self._drawn_from))]
        elif case not in self.cases:
            raise InputError(f"options: there is no case {case!r}. {suggest(str(case), self.cases)}")
        self._case = case
        self._wait_for(self._episode.open(Cell(case, _MODEL, case, 1)))
        self._check_scored()
        messages = [
            {"role": "user" if it.type == "human" else it.type, "content": it.text} for it in self._episode.messages
        ]
        info = self._episode.progress() | {"case": case, "messages": messages}
        return "\n\n".join(message["content"] for message in messages), info

    def step(self, action: Action) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Plays one reply. The observation is what a model would be sent next, or at the end the last verdict."""
        episode = self._episode
        if not episode.is_open:
            raise gymnasium.error.ResetNeeded("No case is open. Call reset() first.")
        call = _tool_call_in(action)
        step, texts, _ = self._wait_for(episode.call(*call) if call else episode.reply(AIMessage(str(action))))
        self._check_scored()
        outcome, info = episode.outcome, episode.progress(step)
        reward = float(bool(outcome and outcome.success))
        if self._dense_reward and step and not reward:
            reward = self._wait_for(gain_of_last(episode.steps, episode.config.task, self._case, self._workers))
        truncated = bool(outcome and outcome.status in _AT_A_LIMIT)
        observation = to_json(info) if outcome else "\n\n".join(texts)
        return observation, reward, bool(outcome) and not truncated, truncated, info

    def close(self) -> None:
        self._stop()

    def _check_scored(self) -> None:
        """A crashed tool is not the agent's failure, so it gives no reward at all, not even 0."""
        if (outcome := self._episode.outcome) and outcome.status in UNSCORED:
            raise StoppedEarlyError(f"{outcome.status} on case {self._case}: {outcome.ending}")

    def _wait_for(self, work: Coroutine[Any, Any, T]) -> T:
        if not self._stop.alive:
            work.close()
            raise gymnasium.error.ClosedEnvironmentError("This environment is closed. Call make_env again.")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _tool_call_in(action: Action) -> tuple[str, Any] | None:
    """A tool's name and arguments, from a mapping or from JSON in the text, as inside `<tool_call>` tags."""
    call = next(iter(json_values(action)), None) if isinstance(action, str) else action
    if isinstance(call, Mapping):
        call = call.get("function", call)  # OpenAI's form
    if isinstance(call, Mapping) and isinstance(call.get("name"), str):
        arguments = call.get("arguments", call.get("args"))
        if isinstance(arguments, str):
            return call["name"], parse_json(arguments.strip() or "{}")
        if arguments is not None or not isinstance(action, str):
            return call["name"], {} if arguments is None else arguments
    if not isinstance(action, str):
        raise TypeError('an action is a reply\'s text, or a tool call such as {"name": "propose", "arguments": {...}}.')
    return None


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):  # leaving it cancels an open episode, and closes the loop
        loop.run_forever()


def _stop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    loop.call_soon_threadsafe(loop.stop)
    if thread is not threading.current_thread():
        thread.join()
