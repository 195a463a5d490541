"""Keeping the bank's rules at the start of an agent's one system message."""

from dataclasses import fields
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.messages import SystemMessage

from critgraph.stages.answering import between


class _RulesFirst(ModelRequest[Any]):
    """A request that keeps its rules when inner middleware, such as a dynamic prompt, sets a new prompt."""

    rules: str

    def override(self, **overrides: Any) -> ModelRequest[Any]:
        return with_rules(super().override(**overrides), self.rules)


def with_rules(request: ModelRequest[Any], rules: str) -> ModelRequest[Any]:
    """A copy of a request whose system message has the rules before the owner's prompt."""
    if not rules:
        return request
    values = {field.name: getattr(request, field.name) for field in fields(request)}
    system, messages = request.system_message, request.messages
    if system is None and messages and isinstance(messages[0], SystemMessage):
        system, values["messages"] = messages[0], messages[1:]
    system = system or SystemMessage("")
    values["system_message"] = system if rules in system.text else between(rules, system, "")
    copy = _RulesFirst(**values)
    object.__setattr__(copy, "rules", rules)  # A request warns of any plain assignment.
    return copy
