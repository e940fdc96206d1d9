"""A campaign's entry for one model, and what that model's tokens cost."""

from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from gridwright.files import Settings
from gridwright.tasks.records import Tokens

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

BUILT_IN_PROVIDER = "builtin"
_CACHE_WRITE_FACTOR = 1.25  # what Anthropic and OpenAI charge

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_Rate = Annotated[float, Field(ge=0)]


class Price(Settings):
    """USD for a million tokens."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None

    def cost_usd(self, tokens: Tokens) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input * _CACHE_WRITE_FACTOR if self.cache_write is None else self.cache_write
        prompt = tokens.input * self.input + tokens.cache_read * read + tokens.cache_write * write
        return (prompt + tokens.output * self.output) / 1e6


def pricing(given: Price | None, provider: str, name: str) -> Callable[[Tokens], float] | None:
    """A function from tokens to USD, at the campaign's price or else the one in genai-prices. None if unknown."""
    if given:
        return given.cost_usd
    try:
        listed = _ListedPrice(provider, name)
        return listed.cost_usd if listed.cost_usd(Tokens(input=1, output=1)) else None  # with no rates it is not free
    except LookupError:
        return None


class _ListedPrice:
    """A model's price in genai-prices. That library is slow, so it is asked once for each set of rates.

    The rates depend only on the time of the call and on the tier that the prompt's length falls in.
    """

    def __init__(self, provider: str, name: str) -> None:
        from genai_prices import Usage, calc_price

        self._model = calc_price(Usage(), name, provider_id=provider).model
        self._rates: dict[tuple[int, int], list[float]] = {}

    def cost_usd(self, tokens: Tokens) -> float:
        prices = self._model.get_prices(datetime.now(UTC))
        starts = (tier.start for price in vars(prices).values() for tier in getattr(price, "tiers", ()))
        least_input = max((start + 1 for start in starts if tokens.all_input > start), default=0)
        if (key := (id(prices), least_input)) not in self._rates:
            self._rates[key] = _rates_usd(prices, least_input)
        counts = 1, tokens.input, tokens.cache_read, tokens.cache_write, tokens.output
        return sum(rate * count for rate, count in zip(self._rates[key], counts, strict=True))


def _rates_usd(prices: "ModelPrice", least_input: int) -> list[float]:
    """The fee for a request, then the cost of one more token of fresh input, cache read, cache write and output."""
    from genai_prices import Usage

    def total(fresh: int = 0, read: int = 0, written: int = 0, output: int = 0) -> Decimal:
        sent = least_input + fresh + read + written
        usage = Usage(input_tokens=sent, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output)
        return prices.calc_price(usage)["total_price"]

    base = total()
    rates = [each - base for each in (total(fresh=1), total(read=1), total(written=1), total(output=1))]
    return [float(each) for each in (base - rates[0] * least_input, *rates)]


class ModelSpec(Settings):
    name: str  # provider:model, as LangChain names it
    label: str | None = None  # what tables call it
    temperature: float | None = Field(None, ge=0)
    reasoning: Effort | Annotated[int, Field(gt=0, strict=True)] | None = None  # an effort, or a budget of tokens
    max_tokens: int | None = Field(None, gt=0, strict=True)
    extra_body: dict[str, Any] | None = None  # more fields for each request
    api: Literal["responses", "chat_completions"] | None = None  # which of OpenAI's two protocols
    json_schema: bool = Field(False, strict=True)  # have the server hold plain-text answers to the task's schema
    base_url: str | None = Field(None, exclude=True, repr=False)  # it can hold a password, so it is never stored
    has_base_url: bool = False  # stored in its place, so that a fork never sends the episode to another server
    api_key_env: str | None = None
    timeout_s: float = Field(900.0, gt=0)
    concurrency: int | None = Field(None, gt=0, strict=True)
    price_usd_per_mtok: Price | None = None
    roles: dict[str, "ModelSpec"] = {}  # roles that use another model

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        if isinstance(data, dict) and "api_key" in data:
            raise ValueError("a key does not belong in a campaign. Name the variable that holds it, as api_key_env.")
        if isinstance(data, dict) and data.get("base_url"):
            return data | {"has_base_url": True}
        return {"name": data} if isinstance(data, str) else data

    @field_validator("base_url")
    @classmethod
    def _is_web_address(cls, url: str | None) -> str | None:
        if url is not None and not (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            raise ValueError("must be like http://localhost:8000/v1")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _is_variable_name(cls, name: str | None) -> str | None:
        if name is not None and not (name.isidentifier() and name.isupper()):
            raise ValueError("must be the name of an environment variable, such as MY_API_KEY, and not the key")
        return name

    @model_validator(mode="after")
    def _api_is_openais(self) -> Self:
        if self.api and not self.name.startswith(("openai:", "azure_openai:")):
            raise ValueError("api is only for openai: and azure_openai: models. Remove it.")
        return self

    @property
    def is_llm(self) -> bool:
        return not self.name.startswith(f"{BUILT_IN_PROVIDER}:")

    def for_role(self, role: str) -> "ModelSpec":
        return self.roles.get(role, self).model_copy(update={"roles": {}, "label": None})

    def identity(self) -> dict[str, Any]:
        """The settings that can change a reply. The server's address is not one of them."""
        names = {"name", "temperature", "reasoning", "max_tokens", "extra_body", "api", "json_schema"}
        return self.model_dump(mode="json", include=names, exclude_defaults=True)
