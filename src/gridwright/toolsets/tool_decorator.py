"""LangChain's `@tool`, for tools that are made afresh for each episode."""

import inspect
from collections.abc import Callable
from typing import Any

from langchain_core import tools


def tool(function: Callable[..., Any]) -> tools.BaseTool:
    """Turn a function into a LangChain tool. Use it as `@tool` inside a tool set's `make`.

    It is LangChain's decorator with no options. It builds the tool's schema once, and not again in each episode.

    Args:
        function: A plain or `async` function. The model is shown its name, its docstring and its arguments' types. It
            may raise LangChain's `ToolException` to refuse the model's arguments.
    """
    if not inspect.isfunction(function):
        raise TypeError("gridwright.tool takes a function and no options. For those, use langchain_core.tools.tool.")
    # Kept in the function's own module, so that it is forgotten when an edited file is loaded again.
    made: dict[object, tools.BaseTool] = function.__globals__.setdefault("__tools_made__", {})
    key = function.__code__, function.__name__, function.__doc__, str(inspect.signature(function))
    slot = "coroutine" if inspect.iscoroutinefunction(function) else "func"
    if key not in made:
        made[key] = tools.tool(function).model_copy(update={slot: None})  # without the first episode's closure
    return made[key].model_copy(update={slot: function})
