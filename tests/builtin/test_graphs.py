import pytest

import gridwright
from support.plain_pandapower import is_secure, solved_by_pandapower
from support.scripted import ILLEGAL, Scripted, calls, outcomes, plan, play, propose, shipped

(SOLVES,) = shipped("DIRECT")[1]
DEEP, WITNESS = shipped("DEEP")
COMMIT = calls(("decide", {"decision": "COMMIT"}))
REVISE = calls(("decide", {"decision": "REVISE", "guidance": "look nearer the weak bus"}))


def roles(episode):
    return [turn["role"] for turn in episode["turns"]]


def test_the_chatbot_sees_only_the_card_and_its_plan_stops_at_success(tmp_path):
    episode, model = play(tmp_path, "chatbot", [plan(*WITNESS, ILLEGAL)], case=DEEP)
    assert outcomes(episode) == ["STILL_DIVERGED"] * (len(WITNESS) - 1) + ["APPLIED_CONVERGED"]
    ((messages, tools),) = model.requests
    assert (tools, episode["tools"]) == ([], None)
    assert "# Diagnosis" not in messages[0].text + messages[1].text


def test_the_chatbot_gets_one_reprompt(tmp_path):
    assert play(tmp_path / "a", "chatbot", ["Hmm.", plan(SOLVES)])[0]["status"] == "SUCCESS"
    episode, model = play(tmp_path / "b", "chatbot", ["Hmm.", "Well.", plan(SOLVES)])
    assert (episode["status"], len(model.requests)) == ("BUDGET_EXHAUSTED", 2)


def test_the_single_agent_starts_each_slot_afresh_behind_an_unchanged_prefix(tmp_path):
    episode, model = play(tmp_path, "single_agent", [propose(move) for move in WITNESS], case=DEEP)
    assert episode["status"] == "SUCCESS"
    assert {len(messages) for messages, _ in model.requests} == {2}
    assert len({messages[0].text for messages, _ in model.requests}) == 1
    assert f" {WITNESS[0]['device_id']}={WITNESS[0]['new_value']:.12g}" in model.requests[1][0][1].text
    assert "STILL_DIVERGED, loadability 0." in model.requests[1][0][1].text


def test_the_team_commits_the_executors_proposal_not_the_analysts(tmp_path):
    episode, model = play(tmp_path, "analyst_executor", [propose(ILLEGAL, "assess"), propose(SOLVES), COMMIT])
    assert (episode["status"], roles(episode)) == ("SUCCESS", ["analyst", "executor", "orchestrator"])
    assert [len(tools) for _, tools in model.requests] == [1, 7, 1]
    review = "".join(message.text for message in model.requests[2][0])
    assert '"reaches_goal":true' in review
    assert "Scenario Card" not in review


def test_the_team_has_one_revision_and_then_commits_regardless(tmp_path):
    slot = [propose(WITNESS[0], "assess"), propose(WITNESS[0]), REVISE, propose(WITNESS[0])]
    episode, model = play(tmp_path, "analyst_executor", [*slot, "I give up."], case=DEEP)
    assert roles(episode)[:5] == ["analyst", "executor", "orchestrator", "executor", "analyst"]
    assert "look nearer the weak bus" in model.requests[3][0][1].text
    assert (episode["steps"][0]["outcome"], episode["steps"][0]["ruled_out"]) == ("INVALID_ACTION", True)


def test_each_role_can_have_its_own_model(tmp_path):
    analyst = Scripted(replies=[propose(ILLEGAL, "assess")])
    model = {"name": "builtin:follower", "roles": {"analyst": "test:analyst"}}
    settings = {"graphs": ["analyst_executor"], "models": [model], "cases": [shipped("DIRECT")[0]]}
    (arm,) = gridwright.run("quickstart", out=tmp_path, chat_models={"test:analyst": analyst}, **settings).arms
    assert (arm.successes, len(analyst.requests)) == (1, 1)
    assert (arm.arm.model, arm.arm.no_llm) == ("test:analyst+builtin:follower", False)


def test_random_is_seeded_by_campaign_case_and_repeat(tmp_path):
    def draws(name, **overrides):
        settings = {"graphs": ["random"], "cases": [DEEP], "repeats": 2, "options": {"slots": 1}}
        gridwright.run("quickstart", out=tmp_path / name, **settings, **overrides)
        return [[step["proposal"] for step in each["steps"]] for each in gridwright.export(tmp_path / name)]

    first = draws("a")
    assert first == draws("b") != draws("c", seed=1)
    assert first[0] != first[1]


def test_greedy_mends_voltages_once_the_grid_solves(tmp_path):
    case, _ = shipped("DIRECT", "pegase89")
    episode, _ = play(tmp_path, "greedy", [], data="pegase89", case=case, goal="secure")
    assert outcomes(episode)[0] == "SOLVED_INFEASIBLE"
    assert episode["min_vm_pu"] > episode["steps"][0]["measures"]["min_vm_pu"] + 0.01
    assert "STILL_DIVERGED" not in outcomes(episode)


@pytest.mark.slow
def test_beam_wins_where_greedy_loses(tmp_path):
    gridwright.run("quickstart", graphs=["greedy", "beam"], data="pegase89-secure", cases=["G0004"], out=tmp_path)
    episodes = {each["graph"]: each for each in gridwright.export(tmp_path)}
    assert (episodes["greedy"]["success"], episodes["beam"]["success"]) == (False, True)
    moves = [step["proposal"] for step in episodes["beam"]["steps"]]
    assert is_secure(solved_by_pandapower("pegase89-secure", "G0004", moves))
    # It left greedy's path and won, which is no fault.
    assert any(each["regret"] > 0 for each in episodes["beam"]["regret"])
    assert episodes["beam"]["failure_modes"] == []


def test_only_the_published_ranker_tells_a_model_to_take_its_first_entry(tmp_path):
    def request(tools):
        _, model = play(tmp_path / tools, "single_agent", [propose(SOLVES)], tools=[tools])
        return str(model.requests[0])

    assert "take its first entry" in request("sampled_ranker")
    assert "first entry" not in request("ranker")
