"""Rates, ranges, spending and marks: each must be right, and the same, in every view."""

import csv
import re
from statistics import fmean
from urllib.request import ProxyHandler, build_opener

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ttest_rel

import gridwright
from gridwright.analysis.report import gather
from gridwright.analysis.success import summarise
from gridwright.store.journal import Journal
from gridwright.store.queue import enqueue, save_pending_reason
from gridwright.store.store import Store, StoredEpisode
from gridwright.tasks.protocol import Case
from gridwright.tasks.records import Finding, Move, Regret, Search, Tokens
from gridwright.tasks.tables import Table, case_mean, case_shares
from gridwright.tasks.task_analysis import TaskAnalysis
from support.scripted import Scripted, calls
from support.stored import arm, outcome, step, write_run

WON, LOST, CRASHED = "SUCCESS", "BUDGET_EXHAUSTED", "TOOL_FAILURE"


def report_of(folder, **options):
    with Store(folder) as store:
        return gather([store], **options)


def rows(report, name, *columns):
    (table,) = (each for each in report.tables if each.name == name)
    return [tuple(row[column] for column in columns) for row in table.rows]


def page(folder, path="episodes"):
    with gridwright.view(folder) as viewer, build_opener(ProxyHandler({})).open(viewer.url + path) as reply:
        return " ".join(re.sub("<[^>]+>", " ", reply.read().decode()).split())


def test_running_the_failures_again_moves_no_rate(tmp_path, monkeypatch):
    def played(_, case, repeat):
        if case >= 2:
            return outcome(LOST, primary_cause="a" if case == 2 else "b", cost_usd=1.0) if repeat <= 5 else None
        return WON if repeat == 1 else None

    def tables(episodes):
        shares = case_shares(episodes, lambda each: [each.status])
        yield Table("own", "Own", [{"mean": case_mean(episodes, lambda each: each.success), "share": shares[WON]}])

    monkeypatch.setattr("gridwright.analysis.report.analysis_of", lambda task: TaskAnalysis(tables=tables))
    report = report_of(write_run(tmp_path, [arm()], played, cases=5, repeats=5, tags=lambda case: {"grid": "g"}))
    for name in ("success", "success_by_grid"):
        assert rows(report, name, "scored", "success (%)", "stable (%)") == [pytest.approx((17, 40, 40))]
    assert report.arms[0].interval == pytest.approx(tuple(binomtest(2, 5).proportion_ci(method="wilson")))
    assert rows(report, "cost", "mean cost of an episode (USD)", "USD per success") == [pytest.approx((0.8, 2))]
    assert rows(report, "own", "mean", "share") == [pytest.approx((0.4, 0.4))]


def test_a_cause_has_its_share_of_the_cases_and_not_of_the_repeats(tmp_path):
    def played(_, case, repeat):
        return outcome(LOST, primary_cause="common" if case else "rerun") if repeat == 1 or not case else None

    report = report_of(write_run(tmp_path, [arm()], played, cases=4, repeats=5))
    expected = [("common", 3, pytest.approx(75)), ("rerun", 5, pytest.approx(25))]
    assert rows(report, "primary_causes", "primary cause", "failed episodes", "share of failures (%)") == expected


@given(st.lists(st.lists(st.sampled_from([WON, LOST, CRASHED, "left", None]), min_size=1, max_size=3), min_size=1))
def test_the_range_runs_from_all_unscored_failing_to_all_succeeding(cases):
    def stored(case, status):
        done = outcome(status) if status not in ("left", None) else None
        return StoredEpisode("id", "key", arm(), str(case), 1, {}, done, started=bool(status))

    def rate(wins, losses):
        known = [[each in wins for each in its if each in (*wins, *losses)] for its in cases]
        return fmean(map(fmean, filter(None, known))) if any(known) else None

    (summary,) = summarise(stored(case, status) for case, its in enumerate(cases) for status in its)
    assert summary.success_rate == rate([WON], [LOST])
    ends = rate([WON], [LOST, CRASHED, "left"]), rate([WON, CRASHED, "left"], [LOST])
    assert (summary.success_range or (None, None)) == ends
    assert summary.unscored == sum(its.count(CRASHED) + its.count("left") for its in cases)


def test_unscored_episodes_show_as_a_range_in_every_view(cli, tmp_path):
    statuses = [[WON] * 5 + [CRASHED] * 4 + [None] * 2, [WON] * 11]
    write_run(tmp_path, [arm(), arm(model="m2")], lambda n, case, _: statuses[n][case], cases=11)
    with Store(tmp_path, write=True) as store:
        left = next(each.id for each in store.listing() if each.status == "PENDING")
        Journal(store, left)
        save_pending_reason(store, left, "the server is down")
    done = cli("report", tmp_path)
    assert "100% (57%-100%), could be 50%-100%" in done.out
    assert "This may change with the 5 started episodes not yet scored." in done.out
    for name in ("success", "cost"):
        first, second = csv.DictReader((tmp_path / f"figures/{name}.csv").read_text().splitlines())
        columns = "unscored", "lowest possible (%)", "highest possible (%)"
        assert [float(row[column]) for row in (first, second) for column in columns] == [5, 50, 100, 0, 100, 100]
    assert rows(report_of(tmp_path), "voltage_quality", "unscored") == [(5,), (0,)]
    assert "1 episode started and left pending: the server is down" in cli("show", tmp_path).out
    assert "the server is down" in cli("show", tmp_path, left).out
    assert "the server is down" in page(tmp_path, f"episode/{left}")


@pytest.mark.parametrize("as_json", [False, True])
def test_run_exits_1_while_a_started_episode_has_no_score(cli, workspace, as_json):
    graph = """
        from langgraph.graph import START, StateGraph
        from gridwright import Episode, Graph, GraphState, verdict

        def crash(state):
            raise RuntimeError("a bug")

        builder = StateGraph(GraphState, context_schema=Episode)
        builder.add_sequence([crash, verdict]).add_edge(START, "crash")
        graph = Graph(builder)
    """
    workspace("graphs/crashes.py", graph)
    done = cli("run", "three-bus", "--graph", "crashes", "--limit", 2, *["--json"] * as_json)
    assert done.code == 1 and "2 started episodes not scored" in done.err
    assert done.json["arms"][0]["success_range"] == [0, 1] if as_json else "could be 0%-100%" in done.out


def test_a_labelled_mix_of_models_names_no_arm_that_it_does_not_change(workspace):
    models = ["test:a", {"name": "test:a", "label": "mixed", "roles": {"analyst": "test:b"}}]
    settings = {"graphs": ["single_agent", "analyst_executor"], "models": models, "limit": 1, "tools": ["none"]}
    chat_models = {name: Scripted(replies=[calls(("nothing", {}))]) for name in ("test:a", "test:b")}
    result = gridwright.run("three-bus", chat_models=chat_models, prompts=["default"], **settings)
    pairs = {(each.first, each.second): each.differs_in for each in report_of(result.folder).comparisons}
    single, team, mixed = (each.label for each in result.arms)
    assert [each.arm.model for each in result.arms] == ["test:a", "test:a", "mixed"]
    assert pairs == {(single, team): "graph", (team, mixed): "model"}


def test_arms_are_compared_by_their_models_whatever_they_are_called(tmp_path):
    def cast(graph, label, **roles):
        return arm(graph, label, settings={"models": {role: {"name": name} for role, name in roles.items()}})

    arms = [cast("one", "x", solo="a"), cast("two", "y", p="a", q="a")]
    arms += [cast("two", "z", p="a", q="b"), cast("two", "w", p="b", q="a")]
    found = report_of(write_run(tmp_path, arms, lambda *_: WON)).comparisons
    assert {each.first[-1] + each.second[-1]: each.differs_in for each in found} == {
        "xy": "graph",
        **dict.fromkeys(["yz", "yw", "zw"], "model"),
    }


def test_spending_per_success_counts_the_failures_and_is_in_every_table_of_arms(cli, tmp_path):
    def played(_, case, repeat):
        steps, tokens = [step(slot) for slot in range(1, case + 2)], Tokens(input=60, cache_read=30, output=10)
        return outcome(WON if case < 3 else LOST, steps=steps, tokens=tokens, clock_s=3.0)

    report = report_of(write_run(tmp_path, [arm()], played, cases=6, tags=lambda case: {"grid": "g"}))
    columns = [f"{unit} per success" for unit in ("moves", "tokens", "USD", "seconds")]
    for name in ("success", "cost", "success_by_grid"):
        assert rows(report, name, *columns) == [(7, 200, 1, 6)]
        # Every episode costs $0.50, so only the rate is in doubt.
        low, high = binomtest(3, 6).proportion_ci(method="wilson")
        ends = rows(report, name, "USD per success, 95% low", "USD per success, 95% high")
        assert ends == [pytest.approx((0.5 / high, 0.5 / low))]
    assert "1 (0.615-2.67)" in cli("report", tmp_path).out
    assert '1 <span class="interval">(0.615-2.67)' in (tmp_path / "report.html").read_text()


def test_what_was_not_measured_is_unknown_and_never_zero(tmp_path):
    arms = [arm(model="mcp:agent"), arm("greedy", None), arm(model="fails")]
    played = [outcome(WON, cost_usd=None), outcome(WON, cost_usd=0, n_model_calls=0), outcome(LOST)]
    report = report_of(write_run(tmp_path, arms, lambda n, *_: played[n]))
    assert rows(report, "success", "tokens per success", "USD per success") == [(None, None), (0, 0), (None, None)]
    assert not {name for each in report.comparisons for name in each.per_success} & {"tokens", "cost_usd"}


def test_arms_that_tie_on_success_are_told_apart_by_what_they_spend(cli, tmp_path):
    costs = [[1 + case % 3 for case in range(20)], [0.5 + case % 4 / 4 for case in range(20)]]
    write_run(tmp_path, [arm(), arm(model="m2")], lambda n, case, _: outcome(WON, cost_usd=costs[n][case]), cases=20)
    (found,), expected = report_of(tmp_path).comparisons, ttest_rel(*costs)
    gap = found.per_success["cost_usd"]
    assert (found.significant, found.per_success["time_s"].significant) == (False, False)
    assert (gap.p_value, gap.adjusted_p_value) == pytest.approx((expected.pvalue, 2 * expected.pvalue))
    assert "m2 spends less per success than single_agent · m1: by 1.07 USD on 20 cases" in cli("report", tmp_path).out


def test_the_cost_figure_marks_the_arms_that_no_other_beats(tmp_path):
    points = [(1, 2), (2, 4), (3, 4), (1, 1), (1, 2), (0, 0), (9, 1)]  # cost, and cases won
    arms = [arm(model=f"m{n}") for n in range(6)] + [arm(options={"goal": "secure"})]
    write_run(tmp_path, arms, lambda n, case, _: outcome(WON if case < points[n][1] else LOST, cost_usd=points[n][0]))
    marks = [mark for (mark,) in rows(report_of(tmp_path), "cost", "unbeaten on cost and success")]
    assert marks == [True, True, False, False, True, True, True]


def test_an_arm_beats_no_other_by_leaving_episodes_unscored(tmp_path):
    statuses = [[WON, CRASHED, CRASHED, CRASHED], [WON, WON, LOST, LOST]]
    write_run(tmp_path, [arm(), arm(model="m2")], lambda n, case, _: statuses[n][case])
    assert rows(report_of(tmp_path), "cost", "success (%)", "unbeaten on cost and success") == [(100, True), (50, True)]


def test_repeated_requests_are_one_cluster_and_levels_run_in_order(tmp_path):
    def tags(case):
        return {"cluster": f"request {case % 4}", "level": ("1", "3", "10", "2")[case % 4]}

    report = report_of(write_run(tmp_path, [arm(), arm(model="m2")], lambda n, *_: (WON, LOST)[n], 12, tags=tags))
    assert report.arms[0].interval == pytest.approx(tuple(binomtest(4, 4).proportion_ci(method="wilson")))
    assert report.comparisons[0].p_value == pytest.approx(binomtest(4, 4).pvalue)
    assert rows(report, "success_by_level", "level")[:4] == [("1",), ("2",), ("3",), ("10",)]
    assert "success_by_cluster" not in [table.name for table in report.tables]


def test_a_replaced_arm_shows_only_on_request_and_stays_in_exports(cli, workspace):
    for wording in ("Answer.", "Answer now."):
        workspace("prompts/three_bus/mine/solo.j2", f"{{% block user %}}{wording}{{% endblock %}}")
        model = Scripted(replies=[calls(("propose", {"proposal": {"p_mw": 1, "q_mvar": 1}}))])
        settings = {"graphs": ["single_agent"], "models": ["test:a"], "prompts": ["mine"], "tools": ["none"]}
        result = gridwright.run("three-bus", chat_models={"test:a": model}, limit=2, **settings)
    run, (current,) = result.folder, result.arms
    report, whole = report_of(run), report_of(run, replaced=True)
    assert rows(report, "success", "arm", "scored") == [(current.label, 2)]
    assert report.notices == ["Left out: 2 episodes that an edit has replaced. --replaced shows them."]
    assert rows(whole, "success", "arm", "scored") == [(f"{current.label} (replaced)", 2), (current.label, 2)]
    assert "solo.j2" in whole.notices[0]
    assert "(replaced)" not in cli("show", run).out + page(run)
    assert "(replaced)" in cli("show", run, "--replaced").out and "4 episodes" in page(run, "episodes?replaced=yes")
    assert [each["replaced"] for each in gridwright.export(run)] == [True, True, False, False]
    assert len(cli("export", run, "--no-replaced").out.splitlines()) == 2


def test_two_versions_of_a_case_are_neither_pooled_nor_paired(tmp_path):
    write_run(tmp_path, [arm(), arm(model="m2")], lambda *_: WON)
    with Store(tmp_path, write=True) as store, store.db as db:
        db.execute("UPDATE cells SET case_digest = 'edited' WHERE case_id = '0' AND arm = ?", (arm().key,))
        db.execute("UPDATE cells SET replaced = 1 WHERE case_id = '1' AND arm = ?", (arm().key,))
    assert report_of(tmp_path).comparisons[0].cases == 2
    assert rows(report_of(tmp_path, replaced=True), "success", "cases") == [(3,), (4,), (1,)]


def test_runs_whose_arm_read_different_versions_of_a_file_are_not_pooled(cli, tmp_path):
    for version in "ab":
        with Store(write_run(tmp_path / version, [arm()], lambda *_: WON), write=True) as store, store.db as db:
            db.execute("INSERT INTO files_read SELECT key, 'tools/limits.csv', ? FROM arms", (version,))
    done = cli("report", tmp_path / "a", tmp_path / "b")
    assert done.code == 2 and "tools/limits.csv was edited" in done.err


def weighed(slot, measure, best):
    return Regret(slot=slot, measure=measure, chosen=Move(proposal=None), best=Move(proposal=None, gain=best))


def test_flagged_cases_are_marked_and_left_out_alike_in_every_view(cli, tmp_path):
    def played(_, case, repeat):
        finding = Finding(mode="blamed", role="solo", slot=1, evidence="", primary=True)
        review = {"failure_modes": [finding], "primary_cause": "blamed", "regret": [weighed(1, "score", case)]}
        return outcome(LOST, cost_usd=case, **review) if case else outcome(WON, cost_usd=0)

    write_run(tmp_path, [arm()], played, tags=lambda case: {"flagged": "bad label"} if case > 1 else {})
    report = report_of(tmp_path)
    assert rows(report, "primary_causes", "failed episodes") == rows(report, "failure_modes", "episodes") == [(1,)]
    assert rows(report, "regret", "steps", "mean regret (score)") == [(1, 1)]
    assert rows(report, "cost", "flagged", "mean cost of an episode (USD)") == [(2, 0.5)]
    assert rows(report, "failed_episodes", "case", "flagged") == [("1", None), ("2", "bad label"), ("3", "bad label")]
    flagged = list(gridwright.episodes(tmp_path))[2].id
    listed, traced = cli("show", tmp_path).out, cli("show", tmp_path, flagged).out
    for view in (listed, traced, page(tmp_path, f"episode/{flagged}")):
        assert "2 (flagged)" in view and "bad label" in view and "1 (flagged)" not in view
    assert "Primary causes: blamed 1 " in page(tmp_path) and "3 (flagged)" in page(tmp_path)
    exported = csv.DictReader(gridwright.export_file(tmp_path, "csv").read_text().splitlines())
    assert [row["flagged"] for row in exported] == ["", "", "bad label", "bad label"]


def test_regret_keeps_the_steps_of_every_measure(tmp_path):
    regrets = [[weighed(1, "loadability", 0.5), weighed(2, "voltage margin", 0.25)], [weighed(1, "loadability", 1.5)]]

    def played(_, case, repeat):
        return outcome(LOST, regret=regrets[case]) if case or repeat == 1 else None

    report = gridwright.report(write_run(tmp_path, [arm()], played, cases=2, repeats=3))
    columns = "slot", "measure", "steps", "mean regret (loadability)", "mean regret (voltage margin)"
    assert rows(report, "regret", *columns) == [(1, "loadability", 4, 1, None), (2, "voltage margin", 1, None, 0.25)]


def test_a_failure_with_no_known_plan_is_blamed_on_nobody(tmp_path):
    cause = Finding(mode="no_plan_found", role=None, slot=1, evidence="", primary=True)
    write_run(tmp_path, [arm()], lambda *_: outcome(LOST, failure_modes=[cause], primary_cause=cause.mode))
    assert rows(report_of(tmp_path), "failure_modes", "role") == [("nobody",)]


def test_the_winning_plan_is_in_every_view(cli, tmp_path):
    plan = [step(7).proposal, step(8).proposal]
    cause = Finding(mode="lost_solution", role="solo", slot=2, evidence="lost", primary=True, turns=[1], plan=plan)
    review = {"failure_modes": [cause], "primary_cause": cause.mode, "search": Search(slot=2, plan=plan)}
    write_run(tmp_path, [arm()], lambda *_: outcome(LOST, steps=[step(1), step(2)], **review), cases=1)
    (exported,), moves = gridwright.export(tmp_path), ["slot 2: shunt 7 to 1", "slot 3: shunt 8 to 1"]
    for view in (cli("show", tmp_path, exported["id"]).out, page(tmp_path, f"episode/{exported['id']}")):
        words = " ".join(view.split())
        assert "Winning plan, from slot 2" in words and "(turn 2)" in words
        assert "2 shunt 7 to 1 shunt 2 to 1 STILL_DIVERGED" in words and "3 shunt 8 to 1" in words
    assert exported["failure_modes"][0]["plan"] == exported["search"]["plan"] == plan
    assert rows(report_of(tmp_path), "failed_episodes", "slot", "turns", "winning plan") == [(2, "2", "; ".join(moves))]


def test_show_tells_started_waiting_and_removed_episodes_apart(cli, tmp_path):
    firsts = outcome(LOST, steps=[step(1)]), WON
    write_run(tmp_path, [arm(), arm(model="m2")], lambda n, case, _: None if case else firsts[n])
    with Store(tmp_path, write=True) as store:
        enqueue(store, '{"data":null}', [arm()], [Case(str(n), "", {}) for n in range(4)], 1)
        pending = [each for each in store.listing() if each.status == "PENDING"]
        started, waiting, _ = (each.id for each in pending if not each.removed)
        Journal(store, started)
        for each in pending:
            save_pending_reason(store, each.id, "no quota")
    listed = cli("show", tmp_path).out
    assert [listed.count(status) for status in ("wrong answer", "PENDING", "removed")] == [1, 3, 3]
    assert "1 episode started and left pending: no quota" in listed and "2 episodes not started: no quota" in listed
    for view in (cli("show", tmp_path, waiting).out, page(tmp_path, f"episode/{waiting}")):
        assert "has not been run yet: no quota" in view


def test_a_range_short_of_every_episode_does_not_read_as_all(cli, tmp_path):
    write_run(tmp_path, [arm()], lambda _, case, __: {0: LOST, 1: CRASHED}.get(case, WON), cases=250)
    assert "could be 99%-99.6%" in cli("report", tmp_path).out
