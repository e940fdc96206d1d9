"""An analyst suggests, an executor tests with the tools, and an orchestrator commits or asks for one revision.

analyse -> execute -> review -> verdict -> analyse ...
                         \\-> revise -/

A role that gives no usable answer spends the slot, except the orchestrator, whose silence commits.
"""

from typing import Any

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from gridwright import Episode, Graph, GraphState, is_done, verdict


class Team(GraphState, total=False):
    assessment: Any
    revision: dict[str, Any] | None


async def analyse(state: Team, runtime: Runtime[Episode]) -> Team:
    suggestion = await runtime.context.ask("analyst")
    return {"submission": suggestion, "assessment": suggestion.answer}


async def execute(state: Team, runtime: Runtime[Episode]) -> Team:
    return {"submission": await runtime.context.ask("executor", assessment=state["assessment"], revision=None)}


async def review(state: Team, runtime: Runtime[Episode]) -> Team:
    episode, submission = runtime.context, state["submission"]
    assert submission is not None
    report = submission.answer
    # The evidence comes from the solver, so the executor cannot misreport it.
    check = await episode.check(report.proposal)
    ruling = (await episode.ask("orchestrator", assessment=state["assessment"], report=report, check=check)).answer
    if ruling is None or ruling.decision == "COMMIT":
        return {"revision": None}
    if not check.valid or check.fails:
        episode.rule_out(report.proposal, check.reason or "rejected in review")
    return {"revision": {"rejected": report.proposal, "check": check, "guidance": ruling.guidance}}


async def revise(state: Team, runtime: Runtime[Episode]) -> Team:
    episode = runtime.context
    return {"submission": await episode.ask("executor", assessment=state["assessment"], revision=state["revision"])}


async def has_proposal(state: Team) -> bool:
    return bool(state["submission"] and state["submission"].proposals)


async def wants_revision(state: Team) -> bool:
    return state["revision"] is not None


builder = StateGraph(Team, context_schema=Episode)
for node in (analyse, execute, review, revise):
    builder.add_node(node)
builder.add_node(verdict)
builder.add_edge(START, "analyse")
builder.add_conditional_edges("analyse", has_proposal, {True: "execute", False: "verdict"})
builder.add_conditional_edges("execute", has_proposal, {True: "review", False: "verdict"})
builder.add_conditional_edges("review", wants_revision, {True: "revise", False: "verdict"})
builder.add_edge("revise", "verdict")
builder.add_conditional_edges("verdict", is_done, {True: END, False: "analyse"})

analyst_executor = Graph(builder, roles=["analyst", "executor", "orchestrator"])
