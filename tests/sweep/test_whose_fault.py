"""What a model writes keeps an episode in the score, and what a provider does keeps it out."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gridwright
from gridwright.llm.replies import read_body
from gridwright.llm.tool_calls import unquoted
from support import toy, wire
from support.hosted import hosting
from support.loopback import Response, serving
from support.scripted import faults
from support.wire import Call, Reply

pytestmark = pytest.mark.usefixtures("workspace", "no_backoff")
CHAT, ANTHROPIC, BEDROCK, GEMINI = wire.Vllm(), wire.Anthropic(), wire.Bedrock(), wire.Gemini()
RIGHT, PEEK = Reply(Call("propose", {"proposal": {"number": 0}})), Reply(Call("peek", {}))
TOO_LONG = CHAT.error(400, "BadRequestError", 400, "maximum context length is 8192 tokens: 16384 in the completion")
PROXY_413 = Response(413, b"<html>413 Request Entity Too Large</html>", {"content-type": "text/html"})


def for_each(*rows, names="protocol"):
    """The extras' clients take seconds to load."""
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    cases = [
        pytest.param(*row, marks=[pytest.mark.slow] * isinstance(row[0], wire.Bedrock | wire.Gemini)) for row in rows
    ]
    return pytest.mark.parametrize(names, cases, ids=lambda value: f"{value!r:.24}")


def play(protocol, script, out="run", entry=None, **settings):
    with hosting(protocol, script, **entry or {}) as host:
        result = toy.sweep(host.entry, out=out, **settings)
    assert host.refused == []
    return result, list(gridwright.export(out, traces=True)), host


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


UNUSABLE = ["17", "[1,2]", json.dumps("{}"), '{"bus": ', nested(300), '{"a": NaN}', '{"a": 1e999}']


@for_each(*wire.PROTOCOLS)
def test_arguments_that_are_no_object_are_a_scored_slip_and_the_next_request_is_accepted(protocol):
    slips = [Reply(Call("peek", text), text="Let me look.") for text in UNUSABLE]
    _, (episode,), host = play(protocol, [*slips, Reply(Call("propose", "17")), RIGHT])
    assert (episode["status"], faults(episode)) == ("SUCCESS", ["bad_arguments"] * len(slips) + ["bad_answer"])
    assert episode["cost_usd"] == pytest.approx(host.bill_usd)
    chats = [span["attributes"] for span in episode["spans"] if span["name"].startswith("chat")]
    (first,), _, _, (cut_off,), *_ = (json.loads(each["gen_ai.output.messages"]) for each in chats)
    assert [each["parts"][-1]["arguments"] for each in (first, cut_off)] == ["17", '{"bus": ']


@for_each(*wire.PROTOCOLS)
def test_repeated_ids_odd_names_and_the_last_tool_call_leave_a_history_that_is_accepted(protocol):
    twins = Reply(Call("peek", {}, "same"), Call("peek", {"a": "\ud83d"}, "same"))
    odd = Reply(Call("functions.peek<|x|>", {}, "same"), Call("", {}, ""), text=" ")
    _, (episode,), host = play(protocol, [twins, odd, RIGHT], limits={"tool_calls": 4})
    assert (episode["status"], faults(episode)) == ("SUCCESS", ["unknown_tool"] * 2)
    assert [use["name"] for use in episode["turns"][0]["tool_uses"]] == ["peek", "peek", "functions.peek<|x|>", ""]
    assert b"no tool calls left" in host.requests[-1].content


@for_each(*wire.PROTOCOLS)
@pytest.mark.parametrize("slip", [Reply(), Reply(text=" \n"), PEEK, Reply(text="17")], ids=range(4))
def test_a_role_with_no_tools_can_be_asked_again_after_any_reply(protocol, slip):
    _, (episode,), _ = play(protocol, [slip, Reply(text='{"number": 0}')], graphs=["chatbot"])
    assert (episode["status"], episode["n_faults"]) == ("SUCCESS", 1)


def test_a_body_nested_beyond_what_python_parses_is_a_slip():
    body = json.dumps(ANTHROPIC.reply("peek", {"a": "HERE"}).body).replace('"HERE"', nested(5000))
    _, (episode,), _ = play(ANTHROPIC, [Response(200, body.encode()), RIGHT])
    assert (episode["status"], faults(episode), episode["tokens"]["output"]) == ("SUCCESS", ["bad_arguments"], 100)


def test_a_reply_that_its_client_cannot_parse_still_counts():
    reply = CHAT.reply("propose", {"proposal": {"number": 0}})
    reply.body["usage"] = {"prompt_tokens": "700", "completion_tokens": 50.0, "prompt_tokens_details": 3}
    _, (episode,), _ = play(CHAT, [reply])
    assert (episode["status"], episode["tokens"]["input"], episode["tokens"]["output"]) == ("SUCCESS", 700, 50)


def test_empty_reasoning_goes_back():
    _, (episode,), _ = play(wire.DeepSeek(), [Reply(Call("peek", {}), reasoning=""), RIGHT])
    assert episode["status"] == "SUCCESS"


def test_a_proposal_that_comes_as_a_json_string_counts():
    _, (episode,), _ = play(CHAT, [Reply(Call("propose", {"proposal": '{"number": 0}'}))])
    assert (episode["status"], faults(episode)) == ("SUCCESS", [])


def test_only_strings_that_cannot_be_strings_are_parsed():
    move = {"type": "object", "properties": {"ids": {"type": "array"}, "note": {"type": "string"}}}
    moves = {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/Move"}}, {"type": "null"}]}
    schema = {"$defs": {"Move": move}, "properties": {"moves": moves, "any": {}}}
    given = {"moves": json.dumps([json.dumps({"ids": "[1]", "note": "[2]"})]), "any": "[3]", "extra": "[4]"}
    assert unquoted(given, schema) == {"moves": [{"ids": [1], "note": "[2]"}], "any": "[3]", "extra": "[4]"}


@for_each(
    *((each, Reply(stop=stop)) for each in (BEDROCK, GEMINI) for stop in each.malformed_stops),
    (CHAT, CHAT.error(500, "server_error", 500, "Failed to parse tool call arguments as JSON")),
    (CHAT, CHAT.error(400, "invalid_request_error", "tool_use_failed", "Failed to call a function.")),
    names=("protocol", "reply"),
)
def test_a_call_that_the_provider_could_not_read_is_the_models_slip(protocol, reply):
    _, (episode,), host = play(protocol, [reply], limits={"tokens": 10**6})
    assert (episode["status"], faults(episode), len(host.requests)) == ("BUDGET_EXHAUSTED", ["malformed_call"] * 2, 2)


@for_each(
    (CHAT, TOO_LONG, "larger context"),
    (CHAT, PROXY_413, "proxy's limit"),
    (CHAT, CHAT.error(400, "x", "content_filter", "Filtered"), "Reword the prompt"),
    (CHAT, CHAT.error(503, "x", "content_filter_error", "The filter is down"), "not answering"),
    (CHAT, CHAT.error(500, "x", "context_length_exceeded", "No"), "not answering"),
    (CHAT, Response(200, {"error": "model is loading"}), "not answering"),
    (GEMINI, Response(200, {"promptFeedback": {"blockReason": "SAFETY"}}), "Reword the prompt"),
    *((each, Reply(*RIGHT.calls, stop=stop), stop) for each in wire.PROTOCOLS[3:] for stop in each.own_stops),
    names=("protocol", "trouble", "told"),
)
def test_trouble_before_any_reply_stays_pending_and_runs_once_it_is_mended(protocol, trouble, told):
    result, episodes, _ = play(protocol, [trouble], outage_s=0.05)
    assert (episodes, result.arms[0].pending) == ([], 1)
    assert told in result.stopped
    assert play(protocol, [RIGHT])[0].arms[0].successes == 1


def test_after_a_reply_an_overflow_is_scored_and_a_proxys_limit_is_not():
    assert play(CHAT, [PEEK, TOO_LONG], out="overflow")[0].arms[0].statuses == {"LLM_FAILURE": 1}
    assert play(CHAT, [PEEK, PROXY_413], out="proxy")[0].arms[0].statuses == {}


@pytest.mark.parametrize(("n_words", "statuses"), [(1, {}), (9000, {"LLM_FAILURE": 1})])
def test_a_later_first_request_that_overflows_is_scored_only_if_a_model_wrote_it(workspace, n_words, statuses):
    body = "await episode.model('solo').ainvoke('Check this: ' + (await episode.model('solo').ainvoke('Hi')).text)"
    result, _, _ = play(CHAT, [Reply(text="so " * n_words), TOO_LONG], **own_graph(workspace, body, roles=["solo"]))
    assert result.arms[0].statuses == statuses


def choosing(message, reason, tokens=(700, 50), **more):
    choice = {"message": message and {"role": "assistant", **message}, "finish_reason": reason, **more}
    return Response(200, {"choices": [choice], "usage": dict(zip(USAGE_KEYS, tokens, strict=True))})


USAGE_KEYS = "prompt_tokens", "completion_tokens"
FUNCTION = {"name": "propose", "arguments": '{"proposal": {"number": 0}}'}
CALLING = {"tool_calls": [{"id": "a", "type": "function", "function": FUNCTION}]}


@pytest.mark.parametrize(
    "reply",
    [
        *(choosing(CALLING, reason) for reason in ("eos", "end_turn", "STOP", "a_new_reason", None)),
        choosing(CALLING, "tool_calls", native_finish_reason="STOP"),
        choosing({"function_call": FUNCTION}, "function_call"),
        choosing({"tool_calls": {"function": FUNCTION}}, "tool_calls"),
    ],
)
def test_a_clear_answer_counts_in_any_servers_words(reply):
    _, (episode,), host = play(CHAT, [reply])
    assert (episode["status"], len(host.requests)) == ("SUCCESS", 1)


@pytest.mark.parametrize(
    ("reply", "slips"),
    [
        (choosing({"content": ""}, None, (0, 0)), []),
        (choosing(None, "stop", (0, 0)), []),
        (choosing({"content": "Let me"}, None, error={"code": 502, "message": "Upstream hung up"}), []),
        (choosing({"content": ""}, "stop", native_finish_reason="OTHER"), []),
        (choosing({"content": ""}, "stop", (0, 0)), ["text_only"]),
        (choosing({"reasoning_content": "so so so"}, "repetition"), ["text_only"]),
        (choosing({"content": ""}, "error", native_finish_reason="MALFORMED_FUNCTION_CALL"), ["malformed_call"]),
        (choosing({"content": "So"}, "length", (700, 3396)), ["truncated"]),  # the model filled the context
    ],
)
def test_the_shell_of_a_reply_is_asked_for_again_and_a_models_empty_reply_is_a_slip(reply, slips):
    _, (episode,), _ = play(CHAT, [reply, RIGHT])
    assert (episode["status"], faults(episode)) == ("SUCCESS", slips)


@pytest.mark.parametrize(("text", "tokens"), [("", (700, 0)), ("Let me", (2040, 8))])
def test_a_context_that_the_first_prompt_fills_stops_the_model(text, tokens):
    result, episodes, _ = play(CHAT, [choosing({"content": text}, "length", tokens)])
    assert (episodes, "larger context" in result.stopped) == ([], True)


@pytest.mark.parametrize(
    ("code", "message"), [("content_filter_error", "Down"), ("busy", "Over the maximum number of tokens per minute")]
)
def test_a_later_400_that_only_sounds_like_the_models_doing_is_not_scored(code, message):
    assert play(CHAT, [PEEK, CHAT.error(400, "x", code, message)])[0].arms[0].scored == 0


@pytest.mark.parametrize(("arguments", "status"), [({"n": "many"}, "LLM_FAILURE"), ({"n": 1}, "HARNESS_ERROR")])
def test_a_reply_that_langchains_parser_refuses_is_scored_and_a_graphs_own_bug_is_not(workspace, arguments, status):
    schema = "__import__('pydantic').create_model('Count', n=int)"
    body = f"(await episode.model('solo').with_structured_output({schema}).ainvoke('Hi')).misspelt"
    result, _, _ = play(CHAT, [Reply(Call("Count", arguments))], **own_graph(workspace, body, roles=["solo"]))
    assert result.arms[0].statuses == {status: 1}


def test_a_provider_that_keeps_charging_for_nothing_is_given_up():
    result, _, host = play(CHAT, [Reply(fault="empty")])
    assert (result.arms[0].pending, len(host.requests)) == (1, 8)


def counting(prompt_tokens, name="propose"):
    reply = CHAT.reply(name, {"proposal": {"number": 0}})
    reply.body["usage"] = {"prompt_tokens": prompt_tokens, "completion_tokens": 50}
    return reply


@pytest.mark.parametrize(
    ("n_lines", "script", "is_cut"),
    [
        (2000, [counting(4096)], True),
        (2000, [counting(2051)], True),
        (2000, [counting(3333)], True),  # whole messages were dropped
        (300, [counting(4096, "peek"), counting(4096)], True),
        (300, [counting(4096)], False),
        (2000, [counting(32768)], False),
    ],
)
def test_a_prompt_that_the_server_cut_stops_the_model(workspace, n_lines, script, is_cut):
    toy.write_workspace(".")
    workspace("prompts/toy/rules.j2", "bus 17 | 138 kV | 0.987 pu | 41.5 MW |\n" * n_lines)  # some 17 tokens a line
    result, episodes, _ = play(CHAT, script)
    assert ("OLLAMA_CONTEXT_LENGTH" in str(result.stopped), len(episodes)) == (is_cut, not is_cut)
    assert play(CHAT, [RIGHT])[0].arms[0].successes == 1


@for_each(CHAT, ANTHROPIC, BEDROCK, GEMINI)
def test_a_reply_that_comes_a_byte_at_a_time_meets_the_deadline(protocol):
    started_s = time.monotonic()
    _, (episode,), host = play(protocol, [Reply(*PEEK.calls, fault="trickle"), RIGHT], entry={"timeout_s": 1})
    assert (episode["status"], episode["n_model_calls"], len(host.requests) > 1) == ("SUCCESS", 1, True)
    assert episode["clock_s"] < time.monotonic() - started_s - 1


@for_each(
    (ANTHROPIC, ANTHROPIC.error(429, "rate_limit_error", "This would exceed your account's monthly spend limit.")),
    (GEMINI, GEMINI.error(429, "RESOURCE_EXHAUSTED", "Your prepayment credits are depleted.")),
    (GEMINI, GEMINI.error(429, "RESOURCE_EXHAUSTED", "Your project has exceeded its monthly spending cap.")),
    names=("protocol", "error"),
)
def test_a_429_that_means_no_money_is_not_retried(protocol, error):
    result, _, host = play(protocol, [error], outage_s=1)
    assert ("no credit" in result.stopped, len(host.requests)) == (True, 1)


@for_each(BEDROCK)
def test_a_model_that_is_denied_stops_alone(protocol):
    with hosting(
        protocol, lambda asked: protocol.error(403, "AccessDenied") if "llama" in asked.path else RIGHT
    ) as host:
        result = toy.sweep([host.entry | {"name": wire.BedrockLlama.model}, host.entry], repeats=3, concurrency=1)
    assert sorted((arm.scored, arm.pending) for arm in result.arms) == [(0, 3), (3, 0)]


def test_only_a_replayed_call_is_marked_as_one():
    assert play(CHAT, [PEEK, CHAT.errors()["credential"][0]])[0].stopped
    _, (episode,), _ = play(CHAT, [RIGHT])
    chats = [span["attributes"] for span in episode["spans"] if span["name"].startswith("chat")]
    assert [each.get("gridwright.replayed") for each in chats] == [True, None]
    assert [each["gen_ai.usage.output_tokens"] for each in chats] == [50, 50]


_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
_PATHS = {CHAT: "/chat/completions", wire.Responses(): "/responses", ANTHROPIC: "/messages"}
_PATHS |= {BEDROCK: "/converse", GEMINI: ":generateContent"}


@given(st.sampled_from(list(_PATHS)), _JSON, st.data())
def test_no_damage_to_a_body_breaks_its_reader(protocol, junk, data):
    node = body = protocol.reply("peek", {"a": 1}).body
    while True:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not (isinstance(node[key], dict | list) and node[key] and data.draw(st.integers(0, 4))):
            break
        node = node[key]
    node[key] = junk
    read = read_body(_PATHS[protocol], json.dumps(body).encode(), ())
    assert min(vars(read.tokens).values()) >= 0
    again = read_body(_PATHS[protocol], read.mended, ())
    assert (again.tokens, any(again.mender.as_written)) == (read.tokens, False)


GRAPH = """
    import asyncio, json, urllib.request
    from contextlib import suppress
    import openai
    from langchain.agents import create_agent
    from langchain_core.language_models import FakeListChatModel
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, StateGraph
    from langgraph.types import interrupt
    from pydantic import BaseModel
    from gridwright import Episode, Graph, GraphState, Submission, verdict

    URL, ASKED = "{url}/v1", [dict(role="user", content="Hi")]

    class Guess(BaseModel):
        number: int

    class Counting(GraphState, total=False):
        visits: int

    async def act(state, runtime):
        episode, number = runtime.context, 0
        {body}
        return dict(submission=Submission([dict(number=number)]), visits=state.get("visits", 0) + 1)

    builder = StateGraph(Counting, context_schema=Episode)
    builder.add_node(act).add_node(verdict).add_edge(START, "act")
    builder.add_conditional_edges("act", lambda state: "act" if state["visits"] < {visits} else "verdict")
    mine = Graph(builder, roles={roles})
    """


def own_graph(workspace, body="pass", url="", visits=1, roles=()):
    workspace("graphs/mine.py", GRAPH.format(body=body, url=url, visits=visits, roles=list(roles)))
    return {"graphs": ["mine"], "tools": ["none"]}


@pytest.mark.parametrize(
    "call",
    [
        "await ChatOpenAI(base_url=URL, api_key='x').ainvoke('Hi')",
        "await FakeListChatModel(responses=['0']).ainvoke('Hi')",
        "await asyncio.get_running_loop().run_in_executor(None, FakeListChatModel(responses=['0']).invoke, 'Hi')",
        "await openai.AsyncOpenAI(base_url=URL, api_key='x', max_retries=0).responses.create(model='m', input='Hi')",
        "openai.OpenAI(base_url=URL, api_key='x', max_retries=0).chat.completions.create(model='m', messages=ASKED)",
        "urllib.request.urlopen(URL + '/chat/completions', b'{}')",
    ],
)
def test_a_graphs_own_model_is_refused_even_if_the_graph_hides_the_error(workspace, call):
    asked = []
    with serving(lambda request: asked.append(request) or CHAT.reply("peek", {})) as url:
        settings = own_graph(workspace, f"with suppress(Exception): {call}", url)
        with pytest.raises(gridwright.InputError, match=r"graph mine calls a model by itself.*episode\.model"):
            toy.sweep("builtin:follower", **settings)
    assert (asked, list(gridwright.export("run"))) == ([], [])


@pytest.mark.parametrize(
    "body",
    [
        "number = (await episode.model('solo').with_structured_output(Guess).ainvoke('Hi')).number",
        "number = (await asyncio.to_thread(episode.model('solo').with_structured_output(Guess).invoke, 'Hi')).number",
        "async for part in episode.model('solo').bind_tools([Guess]).astream('Hi'):\n"
        "            number = part.tool_calls[0]['args']['number']",
        "agent = create_agent(episode.model('solo'), response_format=Guess)\n"
        "        number = (await agent.ainvoke(dict(messages=ASKED)))['structured_response'].number",
    ],
    ids=["structured", "blocking", "stream", "agent"],
)
def test_langchains_own_ways_of_calling_are_metered_and_capped(workspace, body):
    settings, guess = own_graph(workspace, body, roles=["solo"]), [Reply(Call("Guess", {"number": 0}))]
    _, (episode,), host = play(CHAT, guess, **settings)
    assert (episode["status"], episode["n_model_calls"]) == ("SUCCESS", 1)
    assert episode["cost_usd"] == pytest.approx(host.bill_usd)
    assert play(CHAT, guess, "capped", limits={"tokens": 10}, **settings)[0].arms[0].statuses == {"LIMIT_REACHED": 1}


def test_a_graph_that_catches_an_outage_is_not_scored_for_it(workspace):
    settings = own_graph(workspace, "with suppress(Exception): await episode.ask('solo')", roles=["solo"])
    result, episodes, _ = play(CHAT, CHAT.errors()["credential"], **settings)
    assert (episodes, "refused the key" in result.stopped) == ([], True)


@pytest.mark.parametrize(
    ("graph", "status", "told"),
    [
        ({"visits": 99}, "SUCCESS", ""),
        ({"visits": 10**9}, "HARNESS_ERROR", "kept looping"),
        ({"body": "interrupt('May I?')"}, "HARNESS_ERROR", "interrupt()"),
    ],
)
def test_only_stated_limits_are_scored(workspace, monkeypatch, graph, status, told):
    if status != "SUCCESS":
        monkeypatch.setattr("gridwright.episode.runner.MAX_GRAPH_STEPS", 50)
    toy.sweep("builtin:follower", **own_graph(workspace, **graph))
    (episode,) = gridwright.export("run")
    assert (episode["status"], episode["scored"], told in episode["ending"]) == (status, status == "SUCCESS", True)
