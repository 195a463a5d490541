"""The shipped graphs under `langgraph dev`, which fails a run that blocks its event loop, and a run that is killed."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest
from fake_server import FakeServer
from langgraph_sdk import get_sync_client

from critgraph import CritBank
from critgraph.models.serving import free_ports

ROOT = Path(__file__).parent.parent
QUESTION = "A jacket is reduced by 30% to $56. What was its price before?"
TABLE = '[models.{}]\nmodel = "{}"\nbase_url = "{}"\n'
OFFLINE = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true", "LANGSMITH_TRACING": "false"}


def script(body):
    last = body["messages"][-1]
    if body["model"] != "large":
        return r"calculation_error \boxed{\frac{160}{2}}"
    if body.get("tools") and last["role"] == "user":
        call = {"name": "multiply", "arguments": '{"numbers": [8, 10]}'}
        return {"content": "", "tool_calls": [{"index": 0, "id": "1", "type": "function", "function": call}]}
    return r"So \boxed{\sqrt{6400}}" if "review of your answer" in last["content"] else "DRAFT: 8 * 10 = 81, so 81."


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder, fake, [port] = tmp_path_factory.mktemp("served"), FakeServer(script), free_ports(1)
    shutil.copy(ROOT / "langgraph.json", folder)
    shutil.copytree(ROOT / "graphs", folder / "graphs")
    bank = CritBank(folder / "bank")
    bank.import_file("starter:math")
    bank.close()
    tables = [("generator", "large"), ("trial", "small"), ("choices.fast", "fast")]
    config = folder / "critgraph.toml"
    config.write_text('task = "math"\nbank = "bank"\n' + "".join(TABLE.format(*row, fake.url) for row in tables))
    command = [Path(sys.executable).with_name("langgraph"), "dev", "--no-browser", "--no-reload", "--port", str(port)]
    env = os.environ | OFFLINE | {"CRITGRAPH_CONFIG": str(config), "LANGGRAPH_STRICT_MSGPACK": "true"}
    url, log = f"http://127.0.0.1:{port}", folder / "log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=output, start_new_session=True)
    try:
        deadline = time.monotonic() + 120
        while not is_up(url):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.25)
        yield get_sync_client(url=url, api_key=None)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        fake.stop()


def is_up(url):
    try:
        return httpx2.get(f"{url}/ok").is_success
    except httpx2.TransportError:
        return False


@pytest.mark.parametrize("name", ["critgraph", "agent"])
def test_two_turns_on_a_thread_through_the_sdk(client, name):
    thread, asked = client.threads.create()["thread_id"], {"messages": [{"role": "user", "content": QUESTION}]}
    parts = list(client.runs.stream(thread, name, input=asked, stream_mode=["messages-tuple", "custom", "values"]))
    assert [part.data for part in parts if part.event == "error"] == []
    said = "".join(
        part.data[0]["content"] for part in parts if part.event == "messages" and part.data[0]["type"] != "tool"
    )
    stages = [part.data["stage"] for part in parts if part.event == "custom"]
    state = [part.data for part in parts if part.event == "values"][-1]
    first = state.get("critgraph", state)
    assert said == r"So \boxed{\sqrt{6400}}" and {"trial", "predict_modes", "retrieve", "refine"} <= set(stages)
    assert (first["outcome"], len(first["lessons"]), first["warnings"]) == ("agreed", 3, [])

    second = client.runs.wait(thread, name, input=asked, context={"critgraph_models": {"generator": "fast"}})
    assert second["messages"][-1]["content"].endswith("{2}}") and "DRAFT" not in json.dumps(second)
    with pytest.raises(Exception, match="name of a configured model"):
        client.runs.wait(None, name, input=asked, context={"critgraph_models": {"generator": "openai:gpt-4o"}})
    schemas = client.assistants.get_schemas(client.assistants.search(graph_id=name)[0]["assistant_id"])
    assert all(schemas[f"{part}_schema"] for part in ("input", "output", "state", "context"))


KILLED = """
import os, signal, sys
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.sqlite import SqliteSaver
from critgraph import CritBank, CritMiddleware, Models, create_graph
from critgraph.testing import ScriptedModel

kind, run = sys.argv[1:]

def model(name, reply):
    return ScriptedModel(lambda prompt: print(name, flush=True) or reply(prompt))

def pay() -> str:
    "Pay."
    print("paid", flush=True)
    return "Paid."

def answer(prompt):
    if kind == "agent" and prompt[-1].type == "human":
        return AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "1"}])
    return "A draft."

refiner = model("refiner", lambda _: os.kill(os.getpid(), signal.SIGKILL) if run == "first" else "Fixed.")
models = Models(model("generator", answer), trial=model("small", lambda _: "logic_jump"), refiner=refiner)
options = {"bank": CritBank.starter("math"), "check": lambda _, text: text == "Fixed."}
with SqliteSaver.from_conn_string("saved.sqlite") as saver:
    if kind == "agent":
        ours = CritMiddleware(models=models, **options)
        graph = create_agent(models.generator, [pay], middleware=[ours], checkpointer=saver)
    else:
        graph = create_graph(models, checkpointer=saver, **options)
    asked = {"messages": [("user", "A jacket is reduced by 30% to $56. What was its price?")]}
    out = graph.invoke(asked if run == "first" else None, {"configurable": {"thread_id": "1"}}, durability="sync")
    print(out["messages"][-1].text, len(out.get("critgraph", out)["lessons"]))
"""


@pytest.mark.parametrize(("kind", "redone"), [("graph", ["refiner"]), ("agent", ["generator", "refiner"])])
def test_a_killed_run_resumes_without_its_tool_or_its_opening_stages(tmp_path, kind, redone):
    env = os.environ | {"LANGGRAPH_STRICT_MSGPACK": "true"}
    first, second = (
        subprocess.run([sys.executable, "-c", KILLED, kind, run], cwd=tmp_path, env=env, capture_output=True, text=True)
        for run in ("first", "second")
    )
    assert first.returncode == -signal.SIGKILL and first.stdout.count("paid") == (kind == "agent"), first.stderr
    assert second.stdout.splitlines() == [*redone, "Fixed. 3"], second.stderr
