import pytest
from agents import APPLES
from langchain_tests.integration_tests import RetrieversIntegrationTests
from langgraph.graph import START, StateGraph

from critgraph import CritBank
from critgraph.bank.retriever import LessonRetriever
from critgraph.errors import InputError


@pytest.fixture(scope="module")
def starter():
    return CritBank.starter("math")


class TestLangChainsSuite(RetrieversIntegrationTests):
    @pytest.fixture(autouse=True)
    def _bank(self, starter):
        self.bank = starter

    @property
    def retriever_constructor(self):
        return LessonRetriever

    @property
    def retriever_constructor_params(self):
        return {"bank": self.bank}

    @property
    def retriever_query_example(self):
        return "A jacket is reduced by 30% to $56. What was its price before?"


def test_the_scope_is_fixed_or_comes_from_the_graph_around_it(empty, caller):
    lesson = empty.add(APPLES, "9", "For acme.", scope="acme")
    [document] = caller.invoke(empty.as_retriever(scope="acme"), APPLES)
    assert document.id == lesson.id and "Critique: For acme." in document.page_content
    assert empty.as_retriever().invoke(APPLES) == []

    retriever = empty.as_retriever(scope=lambda context: context["tenant"])
    node = (lambda _: APPLES) | retriever | (lambda found: {"found": len(found)})
    graph = StateGraph(dict).add_node("find", node).add_edge(START, "find").compile()
    assert [caller.invoke(graph, {}, context={"tenant": name})["found"] for name in ("acme", "zenith")] == [1, 0]
    with pytest.raises(InputError, match="scope is missing"):
        caller.invoke(retriever, APPLES)
