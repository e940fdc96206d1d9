"""A Chat Completions client that also suits other servers than OpenAI's: it sends their reasoning fields back."""

from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI
from openai import APIConnectionError
from pydantic import Field
from pydantic_core import to_json

# ChatOpenAI drops these, and a server that sent one may refuse the next turn without it.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_KEPT = "server_fields"


class ChatCompletions(ChatOpenAI):
    use_responses_api: bool | None = False
    responses_settings: dict[str, Any] | None = Field(None, exclude=True, repr=False)  # None: never switch APIs
    _responses: ChatOpenAI | None = None

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        """Moves to the Responses API for good if the server says to.

        Current GPT models take tools with reasoning only there, and a gateway's or a deployment's name for a model
        does not tell which model it is. The refusal comes before generation, so it is free.
        """
        moved = self._responses or any(each.response_metadata.get("object") == "response" for each in messages)
        if not (moved and self.responses_settings):
            response = await self._post(self._payload(messages, stop=stop, **kwargs))
            if not (self.responses_settings and response.status_code in (400, 404) and "v1/responses" in response.text):
                return self._result(response)
        self._responses = self._responses or ChatOpenAI(**self.responses_settings)
        return await self._responses._agenerate(messages, stop, run_manager, **kwargs)

    async def aclose(self) -> None:
        for chat in filter(None, (self, self._responses)):
            await chat.root_async_client.close()

    async def _post(self, payload: dict[str, Any]) -> Any:
        """Post through the SDK's HTTP client. The SDK's own call costs twice the CPU, to build the same request."""
        extra_body = payload.pop("extra_body", {})
        http, content = self.root_async_client._client, to_json(payload | extra_body)
        request = http.build_request("POST", content=content, **self._endpoint)
        try:
            return await http.send(request)
        except Exception as error:
            raise APIConnectionError(request=request) from error

    @cached_property
    def _endpoint(self) -> dict[str, Any]:
        """The URL, headers and timeout that the SDK would use."""
        sdk = self.root_async_client
        url = sdk.base_url.copy_with(raw_path=sdk.base_url.raw_path + b"chat/completions")
        headers = {**sdk.auth_headers, **sdk.default_headers}
        return {
            "url": url.copy_merge_params(sdk.default_query) if sdk.default_query else url,
            "headers": {name: value for name, value in headers.items() if isinstance(value, str)},  # some are "omit"
            "timeout": sdk.timeout,
        }

    def _result(self, response: Any) -> ChatResult:
        if not response.is_success:
            raise ValueError(f"HTTP {response.status_code}")  # `wire` has the body, and the call is judged by that
        result = self._create_chat_result(body := response.json())
        for generation, choice in zip(result.generations, body["choices"], strict=True):
            sent, extras = choice["message"], generation.message.additional_kwargs
            calls = {call["id"]: kept for call in sent.get("tool_calls") or () if (kept := _reasoning_in(call))}
            if (fields := _reasoning_in(sent)) or calls:
                extras[_KEPT] = {"message": fields, "calls": calls}
                if isinstance(text := fields.get("reasoning_content") or fields.get("reasoning"), str):
                    extras["reasoning_content"] = text  # LangChain's usual place, where the trace looks
        return result

    def _payload(self, messages: list[BaseMessage], **kwargs: Any) -> dict[str, Any]:
        payload: dict[str, Any] = self._get_request_payload(messages, **kwargs)
        for message, outgoing in zip(messages, payload["messages"], strict=True):
            if kept := message.additional_kwargs.get(_KEPT):
                outgoing.update(kept["message"])
                for call in outgoing.get("tool_calls", ()):
                    call.update(kept["calls"].get(call["id"], {}))
        if any("reasoning_content" in outgoing for outgoing in payload["messages"]):
            for outgoing in payload["messages"]:  # DeepSeek wants it with each call, though it may have sent none
                if outgoing.get("tool_calls"):
                    outgoing.setdefault("reasoning_content", "")
        if "max_completion_tokens" in payload and not self.profile:  # only OpenAI's own models need the newer name
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        return payload


def _reasoning_in(part: dict[str, Any]) -> dict[str, Any]:
    """The reasoning fields of a message or tool call. Empty ones are kept, as DeepSeek wants them back."""
    return {field: part[field] for field in _REASONING_FIELDS if part.get(field) is not None}
