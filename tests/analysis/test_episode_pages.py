"""The pages of one episode and of two, in headless Chromium, and the same trace in `show`."""

import json
import re
import shlex
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from langchain_core.messages import AIMessage
from playwright.sync_api import expect

import gridwright
from gridwright.store.store import Store
from gridwright.tasks.records import Diagram, Pictures, Scene
from support import opf_samples, toy
from support.hosted import hosting
from support.loopback import Response
from support.scripted import ILLEGAL, Scripted, calls, propose, shipped
from support.stored import arm, outcome, step, write_run
from support.wire import Call, Completions, Reply

pytestmark = pytest.mark.slow  # each page takes Chromium a second

HOSTILE = "</pre></title></script>'\"><img src=x onerror=window.hit=1><script>window.hit=1</script>{{7*7}}"
RELEASED = Path(__file__).parents[1] / "released/data/runs"
WRONG, RIGHT = propose({"number": 7}), propose({"number": 0})


@pytest.fixture
def visit(page):
    """Opens a page of a run: by default, that of its first episode."""
    with ExitStack() as viewers:

        def go(run, path=None):
            url = viewers.enter_context(gridwright.view(run)).url
            page.goto(url + (path or f"episode/{next(gridwright.episodes(run, replaced=False)).id}"))

        yield go
        page.goto("about:blank")


def play_toy(*replies, out="run", **settings):
    model = Scripted(replies=list(replies))
    toy.sweep("test:m", out, chat_models={"test:m": model}, **settings)
    return model


def play_once(campaign, reply, **settings):
    settings |= {"graphs": ["chatbot"], "models": ["test:m"], "limit": 1}
    gridwright.run(campaign, out="run", chat_models={"test:m": Scripted(replies=[reply])}, **settings)
    return next(iter(gridwright.export("run")))


def messages(page, within="main"):
    """Each message's kind and raw text, in the page's order."""
    read = "all => all.map(each => [each.classList[1], each.querySelector('.raw pre, .plain').textContent])"
    return [tuple(each) for each in page.locator(f"{within} .said").evaluate_all(read)]


def cells(page, title):
    rows = page.locator(".exhibit", has=page.get_by_role("heading", name=title)).locator("tbody tr")
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))")


def shown(cli, run="run"):
    return cli("show", run, next(gridwright.episodes(run, replaced=False)).id, "--full").out


def test_the_transcript_is_what_was_sent_and_received_in_order(page, visit, workspace, cli):
    workspace(
        "graphs/patient.py",
        """
        from gridwright import Graph

        async def play(episode):
            await episode.submit(await episode.ask("patient"))

        patient = Graph.of(play, roles=["patient"])
        """,
    )
    role = 'Role(Proposing, answer_tool="propose", holds_tools=True, reprompts=2, instructions="Guess.")'
    workspace("agents/patient.py", f"from gridwright import Proposing, Role\n\npatient = {role}\n")
    replies = "\nHmm.", calls(("peek", {}), ("poke", {})), propose({"number": "many"}), WRONG
    model = play_toy(*replies, graphs=["patient"])
    visit("run")
    first_turn, _ = model.requests[3]
    sent = [message.text for message in first_turn if not isinstance(message, AIMessage)]
    said = messages(page, "#slot-0-1")
    assert [text for kind, text in said if kind in ("system", "prompt", "told", "result")] == sent
    assert " ".join(kind for kind, _ in said) == (
        "system tools prompt assistant told calls calls result result calls result calls proposal outcome"
    )
    assert ("assistant", "\nHmm.") in said and "number" in sent[-1]
    assert page.locator(".slot h2").first.inner_text() == 'Slot 1 {"number":7}'
    assert f"result of propose: {sent[-1].splitlines()[0]}" in shown(cli)


def test_a_refusal_has_its_text_and_the_ending_comes_last(page, visit, workspace, cli):
    message = {"role": "assistant", "content": None, "refusal": "Not with grids."}
    usage = {"prompt_tokens": 300, "completion_tokens": 5, "total_tokens": 305}
    body = {"id": "a", "choices": [{"index": 0, "message": message, "finish_reason": "content_filter"}], "usage": usage}
    with hosting(Completions(), [Response(200, body)]) as host:
        toy.sweep(host.entry)
    visit("run")
    assert messages(page)[-1] == ("refusal", "Not with grids.")
    expect(page.locator(".episode > *").last).to_contain_text("refused to go on")
    for view in (page.locator("main").text_content(), shown(cli)):
        assert "EpisodeEnded" not in view and "Not with grids." in view


def test_a_stopped_episode_shows_its_paid_turns_and_then_their_real_latency(page, visit, workspace, cli):
    def guess(number):
        return Reply(Call("propose", {"proposal": {"number": number}}))

    def slowly(request):
        threading.Event().wait(0.25 * (len(host.requests) == 2))
        return script[len(host.requests) - 1]

    quota = Response(429, {"error": {"code": "insufficient_quota", "type": "insufficient_quota", "message": "Pay up"}})
    script = [Response(503, {"error": {"message": "busy"}}), guess(7), quota, guess(0)]
    with hosting(Completions(), slowly, price_usd_per_mtok={"input": 0.001, "output": 0.001}) as host:
        toy.sweep(host.entry)
        visit("run")
        for view in (page.locator("main").text_content(), shown(cli)):
            assert "not been run" not in view and "Pay up" in view and "WRONG tried 7" in view
            assert "after 1 retry" in view and not re.search(r"\$0\.0+\b", view.partition("WRONG")[0])
        toy.sweep(host.entry)
    expect(page.locator("h1")).to_contain_text("SUCCESS")
    for view in (page.locator(".remarks").first.text_content(), shown(cli)):
        assert int(re.search(r"([\d,]+) ms\W+replayed\W+after 1 retry", view)[1].replace(",", "")) >= 250
    cost = page.locator(".facts div", has_text="cost").locator("dd").inner_text()
    assert float(cost[1:]) == pytest.approx(next(iter(gridwright.export("run")))["cost_usd"], rel=0.05)


def test_a_running_episode_appears_turn_by_turn(page, visit, workspace, cli):
    asked, gates = threading.Event(), [threading.Event(), threading.Event()]

    def held(gate, reply):
        return lambda *_: (asked.set(), gate.wait(30), reply)[-1]

    with ThreadPoolExecutor() as pool:
        sweep = pool.submit(play_toy, held(gates[0], WRONG), held(gates[1], RIGHT))
        try:
            assert asked.wait(30)
            visit("run")
            expect(page.locator("h1")).to_contain_text("RUNNING")
            page.locator(".prompt > summary").click()
            gates[0].set()
            expect(page.locator("#slot-0-1 .outcome")).to_contain_text("WRONG tried 7")
            expect(page.locator("#slot-0-2 .remarks")).to_contain_text("waiting")
            assert re.search("is running.*outcome: WRONG tried 7", shown(cli), re.DOTALL)
        finally:
            for gate in gates:
                gate.set()
        sweep.result()
    expect(page.locator("h1")).to_contain_text("SUCCESS")
    expect(page.locator("#slot-0-1 .prompt .text")).to_be_visible()
    expect(page.locator("[data-live]")).to_have_count(0)


def test_markdown_and_json_are_laid_out_and_the_raw_text_is_a_click_away(page, visit, workspace):
    text = (
        "## Plan\n\n| k | V |\n|---|---|\n| 1 | **0.98** |\n\n```python\nx = 1 < 2\n```\n\n"
        f"S = V*conj(I)*100 and \\(a\\) &amp; ![x](http://127.0.0.1:9/x.png) [y](javascript:window.hit=1)\n\n{HOSTILE}"
    )
    arguments = {"rows": [{"bus": bus, "note": "n" * 40} for bus in range(3)]}
    play_toy(AIMessage(text, tool_calls=calls(("peek", arguments)).tool_calls), RIGHT)
    visit("run")
    reply, call = page.locator(".assistant"), page.locator(".calls").first
    expect(reply.locator("td")).to_have_text(["1", "0.98"])
    expect(reply.locator("pre code")).to_have_text("x = 1 < 2")
    expect(reply.locator(".text p")).to_have_text(text.split("\n\n")[-2:])
    assert page.locator(".said :is(img, a, script)").count() == 0
    reply.get_by_text("raw", exact=True).press("Enter")
    expect(reply.locator(".text")).to_be_hidden()
    assert reply.locator(".raw pre").inner_text() == text
    expect(call.locator(".text")).to_be_hidden()
    call.locator("summary").first.press("Enter")
    indented = call.locator(".text").inner_text()
    assert json.loads(indented) == arguments and '\n    {"bus": 1' in indented


def test_a_search_lands_on_its_match_and_unfolds_it(page, visit, workspace):
    play_toy(WRONG, calls(("peek", {"why": "w" * 200 + " (a needle)"})), RIGHT)
    (episode,) = gridwright.export("run", traces=True)
    turn = [span for span in episode["spans"] if span["name"].startswith("invoke_agent")][-1]
    page.set_viewport_size({"width": 700, "height": 300})
    visit("run", f"episode/{episode['id']}?q=(A+needle)#span-{turn['span_id']}")
    expect(page.locator("#slot-0-2 mark")).to_have_text("a needle")
    expect(page.locator("#slot-0-2 mark")).to_be_in_viewport()


def test_a_stock_agents_verdicts_stand_between_its_calls(page, visit, workspace):
    workspace(
        "graphs/stock.py",
        """
        from langchain.agents import create_agent
        from gridwright import Graph

        async def play(episode):
            await create_agent(episode.model(), episode.tools).ainvoke({"messages": [("user", episode.briefing)]})

        stock = Graph.of(play)
        """,
    )
    model = play_toy(calls(("peek", {})), WRONG, RIGHT, "Done.", graphs=["stock"])
    visit("run")
    first, second = messages(page, "#slot-0-1"), messages(page, "#slot-0-2")
    assert " ".join(kind for kind, _ in first) == "tools prompt calls result calls proposal outcome"
    assert [kind for kind, _ in second] == ["result", "calls", "proposal", "outcome"]
    assert second[0][1] == model.requests[2][0][-1].text


def test_a_slots_fork_command_is_copied_with_its_words_quoted(page, visit, workspace):
    folder = Path("my run; $(x) 'a'").resolve()
    play_toy(WRONG, RIGHT, out=folder)
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(folder)
    page.locator("#slot-0-2 button").press("Enter")
    expect(page.locator("#slot-0-2 button")).to_have_text("Copied")
    words = shlex.split(page.evaluate("navigator.clipboard.readText()"))
    assert words[:-1] == ["gridwright", "fork", str(folder), next(gridwright.episodes(folder)).id, "--at", "2", "--out"]


def test_a_failed_opf_answer_stands_beside_the_right_one(page, visit, workspace, cli):
    data = opf_samples.write_triangle_corpus(Path("corpus"))
    extras = [opf_samples.patch("bus", bus, name, 5) for bus in (1, 2) for name in ("PD", "GS")] + [
        opf_samples.SMALLER_UNIT | {"value": 300}
    ]
    answer = opf_samples.on_triangle(opf_samples.MORE_LOAD, *extras, opf_violation=1e-7)
    episode = play_once("opf-spec", json.dumps(answer), data=str(data), prompts=["zero_shot"], cases=["explicit"])
    visit("run")
    assert [mode for mode, _ in episode["differences"]].count("extra_patch") == 4
    assert cells(page, "Differences") == [list(each) for each in episode["differences"]]
    ((_, found, right, _),) = cells(page, "Objectives")
    assert (float(found), float(right)) == pytest.approx((200 * 10, 100 * 10 + 80 * 30))
    parts = {part: rest for part, *rest in cells(page, "Specification")}
    given, wanted, mark = parts["PMAX of gen 1"]
    assert (json.loads(given)["value"], json.loads(wanted)["value"], mark) == (300, 100, "differs") and not parts[
        "PD of bus 3"
    ][-1]
    for view in (page.locator("main").inner_text(), shown(cli)):
        assert "wrong answer" in view and not re.search(r"and \d+ more|regret|BUDGET_EXHAUSTED", view)
        assert wanted in view


def test_a_copied_fork_command_runs(page, visit, workspace, cli):
    gridwright.run("three-bus", out="my run", limit=1, prompts=["narrative_final"])
    visit("my run")
    _, *words = shlex.split(page.locator(".command code").text_content())
    assert cli(*words).code == 0
    visit(words[-1])
    expect(page.locator(".facts")).to_contain_text(f"{words[2][:8]} at slot 1")


def test_a_three_bus_answer_just_past_the_mark_shows_it_and_its_first_wrong_row(page, visit, workspace, cli):
    from gridwright.tasks.three_bus.task import load

    task = load(None, {})
    (right,) = task.reference(task.cases[0].id)
    rows = right.trace.splitlines()
    table = "\n".join([*rows[:2], "3 | 0.90000 - j0.10000 | 0.90000 - j0.10000"])
    powers = f"Real power: {right.p_mw * 1.01002} MW\nReactive power: {right.q_mvar * 1.01002} Mvar"
    play_once("three-bus", f"{table}\n{powers}", prompts=["narrative_final"])
    visit("run")
    assert cells(page, "The slack's generation")[0][2:4] == ["1.002%", "under 1%"]
    expect(page.locator(".facts div", has_text="relative_error").locator("dd")).to_have_text("0.01002")
    iterations = cells(page, "Iterations")
    assert [" | ".join(row[:5:2]) for row in iterations] == rows
    assert [row[:2] for row in iterations if row[-1] == "first wrong row"] == [["3", "0.90000 - j0.10000"]]
    assert re.search(r"^3 +0\.90000.*first wrong row$", shown(cli), re.MULTILINE)


def test_a_grid_that_diverges_is_never_at_full_load(page, visit, tmp_path):
    caption = "The power flow diverges. Voltages at 100.0% of load, the most that solves."
    diagram = Diagram(buses=[1], x=[0], y=[0], branches=[], gen_buses=[])
    pictures = Pictures(diagram=diagram, scenes=[Scene(vm_pu=[0.8], caption=caption, loadability=0.9997)] * 2)
    visit(write_run(tmp_path, [arm()], lambda *_: outcome("TIMEOUT", steps=[step(1)], pictures=pictures), cases=1))
    expect(page.locator("figcaption")).to_contain_text("diverges. Voltages at 99.97% of load")


def test_a_comparison_opens_with_the_moves_and_where_they_part(page, visit, tmp_path):
    def played(index, *_):
        other = {"proposal": step(99).proposal}
        return outcome("BUDGET_EXHAUSTED", steps=[step(n, **other if index and n == 4 else {}) for n in range(1, 11)])

    visit(write_run(tmp_path, [arm(), arm(model="m2")], played, cases=1))
    page.get_by_text("Compare with").press("Enter")
    page.locator(".menu nav a").press("Enter")
    expect(page.locator("#parting")).to_contain_text("part at slot 4")
    parted = page.locator(".sequences .marked")
    expect(parted).to_be_in_viewport()
    expect(parted).to_have_text(re.compile(r"shunt 4 to 1.*shunt 99 to 1", re.DOTALL))
    expect(page.locator(".slot:visible")).to_have_count(2)
    left, right = (page.locator(f"#slot-{side}-4").bounding_box() for side in (0, 1))
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    page.locator(".sequences a", has_text="7").press("Enter")
    expect(page.locator("#slot-1-7")).to_be_in_viewport()


@pytest.mark.parametrize("name", ["three_bus", "opf", "restore", "unfinished"])
def test_a_released_run_reads_in_half_a_screen(page, visit, tmp_path, name):
    run = shutil.copytree(RELEASED / name, tmp_path / name)
    episode = max(gridwright.episodes(run), key=lambda each: each.outcome.n_model_calls if each.outcome else 0)
    page.set_viewport_size({"width": 640, "height": 800})
    page.emulate_media(color_scheme="dark")
    visit(run, f"episode/{episode.id}")
    expect(page.locator(".outcome")).to_have_count(len(episode.outcome.steps))
    expect(page.locator(".span.chat")).to_have_count(episode.outcome.n_model_calls)
    page.locator(".said").evaluate_all("all => all.forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 640


def test_a_released_run_shows_the_replies_of_an_episode_that_it_left_pending(page, visit, tmp_path, cli):
    run = shutil.copytree(RELEASED / "unfinished", tmp_path / "run")
    (episode,) = (each for each in gridwright.episodes(run) if each.started and not each.outcome)
    with Store(run) as store:
        (call,) = store.calls(episode.id)[0].entry["reply"]["tool_calls"]
    visit(run, f"episode/{episode.id}")
    assert messages(page)[-1] == ("calls", json.dumps(call["args"]))
    assert f"calls: {call['name']}" in cli("show", run, episode.id).out


@pytest.fixture(scope="module")
def restored(tmp_path_factory):
    """A hostile model, which fails, and greedy, on one case."""
    folder, (case, witness) = tmp_path_factory.mktemp("run"), shipped("SEQUENTIAL")
    talk = AIMessage(
        [{"type": "reasoning", "reasoning": f"thinking {HOSTILE}"}, {"type": "text", "text": f"\x1b[2J{HOSTILE}"}],
        tool_calls=calls((HOSTILE, {HOSTILE: HOSTILE}), ("diagnose", {})).tool_calls,
        usage_metadata={"input_tokens": 1234, "output_tokens": 56, "total_tokens": 1290},
    )
    model = Scripted(replies=[talk, propose(witness[0]), propose(ILLEGAL | {HOSTILE: 1}), propose(ILLEGAL)])
    settings = {"graphs": ["single_agent", "greedy"], "cases": [case], "models": [{"name": "test:m", "label": HOSTILE}]}
    gridwright.run("quickstart", out=folder, chat_models={"test:m": model}, **settings)
    return folder, *gridwright.export(folder, traces=True)


def test_a_lost_restoration_shows_the_winning_plan_and_keeps_text_as_text(page, visit, restored):
    folder, episode, _ = restored
    visit(folder)
    expect(page.locator(".cause")).to_contain_text("Primary cause, slot 10 repeated_failed_action solo (turn 10)")
    ((slot, winning, played, *_),) = cells(page, "Winning plan")
    move = episode["search"]["plan"][0]
    assert (slot, played) == ("10", "shunt 999 to 1") and winning.startswith(f"generator {move['device_id']} to")
    assert json.loads(shlex.split(page.locator("#slot-0-10 .command code").last.text_content())[-1]) == move
    expect(page.locator("#slot-0-10 .turn > summary")).to_contain_text("turn 10")
    first = page.locator("#slot-0-1")
    expect(first.locator(".reasoning .text")).to_have_text(f"thinking {HOSTILE}")
    expect(first.locator(".assistant .text")).to_have_text(f"\\x1b[2J{HOSTILE}")
    expect(first.locator(".turn > summary")).to_contain_text("1,234 in · 56 out")
    assert page.locator(".lane .bar").count() == len(episode["spans"]) - 1
    assert page.locator("img").count() == 0


def test_each_step_has_its_grid(page, visit, restored):
    folder, _, episode = restored
    last = len(episode["steps"])
    visit(folder, f"episode/{episode['id']}#slot-0-{last}")
    slot = page.locator(f"#slot-0-{last}")
    expect(slot.locator("svg[role=img]")).to_have_count(3, timeout=30_000)

    def words(markers):
        return slot.locator(f"{markers} title").all_text_contents()

    def places(markers):
        return slot.locator(markers).evaluate_all("all => all.map(it => [it.x, it.y].map(at => at.baseVal.value) + '')")

    buses = places(".canvas .bus")
    assert len(buses) == len(set(buses)) == 118
    voltages_pu = [float(each.split()[2]) for each in words(".canvas .bus")]
    assert min(voltages_pu) == pytest.approx(episode["min_vm_pu"], abs=6e-4)
    fills = slot.locator(".canvas .bus path").evaluate_all("all => all.map(it => getComputedStyle(it).fill)")
    assert "none" not in fills and len(set(fills)) > 20
    assert (moved := places(".canvas .moved")) and set(moved) <= set(buses)
    assert words(".profile .axes .now") == words(".canvas .bus")
    heights = [float(each.split(",")[1]) for each in places(".profile .axes .now")]
    assert voltages_pu[heights.index(max(heights))] == min(voltages_pu)
    reached = [f"slot {step['slot']}: {step['measures']['loadability']:.6f}" for step in episode["steps"]]
    assert words(".loadability .axes .now")[1:] == reached

    width = slot.locator(".canvas > svg").bounding_box()["width"]
    slot.locator(".canvas").click()
    assert slot.locator(".canvas > svg").bounding_box()["width"] > 3 * width
