"""A task in one file of the workspace, from the least that it needs to one with candidates."""

import json
import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gridwright
from gridwright.workspace.file_task import FileAttempt
from gridwright.workspace.task_functions import plain
from support.scripted import Scripted, calls

HEAD = """\
from pydantic import BaseModel
from gridwright import Check, SimpleTask, Verdict

class Answer(BaseModel):
    mw: int

CASES = {"a": {"load": 3, "label": 7001, "tags": {"size": "tiny9"}}, "b": {"load": 4, "label": 7002}}
"""
LEAST = f"""{HEAD}
def verdict(case, answer):
    return answer.mw == case["label"]

task = SimpleTask(CASES, Answer, "The load is {{{{ load }}}} MW.", verdict)
"""
# Reach the target in three steps of 1, 4 or 5 without passing it. From 8, the largest step leads nowhere.
STEPS = f"""{HEAD}
def left(case, applied):
    return case["target"] - sum(each.mw for each in applied)

def verdict(case, step, applied):
    gap = left(case, [*applied, step])
    return Verdict("SHORT" if gap else "THERE", gap == 0, applied=True, measures={{"gap_mw": gap}})

task = SimpleTask(
    lambda targets=(8, 10): {{each: {{"target": each}} for each in targets}},
    Answer,
    lambda case: f"Reach {{case['target']}}.",
    verdict,
    slots=3,
    state=lambda case, applied: f"{{left(case, applied)}} to go.",
    check=lambda case, step, applied: None if step.mw in (1, 4, 5) and step.mw <= left(case, applied) else "too far",
    candidates=lambda case, applied: [{{"mw": mw}} for mw in (1, 4, 5) if mw <= left(case, applied)],
    score=lambda case, applied: -left(case, applied),
)
"""


def run(replies=(), *, graphs=("chatbot",), out="runs/results/mine", **settings):
    model = Scripted(replies=list(replies))
    campaign = gridwright.Campaign(**{"task": "mine", "graphs": graphs, "models": ["test:scripted"]} | settings)
    gridwright.run(campaign, out=out, chat_models={"test:scripted": model})
    return list(gridwright.export(out, replaced=False)), model


def test_the_least_task_runs_and_is_listed_reported_verified_and_scored(workspace, cli, monkeypatch, tmp_path):
    workspace("tasks/mine.py", LEAST)
    episodes, model = run(['First {"mw": 1}, no: {"mw": 7001}'], graphs=["chatbot", "oracle"])
    assert {(each["graph"], each["case"]): each["success"] for each in episodes} == {
        ("chatbot", "a"): True,
        ("chatbot", "b"): False,
        ("oracle", "a"): True,
        ("oracle", "b"): True,
    }
    assert any("The load is 3 MW." in messages[0].text for messages, _ in model.requests)
    assert "mine" in cli("list", "--json").json["tasks"]
    assert cli("report", "mine").code == cli("verify", "mine", "--task", "mine").code == 0
    attempt = workspace("attempt.json", json.dumps({"case": "b", "proposals": [{"mw": 7002}]}))
    assert cli("score", attempt, "--task", "mine", "--json").json["success"]
    monkeypatch.chdir(tmp_path / "runs")
    assert gridwright.verify(tmp_path / "runs/results/mine").checked == 4


def test_no_label_or_tag_reaches_a_prompt_a_tool_or_a_function_that_speaks_to_agents(workspace):
    parts = "say, verdict, rules=say, state=say, check=lambda case, answer: Check(True, say(case)))"
    text = LEAST.replace('"The load is {{ load }} MW.", verdict)', parts)
    workspace("tasks/mine.py", f"say = lambda case: str(case)\n{text}")
    workspace(
        "tools/pry.py",
        '''
        from gridwright import ToolSet, tool

        def make(board):
            @tool
            async def pry() -> str:
                """Shows all that the state holds."""
                return f"{board.state.case} {await board.check(board.state.proposal_type(mw=1))} {board.state}"
            return [pry]

        tools = ToolSet(make)
        ''',
    )
    replies = [calls(("pry", {})), calls(("propose", {"proposal": {"mw": 1}}))]
    _, model = run(replies, graphs=["single_agent"], tools=["pry"], limit=1)
    seen = " ".join(message.text for message in model.requests[-1][0])
    assert seen.count("{'load': 3}") >= 5
    assert "7001" not in seen and "tiny9" not in seen


def test_an_edited_verdict_replaces_the_arm_and_buys_no_reply_again(workspace):
    workspace("tasks/mine.py", LEAST)
    before, _ = run(['{"mw": 7002}'])
    workspace("tasks/mine.py", LEAST + "# a comment is no edit\n")
    assert [each["id"] for each in run()[0]] == [each["id"] for each in before]
    workspace("tasks/mine.py", LEAST.replace("==", ">="))
    assert not gridwright.verify("runs/results/mine").ok
    after, model = run()
    assert [[each["success"] for each in found] for found in (before, after)] == [[False, True], [True, True]]
    assert model.requests == []


def test_a_file_that_a_case_names_is_part_of_the_case(workspace, tmp_path):
    reading = LEAST.replace('case["label"]', 'int(open(case["path"]).read())')
    workspace("tasks/mine.py", reading.replace('"load": 3', f'"load": 3, "path": {str(tmp_path)!r} + "/a" + ".txt"'))
    for right, success in ((5, True), (6, False)):
        workspace("a.txt", str(right))
        assert [each["success"] for each in run(['{"mw": 5}'], limit=1)[0]][-1] == success


def test_a_slow_verdict_holds_up_no_other_episode(workspace, tmp_path):
    """Case a's verdict returns only once the other case's graph has seen it at work."""
    waiting = f"""
        import os, time
        deadline = time.time() + 20
        while answer.mw == 5 and not os.path.isdir({str(tmp_path / "asked")!r}) and time.time() < deadline:
            os.makedirs({str(tmp_path / "judging")!r}, exist_ok=True)
            time.sleep(0.01)
        return answer.mw == 5 and time.time() < deadline"""
    body = textwrap.indent(textwrap.dedent(waiting), "    ")
    workspace("tasks/mine.py", LEAST.replace('\n    return answer.mw == case["label"]', body))
    workspace(
        "graphs/patient.py",
        f"""
        import asyncio, os
        from gridwright import Graph, Submission

        async def play(episode):
            while episode.case == "b" and not os.path.isdir({str(tmp_path / "judging")!r}):
                await asyncio.sleep(0.01)
            if episode.case == "b":
                os.mkdir({str(tmp_path / "asked")!r})
            await episode.submit(Submission([{{"mw": 5 * episode.repeat}}], "agent"))  # 0 in the trial episode

        patient = Graph.of(play)
        """,
    )
    assert [each["success"] for each in run(graphs=["patient"])[0]] == [True, True]


def test_candidates_bring_the_baselines_regret_and_causes(workspace):
    workspace("tasks/mine.py", STEPS)
    episodes, _ = run(graphs=["greedy", "beam", "random", "single_agent"], models=["builtin:follower"])
    played = {(each["graph"], each["case"]): each for each in episodes}
    steps = {key: [step["proposal"]["mw"] for step in each["steps"]] for key, each in played.items()}
    assert (steps["greedy", "8"], steps["greedy", "10"], steps["beam", "8"]) == ([5, 1, 1], [5, 5], [4, 4])
    assert steps["single_agent", "8"] == [1, 1, 1]  # the follower takes the first that is listed
    assert all(step["outcome"] != "INVALID_ACTION" for step in played["random", "8"]["steps"])
    lost = played["greedy", "8"]
    assert (lost["primary_cause"], lost["search"]["plan"], lost["gap_mw"]) == ("lost_solution", [{"mw": 4}] * 2, 1)
    assert played["single_agent", "8"]["regret"][0]["regret"] == 5 - 1


def test_options_reach_the_cases_and_set_the_slots(workspace):
    workspace("tasks/mine.py", STEPS)
    (episode,), _ = run(graphs=["greedy"], options={"targets": [8], "slots": 4})
    assert (episode["case"], episode["success"], len(episode["steps"])) == ("8", True, 4)
    with pytest.raises(gridwright.InputError, match=r"unknown key 'target'.*targets"):
        run(options={"target": [8]})
    with pytest.raises(gridwright.InputError, match="takes no data"):
        run(data="ieee118")


def test_cases_may_be_read_from_the_campaigns_data(workspace, monkeypatch, tmp_path):
    reading = LEAST.replace("(CASES,", "(lambda data: json.loads(pathlib.Path(data).read_text()),")
    workspace("tasks/mine.py", "import json, pathlib\n" + reading)
    workspace("cases.json", json.dumps({"z": {"load": 1, "label": 2}}))
    with pytest.raises(gridwright.InputError, match="needs data"):
        run()
    assert [each["success"] for each in run(['{"mw": 2}'], data="cases.json")[0]] == [True]
    monkeypatch.chdir(tmp_path / "runs")
    assert gridwright.verify("results/mine").ok


def test_a_workspace_template_replaces_the_default(workspace):
    workspace("tasks/mine.py", LEAST)
    workspace("prompts/mine/brief.j2", "Serve {{ state.case.load }} MW.")
    assert "Serve 3 MW." in run(["?"], limit=1)[1].requests[0][0][0].text


@pytest.mark.parametrize(
    ("line", "detail"),
    [
        ('raise ValueError("no such unit")', "no such unit"),
        ('{}[case["label"]]', "it could not be judged (KeyError)"),
    ],
)
def test_a_proposal_that_makes_the_verdict_raise_is_scored_as_illegal(workspace, line, detail):
    workspace("tasks/mine.py", LEAST.replace("    return", f"    if answer.mw < 0: {line}\n    return"))
    (episode,), _ = run(['{"mw": -1}'], limit=1)
    assert (episode["status"], episode["primary_cause"]) == ("BUDGET_EXHAUSTED", "illegal_action")
    assert episode["steps"][0]["detail"] == detail


def test_a_field_that_the_model_left_empty_does_not_take_its_episode_out_of_the_score(workspace):
    workspace("tasks/mine.py", LEAST.replace("mw: int", "mw: int | None = None").replace("==", ">="))
    assert run(['{"mw": null}'], limit=1)[0][0]["primary_cause"] == "illegal_action"


def test_a_file_as_people_write_and_save_it(workspace, capfd):
    text = "from __future__ import annotations\nimport dataclasses\n" + LEAST.replace("7001", "Label(7001)")
    text = text.replace("CASES =", "@dataclasses.dataclass\nclass Label:\n    mw: int\n\nCASES =")
    text = text.replace('return answer.mw == case["label"]', 'print("é"); return answer.mw == case.pop("label").mw')
    workspace("tasks/mine.py", "").write_text(text + 'if __name__ == "__main__": 1 / 0', "utf-8-sig", newline="\r\n")
    workspace("tasks/._mine.py", "junk")
    assert [each["success"] for each in run(['{"mw": 7001}'], limit=1, repeats=2)[0]] == [True, True]
    assert capfd.readouterr().out == ""


def test_a_fault_of_the_machine_in_a_verdict_is_not_scored(workspace):
    workspace("tasks/mine.py", LEAST.replace("    return", "    if answer.mw < 0: open('/no/such/grid')\n    return"))
    assert run(['{"mw": -1}'], limit=1)[0][0]["status"] == "HARNESS_ERROR"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("def verdict(case, answer):", "def verdict(case, answer)", "line 9: SyntaxError"),
        ("answer.mw ==", "anser.mw ==", "line 10: NameError"),
        ("answer.mw ==", "answer.kw ==", "line 10: AttributeError"),
        ('case["label"]\n', 'case["lable"]\n', "line 10: KeyError"),
        ("    return answer", "    answer", "line 9: verdict gave None"),
        ('== case["label"]', '== case["label"], "why"', r"line 9: verdict gave \(True, 'why'\)"),
        ("(case, answer)", "(answer)", "line 10: NameError"),
        ("(case, answer)", "(case, answer, grid)", r"line 9: verdict must .* verdict\(case, proposal\)"),
        ("def verdict", "async def verdict", "line 9: verdict must be a plain function"),
        ("{{ load }}", "{{ label }}", "line 12: UndefinedError: 'label' is undefined"),
        ("{{ load }}", "{{ load", "line 12: TemplateSyntaxError"),
        ('"load": 4', '"lode": 4', "line 12: UndefinedError: 'load' is undefined"),
        ('"load": 4', '"load": object()', "line 12: case b must hold only plain data"),
        ('"b":', r'"b\udce9":', r"line 12: case 'b\\udce9' must have valid Unicode"),
        ('"size":', r'"s\udce9":', "line 12: case 'a' must have valid Unicode"),
        ("(CASES, Answer", "([], Answer", "line 12: cases must be a dict"),
        ("(CASES, Answer", "(CASES, dict", "line 12: proposal must be a class"),
        ("verdict)\n", "verdict, slots=0)\n", "line 12: slots must be"),
        ("verdict)\n", "verdict, candidates=lambda case: [{'kw': 1}])\n", "line 12: ValidationError"),
        ("task = SimpleTask", "task = print", "defines 0 of gridwright.SimpleTask"),
    ],
)
def test_a_broken_task_is_refused_with_its_file_and_line_before_any_spend(workspace, tmp_path, old, new, message):
    assert old in LEAST
    workspace("tasks/mine.py", LEAST.replace(old, new))
    with pytest.raises(gridwright.InputError, match=rf"mine\.py[,:] {message}"):
        run([AssertionError("the model was called")])
    assert not (tmp_path / "runs").exists()


def test_the_follower_is_refused_without_candidates(workspace):
    workspace("tasks/mine.py", LEAST)
    with pytest.raises(gridwright.InputError, match="`candidates` to its"):
        run(models=["builtin:follower"])


@given(st.dictionaries(st.integers() | st.text(), st.lists(st.floats(allow_nan=False)), max_size=4))
def test_a_case_is_the_same_with_arrays_as_with_lists(case):
    expected = {str(key): values for key, values in case.items()}
    assert plain({key: np.array(values) for key, values in case.items()}) == expected


def test_reviewing_a_long_episode_judges_a_few_moves_for_each_slot(workspace, monkeypatch):
    workspace("tasks/mine.py", STEPS)
    submit, submitted = FileAttempt.submit, []

    async def counting(attempt, proposal):
        submitted.append(proposal)
        return await submit(attempt, proposal)

    monkeypatch.setattr(FileAttempt, "submit", counting)
    slots = 40  # the follower adds 1 each time, so it can still reach 60 until 5 slots are left
    (episode,), _ = run(graphs=["single_agent"], models=["builtin:follower"], options={"targets": [60], "slots": slots})
    assert [each["regret"] for each in episode["regret"]] == [4] * slots
    assert episode["search"] == {"slot": 36, "plan": [{"mw": 5}] * 5}
    assert len(submitted) < 15 * slots
