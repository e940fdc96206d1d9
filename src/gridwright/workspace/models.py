"""Turns a campaign's model entries into LangChain chat models."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel

from gridwright.episode.models import Model
from gridwright.episode.tokens import Tokens
from gridwright.errors import InputError, suggest
from gridwright.workspace.finder import FOLLOWER
from gridwright.workspace.follower import Follower
from gridwright.workspace.model_spec import BUILT_IN_PROVIDER, ModelSpec

_PROVIDER_NAMES = {"bedrock_converse": "aws.bedrock", "google_genai": "gcp.gemini"}


def load_model(spec: ModelSpec, supplied: Mapping[str, BaseChatModel]) -> Model:
    """`supplied` holds chat models made by a Python caller, by the names that the campaign uses."""
    provider, _, name = spec.name.partition(":")
    if spec.name in supplied:
        chat = supplied[spec.name]
    elif provider == BUILT_IN_PROVIDER:
        if spec.name != FOLLOWER:
            raise InputError(f"models: unknown model {spec.name!r}. {suggest(spec.name, [FOLLOWER])}")
        return Model(provider, name, Follower(), lambda _: 0.0)
    elif not name:
        raise InputError(f"models: {spec.name!r} names no provider. Write it as, say, 'openai:{spec.name}'.")
    else:
        chat = _connect(spec)
    return Model(_PROVIDER_NAMES.get(provider, provider), name or provider, chat, partial(_price_usd, provider, name))


def _connect(spec: ModelSpec) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    settings: dict[str, Any] = spec.model_dump(include={"temperature", "max_tokens", "base_url"}, exclude_none=True)
    try:
        chat: BaseChatModel = init_chat_model(spec.name, **settings)
    except Exception as error:
        raise InputError(f"models: {spec.name}: {error}") from error
    return chat


def _price_usd(provider: str, name: str, tokens: Tokens) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=tokens.input + tokens.cache_read + tokens.cache_write,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
        output_tokens=tokens.output,
    )
    try:
        return float(calc_price(usage, name, provider_id=provider).total_price)
    except LookupError:
        return None
