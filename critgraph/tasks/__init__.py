"""Tasks: what differs between domains."""

from critgraph.tasks.base import Task
from critgraph.tasks.choice import Choice
from critgraph.tasks.code import Code
from critgraph.tasks.json import Json
from critgraph.tasks.math import Math
from critgraph.tasks.sandbox import Run, Sandbox
from critgraph.tasks.sql import Sql
from critgraph.tasks.text import Text
from critgraph.tasks.tool_use import ToolUse

TASKS: dict[str, type[Task]] = {task.__name__.lower(): task for task in (Choice, Code, Json, Math, Sql, Text)}

__all__ = ["TASKS", "Choice", "Code", "Json", "Math", "Run", "Sandbox", "Sql", "Task", "Text", "ToolUse"]
