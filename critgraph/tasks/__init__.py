"""Tasks: what differs between domains."""

from critgraph.tasks.base import Task
from critgraph.tasks.math import Math
from critgraph.tasks.text import Text
from critgraph.tasks.tool_use import ToolUse

TASKS: dict[str, type[Task]] = {"math": Math, "text": Text}

__all__ = ["TASKS", "Math", "Task", "Text", "ToolUse"]
