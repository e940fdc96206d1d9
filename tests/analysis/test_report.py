import csv

import pytest
from scipy.stats import binomtest

import gridwright
from gridwright.analysis import report as gathering
from gridwright.analysis.charts import render
from gridwright.analysis.success import EpisodeFigures, summary_of
from gridwright.store.store import Store
from gridwright.tasks import tables as charts
from gridwright.tasks.common_rules import effect
from gridwright.tasks.records import Finding, Move, Outcome, Regret
from gridwright.tasks.task_analysis import Rate, TaskAnalysis
from support.stored import arm, outcome, step, write_run

WON, LOST = "SUCCESS", "BUDGET_EXHAUSTED"


def gather(*folders):
    with Store(folders[0]) as first, Store(folders[-1]) as last:
        return gathering.gather([first, last][: len(folders)])


def rows(report, name, *columns):
    (table,) = (each for each in report.tables if each.name == name)
    return [tuple(row[column] for column in columns) for row in table.rows]


def test_a_rate_has_its_counts_and_only_the_models_own_failures_count(tmp_path):
    statuses = [WON, WON, LOST, "LLM_FAILURE", "TIMEOUT", "HARNESS_ERROR", "TOOL_FAILURE", None]
    report = gather(write_run(tmp_path, [arm()], lambda _, case, repeat: statuses[case], cases=8))
    assert rows(report, "success", "planned", "scored", "pending", "crashed", "success (%)") == [(8, 5, 1, 2, 40)]
    assert report.arms[0].interval == pytest.approx(tuple(binomtest(2, 5).proportion_ci(method="wilson")))


def test_comparisons_are_paired_corrected_and_put_plainly(tmp_path):
    arms = [arm(), arm(model="m2"), arm("chatbot", "m2"), arm("greedy", None)]
    wins = [20, 22, 4, 43]
    report = gather(write_run(tmp_path, arms, lambda n, case, _: WON if case < wins[n] else LOST, cases=46))
    found = {(each.first, each.second): each for each in report.comparisons}
    assert len(found) == 5  # all but the pair that differs in both graph and model
    close = found["single_agent · m2", "single_agent · m1"]
    assert (close.differs_in, close.p_value) == ("model", pytest.approx(binomtest(2, 2).pvalue))
    assert "no difference can be shown on 46 cases" in close.sentence
    clear = found["greedy (no LLM)", "chatbot · m2"]
    assert clear.adjusted_p_value == pytest.approx(5 * binomtest(39, 39).pvalue)
    assert clear.sentence.startswith("greedy (no LLM) succeeds more often than chatbot · m2: by 85 points on 46 cases")


def test_a_comparison_uses_only_the_cases_that_both_arms_have(tmp_path):
    statuses = [[WON, WON, LOST, LOST], [WON, LOST, None, None]]
    (only,) = gather(write_run(tmp_path, [arm(), arm(model="m2")], lambda n, case, _: statuses[n][case])).comparisons
    assert (only.first, only.cases, only.difference) == ("single_agent · m1", 2, 0.5)


def test_reliability_and_breakdowns(tmp_path):
    def tags(case):
        return {"difficulty": "DEEP" if case else "DIRECT"}

    hits = [3, 1]
    write_run(tmp_path, [arm()], lambda _, case, repeat: WON if repeat <= hits[case] else LOST, 2, 3, tags)
    report = gather(tmp_path)
    expected = [(1, 200 / 3, 200 / 3), (2, 250 / 3, 50), (3, 100, 50)]
    assert rows(report, "reliability", "k", "pass@k (%)", "pass^k (%)") == [pytest.approx(row) for row in expected]
    by_difficulty = rows(report, "success_by_difficulty", "difficulty", "scored", "success (%)")
    assert by_difficulty == [("DEEP", 3, pytest.approx(100 / 3)), ("DIRECT", 3, 100)]


@pytest.mark.parametrize("stamp", ["data", "solver", "actions", "schema", "goal"])
def test_pooling_is_refused_naming_the_stamp(cli, tmp_path, stamp):
    other = arm(options={"goal": "secure"}) if stamp == "goal" else arm(stamps={stamp: "other"})
    runs = [write_run(tmp_path / name, [each], lambda *_: WON) for name, each in (("a", arm()), ("b", other))]
    done = cli("report", *runs)
    assert (done.code, done.out) == (2, "")
    assert f"their {stamp} stamps differ" in done.err
    assert not (runs[0] / "report.html").exists()


def test_one_arm_in_two_runs_is_pooled_and_another_prompt_or_tool_set_is_compared(tmp_path):
    first = write_run(tmp_path / "a", [arm(tools="ranker")], lambda *_: WON)
    others = [
        arm(tools="ranker"),
        arm(tools="sandbox", stamps={"tools": "t2"}),
        arm(tools="ranker", stamps={"prompts": "edited"}),
    ]
    report = gather(first, write_run(tmp_path / "b", others, lambda *_: LOST))
    assert rows(report, "success", "scored", "cases", "success (%)") == [(8, 4, 50), (4, 4, 0), (4, 4, 0)]
    assert len({each.label for each in report.arms}) == 3
    assert {each.differs_in for each in report.comparisons} == {"tools", "prompts"}


def test_other_corpora_and_other_goals_are_shown_apart_and_never_compared(tmp_path):
    first = write_run(tmp_path / "a", [arm(), arm(options={"goal": "secure"})], lambda *_: WON)
    report = gather(first, write_run(tmp_path / "b", [arm(data="big", stamps={"data": "big 2"})], lambda *_: LOST))
    assert rows(report, "success", "arm", "scored") == [
        ("toy · single_agent · m1 [goal stable]", 4),
        ("toy · single_agent · m1 [goal secure]", 4),
        ("big · single_agent · m1", 4),
    ]
    assert not report.comparisons


def restoration_run(folder):
    wandering = [
        step(1),
        step(2, overstress=(0.1, 0.1 + 1e-10)),
        step(3, "INVALID_ACTION"),
        step(4, overstress=(0.1, 0.3)),
        step(5, overstress=(0.3, None)),
    ]
    outcomes = [
        *(outcome(WON, out, steps=[step(1, "APPLIED_CONVERGED", (0.1, 0))]) for out in (0, 5, 20)),
        outcome(LOST, steps=wandering),
        outcome("TIMEOUT", steps=wandering[:3], n_model_calls=40),
        outcome("TIMEOUT", cost_usd=3.5),
    ]
    return write_run(folder, [arm()], lambda _, case, repeat: outcomes[case], cases=6)


def test_the_tables_of_the_published_figures(tmp_path):
    report = gather(restoration_run(tmp_path))
    assert rows(report, "cost", "mean cost of an episode (USD)", "success (%)") == [(1.0, 50)]
    assert rows(report, "voltage_quality", "min", "q1", "median", "q3", "max") == [(60, 75, 90, 95, 100)]
    assert rows(report, "slot_use", "share (%)") == [(80,), (0,), (20,), (0,)]
    assert rows(report, "progress", "count") == [(3,), (0,), (0,), (1,), (1,), (1,)]
    assert [row for row in rows(report, "timeout_slots_left", "slots left", "episodes") if row[1]] == [(7, 1), (10, 1)]
    calls = dict(rows(report, "timeout_calls", "calls a maneuver", "count"))
    assert {name for name in calls if calls[name]} == {"20 to under 40", "none applied"}


def test_each_figure_is_written_three_ways_or_skipped_with_the_reason(cli, tmp_path):
    restoration_run(tmp_path)
    done = cli("report", tmp_path, tmp_path)
    assert done.code == 0
    published = ["success", "cost", "voltage_quality", "slot_use", "progress", "timeout_slots_left", "timeout_calls"]
    for name in published:
        assert (tmp_path / f"figures/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (tmp_path / f"figures/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert list(csv.DictReader((tmp_path / f"figures/{name}.csv").read_text().splitlines()))
    assert "Skipped regret (Regret by step): no step has been weighed." in done.out
    assert not list(tmp_path.glob("figures/regret.*"))
    assert " 6/6 " in done.out  # a run named twice counts once


def test_a_run_with_nothing_scored_still_reports(cli, tmp_path):
    write_run(tmp_path, [arm(), arm("greedy", None)], lambda *_: None, tags=lambda case: {"../odd tag": str(case)})
    report = cli("report", tmp_path, "--json").json
    assert [(row["pending"], row["success (%)"]) for row in report["tables"]["success"]] == [(4, None)] * 2
    assert report["skipped"]["cost"] == "no scored episode has a known cost"
    assert (tmp_path / "figures/success_by____odd_tag.csv").exists()


def test_an_unknown_price_is_left_out_and_said_so(tmp_path):
    write_run(tmp_path, [arm(), arm(model="m2")], lambda n, case, _: outcome(WON, cost_usd=None if n and case else 1))
    (cost,) = (each for each in gather(tmp_path).tables if each.name == "cost")
    assert [row["arm"] for row in cost.rows] == ["single_agent · m1"]
    assert "single_agent · m2" in cost.note


def test_a_task_brings_its_own_rates_tables_and_flagged_cases(tmp_path, monkeypatch):
    def tables(episodes):
        yield charts.Table("own", "Own", [{"arm": episodes[0].arm, "episodes": len(episodes)}])

    analysis = TaskAnalysis(rates=[Rate("stable"), Rate("lenient", counts_flagged=False)], tables=tables)
    for module in ("report", "success"):
        monkeypatch.setattr(f"gridwright.analysis.{module}.analysis_of", lambda task: analysis)
    done = [outcome(WON, result={"stable": True, "lenient": True}), outcome(LOST), outcome(LOST), outcome(LOST)]
    write_run(
        tmp_path, [arm()], lambda _, case, repeat: done[case], tags=lambda n: {"flagged": "bad label"} if n > 1 else {}
    )
    report = gridwright.report(tmp_path)
    assert rows(report, "success", "flagged", "success (%)", "stable (%)", "lenient (%)") == [(2, 50, 25, 50)]
    assert rows(report, "flagged_cases", "case", "reason") == [("2", "bad label"), ("3", "bad label")]
    assert (tmp_path / "figures/own.csv").read_text().split("\n")[1] == "single_agent · m1,4"


@pytest.mark.parametrize(
    "chart",
    [
        charts.Bars("name", "value", "series"),
        charts.HeatMap("series", "name", "value"),
        charts.Radar("name", "value", "series"),
        charts.Custom(
            lambda figure, rows: figure.add_subplot().bar(range(len(rows)), [row["value"] or 0 for row in rows])
        ),
    ],
    ids=lambda chart: type(chart).__name__,
)
def test_a_chart_follows_its_data_and_reads_no_label_as_mathematics(chart):
    def image(values):
        cells = [(series, name) for series in ("$\\nonsense{$", "_b") for name in ("a", "漢字", "c\x1b")]
        data = [{"series": s, "name": n, "value": v} for (s, n), v in zip(cells, values, strict=True)]
        return render(charts.Table("t", "Title", data), chart)["png"]

    assert image([1, 2, 3, 4, 5, None]) != image([5, 2, 3, 4, 1, None])


def test_a_pdf_embeds_truetype_and_text_beyond_latin_is_still_drawn():
    def images(name):
        return render(charts.Table("t", "Title", [{"name": name, "value": -1}]), charts.Bars("name", "value"))

    latin, greek = images("née"), images("λ")
    assert b"/FontFile2" in latin["pdf"] and b"/Type3" not in latin["pdf"]
    assert b"LastResort" not in latin["pdf"] + greek["pdf"]  # the font of boxes, for characters that no other has
    assert greek["png"] != images("ξ")["png"]


def test_a_task_s_tables_read_each_episode_as_it_was_stored(tmp_path, monkeypatch):
    move, seen = Move(proposal={"note": "half \ud800 a pair"}, gain=0.1), []
    stored = outcome(
        LOST,
        steps=[step(1, detail="née"), step(2)],
        regret=[Regret(slot=1, measure="loadability", chosen=move, best=move)],
        failure_modes=[Finding(mode="no_effect", role="solo", slot=1, evidence="", primary=True)],
    )
    monkeypatch.setattr(gathering, "analysis_of", lambda _: TaskAnalysis(tables=lambda its: seen.extend(its) or ()))
    gather(write_run(tmp_path, [arm()], lambda *_: stored, cases=1, repeats=2))
    assert [(each.arm, each.repeat) for each in seen] == [("single_agent · m1", 1), ("single_agent · m1", 2)]
    with Store(tmp_path) as store:
        whole = next(store.episodes()).outcome
    assert {name: getattr(seen[0], name) for name in Outcome.model_fields} == dict(whole)
    assert seen[0].model_dump().items() >= whole.model_dump().items()
    assert (seen[0].steps, seen[0].failure_modes) == (stored.steps, stored.failure_modes)


@pytest.mark.parametrize(("gain", "text"), [(0.00862, "+0.0086"), (3e-6, "+3.0e-06"), (-4e-5, "-4.0e-05"), (0.0, "0")])
def test_evidence_never_rounds_a_gain_to_nothing(gain, text):
    move = Move(proposal={}, gain=gain)
    regret = Regret(slot=1, measure="loadability", chosen=move, best=move)
    assert effect(move, regret, made=True) == f"changed loadability by {text}"


def test_an_interval_of_moves_per_success_needs_five_cases_and_starts_at_one_or_above():
    def moves(counts):
        figures = [
            EpisodeFigures("a", arm(), (str(at), ""), {}, True, True, False, WON, True, spent={"moves": count})
            for at, count in enumerate(counts)
        ]
        return summary_of(figures, "a").per_success["moves"]

    assert (moves([1, 1, 1, 9]).value, moves([1, 1, 1, 9]).interval) == (3, None)
    low, high = moves([1, 1, 1, 1, 10]).interval
    assert low == 1 < 2.8 < high


def test_every_tag_gets_a_file_of_its_own_however_long_or_alike_its_name(cli, tmp_path):
    names = ["load (%)", "load ($)", "Load (%)", "я" * 150, "я" * 151]
    write_run(tmp_path, [arm()], lambda *_: WON, tags=lambda case: dict.fromkeys(names, "x"))
    assert cli("report", tmp_path).code == 0
    files = list(tmp_path.glob("figures/success_by_*.csv"))
    assert sorted(path.read_text(encoding="utf-8").split(",")[1] for path in files) == sorted(names)
    assert len({path.name.casefold() for path in files}) == len(names)


@pytest.mark.parametrize(("n_values", "is_shown"), [(50, True), (51, False)])
def test_a_tag_with_very_many_values_keeps_its_table_and_is_not_drawn_or_printed(tmp_path, n_values, is_shown):
    write_run(tmp_path, [arm()], lambda *_: WON, cases=n_values, tags=lambda case: {"seed": str(case)})
    (table,) = (each for each in gather(tmp_path).tables if each.name == "success_by_seed")
    assert (len(table.rows), bool(table.chart), table.printed) == (n_values, is_shown, is_shown)


@pytest.mark.filterwarnings("error:constrained_layout not applied")
@pytest.mark.parametrize("length", [100, 240, 5000])
def test_a_heat_map_makes_room_for_long_slanted_labels(length):
    data = [{"arm": "a", "tag": name, "value": 1} for name in [*"abcdefgh", "a" * length]]
    assert render(charts.Table("t", "Title", data), charts.HeatMap("arm", "tag", "value"))["png"].startswith(b"\x89PNG")
