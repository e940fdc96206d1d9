"""Builds each provider's LangChain client from a campaign's settings, with the client's own retries off."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from pydantic import SecretStr

from gridwright.errors import InputError
from gridwright.extras import require_extra
from gridwright.llm.binding import Client, ClientPool, without_none
from gridwright.llm.limits import MAX_IN_FLIGHT
from gridwright.llm.providers import profiles
from gridwright.llm.providers.profiles import Profile, effort, output_limit, temperature
from gridwright.llm.spec import ModelSpec

_CACHED = {"cache_control": {"type": "ephemeral"}}
_AZURE_PATH = re.compile(r"(?P<root>.*?)(/openai(/deployments/(?P<deployment>[^/]+))?(/.*)?)?/?")


class Access(NamedTuple):
    url: str | None
    key: str | None  # None leaves it to the client


def _anthropic(name: str, spec: ModelSpec, access: Access) -> ClientPool:
    from anthropic import DefaultAsyncHttpxClient
    from httpx2 import create_ssl_context
    from langchain_anthropic import ChatAnthropic

    settings: dict[str, Any] = {"model": name, "max_retries": 0, "timeout": spec.timeout_s}
    settings |= without_none(base_url=access.url, api_key=access.key)
    profile = ChatAnthropic(**settings).profile or {}
    limit = output_limit(spec, profile)
    settings |= profiles.claude_thinking(spec, profile, limit) | {"temperature": temperature(spec, profile, 1)}
    # Two cache marks: the request's covers this conversation, and the system prompt's is shared between episodes.
    options = _CACHED | without_none(extra_body=spec.extra_body)
    tls = create_ssl_context()  # shared, as loading the certificates would stall the run for each new client

    def client() -> Client:
        http = DefaultAsyncHttpxClient(verify=tls)
        return Client(ChatAnthropic(**settings, max_tokens=limit, http_async_client=http), http.aclose)

    first: Any = client()
    first.chat._get_request_payload("Hello.")  # fails now if the client refuses these settings for this model
    return ClientPool(first, client, max_tokens=limit, call_options=options, system_options=_CACHED)


def _openai(name: str, spec: ModelSpec, access: Access) -> ClientPool:
    profile = _openai_profile(name)
    # Another server's context may be smaller than any limit that we could choose for it.
    limit = spec.max_tokens if access.url and not profile else output_limit(spec, profile)
    server = without_none(model=name, base_url=access.url, api_key=access.key, max_tokens=limit)
    # Every other server has Chat Completions, and only some have Responses.
    reasons = not access.url and bool(spec.reasoning or profile.get("reasoning_output", True))
    return _openai_protocols(spec, profile, server, server, responses_first=reasons)


def _azure(name: str, spec: ModelSpec, access: Access) -> ClientPool:
    """Use Azure's v1 API, unless a dated version is set. `name` is the deployment, unless the URL names one."""
    if not access.url and access.key != UNUSED_KEY:
        raise InputError("needs its endpoint. Set AZURE_OPENAI_ENDPOINT in the environment, or base_url.")
    url = urlsplit(access.url or "http://localhost")  # a client with no endpoint makes no call
    path = _AZURE_PATH.fullmatch(url.path)
    assert path
    root, deployment = f"{url.scheme}://{url.netloc}{path['root']}/openai", path["deployment"] or name
    version = parse_qs(url.query).get("api-version", [os.environ.get("OPENAI_API_VERSION", "").strip()])[0]
    profile = _openai_profile(name)
    v1: dict[str, Any] = {"model": deployment, "base_url": f"{root}/v1", "api_key": access.key}
    v1 |= {"max_tokens": output_limit(spec, profile), "profile": {"name": name, **profile}}
    if access.key != _first_set(("AZURE_OPENAI_AD_TOKEN",)):  # an Entra token goes only as a bearer
        v1["default_headers"] = {"api-key": access.key}
    if version[:1].isdigit():
        dated = {"base_url": f"{root}/deployments/{deployment}", "default_query": {"api-version": version}}
        return _openai_protocols(spec, profile, v1 | dated, v1, responses_first=False)
    return _openai_protocols(spec, profile, v1, v1, responses_first=bool(profile.get("reasoning_output")))


def _openai_protocols(
    spec: ModelSpec, profile: Profile, completions: dict[str, Any], responses: dict[str, Any], *, responses_first: bool
) -> ClientPool:
    """Choose between OpenAI's two APIs, given each one's client settings. `spec.api` overrides `responses_first`."""
    from langchain_openai import ChatOpenAI

    from gridwright.llm.providers.chat_completions import ChatCompletions

    level, sampling = effort(spec, profile), temperature(spec, profile, 2)
    both = without_none(max_retries=0, timeout=spec.timeout_s, temperature=sampling, extra_body=spec.extra_body)
    completions = completions | both | without_none(reasoning_effort=level)
    responses = responses | both | without_none(reasoning=level and {"effort": level})
    # With nothing stored at the provider, reasoning comes back encrypted, to be sent again with the next turn.
    responses |= {"use_responses_api": True, "store": False}
    if profile.get("reasoning_output", True):
        responses["include"] = ["reasoning.encrypted_content"]

    def client() -> Client:
        if spec.api == "responses" or (responses_first and not spec.api):
            chat = ChatOpenAI(**responses)
        else:
            chat = ChatCompletions(**completions, responses_settings=None if spec.api else responses)
        if sampling not in (None, chat.temperature):  # the client dropped it
            raise InputError("temperature: this model samples only at 1. Remove it, or set reasoning to 'none'.")
        return Client(chat, chat.aclose if isinstance(chat, ChatCompletions) else chat.root_async_client.close)

    return ClientPool(client(), client, max_tokens=completions.get("max_tokens"))


def _openai_profile(name: str) -> Profile:
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=name, api_key=SecretStr(UNUSED_KEY)).profile or {}


def _bedrock(name: str, spec: ModelSpec, access: Access) -> ClientPool:
    require_extra("bedrock", "langchain_aws")
    from botocore.config import Config
    from langchain_aws import ChatBedrockConverse
    from langchain_aws.utils import reasoning_effort_additional_fields

    config = Config(retries={"total_max_attempts": 1}, read_timeout=spec.timeout_s, max_pool_connections=MAX_IN_FLIGHT)
    settings: dict[str, Any] = {"model": name, "config": config, **without_none(base_url=access.url)}
    if access.key == UNUSED_KEY:  # so that botocore does not go looking for credentials
        settings |= {"aws_access_key_id": access.key, "aws_secret_access_key": access.key, "region_name": "us-east-1"}
        # Each of the three keeps a token in the environment from being sent.
        settings |= {"aws_session_token": None, "api_key": "", "config": config.merge(Config(signature_version="v4"))}
    else:
        settings |= without_none(api_key=access.key)
    plain = ChatBedrockConverse(**settings)
    profile, fields = plain.profile or {}, dict(spec.extra_body or {})
    limit = output_limit(spec, profile)
    if "claude" in name:
        fields = profiles.claude_thinking(spec, profile, limit) | fields
    elif level := effort(spec, profile):  # the client would drop it for a family whose field it does not know
        native_fields = reasoning_effort_additional_fields(plain._get_base_model(), level)
        fields = (native_fields or {"reasoning_effort": level}) | fields
    settings |= without_none(temperature=temperature(spec, profile, 1), additional_model_request_fields=fields or None)
    chat = ChatBedrockConverse(**settings, max_tokens=limit, client=plain.client, bedrock_client=plain.bedrock_client)
    can_cache = "claude" in name or "amazon.nova" in name  # other models refuse a request that has a cache point
    return ClientPool(Client(chat), max_tokens=limit, call_options=_CACHED if can_cache else {})


def _gemini(name: str, spec: ModelSpec, access: Access) -> ClientPool:
    require_extra("gemini", "langchain_google_genai")
    from gridwright.llm.providers.gemini import Gemini

    if spec.extra_body:
        raise InputError("extra_body: Gemini's client takes none. Remove it.")
    # This client's `max_retries` counts attempts.
    settings: dict[str, Any] = {"model": name, "max_retries": 1, "timeout": spec.timeout_s}
    settings |= without_none(base_url=access.url, api_key=access.key)
    profile = Gemini(**settings).profile or {}
    limit = output_limit(spec, profile)
    settings |= profiles.gemini_thinking(name, spec, profile, limit)
    chat: Any = Gemini(**settings, temperature=temperature(spec, profile, 2), max_tokens=limit)
    # Replies are read as httpx receives them, and the SDK would take aiohttp wherever that is installed.
    if chat.client._api_client._async_httpx_client:  # there is none for Vertex with a client certificate
        chat.client._api_client._use_aiohttp = lambda: False
    return ClientPool(Client(chat), max_tokens=limit)


def _other_provider(_: str, spec: ModelSpec, access: Access) -> ClientPool:
    from langchain.chat_models import init_chat_model

    if spec.reasoning or spec.extra_body:
        raise InputError(f"reasoning and extra_body work only with: {', '.join(PROVIDERS)}.")
    settings = without_none(
        temperature=spec.temperature, max_tokens=spec.max_tokens, base_url=access.url, api_key=access.key
    )
    return ClientPool(Client(init_chat_model(spec.name, max_retries=0, **settings)), max_tokens=spec.max_tokens)


@dataclass(frozen=True)
class Provider:
    span_name: str  # in the GenAI conventions
    price_name: str  # in genai-prices
    connect: Callable[[str, ModelSpec, Access], ClientPool] = _other_provider
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()

    def access(self, spec: ModelSpec, *, offline: bool) -> Access:
        """Find the model's URL and key. An `offline` client makes no call, so it needs no key."""
        url = spec.base_url or _first_set(self.url_variables)
        if offline or (spec.base_url and not spec.api_key_env):  # a provider's key never goes to another host unasked
            return Access(url, UNUSED_KEY)
        if not (variables := (spec.api_key_env,) if spec.api_key_env else self.key_variables):
            return Access(url, None)
        if not (key := _first_set(variables)) and (spec.api_key_env or not url):
            raise InputError(f"needs a key. Set {' or '.join(variables)} in the environment.")
        if key and not (key.isascii() and key.isprintable()):  # the HTTP library's own error would show it
            raise InputError(f"the key in {' or '.join(variables)} holds a line break or another stray character.")
        return Access(url, key or UNUSED_KEY)


UNUSED_KEY = "none"  # the clients insist on one, though a local server does not
_AZURE_KEYS = ("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")
_BEDROCK = Provider("aws.bedrock", "aws", _bedrock)
PROVIDERS = {
    "anthropic": Provider(
        "anthropic", "anthropic", _anthropic, ("ANTHROPIC_API_KEY",), ("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL")
    ),
    "openai": Provider("openai", "openai", _openai, ("OPENAI_API_KEY",), ("OPENAI_API_BASE", "OPENAI_BASE_URL")),
    "azure_openai": Provider("azure.ai.openai", "azure", _azure, _AZURE_KEYS, ("AZURE_OPENAI_ENDPOINT",)),
    "bedrock_converse": _BEDROCK,
    "bedrock": _BEDROCK,
    "google_genai": Provider(
        "gcp.gemini", "google", _gemini, ("GOOGLE_API_KEY", "GEMINI_API_KEY"), ("GOOGLE_GEMINI_BASE_URL",)
    ),
}


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)
