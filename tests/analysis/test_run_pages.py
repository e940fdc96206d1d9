"""The viewer's report, filters and grid of cases, in headless Chromium. Expected figures come from `export`."""

import re
import shutil
import time
from collections import Counter
from math import fsum
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

import gridwright
from gridwright.analysis import charts
from gridwright.analysis.text import beside, cell_text, dollars, percent
from gridwright.analysis.viewer import runs
from gridwright.store.queue import enqueue, save_spend, save_stop_reason
from gridwright.store.store import Store
from gridwright.tasks.protocol import Case
from gridwright.tasks.records import Finding, Tokens
from support.stored import arm, outcome, step, write_run

pytestmark = pytest.mark.slow  # each page takes Chromium a second

LONG = "bedrock:arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/" * 2
ARMS = [
    arm(model=LONG + "one", axes={"params.n": 1}),
    arm(model=LONG + "two", axes={"params.n": 3}, prompt="terse"),
    arm("greedy", None),
]


def tags(case):
    return {"grid": "ab"[case % 2]} | ({"flagged": "bad label"} if case == 5 else {})


def played(n, case, repeat):
    if (n, case) == (1, 4):
        return outcome("TOOL_FAILURE", primary_cause=None, cost_usd=0.25) if repeat == 1 else None
    if n == 2 and case > 1:
        return None
    if case == 0 or (case + n + repeat) % 3 == 0:
        return outcome("SUCCESS", cost_usd=0.000012, steps=[step(1)])
    mode, role = [("lost_solution", "analyst"), ("no_effect", "executor")][case % 2]
    findings = [
        Finding(mode="no_effect", role="analyst", slot=1, evidence=""),
        Finding(mode=mode, role=role, slot=1, evidence="", primary=True),
    ]
    return outcome("BUDGET_EXHAUSTED", failure_modes=findings, primary_cause=mode, steps=[step(1)], cost_usd=0.125)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Has a crash, a flagged case, an episode not yet run, and an arm that was taken out of the campaign."""
    folder = write_run(tmp_path_factory.mktemp("run"), ARMS, played, cases=6, repeats=2, tags=tags)
    with Store(folder, write=True) as store:
        enqueue(store, "{}", ARMS[:2], [Case(str(n), "", tags(n)) for n in range(6)], 2)
    return folder, list(gridwright.export(folder))


@pytest.fixture(scope="module")
def url(run):
    with gridwright.view(run[0]) as viewer:
        yield viewer.url


def listed(page):
    page.wait_for_selector("#episodes")
    return sorted(page.locator("#episodes a.id").all_inner_texts())


def ids(episodes):
    return sorted(each["id"][:8] for each in episodes)


def test_crashes_and_removed_arms_are_not_pending_and_the_cost_is_the_export_s(page, url, run):
    folder, exported = run
    won = sum(each["success"] for each in exported)
    lost = sum(each["scored"] for each in exported) - won
    total = f"${fsum(each['cost_usd'] for each in exported):.2f}"
    page.goto(url)
    figures = {"planned": 36, "succeeded": won, "failed": lost, "crashed": 1, "pending": 1, "removed": 8}
    for name, figure in (figures | {"total-cost": total}).items():
        expect(page.locator(f"#{name} dd")).to_have_text(str(figure))
    page.goto(gridwright.report(folder).page.as_uri())
    expect(page.locator("main")).to_contain_text(f"{won + lost} scored, 1 pending, 1 crashed, 8 removed.")
    expect(page.locator("#total-cost")).to_have_text(f"Total cost: {total}.")

    expect(page.locator(".behind:visible")).to_have_count(0)
    page.locator("#primary_causes tr", has_text="one").filter(has_text="no_effect").locator("a").click()
    behind = [
        each["id"]
        for each in exported
        if each["model"] == ARMS[0].model and each["primary_cause"] == "no_effect" and "flagged" not in each
    ]
    commands = page.locator(".behind:visible td.id").all_inner_texts()
    assert behind and commands == [f"gridwright show {folder} {each}" for each in behind]


def checked_counts(page, url):
    """Follows each count of episodes on a report, and gives the headings of the counts."""
    page.goto(url)
    counts = page.evaluate("""() => [...document.querySelectorAll("td a[href*='/episodes'], dd a")].map((link) => {
        const cell = link.closest("td");
        return [cell?.closest("table").rows[0].cells[cell.cellIndex].textContent.trim(), link.textContent, link.href];
    })""")
    names = {None, "planned", "scored", "succeeded", "failed", "pending", "crashed", "removed", "unscored", "flagged"}
    names |= {"failed episodes", "episodes", "primary cause of", "successes", "unreadable"}
    for href, count in {(href, count) for name, count, href in counts if name in names and count}:
        assert re.search(r"<h1>(\d+) ", page.request.get(href).text())[1] == count, href
    return names & {name for name, *_ in counts}


def test_every_count_opens_as_many_episodes_as_it_says(page, url):
    assert checked_counts(page, url) >= {"crashed", "removed", "flagged", "primary cause of", "successes"}


@pytest.mark.parametrize("task", ["restore", "opf", "three_bus"])
def test_a_run_of_the_release_opens_with_its_counts_and_stays_unchanged(page, tmp_path, task):
    stored = Path(__file__).parents[1] / "released/data/runs" / task
    folder = shutil.copytree(stored, tmp_path / task)
    with gridwright.view(folder) as viewer:
        assert checked_counts(page, viewer.url) >= {"scored", "primary cause of"}
        expect(page.locator("#succeeded dd")).to_have_text(str(sum(it["success"] for it in gridwright.export(folder))))
    assert (folder / "run.sqlite").read_bytes() == (stored / "run.sqlite").read_bytes()


def test_a_task_s_own_figures_open_just_their_episodes(page, tmp_path):
    write_run(tmp_path, [arm()], lambda _, case, repeat: outcome("TIMEOUT", steps=[step(1)] * (1 + case // 3)))
    with gridwright.view(tmp_path) as viewer:
        for slots_left in (9, 8):
            page.goto(viewer.url)
            page.locator("#timeout_slots_left .shade").nth(slots_left - 1).click()
            assert listed(page) == ids(it for it in gridwright.export(tmp_path) if 10 - len(it["steps"]) == slots_left)


def test_a_bar_opens_its_episodes(page, url, run):
    page.goto(url)
    page.locator("#primary_causes .length[title*='two'][title*='lost_solution']").click()
    behind = ids(each for each in run[1] if each["prompt"] == "terse" and each["primary_cause"] == "lost_solution")
    assert behind and listed(page) == behind
    expect(page.locator("#episodes .status").first).to_have_text("wrong answer")


def test_there_is_a_filter_for_every_axis(page, url, run):
    def blames(episode, role, mode=None):
        return any(each["role"] == role and mode in (None, each["mode"]) for each in episode["failure_modes"])

    for choices, passes in [
        ({"arm": ARMS[2].key, "status": "scored"}, lambda it: it["graph"] == "greedy"),
        ({"prompt": "terse", "status": "crashed"}, lambda it: it["status"] == "TOOL_FAILURE"),
        ({"params.n": "1", "tag.grid": "b"}, lambda it: it["model"] == ARMS[0].model and it["grid"] == "b"),
        ({"role": "executor"}, lambda it: it["model"] and blames(it, "executor")),
        ({"cause": "no_effect"}, lambda it: it["primary_cause"] == "no_effect" and "flagged" not in it),
    ]:
        page.goto(url + "episodes")
        for name, value in choices.items():
            with page.expect_navigation():
                page.select_option(f"select[name='{name}']", value)
        assert listed(page) == ids(filter(passes, run[1])) != []
        assert sorted(page.url.partition("?")[2].split("&")) == sorted(map("=".join, choices.items()))


def test_arrows_do_not_submit_and_back_keeps_box_and_list_alike(page, url, run):
    page.goto(url + "episodes")
    box = page.locator("select[name=status]")
    box.focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    page.wait_for_timeout(900)  # long enough for a submission, or for a refresh to undo the choice
    assert page.url == url + "episodes" and box.input_value() == "failed"
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert listed(page) == ids(each for each in run[1] if each["scored"] and not each["success"])
    page.go_back()
    expect(box).to_have_value("")
    assert len(listed(page)) == 36
    page.go_forward()
    expect(box).to_have_value("failed")


def test_the_grid_shows_where_arms_differ(page, url, run):
    scored = Counter((each["case"], each["arm"]) for each in run[1] if each["scored"])
    won = Counter((each["case"], each["arm"]) for each in run[1] if each["success"])
    rates = {case: {won[key] / n for key, n in scored.items() if key[0] == case} for case in "01234"}  # 5 is flagged
    differing = {case for case, its in rates.items() if len(its) > 1}
    page.goto(url + "cases")
    expect(page.locator("h1")).to_have_text(f"Arms differ on {len(differing)} of 6 cases")
    for row in page.locator("#cases tr[id]").all():
        case = row.locator("th").inner_text().split()[0]
        for each, text in zip(ARMS, row.locator(".shade").all_inner_texts(), strict=True):
            key = case, each.key
            assert text == f"{won[key]}/{scored[key]}" if scored[key] else text in ("crashed", "removed")
    page.click("h1 a")
    expect(page.locator("#cases tr[id]")).to_have_count(len(differing))
    assert set(page.locator("#cases th[scope=row]").all_inner_texts()) == differing
    case = page.locator("#cases th[scope=row]").first.inner_text()
    page.locator("#cases .shade").first.click()
    assert listed(page) == ids(each for each in run[1] if (each["case"], each["arm"]) == (case, ARMS[0].key))


def test_the_report_follows_a_sweep_without_a_reload(page, tmp_path):
    write_run(tmp_path, [arm()], lambda _, case, repeat: "TIMEOUT" if case == 0 else None)
    with gridwright.view(tmp_path) as viewer, Store(tmp_path, write=True) as store:
        page.goto(viewer.url)
        expect(page.locator("#pending dd")).to_have_text("3")
        page.locator("#primary_causes summary").click()
        with store.db:
            store.db.execute("UPDATE spend SET cap_usd = 2, waiting = 'm1: HTTP 429', alive_at_s = ?", (time.time(),))
        save_spend(store, (0.00003, 0))
        store.finish(store.listing()[1].id, outcome("SUCCESS"), [])
        expect(page.locator("#waiting")).to_contain_text("m1: HTTP 429")
        expect(page.locator("#spend dd")).to_have_text("$0.000030 of a $2.00 cap")
        expect(page.locator("#success .chart .number")).to_have_text("50")
        expect(page.locator("#primary_causes summary")).to_be_focused()
        expect(page.locator("#primary_causes table")).to_be_visible()
        with store.db:
            store.db.execute("UPDATE spend SET alive_at_s = NULL")
        save_stop_reason(store, "<b>The quota is spent.")
        expect(page.locator("#stopped")).to_have_text("Stopped. <b>The quota is spent.")
        expect(page.locator("#waiting")).to_have_count(0)


def test_a_large_run_s_tables_follow_its_first_page(page, run, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_IN_A_REQUEST", 0)
    with gridwright.view(run[0]) as viewer:
        page.goto(viewer.url)
        expect(page.locator("#working")).to_be_visible()
        expect(page.locator("#success .length")).to_have_count(3, timeout=60_000)
        expect(page.locator("#working")).to_have_count(0)


def test_with_no_argument_every_run_of_the_workspace_opens(page, workspace, tmp_path):
    write_run(tmp_path / "runs/results/a #1?", [arm()], lambda *_: "SUCCESS", cases=2)
    write_run(tmp_path / "old/a #1?", [arm()], lambda *_: None, cases=3)
    workspace("runs/results/torn/run.sqlite", "not a database, and long enough to be looked at as one")
    with gridwright.view() as viewer:
        page.goto(viewer.url)
        expect(page.locator("#runs tr", has_text="torn")).to_contain_text("cannot be opened")
        expect(page.locator("#runs tr", has_text="old/")).to_contain_text("0 of 3")
        assert page.request.get(viewer.url + "runs/~../").status == 404
        page.get_by_role("link", name="a #1?", exact=True).click()
        page.click("#succeeded a")
        assert len(listed(page)) == 2
        page.locator("#episodes a.id").first.click()
        expect(page.locator("h1")).to_contain_text("SUCCESS")
        page.get_by_role("link", name="Cases", exact=True).click()
        expect(page.locator("#cases .shade")).to_have_text(["1/1", "1/1"])


@given(st.integers(0, 600), st.integers(0, 600), st.sampled_from([14, 48, 56]))
def test_chart_labels_stay_distinct(before, after, width):
    one, other = (charts._label(f"solo · {'x' * before}{middle}{'y' * after}", width) for middle in "12")
    assert one != other and one.count("\n") < 8


@given(st.floats(1e-12, 1e6))
def test_a_cost_reads_as_what_it_is(cost_usd):
    assert float(dollars(cost_usd)[1:].replace(",", "")) == pytest.approx(cost_usd, rel=0.05, abs=0)


def test_rounding_never_crosses_a_mark():
    assert [beside(value, 0.01) for value in (0.01002, 0.01, 0.0099, 0.5)] == ["0.01002", "0.01", "0.0099", "0.50"]
    assert [percent(rate) for rate in (0, 0.001, 0.5, 0.9997, 1)] == ["0%", "0.1%", "50%", "99.97%", "100%"]
    assert [cell_text(value) for value in (99.97, 100.0, 999.7)] == ["99.97", "100", "1,000"]


def test_the_success_table_fits_a_laptop_s_screen(page, tmp_path):
    def costly(_, case, repeat):
        tokens = Tokens(input=41_000 + 9_000 * case)
        return outcome(
            "SUCCESS", steps=[step(1)] * (case + 1), tokens=tokens, cost_usd=0.013 * (case + 1), clock_s=case
        )

    with gridwright.view(write_run(tmp_path, ARMS[:2], costly, cases=5)) as viewer:
        page.set_viewport_size({"width": 1280, "height": 800})
        page.goto(viewer.url)
        assert page.locator("#success .interval").count() == 8
        assert page.locator("#success .scroll").evaluate("it => it.scrollWidth - it.clientWidth") == 0
