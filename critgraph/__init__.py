"""Make a LangGraph agent stop repeating mistakes, without fine-tuning."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from critgraph.bank import CritBank, Lesson
    from critgraph.budget import Budget
    from critgraph.config import load_config
    from critgraph.errors import CritGraphError
    from critgraph.evaluation.capacity import sweep
    from critgraph.evaluation.run import evaluate
    from critgraph.graph import create_graph
    from critgraph.judging import ajudge, judge
    from critgraph.learning.build import build_bank
    from critgraph.learning.feedback import alearn, learn
    from critgraph.learning.tuning.run import tune
    from critgraph.middleware import CritMiddleware
    from critgraph.models.assignment import Models
    from critgraph.models.endpoints import endpoint
    from critgraph.nodes import Nodes, NodeState
    from critgraph.tool import create_tool

__all__ = [
    "Budget",
    "CritBank",
    "CritGraphError",
    "CritMiddleware",
    "Lesson",
    "Models",
    "NodeState",
    "Nodes",
    "ajudge",
    "alearn",
    "build_bank",
    "create_graph",
    "create_tool",
    "endpoint",
    "evaluate",
    "judge",
    "learn",
    "load_config",
    "sweep",
    "tune",
]

# Loaded on first use: LangGraph and the OpenAI client take seconds to import.
_HOMES = {
    "Budget": "budget",
    "CritBank": "bank",
    "CritGraphError": "errors",
    "CritMiddleware": "middleware",
    "Lesson": "bank",
    "Models": "models.assignment",
    "NodeState": "nodes",
    "Nodes": "nodes",
    "ajudge": "judging",
    "alearn": "learning.feedback",
    "build_bank": "learning.build",
    "create_graph": "graph",
    "create_tool": "tool",
    "endpoint": "models.endpoints",
    "evaluate": "evaluation.run",
    "judge": "judging",
    "learn": "learning.feedback",
    "load_config": "config",
    "sweep": "evaluation.capacity",
    "tune": "learning.tuning.run",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'critgraph' has no attribute {name!r}")
        return getattr(import_module(f"critgraph.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
