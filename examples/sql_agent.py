"""A text-to-SQL agent learns from its own wrong queries, and is compared before and after on other questions.

Usage: python examples/sql_agent.py CONFIG BANK

The config's generator must be able to call tools.
"""

import csv
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware

from critgraph import CritBank, CritMiddleware, build_bank, load_config
from critgraph.tasks import ToolUse

HERE = Path(__file__).parent
RULES = """Answer questions about the shop by calling run_sql. The tables:
customers(id, name, country)
orders(id, customer_id, total, status, ordered_on, paid_on)"""
MODES = {
    "counted_refunds": "Refunded orders are counted as sales.",
    "wrong_date_column": "ordered_on is used where paid_on decides.",
    "wrong_join": "A join is missing, or is on the wrong columns.",
    "broken_query": "The query does not run, or none was sent.",
}


def rows(query):
    """Each query gets a new copy of the data in memory, so none can do harm."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript((HERE / "shop.sql").read_text())
        db.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        return db.execute(query).fetchmany(100)


def run_sql(query: str) -> str:
    """Run one SQLite query."""
    try:
        return str(rows(query))
    except sqlite3.Error as error:
        return f"Error: {error}"


def same_rows(query, expected):
    try:
        return set(rows(query)) == set(rows(expected))
    except sqlite3.Error:
        return False


def make_agent(*middleware):
    limit = ModelCallLimitMiddleware(run_limit=3)
    return create_agent(models["generator"], [run_sql], system_prompt=RULES, middleware=[limit, *middleware])


def marks(agent):
    """Whether the last query of each held-out question is right."""
    runs = agent.batch([{"messages": [("user", row["question"])]} for row in test], {"max_concurrency": 16})
    sent = ([call["args"] for turn in run["messages"] for call in getattr(turn, "tool_calls", [])] for run in runs)
    pairs = zip(sent, test, strict=True)
    return [bool(calls) and same_rows(str(calls[-1].get("query")), row["answer"]) for calls, row in pairs]


models, bank = load_config(sys.argv[1]).create_models(), CritBank(sys.argv[2])
with (HERE / "shop_questions.csv").open() as file:
    questions = list(csv.DictReader(file))
train, test = ([row for row in questions if row["split"] == split] for split in ("train", "test"))

task = ToolUse("run_sql", "query", grader=same_rows)
report = build_bank(bank, train, weak=make_agent(), run_tools=True, models=models, task=task, modes=MODES)
print(f"{report.lessons} lessons from {report.questions} questions: {bank.profile()}")

before, after = marks(make_agent()), marks(make_agent(CritMiddleware(bank)))
changes = [new - old for old, new in zip(before, after, strict=True)]
print(f"Right of {len(test)}: {sum(before)} before, {sum(after)} after.")
print(f"Fixed {changes.count(1)}, broken {changes.count(-1)}.")
