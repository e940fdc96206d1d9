"""Sends a run's model calls: waits for the limits, retries, counts the cost, and decides whose fault a failure is."""

import asyncio
import logging
import random
import time
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from langchain_core.messages import AIMessage

from gridwright.llm.binding import BoundModel, Model
from gridwright.llm.failures import TRANSIENT, Failure, failure_from_error, failure_from_exchange, is_unbilled
from gridwright.llm.history import History, is_usual_context_size
from gridwright.llm.limits import MAX_IN_FLIGHT, RateLimiter, SpendCap, StallFreeClock, Turnstile
from gridwright.llm.replies import finish_reason, has_content, has_token_counts, message_of, stop_of, tokens_of
from gridwright.llm.wire import Exchange, recording
from gridwright.redaction import redacted
from gridwright.tasks.endings import EpisodeEnded, EpisodeSuspended, RunSuspended
from gridwright.tasks.records import Tokens

DEFAULT_OUTAGE_S = 7200.0
_FIRST_CONTACT_S = 60.0  # a server that has never replied is more likely misnamed than down
_FIRST_WAIT_S, _LONGEST_WAIT_S = 0.25, 60.0
_MOST_PAID_TRIES = 8  # of one request that the provider keeps charging for and breaking off
_PROVIDER_PREAMBLE_TOKENS = 1000  # what a provider adds to the prompt to explain tools
_WARN_EVERY_S = 60.0
_LONGEST_MESSAGE = 600
_LOG = logging.getLogger("gridwright")

_MODEL_OUTCOMES = {
    "overflow": "the conversation overflowed the model's context",
    "refusal": "the provider refused the conversation",
}
_LEAVES_PENDING = {
    "overflow": "was sent a first request that does not fit its context. Give the server a larger context, lower"
    " max_tokens, or use a shorter prompt.",
    "too_large": "was sent a request that is too large for a proxy on the way. Raise the proxy's limit on size.",
    "refusal": "was sent a first request that the provider blocked. Reword the prompt, or change its filter.",
}
_STOPS_PROVIDER = {"credential": "refused the key", "credit": "has no credit or quota left"}
_STOPS_MODEL = {
    "denied": "refused the key for {name}",
    "quota": "has no credit or quota left for {name}",
    "cut_prompt": "cut the prompt for {name} short. Give the server a larger context (in Ollama, set"
    " OLLAMA_CONTEXT_LENGTH)",
    "no_room": "has too little context for {name} to answer a first request. Give the server a larger context",
}


class ProviderError(EpisodeSuspended):
    """A model cannot be used until the user fixes something. Its episodes stay pending."""


class NoReply(EpisodeEnded):
    """The provider refused to continue a conversation that the model had written. It is scored as a failure."""


class Delivery(NamedTuple):
    reply: AIMessage
    latency_s: float  # of the attempt that was answered: no wait, queue or failed attempt
    cost_usd: float | None
    retries: int


class _Attempt(NamedTuple):
    """The result of one HTTP request."""

    outcome: AIMessage | Failure
    tokens: Tokens  # as the provider reported them
    is_bill_known: bool  # nothing can have been charged beyond those tokens


class Dispatcher:
    """Sends every model call of one run. Make it inside the run's event loop."""

    def __init__(
        self,
        cap: SpendCap,
        outage_s: float = DEFAULT_OUTAGE_S,
        on_spend: Callable[[], None] = lambda: None,
        on_wait: Callable[[str | None], None] = lambda _: None,
    ) -> None:
        self._cap, self._outage_s, self._on_spend = cap, outage_s, on_spend
        self._on_wait, self._waits = on_wait, dict[RateLimiter, str]()
        self._clock = StallFreeClock()
        self._limiters: dict[object, RateLimiter] = defaultdict(RateLimiter)
        self._semaphores: dict[object, asyncio.Semaphore] = {}
        self._stopped_models: dict[Model, str] = {}
        self._longest_output: dict[Model, int] = defaultdict(int)
        self._warned_at_s: dict[str, float] = {}
        self.halted_because: str | None = None
        self.turnstile = Turnstile()

    def halt(self, reason: str) -> None:
        """Let the calls in flight finish, and send no more."""
        self.halted_because = self.halted_because or reason
        for limiter in self._limiters.values():
            limiter.close(reason)

    def why_stopped(self, model: Model) -> str | None:
        return self.halted_because or self._limiter(model).closed_because or self._stopped_models.get(model)

    async def send(self, bound: BoundModel, history: History, *, quotes_the_model: bool = False) -> Delivery:
        """Get a reply, retrying while a failure may pass.

        Raises EpisodeEnded if the episode caused the failure, and EpisodeSuspended if it did not. Only a conversation
        that a model has written in can cause one. `quotes_the_model` marks a first request that mostly repeats a reply.
        """
        model, limiter = bound.model, self._limiter(bound.model)
        has_replied = quotes_the_model or bool(history.replies)
        retries, paid_tries, failing_since_s = 0, 0, None
        while True:
            attempt, latency_s, cost_usd = await self._send_once(bound, history, has_replied)
            if isinstance(outcome := attempt.outcome, AIMessage):
                return Delivery(outcome, latency_s, cost_usd, retries)
            failing_since_s = failing_since_s or time.monotonic()
            paid_tries += attempt.tokens.total > 0
            retry_for_s = self._outage_s if limiter.has_replied else min(self._outage_s, _FIRST_CONTACT_S)
            may_retry = time.monotonic() - failing_since_s < retry_for_s and paid_tries < _MOST_PAID_TRIES
            if outcome.kind not in TRANSIENT or not may_retry:
                is_working = limiter.answered_at_s > failing_since_s
                raise self._final_error(model, outcome, has_replied, is_working)
            # Retry-After is kept by the rate limiter, as it holds for every call to the provider.
            await limiter.sleep(random.uniform(0, min(_FIRST_WAIT_S * 2 ** min(retries, 20), _LONGEST_WAIT_S)))
            retries += 1

    async def _send_once(
        self, bound: BoundModel, history: History, has_replied: bool
    ) -> tuple[_Attempt, float, float | None]:
        """Send the request once, within the limits. Returns the attempt, its latency in seconds and its cost."""
        model, limiter = bound.model, self._limiter(bound.model)
        async with self._semaphore(model), limiter.admit(), self._cap.reserving(usd := self._reserve(bound, history)):
            if reason := self.why_stopped(model):
                raise RunSuspended(reason) if self.halted_because else ProviderError(reason)
            sent_at_s, started_s = time.monotonic(), self._clock.now_s()
            *earlier, attempt = await _request(bound, history, has_replied)
            latency_s = max(self._clock.now_s() - started_s, 0.0)
            *_, cost_usd = (self._pay(model, each, usd) for each in (*earlier, attempt))
            if isinstance(attempt.outcome, Failure):
                self._apply_backoff(model, attempt.outcome, sent_at_s)
            else:
                limiter.answered()
                self._note_wait(limiter, None)
        return attempt, latency_s, cost_usd

    def _reserve(self, bound: BoundModel, history: History) -> float:
        """An upper bound on the call's cost in USD. It counts a token for each byte, as no token is shorter."""
        if bound.model.price is None:
            return 0.0
        # Reasoning that came back encrypted is billed again as input.
        reasoned = sum(reply.usage_metadata["output_tokens"] for reply in history.replies if reply.usage_metadata)
        sent = history.size + bound.size + reasoned + _PROVIDER_PREAMBLE_TOKENS
        # Some servers let reasoning run past the output limit.
        output = max(bound.billable_output_tokens, self._longest_output[bound.model])
        return max(bound.model.price(Tokens(output=output, **{bucket: sent})) for bucket in ("input", "cache_write"))

    def _pay(self, model: Model, attempt: _Attempt, reserve_usd: float) -> float | None:
        """Charge the cap a request's reported usage, or else its reserve. Returns the cost, or None if unknown."""
        tokens, cap = attempt.tokens, self._cap
        self._longest_output[model] = max(self._longest_output[model], tokens.output)
        cap.pay(cost_usd := model.price(tokens) if model.price and tokens.total else 0.0)
        if not attempt.is_bill_known:
            cap.write_off(max(reserve_usd - cost_usd, 0.0))
        is_known = model.price is not None and (attempt.is_bill_known or model.is_free)
        cap.unpriced_calls += not is_known and isinstance(attempt.outcome, AIMessage)
        self._on_spend()
        return cost_usd if is_known else None

    def _apply_backoff(self, model: Model, failure: Failure, sent_at_s: float) -> None:
        limiter = self._limiter(model)
        limiter.has_replied |= failure.kind != "unreachable"
        if failure.kind == "throttled":
            limiter.throttled(sent_at_s)
        if failure.kind not in TRANSIENT:
            return
        if failure.retry_after_s > self._outage_s:
            wait = f"asks for a wait of {failure.retry_after_s:.0f} s, which is longer than outage_s"
            limiter.close(f"{model.provider} {wait}: {_error_text(model, failure)}")
        limiter.pause(failure.retry_after_s)
        self._note_wait(limiter, f"Waiting for {model.provider}: {_error_text(model, failure)}")
        if time.monotonic() - self._warned_at_s.get(model.provider, float("-inf")) >= _WARN_EVERY_S:
            self._warned_at_s[model.provider] = time.monotonic()
            _LOG.warning("Waiting for %s: %r", model.provider, _error_text(model, failure))

    def _note_wait(self, limiter: RateLimiter, reason: str | None) -> None:
        """Tell `on_wait` of all present waits, when a provider starts or stops failing."""
        if (limiter in self._waits) != bool(reason):
            if reason:
                self._waits[limiter] = reason
            else:
                del self._waits[limiter]
            self._on_wait("\n".join(self._waits.values()) or None)

    def _final_error(self, model: Model, failure: Failure, has_replied: bool, is_working: bool) -> Exception:
        """The error to raise for a failure that is not retried. Stops the model or provider if that is at fault.

        `is_working` says that the provider has answered other requests since this one began to fail.
        """
        kind, text = failure.kind, _error_text(model, failure)
        if has_replied and kind in _MODEL_OUTCOMES:
            return NoReply("LLM_FAILURE", f"{_MODEL_OUTCOMES[kind]}: {text}")
        if has_replied and kind == "rejected":
            return EpisodeEnded("HARNESS_ERROR", f"{model.provider} rejected a request: {text}")
        if kind in _LEAVES_PENDING:  # another case's request may pass, and a refusal costs nothing
            return ProviderError(f"{model.name} {_LEAVES_PENDING[kind]} The server said: {text}")
        if kind in TRANSIENT and is_working:
            return ProviderError(f"{model.name} kept failing on some requests: {text}")
        cure = f" {model.key_cure}".rstrip() if kind in ("credential", "denied") else ""
        if kind in _STOPS_PROVIDER:
            self._limiter(model).close(f"{model.provider} {_STOPS_PROVIDER[kind]}: {text}{cure}")
        else:
            usual = "is not answering for {name}" if kind in TRANSIENT else "cannot serve {name} as it is set up"
            problem = _STOPS_MODEL.get(kind, usual).format(name=model.name)
            self._stopped_models.setdefault(model, f"{model.provider} {problem}: {text}{cure}")
        return ProviderError(self.why_stopped(model))

    def _limiter(self, model: Model) -> RateLimiter:
        return self._limiters[model.provider, model.account]

    def _semaphore(self, model: Model) -> asyncio.Semaphore:
        key = model.provider, model.account, model.name, model.concurrency
        if key not in self._semaphores:
            self._semaphores[key] = asyncio.Semaphore(model.concurrency or MAX_IN_FLIGHT)
        return self._semaphores[key]


async def _request(bound: BoundModel, history: History, has_replied: bool) -> list[_Attempt]:
    """Call the client, and return an attempt for each HTTP request that it made. The last one decides."""
    messages, parsed, error = bound.messages_for(history), None, None
    with recording(history.call_ids) as record:
        try:
            async with asyncio.timeout(bound.model.timeout_s) as deadline:
                parsed = await bound.invoke(messages)
        except Exception as raised:
            error = raised
    problem = (
        f"no whole reply after {bound.model.timeout_s:g} s (timeout_s)" if deadline.expired() else _describe(error)
    )
    exchanges = record.model_exchanges
    if exchanges and (exchanges[-1].is_to_a_model or not parsed):
        attempt = _from_exchange(exchanges[-1], parsed, problem)
    elif parsed:
        attempt = _from_reply(parsed)
    else:
        failure, may_be_billed = failure_from_error(error, problem)
        attempt = _Attempt(failure, Tokens(), not may_be_billed)
    if isinstance(attempt.outcome, AIMessage):
        fault = _hidden_failure(attempt.outcome, attempt.tokens, bound, history, has_replied)
        attempt = attempt._replace(outcome=fault or attempt.outcome)
    return [*(_from_exchange(each, None, "") for each in exchanges[:-1]), attempt]


def _from_exchange(exchange: Exchange, parsed: AIMessage | None, problem: str) -> _Attempt:
    """Judge a request by its HTTP response. `parsed` and `problem` are the client's reply and its error."""
    body, content_type = exchange.body, exchange.headers.get("content-type", "")
    failure = None
    if body and exchange.status == 200:
        if body.is_known and "stream" not in content_type:
            if (body.stop_reason or body.text or body.mender.calls) and not body.data.get("error"):
                return _from_reply(message_of(body, parsed))
        elif parsed:
            return _from_reply(parsed)
        elif exchange.is_to_a_model and "json" in content_type and '"error"' not in body.raw:
            failure = Failure("malformed", problem)  # a whole reply, in a protocol that only its client reads
    failure, tokens = failure or failure_from_exchange(exchange, problem), body.tokens if body else Tokens()
    is_bill_known = bool(tokens.all_input and tokens.output) or is_unbilled(exchange)
    if failure.kind == "malformed":
        reply = AIMessage("", response_metadata={"finish_reason": "malformed_model_output"})
        return _Attempt(reply, tokens, is_bill_known)
    return _Attempt(failure, tokens, is_bill_known)


def _from_reply(reply: AIMessage) -> _Attempt:
    return _Attempt(reply, tokens := tokens_of(reply), has_token_counts(reply, tokens))


def _hidden_failure(
    reply: AIMessage, tokens: Tokens, bound: BoundModel, history: History, has_replied: bool
) -> Failure | None:
    """The failure behind a reply that must not be scored, such as one to a cut prompt. None for a real reply."""
    stop, reason = stop_of(reply), finish_reason(reply)
    if stop == "provider":
        return Failure("outage", f"the provider stopped the reply ({reason})")
    if history.was_truncated_to(tokens.all_input):
        return Failure("cut_prompt", f"it counted {tokens.all_input:,} tokens in {history.size:,} characters")
    if stop in ("truncated", "overflow") and not has_replied and _had_no_room(reply, tokens, bound.max_tokens):
        return Failure("no_room", f"it stopped at {tokens.output:,} tokens, after a prompt of {tokens.all_input:,}")
    # A guardrail that blocks a prompt sends a text of its own.
    is_unwritten = not tokens.output and (reason == "guardrail_intervened" or not has_content(reply))
    if (stop == "refusal" or stop == "overflow") and is_unwritten and not has_replied:
        return Failure(stop, reason)
    return None


def _had_no_room(reply: AIMessage, tokens: Tokens, max_tokens: int | None) -> bool:
    """Whether a reply was cut off by a context that the prompt had mostly filled, and not by the output limit."""
    if not tokens.output:
        return tokens.all_input > 0 and finish_reason(reply) == "length" and not has_content(reply)
    is_short = tokens.output < min(tokens.all_input, max_tokens or tokens.all_input)
    return is_short and is_usual_context_size(tokens.total)


def _describe(error: BaseException | None) -> str:
    """An error's message, followed by that of its root cause."""
    chain = []
    while error is not None:
        chain.append(f"{type(error).__name__}: {error}")
        error = error.__cause__
    return " <- ".join(dict.fromkeys(chain[:1] + chain[-1:]))


def _error_text(model: Model, failure: Failure) -> str:
    return " ".join(redacted(failure.text, model.secrets).split())[:_LONGEST_MESSAGE]
