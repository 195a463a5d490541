import signal
import sys
import uuid

import pytest
from agents import Async, Sync
from chroma_server import ChromaServer
from embedder import Words
from fake_server import FakeServer
from hypothesis import settings

from critgraph import CritBank
from critgraph.cli import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(params=[Sync(), Async()], ids=["sync", "async"])
def caller(request):
    return request.param


@pytest.fixture
def words():
    return Words


@pytest.fixture(scope="session")
def chroma_url(tmp_path_factory):
    with ChromaServer(tmp_path_factory.mktemp("chroma")) as server:
        yield server.url


@pytest.fixture(params=["folder", "server"])
def place(request, tmp_path):
    """Where a new bank can be made: a folder, and a real Chroma server."""
    if request.param == "folder":
        return tmp_path / "bank"
    return f"{request.getfixturevalue('chroma_url')}/{uuid.uuid4().hex}"


@pytest.fixture
def empty(tmp_path):
    bank = CritBank(tmp_path / "bank", embedder=Words())
    yield bank
    bank.close()


@pytest.fixture
def bank(empty):
    for question, mistake, critique, modes, correction, source in [
        ("How many apples are left?", "Add them: 9", "Eating removes apples.", ["wrong_operation"], "5-2 is 3", "a"),
        ("How long is the fence?", "Area: 12", "A fence is a perimeter.", ["formula_misuse"], "Around it: 14", "a"),
        ("What does one ticket cost?", "All: 40", "Divide at the end.", ["stopping_early"], None, "b"),
    ]:
        empty.add(question, mistake, critique, modes, correction, source_model=source)
    return empty


@pytest.fixture
def server():
    """Starts fake OpenAI-compatible servers."""
    started = []
    yield lambda *script, **options: started.append(FakeServer(*script, **options)) or started[-1]
    for each in started:
        each.stop()


@pytest.fixture
def dead_url(server):
    stopped = server("unused")
    stopped.stop()
    return stopped.url


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and gives its exit status, output and error output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["critgraph", *arguments])
        with pytest.raises(SystemExit) as end:
            main()
        return end.value.code, *capsys.readouterr()

    return run
