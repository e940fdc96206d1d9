"""The one retry layer. Every model call of a run goes through here; the clients' own retries are off."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import NamedTuple

from langchain_core.messages import AIMessage
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_random_exponential

from gridwright.episode.budget import EpisodeEnded, EpisodeSuspended, RunSuspended
from gridwright.episode.chat import BoundModel, Model, tokens_of
from gridwright.episode.gate import Gate
from gridwright.episode.provider_errors import TRANSIENT, Failure, classify
from gridwright.episode.redaction import redacted
from gridwright.episode.stalls import StallFreeClock
from gridwright.episode.transcript import Transcript
from gridwright.episode.wallet import Wallet

DEFAULT_OUTAGE_S = 7200.0
_FIRST_CONTACT_S = 60.0  # a server that has never replied is more likely misnamed than down
_BACKOFF = wait_random_exponential(multiplier=0.25, max=60)
_NOTICE_EVERY_S = 60.0
_LONGEST_MESSAGE = 600
_MODEL_OUTCOMES = {
    "overflow": "the conversation overflowed the model's context",
    "refusal": "the provider refused the conversation",
    "garbled": "the server could not parse what the model wrote",
}
_STOPS_PROVIDER = {"credential": "refused the key", "quota": "has no credit or quota left"}
_LOG = logging.getLogger("gridwright")


class ProviderError(EpisodeSuspended):
    """A model cannot be used until someone sees to it. Its episodes stay pending."""


class Answer(NamedTuple):
    reply: AIMessage
    latency_s: float  # of the attempt that was answered: no wait, queue or failed attempt
    cost_usd: float | None
    retries: int


class _CallFailed(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Dispatcher:
    """Make one for each run, inside its event loop."""

    def __init__(
        self, wallet: Wallet, outage_s: float = DEFAULT_OUTAGE_S, on_spend: Callable[[], None] = lambda: None
    ) -> None:
        self._wallet, self._outage_s, self._on_spend = wallet, outage_s, on_spend
        self._clock = StallFreeClock()
        self._gates: dict[object, Gate] = defaultdict(Gate)
        self._places: dict[object, AbstractAsyncContextManager[None]] = {}
        self._stopped_models: dict[Model, str] = {}
        self._noticed_at_s: dict[str, float] = {}
        self.halted_because: str | None = None

    def halt(self, reason: str) -> None:
        """Lets the calls in flight finish, and sends no more."""
        self.halted_because = self.halted_because or reason
        for gate in self._gates.values():
            gate.close(reason)

    def why_stopped(self, model: Model) -> str | None:
        return self.halted_because or self._gate(model).closed_because or self._stopped_models.get(model)

    async def send(self, bound: BoundModel, transcript: Transcript) -> Answer:
        """Raises EpisodeEnded if the failure is this episode's own, and EpisodeSuspended if it is not."""
        model, gate = bound.model, self._gate(bound.model)
        failing_since_s: float | None = None

        def out_of_patience(state: RetryCallState) -> bool:
            nonlocal failing_since_s
            failing_since_s = failing_since_s or time.monotonic()
            patience_s = self._outage_s if gate.has_replied else min(self._outage_s, _FIRST_CONTACT_S)
            return time.monotonic() - failing_since_s >= patience_s

        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception(lambda e: isinstance(e, _CallFailed) and e.failure.kind in TRANSIENT),
                wait=_BACKOFF,  # Retry-After is kept at the gate, as it holds for every call to the provider
                stop=out_of_patience,
                sleep=gate.sleep,
                reraise=True,
            ):
                with attempt:
                    answer = await self._try(bound, transcript, attempt.retry_state.attempt_number - 1)
        except _CallFailed as failed:
            answered_others = gate.answered_at_s > (failing_since_s or 0.0)
            raise self._giving_up(model, failed.failure, transcript.is_opening, answered_others) from None
        return answer

    async def _try(self, bound: BoundModel, transcript: Transcript, retries: int) -> Answer:
        model, gate, wallet = bound.model, self._gate(bound.model), self._wallet
        most_usd = bound.most_usd(transcript) if wallet.cap_usd is not None else 0.0
        async with self._place(model), gate.passing(), wallet.reserving(most_usd):
            if reason := self.why_stopped(model):
                raise RunSuspended(reason) if self.halted_because else ProviderError(reason)
            sent_at_s, started_s = time.monotonic(), self._clock.now_s()
            try:
                reply = await bound.invoke(transcript)
            except Exception as error:
                failure = classify(error)
            else:
                latency_s = max(self._clock.now_s() - started_s, 0.0)
                gate.answered()
                return Answer(reply, latency_s, self._pay(model, reply, most_usd), retries)
            if failure.timed_out:  # the provider may finish the reply, and bill it
                wallet.write_off(most_usd)
            self._heed(model, failure, sent_at_s)
        raise _CallFailed(failure)  # out here, so that the client's error, which may hold a key, is not chained

    def _pay(self, model: Model, reply: AIMessage, most_usd: float) -> float | None:
        cost_usd = None
        if model.price and (reply.usage_metadata or model.is_free):
            self._wallet.pay(cost_usd := model.price(tokens_of(reply)))
        else:
            self._wallet.write_off(most_usd)
            self._wallet.unpriced_calls += 1
        self._on_spend()
        return cost_usd

    def _heed(self, model: Model, failure: Failure, sent_at_s: float) -> None:
        gate = self._gate(model)
        gate.has_replied |= failure.kind != "unreachable"
        if failure.kind == "throttled":
            gate.throttled(sent_at_s)
        if failure.kind not in TRANSIENT:
            return
        if failure.retry_after_s > self._outage_s:
            wait = f"asks for a wait of {failure.retry_after_s:.0f} s, which is longer than outage_s"
            gate.close(f"{model.provider} {wait}: {_told(model, failure)}")
        gate.pause(failure.retry_after_s)
        if time.monotonic() - self._noticed_at_s.get(model.provider, float("-inf")) >= _NOTICE_EVERY_S:
            self._noticed_at_s[model.provider] = time.monotonic()
            _LOG.warning("Waiting for %s: %r", model.provider, _told(model, failure))

    def _giving_up(self, model: Model, failure: Failure, is_opening: bool, answered_others: bool) -> Exception:
        kind, told = failure.kind, _told(model, failure)
        if kind in _MODEL_OUTCOMES:
            return EpisodeEnded("LLM_FAILURE", f"{_MODEL_OUTCOMES[kind]}: {told}")
        # An opening request holds nothing that the model wrote, so the next episode's would be rejected too.
        if kind == "rejected" and not is_opening:
            return EpisodeEnded("HARNESS_ERROR", f"{model.provider} rejected a request: {told}")
        if kind in _STOPS_PROVIDER:
            cure = f" {model.key_cure}" if kind == "credential" else ""
            self._gate(model).close(f"{model.provider} {_STOPS_PROVIDER[kind]}: {told}{cure}".rstrip())
        elif kind not in TRANSIENT:
            self._stopped_models.setdefault(model, f"{model.name} cannot be used as it is set up: {told}")
        elif answered_others:
            return ProviderError(f"{model.name} kept failing on some requests: {told}")
        else:
            self._gate(model).close(f"{model.provider} is not answering: {told}")
        return ProviderError(self.why_stopped(model))

    def _gate(self, model: Model) -> Gate:
        return self._gates[model.provider, model.account]

    def _place(self, model: Model) -> AbstractAsyncContextManager[None]:
        key = model.provider, model.account, model.name, model.concurrency
        if key not in self._places:
            self._places[key] = asyncio.Semaphore(model.concurrency) if model.concurrency else nullcontext()
        return self._places[key]


def _told(model: Model, failure: Failure) -> str:
    return " ".join(redacted(failure.text, model.secrets).split())[:_LONGEST_MESSAGE]
