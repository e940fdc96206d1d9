"""Says what a failed model call means. Status codes mislead here, so the body is read first."""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from langchain_core.exceptions import ContextOverflowError

Kind = Literal[
    "throttled",  # wait, and send fewer at once
    "outage",  # wait
    "unreachable",  # wait; there was no HTTP reply
    "credential",  # stop the provider
    "quota",  # stop the provider
    "overflow",  # the model's outcome
    "refusal",  # the model's outcome
    "garbled",  # the model's outcome: the server could not read what it wrote
    "rejected",  # this request is at fault
    "misconfigured",  # stop the model
]
TRANSIENT: tuple[Kind, ...] = ("throttled", "outage", "unreachable")

# The first match wins. Gemini's per-minute 429 also says "quota" and "billing", so neither word is enough.
_BY_BODY: dict[Kind, str] = {
    "quota": r"insufficient_quota|credit balance is too low|specified API usage limits|tokens per day"
    r"|ServiceQuotaExceeded|quotaId\W+\w*PerDay",
    "credential": r"API_KEY_INVALID|AccessDenied|UnrecognizedClient|ExpiredToken|InvalidSignature"
    r"|NoCredentialsError|PartialCredentialsError|TokenRetrievalError|SSOTokenLoadError",
    "throttled": r"ThrottlingException|overloaded_error|rate_limit_e",
    "garbled": r"Failed to parse (tool call|input at pos)|error parsing tool call"
    r"|does not match the expected \S+ format|produced invalid sequence",
    "outage": r"ServiceUnavailableException|InternalServerException|ModelNotReady|ModelTimeoutException|server_error",
    "misconfigured": r"max_(completion_)?tokens\W+is too large",
    "overflow": r"context_length_exceeded|(prompt|input) is too long|too many input tokens|maximum number of tokens"
    r"|exceeds the available context size|maximum context length|exceed_context_size|exceeds? the context window"
    r"|longer than the maximum model length|Input tokens exceed the configured limit|ContextWindowExceededError",
    "refusal": r"invalid_prompt|content_policy_violation|content_filter",
}
_BY_STATUS: dict[int, Kind] = {
    **dict.fromkeys((401, 403), "credential"),
    402: "quota",
    **dict.fromkeys((404, 405), "misconfigured"),
    **dict.fromkeys((408, 409, 424), "outage"),
    413: "overflow",
    **dict.fromkeys((429, 503, 529), "throttled"),
}
# By name, as each client brings its own HTTP library and some are extras.
_CONNECTION_ERRORS = {
    *("APIConnectionError", "TransportError", "ClientConnectionError", "ClientPayloadError", "HTTPClientError"),
    *("ConnectionError", "TimeoutError", "ProtocolError", "ModelConnectionError", "ModelTimeoutError"),
    "IncompleteStreamError",
}
_READ_TIMEOUTS = {"ReadTimeout", "ReadTimeoutError"}


@dataclass(frozen=True)
class Failure:
    kind: Kind
    text: str  # not yet redacted
    retry_after_s: float
    timed_out: bool  # after the request was sent


def classify(error: BaseException) -> Failure:
    chain = list(_causes(error))
    text = " <- ".join(dict.fromkeys(f"{type(each).__name__}: {each}" for each in (chain[0], chain[-1])))
    # A client's message may leave out the body's type and code.
    body = next(filter(None, (getattr(each, "body", None) for each in chain)), "")
    text += "" if str(body) in text else f" {body}"
    status, headers = next(filter(None, map(_http_reply, chain)), (None, {}))
    return Failure(_kind(chain, text, status), text, _retry_after_s(headers, text), _is_any(chain, _READ_TIMEOUTS))


def _kind(chain: list[BaseException], text: str, status: int | None) -> Kind:
    for kind, pattern in _BY_BODY.items():
        # A rate limit on tokens can be worded like an overflow, and must never be scored as one.
        if re.search(pattern, text, re.IGNORECASE) and not (kind == "overflow" and status == 429):
            return kind
    if status in _BY_STATUS:
        return _BY_STATUS[status]
    if isinstance(chain[0], ContextOverflowError):
        return "overflow"
    if status and status >= 400:
        return "outage" if status >= 500 else "rejected"
    if _is_any(chain, _CONNECTION_ERRORS):
        return "unreachable"
    return "outage" if isinstance(chain[0], json.JSONDecodeError) else "misconfigured"


def _is_any(chain: list[BaseException], class_names: set[str]) -> bool:
    return any(base.__name__ in class_names for each in chain for base in type(each).__mro__)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _http_reply(error: BaseException) -> tuple[int, Mapping[str, str]] | None:
    response: Any = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore's
        facts = response.get("ResponseMetadata", {})
        return facts.get("HTTPStatusCode", 400), facts.get("HTTPHeaders", {})
    if status := getattr(response, "status_code", None) or getattr(response, "status", None):
        return status, response.headers
    # A gateway may send 200, and the upstream error as the body.
    if error.args and isinstance(body := error.args[0], dict) and isinstance(body.get("code"), int):
        return body["code"], {}
    return None


def _retry_after_s(headers: Mapping[str, str], text: str) -> float:
    """From Retry-After as seconds or as a date, OpenAI's header in milliseconds, or the body of Gemini's reply."""
    in_body = re.search(r"retryDelay\W+([\d.]+)s", text)
    asked = headers.get("retry-after") or (in_body[1] if in_body else "0")
    for read in (
        lambda: float(headers["retry-after-ms"]) / 1000,
        lambda: float(asked),
        lambda: parsedate_to_datetime(asked).timestamp() - time.time(),
    ):
        with suppress(KeyError, ValueError):
            if math.isfinite(wait_s := read()):  # type: ignore[no-untyped-call]
                return max(wait_s, 0.0)
    return 0.0
