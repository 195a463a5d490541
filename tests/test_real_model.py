"""The whole job on a real model: SmolLM2-135M behind `critgraph serve`, on the CPU."""

import signal
import socket
import subprocess
import sys

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from critgraph import CritBank, build_bank, load_config
from critgraph.models.serving import free_ports
from critgraph.models.smollm2 import CHAT_TEMPLATE
from critgraph.tasks import Text

transformers = pytest.importorskip("transformers", reason="needs the local extra")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    [port] = free_ports(1)
    file = tmp_path_factory.mktemp("real") / "critgraph.toml"
    common = f'model = "{MODEL}"\nbase_url = "http://127.0.0.1:{port}/v1"\n'
    file.write_text(f"[models.generator]\n{common}max_tokens = 200\n[models.trial]\n{common}max_tokens = 60\n")
    command = [sys.executable, "-m", "critgraph", "serve", "--cpu", "--config", file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any(line.startswith("Ready") for line in server.stdout)
            yield load_config(file)
        finally:
            server.send_signal(signal.SIGTERM)
    with socket.socket() as probe:
        assert server.returncode == 0 and probe.connect_ex(("127.0.0.1", port)) != 0


def test_a_real_mistake_becomes_a_lesson_that_changes_the_answer(config, tmp_path):
    question, gold = "What is the name of our office cat?", "Our office cat is called Biscuit."
    task = Text(lambda text, expected: "biscuit" in text.lower(), instructions="Answer in one sentence.")
    bank = CritBank(tmp_path)
    report = build_bank(
        bank,
        [(question, gold)],
        models=config.create_models(),
        task=task,
        samples=1,
        modes=["invented_fact"],
        prompts={"lesson": "Say in one sentence what the attempt got wrong."},
    )
    assert (report.wrong, report.lessons) == (1, 1), report

    out = config.create_graph(bank=bank, task=task).invoke({"question": "What is our office cat called?"})
    assert task.grade(out["answer"], gold), out
    assert [bank.get(lesson["id"]).source_model for lesson in out["lessons"]] == [MODEL]
    assert all(out["usage"][stage]["output_tokens"] > 0 for stage in ("trial", "predictor", "generator"))
    assert out["usage"]["trial"]["output_tokens"] <= 60


def door_code(room: str) -> str:
    """Look up the door code of a room."""
    return "7391"


def test_tools_and_their_results_reach_the_model(config):
    model, question = config.models.trial.endpoint("trial"), HumanMessage("What is the door code of the library?")
    with_tools = model.bind_tools([door_code])
    plain, shown = (each.invoke([question], max_tokens=1).usage_metadata for each in (model, with_tools))
    assert shown["input_tokens"] > plain["input_tokens"] + 50

    call = AIMessage("", tool_calls=[{"name": "door_code", "args": {"room": "library"}, "id": "1"}])
    assert "7391" in with_tools.invoke([question, call, ToolMessage("7391", tool_call_id="1")]).text


def test_without_tools_the_prompt_is_the_models_own():
    render = transformers.AutoTokenizer.from_pretrained(MODEL).apply_chat_template
    chat = [{"role": role, "content": f" {role}\n"} for role in ("system", "user", "assistant", "system", "user")]
    for messages in (chat, chat[1:]):
        for prompt in (True, False):
            options = {"tokenize": False, "add_generation_prompt": prompt}
            assert render(messages, chat_template=CHAT_TEMPLATE.read_text(), **options) == render(messages, **options)
