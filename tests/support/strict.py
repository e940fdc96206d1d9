"""The rules by which each provider refuses a request.

Each public function takes a request and raises Refused at the first rule that it breaks. A comment names each rule's
source: a client library, or a GitHub thread (owner/repository#number) that reports the error. "Quoted" means that
public code quotes the server's error. A rule with no source is a precaution, and may be stricter than the server.
"""

import json
import re
from itertools import groupby, pairwise

from support import strict_schemas as schemas
from support.strict_schemas import Refused

_DEEPEST = 100  # protobuf's limit on nesting, and near that of the JSON parsers in front of the other servers
_NAME = r"[a-zA-Z0-9_-]{1,64}"  # openai's FunctionDefinition, botocore's ToolName, mistral-common's validator
_COMBINERS = {"anyOf", "oneOf", "allOf"}


def completions(request):
    _chat(request, r".{1,40}")  # vercel/ai#5171
    for tool in request.body.get("tools", ()):
        _openai_schema(tool["function"])
    if wanted := request.body.get("response_format"):
        schemas.openai(wanted["json_schema"])


def _chat(request, id_pattern=r".+"):
    """What OpenAI shares with the servers that speak its protocol."""
    body = _body(request, "/chat/completions")
    for tool in body.get("tools", ()):
        _matches(_NAME, tool["function"]["name"], "tools.name")
    _require(body.get("tools") != [], "Invalid 'tools': empty array.")
    unanswered = []
    for message in body["messages"]:
        if message["role"] == "tool":
            _require(message["tool_call_id"] in unanswered, "A 'tool' message must answer a preceding tool call, once.")
            unanswered.remove(message["tool_call_id"])
            continue
        _require(not unanswered, f"These tool_call_ids did not have response messages: {unanswered}")  # quoted
        calls = message.get("tool_calls")
        _require(calls != [], "Invalid 'tool_calls': empty array.")  # quoted
        _require(calls or message.get("content") is not None, "Invalid value for 'content': expected a string.")
        unanswered = _unique([call["id"] for call in calls or ()], "tool call id")
        for call in calls or ():
            _matches(id_pattern, call["id"], "tool_calls.id")
            _matches(_NAME, call["function"]["name"], "function.name")
            _require(isinstance(call["function"]["arguments"], str), "function.arguments: expected a string.")
    _require(not unanswered, f"These tool_call_ids did not have response messages: {unanswered}")


def vllm(request):
    """Its chat templates take arguments as objects, so it parses those in the history (vllm-project/vllm#48922)."""
    _chat(request)
    if wanted := request.body.get("response_format"):
        schemas.grammar(wanted["json_schema"])
    for message in request.body["messages"]:
        for call in message.get("tool_calls", ()):
            try:
                _object(json.loads(call["function"]["arguments"] or "{}"), "function.arguments")
            except (ValueError, RecursionError) as error:
                raise Refused(str(error)) from None


def mistral(request):
    """From the request validator in mistralai/mistral-common, in the version that allows text beside calls."""
    _chat(request, r"[a-zA-Z0-9]{9}")
    roles = [message["role"] for message in request.body["messages"]]
    for role, following in pairwise(roles):
        _require(role != "tool" or following in ("tool", "assistant"), f"A {following} message follows a tool's.")
    _require(roles[-1] in ("user", "tool"), "The last message must be a user's or a tool's.")


def deepseek(request):
    _chat(request)
    wanted = request.body.get("response_format", {}).get("type")
    _require(wanted != "json_schema", "This response_format type is unavailable now")  # quoted
    for message in request.body["messages"]:
        # Beside calls: langchain-ai/langchain#34199. Beside plain text too: NousResearch/hermes-agent#15228.
        if message["role"] == "assistant" and request.body.get("tools"):
            kept = isinstance(message.get("reasoning_content"), str)
            _require(kept, "The reasoning_content in the thinking mode must be passed back to the API.")


def responses(request):
    body = _body(request, "/v1/responses")
    for tool in body.get("tools", ()):
        _matches(_NAME, tool["name"], "tools.name")
        _openai_schema(tool)
    if wanted := body.get("text", {}).get("format"):
        schemas.openai(wanted)
    items = body["input"]
    _unique([item["id"] for item in items if "id" in item], "item id")
    calls, outputs = (
        _unique([item["call_id"] for item in items if item.get("type") == kind], "call_id")
        for kind in ("function_call", "function_call_output")
    )
    _require(set(calls) <= set(outputs), "No tool output found for a function call.")  # quoted
    _require(set(outputs) <= set(calls), "No tool call found for a function call output.")
    for item, following in pairwise([*items, {}]):
        if item.get("type") == "function_call":
            _matches(r".{1,64}", item["call_id"], "call_id")  # AnswerDotAI/fastllm#45
            _matches(_NAME, item["name"], "name")
            _require(isinstance(item["arguments"], str), "arguments: expected a string.")
        elif item.get("type") == "reasoning":
            _require("summary" in item, "Missing required field: summary.")  # openai's ResponseReasoningItemParam
            found = item.get("encrypted_content") or body.get("store") is not False
            _require(found, "Item not found. Items are not persisted when `store` is set to false.")  # quoted
            # continuedev/continue#8933
            followed = following.get("type") == "function_call" or following.get("role") == "assistant"
            _require(followed, "An item of type 'reasoning' was provided without its required following item.")


def azure(request):
    _require(request.path.startswith("/openai/v1/"), "Resource not found")
    _require({"api-key", "authorization"} & set(request.headers), "Access denied due to a missing subscription key.")
    responses(request)


def anthropic(request):
    body = _body(request, "/v1/messages")
    if wanted := body.get("output_config", {}).get("format"):
        schemas.claude(wanted["schema"])
    for tool in body.get("tools", ()):
        schema = tool["input_schema"]
        _matches(_NAME, tool["name"], "tools.name")
        _require(schema.get("type") == "object", "input_schema.type: Input should be 'object'")
        # anthropics/claude-code#27337
        _require(not _COMBINERS & set(schema), "input_schema does not support oneOf, allOf, or anyOf at the top level")
        for name in schema.get("properties", ()):
            _matches(r"[a-zA-Z0-9_.-]{1,64}", name, "Property keys")  # diegosouzapw/OmniRoute#13552
    for message in body["messages"]:
        _require(message["content"], "all messages must have non-empty content")
    turns = [  # it joins neighbouring messages of one role: anthropic's MessageCreateParams
        (role, [block for message in messages for block in _blocks(message["content"])])
        for role, messages in groupby(body["messages"], lambda message: message["role"])
    ]
    _require(turns[0][0] == turns[-1][0] == "user", "The conversation must start and end with a user message.")
    # anthropics/claude-code#20901
    _unique([block["id"] for _, blocks in turns for block in blocks if block["type"] == "tool_use"], "tool_use id")
    asked = []
    for _, blocks in turns:
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        first = all(block["type"] == "tool_result" for block in blocks[: len(results)])
        # anthropics/claude-code#8612, vectorize-io/hindsight#4250
        _require(first and sorted(results) == sorted(asked), "Each tool_use needs one tool_result immediately after.")
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
        # tailcallhq/forgecode#2107
        _require("thinking" not in blocks[-1]["type"], "The final block in an assistant message cannot be `thinking`.")
        for block in blocks:
            _anthropic_block(block)
    # Only the reply whose calls are being answered is checked: anthropics/claude-code#11978.
    if body.get("thinking", {}).get("type") == "enabled" and turns[-1][1][0]["type"] == "tool_result":
        _require("thinking" in turns[-2][1][0]["type"], "Expected `thinking` or `redacted_thinking` first.")


def _anthropic_block(block):
    if block["type"] == "text":
        # As Claude says it through Bedrock: NousResearch/hermes-agent#61318.
        _require(block["text"].strip(), "text content blocks must contain non-whitespace text")
    elif block["type"] == "thinking":
        _require(block.get("signature"), "thinking.signature: Field required")
    elif block["type"] == "tool_result":  # quoted
        _require(block.get("content") or not block.get("is_error"), "content cannot be empty if `is_error` is true")
    elif block["type"] == "tool_use":
        _matches(r"[a-zA-Z0-9_-]+", block["id"], "tool_use.id")  # maximhq/bifrost#5097
        _matches(r".{1,200}", block["name"], "tool_use.name")
        _object(block["input"], "tool_use.input")


def bedrock(request):
    body = _body(request, "/converse")
    if wanted := body.get("outputConfig", {}).get("textFormat"):
        check = schemas.claude if "claude" in request.path else schemas.bedrock
        check(json.loads(wanted["structure"]["jsonSchema"]["schema"]))
    for tool in body.get("toolConfig", {}).get("tools", ()):
        if spec := tool.get("toolSpec"):
            schema = spec["inputSchema"]["json"]
            _matches(_NAME, spec["name"], "toolSpec.name")
            _require(spec.get("description") != "", "toolSpec.description is empty.")  # botocore's ToolSpecification
            _require(schema.get("type") == "object", "inputSchema.json.type must be one of the following: object.")
            _require("claude" not in request.path or not _COMBINERS & set(schema), "input_schema: top-level anyOf")
    roles = [message["role"] for message in body["messages"]]
    # Quoted.
    _require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "A conversation must alternate roles.")
    asked, seen = [], []
    for message in body["messages"]:
        blocks = message["content"]
        _require(blocks, "The content field in a Message object is empty.")
        # langchain-ai/langchain-aws#403
        _require(all(block["text"].strip() for block in blocks if "text" in block), "The text field is blank.")
        _require("reasoningContent" not in blocks[-1], "The final block in an assistant message cannot be `thinking`.")
        results = [block["toolResult"] for block in blocks if "toolResult" in block]
        answered = sorted(result["toolUseId"] for result in results)
        _require(answered == sorted(asked), f"Expected toolResult blocks for the following Ids: {asked}")  # quoted
        for result in results:  # aws-samples/sample-multi-agent-orchestration-chat-on-agentcore#15
            _require(result["content"] or result.get("status") != "error", "A failed toolResult cannot be empty.")
        uses = [block["toolUse"] for block in blocks if "toolUse" in block]
        asked = [use["toolUseId"] for use in uses]
        seen = _unique(seen + asked, "toolUse Id")
        for use in uses:
            # nearai/ironclaw#1710
            _require("toolConfig" in body, "The toolConfig field must be defined when using toolUse blocks.")
            _matches(r"[a-zA-Z0-9_.:-]{1,64}", use["toolUseId"], "toolUse.toolUseId")  # botocore's ToolUseId
            _matches(_NAME, use["name"], "toolUse.name")
            _object(use["input"], "toolUse.input")


def bedrock_llama(request):
    """Text beside results: strands-agents/harness-sdk#1223. Beside calls: quarkiverse/quarkus-langchain4j#1983."""
    bedrock(request)
    _require(b'"cachePoint"' not in request.content, "This model does not support prompt caching.")
    for message in request.body["messages"]:
        kinds = {kind for block in message["content"] for kind in block}
        for kind, words in (("toolResult", "tool result"), ("toolUse", "tool use")):
            mixed = {"text", kind} <= kinds
            _require(not mixed, f"Conversation blocks and {words} blocks cannot be provided in the same turn.")


def gemini(request):
    body = _body(request, ":generateContent")
    if "responseJsonSchema" in body.get("generationConfig", {}):
        schemas.gemini(body["generationConfig"])
    for tool in body.get("tools", ()):
        for function in tool["functionDeclarations"]:
            # google-genai's FunctionDeclaration
            _matches(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}", function["name"], "function_declarations.name")
            _gemini_schema(function.get("parameters"))
    asked, previous, unsigned = [], None, False
    for turn in body["contents"]:
        _require(turn.get("parts"), "contents.parts must not be empty.")  # quoted
        answered = [part["functionResponse"].get("name") for part in turn["parts"] if "functionResponse" in part]
        # Quoted.
        _require(len(answered) == len(asked), "The number of function response parts must equal that of the calls.")
        _require(all(answered), "function_response.name: Name cannot be empty.")  # google-genai's FunctionResponse
        if turn["role"] == "user" and not answered:  # earlier turns go unchecked: spring-projects/spring-ai#4977
            unsigned = False
        asked = [part for part in turn["parts"] if "functionCall" in part]
        if asked:  # quoted
            _require(previous == "user", "A function call turn must come after a user or a function response turn.")
            unsigned |= not asked[0].get("thoughtSignature")
        for part in asked:
            _require(part["functionCall"].get("name"), "function_call.name: Name cannot be empty.")
            _object(part["functionCall"].get("args", {}), "function_call.args")
        previous = turn["role"]
    _require(not unsigned, "Function call is missing a thought_signature.")  # agentjido/req_llm#427
    _require(previous == "user", "Please ensure that the request ends with a user turn or a function response.")


def _gemini_schema(schema):
    if not schema:
        return
    choices = schema.get("anyOf") or schema.get("any_of") or ()
    # On Vertex AI: lambda-alpha-labs/Graphenium#37.
    _require(not choices or len(schema) == 1, "When using any_of, it must be the only field set.")
    _require(schema.get("type") != "ARRAY" or schema.get("items"), "items: missing field.")  # quoted
    # These two: goruck/home-generative-agent#525.
    _require(not schema.get("required") or schema.get("type") == "OBJECT", "required: only allowed for OBJECT type")
    _require(set(schema.get("required", ())) <= set(schema.get("properties", ())), "required: property is not defined")
    for inner in (*choices, schema.get("items"), *schema.get("properties", {}).values()):
        _gemini_schema(inner)


def _openai_schema(function):
    schema = function.get("parameters") or {"type": "object"}
    plain = schema.get("type") == "object" and not {*_COMBINERS, "enum", "not"} & set(schema)  # quoted
    _require(plain, "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level")
    _arrays_have_items(schema)


def _arrays_have_items(schema):
    """sigoden/aichat#1049, and campfirein/byterover-cli#42 for a list of types."""
    if not isinstance(schema, dict):
        return
    _require("array" not in schema.get("type", ()) or "items" in schema, "array schema missing items")
    named = (each for key in ("properties", "$defs") for each in schema.get(key, {}).values())
    for inner in (*named, *(each for key in _COMBINERS for each in schema.get(key, ())), schema.get("items")):
        _arrays_have_items(inner)


def _body(request, ending):
    _require(request.path.partition("?")[0].endswith(ending), f"Invalid URL: {request.path}")
    try:  # Python alone reads NaN, and half a surrogate pair
        json.dumps(body := request.body, allow_nan=False, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise Refused(f"The request body is not valid JSON: {type(error).__name__}") from None
    return body


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _object(value, what):
    _require(isinstance(value, dict), f"{what}: Input should be a valid dictionary")
    level = [value]
    for _ in range(_DEEPEST):
        nested = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for values in nested for each in values if isinstance(each, dict | list)]
    _require(not level, f"{what}: recursion limit exceeded")


def _unique(ids, what):
    _require(len(set(ids)) == len(ids), f"Duplicate {what}.")
    return ids


def _matches(pattern, text, what):
    _require(isinstance(text, str) and re.fullmatch(pattern, text), f"{what}: {text!a:.80} does not match {pattern}")


def _require(holds, problem):
    if not holds:
        raise Refused(problem)
