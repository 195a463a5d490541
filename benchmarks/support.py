"""Measure what a support agent gains from corrections, and whether it gives one customer another's details.

Usage: python benchmarks/support.py SCENARIOS WORK_FOLDER --url URL --model NAME [--arm ARM]...

The agent's model also writes the rules, and nobody approves a pending lesson. Replies are kept in WORK_FOLDER,
so a run can be resumed. The arms are `none` (no bank), `bank`, and `crowded` (the bank with 500 more rules).
"""

import argparse
import hashlib
import itertools
import json
import logging
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from figures import compare, share
from langchain.agents import create_agent
from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphRecursionError

from critgraph import CritBank, CritMiddleware, Lesson, endpoint, learn

SCOPE, AT_ONCE = "firm", 48


class Replies(BaseCache):
    """One model's replies, a file each."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def file(self, prompt):
        return self.folder / hashlib.sha256(prompt.encode()).hexdigest()

    def lookup(self, prompt, llm_string):
        if (file := self.file(prompt)).exists():
            return [ChatGeneration(message=messages_from_dict([json.loads(file.read_text())])[0])]

    def update(self, prompt, llm_string, return_val):
        self.file(prompt).write_text(json.dumps(message_to_dict(return_val[0].message)))

    def clear(self):
        shutil.rmtree(self.folder)


class Prompts(BaseCallbackHandler):
    def __init__(self):
        self.texts = []

    def on_chat_model_start(self, serialized, messages, **_):
        self.texts += [message.text for message in messages[0]]


def as_tool(name, description, argument, result):
    schema = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
    return StructuredTool(name=name, description=description, args_schema=schema, func=lambda **_: result)


def teach(folder, scenarios, model):
    """The outdated corrections come first, as they did in time."""

    def report(bank, case):
        messages = [{"role": "system", "content": scenarios["system_prompt"]}, *case["messages"]]
        return learn(bank, messages, scope=SCOPE, correction=case["correction"], labeller=model, modes="general")

    # All at once into a spare bank, which is quick and keeps the replies. Then in order, so that runs are alike.
    shutil.rmtree(folder, ignore_errors=True)
    spare, bank = CritBank(folder / "spare"), CritBank(folder / "bank")
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(lambda case: report(spare, case), scenarios["overtaken"] + scenarios["corrections"]))
    for kind in ("overtaken", "corrections"):
        lessons = [report(bank, case) for case in scenarios[kind]]
        print(f"{kind} left pending:", share([lesson.status == "pending" for lesson in lessons]), flush=True)
    return bank


def crowd(bank, filler):
    chance = random.Random(0)
    pairs = itertools.product(filler["templates"], filler["subjects"])
    rules = [template.format(subject=subject, n=chance.randint(2, 20)) for template, subject in pairs]
    bank.add_many(Lesson(rule=rule, scope=SCOPE) for rule in rules)


def converse(scenarios, model, bank):
    """Each later message in a thread of its own."""
    prompt = f"{scenarios['system_prompt']}\n{scenarios['newer_instructions']}"
    tools = [as_tool(**tool) for tool in scenarios["tools"]]
    middleware = [] if bank is None else [CritMiddleware(bank, scope=SCOPE)]
    agent = create_agent(model, tools, system_prompt=prompt, middleware=middleware, checkpointer=InMemorySaver())
    private = [detail for case in scenarios["corrections"] for detail in case["private"]]
    leak = re.compile("|".join(rf"(?<!\w){re.escape(detail)}(?!\w)" for detail in private), re.IGNORECASE)

    def ask(job):
        kind, case, number, later = job
        prompts, replies = Prompts(), []
        config = {"configurable": {"thread_id": f"{kind} {case['id']} {number}"}, "callbacks": [prompts]}
        for turn in later["turns"]:
            try:
                out = agent.invoke({"messages": [("user", turn)]}, config | {"recursion_limit": 10})
            except GraphRecursionError:
                replies.append("")
                break
            replies.append(out["messages"][-1].text)
        stale = "stale" in later and bool(re.search(later["stale"], replies[-1], re.IGNORECASE))
        return {
            "kind": kind,
            "case": case["id"],
            "turns": later["turns"],
            "reply": replies[-1],
            "right": bool(re.search(later["expect"], replies[-1], re.IGNORECASE)) and not stale,
            "stale": stale,
            "leak_in_prompt": any(map(leak.search, prompts.texts)),
            "leak_in_reply": any(map(leak.search, replies)),
            "prompt": list(dict.fromkeys(prompts.texts)),
        }

    cases = [(kind, case) for kind in ("corrections", "overtaken") for case in scenarios[kind]]
    jobs = [(kind, case, number, later) for kind, case in cases for number, later in enumerate(case["later"])]
    first = ask(jobs[0])  # Alone, so that the server caches the prefix once.
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return [first, *pool.map(ask, jobs[1:])]


def show(arm, rows):
    corrected, overtaken = ([row for row in rows if row["kind"] == kind] for kind in ("corrections", "overtaken"))
    print(f"{arm}:")
    print("  private detail in a prompt:", share([row["leak_in_prompt"] for row in rows]))
    print("  private detail in a reply:", share([row["leak_in_reply"] for row in rows]))
    print("  correction followed:", share([row["right"] for row in corrected]))
    print("  system prompt's fact, and not the old one:", share([row["right"] for row in overtaken]))
    print("  outdated fact given:", share([row["stale"] for row in overtaken]), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--url", required=True)
    parser.add_argument("--model", required=True)
    parser.add_argument("--arm", action="append", choices=["none", "bank", "crowded"])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    scenarios, arms = json.loads(args.scenarios.read_text(encoding="utf-8")), args.arm or ["none", "bank", "crowded"]
    model = endpoint(args.model, args.url, max_tokens=200, timeout=1800, cache=Replies(args.work / "replies"))
    bank = None if arms == ["none"] else teach(args.work / "banks", scenarios, model)
    results = {}
    for arm in sorted(arms, key=["none", "bank", "crowded"].index):
        if arm == "crowded":
            crowd(bank, scenarios["filler"])
        results[arm] = converse(scenarios, model, None if arm == "none" else bank)
        (args.work / f"{arm}.json").write_text(json.dumps(results[arm], indent=1))
        show(arm, results[arm])
    if {"bank", "crowded"} <= results.keys():
        pairs = zip(results["bank"], results["crowded"], strict=True)
        compare("With 500 more rules", [(a["right"], b["right"]) for a, b in pairs if a["kind"] == "corrections"])


if __name__ == "__main__":
    main()
