"""The viewer and the report, in headless Chromium."""

import http.client
import re
import sqlite3
from urllib.parse import urlencode

import pytest
from langchain_core.messages import AIMessage
from playwright.sync_api import expect

import gridwright
from gridwright.store.store import Store
from support.scripted import ILLEGAL, Scripted, calls, propose, shipped
from support.stored import arm, write_run

pytestmark = pytest.mark.slow

HOSTILE = "</pre></title></script>'\"><img src=x onerror=window.hit=1><script>window.hit=1</script>{{7*7}}"
LABEL = "'\"><img src=x onerror=window.hit=1>$\\x$"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A hostile model, which fails, and greedy, on one case."""
    folder, (case, witness) = tmp_path_factory.mktemp("run"), shipped("SEQUENTIAL")
    usage = {"input_tokens": 1234, "output_tokens": 56, "total_tokens": 1290}
    talk = AIMessage(
        [{"type": "reasoning", "reasoning": f"thinking {HOSTILE}"}, {"type": "text", "text": f"\x1b[2J{HOSTILE}"}],
        tool_calls=calls((HOSTILE, {HOSTILE: HOSTILE}), ("diagnose", {})).tool_calls,
        usage_metadata=usage,
    )
    model = Scripted(replies=[talk, propose(witness[0]), propose(ILLEGAL | {HOSTILE: 1}), propose(ILLEGAL)])
    settings = {"graphs": ["single_agent", "greedy"], "cases": [case], "models": [{"name": "test:m", "label": LABEL}]}
    gridwright.run("quickstart", out=folder, chat_models={"test:m": model}, **settings)
    return folder, *gridwright.export(folder, traces=True)


@pytest.fixture
def url(run):
    with gridwright.view(run[0]) as viewer:
        yield viewer.url


def get(url, path, host=None):
    connection = http.client.HTTPConnection(url.split("/")[2])
    connection.request("GET", path, headers={"Host": host} if host else {})
    return connection.getresponse()


def test_episodes_are_filtered_and_searched(page, url, run):
    _, failed, solved = run
    listed = page.locator("#episodes a.id")
    for name, value, episode in [
        ("status", "SUCCESS", solved),
        ("status", "failed", failed),
        ("graph", "greedy", solved),
        ("model", LABEL, failed),
        ("mode", "malformed_output", failed),
        ("role", "solo", failed),
    ]:
        page.goto(url + "episodes")
        expect(listed).to_have_count(2)
        page.select_option(f"select[name={name}]", value)
        expect(listed).to_have_text([episode["id"][:8]])
    page.goto(url + "episodes")
    for words, found in [("greedy llm", [solved]), (HOSTILE, [failed]), ('"unheard OR (of*', [])]:
        page.fill("input[name=q]", words)
        page.press("input[name=q]", "Enter")
        expect(listed).to_have_text([each["id"][:8] for each in found])
        expect(page.locator("input[name=q]")).to_have_value(words)
        assert page.locator("img").count() == 0


def test_a_search_finds_a_tool_call_and_lands_on_its_turn(page, url, run):
    _, failed, _ = run
    page.goto(url + "episodes")
    page.keyboard.press("/")
    page.keyboard.type("most_sensitive\n")  # only in the result of `diagnose`
    expect(page.locator("h1")).to_have_text("1 episode found")
    expect(page.locator(".excerpt")).to_contain_text("most_sensitive")
    page.click("#episodes a.id")
    (span,) = (each for each in failed["spans"] if each["name"] == "execute_tool diagnose")
    assert page.url.endswith(f"/episode/{failed['id']}?q=most_sensitive#span-{span['span_id']}")
    expect(page.locator(":target")).to_be_in_viewport()


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_keeps_text_as_text_and_fits_half_a_screen(page, url, scheme):
    page.set_viewport_size({"width": 640, "height": 720})
    page.emulate_media(color_scheme=scheme)
    for path in ("", "episodes", "cases", "episodes?" + urlencode({"tag." + HOSTILE: HOSTILE, "arm": HOSTILE})):
        page.goto(url + path)
        expect(page.locator("main")).to_contain_text(LABEL)
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 640
        red = int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
        assert (red < 128) == (scheme == "dark")


def test_a_run_is_read_while_it_is_written_a_page_at_a_time(page, tmp_path):
    write_run(tmp_path, [arm()], lambda *_: None, cases=130)
    with gridwright.view(tmp_path) as viewer:
        page.goto(viewer.url + "episodes")
        expect(page.locator("#counts")).to_contain_text("130 planned, 0 scored, 130 pending")
        write_run(tmp_path, [arm()], lambda _, case, repeat: "SUCCESS" if case < 7 else None, cases=130)
        with Store(tmp_path, write=True) as writer:
            writer.db.execute("DELETE FROM summaries")  # a write that is under way, and never committed
            with pytest.raises(sqlite3.OperationalError, match="locked"):
                sqlite3.connect(tmp_path / "run.sqlite", timeout=0).execute("BEGIN IMMEDIATE")
            page.click("text=Next")
            expect(page.locator("#counts")).to_contain_text("7 scored, 123 pending")
        expect(page.locator("#episodes a.id")).to_have_count(30)
        page.locator("#episodes a.id").last.click()
        expect(page.locator("main")).to_contain_text("has not been run yet")


def test_the_report_stands_alone_and_keeps_text_as_text(page, run, tmp_path):
    alone = tmp_path / "alone.html"
    alone.write_bytes(gridwright.report(run[0]).page.read_bytes())
    page.goto(alone.as_uri())
    expect(page.locator("#success td").first).to_contain_text(LABEL)
    expect(page.locator("#success")).to_contain_text("greedy (no LLM)")
    expect(page.locator("#comparisons li")).to_contain_text("no difference can be shown on 1 case")
    expect(page.locator("#skipped")).to_contain_text("no episode timed out")
    widths = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(list(run[0].glob("figures/*.png"))) >= 8
    assert min(widths) > 1000


def test_the_viewer_answers_on_loopback_and_to_its_own_name_only(run):
    with gridwright.view(run[0]) as viewer:
        assert viewer.socket.getsockname()[0] == "127.0.0.1"
        for host in ("example.org", "127.0.0.1.example.org", "localhost:80@example.org"):
            assert get(viewer.url, "/", host).status == 403
        answer = get(viewer.url, "/", f"localhost:{viewer.server_port}")
        assert answer.status == 200
        assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


def test_what_is_not_there_is_not_found(cli, url, run, tmp_path):
    for path in (
        "/static/../episode.html",
        "/run.sqlite",
        "/episode/zz",
        "/episode/%27--",
        "/compare/a",
        "/runs/x/",
        "/static/run.html",
    ):
        assert get(url, path).status == 404
    assert [get(url, f"/episodes?page={page}").status for page in ("x", "-1", "9" * 5000)] == [200] * 3
    assert cli("view", tmp_path).code == 2
    assert "Choose another" in cli("view", run[0], "--port", url.split(":")[2].strip("/")).err
