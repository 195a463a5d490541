"""What the tests of agents share."""

import asyncio
import itertools

from langchain_core.messages import AIMessage

_ids = itertools.count()
APPLES = "How many apples are left?"


def calls(name, **args):
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": f"call-{next(_ids)}"}])


def asks(text=APPLES):
    return {"messages": [("user", text)]}


def thread(name="1"):
    return {"configurable": {"thread_id": name}}


class Sync:
    def invoke(self, graph, *args, **options):
        return graph.invoke(*args, **options)

    def stream(self, graph, *args, **options):
        return list(graph.stream(*args, **options))


class Async:
    def invoke(self, graph, *args, **options):
        return asyncio.run(graph.ainvoke(*args, **options))

    def stream(self, graph, *args, **options):
        async def collect():
            return [item async for item in graph.astream(*args, **options)]

        return asyncio.run(collect())
