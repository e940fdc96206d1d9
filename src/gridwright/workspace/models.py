"""Turns a campaign's model entries into chat models."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from pydantic import ValidationError

from gridwright.disk_cache import CacheEntry
from gridwright.errors import InputError, suggest
from gridwright.files import describe
from gridwright.llm.binding import Client, ClientPool, Model
from gridwright.llm.providers.clients import PROVIDERS, Access, Provider
from gridwright.llm.spec import BUILT_IN_PROVIDER, ModelSpec, pricing
from gridwright.redaction import redacted, secrets_in
from gridwright.workspace.finder import FOLLOWER
from gridwright.workspace.follower import Follower

_PROVIDER_OF_CLIENT = {"anthropic-chat": "anthropic", "chat-google-generative-ai": "google_genai"}
_FIELD_NAMES = {"temperature": ["temperature"], "max_tokens": ["max_tokens", "max_output_tokens", "num_predict"]}
_CLIENT_PACKAGES = ("langchain_anthropic", "langchain_openai", "langchain_aws", "langchain_google_genai")
_NO_KEY_SENT = "A base_url is sent no key unless api_key_env names the variable that holds one."


def _supplied_clients(chat: BaseChatModel, spec: ModelSpec, swept: Mapping[str, Any]) -> ClientPool:
    """A swept setting must reach the model, or arms would carry values that they never had."""
    if spec.json_schema:
        cure = "Name its server in `models` instead, or bind the schema to it yourself."
        raise InputError(f"json_schema cannot be set on {spec.name}, which comes from chat_models. {cure}")
    fields, call_options = {}, {}
    for key, value in swept.items():
        if key not in _FIELD_NAMES:
            cure = "Supply one model for each value, and list them in `models`."
            raise InputError(f"sweep: model.{key} cannot be set on {spec.name}, which comes from chat_models. {cure}")
        if name := next((each for each in _FIELD_NAMES[key] if each in type(chat).model_fields), None):
            fields[name] = value
        else:
            call_options[key] = value
    client = Client(chat.model_copy(update=fields) if fields else chat)
    return ClientPool(client, max_tokens=spec.max_tokens, call_options=call_options)


def load_model(
    spec: ModelSpec,
    supplied: Mapping[str, BaseChatModel],
    *,
    offline: bool = False,
    may_wait: bool = False,
    task: str = "",
    swept: Mapping[str, Any] | None = None,
) -> Model:
    """Build the model that `spec` names, or take it from the caller's `supplied`.

    An `offline` model needs no key. `task` tells the built-in follower which task's baseline to play.
    A supplied model keeps its own settings, but for those that are `swept`. If it `may_wait`, a provider's
    client is built only once it is used.
    """
    prefix, _, name = spec.name.partition(":")
    provider, secrets = PROVIDERS.get(prefix, Provider(prefix, prefix)), list[str]()
    account: tuple[str | None, ...] = (spec.base_url, spec.api_key_env)
    if spec.name in supplied:
        # Find the real provider from the client, so that its rules for tool schemas are checked under any name.
        if prefix not in PROVIDERS and (known := _PROVIDER_OF_CLIENT.get(supplied[spec.name]._llm_type)):
            provider, account = Provider(PROVIDERS[known].span_name, prefix), (*account, prefix)
        connect: Callable[[], ClientPool] = partial(_supplied_clients, supplied[spec.name], spec, swept or {})
        max_tokens = spec.max_tokens
    elif prefix == BUILT_IN_PROVIDER:
        if spec.name != FOLLOWER:
            raise InputError(f"models: unknown model {spec.name!r}. {suggest(spec.name, [FOLLOWER])}")
        follower = ClientPool(Client(Follower(task=task)))
        return Model(prefix, name, lambda: follower, lambda _: 0.0, identity=spec.identity())
    elif not name:
        cure = f"Write PROVIDER:MODEL, as in {FOLLOWER!r}. Among the others are {', '.join(PROVIDERS)}."
        raise InputError(f"models: {spec.name!r} names no provider. {cure}")
    else:
        with _refusing(spec, secrets):
            access = provider.access(spec, offline=offline)
            secrets += [access.key or "", *secrets_in(access.url or "")]
        connect = cache(_refusing(spec, secrets)(partial(provider.connect, name, spec, access)))
        max_tokens = _checked_output_limit(spec, access, connect)
    model = Model(
        provider=provider.span_name,
        name=name or prefix,
        connect=connect,
        price=pricing(spec.price_usd_per_mtok, provider.price_name, name),
        max_tokens=max_tokens,
        concurrency=spec.concurrency,
        account=account,
        secrets=secrets,
        key_cure=_NO_KEY_SENT if spec.base_url and not spec.api_key_env else "",
        timeout_s=spec.timeout_s,
        identity=spec.identity() | {"max_tokens": max_tokens},
    )
    if not may_wait or spec.name in supplied or prefix not in PROVIDERS:
        _ = model.clients
    return model


def _checked_output_limit(spec: ModelSpec, access: Access, connect: Callable[[], ClientPool]) -> int | None:
    """Builds a client to check the settings, unless an earlier start has found these very ones good."""
    if spec.name.partition(":")[0] not in PROVIDERS:
        return connect().max_tokens
    entry = CacheEntry(_CLIENT_PACKAGES, spec.model_dump_json(), access.url)
    if not (checked := entry.read()):
        entry.write(checked := {"max_tokens": connect().max_tokens})
    return cast(int | None, checked["max_tokens"])


@contextmanager
def _refusing(spec: ModelSpec, secrets: Sequence[str]) -> Iterator[None]:
    """Turns a client's objection into an InputError that shows no key."""
    try:
        yield
    except Exception as error:
        problem = describe(error) if isinstance(error, ValidationError) else " ".join(str(error).split())
        if (prefix := spec.name.partition(":")[0]) not in PROVIDERS:
            problem = f"{problem[:200]} {suggest(prefix, PROVIDERS)}"
        raise InputError(f"models: {spec.name}: {redacted(problem, secrets)}") from None
