"""The code in the README, the docs and the examples runs, and the wheel holds what it should."""

import re
import runpy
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


@pytest.fixture
def url(server):
    return server(r"calculation_error: 2 + 2 = 4, so \boxed{4}").url


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_page_runs(page, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.jsonl").write_text('{"question": "What is 2 + 3?", "answer": "5"}')
    model = critgraph.endpoint("m", url)
    names = {"models": critgraph.Models(model, trial=model)}
    for code in blocks(page, "python"):
        exec(re.sub(r"http://gpu-\w:\d+/v1", url, code), names)
    for text in blocks(page, "toml"):
        (tmp_path / "critgraph.toml").write_text(text)
        assert "generate" in load_config().create_graph().nodes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_examples_run(url, tmp_path, monkeypatch, capsys):
    config = tmp_path / "critgraph.toml"
    config.write_text(re.sub(r"http://\S+/v1", url, (ROOT / "graphs/smollm2-laptop.toml").read_text()))
    monkeypatch.setattr(sys, "argv", ["", config, ROOT / "examples/questions.csv", tmp_path / "bank"])
    for example in sorted(ROOT.glob("examples/*.py")):
        runpy.run_path(example)
    printed = capsys.readouterr().out
    assert "4 lessons from 4 answers" in printed and "auto: 4 (agreed" in printed and printed.endswith("checked\n")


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
