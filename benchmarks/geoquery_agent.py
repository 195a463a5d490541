"""A tool-using agent on GeoQuery, with and without the middleware, on a bank of its own training mistakes.

Usage: python benchmarks/geoquery_agent.py DATA URL WORK [--split dev] [--layout ...]

DATA holds geography.sqlite, and train.jsonl, dev.jsonl and test.jsonl with `id`, `question`, `answer` (SQL)
and `template`. The bank and the answers are kept in WORK, so a run resumes.
"""

import argparse
import asyncio
import json
import random
import sqlite3
import statistics
import time
from contextlib import closing
from pathlib import Path

from figures import compare, share
from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware

from critgraph import CritBank, CritMiddleware, build_bank, endpoint
from critgraph.tasks import ToolUse

parser = argparse.ArgumentParser()
for name, kind in [("data", Path), ("url", str), ("work", Path)]:
    parser.add_argument(name, type=kind)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct")
parser.add_argument("--train", type=int, default=200, help="questions to build from")
parser.add_argument("--split", default="test")
parser.add_argument("-n", type=int, default=150)
parser.add_argument("--layout", help="by default, the middleware's")
args = parser.parse_args()


def sample(split, count):
    rows = [json.loads(line) for line in (args.data / f"{split}.jsonl").read_text().splitlines()]
    random.Random(0).shuffle(rows)
    return rows[:count]


def execute(query):
    with closing(sqlite3.connect(f"{(args.data / 'geography.sqlite').resolve().as_uri()}?mode=ro", uri=True)) as db:
        db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        deadline = time.thread_time() + 2
        db.set_progress_handler(lambda: time.thread_time() > deadline, 10_000)
        return db.execute(query).fetchmany(10_000)


def run_sql(query: str) -> str:
    """Run one SQLite query on the geography database."""
    try:
        return json.dumps(execute(query)[:5], default=str)
    except sqlite3.Error as error:
        return f"Error: {error}"


def same_rows(query, gold):
    try:
        return set(execute(query)) == set(execute(gold))
    except sqlite3.Error:
        return False


def model(**settings):
    return endpoint(args.model, args.url, timeout=3600, **settings)


def make_agent(*middleware):
    tables = [name for (name,) in execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    columns = {table: [row[1] for row in execute(f"PRAGMA table_info({table})")] for table in tables}
    schema = "\n".join(f"{table}({', '.join(names)})" for table, names in columns.items())
    rules = f"Answer questions on US geography by calling run_sql. Names are in lower case. The tables:\n{schema}"
    limit = ModelCallLimitMiddleware(run_limit=2)  # A query, then an answer or a second query.
    return create_agent(model(max_tokens=128), [run_sql], system_prompt=rules, middleware=[limit, *middleware])


async def answer(arm, agent, row, slots):
    file = args.work / arm / f"{row['id']}.json"
    if not file.exists():
        async with slots:
            out = await agent.ainvoke({"messages": [("user", row["question"])]})
        replies = [message for message in out["messages"] if message.type == "ai" and message.usage_metadata]
        counts = [reply.usage_metadata for reply in replies]
        result = {
            "queries": [str(call["args"].get("query")) for reply in replies for call in reply.tool_calls],
            "said": replies[-1].text,
            "input": sum(count["input_tokens"] for count in counts),
            "cached": sum(count["input_token_details"].get("cache_read", 0) for count in counts),
            "output": sum(count["output_tokens"] for count in counts),
        }
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(result))
    result = json.loads(file.read_text())
    return result | {"right": any(same_rows(query, row["answer"]) for query in result["queries"][-1:])}


async def run_arm(arm, agent, rows):
    slots = asyncio.Semaphore(48)
    results = await asyncio.gather(*(answer(arm, agent, row, slots) for row in rows))
    means = {key: round(statistics.mean(result[key] for result in results)) for key in ("input", "cached", "output")}
    silent = sum(not result["queries"] for result in results)
    print(f"{arm}: {share([result['right'] for result in results])}; no query {silent}; tokens a question {means}")
    return [result["right"] for result in results]


def main():
    train, rows, bank = sample("train", args.train), sample(args.split, args.n), CritBank(args.work / "bank")
    assert not {row["question"] for row in train} & {row["question"] for row in rows}
    report = build_bank(
        bank,
        train,
        weak=make_agent(),
        run_tools=True,
        models=model(max_tokens=100, stop=["\n"]),
        task=ToolUse("run_sql", "query", grader=same_rows),
        modes="sql",
        prompts={"lesson": "Say in one short sentence what the attempt's query got wrong."},
        concurrency=64,
    )
    print(report, flush=True)
    before = asyncio.run(run_arm("plain", make_agent(), rows))
    arm = f"{args.layout or 'default'}-{args.train}"
    after = asyncio.run(run_arm(arm, make_agent(CritMiddleware(bank, layout=args.layout)), rows))
    pairs, known = list(zip(before, after, strict=True)), {row["template"] for row in train}
    compare("all", pairs)
    for title, seen in [("seen templates", True), ("unseen templates", False)]:
        compare(title, [pair for pair, row in zip(pairs, rows, strict=True) if (row["template"] in known) == seen])


if __name__ == "__main__":
    main()
