"""Turns a campaign's model entries into chat models."""

from collections.abc import Mapping
from typing import Any

from langchain_core.language_models import BaseChatModel
from pydantic import ValidationError

from gridwright.errors import InputError, suggest
from gridwright.files import describe
from gridwright.llm.binding import Client, ClientPool, Model
from gridwright.llm.providers.clients import PROVIDERS, Provider
from gridwright.llm.spec import BUILT_IN_PROVIDER, ModelSpec, pricing
from gridwright.redaction import redacted, secrets_in
from gridwright.workspace.finder import FOLLOWER
from gridwright.workspace.follower import Follower

_PROVIDER_OF_CLIENT = {"anthropic-chat": "anthropic", "chat-google-generative-ai": "google_genai"}
_FIELD_NAMES = {"temperature": ["temperature"], "max_tokens": ["max_tokens", "max_output_tokens", "num_predict"]}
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
    task: str = "",
    swept: Mapping[str, Any] | None = None,
) -> Model:
    """Build the model that `spec` names, or take it from the caller's `supplied`.

    An `offline` model needs no key. `task` tells the built-in follower which task's baseline to play.
    A supplied model keeps its own settings, but for those that are `swept`.
    """
    prefix, _, name = spec.name.partition(":")
    provider, secrets = PROVIDERS.get(prefix, Provider(prefix, prefix)), list[str]()
    account: tuple[str | None, ...] = (spec.base_url, spec.api_key_env)
    if spec.name in supplied:
        # Find the real provider from the client, so that its rules for tool schemas are checked under any name.
        if prefix not in PROVIDERS and (known := _PROVIDER_OF_CLIENT.get(supplied[spec.name]._llm_type)):
            provider, account = Provider(PROVIDERS[known].span_name, prefix), (*account, prefix)
        clients = _supplied_clients(supplied[spec.name], spec, swept or {})
    elif prefix == BUILT_IN_PROVIDER:
        if spec.name != FOLLOWER:
            raise InputError(f"models: unknown model {spec.name!r}. {suggest(spec.name, [FOLLOWER])}")
        return Model(prefix, name, ClientPool(Client(Follower(task=task))), lambda _: 0.0, identity=spec.identity())
    elif not name:
        raise InputError(f"models: {spec.name!r} names no provider. Write it as, say, 'openai:{spec.name}'.")
    else:
        try:
            access = provider.access(spec, offline=offline)
            secrets = [access.key or "", *secrets_in(access.url or "")]
            clients = provider.connect(name, spec, access)
        except Exception as error:
            problem = describe(error) if isinstance(error, ValidationError) else " ".join(str(error).split())
            if prefix not in PROVIDERS:
                problem = f"{problem[:200]} {suggest(prefix, PROVIDERS)}"
            raise InputError(f"models: {spec.name}: {redacted(problem, secrets)}") from None
    return Model(
        provider=provider.span_name,
        name=name or prefix,
        price=pricing(spec.price_usd_per_mtok, provider.price_name, name),
        clients=clients,
        concurrency=spec.concurrency,
        account=account,
        secrets=secrets,
        key_cure=_NO_KEY_SENT if spec.base_url and not spec.api_key_env else "",
        timeout_s=spec.timeout_s,
        identity=spec.identity() | {"max_tokens": clients.max_tokens},
    )
