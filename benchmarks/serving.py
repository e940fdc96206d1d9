"""What `gridwright mcp` sends an agent: how much of it repeats, and how soon it answers `initialize`."""

import asyncio
import json
import os
import sys
import tempfile
import time

from mcp import ClientSession, StdioServerParameters, stdio_client

CASES = 30
TARGETS = ("opf", "restore", "three_bus")


async def play(target: str) -> None:
    """Opens each case and gives it up. A repeat is a line that the connection has already carried."""
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w") as log:  # noqa: PTH123
        command = ["-m", "gridwright", "mcp", target, "--limit", str(CASES), "--out", folder]
        server = StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))
        seen, sent, repeated, started_s = set(), 0, 0, time.monotonic()
        async with stdio_client(server, log) as streams, ClientSession(*streams) as session:
            await session.initialize()
            waited_s = time.monotonic() - started_s
            while True:
                texts = [block.text for block in (await session.call_tool("next_case")).content]
                lines = "\n".join(texts).splitlines()
                sent, repeated = sent + sum(map(len, lines)), repeated + sum(len(it) for it in lines if it in seen)
                seen.update(lines)
                if not json.loads(texts[0])["case_open"]:
                    break
                await session.call_tool("give_up")
    print(
        f"{target}: {sent:,} characters for {CASES} cases, {repeated / sent:.0%} repeats; initialize {waited_s:.1f} s"
    )


if __name__ == "__main__":
    print("An MCP client opens each case and gives it up. A repeat is a line that the connection has already carried.")
    for each in TARGETS[:1] if "--quick" in sys.argv else TARGETS:
        asyncio.run(play(each))
