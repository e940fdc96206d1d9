"""Where restoration episodes were lost, and the one ranking that they are weighed by."""

import asyncio
import json

import pytest

import gridwright
from gridwright.grid import solvers
from gridwright.grid.loadability import LEADERS, find_nose, rank_by_loadability
from gridwright.sweep.workers import Workers
from gridwright.tasks.restore.corpus import open_corpus
from gridwright.tasks.restore.search import legal_now
from gridwright.tasks.restore.task import load
from support import published
from support.plain_pandapower import is_feasible, is_secure, solved_by_pandapower
from support.scripted import calls, plan, play, propose, shipped

SECURE = "pegase89-secure"


def cause(episode):
    (primary,) = [each for each in episode["failure_modes"] if each["primary"]]
    return primary


def rescued(episode):
    """The episode's moves up to its cause, and then the plan that the cause names."""
    primary = cause(episode)
    return [step["proposal"] for step in episode["steps"][: primary["slot"] - 1]] + primary["plan"]


def played_by(graph, out, data, cases, **settings):
    gridwright.run("quickstart", graphs=[graph], data=data, cases=cases, out=out, **settings)
    return list(gridwright.export(out))


def test_greedy_with_no_regret_is_told_which_move_lost_and_what_would_have_won(tmp_path):
    (episode,) = played_by("greedy", tmp_path, SECURE, ["G0002"])
    assert not episode["success"]
    assert [each["regret"] for each in episode["regret"]] == pytest.approx([0] * 10, abs=1e-7)
    assert [each["mode"] for each in episode["failure_modes"]] == ["lost_solution"]
    assert "this plan would have won: tap" in cause(episode)["evidence"]
    assert len(moves := rescued(episode)) <= 10
    assert is_secure(solved_by_pandapower(SECURE, "G0002", moves))
    assert gridwright.score({"scenario_id": "G0002", "maneuvers": moves}, data=SECURE)["success"]
    # Every move that the witness shares with greedy kept it in reach.
    witness = [move.model_dump() for move in open_corpus(SECURE).scenarios["G0002"].witness]
    assert cause(episode)["slot"] >= next(s["slot"] for s in episode["steps"] if s["proposal"] not in witness)


def test_the_cause_is_the_idle_move_that_used_up_the_last_spare_slot(tmp_path):
    # Two or three moves solve this scenario, so the first seven idle ones lose nothing.
    case, _ = shipped("SEQUENTIAL")
    episode, _ = play(tmp_path, "chatbot", [plan(*idle_moves(case)[:10])], case=case)
    assert cause(episode)["slot"] >= 8
    assert (len(rescued(episode)), cause(episode)["turns"]) == (10, [0])
    assert cause(episode)["mode"] in ("no_effect", "far_from_weak_area")
    assert is_feasible(solved_by_pandapower("ieee118", case, rescued(episode)))


def idle_moves(case):
    """Moves of different generators that change loadability least."""

    async def sensitivities():
        return await (await load("ieee118", {}).begin(case, Workers())).state.sensitivities()

    gains = asyncio.run(sensitivities())
    least = sorted((move for move in gains if move.type == "GEN_V_SETPOINT"), key=lambda move: abs(gains[move]))
    return list({move.device_id: move.model_dump() for move in least}.values())


def test_an_idle_move_is_no_fault_in_a_success(tmp_path):
    case, witness = shipped("SEQUENTIAL")
    episode, _ = play(tmp_path, "chatbot", [plan(idle_moves(case)[0], *witness)], case=case)
    assert episode["regret"][0]["regret"] > 0
    assert (episode["success"], episode["failure_modes"], episode["search"]) == (True, [], None)


@pytest.mark.slow
def test_nobody_is_blamed_where_no_plan_is_found_from_the_start(tmp_path):
    case, _ = shipped("DEEP")  # its grid solves near 0.65 pu, far below what ten moves could lift into the band
    (episode,) = played_by("random", tmp_path, "ieee118", [case], goal="secure")
    (finding,) = episode["failure_modes"]
    assert (episode["primary_cause"], finding["role"], finding["turns"]) == ("no_plan_found", None, [])
    assert "was found" in finding["evidence"] and "impossible" not in finding["evidence"]


@pytest.mark.slow
def test_a_witness_that_is_not_stable_is_no_plan_under_the_stable_goal(tmp_path):
    folder = published.folder("ieee118")
    lucky = [each for each in published.expected("ieee118") if not each["stable"]]
    case = min(lucky, key=lambda each: each["loadability"])["scenario_id"]
    (episode,) = played_by("greedy", tmp_path, folder, [case], goal="stable")
    assert [(each["mode"], each["role"]) for each in episode["failure_modes"]] == [("no_plan_found", None)]


@pytest.mark.slow
def test_greedy_the_ranker_and_regret_agree_on_a_move_that_solves_beyond_a_gap(tmp_path):
    (greedy,) = played_by("greedy", tmp_path / "greedy", SECURE, ["G0001"])
    before = [step["proposal"] for step in greedy["steps"][:4]]
    replies = [*map(propose, before), calls(("rank_maneuvers", {})), "I give up."]
    episode, model = play(tmp_path / "ranker", "single_agent", replies, case="G0001", data=SECURE)
    top = json.loads(model.requests[5][0][-1].text)["ranked"][0]
    tap_34 = {"type": "TAP_ADJUSTMENT", "device_id": 34, "new_value": -2}
    assert top["maneuver"] == greedy["steps"][4]["proposal"] == episode["regret"][4]["best"]["proposal"] == tap_34
    assert solved_by_pandapower(SECURE, "G0001", [*before, tap_34], load_scale=top["loadability"] - 1e-4)


@pytest.mark.parametrize("corpus", ["ieee118", SECURE])
def test_dropping_leaders_early_picks_what_searching_each_to_the_end_picks(corpus):
    for scenario in list(open_corpus(corpus).scenarios.values())[:4]:
        power_flow, changes = solvers.fast_power_flow_of(scenario.grid), legal_now(scenario.grid)
        raced, whole = (rank_by_loadability(power_flow, find_nose(power_flow), changes, n) for n in (None, LEADERS))
        assert raced[0] == whole[0]
