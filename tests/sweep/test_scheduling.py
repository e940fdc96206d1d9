"""What happens to a run when a provider, the disk or the machine is in trouble."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai import OpenAI

import gridwright
from gridwright.llm.binding import Client, ClientPool
from gridwright.llm.failures import retry_after_s
from gridwright.llm.limits import RateLimiter
from gridwright.store import journal
from gridwright.store.queue import enqueue
from support import toy, wire
from support.loopback import DROP, Response, serving
from support.scripted import Scripted, calls, propose

CHAT = wire.Completions()
WRONG = CHAT.reply("propose", {"proposal": {"number": 9}})
THROTTLE, OUTAGE, _ = CHAT.errors()["transient"][:3]


class Crowd:
    """A provider that throttles above some number of calls at once."""

    def __init__(self, room=1000):
        self.room, self.now, self.most, self.answered, self.throttled = room, 0, 0, 0, 0

    async def __call__(self, _):
        if self.now >= self.room:
            self.throttled += 1
            return THROTTLE
        self.now += 1
        self.most = max(self.most, self.now)
        await asyncio.sleep(0.05)
        self.now -= 1
        self.answered += 1
        return WRONG


def at(url, name="m", **settings):
    return {"name": f"openai:{name}", "base_url": url, **settings}


@pytest.mark.slow
def test_concurrency_adapts_to_what_the_provider_allows(workspace, no_backoff):
    with serving(crowd := Crowd(room=8)) as url:
        assert toy.sweep(at(url), limit=80, concurrency=64).arms[0].scored == 80
    assert crowd.answered == 160
    assert crowd.throttled < 200  # a fixed 64 with this backoff is throttled over a thousand times


def test_a_models_own_concurrency_holds(workspace):
    with serving(crowd := Crowd()) as url:
        toy.sweep(at(url, concurrency=2), limit=6, concurrency=6)
    assert crowd.most == 2


def test_the_limit_is_cut_once_for_a_burst_and_recovers():
    limiter = RateLimiter()
    limiter.in_flight, sent_at_s = 100, time.monotonic()
    for _ in range(50):
        limiter.throttled(sent_at_s)
    assert limiter.limit == pytest.approx(70)
    for _ in range(400):
        limiter.answered()
    assert limiter.limit > 100


def test_a_dead_provider_stops_alone_and_work_goes_case_by_case(workspace):
    replies = iter([WRONG] * 5)
    with serving(lambda _: next(replies, CHAT.errors()["quota"][0])) as poor, serving(lambda _: WRONG) as rich:
        result = toy.sweep([at(poor, "poor"), at(rich, "rich")], limit=4, concurrency=1)
    assert [(arm.scored, arm.pending) for arm in result.arms] == [(2, 2), (4, 0)]
    assert [each["case"] for each in gridwright.export("run")] == ["0", "0", "1", "1", "2", "3"]


def test_another_model_adds_only_its_own_cells(workspace):
    with serving(crowd := Crowd()) as url:
        toy.sweep([at(url, "a")], limit=2)
        toy.sweep([at(url, "b"), at(url, "a", concurrency=5, label="renamed")], limit=2)
        assert crowd.answered == 8
        toy.sweep([at(url, "a", temperature=0.1)], limit=2)
    assert crowd.answered == 12


@pytest.mark.parametrize("response", [OUTAGE, DROP, THROTTLE._replace(headers={"retry-after": "86400"})])
def test_an_outage_that_outlasts_our_patience_leaves_the_cells_pending(workspace, response):
    with serving(lambda _: response) as url:
        result = toy.sweep(at(url), limit=20, outage_s=0.2)
    assert result.stopped.startswith("openai ")
    assert (result.arms[0].pending, result.arms[0].statuses) == (20, {})


def test_retry_after_as_a_date_or_as_nonsense():
    def wait_s(header):
        return retry_after_s({"retry-after": header}, "")

    assert wait_s(formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=5)
    assert [wait_s(header) for header in ("7", "-1", "soon", "nan", "")] == [7, 0, 0, 0, 0]


def test_a_full_disk_stops_the_spending_and_loses_only_the_calls_in_flight(workspace, monkeypatch):
    def enqueue_then_fill(store, *arguments):
        enqueue(store, *arguments)
        (pages,) = store.db.execute("PRAGMA page_count").fetchone()
        store.db.execute(f"PRAGMA max_page_count = {pages + 20}")  # SQLite then fails as it does on a full disk

    with serving(crowd := Crowd()) as url:
        with monkeypatch.context() as patch:
            patch.setattr("gridwright.sweep.scheduler.enqueue", enqueue_then_fill)
            result = toy.sweep(at(url), limit=40, concurrency=4)
        assert "disk" in result.stopped
        assert 0 < result.arms[0].scored < 40
        assert toy.sweep(at(url), limit=40).arms[0].statuses == {"BUDGET_EXHAUSTED": 40}
    assert 80 <= crowd.answered <= 84


TOOL = '''
    import asyncio, time
    from pathlib import Path
    from gridwright import ToolSet, tool

    def make(board):
        @tool
        {kind} work() -> str:
            """Works."""
            {body}
        return [work]

    tools = ToolSet(make, journalled={journalled})
    '''
BURN = "until_s = time.thread_time() + 0.3\n            while time.thread_time() < until_s: pass"


def use_tool(workspace, kind, body, replies=(), *, journalled=False, **settings):
    workspace("tools/mine.py", TOOL.format(kind=kind, body=body, journalled=journalled))
    chat = Scripted(replies=list(replies) or [calls(("work", {})), propose({"number": 0})])
    return toy.sweep("t:a", chat_models={"t:a": chat}, tools=["mine"], **settings), chat


def tool_time_s():
    (episode,) = gridwright.export("run", traces=True)
    assert (episode["status"], episode["n_tool_calls"]) == ("SUCCESS", 1)
    return episode["clock_s"] - sum(span["attributes"].get("gridwright.latency_s", 0) for span in episode["spans"])


@pytest.mark.parametrize(
    ("kind", "body"), [("def", BURN), ("async def", f"await asyncio.sleep(0)\n            {BURN}")]
)
def test_a_tools_cpu_time_is_on_the_clock(workspace, kind, body):
    use_tool(workspace, kind, body)
    assert tool_time_s() >= 0.29


@pytest.mark.parametrize(("kind", "body"), [("def", "time.sleep(0.3)"), ("async def", "await asyncio.sleep(0.3)")])
def test_a_tools_waiting_is_not(workspace, kind, body):
    use_tool(workspace, kind, body)
    assert tool_time_s() < 0.2


def test_a_providers_latency_is_on_the_clock(workspace):
    with serving(crowd := Crowd()) as url:
        assert toy.sweep(at(url), limits={"time_s": 1e-9}).arms[0].statuses == {"TIMEOUT": 1}
    assert crowd.answered == 1


def test_a_run_can_be_read_while_it_is_written(workspace):
    seen = []

    def read_and_reply(*_):
        seen.append(len(list(gridwright.export("run"))))
        return propose({"number": 0})

    toy.sweep("t:a", chat_models={"t:a": Scripted(replies=[read_and_reply])}, repeats=3, concurrency=1)
    assert seen == [0, 1, 2]


def test_a_stalled_event_loop_does_not_pass_for_latency(workspace):
    class Stalled(Scripted):
        async def _agenerate(self, messages, *args, **kwargs):
            asyncio.get_running_loop().call_soon(time.sleep, 1.0)  # as if another episode held the loop
            await asyncio.sleep(0.01)
            return self._generate(messages)

    toy.sweep("t:a", chat_models={"t:a": Stalled(replies=[propose({"number": 0})])})
    (episode,) = gridwright.export("run")
    assert episode["clock_s"] < 0.8


def test_a_journalled_tool_is_not_called_again_on_resume(workspace, tmp_path):
    body = "Path('calls').open('a').write('x'); return str(time.time_ns())"
    result, before = use_tool(workspace, "def", body, [calls(("work", {})), RuntimeError("gone")], journalled=True)
    assert result.stopped
    result, after = use_tool(workspace, "def", body, [propose({"number": 0})], journalled=True)
    assert (result.arms[0].successes, (tmp_path / "calls").read_text()) == (1, "x")
    assert after.requests[0][0][-1].text == before.requests[1][0][-1].text


_VALUES = st.recursive(
    st.none() | st.integers() | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(st.dictionaries(st.text(), _VALUES, max_size=4))
def test_the_journal_gives_back_what_it_was_given(entry):
    assert journal.decode(journal.encode(entry)) == entry


@pytest.mark.parametrize(
    ("signature", "model", "message"),
    [
        ("work(value: list[int | str])", wire.Gemini.model, r"Gemini refuses work\.value"),
        ("größe(value: int | None)", "openai:m", "providers refuse the name"),
    ],
)
def test_a_schema_that_a_provider_would_refuse_is_found_before_any_call(workspace, signature, model, message):
    source = TOOL.format(kind="def", body="", journalled=False).replace("work()", signature)
    workspace("tools/mine.py", source.replace("[work]", f"[{signature.partition('(')[0]}]"))
    with pytest.raises(gridwright.InputError, match=message):
        toy.sweep(model, chat_models={model: Scripted(replies=[])}, tools=["mine"])


def test_calls_spread_over_as_few_clients_as_they_need_and_all_are_closed():
    closed = []

    def client():
        made = Client(chat=None)
        made.close = lambda: asyncio.sleep(0, closed.append(made))
        return made

    clients = ClientPool(client(), client)
    with ExitStack() as calls:
        lent = Counter(calls.enter_context(clients.lend()) for _ in range(40))
    assert list(lent.values()) == [16, 16, 8]
    with clients.lend() as alone:
        assert alone is clients.first
    asyncio.run(clients.aclose())
    assert closed == list(lent)


def test_early_episodes_do_not_wait_for_hundreds_to_keep_step(workspace):
    events = []

    async def play(episode):
        events.append("start")
        for _ in range(10):
            await asyncio.sleep(0)
        events.append("end")

    toy.sweep("builtin:follower", graphs={"steps": gridwright.Graph.of(play, roles=[])}, limit=100, concurrency=100)
    del events[:2]  # the trial episode
    assert events.count("end") == 100
    assert events.index("end") < 50


def test_a_request_has_the_address_and_headers_that_the_sdk_would_send(workspace, monkeypatch):
    for name, value in {"MY_KEY": "secret", "OPENAI_ORG_ID": "org", "OPENAI_PROJECT_ID": "project"}.items():
        monkeypatch.setenv(name, value)
    asked = []
    with serving(lambda request: asked.append(request) or WRONG) as url:
        with OpenAI(base_url=f"{url}/a%20b/v1", api_key="secret") as sdk:
            sdk.chat.completions.create(model="m", messages=[])
        toy.sweep(at(f"{url}/a%20b/v1", api_key_env="MY_KEY"))
    theirs, ours = (
        {name: value for name, value in each.headers.items() if not name.startswith(("x-", "user-", "content-len"))}
        for each in asked[:2]
    )
    assert (asked[1].path, ours) == (asked[0].path, theirs)
    assert (ours["authorization"], ours["openai-project"]) == ("Bearer secret", "project")


@pytest.mark.parametrize(
    ("body", "shown"),
    [
        ({"error": {"message": "No such model", "code": "gone", "param": None}}, "HTTP 404: No such model (gone)"),
        ({"error": {"message": "Failed", "code": 404, "metadata": {"raw": "why"}}}, "HTTP 404: Failed (why)"),
        ({"error": "not pulled \ud800"}, "HTTP 404: not pulled ?"),
        ({"detail": "Not Found"}, "HTTP 404: Not Found"),
        ({"detail": [1]}, 'HTTP 404 {"detail": [1]}'),
    ],
)
def test_a_providers_error_is_shown_as_its_message(workspace, body, shown):
    with serving(lambda _: Response(404, body)) as url:
        assert toy.sweep(at(url)).stopped.endswith(shown)
