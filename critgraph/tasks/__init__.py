"""Tasks: what differs between domains."""

from critgraph.tasks.base import Task
from critgraph.tasks.code import Code
from critgraph.tasks.math import Math
from critgraph.tasks.sandbox import Run, Sandbox
from critgraph.tasks.text import Text
from critgraph.tasks.tool_use import ToolUse

TASKS: dict[str, type[Task]] = {"code": Code, "math": Math, "text": Text}

__all__ = ["TASKS", "Code", "Math", "Run", "Sandbox", "Task", "Text", "ToolUse"]
