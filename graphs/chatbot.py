"""One reply holds the whole plan, which is then replayed blind."""

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime

from gridwright import Episode, Graph, GraphState, verdict


async def plan(state: GraphState, runtime: Runtime[Episode]) -> GraphState:
    return {"submission": await runtime.context.ask("chatbot")}


builder = StateGraph(GraphState, context_schema=Episode)
builder.add_sequence([plan, verdict])
builder.add_edge(START, "plan")
builder.add_edge("verdict", END)

chatbot = Graph(builder, roles=["chatbot"])
