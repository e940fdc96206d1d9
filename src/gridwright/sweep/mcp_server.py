"""Puts a desk behind MCP, on standard input and output."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.metadata import version
from typing import Any, TextIO

import anyio
from mcp import stdio_server, types
from mcp.server import Server

from gridwright.sweep.desk import Desk


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """Gives the only way to standard output. What a plug-in or a library prints goes to standard error."""
    sys.stdout.flush()
    with open(os.dup(1), "w", encoding="utf-8") as wire, redirect_stdout(sys.stderr):  # noqa: PTH123
        os.dup2(2, 1)
        try:
            yield wire
        finally:
            os.dup2(wire.fileno(), 1)


async def serve(desk: Desk, wire: TextIO) -> None:
    """Until the client closes standard input."""
    server = Server[Any, Any]("gridwright", version("gridwright"), desk.instructions())
    tools = [
        types.Tool(name=tool["name"], description=tool.get("description"), inputSchema=tool["parameters"])
        for tool in desk.tools()
    ]

    @server.list_tools()  # type: ignore[no-untyped-call, untyped-decorator]
    async def list_tools() -> list[types.Tool]:
        return tools

    # Not validated here, so that a malformed call costs what it costs a model.
    @server.call_tool(validate_input=False)  # type: ignore[untyped-decorator]
    async def call_tool(name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        reply = await desk.answer(name, arguments)
        content: list[types.ContentBlock] = [types.TextContent(type="text", text=text) for text in reply.texts]
        return types.CallToolResult(content=content, isError=reply.is_error)

    async with stdio_server(stdout=anyio.wrap_file(wire)) as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
