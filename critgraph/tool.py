"""The graph as a tool for another agent."""

from typing import Any

from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.pregel import Pregel

from critgraph.context import nested_config, within
from critgraph.validation import of_type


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

    of_type(Pregel, "a graph from create_graph", graph=graph)

    def ask(question: str) -> tuple[str, dict[str, Any]]:
        with within(nested_config()):
            return _message(graph.invoke(_asked(question)))

    async def ask_async(question: str) -> tuple[str, dict[str, Any]]:
        with within(nested_config()):
            return _message(await graph.ainvoke(_asked(question)))

    return StructuredTool.from_function(
        ask, ask_async, name, description, response_format="content_and_artifact", handle_tool_error=True
    )


def _asked(question: str) -> dict[str, str]:
    if not question.strip():
        raise ToolException("Error: the question is blank.")
    return {"question": question}


def _message(out: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    doubt = "\n\n(This answer failed its review, and may be wrong.)" if out["outcome"] == "rejected" else ""
    artifact = {key: out[key] for key in ("value", "outcome", "warnings", "usage")}
    return out["answer"] + doubt, artifact | {"lessons": [lesson["id"] for lesson in out["lessons"]]}
