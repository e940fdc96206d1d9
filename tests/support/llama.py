"""A real model on a real server: llama.cpp on loopback, from the folder that `.ci/local-model` builds."""

import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from support.needs import need, shared

_START_S = 120


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def llama_server(model=None, *, context_tokens=4096):
    """Gives the server's root URL, where it speaks Anthropic's protocol; OpenAI's is under `/v1`.

    `model` is a GGUF file to serve in place of the folder's.
    """
    folder = Path(need(os.environ.get("GRIDWRIGHT_LOCAL_MODEL"), "GRIDWRIGHT_LOCAL_MODEL, from .ci/local-model"))
    port = free_port()
    command = [folder / "env/bin/llama-server", "-m", model or folder / "model.gguf", "--host", "127.0.0.1"]
    command += ["--port", port, "-c", context_tokens, "-np", 1]
    command += ["-t", os.environ.get("LLAMA_ARG_THREADS", 2)]  # on a busy machine one thread is far quicker than two
    # The model's own template drops tools.
    command += ["--jinja", "--chat-template-file", shared("local-model/tools.jinja")]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _wait_until_healthy(url := f"http://127.0.0.1:{port}", server)
            yield url
        finally:
            server.kill()  # a busy server outlives SIGTERM


def _wait_until_healthy(url, server):
    deadline_s = time.monotonic() + _START_S
    while server.poll() is None and time.monotonic() < deadline_s:
        with suppress(httpx.TransportError):
            if httpx.get(f"{url}/health", trust_env=False).is_success:
                return
        time.sleep(0.2)
    raise RuntimeError(f"llama-server did not start (exit code {server.returncode})")
