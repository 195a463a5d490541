"""The main job on an installed critgraph and a fake server. Run it in an empty folder outside the checkout."""

import contextlib
import io
import json
from pathlib import Path

from fake_server import FakeServer
from langchain.agents import create_agent

import critgraph
from critgraph import CritBank, CritMiddleware, endpoint, learn
from critgraph.cli import app

assert Path(__file__).parent.parent not in Path(critgraph.__file__).parents, "This is the checkout's own copy."


def model(body):
    """Right only after an example."""
    if "structured_outputs" in body:
        return "wrong_operation"
    taught = any(message["role"] == "assistant" for message in body["messages"])
    return r"Half is \boxed{\frac{1}{2}}" if taught else r"Double it: \boxed{2}"


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        status = app([*arguments, "--json"], standalone_mode=False)
    assert not status, printed.getvalue()
    return json.loads(printed.getvalue())


url = FakeServer(model).url
tables = "".join(f'[models.{stage}]\nmodel = "{stage}"\nbase_url = "{url}"\n' for stage in ("generator", "trial"))
Path("critgraph.toml").write_text(f'task = "math"\nbank = "bank"\n{tables}')
Path("train.csv").write_text("question,answer\nWhat is half of one pie?,Cut it in two to get 0.5. #### 0.5\n")
Path("test.csv").write_text("question,answer\nWhat is half of one cake?,0.5\n")

assert len(run("ask", "What is half of 1?", "--method", "static", "--bank", "starter:math")["lessons"]) > 0
assert run("bank", "build", "train.csv")["lessons"] == 1
arms = run("eval", "test.csv", "--arm", "zero-shot", "--arm", "auto")["arms"]
assert [arm["accuracy"]["count"] for arm in arms] == [0, 1]
assert "What is half of one cake?" in Path("critgraph-eval/report.html").read_text(encoding="utf-8")

bank, asked = CritBank("bank"), {"messages": [("user", "Can I return a sale item?")]}
agent = create_agent(endpoint("generator", url), middleware=[CritMiddleware(bank, scope="acme")])
lesson = learn(bank, agent.invoke(asked)["messages"], scope="acme", rule="Sale items can only be exchanged.")
assert agent.invoke(asked)["critgraph"]["lessons"] == [lesson.id]
print(f"The main job ran on {Path(critgraph.__file__).parent}")
