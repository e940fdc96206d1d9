"""OpenAI's Chat Completions, as other servers speak it."""

from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI

# ChatOpenAI drops these, and a server that sent one may refuse the next turn without it.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "extra_content")
_KEPT = "server_fields"


class ChatCompletions(ChatOpenAI):
    use_responses_api: bool | None = False

    def _create_chat_result(self, response: Any, generation_info: dict[str, Any] | None = None) -> ChatResult:
        body = response.model_dump(warnings=False) if hasattr(response, "model_dump") else response
        result = super()._create_chat_result(body, generation_info)
        for generation, choice in zip(result.generations, body["choices"], strict=True):
            sent, extras = choice["message"], generation.message.additional_kwargs
            calls = {call["id"]: kept for call in sent.get("tool_calls") or () if (kept := _reasoning_in(call))}
            if (fields := _reasoning_in(sent)) or calls:
                extras[_KEPT] = {"message": fields, "calls": calls}
                if isinstance(text := fields.get("reasoning_content") or fields.get("reasoning"), str):
                    extras["reasoning_content"] = text  # LangChain's usual place, where the trace looks
        return result

    def _get_request_payload(self, input_: LanguageModelInput, **kwargs: Any) -> dict[str, Any]:
        payload: dict[str, Any] = super()._get_request_payload(input_, **kwargs)
        for message, outgoing in zip(self._convert_input(input_).to_messages(), payload["messages"], strict=True):
            if kept := message.additional_kwargs.get(_KEPT):
                outgoing.update(kept["message"])
                for call in outgoing.get("tool_calls", ()):
                    call.update(kept["calls"].get(call["id"], {}))
        if "max_completion_tokens" in payload and not self.profile:  # only OpenAI's own models need the newer name
            payload["max_tokens"] = payload.pop("max_completion_tokens")
        # These are JSON already. The SDK would walk them against its types, at a fifth of a call's CPU time.
        ready = {key: payload.pop(key) for key in ("messages", "tools") if key in payload}
        return payload | {"messages": [], "extra_body": {**(payload.get("extra_body") or {}), **ready}}


def _reasoning_in(part: dict[str, Any]) -> dict[str, Any]:
    return {field: part[field] for field in _REASONING_FIELDS if part.get(field)}
