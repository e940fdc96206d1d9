"""An MCP server for tests. It keeps a running total, and logs each start and call to the file that LOG names."""

import os
import time

from mcp.server.fastmcp import FastMCP
from mcp.types import ToolAnnotations

server, added = FastMCP("notebook"), []


def log(event):
    with open(os.environ["LOG"], "a") as file:  # noqa: PTH123
        print(os.getpid(), event, file=file)


@server.tool()
def add(n: int) -> str:
    """Add to the total."""
    log(f"add {n}")
    added.append(n)
    return f"total {sum(added)}"


@server.tool(annotations=ToolAnnotations(readOnlyHint=True))
def environment() -> str:
    """Give the environment."""
    log("environment")
    return repr(dict(os.environ))


@server.tool()
def fail(how: str) -> str:
    """Go wrong."""
    if how == "hang":
        time.sleep(1000)
    if how == "die":
        os._exit(1)
    raise ValueError("no such feeder")


log("start")
server.run()
