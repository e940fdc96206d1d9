"""No model: takes any legal candidate, seeded by the campaign, the case and the repeat."""

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from gridwright import Episode, Graph, GraphState, Submission, is_done, verdict


async def draw(state: GraphState, runtime: Runtime[Episode]) -> GraphState:
    legal = await runtime.context.candidates(scored=False)
    return {"submission": Submission([runtime.context.rng.choice(legal).proposal] if legal else [], "random")}


builder = StateGraph(GraphState, context_schema=Episode)
builder.add_sequence([draw, verdict])
builder.add_edge(START, "draw")
builder.add_conditional_edges("verdict", is_done, {True: END, False: "draw"})

random = Graph(builder, needs_candidates=True)
