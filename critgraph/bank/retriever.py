"""The bank as a LangChain retriever."""

from typing import Any

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import run_in_executor

from critgraph.bank.critbank import CritBank
from critgraph.bank.lesson import Lesson
from critgraph.context import Scope, current_scope


class LessonRetriever(BaseRetriever):
    """Lessons on like questions. A document's text is for a prompt, and its metadata has the lesson's fields."""

    bank: CritBank
    k: int = 3
    scope: Scope = None

    def _get_relevant_documents(self, query: str, *, run_manager: Any, k: int | None = None) -> list[Document]:
        lessons = self.bank.search(query, self.k if k is None else k, current_scope(self.scope))
        return [Document(_text(lesson), id=lesson.id, metadata=lesson.to_json()) for lesson in lessons]

    async def _aget_relevant_documents(self, query: str, *, run_manager: Any, k: int | None = None) -> list[Document]:
        return await run_in_executor(None, self._get_relevant_documents, query, run_manager=run_manager, k=k)


def _text(lesson: Lesson) -> str:
    parts = ((name, getattr(lesson, name)) for name in ("question", "mistake", "critique", "correction"))
    return "\n\n".join(f"{name.title()}: {text}" for name, text in parts if text)
