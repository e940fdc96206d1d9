"""No model: always takes the candidate that the task scores highest."""

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from gridwright import Episode, Graph, GraphState, Submission, is_done, verdict


async def take_best(state: GraphState, runtime: Runtime[Episode]) -> GraphState:
    best = (await runtime.context.candidates())[:1]
    return {"submission": Submission([each.proposal for each in best], "greedy")}


builder = StateGraph(GraphState, context_schema=Episode)
builder.add_sequence([take_best, verdict])
builder.add_edge(START, "take_best")
builder.add_conditional_edges("verdict", is_done, {True: END, False: "take_best"})

greedy = Graph(builder, needs_candidates=True)
