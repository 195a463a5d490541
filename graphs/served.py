"""The graphs of langgraph.json. CRITGRAPH_CONFIG names their config file, and the server adds the checkpointer."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path

from langchain.agents import create_agent

from critgraph import load_config


@dataclass
class Context:
    """What a caller may set for one run: a configured model's name for any stage."""

    critgraph_models: dict[str, str] = field(default_factory=dict)


def multiply(numbers: list[float]) -> float:
    """Multiply numbers exactly."""
    return math.prod(numbers)


config = load_config(os.environ.get("CRITGRAPH_CONFIG", Path(__file__).with_name("smollm2-laptop.toml")))
bank = config.open_bank() if config.bank else None

graph = config.create_graph(bank=bank, context_schema=Context)
agent = create_agent(
    config.create_models()["generator"],
    [multiply],
    system_prompt=config.system_prompt,
    middleware=[config.create_middleware(bank=bank)],
    context_schema=Context,
)
