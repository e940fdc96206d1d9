"""Records a call's HTTP requests, so that it is judged by what was sent and received, whichever client made it.

The same hooks refuse model calls that bypass our model. The HTTP libraries are wrapped once for the process.
Outside `recording` and `refusing` the wrappers only pass calls on.
"""

import functools
import http.client
import re
import socket
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook

from gridwright.llm.replies import Body, read_body

OUR_MODEL_TYPE = "gridwright"
_MODEL_PATH = re.compile(
    r"(/completions|/responses|/v1/messages|/converse(-stream)?|/model/.+/invoke[\w-]*|generateContent"
    r"|:\w*rawPredict|/api/(chat|generate))(\?|$)",
    re.IGNORECASE,
)
# httpx raises these only before it has sent anything.
_NEVER_SENT = {"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError", "UnsupportedProtocol"}


@dataclass
class Exchange:
    """One HTTP request, and as much of its response as came."""

    path: str
    sent: bool = True  # it may have reached the server
    status: int | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Body | None = None  # None unless all of it came
    connection: socket.socket | None = None  # while a thread waits on it
    began_at_s: float = field(default_factory=time.monotonic)
    waited_s: float = 0.0  # for the whole response

    @property
    def is_to_a_model(self) -> bool:
        return bool(_MODEL_PATH.search(self.path))


@dataclass
class Recording:
    call_ids: Collection[str]  # those that the conversation has used
    exchanges: list[Exchange] = field(default_factory=list)
    is_over: bool = False

    def begin(self, path: str) -> Exchange:
        self.exchanges.append(Exchange(path))
        return self.exchanges[-1]

    @property
    def model_exchanges(self) -> list[Exchange]:
        """The requests to a model, leaving out others such as a login. If none looks like one, the last request."""
        return [each for each in self.exchanges if each.is_to_a_model] or self.exchanges[-1:]

    def receive(self, exchange: Exchange, content: bytes) -> bytes:
        """Read a response's whole body, and return the repaired body for the client to parse."""
        exchange.body, exchange.connection = read_body(exchange.path, content, self.call_ids), None
        exchange.waited_s = time.monotonic() - exchange.began_at_s
        return exchange.body.mended or content


class Refuser(BaseCallbackHandler):
    """Raises `refuse(name)` when a LangChain model other than ours is called."""

    raise_error = run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self, refuse: Callable[[str], Exception]) -> None:
        self.refuse = refuse

    def on_chat_model_start(self, serialized: dict[str, Any], *_: Any, **details: Any) -> None:
        if details.get("invocation_params", {}).get("_type") != OUR_MODEL_TYPE:
            raise self.refuse(str((serialized or {}).get("name") or "a LangChain model"))

    on_llm_start = on_chat_model_start


_RECORDING = ContextVar[Recording | None]("recording", default=None)
_REFUSER = ContextVar[Refuser | None]("refuser", default=None)
register_configure_hook(_REFUSER, inheritable=False)


@contextmanager
def refusing(refuser: Refuser | None) -> Iterator[None]:
    """Refuse model calls in this block that bypass our model. Passing None allows them again."""
    _wrap_libraries()
    token = _REFUSER.set(refuser)
    try:
        yield
    finally:
        _REFUSER.reset(token)


@contextmanager
def recording(call_ids: Collection[str]) -> Iterator[Recording]:
    """Record the HTTP requests made in this block, and hang up on any that are unfinished when it ends."""
    token = _RECORDING.set(record := Recording(call_ids))
    try:
        with refusing(None):
            yield record
    finally:
        _RECORDING.reset(token)
        record.is_over = True
        for exchange in record.exchanges:
            _hang_up(exchange)


def _hang_up(exchange: Exchange) -> None:
    """Close the request's socket. A thread cannot be cancelled, but this ends its read."""
    if connection := exchange.connection:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)


def _refuse_if_unmetered(method: str, path: str) -> None:
    if (refuser := _REFUSER.get()) and method == "POST" and (found := _MODEL_PATH.search(path)):
        raise refuser.refuse(f"a request to {found[1]}")


async def _httpx_send(client: Any, send: Any, request: Any, **options: Any) -> Any:
    if (record := _RECORDING.get()) is None or request.method != "POST":
        _refuse_if_unmetered(request.method, request.url.path)
        return await send(client, request, **options)
    exchange = record.begin(request.url.path)
    try:
        response = await send(client, request, **options | {"stream": True})
    except Exception as error:
        exchange.sent = type(error).__name__ not in _NEVER_SENT
        raise
    exchange.status, exchange.headers = response.status_code, response.headers
    try:
        response._content = record.receive(exchange, await response.aread())
    finally:
        await response.aclose()
    return response


def _httpx_send_blocking(client: Any, send: Any, request: Any, **options: Any) -> Any:
    _refuse_if_unmetered(request.method, request.url.path)
    return send(client, request, **options)


def _botocore_send(session: Any, send: Any, request: Any) -> Any:
    if (record := _RECORDING.get()) is None or request.stream_output or not _MODEL_PATH.search(request.url):
        return send(session, request)
    exchange = record.begin(request.url)
    try:
        response = send(session, request)
    except Exception:
        exchange.sent = exchange.connection is not None
        raise
    exchange.status, exchange.headers = response.status_code, response.headers
    response._content = record.receive(exchange, response.content)
    return response


def _put_request(connection: Any, put: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
    _refuse_if_unmetered(method, url)
    return put(connection, method, url, *args, **options)


def _get_response(connection: Any, get: Any) -> Any:
    if (record := _RECORDING.get()) and record.exchanges and (exchange := record.exchanges[-1]).status is None:
        exchange.connection = connection.sock
        if record.is_over:
            _hang_up(exchange)
    return get(connection)


# Each wrapper is called with the object, the original method, and that method's arguments.
_UNWRAPPED: list[tuple[str, str, str, Callable[..., Any]]] = [
    (http.client.__name__, "HTTPConnection", "putrequest", _put_request),  # under urllib, requests and botocore
    (http.client.__name__, "HTTPConnection", "getresponse", _get_response),
    ("botocore.httpsession", "URLLib3Session", "send", _botocore_send),
    *((name, "AsyncClient", "send", _httpx_send) for name in ("httpx", "httpx2")),
    *((name, "Client", "send", _httpx_send_blocking) for name in ("httpx", "httpx2")),
]


def _wrap_libraries() -> None:
    """Wrap the HTTP libraries that are imported by now. We import none, as some are optional and slow to load."""
    for row in list(_UNWRAPPED):
        module, class_name, method, wrapper = row
        if owner := getattr(sys.modules.get(module), class_name, None):
            _UNWRAPPED.remove(row)
            setattr(owner, method, functools.partialmethod(wrapper, getattr(owner, method)))
