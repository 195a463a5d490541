"""One bank on a real Chroma server, with several workers and across a restart."""

import subprocess
import sys
from pathlib import Path

import pytest
from chroma_server import ChromaServer

from critgraph import CritBank, create_graph
from critgraph.errors import BankError
from critgraph.testing import ScriptedModel

WORKERS = """
import multiprocessing, os, sys
import chromadb
from embedder import Words
from critgraph import CritBank, build_bank
from critgraph.tasks import Text
from critgraph.testing import ScriptedModel

fork = multiprocessing.get_context("fork")
together = fork.Barrier(4, timeout=120)

def work(name):
    together.wait()
    bank = CritBank(sys.argv[1], embedder=Words())
    questions = [f"{name} asks n{number}" for number in range(10)]
    together.wait()
    if name.startswith("build"):
        weak, task = ScriptedModel("wrong", model_name=name), Text(lambda text, gold: False)
        rows, options = [(text, "gold") for text in questions], {"samples": 1, "progress": False}
        build_bank(bank, rows, models=ScriptedModel(name), weak=weak, task=task, modes={name: "A slip."}, **options)
    else:
        for text in questions:
            assert [bank.add(text, "m", "c")] == bank.search(text, k=1)
        bank.remove(bank.search(questions[0])[0].id)
    together.wait()
    assert len(bank) == 38 and all([lesson] == bank.search(lesson.question, k=1) for lesson in list(bank)[::4])
    os.write(1, f"{bank.uid} ".encode())  # One write, since the workers share the pipe.

def work_or_stop_all(name):
    try:
        work(name)
    except Exception:
        together.abort()
        raise

workers = [fork.Process(target=work_or_stop_all, args=[name]) for name in ("build_a", "build_b", "app_a", "app_b")]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()
"""


@pytest.fixture
def chroma(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with ChromaServer(tmp_path / "chroma") as server:
        yield server


def test_two_builds_and_two_apps_fill_a_new_bank_that_outlasts_a_restart(chroma, words):
    command = [sys.executable, "-c", WORKERS, chroma.url]
    workers = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    bank = CritBank(chroma.url, embedder=words())
    assert workers.stdout.split() == [bank.uid] * 4, workers.stderr
    assert bank.stats()["source_models"] == {"build_a": 10, "build_b": 10}
    assert bank.modes() == {"build_a": "A slip.", "build_b": "A slip."}
    assert [bank.spending()[name]["trial"]["calls"] for name in ("build_a", "build_b")] == [10, 10]

    before, graph = list(bank), create_graph(ScriptedModel("Done."), bank=bank)
    chroma.stop()
    with pytest.raises(BankError, match=f"Could not write to the bank at {chroma.url}"):
        bank.add("while it is down", "m", "c")
    out = graph.invoke({"question": "app_a asks n1"})
    assert (out["answer"], out["lessons"]) == ("Done.", []) and chroma.url in out["warnings"][0]

    chroma.start()
    assert list(bank) == before and all([lesson] == bank.search(lesson.question, k=1) for lesson in before)
    added = bank.add("after the restart", "m", "c")
    assert CritBank(chroma.url, embedder=words()).search("after the restart") == [added]
