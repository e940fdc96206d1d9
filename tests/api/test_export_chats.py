"""`export-chats` on a run. What the server was sent is the reference for what a chat must hold."""

import json
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest

import gridwright
from gridwright.episode.as_chats import chats_of
from gridwright.errors import InputError
from gridwright.finetuning.chats import read_chats
from gridwright.tasks.protocol import FLAGGED, Case, Verdict
from gridwright.tasks.restore.corpus import open_corpus
from support import stock, toy, wire
from support.hosted import hosting
from support.needs import ROOT
from support.scripted import ILLEGAL, Scripted, plan
from support.wire import Call, Reply

pytestmark = pytest.mark.usefixtures("workspace")
PEEK = Reply(Call("peek", {}), text="Let me look.")


class Refusing(toy.Attempt):
    async def submit(self, proposal):
        return await super().submit(proposal) if proposal.number >= 0 else Verdict("INVALID_ACTION")


class Picky(toy.Toy):
    """The toy task, which refuses a negative number."""

    async def begin(self, case_id, compute):
        return Refusing(case_id, (await super().begin(case_id, compute)).compute)


def case_of(request):
    return re.search(rb"Case (\d+)", request.content)[1].decode()


def propose(number, tool="propose"):
    return Reply(Call(tool, {"proposal": {"number": number}}))


def right(request, tool="propose"):
    return propose(toy.number_of(case_of(request)), tool)


def teach(*replies, task=None, out="run", **settings):
    """Runs two cases, in each of which the model gives these replies in turn. Returns the requests."""
    counts = {}

    def script(request):
        if b"You are the orchestrator" in request.content:  # it is not told the case
            return Reply(Call("decide", {"decision": "COMMIT"}))
        at = counts[case_of(request)] = counts.get(case_of(request), -1) + 1
        reply = replies[min(at, len(replies) - 1)]
        return reply(request) if callable(reply) else reply

    with hosting(wire.Vllm(), script) as host:
        toy.sweep(host.entry, out, task or Picky(), **{"limit": 2, "outage_s": 0.05} | settings)
    return host.requests


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def exported(run="run", out="chats", **options):
    gridwright.export_chats(run, out, **options)
    read_chats(Path(out))
    return lines(f"{out}/train.jsonl") + lines(f"{out}/held_out.jsonl")


def chats_in_run(run):
    """Of a run with too few cases for a split."""
    won = [gridwright.show(run, each.id) for each in gridwright.episodes(run) if each.outcome.success]
    return [chat.model_dump(exclude_none=True) for it in won for chat in chats_of(it.episode.outcome, it.spans, {})]


def of_case(chats, case="1"):
    return [chat for chat in chats if chat["origin"]["case"] == case]


def replies(chat):
    """Each of the assistant's messages: what it called or said, and whether it is learnt."""
    said = [message for message in chat["messages"] if message["role"] == "assistant"]
    return [
        (each["tool_calls"][0]["function"] if "tool_calls" in each else each["content"], "weight" not in each)
        for each in said
    ]


def proposed(number, tool="propose"):
    return {"name": tool, "arguments": {"proposal": {"number": number}}}


def essence(message):
    calls = [(call["id"], *call["function"].values()) for call in message.get("tool_calls", ())]
    calls = [(at, name, json.loads(given) if isinstance(given, str) else given) for at, name, given in calls]
    return message["role"], message["content"] or "", calls, message.get("tool_call_id")


def test_a_chat_is_the_last_request_as_the_server_got_it_and_the_answer():
    twins = Reply(Call("peek", {}, "same"), Call("peek", "17", "same"), Call("no such", {}))
    (task := Picky()).slots = 1
    requests = teach(twins, Reply(text="Hmm."), PEEK, right, task=task, limits={"tool_calls": 4})
    (chat,), last = of_case(exported()), [each.body for each in requests if case_of(each) == "1"][-1]
    assert list(map(essence, chat["messages"][:-1])) == list(map(essence, last["messages"]))
    assert "no tool calls left" in chat["messages"][-2]["content"] and chat["messages"][-2]["name"] == "peek"
    assert chat["tools"] == last["tools"]
    peek = {"name": "peek", "arguments": {}}
    assert replies(chat) == [(peek, False), ("Hmm.", False), (peek, True), (proposed(1), True)]
    assert "thought" not in json.dumps(chat)


def test_a_refused_proposal_is_not_taught_but_the_turn_that_mends_it_is():
    teach(propose(-1), right)
    (chat,) = of_case(exported())
    assert replies(chat) == [(proposed(1), True)] and "INVALID_ACTION" in chat["messages"][1]["content"]


def test_an_agents_one_conversation_keeps_its_refused_proposal_as_context(workspace):
    workspace("graphs/stock.py", stock.SOURCE)
    teach(propose(-1), propose("x"), PEEK, right, graphs=["stock"])
    (chat,) = of_case(exported())
    assert [is_learnt for _, is_learnt in replies(chat)] == [False, False, True, True]


def test_each_role_has_its_own_chats_and_an_overruled_one_has_none():
    teach(propose(0, "assess"), PEEK, right, graphs=["analyst_executor"])
    chats = exported()
    assert [chat["origin"]["role"] for chat in of_case(chats, "0")] == ["analyst", "executor", "orchestrator"]
    assert [chat["origin"]["role"] for chat in of_case(chats, "1")] == ["executor", "orchestrator"]
    assert [[tool["function"]["name"] for tool in chat["tools"]] for chat in of_case(chats)] == [
        ["peek", "propose"],
        ["decide"],
    ]
    assert [chat["origin"]["role"] for chat in exported(out="one", roles="executor")] == ["executor"] * 2


@pytest.mark.slow
def test_a_plan_is_taught_only_if_all_of_it_was_played_and_accepted():
    async def second_plan(episode):
        await episode.ask("chatbot")
        await episode.submit(await episode.ask("chatbot"))

    scenario = next(each for each in open_corpus("ieee118").scenarios.values() if len(each.witness) > 1)
    moves = [each.model_dump() for each in scenario.witness]

    def taught(out, graphs, *plans):
        model = {"test:m": Scripted(replies=list(plans))}
        result = gridwright.run(graphs=graphs, models="test:m", chat_models=model, cases=[scenario.id], out=out)
        assert result.arms[0].successes == 1
        return [text for chat in chats_in_run(out) for text, is_learnt in replies(chat) if is_learnt]

    assert taught("a", "chatbot", plan(ILLEGAL, *moves)) == []
    graphs = {"second": gridwright.Graph.of(second_plan, roles=["chatbot"])}
    assert taught("b", graphs, plan(moves[0], ILLEGAL), plan(*moves)) == [plan(*moves)]


def test_an_outvoted_proposal_is_left_out_and_copies_are_written_once():
    teach(propose(7), right, graphs=["vote"], repeats=2)
    assert [replies(chat) for chat in of_case(exported())] == [[(proposed(1), True)]]


def test_the_split_keeps_clusters_whole_and_does_not_depend_on_who_succeeded():
    task = Picky()
    task.cases = [Case(str(n), "", {"cluster": str(n % 10)} | ({FLAGGED: "x"} if n == 0 else {})) for n in range(20)]
    teach(right, task=task, limit=20)
    teach(propose(0), task=task, limit=20, out="weak")
    for seed in range(3):
        made = gridwright.export_chats("run", f"all{seed}", held_out=0.4, seed=seed)
        train, held = ({each.origin["case"] for each in side} for side in read_chats(made.folder))
        assert train | held == {str(n) for n in range(1, 20)} and held == set(made.held_out_cases) - {"0"}
        assert len(made.held_out_cases) == 8 and {case[-1] for case in train}.isdisjoint(case[-1] for case in held)
    assert gridwright.export_chats("weak", "few", held_out=0.4, seed=2).held_out_cases == made.held_out_cases
    assert {chat["origin"]["case"] for chat in exported("weak")} == {"3", "6", "9", "12", "15", "18"}


def test_episodes_that_an_edit_replaced_are_left_out(workspace):
    teach(PEEK, right)
    workspace("prompts/toy/rules.j2", "Find the number.")
    teach(right)
    chats = exported()
    assert len(chats) == 2 and all(chat["messages"][0]["content"].startswith("Find") for chat in chats)


def test_a_secret_that_a_tool_showed_the_model_is_hidden(monkeypatch):
    monkeypatch.setenv("GRID_API_KEY", secret := "a-long-private-value")
    with mock.patch.object(Refusing, "check", mock.AsyncMock(return_value=gridwright.Check(True, f"key {secret}"))):
        teach(PEEK, Reply(Call("propose", {"proposal": {"number": 1}, "rationale": secret})), right)
    text = json.dumps(exported())
    assert secret not in text and "key [redacted]" in text


def test_episodes_are_selected_by_graph_and_axis(cli):
    def either(request):
        return right(request) if "tools" in request.body else Reply(text=f'{{"number": {case_of(request)}}}')

    teach(either, graphs=["chatbot", "single_agent"], sweep={"limits.tool_calls": [2, 3]})
    assert len(exported()) == 6
    assert all("tools" not in chat for chat in exported(out="plain", graphs=["chatbot"]))
    done = cli("export-chats", "run", "--out", "three", "--where", "limits.tool_calls=3", "--json")
    assert (done.json["train"], done.json["held_out"]) == (1, 1)
    assert "up to 3 tool calls" in lines("three/train.jsonl")[0]["messages"][0]["content"]
    for options, cause in [
        (["--graph", "chatbo"], "Did you mean 'chatbot'?"),
        (["--role", "critic"], "no episode has the role 'critic'"),
        (["--where", "levle=1"], "no 'levle' to select by"),
        (["--where", "case"], "KEY=VALUE"),
        (["--where", "case=1"], "two different cases, and only one"),
        (["--prompts", "zero_shot"], "for a corpus"),
    ]:
        done = cli("export-chats", "run", "--out", "none", *options)
        assert done.code == 2 and cause in done.err and not Path("none").exists()
    assert "is in use" in cli("export-chats", "run", "--out", "run").err
    assert "no such run or corpus" in cli("export-chats", "nowhere", "--out", "none").err
    assert "is a corpus" in cli("export-chats", "opf120", "--out", "none", "--graph", "chatbot").err


def test_a_run_with_no_success_is_refused():
    teach(propose(7))
    with pytest.raises(InputError, match="nothing to learn"):
        exported()


def test_a_rules_episodes_are_exported_only_by_name_and_survive_a_rescore(caplog):
    settings = {"graphs": ["single_agent", "oracle"], "models": ["builtin:follower"], "tools": ["three_bus_solver"]}
    gridwright.run(gridwright.Campaign(task="three_bus", limit=3, **settings), out="run")
    with pytest.raises(InputError, match="give --model builtin:follower"):
        exported()
    chats = exported(models="builtin:follower")
    assert [len(replies(chat)) for chat in chats] == [2, 2, 2] and "only on the held-out cases" in caplog.text
    gridwright.rescore("run", out="again")
    again = exported("again", "same", models="builtin:follower")
    assert [chat["messages"] for chat in again] == [chat["messages"] for chat in chats]


def test_a_fork_teaches_the_slots_that_it_kept_and_those_that_it_played():
    teach(propose(7))
    failed = next(each["id"] for each in gridwright.export("run") if each["case"] == "1")
    with hosting(wire.Vllm(), right) as host, mock.patch("gridwright.sweep.plan.load_task", return_value=Picky()):
        gridwright.fork("run", failed, at=2, out="fork", model=host.entry, graph="vote")
    assert [replies(chat) for chat in chats_in_run("fork")] == [[(proposed(7), True)]] + [[(proposed(1), True)]] * 3


@pytest.mark.parametrize("name", ["opf", "restore"])
def test_a_version_1_run_gives_a_reply_to_learn_for_each_call_that_was_not_overruled(name):
    shutil.copytree(ROOT / "tests/released/data/runs" / name, "run")
    turns = [(turn, it["steps"]) for it in gridwright.export("run") if it["success"] for turn in it["turns"]]
    followed = [turn for turn, steps in turns if turn["proposals"][:1] in ([], [steps[turn["slot"] - 1]["proposal"]])]
    n_calls = sum(turn["n_model_calls"] for turn in followed)
    chats = chats_in_run("run")
    assert sum(is_learnt for chat in chats for _, is_learnt in replies(chat)) == n_calls > 0
    assert any(message["role"] == "tool" for chat in chats for message in chat["messages"])


def test_version_1_chats_still_open():
    train, held_out = read_chats(folder := ROOT / "tests/released/data/chats")
    assert [chat.model_dump(exclude_none=True) for chat in train] == lines(folder / "train.jsonl") and held_out
