"""What a program in the default sandbox can and cannot do."""

import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from critgraph.errors import InputError, SandboxError
from critgraph.tasks import Code, Run, Sandbox

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


@pytest.fixture(scope="module")
def sandbox():
    return Sandbox(megabytes=256, output_megabytes=1)


def test_ordinary_programs_run(sandbox):
    program = """
import decimal, hashlib, os, sqlite3, threading, zlib
open("scratch", "w").write(os.read(0, os.fstat(0).st_size).decode())
worker = threading.Thread(target=lambda: print(open("scratch").read().upper()))
worker.start(), worker.join(), exit(3)
"""
    assert sandbox(program, "né", 5) == Run("NÉ\n", "", 3)
    assert sandbox("import os; print(os.listdir())", "", 5).stdout == "[]\n"


def test_the_users_files_and_environment_are_not_there(sandbox, tmp_path, monkeypatch):
    (private := tmp_path / "private.txt").write_text("mine")
    monkeypatch.setenv("MY_TOKEN", "mine")
    paths = [str(private), __file__, pytest.__file__, "/etc/passwd", "/proc/1", "/usr/src"]
    program = f"import os; print([p for p in {paths} if os.path.exists(p)], 'mine' in os.environ.values())"
    assert sandbox(program, "", 5).stdout == "[] False\n"
    assert "ModuleNotFoundError" in sandbox("import pip", "", 5).stderr


def test_there_is_no_network(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        run = sandbox(f"import socket; socket.create_connection({server.getsockname()}, 1)", "", 5)
    assert "ConnectionRefusedError" in run.stderr


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("bytearray(300 * 2**20)", "MemoryError"),
        ("import os; os.fork()", "OSError"),
        ("import subprocess, sys; subprocess.run([sys.executable, '-V'])", "OSError"),
        ("import os; os.memfd_create('x')", "OSError"),
        ("while True: print('x' * 9999)", "File too large"),
        ("for n in range(9): open(str(n), 'wb', 0).write(bytes(2**19))", "No space left"),
        ("open('/new', 'w')", "Read-only"),
        ("open('/dev/shm/new', 'w')", "Read-only"),
        ("import os; open(os.__file__ + '.new', 'w')", "Read-only"),
        ("import resource as r; r.setrlimit(r.RLIMIT_AS, (-1, -1))", "ValueError"),
    ],
)
def test_limits(sandbox, program, error):
    run = sandbox(program, "", 5)
    assert run.status and error in run.stderr and len(run.stdout) <= 2**20


@pytest.mark.parametrize(
    "program",
    ["while True: pass", "import time; time.sleep(99)", "import signal; signal.setitimer(2, 0)\nwhile True: pass"],
)
def test_time_limit(sandbox, program):
    assert sandbox(program, "", 0.2).timed_out


def test_a_crowd_does_not_time_out(sandbox):
    with ThreadPoolExecutor(24) as pool:
        runs = list(pool.map(lambda number: sandbox("print(input())", str(number), 1), range(24)))
    assert runs == [Run(f"{number}\n") for number in range(24)]


def test_packages_are_importable_and_read_only(tmp_path):
    (tmp_path / "helper.py").write_text("VALUE = 7")
    run = Sandbox(packages=[tmp_path])("import helper; print(helper.VALUE); open(helper.__file__, 'w')", "", 5)
    assert run.stdout == "7\n" and "Read-only" in run.stderr
    with pytest.raises(InputError, match="not one"):
        Sandbox(packages=[tmp_path / "missing"])


def test_without_an_isolator_only_the_users_runner_will_do(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match="apt install bubblewrap"):
        Code()
    task = Code(runner=lambda program, stdin, seconds: Run(stdin))
    assert task.grade("print(input())", [{"input": "a", "output": "a"}]) is True
    (broken := tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: no namespaces' >&2; exit 1")
    broken.chmod(0o755)
    with pytest.raises(SandboxError, match="no namespaces"):
        Code()
