"""Classifies a call that brought no reply, and says whether it may have been billed.

The HTTP status decides first. The body's text only separates causes that share a status.
"""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal, NamedTuple

from langchain_core.exceptions import ContextOverflowError

from gridwright.llm.replies import Body
from gridwright.llm.wire import Exchange

Kind = Literal[
    "throttled",  # wait, and send fewer at once
    "outage",  # wait
    "unreachable",  # wait; there was no HTTP reply
    "credential",  # stop the provider
    "credit",  # stop the provider
    "denied",  # stop the model
    "quota",  # stop the model
    "misconfigured",  # stop the model
    "cut_prompt",  # stop the model
    "no_room",  # stop the model
    "too_large",  # for a proxy in front of the model; this episode stays pending
    "overflow",  # the model's outcome, if it has replied
    "refusal",  # the same
    "rejected",  # this request is at fault
    "malformed",  # the model did reply, and the server could not parse what it wrote
]
TRANSIENT: tuple[Kind, ...] = ("throttled", "outage", "unreachable")

_BUSY = (429, 503, 529)
_DURING_GENERATION = (408, 424, 499)  # unlike the other 4xx, these do not say that the request was turned away
_LOADING = re.compile(r"\bloading\b", re.IGNORECASE)
_OVERLOADED = re.compile(r"overloaded|high demand|capacity|\bbusy\b|\bloading\b", re.IGNORECASE)
_LOST_SERVER = re.compile(r"disconnect|\breset\b|terminat|closed|timed? ?out|mid-?stream", re.IGNORECASE)
_SLOWEST_REFUSAL_S = 2.0
_MALFORMED = re.compile(
    r"Failed to parse (tool call|input at pos)|error parsing tool call|tool_use_failed"
    r"|does not match the expected \S+ format|produced invalid sequence",
    re.IGNORECASE,
)
# Gemini's per-minute 429 also says "quota" and "billing", so neither word is enough.
_ACCOUNT: dict[Kind, str] = {
    "credit": r"insufficient_quota|credit balance is too low|specified API usage limits|spend(ing)?[ _](limit|cap)"
    r"|credits? (are |is )?(depleted|exhausted)|insufficient (balance|credits)",
    "quota": r"tokens per day|ServiceQuotaExceeded|quotaId\W+\w*PerDay",
    "credential": r"API_KEY_INVALID|UnrecognizedClient|ExpiredToken|InvalidSignature",
}
_REQUEST: dict[Kind, str] = {
    "overflow": r"context_length_exceeded|(prompt|input) is too long|too many input tokens"
    r"|maximum number of tokens(?! per )|exceeds the available context size|maximum context length"
    r"|exceed_context_size|exceeds? the context window|longer than the maximum model length"
    r"|Input tokens exceed the configured limit|ContextWindowExceededError"
    r"|request_too_large|exceed context limit|max_(completion_)?tokens\W+is too large",
    "refusal": r"invalid_prompt|content_policy_violation|content_filter(?!_error)"  # that is a filter that is down
    r"|cyber_policy|bio_policy|misalignment_policy_violation"  # OpenAI
    r"|blocked by content filtering policy|Content Exists Risk",  # Anthropic, DeepSeek
}
_BY_STATUS: dict[int, Kind] = {
    401: "credential",
    402: "credit",
    403: "denied",  # access is granted model by model
    **dict.fromkeys((404, 405), "misconfigured"),
    **dict.fromkeys((409, *_DURING_GENERATION), "outage"),
    **dict.fromkeys(_BUSY, "throttled"),
}


class Failure(NamedTuple):
    kind: Kind
    text: str  # not yet redacted
    retry_after_s: float = 0.0


def failure_from_exchange(exchange: Exchange, problem: str) -> Failure:
    """Classify a failed HTTP request. `problem` is the client's error, shown only if the server sent no body."""
    if exchange.status is None:
        return Failure("unreachable", problem)
    status, body_text = _status(exchange), exchange.body.raw if exchange.body else f"the reply broke off: {problem}"
    head = f"HTTP {exchange.status} {exchange.headers.get('x-amzn-errortype', '')}".strip()
    text = f"{head} {body_text}".strip()
    has_error = bool(exchange.body and exchange.body.data.get("error"))
    kind = _kind(status, text) if status >= 300 or has_error else "outage"
    message = _message_in(exchange.body) if exchange.body else None
    return Failure(kind, f"{head}: {message}" if message else text, retry_after_s(exchange.headers, text))


def _message_in(body: Body) -> str | None:
    """A JSON error's message, followed by its code and any details that name the cause."""
    error = body.data["error"] if isinstance(body.data.get("error"), dict) else body.data
    message = error.get("message") or error.get("error") or error.get("detail")
    if not isinstance(message, str):
        return None
    details = [error.get(key) for key in ("code", "type", "status", "param")]
    details += [error["metadata"].get("raw")] if isinstance(error.get("metadata"), dict) else []  # OpenRouter
    details += re.findall(r'"(?:quotaId|reason)":\s*"([^"]+)"', body.raw)  # Gemini
    named = dict.fromkeys(each for each in details if each and isinstance(each, str) and each not in message)
    text = f"{message} ({', '.join(named)})" if named else message
    return text.encode(errors="replace").decode()  # JSON can hold half a surrogate pair


def failure_from_error(error: Exception | None, problem: str) -> tuple[Failure, bool]:
    """Classify a client's exception when no request was recorded. Also returns whether it may have been billed."""
    response = getattr(error, "response", None)
    if isinstance(error, ContextOverflowError):
        return Failure("overflow", problem), False
    if isinstance(status := getattr(response, "status_code", None) or getattr(error, "status_code", None), int):
        wait_s = retry_after_s(getattr(response, "headers", {}), problem)
        return Failure(_kind(status, problem), problem, wait_s), not (_was_turned_away(status) or status in _BUSY)
    if isinstance(error, ConnectionError | TimeoutError) or getattr(error, "is_retryable", False):
        return Failure("unreachable", problem), True
    return Failure("misconfigured", problem), False


def is_unbilled(exchange: Exchange) -> bool:
    """Whether the request was surely turned away before anything was generated."""
    if exchange.status is None:
        return not exchange.sent
    status, body = _status(exchange), exchange.body
    if body and _MALFORMED.search(body.raw):
        return False
    if exchange.status == 200:  # the request was taken, so an error in the body may have come at any point
        return bool(body and status == 503 and _LOADING.search(body.raw))
    if _was_turned_away(status):
        return True
    if not (status in _BUSY and body and body.data) or _LOST_SERVER.search(body.raw):
        return False
    # A gateway also answers 503 when it loses the server half-way, and may not say so. A refusal is quick.
    return exchange.waited_s < _SLOWEST_REFUSAL_S or bool(_OVERLOADED.search(body.raw))


def _was_turned_away(status: int) -> bool:
    return 300 <= status < 500 and status not in _DURING_GENERATION


def _status(exchange: Exchange) -> int:
    """The real HTTP status. A gateway may send 200 at once, and put the real one in the body."""
    if exchange.status != 200 or not exchange.body or not (error := exchange.body.data.get("error")):
        return exchange.status or 0
    code = str(error.get("code")) if isinstance(error, dict) else ""
    if re.fullmatch(r"[45]\d\d", code):
        return int(code)
    return 503 if _LOADING.search(str(error)) else 200


def _kind(status: int, text: str) -> Kind:
    if status in (200, 400, 424, 500) and _MALFORMED.search(text):
        return "malformed"
    if status >= 500:
        return _BY_STATUS.get(status, "outage")
    if kind := _first_match(_ACCOUNT, text) or _BY_STATUS.get(status) or _first_match(_REQUEST, text):
        return kind
    if status == 413:
        return "too_large"
    return "outage" if status < 300 else "rejected" if status >= 400 else "misconfigured"


def _first_match(patterns: Mapping[Kind, str], text: str) -> Kind | None:
    return next((kind for kind, pattern in patterns.items() if re.search(pattern, text, re.IGNORECASE)), None)


def retry_after_s(headers: Mapping[str, str], text: str) -> float:
    """The wait that a server asks for, in Retry-After (seconds or a date), OpenAI's header or Gemini's body."""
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
