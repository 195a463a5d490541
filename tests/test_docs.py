"""The code in the README, the docs and the examples runs, and the wheel holds what it should."""

import json
import re
import runpy
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import critgraph
from critgraph import load_config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", page.read_text(encoding="utf-8"))


def refund(order_number: int) -> str:
    """Refund an order."""
    return "Refunded."


@pytest.fixture
def url(server):
    return server(r"calculation_error: 2 + 2 = 4, so \boxed{4}").url


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_page_runs(page, url, tmp_path, monkeypatch):
    if "Code()" in "".join(blocks(page, "python")) and not shutil.which("bwrap"):
        pytest.skip("bubblewrap is not installed")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.jsonl").write_text('{"question": "What is 2 + 3?", "answer": "5"}')
    model = critgraph.endpoint("m", url)
    names = {"models": critgraph.Models(model, trial=model), "large": model, "small": model, "tools": [refund]}
    for code in blocks(page, "python"):
        exec(re.sub(r"http://gpu-\w:\d+/v1", url, code), names)
    for text in blocks(page, "toml"):
        (tmp_path / "critgraph.toml").write_text(text)
        assert "generate" in load_config().create_graph().nodes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.fixture
def example(server, tmp_path, monkeypatch, capsys):
    """Runs an example against a scripted server, and returns what it prints."""

    def run(name, script, *files):
        config, url = tmp_path / "critgraph.toml", server(script).url
        config.write_text(re.sub(r"http://\S+/v1", url, (ROOT / "graphs/smollm2-laptop.toml").read_text()))
        monkeypatch.setattr(sys, "argv", ["", config, *files, tmp_path / "bank"])
        runpy.run_path(ROOT / "examples" / name)
        return capsys.readouterr().out

    return run


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"content": "", "tool_calls": [{"index": 0, "id": "1", "type": "function", "function": function}]}


def test_build_and_ask(example):
    printed = example(
        "build_and_ask.py", r"calculation_error: 2 + 2 = 4, so \boxed{4}", ROOT / "examples/questions.csv"
    )
    assert "4 lessons from 4 answers" in printed and "auto: 4 (agreed" in printed


def test_the_sql_agent(example):
    def script(body):
        last = body["messages"][-1]
        if not body.get("tools") or last["role"] == "tool":
            return "counted_refunds"
        taught = "<lesson>" in last["content"]
        return call("run_sql", query="SELECT MIN(total) FROM orders" + " WHERE status = 'paid'" * taught)

    printed = example("sql_agent.py", script)
    assert "10 lessons from 10 questions" in printed and printed.endswith("Fixed 1, broken 0.\n")


def test_checked_extraction(example):
    right = '{"vendor": "Moss Cafe", "amount": 47.2, "due": "2027-02-09"}'
    printed = example("checked_extraction.py", lambda body: right if len(body["messages"]) > 1 else "{}")
    assert "draft only: {'rejected': 6} in 6 calls" in printed and "with 1 saved fixes" in printed


def test_the_support_agent(example):
    def script(body):
        said = body["messages"][-1]["content"]
        return call("refund", order_number=4411) if "4411" in said else "Twelve." if "12 working" in said else "Two."

    printed = example("support_agent.py", script)
    assert re.findall(r"(\w+)\.\nLessons used: (\d)", printed) == [
        ("Two", "0"),
        ("Twelve", "1"),
        ("Two", "0"),
        ("Two", "0"),
    ]
    assert "Write to me at [email]" in printed and printed.count("is refunded") == 1


def test_the_wheel_has_one_package_and_finds_its_data(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if "dist-info" not in name} == {"critgraph"}
        assert "critgraph/py.typed" in wheel.namelist()
        wheel.extractall(tmp_path)
    script = "from critgraph.ready import ready_file; print(ready_file('banks', 'math'))"
    found = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert Path(found.strip()) == tmp_path / "critgraph/stores/banks/math.jsonl"


def test_every_public_name_loads():
    assert [getattr(critgraph, name).__name__ for name in critgraph.__all__] == critgraph.__all__
