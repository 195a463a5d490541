"""A support agent learns from a staff correction, for one tenant only. Refunds wait for approval.

Usage: python examples/support_agent.py CONFIG BANK

The config's generator must be able to call tools.
"""

import sys
from dataclasses import dataclass

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelCallLimitMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from critgraph import CritBank, CritMiddleware, learn, load_config


@dataclass
class Customer:
    tenant: str


def refund(order_number: int) -> str:
    """Refund an order. Use it only when the customer gives an order number."""
    print(f"(order {order_number} is refunded)")
    return "The order was refunded."


models, bank = load_config(sys.argv[1]).create_models(), CritBank(sys.argv[2])
agent = create_agent(
    models["generator"],
    [refund],
    system_prompt="You are a shop's support assistant. Answer questions in one sentence, without tools.",
    middleware=[
        CritMiddleware(bank, scope=lambda context: context.tenant),
        HumanInTheLoopMiddleware({"refund": True}),
        ModelCallLimitMiddleware(run_limit=3),
    ],
    context_schema=Customer,
    checkpointer=InMemorySaver(),
)


def chat(tenant, thread, text, approve=False):
    """Stream one turn, and decide on any refund that it asks for."""
    print(f"\n[{tenant}] {text}")
    config, step = {"configurable": {"thread_id": thread}}, {"messages": [("user", text)]}
    while step:
        for chunk, _ in agent.stream(step, config, context=Customer(tenant), stream_mode="messages"):
            print(chunk.text if chunk.type != "tool" else "", end="", flush=True)
        state = agent.get_state(config)
        waiting = [request for pause in state.interrupts for request in pause.value["action_requests"]]
        decision = {"type": "approve" if approve else "reject"}
        step = Command(resume={"decisions": [decision] * len(waiting)}) if waiting else None
    print(f"\nLessons used: {len(state.values['critgraph']['lessons'])}")
    return state.values["messages"]


messages = chat("acme", "monday", "How long does delivery to Norway take? Write to me at kari@example.com.")

# What a webhook would do when a member of staff corrects that reply.
lesson = learn(
    bank,
    messages,
    scope="acme",
    correction="Delivery to Norway takes 12 working days, because parcels go through customs.",
    labeller=models["labeller"],
    thread="monday",
    confirmed_by="sam",
)
print(f"\nLearned ({lesson.status}): {lesson.reason or lesson.rule}")

chat("acme", "tuesday", "How many days until a parcel reaches Norway?")
chat("zenith", "wednesday", "How many days until a parcel reaches Norway?")
chat("acme", "thursday", "Please refund my order, number 4411.", approve=True)
