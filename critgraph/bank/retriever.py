"""The bank as a LangChain retriever."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableConfig, ensure_config, run_in_executor

from critgraph.bank.critbank import CritBank
from critgraph.bank.lesson import Lesson
from critgraph.context import Scope, current_scope, within
from critgraph.errors import InputError


class LessonRetriever(BaseRetriever):
    """The lessons that bear on a query. A document's text is for a prompt, and its metadata has the same parts.

    Of a lesson that is not verbatim, both hold only the rule.
    """

    bank: CritBank
    k: int = 3
    scope: Scope = None

    def invoke(self, input: str, config: RunnableConfig | None = None, **options: Any) -> list[Document]:
        return super().invoke(input, config, **self._scoped(config, options))

    async def ainvoke(self, input: str, config: RunnableConfig | None = None, **options: Any) -> list[Document]:
        return await super().ainvoke(input, config, **self._scoped(config, options))

    def _scoped(self, config: RunnableConfig | None, options: dict[str, Any]) -> dict[str, Any]:
        if "scope" in options:
            raise InputError("A retriever's scope is set when it is made, as in bank.as_retriever(scope=...).")
        # As a later step of a node's chain, a retriever gets the runtime only through its config.
        with within(ensure_config(config)):
            return options | {"scope": current_scope(self.scope)}

    def _get_relevant_documents(self, query: str, *, run_manager: Any, **options: Any) -> list[Document]:
        lessons = self.bank.search(query, options.get("k", self.k), options["scope"])
        return list(map(_document, lessons))

    async def _aget_relevant_documents(self, query: str, *, run_manager: Any, **options: Any) -> list[Document]:
        return await run_in_executor(None, self._get_relevant_documents, query, run_manager=run_manager, **options)


def _document(lesson: Lesson) -> Document:
    fields = lesson.to_json()
    if not lesson.verbatim:
        fields = {name: fields[name] for name in ("id", "rule", "modes", "tools", "scope", "status", "verbatim")}
    parts = ((name, fields.get(name)) for name in ("rule", "question", "mistake", "critique", "correction"))
    text = "\n\n".join(f"{name.title()}: {text}" for name, text in parts if text)
    return Document(text, id=lesson.id, metadata=fields)
