import asyncio
import json
import random
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.caches import InMemoryCache
from langchain_openai import ChatOpenAI

import gridwright
from gridwright.llm.limits import SpendCap
from gridwright.llm.replies import read_body
from gridwright.llm.spec import pricing
from gridwright.tasks.endings import RunSuspended
from gridwright.tasks.records import Tokens
from support import published, toy, wire
from support.hosted import hosting
from support.loopback import HANG, Response, serving
from support.needs import need
from support.scripted import ILLEGAL, Scripted, calls, play, propose, shipped

CHAT = wire.Completions()
CALL_USD = 0.05  # 50 output tokens at the price below
WRONG = {"proposal": {"number": 9}}
USAGE = {"input_tokens": 90, "output_tokens": 10, "total_tokens": 100}
(SOLVES,) = shipped("DIRECT")[1]


def priced(url):
    return {"name": "openai:m", "base_url": url, "max_tokens": 60, "price_usd_per_mtok": {"input": 0, "output": 1000}}


def test_the_cap_holds_with_calls_in_flight_and_over_restarts(workspace):
    asked = []

    async def respond(request):
        asked.append(request)
        await asyncio.sleep(0.02)
        return CHAT.reply("propose", WRONG)

    with serving(respond) as url:
        for cap_usd, n_calls in ((0.01, 0), (1.0, 19), (1.0, 19), (2.0, 39)):
            result = toy.sweep(priced(url), limit=50, concurrency=32, max_cost_usd=cap_usd)
            assert "Raise --max-cost" in result.stopped
            assert len(asked) == n_calls  # one more could have cost $0.06
        assert toy.sweep(priced(url), limit=50, max_cost_usd=5.1).stopped is None
    assert len(asked) == 100
    assert sum(each["cost_usd"] for each in gridwright.export("run")) == pytest.approx(100 * CALL_USD)


def test_the_cap_covers_a_prompt_whose_every_byte_is_a_token(workspace):
    billed = []

    def respond(request):
        reply = CHAT.reply("propose", WRONG)
        billed.append(len(request.content))
        reply.body["usage"] = {"prompt_tokens": billed[-1], "completion_tokens": 1}
        return reply

    toy.write_workspace(".")
    workspace("prompts/toy/rules.j2", "電" * 5000)
    with serving(respond) as url:
        model = priced(url) | {"price_usd_per_mtok": {"input": 1, "output": 0}}
        assert toy.sweep(model, limit=50, concurrency=50, max_cost_usd=0.2).stopped
    assert 100_000 < sum(billed) <= 200_000


@given(st.floats(0, 10), st.lists(st.tuples(st.floats(0, 3), st.floats(0, 1)), max_size=30), st.integers())
def test_no_order_of_calls_overspends(cap_usd, calls_made, seed):
    async def spend():
        cap, rng = SpendCap(cap_usd), random.Random(seed)

        async def call(most_usd, share):
            with suppress(RunSuspended):
                async with cap.reserving(most_usd):
                    for _ in range(rng.randrange(5)):
                        await asyncio.sleep(0)
                    cap.pay(most_usd * share)

        await asyncio.gather(*(call(*each) for each in calls_made))
        return cap.spent_usd

    spent_usd = asyncio.run(spend())
    assert spent_usd <= cap_usd + 1e-9
    if sum(most for most, _ in calls_made) < cap_usd:
        assert spent_usd == pytest.approx(sum(most * share for most, share in calls_made))


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ({}, {"max_cost_usd": 5}, "--max-cost: openai:m has no known price"),
        ({}, {"limits": {"cost_usd": 5}}, "limits.cost_usd: openai:m has no known price"),
        ({"price_usd_per_mtok": {"input": 1, "output": 1}}, {"max_cost_usd": 5}, "has no output limit"),
    ],
)
def test_a_cap_that_could_not_hold_is_refused(workspace, model, settings, message):
    with serving(pytest.fail) as url, pytest.raises(gridwright.InputError, match=message):
        toy.sweep({"name": "openai:m", "base_url": url} | model, **settings)
    assert not Path("run").exists()


def test_a_reply_with_no_usage_is_not_free(workspace):
    reply = CHAT.reply("propose", WRONG)
    del reply.body["usage"]
    asked = []
    with serving(lambda request: asked.append(request) or reply) as url:
        assert toy.sweep(priced(url)).arms[0].cost_usd is None
        assert "no token counts" in toy.sweep(priced(url), limits={"tokens": 10**6}).stopped
        asked.clear()
        for _ in range(2):
            assert "never seen" in toy.sweep(priced(url), out="capped", limit=9, max_cost_usd=0.31).stopped
    assert len(asked) == 5  # at $0.06 each


def test_a_call_that_timed_out_counts_against_the_cap(workspace, no_backoff):
    with serving(lambda _: HANG) as url:
        result = toy.sweep(priced(url) | {"timeout_s": 0.1}, max_cost_usd=0.13)
    assert "could have cost $0.1200 more" in result.stopped


@pytest.mark.parametrize(
    ("limits", "status", "n_calls"),
    [
        ({"tokens": 200}, "LIMIT_REACHED", 2),
        ({"tokens": 299}, "LIMIT_REACHED", 3),  # the reply that would solve it is over the budget
        ({"tokens": 300}, "SUCCESS", 3),
        ({"cost_usd": 0.00025}, "LIMIT_REACHED", 3),
        ({"cost_usd": 0.00031}, "SUCCESS", 3),
    ],
)
def test_caps_on_an_episodes_tokens_and_cost(tmp_path, limits, status, n_calls):
    replies = [calls(("propose", {"proposal": move}), usage_metadata=USAGE) for move in (ILLEGAL, ILLEGAL, SOLVES)]
    model = {"name": "test:scripted", "price_usd_per_mtok": {"input": 1, "output": 1}}
    episode, _ = play(tmp_path, "single_agent", replies, models=[model], limits=limits)
    assert (episode["status"], episode["n_model_calls"], episode["scored"]) == (status, n_calls, True)


@pytest.mark.parametrize(("cap", "status"), [(1, "LIMIT_REACHED"), (2, "SUCCESS")])
def test_the_cap_on_solver_calls_counts_cached_previews_and_no_verdict(tmp_path, cap, status):
    preview = calls(("preview_maneuver", {"maneuver": SOLVES}))
    episode, _ = play(tmp_path, "single_agent", [preview, preview, propose(SOLVES)], limits={"solver_calls": cap})
    assert episode["status"] == status
    assert episode["spans"][0]["attributes"]["gridwright.solver_calls"] == cap


def test_a_dry_run_needs_no_key_writes_nothing_and_learns_from_what_is_stored(cli, workspace, tmp_path):
    arguments = ("run", "quickstart", "--model", "openai:gpt-5.6-sol", "--graph", "chatbot", "--graph", "greedy")
    queue = cli(*arguments, "--dry-run", "--json").json
    assert [(each["arm"]["graph"], each["pending"]) for each in queue["arms"]] == [("chatbot", 10), ("greedy", 10)]
    low_usd, high_usd = queue["cost_usd"]
    assert 0.3 < low_usd < high_usd < 3 * low_usd  # ten calls with 1,000 output tokens at $30; one reprompt each
    assert not list(tmp_path.iterdir())
    assert "Set OPENAI_API_KEY" in cli(*arguments).err

    model = {"name": "test:a", "price_usd_per_mtok": {"input": 100, "output": 100}}
    reply = calls(usage_metadata=USAGE).model_copy(update={"content": json.dumps([ILLEGAL])})
    settings = {"graphs": ["chatbot"], "models": [model], "chat_models": {"test:a": Scripted(replies=[reply])}}
    gridwright.run("quickstart", limit=6, **settings)
    left = gridwright.dry_run("quickstart", **settings)
    assert (left.pending, left.spent_usd, *left.cost_usd) == pytest.approx((4, 0.06, 0.04, 0.04))


@pytest.mark.slow
@pytest.mark.parametrize("grid", published.GRIDS)
@pytest.mark.parametrize(("suite", "n_models"), [("anthropic", 3), ("bedrock", 3), ("openai", 1)])
def test_the_published_campaigns(cli, workspace, monkeypatch, grid, suite, n_models):
    if suite == "bedrock":
        need(find_spec("langchain_aws"), "the bedrock extra")
        monkeypatch.delenv("AWS_REGION")
    refused = cli("run", f"{grid}-{suite}", "--dry-run")
    assert (refused.code, "pass --data" in refused.err) == (2, True)
    done = cli("run", f"{grid}-{suite}", "--dry-run", "--data", published.folder(grid), "--json")
    assert done.json["pending"] == 31 * 3 * n_models * 3
    assert done.json["cost_usd"][0] > 0
    arms = [each["arm"] for each in done.json["arms"]]
    assert {(arm["graph"], arm["tools"], arm["options"]["goal"]) for arm in arms} == {
        ("chatbot", None, "restorebench"),
        ("single_agent", "power_flow+sampled_ranker", "restorebench"),
        ("analyst_executor", "power_flow+sampled_ranker", "restorebench"),
    }
    assert {arm["settings"]["limits"]["time_s"] for arm in arms} == {2400}


ODD_BILLS = [{"usage": each} for each in ("zeros", "absent", "reasoning_apart")]
ODD_BILLS += [{"fault": each} for each in ("cut", "drop", "gateway_timeout", "empty", "broken_off")]


@pytest.mark.parametrize("how", ODD_BILLS, ids=str)
def test_the_servers_own_bill_never_passes_the_cap(workspace, no_backoff, how):
    with hosting(CHAT, [wire.Reply(wire.Call("propose", WRONG), output_tokens=100, **how)]) as host:
        assert "--max-cost" in toy.sweep(host.entry, limit=50, max_cost_usd=1).stopped
    assert 0.8 < host.bill_usd <= 1


@pytest.mark.parametrize("extra", [{"n": 4}, {"max_tokens": 240}, {"n_predict": 240}], ids=str)
@pytest.mark.parametrize("is_supplied", [False, True])
def test_the_reserve_covers_output_that_is_asked_for_by_other_means(workspace, extra, is_supplied):
    asked = []

    async def respond(request):
        asked.append(request)
        await asyncio.sleep(0.05)
        reply = CHAT.reply("propose", WRONG)
        reply.body["usage"] = {"prompt_tokens": 700, "completion_tokens": 240}
        return reply

    with serving(respond) as url:
        chat = ChatOpenAI(base_url=url, api_key="x", max_retries=0, extra_body=extra)
        supplied = {"openai:m": chat} if is_supplied else {}
        toy.sweep(priced(url) | {"extra_body": extra}, limit=20, max_cost_usd=1, chat_models=supplied)
    assert len(asked) == 4  # at $0.24 each


@pytest.mark.parametrize("code", [429, 503])
def test_an_error_that_comes_in_a_200_may_have_been_billed(workspace, no_backoff, code):
    asked, error = [], Response(200, {"error": {"code": code, "message": "The provider gave up half-way"}})
    with serving(lambda request: asked.append(request) or error) as url:
        assert "--max-cost" in toy.sweep(priced(url), max_cost_usd=0.2, outage_s=5).stopped
    assert len(asked) == 3  # at up to $0.06 each


@pytest.mark.parametrize(
    ("message", "wait_s", "is_free"),
    [
        ("litellm.ServiceUnavailableError: Server disconnected", 0, False),
        ("Service unavailable", 0.15, False),
        ("The model is overloaded. Please try again later.", 0.15, True),
    ],
)
def test_a_503_that_may_follow_generation_counts(workspace, no_backoff, monkeypatch, message, wait_s, is_free):
    monkeypatch.setattr("gridwright.llm.failures._SLOWEST_REFUSAL_S", 0.1 if wait_s else 60)
    asked = []

    async def respond(request):
        asked.append(request)
        await asyncio.sleep(wait_s)
        return CHAT.error(503, "x", None, message) if len(asked) < 5 else CHAT.reply("propose", WRONG)

    with serving(respond) as url:
        stopped = toy.sweep(priced(url), max_cost_usd=0.2).stopped
    assert (len(asked), stopped is None) == ((6, True) if is_free else (3, False))  # at up to $0.06 each


def test_listed_prices_are_those_that_the_library_works_out():
    rng, n_priced = random.Random(0), 0
    for provider in get_snapshot().providers:
        for model in provider.models if provider.id in ("anthropic", "openai", "google", "perplexity") else ():
            price = pricing(None, provider.id, model.id)
            for sent in (0, 1, 128_001, 200_000, 200_001, 272_001, rng.randrange(10**6)) if price else ():
                read = rng.randint(0, sent)
                written, output = rng.randint(0, sent - read), rng.randrange(10**5)
                usage = Usage(
                    input_tokens=sent, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
                )
                tokens = Tokens(input=sent - read - written, cache_read=read, cache_write=written, output=output)
                expected_usd = float(calc_price(usage, model.id, provider_id=provider.id).total_price)
                assert price(tokens) == pytest.approx(expected_usd, rel=1e-12), model.id
            n_priced += bool(price)
    assert n_priced > 50


def test_refusals_are_free(workspace, no_backoff):
    busy = [CHAT.error(429, "tokens", "rate_limit_exceeded", "Wait"), CHAT.error(503, "server_error", None, "Busy")]
    script = [*busy, Response(200, {"error": "model is loading"}), CHAT.reply("propose", {"proposal": {"number": 0}})]
    with hosting(CHAT, script) as host:
        assert toy.sweep(host.entry, max_cost_usd=0.12).arms[0].successes == 1  # room for one reserve
    assert "not answering" in toy.sweep(host.entry, out="gone", max_cost_usd=0.12, outage_s=0.1).stopped


def test_a_bill_that_was_never_seen_counts_against_a_cap_that_is_set_later(workspace):
    with hosting(CHAT, [wire.Reply(wire.Call("propose", WRONG), usage="zeros")]) as host:
        toy.sweep(host.entry, limit=2)
        assert "never seen" in toy.sweep(host.entry, limit=3, max_cost_usd=0.5).stopped
    assert len(host.requests) == 4


def test_the_reserve_grows_when_a_server_overruns_the_output_limit(workspace):
    reply = CHAT.reply("propose", WRONG)
    reply.body["usage"]["total_tokens"] += 250  # $0.30 a call, where $0.06 was reserved
    asked = []
    with serving(lambda request: asked.append(request) or reply) as url:
        toy.sweep(priced(url), limit=9, concurrency=1, max_cost_usd=1)
    assert len(asked) == 3


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 600}, (90, 0, 0, 510)),
        ({"prompt_tokens": 90, "completion_tokens": 10, "reasoning_tokens": 500}, (90, 0, 0, 510)),
        ({"prompt_tokens": 90, "completion_tokens": 10, "reasoning_tokens": 4, "total_tokens": 100}, (90, 0, 0, 10)),
        ({"prompt_tokens": 90, "completion_tokens": 10, "prompt_cache_hit_tokens": 64}, (26, 64, 0, 10)),
        ({"prompt_tokens": 9, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 64}}, (9, 64, 0, 1)),
        ({"prompt_tokens": None, "completion_tokens": 10, "total_tokens": 100}, (90, 0, 0, 10)),
        ({"prompt_tokens": -1, "completion_tokens": "many"}, (0, 0, 0, 0)),
    ],
)
def test_every_token_is_counted_once_however_the_server_splits_them(usage, expected):
    tokens = read_body("/chat/completions", json.dumps({"usage": usage}).encode(), ()).tokens
    assert (tokens.input, tokens.cache_read, tokens.cache_write, tokens.output) == expected


def test_each_request_of_a_client_that_retries_by_itself_is_counted(workspace):
    lost = wire.Reply(wire.Call("propose", WRONG), fault="gateway_timeout")
    with hosting(CHAT, [lost, wire.Reply(wire.Call("propose", WRONG))]) as host:
        chat = ChatOpenAI(model="m", base_url=host.entry["base_url"], api_key="x", max_retries=1)
        result = toy.sweep(host.entry, chat_models={host.entry["name"]: chat}, max_cost_usd=0.25)
    assert ("never seen" in result.stopped, len(host.requests)) == (True, 2)


def test_a_process_wide_cache_does_not_make_repeats_the_same_draw(workspace, monkeypatch):
    monkeypatch.setattr("langchain_core.globals._llm_cache", InMemoryCache())
    with hosting(CHAT, [wire.Reply(wire.Call("propose", {"proposal": {"number": 0}}))]) as host:
        toy.sweep(host.entry, repeats=3, concurrency=1)
    assert len(host.requests) == 3
