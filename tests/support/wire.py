"""Each provider's wire protocol: a reply that reasons and calls a tool, and its error bodies.

Every reply has 100 fresh input tokens, 600 read from the cache and 50 of output, of which 30 are reasoning.
Anthropic's and Bedrock's also write 300 to the cache.
"""

import base64
import json

from support.loopback import Response


def _sealed(turn):
    return base64.b64encode(b"\xff\x00sealed %d" % turn).decode()


class Anthropic:
    model, path, module = "anthropic:claude-haiku-4-5", "", "langchain_anthropic"
    truncated, refused = "max_tokens", "refusal"

    def reasoning(self, turn):
        thinking = {"type": "thinking", "thinking": f"thought {turn}", "signature": _sealed(turn)}
        return [thinking, {"type": "redacted_thinking", "data": _sealed(turn)}]

    def reply(self, name, arguments, turn=0, stop="tool_use"):
        call = {"type": "tool_use", "id": f"toolu_{turn}", "name": name, "input": arguments}
        usage = {"input_tokens": 100, "output_tokens": 50, "cache_read_input_tokens": 600}
        usage |= {"cache_creation_input_tokens": 300}
        usage |= {"cache_creation": {"ephemeral_5m_input_tokens": 300, "ephemeral_1h_input_tokens": 0}}
        head = {"id": f"msg_{turn}", "type": "message", "role": "assistant", "model": "claude-haiku-4-5"}
        return Response(200, head | {"content": [*self.reasoning(turn), call], "stop_reason": stop, "usage": usage})

    def sent_back(self, body):
        turns = [message["content"] for message in body["messages"] if message["role"] == "assistant"]
        return [block for turn in turns for block in turn if block["type"] != "tool_use"]

    def error(self, status, kind, message):
        return Response(status, {"type": "error", "error": {"type": kind, "message": message}})

    def errors(self):
        invalid = "invalid_request_error"
        return {
            "transient": [
                self.error(429, "rate_limit_error", "This request would exceed your rate limit"),
                self.error(500, "api_error", "Internal server error"),
                self.error(529, "overloaded_error", "Overloaded"),
            ],
            "credential": [
                self.error(401, "authentication_error", "invalid x-api-key"),
                self.error(403, "permission_error", "Not allowed"),
            ],
            "quota": [
                self.error(402, "billing_error", "Payment required"),
                self.error(400, invalid, "Your credit balance is too low to access the Anthropic API."),
                self.error(400, invalid, "You have reached your specified API usage limits."),
            ],
            "overflow": [
                self.error(400, invalid, "prompt is too long: 210000 tokens > 200000 maximum"),
                self.error(413, "request_too_large", "Request exceeds the maximum size"),
                self.reply("peek", {}, stop="model_context_window_exceeded"),
            ],
            "setup": [self.error(404, "not_found_error", "model: x"), self.error(400, invalid, "top_k: bad")],
        }


class Responses:
    model, path, module = "openai:gpt-5.6-sol", "/v1", "langchain_openai"
    truncated, refused = "max_output_tokens", "content_filter"

    def reasoning(self, turn):
        summary = [{"type": "summary_text", "text": f"thought {turn}"}]
        return [{"type": "reasoning", "id": f"rs_{turn}", "summary": summary, "encrypted_content": _sealed(turn)}]

    def reply(self, name, arguments, turn=0, stop=None):
        call = {"type": "function_call", "id": f"fc_{turn}", "call_id": f"call_{turn}", "name": name}
        usage = {"input_tokens": 700, "input_tokens_details": {"cached_tokens": 600}, "total_tokens": 750}
        usage |= {"output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 30}}
        head = {"id": f"resp_{turn}", "object": "response", "created_at": 1, "model": "gpt-5.6-sol", "usage": usage}
        head |= {"status": "incomplete", "incomplete_details": {"reason": stop}} if stop else {"status": "completed"}
        return Response(200, head | {"output": [*self.reasoning(turn), call | {"arguments": json.dumps(arguments)}]})

    def sent_back(self, body):
        return [item for item in body["input"] if item.get("type") == "reasoning"]

    def error(self, status, kind, code, message):
        return Response(status, {"error": {"message": message, "type": kind, "param": None, "code": code}})

    def errors(self):
        invalid = "invalid_request_error"
        return {
            "transient": [
                self.error(429, "tokens", "rate_limit_exceeded", "Rate limit reached. Check your billing page."),
                self.error(500, "server_error", None, "The server had an error"),
                Response(502, b"<html>Bad gateway</html>", {"content-type": "text/html"}),
            ],
            "credential": [
                self.error(401, invalid, "invalid_api_key", "Incorrect API key provided"),
                self.error(403, invalid, "unsupported_country_region_territory", "Not supported"),
            ],
            "quota": [self.error(429, "insufficient_quota", "credit_balance_exhausted", "No credits remain")],
            "overflow": [self.error(400, invalid, "context_length_exceeded", "Your input is too big")],
            "setup": [
                self.error(404, invalid, "model_not_found", "No such model"),
                self.error(400, invalid, "unsupported_value", "Unsupported value"),
            ],
        }


class Completions(Responses):
    truncated = "length"

    def reasoning(self, turn):
        return [f"thought {turn}", {"google": {"thought_signature": _sealed(turn)}}]

    def reply(self, name, arguments, turn=0, stop="tool_calls"):
        thought, signature = self.reasoning(turn)
        call = {"id": f"call_{turn}", "type": "function", "extra_content": signature}
        call |= {"function": {"name": name, "arguments": json.dumps(arguments)}}
        message = {"role": "assistant", "content": None, "reasoning_content": thought, "tool_calls": [call]}
        usage = {"prompt_tokens": 700, "prompt_tokens_details": {"cached_tokens": 600}, "total_tokens": 750}
        usage |= {"completion_tokens": 50, "completion_tokens_details": {"reasoning_tokens": 30}}
        head = {"id": f"chatcmpl-{turn}", "object": "chat.completion", "created": 1, "model": "served", "usage": usage}
        return Response(200, head | {"choices": [{"index": 0, "message": message, "finish_reason": stop}]})

    def sent_back(self, body):
        turns = [message for message in body["messages"] if message["role"] == "assistant"]
        return [part for each in turns for part in (each["reasoning_content"], each["tool_calls"][0]["extra_content"])]

    def errors(self):
        errors = super().errors()
        llama = "request (9010 tokens) exceeds the available context size (2048 tokens), try increasing it"
        errors["overflow"] += [
            self.error(400, "exceed_context_size_error", 400, llama),
            self.error(400, "BadRequestError", 400, "This model's maximum context length is 4096 tokens."),
        ]
        errors["transient"] += [Response(200, b'{"id": "cut'), Response(200, {"error": {"code": 502, "message": "x"}})]
        errors["transient"] += [Response(200, {"choices": []}), Response(200, b"<p>", {"content-type": "text/html"})]
        errors["transient"] += [self.reply("peek", {}, stop="error")]
        errors["setup"] += [self.error(400, "x", 400, "'max_tokens' is too large. The maximum context length is 9.")]
        return errors


class Bedrock:
    model, path, module = "bedrock_converse:us.anthropic.claude-haiku-4-5-20251001-v1:0", "", "langchain_aws"
    truncated, refused = "max_tokens", "guardrail_intervened"

    def reasoning(self, turn):
        text = {"reasoningText": {"text": f"thought {turn}", "signature": _sealed(turn)}}
        return [{"reasoningContent": text}, {"reasoningContent": {"redactedContent": _sealed(turn)}}]

    def reply(self, name, arguments, turn=0, stop="tool_use"):
        call = {"toolUse": {"toolUseId": f"tooluse_{turn}", "name": name, "input": arguments}}
        usage = {"inputTokens": 100, "outputTokens": 50, "totalTokens": 1050}
        usage |= {"cacheReadInputTokens": 600, "cacheWriteInputTokens": 300}
        output = {"message": {"role": "assistant", "content": [*self.reasoning(turn), call]}}
        return Response(200, {"output": output, "stopReason": stop, "usage": usage, "metrics": {"latencyMs": 1}})

    def sent_back(self, body):
        return [block for message in body["messages"] for block in message["content"] if "reasoningContent" in block]

    def error(self, status, name, message="No."):
        return Response(status, {"message": message}, {"x-amzn-errortype": f"{name}Exception"})

    def errors(self):
        transient = {"Throttling": 429, "ServiceUnavailable": 503, "InternalServer": 500}
        transient |= {"ModelNotReady": 429, "ModelTimeout": 408}
        credential = ("AccessDenied", "UnrecognizedClient", "ExpiredToken", "InvalidSignature")
        return {
            "transient": [self.error(status, name) for name, status in transient.items()],
            "credential": [self.error(403, name) for name in credential],
            "quota": [
                self.error(429, "Throttling", "Too many tokens per day, please wait before trying again."),
                self.error(400, "ServiceQuotaExceeded"),
            ],
            "overflow": [
                self.error(400, "Validation", "Input is too long for requested model."),
                self.error(400, "Validation", "Too many input tokens. Max input tokens: 8192"),
            ],
            "setup": [self.error(404, "ResourceNotFound"), self.error(400, "Validation", "Invalid model identifier")],
        }


class Gemini:
    model, path, module = "google_genai:gemini-2.5-flash", "", "langchain_google_genai"
    truncated, refused = "MAX_TOKENS", "SAFETY"

    def reasoning(self, turn):
        return [base64.b64decode(_sealed(turn))]

    def reply(self, name, arguments, turn=0, stop="STOP"):
        call = {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": _sealed(turn)}
        content = {"role": "model", "parts": [{"text": f"thought {turn}", "thought": True}, call]}
        usage = {"promptTokenCount": 700, "cachedContentTokenCount": 600, "totalTokenCount": 750}
        usage |= {"candidatesTokenCount": 20, "thoughtsTokenCount": 30}
        return Response(200, {"candidates": [{"content": content, "finishReason": stop}], "usageMetadata": usage})

    def sent_back(self, body):
        parts = [part for turn in body["contents"] for part in turn["parts"] if "functionCall" in part]
        return [base64.urlsafe_b64decode(part["thoughtSignature"]) for part in parts]

    def error(self, status, name, message="No.", *details):
        return Response(status, {"error": {"code": status, "message": message, "status": name, "details": details}})

    def over_quota(self, period, *details):
        message = "You exceeded your current quota, please check your plan and billing details."
        violation = {"violations": [{"quotaId": f"GenerateRequests{period}PerProjectPerModel"}]}
        return self.error(429, "RESOURCE_EXHAUSTED", message, violation, *details)

    def errors(self):
        invalid, overflow = "INVALID_ARGUMENT", "The input token count exceeds the maximum number of tokens allowed"
        return {
            "transient": [self.over_quota("PerMinute"), self.error(500, "INTERNAL"), self.error(503, "UNAVAILABLE")],
            "credential": [
                self.error(400, invalid, "API key not valid.", {"reason": "API_KEY_INVALID"}),
                self.error(401, "UNAUTHENTICATED"),
                self.error(403, "PERMISSION_DENIED"),
            ],
            "quota": [self.over_quota("PerDay")],
            "overflow": [self.error(400, invalid, overflow)],
            "setup": [self.error(404, "NOT_FOUND"), self.error(400, invalid)],
        }
