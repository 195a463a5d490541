"""The graph as a tool for another agent."""

from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.constants import TAG_NOSTREAM

_HIDDEN = RunnableConfig(tags=[TAG_NOSTREAM])


def create_tool(
    graph: Runnable[Any, Any],
    *,
    name: str = "ask_expert",
    description: str = "Get a carefully checked answer to one question. Put all that it depends on in the question.",
) -> BaseTool:
    """A tool with the one argument `question`, for a graph from `create_graph`.

    The message's artifact has the `value`, `outcome`, `lessons` (ids), `warnings` and `usage`. The
    graph sees the calling agent's runtime context, so a model cannot choose the scope.
    """

    def ask(question: str) -> tuple[str, dict[str, Any]]:
        return _message(graph.invoke({"question": question}, _HIDDEN))

    async def ask_async(question: str) -> tuple[str, dict[str, Any]]:
        return _message(await graph.ainvoke({"question": question}, _HIDDEN))

    return StructuredTool.from_function(ask, ask_async, name, description, response_format="content_and_artifact")


def _message(out: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    doubt = "\n\n(This answer failed its review, and may be wrong.)" if out["outcome"] == "rejected" else ""
    artifact = {key: out[key] for key in ("value", "outcome", "warnings", "usage")}
    return out["answer"] + doubt, artifact | {"lessons": [lesson["id"] for lesson in out["lessons"]]}
