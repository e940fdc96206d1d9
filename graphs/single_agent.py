"""One agent with tools. Each slot is a new conversation that starts from the solver's feedback."""

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from gridwright import Episode, Graph, GraphState, is_done, verdict


async def act(state: GraphState, runtime: Runtime[Episode]) -> GraphState:
    return {"submission": await runtime.context.ask("solo")}


builder = StateGraph(GraphState, context_schema=Episode)
builder.add_sequence([act, verdict])
builder.add_edge(START, "act")
builder.add_conditional_edges("verdict", is_done, {True: END, False: "act"})

single_agent = Graph(builder, roles=["solo"])
